"""NumPy's functions on sampled curves: differences, integrals, polynomials and filters."""

from __future__ import annotations

import functools
import math
import operator
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from pw import _ops as ops
from pw._numpy.casting import expect_castable
from pw._numpy.checks import keep_known, require
from pw._numpy.shaping import flatten
from pw._numpy.table import FUNCTIONS, spelled
from pw._numpy.views import at_least
from pw._ops.layout import list_axes
from pw._ops.operands import as_number, common_element, convert, lift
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
    flat = flatten(ary)
    middle = flat[1:] - flat[:-1]
    for end in (end for end in (to_begin, to_end) if end is not None):
        expect_castable(common_element(end), middle.element, "same_kind")
    return ops.concat([flatten(convert(x, middle.element)) for x in (to_begin, middle, to_end) if x is not None])


def _differentiate(f: Tracer, spacing: Any, edge_order: int) -> Any:
    """Along the last axis. The formulas are those of the parabola through three points."""
    if not expect(f.shape[-1], operator.gt, edge_order):
        raise ValueError(f"np.gradient needs over {edge_order} elements along an axis, but has {f.shape[-1]}")
    if not np.ndim(spacing):
        return _differentiate_evenly(f, spacing, edge_order)
    places = keep_known(spacing)
    if not expect_equal(places.shape, f.shape[-1:]):
        raise ValueError(f"np.gradient needs one coordinate for each of the {f.shape[-1]} elements")
    steps = np.diff(places if is_float(common_element(places)) else places.astype(float))
    if isinstance(steps, np.ndarray) and (steps == steps[0]).all():
        return _differentiate_evenly(f, steps[0], edge_order)
    slopes, share = _diff(f) / steps, steps[:-1] / (steps[:-1] + steps[1:])
    before, after = steps[:-1], steps[1:]
    weights = -(1 - share) / before, (after - before) / before / after, share / after
    inside = weights[0] * f[..., :-2] + weights[1] * f[..., 1:-1] + weights[2] * f[..., 2:]
    return _add_edges(inside, slopes, (share[:1], share[-1:]), edge_order)


def _differentiate_evenly(f: Tracer, step: Any, edge_order: int) -> Any:
    return _add_edges((f[..., 2:] - f[..., :-2]) / (2 * step), _diff(f) / step, (0.5, 0.5), edge_order)


def _add_edges(inside: Tracer, slopes: Tracer, shares: tuple[Any, Any], edge_order: int) -> Any:
    """`shares` say, for the three points at each end, how much of their span the first step is."""
    first, last = slopes[..., :1], slopes[..., -1:]
    if edge_order == 2:
        first = (1 + shares[0]) * first - shares[0] * slopes[..., 1:2]
        last = (2 - shares[1]) * last - (1 - shares[1]) * slopes[..., -2:-1]
    return ops.concat([first, inside, last], -1)


@spelled("gradient")
def _gradient(f: Any, *spacings: Any, axis: Axes = None, edge_order: int = 1) -> Any:
    as_number(common_element(f))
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
    as_number((y := lift(y)).element)
    if x is not None and np.ndim(x) == 1:
        dx = ops.expand_dims(_diff(x), list(range(1, y.ndim - normalize_axis_index(axis, y.ndim))))
    elif x is not None:
        dx = _diff(x, axis=axis)
    element = common_element(y, dx, 1.0)
    # Halved first, since the sum of two values may overflow where their mean does not.
    halves = convert(y, widen_half(element)) * 0.5
    means = take_slice(halves, axis, 1) + take_slice(halves, axis, 0, -1)
    return convert(ops.sum(convert(dx, halves.element) * means, axis), element)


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
    points = ops.where((positions == 0) & ops.isfinite(half_step), start, 2 * (positions * half_step + 0.5 * start))
    points = convert(ops.where((positions == gaps) & (gaps > 0), stop, points), element)
    wanted = element if dtype is None else to_element(dtype)
    points = ops.moveaxis(convert(ops.floor(points) if wanted in ("i32", "i64") else points, wanted), 0, axis)
    if not retstep:
        return points
    return points, convert(2 * half_step, element) if num > int(endpoint) else math.nan


