import faulthandler
import sys
from collections import Counter

import pytest

QUICK_SEEDS = 3
# A prime, so that the cases that are kept vary in each of their parameters.
QUICK_STRIDE = 11


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="skip the slow tests, and run a few cases of each other one")


def pytest_collection_modifyitems(config, items):
    """With --quick, a seeded test keeps its first seeds, and any other test an evenly spaced share of its cases."""
    if not config.getoption("quick"):
        return
    cases, kept, left_out = Counter(), [], []
    for item in items:
        test = item.nodeid.partition("[")[0]
        is_seeded = "seed" in item.fixturenames
        is_sampled = cases[test] < QUICK_SEEDS if is_seeded else cases[test] % QUICK_STRIDE == 0
        cases[test] += 1
        (kept if is_sampled and not item.get_closest_marker("slow") else left_out).append(item)
    config.hook.pytest_deselected(items=left_out)
    items[:] = kept


@pytest.fixture(autouse=True)
def end_a_stuck_process(pytestconfig):
    """The time limit is a signal, whose handler never runs while a test is stuck outside Python."""
    faulthandler.dump_traceback_later(float(pytestconfig.getini("timeout")) + 60, exit=True, file=sys.__stderr__)
    yield
    faulthandler.cancel_dump_traceback_later()
