"""How scripts/gpu-check tells its steps' ends apart."""

import runpy
import sys
from pathlib import Path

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
