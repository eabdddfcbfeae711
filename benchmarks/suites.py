"""The sets of workloads, the sizes that they run at, and how a call is timed."""

from __future__ import annotations

import statistics
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

from index_jobs import INDEX_JOBS
from loop_jobs import LOOP_JOBS, NATIVE_LOOPS
from more_workloads import MORE_WORKLOADS
from product_jobs import NATIVE_PRODUCTS, PRODUCT_JOBS
from workloads import WIDTH, WORKLOADS, Data, Workload


class Size(NamedTuple):
    rows: int
    repeat: int


SIZES = {"cache": Size(128, 400), "memory": Size(16384, 15)}
# A whole job has one size, its own.
WHOLE = "whole"
REPEATS = {name: size.repeat for name, size in SIZES.items()} | {WHOLE: 600}
MAX_SECONDS = 1

ANY, POSITIVE, UNIT = (-4.0, 4.0), (0.1, 8.0), (-0.95, 0.95)
DOMAINS: dict[str, list[tuple[float, float]]] = {
    **{op: [ANY] for op in ("exp", "exp2", "expm1", "sin", "cos", "tan", "atan", "sinh", "cosh", "tanh", "asinh")},
    **{op: [ANY] for op in ("erf", "erfc", "sigmoid", "softplus")},
    **{op: [POSITIVE] for op in ("log", "log2", "log10", "log1p", "sqrt", "rsqrt")},
    **{op: [UNIT] for op in ("asin", "acos", "atanh")},
    "acosh": [(1.1, 8.0)],
    "pow": [POSITIVE, ANY],
    **{op: [ANY, POSITIVE] for op in ("atan2", "hypot", "fmod", "remainder")},
}


def alone(op: str, dtype: str, data: Data, rows: int) -> Workload:
    inputs = [data.between(*span, rows, WIDTH, dtype=dtype) for span in DOMAINS[op]]
    return (lambda m, *x: getattr(m, op)(*x)), inputs


SUITES: dict[str, dict[str, Callable[[Data, int], Workload]]] = {
    "headline": WORKLOADS,
    "more": MORE_WORKLOADS,
    "functions": {f"{op}_f{8 * width}": partial(alone, op, f"f{width}") for width in (4, 8) for op in DOMAINS},
}
JOBS: dict[str, dict[str, Callable[[Data], Workload]]] = {
    "index": INDEX_JOBS,
    "loop": LOOP_JOBS,
    "product": PRODUCT_JOBS,
}
NATIVE = NATIVE_LOOPS | NATIVE_PRODUCTS


def expand(names: Sequence[str]) -> list[str]:
    """Replaces each suite by its programs."""
    suites: dict[str, Any] = {**SUITES, **JOBS}
    found = [name for given in names for name in suites.get(given, [given])]
    if unknown := [name for name in found if not any(name in suite for suite in suites.values())]:
        sys.exit(f"no such program: {', '.join(unknown)}; the suites are {', '.join(suites)}")
    return found


def is_job(name: str) -> bool:
    return any(name in suite for suite in JOBS.values())


def can_run(contender: str, name: str) -> bool:
    """PyTorch runs a loop only where it has an op for it, and Inductor would unroll that."""
    return name not in LOOP_JOBS or contender in ("xla", "pw") or (contender == "eager" and name in NATIVE)


def get_judge(name: str) -> str:
    """The peer whose results pw's are checked against."""
    return "eager" if can_run("eager", name) else "xla"


def build(name: str, size: str) -> Workload:
    if size == WHOLE:
        return next(suite[name] for suite in JOBS.values() if name in suite)(Data())
    return next(suite[name] for suite in SUITES.values() if name in suite)(Data(), SIZES[size].rows)


def flatten(results: Any) -> list[Any]:
    return [leaf for part in results for leaf in flatten(part)] if isinstance(results, (tuple, list)) else [results]


def median_us(call: Callable[[], Any], repeat: int) -> float:
    """After a sixth of the calls to warm up. Slow calls stop early."""
    times: list[float] = []
    end = time.perf_counter() + MAX_SECONDS
    while len(times) < repeat + repeat // 5 and (len(times) < 7 or time.perf_counter() < end):
        start = time.perf_counter()
        call()
        times.append(time.perf_counter() - start)
    return 1e6 * statistics.median(times[len(times) // 6 :])
