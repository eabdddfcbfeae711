import pytest

import chains
from harness import GPU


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
