"""The general product, the softmax family and strided layouts, against NumPy."""

import numpy as np
import pytest

from harness import always, assert_close, assert_same, emit, interpret, run
from program import never
from test_batching import together

INF = np.inf


def random_product(rng):
    """Up to two letters of each kind: batch, row, column and summed."""
    kinds = [letters[: rng.integers(3)] for letters in ("ab", "lm", "no", "jk")]
    sizes = dict(zip("ablmnojk", rng.choice([1, 2, 4, 5], 8), strict=True))
    a, b, result = (
        "".join(rng.permutation(list("".join(kinds[i] for i in own)))) for own in ((0, 1, 3), (0, 2, 3), (0, 1, 2))
    )
    return f"{a},{b}->{result}", [rng.standard_normal([sizes[letter] for letter in term]) for term in (a, b)]


@pytest.mark.parametrize("hides", [never, always])
def test_products_with_any_axes_in_any_order(hides):
    rng = np.random.default_rng(hides is always)
    products = [random_product(rng) for _ in range(20)]
    body, inputs = together([(lambda m, a, b, text=text: m.contract(text, a, b), xs) for text, xs in products])
    expected = [np.asarray(np.einsum(text, *xs)) for text, xs in products]
    assert_close(run(body, inputs, "--no-specialize", hides=hides), expected, 1e-13)
    assert_close(interpret(body, inputs), expected, 1e-13)


@pytest.mark.parametrize(
    ("text", "a", "b"), [("bmk,bmn->kn", (3, 5, 8), (3, 5, 9)), ("bmk,nk->bmn", (3, 5, 8), (9, 8))]
)
def test_axes_that_stand_side_by_side_merge_without_a_copy(text, a, b):
    kernels = emit(lambda m, a, b: m.contract(text, a, b), [np.ones(a), np.ones(b)], "kernel")
    assert (kernels.count("kernel.fused"), kernels.count("kernel.dot"), kernels.count("memref.alloc")) == (1, 1, 0)


def family(m, x):
    return m.reduce("logsumexp", x, [1], False), *(
        m.op(op, [x], x.shape, axes=[1]) for op in ("softmax", "log_softmax")
    )


@pytest.mark.parametrize("evaluate", [run, interpret])
def test_softmax_at_the_ends(evaluate):
    x = np.array([[-INF, -INF], [1e4, -INF], [-1e4, -1e4], [INF, 1], [np.nan, 1]])
    half, nans = np.log(0.5), [np.nan] * 2
    expected = [
        np.array([-INF, 1e4, -1e4 - half, INF, np.nan]),
        np.array([[0, 0], [1, 0], [0.5, 0.5], nans, nans]),
        np.array([[-INF, -INF], [0, -INF], [half, half], nans, nans]),
    ]
    assert_close(evaluate(family, [x]), expected, 1e-15)
    assert_same(evaluate(family, [np.ones((2, 0))]), [np.full(2, -INF), np.ones((2, 0)), np.ones((2, 0))])


@pytest.mark.parametrize("member", range(3))
def test_an_impossible_entry_adds_nothing_to_a_derivative(member):
    """The logarithm of 0 has an infinite slope, which must not show, at the first order or the second."""

    def loss(m, p):
        y = family(m, m.log(p))[member]
        return m.sum(m.select(m.isfinite(y), m.sin(y), 0.0))

    def derivatives(m, p):
        slope = lambda m, p: m.grad(loss, [p], [0])[1]
        return slope(m, p), m.jvp(loss, [p], [p + 1], [0])[1], m.jvp(slope, [p], [p + 1], [0])[1]

    p = np.array([[0.2, 0, 0.5], [0, 0, 0]])
    gradient, tangent, curvature = run(derivatives, [p])
    want = run(derivatives, [p[:1, ::2]])
    spread = lambda x: np.array([[x[0, 0], 0, x[0, 1]], [0, 0, 0]])
    assert_close([gradient, tangent, curvature], [spread(want[0]), want[1], spread(want[2])], 1e-14)


def test_logsumexp_and_its_gradient_share_one_exponential():
    body = lambda m, x: m.grad(lambda m, x: m.sum(family(m, x)[0]), [x], [0])
    kernels = emit(body, [np.ones((64, 100))], "kernel")
    assert kernels.count("kernel.math exp") == 1


@pytest.mark.parametrize("hides", [never, always])
def test_every_step_with_its_gradient(hides):
    def body(m, x, step):
        shape = (len(range(0, x.shape[0], step)), x.shape[1])
        take = lambda m, x: m.op("subsample", [m.op("reverse", [x], x.shape, axes=[0, 1])], shape, axis=0, step=step)
        return m.vjp(take, [x], [take(m, x)], [0])

    cases = [(np.arange(n * 3.0).reshape(n, 3), step) for n in (0, 1, 6, 7) for step in (1, 3, 2**62)]
    expected = []
    for x, step in cases:
        gradient = np.zeros_like(x)
        gradient[::-step] = x[::-step]
        expected += [x[::-step, ::-1], gradient]
    program, inputs = together([(lambda m, x, step=step: body(m, x, step), [x]) for x, step in cases])
    assert_same(run(program, inputs, "--no-specialize", hides=hides), expected)


def test_reversal_strides_and_padding_cost_no_copy():
    def body(m, x):
        y = m.op("subsample", [m.op("reverse", [m.exp(x)], x.shape, axes=[1])], (50, 50), axis=1, step=2)
        framed = m.op("pad", [y, m.constant(1, "f64")], (52, 52), low=[1, 1], high=[1, 1])
        return m.slice(framed, 0, 2, 52) - m.slice(framed, 0, 0, 50)

    x = np.random.default_rng(0).standard_normal((50, 100))
    framed = np.pad(np.exp(x)[:, ::-2], 1, constant_values=1)
    assert_close(run(body, [x]), [framed[2:] - framed[:-2]], 1e-15)
    assert "memref.alloc" not in emit(body, [x], "kernel")


@pytest.mark.parametrize("hides", [never, always])
def test_the_derivatives_of_a_long_filter(hides):
    """Its slices overlap, differ in length, and sit behind a select and an infinite slope."""
    rng = np.random.default_rng(0)
    x, w = rng.uniform(0.5, 1, (2, 70)), rng.standard_normal(20)
    x[1, 30] = 0
    windows = [(tap + 3, tap + 40 + tap % 3) for tap in range(20)]

    def loss(m, x, w):
        parts = [m.slice(x, 1, *window) for window in windows]
        return sum(m.sum(m.select(p > 0, m.sqrt(p), 0.0) * m.slice(w, 0, i, i + 1)) for i, p in enumerate(parts))

    weights = np.zeros(70)
    for weight, (start, stop) in zip(w, windows, strict=True):
        weights[start:stop] += weight
    slope = lambda m, x, w: m.grad(loss, [x, w], [0])[1]
    found = run(lambda m, x, w: m.vjp(slope, [x, w], [x * 0 + 1], [0]), [x, w], "--no-specialize", hides=hides)
    safe = np.where(x > 0, x, INF)
    assert_close(found, [weights * 0.5 / safe**0.5, weights * -0.25 / safe**1.5], 1e-13)
