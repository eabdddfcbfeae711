"""Measures the costs that the target description of a CPU states, and how many cores the benchmarks could use."""

from __future__ import annotations

import argparse
import re
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import pw
from pw_run import Program
from scaling import compare
from suites import WHOLE, build, expand, is_job, median_us
from table import print_header, print_row

# The elements of an array that stays in L2, and of one that no cache holds.
LEVELS = {"block": 1 << 15, "device": 1 << 26}
CHAIN = 64


def time_ns(function: Callable[..., Any], count: int, threads: int = 1) -> float:
    """The least of a few medians, for each element of an f32 array."""
    pw.set_threads(threads)
    call = partial(function, np.ones(count, "f4"))
    return 1e3 * min(median_us(call, 30) for _ in range(5)) / count


def run_chain(x: Any) -> Any:
    for _ in range(CHAIN // 2):
        x = x * 0.5 + 0.25
    return x.sum()


def measure_costs() -> None:
    chain, total, increment = pw.jit(run_chain), pw.jit(lambda x: x.sum()), pw.jit(lambda x: x + 1)
    instruction = time_ns(chain, LEVELS["block"]) / CHAIN
    gigahertz = float(re.findall(r"cpu MHz\s*: (\S+)", Path("/proc/cpuinfo").read_text())[0]) / 1e3
    print_header("Measurement", "Result")
    print_row("instructions: on one element, in a nominal cycle", f"{1 / (instruction * gigahertz):.0f}")
    for level, count in LEVELS.items():
        load = time_ns(total, count)
        print_row(f"{level}: a load, in instructions", f"{load / instruction:.0f}")
        print_row(f"{level}: a store, in instructions", f"{(time_ns(increment, count) - load) / instruction:.0f}")
    # Two threads halve the work, and the rest of their time is the launch.
    count = LEVELS["block"]
    launch = (time_ns(chain, count, 2) - time_ns(chain, count) / 2) * count
    print_row("launch: on two threads, in nominal cycles", f"{launch * gigahertz:,.0f}")


def measure_parallelism(names: list[str]) -> None:
    print_header("Program", "Parallelism", "64 threads / 2")
    for name in names:
        body, inputs = build(name, WHOLE if is_job(name) else "memory")
        function = pw.jit(partial(body, pw))
        parallelism = Program(function.ir(*inputs)).benchmark(inputs, 1)["parallelism"]
        print_row(f"`{name}`", f"{parallelism:.0f}", f"{compare([(function, 2), (function, 64)], inputs, 3, 3)[1]:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["costs", "parallelism"])
    parser.add_argument("names", nargs="*", default=["headline", "index", "loop", "product"], help="programs or suites")
    options = parser.parse_args()
    if options.what == "costs":
        measure_costs()
    else:
        measure_parallelism(expand(options.names))


if __name__ == "__main__":
    main()
