"""The promises of docs/numerics.md and docs/autodiff.md, on inputs where compilers tend to break them."""

from fractions import Fraction
from math import inf, nan

import numpy as np
import pytest

from harness import assert_close, assert_same, interpret, numbers, run, runs_here, store

pytestmark = pytest.mark.slow

CPUS = [cpu for cpu in ("native", "haswell", "x86-64") if runs_here(cpu)]


def calling(op, **attributes):
    return op if callable(op) else lambda m, *x: m.pointwise(op, *x, **attributes)


def slope(op, wrt=0, order=1, forward=False):
    body = calling(op)
    if forward:
        first = lambda m, *x: m.jvp(body, x, [m.op("ones", [], x[wrt].shape, x[wrt].element)], [wrt])[1]
    else:
        first = lambda m, *x: m.grad(lambda m, *x: m.sum(body(m, *x)), x, [wrt])[1]
    return first if order == 1 else slope(first, wrt, order - 1, forward)


guarded_log = lambda m, x: m.select(x > 0, m.log(m.sqrt(x)), x * x * x)
nested_guard = lambda m, x: m.select(x > 0, m.select(x > 1, m.acosh(x), m.sqrt(x)), 3 * x)
shared_guard = lambda m, x: m.select(x > 0, m.sqrt(m.mean(x, [0], True)) * x, 2 * x)


def guarded_slices(m, x):
    root = m.sqrt(x)
    return m.select(x > 0, m.concat([m.slice(root, 0, 30, 67), m.slice(root, 0, 0, 30)], 0), 0.0)


def guarded_product(m, x):
    column = m.reshape(x, (67, 1))
    return m.select(column > 0, m.mm(m.sqrt(column), m.op("ones", [], (1, 5), "f32")), 0.0)


