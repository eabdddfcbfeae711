"""Measures compile time, a call's time and peak memory at a usual size, and at ten times that size."""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import tempfile
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from program import PW_RUN, Function, Shape, trace


class Job(NamedTuple):
    body: Function
    shapes: list[Shape]


def with_gradient(loss: Function, shapes: list[Shape]) -> Job:
    return Job(lambda m, *all: m.grad(loss, all, range(len(all))), shapes)


def normalize(m: Any, x: Any) -> Any:
    centred = x - m.mean(x, [-1], True)
    return centred * m.rsqrt(m.mean(centred * centred, [-1], True) + 1e-5)


def chain(ops: int) -> Job:
    def loss(m: Any, x: Any, bias: Any) -> Any:
        for step in range(ops // 4):
            x = [m.tanh, m.sin, m.sigmoid][step % 3](x * (1 + step / ops) + bias) + x
        return m.sum(x)

    return with_gradient(loss, [(128, 1024), (1024,)])


def norms(count: int) -> Job:
    def loss(m: Any, x: Any, *scales: Any) -> Any:
        for scale in scales:
            x = x + m.tanh(normalize(m, x) * scale)
        return m.sum(x)

    return with_gradient(loss, [(128, 256), *[(256,)] * count])


def layers(count: int) -> Job:
    def loss(m: Any, x: Any, *parameters: Any) -> Any:
        for weight, bias in zip(parameters[::2], parameters[1::2], strict=True):
            x = m.tanh(m.mm(x, weight) + bias)
        return m.sum(x)

    return with_gradient(loss, [(64, 64), *[(64, 64), (64,)] * count])


def steps(count: int) -> Job:
    """An unrolled recurrence, which slices its input and joins its states."""

    def loss(m: Any, x: Any, state: Any) -> Any:
        states = []
        for step in range(count):
            states.append(state := m.tanh(state * 0.5 + m.slice(x, 0, step, step + 1)))
        return m.sum(m.sin(m.concat(states, 0)))

    return with_gradient(loss, [(count, 256), (1, 256)])


def parameters(count: int) -> Job:
    """A step of SGD with momentum."""

    def update(m: Any, *tensors: Any) -> Any:
        results = []
        for weight, velocity, gradient in zip(tensors[::3], tensors[1::3], tensors[2::3], strict=True):
            results += [moved := 0.9 * velocity + gradient, weight - 0.01 * moved]
        return results

    return Job(update, [(256 + 16 * (number % 7),) for number in range(count) for _ in range(3)])


def rows(count: int) -> Job:
    return with_gradient(lambda m, x, scale: m.sum(m.tanh(normalize(m, x) * scale)), [(count, 1024), (1024,)])


def points(count: int) -> Job:
    """The pairs grow, but not the inputs or the results."""
    return with_gradient(lambda m, a, b: m.sum(m.exp(-m.sqr(a - b))), [(count, 1), (1, 4096)])


# Each with a usual size.
JOBS: dict[str, tuple[Callable[[int], Job], int]] = {
    "ops": (chain, 500),
    "norms": (norms, 10),
    "layers": (layers, 24),
    "steps": (steps, 50),
    "parameters": (parameters, 100),
    "rows": (rows, 16384),
    "points": (points, 4096),
}


def measure(job: Job) -> list[float]:
    """Milliseconds to compile, milliseconds of a call, and MiB. A child starts with our peak, so we hold no data."""
    program = trace(job.body, [np.broadcast_to(np.float32(0), shape) for shape in job.shapes])
    inputs = [f"--input={'x'.join(map(str, shape))}xf32=0.01" for shape in job.shapes]
    with tempfile.NamedTemporaryFile("w") as source:
        source.write(program.text)
        source.flush()
        command = [PW_RUN, source.name, "--benchmark", "--repeat=10", *inputs]
        with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
            assert process.stdout
            report = json.load(process.stdout)
            peak = os.wait4(process.pid, 0)[2].ru_maxrss
    return [report["compile_ms"], report["median_us"] / 1000, peak / 1024]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", default=list(JOBS), help=", ".join(JOBS))
    parser.add_argument("--rounds", type=int, default=3, help="each figure is the least of this many")
    options = parser.parse_args()
    print(f"{'':28}{'compile ms':>24}{'call ms':>24}{'peak MiB':>24}")
    for name in options.names:
        make, size = JOBS[name]
        usual, large = np.min([[measure(make(n)) for n in (size, 10 * size)] for _ in range(options.rounds)], 0)
        figures = "".join(f"{f'{a:.4g}, {b:.4g} ({b / a:.1f})':>24}" for a, b in zip(usual, large, strict=True))
        print(f"{f'{size} and {10 * size} {name}':28}{figures}", flush=True)


if __name__ == "__main__":
    main()
