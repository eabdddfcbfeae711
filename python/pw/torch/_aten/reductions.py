"""Sums, extremes, variances and softmax."""

from __future__ import annotations

import math
from typing import Any

import torch

import pw
from pw._tracing import Tracer
from pw._types import is_float
from pw.torch._aten.rules import (
    Rule,
    Rules,
    as_element,
    aten,
    is_on_gpu,
    list_axes,
    require,
    require_one_float_type,
    widen,
)

rules = Rules()


@rules.add(aten.sum.default, aten.sum.dim_IntList)
def _sum(like: Any, x: Tracer, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Any:
    require(like.dtype != torch.int32, "PyTorch's sum goes through int64")
    return pw.sum(as_element(x, like), list_axes(x, dim), keepdims=keepdim)


@rules.add(aten.mean.default, aten.mean.dim)
def _mean(like: Any, x: Tracer, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Any:
    require(like.dtype.is_floating_point, "PyTorch refuses a mean of integers")
    wide = pw.cast(x, "float64" if like.dtype == torch.float64 else "float32")
    return pw.mean(wide, list_axes(x, dim), keepdims=keepdim)


@rules.add(aten.amax.default, aten.max.default)
def _largest(like: Any, x: Tracer, dim: Any = None, keepdim: bool = False) -> Any:
    return pw.reduce_max(x, list_axes(x, dim), keepdims=keepdim)


@rules.add(aten.amin.default, aten.min.default)
def _smallest(like: Any, x: Tracer, dim: Any = None, keepdim: bool = False) -> Any:
    return pw.reduce_min(x, list_axes(x, dim), keepdims=keepdim)


def _locate(find: Rule) -> Rule:
    def rule(like: Any, x: Tracer, dim: int | None = None, keepdim: bool = False) -> Any:
        require(x.element != "i1" or like.dtype == torch.bool, "PyTorch refuses this on bools")
        return find(x, dim if x.ndim else None, keepdims=keepdim)

    return rule


def _test(combine: Rule) -> Rule:
    def rule(like: Any, x: Tracer, dim: Any = None, keepdim: bool = False) -> Any:
        """Unlike other reductions, it takes an empty list for no axis."""
        return combine(x != 0, list_axes(x, dim) if dim is None or dim == 0 or dim else (), keepdims=keepdim)

    return rule


rules.add(aten.argmax.default)(_locate(pw.argmax))
rules.add(aten.argmin.default)(_locate(pw.argmin))
rules.add(aten.max.dim)(lambda *args, **kwargs: (_largest(*args, **kwargs), _locate(pw.argmax)(*args, **kwargs)))
rules.add(aten.min.dim)(lambda *args, **kwargs: (_smallest(*args, **kwargs), _locate(pw.argmin)(*args, **kwargs)))
rules.add(aten.any.default, aten.any.dim, aten.any.dims)(_test(pw.any))
rules.add(aten.all.default, aten.all.dim, aten.all.dims)(_test(pw.all))


@rules.add(aten.cumsum.default)
def _running_sum(like: Any, x: Tracer, dim: int, dtype: Any = None) -> Any:
    require(like.dtype not in (torch.int32, torch.bool), "PyTorch's sum goes through int64")
    return pw.cumsum(as_element(x, like), dim) if x.ndim else x


@rules.add(aten.linalg_vector_norm.default)
def _norm(like: Any, x: Tracer, ord: Any = 2, dim: Any = None, keepdim: bool = False, dtype: Any = None) -> Any:
    require(ord in (1, 2) and like.dtype.is_floating_point, "pw has the norms 1 and 2")
    wide, axes = as_element(x, like), list_axes(x, dim)
    # PyTorch does not square a single element, which might overflow.
    if ord == 1 or all(x.shape[axis] == 1 for axis in axes):
        return pw.sum(abs(wide), axes, keepdims=keepdim)
    return pw.sqrt(pw.sum(pw.sqr(wide), axes, keepdims=keepdim))


def compute_moments(like: Any, x: Tracer, axes: tuple[int, ...]) -> tuple[Any, Any]:
    """The variance and the mean, with the axes kept.

    Elements count from the first, so that equal ones give exactly 0 and themselves, as under PyTorch's method, which
    is Welford's. Where float64 is wider than x, it has the digits to take both sums in one pass. On a GPU a second
    pass over registers costs less than the conversions, and PyTorch's own moments are float32.
    """
    require(x.size, "there is no element")
    wide = widen(x) if is_on_gpu(like) else pw.cast(x, "float64")
    first = wide[tuple(slice(1 if axis in axes else None) for axis in range(x.ndim))]
    offset = pw.mean(wide - first, axes, keepdims=True)
    if x.element == "f64" or is_on_gpu(like):
        variance = pw.mean(pw.sqr(wide - first - offset), axes, keepdims=True)
    else:
        variance = pw.mean(pw.sqr(wide - first), axes, keepdims=True) - pw.sqr(offset)
    # Welford's mean does not outlive an infinity.
    return variance, pw.where(pw.isnan(variance), variance, first + offset)


def _compute_statistics(like: Any, x: Tracer, dim: Any, correction: Any, keepdim: bool) -> list[Any]:
    require_one_float_type(like, x)
    axes = list_axes(x, dim)
    count = math.prod(x.shape[axis] for axis in axes)
    freedom = count - (1 if correction is None else correction)
    require(freedom > 0, "PyTorch warns that there is no degree of freedom")
    variance, mean = compute_moments(like, x, axes)
    statistics = variance * (count / freedom), mean
    return [statistic if keepdim else pw.squeeze(statistic, axes) for statistic in statistics]


@rules.add(aten.var.correction)
def _variance(like: Any, x: Tracer, dim: Any = None, correction: Any = None, keepdim: bool = False) -> Any:
    return _compute_statistics(like, x, dim, correction, keepdim)[0]


@rules.add(aten.std.correction)
def _deviation(like: Any, x: Tracer, dim: Any = None, correction: Any = None, keepdim: bool = False) -> Any:
    return pw.sqrt(_compute_statistics(like, x, dim, correction, keepdim)[0])


@rules.add(aten.var_mean.correction)
def _variance_and_mean(like: Any, x: Tracer, dim: Any = None, correction: Any = None, keepdim: bool = False) -> Any:
    return _compute_statistics(like, x, dim, correction, keepdim)


def _shift(like: Any, x: Tracer, dim: int, half_to_float: bool = False) -> tuple[Any, tuple[int, ...]]:
    """A row of nothing but -inf becomes NaN, as in PyTorch and unlike in pw's own softmax."""
    require(like.dtype.is_floating_point and x.size, "there is no float")
    require(not half_to_float or (is_on_gpu(like) and x.element == "f16"), "PyTorch does not widen this")
    axes, wide = list_axes(x, dim), widen(x)
    return wide - pw.reduce_max(wide, axes, keepdims=True), axes


@rules.add(aten._softmax)
def _softmax(like: Any, x: Tracer, dim: int, half_to_float: bool) -> Any:
    shifted, axes = _shift(like, x, dim, half_to_float)
    weights = pw.exp(shifted)
    return weights / pw.sum(weights, axes, keepdims=True)


@rules.add(aten._safe_softmax.default)
def _safe_softmax(like: Any, x: Tracer, dim: int, dtype: Any = None) -> Any:
    """A row of nothing but -inf becomes 0."""
    require_one_float_type(like, x)
    shifted, axes = _shift(like, x, dim)
    weights, is_masked = pw.exp(shifted), pw.reduce_max(widen(x), axes, keepdims=True) == -math.inf
    return pw.where(is_masked, 0, weights / pw.sum(weights, axes, keepdims=True))


@rules.add(aten._log_softmax)
def _log_softmax(like: Any, x: Tracer, dim: int, half_to_float: bool) -> Any:
    shifted, axes = _shift(like, x, dim, half_to_float)
    return shifted - pw.log(pw.sum(pw.exp(shifted), axes, keepdims=True))


def _widen_alike(gradient: Tracer, y: Tracer) -> tuple[Any, Any]:
    is_alike = is_float(y.element) and (gradient.element, gradient.shape) == (y.element, y.shape)
    require(is_alike, "PyTorch refuses these types or shapes")
    return widen(gradient), widen(y)


@rules.add(aten._softmax_backward_data)
def _softmax_backward(like: Any, gradient: Tracer, y: Tracer, dim: int, input_dtype: Any) -> Any:
    gradient, y = _widen_alike(gradient, y)
    return (gradient - pw.sum(gradient * y, list_axes(y, dim), keepdims=True)) * y


@rules.add(aten._log_softmax_backward_data)
def _log_softmax_backward(like: Any, gradient: Tracer, y: Tracer, dim: int, input_dtype: Any) -> Any:
    gradient, y = _widen_alike(gradient, y)
    return gradient - pw.exp(y) * pw.sum(gradient, list_axes(y, dim), keepdims=True)
