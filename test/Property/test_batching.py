"""pw.vmap against the interpreter's plain loop, Jacobians against single derivatives, and unrolled small tensors."""

import math
from itertools import islice

import numpy as np
import pytest

from harness import always, assert_close, assert_same, emit, interpret, optimize, run, store
from op_table import TABLE, draw
from program import as_tuple, never, trace

ROWS_AT_ONCE = 25


def mapped(body, over):
    return lambda m, *all: m.vmap(body, all, over)


def together(cases):
    """One program for several pairs of a body and its inputs."""

    def body(m, *all):
        rest = iter(all)
        return [y for own, inputs in cases for y in as_tuple(own(m, *islice(rest, len(inputs))))]

    return body, [x for _, inputs in cases for x in inputs]


@pytest.mark.parametrize("first", range(0, len(TABLE), ROWS_AT_ONCE))
def test_every_op_with_some_operands_mapped(first):
    rng, cases = np.random.default_rng(first), []
    for row in TABLE[first : first + ROWS_AT_ONCE]:
        element, count = "f64" if "f64" in row.elements else row.elements[-1], len(row.operands)
        examples = [[store(x, element) for x in draw(row, element, rng)] for _ in range(2)]
        for over in {(0,), (count - 1,), tuple(range(count))}:
            inputs = [np.stack(xs) if i in over else xs[0] for i, xs in enumerate(zip(*examples, strict=True))]
            cases.append((mapped(row.body, over), inputs))
    body, inputs = together(cases)
    expected = interpret(body, inputs)
    for hides in (never, always):
        batched = trace(body, inputs, hides)
        text = optimize(batched.text, "--pw-vmap")
        assert "pw.vmap" not in text
        assert_close(type(batched)(text, batched.results).run(inputs, "--target", "reference")[0], expected, 1e-13)


@pytest.mark.parametrize("op", ["rand", "randn", "randperm"])
def test_each_seed_draws_as_it_would_alone(op):
    draw_one = lambda m, seed: m.op(op, [seed], (7,), "i64" if op == "randperm" else "f64")
    body, seeds = mapped(mapped(draw_one, [0]), [0]), [np.arange(6).reshape(2, 3)]
    assert_close(run(body, seeds), interpret(body, seeds), 1e-14)


def test_batches_of_different_lengths_do_not_broadcast():
    with pytest.raises(RuntimeError, match="expected size 3 on axis 0, but found shape 1"):
        run(mapped(lambda m, a, b: a + b, [0, 1]), [np.ones(3), np.ones(1)], "--no-specialize", hides=always)


def test_an_empty_batch():
    body = mapped(lambda m, x: m.concat([m.sum(x, [0], True), x], 0), [0])
    for found in (run(body, [np.ones((0, 3))], "--no-specialize", hides=always), interpret(body, [np.ones((0, 3))])):
        assert found[0].shape == (0, 4)


