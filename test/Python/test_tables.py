"""Loops that read or change a few items of a table: right, and with no pass over the table in a step."""

import math
import re
import types

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import pw

ROWS = 300


def repeat_plainly(first, last, step, carry):
    for i in range(first, last):
        carry = step(i, carry)
    return carry


def repeat_while(first, last, step, carry):
    advance = lambda state: (state[0] + 1, step(*state))
    return pw.while_loop(lambda state: state[0] < last, advance, (first, carry), max_steps=last + 3)[1]


UNROLLED = types.SimpleNamespace(loop=repeat_plainly, cond=lambda p, a, b: a() if p else b())
LOOPS = {
    "fori": types.SimpleNamespace(loop=pw.fori_loop, cond=pw.cond),
    "while": types.SimpleNamespace(loop=repeat_while, cond=pw.cond),
}


def assign_in_row(m, i, c, x):
    c = c.copy()
    c[i][1] = pw.sin(c[i - 1, 0] * x[i, 0])
    return c


def assign_parts_of_row(m, i, c, x):
    c = c.copy()
    c[i][1] = pw.sin(c[i - 1][0])
    c[i][2:] *= x[i, 0]
    return c


# Each takes the loops, the counter, the table that is carried and a table that all steps share.
STEPS = {
    "item": lambda m, i, c, x: c.at[i, 0].set(pw.sin(c[i - 1, 1])),
    "item of a view": assign_in_row,
    "parts of a view": assign_parts_of_row,
    "part of a row": lambda m, i, c, x: c.at[i, 1:].set(pw.sin(c[i - 1, :-1])),
    "fixed row": lambda m, i, c, x: c.at[0].set(pw.sin(c[i] + c[0])),
    "fixed rows at the end": lambda m, i, c, x: c.at[-3:-1, 1:3].add(c[i, 0] * x[i, 1]),
    "row from the table": lambda m, i, c, x: c.at[1].set(c[2]).at[i].multiply(x[i]),
    "row moved": lambda m, i, c, x: c.at[i].set(c[i - 1]),
    "dropped": lambda m, i, c, x: c.at[i * 50].set(c[i] * x[i], mode="drop"),
    "one branch": lambda m, i, c, x: m.cond(i % 2 == 0, lambda: c.at[i].set(pw.sin(c[i - 1] * x[i])), lambda: c),
    "both branches": lambda m, i, c, x: m.cond(
        i % 2 == 0, lambda: c.at[i, 0].add(c[i - 1, 1] ** 2), lambda: c.at[0].add(x[i, 0] * x[1, 2] * c[i, 3])
    ),
    "read in a branch": lambda m, i, c, x: c.at[i].add(
        m.cond(i % 3 > 0, lambda: pw.sin(c[i - 1] * x[i]), lambda: x[0] * x[i - 1])
    ),
    "inner loop": lambda m, i, c, x: m.loop(1, 4, lambda j, c: c.at[i, j].set(pw.sin(c[i - 1, j] * x[i, j - 1])), c),
    "read in an inner loop": lambda m, i, c, x: c.at[i].set(
        m.loop(0, 3, lambda j, s: pw.sin(s + c[i - j] * x[i + j]), c[i])
    ),
}


def run_steps(loops, name):
    def f(start, x):
        shared = pw.exp(x)
        return loops.loop(1, 9, lambda i, c: STEPS[name](loops, i, c, shared), pw.tanh(start))

    return f


def with_gradients(f):
    return pw.value_and_grad(lambda *args: pw.sin(f(*args)).sum(), (0, 1))


def find_largest_in_loops(function, *args):
    """The most points of a kernel inside a loop."""
    kernels = re.findall(r"^ {6,}kernel\.fused \[(.*?)\]", function.ir(*args, stage="kernel"), re.MULTILINE)
    assert kernels
    return max(math.prod(map(int, re.findall(r"\d+", sizes))) for sizes in kernels)


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("kind", LOOPS)
@pytest.mark.parametrize("name", STEPS)
def test_a_step_and_its_gradient_cost_what_they_touch(name, kind, dynamic):
    start, x = np.random.default_rng(0).normal(size=(2, ROWS, 4))
    reshaped = lambda f: lambda a, b: f(a.reshape(a.shape[0], 4), b.reshape(b.shape[0], 4))
    function = pw.jit(with_gradients(reshaped(run_steps(LOOPS[kind], name))), dynamic=dynamic)
    (value, gradients), (expected, slopes) = function(start, x), with_gradients(run_steps(UNROLLED, name))(start, x)
    assert_allclose(value, expected, 1e-12)
    assert_allclose(gradients, slopes, 1e-11, 1e-14)
    # With `?` sizes, the program also has the checkpoints that a long loop would keep.
    assert dynamic or find_largest_in_loops(function, start, x) < ROWS


def test_a_row_of_halves_is_added_in_place():
    f = pw.jit(lambda c: pw.fori_loop(1, 9, lambda i, c: c.at[i].add(c[i - 1]), c))
    x = np.full((ROWS, 4), 0.1, np.float16)
    assert_array_equal(f(x)[:9], np.add.accumulate(x[:9]))
    assert find_largest_in_loops(f, x) < ROWS


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    "update",
    [
        lambda z, i: z.at[i].set(2),
        lambda z, i: z.at[5:7].add(1),
        lambda z, i: z.at[i, 1].add(z[i + 1, 2]).at[-1].set(z[0]),
        lambda z, i: pw.fori_loop(0, 3, lambda k, z: z.at[i + k].multiply(2), z),
    ],
)
def test_a_donated_update_writes_only_its_part(update, dynamic):
    z, i = np.random.default_rng(0).normal(size=(ROWS, 4)), np.int64(1)
    expected, f = pw.jit(update)(z, i), pw.jit(update, donate_argnums=0, dynamic=dynamic)
    assert f(z, i) is z
    assert_array_equal(z, expected)
    if not dynamic:
        assert not re.search(rf"kernel\.fused \[({ROWS}|{4 * ROWS}|2\d\d|1\d\d\d)\b", f.ir(z, i, stage="kernel"))


def test_a_donated_array_that_is_also_returned_keeps_its_old_values_there():
    z = np.arange(4.0 * ROWS).reshape(ROWS, 4)
    before = z.copy()
    new, old, total = pw.jit(lambda z, i: (z.at[i].set(-1), z[:3], z.sum()), donate_argnums=0)(z, np.int64(1))
    assert_array_equal(old, before[:3])
    assert (total, new[1].tolist()) == (before.sum(), [-1] * 4)
