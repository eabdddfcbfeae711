"""Small networks that one launch takes many points through, on the simulator."""

import numpy as np
import pytest

import pw
from chains import pick
from program import Program, trace
from test_gpu_pairs import check, compile_text

ACTIVATIONS = [
    pw.tanh,
    pw.sin,
    lambda z: pw.maximum(z, 0.1 * z),
    lambda z: pw.softmax(z, -1) * 4,
    lambda z: (z - z.mean(-1, keepdims=True)) * pw.cos(pw.cast(pw.arange(z.shape[-1]), z.dtype)),
    lambda z: z * pw.sigmoid(z[..., ::-1]) + z[..., :1],
]


def draw_network(rng):
    """A function of the points and the weights, and those."""
    widths = [pick(rng, [2, 3, 20]), *(pick(rng, [17, 20, 32, 40, 70]) for _ in range(2)), pick(rng, [1, 5, 18])]
    first, second = (pick(rng, ACTIVATIONS) for _ in range(2))
    shapes = [(pick(rng, [512, 530, 601]), widths[0]), widths[:2], widths[1:3], widths[2:], widths[2:3]]
    inputs = [(rng.normal(size=shape) / np.sqrt(shape[0] if i else 1)).astype("f4") for i, shape in enumerate(shapes)]

    def network(x, w1, w2, w3, bias):
        return second(first(x @ w1) @ w2 + bias) @ w3

    def outputs(*inputs):
        y = network(*inputs)
        return [y, y.max(0), (y * y).mean()]

    def slope_loss(x, *weights):
        slopes = pw.vmap(pw.jacfwd(lambda point: network(point, *weights)[0]))(x)
        return (slopes**2).mean()

    def train(loss):
        def both(*inputs):
            value, gradients = pw.value_and_grad(loss, (0, 1, 2, 3, 4))(*inputs)
            return [value, *gradients]

        return both

    plain = train(lambda *inputs: pw.sin(network(*inputs)).sum() / 16)
    return pick(rng, [outputs, plain, train(slope_loss) if widths[0] < 4 else plain]), inputs


@pytest.mark.parametrize("seed", [0, 2, 3])
def test_networks_agree_with_the_interpreter(seed):
    rng = np.random.default_rng(seed)
    function, inputs = draw_network(rng)
    check(compile_text(function, inputs, pick(rng, [2, 132])), inputs)


def curvature_loss(w1, w2, w3, points):
    field = lambda point: (pw.tanh(pw.tanh(point @ w1) @ w2) * w3).sum()
    curvature = pw.vmap(pw.hessian(field))(points)
    return ((curvature[:, 0, 0] + curvature[:, 1, 1] - 1) ** 2).mean()


def check_without_library(program, inputs):
    assert "kernel.matmul" not in Program(program.text).run([], "--target", "cuda", "--emit", "vector")[1]
    check(program, inputs)


def test_third_derivatives_of_a_network_call_no_library():
    rng = np.random.default_rng(0)
    inputs = [rng.normal(size=shape).astype("f4") / 3 for shape in ((2, 20), (20, 20), (20,), (520, 2))]
    check_without_library(compile_text(pw.grad(curvature_loss, (0, 1, 2)), inputs, 2), inputs)


@pytest.mark.parametrize("points", [0, 1, 70])
def test_any_number_of_points(points):
    loss = lambda m, x, w1, w2: m.sum(m.sin(m.mm(m.tanh(m.mm(x, w1)), w2)))
    rng = np.random.default_rng(0)
    inputs = [rng.normal(size=shape).astype("f4") / 4 for shape in ((points, 20), (20, 33), (33, 18))]
    hides = lambda shape, axis: shape[axis] == points
    check_without_library(trace(lambda m, *xs: m.grad(loss, list(xs), [0, 1, 2]), inputs, hides), inputs)
