"""What gives a view in NumPy, and what writes to an array. pw's own functions always give new arrays."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from pw import _ops as ops
from pw._numpy.casting import expect_castable
from pw._numpy.checks import fit_index
from pw._numpy.table import FUNCTIONS, spelled
from pw._ops.indexing import lift_along_axis, take_diagonal
from pw._ops.keys import is_basic, is_integer
from pw._ops.layout import list_axes, order_moved, order_swapped
from pw._ops.operands import lift
from pw._ops.products import read_subscripts
from pw._ops.slicing import list_pieces, list_positions
from pw._ops.updating import update
from pw._tracing import Tracer, aliasing
from pw._tracing.aliasing import Step
from pw._tracing.layouts import find_order
from pw._tracing.shapes import broadcast_shapes, expect_equal, is_same, smaller, to_shape
from pw._tracing.tracer import get_library, has_memory
from pw._types import NAMES, get_kind, to_element


def as_tracer(x: Any) -> Tracer:
    return x if isinstance(x, Tracer) else lift(x)


def view(x: Any, step: Step) -> Tracer:
    source = as_tracer(x)
    value = step.take(aliasing.peek(source))
    return aliasing.make_view(source, step, value) if has_memory(source) else value


def view_read_only(x: Any, take: Callable[[Tracer], Tracer], mimic: Callable[..., Any], *parameters: Any) -> Tracer:
    """`mimic` takes a NumPy array and the parameters, which may hold sizes."""
    return view(x, Step(take, None, mimic, None, parameters))


def is_offset(item: Any) -> bool:
    """A traced integer selects a view, as a Python int does."""
    return isinstance(item, Tracer) and not item.ndim and item.element in ("i32", "i64")


def _find_step(key: Any, is_of_tensor: bool) -> Step | None:
    items = key if isinstance(key, tuple) else (key,)
    # To NumPy, an array of no axes is an array of indices.
    if not all(is_basic(item) or (is_offset(item) and (is_of_tensor or not has_memory(item))) for item in items):
        return None
    items = tuple(lift(item) if is_offset(item) else item for item in items)
    dots = () if any(item is ... for item in items) else (...,)
    goes_back = any(isinstance(item, slice) and item.step is not None and item.step < 0 for item in items)
    take, put = lambda x: ops.index(x, items), lambda x, part: update(x, items, part)
    offsets, of_tensor = tuple(filter(is_offset, items)), None if goes_back else operator.getitem

    def join(later: Step) -> Step | None:
        can_join = later.mimic is operator.getitem and all(is_integer(item) or is_offset(item) for item in items)
        return _find_step((*items, *later.parameters[0]), is_of_tensor) if can_join else None

    return Step(take, put, operator.getitem, of_tensor, ((*items, *dots),), offsets, key=key, join=join)


def get_item(x: Any, key: Any) -> Tracer:
    is_of_tensor = get_library(x := as_tracer(x)) == "torch"
    if (step := _find_step(key, is_of_tensor)) is None:
        return ops.index(x, key)  # type: ignore[no-any-return]
    part = view(x, step)
    is_element = all(is_integer(item) or is_offset(item) for item in (key if isinstance(key, tuple) else (key,)))
    return aliasing.peek(part) if is_element and not part.ndim and not is_of_tensor else part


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
    if aliasing.is_view_at(value, _as_destination(x), key):
        return
    last = x.window.steps[-1] if x.window and x.window.steps else None
    if last and last.join and (step := _find_step(key, get_library(x) == "torch")) and last.join(step):
        x, key = view(x, step), ...
    aliasing.write(x, lambda old: update(old, key, value))


def change_items(kind: str, x: Any, key: Any, value: Any) -> None:
    """As `np.add.at`, which takes every value where an index repeats."""
    aliasing.write(_as_destination(x), lambda old: update(old, key, value, kind))


@spelled("copyto")
def _copy_to(dst: Any, src: Any, casting: str = "same_kind", where: Any = True) -> None:
    target, given = _as_destination(dst).element, as_tracer(src).type
    source = target if given.weak and get_kind(given.element) <= get_kind(target) else given.element
    if not np.can_cast(*(NAMES[element.replace("bf16", "f32")] for element in (source, target)), casting):  # type: ignore
        raise TypeError(f"{NAMES[source]} cannot be stored in an array of {dst.dtype}; convert it with astype")
    set_item(dst, ..., src if where is True else ops.where(where, ops.cast(src, _as_destination(dst).dtype), dst))


@spelled("putmask")
def _put_mask(a: Any, mask: Any, values: Any) -> None:
    shape = _as_destination(a).shape
    _copy_to(a, FUNCTIONS["resize"](values, shape), "unsafe", ops.reshape(mask, shape))


@spelled("put")
def _put(a: Any, ind: Any, v: Any, mode: str = "raise") -> None:
    """Too few values are repeated."""
    places, size = ops.reshape(ind, -1), _as_destination(a).size
    if not is_same(lift(v).size, 0):
        _put_flat(a, places if mode == "raise" else fit_index(places, size, mode), FUNCTIONS["resize"](v, places.size))


def _put_flat(a: Tracer, places: Any, values: Any) -> None:
    set_item(a, ..., ops.reshape(update(ops.reshape(a, a.size), places, values), a.shape))


@spelled("put_along_axis")
def _put_along_axis(arr: Any, indices: Any, values: Any, axis: int | None) -> None:
    if axis is None:
        return _put_flat(_as_destination(arr), indices, values)
    axis = normalize_axis_index(axis, _as_destination(arr).ndim)
    positions = lift_along_axis(arr, indices, axis)
    set_item(arr, tuple(positions if i == axis else list_positions(arr, i) for i in range(arr.ndim)), values)


@spelled("fill_diagonal")
def _fill_diagonal(a: Any, val: Any, wrap: bool = False) -> None:
    shape = _as_destination(a).shape
    if len(shape) < 2 or (len(shape) > 2 and not expect_equal(shape[1:], shape[:-1])):
        raise ValueError(f"only a matrix, or an array whose axes have one size, has a diagonal; the shape is {shape}")
    if wrap and len(shape) == 2:
        return _put(a, ops.arange(0, a.size, shape[1] + 1), val)
    if not np.ndim(val) and len(shape) == 2:
        return set_item(a, ops.eye(*shape, dtype=bool), val)
    places = ops.arange(smaller(*shape[:2]))
    if not is_same(lift(val).size, 0):
        set_item(a, (places,) * len(shape), FUNCTIONS["resize"](val, places.size))


@spelled("transpose")
def transpose(a: Any, axes: Sequence[int] | None = None) -> Tracer:
    rank = as_tracer(a).ndim
    order = tuple(range(rank))[::-1] if axes is None else normalize_axis_tuple(tuple(axes), rank)
    put = lambda _, part: ops.transpose(part, np.argsort(order).tolist())
    mimics = operator.methodcaller("transpose", order), operator.methodcaller("permute", order)
    return view(a, Step(lambda x: ops.transpose(x, order), put, *mimics))


def _reshapes_in_place(layout: Any, shape: Sequence[int]) -> bool:
    """NumPy makes a copy if an axis would span two that do not follow each other in memory."""
    axes = [(size, stride) for size, stride in zip(layout.shape, layout.strides, strict=True) if size != 1]
    ends = itertools.accumulate((size for size, _ in axes), operator.mul)
    gaps = {end for end, (_, outer), (size, inner) in zip(ends, axes, axes[1:], strict=False) if outer != size * inner}
    return not layout.size or gaps <= set(itertools.accumulate(shape, operator.mul))


def _is_contiguous(layout: Any, shape: Sequence[int]) -> bool:
    return bool(layout.flags.c_contiguous)


def _rearrange(a: Any, take: Callable[[Tracer], Tracer], is_view: Callable[..., bool] | None = None) -> Tracer:
    """`take` gives the same elements in the same order, in another shape. Without `is_view`, that is always a view."""
    source = as_tracer(a)
    value = take(aliasing.peek(source))
    mimic = (lambda x, _: x.ravel()) if is_view is _is_contiguous else lambda x, shape: x.reshape(shape)
    step = Step(take, lambda x, part: ops.reshape(part, x.shape), mimic, mimic, (value.shape,), is_view=is_view)
    return aliasing.make_view(source, step, value) if has_memory(source) else value


def _squeeze(a: Any, axis: Any = None) -> Tracer:
    squeezed = _rearrange(x := as_tracer(a), lambda x: ops.squeeze(x, axis))
    return x if squeezed.ndim == x.ndim and has_memory(x) else squeezed


def _ask(x: Tracer, question: Callable[[Any], Any]) -> Any:
    """About a NumPy array with the strides that x would have."""
    layout = aliasing.get_layout(x)
    return x.graph.module.layouts.ask(lambda sample: question(sample.find(layout)))


def _list_axes_in_memory(array: Any) -> list[int]:
    corner = array[(slice(2),) * array.ndim + (...,)]
    return find_order(np.nditer([corner, None], ["zerosize_ok"]).operands[1])


def _read_order(x: Tracer, order: str | None, letters: str) -> str:
    """The order "A" is "F" for an array that is stored so, and else "C"."""
    if (letter := (order or "C").upper()) not in tuple(letters):
        raise ValueError(f"the order must be one of {', '.join(letters)}, not {order!r}")
    return "C" if x.ndim < 2 and letter != "F" else "CF"[_ask(x, lambda a: a.flags.fnc)] if letter == "A" else letter


@spelled("reshape")
def reshape(a: Any, shape: Any = None, order: str = "C", *, newshape: Any = None, copy: bool | None = None) -> Tracer:
    sizes, source = to_shape(newshape if shape is None else shape), as_tracer(a)
    if _read_order(source, order, "CFA") == "F":
        return transpose(reshape(transpose(source), sizes[::-1], copy=copy))
    take = lambda x: ops.reshape(x, sizes)
    result = _rearrange(lift(source) if copy else source, take, _reshapes_in_place if source.ndim > 1 else None)
    if copy is False and source.ndim > 1:
        layout, wanted = aliasing.get_layout(source), result.shape
        question = lambda sample: _reshapes_in_place(sample.find(layout), sample.evaluate_parts(wanted))
        if not source.graph.module.layouts.ask(question):
            raise ValueError("this reshape needs a copy, but copy is False")
    return result


@spelled("ravel")
def ravel(a: Any, order: str = "C") -> Tracer:
    if (letter := _read_order(x := as_tracer(a), order, "CFAK")) != "C":
        x = transpose(x, None if letter == "F" else _ask(x, _list_axes_in_memory))
    return _rearrange(x, lambda x: ops.reshape(x, x.size), _is_contiguous)


@spelled("diagonal")
def diagonal(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Tracer:
    place, mimic = (operator.index(offset), axis1, axis2), lambda x, *place: x.diagonal(*place)
    return view(a, Step(lambda x: take_diagonal(x, *place), None, mimic, mimic, place))


@spelled("broadcast_to")
def broadcast_to(array: Any, shape: Any) -> Tracer:
    sizes = to_shape(shape)
    return view_read_only(array, lambda x: ops.broadcast_to(x, sizes), np.broadcast_to, sizes)


@spelled("broadcast_arrays")
def _broadcast_arrays(*args: Any) -> tuple[Any, ...]:
    values = list(map(as_tracer, args))
    shape = broadcast_shapes(*(x.shape for x in values))
    return tuple(x if is_same(x.shape, shape) else broadcast_to(x, shape) for x in values)


@spelled("einsum")
def _einsum(*operands: Any, dtype: Any = None, optimize: Any = True, casting: str = "safe") -> Any:
    """Of one array and with no sum, it is a view."""
    for x in (x for x in operands if dtype is not None and hasattr(x, "dtype")):
        expect_castable(as_tracer(x).element, to_element(dtype), casting)
    result, (subscripts, arrays) = ops.einsum(*operands, dtype=dtype), read_subscripts(operands)
    if len(arrays) > 1 or dtype is not None:
        return result
    given, arrow, kept = subscripts.partition("->")
    if set(given) != set(kept) if arrow else len(set(letters := given.replace(".", ""))) != len(letters):
        return result

    def put(x: Tracer, part: Tracer) -> Any:
        places = ops.einsum(subscripts, ops.reshape(ops.arange(x.size), x.shape))
        return ops.reshape(update(ops.reshape(x, x.size), places, part), x.shape)

    return view(arrays[0], Step(lambda x: ops.einsum(subscripts, x), put, lambda array: np.einsum(subscripts, array)))


def _along(axis: int, item: Any) -> tuple[Any, ...]:
    return (*[slice(None)] * axis, item)


@spelled("flip")
def _flip(m: Any, axis: Any = None) -> Tracer:
    axes = list_axes(m := as_tracer(m), axis)
    return get_item(m, tuple(slice(None, None, -1 if i in axes else 1) for i in range(m.ndim)))


@spelled("rot90")
def _rotate(m: Tracer, k: int = 1, axes: Sequence[int] = (0, 1)) -> Tracer:
    axes = normalize_axis_tuple(axes, m.ndim)
    turned = _flip(m, [(), axes[1], axes, axes[0]][k % 4])
    return transpose(turned, order_swapped(m.ndim, *axes)) if k % 2 else turned


def _split(ary: Any, indices_or_sections: Any, axis: int, is_even: bool = True) -> list[Tracer]:
    axis = normalize_axis_index(axis, (ary := as_tracer(ary)).ndim)
    return [get_item(ary, _along(axis, piece)) for piece in list_pieces(ary.shape[axis], indices_or_sections, is_even)]


def _split_rows(ary: Any, indices_or_sections: Any) -> list[Tracer]:
    if ary.ndim < 2:
        raise ValueError(f"np.vsplit needs at least two axes, but the shape is {ary.shape}")
    return _split(ary, indices_or_sections, 0)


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
        "squeeze": _squeeze,
        "expand_dims": lambda a, axis: _rearrange(a, lambda x: ops.expand_dims(x, axis)),
        "fliplr": lambda m: _flip(m, 1),
        "flipud": lambda m: _flip(m, 0),
        "split": lambda ary, indices_or_sections, axis=0: _split(ary, indices_or_sections, axis),
        "array_split": lambda ary, indices_or_sections, axis=0: _split(ary, indices_or_sections, axis, is_even=False),
        "hsplit": lambda ary, indices_or_sections: _split(ary, indices_or_sections, int(ary.ndim > 1)),
        "vsplit": _split_rows,
        "dsplit": lambda ary, indices_or_sections: _split(ary, indices_or_sections, 2),
        "linalg.diagonal": lambda x, *, offset=0: diagonal(x, offset, -2, -1),
        "real": lambda val: val,
    }
)
