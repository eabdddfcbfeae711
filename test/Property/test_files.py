"""Files as people save them give the right result. Bad input gets a message and exit status 1."""

import io
import subprocess
import zipfile

import numpy as np
import pytest

from harness import optimize
from program import PW_RUN

ADD = """// Größe
func.func @main(%a: tensor<?x?xf32>, %b: tensor<?x?xf32>) -> tensor<?x?xf32> {
  %sum = pw.add %a, %b : tensor<?x?xf32>
  return %sum : tensor<?x?xf32>
}
"""
A = np.arange(15, dtype="f4").reshape(3, 5)
OLD = b"an earlier result"


def npy(array, version=None):
    buffer = io.BytesIO()
    np.lib.format.write_array(buffer, array, version)
    return buffer.getvalue()


@pytest.fixture
def attempt(tmp_path):
    """Runs a program on inputs that are files (bytes) or typed (str). Returns the process and the output file."""
    folder = tmp_path / "résumé 100% folder"
    folder.mkdir()

    def run(program, inputs, *flags):
        (folder / "p.mlir").write_bytes(program if isinstance(program, bytes) else program.encode())
        (folder / "out.npy").write_bytes(OLD)
        command = [PW_RUN, folder / "p.mlir", "--output", folder / "out.npy", *flags]
        for i, given in enumerate(inputs):
            if isinstance(given, bytes):
                (folder / f"in{i}.npy").write_bytes(given)
            command += ["--input", folder / f"in{i}.npy" if isinstance(given, bytes) else given]
        return subprocess.run(command, capture_output=True, text=True, timeout=60), (folder / "out.npy").read_bytes()

    return run


@pytest.mark.parametrize(
    ("program", "saved"),
    [
        (ADD, npy(np.asfortranarray(A))),
        (ADD, npy(A.astype(">f4"))),
        (ADD, npy(A, (2, 0))),
        (ADD, npy(A, (3, 0))),
        (ADD.replace("\n", "\r\n"), npy(A)),
        (ADD.encode("utf-8-sig"), npy(A)),
        (ADD.replace("@main", '@"llvm.odd name"'), npy(A)),
    ],
    ids=["fortran", "big-endian", "version 2", "version 3", "crlf", "byte-order mark", "odd name"],
)
def test_reads(attempt, program, saved):
    done, output = attempt(program, [saved, "1x1xf32=2"])
    assert done.returncode == 0, done.stderr
    assert output == npy(A + 2)


def save_archive(save, folder, *arrays, **named):
    save(folder / "all.npz", *arrays, **named)
    return str(folder / "all.npz")


@pytest.mark.parametrize("limit", [0, 200, zipfile.ZIP64_LIMIT])
@pytest.mark.parametrize("save", [np.savez, np.savez_compressed])
def test_reads_an_archive_by_name_or_position(attempt, save, limit, tmp_path, monkeypatch):
    # With a low limit, a small archive has the records of one past 2 GiB.
    monkeypatch.setattr(zipfile, "ZIP64_LIMIT", limit)
    subtract, one = ADD.replace("pw.add", "pw.sub"), np.ones((1, 1), "f4")
    for arrays, named, values in [
        ([A, one], {}, ["{}"]),
        ([], {"b": one, "unused": np.array("text"), "a": np.asfortranarray(A)}, ["{}"]),
        ([], {"a": A}, ["1x1xf32=1", "{}"]),
        ([A], {"b": one}, ["{}"]),
        ([], {"x": A, "y": one}, ["{}:x", "{}:y"]),
    ]:
        path = save_archive(save, tmp_path, *arrays, **named)
        done, output = attempt(subtract, [value.format(path) for value in values])
        assert output == npy(A - 1), done.stderr


def test_refuses_an_archive_that_does_not_fit(attempt, tmp_path):
    def refuses(values, message):
        done, output = attempt(ADD, values)
        assert (done.returncode, output) == (1, OLD)
        assert message in done.stderr

    path = save_archive(np.savez, tmp_path, x=A, y=A)
    refuses([path], "by position or named a, b, but it holds x, y")
    refuses([f"{path}:z"], "expected an array named z")
    save_archive(np.savez, tmp_path, b=A)
    refuses([path], "no --input gives %a")
    refuses([path, path], "an earlier file has b too")
    whole = (tmp_path / "all.npz").read_bytes()
    (tmp_path / "all.npz").write_bytes(whole.replace(A.tobytes(), (A + 1).tobytes()))
    refuses([path], "the array b is damaged")
    (tmp_path / "all.npz").write_bytes(whole[:100])
    refuses([path], "no zip archive")
    with zipfile.ZipFile(path, "w", zipfile.ZIP_BZIP2) as archive:
        archive.writestr("a.npy", npy(A))
    refuses([path], "the array a is compressed by method 12")
    refuses([path + ".npz"], "cannot read it: No such file")