@spelled("logspace")
def _logspace(
    start: Any, stop: Any, num: Any = 50, endpoint: bool = True, base: Any = 10.0, dtype: Any = None, axis: int = 0
) -> Any:
    if not np.ndim(base):
        return ops.asarray(ops.pow(base, _linspace(start, stop, num, endpoint, axis=axis)), dtype)
    rank = max(map(np.ndim, (start, stop, base)))
    start, stop, base = (ops.expand_dims(ops.asarray(x), list(range(rank - np.ndim(x)))) for x in (start, stop, base))
    return ops.asarray(ops.moveaxis(ops.pow(base, _linspace(start, stop, num, endpoint)), 0, axis), dtype)


@spelled("geomspace")
def _geomspace(start: Any, stop: Any, num: Any = 50, endpoint: bool = True, dtype: Any = None, axis: int = 0) -> Any:
    error = ValueError("a geometric sequence cannot start or end at 0")
    start, stop = (require(keep_known(end) != 0, convert(end, "f64"), error) for end in (start, stop))
    sign = FUNCTIONS["sign"](ops.stop_gradient(start))
    start, stop = start * sign, stop * sign
    points = ops.pow(10.0, _linspace(ops.log10(start), ops.log10(stop), num, endpoint))
    positions = list_positions(points, 0)
    points = ops.where(positions == 0, start, ops.where((positions == num - 1) & endpoint, stop, points))
    return ops.asarray(ops.moveaxis(sign * points, 0, axis), dtype)


@spelled("unwrap")
def _unwrap(p: Any, discont: Any = None, axis: int = -1, *, period: Any = 2 * math.pi) -> Any:
    as_number(common_element(p))
    p = ops.moveaxis(convert(p, common_element(p, period)), axis, -1)
    half, steps = period / 2 if is_float(p.element) else period // 2, ops.stop_gradient(_diff(p))
    wrapped = (steps + half) % period - half
    wrapped = ops.where((wrapped == -half) & (steps > 0) & (2 * half == period), half, wrapped)
    jumps = ops.where(ops.abs(steps) < (period / 2 if discont is None else discont), 0, wrapped - steps)
    return ops.moveaxis(ops.concat([p[..., :1], p[..., 1:] + ops.cumsum(jumps, -1, p.dtype)], -1), -1, axis)


@spelled("polyder")
def _differentiate_polynomial(p: Any, m: int = 1) -> Any:
    if m < 0:
        raise ValueError(f"the order of np.polyder must be at least 0, but is {m}")
    for _ in range(m):
        p = p[:-1] * ops.arange(p.size - 1, 0, -1)
    return lift(p)


def _combine_polynomials(combine: Any, a1: Any, a2: Any) -> Any:
    a, b = (at_least(1, ops.asarray(x)) for x in (a1, a2))
    widths = [[(larger(a.shape[0], b.shape[0]) - x.shape[0], 0), *[(0, 0)] * (x.ndim - 1)] for x in (a, b)]
    return combine(*map(ops.pad, (a, b), widths))


@spelled("polyval")
def _polyval(p: Any, x: Any) -> Any:
    p, x = lift(p), ops.asarray(x)
    element = common_element(p, x)
    terms, x = list(convert(p, widen_half(element))), convert(x, widen_half(element))
    return convert(functools.reduce(lambda total, term: total * x + term, terms, ops.zeros_like(x)), element)


@spelled("vander")
def _vander(x: Any, N: int | None = None, increasing: bool = False) -> Any:
    x = convert(x, common_element(x, np.int64(0)))
    if x.ndim != 1:
        raise ValueError(f"np.vander takes an array of one axis, but the shape is {x.shape}")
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
    a, v = (at_least(int(not is_correlation), ops.asarray(x)) for x in (a, v))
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
