"""Checks and times the CUDA back end, and writes gpu-report.md into $OUT or the current folder.

Each step is a process with a time limit, and none stops the next. PW_GPU=cuda-sim rehearses without a GPU.
"""

from __future__ import annotations

import argparse
import contextlib
import lzma
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

ROOT = Path(__file__).resolve().parent.parent
PASSED, FAILED, TIMED_OUT, NOT_RUN = "passed", "FAILED", "ran out of time", "not run"
# The exit status of a step that needs what this machine lacks.
LACKING = 77
MAX_OUTPUT = 6000


class Step(NamedTuple):
    name: str
    seconds: float
    command: list[str]
    is_possible: bool = True


class Outcome(NamedTuple):
    name: str
    verdict: str
    seconds: float = 0
    output: str = ""


def take(step: Step) -> Outcome:
    if not step.is_possible:
        return Outcome(step.name, NOT_RUN)
    start = time.monotonic()
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        try:
            process = subprocess.Popen(step.command, stdout=log, stderr=log, start_new_session=True)
        except OSError as error:
            return Outcome(step.name, FAILED, 0, str(error))
        try:
            verdict = {0: PASSED, LACKING: NOT_RUN}.get(process.wait(step.seconds), FAILED)
        except subprocess.TimeoutExpired:
            verdict = TIMED_OUT
        finally:
            # Its workers too, which would keep the device busy.
            with contextlib.suppress(ProcessLookupError):
                os.killpg(process.pid, signal.SIGKILL)
            process.wait()
        log.seek(0)
        return Outcome(step.name, verdict, time.monotonic() - start, log.read()[-MAX_OUTPUT:].strip())


def list_steps(pw_run: str, target: str, out: Path, workloads: list[str]) -> list[Step]:
    is_real = target == "cuda"
    norm = [pw_run, str(ROOT / "examples/layer_norm.mlir"), "--target", target, "--grad", "0,1,2"]
    norm += [f"--input={shape}xf32=randn" for shape in ("67x1028", "1028", "1028")]
    differential = [sys.executable, str(ROOT / "test/Property/differential.py"), "--targets", target]
    differential += ["--failures", str(out / "gpu-failures")]
    frameworks = [sys.executable, str(ROOT / "test/Python/scripts/on_a_gpu.py")]
    paths = [sys.executable, str(ROOT / "test/Property/gpu_paths.py"), target]
    sanitizes = is_real and bool(shutil.which("compute-sanitizer"))
    race = [sys.executable, str(ROOT / "benchmarks/gpu_race.py"), "--device", "cuda" if is_real else "cpu"]
    return [
        Step("The driver", 5, ["nvidia-smi"], bool(shutil.which("nvidia-smi"))),
        Step("A first program", 10, norm),
        Step("Each kind of kernel", 120, paths if is_real else [*paths, "--small"]),
        Step("Every op", 50, [*differential, "--ops", "--seeds", "0:0", "--seconds", "40"]),
        Step("Random programs", 50, [*differential, "--seeds", "0:1000", "--seconds", "40"]),
        Step("PyTorch", 120, [*frameworks, "torch", target]),
        Step("JAX", 45, [*frameworks, "jax", target]),
        *(
            Step(
                f"compute-sanitizer {tool}",
                45,
                ["compute-sanitizer", "--tool", tool, "--error-exitcode=1", *options],
                sanitizes,
            )
            for tool, options in {
                **dict.fromkeys(("memcheck", "racecheck", "synccheck"), (*paths, "--small")),
                # Other kernels may copy padding that nothing wrote.
                "initcheck": tuple(norm),
            }.items()
        ),
        Step("Speed", 300, [*race, *workloads]),
    ]


def format_report(target: str, outcomes: list[Outcome]) -> str:
    rows = "".join(f"| {each.name} | {each.verdict} | {each.seconds:.0f} |\n" for each in outcomes)
    outputs = "".join(f"\n## {each.name}\n\n```\n{each.output}\n```\n" for each in outcomes if each.output)
    head = f"# pw on {target}\n\nPython {sys.version.split()[0]}\n\n| Step | Verdict | Seconds |\n|---|---|--:|\n"
    return head + rows + outputs


def prepare_environment(given: Path, folder: str) -> str:
    """Returns a pw-run that can be executed."""
    pw_run = Path(folder, "pw-run")
    pw_run.write_bytes(lzma.decompress(given.read_bytes()) if given.suffix == ".xz" else given.read_bytes())
    pw_run.chmod(0o700)
    # pw-run knows nothing of Python's packages, where pip puts cuBLAS.
    libraries = [str(file.parent) for place in sys.path for file in Path(place).glob("nvidia/*/lib/libcublas.so.*")]
    os.environ |= {
        "PW_RUN": str(pw_run),
        "PW_CACHE_DIR": "",
        "PYTHONPATH": f"{ROOT}/benchmarks:{ROOT}/build/python",
        "PYTHONUNBUFFERED": "1",
        "XLA_PYTHON_CLIENT_PREALLOCATE": "false",
        "LD_LIBRARY_PATH": ":".join(
            filter(None, [os.environ.get("LD_LIBRARY_PATH"), *libraries, "/usr/local/cuda/lib64"])
        ),
    }
    return str(pw_run)


def main() -> int:
    parser = argparse.ArgumentParser("gpu-check", description=__doc__)
    parser.add_argument("pw_run", type=Path, help="the tool, which may be packed with xz")
    parser.add_argument("workloads", nargs="*", help="the programs to time; by default the headline ones")
    options = parser.parse_args()
    target, out = os.environ.get("PW_GPU", "cuda"), Path(os.environ.get("OUT", "."))
    outcomes: list[Outcome] = []
    with tempfile.TemporaryDirectory() as folder:
        try:
            pw_run = prepare_environment(options.pw_run, folder)
            out.mkdir(parents=True, exist_ok=True)
        except (OSError, lzma.LZMAError) as error:
            parser.error(str(error))
        for step in list_steps(pw_run, target, out, options.workloads):
            outcomes.append(outcome := take(step))
            print(f"{outcome.name}: {outcome.verdict}", flush=True)
            # After each step, so that a machine that is taken away leaves a report.
            (out / "gpu-report.md").write_text(format_report(target, outcomes))
    print(f"The report is {out / 'gpu-report.md'}")
    verdicts = {outcome.verdict for outcome in outcomes}
    return 1 if FAILED in verdicts else 3 if TIMED_OUT in verdicts else 0


if __name__ == "__main__":
    sys.exit(main())
