"""Seeded programs, compiled against interpreted. differential.py runs more of them."""

import re

import numpy as np
import pytest

import differential
from generator import Case, differentiated
from harness import GPU, assert_same, optimize, run
from op_table import ALL, TABLE

SEEDS = range(120)


def list_names(text):
    return {*re.findall(r"pw\.(\w+)", text), *re.findall(r"x(b?f\d\d|i\d+)>", text)}


@pytest.mark.parametrize("seed", SEEDS)
def test_compiled_matches_interpreted(seed):
    assert differential.find_fault(Case.draw(seed), ["cpu", GPU]) is None


@pytest.mark.parametrize("seed", range(30))
def test_empty_and_tiny_tensors(seed):
    assert differential.find_fault(Case.draw(seed, [0, 1, 2, 3]), ["cpu", GPU]) is None


def test_a_loop_of_blocks_that_nothing_reads():
    assert differential.find_fault(Case.draw(14116, themes=["loops"]), ["cpu"]) is None


@pytest.mark.slow
def test_every_op_and_element_type_reaches_a_result_that_is_checked():
    """An op that is too rare for the seeds above brings a seed of its own."""
    missing = (
        {row.op for row in TABLE}
        | {"vjp", "jvp", "grad", "vmap", "jacrev", "jacfwd", "scan", "while", "cond"}
        | set(ALL)
    )
    for seed in range(3000):
        text = Case.draw(seed).build()[0].text
        if missing & list_names(text) and (live := missing & list_names(optimize(text, "--canonicalize"))):
            assert seed in SEEDS or differential.find_fault(Case.draw(seed), ["cpu", GPU]) is None
            if not (missing := missing - live):
                return
    pytest.fail(f"no program depends on {sorted(missing)}")


@pytest.mark.slow
def test_a_failure_shrinks():
    large = next(case for case in map(Case.draw, range(99)) if len(case.steps) > 8 and case.modes)
    small = differential.shrink(large, lambda case: large.steps[4] in case.steps)
    assert (small.steps, small.modes, max(small.shape)) == ((large.steps[4],), (), 1)


@pytest.mark.parametrize("seed", range(12))
def test_threads_do_not_change_a_bit(seed):
    rng = np.random.default_rng(seed)
    shape = [(700, 257), (40_000, 3), (5, 30_000), (9, 40, 300)][seed % 4]
    inputs = [rng.standard_normal(size).astype("f4") for size in (shape, shape[-1:], (*shape[:-1], 1))]

    def body(m, x, column, row):
        y = m.tanh(x * column + row)
        return [y - m.mean(y, [seed % len(shape)], True), m.sum(m.sqr(y))]

    results = [run(differentiated(body, "vjp"), inputs, "--threads", threads) for threads in ("1", "2", "7")]
    assert_same(results[1], results[0])
    assert_same(results[2], results[0])