def small_function(seed):
    """A random function of a 3-vector, a 3×3 matrix and a shared 3-vector, with the ops that small tensors meet."""

    def step(m, rng, x, y):
        axis, size = rng.integers(x.ndim) if x.ndim else None, math.prod(x.shape)
        fits = all(a == b or 1 in (a, b) for a, b in zip(x.shape[::-1], y.shape[::-1], strict=False))
        choices = [
            lambda: m.tanh(x),
            lambda: m.reshape(x, (size,)),
            lambda: m.reshape(x, (*x.shape[:3], -(-size // math.prod(x.shape[:3])))),
        ]
        if fits:
            choices += [lambda: x * y, lambda: x + y, lambda: m.select(x > y, m.sqrt(x - y), y)]
        if x.ndim:
            letters, length, keep = "ijkl"[: x.ndim], x.shape[axis], bool(rng.integers(2))
            resized = lambda n: (*x.shape[:axis], n, *x.shape[axis + 1 :])
            choices += [
                lambda: m.slice(x, axis, rng.integers(length), length),
                lambda: m.concat([m.slice(x, axis, 0, 1), x], axis),
                lambda: m.transpose(x, rng.permutation(x.ndim).tolist()),
                lambda: m.op("reverse", [x], x.shape, axes=[axis - x.ndim]),
                lambda: m.op("subsample", [x], resized(-(-length // 2)), axis=axis, step=2),
                lambda: m.op("softmax", [x], x.shape, axes=[axis]),
                lambda: m.reduce(rng.choice(["sum", "mean", "reduce_max", "logsumexp"]), x, [axis], keep),
                lambda: m.contract(f"{letters},{letters}->{letters.replace(letters[axis], '')}", x, m.sin(x)),
            ]
            if y.ndim == 2 and y.shape[0] == x.shape[-1]:
                choices += [lambda: m.contract(f"{letters},{letters[-1]}n->{letters[:-1]}n", x, y)] * 4
        return choices[rng.integers(len(choices))]()

    def body(m, *arguments):
        rng, pool = np.random.default_rng(seed), list(arguments)
        while len(pool) < 14:
            value = step(m, rng, pool[rng.integers(len(pool)) if len(pool) % 2 else -1], pool[rng.integers(len(pool))])
            pool += [value] * (math.prod(value.shape) <= 16)
        flat = [m.reshape(x, (math.prod(x.shape),)) for x in pool[-3:]]
        return m.concat([m.slice(x, 0, 0, min(x.shape[0], 3)) for x in flat], 0)

    return body


def total(m, x):
    return m.sum(m.sin(x))


def nestings(f):
    """Each has a twin that means the same, but needs no batching rule in the interpreter."""
    loss = lambda m, *x: total(m, f(m, *x))
    each = lambda m, *x: m.vmap(lambda m, *x: m.grad(loss, x, [0, 1, 2])[1:], x, [0, 1])

    def summed(m, *x):
        first, second, shared = each(m, *x)
        return first, second, m.sum(shared, [0])

    jacobian = lambda op: mapped(lambda m, *x: m.jacobian(op, f, x, [0, 2]), [0, 1])
    return [
        (each, each),
        (lambda m, *x: m.grad(lambda m, *x: total(m, m.vmap(f, x, [0, 1])[0]), x, [0, 1, 2])[1:], summed),
        (jacobian("jacrev"), jacobian("jacfwd")),
        (jacobian("jacfwd"), jacobian("jacrev")),
    ]


@pytest.mark.parametrize("seed", range(12))
def test_small_functions_under_vmap_and_derivatives(seed):
    rng = np.random.default_rng(seed)
    inputs = [rng.standard_normal(shape) for shape in [(19, 3), (19, 3, 3), (3,)]]
    body, twin = nestings(small_function(seed))[seed % 4]
    hides = [never, lambda shape, axis: shape[axis] == 19][seed // 4 % 2]
    floor = lambda results: [np.append(x, 1) for x in results]
    assert_close(floor(run(body, inputs, "--no-specialize", hides=hides)), floor(interpret(twin, inputs)), 1e-11)


def test_the_jacobians_of_a_small_function_are_one_kernel():
    body = nestings(small_function(1))[2][0]
    inputs = [np.ones(shape) for shape in [(1000, 3), (1000, 3, 3), (3,)]]
    # Others may fill in the blocks that are constant.
    kernels = [kernel for kernel in emit(body, inputs, "kernel").split("kernel.fused ") if "kernel.load" in kernel]
    assert [kernel.split()[0] for kernel in kernels] == ["[1000]"]


@pytest.mark.parametrize("hides", [never, always])
@pytest.mark.parametrize("op", ["jacrev", "jacfwd"])
def test_a_jacobian_has_a_block_for_each_result_and_argument(op, hides):
    a, x, s = np.arange(6.0).reshape(2, 3), np.array([0.5, 1, 2]), np.array(3.0)
    f = lambda m, a, x, s: (m.contract("mk,k->m", a, m.exp(x)) * s, x > s, m.sum(x))
    found = run(lambda m, *all: m.jacobian(op, f, all, [2, 0, 1]), [a, x, s], "--no-specialize", hides=hides)
    by_a = s * np.eye(2)[:, :, None] * np.exp(x)
    assert_close(found, [a @ np.exp(x), by_a, s * a * np.exp(x), np.array(0.0), np.zeros((2, 3)), np.ones(3)], 1e-14)


@pytest.mark.parametrize("op", ["jacrev", "jacfwd"])
def test_the_zeros_of_a_seed_never_meet_an_infinite_slope(op):
    found = run(lambda m, x: m.jacobian(op, lambda m, x: m.sqrt(x), [x], [0]), [np.array([0.0, 4])])
    assert_same(found, [np.array([[np.inf, 0], [0, 0.25]])])
