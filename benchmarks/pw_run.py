"""Runs the text of a program through pw-run. The project's tests use this module too."""

from __future__ import annotations

import functools
import itertools
import json
import os
import shlex
import subprocess
import tempfile
import threading
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

PW_RUN = os.environ.get("PW_RUN", str(Path(__file__).parent.parent / "build/bin/pw-run"))

MAX_SECONDS = 600


class Batch:
    """One pw-run for many commands, since CUDA is slow to start. After a failure there is a new one."""

    def __init__(self) -> None:
        self.process: subprocess.Popen[str] | None = None

    def run(self, arguments: Sequence[str]) -> str:
        """What it printed, remarks included."""
        process = self.process = self.process or subprocess.Popen(
            [PW_RUN, "--batch", "-"], stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True
        )
        assert process.stdin and process.stdout
        (timer := threading.Timer(MAX_SECONDS, process.kill)).start()
        try:
            print(shlex.join(arguments), file=process.stdin, flush=True)
            lines: list[str] = []
            for line in process.stdout:
                if line == "done\n":
                    return "".join(lines)
                lines.append(line)
        finally:
            timer.cancel()
        self.process = None
        process.communicate()
        raise RuntimeError(f"pw-run exited with {process.returncode}: {''.join(lines)[:3000]}")


@functools.cache
def get_batch(process: int, thread: int) -> Batch:
    return Batch()


@dataclass(frozen=True)
class Program:
    text: str
    # How many results to fetch: all of them, or none.
    results: int = 0

    def run(self, inputs: Sequence[NDArray[Any]], *flags: str) -> tuple[list[NDArray[Any]], str]:
        """The results, and what pw-run printed."""
        with tempfile.TemporaryDirectory() as folder:
            command = list(flags)
            for i, array in enumerate(inputs):
                np.save(f"{folder}/in{i}.npy", array)
                command += ["--input", f"{folder}/in{i}.npy"]
            outputs = [f"{folder}/out{i}.npy" for i in range(self.results)]
            command += [f"--output={output}" for output in outputs]
            if ("--target", os.environ.get("PW_GPU", "cuda")) in itertools.pairwise(flags):
                Path(folder, "program.mlir").write_text(self.text)
                printed = get_batch(os.getpid(), threading.get_ident()).run([f"{folder}/program.mlir", *command])
                return [np.load(output) for output in outputs], printed
            done = subprocess.run(
                [PW_RUN, "-", *command], input=self.text, capture_output=True, text=True, timeout=MAX_SECONDS
            )
            if done.returncode:
                raise RuntimeError(f"pw-run exited with {done.returncode}: {done.stderr[:3000]}")
            return [np.load(output) for output in outputs], done.stdout

    def benchmark(self, inputs: Sequence[NDArray[Any]], repeat: int, *flags: str) -> dict[str, float]:
        report: dict[str, float] = json.loads(self.run(inputs, "--benchmark", f"--repeat={repeat}", *flags)[1])
        return report
