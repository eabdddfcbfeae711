"""Holds pw's estimates against the times that an H100 took, and fails unless four in five are within 30%.

h100-recordings.tar.xz has what `pw-recordings record` saved for each program, before the schedules were tuned by these
estimates. Its field "measured" is from a call from Python, with pw at 403ec37. Where the launches differ, the schedule
had changed between the measurement and the recording.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tarfile
from pathlib import Path

HERE = Path(__file__).parent
TOLERANCE, SHARE = 0.3, 0.8


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tool", nargs="?", default=HERE.parent / "build/bin/pw-recordings")
    tool = parser.parse_args().tool
    print("| Program | Measured, µs | Estimate | Ratio | Launches measured, recorded |\n|---|--:|--:|--:|--:|")
    ratios = []
    with tarfile.open(HERE / "h100-recordings.tar.xz") as archive:
        for member in archive:
            file = archive.extractfile(member)
            assert file
            recording = file.read()
            measured = json.loads(recording)["measured"]
            found = json.loads(subprocess.check_output([tool, "price", "-"], input=recording))
            ratios.append(found["us"] / measured["us"])
            times = f"{measured['us']:,.0f} | {found['us']:,.0f} | {ratios[-1]:.2f}"
            print(f"| `{Path(member.name).stem}` | {times} | {measured['launches']:,}, {found['launches']:,} |")
    near = sum(abs(ratio - 1) <= TOLERANCE for ratio in ratios)
    print(f"\n{near} of {len(ratios)} are within {TOLERANCE:.0%}.")
    return int(near < SHARE * len(ratios))


if __name__ == "__main__":
    sys.exit(main())
