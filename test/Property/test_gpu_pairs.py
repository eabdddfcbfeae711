"""Chains with short sides on the simulator: kernel sums, mixtures, forces and clusters."""

import re

import numpy as np
import pytest

import pw
from chains import pick
from harness import GPU, assert_close
from program import Program

# With free launches even small kernels are swept, and with few processors a block takes several tiles.
FACTS = "launch_cycles = 0, processors = {}"


def distances(x, y):
    return ((x[..., :, None, :] - y[..., None, :, :]) ** 2).sum(-1)


def kernel_sum(x, y, v, w):
    return [pw.exp(-distances(x, y)) @ v]


def forces(x, y, v, w):
    apart = x[..., :, None, :] - x[..., None, :, :]
    square = (apart**2).sum(-1) + 0.5
    others = pw.arange(x.shape[-2])[:, None] != pw.arange(x.shape[-2])
    return [(apart * pw.rsqrt(square)[..., None] ** 3).sum(-2), pw.where(others, pw.rsqrt(square), 0).sum() / 64]


def mixture(x, y, v, w):
    whitened = pw.einsum("...kij,...nkj->...nki", pw.tril(w), x[..., :, None, :] - y[..., None, :, :])
    return [pw.logsumexp(v[..., None, :, 0] - 0.5 * (whitened**2).sum(-1), -1)]


def shared_metric(x, y, v, w):
    turned = (x[..., :, None, :] - y[..., None, :, :]) @ w.reshape(-1, *w.shape[-2:])[0]
    return [pw.softmax(-(turned**2).sum(-1), -1) @ v]


def clusters(x, y, v, w):
    square = distances(x, y)
    nearest = pw.cast(square == square.min(-1, keepdims=True), x.dtype)
    return [nearest.mT @ x / 8, nearest.sum(-2), square.max(-2)]


def transport(x, y, v, w):
    cost = distances(x, y)
    rows = -pw.logsumexp(v[..., None, :, 0] - cost, -1)
    return [rows, pw.logsumexp(rows[..., :, None] - cost, -2)]


def features(x, y, v, w):
    waves = pw.sin(x @ y.mT)
    return [waves @ v / 8, waves.sum(-2) / 8, waves * waves.sum(-1, keepdims=True) / 8]


BODIES = [kernel_sum, forces, mixture, shared_metric, clusters, transport, features]


def compile_text(function, inputs, processors, **options):
    text = pw.jit(function, **options).ir(*inputs)
    facts = FACTS.format(processors)
    text = text.replace("module {", f"module attributes {{pw.target = {{{facts}}}}} {{", 1)
    return Program(text, re.search(r"^ +return (.*?) :", text, re.MULTILINE)[1].count("%"))


def with_gradients(body):
    def both(*inputs):
        value, gradients = pw.value_and_grad(lambda *xs: sum(pw.sin(y).sum() for y in body(*xs)), (0, 1, 2, 3))(*inputs)
        return [value, *gradients]

    return both


def draw_inputs(rng, dtype, batch, rows, columns, width, signals):
    shapes = [(rows, width), (columns, width), (columns, signals), (columns, width, width)]
    return [(rng.normal(size=batch + shape) / np.sqrt(width)).astype(dtype) for shape in shapes]


def check(program, inputs):
    expected = program.run(inputs, "--target", "reference")[0]
    found = program.run(inputs, "--target", GPU)[0]
    # A result that cancels to nothing has only its terms' size to go by.
    floor = lambda results: [np.append(x, x.dtype.type(1)) for x in results]
    assert_close(floor(found), floor(expected), 2e-4 if inputs[0].dtype == "f4" else 1e-11)


@pytest.mark.parametrize("seed", range(7))
def test_chains_with_short_sides_agree_with_the_interpreter(seed):
    rng = np.random.default_rng(seed)
    body = BODIES[seed % len(BODIES)]
    rows, columns = pick(rng, [(70, 67), (300, 19), (21, 290), (130, 33)])
    if body is forces:
        rows = min(rows, 130) + 50
    sizes = pick(rng, [(), (), (2,)]), rows, columns, pick(rng, [2, 3, 4, 7]), pick(rng, [1, 3, 4, 9])
    inputs = draw_inputs(rng, pick(rng, ["f4", "f8"]), *sizes)
    function = pick(rng, [body, with_gradients(body), with_gradients(body)])
    check(compile_text(function, inputs, pick(rng, [1, 132]), dynamic=rng.random() < 0.2), inputs)


@pytest.mark.parametrize(("body", "width"), [(kernel_sum, 3), (kernel_sum, 40), (mixture, 10), (forces, 3)])
def test_a_chain_with_short_sides_calls_no_library_and_stores_no_pairs(body, width):
    inputs = draw_inputs(np.random.default_rng(0), "f4", (), 20_000, 3000, width, 4)
    text = pw.jit(with_gradients(body)).ir(*inputs)
    code = Program(text).run([], "--target", "cuda", "--emit", "vector")[1]
    assert "kernel.matmul" not in code
    assert "over all pairs" in code
    counts = re.findall(r"memref.alloc\(%c(\d+)", code)
    assert max(map(int, counts)) < 20_000 * 3000 / 4


def test_many_sums_of_few_points_with_their_weights_in_shared_memory():
    inputs = draw_inputs(np.random.default_rng(0), "f8", (), 700, 6, 10, 1)
    check(compile_text(with_gradients(mixture), inputs, 1), inputs)


@pytest.mark.parametrize(("rows", "columns"), [(300, 5000), (3, 300_000)])
def test_long_sums_over_pairs_stay_accurate(rows, columns):
    # After a 1, an accumulator loses each of these terms, or each tile of them.
    x, y = np.ones(rows, "f4"), np.full(columns, 2.0**-25, "f4")
    y[:32] = 1
    program = compile_text(lambda x, y: (x[:, None] * y).sum(1), [x, y], 1)
    assert "over all pairs" in Program(program.text).run([], "--target", "cuda", "--emit", "vector")[1]
    np.testing.assert_allclose(program.run([x, y], "--target", GPU)[0][0], y.astype("f8").sum(), rtol=1e-5)
