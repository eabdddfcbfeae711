"""Gives a copy of an array in which the elements that indices name are changed."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from pw._ops import arithmetic, pointwise
from pw._ops.constructors import broadcast_to, full
from pw._ops.indexing import Picks, gather, read_key_at, read_mode
from pw._ops.keys import SIZE_FROM_DATA, Selection, read_key, to_indices
from pw._ops.layout import moveaxis, reshape
from pw._ops.operands import convert, lift
from pw._tracing import Tracer, traced
from pw._tracing.shapes import expect_equal, is_same, to_size
from pw._types import NAMES, Shape, is_float

COMBINERS: dict[str, Callable[[Any, Any], Any]] = {
    "set": lambda old, new: new,
    "add": pointwise.add,
    "max": arithmetic.maximum,
    "min": arithmetic.minimum,
    "subtract": pointwise.sub,
    "multiply": pointwise.mul,
    "divide": pointwise.div,
    "power": arithmetic.pow,
}


SCATTERS = {"set": "scatter", "add": "scatter_add", "max": "scatter_max", "min": "scatter_min"}


def _scatter(x: Tracer, picks: Picks, values: Tracer, kind: str) -> Tracer:
    """`values` has the shape that `gather` would give."""
    if x.element == "i1" and kind != "set":
        return convert(_scatter(convert(x, "i32"), picks, convert(values, "i32"), kind), "i1")
    return picks.record(SCATTERS[kind], x, [values], x.shape)


def fit(values: Any, shape: Shape, element: str) -> Tracer:
    """As in an assignment, which also drops leading axes of size 1."""
    value = convert(values, element)
    extra = max(value.ndim - len(shape), 0)
    try:
        fitted: Tracer = broadcast_to(reshape(value, value.shape[extra:]), shape)
    except ValueError:
        raise ValueError(f"values of shape {value.shape} do not fit the {shape} elements that are named") from None
    return fitted


def _change_masked(view: Tracer, selection: Selection, values: Any, kind: str) -> Any:
    """Every element that the mask names must get the same values, since their number is not known."""
    rest = [size for axis, size in enumerate(view.shape) if axis not in selection.axes]
    own = convert(values, view.element)
    chosen = len(rest) - selection.place
    if own.ndim > chosen and not is_same(own.shape[-1 - chosen], 1):
        raise IndexError(SIZE_FROM_DATA)
    same = fit(own, (*rest[: selection.place], 1, *rest[selection.place :]), view.element)
    same = reshape(same, [1 if axis in selection.axes else size for axis, size in enumerate(view.shape)])
    return arithmetic.where(selection.mask, COMBINERS[kind](view, same), view)


def _change_picked(view: Tracer, picks: Picks, values: Tracer, kind: str, are_unique: bool) -> Tracer:
    if kind in SCATTERS or kind == "subtract":
        return _scatter(view, picks, -values, "add") if kind == "subtract" else _scatter(view, picks, values, kind)
    if not are_unique and any(index.ndim for index in picks.indices):
        raise TypeError(
            f"pw can {kind} at indices only if none repeats; write x.at[i].{kind}(v, unique_indices=True) to say so, "
            "or add logarithms"
        )
    return _scatter(view, picks, convert(COMBINERS[kind](gather(view, picks), values), view.element), "set")


def update(
    x: Any, key: Any, values: Any, kind: str = "set", mode: str | None = None, are_unique: bool = False
) -> Tracer:
    value, mode = lift(x), read_mode(mode)
    selection = read_key(value.shape, key, checks=mode == "error")
    view = selection.take_view(value)
    if selection.mask is not None:
        changed = _change_masked(view, selection, values, kind)
    elif selection.indices:
        moved, picks = moveaxis(view, selection.axes, selection.places), Picks(selection.indices, selection.place, mode)
        changed = _change_picked(moved, picks, fit(values, selection.check_indices(), value.element), kind, are_unique)
        changed = moveaxis(changed, selection.places, selection.axes)
    else:
        changed = COMBINERS[kind](view, fit(values, view.shape, value.element))
    return selection.put_view(value, convert(changed, value.element))


class Items:
    """`x.at[key]`, with JAX's methods. Each gives a new array, and takes every value where an index repeats.

    A bad index is an IndexError, unless the `mode` is "clip", or "drop" or "fill". `multiply`, `divide` and `power`
    need the promise `unique_indices`. No other promise is needed.
    """

    def __init__(self, x: Tracer, key: Any) -> None:
        self._x, self._key = x, key

    def get(
        self,
        *,
        mode: str | None = None,
        fill_value: Any = None,
        indices_are_sorted: bool = False,
        unique_indices: bool = False,
    ) -> Any:
        mode = "fill" if mode is None and fill_value is not None else mode
        return self._keep_weak_type(read_key_at(self._x, self._key, mode, fill_value))

    def _keep_weak_type(self, result: Any) -> Any:
        result.is_weak_array = self._x.is_weak_array
        return result

    @staticmethod
    def _define(kind: str) -> Callable[..., Any]:
        def method(
            self: Items,
            values: Any,
            *,
            mode: str | None = None,
            indices_are_sorted: bool = False,
            unique_indices: bool = False,
        ) -> Any:
            return self._keep_weak_type(update(self._x, self._key, values, kind, mode, unique_indices))

        method.__qualname__ = f"x.at[].{kind}"
        return method

    set, add, subtract, max, min = map(_define, ("set", "add", "subtract", "max", "min"))
    multiply, divide, power = map(_define, ("multiply", "divide", "power"))
    mul = multiply


class At:
    def __init__(self, x: Tracer) -> None:
        self._x = x

    def __getitem__(self, key: Any) -> Items:
        return Items(self._x, key)


def get_extreme(element: str, is_greatest: bool) -> Any:
    if is_float(element) or element == "i1":
        return is_greatest if element == "i1" else math.inf if is_greatest else -math.inf
    limits = np.iinfo(NAMES[element])
    return limits.max if is_greatest else limits.min


@traced
def _reduce_segments(kind: str, data: Any, ids: Any, count: Any, mode: str | None) -> Any:
    if count is None or isinstance(count, Tracer):
        raise TypeError("num_segments is the size of the result, so it must be given, and not be a traced value")
    value, ids, mode, count = lift(data), lift(to_indices(ids)), read_mode(mode or "drop"), to_size(count)
    if not expect_equal(ids.shape, value.shape[: ids.ndim]):
        raise ValueError(f"the segment ids, of shape {ids.shape}, must match the first axes of the data, {value.shape}")
    if kind == "add" and value.element == "i1":
        value = convert(value, "i64")
    ids = convert(ids, "i32") if ids.element == "i1" else ids
    # A negative id does not count from the end, so it is moved out of the range that would.
    outside = {"drop": count, "clip": 0, "error": ids - count}[mode]
    start = 0 if kind == "add" else get_extreme(value.element, kind == "min")
    table = full((count, *value.shape[ids.ndim :]), start, value.dtype)
    return _scatter(table, Picks([arithmetic.where(ids < 0, outside, ids)], 0, mode), value, kind)


def _define_segments(kind: str, name: str, empty: str) -> Callable[..., Any]:
    def function(
        data: Any,
        segment_ids: Any,
        num_segments: int | None = None,
        indices_are_sorted: bool = False,
        unique_indices: bool = False,
        *,
        mode: str | None = None,
    ) -> Any:
        if num_segments is None and isinstance(segment_ids, (np.ndarray, list)):
            num_segments = int(np.max(segment_ids, initial=-1)) + 1
        return _reduce_segments(kind, data, segment_ids, num_segments, mode)

    function.__name__ = function.__qualname__ = f"segment_{name}"
    function.__module__ = "pw"
    function.__doc__ = (
        f"The {name} of the rows of `data` that have each id, or {empty} where there are none. Ids that are negative "
        "or too large are dropped."
    )
    return function


segment_sum = _define_segments("add", "sum", "0")
segment_max = _define_segments("max", "max", "the least value")
segment_min = _define_segments("min", "min", "the greatest value")

__all__ = ["segment_max", "segment_min", "segment_sum"]
