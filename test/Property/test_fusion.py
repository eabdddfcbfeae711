"""Programs whose fusion is delicate."""

import json

import numpy as np
import pytest

from harness import assert_same, run
from program import trace


@pytest.mark.parametrize(("shape", "axes"), [((32, 256), (0,)), ((8, 4, 256), (0, 2)), ((8, 8), (0,))])
def test_a_sum_broadcast_straight_into_a_result(shape, axes):
    x = np.random.default_rng(0).integers(9, size=shape).astype("f4")
    found = run(lambda m, x: [m.sum(x, [-1]), m.op("expand", [m.sum(x, axes, True), x], shape)], [x])
    assert_same(found, [x.sum(-1), np.broadcast_to(x.sum(axes, keepdims=True), shape)])


def test_repeated_doubling_compiles_quickly():
    def body(m, x):
        for _ in range(20):
            x = m.concat([x, x], 0)
        return x + x

    x = np.arange(3, dtype="f4")
    assert_same(run(body, [x]), [np.tile(x + x, 1 << 20)])


@pytest.mark.parametrize("length", range(1998, 2012))
def test_a_long_kernel_sums_its_argument_before_overwriting_it(length):
    def body(m, x):
        y = x
        for _ in range(length):
            y = y + 1
        return [y, m.sum(x)]

    x = np.ones(5000, "f4")
    assert_same(run(body, [x], hosts={0: 0}), [x + length, np.array(x.sum())])


def test_threads_without_a_chunk_get_no_scratch():
    inputs = [np.ones((4, 100_000), "f4")]
    program = trace(lambda m, x: m.exp(x) / m.sum(m.exp(x), [1], True), inputs)
    printed = program.run(inputs, "--benchmark", "--repeat=1", "--threads=64")[1]
    assert json.loads(printed)["scratch_bytes"] == inputs[0].nbytes
