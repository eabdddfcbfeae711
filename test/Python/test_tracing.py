"""Traced Python against NumPy and the interpreter."""

import collections
import functools
import gc
import itertools
import operator
import sys
import threading
import weakref

import numpy as np
import pytest
from functions import INTERNAL, POINTWISE, SHAPED, get_function

import pw
from harness import EPSILON, assert_close, assert_same, interpret, store
from op_table import TABLE, draw

RNG = np.random.default_rng(0)
X, Y = RNG.standard_normal((2, 4, 7)).astype("f4")


def test_python_has_every_op():
    covered = {row.op for row in POINTWISE} | set(SHAPED)
    assert {row.op for row in TABLE if not row.op.endswith(INTERNAL)} <= covered


@pytest.mark.parametrize("row", POINTWISE, ids=lambda row: row.op)
def test_op(row):
    element = "f32" if "f32" in row.elements else "i32"
    inputs = [store(x, element) for x in draw(row, element, RNG)]
    assert_close([get_function(row)(*inputs)], interpret(row.body, inputs), 4 * EPSILON["f32"])


def test_types_promote_as_in_numpy():
    arrays = [np.array([3, 1], dtype) for dtype in ("?", "i4", "i8", "f2", "f4", "f8")]
    operands = [*arrays, True, 2, 2.5, np.float32(3), np.int64(2)]
    ops = [operator.add, operator.mul, operator.truediv, operator.lt, np.maximum, lambda a, b: np.where(a > 1, a, b)]
    pairs = list(itertools.product(range(len(arrays)), range(len(operands))))

    def apply(*values):
        return [op(*order) for a, b in pairs for op in ops for order in itertools.permutations((values[a], values[b]))]

    expected = [np.asarray(x) for x in apply(*operands)]
    assert_same(pw.jit(apply)(*operands), expected)
    assert_same(pw.jit(lambda *given: apply(*given, *operands[len(arrays) :]))(*arrays), expected)


