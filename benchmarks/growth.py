"""Measures compile time, a call's time and peak memory at a usual size, and at ten times that size."""

from __future__ import annotations

import argparse
import json
import os
import subprocess
import tempfile
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from typing import Any, NamedTuple

import numpy as np

import pw
from pw_run import PW_RUN
from table import print_header, print_row

Shape = tuple[int, ...]


class Job(NamedTuple):
    body: Callable[..., Any]
    shapes: list[Shape]
    # Whether the sizes are `?` to the compiler.
    dynamic: bool = False


def with_gradient(loss: Callable[..., Any], shapes: list[Shape]) -> Job:
    return Job(pw.value_and_grad(loss, tuple(range(len(shapes)))), shapes)


def normalize(x: Any) -> Any:
    centred = x - x.mean(-1, keepdims=True)
    return centred * pw.rsqrt((centred * centred).mean(-1, keepdims=True) + 1e-5)


def chain(count: int) -> Job:
    def loss(x: Any, bias: Any) -> Any:
        for step in range(count // 4):
            x = [pw.tanh, pw.sin, pw.sigmoid][step % 3](x * (1 + step / count) + bias) + x
        return x.sum()

    return with_gradient(loss, [(128, 1024), (1024,)])


def functions(count: int) -> Job:
    """Alternating sin and tanh, with nothing between them."""

    def body(x: Any) -> Any:
        for step in range(count):
            x = [pw.sin, pw.tanh][step % 2](x)
        return x

    return Job(body, [(4099,)])


def norms(count: int) -> Job:
    def loss(x: Any, *scales: Any) -> Any:
        for scale in scales:
            x = x + pw.tanh(normalize(x) * scale)
        return x.sum()

    return with_gradient(loss, [(128, 256), *[(256,)] * count])


def layers(count: int) -> Job:
    def loss(x: Any, *parameters: Any) -> Any:
        for weight, bias in zip(parameters[::2], parameters[1::2], strict=True):
            x = pw.tanh(x @ weight + bias)
        return x.sum()

    return with_gradient(loss, [(64, 64), *[(64, 64), (64,)] * count])


def steps(count: int) -> Job:
    """An unrolled recurrence, which slices its input and joins its states."""

    def loss(x: Any, state: Any) -> Any:
        states = []
        for step in range(count):
            states.append(state := pw.tanh(state * 0.5 + x[step : step + 1]))
        return pw.sin(pw.concat(states)).sum()

    return with_gradient(loss, [(count, 256), (1, 256)])


def runge_kutta(count: int) -> Job:
    """An ensemble of damped pendulums, differentiated by each member's parameters and start."""

    def loss(stiffness: Any, drag: Any, q: Any, v: Any) -> Any:
        def slope(q: Any, v: Any) -> Any:
            return v, -stiffness * pw.sin(q) - drag * v

        h = 0.02
        for _ in range(count):
            k1 = slope(q, v)
            k2 = slope(q + h / 2 * k1[0], v + h / 2 * k1[1])
            k3 = slope(q + h / 2 * k2[0], v + h / 2 * k2[1])
            k4 = slope(q + h * k3[0], v + h * k3[1])
            q, v = (x + h / 6 * (a + 2 * b + 2 * c + d) for x, a, b, c, d in zip((q, v), k1, k2, k3, k4, strict=True))
        return (q * q).sum()

    return with_gradient(loss, [(1000,)] * 4)


def taps(count: int) -> Job:
    """A filter, whose slices overlap."""

    def loss(x: Any, weights: Any) -> Any:
        return pw.sqr(sum(x[tap : tap + 4096] * weights[tap] for tap in range(count))).sum()

    return with_gradient(loss, [(4095 + count,), (count,)])


def pieces(count: int) -> Job:
    return Job(lambda *xs: pw.concat([pw.exp(x) for x in xs]), [(20 + n % 7,) for n in range(count)], dynamic=True)


def terms(count: int) -> Job:
    return Job(lambda first, *rest: sum(rest, first), [(1000,)] * count, dynamic=True)


def parameters(count: int) -> Job:
    """A step of SGD with momentum."""

    def update(*tensors: Any) -> Any:
        results = []
        for weight, velocity, gradient in zip(tensors[::3], tensors[1::3], tensors[2::3], strict=True):
            results += [moved := 0.9 * velocity + gradient, weight - 0.01 * moved]
        return results

    return Job(update, [(256 + 16 * (number % 7),) for number in range(count) for _ in range(3)])


def clipped(count: int) -> Job:
    """Arrays scaled down to a bound on the norm of them all."""

    def clip(*arrays: Any) -> Any:
        scale = pw.minimum(1.0, 1 / pw.sqrt(sum((x * x).sum() for x in arrays)))
        return [x * scale for x in arrays]

    return Job(clip, [[(64, 100), (100,), (250,)][number % 3] for number in range(count)])


def rows(count: int) -> Job:
    return with_gradient(lambda x, scale: pw.tanh(normalize(x) * scale).sum(), [(count, 1024), (1024,)])


def points(count: int) -> Job:
    """The pairs grow, but not the inputs or the results."""
    return with_gradient(lambda a, b: pw.exp(-pw.sqr(a - b)).sum(), [(count, 1), (1, 4096)])


# Each with a usual size.
JOBS: dict[str, tuple[Callable[[int], Job], int]] = {
    "ops": (chain, 500),
    "functions": (functions, 50),
    "norms": (norms, 10),
    "layers": (layers, 24),
    "steps": (steps, 50),
    "runge-kutta": (runge_kutta, 30),
    "taps": (taps, 100),
    "pieces": (pieces, 100),
    "terms": (terms, 100),
    "parameters": (parameters, 100),
    "clipped": (clipped, 30),
    "rows": (rows, 16384),
    "points": (points, 4096),
}


def write(name: str, size: int) -> tuple[str, list[str]]:
    """The program, and the flags that run it."""
    job = JOBS[name][0](size)
    arrays = [np.zeros(shape, np.float32) for shape in job.shapes]
    inputs = [f"--input={'x'.join(map(str, shape))}xf32=0.01" for shape in job.shapes]
    return pw.jit(job.body, dynamic=job.dynamic).ir(*arrays), inputs + ["--no-specialize"] * job.dynamic


def measure(program: str, flags: list[str]) -> list[float]:
    """Milliseconds to compile, milliseconds of a call, and MiB."""
    with tempfile.NamedTemporaryFile("w") as source:
        source.write(program)
        source.flush()
        command = [PW_RUN, source.name, "--benchmark", "--repeat=10", *flags]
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
    print_header("Job", "Sizes", "Compile, ms", "Call, ms", "MiB")
    # A child starts with its parent's peak, so another process traces.
    with ProcessPoolExecutor(1) as tracer:
        for name in options.names:
            size = JOBS[name][1]
            programs = list(tracer.map(write, [name] * 2, (size, 10 * size)))
            usual, large = np.min([[measure(*program) for program in programs] for _ in range(options.rounds)], 0)
            figures = (f"{a:.4g}; {b:.4g} ({b / a:.1f}×)" for a, b in zip(usual, large, strict=True))
            print_row(name, f"{size:,}; {10 * size:,}", *figures)


if __name__ == "__main__":
    main()
