"""A GPU's cheaper instructions keep the bits of arithmetic, and the bounds of functions."""

import numpy as np
import pytest

from harness import EPSILON, GPU, assert_same, interpret, numbers, run, store
from program import Program, trace

HALVES = ["f16", "bf16"]


def on_gpu(body, inputs):
    return run(body, inputs, "--target", GPU)


def emit_ptx(body, inputs):
    return Program(trace(body, inputs).text).run([], "--target", "cuda", "--emit", "ptx")[1]


def every_half(half):
    return np.arange(1 << 16, dtype="u2").view(store(0, half).dtype)


def hard_floats(dtype, rng, count):
    """Daily numbers, any bits, and mantissas that are nearly all 0 or all 1, with some of the special values."""
    info, words = np.finfo(dtype), f"u{np.dtype(dtype).itemsize}"
    daily = (rng.standard_normal(count) * 10.0 ** rng.integers(-6, 6, count)).astype(dtype)
    bits = rng.integers(0, np.iinfo(words).max, count, words)
    powers = np.ldexp(dtype(1), rng.integers(-20, 20, count)).view(words)
    edges = np.ldexp(
        rng.uniform(-2, 2, count), rng.choice([info.minexp, info.maxexp - 30], count) + rng.integers(-30, 30, count)
    )
    kinds = [
        daily,
        (powers + rng.integers(-2, 3, count).astype(words)).view(dtype),
        bits.view(dtype),
        edges.astype(dtype),
    ]
    special = rng.choice(
        np.array([0, -0.0, np.inf, -np.inf, np.nan, info.max, info.tiny, info.smallest_subnormal], dtype), count
    )
    # The odd ones are few, or every thread would take its slow path.
    return np.choose(rng.choice(5, count, p=[0.6, 0.3, 0.03, 0.03, 0.04]), [*kinds, special])


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_quotients_and_roots_are_rounded_correctly(dtype):
    rng = np.random.default_rng(0)
    a, b, row = (hard_floats(dtype, rng, 64 * n).reshape(64, n) for n in (1024, 1024, 1))
    for body in [
        lambda m, a, b, row: [a / b],
        lambda m, a, b, row: [1 / b],
        lambda m, a, b, row: [a / row],
        lambda m, a, b, row: [a / 3, b / -0.1],
        lambda m, a, b, row: [a * 0 / 3e-42],
        lambda m, a, b, row: [m.sqrt(m.abs(a))],
        lambda m, a, b, row: [(a / b + row) / -b, m.sqrt(a / b)],
    ]:
        with np.errstate(all="ignore"):
            assert_same(on_gpu(body, [a, b, row]), body(np, a, b, row))


@pytest.mark.parametrize("half", HALVES)
def test_quotients_of_halves_are_rounded_correctly(half):
    """Small dividends give ties between subnormals."""
    rng, halves = np.random.default_rng(0), every_half(half)
    a = np.concatenate([halves[:512], rng.choice(halves, 512)])
    b = np.concatenate([store(np.arange(-64, 192) / 4, half), rng.choice(halves, 256)]).reshape(-1, 1)
    body = lambda m, a, b: [a / b, a / 6.0, a / (3 * 2.0**-132)]
    assert_same(on_gpu(body, [a, b]), interpret(body, [a, b]))


def test_extremes_of_f64_keep_nan_and_order_zeros():
    x = np.array([np.nan, -np.inf, -2, -0.0, 0, 2, np.inf])
    body = lambda m, a, b: [f(a, c) for f in (m.max, m.min) for c in (b, 0.0, -0.0, 2.0, -2.0, np.nan)]
    assert_same(on_gpu(body, [x, x[:, None]]), interpret(body, [x, x[:, None]]))


def test_a_label_beyond_32_bits_equals_no_position():
    def body(m, labels):
        positions = m.op("iota", [], (5, 64), "i64", axis=1)
        return [m.eq(labels, positions), m.lt(positions, labels)]

    labels = np.array([[3], [2**32 + 3], [3 - 2**32], [2**31], [-1]])
    assert_same(on_gpu(body, [labels]), interpret(body, [labels]))


def test_a_huge_angle_repairs_what_follows_it():
    x = np.random.default_rng(0).standard_normal(4096).astype("f4")
    x[::7] *= 1e20
    (sine,) = on_gpu(lambda m, x: m.sin(x), [x])
    assert_same(on_gpu(lambda m, x: m.cos(m.sin(x) / x), [x]), on_gpu(lambda m, x: m.cos(x), [sine / x]))


