"""Checks the Python ints that only the running program knows, such as a loop's index, since Python's never wrap."""

from __future__ import annotations

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from pw import _ops as ops
from pw._numpy.checks import require
from pw._numpy.numbers import is_known
from pw._ops.operands import convert
from pw._tracing import Tracer, current
from pw._tracing.numbers import bound_result
from pw._tracing.sizes import hint
from pw._tracing.tracer import Number

# A checked result stays below LIMIT. That leaves room for 2**40 small steps, so counting up or down needs no check.
LIMIT, SMALL_STEP = 2.0**63 - 2.0**50, 2**10
# Up to here, a float holds every int.
EXACT = 2.0**53
# What the operators that can overflow do to floats.
GROWING: dict[str, Callable[..., Any]] = {
    "add": ops.add,
    "sub": ops.sub,
    "mul": ops.mul,
    "pow": ops.pow,
    "lshift": lambda a, b: a * ops.exp2(b),
}


def get_bound(x: Any) -> float | None:
    """The greatest magnitude of a Python int, or None for anything else."""
    if is_known(x):
        return float(x.known.bound) if type(x.known.value) in (int, bool) else None
    if type(x) is Number:
        return x.int_bound or {"i1": 1, "i64": 2.0**63}.get(x.element)
    if type(x) in (int, bool):
        return float(min(abs(x), 2**64))
    return 2.0**63 if type(hint(x)) is int else None


def _bound(name: str, operands: Sequence[Any], bounds: Sequence[float]) -> float:
    if name in ("pow", "lshift"):
        base, power = (bounds[0], bounds[1]) if name == "pow" else (2, bounds[1] + math.log2(max(bounds[0], 1)))
        return float(max(base, 1) ** power) if power * math.log2(max(base, 1)) < 64 else math.inf
    own = bounds[0] if name == "rshift" else bound_result(getattr(operator, f"__{name}__"), bounds, True)
    return math.inf if own is None else own


def check(name: str, operands: Sequence[Any], result: Any) -> Any:
    """The result of an operator. The program fails at the user's line if Python's own would be another."""
    if type(result) is not Number or name == "truediv" or result.element == "i1" or current().module.library == "jax":
        return result
    bounds = [bound for bound in map(get_bound, operands) if bound is not None]
    if len(bounds) < len(operands):
        return result
    bound, sizes = _bound(name, operands, bounds), list[Any]()
    if result.element == "f64":
        # A power with a traced exponent is held as a float. Its rounding would spoil all of a remainder.
        sizes = [abs(convert(x, "f64")) > EXACT for x in operands] if name in ("mod", "floordiv") else []
    elif bound >= LIMIT and name in GROWING and not (name in ("add", "sub") and min(bounds) <= SMALL_STEP):
        sizes = [abs(GROWING[name](*(convert(x, "f64") for x in operands))) >= LIMIT]
    checked: Tracer = result
    for is_too_large in sizes:
        checked = require(~is_too_large, checked, OverflowError("a Python int does not fit 64 bits"))
    checked = checked.retype(result.type)
    checked.int_bound = min(max(bound, 1), 2.0**63)
    return checked
