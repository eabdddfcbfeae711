import pytest

import chains


@pytest.mark.parametrize("seed", range(16))
def test_chains_agree_with_the_interpreter(seed):
    chains.check(seed, chains.draw_chain)


@pytest.mark.parametrize("seed", [*range(11), 35])
def test_wide_recurrences_agree_with_the_interpreter(seed):
    chains.check(seed, chains.draw_recurrence)
