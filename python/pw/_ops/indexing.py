"""Reads the elements that indices name."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from pw._ops.arithmetic import clamp, where
from pw._ops.constructors import broadcast_to, iota
from pw._ops.keys import SIZE_FROM_DATA, lift_indices, read_key, to_indices
from pw._ops.layout import moveaxis, reshape
from pw._ops.operands import convert, lift
from pw._ops.slicing import take_slice
from pw._tracing import Tracer, current, traced
from pw._tracing.shapes import broadcast_shapes, smaller
from pw._types import NAMES, Shape, Type, is_float

# By JAX's names and NumPy's. pw makes no use of a promise, and checks all the same.
MODES = {None: "error", "raise": "error", "promise_in_bounds": "error", "clip": "clip", "fill": "drop", "drop": "drop"}


def read_mode(mode: str | None) -> str:
    if mode not in MODES:
        raise ValueError(f"the mode must be one of {', '.join(map(repr, MODES))}, but is {mode!r}")
    return MODES[mode]


def _choose_filler(element: str) -> Any:
    """JAX's."""
    return np.nan if is_float(element) else element == "i1" or np.iinfo(NAMES[element]).min


class Picks(NamedTuple):
    """Arrays of indices, which broadcast, into the axes from `axis` on. The first `batch` axes pair off with theirs."""

    indices: Sequence[Tracer]
    axis: int
    mode: str = "error"
    batch: int = 0

    def record(self, op: str, x: Tracer, values: Sequence[Tracer], shape: Shape) -> Tracer:
        rank, indices = max(index.ndim for index in self.indices), []
        for index, size in zip(self.indices, x.shape[self.axis :], strict=False):
            own = clamp(index, -size, size - 1) if self.mode == "clip" else index
            indices.append(reshape(own, (1,) * (rank - own.ndim) + own.shape))
        attributes = {"axis": self.axis, "batch": self.batch, "drops": self.mode == "drop"}
        return current().op(op, [x, *values, *indices], Type(x.element, shape), **attributes)


def gather(x: Tracer, picks: Picks, filler: Any = None) -> Tracer:
    """The axes of the indices replace those that they pick from."""
    picked, after = (
        broadcast_shapes(*(index.shape for index in picks.indices)),
        x.shape[picks.axis + len(picks.indices) :],
    )
    found = picks.record("gather", x, [], (*x.shape[: picks.axis], *picked[picks.batch :], *after))
    if picks.mode != "drop":
        return found
    pairs = zip(picks.indices, x.shape[picks.axis :], strict=False)
    is_valid = functools.reduce(operator.and_, ((index >= -size) & (index < size) for index, size in pairs))
    filler = convert(_choose_filler(x.element) if filler is None else filler, x.element)
    filled: Tracer = where(reshape(is_valid, picked + (1,) * len(after)), found, filler)
    return filled


def read_key_at(x: Any, key: Any, mode: str | None = None, fill_value: Any = None) -> Any:
    value, mode = lift(x), read_mode(mode)
    selection = read_key(value.shape, key, checks=mode == "error")
    if selection.mask is not None:
        raise IndexError(SIZE_FROM_DATA)
    view = selection.take_view(value)
    if not selection.indices:
        return view
    selection.check_indices()
    view = moveaxis(view, selection.axes, selection.places)
    return gather(view, Picks(selection.indices, selection.place, mode), fill_value)


@traced
def index(x: Any, key: Any) -> Any:
    """`x[key]`, as in NumPy. A mask must be known, not traced."""
    return read_key_at(x, key)


def lift_positions(indices: Any, x: Tracer, axis: int, checks: bool) -> Tracer:
    positions = lift_indices(to_indices(indices), x.shape[axis], axis, checks)
    return convert(positions, "i64") if positions.element == "i1" else positions


@traced
def take(x: Any, indices: Any, axis: int | None = None, *, mode: str | None = None, fill_value: Any = None) -> Any:
    """As NumPy's, whose "clip" takes a negative index for 0. The mode "fill" gives `fill_value` for a bad index."""
    value = lift(x)
    if axis is None:
        value, axis = reshape(value, value.size), 0
    axis, own = normalize_axis_index(axis, value.ndim), "clip" if mode == "wrap" else read_mode(mode)
    positions = lift_positions(indices, value, axis, own == "error")
    if own == "clip":
        positions = positions % value.shape[axis] if mode == "wrap" else clamp(positions, 0)
    return gather(value, Picks([positions], axis, own), fill_value)


def lift_along_axis(x: Tracer, indices: Any, axis: int, checks: bool = True) -> Tracer:
    positions = lift_positions(indices, x, axis, checks)
    if positions.ndim != x.ndim:
        raise ValueError(f"the indices, of shape {positions.shape}, must have as many axes as the array, {x.shape}")
    return positions


@traced
def take_along_axis(
    x: Any, indices: Any, axis: int | None = -1, mode: str | None = None, fill_value: Any = None
) -> Any:
    """For each position on the other axes, the elements that its own indices name."""
    value, mode = lift(x), read_mode(mode)
    if axis is None:
        value, axis = reshape(value, value.size), 0
    axis, last = normalize_axis_index(axis, value.ndim), value.ndim - 1
    value, positions = (
        moveaxis(x, axis, last) for x in (value, lift_along_axis(value, indices, axis, mode == "error"))
    )
    value = broadcast_to(value, (*broadcast_shapes(value.shape[:-1], positions.shape[:-1]), value.shape[-1]))
    return moveaxis(gather(value, Picks([positions], last, mode, batch=last), fill_value), last, axis)


def take_diagonal(x: Tracer, offset: int, axis1: int, axis2: int) -> Tracer:
    """As NumPy's, whose diagonal is the last axis."""
    axes, offset = normalize_axis_tuple((axis1, axis2), x.ndim), operator.index(offset)
    x = moveaxis(take_slice(x, axes[offset > 0], abs(offset)), axes, (-2, -1))
    positions = iota(smaller(*x.shape[-2:]))
    return gather(x, Picks([positions, positions], x.ndim - 2))


__all__ = ["index", "take", "take_along_axis"]