NUMPY = [
    lambda x, y: (x // y, x % y, -x, abs(x), x**2, 2**x, (x * 9).astype("i4") // 4, (x * 9).astype("i4") % -4),
    lambda x, y: (np.arctan2(x, y), np.logaddexp(x, y), np.sign(x), np.square(x), np.rint(x * 2), np.clip(x, -1, None)),
    lambda x, y: (np.logical_and(x > 0, y), ~(x > y) | (y > 1), (x > 0).sum(), (x > 0).mean(0), np.isinf(x / (y > 0))),
    lambda x, y: (np.sum(x, 1, keepdims=True), np.mean(x), np.max(x, axis=0), x.var(1, ddof=1), np.std(x)),
    lambda x, y: (np.any(x > 1, 0), (x > -1).all(1), (x > 0).max(0), np.linalg.norm(x, axis=1), np.add.reduce(x)),
    lambda x, y: (x @ y.T, x[0] @ y.T, x @ y[0], x[0] @ y[0], x[None] @ y.T[None], x[0] @ np.stack([y.T, y.T])),
    lambda x, y: (x[1], x[-1, 2], x[..., 1:-1], x[None, :, ::2], x[:, 1::3], x[::3, 2::4], x[3:1], x[:, None, 5:99]),
    lambda x, y: (np.concatenate([x, y], -1), *np.split(x, [2, 5], 1), np.moveaxis(x[None], 0, -1), np.triu(x, 1)),
    lambda x, y: (np.zeros_like(x), np.full_like(x, 3, dtype="i4"), np.expand_dims(x, (0, 2)).squeeze(), x * Y[0]),
]


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("function", NUMPY)
def test_numpy_code_runs_as_it_is(function, dynamic):
    with np.errstate(divide="ignore"):
        expected = [np.asarray(result) for result in function(X, Y)]
    assert_close(pw.jit(function, dynamic=dynamic)(X, Y), expected, 1e-6)


def test_views_are_read_where_they_lie():
    big = RNG.standard_normal((40, 60)).astype("f4")
    big.flags.writeable = False
    double = pw.jit(lambda x: (x + x, x.max(0)))
    records = np.zeros(5, "i1,f4")
    odd = np.frombuffer(bytes(1) + big.tobytes(), "f4", offset=1)
    views = [big.T, big[::2, 3:], big[::-1, ::-3], np.broadcast_to(big[0], (9, 60)), odd]
    for view in [*views, big.astype(">f4"), records["f1"]]:
        for _ in range(2):
            assert_same(double(view), [view + view, np.asarray(view.max(0))])
    assert "temporaries between kernels: 0" in pw.jit(pw.exp).explain(big[::2, 3:])
    assert "kernel.strided" in double.ir(big.T, stage="linalg")


def test_trees_keywords_and_static_arguments():
    Pair = collections.namedtuple("Pair", "a b")
    traces = []

    @pw.jit(static_argnames="mode")
    def f(tree, mode, *, scale=1.0):
        traces.append(mode)
        return {"sum": Pair(tree["x"] * scale * mode, None), "list": [tree["y"][0], 2]}

    for mode in (2, 2, 2.0, 0.0, -0.0):
        result = f({"x": X, "y": (Y,)}, mode, scale=3.0)
        assert_same([result["sum"].a, result["list"][0]], [X * 3 * mode, Y])
        assert result["list"][1:] == [2]
    assert result["sum"].b is None
    assert len(traces) == 4


def test_a_new_number_or_a_dynamic_size_is_no_new_program():
    f = pw.jit(lambda x, rate: (x * rate).mean(0), dynamic=True)
    assert f.ir(X, 0.5) == f.ir(X[:3, :5].copy(), 2.0)
    assert_close([f(X, 0.5), f(X[:3, :5], 2.0)], [(X * 0.5).mean(0), (X[:3, :5] * 2).mean(0)], 1e-6)


def test_derivatives_compose():
    assert pw.grad(pw.grad(pw.sin))(1.0) == pytest.approx(-np.sin(1))
    loss = lambda params, x: (np.tanh(x * params["w"]) + params["b"]).sum()
    value, (by_params, by_x) = pw.jit(pw.value_and_grad(loss, (0, 1)))({"w": Y[0], "b": 2.0}, X)
    slope = 1 / np.cosh(X * Y[0]) ** 2
    assert_close(
        [value, by_params["w"], by_x], [loss({"w": Y[0], "b": 2.0}, X), (slope * X).sum(0), slope * Y[0]], 1e-5
    )
    assert by_params["b"] == X.size

    hessian_times = pw.jvp(pw.grad(lambda x: (x**3).sum()), (X,), (Y,))[1]
    assert_close([hessian_times], [6 * X * Y], 1e-6)
    # The inner derivative must not confuse its x with the outer one.
    assert pw.grad(lambda x: x * pw.grad(lambda y: x + y)(1.0))(1.0) == 1
    assert pw.grad(lambda x: pw.vjp(lambda y: x * y * y, x)[1](1.0)[0])(3.0) == 12
    assert pw.grad(lambda x, n: sum(x**k for k in range(n)))(2.0, 4) == 17
    gradient, aux = pw.grad(lambda x: (x.sum(), {"top": x.max()}), has_aux=True)(X)
    assert_same([gradient, aux["top"]], [np.ones_like(X), np.asarray(X.max())])


def test_vjp_keeps_its_point_and_grad_sees_new_globals():
    x = X.copy()
    (value, count), pull_back = pw.vjp(lambda x: (x * x, (x > 0).sum()), x)
    x += 1
    assert_same([value, count, *pull_back((Y, None))], [X * X, np.asarray((X > 0).sum()), 2 * X * Y])
    factor = [2.0]
    slope = pw.grad(lambda x: factor[0] * x)
    assert slope(1.0) == 2
    factor[0] = 3.0
    assert slope(1.0) == 3


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda x: x if x.sum() > 0 else -x, TypeError, "use pw.where"),
        (lambda x: float(x[0, 0]), TypeError, "no elements yet"),
        (lambda x: x + x.T, ValueError, "broadcast"),
        (lambda x: x @ x, ValueError, "no matrix product"),
        (lambda x: x[x > 0], IndexError, "use pw.where"),
        (lambda x: x[4], IndexError, "outside axis 0"),
        (lambda x: x.reshape(5, -1), ValueError, "cannot be reshaped"),
        (lambda x: x.reshape(28, *[1] * 8), ValueError, "at most 8 axes"),
        (lambda x: x.astype("u1"), TypeError, "pw has no uint8"),
        (lambda x: x[:0].max(0), ValueError, "empty axis"),
        (lambda x: x & x, TypeError, "parentheses"),
        (lambda x: np.sort(x), TypeError, "cannot trace np.sort"),
        (lambda x: operator.iadd(Y.copy(), x), TypeError, "rather than"),
        (lambda x: pw.grad(pw.exp)(x), TypeError, "one float scalar"),
        (lambda x: pw.grad(pw.sum)(x > 0), TypeError, "only floats"),
        (lambda x: pw.grad(pw.sum, 1)(x), TypeError, "argnums is 1"),
        (lambda x: pw.vjp(pw.exp, x)[1](x[0]), TypeError, r"must be float32\[4, 7\]"),
        (lambda x: pw.jvp(pw.add, (x, x), (x,)), TypeError, "tuple of 2"),
    ],
)
def test_an_error_is_raised_at_the_users_line(function, error, message):
    with pytest.raises(error, match=message) as raised:
        pw.jit(function)(X)
    assert function.__code__ in [entry.frame.code.raw for entry in raised.traceback]


