"""Programs whose fusion is delicate."""

import json

import numpy as np
import pytest

from harness import GPU, always, assert_close, assert_same, emit, interpret, run, runs_here
from program import trace


@pytest.mark.parametrize(("shape", "axes"), [((32, 256), (0,)), ((8, 4, 256), (0, 2)), ((8, 8), (0,))])
def test_a_sum_broadcast_straight_into_a_result(shape, axes):
    x = np.random.default_rng(0).integers(9, size=shape).astype("f4")
    found = run(lambda m, x: [m.sum(x, [-1]), m.op("expand", [m.sum(x, axes, True), x], shape)], [x])
    assert_same(found, [x.sum(-1), np.broadcast_to(x.sum(axes, keepdims=True), shape)])


def test_repeated_doubling_adds_stores_and_does_not_double_them():
    def double(m, x):
        for _ in range(12):
            x = m.concat([x, x], 0)
        return x + x

    x = np.arange(3, dtype="f4")
    assert_same(run(double, [x]), [np.tile(x + x, 1 << 12)])
    assert 0 < emit(double, [x], "kernel").count("kernel.store") < 200


def test_a_long_kernel_sums_its_argument_before_overwriting_it():
    """A long kernel is cut into loops. Wherever the cuts fall, some come among so many sums."""

    def body(m, x):
        y = x
        for _ in range(1200):
            y = y + 1
        return [y, *(m.sum(x * factor) for factor in factors)]

    x, factors = np.ones(5000, "f4"), range(1, 451)
    assert emit(body, [x], "kernel", {0: 0}).count("kernel.fused") == 1
    assert_same(run(body, [x], hosts={0: 0}), [x + 1200, *(np.array(x.sum() * factor) for factor in factors)])


def test_threads_without_a_chunk_get_no_scratch():
    inputs = [np.ones((4, 100_000), "f4")]
    program = trace(lambda m, x: m.exp(x) / m.sum(m.exp(x), [1], True), inputs)
    printed = program.run(inputs, "--benchmark", "--repeat=1", "--threads=64")[1]
    assert json.loads(printed)["scratch_bytes"] == inputs[0].nbytes


def test_a_sum_over_an_empty_axis_inside_another():
    assert_same(run(lambda m, x: m.sum(x, [0, 2]), [np.ones((2, 3, 0, 5))]), [np.zeros((3, 5))])


def test_a_size_that_a_later_op_shows_to_be_0():
    def body(m, x, y):
        return [x + y, m.concat([x, m.op("zeros", [], (0, 2), "f64")], 1)]

    found = run(body, [np.ones((0, 2)), np.ones((1, 1))], "--no-specialize", hides=always)
    assert [x.shape for x in found] == [(0, 2), (0, 4)]


def test_a_long_kernel_stores_its_results_on_the_way():
    x = np.arange(100, dtype="f4")
    found = run(lambda m, x: [m.concat([x * part for part in range(900)], 0), x + 1], [x], hosts={0: 1})
    assert_same(found, [np.outer(np.arange(900, dtype="f4"), x).ravel(), x + 1])


def test_many_tensors_share_kernels_of_a_bounded_size():
    inputs = [np.full(40, number, "f4") for number in range(600)]
    program = trace(lambda m, *all: [x + x for x in all], inputs, hosts={number: number for number in range(600)})
    found, printed = program.run(inputs, "--explain")
    assert_same(found, [x + x for x in inputs])
    assert 20 < printed.count("runs over") < 60


def test_a_row_of_many_sweeps():
    def body(m, x):
        for _ in range(80):
            x = x - m.reduce_max(x, [1], True) + 1
        return x

    x = np.arange(210, dtype="f4").reshape(3, 70)
    assert_same(run(body, [x], hides=always), [x - x.max(1, keepdims=True) + 1])


def test_a_branch_updates_a_tensor_from_outside():
    def body(m, x, flag):
        update = lambda m, x: [m.scatter("scatter_add", x, m.sum(x), m.constant(1, "i32"))]
        return [*m.cond(flag, lambda m, x: [-x], update, [x]), x + 1]

    x = np.array([1, 2], "f4")
    assert_same(run(body, [x, np.array(False)]), [np.array([1, 5], "f4"), x + 1])


@pytest.mark.parametrize("target", ["cpu", GPU])
@pytest.mark.parametrize("length", [0, 100])
def test_a_row_whose_sum_folds_away_is_written_once(length, target):
    def body(m, x, y):
        is_never = m.lt(m.op("ones", [], y.shape, "f32"), 0)
        kept = m.select(is_never, m.sum(x, [1]), y) + 1
        return [kept, m.sum(kept)]

    x, y = np.ones((40, length), "f4"), np.arange(40, dtype="f4")
    assert_same(run(body, [x, y], "--target", target, hosts={1: 0}), [y + 1, np.array((y + 1).sum())])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
@pytest.mark.parametrize("length", [129, 130])
def test_a_sum_leaves_out_the_quotients_of_idle_lanes(length, dtype):
    """In a loop, LLVM finds that the last vector's mask is a constant."""

    def body(m, x, y):
        return m.scan(lambda m, y, x: [y + m.sum(x / y) * 0, x / y], [y], [], [x], m.index(2), 2)

    x = np.ones((32, length), dtype)
    assert_same(run(body, [x, x[0]], "--cpu", "x86-64" if runs_here("x86-64") else "native"), [x[0], np.stack([x, x])])


@pytest.mark.parametrize("target", ["cpu", GPU])
def test_an_empty_part_of_a_single_row_is_not_written(target):
    """The gradient of a scan of one step, whose tape might be checkpointed, is such a concat."""

    def loss(m, xs):
        last, ys = m.scan(lambda m, carry, x: [carry + x, m.sin(x * carry)], [m.sum(xs, [0])], [xs], [], None, 1)
        return m.sum(ys * last)

    body, inputs = lambda m, xs: m.grad(loss, [xs], [0]), [np.array([[0.5, 1, 2]])]
    assert_close(run(body, inputs, "--target", target, hides=always), interpret(body, inputs), 1e-12)
