"""Times small calls from C and from Python beside the peers, and large ones from Python beside pw-run."""

from __future__ import annotations

import json
import statistics
import subprocess
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import jax
import numpy as np
import torch

import pw
from pw_run import PW_RUN, Program
from suites import median_us
from table import print_header, print_row


def gelu(m: Any, x: Any, bias: Any) -> Any:
    z = x + bias
    return 0.5 * z * (1 + m.tanh(0.7978845608 * (z + 0.044715 * z * z * z)))


def time_from_c() -> dict[str, float]:
    command = [str(Path(PW_RUN).with_name("pw-call-benchmark")), "--benchmark_format=json"]
    runs = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)["benchmarks"]
    titles = {"throughTheHeader": "A generated header", "throughTheJit": "The C API"}
    return {titles[run["name"]]: run["real_time"] / 1e3 for run in runs}


def time_from_python() -> dict[str, float]:
    arrays = list(np.random.default_rng(0).standard_normal((2, 16), "f4"))
    tensors, on_jax = [torch.tensor(x) for x in arrays], jax.device_put(arrays)
    compiled, jitted = pw.jit(partial(gelu, pw)), jax.jit(partial(gelu, jax.numpy))
    calls: dict[str, Callable[[], Any]] = {
        "`pw.jit`, on NumPy arrays": partial(compiled, *arrays),
        "`pw.jit`, on tensors": partial(compiled, *tensors),
        "`jax.jit`": lambda: jitted(*on_jax).block_until_ready(),
        "`torch.compile`": partial(torch.compile(partial(gelu, torch)), *tensors),
        "PyTorch eager": partial(gelu, torch, *tensors),
    }
    rounds = [[median_us(call, 2000) for call in calls.values()] for _ in range(9)]
    return dict(zip(calls, map(statistics.median, zip(*rounds, strict=True)), strict=True))


def compare_large(rows: int, repeat: int) -> None:
    rng = np.random.default_rng(0)
    arrays = [rng.standard_normal(shape, "f4") for shape in [(rows, 1024), (1024,)]]
    compiled = pw.jit(partial(gelu, pw))
    program = Program(compiled.ir(*arrays))
    ratios = [
        median_us(partial(compiled, *arrays), repeat) / program.benchmark(arrays, repeat)["median_us"]
        for _ in range(15)
    ]
    print(f"{rows}x1024 elements: Python / pw-run {statistics.median(ratios):.2f}")


if __name__ == "__main__":
    print_header("Through", "µs")
    for title, time in (time_from_c() | time_from_python()).items():
        print_row(title, f"{time:.2f}")
    print()
    compare_large(1024, 300)
    compare_large(16384, 30)
