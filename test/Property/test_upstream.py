"""Programs of upstream's dialects, into pw and out of it. Stock MLIR is the judge of both."""

import itertools
import re
from pathlib import Path

import numpy as np
import pytest

import stock_mlir
from generator import Case
from harness import assert_close, assert_same, optimize
from program import DTYPES, Program

ROOT = Path(__file__).parents[2]
PROGRAMS = (ROOT / "test/Upstream/Inputs/programs.mlir").read_text().split("// -----")
EXAMPLES = sorted(ROOT.glob("examples/**/*.mlir"))
ORDERS = ["eq", "ne", "lt", "le", "gt", "ge"]


def on_pairs(element, lines, a, b):
    """A program with a result for each of `lines`, which is an op on %a and %b with its result's element."""
    tensor = lambda element: f"tensor<{len(a)}x{element}>"
    body = [
        f"%r{i} = {op} : {tensor(element)}{f' to {tensor(to)}' * (',' not in op and to != element)}"
        for i, (op, to) in enumerate(lines)
    ]
    types = ", ".join(tensor(to) for _, to in lines)
    body.append(f"return {', '.join(f'%r{i}' for i in range(len(lines)))} : {types}")
    text = f"func.func @main(%a: {tensor(element)}, %b: {tensor(element)}) -> ({types}) {{\n" + "\n".join(body) + "}"
    inputs = [np.array(x, DTYPES[element]) for x in (a, b)]
    return Program(text, len(lines)).run(inputs)[0], stock_mlir.run(text, inputs)


def binary(names, to):
    return [(f"arith.{name} %a, %b", to) for name in names.split()]


@pytest.mark.parametrize("element", ["i1", "i32", "i64"])
def test_integer_ops(element):
    width = int(element[1:])
    least = -(2 ** (width - 1))
    values = [0, 1] if width == 1 else [0, 1, -1, 2, 7, -8, 12345, least, ~least, least + 2 ** (width // 2 + 7) + 1]
    pairs = list(itertools.product(values, values))
    lines = binary("addi subi muli andi ori xori maxsi minsi maxui minui", element)
    predicates = ORDERS[:2] + [sign + order for sign in "su" for order in ORDERS[2:]]
    lines += [(f"arith.cmpi {predicate}, %a, %b", "i1") for predicate in predicates]
    lines += [(f"arith.{sign}itofp %a", to) for sign in "su" for to in ("f32", "f64")]
    lines += [(f"arith.ext{sign}i %a", f"i{to}") for sign in "su" for to in (32, 64) if to > width]
    lines += [("arith.trunci %a", f"i{to}") for to in (1, 32) if to < width]
    assert_same(*on_pairs(element, lines, *zip(*pairs, strict=True)))
    if width > 1:
        defined = [(a, b) for a, b in pairs if b and (a, b) != (least, -1)]
        lines = binary("divsi divui remsi remui floordivsi ceildivsi ceildivui", element)
        assert_same(*on_pairs(element, lines, *zip(*defined, strict=True)))
        shifts = itertools.product(values, [0, 1, 5, width - 2, width - 1])
        assert_same(*on_pairs(element, binary("shli shrsi shrui", element), *zip(*shifts, strict=True)))


@pytest.mark.parametrize("element", ["f32", "f64"])
def test_float_ops(element):
    values = [0.0, 0.5, -1.5, 2.5, 7.25, np.inf, -np.inf, np.nan]
    a, b = zip(*itertools.product(values, values), strict=True)
    lines = binary("addf subf mulf divf remf maximumf minimumf maxnumf minnumf", element)
    predicates = ["false", "true", "ord", "uno", *(kind + order for kind in "ou" for order in ORDERS)]
    lines += [(f"arith.cmpf {predicate}, %a, %b", "i1") for predicate in predicates]
    assert_same(*on_pairs(element, lines, a, b))
    unary = (
        "absf acos acosh asin asinh atan atanh cbrt ceil cos cosh erf erfc exp exp2 expm1 floor log log10 log1p log2"
    )
    lines = [
        (f"math.{name} %a", element) for name in f"{unary} round roundeven rsqrt sin sinh sqrt tan tanh trunc".split()
    ]
    lines += [(f"math.{name} %a, %b", element) for name in ("atan2", "copysign", "powf")]
    assert_close(*on_pairs(element, [*lines, ("math.fma %a, %b, %b", element)], a, b), 1e-6)
    assert_same(*on_pairs(element, [("arith.fptoui %a", "i32")], [0.9, 5.5, 4e9], [0] * 3))
    assert_same(*on_pairs(element, [("arith.fptoui %a", "i64")], [0.9, 5.5, 1.8e19], [0] * 3))


def draw_inputs(text, size):
    """Integers are indices below 2, and every `?` is `size`."""
    rng, header = np.random.default_rng(0), re.search(r"@main\((.*)\) ->(.*)", optimize(text))
    inputs = []
    for type in re.findall(r"tensor<([^>]*)>", header[1]):
        *shape, element = type.replace("?", str(size)).split("x")
        high = 1.5 if element[0] == "f" else 2
        inputs.append(np.asarray(rng.uniform(0.1, high, list(map(int, shape)))).astype(DTYPES[element]))
    return inputs, header[2].count("tensor<")


@pytest.mark.parametrize("text", PROGRAMS, ids=lambda text: text.strip().partition("\n")[0].strip("/ ."))
def test_pw_runs_and_differentiates_what_upstream_runs(text):
    inputs, count = draw_inputs(text, 5)
    expected = stock_mlir.run(text, inputs)
    for flags in (["--no-specialize"], ["--target=reference"]):
        assert_close(Program(text, count).run(inputs, *flags)[0], expected, 1e-5)
    if "no gradient" not in text:
        assert "agrees with finite differences" in Program(text).run(inputs, "--check-grad")[1]


def leave_pw(text, *options):
    upstream = optimize(text, f"--pw-upstream-pipeline={' '.join(options)}")
    assert not re.search(r"[ \"{](pw|kernel)\.", upstream)
    return upstream


@pytest.mark.parametrize("path", EXAMPLES, ids=lambda path: path.stem)
def test_examples_give_the_same_through_stock_mlir(path):
    text = path.read_text()
    if "@main" not in text:
        text = text.replace(re.search(r"func.func (@\w+)", text)[1], "@main")
    inputs, count = draw_inputs(text, 6)
    if path.stem == "energy":
        inputs[2] = inputs[1] + 2
    assert_close(stock_mlir.run(leave_pw(text), inputs), Program(text, count).run(inputs)[0], 2e-5)


@pytest.mark.parametrize("seed", range(8))
def test_random_programs_give_the_same_through_stock_mlir(seed):
    program, inputs, _ = Case.draw(seed, [1, 2, 3, 5]).build()
    floor = lambda results: [np.append(x, x.dtype.type(1)) for x in results]
    found = stock_mlir.run(leave_pw(program.text, *["expand-math"] * (seed % 2)), inputs)
    assert_close(floor(found), floor(program.run(inputs, "--target=reference")[0]), 2e-3)
