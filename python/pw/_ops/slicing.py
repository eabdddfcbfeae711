"""Slices along one axis: taking them, replacing them, and what is made of them."""

from __future__ import annotations

import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from pw._ops.arithmetic import where
from pw._ops.constructors import broadcast_to, iota
from pw._ops.layout import concat, expand_dims, flip, reshape
from pw._ops.operands import convert, lift
from pw._tracing import Tracer, current, traced
from pw._tracing.shapes import expect_equal, is_at_most, is_list, is_same, larger, smaller, to_size, with_size
from pw._tracing.sizes import expect
from pw._types import Type


class Span(NamedTuple):
    """Every `step`th of `length` elements from `start`, or with a negative step, from the last of them back."""

    axis: int
    start: Any
    length: Any
    step: int = 1

    @property
    def size(self) -> Any:
        return (self.length + abs(self.step) - 1) // abs(self.step)


def _wrap(position: Any, size: Any) -> Any:
    """A negative position counts from the end."""
    if is_at_most(0, position):
        return position
    return position + size if is_at_most(position, -1) else position - size * larger(smaller(position, 0), -1)


def _clip(position: Any, size: Any) -> Any:
    """The compiled program refuses the sizes 0 and 1 where a bound that is left unclipped lies outside them."""
    position = position if is_at_most(0, position) else larger(position, 0)
    return position if is_at_most(position, size) else smaller(position, size)


def find_span(size: Any, axis: int, item: slice) -> Span:
    if any(isinstance(bound, Tracer) for bound in (item.start, item.stop, item.step)):
        raise TypeError(
            "the size of this slice would depend on a traced value; for x[i:i + n] write x[i + pw.arange(n)], or name "
            "the argument in the static_argnums of pw.jit"
        )
    step = 1 if item.step is None else operator.index(item.step)
    if not step:
        raise ValueError("slice step cannot be zero")
    low, high = (item.start, item.stop) if step > 0 else (item.stop, item.start)
    start, stop = (
        end if bound is None else _clip(_wrap(to_size(bound), size) + (step < 0), size)
        for bound, end in ((low, 0), (high, size))
    )
    return Span(axis, start, stop - start if is_at_most(start, stop) else larger(stop - start, 0), step)


def find_element(size: Any, axis: int, position: Any) -> Span:
    if not (expect(position, operator.lt, size) and expect(position, operator.ge, -size)):
        raise IndexError(f"the index {position} is outside axis {axis}, of size {size}")
    return Span(axis, _wrap(position, size), 1)


def take_run(x: Tracer, axis: int, start: Any, length: Any) -> Tracer:
    size, graph = x.shape[axis], current()
    if is_same((start, length), (0, size)):
        return x
    result = Type(x.element, with_size(x.shape, axis, length))
    # A bound at a fixed distance from either end is an attribute, of which the compiler makes more.
    bounds = [
        end if type(end) is int else back if type(back := end - size) is int and back < 0 else None
        for end in (start, start + length)
    ]
    if None in bounds:
        return graph.op("dynamic_slice", [x, graph.index(start), graph.index(length)], result, axis=axis)
    return graph.op("slice", [x], result, axis=axis, start=bounds[0], stop=bounds[1])


def take_span(x: Tracer, span: Span) -> Tracer:
    axis, step = span.axis, abs(span.step)
    run = take_run(x, axis, span.start, span.length)
    run = flip(run, axis) if span.step < 0 else run
    if step == 1 or is_at_most(span.length, 1):
        return run
    return current().op("subsample", [run], Type(x.element, with_size(x.shape, axis, span.size)), axis=axis, step=step)


def repeat_each(x: Tracer, axis: int, count: Any) -> Tracer:
    copies = broadcast_to(expand_dims(x, axis + 1), with_size(x.shape, axis, x.shape[axis], count))
    repeated: Tracer = reshape(copies, with_size(x.shape, axis, x.shape[axis] * count))
    return repeated


def list_positions(x: Tracer, axis: int) -> Tracer:
    """Each position along the axis, in a shape that broadcasts against x."""
    positions: Tracer = iota((x.shape[axis], *[1] * (x.ndim - 1 - axis)))
    return positions


def _join(parts: Sequence[Tracer], axis: int) -> Tracer:
    joined: Tracer = concat([part for part in parts if not is_same(part.shape[axis], 0)] or parts[:1], axis)
    return joined


