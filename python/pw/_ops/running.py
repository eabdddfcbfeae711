"""Running sums, products and extrema. Without an axis they run over the flattened array, as in NumPy."""

from __future__ import annotations

from typing import Any

from numpy.lib.array_utils import normalize_axis_index

from pw._ops.layout import reshape
from pw._ops.operands import convert, lift
from pw._ops.reductions import accumulate_in
from pw._tracing import Tracer, current, traced
from pw._types import Type


def _run(op: str, x: Tracer, axis: int | None, reverse: bool) -> Tracer:
    if x.element == "i1":
        return convert(_run(op, convert(x, "i32"), axis, reverse), "i1")
    if axis is None or not x.ndim:
        x, axis = reshape(x, x.size), axis or 0
    axis = normalize_axis_index(axis, x.ndim)
    return current().op(op, [x], Type(x.element, x.shape), axis=axis, reverse=bool(reverse))


@traced
def cumsum(x: Any, axis: int | None = None, dtype: Any = None, *, reverse: bool = False) -> Any:
    return _run("cumsum", accumulate_in(x, dtype, "i64"), axis, reverse)


@traced
def cumprod(x: Any, axis: int | None = None, dtype: Any = None, *, reverse: bool = False) -> Any:
    return _run("cumprod", accumulate_in(x, dtype, "i64"), axis, reverse)


@traced
def cummax(x: Any, axis: int | None = 0, reverse: bool = False) -> Any:
    """As in JAX, the default is the first axis."""
    return _run("cummax", lift(x), axis, reverse)


@traced
def cummin(x: Any, axis: int | None = 0, reverse: bool = False) -> Any:
    """As in JAX, the default is the first axis."""
    return _run("cummin", lift(x), axis, reverse)


__all__ = ["cummax", "cummin", "cumprod", "cumsum"]
