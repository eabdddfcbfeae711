"""Reductions and matrix products, with NumPy's parameters."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from pw._ops.arithmetic import maximum
from pw._ops.layout import broadcast_to, reshape
from pw._ops.operands import common_element, convert
from pw._ops.pointwise import sqr, sqrt
from pw._tracing import Axes, Tracer, current, traced
from pw._types import Type, is_float, to_element


def _list_axes(x: Tracer, axis: Any) -> tuple[int, ...]:
    return tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)


def _reduce(op: str, x: Tracer, axis: Axes, keepdims: bool) -> Tracer:
    if x.type.element == "i1":
        return convert(_reduce(op, convert(x, "i32"), axis, keepdims), "i1")
    axes = _list_axes(x, axis)
    if op.startswith("reduce_") and 0 in (x.shape[i] for i in axes):
        raise ValueError(f"an empty axis has no {op.removeprefix('reduce_')}")
    shape = tuple(1 if i in axes else size for i, size in enumerate(x.shape) if keepdims or i not in axes)
    return current().op(op, [x], Type(x.type.element, shape), axes=axes, keep_dims=bool(keepdims))


def _convert(x: Any, dtype: Any, for_integers: str) -> Tracer:
    value = current().lift(x)
    usual = value.type.element if is_float(value.type.element) else for_integers
    return convert(value, usual if dtype is None else to_element(dtype))


@traced
def sum(x: Any, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    return _reduce("sum", _convert(x, dtype, "i64"), axis, keepdims)


@traced
def mean(x: Any, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    return _reduce("mean", _convert(x, dtype, "f64"), axis, keepdims)


@traced
def reduce_max(x: Any, axis: Axes = None, *, keepdims: bool = False) -> Any:
    """The largest element. Ties share the gradient."""
    return _reduce("reduce_max", current().lift(x), axis, keepdims)


@traced
def reduce_min(x: Any, axis: Axes = None, *, keepdims: bool = False) -> Any:
    """The smallest element. Ties share the gradient."""
    return _reduce("reduce_min", current().lift(x), axis, keepdims)


@traced
def any(x: Any, axis: Axes = None, *, keepdims: bool = False) -> Any:
    return sum(convert(x, "i1"), axis, keepdims=keepdims) > 0


@traced
def all(x: Any, axis: Axes = None, *, keepdims: bool = False) -> Any:
    return ~any(~convert(x, "i1"), axis, keepdims=keepdims)


@traced
def var(x: Any, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Any:
    value = _convert(x, None, "f64")
    # A half's sum of squares, or the count, would soon overflow.
    wide = convert(value, "f32") if value.type.element.endswith("f16") else value
    count = math.prod(value.shape[i] for i in _list_axes(value, axis))
    squares = sum(sqr(wide - mean(wide, axis, keepdims=True)), axis, keepdims=keepdims)
    return convert(squares / maximum(count - ddof, 0), value.type.element)


@traced
def std(x: Any, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Any:
    return sqrt(var(x, axis, ddof=ddof, keepdims=keepdims))


@traced
def matmul(a: Any, b: Any) -> Any:
    """`a @ b`."""
    a, b = current().lift(a), current().lift(b)
    element = common_element(a, b)
    if not a.ndim or not b.ndim or a.shape[-1] != b.shape[-min(b.ndim, 2)]:
        raise ValueError(f"the shapes {a.shape} and {b.shape} have no matrix product")
    if element == "i1":
        return matmul(convert(a, "i64"), b) > 0
    a, b, terms = convert(a, element), convert(b, element), a.shape[-1]
    if b.ndim <= 2:
        rows, columns = math.prod(a.shape[:-1]), b.shape[1:]
        op = "mm" if columns else "mv"
        product = current().op(op, [reshape(a, (rows, terms)), b], Type(element, (rows, *columns)))
        return reshape(product, (*a.shape[:-1], *columns))

    batch = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    matrices = [(*(a.shape[-2:-1] or (1,)), terms), b.shape[-2:]]
    stacks = [
        reshape(broadcast_to(x, (*batch, *own)), (math.prod(batch), *own))
        for x, own in zip((a, b), matrices, strict=True)
    ]
    product = current().op("bmm", stacks, Type(element, (math.prod(batch), matrices[0][0], b.shape[-1])))
    return reshape(product, (*batch, *a.shape[-2:-1], b.shape[-1]))


__all__ = ["all", "any", "matmul", "mean", "reduce_max", "reduce_min", "std", "sum", "var"]
