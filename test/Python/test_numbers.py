"""Python's numbers keep Python's meanings, as arguments and as sizes."""

import collections
import functools
import math
import pickle

import numpy as np
import pytest
from alone import assert_as_alone, make_function

import pw

X = np.arange(1, 5, dtype="f4")


@pytest.mark.parametrize(
    ("text", "values"),
    [
        (
            "x.astype(float) * n**3, n * n * n, -n - 1, (n << 40) % 1000, 2**n if abs(n) < 99 else 0",
            [3, 3_000_000, -2, 2**62, 70],
        ),
        ("x * 2 if (n > 2) is True else x, pow(n, 3, 7), __import__('copy').deepcopy(n)", [2, 3]),
        ("x * 2 if n is True else x, n + n, -n", [True, False, 1]),
        ("[x] * n, n * (x,), x[:n], np.zeros(n) + x[0], pw.ones(n), sum(range(n)), x.sum(n - n)", [2, 3]),
        ("x * {'w1': 5.0}.get(f'w{n}', 1.0), len(str(n)), len('%s' % n), {1: 7}.get(n, 0), n in (1, 4)", [1, 20, 1.0]),
        ("x * np.sqrt(n), x * n**0.5, np.exp(n), np.maximum(n, 1), x * pw.sqrt(n), x * np.float32(n)", [2.0, 3]),
        ("round(n), round(n, 1), int(n), divmod(n, 2), max(n, 3), n.is_integer(), n == None, abs(n > 3)", [2.5, 3.45]),
    ],
)
def test_the_same_as_alone(text, values):
    compiled = pw.jit(f := make_function(text))
    for value in values:
        assert_as_alone(f, X, value, compiled=compiled)


@pytest.mark.parametrize(
    ("text", "good", "bad", "error"),
    [
        ("x + 5 // n", 1, 0, ZeroDivisionError),
        ("x + 5 % (n - 1)", 2, 1, ZeroDivisionError),
        ("x * (1 / n)", 1.0, -0.0, ZeroDivisionError),
        ("x * n**-1", 2, 0, ZeroDivisionError),
        ("x * 10.0**n", 1, 400, OverflowError),
        ("z = x.astype(int); z[0] = n; z", 2.7, math.nan, ValueError),
        ("x * (1 << n)", 1, -1, ValueError),
        ("x * n**0.5", 1.0, -1.0, TypeError),
        ("x.astype(int) * n**3", 2, 2**30, OverflowError),
    ],
)
def test_python_raises_at_a_later_call(text, good, bad, error):
    compiled = pw.jit(f := make_function(text))
    assert_as_alone(f, X, good, compiled=compiled)
    with pytest.raises(error) as raised:
        compiled(X, bad)
    assert f.__code__ in [entry.frame.code.raw for entry in raised.traceback]


def test_a_rate_and_a_step_count_are_not_traced_again(capsys):
    traces = []

    def step(x, rate, t):
        traces.append(print(rate))
        seed = (t * 6364136223846793005 + 1) % 1000
        return x * (rate / (1 - 0.9**t)) + x / 2**t + seed + np.sqrt(rate), math.floor(rate * t), t + 1

    compiled = pw.jit(step)
    for t in range(70, 75):
        assert_as_alone(step, X, 1 / t, t, compiled=compiled)
    assert len(traces) == 10 + 1


def test_a_number_that_no_call_gives_is_refused():
    for use, message in [(lambda i: [1] * i, "no number"), (hash, "cannot be a key"), ("{:d}".format, "no number")]:
        with pytest.raises(TypeError, match=message):
            pw.fori_loop(0, 2, lambda i, c, use=use: use(i), 0)
    for use in (lambda x, n: [x] * n, lambda x, n: {"w1": x}.get(f"w{n}", -x)):
        with pytest.raises(TypeError, match="no number"):
            pw.jit(use)(X, np.int64(1))


