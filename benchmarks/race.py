"""Times pw beside PyTorch eager, torch.compile and jax.jit, and checks its results against a peer's.

Each contender runs alone, on all cores. The peers get the joint forward and backward graph, static shapes, the better
of their default and tuned flags, and tcmalloc, so that a ratio compares kernels and not page faults.
"""

from __future__ import annotations

import argparse
import ctypes.util
import json
import os
import statistics
import subprocess
import sys
import tempfile
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import pw
from suites import JOBS, REPEATS, SIZES, SUITES, WHOLE, build, can_run, expand, get_judge, is_job, median_us
from table import print_header, print_row
from workloads import Array

XLA_TUNED = "--xla_cpu_prefer_vector_width=512 --xla_backend_extra_options=xla_cpu_use_multi_output_fusion=true"
INDUCTOR_TUNED = {"TORCHINDUCTOR_CPP_WRAPPER": "1", "TORCHINDUCTOR_CPP_ENABLE_FLOATING_POINT_CONTRACT_FLAG": "fast"}
# The environments to try for each contender.
SETTINGS: dict[str, list[dict[str, str]]] = {
    "eager": [{}],
    "inductor": [{}, INDUCTOR_TUNED],
    "xla": [{}, {"XLA_FLAGS": XLA_TUNED}],
    "pw": [{"PW_CACHE_DIR": ""}],
}
TITLES = {"eager": "Eager", "inductor": "Inductor", "xla": "XLA", "pw": "pw"}
Row = dict[str, Any]


def time_alone(contender: str, settings: dict[str, str], size: str, folder: str, names: list[str]) -> list[Row]:
    python = sys.executable
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")} | settings
    if contender != "pw":
        python = os.environ.get("JAX_PYTHON" if contender == "xla" else "TORCH_PYTHON", python)
        allocator = ctypes.util.find_library("tcmalloc_minimal") or sys.exit("race.py: the peers need tcmalloc")
        # conda-forge's PyTorch keeps SLEEF where Inductor's probe for vector code misses it.
        preload = [allocator, *map(str, Path(python).parent.parent.glob("lib/libsleef.so"))]
        environment |= {"LD_PRELOAD": " ".join(preload), "TCMALLOC_RELEASE_RATE": "0"}
    command = [python, str(Path(__file__).with_name("peers.py")), contender, size, folder, *names]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"race.py: {contender} failed:\n{done.stderr[-2000:]}")
    return [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]


def time_copy(size_in_bytes: int, repeat: int) -> float:
    """How long pw takes to copy so that it moves this many bytes."""
    return median_us(partial(pw.jit(lambda x: x), np.ones(size_in_bytes // 8, "f4")), repeat)


def load(folder: str, name: str, contender: str) -> list[Array]:
    return list(np.load(f"{folder}/{name}.{contender}.npz").values())


def find_mismatch(found: list[Array], expected: list[Array]) -> int | None:
    """The number of the first result that differs."""
    for number, (a, b) in enumerate(zip(found, expected, strict=True)):
        # PyTorch's long f32 sums are the less accurate side.
        tolerance = 2e-3 if b.dtype == "f4" else 1e-10
        if a.shape != b.shape or not np.allclose(a, b, rtol=tolerance, atol=tolerance * float(np.abs(b).mean())):
            return number
    return None


def race(names: list[str], size: str, contenders: list[str]) -> list[Row]:
    rows: list[Row] = [{"workload": name, "size": size} for name in names]
    with tempfile.TemporaryDirectory() as folder:
        for contender in contenders:
            own = [row for row in rows if can_run(contender, row["workload"])]
            chosen = [row["workload"] for row in own]
            runs = [time_alone(contender, each, size, folder, chosen) for each in SETTINGS[contender] if chosen]
            for row, timings in zip(own, zip(*runs, strict=True), strict=True):
                row[contender] = min(timings, key=lambda timing: timing["median_us"])
        for name, row in zip(names, rows, strict=True):
            results = load(folder, name, "pw")
            if (number := find_mismatch(results, load(folder, name, get_judge(name)))) is not None:
                sys.exit(f"race.py: result {number} of {name} differs from the peer's")
            best = min(row[peer]["median_us"] for peer in contenders if peer != "pw" and peer in row)
            row["ratio"] = best / row["pw"]["median_us"]
            if size != WHOLE:
                row["bytes"] = sum(x.nbytes for x in build(name, size)[1] + results)
                row["copy"] = time_copy(row["bytes"], REPEATS[size])
    return rows


def print_times(rows: list[Row], size: str, contenders: list[str]) -> None:
    show: Callable[[float], str]
    unit, show = ("ms", lambda us: f"{us / 1e3:,.1f}") if size == "memory" else ("µs", lambda us: f"{us:,.0f}")
    first, last = (
        ("Job", ["First call of XLA, ms", "Of pw"]) if size == WHOLE else (f"In {size}", ["Copy", "Copy GB/s"])
    )
    print_header(f"{first}, {unit}", *map(TITLES.__getitem__, contenders), "Peer / pw", *last)
    for row in rows:
        if size == WHOLE:
            rest = [f"{row[contender]['first_ms']:,.0f}" for contender in ("xla", "pw")]
        else:
            rest = [show(row["copy"]), f"{row['bytes'] / row['copy'] / 1e3:.0f}"]
        times = (show(row[contender]["median_us"]) if contender in row else "" for contender in contenders)
        print_row(f"`{row['workload']}`", *times, f"{row['ratio']:.2f}", *rest)


def print_ratios(rows: list[Row], sizes: list[str]) -> None:
    ratios = {(row["workload"], row["size"]): row["ratio"] for row in rows if row["size"] != WHOLE}
    print_header("Peer / pw", *(f"In {size}" for size in sizes))
    for name in dict.fromkeys(name for name, _ in ratios):
        print_row(f"`{name}`", *(f"{ratios[name, size]:.2f}" for size in sizes))


def print_summary(rows: list[Row]) -> None:
    mean, lowest = statistics.geometric_mean(row["ratio"] for row in rows), min(rows, key=lambda row: row["ratio"])
    print(f"\nfastest peer / pw: geometric mean {mean:.2f}, lowest {lowest['ratio']:.2f} ({lowest['workload']})")
    own, xla = (np.array([row[contender]["first_ms"] for row in rows]) for contender in ("pw", "xla"))
    print(f"pw's first call: {own.min():.0f} to {own.max():.0f} ms; XLA's / pw's: median {np.median(xla / own):.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="TORCH_PYTHON and JAX_PYTHON name the peers' Pythons.")
    suites = ", ".join([*SUITES, *JOBS])
    parser.add_argument("names", nargs="*", default=["headline"], help=f"programs, or the suites {suites}")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES), help="a whole job has its own")
    parser.add_argument("--no-inductor", action="store_true", help="leave out torch.compile, which compiles slowly")
    parser.add_argument("--json", type=Path, help="write every figure here")
    options = parser.parse_args()
    names = expand(options.names)
    contenders = [name for name in SETTINGS if not (name == "inductor" and options.no_inductor)]

    rows: list[Row] = []
    for size in [*options.sizes, WHOLE]:
        if own := [name for name in names if is_job(name) == (size == WHOLE)]:
            rows += race(own, size, contenders)
            print_times(rows[-len(own) :], size, contenders)
    if not all(map(is_job, names)):
        print_ratios(rows, options.sizes)
    print_summary(rows)
    if options.json:
        options.json.write_text(json.dumps(rows, indent=1))


if __name__ == "__main__":
    main()
