"""NumPy's functions that find where values fall, and count them."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from pw import _ops as ops
from pw._numpy.pointwise import is_infinite
from pw._numpy.shaping import flatten
from pw._numpy.table import FUNCTIONS, spelled
from pw._ops.operands import common_element, convert, lift
from pw._tracing import Tracer
from pw._tracing.shapes import expect_equal, is_same, to_shape
from pw._tracing.sizes import hint


def _precedes(a: Any, b: Any) -> Any:
    """In NumPy's order, where NaN is last."""
    return (a < b) | (ops.isnan(b) & ~ops.isnan(a))


@spelled("searchsorted")
def _search(a: Any, v: Any, side: str = "left", sorter: Any = None) -> Any:
    """By halving, with one step for each bit of the position."""
    element = common_element(ops.asarray(a), ops.asarray(v))
    table, values = convert(a if sorter is None else ops.take(a, sorter), element), convert(v, element)
    if table.ndim != 1 or side not in ("left", "right"):
        raise ValueError('np.searchsorted takes a sorted array of one axis, and the side "left" or "right"')
    steps, found = hint(table.size).bit_length(), ops.zeros(values.shape, int)
    # With a symbolic size, the comparison keeps a longer array from sharing this trace.
    while table.size >= 2**steps:
        steps += 1
    for step in reversed(range(steps)):
        ahead = found + 2**step
        passed = ops.take(table, ahead - 1, mode="clip")
        is_beyond = _precedes(passed, values) if side == "left" else ~_precedes(values, passed)
        found = ops.where(is_beyond & (ahead <= table.size), ahead, found)
    return found


@spelled("digitize")
def _digitize(x: Any, bins: Any, right: bool = False) -> Any:
    bins, side = lift(bins), "left" if right else "right"
    falls = bins[-1] < bins[0]
    found = _search(ops.where(falls, bins[::-1], bins), x, side)
    return ops.where(falls, bins.size - found, found)


@spelled("interp")
def _interpolate(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None) -> Any:
    if period is not None:
        if isinstance(xp, Tracer) or isinstance(period, Tracer):
            raise TypeError("with a period, np.interp sorts xp, so pw needs both to be known; extend the table instead")
        period = abs(period)
        order = np.argsort(places := np.asarray(xp) % period)
        order = np.concatenate([order[-1:], order, order[:1]])
        turns = np.pad(np.zeros(len(places)), 1, constant_values=(-period, period))
        return _interpolate(convert(x, "f64") % period, places[order] + turns, ops.take(fp, order))
    x, xp, fp = (convert(value, "f64") for value in (x, xp, fp))
    if xp.ndim != 1 or not expect_equal(xp.shape, fp.shape) or is_same(xp.size, 0):
        raise ValueError(f"np.interp needs xp and fp of one length that is not 0, not {xp.shape} and {fp.shape}")
    below = ops.clamp(ops.clamp(_search(xp, x, "right") - 1, None, xp.size - 2), 0)
    (x0, x1), (f0, f1) = ([ops.take(table, i, mode="clip") for i in (below, below + 1)] for table in (xp, fp))
    # Halves, since the distance may overflow.
    weight = ops.where(x0 == x1, 1, (0.5 * x - 0.5 * x0) / (0.5 * x1 - 0.5 * x0))
    endless = ops.where(weight == 0, f0, ops.where(weight == 1, f1, f0 + f1))
    inside = ops.where(is_infinite(f0) | is_infinite(f1), endless, ops.lerp(f0, f1, weight))
    outside = ops.where(x < xp[0], fp[0] if left is None else left, fp[-1] if right is None else right)
    return ops.where((x < xp[0]) | (x > xp[-1]), outside, inside)


@spelled("isin")
def _is_in(element: Any, test_elements: Any, assume_unique: bool = False, invert: bool = False) -> Any:
    found = ops.any(ops.expand_dims(element, -1) == flatten(test_elements), -1)
    return ~found if invert else found


def _check_range(index: Any, size: Any) -> Any:
    """The index itself, by way of a gather that refuses it if it is negative or too large."""
    index = convert(index, "i64")
    return ops.take(ops.arange(size), ops.where(index < 0, index - size, index))


@spelled("unravel_index")
def _unravel(indices: Any, shape: Any, order: str = "C") -> tuple[Any, ...]:
    if order == "F":
        return _unravel(indices, to_shape(shape)[::-1])[::-1]
    flat = _check_range(indices, math.prod(sizes := to_shape(shape)))
    return tuple(flat // math.prod(sizes[axis + 1 :]) % size for axis, size in enumerate(sizes))


@spelled("ravel_multi_index")
def _ravel(multi_index: Any, dims: Any, mode: str = "raise", order: str = "C") -> Any:
    fits: dict[str, Any] = {"raise": _check_range, "wrap": ops.remainder, "clip": lambda i, n: ops.clamp(i, 0, n - 1)}
    pairs, flat = list(zip(multi_index, to_shape(dims), strict=True)), 0
    for index, size in pairs[:: -1 if order == "F" else 1]:
        flat = flat * size + fits[mode](convert(index, "i64"), size)
    return flat


@spelled("bincount")
def _count_bins(x: Any, weights: Any = None, minlength: Any = 0) -> Any:
    if not isinstance(x, Tracer):
        minlength = len(np.bincount(x, minlength=minlength))
    elif isinstance(minlength, Tracer) or is_same(minlength, 0):
        raise TypeError(
            "the size of the result of np.bincount would depend on the data; give the number of bins as minlength=, "
            "which no value may then reach"
        )
    amounts = ops.ones_like(x, int) if weights is None else convert(weights, "f64")
    return ops.segment_sum(amounts, lift(x), minlength, mode="raise")


@spelled("histogram")
def _histogram(a: Any, bins: Any = 10, range: Any = None, density: bool | None = None, weights: Any = None) -> Any:
    x = flatten(a)
    if isinstance(bins, str) or (isinstance(bins, Tracer) and not bins.ndim):
        raise TypeError("the size of the result of np.histogram would depend on the data; give a number or the edges")
    if np.ndim(bins):
        edges = lift(bins)
    else:
        low, high = (ops.reduce_min(x), ops.reduce_max(x)) if range is None else range
        element = common_element(x, 1.0)
        low, high = convert(low, element), convert(high, element)
        margin = convert(low == high, element) * 0.5
        edges = FUNCTIONS["linspace"](low - margin, high + margin, bins + 1)
    ids = _search(edges, x, "right") - 1 - convert(x == edges[-1], "i64")
    counts = ops.segment_sum(ops.ones_like(x, int) if weights is None else flatten(weights), ids, edges.size - 1)
    return counts / convert(edges[1:] - edges[:-1], "f64") / ops.sum(counts) if density else counts, edges
