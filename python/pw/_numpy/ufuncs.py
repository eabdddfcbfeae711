"""The methods of ufuncs. Each takes its array in the type that it is to work in."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pw import _ops as ops
from pw._numpy import views
from pw._numpy.statistics import mask
from pw._numpy.table import FUNCTIONS
from pw._ops.operands import common_element, convert
from pw._tracing import Axes, Tracer
from pw._types import is_float

UPDATES = {name: name for name in ("add", "subtract", "multiply", "divide")} | {"maximum": "max", "minimum": "min"}


def _add_logarithms(x: Tracer, axis: Axes, keepdims: bool = False, initial: Any = None, where: Any = True) -> Any:
    total = ops.logsumexp(mask(x, where, -math.inf), axis, keepdims=keepdims)
    return total if initial is None else ops.logaddexp(total, convert(initial, x.element))


def _reduce_like(name: str) -> Callable[..., Any]:
    return lambda x, axis, **keywords: FUNCTIONS[name](x, axis, **keywords)


def _total_like(name: str) -> Callable[..., Any]:
    return lambda x, axis, **keywords: FUNCTIONS[name](x, axis, x.dtype, **keywords)


REDUCERS: dict[str, Callable[..., Any]] = {
    "add": _total_like("sum"),
    "multiply": _total_like("prod"),
    "maximum": _reduce_like("max"),
    "minimum": _reduce_like("min"),
    "fmax": _reduce_like("nanmax"),
    "fmin": _reduce_like("nanmin"),
    "logical_and": _total_like("prod"),
    "logical_or": _total_like("sum"),
    "logical_xor": lambda x, axis, initial=False, **keywords: (
        FUNCTIONS["sum"](x, axis, initial=convert(initial, "i1"), **keywords) % 2 == 1
    ),
    "logaddexp": _add_logarithms,
}
RUNNERS: dict[str, Callable[..., Any]] = {
    "add": lambda x, axis: ops.cumsum(x, axis, x.dtype),
    "multiply": lambda x, axis: ops.cumprod(x, axis, x.dtype),
    "maximum": ops.cummax,
    "minimum": ops.cummin,
    "logical_and": ops.cummin,
    "logical_or": ops.cummax,
    "logical_xor": lambda x, axis: ops.cumsum(x, axis) % 2 == 1,
}
SEGMENTS = {"add": ops.segment_sum, "maximum": ops.segment_max, "minimum": ops.segment_min}


def _reduce(name: str, array: Tracer, axis: Axes = 0, keepdims: bool = False, **keywords: Any) -> Any:
    # NumPy lets the default axis stand for none on a scalar.
    return REDUCERS[name](array, None if not array.ndim and axis in (0, -1) else axis, keepdims=keepdims, **keywords)


def _accumulate(name: str, array: Tracer, axis: int | None = 0) -> Any:
    if not array.ndim or (axis is None and array.ndim > 1):
        raise ValueError(f"accumulate runs along one axis, but has the axis {axis} of the shape {array.shape}")
    return RUNNERS[name](array, axis)


def _reduce_at(name: str, array: Tracer, indices: Any, axis: int = 0) -> Any:
    if isinstance(indices, Tracer) or np.any(np.diff(indices) <= 0):
        raise TypeError("pw traces reduceat only at known positions that rise; use pw.segment_sum and its relatives")
    x = ops.moveaxis(array, axis, 0)
    if len(indices) and not 0 <= indices[0] <= indices[-1] < len(x):
        raise IndexError(f"the positions of reduceat must lie in the {len(x)} elements of the axis")
    found = SEGMENTS[name](x, np.searchsorted(indices, np.arange(len(x)), "right") - 1, len(indices))
    return convert(ops.moveaxis(found, 0, axis), x.element)


def _change_at(name: str, a: Any, indices: Any, b: Any) -> None:
    target, given = common_element(a), common_element(b)
    if name != "divide" and ((is_float(given) and not is_float(target)) or target == "i1" != given):
        raise TypeError(
            "NumPy would convert the result of each update, which pw cannot; convert the values with astype"
        )
    views.change_items(UPDATES[name], a, indices, b)


# By the ufunc's name and the method's.
METHODS: dict[tuple[str, str], Callable[..., Any]] = {
    (name, method): functools.partial(function, name)
    for method, function, names in (
        ("reduce", _reduce, REDUCERS),
        ("accumulate", _accumulate, RUNNERS),
        ("reduceat", _reduce_at, SEGMENTS),
        ("at", _change_at, UPDATES),
    )
    for name in names
}
