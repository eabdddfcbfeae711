"""Times pw beside PyTorch eager, torch.compile and jax.jit, and checks its results against PyTorch's.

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
from pathlib import Path
from typing import Any

import numpy as np

from program import Array, trace
from suites import SIZES, SUITES, build

XLA_TUNED = "--xla_cpu_prefer_vector_width=512 --xla_backend_extra_options=xla_cpu_use_multi_output_fusion=true"
INDUCTOR_TUNED = {"TORCHINDUCTOR_CPP_WRAPPER": "1", "TORCHINDUCTOR_CPP_ENABLE_FLOATING_POINT_CONTRACT_FLAG": "fast"}
PEERS: dict[str, list[dict[str, str]]] = {
    "eager": [{}],
    "inductor": [{}, INDUCTOR_TUNED],
    "xla": [{}, {"XLA_FLAGS": XLA_TUNED}],
}
Timing = dict[str, float]


def time_peer(peer: str, settings: dict[str, str], size: str, folder: str, names: list[str]) -> list[Timing]:
    python = os.environ.get("JAX_PYTHON" if peer == "xla" else "TORCH_PYTHON", sys.executable)
    allocator = ctypes.util.find_library("tcmalloc_minimal") or sys.exit("race.py: the peers need tcmalloc")
    # conda-forge's PyTorch keeps SLEEF where Inductor's probe for vector code misses it.
    preload = [allocator, *map(str, Path(python).parent.parent.glob("lib/libsleef.so"))]
    environment = {name: value for name, value in os.environ.items() if not name.startswith("OPENBLAS_")}
    environment |= settings | {"LD_PRELOAD": " ".join(preload), "TCMALLOC_RELEASE_RATE": "0"}
    command = [python, str(Path(__file__).with_name("peers.py")), peer, size, folder, *names]
    done = subprocess.run(command, env=environment, capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"race.py: {peer} failed:\n{done.stderr[-2000:]}")
    return [json.loads(line) for line in done.stdout.splitlines() if line.startswith("{")]


def time_copy(size_in_bytes: int, repeat: int) -> float:
    """How long pw takes to copy so that it moves this many bytes."""
    inputs = [np.ones(size_in_bytes // 8, "f4")]
    printed = trace(lambda m, x: x, inputs).run(inputs, "--benchmark", f"--repeat={repeat}")[1]
    return float(json.loads(printed)["median_us"])


def check(name: str, found: list[Array], expected: list[Array]) -> None:
    for number, (a, b) in enumerate(zip(found, expected, strict=True)):
        # PyTorch's long f32 sums are the less accurate side.
        tolerance = 2e-3 if b.dtype == "f4" else 1e-10
        if not np.allclose(a, b, rtol=tolerance, atol=tolerance * float(np.abs(b).mean())):
            sys.exit(f"race.py: result {number} of {name} differs from PyTorch's")


def race(names: list[str], size: str, peers: list[str]) -> list[dict[str, Any]]:
    rows: list[dict[str, Any]] = [{"workload": name, "size": size} for name in names]
    with tempfile.TemporaryDirectory() as folder:
        for peer in peers:
            runs = [time_peer(peer, settings, size, folder, names) for settings in PEERS[peer]]
            for row, timings in zip(rows, zip(*runs, strict=True), strict=True):
                row[peer] = min(timings, key=lambda timing: timing["median_us"])
        for name, row in zip(names, rows, strict=True):
            body, inputs = build(name, size)
            results, printed = trace(body, inputs).run(inputs, "--benchmark", f"--repeat={SIZES[size].repeat}")
            check(name, results, list(np.load(f"{folder}/{name}.npz").values()))
            row["pw"] = json.loads(printed)
            row["bytes"] = sum(x.nbytes for x in inputs + results)
            row["copy"] = time_copy(row["bytes"], SIZES[size].repeat)
            row["ratio"] = min(row[peer]["median_us"] for peer in peers) / row["pw"]["median_us"]
            times = "".join(f"{row[contender]['median_us']:10.0f}" for contender in (*peers, "pw"))
            bandwidths = "".join(f"{row['bytes'] / us / 1e3:10.1f}" for us in (row["pw"]["median_us"], row["copy"]))
            print(f"{name:19}{size:7}{times}{row['ratio']:10.2f}{bandwidths}", flush=True)
    return rows


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="TORCH_PYTHON and JAX_PYTHON name the peers' Pythons.")
    parser.add_argument("names", nargs="*", default=["headline"], help=f"workloads, or the suites {', '.join(SUITES)}")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--no-inductor", action="store_true", help="leave out torch.compile, which compiles slowly")
    parser.add_argument("--json", type=Path, help="write every figure here")
    options = parser.parse_args()
    names = [name for given in options.names for name in SUITES.get(given, [given])]
    if unknown := [name for name in names if not any(name in suite for suite in SUITES.values())]:
        parser.error(f"no such workload: {', '.join(unknown)}")
    peers = [peer for peer in PEERS if not (peer == "inductor" and options.no_inductor)]

    print(f"{'median µs':26}" + "".join(f"{title:>10}" for title in (*peers, "pw", "peer/pw", "pw GB/s", "copy GB/s")))
    rows = [row for size in options.sizes for row in race(names, size, peers)]
    ratios = [row["ratio"] for row in rows]
    print(f"fastest peer / pw: geometric mean {statistics.geometric_mean(ratios):.2f}, lowest {min(ratios):.2f}")
    if options.json:
        options.json.write_text(json.dumps(rows, indent=1))


if __name__ == "__main__":
    main()
