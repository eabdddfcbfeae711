"""NumPy's functions that find where values fall, and count them."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from pw import _ops as ops
from pw._numpy.checks import expect_whole, fit_index, keep_known, require
from pw._numpy.pointwise import is_infinite
from pw._numpy.shaping import flatten
from pw._numpy.table import FUNCTIONS, spelled
from pw._ops.operands import as_number, common_element, convert, lift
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
    known, side = keep_known(bins), "left" if right else "right"
    if is_same(known.size, 0):
        return ops.zeros_like(x, int)
    is_monotonic = ~np.any(known[1:] < known[:-1]) | ~np.any(known[1:] > known[:-1])
    bins = require(is_monotonic, lift(known), ValueError("the bins of np.digitize must rise or fall"))
    falls = bins[-1] < bins[0]
    found = _search(ops.where(falls, bins[::-1], bins), x, side)
    return ops.where(falls, bins.size - found, found)


@spelled("interp")
def _interpolate(x: Any, xp: Any, fp: Any, left: Any = None, right: Any = None, period: Any = None) -> Any:
    if period is not None:
        if isinstance(xp, Tracer) or isinstance(period, Tracer):
            raise TypeError("with a period, np.interp sorts xp, so pw needs both to be known; extend the table instead")
        if not (period := abs(period)):
            raise ValueError("the period of np.interp must not be 0")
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
    # Beside an infinite point the curve is level.
    weight = ops.where(
        is_infinite(x0) | is_infinite(x1), convert((x == x1) | ((x0 < x) & is_infinite(x0)), "f64"), weight
    )
    endless = ops.where(weight == 0, f0, ops.where(weight == 1, f1, f0 + f1))
    inside = ops.where(ops.isfinite(f0) & ops.isfinite(f1), ops.lerp(f0, f1, weight), endless)
    outside = ops.where(x < xp[0], fp[0] if left is None else left, fp[-1] if right is None else right)
    found = ops.where((x < xp[0]) | (x > xp[-1]), outside, inside)
    return ops.where(ops.isnan(x) & (xp.size > 1), x, found)


@spelled("isin")
def _is_in(
    element: Any, test_elements: Any, assume_unique: bool = False, invert: bool = False, *, kind: str | None = None
) -> Any:
    found = ops.any(ops.expand_dims(ops.asarray(element), -1) == flatten(ops.asarray(test_elements)), -1)
    return ~found if invert else found


@spelled("unravel_index")
def _unravel(indices: Any, shape: Any, order: str = "C") -> tuple[Any, ...]:
    if order == "F":
        return _unravel(indices, to_shape(shape)[::-1])[::-1]
    flat = fit_index(indices, math.prod(sizes := to_shape(shape)))
    return tuple(flat // math.prod(sizes[axis + 1 :]) % size for axis, size in enumerate(sizes))


@spelled("ravel_multi_index")
def _ravel(multi_index: Any, dims: Any, mode: Any = "raise", order: str = "C") -> Any:
    sizes, flat = to_shape(dims), 0
    axes = list(zip(multi_index, sizes, [mode] * len(sizes) if isinstance(mode, str) else mode, strict=True))
    for index, size, own in axes[:: -1 if order == "F" else 1]:
        flat = flat * size + fit_index(index, size, own)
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
    expect_whole(x, "the values of np.bincount")
    if np.ndim(x) != 1:
        raise ValueError(f"np.bincount takes an array of one axis, but the shape is {np.shape(x)}")
    amounts = ops.ones_like(x, int) if weights is None or is_same(np.size(x), 0) else convert(weights, "f64")
    return ops.segment_sum(amounts, lift(x), minlength, mode="raise")


def _cut_range(x: Tracer, count: Any, ends: Any) -> Any:
    if count < 1:
        raise ValueError(f"np.histogram needs at least one bin, but has {count}")
    if ends is None:
        ends = (0, 1) if is_same(x.size, 0) else (ops.reduce_min(x), ops.reduce_max(x))
    # The edges are found in the type of the ends, and then rounded. That decides the bin of a value on an edge.
    low, high = (convert(end, common_element(*ends, 1.0)) for end in ends)
    margin = convert(low == high, low.element) * 0.5
    edges = convert(FUNCTIONS["linspace"](low - margin, high + margin, count + 1), common_element(x, *ends, 1.0))
    error = ValueError("the range of np.histogram must be finite and rise, by enough to tell its bins apart")
    first, last = map(keep_known, ends)
    edges = require(np.isfinite(first) & np.isfinite(last) & (first <= last), edges, error)
    return require(ops.all(edges[:-1] < edges[1:]), edges, error)


@spelled("histogram")
def _histogram(a: Any, bins: Any = 10, range: Any = None, density: bool | None = None, weights: Any = None) -> Any:
    x = flatten(a)
    if isinstance(bins, str) or (isinstance(bins, Tracer) and not bins.ndim):
        raise TypeError("the size of the result of np.histogram would depend on the data; give a number or the edges")
    as_number(common_element(0 if weights is None else weights))
    if weights is not None and not expect_equal(lift(weights).shape, lift(a).shape):
        raise ValueError(f"the weights of np.histogram must have the shape {lift(a).shape} of the values")
    if np.ndim(bins):
        known = keep_known(bins)
        edges = require(~np.any(known[1:] < known[:-1]), lift(known), ValueError("the edges of np.histogram must rise"))
    else:
        edges = _cut_range(x, bins, range)
    ids = _search(edges, x, "right") - 1 - convert(x == edges[-1], "i64")
    counts = ops.segment_sum(ops.ones_like(x, int) if weights is None else flatten(weights), ids, edges.size - 1)
    return counts / convert(edges[1:] - edges[:-1], "f64") / ops.sum(counts) if density else counts, edges