# name: (program or op, type, operands, right value, ULP allowed)
EDGES = {
    "unchosen overflow": (slope(lambda m, x: m.select(x <= 0, m.exp(x), 1 + x)), "f4", [100], 1, 0),
    "unchosen NaN": (slope(guarded_log), "f4", [-4], 48, 0),
    "unchosen NaN, second order": (slope(guarded_log, order=2), "f4", [-4], -24, 0),
    "unchosen NaN, third order, forward": (slope(guarded_log, order=3, forward=True), "f4", [-4], 6, 0),
    "unchosen NaN, nested": (slope(nested_guard), "f4", [0.25], 1, 0),
    "unchosen NaN, broadcast": (slope(shared_guard), "f4", [-4], 2, 0),
    "unchosen zero under a root, forward": (
        slope(lambda m, x: m.sqrt(m.select(x > 0, x, 0.0)), forward=True),
        "f4",
        [-1],
        0,
        0,
    ),
    "unchosen zero before a concat, forward": (
        slope(lambda m, x: m.slice(m.sqrt(m.concat([m.select(x > 0, x, 0.0), x], 0)), 0, 0, 67), forward=True),
        "f4",
        [-1],
        0,
        0,
    ),
    "unchosen NaN before slices": (slope(guarded_slices), "f4", [-4], 0, 0),
    "unchosen row before a product": (slope(guarded_product), "f4", [0], 0, 0),
    "f16 rule does not overflow": (slope("addcdiv", 2), "f2", [0, 1000, 1000, 1000], -1, 0),
    "pow, mixed third order": (slope(slope("pow", order=2), 1), "f4", [2, 0], -0.25, 8),
    "chosen NaN stays": (slope(lambda m, x: m.select(x < 0, m.sqrt(x), x)), "f4", [-4], nan, 0),
    "pow by base at 0": (slope("pow"), "f4", [0, 1], 1, 0),
    "pow by exponent at base 0": (slope("pow", 1), "f4", [0, 1], 0, 0),
    "pow by base at exponent 0": (slope("pow"), "f4", [0, 0], 0, 0),
    "pow of a negative base": ("pow", "f4", [-2, 3], -8, 3),
    "pow by a negative base": (slope("pow"), "f4", [-2, 3], 12, 8),
    "pow whose value underflows": (slope("pow"), "f4", [2.0**-100, 2], 2.0**-99, 8),
    "x^2, third order at 0": (slope(lambda m, x: x**2.0, order=3), "f4", [0], 0, 0),
    "x^4, second order": (slope(lambda m, x: x**4.0, order=2), "f4", [2.5], 75, 8),
    "constant root of -inf": (lambda m, x: m.pow(x, 0.5), "f4", [-inf], inf, 0),
    "constant power by f64": (lambda m, x: x**-7.0, "f4", [1.1], float(np.float32(1.1)) ** -7, 1),
    "atan2 at the origin": (slope("atan2"), "f4", [0, 0], 0, 0),
    "atan2 of tiny operands": (slope("atan2"), "f4", [1e-30, 1e-30], 5e29, 8),
    "hypot at the origin": (slope("hypot"), "f4", [0, 0], 0, 0),
    "tiny divisor": (slope("div", 1), "f4", [1e-30, 1e-30], -1e30, 8),
    "subnormal divisor": (slope("div", 1), "f4", [2.0**-149, 2.0**-130], -(2.0**111), 8),
    "div, fourth order": (slope("div", 1, 4), "f4", [1e-8, 1e-8], 2.4e33, 32),
    "abs at 0": (slope("abs"), "f4", [0], 0, 0),
    "max tie, first": (slope("max"), "f4", [2, 2], 0, 0),
    "max tie, second": (slope("max", 1), "f4", [2, 2], 1, 0),
    "min tie, second": (slope("min", 1), "f4", [2, 2], 1, 0),
    "split tie": (slope(calling("min", split_ties=True)), "f4", [2, 2], 0.5, 0),
    "reduce_max tie": (slope(lambda m, x: m.reduce_max(x)), "f4", [2], 1 / 67, 0),
    "clamp at its bound": (slope("clamp"), "f4", [1, -1, 1], 1, 0),
    "stop_gradient": (slope(lambda m, x: x * m.stop_gradient(x), order=2), "f4", [3], 0, 0),
    "through a cast": (slope(lambda m, x: m.sqr(m.cast(x, "f64"))), "f4", [3], 6, 0),
    "tanh tail": (slope("tanh"), "f4", [-9.010913848876953], 5.9604584e-8, 8),
    "softplus tail, second order": (slope("softplus", order=2), "f8", [37.42994775023705], 5.551115123125775e-17, 32),
    "sigmoid near 0, second order": (slope("sigmoid", order=2), "f4", [1e-6], -1.25e-7, 16),
    "atan tail, second order": (slope("atan", order=2), "f4", [1e12], -2e-36, 16),
    "softplus at 0": (slope("softplus"), "f4", [0], 0.5, 2),
    "softplus of a large value": ("softplus", "f4", [200], 200, 0),
    "tanh saturates": ("tanh", "f4", [inf], 1, 0),
    "sigmoid stays positive": ("sigmoid", "f4", [-18], 1.5229979e-8, 3),
    "sin of a huge angle": ("sin", "f4", [1e10], -0.48750603, 2),
    "tan near a pole": ("tan", "f4", [float.fromhex("0x1.f9cbe2p+7")], np.tan(float.fromhex("0x1.f9cbe2p+7")), 3),
    "atanh far outside": ("atanh", "f4", [2e27], nan, 0),
    "cosh overflows late": ("cosh", "f4", [89], 2.2448064e38, 3),
    "log of a subnormal": ("log", "f4", [1e-38], -87.49824, 2),
    "log of -0": ("log", "f4", [-0.0], -inf, 0),
    "exp of -inf": ("exp", "f4", [-inf], 0, 0),
    "log1p of a tiny value": ("log1p", "f4", [1e-20], 1e-20, 2),
    "round tie": ("round", "f4", [-2.5], -3, 0),
    "round under a tie": ("round", "f4", [0.49999997], 0, 0),
    "roundeven tie": ("roundeven", "f4", [2.5], 2, 0),
    "frac of a negative": ("frac", "f4", [-2.75], -0.75, 0),
    "sign of NaN": ("sign", "f4", [nan], 0, 0),
    "max keeps NaN": ("max", "f4", [nan, 1], nan, 0),
    "relu keeps NaN": (lambda m, x: m.max(x, 0.0), "f4", [nan], nan, 0),
    "relu of -0": (lambda m, x: 1 / m.max(x, 0.0), "f4", [-0.0], inf, 0),
    "min keeps NaN": ("min", "f4", [1, nan], nan, 0),
    "-0 + 0": (lambda m, x: 1 / (m.ceil(x) + 0.0), "f4", [-0.5], inf, 0),
    "inf * 0": (lambda m, x: x * 0.0, "f4", [inf], nan, 0),
    "no product of exps": (lambda m, x: m.exp(x) * m.exp(-x), "f4", [200], nan, 0),
    "no silent fma": (lambda m, a, b, c, d: a * b - c * d, "f4", [2396747, 7, 2396747, 7], 0, 0),
    "f16 rounds after each op": (lambda m, a, b: (a + b) - a, "f2", [2048, 1], 0, 0),
    "f16 sums in f32": (lambda m, x: x * 0.0 + m.sum(x), "f2", [33.0], 2212, 0),
    "lerp reaches its end": ("lerp", "f4", [1e8, 1, 1], 1, 0),
    "lerp starts beside inf": ("lerp", "f4", [2, inf, 0], 2, 0),
    "lerp between the extremes": ("lerp", "f4", [-3e38, 3e38, 0.25], -1.5e38, 1),
    "lerp between the extremes, from b": ("lerp", "f8", [1.5e308, -1.5e308, 0.5], 0, 0),
    "lerp between the extremes, by weight": (
        slope(lambda m, a, b, weight: 0.25 * m.lerp(a, b, weight), 2),
        "f4",
        [-3e38, 3e38, 0.5],
        1.5e38,
        1,
    ),
    "addcmul beyond overflow and back": ("addcmul", "f4", [0, 2.0**100, 2.0**-120, 2.0**90], 2.0**70, 0),
    "addcmul of inf and small factors": ("addcmul", "f4", [0, inf, 1e-30, 1e-30], inf, 0),
    "addcdiv beyond overflow and back": ("addcdiv", "f4", [0, 2.0**100, 2.0**120, 2.0**90], 2.0**70, 0),
    "addcdiv, by the divisor": (slope("addcdiv", 2), "f4", [0, 2.0**100, 2.0**120, 2.0**90], -(2.0**-50), 0),
    "f64 nearest to a multiple of pi/2": ("cos", "f8", [6381956970095103 * 2.0**797], -4.687165924254628e-19, 2),
    "f32 nearest to a multiple of pi/2": ("cos", "f4", [16367173 * 2.0**72], -1.6147698e-9, 2),
    "cube root of a cube": ("cbrt", "f8", [-(1234.0**3)], -1234, 0),
    "remainder, huge quotient": ("remainder", "f4", [1e20, 3], 2, 0),
    "remainder by inf": ("remainder", "f4", [5.5, inf], 5.5, 0),
    "integer remainder": ("remainder", "i8", [-135, 360], 225, 0),
    "integer fmod": ("fmod", "i8", [-135, 360], -135, 0),
    "integer div truncates": ("div", "i4", [-7, 2], -3, 0),
    "integer div by 0": ("div", "i4", [7, 0], 0, 0),
    "integer div overflows": ("div", "i4", [-(2**31), -1], -(2**31), 0),
    "integer remainder overflows": ("remainder", "i4", [-(2**31), -1], 0, 0),
}


