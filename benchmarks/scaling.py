"""Measures pw against itself: `?` sizes, threads, scratch memory and the growth of compile time."""

from __future__ import annotations

import argparse
import json
from collections.abc import Sequence
from typing import Any

import numpy as np

from program import Array, Function, Hides, Program, Shape, never, trace
from suites import SIZES, SUITES, build


def measure(programs: Sequence[tuple[Program, list[str]]], inputs: list[Array], repeat: int, rounds: int) -> list[Any]:
    """The best of some rounds for each program. They take turns, so that the machine's drift hits them alike."""

    def run(program: Program, flags: list[str]) -> Any:
        return json.loads(program.run(inputs, "--benchmark", f"--repeat={repeat}", *flags)[1])

    results = [[run(*entry) for entry in programs] for _ in range(rounds)]
    return [{key: min(r[key] for r in runs) for key in runs[0]} for runs in zip(*results, strict=True)]


def hide_sizes(name: str) -> Hides:
    """Every size is `?`, but for broadcast 1s and the axis that an LSTM cell slices at fixed places."""

    def hides(shape: Shape, axis: int) -> bool:
        return shape[axis] != 1 and not (name == "lstm_cell" and axis == len(shape) - 1)

    return hides


def compare_forms(names: list[str], size: str, rounds: int) -> None:
    for name in names:
        body, inputs = build(name, size)
        static, dynamic = (trace(body, inputs, hides) for hides in (never, hide_sizes(name)))
        forms = [(static, []), (dynamic, []), (static, ["--threads=1"])]
        own, hidden, single = measure(forms, inputs, SIZES[size].repeat, rounds)
        moved = sum(x.nbytes for x in inputs + static.run(inputs)[0])
        print(
            f"{name:19}{size:7}{own['median_us']:10.1f}{hidden['median_us'] / own['median_us']:10.2f}"
            f"{single['median_us'] / own['median_us']:12.2f}{own['scratch_bytes'] / moved:10.2%}",
            flush=True,
        )


def compare_threads(rounds: int) -> None:
    for count in (4**power for power in range(2, 11)):
        inputs = [np.ones(count, "f4")]
        ratios = []
        for body in (lambda m, x: x + x, lambda m, x: m.tanh(m.softplus(x))):
            program = trace(body, inputs)
            several, single = measure([(program, []), (program, ["--threads=1"])], inputs, 1000, rounds)
            ratios.append(single["median_us"] / several["median_us"])
        print(f"{count:10} elements: one thread / all: add {ratios[0]:.2f}, tanh of softplus {ratios[1]:.2f}")


def chain(length: int) -> Function:
    def loss(m: Any, x: Any, bias: Any) -> Any:
        for step in range(length // 4):
            x = [m.tanh, m.sin, m.sigmoid][step % 3](x * (1 + step / length) + bias) + x
        return m.sum(x)

    return lambda m, *all: m.grad(loss, all, [0, 1])


def compare_lengths(rounds: int) -> None:
    inputs = [np.ones((128, 1024), "f4"), np.ones(1024, "f4")]
    lengths = (50, 500, 5000)
    results = measure([(trace(chain(length), inputs), []) for length in lengths], inputs, 1, rounds)
    for length, result, before in zip(lengths, results, [None, *results], strict=False):
        growth = f", {result['compile_ms'] / before['compile_ms']:.1f} times as long" if before else ""
        print(f"{length:5} ops with their gradient compile in {result['compile_ms']:.0f} ms{growth}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["forms", "threads", "compile"])
    parser.add_argument("names", nargs="*", default=["headline"], help="workloads or suites, for forms")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--rounds", type=int, default=3)
    options = parser.parse_args()
    if options.what == "forms":
        print(f"{'':26}{'static µs':>10}{'?/static':>10}{'1 thread/all':>12}{'scratch':>10}")
        for size in options.sizes:
            compare_forms([n for given in options.names for n in SUITES.get(given, [given])], size, options.rounds)
    else:
        (compare_threads if options.what == "threads" else compare_lengths)(options.rounds)


if __name__ == "__main__":
    main()
