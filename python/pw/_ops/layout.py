"""Functions that make arrays, or move their elements."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from pw._ops.operands import common_element, convert
from pw._tracing import Axes, Tracer, current, traced
from pw._types import Shape, Type, is_float, to_element

Sizes = int | Sequence[int]


def _is_list(sizes: Any) -> bool:
    return isinstance(sizes, Sequence) or (isinstance(sizes, np.ndarray) and sizes.ndim > 0)


def _to_shape(sizes: Any) -> Shape:
    return tuple(map(operator.index, sizes if _is_list(sizes) else [sizes]))


def _construct(op: str, operands: Sequence[Tracer], shape: Sizes, element: str, **attributes: Any) -> Tracer:
    sizes = _to_shape(shape)
    if any(size < 0 for size in sizes):
        raise ValueError(f"the shape {sizes} has a negative size")
    return current().op(op, operands, Type(element, sizes), **attributes)


@traced
def zeros(shape: Sizes, dtype: Any = float) -> Any:
    return _construct("zeros", [], shape, to_element(dtype))


@traced
def ones(shape: Sizes, dtype: Any = float) -> Any:
    return _construct("ones", [], shape, to_element(dtype))


@traced
def eye(rows: int, columns: int | None = None, dtype: Any = float) -> Any:
    return _construct("eye", [], (rows, rows if columns is None else columns), to_element(dtype))


@traced
def iota(shape: Sizes, axis: int = 0, dtype: Any = int) -> Any:
    """Each element's position along `axis`."""
    return _construct("iota", [], shape, to_element(dtype), axis=normalize_axis_index(axis, len(_to_shape(shape))))


def _random(op: str, seed: Any, shape: Sizes, element: str) -> Tracer:
    value = current().lift(seed)
    if value.shape or is_float(value.type.element):
        raise TypeError(f"a seed is one integer, not {value!r}")
    if op != "randperm" and not is_float(element):
        raise TypeError(f"pw.{op} gives floats")
    return _construct(op, [convert(value, "i64")], shape, element)


@traced
def rand(seed: Any, shape: Sizes, dtype: Any = float) -> Any:
    """Uniform in [0, 1): a pure function of the seed and each element's index."""
    return _random("rand", seed, shape, to_element(dtype))


@traced
def randn(seed: Any, shape: Sizes, dtype: Any = float) -> Any:
    """Standard normal: a pure function of the seed and each element's index."""
    return _random("randn", seed, shape, to_element(dtype))


@traced
def randperm(seed: Any, count: int) -> Any:
    return _random("randperm", seed, count, "i64")


@traced
def full_like(x: Any, value: Any, dtype: Any = None) -> Any:
    # A result of an inner function gives only its type.
    like = x if isinstance(x, Tracer) else current().lift(x)
    filler = convert(value, like.type.element if dtype is None else to_element(dtype))
    if like.graph is not current():
        return broadcast_to(filler, like.shape)
    return current().op("expand", [filler, like], Type(filler.type.element, like.shape))


def zeros_like(x: Any, dtype: Any = None) -> Any:
    return full_like(x, 0, dtype)


def ones_like(x: Any, dtype: Any = None) -> Any:
    return full_like(x, 1, dtype)


@traced
def broadcast_to(x: Any, shape: Sizes) -> Any:
    value, sizes = current().lift(x), _to_shape(shape)
    if np.broadcast_shapes(value.shape, sizes) != sizes:
        raise ValueError(f"the shape {value.shape} does not stretch to {sizes}")
    if value.shape == sizes:
        return value
    return current().op("expand", [value, zeros(sizes)], Type(value.type.element, sizes))