def test_a_pullback_does_not_run_the_function_again():
    value, pullbacks, factor = np.ones(20_000), [], np.zeros(20_000)
    for k in (2.0, 3.0, 5.0):
        factor[:] = k
        value, pull_back = pw.vjp(lambda x: x * factor, value)
        pullbacks.append(pull_back)
    chained = lambda seed: functools.reduce(lambda g, pull: pull(g)[0], pullbacks[::-1], seed)
    assert_same([chained(np.ones(20_000)), pw.jit(chained)(np.ones(20_000))], [value, value])


def test_python_numbers_keep_their_meaning():
    f = pw.jit(lambda x, n, a, b: (x * 10**n, x * ((a > 0) + (b > 0)), np.dot(x, list(range(7))), pw.exp([a, b])))
    assert_close(f(X, -2, 1.0, 2.0), [X / 100, X * 2, X @ np.arange(7), np.exp([1, 2.0])], 1e-6)
    limit, small = pw.jit(np.maximum), np.arange(3, dtype="i4")
    assert_same([limit(small, 1)], [np.maximum(small, 1)])
    for function in (limit, pw.jit(lambda x, n: pw.grad(lambda y: y * (x + n).sum())(1.0))):
        with pytest.raises(OverflowError, match="int32"):
            function(small, 2**40 + 1)
    assert pw.grad(pw.grad(lambda a: np.logaddexp(a, 0.0)))(0.0) == 0.25
    assert_close([pw.var(X, np.int64(1), ddof=1.0)], [X.var(1, ddof=1)], 1e-6)


def test_a_method_binds_and_no_argument_outlives_its_call():
    class Scaler:
        @pw.jit(static_argnums=(0, -1))
        def apply(self, tree, divisor=1.0):
            return tree["x"] / divisor

    gc.disable()
    x = np.ones(3)
    watcher = weakref.ref(x)
    assert [Scaler().apply({"x": x}, divisor=np.float32(zero))[0] for zero in (0.0, -0.0)] == [np.inf, -np.inf]
    del x
    gc.enable()
    assert watcher() is None


