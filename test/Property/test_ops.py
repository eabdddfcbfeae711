"""Every op of the table: its value in each element type, both derivative modes, and second order."""

import re
from itertools import islice
from pathlib import Path

import numpy as np
import pytest

from harness import EPSILON, GPU, always, assert_close, assert_same, interpret, optimize, run, runs_here, store
from op_table import BROADCASTING, FLOATS, TABLE, compare, draw, in_every_type
from program import Program, list_results, trace

SPECIAL = [0.0, -0.0, 1, -1, 0.5, -2.5, 2, 3, -3, 1e-40, 1e-7, 65520, 3e9, -1e19, 3e38, np.inf, -np.inf, np.nan]


def rows(table):
    return pytest.mark.parametrize("row", table, ids=[row.op for row in table])


def test_table_has_every_op():
    reference = (Path(__file__).parents[2] / "docs/ops.md").read_text()
    declared = set(re.findall(r"^\| `(\w+)\(", reference, re.MULTILINE))
    # The random programs draw the ops that run functions.
    callers = {"vjp", "grad", "jvp", "jacrev", "jacfwd", "vmap", "scan", "partial_scan", "while", "cond"}
    assert declared == {row.op for row in TABLE} | callers


@rows(TABLE)
def test_value(row):
    rng = np.random.default_rng(1)
    body, inputs = in_every_type(row, lambda element: draw(row, element, rng))
    expected = interpret(body, inputs)
    compare(row, run(body, inputs), expected)
    compare(row, run(body, inputs, "--no-specialize", hides=always), expected)
    compare(row, run(body, inputs, "--target", GPU), expected)
    compare(row, run(body, inputs, "--target", GPU, hides=always), expected)


@rows(TABLE)
def test_short_syntax_and_bytecode_keep_the_program(row, tmp_path):
    inputs = [store(x, row.elements[0]) for x in draw(row, row.elements[0], np.random.default_rng(2))]
    short = optimize(trace(row.body, inputs).text)
    assert '"pw.' not in short
    optimize(short, "--emit-bytecode", "-o", tmp_path / "program.mlirbc")
    assert optimize("", tmp_path / "program.mlirbc") == short


@pytest.mark.parametrize(
    "flag", [f"--cpu={cpu}" for cpu in ("native", "x86-64") if runs_here(cpu)] + [f"--target={GPU}"]
)
@rows([row for row in TABLE if row.op == "cast" or (row.operands[0][0] == BROADCASTING[0] and len(row.operands) < 3)])
def test_special_values(row, flag):
    def inputs_for(element):
        if element not in FLOATS:
            return draw(row, element, np.random.default_rng(3))
        return [np.array(SPECIAL), np.array(SPECIAL)[:, None]][: len(row.operands)]

    with np.errstate(over="ignore"):
        body, inputs = in_every_type(row, inputs_for)
    found, expected = run(body, inputs, flag), interpret(body, inputs)
    if row.exact:
        assert_same(found, expected)
    for a, b, element in zip(found, expected, row.elements, strict=False):
        if not row.exact and element in ("f32", "f64"):
            # At negative numbers, these are bounded in absolute error.
            is_absolute = row.op in ("lgamma", "digamma", "polygamma") and np.array(SPECIAL) < 0
            floor = np.where(is_absolute, 4 * EPSILON[element], np.finfo(a.dtype).tiny)
            assert np.isclose(a, b, 8 * EPSILON[element], floor, equal_nan=True).all(), (a, b)


@pytest.mark.parametrize("cpu", ["x86-64", "haswell", "znver4", "neoverse-n1"])
def test_no_op_calls_a_library(cpu):
    programs = [in_every_type(row, lambda e, row=row: draw(row, e, np.random.default_rng(0))) for row in TABLE]
    for first in range(0, len(programs), 20):
        part = programs[first : first + 20]

        def body(m, *all, part=part):
            rest = iter(all)
            return [y for own, inputs in part for y in own(m, *islice(rest, len(inputs)))]

        text = trace(body, [x for _, inputs in part for x in inputs]).text
        # The schedulers take most of the time, and add no call.
        flags = ["--enable-misched=false", "--disable-post-ra", "--enable-post-misched=false"]
        assembly = Program(text, 0).run([], "--emit", "asm", "--cpu", cpu, *flags)[1]
        called = re.findall(r"^\s(?:callq|bl)\s+\*?(\S+)", assembly, re.MULTILINE)
        assert called
        assert [name for name in called if not name.startswith(("pwrt_", "pw.", "main.", "%"))] == []


def differences(body, inputs, directions, step=1e-6):
    ahead, behind = (
        interpret(body, [np.asarray(x + sign * step * d) for x, d in zip(inputs, directions, strict=True)])
        for sign in (1, -1)
    )
    return [(a - b) / (2 * step) for a, b in zip(ahead, behind, strict=True)]


def check_both_modes(body, inputs, rng, *others):
    """Holds jvp against finite differences, and vjp against jvp. Returns the vjp and its inputs."""
    count, wrt = len(inputs), range(len(inputs))
    tangents = [rng.standard_normal(x.shape) for x in inputs]
    slopes = differences(body, inputs, tangents)
    cotangents = [rng.standard_normal(slope.shape) for slope in slopes]
    vjp = lambda m, *all: m.vjp(body, all[:count], all[count:], wrt)[len(slopes) :]

    def both(m, *all):
        pushed = m.jvp(body, all[:count], all[count : 2 * count], wrt)[len(slopes) :]
        return [*pushed, *vjp(m, *all[:count], *all[2 * count :])]

    operands = [*inputs, *tangents, *cotangents]
    found = run(both, operands)
    floor = lambda results: [np.append(x, 1) for x in results]
    assert_close(floor(found), floor(interpret(both, operands)), 1e-12)
    assert_close(floor(found), floor(run(both, operands, "--no-specialize", hides=always)), 1e-12)
    for target in others:
        assert_close(floor(found), floor(run(both, operands, "--target", target)), 1e-12)
    assert_close(floor(found[: len(slopes)]), floor(slopes), 1e-6)
    dot = lambda xs, ys: sum(np.sum(x * y) for x, y in zip(xs, ys, strict=True))
    assert dot(found[: len(slopes)], cotangents) == pytest.approx(dot(found[len(slopes) :], tangents), 1e-9, 1e-9)
    return vjp, inputs + cotangents


def has_float_result(row):
    inputs = draw(row, "f64", np.random.default_rng(0))
    return "f64" in row.elements and list_results(row.body, inputs)[-1].element == "f64"


@rows([row for row in TABLE if row.smooth and has_float_result(row)])
def test_first_and_second_derivatives(row):
    rng = np.random.default_rng(4)
    vjp, inputs = check_both_modes(row.body, draw(row, "f64", rng), rng, GPU)
    check_both_modes(vjp, inputs, rng)
