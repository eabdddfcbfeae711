"""NumPy's reductions and statistics."""

from __future__ import annotations

import functools
import inspect
import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from pw import _ops as ops
from pw._numpy.checks import expect_bools, keep_known, require
from pw._numpy.pointwise import truth
from pw._numpy.table import FUNCTIONS, spelled
from pw._numpy.views import at_least
from pw._ops.layout import list_axes
from pw._ops.operands import common_element, convert, lift
from pw._ops.reductions import accumulate_in, count_reduced, take_root, widen_for_squares
from pw._ops.updating import get_extreme
from pw._tracing import Axes, Tracer
from pw._tracing.shapes import expect_equal, is_same, with_size
from pw._types import is_float, to_element, widen_half


def mask(x: Tracer, where: Any, filler: Any) -> Any:
    expect_bools(where, "the elements of where=")
    return x if where is True else ops.where(ops.broadcast_to(where, x.shape), x, convert(filler, x.element))


def _read_initial(initial: Any, element: str) -> Tracer:
    if (value := convert(initial, element)).ndim:
        raise ValueError(f"initial= must be one number, but has the shape {value.shape}")
    return value


def _define_total(reduce: Callable[..., Any], combine: Callable[[Any, Any], Any], unit: int) -> Callable[..., Any]:
    def total(
        a: Any, axis: Axes = None, dtype: Any = None, out: None = None, keepdims: bool = False, initial: Any = None,
        where: Any = True,
    ) -> Any:  # fmt: skip
        result = reduce(mask(lift(a), where, unit), axis, dtype, keepdims=keepdims)
        return result if initial is None else combine(result, _read_initial(initial, result.element))

    return total


def _define_extreme(is_greatest: bool) -> Callable[..., Any]:
    reduce, combine = (ops.reduce_max, ops.maximum) if is_greatest else (ops.reduce_min, ops.minimum)

    def extreme(
        a: Any, axis: Axes = None, out: None = None, keepdims: bool = False, initial: Any = None, where: Any = True
    ) -> Any:
        x = lift(a)
        if initial is None:
            if where is not True:
                raise ValueError("an extreme with where= needs initial=, for the case that no element is chosen")
            return reduce(x, axis, keepdims=keepdims)
        worst = get_extreme(x.element, not is_greatest)
        x = mask(x, where, worst)
        if any(is_same(x.shape[i], 0) for i in list_axes(x, axis)):
            return ops.full_like(ops.sum(x, axis, x.dtype, keepdims=keepdims), initial)
        return combine(reduce(x, axis, keepdims=keepdims), _read_initial(initial, x.element))

    return extreme


total, _product = _define_total(ops.sum, ops.add, 0), _define_total(ops.prod, ops.mul, 1)
greatest, least = _define_extreme(True), _define_extreme(False)


def _count(x: Tracer, where: Any, axis: Axes, keepdims: bool) -> Any:
    return convert(ops.sum(truth(ops.broadcast_to(where, x.shape)), axis, keepdims=keepdims), x.element)


@spelled("mean")
def _mean(
    a: Any, axis: Axes = None, dtype: Any = None, out: None = None, keepdims: bool = False, *, where: Any = True
) -> Any:
    if where is True:
        return ops.mean(a, axis, dtype, keepdims=keepdims)
    x = accumulate_in(a, dtype, "f64")
    wide = convert(x, widen_half(x.element))
    return convert(total(wide, axis, keepdims=keepdims, where=where) / _count(wide, where, axis, keepdims), x.element)


def _define_spread(whole: Callable[..., Any], finish: Callable[[Any], Any], skips_nan: bool) -> Callable[..., Any]:
    def spread(
        a: Any, axis: Axes = None, dtype: Any = None, out: None = None, ddof: Any = 0, keepdims: bool = False, *,
        where: Any = True, mean: Any = None, correction: Any = None,
    ) -> Any:  # fmt: skip
        if correction is not None and not is_same(ddof, 0):
            raise ValueError("ddof= and correction= mean the same, so give only one")
        if dtype is not None and not is_float(to_element(dtype)):
            raise TypeError("pw takes a variance only in floats; convert the result with astype")
        x, ddof = accumulate_in(a, dtype, "f64"), ddof if correction is None else correction
        if has_gaps := skips_nan and is_float(common_element(a)):
            where = ~ops.isnan(x) & truth(where)
        if where is True and mean is None:
            return whole(x, axis, ddof=ddof, keepdims=keepdims)
        wide = widen_for_squares(x)
        centre = _mean(wide, axis, keepdims=True, where=where) if mean is None else convert(mean, wide.element)
        squares = total(ops.sqr(wide - centre), axis, keepdims=keepdims, where=where)
        freedom = _count(wide, where, axis, keepdims) - convert(ddof, wide.element)
        found = finish(squares / ops.where(freedom > 0, freedom, math.nan if has_gaps else 0))
        return convert(found, x.element)

    return spread


