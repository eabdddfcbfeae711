"""Assembles programs with ptxas, and prints their registers, spills and loads in flight. It needs no GPU.

registers.py [SUITE | PROGRAM ...]
"""

from __future__ import annotations

import re
import subprocess
import sys
import sysconfig
import tempfile
from typing import NamedTuple

import pw
from pw_run import Program
from suites import WHOLE, build, expand, flatten, is_job

# From NVIDIA's package in requirements-dev.txt.
PTXAS = f"{sysconfig.get_path('purelib')}/nvidia/cu13/bin/ptxas"
# A GPU of each, to plan for.
CHIPS = {"sm_80": "a100", "sm_90": "h100", "sm_100": "b200"}
# Of a multiprocessor, on all three. A thread's registers come in eights.
REGISTERS, THREADS, GRAIN = 65536, 2048, 8
VECTOR_BYTES = 16


class Usage(NamedTuple):
    # These two are of the kernel that moves the most.
    registers: int
    # What a multiprocessor's resident threads ask for in one round, in 128-bit loads.
    bytes_in_flight: int
    spilled_bytes: int


def trace(name: str) -> Program:
    body, inputs = build(name, WHOLE if is_job(name) else "memory")
    return Program(pw.jit(lambda *x: flatten(body(pw, *x))).ir(*inputs))


def assemble(program: Program, chip: str) -> str:
    with tempfile.NamedTemporaryFile("w", suffix=".ptx") as file:
        file.write(program.run([], "--device", CHIPS[chip], "--emit", "ptx")[1])
        file.flush()
        # Only sm_90a has Hopper's own instructions.
        command = [PTXAS, "-v", "-arch", "sm_90a" if chip == "sm_90" else chip, file.name, "-o", "/dev/null"]
        return subprocess.run(command, capture_output=True, text=True, check=True).stderr


def measure(program: Program, chip: str) -> Usage:
    report = assemble(program, chip)
    spilled = sum(map(int, re.findall(r"(\d+) bytes spill stores", report)))
    text = program.run([], "--target", "cuda", "--device", CHIPS[chip], "--emit", "vector")[1]
    # With loops or checks of indices, the kernels have other numbers.
    if "kernel.loop" in text or "kernel.frame" in text:
        return Usage(max(map(int, re.findall(r"Used (\d+) registers", report))), 0, spilled)
    launches = text.split("gpu.launch")[1:]
    moved = [int(re.findall(r"moves (\d+) bytes", launch)[0]) for launch in launches]
    number = moved.index(max(moved))
    registers = int(re.findall(rf"for kernel{number}\n.*\n.*Used (\d+) registers", report)[0])
    threads = int(re.findall(r"kernel.max_threads = (\d+)", launches[number])[0])
    resident = min(REGISTERS // (-(-registers // GRAIN) * GRAIN), THREADS) // threads * threads
    # What is loaded before the rounds is broadcast.
    loads = launches[number].split("scf.for", 1)[-1].count("vector.load")
    return Usage(registers, resident * loads * VECTOR_BYTES, spilled)


def main() -> int:
    print(f"| Program | {' | '.join(f'Registers, {chip}' for chip in CHIPS)} | Least KiB in flight | Bytes spilled |")
    print("|---|" + "--:|" * (len(CHIPS) + 2))
    spills = 0
    for name in expand(sys.argv[1:] or ["headline", "index", "loop", "product"]):
        program = trace(name)
        usages = [measure(program, chip) for chip in CHIPS]
        flying, spilled = min(each.bytes_in_flight for each in usages), sum(each.spilled_bytes for each in usages)
        registers = " | ".join(str(each.registers) for each in usages)
        print(f"| `{name}` | {registers} | {flying >> 10 or ''} | {spilled} |", flush=True)
        spills += spilled
    return spills > 0


if __name__ == "__main__":
    sys.exit(main())