@pytest.mark.parametrize("shape", [(), (0,), (2, 0, 3)])
def test_reads_a_scalar_and_an_empty_array(attempt, shape):
    kind = f"tensor<{'?x' * len(shape)}f64>"
    saved = npy(np.ones(shape))
    assert attempt(f"func.func @main(%x: {kind}) -> {kind} {{ return %x : {kind} }}", [saved])[1] == saved


def test_reads_bytecode(attempt, tmp_path):
    optimize(ADD, "--emit-bytecode", "-o", tmp_path / "100% é.mlirbc")
    assert attempt((tmp_path / "100% é.mlirbc").read_bytes(), [npy(A), "1x1xf32=2"])[1] == npy(A + 2)


def tower(levels, calls, op="call @f{}(%x) : (!s) -> !s"):
    """Functions that each use the one below several times in a row."""
    text = "!s = tensor<f32>\nfunc.func private @f0(%x: !s) -> !s { return %x : !s }\n"
    for level in range(1, levels + 1):
        results = ":2" if "grad" in op else ""
        operands = ["%x", *(f"%y{i}#0" for i in range(calls - 1, 0, -1))]
        lines = zip(reversed(range(calls)), operands, strict=True)
        body = "".join(f"%y{i}{results} = {op.format(level - 1).replace('%x', x)}\n" for i, x in lines)
        name = "@main" if level == levels else f"private @f{level}"
        text = text.replace("\n", f"\nfunc.func {name}(%x: !s) -> !s {{ {body} return %y0#0 : !s }}\n", 1)
    return text


def unary(signature, *lines):
    return f"func.func @main{signature} {{\n" + "\n".join(lines) + "\n}"


ONE = "1x1xf32=1"
V = "tensor<?xf32>"
SLICE = unary(
    f"(%x: {V}) -> tensor<4xf32>", f"%y = pw.slice %x axis 0 start 1 stop 5 : {V}", "return %y : tensor<4xf32>"
)
HOSTED = unary(f"(%x: {V} {{pw.inplace = 0}}, %y: {V}) -> {V}", f"return %y : {V}")
STOPPED = unary(f"(%x: {V}) -> {V}", f"%y = pw.stop_gradient %x : {V}", f"return %y : {V}")
FOREIGN = unary(f"(%x: {V}) -> {V}", f"%y = math.ctlz %x : {V}", f"return %y : {V}").replace("f32", "i32")
SIZED = unary(f"(%x: {V} {{pw.sizes = array<i64: 1>}}) -> {V}", f"return %x : {V}")
HUGE = "tensor<4294967296x4294967296xf32>"
REFERENCE = ["--target", "reference"]


def from_size(*lines):
    """The lines make %y from %n, the argument's size."""
    sizes = ["%c0 = arith.constant 0 : index", "%c4 = arith.constant 4 : index", f"%n = tensor.dim %x, %c0 : {V}"]
    return unary(f"(%x: {V}) -> {V}", *sizes, *lines, f"return %y : {V}")


def sized_by(op):
    return from_size(f"%m = arith.{op} %c4, %n : index", f"%y = pw.ones %m : {V}")


def summed(sizes, type):
    return from_size(f"%o = pw.ones {sizes} : {type}", f"%y = pw.unexpand %o, %x : {type}, {V}")


WRAPPED_WINDOW = from_size(
    f"%big = arith.constant {2**63 - 1} : index",
    "%start = arith.maxsi %big, %n : index",
    f"%y = pw.dynamic_slice %x, %start, %n axis 0 : {V}, index, index",
)


def with_rule(body):
    text = unary(f"(%x: {V}) -> {V} attributes {{pw.custom_vjp = @rule}}", f"return %x : {V}")
    return f"{text}\nfunc.func private @rule(%x: {V}, %dy: {V}) -> {V} {body}"


INFINITE = with_rule(f"{{ %zero = pw.sub %x, %x : {V}\n%dx = pw.div %dy, %zero : {V}\nreturn %dx : {V} }}")
CIRCULAR = with_rule(f"{{ %r:2 = pw.vjp @main(%x, %dy) wrt [0] : ({V}, {V}) -> ({V}, {V})\nreturn %r#1 : {V} }}")

