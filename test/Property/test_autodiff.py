"""The split pair, and how derivatives grow."""

import re

import numpy as np
import pytest

from harness import always, assert_close, optimize, run
from program import Program, never, trace


def layer(m, x, weight, scale):
    z = m.tanh(m.mm(x, weight)) * scale
    centred = z - m.mean(z, [1], True)
    return m.concat([centred * m.rsqrt(m.mean(m.sqr(centred), [1], True) + 1), m.exp(m.slice(x, 1, 1, 4))], 1)


def overwriting(m, x, weight, scale):
    return m.sin(x * x)


@pytest.mark.parametrize("options", ["", "keep-arguments", "inplace-cotangents"])
@pytest.mark.parametrize("hides", [never, always])
@pytest.mark.parametrize(("body", "hosts"), [(layer, {}), (overwriting, {0: 0})])
def test_pair_gives_what_vjp_gives(body, hosts, hides, options):
    rng = np.random.default_rng(0)
    inputs = [rng.standard_normal(shape) for shape in [(9, 6), (6, 20), (1, 20)]]
    text = optimize(trace(body, inputs, hides, hosts).text, f"--pw-autodiff=func=main {options}")
    count = re.search(r"@main_forward.*-> (.*) \{", text)[1].count("tensor")
    value, *kept = Program(text, count).run(inputs, "--entry", "main_forward")[0]
    cotangent = rng.standard_normal(value.shape)
    gradients = Program(text, 3).run([*kept, cotangent], "--entry", "main_backward")[0]
    expected = run(lambda m, *all: m.vjp(body, all[:3], all[3:], range(3)), [*inputs, cotangent])
    assert_close([value, *gradients], expected, 1e-13)


@pytest.mark.parametrize("order", [1, 2, 3])
def test_code_grows_linearly(order):
    def count_ops(length):
        def body(m, x):
            for _ in range(length):
                x = m.select(x > 0, m.sin(x) * x, x)
            return m.sum(x)

        for _ in range(order):
            body = lambda m, x, inner=body: m.sum(m.sqr(m.grad(inner, [x], [0])[1]))
        return optimize(trace(body, [np.ones(3)], always).text, "--pw-autodiff", "--pw-inline").count("pw.")

    assert count_ops(100) < 11 * count_ops(10)


def test_a_cotangent_of_the_wrong_size_is_not_broadcast():
    with pytest.raises(RuntimeError, match="expected a tangent or cotangent of shape 5, but found 1"):
        run(lambda m, x, g: m.vjp(lambda m, x: m.exp(x), [x], [g], [0]), [np.ones(5), np.ones(1)], hides=always)


@pytest.mark.parametrize("hides", [never, always])
@pytest.mark.parametrize("seed", range(4))
def test_slices_that_overlap_repeat_and_leave_gaps(seed, hides):
    rng = np.random.default_rng(seed)
    x, expected = np.ones((9, 12)), np.zeros((9, 12))
    windows = [(rng.integers(2), *sorted(rng.choice(9, 2, replace=False))) for _ in range(8)] * 2 + [(1, -5, -2)]
    for weight, (axis, start, stop) in enumerate(windows):
        np.moveaxis(expected, axis, 0)[start:stop] += weight
    loss = lambda m, x: sum(m.sum(m.slice(x, *window)) * weight for weight, window in enumerate(windows))
    np.testing.assert_array_equal(run(lambda m, x: m.grad(loss, [x], [0]), [x], hides=hides)[1], expected)


def test_the_gradient_of_slices_that_tile_is_one_concat():
    loss = lambda m, x: sum(m.sum(m.sin(m.slice(x, 0, row, row + 1))) for row in range(50))
    text = optimize(trace(lambda m, x: m.grad(loss, [x], [0]), [np.ones((50, 3))]).text, "--pw-autodiff")
    assert (text.count("pw.concat"), text.count("pw.zeros")) == (1, 0)


@pytest.mark.parametrize(("op", "scale"), [("log", 1e-7), ("sqr", 1e13)])
def test_check_grad_takes_inputs_of_any_scale(op, scale):
    inputs = [np.linspace(1, 2, 40) * scale]
    assert "agrees" in trace(lambda m, x: m.pointwise(op, x), inputs).run(inputs, "--check-grad")[1]
