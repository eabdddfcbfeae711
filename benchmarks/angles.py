"""Times sin, cos and tan against NumPy's, on one thread, for angles of every magnitude."""

from __future__ import annotations

import time
import timeit
from collections.abc import Callable
from typing import Any

import numpy as np

import pw

COUNT = 20_000
MAGNITUDES = {"float32": [1, 1e3, 2e5, 1e9, 1e20, 1e38], "float64": [1, 1e3, 2e5, 1e10, 1e100, 1e307]}


def nanoseconds(function: Callable[[Any], Any], x: Any) -> float:
    """For each element, at best."""
    function(x)
    return min(timeit.repeat(lambda: function(x), timer=time.thread_time, number=3, repeat=7)) / 3 / COUNT * 1e9


def main() -> None:
    pw.set_threads(1)
    fractions = np.random.default_rng(0).uniform(0.5, 1, COUNT)
    print(f"{'ns for each element':22}{'pw':>7}{'NumPy':>7}{'ratio':>7}")
    for name in ("sin", "cos", "tan"):
        compiled = pw.jit(getattr(pw, name))
        for dtype, magnitudes in MAGNITUDES.items():
            for magnitude in magnitudes:
                x = (magnitude * fractions).astype(dtype)
                ours, theirs = nanoseconds(compiled, x), nanoseconds(getattr(np, name), x)
                print(f"{name} {dtype} {magnitude:<10.0e}{ours:7.2f}{theirs:7.2f}{theirs / ours:7.1f}")


if __name__ == "__main__":
    main()