def put_span(x: Tracer, span: Span, part: Tracer) -> Tracer:
    """x, with `part` where `take_span` reads."""
    axis, step, stop = span.axis, abs(span.step), span.start + span.length
    if step > 1:
        old = take_span(x, span._replace(step=span.step // step))
        spread = take_run(repeat_each(part, axis, step), axis, 0, span.length)
        part = where(list_positions(old, axis) % step == 0, spread, old)
    part = flip(part, axis) if span.step < 0 else part
    return _join([take_run(x, axis, 0, span.start), part, take_run(x, axis, stop, x.shape[axis] - stop)], axis)


def take_slice(x: Tracer, axis: int, start: Any, stop: Any = None, step: int = 1) -> Tracer:
    """Python's `start:stop:step` along an axis."""
    axis = normalize_axis_index(axis, x.ndim)
    return take_span(x, find_span(x.shape[axis], axis, slice(start, stop, step)))


def list_pieces(size: Any, sections: Any, is_even: bool = True) -> list[slice]:
    if is_list(sections):
        cuts = list(sections)
    elif sections <= 0 or (is_even and not expect_equal(size % sections, 0)):
        raise ValueError(f"an axis of size {size} has no {sections} equal parts")
    else:
        cuts = [size // sections * i + (0 if is_even else smaller(size % sections, i)) for i in range(1, sections)]
    return [slice(a, b) for a, b in zip([None, *cuts], [*cuts, None], strict=True)]


@traced
def split(x: Any, sections: Any, axis: int = 0) -> list[Any]:
    """Into that many equal parts, or at those positions."""
    value = lift(x)
    pieces = list_pieces(value.shape[normalize_axis_index(axis, value.ndim)], sections)
    return [take_slice(value, axis, piece.start, piece.stop) for piece in pieces]


def pair_up(given: Any, rank: int, name: str) -> list[tuple[Any, Any]]:
    """One value for each side of each axis, from NumPy's short forms."""

    def stretch(items: Any, count: int) -> list[Any]:
        listed = list(items) if is_list(items) else [items]
        if len(listed) not in (1, count):
            raise ValueError(f"{name} is {given}, which gives no pair for each of {rank} axes")
        return listed * (count // len(listed))

    rows = stretch(given, rank) if is_list(given) and any(map(is_list, given)) else [given] * rank
    return [(before, after) for before, after in (stretch(row, 2) for row in rows)]


def _extend(x: Tracer, axis: int, before: Any, after: Any, mode: str) -> Tracer:
    """Pads one axis with copies of its own elements."""
    size = x.shape[axis]
    if expect_equal(size, 0):
        raise ValueError(f"the empty axis {axis} can only be padded with a constant")
    if mode == "edge" or (mode == "reflect" and not is_at_most(2, size) and size == 1):
        first, last = (take_run(x, axis, end, 1) for end in (0, size - 1))
        return _join([repeat_each(first, axis, before), x, repeat_each(last, axis, after)], axis)
    skip = int(mode == "reflect")
    if not expect(larger(before, after), operator.le, size - skip):
        # The border is wider than the array, so the pattern repeats.
        period = x if mode == "wrap" else _join([x, flip(take_run(x, axis, skip, size - 2 * skip), axis)], axis)
        length = period.shape[axis]
        left, right = -(-int(before) // int(length)), -(-int(size + after) // int(length))
        return take_run(_join([period] * (left + right), axis), axis, left * length - before, before + size + after)
    if mode == "wrap":
        return _join([take_run(x, axis, size - before, before), x, take_run(x, axis, 0, after)], axis)
    head, tail = take_run(x, axis, skip, before), take_run(x, axis, size - skip - after, after)
    return _join([flip(head, axis), x, flip(tail, axis)], axis)


@traced
def pad(x: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Any:
    """As NumPy's, with the modes constant, edge, reflect, symmetric and wrap."""
    if mode not in ("constant", "edge", "reflect", "symmetric", "wrap"):
        raise TypeError(f"pw pads with the modes constant, edge, reflect, symmetric and wrap, but not {mode!r}")
    value = lift(x)
    widths = [(to_size(before), to_size(after)) for before, after in pair_up(pad_width, value.ndim, "pad_width")]
    if any(expect(width, operator.lt, 0) for pair in widths for width in pair):
        raise ValueError(f"pad_width is {pad_width}, but a width cannot be negative")
    is_uniform = not is_list(constant_values) and not np.ndim(constant_values)
    if (
        mode == "constant"
        and is_uniform
        and value.ndim
        and all(type(width) is int for pair in widths for width in pair)
    ):
        low, high = zip(*widths, strict=True)
        padded = Type(value.element, tuple(size + sum(pair) for size, pair in zip(value.shape, widths, strict=True)))
        return current().op("pad", [value, convert(constant_values, value.element)], padded, low=low, high=high)
    fillers = pair_up(constant_values, value.ndim, "constant_values")
    for axis, (width, filler) in enumerate(zip(widths, fillers, strict=True)):
        if mode == "constant":
            before, after = (
                broadcast_to(convert(number, value.element), with_size(value.shape, axis, count))
                for number, count in zip(filler, width, strict=True)
            )
            value = _join([before, value, after], axis)
        elif not is_same(width, (0, 0)):
            value = _extend(value, axis, *width, mode)
    return value


__all__ = ["pad", "split"]
