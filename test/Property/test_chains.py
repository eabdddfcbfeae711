import numpy as np
import pytest

import chains
import pw
from harness import GPU, assert_close, assert_same
from program import Program


@pytest.mark.parametrize("seed", range(16))
def test_chains_agree_with_the_interpreter(seed):
    chains.check(seed, chains.draw_chain)


@pytest.mark.parametrize("seed", [*range(11), 35])
def test_wide_recurrences_agree_with_the_interpreter(seed):
    chains.check(seed, chains.draw_recurrence)


@pytest.mark.parametrize("draw", [chains.draw_chain, chains.draw_recurrence])
@pytest.mark.parametrize("seed", range(4))
def test_both_on_a_gpu(seed, draw):
    chains.check(seed, draw, GPU)


def test_a_mean_behind_a_maximum_is_computed_once():
    """Two copies of the mean rounded differently, so that some rows had no element equal to their maximum."""
    chains.check(1009, chains.draw_chain)


def test_steps_that_take_turns_give_the_bits_of_the_plain_loop():
    """One head has totals too large for a copy on each thread, so its blocks of rows overlap."""

    def attention(q, k, v):
        return pw.sin(pw.softmax(q @ k.T, -1) @ v).sum()

    inputs = list(np.random.default_rng(0).normal(size=(3, 900, 32)).astype("f4") / 2)
    program = Program(pw.jit(pw.grad(attention, (0, 1, 2))).ir(*inputs), 3)
    assert "kernel.begin_turn" in Program(program.text).run([], "--emit", "vector")[1]
    alone = program.run(inputs, "--threads", "1")[0]
    uncut = program.text.replace("module {", "module attributes {pw.target = {block_bytes = 1073741824}} {", 1)
    assert_close(alone, Program(uncut, 3).run(inputs)[0], 2e-4)
    for threads in ("2", "64"):
        assert_same(program.run(inputs, "--threads", threads)[0], alone)
