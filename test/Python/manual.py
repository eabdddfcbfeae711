"""Runs the Python examples of the manual's pages, each in a process and folder of its own. What they print must be
what their comments promise.

    python manual.py PAGE ...
"""

import re
import subprocess
import sys
import tempfile
from importlib import metadata
from pathlib import Path


def check(page):
    code = "\n".join(re.findall(r"```python\n(.*?)```", Path(page).read_text(), re.DOTALL))
    if not metadata.entry_points(group="torch_dynamo_backends", name="pw"):
        code = code.replace('backend="pw"', 'backend=__import__("pw").torch.backend')
    with tempfile.TemporaryDirectory() as folder:
        Path(folder, "example.py").write_text(code)
        printed = subprocess.check_output([sys.executable, "example.py"], cwd=folder, text=True, timeout=300)
    promised = re.findall(r"print\(.*\)  # (.*)", code)
    assert promised and printed.splitlines() == promised, f"{page} promises {promised}, but prints:\n{printed}"


if __name__ == "__main__":
    for page in sys.argv[1:]:
        check(page)
