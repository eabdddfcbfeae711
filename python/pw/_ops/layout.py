"""Functions that move the elements of arrays."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from pw._ops.constructors import Sizes, construct
from pw._ops.operands import common_element, convert, lift
from pw._tracing import Axes, Tracer, current, traced
from pw._tracing.shapes import expect_equal, is_at_most, is_same, to_shape, with_size
from pw._tracing.sizes import expect, hint
from pw._types import Type


def list_axes(x: Tracer, axis: Axes) -> tuple[int, ...]:
    return tuple(range(x.ndim)) if axis is None else normalize_axis_tuple(axis, x.ndim)


@traced
def reshape(x: Any, shape: Sizes) -> Any:
    value, sizes = lift(x), to_shape(shape)
    is_free = [expect(size, operator.eq, -1) for size in sizes]
    known = math.prod(size for size, free in zip(sizes, is_free, strict=True) if not free)
    if is_free.count(True) == 1 and hint(known) > 0:
        sizes = with_size(sizes, is_free.index(True), value.size // known)
    if not expect_equal(math.prod(sizes), value.size) or any(size < 0 for size in hint(sizes)):
        raise ValueError(f"an array of shape {value.shape} cannot be reshaped to {shape}")
    return value if is_same(sizes, value.shape) else construct("reshape", [value], sizes, value.element)


@traced
def expand_dims(x: Any, axis: int | Sequence[int]) -> Any:
    value, added = lift(x), to_shape(axis)
    new, rest = normalize_axis_tuple(added, value.ndim + len(added)), iter(value.shape)
    return reshape(value, [1 if i in new else next(rest) for i in range(value.ndim + len(added))])


@traced
def squeeze(x: Any, axis: Axes = None) -> Any:
    value = lift(x)
    if axis is None:
        axis = [i for i, size in enumerate(value.shape) if not is_at_most(2, size) and size == 1]
    gone = normalize_axis_tuple(to_shape(axis), value.ndim)
    if not all(expect_equal(value.shape[i], 1) for i in gone):
        raise ValueError(f"only an axis of size 1 can be squeezed, but the shape is {value.shape}")
    return reshape(value, [size for i, size in enumerate(value.shape) if i not in gone])


@traced
def transpose(x: Any, axes: Sequence[int] | None = None) -> Any:
    value = lift(x)
    order = tuple(range(value.ndim))[::-1] if axes is None else normalize_axis_tuple(tuple(axes), value.ndim)
    if len(order) != value.ndim:
        raise ValueError(f"the axes {axes} do not name each of the {value.ndim} axes")
    if order == tuple(range(value.ndim)):
        return value
    type = Type(value.element, tuple(value.shape[axis] for axis in order))
    return current().op("transpose", [value], type, permutation=order)


def order_swapped(rank: int, axis1: int, axis2: int) -> list[int]:
    order = list(range(rank))
    a, b = (normalize_axis_index(axis, rank) for axis in (axis1, axis2))
    order[a], order[b] = b, a
    return order


def order_moved(rank: int, source: Axes, destination: Axes) -> list[int]:
    sources, destinations = (normalize_axis_tuple(axes, rank) for axes in (source, destination))
    if len(sources) != len(destinations):
        raise ValueError(f"the axes {source} cannot move to the places {destination}, since their numbers differ")
    order = [axis for axis in range(rank) if axis not in sources]
    for place, axis in sorted(zip(destinations, sources, strict=True)):
        order.insert(place, axis)
    return order


@traced
def swapaxes(x: Any, axis1: int, axis2: int) -> Any:
    return transpose(value := lift(x), order_swapped(value.ndim, axis1, axis2))


@traced
def moveaxis(x: Any, source: Axes, destination: Axes) -> Any:
    return transpose(value := lift(x), order_moved(value.ndim, source, destination))


@traced
def concat(arrays: Sequence[Any], axis: int = 0) -> Any:
    values = [lift(x) for x in arrays]
    if not values:
        raise ValueError("there is nothing to join")
    element, axis = common_element(*values), normalize_axis_index(axis, values[0].ndim)
    others = with_size(values[0].shape, axis)
    if not all(x.ndim == values[0].ndim and expect_equal(with_size(x.shape, axis), others) for x in values):
        raise ValueError(f"the shapes {[x.shape for x in values]} differ on other axes than {axis}")
    if len(values) == 1:
        return convert(values[0], element)
    shape = with_size(values[0].shape, axis, sum(x.shape[axis] for x in values))
    return current().op("concat", [convert(x, element) for x in values], Type(element, shape), axis=axis)


@traced
def stack(arrays: Sequence[Any], axis: int = 0) -> Any:
    return concat([expand_dims(x, axis) for x in arrays], axis)


@traced
def flip(x: Any, axis: Axes = None) -> Any:
    """Reverses the order along these axes, by default all."""
    value = lift(x)
    axes = [i for i in list_axes(value, axis) if not is_at_most(value.shape[i], 1)]
    return current().op("reverse", [value], value.type, axes=axes) if axes else value


def _triangle(op: str, x: Any, diagonal: int) -> Tracer:
    value = lift(x)
    if value.ndim < 2:
        raise ValueError(f"{op} needs at least two axes, but the shape is {value.shape}")
    return current().op(op, [value], value.type, diagonal=operator.index(diagonal))


@traced
def tril(x: Any, k: int = 0) -> Any:
    """Zeros what lies above the diagonal `k` of the last two axes."""
    return _triangle("tril", x, k)


@traced
def triu(x: Any, k: int = 0) -> Any:
    """Zeros what lies below the diagonal `k` of the last two axes."""
    return _triangle("triu", x, k)


__all__ = [
    "concat",
    "expand_dims",
    "flip",
    "moveaxis",
    "reshape",
    "squeeze",
    "stack",
    "swapaxes",
    "transpose",
    "tril",
    "triu",
]
