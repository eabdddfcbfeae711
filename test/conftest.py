import faulthandler
import sys

import pytest


@pytest.fixture(autouse=True)
def end_a_stuck_process(pytestconfig):
    """The time limit is a signal, whose handler never runs while a test is stuck outside Python."""
    faulthandler.dump_traceback_later(float(pytestconfig.getini("timeout")) + 60, exit=True, file=sys.__stderr__)
    yield
    faulthandler.cancel_dump_traceback_later()