def test_a_division_in_a_branch_raises_only_if_it_runs():
    compiled = pw.jit(lambda n, least: pw.cond(n >= least, lambda: 6 // n, lambda: -1))
    assert [compiled(0, 1), compiled(2, 1)] == [-1, 3]
    with pytest.raises(IndexError):
        compiled(0, 0)


def test_what_needs_a_real_number_is_refused():
    with pytest.raises(TypeError, match="is True"):
        pw.jit(lambda x, flag: x * 2 if flag is True else x).to_onnx(X, True)
    with pytest.raises(TypeError, match="modulus"):
        pw.jit(lambda x: pow(x, 2, 3))(X)
    with pytest.raises(TypeError, match="cannot be pickled"):
        pw.jit(pickle.dumps)(X)


def test_sizes_do_not_wrap():
    f = lambda d: (1 - 6 * d.sum() / (len(d) * (len(d) ** 2 - 1)), len(d) ** 3 // 7, len(d) ** 3, d[0] * len(d) ** 4)
    compiled = pw.jit(f, dynamic=True)
    for size in (5, 3_000_000):
        assert_as_alone(f, np.broadcast_to(1e12, size), compiled=compiled)


def test_the_text_of_a_shape_follows_the_call():
    compiled = pw.jit(f := lambda x: x * len(f"{x.shape}"), dynamic=True)
    for size in (5, 50):
        assert_as_alone(f, np.ones(size), compiled=compiled)


def test_nests_that_would_lose_a_value_are_refused():
    a, b = collections.namedtuple("A", "x y"), collections.namedtuple("B", "y x")
    for run, message in [
        (lambda: pw.scan(lambda c, r: (r, r if c is None else r - c), None, X), "None in the same places"),
        (lambda: pw.cond(False, lambda: (1.0, None), lambda: (2.0, 3.0)), "None in the same places"),
        (lambda: pw.cond(False, lambda: a(1.0, 2.0), lambda: b(1.0, 2.0)), "a A, but have a B"),
        (lambda: pw.fori_loop(0, 2, lambda i, c: b(*c), a(1.0, 2.0)), "a A, but have a B"),
    ]:
        with pytest.raises(TypeError, match=message):
            run()


def test_nested_loops_that_start_from_numbers_are_traced_few_times():
    traces = []

    def nest(x, depth):
        if not depth:
            traces.append(0)
            return x
        return x + pw.fori_loop(0, 1, lambda i, c: c + nest(x, depth - 1).sum(), 0.0)

    found = pw.jit(lambda x: nest(x, 8))(X[:1])
    assert (found.dtype, found.tolist()) == ("f4", [9])
    assert len(traces) <= 9


STEPS = {
    "cube": (lambda i, c: (i * 100_000) ** 3, 20, 23),
    "factorial": (lambda i, c: c * i, 21, 23),
    "sum": (lambda i, c: c + c + 1, 62, 65),
    "difference": (lambda i, c: c - 2**61, 4, 6),
    "shift": (lambda i, c: 1 << i, 63, 65),
    "remainder of a power": (lambda i, c: c + (3**i + 1) % 7, 30, 40),
}


@pytest.mark.parametrize("is_static", [True, False])
@pytest.mark.parametrize("name", STEPS)
def test_an_int_in_a_loop_is_pythons_or_an_error(name, is_static):
    step, good, bad = STEPS[name]
    compiled = pw.jit(lambda n: pw.fori_loop(1, n, step, 1), static_argnums=[0] * is_static)
    assert compiled(good) == functools.reduce(lambda c, i: step(i, c), range(1, good), 1)
    with pytest.raises(IndexError, match=rf"test_numbers.py:{step.__code__.co_firstlineno}"):
        compiled(bad)


def test_ints_that_cannot_overflow_are_not_checked():
    f = pw.jit(lambda n: pw.fori_loop(0, n, lambda i, c: (c[0] + 1, (i * n + 5) % 1000 * i), (0, 0)))
    assert f(3) == (3, 22)
    assert "gather" not in f.ir(3)
    # NumPy's integers wrap.
    assert pw.fori_loop(0, 64, lambda i, c: c * 2, np.int64(1)) == 0


def test_derivatives_of_numbers_alone_are_numpys_scalars():
    square = lambda a: a * a
    found = [pw.grad(square)(1.5), pw.jit(pw.value_and_grad(square))(1.5)[1], pw.jacfwd(square)(1.5)]
    found += [pw.jvp(square, (1.5,), (1.0,))[1], pw.vjp(square, 1.5)[1](1.0)[0], pw.jit(pw.grad(square))(1.5)]
    assert [(type(y), y.item(), y.shape) for y in found] == [(np.float64, 3.0, ())] * 6
    assert_as_alone(lambda x, a: (x * pw.grad(square)(a), x * pw.vjp(square, a)[1](1.0)[0], x * pw.sqrt(a)), X, 1.5)
    assert type(pw.grad(lambda a, x: (a * x).sum())(1.5, X)) is float
