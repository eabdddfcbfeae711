"""Runs the text of a program through pw-run. The project's tests use this module too."""

from __future__ import annotations

import json
import os
import subprocess
import tempfile
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

PW_RUN = os.environ.get("PW_RUN", str(Path(__file__).parent.parent / "build/bin/pw-run"))


@dataclass(frozen=True)
class Program:
    text: str
    # How many results to fetch: all of them, or none.
    results: int = 0

    def run(self, inputs: Sequence[NDArray[Any]], *flags: str) -> tuple[list[NDArray[Any]], str]:
        """The results, and what pw-run printed."""
        with tempfile.TemporaryDirectory() as folder:
            command = [PW_RUN, "-", *flags]
            for i, array in enumerate(inputs):
                np.save(f"{folder}/in{i}.npy", array)
                command += ["--input", f"{folder}/in{i}.npy"]
            outputs = [f"{folder}/out{i}.npy" for i in range(self.results)]
            command += [f"--output={output}" for output in outputs]
            done = subprocess.run(command, input=self.text, capture_output=True, text=True, timeout=600)
            if done.returncode:
                raise RuntimeError(f"pw-run exited with {done.returncode}: {done.stderr[:3000]}")
            return [np.load(output) for output in outputs], done.stdout

    def benchmark(self, inputs: Sequence[NDArray[Any]], repeat: int, *flags: str) -> dict[str, float]:
        report: dict[str, float] = json.loads(self.run(inputs, "--benchmark", f"--repeat={repeat}", *flags)[1])
        return report
