"""NumPy's functions on sampled curves: differences, integrals, polynomials and filters."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from pw import _ops as ops
from pw._numpy.shaping import flatten
from pw._numpy.table import FUNCTIONS, spelled
from pw._numpy.views import at_least
from pw._ops.layout import list_axes
from pw._ops.operands import common_element, convert, lift
from pw._ops.reductions import accumulate_in
from pw._ops.slicing import list_positions, take_run, take_slice
from pw._tracing import Axes, Tracer
from pw._tracing.shapes import expect_equal, larger, to_size, with_size
from pw._tracing.sizes import expect
from pw._types import is_float, to_element, widen_half

# A longer filter is a loop over its taps, and not a term for each.
MAX_UNROLLED_TAPS = 32


@spelled("diff")
def _diff(a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None) -> Any:
    if n < 0:
        raise ValueError(f"the order of np.diff must be at least 0, but is {n}")
    if not n:
        return a
    axis = normalize_axis_index(axis, (x := lift(a)).ndim)
    parts = [ops.asarray(part) for part in (prepend, x, append) if part is not None]
    x = ops.concat([own if own.ndim else ops.broadcast_to(own, with_size(x.shape, axis, 1)) for own in parts], axis)
    for _ in range(n):
        x = (ops.ne if x.element == "i1" else ops.sub)(take_slice(x, axis, 1), take_slice(x, axis, 0, -1))
    return x


@spelled("ediff1d")
def _diff_flat(ary: Any, to_end: Any = None, to_begin: Any = None) -> Any:
    middle = _diff(flatten(ary))
    return ops.concat([flatten(convert(x, middle.element)) for x in (to_begin, middle, to_end) if x is not None])


def _differentiate(f: Tracer, spacing: Any, edge_order: int) -> Any:
    """Along the last axis. The formulas are those of the parabola through three points."""
    if not expect(f.shape[-1], operator.gt, edge_order):
        raise ValueError(f"np.gradient needs over {edge_order} elements along an axis, but has {f.shape[-1]}")
    is_even = not np.ndim(spacing)
    steps = spacing if is_even else _diff(accumulate_in(spacing, None, "f64"))
    if not is_even and not expect_equal(steps.shape, (f.shape[-1] - 1,)):
        raise ValueError(f"np.gradient needs one coordinate for each of the {f.shape[-1]} elements")
    slopes = _diff(f) / steps
    share: Any = 0.5 if is_even else steps[:-1] / (steps[:-1] + steps[1:])
    bends = _diff(slopes)
    inside = (f[..., 2:] - f[..., :-2]) / (2 * steps) if is_even else slopes[..., :-1] + share * bends
    first, last = slopes[..., :1], slopes[..., -1:]
    if edge_order == 2:
        first = first - (share if is_even else share[0]) * bends[..., :1]
        last = last + (1 - (share if is_even else share[-1])) * bends[..., -1:]
    return ops.concat([first, inside, last], -1)


@spelled("gradient")
def _gradient(f: Any, *spacings: Any, axis: Axes = None, edge_order: int = 1) -> Any:
    axes = list_axes(f := accumulate_in(f, None, "f64"), axis)
    if len(spacings) <= 1 and not any(map(np.ndim, spacings)):
        spacings = (spacings or (1,)) * len(axes)
    if len(spacings) != len(axes) or edge_order not in (1, 2):
        raise TypeError("np.gradient takes one spacing, or one for each axis, and an edge_order of 1 or 2")
    wide = convert(f, widen_half(f.element))
    found = tuple(
        convert(ops.moveaxis(_differentiate(ops.moveaxis(wide, own, -1), spacing, edge_order), -1, own), f.element)
        for own, spacing in zip(axes, spacings, strict=True)
    )
    return found[0] if len(found) == 1 else found


@spelled("trapezoid")
def _trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: int = -1) -> Any:
    y = ops.moveaxis(y, axis, -1)
    if x is not None:
        dx = _diff(x if np.ndim(x) == 1 else ops.moveaxis(x, axis, -1))
    element = common_element(y, dx, 1.0)
    # Halved first, since the sum of two values may overflow where their mean does not.
    halves = convert(y, widen_half(element)) * 0.5
    return convert(ops.sum(convert(dx, halves.element) * (halves[..., 1:] + halves[..., :-1]), -1), element)


@spelled("linspace")
def _linspace(
    start: Any, stop: Any, num: Any = 50, endpoint: bool = True, retstep: bool = False, dtype: Any = None, axis: int = 0
) -> Any:
    if isinstance(num, Tracer):
        raise TypeError("the size of the result of np.linspace would depend on a traced value; make num static")
    element, num = common_element(start, stop, 1.0), to_size(num)
    start, stop = (convert(convert(end, element), widen_half(element)) for end in (start, stop))
    gaps = convert(num - int(endpoint), start.element)
    positions = ops.iota((num, *[1] * max(start.ndim, stop.ndim)), 0, start.dtype)
    # Halves, since the distance may overflow where no point does. That changes no bit of a normal number.
    half_step = (0.5 * stop - 0.5 * start) / ops.maximum(gaps, 1)
    points = ops.where(
        positions == 0, start, ops.where(positions == gaps, stop, 2 * (positions * half_step + 0.5 * start))
    )
    if dtype is not None:
        element = to_element(dtype)
    points = ops.moveaxis(convert(points if is_float(element) else ops.floor(points), element), 0, axis)
    return (points, ops.where(gaps > 0, 2 * half_step, np.nan)) if retstep else points


@spelled("logspace")
def _logspace(
    start: Any, stop: Any, num: Any = 50, endpoint: bool = True, base: Any = 10.0, dtype: Any = None, axis: int = 0
) -> Any:
    return ops.asarray(ops.moveaxis(ops.pow(base, _linspace(start, stop, num, endpoint)), 0, axis), dtype)


@spelled("geomspace")
def _geomspace(start: Any, stop: Any, num: Any = 50, endpoint: bool = True, dtype: Any = None, axis: int = 0) -> Any:
    start, stop = convert(start, "f64"), convert(stop, "f64")
    sign = ops.sign(start)
    points = sign * ops.pow(10.0, _linspace(ops.log10(start * sign), ops.log10(stop * sign), num, endpoint))
    positions = list_positions(points, 0)
    points = ops.where(positions == 0, start, ops.where((positions == num - 1) & endpoint, stop, points))
    return ops.asarray(ops.moveaxis(points, 0, axis), dtype)


@spelled("unwrap")
def _unwrap(p: Any, discont: Any = None, axis: int = -1, *, period: Any = 2 * math.pi) -> Any:
    p = ops.moveaxis(convert(p, common_element(p, period)), axis, -1)
    half, steps = period / 2 if is_float(p.element) else period // 2, ops.stop_gradient(_diff(p))
    wrapped = (steps + half) % period - half
    wrapped = ops.where((wrapped == -half) & (steps > 0) & (2 * half == period), half, wrapped)
    jumps = ops.where(ops.abs(steps) < (period / 2 if discont is None else discont), 0, wrapped - steps)
    return ops.moveaxis(ops.concat([p[..., :1], p[..., 1:] + ops.cumsum(jumps, -1, p.dtype)], -1), -1, axis)


@spelled("polyder")
def _differentiate_polynomial(p: Any, m: int = 1) -> Any:
    for _ in range(m):
        p = p[:-1] * ops.arange(p.size - 1, 0, -1)
    return lift(p)


def _combine_polynomials(combine: Any, a1: Any, a2: Any) -> Any:
    a, b = flatten(a1), flatten(a2)
    return combine(*(ops.pad(x, (larger(a.size, b.size) - x.size, 0)) for x in (a, b)))


@spelled("polyval")
def _polyval(p: Any, x: Any) -> Any:
    p, x = lift(p), ops.asarray(x)
    element = common_element(p, x)
    terms, x = list(convert(p, widen_half(element))), convert(x, widen_half(element))
    # From the first coefficient and not from 0, which would make NaN of an infinite x.
    found = functools.reduce(lambda total, term: total * x + term, terms) if terms else 0
    return convert(found + ops.zeros_like(x), element)


@spelled("vander")
def _vander(x: Any, N: int | None = None, increasing: bool = False) -> Any:
    x = convert(x, common_element(x, np.int64(0)))
    powers = [ops.ones_like(x)]
    for _ in range((len(x) if N is None else N) - 1):
        powers.append(powers[-1] * x)
    return ops.stack(powers if increasing else powers[::-1], -1)[:, : 0 if N == 0 else None]


def _filter(signal: Tracer, taps: Tracer, start: Any, count: Any) -> Any:
    """`count` elements of the full convolution. What lies outside the signal adds 0, even beside an infinite tap."""
    size = signal.size
    if type(taps.size) is not int or taps.size > MAX_UNROLLED_TAPS:
        positions = ops.iota((count, 1)) + start - ops.arange(taps.size)
        terms = ops.take(signal, positions, mode="clip") * taps
        return ops.sum(ops.where((positions >= 0) & (positions < size), terms, 0), 1, signal.dtype)
    shifted = []
    for k, tap in enumerate(taps):
        before, after = larger(k - start, 0), larger(start + count - k - size, 0)
        shifted.append(ops.pad(take_run(signal, 0, start - k + before, count - before - after) * tap, (before, after)))
    return functools.reduce(ops.add, shifted)


def _convolve(a: Any, v: Any, mode: str, is_correlation: bool) -> Any:
    a, v = at_least(1, lift(a)), at_least(1, lift(v))
    if a.ndim != 1 or v.ndim != 1 or expect_equal(a.size * v.size, 0):
        raise ValueError(f"a convolution takes two arrays of one axis that are not empty, not {a.shape} and {v.shape}")
    if mode not in ("full", "same", "valid"):
        raise ValueError(f'the mode must be "full", "same" or "valid", but is {mode!r}')
    element, is_swapped = common_element(a, v), not expect(v.size, operator.le, a.size)
    if is_swapped and mode != "full":
        is_swapped = v.size > a.size
    a, v = (convert(x, widen_half(element)) for x in (a, ops.flip(v) if is_correlation else v))
    a, v = (v, a) if is_swapped else (a, v)
    start, count = {
        "full": (0, a.size + v.size - 1),
        "same": ((v.size - (not (is_swapped and is_correlation))) // 2, a.size),
        "valid": (v.size - 1, a.size - v.size + 1),
    }[mode]
    return convert(_filter(a, v, start, count), element)


FUNCTIONS.update(
    polyadd=functools.partial(_combine_polynomials, ops.add),
    polysub=functools.partial(_combine_polynomials, ops.sub),
    convolve=lambda a, v, mode="full": _convolve(a, v, mode, False),
    correlate=lambda a, v, mode="valid": _convolve(a, v, mode, True),
)
