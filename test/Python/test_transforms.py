"""vmap, Jacobians and custom rules, alone and nested."""

import functools
import math
import pickle

import numpy as np
import pytest

import pw
from harness import assert_close

RNG = np.random.default_rng(0)
X, V = RNG.uniform(0.2, 0.9, (4, 5)), RNG.uniform(0.2, 0.9, 5)


def assert_near(found, expected):
    assert_close(list(map(np.asarray, found)), list(map(np.asarray, expected)), 1e-12)


def test_vmap_is_a_loop():
    def f(tree, scale, *, shift):
        row = tree["row"] * 1
        row[np.argmax(row)] = shift
        return {"each": np.tanh(row @ tree["v"]) * row.cumsum() * scale, "same": tree["v"].sum(), "number": 2}

    mapped = pw.vmap(f, ({"row": -1, "v": None}, None), {"each": 1, "same": None, "number": 0})
    for rows in (X, X[:3]):
        found = pw.jit(mapped, dynamic=True)({"row": rows.T, "v": V}, 3.0, shift=rows[:, 0])
        each = np.stack([f({"row": row, "v": V}, 3.0, shift=row[0])["each"] for row in rows], 1)
        assert_near(found.values(), [each, V.sum(), [2] * len(rows)])


def test_vmap_nests_with_itself_and_with_derivatives():
    def f(x, v):
        table = pw.vmap(lambda row: pw.vmap(lambda b: (row * b).sum() / len(row))(v))(x)
        slopes = pw.vmap(pw.grad(lambda row: pw.sin(row @ v)))(x)
        through = pw.grad(lambda v: pw.vmap(lambda row: pw.sin(row @ v))(x).sum())(v)
        return table, slopes, through, pw.vmap(lambda: v[0], axis_size=2)()

    expected = [np.outer(X.mean(1), V), np.outer(np.cos(X @ V), V), np.cos(X @ V) @ X, [V[0]] * 2]
    for dynamic in (False, True):
        assert_near(pw.jit(f, dynamic=dynamic)(X, V), expected)


def test_jacobians_of_trees():
    f = lambda v, p: ({"sin": pw.sin(X @ v) * p["k"]}, v.max())
    for jacobian in (pw.jacfwd, pw.jacrev):
        found, aux = jacobian(f, (0, 1), has_aux=True)(V, {"k": 2.0})
        by_v, by_p = found["sin"]
        assert_near([by_v, by_p["k"], aux], [2 * np.cos(X @ V)[:, None] * X, np.sin(X @ V), V.max()])
    curvatures = pw.vmap(pw.hessian(lambda row: pw.sin(row @ V)))(X)
    assert_near([curvatures], [-np.sin(X @ V)[:, None, None] * np.outer(V, V)])


@functools.partial(pw.custom_vjp, nondiff_argnums=(0,))
def cube(factor, x, count=1):
    return x**3 * count


# A wrong rule, so that its use shows.
cube.defvjp(lambda factor, x, count: (cube(factor, x, count), x), lambda factor, x, g: (factor * g * x * x, None))


@pw.custom_jvp
def grow(x):
    return pw.exp(x)


grow.defjvps(lambda tangent, result, x: 2 * result * tangent)


def test_custom_rules_nest():
    def f(v):
        slope = pw.vmap(pw.grad(lambda x: cube(5, x, count=2)))(v)
        curvature = pw.hessian(lambda v: cube(5, v).sum())(v).diagonal()
        third = pw.grad(pw.grad(pw.grad(grow)))(v[0])
        return cube(5, v), slope, curvature, third, pw.jvp(pw.vmap(grow), (v,), (v,))[1]

    assert_near(pw.jit(f)(V), [V**3, 5 * V**2, 10 * V, 8 * np.exp(V[0]), 2 * np.exp(V) * V])
    assert cube(5, 2) == 8
    with pytest.raises(pw.Error, match="custom"):
        pw.jvp(lambda x: cube(5, x), (1.0,), (1.0,))


@pytest.mark.parametrize("is_reverse", [False, True])
def test_what_a_custom_function_closes_over_is_differentiated_too(is_reverse):
    def f(x, scale, limit):
        own = (pw.custom_vjp if is_reverse else pw.custom_jvp)(lambda x: x * scale**2)
        if is_reverse:
            own.defvjp(lambda x: (own(x), None), lambda _, g: (g * limit,))
        else:
            own.defjvp(lambda xs, ts: (own(*xs), ts[0] * limit))
        return own(x)

    assert_near(pw.grad(f, (0, 1, 2))(2.0, 3.0, 7.0), [7.0, 12.0, 0.0])


def test_transformed_functions_pickle():
    own = pw.custom_jvp(lambda x: x * x)
    own.defjvp(lambda xs, ts: (own(*xs), 3 * ts[0]))
    twin = pickle.loads(pickle.dumps(own))
    assert pickle.loads(pickle.dumps(grow)) is grow
    assert pickle.loads(pickle.dumps(pw.vmap(pw.jacfwd(twin))))(V).tolist() == [3] * 5


def test_pullbacks_of_different_rules_share_a_trace():
    def make_pullback(factor):
        own = pw.custom_vjp(lambda x: x * 1)
        own.defvjp(lambda x: (own(x), None), lambda _, g: (g * factor,))
        return pw.vjp(own, V)[1]

    pullbacks = [make_pullback(2), make_pullback(3)]
    assert_near(pw.jit(lambda g: [pull(g)[0] for pull in pullbacks])(V), [2 * V, 3 * V])


@pytest.mark.parametrize("derive", [pw.grad, lambda f: lambda x: pw.vjp(f, x)[1](1.0)[0]])
def test_derivatives_nest_as_deep_as_the_limit_says(derive):
    deep = functools.reduce(lambda f, _: derive(f), range(64), pw.sin)
    assert pw.jit(deep)(1.0) == pytest.approx(math.sin(1))
    with pytest.raises(pw.Error, match="64"):
        pw.jit(derive(deep))(1.0)


def make_bad_rule(backward):
    own = pw.custom_vjp(lambda x: x.sum())
    own.defvjp(lambda x: (x.sum(), x), backward)
    return own


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda x: pw.vmap(pw.add)(x, x.T), ValueError, r"the sizes \[4, 5\]"),
        (lambda x: pw.vmap(pw.add, (0,))(x, x), TypeError, "in_axes must have a tuple of 2"),
        (lambda x: pw.vmap(pw.exp, ((0, 1),))(x), TypeError, "for one array"),
        (lambda x: pw.vmap(pw.exp, 2)(x), ValueError, "in_axes: axis 2 is out of bounds"),
        (lambda x: pw.vmap(pw.exp, None)(x), ValueError, "axis_size"),
        (lambda x: pw.vmap(pw.exp, out_axes=None)(x), ValueError, "differs from one example"),
        (pw.jacrev(lambda x: x > 0), TypeError, "returns floats"),
        (pw.custom_jvp(lambda x: x), TypeError, "give it one with defjvp"),
        (make_bad_rule(lambda x, g: x), TypeError, "gradients must have a tuple of 1"),
        (make_bad_rule(lambda x, g: (g,)), TypeError, r"a gradient must be float64\[4, 5\]"),
    ],
)
def test_refusals(function, error, message):
    with pytest.raises(error, match=message):
        pw.jit(function)(X)
