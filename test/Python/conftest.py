import os
from importlib.util import find_spec
from pathlib import Path

import pytest

os.environ["PW_VERIFY"] = "1"
os.environ["PW_CACHE_DIR"] = ""
# The tests run side by side, and some start processes that must find the package.
os.environ["OMP_WAIT_POLICY"] = "passive"
os.environ["JAX_PLATFORMS"] = "cpu"
os.environ["PYTHONPATH"] = os.fspath(Path(find_spec("pw").origin).parents[1])


@pytest.fixture
def compiles(monkeypatch, tmp_path):
    """Counts the pieces of machine code that have been made so far, by their entries in a fresh cache."""
    monkeypatch.setenv("PW_CACHE_DIR", os.fspath(tmp_path / "cache"))
    return lambda: len(list(tmp_path.glob("cache/llvmcache-*")))