def test_divisions_share_a_reciprocal():
    inputs = [np.ones((512, 1024), "f4"), np.ones((512, 1), "f4")]
    assert emit_ptx(lambda m, a, b: [a / b, (a + 1) / -b], inputs).count("rcp.approx") == 1


@pytest.mark.parametrize("half", HALVES)
@pytest.mark.parametrize("count", [1 << 16, 1001, 1])
def test_pairs_of_halves_keep_their_bits(half, count):
    def body(m, a, b, c):
        scaled = m.cast(m.cast(a, "f32") * 0.044715, half)
        return [a + b, a - b, a * b, -a, m.max(a, b), m.min(a, 0.0), scaled * b + c, a / b, m.select(a < b, a * b, 0.0)]

    rng = np.random.default_rng(0)
    a = every_half(half)
    near = (a.view("u2") + rng.integers(-300, 300, a.size).astype("u2")).view(a.dtype)
    for b in rng.permutation(a), near:
        inputs = [a[:count], b[:count], store(0.3, half)]
        assert_same(on_gpu(body, inputs), interpret(body, inputs))


@pytest.mark.parametrize("half", HALVES)
def test_extremes_of_rows_compare_pairs(half):
    x = np.random.default_rng(0).permutation(every_half(half)).reshape(-1, 64)
    x = np.concatenate([x, np.where(np.isnan(numbers(x)), store(-0.0, half), x)])
    body = lambda m, x: [m.reduce_max(x, [1]), m.reduce("reduce_min", x, [1], False)]
    assert_same(on_gpu(body, [x]), interpret(body, [x]))
    assert f"max.NaN.{half}x2" in emit_ptx(body, [x])


def test_the_exponential_of_a_softmax_keeps_its_tail():
    x = np.stack([np.zeros(40_000), -np.linspace(0, 110, 40_000)], 1).astype("f4")
    body = lambda m, x: m.op("softmax", [x], x.shape, axes=[1])
    (found,), (exact,) = on_gpu(body, [x]), interpret(body, [x.astype("f8")])
    errors = abs(found - exact) / np.spacing(exact.astype("f4"))
    assert errors.max() < 6
    # Down there the sum is 1, and a weight is its exponential.
    assert errors[x[:, 1] < -18].max() < 3
    ends = np.array([[0, -np.inf], [-np.inf, -np.inf], [3e38, np.inf], [1, np.nan], [3e38, -3e38]], "f4")
    both = lambda m, x: [body(m, x), m.reduce("logsumexp", x, [1], False)]
    assert_same(on_gpu(both, [ends]), interpret(both, [ends]))


@pytest.mark.parametrize("half", HALVES)
def test_halves_stay_in_pairs(half):
    ptx = emit_ptx(lambda m, a, b: a * b + a, [every_half(half)] * 2)
    assert f"fma.rn.{half}x2" in ptx
    assert "cvt.rn" not in ptx
    assert ".f32" not in ptx


@pytest.mark.parametrize("half", HALVES)
def test_functions_of_every_half_are_within_one_ulp(half):
    names = ["exp", "exp2", "log", "log2", "sigmoid", "tanh", "softplus", "erf", "rsqrt"]
    body = lambda m, x: [m.pointwise(name, x) for name in names]
    x = every_half(half)
    with np.errstate(all="ignore"):
        truths = interpret(body, [numbers(x).astype("f8")])
        least, limit = (2.0**-14, 2.0**16) if half == "f16" else (2.0**-126, 2.0**128)
        for name, found, exact in zip(names, on_gpu(body, [x]), truths, strict=True):
            found, exact = (np.clip(y, -limit, limit) for y in (numbers(found).astype("f8"), exact))
            np.testing.assert_array_equal(np.isnan(found), np.isnan(exact), name)
            ulp = np.maximum(2.0 ** np.floor(np.log2(abs(exact))), least) * EPSILON[half]
            assert np.nanmax(abs(found - exact) / ulp) < 1, name
            np.testing.assert_array_equal(*(np.signbit(y[exact == 0]) for y in (found, exact)), name)


def test_a_function_in_f32_keeps_its_bits_between_casts():
    x = every_half("bf16")
    (wide,) = on_gpu(lambda m, x: m.tanh(m.cast(x, "f32")), [x])
    found = on_gpu(lambda m, x: m.cast(m.tanh(m.cast(x, "f32")), "bf16"), [x])
    assert_same(found, interpret(lambda m, x: m.cast(x, "bf16"), [wide]))
