"""Damaged bytecode, libraries and cache entries give a result or an error, and never a signal or a hang."""

import ctypes
import json
import os
import platform
import random
import subprocess
from pathlib import Path

import pytest

from harness import IS_SANITIZED
from program import PW_RUN

pytestmark = pytest.mark.slow

BIN = Path(PW_RUN).parent
STORED = Path(__file__).parents[1] / "Stored/Inputs/1"
SCALE = ["--input", "2x2xf32=1,2,3,4", "--input", "2xf32=10,20", "--expect", "2x2xf32=10,40,30,80"]
# A multiple of the usual number of mutations, for a longer search.
ROUNDS = int(os.environ.get("PW_DAMAGE_ROUNDS", "1"))
# Seeds whose damage to ops.mlirbc does that to MLIR's reader.
HANGS, ABORTS = 129, 182


def damage(whole, seed, end=None):
    """Flips a bit, changes, inserts or drops bytes, or cuts the end off."""
    draw, data = random.Random(seed), bytearray(whole)
    while data == whole:
        at, length = draw.randrange(4, end or len(data)), draw.choice([1, 1, 1, 2, 8])
        match draw.randrange(8):
            case 0:
                del data[at:]
            case 1:
                data[at : at + length] = draw.randbytes(draw.choice([0, 2 * length]))
            case 2 | 3:
                data[at : at + length] = draw.choice([b"\0", b"\xff"]) * length
            case 4 | 5:
                data[at : at + length] = draw.randbytes(length)
            case _:
                data[at] ^= 1 << draw.randrange(8)
    return bytes(data)


def run(tool, *arguments, **options):
    done = subprocess.run([BIN / tool, *arguments], capture_output=True, timeout=120, **options)
    assert done.returncode == 0 or (done.returncode == 1 and b"error: " in done.stderr), done.stderr
    assert b"Stack dump" not in done.stderr
    return done


@pytest.mark.parametrize("tool", ["pw-opt", "pw-run", "pw-compile"])
def test_damaged_bytecode_in_the_tools(tool, tmp_path):
    source = STORED / ("ops.mlir" if tool == "pw-opt" else "scale.mlir")
    whole = run("pw-opt", source, "--emit-bytecode").stdout
    flags = {"pw-opt": [], "pw-run": SCALE, "pw-compile": ["-o", tmp_path / "libx.a", "--cpu=native"]}[tool]
    assert run(tool, "-", *flags, input=whole).returncode == 0
    errors = [run(tool, "-", *flags, input=damage(whole, seed)).stderr for seed in range(40 * ROUNDS)]
    assert any(b"<stdin> is damaged" in error for error in errors)


@pytest.mark.parametrize(
    ("tool", "seed"),
    [("pw-run", HANGS), ("pw-run", ABORTS), ("pw-opt", ABORTS), ("pw-compile", ABORTS), ("pw-lsp-server", ABORTS)],
)
def test_bytecode_that_mlir_does_not_survive(tool, seed, tmp_path):
    path = tmp_path / "x.mlirbc"
    path.write_bytes(damage((STORED / "ops.mlirbc").read_bytes(), seed))
    requests = [
        {"jsonrpc": "2.0", "id": 0, "method": "initialize", "params": {"capabilities": {}}},
        {"jsonrpc": "2.0", "id": 1, "method": "mlir/convertFromBytecode", "params": {"uri": path.as_uri()}},
    ]
    flags = {"pw-lsp-server": ["--lit-test"], "pw-compile": [path, "-o", tmp_path / "x.a"]}.get(tool, [path])
    done = run(tool, *flags, input="".join(json.dumps(request) + "\n// -----\n" for request in requests).encode())
    assert done.stderr.endswith(b"x.mlirbc is damaged, or is bytecode that this pw cannot read\n")


@pytest.mark.skipif(IS_SANITIZED, reason="Python cannot load a sanitized library")
def test_damaged_bytecode_in_the_c_api(capfd):
    library = ctypes.CDLL(str(BIN.parent / "lib/libpw.so"))
    library.pw_compile.restype, library.pw_error.restype = ctypes.c_void_p, ctypes.c_char_p
    whole, errors = (STORED / "ops.mlirbc").read_bytes(), []
    for data in [whole, *(damage(whole, seed) for seed in [ABORTS, *range(60 * ROUNDS)])]:
        module = library.pw_compile(data, ctypes.c_size_t(len(data)), b"stored", 0)
        errors.append(None if module else library.pw_error())
        library.pw_release(ctypes.c_void_p(module))
    assert errors[0] is None
    assert b"stored is damaged, or is bytecode that this pw cannot read" in errors
    assert capfd.readouterr() == ("", "")