REFUSALS = [
    (SIZED, ["5xf32=1"], [], "input 0 of @main must be 1xf32, but is 5xf32"),
    (INFINITE, ["1xf32=1"], ["--check-grad"], "but finite differences give"),
    (CIRCULAR, ["1xf32=1"], ["--check-grad", *REFERENCE], "calls itself; pw has no recursion"),
    (with_rule(""), ["1xf32=1"], ["--check-grad", *REFERENCE], "@rule needs a body of exactly one block"),
    (
        ADD,
        [npy(A), "3x4xf32=1"],
        [],
        "p.mlir:3:10: 'pw.add' op cannot broadcast 3x5 with 3x4: the sizes clash on axis 1",
    ),
    (ADD, [npy(A), "3x4xf32=1"], REFERENCE, "p.mlir:3:10: error: 'pw.add' op cannot broadcast 3x5 with 3x4"),
    (ADD, [ONE, "1x1xf64=1"], [], "input 1 of @main must be ?x?xf32, but is 1x1xf64"),
    (ADD, [ONE], [], "@main takes 2 inputs, but was given 1"),
    (ADD, [ONE, "absent.npy"], [], "--input absent.npy: expected a .npy file or a literal"),
    (ADD, [ONE, b"1,2,3"], [], "in1.npy: expected a .npy file, as numpy.save writes"),
    (ADD, [ONE, npy(A)[:-9]], [], "expected 60 bytes of data for 3x5xf32, but found 51"),
    (ADD, [ONE, npy(A)[:30]], [], "the file ends in its header"),
    (ADD, [ONE, npy(A).replace(b"Y\x01", b"Y\x07")], [], "expected .npy version 1, 2 or 3, but found 7"),
    (ADD, [ONE, npy(A).replace(b"(3, 5)", b"(3,-5)")], [], "expected a shape of whole numbers, but found (3,-5)"),
    (ADD, [ONE, npy(np.zeros(2, "f4,f4"))], [], "expected a header with a plain descr"),
    (ADD, [ONE, npy(A.astype("u1"))], [], "holds elements of type '|u1'"),
    (ADD, [ONE, "3x5xf32=1,2"], [], "expected 1 or 15 values for 3x5xf32, but found 2"),
    (ADD, [ONE, "1x1xf32=1e39"], [], "expected a number that fits f32, but found '1e39'"),
    (ADD, [ONE, "1x1xf32=1;5"], [], "expected a number that fits f32, but found '1;5'"),
    (ADD, [ONE, "1x1xi32=4294967296"], [], "expected a whole number that fits i32"),
    (ADD, [ONE, "1x1xu8=1"], [], "expected f16, bf16, f32, f64, i1, i32 or i64 at the end of '1x1xu8'"),
    (ADD, [ONE, "?x1xf32=1"], [], "expected a size, but found '?'"),
    (ADD, ["4000000x1xf32=1", "1x4000000xf32=1"], [], "not enough memory for a tensor of 4000000x4000000xf32"),
    (ADD, [ONE, "9999999999x9999999999xf32=1"], [], "not enough memory"),
    (ADD, [ONE, ONE], ["--entry", "nope"], "has no function @nope; choose one with --entry: main"),
    (
        ADD,
        [ONE, ONE],
        ["--expect", "1x1xf32=2.1"],
        "1 of 1 elements differ; the worst is [0, 0]: expected 2.1, but found 2",
    ),
    (ADD, [ONE, ONE], ["--expect", "1x1xf32=nan"], "expected nan, but found 2"),
    (ADD, [ONE, ONE], ["--expect", "f32=2"], "result 0: expected f32, but found 1x1xf32"),
    (ADD, [ONE, ONE], ["--grad", "0"], "@main has 2 results, but --output is given 1 times"),
    (ADD, [ONE, ONE], ["--grad", "2"], "wrt names argument 2, but @main has 2"),
    (ADD, [ONE, ONE], ["--threads", "0"], "--threads must be from 1 to 256, but is 0"),
    (ADD, [ONE, ONE], ["--repeat", "0"], "--repeat must be from 1"),
    (ADD, [ONE, ONE], ["--rtol", "-1"], "--rtol and --atol must be numbers of at least 0"),
    (ADD, [ONE, ONE], ["--benchmark", *REFERENCE], "--benchmark times compiled code"),
    (ADD, [ONE, ONE], ["--frobnicate"], "the command line is not valid"),
    (ADD, [ONE, ONE], ["--cpu", "neoverse-n1"], "this machine cannot run code for neoverse-n1"),
    (ADD.replace("pw.add", "pw.plus"), [], [], "p.mlir:3:10: error: custom op 'pw.plus' is unknown"),
    (ADD.encode("utf-16"), [], [], "is saved as UTF-16; save it as UTF-8"),
    ("", [], [], "p.mlir has no function to run"),
    (unary("(%x: f32)", "return"), [], [], "@main takes or returns 'f32', but pw runs functions on tensors"),
    (SLICE, ["4xf32=1"], [], "cannot take 1 to 5 along axis 0 of 4"),
    (SLICE, ["4xf32=1"], REFERENCE, "cannot take 1 to 5 along axis 0 of 4"),
    (HOSTED, ["2xf32=1", "3xf32=1"], [], "cannot store a result of shape 3 in an argument of shape 2"),
    (HOSTED, ["2xf32=1", "3xf32=1"], REFERENCE, "cannot store a result of 3xf32 in an argument of 2xf32"),
    (sized_by("divsi"), ["0xf32="], ["--no-specialize"], "divides a size by 0"),
    (sized_by("shli"), ["64xf32=1"], [], "shifts a size by 64"),
    (summed("%n, %n, %n, %n", "tensor<?x?x?x?xf32>"), ["65536xf32=1"], [], "65536x65536: it has more than 2^48"),
    (summed("", HUGE), ["1xf32=1"], [], "4294967296: it has more than 2^48"),
    (unary(f"(%x: {HUGE}) -> {HUGE}", f"return %x : {HUGE}"), [], ["--emit=llvm"], "argument 0 has more than 2^48"),
    (WRAPPED_WINDOW, ["2xf32=1"], [], "the range is out of bounds"),
    (ADD, [ONE, "1x1xf32=1e+"], [], "expected a number that fits f32, but found '1e+'"),
    (ADD, [ONE, "1x1xf32=+-1"], [], "expected a number that fits f32, but found '+-1'"),
    (ADD, [ONE, "1x1xf32=nan"], ["--expect", ONE, "--atol=inf"], "expected 1, but found nan"),
    (STOPPED, ["2xf32=1e-30"], ["--check-grad"], "is 0.000000e+00, but finite differences give"),
    (STOPPED, ["2xf32=1"], ["--check-grad"], "the gradient of argument 0 along a random direction is 0.0"),
    (FOREIGN, ["2xi32=1"], REFERENCE, "'math.ctlz' op cannot be taken"),
    (tower(60, 2), ["f32=1"], [], "has more than 500000 ops once its calls are inlined"),
    (tower(1100, 1), ["f32=1"], [], "calls nest more than 1000 deep"),
    (tower(70, 1, "pw.grad @f{}(%x) wrt [0] : (!s) -> (!s, !s)"), ["f32=1"], [], "derivatives nest more than 64 deep"),
]