@pytest.mark.parametrize("name", EDGES)
def test_edge(name):
    op, dtype, operands, right, ulps = EDGES[name]
    # 67 copies fill the vector body and the tail.
    inputs, expected = [np.full(67, x, dtype) for x in operands], np.full(67, right, dtype)
    for cpu in CPUS:
        [found] = run(calling(op), inputs, "--cpu", cpu)
        if ulps:
            np.testing.assert_array_max_ulp(found, expected, ulps)
        else:
            np.testing.assert_array_equal(found, expected, strict=True)


@pytest.mark.parametrize(
    ("shape", "axes"),
    [((20_000_000,), [0]), ((1_000_000, 20), [0]), ((5, 3_000_000), [1]), ((3000, 4, 1000), [0, 2]), ((0, 3), [0])],
)
def test_long_sums_stay_accurate(shape, axes):
    x = np.full(shape, 1 / 255, "f4")
    np.testing.assert_allclose(run(lambda m, x: m.sum(x, axes), [x])[0], x.sum(tuple(axes), "f8"), rtol=1e-5)


@pytest.mark.parametrize(("rows", "terms", "columns"), [(5, 300_000, 6), (250, 300, 270), (131, 67, 129), (9, 0, 9)])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_products_in_any_layout(rows, terms, columns, dtype):
    rng = np.random.default_rng(0)
    a, b = rng.random((rows, terms)).astype(dtype), rng.random((terms, columns)).astype(dtype)
    flip = lambda m, x: m.transpose(x, [1, 0])
    body = lambda m, a, b, at, bt: [m.mm(a, b), m.mm(flip(m, at), flip(m, bt))]
    for found in run(body, [a, b, a.T.copy(), b.T.copy()]):
        np.testing.assert_allclose(found, a.astype("f8") @ b.astype("f8"), rtol=1e-5 if dtype == "f4" else 1e-13)


def test_a_sum_of_sums_keeps_small_terms():
    x = np.full((16384, 64), 2.0**-31, "f4")
    x[:128], x[0] = 2.0**-24, 1
    np.testing.assert_allclose(run(lambda m, x: m.sum(x, [0]), [x])[0], x.sum(0, "f8"), rtol=1e-5)


