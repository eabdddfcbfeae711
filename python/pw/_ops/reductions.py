"""Reductions, with NumPy's parameters."""

from __future__ import annotations

import builtins
import math
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from pw._ops.arithmetic import clamp, maximum, where
from pw._ops.layout import list_axes, reshape, squeeze
from pw._ops.operands import convert, lift
from pw._ops.pointwise import eq, exp2, floor, log2, sqr, sqrt, stop_gradient
from pw._tracing import Axes, Tracer, current, traced
from pw._tracing.shapes import larger, with_size
from pw._tracing.sizes import expect
from pw._types import Type, as_float, is_float, to_element, widen_half


def _refuse_empty(x: Tracer, axes: tuple[int, ...], name: str) -> None:
    if builtins.any(expect(x.shape[axis], operator.eq, 0) for axis in axes):
        raise ValueError(f"an empty axis has no {name}")


def _reduce(op: str, x: Tracer, axis: Axes, keepdims: bool) -> Tracer:
    if x.element == "i1":
        return convert(_reduce(op, convert(x, "i32"), axis, keepdims), "i1")
    axes = list_axes(x, axis)
    if op.startswith("reduce_"):
        _refuse_empty(x, axes, op.removeprefix("reduce_"))
    shape = tuple(1 if i in axes else size for i, size in enumerate(x.shape) if keepdims or i not in axes)
    return current().op(op, [x], Type(x.element, shape), axes=axes, keep_dims=bool(keepdims))


def accumulate_in(x: Any, dtype: Any, for_integers: str) -> Tracer:
    value = lift(x)
    usual = value.element if is_float(value.element) else for_integers
    return convert(value, usual if dtype is None else to_element(dtype))


def count_reduced(x: Tracer, axis: Axes) -> Any:
    return math.prod(x.shape[i] for i in list_axes(x, axis))


@traced
def sum(x: Any, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    return _reduce("sum", accumulate_in(x, dtype, "i64"), axis, keepdims)


@traced
def prod(x: Any, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    return _reduce("prod", accumulate_in(x, dtype, "i64"), axis, keepdims)


@traced
def mean(x: Any, axis: Axes = None, dtype: Any = None, *, keepdims: bool = False) -> Any:
    value = accumulate_in(x, dtype, "f64")
    if is_float(value.element):
        return _reduce("mean", value, axis, keepdims)
    return convert(sum(value, axis, dtype, keepdims=keepdims) / count_reduced(value, axis), value.element)


@traced
def reduce_max(x: Any, axis: Axes = None, *, keepdims: bool = False) -> Any:
    """The largest element. Ties share the gradient."""
    return _reduce("reduce_max", lift(x), axis, keepdims)


@traced
def reduce_min(x: Any, axis: Axes = None, *, keepdims: bool = False) -> Any:
    """The smallest element. Ties share the gradient."""
    return _reduce("reduce_min", lift(x), axis, keepdims)


@traced
def any(x: Any, axis: Axes = None, *, keepdims: bool = False) -> Any:
    return sum(convert(x, "i1"), axis, keepdims=keepdims) > 0


@traced
def all(x: Any, axis: Axes = None, *, keepdims: bool = False) -> Any:
    return ~any(~convert(x, "i1"), axis, keepdims=keepdims)


def _find_extreme(op: str, x: Tracer, axis: int | None, keepdims: bool) -> Any:
    if axis is None:
        found = _find_extreme(op, reshape(x, x.size), 0, False)
        return reshape(found, (1,) * x.ndim) if keepdims else found
    axis = normalize_axis_index(axis, x.ndim)
    _refuse_empty(x, (axis,), op)
    numbers = convert(x, "i32") if x.element == "i1" else x
    found = current().op(op, [numbers], Type("i64", with_size(x.shape, axis)), axis=axis)
    return reshape(found, with_size(x.shape, axis, 1)) if keepdims else found


@traced
def argmax(x: Any, axis: int | None = None, *, keepdims: bool = False) -> Any:
    """The position of the first maximum, or of the first NaN."""
    return _find_extreme("argmax", lift(x), axis, keepdims)


@traced
def argmin(x: Any, axis: int | None = None, *, keepdims: bool = False) -> Any:
    """The position of the first minimum, or of the first NaN."""
    return _find_extreme("argmin", lift(x), axis, keepdims)


def widen_for_squares(x: Tracer) -> Tracer:
    """In a type that holds the sum of the squares of any of its values, where there is one."""
    return convert(x, "f32" if x.element == "f16" else "f64")


def take_root(squares: Any) -> Any:
    """The root of a sum of squares. At 0 the whole has a kink, where its gradient is 0, as that of abs is.

    The power 1.5 has that slope too, and no second derivative. A Hessian of 0 would be wrong for the root's square.
    """
    return where(eq(squares, 0), squares**1.5, sqrt(squares))


def _compute_scaled_variance(x: Tracer, scale: Any, axis: Axes, ddof: Any) -> Any:
    """Of x times `scale`. A power of 2 changes no digit, and costs less than a wider type would."""
    squares = sum(sqr((x - mean(x, axis, keepdims=True)) * scale), axis, keepdims=True)
    return squares / maximum(count_reduced(x, axis) - ddof, 0)


@traced
def var(x: Any, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Any:
    wide = convert(value := accumulate_in(x, None, "f64"), widen_half(value.element))
    # So that the sum of the squares is no larger than their mean.
    scale = convert(0.5 ** np.ceil(np.log2(larger(count_reduced(wide, axis), 1)) / 2), wide.element)
    found = convert(_compute_scaled_variance(wide, scale, axis, ddof) / sqr(scale), value.element)
    return found if keepdims else squeeze(found, list_axes(value, axis))


@traced
def std(x: Any, axis: Axes = None, *, ddof: float = 0, keepdims: bool = False) -> Any:
    wide = convert(value := accumulate_in(x, None, "f64"), widen_half(value.element))
    # The result may have any exponent, and its square twice that.
    limit, total = -np.finfo(wide.dtype).minexp, sum(abs(stop_gradient(wide)), axis, keepdims=True)
    scale = exp2(-clamp(floor(log2(total)), -limit, limit))
    found = convert(take_root(_compute_scaled_variance(wide, scale, axis, ddof)) / scale, value.element)
    return found if keepdims else squeeze(found, list_axes(value, axis))


def _as_floats(x: Any) -> Tracer:
    return convert(value := lift(x), as_float(value.element))


@traced
def logsumexp(x: Any, axis: Axes = None, *, keepdims: bool = False) -> Any:
    """log(sum(exp(x))), without overflow. Of nothing but -inf it is -inf, with gradient 0."""
    return _reduce("logsumexp", _as_floats(x), axis, keepdims)


@traced
def softmax(x: Any, axis: Axes = -1) -> Any:
    """exp(x) over its sum. As in JAX, the default is the last axis; None is all of them."""
    return current().op("softmax", [value := _as_floats(x)], value.type, axes=list_axes(value, axis))


@traced
def log_softmax(x: Any, axis: Axes = -1) -> Any:
    """x minus its logsumexp. As in JAX, the default is the last axis; None is all of them."""
    return current().op("log_softmax", [value := _as_floats(x)], value.type, axes=list_axes(value, axis))


__all__ = [
    "all", "any", "argmax", "argmin", "log_softmax", "logsumexp", "mean", "prod", "reduce_max", "reduce_min", "softmax",
    "std", "sum", "var",
]  # fmt: skip
