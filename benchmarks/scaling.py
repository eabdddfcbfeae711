"""Measures pw against itself: `?` sizes, threads, scratch memory, and a library."""

from __future__ import annotations

import argparse
import ctypes
import json
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

import pw
from program import PW_RUN, Array, Hides, Program, Shape, never, trace
from pw._core import Executable
from suites import SIZES, SUITES, build, median_us
from workloads import WIDTH, Data


def report(program: Program, inputs: list[Array]) -> Any:
    return json.loads(program.run(inputs, "--benchmark", "--repeat=1")[1])


def compare_calls(calls: Sequence[Callable[[], float]], rounds: int) -> list[float]:
    """The first call's time, then each other's over it, as medians over the rounds.

    They take short turns in one process on the same buffers, so that neither the machine's drift nor the place of a
    page favours one.
    """
    first, *others = np.transpose([[time() for time in calls] for _ in range(rounds + 1)][1:])
    return [float(np.median(times)) for times in (first, *(other / first for other in others))]


def compare(forms: Sequence[tuple[Program, int]], inputs: list[Array], repeat: int, rounds: int) -> list[float]:
    """A form is a program and a number of threads."""

    def time(executable: Executable, threads: int) -> float:
        pw.set_threads(threads)
        return median_us(lambda: executable(*inputs), repeat)

    return compare_calls(
        [partial(time, Executable.parse(form.text, False), threads) for form, threads in forms], rounds
    )


def compare_library(rounds: int) -> None:
    """The GELU example through its generated header, and through the JIT."""
    source = Path(__file__).parents[1] / "examples/bias_gelu.mlir"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "libgelu.so")
        subprocess.run([Path(PW_RUN).with_name("pw-compile"), source, "-o", path], check=True)
        library, size = ctypes.CDLL(str(path)), path.stat().st_size
    jit = Executable.parse(source.read_text(), False)
    pw.set_threads(0)
    for rows in (512, 16384):
        x, bias = Data().normal(rows, WIDTH), Data().normal(WIDTH)
        (y,) = jit(x, bias) or ()
        words = map(ctypes.c_int64, (x.ctypes.data, *x.shape, bias.ctypes.data, WIDTH, y.ctypes.data))
        calls = [partial(jit, x, bias), partial(library.gelu_main, *words)]
        ratio = compare_calls([partial(median_us, call, 20) for call in calls], 2 * rounds)[1]
        print(f"{rows}x{WIDTH}: a library of {size} bytes / JIT {ratio:.2f}")


def hide_sizes(name: str) -> Hides:
    """Every size is `?`, but for broadcast 1s and the axis that an LSTM cell slices at fixed places."""

    def hides(shape: Shape, axis: int) -> bool:
        return shape[axis] != 1 and not (name == "lstm_cell" and axis == len(shape) - 1)

    return hides


def compare_forms(names: list[str], size: str, rounds: int) -> None:
    for name in names:
        body, inputs = build(name, size)
        static, dynamic = (trace(body, inputs, hides) for hides in (never, hide_sizes(name)))
        forms = [(static, 0), (dynamic, 0), (static, 1)]
        own, hidden, single = compare(forms, inputs, max(SIZES[size].repeat // 10, 5), rounds)
        scratch = report(static, inputs)["scratch_bytes"] / sum(x.nbytes for x in inputs + static.run(inputs)[0])
        print(f"{name:19}{size:7}{own:10.1f}{hidden:10.2f}{single:13.2f}{scratch:10.2%}", flush=True)


def compare_threads(rounds: int) -> None:
    for count in (4**power for power in range(2, 11)):
        inputs = [np.ones(count, "f4")]
        ratios = []
        for body in (lambda m, x: x + x, lambda m, x: m.tanh(m.softplus(x))):
            program = trace(body, inputs)
            ratios.append(compare([(program, 0), (program, 1)], inputs, 100, rounds)[1])
        print(f"{count:10} elements: one thread / all: add {ratios[0]:.2f}, tanh of softplus {ratios[1]:.2f}")


def main() -> None:
    comparisons = {"threads": compare_threads, "library": compare_library}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["forms", *comparisons, "all"])
    parser.add_argument("names", nargs="*", default=["headline"], help="workloads or suites, for forms")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--rounds", type=int, default=15)
    options = parser.parse_args()
    if options.what in ("forms", "all"):
        print(f"{'':26}{'static µs':>10}{'?/static':>10}{'1 thread/all':>13}{'scratch':>10}")
        for size in options.sizes:
            rounds = options.rounds * (4 if size == "cache" else 1)
            compare_forms([n for given in options.names for n in SUITES.get(given, [given])], size, rounds)
    for name, run in comparisons.items():
        if options.what in (name, "all"):
            run(options.rounds)


if __name__ == "__main__":
    main()
