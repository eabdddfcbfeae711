"""Measures pw against itself: `?` sizes, threads, scratch memory, and a library. The last table sums up the others."""

from __future__ import annotations

import argparse
import ctypes
import subprocess
import tempfile
from collections.abc import Callable, Iterable, Sequence
from functools import partial
from pathlib import Path

import numpy as np

import pw
from pw._core import Executable
from pw_run import PW_RUN, Program
from suites import SIZES, build, expand, flatten, median_us
from table import print_header, print_row
from workloads import WIDTH, Array, Data, Function

Summary = dict[str, str]
# A second thread counts as a gain from this ratio up.
LEAST_GAIN = 1.1


def show_range(ratios: Iterable[float]) -> str:
    ordered = sorted(ratios)
    return f"{ordered[0]:.2f} to {ordered[-1]:.2f}"


def compare_calls(calls: Sequence[Callable[[], float]], rounds: int) -> list[float]:
    """The first call's time, then each other's over it, as medians over the rounds.

    They take short turns in one process on the same buffers, so that neither the machine's drift nor the place of a
    page favours one.
    """
    first, *others = np.transpose([[time() for time in calls] for _ in range(rounds + 1)][1:])
    return [float(np.median(times)) for times in (first, *(other / first for other in others))]


def compare(forms: Sequence[tuple[Function, int]], inputs: list[Array], repeat: int, rounds: int) -> list[float]:
    """A form is a compiled function and a number of threads."""

    def time(function: Function, threads: int) -> float:
        pw.set_threads(threads)
        return median_us(partial(function, *inputs), repeat)

    return compare_calls([partial(time, *form) for form in forms], rounds)


def compare_forms(names: list[str], size: str, rounds: int) -> Summary:
    print_header(f"In {size}", "Static, µs", "`?` / static", "One thread / all", "Scratch")
    hidden, single, scratch = {}, {}, {}
    for name in names:
        body, inputs = build(name, size)
        static, dynamic = (pw.jit(partial(body, pw), dynamic=dynamic) for dynamic in (False, True))
        forms: list[tuple[Function, int]] = [(static, 0), (dynamic, 0), (static, 1)]
        own, hidden[name], single[name] = compare(forms, inputs, max(SIZES[size].repeat // 10, 5), rounds)
        moved = sum(x.nbytes for x in inputs + flatten(static(*inputs)))
        scratch[name] = Program(static.ir(*inputs)).benchmark(inputs, 1)["scratch_bytes"] / moved
        print_row(f"`{name}`", f"{own:.1f}", f"{hidden[name]:.2f}", f"{single[name]:.2f}", f"{scratch[name]:.2%}")
    summary = {
        f"`?` sizes / static ones, in {size}": show_range(hidden.values()),
        f"One thread / all, in {size}": show_range(single.values()),
    }
    if size == "memory":
        most = sorted(names, key=scratch.__getitem__, reverse=True)[:2]
        summary["The most scratch / inputs and results"] = ", ".join(f"`{name}` {scratch[name]:.2g}" for name in most)
    return summary


def compare_threads(rounds: int) -> Summary:
    functions = {"`x + x`": pw.jit(lambda x: x + x), "`tanh(softplus(x))`": pw.jit(lambda x: pw.tanh(pw.softplus(x)))}
    print_header("One thread / all, on elements", *functions)
    summary: Summary = {}
    for count in (4**power for power in range(2, 11)):
        ratios = [compare([(f, 0), (f, 1)], [np.ones(count, "f4")], 100, rounds)[1] for f in functions.values()]
        print_row(f"{count:,}", *(f"{ratio:.2f}" for ratio in ratios))
        for title, ratio in zip(functions, ratios, strict=True):
            if ratio >= LEAST_GAIN:
                summary.setdefault(f"Elements from which {title} gains by threads", f"{count:,}")
    return summary


def compare_library(rounds: int) -> Summary:
    """The GELU example through its generated header, and through the JIT."""
    source = Path(__file__).parents[1] / "examples/bias_gelu.mlir"
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "libgelu.so")
        subprocess.run([Path(PW_RUN).with_name("pw-compile"), source, "-o", path], check=True)
        library, size = ctypes.CDLL(str(path)), path.stat().st_size
    jit, ratios = Executable.parse(source.read_text(), False), []
    pw.set_threads(0)
    for rows in (512, 16384):
        x, bias = Data().normal(rows, WIDTH), Data().normal(WIDTH)
        (y,) = jit(x, bias) or ()
        words = map(ctypes.c_int64, (x.ctypes.data, *x.shape, bias.ctypes.data, WIDTH, y.ctypes.data))
        calls = [partial(jit, x, bias), partial(library.gelu_main, *words)]
        ratios.append(compare_calls([partial(median_us, call, 20) for call in calls], 2 * rounds)[1])
    return {"The GELU example as a library": f"{size / 1e3:.0f} KB", "That library / the JIT": show_range(ratios)}


def main() -> None:
    comparisons = {"threads": compare_threads, "library": compare_library}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("what", choices=["forms", *comparisons, "all"])
    parser.add_argument("names", nargs="*", default=["headline"], help="programs or suites, for forms")
    parser.add_argument("--sizes", nargs="+", choices=SIZES, default=list(SIZES))
    parser.add_argument("--rounds", type=int, default=15)
    options = parser.parse_args()
    summary: Summary = {}
    if options.what in ("forms", "all"):
        for size in options.sizes:
            summary |= compare_forms(expand(options.names), size, options.rounds * (4 if size == "cache" else 1))
    for name, run in comparisons.items():
        if options.what in (name, "all"):
            summary |= run(options.rounds)
    print_header("What", "Result")
    for what, result in summary.items():
        print_row(what, result)


if __name__ == "__main__":
    main()
