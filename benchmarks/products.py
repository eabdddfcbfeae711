"""Times single matrix products beside PyTorch's BLAS, and beside the processor's peak.

The two take short turns on the same tensors and threads. A ratio is the median over the turns, and a rate is that of
the best turn, as the peak is.
"""

from __future__ import annotations

import argparse
import ctypes
import statistics
import subprocess
import tempfile
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any, NamedTuple

import torch

import pw
from table import print_header, print_row

# Twelve independent chains of multiply-adds on the widest vectors.
PEAK = """
#ifdef __AVX512F__
typedef float V __attribute__((vector_size(64)));
#else
typedef float V __attribute__((vector_size(32)));
#endif
long spin(long rounds, float *io) {
  V sums[12], factor = io[0] + (V){}, total = {};
  for (int i = 0; i < 12; ++i) sums[i] = factor + (float)i;
  for (long round = 0; round < rounds; ++round)
#pragma unroll
    for (int i = 0; i < 12; ++i) sums[i] = sums[i] * factor + factor;
  for (int i = 0; i < 12; ++i) total += sums[i];
  __builtin_memcpy(io, &total, sizeof total);
  return rounds * 12 * 2 * (sizeof(V) / 4);
}
"""


class Case(NamedTuple):
    # The batch if there is one, then rows, terms and columns.
    sizes: tuple[int, ...]
    # T for an operand that is transposed.
    layout: str = "NN"
    dtype: str = "float32"


CASES = [
    *(Case((1024, 1024, 1024), layout) for layout in ("NN", "NT", "TN")),
    Case((2048, 2048, 2048)),
    Case((1024, 1024, 1024), dtype="float64"),
    Case((1024, 1024, 1024), dtype="bfloat16"),
    Case((16, 384, 1536), "NT", "bfloat16"),
    *(Case((side, side, side)) for side in (32, 100, 256)),
    *(Case((16, 384, 1536), layout) for layout in ("NN", "NT")),
    *(Case((rows, 1024, 4096), layout) for rows in (1, 4) for layout in ("NN", "NT")),
    *(Case((4096, 1024, 4), layout) for layout in ("NN", "TN")),
    Case((4096, 4, 1024)),
    Case((100_000, 16, 16)),
    Case((64, 100_000, 64), "TN"),
    Case((256, 16384, 256), "TN"),
    Case((32, 256, 64, 256), "NT"),
    Case((1000, 32, 32, 32)),
    Case((10_000, 10, 10, 10)),
    Case((10_000, 10, 10, 10), dtype="float64"),
    Case((50_000, 4, 4, 4)),
]


def measure_peak() -> float:
    """The GFLOPS of all threads in f32."""
    with tempfile.TemporaryDirectory() as folder:
        flags = ["-O2", "-march=native", "-mprefer-vector-width=512", "-ffp-contract=fast", "-shared", "-x", "c", "-"]
        subprocess.run(["clang-22", *flags, "-o", f"{folder}/peak.so"], input=PEAK, text=True, check=True)
        spin = ctypes.CDLL(f"{folder}/peak.so").spin
    spin.restype, threads = ctypes.c_long, torch.get_num_threads()
    rates: list[float] = []
    with ThreadPoolExecutor(threads) as pool:
        for _ in range(20):
            start = time.perf_counter()
            work = sum(pool.map(lambda _: spin(ctypes.c_long(5_000_000), (ctypes.c_float * 16)(0.5)), range(threads)))
            rates.append(work / (time.perf_counter() - start) / 1e9)
    return float(max(rates))


def take_turns(calls: Sequence[Callable[[], Any]], seconds: float) -> list[list[float]]:
    times: list[list[float]] = [[] for _ in calls]
    end = time.perf_counter() + seconds
    while time.perf_counter() < end or len(times[0]) < 5:
        for call, own in zip(calls, times, strict=True):
            start, count = time.perf_counter(), 0
            while not count or time.perf_counter() < start + 0.003:
                call()
                count += 1
            own.append((time.perf_counter() - start) / count)
    return times


def race(case: Case, peak: float, seconds: float) -> None:
    *batch, rows, terms, columns = case.sizes

    def make(down: int, across: int, layout: str) -> torch.Tensor:
        x = torch.randn(*batch, *((across, down) if layout == "T" else (down, across)))
        return (x.mT if layout == "T" else x).to(getattr(torch, case.dtype))

    a, b = make(rows, terms, case.layout[0]), make(terms, columns, case.layout[1])
    calls: list[Callable[[], Any]] = [
        partial(function, a, b) for function in (torch.matmul, pw.jit(lambda a, b: a @ b))
    ]
    tolerance = 30 * torch.finfo(a.dtype).eps if a.itemsize > 2 else torch.finfo(a.dtype).eps
    torch.testing.assert_close(calls[1](), calls[0](), rtol=tolerance, atol=tolerance * terms**0.5)
    theirs, own = take_turns(calls, seconds)
    rates = [2e-9 * a.numel() * columns / min(times) for times in (theirs, own)]
    share = f"{rates[1] / peak * a.itemsize / 4:.0%}" if a.itemsize > 2 else ""
    ratio = statistics.median(x / y for x, y in zip(theirs, own, strict=True))
    name = f"{' × '.join(f'{size:,}' for size in case.sizes)}, {case.layout}, {case.dtype}"
    print_row(name, *(f"{rate:.0f}" for rate in rates), share, f"{ratio:.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("rows", nargs="*", type=int, help="of the table, from 0; by default all")
    parser.add_argument("--seconds", type=float, default=1, help="for each product")
    options = parser.parse_args()
    peak = measure_peak()
    print(f"peak: {peak:.0f} GFLOPS in f32, on {torch.get_num_threads()} threads")
    print_header("Batch × rows × terms × columns", "PyTorch, GFLOPS", "pw", "Of peak", "PyTorch's time / pw's")
    for row in options.rows or range(len(CASES)):
        race(CASES[row], peak, options.seconds)


if __name__ == "__main__":
    main()