def test_arithmetic_matches_numpy():
    rng = np.random.default_rng(0)
    inputs = [rng.standard_normal(shape).astype("f4") for shape in [(37, 53), (37, 1), (53,)]]
    body = lambda m, a, b, c: (a * b + c) / 3.0 - a / c + m.sqrt(a * a + b * b) + a * 1e-40
    assert_same(run(body, inputs), [body(np, *inputs)])


@pytest.mark.parametrize("cpu", CPUS)
def test_same_bits_as_a_scalar_in_a_tail_and_fused(cpu):
    steps = ["sin", "exp", "log1p", "rsqrt", "erfc", "tanh"]

    def fused(m, x):
        for step in steps:
            x = m.pointwise(step, x)
        return x

    x = alone = np.random.default_rng(0).standard_normal(1003).astype("f4")
    for step in steps:
        [alone] = run(calling(step), [alone], "--cpu", cpu)
    assert_same(run(fused, [x], "--cpu", cpu), [alone])
    assert_same(run(fused, [x[5:8]], "--cpu", cpu), [alone[5:8]])
    assert_same(run(fused, [np.array(x[9])], "--cpu", cpu), [np.array(alone[9])])


@pytest.mark.parametrize("cpu", CPUS)
@pytest.mark.parametrize("half", ["f16", "bf16"])
def test_every_half_converts_exactly(half, cpu):
    halves = np.arange(1 << 16, dtype="u2").view(store(0, half).dtype)
    with np.errstate(all="ignore"):
        wide = numbers(halves).astype("f8")
        ties = (wide[:-1] + wide[1:]) / 2
        probes = np.concatenate([wide, ties, np.nextafter(ties, inf), np.nextafter(ties, -inf)])
    body = lambda m, h, x: [m.cast(h, "f32"), m.cast(x, half), m.cast(m.cast(x, "f32"), half)]
    assert_same(run(body, [halves, probes], "--cpu", cpu), interpret(body, [halves, probes]))


@pytest.mark.parametrize("shape", [(5000, 1024), (5003, 1001), (1_700_001, 3), (70_000, 77)])
def test_results_larger_than_the_cache(shape):
    """These take streaming stores, with a head and tail where rows are not aligned."""
    rng = np.random.default_rng(0)
    x, bias = rng.random(shape, "f4"), rng.random(shape[1], "f4")
    found = run(lambda m, x, bias: [x + bias, x / m.sum(x + bias, [1], True)], [x, bias])
    assert_same(found[:1], [x + bias])
    assert_close(found[1:], [x / (x + bias).sum(1, keepdims=True)], 1e-6)


def round_exactly(number, dtype):
    """To nearest, with ties to even."""
    info = np.finfo(dtype)
    exponent = abs(number.numerator).bit_length() - number.denominator.bit_length()
    exponent -= abs(number) < Fraction(2) ** exponent
    step = Fraction(2) ** (max(exponent, info.minexp) - info.nmant)
    rounded = round(number / step) * step
    return float(rounded) if abs(rounded) <= Fraction(float(info.max)) else np.inf if number > 0 else -np.inf


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_fma_rounds_once_without_the_instruction(dtype):
    rng, info, count = np.random.default_rng(0), np.finfo(dtype), 6000
    # Short mantissas make ties, and the exponents reach overflow and the subnormals.
    bits = rng.integers(1, info.nmant + 2, (3, count))
    mantissas = np.ceil(rng.uniform(0.5, 0.99, (3, count)) * 2.0**bits) / 2.0**bits * rng.choice([-1, 1], (3, count))
    product = rng.choice([info.minexp - info.nmant, info.minexp, 0, info.maxexp], count) + rng.integers(-9, 9, count)
    first = product // 2 + rng.integers(-30, 30, count)
    third = np.clip(product + rng.integers(-70, 70, count), info.minexp - info.nmant, info.maxexp - 1)
    a, b, c = np.ldexp(mantissas, [first, product - first, third]).astype(dtype)
    with np.errstate(over="ignore"):
        c[::3] = -np.clip(a * b, -info.max, info.max)[::3]
    exact = (Fraction(float(x)) * Fraction(float(y)) + Fraction(float(z)) for x, y, z in zip(a, b, c, strict=True))
    [found] = run(lambda m, *xs: m.fma(*xs), [a, b, c], *["--cpu", "x86-64"] * runs_here("x86-64"))
    np.testing.assert_array_equal(found, [round_exactly(number, dtype) for number in exact])
