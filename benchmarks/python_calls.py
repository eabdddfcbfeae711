"""Times calls from Python: small ones beside the peers, and large ones beside pw-run."""

from __future__ import annotations

import json
import statistics
from collections.abc import Callable
from functools import partial
from typing import Any

import jax
import numpy as np
import torch

import pw
from program import trace
from suites import median_us


def gelu(m: Any, x: Any, bias: Any) -> Any:
    z = x + bias
    return 0.5 * z * (1 + m.tanh(0.7978845608 * (z + 0.044715 * z * z * z)))


def compare_small() -> None:
    arrays = list(np.random.default_rng(0).standard_normal((2, 16), "f4"))
    tensors, on_jax = [torch.tensor(x) for x in arrays], jax.device_put(arrays)
    compiled, jitted = pw.jit(partial(gelu, pw)), jax.jit(partial(gelu, jax.numpy))
    calls: dict[str, Callable[[], Any]] = {
        "PyTorch eager": partial(gelu, torch, *tensors),
        "torch.compile": partial(torch.compile(partial(gelu, torch)), *tensors),
        "jax.jit": lambda: jitted(*on_jax).block_until_ready(),
        "pw on NumPy arrays": partial(compiled, *arrays),
        "pw on tensors": partial(compiled, *tensors),
    }
    rounds = [[median_us(call, 2000) for call in calls.values()] for _ in range(9)]
    times = dict(zip(calls, map(statistics.median, zip(*rounds, strict=True)), strict=True))
    fastest = min(time for name, time in times.items() if not name.startswith("pw"))
    for name, time in times.items():
        print(f"16 elements, {name:20}{time:8.2f} µs{time / fastest:8.2f} of the fastest peer's")


def compare_large(rows: int, repeat: int) -> None:
    rng = np.random.default_rng(0)
    arrays = [rng.standard_normal(shape, "f4") for shape in [(rows, 1024), (1024,)]]
    compiled, program = pw.jit(partial(gelu, pw)), trace(gelu, arrays)
    ratios = [
        median_us(partial(compiled, *arrays), repeat)
        / json.loads(program.run(arrays, "--benchmark", f"--repeat={repeat}")[1])["median_us"]
        for _ in range(15)
    ]
    print(f"{rows}x1024 elements: Python / pw-run {statistics.median(ratios):.2f}")


if __name__ == "__main__":
    compare_small()
    compare_large(1024, 300)
    compare_large(16384, 30)
