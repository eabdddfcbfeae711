"""Times the headline programs on a GPU, beside PyTorch eager, torch.compile, jax.jit and a copy on the device.

pw's time is by the device's events. The peers queue many calls before each wait. A peer that runs out of its seconds
leaves gaps in the table.
"""

from __future__ import annotations

import argparse
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np

import pw
from pw_run import Program
from race import check, load
from suites import SUITES, build, flatten

SECONDS = {"eager": 45, "inductor": 130, "xla": 55}
SIZE = "memory"


def run_peer(arguments: list[str], seconds: int) -> list[str]:
    command = ["timeout", "-s", "KILL", str(seconds), sys.executable, *arguments]
    done = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, text=True)
    if done.returncode:
        print(f"{' '.join(arguments[:2])} ended with {done.returncode}: {done.stderr[-500:]}", file=sys.stderr)
    return done.stdout.splitlines()


def time_peer(peer: str, folder: str, names: list[str]) -> dict[str, float]:
    lines = run_peer(["peers.py", peer, SIZE, folder, *names], SECONDS[peer])
    return dict(zip(names, (json.loads(line)["median_us"] for line in lines if line.startswith("{")), strict=False))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(SUITES["headline"]))
    parser.add_argument("--target", default="cuda", help="with another, the peers run on the CPU: a rehearsal")
    options = parser.parse_args()
    os.environ["PW_DEVICE"] = "cuda" if options.target == "cuda" else "cpu"
    copy = float((run_peer(["-c", "import peers; print(peers.time_copy())"], 20) or ["nan"])[-1])

    ratios = []
    with tempfile.TemporaryDirectory() as folder:
        peers = {peer: time_peer(peer, folder, options.names) for peer in SECONDS}
        print(
            f"{'median µs':19}" + "".join(f"{title:>10}" for title in (*peers, "pw", "peer/pw", "pw GB/s", "of copy"))
        )
        for name in options.names:
            body, inputs = build(name, SIZE)
            function = pw.jit(partial(body, pw))
            program = Program(function.ir(*inputs), len(flatten(function(*inputs))))
            results, printed = program.run(inputs, "--target", options.target, "--benchmark", "--repeat=30")
            if name in peers["eager"]:
                check(name, results, load(folder, name, "eager"))
            own, times = json.loads(printed)["median_us"], [peer.get(name, math.nan) for peer in peers.values()]
            ratios.append(float(np.min(times)) / own)
            bandwidth = sum(x.nbytes for x in inputs + results) / own / 1e3
            columns = "".join(f"{time:10.1f}" for time in (*times, own))
            print(f"{name:19}{columns}{ratios[-1]:10.2f}{bandwidth:10.0f}{bandwidth / copy:10.0%}", flush=True)
    whole = [ratio for ratio in ratios if not math.isnan(ratio)]
    mean = statistics.geometric_mean(whole) if whole else math.nan
    print(f"copy: {copy:.0f} GB/s; fastest peer / pw: geometric mean {mean:.2f} over {len(whole)} of {len(ratios)}")


if __name__ == "__main__":
    main()
