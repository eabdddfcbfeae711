"""The parts of scripts/gpu-check."""

import runpy
import sys
from pathlib import Path

import numpy as np
import pytest

import gpu_paths
import pw_run
from harness import GPU, run

CHECK = runpy.run_path(str(Path(__file__).parents[2] / "scripts/gpu_check.py"))


def test_each_end_has_its_own_verdict():
    python = lambda code, seconds=60: CHECK["Step"](code, seconds, [sys.executable, "-c", code])
    steps = [
        python("1 / 0"),
        python("import time; time.sleep(60)", 0.2),
        python("raise SystemExit(77)"),
        python("print(6 * 7)"),
    ]
    outcomes = [CHECK["take"](step) for step in (*steps, CHECK["Step"]("missing", 1, ["/no/such/tool"]))]
    assert [each.verdict for each in outcomes] == ["FAILED", "ran out of time", "not run", "passed", "FAILED"]
    report = CHECK["format_report"]("cuda", outcomes)
    assert "ZeroDivisionError" in report and "\n42\n" in report


def test_programs_for_a_gpu_share_a_process_until_one_fails(monkeypatch):
    monkeypatch.setenv("PW_GPU", GPU)
    batch, table = pw_run.Batch(), np.arange(3.0)
    monkeypatch.setattr(pw_run, "get_batch", lambda *_: batch)
    look_up = lambda index: run(lambda m, table, i: table[i], [table, np.array(index)], "--target", GPU)[0]
    assert look_up(1) == 1
    first = batch.process
    assert look_up(2) == 2 and batch.process is first
    with pytest.raises(RuntimeError, match=r"exited with 1.*out of range"):
        look_up(3)
    assert look_up(0) == 0
    batch.process.communicate()


@pytest.mark.parametrize("name", ["pairs of f16", "a scatter into few places"])
def test_a_path_agrees_with_the_cpu(name):
    gpu_paths.check(gpu_paths.PATHS[name], GPU, True)