def _skip_nan(reduce: Callable[..., Any]) -> Callable[..., Any]:
    @functools.wraps(reduce)
    def skipping(a: Any, *args: Any, **kwargs: Any) -> Any:
        given = inspect.signature(reduce).bind(x := lift(a), *args, **kwargs).arguments
        return reduce(**given | {"where": ~ops.isnan(x) & truth(given.get("where", True))})

    return skipping


def _replace_nan(function: Callable[..., Any], filler: float) -> Callable[..., Any]:
    @functools.wraps(function)
    def replacing(a: Any, *args: Any, **kwargs: Any) -> Any:
        x = lift(a)
        return function(ops.where(ops.isnan(x), filler, x) if is_float(x.element) else x, *args, **kwargs)

    return replacing


def _locate_extreme_number(
    locate: Callable[..., Any],
    filler: float,
    a: Any,
    axis: int | None = None,
    out: None = None,
    *,
    keepdims: bool = False,
) -> Any:
    found = _replace_nan(locate, filler)(a, axis, keepdims=keepdims)
    if not is_float(common_element(a)):
        return found
    return require(ops.any(~ops.isnan(a), axis, keepdims=keepdims), found, ValueError("a slice holds only NaN"))


def _find_extreme_number(
    reduce: Callable[..., Any], filler: float, a: Any, axis: Axes = None, out: None = None, keepdims: bool = False,
    initial: Any = None, where: Any = True,
) -> Any:  # fmt: skip
    if not is_float((x := lift(a)).element):
        return reduce(x, axis, None, keepdims, initial, where)
    has_none = ops.all(mask(ops.isnan(x), where, True), axis, keepdims=keepdims)
    if initial is not None:
        start = convert(initial, x.element)
        has_none, initial = has_none & ops.isnan(start), ops.where(ops.isnan(start), filler, start)
    return ops.where(has_none, math.nan, _replace_nan(reduce, filler)(x, axis, None, keepdims, initial, where))


@spelled("average")
def _average(a: Any, axis: Axes = None, weights: Any = None, returned: bool = False, *, keepdims: bool = False) -> Any:
    x = lift(a)
    if weights is None:
        mean = ops.mean(x, axis, keepdims=keepdims)
        return (mean, ops.full_like(mean, count_reduced(x, axis))) if returned else mean
    weights, axes = lift(weights), list_axes(x, axis)
    if weights.ndim != x.ndim and axis is not None and expect_equal(weights.shape, tuple(x.shape[i] for i in axes)):
        others = [i for i in range(x.ndim) if i not in axes]
        weights = ops.expand_dims(ops.transpose(weights, np.argsort(axes).tolist()), others)
    elif not expect_equal(weights.shape, x.shape):
        raise ValueError(f"weights of shape {weights.shape} fit neither the shape {x.shape} nor its axis {axis}")
    element = common_element(x if is_float(x.element) else convert(x, "f64"), weights)
    x, weights = (convert(value, widen_half(element)) for value in (x, weights))
    weight = ops.sum(weights, axis, keepdims=keepdims)
    weight = require(weight != 0, weight, ZeroDivisionError("the weights add up to 0"))
    mean = convert(ops.sum(x * weights, axis, keepdims=keepdims) / weight, element)
    return (mean, ops.full_like(mean, weight)) if returned else mean


def _define_cumulative(run: Callable[..., Any], unit: int) -> Callable[..., Any]:
    def cumulative(x: Any, *, axis: int | None = None, dtype: Any = None, include_initial: bool = False) -> Any:
        if axis is None and np.ndim(x) > 1:
            raise ValueError("an array of several axes needs axis=")
        found = run(x, axis, dtype)
        axis = normalize_axis_index(axis or 0, found.ndim)
        first = ops.full(with_size(found.shape, axis, 1), unit, found.dtype)
        return ops.concat([first, found], axis) if include_initial else found

    return cumulative


def _read_weights(weights: Any, x: Tracer, are_counts: bool) -> Any:
    known = keep_known(weights)
    if not expect_equal(known.shape, x.shape[1:]):
        raise ValueError(f"np.cov needs one weight for each of {x.shape[1]} observations, not the shape {known.shape}")
    is_valid = ~(known < 0) & (known == np.floor(known) if are_counts else True)
    return require(
        is_valid, convert(known, x.element), ValueError("weights cannot be negative, nor fweights fractional")
    )


