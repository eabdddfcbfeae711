"""What gives a view in NumPy, and what writes to an array. pw's own functions always give new arrays."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from pw import _ops as ops
from pw._numpy.table import FUNCTIONS, spelled
from pw._ops.indexing import lift_along_axis, take_diagonal
from pw._ops.keys import is_basic, is_integer
from pw._ops.layout import list_axes, order_moved, order_swapped
from pw._ops.operands import lift
from pw._ops.slicing import list_pieces, list_positions
from pw._ops.updating import update
from pw._tracing import Tracer, aliasing
from pw._tracing.aliasing import Step
from pw._tracing.shapes import broadcast_shapes, is_same, smaller, to_shape
from pw._tracing.sizes import hint
from pw._types import is_float


def as_tracer(x: Any) -> Tracer:
    return x if isinstance(x, Tracer) else lift(x)


def has_memory(x: Tracer) -> bool:
    """Python's numbers and NumPy's scalars have none that could change."""
    return not x.type.weak and bool(x.ndim or x.window or x.graph.module.library == "torch")


def _view(x: Any, step: Step) -> Tracer:
    source = as_tracer(x)
    value = step.take(aliasing.peek(source))
    return aliasing.make_view(source, step, value) if has_memory(source) else value


def view_read_only(x: Any, take: Callable[[Tracer], Tracer], mimic: Callable[[Any], Any]) -> Tracer:
    return _view(x, Step(take, None, mimic))


def _is_offset(item: Any) -> bool:
    """A traced integer selects a view, as a Python int does."""
    return isinstance(item, Tracer) and not item.ndim and item.element in ("i32", "i64")


def _find_step(key: Any) -> Step | None:
    items = key if isinstance(key, tuple) else (key,)
    if not all(is_basic(item) or _is_offset(item) for item in items):
        return None
    items = tuple(lift(item) if _is_offset(item) else item for item in items)
    dots = () if any(item is ... for item in items) else (...,)
    known = hint((*(0 if _is_offset(item) else item for item in items), *dots))
    offsets = tuple(item.name for item in items if _is_offset(item))
    return Step(lambda x: ops.index(x, items), lambda x, part: update(x, items, part), lambda a: a[known], offsets)


def get_item(x: Any, key: Any) -> Tracer:
    if (step := _find_step(key)) is None:
        return ops.index(x, key)  # type: ignore[no-any-return]
    view = _view(x, step)
    is_element = all(is_integer(item) or _is_offset(item) for item in (key if isinstance(key, tuple) else (key,)))
    return aliasing.read(view) if is_element and not view.ndim and view.graph.module.library != "torch" else view


def _as_destination(x: Any) -> Tracer:
    if not isinstance(x, Tracer):
        raise TypeError(
            "a NumPy array cannot hold a traced value; write `a = a + x` rather than `a += x`, or make the array with "
            "pw.zeros, pw.asarray or np.zeros_like of a traced value"
        )
    if x.type.weak:
        raise TypeError("a Python number has no items to assign to")
    return x


def set_item(x: Any, key: Any, value: Any) -> None:
    aliasing.assign(_as_destination(x), _find_step(key), value, lambda old, new: update(old, key, new))


def change_items(kind: str, x: Any, key: Any, value: Any) -> None:
    """As `np.add.at`, which takes every value where an index repeats."""
    aliasing.assign(_as_destination(x), None, value, lambda old, new: update(old, key, new, kind))


@spelled("copyto")
def _copy_to(dst: Any, src: Any, casting: str = "same_kind", where: Any = True) -> None:
    if casting != "unsafe" and is_float(as_tracer(src).element) and not is_float(_as_destination(dst).element):
        raise TypeError(f"floats cannot be stored in an array of {dst.dtype}; convert them with astype")
    set_item(dst, ..., src if where is True else ops.where(where, ops.cast(src, _as_destination(dst).dtype), dst))


@spelled("putmask")
def _put_mask(a: Any, mask: Any, values: Any) -> None:
    shape = _as_destination(a).shape
    _copy_to(a, FUNCTIONS["resize"](values, shape), "unsafe", ops.reshape(mask, shape))


@spelled("put")
def _put(a: Any, ind: Any, v: Any) -> None:
    flat = update(ops.reshape(_as_destination(a), -1), ops.reshape(ind, -1), ops.reshape(v, -1))
    set_item(a, ..., ops.reshape(flat, a.shape))


@spelled("put_along_axis")
def _put_along_axis(arr: Any, indices: Any, values: Any, axis: int | None) -> None:
    if axis is None:
        return _put(arr, indices, values)
    axis = normalize_axis_index(axis, _as_destination(arr).ndim)
    positions = lift_along_axis(arr, indices, axis)
    set_item(arr, tuple(positions if i == axis else list_positions(arr, i) for i in range(arr.ndim)), values)


@spelled("fill_diagonal")
def _fill_diagonal(a: Any, val: Any) -> None:
    shape = _as_destination(a).shape
    if not np.ndim(val) and len(shape) == 2:
        return set_item(a, ops.eye(*shape, dtype=bool), val)
    set_item(a, (ops.arange(smaller(*shape[:2])),) * len(shape), val)


@spelled("transpose")
def transpose(a: Any, axes: Sequence[int] | None = None) -> Tracer:
    rank = as_tracer(a).ndim
    order = tuple(range(rank))[::-1] if axes is None else normalize_axis_tuple(tuple(axes), rank)
    put = lambda _, part: ops.transpose(part, np.argsort(order).tolist())
    return _view(a, Step(lambda x: ops.transpose(x, order), put, lambda array: array.transpose(order)))


def _reshapes_in_place(layout: Any, shape: Sequence[int]) -> bool:
    """NumPy makes a copy if an axis would span two that do not follow each other in memory."""
    axes = [(size, stride) for size, stride in zip(layout.shape, layout.strides, strict=True) if size != 1]
    ends = itertools.accumulate((size for size, _ in axes), operator.mul)
    gaps = {end for end, (_, outer), (size, inner) in zip(ends, axes, axes[1:], strict=False) if outer != size * inner}
    return not layout.size or gaps <= set(itertools.accumulate(shape, operator.mul))


def _rearrange(a: Any, take: Callable[[Tracer], Tracer], needs_order: bool = False) -> Tracer:
    """`take` gives the same elements in the same order, in another shape."""
    source = as_tracer(a)
    value = take(aliasing.peek(source))
    shape, layout = hint(value.shape), source.window.layout if source.window and source.window.steps else None
    is_view = layout is None or (layout.flags.c_contiguous if needs_order else _reshapes_in_place(layout, shape))
    if not is_view or not has_memory(source):
        aliasing.read(source)
        return value
    step = Step(take, lambda x, part: ops.reshape(part, x.shape), lambda array: array.reshape(shape))
    return aliasing.make_view(source, step, value)


@spelled("reshape")
def reshape(a: Any, shape: Any = None, order: str = "C", *, newshape: Any = None, copy: bool | None = None) -> Tracer:
    sizes, source = to_shape(newshape if shape is None else shape), lift(a) if copy else a
    if order == "F":
        return transpose(reshape(transpose(source), sizes[::-1]))
    if order != "C":
        raise TypeError(f'a traced value has no order in memory, so the order must be "C" or "F", not {order!r}')
    return _rearrange(source, lambda x: ops.reshape(x, sizes))


@spelled("ravel")
def ravel(a: Any, order: str = "C") -> Tracer:
    return _rearrange(a, lambda x: ops.reshape(x, x.size), True) if order == "C" else reshape(a, -1, order)


@spelled("diagonal")
def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tracer:
    place = operator.index(offset), axis1, axis2
    return view_read_only(a, lambda x: take_diagonal(x, *place), lambda array: array.diagonal(*place))


@spelled("broadcast_to")
def broadcast_to(array: Any, shape: Any) -> Tracer:
    sizes = to_shape(shape)
    return view_read_only(array, lambda x: ops.broadcast_to(x, sizes), lambda a: np.broadcast_to(a, hint(sizes)))


@spelled("broadcast_arrays")
def _broadcast_arrays(*args: Any) -> tuple[Any, ...]:
    values = list(map(as_tracer, args))
    shape = broadcast_shapes(*(x.shape for x in values))
    return tuple(x if is_same(x.shape, shape) else broadcast_to(x, shape) for x in values)


@spelled("einsum")
def _einsum(*operands: Any, dtype: Any = None, optimize: Any = True) -> Any:
    """Of one array and with no sum, it is a view."""
    result, (subscripts, *arrays) = ops.einsum(*operands, dtype=dtype), operands
    if not isinstance(subscripts, str) or len(arrays) > 1 or dtype is not None:
        return result
    given, arrow, kept = subscripts.replace(" ", "").partition("->")
    if set(given) != set(kept) if arrow else len(set(letters := given.replace(".", ""))) != len(letters):
        return result

    def put(x: Tracer, part: Tracer) -> Any:
        places = ops.einsum(subscripts, ops.reshape(ops.arange(x.size), x.shape))
        return ops.reshape(update(ops.reshape(x, x.size), places, part), x.shape)

    return _view(arrays[0], Step(lambda x: ops.einsum(subscripts, x), put, lambda array: np.einsum(subscripts, array)))


def _along(axis: int, item: Any) -> tuple[Any, ...]:
    return (*[slice(None)] * axis, item)


@spelled("flip")
def _flip(m: Any, axis: Any = None) -> Tracer:
    axes = list_axes(m := as_tracer(m), axis)
    return get_item(m, tuple(slice(None, None, -1 if i in axes else 1) for i in range(m.ndim)))


@spelled("rot90")
def _rotate(m: Tracer, k: int = 1, axes: Sequence[int] = (0, 1)) -> Tracer:
    turned = _flip(m, [(), axes[1], axes, axes[0]][k % 4])
    return transpose(turned, order_swapped(m.ndim, *axes)) if k % 2 else turned


@spelled("split")
def _split(ary: Any, indices_or_sections: Any, axis: int = 0, *, is_even: bool = True) -> list[Tracer]:
    axis = normalize_axis_index(axis, (ary := as_tracer(ary)).ndim)
    return [get_item(ary, _along(axis, piece)) for piece in list_pieces(ary.shape[axis], indices_or_sections, is_even)]


@spelled("unstack")
def _unstack(x: Any, *, axis: int = 0) -> tuple[Tracer, ...]:
    axis = normalize_axis_index(axis, x.ndim)
    return tuple(get_item(x, _along(axis, position)) for position in range(x.shape[axis]))


def at_least(rank: int, array: Any) -> Tracer:
    shape = (x := as_tracer(array)).shape
    if len(shape) >= rank:
        return x
    return reshape(x, (*(1,) * (2 - len(shape)), *shape, 1) if rank == 3 else (*(1,) * (rank - len(shape)), *shape))


def _order_rolled(rank: int, axis: int, start: int) -> list[int]:
    axis, start = normalize_axis_index(axis, rank), start + rank * (start < 0)
    return order_moved(rank, axis, start - (axis < start))


def _for_each(rank: int) -> Callable[..., Any]:
    return lambda *arys: at_least(rank, *arys) if len(arys) == 1 else tuple(at_least(rank, x) for x in arys)


FUNCTIONS.update(
    {
        **{f"atleast_{rank}d": _for_each(rank) for rank in (1, 2, 3)},
        **dict.fromkeys(("matrix_transpose", "linalg.matrix_transpose"), lambda x: FUNCTIONS["swapaxes"](x, -1, -2)),
        "swapaxes": lambda a, axis1, axis2: transpose(a, order_swapped(a.ndim, axis1, axis2)),
        "moveaxis": lambda a, source, destination: transpose(a, order_moved(a.ndim, source, destination)),
        "rollaxis": lambda a, axis, start=0: transpose(a, _order_rolled(a.ndim, axis, start)),
        "squeeze": lambda a, axis=None: _rearrange(a, lambda x: ops.squeeze(x, axis)),
        "expand_dims": lambda a, axis: _rearrange(a, lambda x: ops.expand_dims(x, axis)),
        "fliplr": lambda m: _flip(m, 1),
        "flipud": lambda m: _flip(m, 0),
        "array_split": lambda ary, indices_or_sections, axis=0: _split(ary, indices_or_sections, axis, is_even=False),
        "hsplit": lambda ary, indices_or_sections: _split(ary, indices_or_sections, int(ary.ndim > 1)),
        "vsplit": lambda ary, indices_or_sections: _split(ary, indices_or_sections, 0),
        "dsplit": lambda ary, indices_or_sections: _split(ary, indices_or_sections, 2),
        "linalg.diagonal": lambda x, *, offset=0: diagonal(x, offset, -2, -1),
        "real": lambda val: val,
    }
)