@pytest.mark.parametrize(("program", "inputs", "flags", "message"), REFUSALS, ids=[case[3][:40] for case in REFUSALS])
def test_refuses(attempt, program, inputs, flags, message):
    done, output = attempt(program, inputs, *flags)
    assert message in done.stderr
    assert (done.returncode, output, "error: " in done.stderr) == (1, OLD, True)


def test_refuses_one_file_for_two_results(attempt, tmp_path):
    done, output = attempt(ADD, [ONE, ONE], "--grad", "0", "--output", tmp_path / "résumé 100% folder/out.npy")
    assert "it is named for two results" in done.stderr
    assert output == OLD


def test_refuses_two_spellings_of_a_new_file(tmp_path):
    command = [PW_RUN, "-", "--input", ONE, "--input", ONE, "--grad=0", "--output=new.npy", "--output=./new.npy"]
    done = subprocess.run(command, input=ADD, capture_output=True, text=True, cwd=tmp_path)
    assert "it is named for two results" in done.stderr
    assert list(tmp_path.iterdir()) == []


def test_squaring_a_size_compiles_quickly(attempt):
    lines = [f"%n{i + 1} = arith.muli %n{i or ''}, %n{i or ''} : index" for i in range(40)]
    assert attempt(from_size(*lines, f"%y = pw.ones %n40 : {V}"), ["1xf32=3"], "--no-specialize")[1] == npy(A[0, 1:2])
