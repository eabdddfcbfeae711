"""Times the headline programs on a GPU, beside PyTorch eager, torch.compile, jax.jit and a copy on the device.

Every contender is called from Python, and queues as many calls before each wait. One that fails on a program, or runs
out of its seconds, leaves gaps in the table.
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
import time
from pathlib import Path

from race import find_mismatch, load
from suites import SUITES, build

SECONDS = {"pw": 50, "eager": 45, "inductor": 120, "xla": 50}
SIZE = "memory"


def run_python(arguments: list[str], seconds: float) -> tuple[list[str], bool]:
    """The lines that it printed, and whether it failed before its time was up."""
    command = ["timeout", "-s", "KILL", f"{seconds:.1f}", sys.executable, *arguments]
    start = time.monotonic()
    done = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, text=True)
    is_late = time.monotonic() - start >= seconds - 0.1
    if done.returncode:
        reason = "ran out of time" if is_late else f"ended with {done.returncode}: {done.stderr[-300:]}"
        print(" ".join(arguments[:2]), reason, file=sys.stderr)
    return done.stdout.splitlines(), bool(done.returncode) and not is_late


def time_contender(contender: str, folder: str, names: list[str]) -> tuple[dict[str, float], list[str]]:
    """The times, and the programs that failed. After one of those, a new process goes on with the rest."""
    times: dict[str, float] = {}
    failures: list[str] = []
    end = time.monotonic() + SECONDS[contender]
    while (left := names[len(times) + len(failures) :]) and time.monotonic() + 1 < end:
        lines, has_failed = run_python(["peers.py", contender, SIZE, folder, *left], end - time.monotonic())
        found = [json.loads(line)["median_us"] for line in lines if line.startswith("{")]
        times.update(zip(left, found, strict=False))
        if not has_failed:
            break
        failures += left[len(found) : len(found) + 1]
    return times, failures


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(SUITES["headline"]))
    parser.add_argument("--device", "--target", default="cuda", help="with another, all run on the CPU: a rehearsal")
    options = parser.parse_args()
    os.environ["PW_DEVICE"] = "cuda" if options.device == "cuda" else "cpu"
    copy = float((run_python(["-c", "import peers; print(peers.time_copy())"], 20)[0] or ["nan"])[-1])

    ratios = []
    with tempfile.TemporaryDirectory() as folder:
        own, wrong = time_contender("pw", folder, options.names)
        peers = {peer: time_contender(peer, folder, options.names)[0] for peer in SECONDS if peer != "pw"}
        titles = (*peers, "pw", "peer/pw", "pw GB/s", "of copy")
        print(f"{'median µs':19}" + "".join(f"{title:>10}" for title in titles))
        for name, microseconds in own.items():
            results, times = load(folder, name, "pw"), [peer.get(name, math.nan) for peer in peers.values()]
            if name in peers["eager"] and find_mismatch(results, load(folder, name, "eager")) is not None:
                wrong.append(name)
            # Without every peer, a ratio could flatter pw.
            ratios.append(math.nan if any(map(math.isnan, times)) else min(times) / microseconds)
            bandwidth = sum(x.nbytes for x in build(name, SIZE)[1] + results) / microseconds / 1e3
            columns = "".join(f"{each:10.1f}" for each in (*times, microseconds))
            print(f"{name:19}{columns}{ratios[-1]:10.2f}{bandwidth:10.0f}{bandwidth / copy:10.0%}", flush=True)
    whole = [ratio for ratio in ratios if not math.isnan(ratio)]
    mean = statistics.geometric_mean(whole) if whole else math.nan
    print(
        f"copy: {copy:.0f} GB/s; fastest peer / pw: geometric mean {mean:.2f} over {len(whole)} of {len(options.names)}"
    )
    if wrong:
        print("pw failed, or differs from PyTorch, on", ", ".join(wrong))
    return bool(wrong)


if __name__ == "__main__":
    sys.exit(main())
