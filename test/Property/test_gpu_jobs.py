"""Scatters, loops and chains of products on a GPU, where threads come in any order."""

import json
import math
import re

import numpy as np
import pytest

import pw
from harness import GPU, assert_close, assert_same, interpret, run
from program import Program

SCATTERS = ("scatter", "scatter_add", "scatter_max", "scatter_min")


def add_on_gpu(x, updates, index):
    return run(lambda m, *all: m.scatter("scatter_add", *all), [x, updates, index], "--target", GPU)[0]


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_each_sum_has_its_own_scale_and_no_order(dtype):
    rng, limits = np.random.default_rng(0), np.finfo(dtype)
    scales = np.array([1, limits.max / 1e4, limits.tiny, 100 * limits.smallest_subnormal], dtype)
    index = rng.integers(4, size=20_000)
    updates = rng.standard_normal(len(index)).astype(dtype) ** 3 / 64 * scales[index]
    found = add_on_gpu(np.zeros(4, dtype), updates, index)
    np.testing.assert_array_max_ulp(found, np.array([math.fsum(updates[index == i]) for i in range(4)], dtype), 1)
    shuffled = rng.permutation(len(index))
    assert_same([add_on_gpu(np.zeros(4, dtype), updates[shuffled], index[shuffled])], [found])


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_scatters_of_zeros_infinities_and_nan(dtype):
    odd = [0.0, -0.0, 1.5, -1.5, np.inf, -np.inf, np.nan, -np.nan]
    x, *pairs = (grid.ravel().astype(dtype) for grid in np.meshgrid(odd, odd, odd))
    inputs = [np.tile(x, 2), np.concatenate(pairs), np.tile(np.arange(len(x)), 2)]
    body = lambda m, *all: [m.scatter(op, *all) for op in SCATTERS]
    assert_same(run(body, inputs, "--target", GPU), interpret(body, inputs))


def to_program(function, *inputs):
    text = pw.jit(function).ir(*inputs)
    return Program(text, re.search(r"^ +return (.*?) :", text, re.MULTILINE)[1].count("%"))


def smooth(rate, xs):
    return pw.scan(lambda level, x: (pw.tanh(level * rate + x), level), xs[0], xs)[1].sum()


def mix(rate, xs):
    return pw.scan(lambda level, x: (pw.softmax(level * rate + x, -1), level), xs[0], xs)[1].max()


def halve(rate, xs):
    return pw.while_loop(lambda x: x.sum() > 1, lambda x: x * rate, abs(xs[0]))


def halve_often(rate, xs):
    return pw.while_loop(lambda x: x.sum() > 1, lambda x: x * rate, abs(xs[0]), max_steps=20)


@pytest.mark.parametrize(
    ("function", "shape", "place"),
    [
        (pw.grad(smooth), (50,), "runs inside one kernel, on one thread"),
        (pw.grad(smooth), (50, 300), "gives each step whole to one thread"),
        (pw.grad(mix), (9, 700), "runs inside one kernel, on one block"),
        (pw.grad(mix), (4, 40, 301), "gives each step whole to one block"),
        (pw.grad(mix), (3, 30_000), "runs on the host, which launches its kernels in turn"),
        (halve_often, (1, 900), "runs inside one kernel, on one block"),
        (halve, (1, 40), "runs on the host, which waits for its condition"),
    ],
)
def test_where_a_loop_runs(function, shape, place):
    inputs = [np.array(0.5), np.random.default_rng(0).standard_normal(shape)]
    program = to_program(function, *inputs)
    assert place in Program(program.text).run([], "--target", GPU, "--explain")[1]
    assert_close(program.run(inputs, "--target", GPU)[0], program.run(inputs, "--target", "reference")[0], 1e-12)


def test_a_lane_keeps_its_state_in_registers():
    text = to_program(pw.grad(smooth), np.float32(0.5), np.ones((500, 300), "f4")).text
    assert ".local" not in Program(text).run([], "--emit", "ptx")[1]


@pytest.mark.parametrize("room", [4096, 1 << 16])
def test_blocks_keep_their_tapes_in_shared_memory_or_apart(room):
    inputs = [np.array(0.5), np.random.default_rng(0).standard_normal((4, 40, 200))]
    program = to_program(pw.grad(mix), *inputs)
    text = program.text.replace("module {", f"module attributes {{pw.target = {{block_bytes = {room}}}}} {{", 1)
    assert "whole to one block" in Program(text).run([], "--target", GPU, "--explain")[1]
    shared = re.findall(
        r"alloca.*<(\d+)x[if](\d+), #gpu.address_space", Program(text).run([], "--target", GPU, "--emit", "vector")[1]
    )
    assert 0 < max(int(count) * int(bits) // 8 for count, bits in shared) <= room
    found = Program(text, program.results).run(inputs, "--target", GPU)[0]
    assert_close(found, program.run(inputs, "--target", "reference")[0], 1e-12)


def test_a_block_may_copy_a_tape_that_is_not_full():
    def shrink(x):
        return pw.while_loop(lambda x: x.sum() > 1, lambda x: pw.sin(x) / 2, x, max_steps=9).sum()

    inputs = [np.random.default_rng(0).uniform(0, 0.2, (40, 64))]
    program = to_program(pw.vmap(pw.grad(shrink)), *inputs)
    assert "whole to one block" in Program(program.text).run([], "--target", GPU, "--explain")[1]
    assert_close(program.run(inputs, "--target", GPU)[0], program.run(inputs, "--target", "reference")[0], 1e-12)


def test_a_bad_index_ends_a_loop_that_would_not_end():
    inputs = [np.array([1, 5, 0]), np.array(0)]
    program = to_program(lambda links, i: pw.while_loop(lambda i: i != 2, lambda i: links[i], i), *inputs)
    with pytest.raises(RuntimeError, match="index 5 is out of range"):
        program.run(inputs, "--target", GPU)


@pytest.mark.parametrize("width", [4, 24])
def test_the_memory_of_attention_grows_with_its_length(width):
    def count_bytes(length):
        q = np.ones((length, width), "f8")
        text = pw.jit(pw.grad(lambda q, k, v: pw.sin(pw.softmax(q @ k.T, -1) @ v).sum(), (0, 1, 2))).ir(q, q, q)
        return json.loads(Program(text).run([], "--target", "cuda", "--estimate")[1])["scratch_bytes"]

    assert count_bytes(1 << 17) < 5 * count_bytes(1 << 15)