@traced
def reshape(x: Any, shape: Sizes) -> Any:
    value, sizes = current().lift(x), _to_shape(shape)
    if sizes.count(-1) == 1 and (known := math.prod(sizes)):
        sizes = tuple(value.size // -known if size == -1 else size for size in sizes)
    if math.prod(sizes) != value.size or any(size < 0 for size in sizes):
        raise ValueError(f"an array of shape {value.shape} cannot be reshaped to {shape}")
    return value if sizes == value.shape else _construct("reshape", [value], sizes, value.type.element)


@traced
def expand_dims(x: Any, axis: int | Sequence[int]) -> Any:
    value, added = current().lift(x), _to_shape(axis)
    new, rest = normalize_axis_tuple(added, value.ndim + len(added)), iter(value.shape)
    return reshape(value, [1 if i in new else next(rest) for i in range(value.ndim + len(added))])


@traced
def squeeze(x: Any, axis: Axes = None) -> Any:
    value = current().lift(x)
    units = [i for i, size in enumerate(value.shape) if size == 1]
    gone = units if axis is None else normalize_axis_tuple(_to_shape(axis), value.ndim)
    if not set(gone) <= set(units):
        raise ValueError(f"only an axis of size 1 can be squeezed, but the shape is {value.shape}")
    return reshape(value, [size for i, size in enumerate(value.shape) if i not in gone])


@traced
def transpose(x: Any, axes: Sequence[int] | None = None) -> Any:
    value = current().lift(x)
    order = tuple(range(value.ndim))[::-1] if axes is None else normalize_axis_tuple(tuple(axes), value.ndim)
    if len(order) != value.ndim:
        raise ValueError(f"the axes {axes} do not name each of the {value.ndim} axes")
    if order == tuple(range(value.ndim)):
        return value
    type = Type(value.type.element, tuple(value.shape[axis] for axis in order))
    return current().op("transpose", [value], type, permutation=order)


@traced
def swapaxes(x: Any, axis1: int, axis2: int) -> Any:
    order = list(range(current().lift(x).ndim))
    a, b = (normalize_axis_index(axis, len(order)) for axis in (axis1, axis2))
    order[a], order[b] = b, a
    return transpose(x, order)


def _with_size(shape: Shape, axis: int, *sizes: int) -> Shape:
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


@traced
def concat(arrays: Sequence[Any], axis: int = 0) -> Any:
    values = [current().lift(x) for x in arrays]
    if not values:
        raise ValueError("there is nothing to join")
    element, axis = common_element(*values), normalize_axis_index(axis, values[0].ndim)
    if len({(x.ndim, _with_size(x.shape, axis)) for x in values}) > 1:
        raise ValueError(f"the shapes {[x.shape for x in values]} differ on other axes than {axis}")
    shape = _with_size(values[0].shape, axis, sum(x.shape[axis] for x in values))
    return current().op("concat", [convert(x, element) for x in values], Type(element, shape), axis=axis)


@traced
def stack(arrays: Sequence[Any], axis: int = 0) -> Any:
    return concat([expand_dims(x, axis) for x in arrays], axis)


def _take(x: Tracer, axis: int, positions: range) -> Any:
    start, step, count = positions.start, positions.step, len(positions)
    if step < 0:
        raise IndexError("pw has no slices with a negative step")
    if count == x.shape[axis]:
        return x
    if step == 1 or count <= 1:
        type = Type(x.type.element, _with_size(x.shape, axis, count))
        return current().op("slice", [x], type, axis=axis, start=start, stop=start + count)
    # One element of each run of `step`. The runs must lie inside the array.
    first = min(start, x.shape[axis] - count * step)
    if first < 0:
        return concat([_take(x, axis, positions[:-1]), _take(x, axis, positions[-1:])], axis)
    runs = reshape(_take(x, axis, range(first, first + count * step)), _with_size(x.shape, axis, count, step))
    return squeeze(_take(runs, axis + 1, range(start - first, start - first + 1)), axis + 1)


@traced
def index(x: Any, key: Any) -> Any:
    """`x[key]`, for integers, slices, None and `...`."""
    value, items = current().lift(x), list(key) if isinstance(key, tuple) else [key]
    for item in items:
        if isinstance(item, bool) or not (item is None or item is ... or isinstance(item, (int, np.integer, slice))):
            raise IndexError(f"pw indexes with integers, slices, None and ..., not {item!r}; for a mask, use pw.where")
    spare = value.ndim - sum(item is not None and item is not ... for item in items)
    if spare < 0 or items.count(...) > 1:
        raise IndexError(f"{key} is too many indices for {value.ndim} axes")
    at = items.index(...) if ... in items else len(items)
    items[at : at + 1] = [slice(None)] * spare

    shape: list[int] = []
    axes = iter(enumerate(value.shape))
    for item in items:
        if item is None:
            shape.append(1)
            continue
        axis, size = next(axes)
        if isinstance(item, slice):
            value = _take(value, axis, range(size)[item])
            shape.append(value.shape[axis])
        elif -size <= item < size:
            value = _take(value, axis, range(item % size, item % size + 1))
        else:
            raise IndexError(f"the index {item} is outside axis {axis}, of size {size}")
    return reshape(value, shape)


@traced
def split(x: Any, sections: Any, axis: int = 0) -> list[Any]:
    """Into that many equal parts, or at those positions."""
    value = current().lift(x)
    axis = normalize_axis_index(axis, value.ndim)
    size = value.shape[axis]
    if _is_list(sections):
        cuts = list(sections)
    elif sections > 0 and size % sections == 0:
        cuts = [size // sections * part for part in range(1, sections)]
    else:
        raise ValueError(f"an axis of size {size} has no {sections} equal parts")
    return [_take(value, axis, range(size)[a:b]) for a, b in zip([0, *cuts], [*cuts, size], strict=True)]


def _triangle(op: str, x: Any, diagonal: int) -> Tracer:
    value = current().lift(x)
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
    "broadcast_to",
    "concat",
    "expand_dims",
    "eye",
    "full_like",
    "index",
    "iota",
    "ones",
    "ones_like",
    "rand",
    "randn",
    "randperm",
    "reshape",
    "split",
    "squeeze",
    "stack",
    "swapaxes",
    "transpose",
    "tril",
    "triu",
    "zeros",
    "zeros_like",
]
