"""Seeded programs, compiled against interpreted. differential.py runs more of them."""

import dataclasses
import re

import numpy as np
import pytest

import differential
from generator import Case, differentiated
from harness import GPU, assert_same, run
from op_table import TABLE


@pytest.mark.parametrize("seed", range(300))
def test_compiled_matches_interpreted(seed):
    assert differential.find_fault(Case.draw(seed), ["cpu", GPU]) is None


@pytest.mark.parametrize("seed", range(60))
def test_empty_and_tiny_tensors(seed):
    assert differential.find_fault(Case.draw(seed, [0, 1, 2, 3]), ["cpu", GPU]) is None


def test_the_programs_have_every_op_and_element_type():
    text = "".join(Case.draw(seed).build()[0].text for seed in range(1500))
    # Only autodiff writes the last two, as it does for a concat or a mean of `?` sizes.
    written = set(re.findall(r'"pw\.(\w+)"', text)) | {"from_size", "dynamic_slice"}
    assert written == {row.op for row in TABLE} | {"vjp", "jvp", "grad"}
    assert set(re.findall(r"x(b?f\d\d|i\d+)>", text)) == {"f16", "bf16", "f32", "f64", "i1", "i32", "i64"}


def test_a_failure_shrinks():
    fails = lambda case: '"pw.transpose"' in case.build()[0].text
    large = next(case for case in map(Case.draw, range(99)) if fails(case) and len(case.steps) > 8 and case.modes)
    small = differential.shrink(large, fails)
    assert fails(small)
    assert (len(small.steps), small.modes, max(small.shape)) == (1, (), 1)
    assert not fails(dataclasses.replace(small, steps=()))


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