@spelled("cov")
def _covariance(
    m: Any, y: Any = None, rowvar: bool = True, bias: bool = False, ddof: int | None = None, fweights: Any = None,
    aweights: Any = None, *, dtype: Any = None,
) -> Any:  # fmt: skip
    parts = [ops.cast(x, float if dtype is None else dtype) for x in (m, y) if x is not None]
    if any(x.ndim > 2 for x in parts):
        raise ValueError("np.cov takes arrays of at most two axes")
    if ddof is not None and ddof != int(ddof):
        raise ValueError(f"the ddof of np.cov must be whole, but is {ddof}")
    first, *others = (at_least(2, x) for x in parts)
    if not rowvar:
        # NumPy transposes a single row of m, but not one of y.
        first, others = first.T if parts[0].ndim > 1 else first, [x if x.shape[0] == 1 else x.T for x in others]
    if is_same(first.shape[0], 0):
        return ops.zeros((0, 0))
    x, ddof = ops.concat([first, *others]), int(not bias) if ddof is None else ddof
    given = [_read_weights(own, x, own is fweights) for own in (fweights, aweights) if own is not None]
    weights = functools.reduce(ops.mul, given) if given else None
    centre, count = _average(x, 1, weights, True, keepdims=True)
    count, centred = count[0, 0], x - centre
    lost = ddof if aweights is None else ddof * ops.sum(weights * given[-1]) / count
    found = centred @ (centred if weights is None else centred * weights).T / ops.maximum(count - lost, 0)
    return ops.squeeze(found)


@spelled("corrcoef")
def _correlation(x: Any, y: Any = None, rowvar: bool = True, *, dtype: Any = None) -> Any:
    covariance = _covariance(x, y, rowvar, dtype=dtype)
    if not covariance.ndim:
        return covariance / covariance
    deviation = ops.sqrt(covariance.diagonal())
    found = covariance / deviation[:, None] / deviation
    # Only rounding takes it past 1, which must not stop the gradient.
    return found + ops.stop_gradient(ops.clamp(found, -1, 1) - found)


def _define_truth(reduce: Callable[..., Any], unit: bool) -> Callable[..., Any]:
    def function(a: Any, axis: Axes = None, out: None = None, keepdims: bool = False, *, where: Any = True) -> Any:
        return reduce(mask(truth(a), where, unit), axis, keepdims=keepdims)

    return function


FUNCTIONS.update(
    sum=total,
    prod=_product,
    max=greatest,
    amax=greatest,
    min=least,
    amin=least,
    any=_define_truth(ops.any, False),
    all=_define_truth(ops.all, True),
    var=_define_spread(ops.var, lift, False),
    std=_define_spread(ops.std, take_root, False),
    nanvar=_define_spread(ops.var, lift, True),
    nanstd=_define_spread(ops.std, take_root, True),
    nanargmax=functools.partial(_locate_extreme_number, ops.argmax, -math.inf),
    nanargmin=functools.partial(_locate_extreme_number, ops.argmin, math.inf),
    argmax=lambda a, axis=None, out=None, *, keepdims=False: ops.argmax(a, axis, keepdims=keepdims),
    argmin=lambda a, axis=None, out=None, *, keepdims=False: ops.argmin(a, axis, keepdims=keepdims),
    cumsum=lambda a, axis=None, dtype=None, out=None: ops.cumsum(a, axis, dtype),
    cumprod=lambda a, axis=None, dtype=None, out=None: ops.cumprod(a, axis, dtype),
    cumulative_sum=_define_cumulative(ops.cumsum, 0),
    cumulative_prod=_define_cumulative(ops.cumprod, 1),
    ptp=lambda a, axis=None, out=None, keepdims=False: greatest(a, axis, out, keepdims) - least(a, axis, out, keepdims),
    count_nonzero=lambda a, axis=None, *, keepdims=False: ops.sum(truth(a), axis, keepdims=keepdims),
    nanmax=functools.partial(_find_extreme_number, greatest, -math.inf),
    nanmin=functools.partial(_find_extreme_number, least, math.inf),
)
FUNCTIONS.update({f"nan{name}": _skip_nan(FUNCTIONS[name]) for name in ("sum", "prod", "mean")})
FUNCTIONS.update(nancumsum=_replace_nan(FUNCTIONS["cumsum"], 0), nancumprod=_replace_nan(FUNCTIONS["cumprod"], 1))