def test_bad_arguments():
    f, leaked = pw.jit(lambda x: x), []
    pw.jit(leaked.append)(X)
    for bad, message in [
        ("text", "static_argnums"),
        (X.astype("c8"), "no complex64"),
        (np.ma.masked_less(X, 0), "MaskedArray"),
        (2**70, "does not fit"),
        (leaked[0], "after its function returned"),
    ]:
        with pytest.raises((TypeError, ValueError, OverflowError), match=message):
            f(bad)
    with pytest.raises(pw.Error, match="not enough memory"):
        pw.jit(lambda x: pw.broadcast_to(x, (1 << 45,)))(1.0)
    with pytest.raises(pw.Error, match=r"at most 2\^48 elements"):
        pw.jit(pw.sum)(np.broadcast_to(1.0, (2**25, 2**24)))
    with pytest.raises(ValueError, match="stage must be one of"):
        f.ir(X, stage="ast")
    for count in (-1, 257, 2**31, 2**70):
        with pytest.raises(ValueError, match="from 0 to 256"):
            pw.set_threads(count)


def test_explain_and_ir_show_the_python_lines():
    f = pw.jit(lambda x: np.exp(x))
    assert f"line {f.__wrapped__.__code__.co_firstlineno}\n" in f.explain(X)
    assert "pw.exp" in f.ir(X)
    assert ".entry" in f.ir(X, stage="ptx")


def test_a_call_releases_the_gil():
    f, x = pw.jit(lambda x: pw.erf(x).sum()), np.ones(1 << 22)
    f(x)
    started, ran = threading.Event(), []
    other = threading.Thread(target=lambda: (started.wait(), ran.append(True)))
    other.start()
    # So long that only a release lets the other thread in.
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1000)
    started.set()
    for _ in range(100):
        f(x)
    seen = bool(ran)
    sys.setswitchinterval(interval)
    other.join()
    assert seen


def test_a_number_that_comes_back_does_not_widen_the_next_step():
    step = pw.jit(lambda p, t: (p / (1 - 0.9 ** (t + 1)), t + 1))
    p, t = np.ones(3, "f4"), 0
    for _ in range(3):
        p, t = step(p, t)
    assert (p.dtype, t, type(t)) == ("f4", 3, int)


def test_an_earlier_call_does_not_change_a_type():
    tenth = pw.jit(lambda t: 0.1 * t)
    tenth(5.0)
    assert pw.jit(lambda x: x * tenth(2.0))(np.ones(3, "f4")).dtype == "f4"


def test_an_outside_array_is_held_once_unless_it_changes():
    outside = np.ones(20_000)

    def add_thrice(x):
        x = x + outside + outside
        outside[0] = 5
        return x + outside

    compiled = pw.jit(add_thrice)
    assert compiled(0.0)[:2].tolist() == [7, 3]
    assert compiled(0.0)[:2].tolist() == [15, 3]
    outside[0] = 1
    assert compiled.ir(0.0).splitlines()[1].count("%arg") == 3


@pytest.mark.parametrize(("dtype", "scale"), [("f2", 300), ("f4", 5e6)])
def test_floor_division_matches_numpy(dtype, scale):
    a, b = (np.random.default_rng(0).uniform(0.5, 2, (2, 4000)) * [[scale], [1]]).astype(dtype)
    assert_same(pw.jit(lambda a, b: [a // b, a // -b])(a, b), [a // b, a // -b])


def test_numpy_takes_digits_and_arrays_of_sizes():
    def f(x):
        y = np.moveaxis(x.reshape(np.array([2, 3, 2])), [0, 1], [-1, 0])
        return [y.round(1), np.round(y * 100, -1), np.linalg.norm(y[0], "fro"), *np.split(x, np.array([5]))]

    x = np.linspace(0, 3, 12)
    assert_close(pw.jit(f)(x), list(map(np.asarray, f(x))), 1e-15)


@pytest.mark.parametrize("option", [{"static_argnames": "moed"}, {"static_argnums": 2}])
def test_a_static_argument_must_exist(option):
    with pytest.raises(ValueError, match="has no argument"):
        pw.jit(lambda x, mode: x, **option)
