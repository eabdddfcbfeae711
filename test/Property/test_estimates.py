"""The estimate can follow any code that the compiler writes."""

import json
import math
import subprocess

import numpy as np
import pytest

from generator import Case
from program import PW_RUN


@pytest.mark.parametrize("seed", range(20))
def test_a_random_program_has_an_estimate(seed, tmp_path):
    program, inputs, _ = Case.draw(seed).build()
    np.savez(tmp_path / "inputs.npz", *inputs)
    command = [PW_RUN, "-", "--input", tmp_path / "inputs.npz", "--device", "h100", "--estimate"]
    found = json.loads(subprocess.check_output(command, input=program.text, text=True, timeout=120))
    assert all(math.isfinite(figure) and figure >= 0 for figure in found.values())
    # No launch is free, and no call is quicker than the host or the device.
    assert found["device_us"] >= 0.8 * found["launches"]
    assert max(found["device_us"], found["host_us"]) <= found["estimate_us"] + 0.1 < 1e6