HOST = """
#include <pthread.h>
#include <pw/pw.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

int main(void) {
  static char bytes[1 << 16];
  size_t length = fread(bytes, 1, sizeof bytes, stdin);
  pthread_atfork(abort, NULL, NULL);
  signal(SIGCHLD, SIG_IGN);
  close(0), close(2), chdir("/");
  puts(pw_compile(bytes, length, "x", 0) ? "opened" : pw_error());
}
"""


@pytest.mark.skipif(IS_SANITIZED, reason="a sanitized library needs a sanitized host")
def test_the_c_api_reads_bytecode_without_a_fork_or_another_file(tmp_path):
    (tmp_path / "libpw.so.0").symlink_to(BIN.resolve().parent / "lib/libpw.so")
    command = ["cc", "-w", "-xc", "-", "-I", STORED.parents[3] / "include", "-L.", "-l:libpw.so.0", "-o", "host"]
    subprocess.run(command, input=HOST.encode(), cwd=tmp_path, check=True)
    whole = (STORED / "ops.mlirbc").read_bytes()
    for data, answer in [(whole, b"opened"), (damage(whole, ABORTS), b"x is damaged")]:
        done = subprocess.run("./host", input=data, cwd=tmp_path, env={"LD_LIBRARY_PATH": "."}, capture_output=True)
        assert (done.returncode, done.stdout[: len(answer)]) == (0, answer)


def test_the_flags_of_printing_take_nothing_from_bytecode():
    text = b"func.func @f() attributes {a.b = dense<[1, 2, 3]> : tensor<3xi32>} { return }"
    whole = run("pw-opt", "--emit-bytecode", input=text).stdout
    again = run("pw-opt", "--emit-bytecode", "--mlir-elide-elementsattrs-if-larger=1", input=whole).stdout
    assert b"dense<[1, 2, 3]>" in run("pw-opt", input=again).stdout


def test_a_damaged_library_is_refused(tmp_path):
    run("pw-compile", STORED / "scale.mlir", "-o", tmp_path / "libwhole.so", "--cpu=native")
    assert run("pw-run", tmp_path / "libwhole.so", *SCALE).returncode == 0
    whole = (tmp_path / "libwhole.so").read_bytes()
    for seed in range(30 * ROUNDS):
        (tmp_path / "lib.so").write_bytes(damage(whole, seed, len(whole) - 50))
        error = run("pw-run", "lib.so", *SCALE, cwd=tmp_path).stderr
        assert b"lib.so is damaged" in error or b"expected lib.so to be" in error or b"lib.so:1:" in error
    subprocess.run(["strip", tmp_path / "libwhole.so"], check=True)
    assert run("pw-run", tmp_path / "libwhole.so", *SCALE).returncode == 0


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the stored library is for x86-64")
def test_a_damaged_library_without_a_seal_does_not_crash(tmp_path):
    whole, errors = (STORED / "libscale.so").read_bytes(), []
    for seed in range(30 * ROUNDS):
        # The loader's tables come first.
        (tmp_path / "lib.so").write_bytes(damage(whole, seed, 6000))
        errors.append(run("pw-run", "lib.so", *SCALE, cwd=tmp_path).stderr)
    assert any(b"lib.so is damaged" in error for error in errors)
    # In the kernels, each multiplication becomes an illegal instruction.
    (tmp_path / "lib.so").write_bytes(whole.replace(b"\x0f\x59", b"\x0f\x0b"))
    assert b"lib.so crashed; it may be damaged" in run("pw-run", "lib.so", *SCALE, cwd=tmp_path).stderr


def test_a_damaged_cache_entry_is_compiled_again(tmp_path, monkeypatch):
    monkeypatch.setenv("PW_CACHE_DIR", str(tmp_path))
    run("pw-run", STORED / "scale.mlir", *SCALE)
    [entry] = tmp_path.glob("llvmcache-*")
    whole = entry.read_bytes()
    for seed in range(8 * ROUNDS):
        entry.write_bytes(damage(whole, seed))
        assert run("pw-run", STORED / "scale.mlir", *SCALE).returncode == 0
        assert entry.read_bytes() == whole
