"""NumPy's functions that make new arrays of the elements of others."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from pw import _ops as ops
from pw._numpy.casting import expect_castable
from pw._numpy.checks import expect_mode, fit_index
from pw._numpy.table import FUNCTIONS, spelled
from pw._numpy.views import as_tracer, at_least, reshape, view_read_only
from pw._ops.operands import common_element, common_type, convert, lift, lift_arrays
from pw._ops.slicing import pair_up, repeat_each, take_run
from pw._ops.updating import fit
from pw._tracing import Axes, Tracer
from pw._tracing.shapes import expect_equal, is_list, is_same, to_shape, to_size, with_size
from pw._tracing.sizes import hint
from pw._types import to_dtype, to_element

STATISTICS: dict[str, Callable[..., Any]] = {"mean": ops.mean, "maximum": ops.reduce_max, "minimum": ops.reduce_min}


def flatten(a: Any) -> Tracer:
    flat: Tracer = ops.reshape(x := lift(a), x.size)
    return flat


def _read_along(a: Any, axis: int | None) -> tuple[Tracer, int]:
    x = flatten(a) if axis is None else lift(a)
    return x, normalize_axis_index(axis or 0, x.ndim)


def _refuse_traced(name: str, value: Any, advice: str) -> None:
    if isinstance(value, Tracer):
        raise TypeError(f"the size of the result of np.{name} would depend on a traced value; {advice}")


def _cast_parts(parts: Any, dtype: Any, casting: str) -> list[Any]:
    parts = list(parts)
    element = common_element(*parts) if dtype is None else to_element(dtype)
    for x in (x for x in parts if not common_type(lift_arrays([x])).weak):
        expect_castable(common_element(x), element, casting)
    return [convert(x, element) for x in parts]


@spelled("concatenate")
def _concatenate(
    arrays: Any, axis: int | None = 0, out: None = None, *, dtype: Any = None, casting: str = "same_kind"
) -> Any:
    parts = _cast_parts(arrays, dtype, casting)
    return ops.concat(list(map(flatten, parts)), 0) if axis is None else ops.concat(parts, axis)


@spelled("stack")
def _stack(arrays: Any, axis: int = 0, out: None = None, *, dtype: Any = None, casting: str = "same_kind") -> Any:
    return ops.stack(_cast_parts(map(ops.asarray, arrays), dtype, casting), axis)


@spelled("hstack")
def _stack_sideways(tup: Any, *, dtype: Any = None, casting: str = "same_kind") -> Any:
    parts = [at_least(1, x) for x in tup]
    return _concatenate(parts, int(parts[0].ndim > 1), dtype=dtype, casting=casting)


@spelled("vstack")
def _stack_downwards(tup: Any, *, dtype: Any = None, casting: str = "same_kind") -> Any:
    return _concatenate([at_least(2, x) for x in tup], 0, dtype=dtype, casting=casting)


@spelled("block")
def _block(arrays: Any) -> Any:
    def measure(part: Any) -> tuple[int, int]:
        """The depth of the lists, and the greatest rank in them."""
        if not isinstance(part, list):
            return 0, np.ndim(part)
        depths, ranks = zip(*map(measure, part), strict=True)
        if len(set(depths)) > 1:
            raise ValueError("the lists of np.block must be nested to one depth")
        return depths[0] + 1, max(ranks)

    def join(part: Any, depth: int) -> Any:
        if not depth:
            return ops.expand_dims(part, list(range(rank - np.ndim(part))))
        return ops.concat([join(item, depth - 1) for item in part], -depth)

    rank = max(measure(arrays))
    return join(arrays, measure(arrays)[0])


@spelled("tile")
def _tile(A: Any, reps: Any) -> Any:
    x, counts = lift(A), to_shape(reps)
    x = ops.expand_dims(x, list(range(len(counts) - x.ndim)))
    for axis, count in enumerate(counts, x.ndim - len(counts)):
        if not is_same(count, 1):
            copies = ops.broadcast_to(ops.expand_dims(x, axis), with_size(x.shape, axis, count, x.shape[axis]))
            x = ops.reshape(copies, with_size(x.shape, axis, count * x.shape[axis]))
    return x


@spelled("resize")
def _resize(a: Any, new_shape: Any) -> Any:
    x, shape = flatten(a), to_shape(new_shape)
    if is_same(x.size, 0):
        return ops.zeros(shape, x.dtype)
    return ops.reshape(ops.take(x, ops.arange(math.prod(shape)), mode="wrap"), shape)


@spelled("pad")
def _pad(array: Any, pad_width: Any, mode: str = "constant", *, constant_values: Any = 0) -> Any:
    if mode != "constant" and not is_same(constant_values, 0):
        raise ValueError(f"the mode {mode!r} of np.pad takes no constant_values")
    if mode not in STATISTICS:
        return ops.pad(array, pad_width, "constant" if mode == "empty" else mode, constant_values=constant_values)
    x = lift(array)
    for axis, widths in enumerate(pair_up(pad_width, x.ndim, "pad_width")):
        if expect_equal(x.shape[axis], 0):
            raise ValueError(f"the empty axis {axis} can only be padded with a constant")
        value = STATISTICS[mode](x, axis, keepdims=True)
        value = ops.cast(value if x.element not in ("i32", "i64") else ops.roundeven(value), x.dtype)
        before, after = (repeat_each(value, axis, to_size(width)) for width in widths)
        x = ops.concat([before, x, after], axis)
    return x


@spelled("repeat")
def _repeat(a: Any, repeats: Any, axis: int | None = None) -> Any:
    _refuse_traced("repeat", repeats, "make the counts a static argument, or index with positions that repeat")
    x, axis = _read_along(a, axis)
    if is_list(repeats):
        return ops.take(x, np.arange(x.shape[axis]).repeat(repeats), axis)
    return repeat_each(x, axis, to_size(repeats))


@spelled("roll")
def _roll(a: Any, shift: Any, axis: Axes = None) -> Any:
    x = lift(a)
    if axis is None:
        return ops.reshape(_roll(flatten(x), shift, 0), x.shape)
    shifts = list(shift) if is_list(shift) or np.ndim(shift) else [shift]
    axes = normalize_axis_tuple(axis, x.ndim, allow_duplicate=True)
    for position, own in np.broadcast(np.arange(len(shifts)), axes):
        size, amount = x.shape[own], shifts[position]
        if isinstance(amount, Tracer):
            x = ops.take(x, ops.arange(size) - amount, own, mode="wrap")
        elif hint(size):
            moved = to_size(amount) % size
            x = ops.concat([take_run(x, own, size - moved, moved), take_run(x, own, 0, size - moved)], int(own))
    return x


@spelled("delete")
def _delete(arr: Any, obj: Any, axis: int | None = None) -> Any:
    _refuse_traced("delete", obj, "use pw.where to blank the elements instead")
    x, axis = _read_along(arr, axis)
    return ops.take(x, np.delete(np.arange(x.shape[axis]), obj), axis)


@spelled("compress")
def _compress(condition: Any, a: Any, axis: int | None = None, out: None = None) -> Any:
    _refuse_traced("compress", condition, "use pw.where to blank the other elements instead")
    x, axis = _read_along(a, axis)
    return ops.take(x, np.compress(condition, np.arange(x.shape[axis])), axis)


@spelled("take")
def _take(a: Any, indices: Any, axis: int | None = None, out: None = None, mode: str = "raise") -> Any:
    expect_mode(mode)
    return ops.take(a, indices, axis, mode=mode)


@spelled("insert")
def _insert(arr: Any, obj: Any, values: Any, axis: int | None = None) -> Any:
    if isinstance(obj, Tracer):
        raise TypeError("pw traces np.insert only at known positions; choose between shifted copies with pw.where")
    (x, axis), new = _read_along(arr, axis), lift(values)
    obj = obj if isinstance(obj, slice) or not np.size(obj) else np.asarray(obj)
    new = ops.expand_dims(new, list(range(x.ndim - new.ndim)))
    if not isinstance(obj, slice) and not np.ndim(obj):
        new = ops.moveaxis(new, 0, axis)
    size = int(x.shape[axis])
    count = len(np.insert(np.arange(size), obj, 0)) - size
    count = int(new.shape[axis]) if count == 1 else count
    joined = ops.concat([x, fit(new, with_size(x.shape, axis, count), x.element)], axis)
    return ops.take(joined, np.insert(np.arange(size), obj, np.arange(size, size + count)), axis)


@spelled("choose")
def _choose(a: Any, choices: Any, out: None = None, mode: str = "raise") -> Any:
    element = common_element(*choices)
    *options, index = FUNCTIONS["broadcast_arrays"](*(convert(x, element) for x in choices), a)
    index = fit_index(index, len(options), mode)
    return ops.take_along_axis(ops.stack(options), index[None], 0)[0]


@spelled("meshgrid")
def _meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> tuple[Any, ...]:
    if indexing not in ("xy", "ij"):
        raise ValueError(f'indexing must be "xy" or "ij", but is {indexing!r}')
    axes = [1, 0, *range(2, len(xi))] if indexing == "xy" and len(xi) > 1 else range(len(xi))
    lines = [reshape(x, [-1 if i == own else 1 for i in range(len(xi))]) for x, own in zip(xi, axes, strict=True)]
    grids = lines if sparse else FUNCTIONS["broadcast_arrays"](*lines)
    return tuple(map(lift, grids) if copy else grids)


@spelled("diag")
def _diag(v: Any, k: int = 0) -> Any:
    if (x := as_tracer(v)).ndim == 2:
        return x.diagonal(k)
    if x.ndim != 1:
        raise ValueError(f"np.diag takes one or two axes, but the shape is {x.shape}")
    line = ops.pad(x, (max(k, 0), max(-k, 0))) if k else x
    positions = ops.arange(line.size)
    return ops.where(positions[:, None] + k == positions, line, ops.zeros((), x.dtype))


@spelled("lib.stride_tricks.sliding_window_view")
def _view_windows(x: Any, window_shape: Any, axis: Axes = None) -> Any:
    mimic = np.lib.stride_tricks.sliding_window_view
    return view_read_only(x, lambda whole: _slide(whole, window_shape, axis), mimic, window_shape, axis)


def _slide(x: Tracer, window_shape: Any, axis: Axes) -> Any:
    axes = range(x.ndim) if axis is None else normalize_axis_tuple(axis, x.ndim, allow_duplicate=True)
    for own, width in zip(axes, to_shape(window_shape), strict=True):
        if hint(width) > hint(x.shape[own]):
            raise ValueError(f"a window of {width} is wider than axis {own} of {x.shape}")
        windows = ops.take(x, ops.iota((x.shape[own] - width + 1, 1)) + ops.arange(width), own)
        x = ops.moveaxis(windows, own + 1, -1)
    return x


@spelled("arange")
def _count_up(start: Any = 0, stop: Any = None, step: Any = 1, dtype: Any = None) -> Any:
    if dtype is not None and isinstance(start + step, float):
        # NumPy converts the first two elements, and repeats their distance.
        return lift(np.arange(start, stop, step, dtype))
    return ops.arange(start, stop, step, dtype)


@spelled("eye")
def _eye(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Any:
    return ops.cast(ops.iota((N, 1)) + k == ops.arange(N if M is None else M), dtype)


def _make_blank(like: Tracer) -> Any:
    """A NumPy array of that shape, which takes no memory."""
    return np.broadcast_to(0, tuple(map(int, like.shape)))


def _list_indices(name: str) -> Callable[..., Any]:
    return lambda arr, k=0: getattr(np, f"{name}_indices_from")(_make_blank(arr), k)


def _triangle(keep: Callable[[Any, int], Any]) -> Callable[..., Any]:
    return lambda m, k=0: keep(ops.broadcast_to(m, m.shape * 2) if m.ndim == 1 else m, k)


@spelled("full_like")
def _full_like(
    a: Any, fill_value: Any, dtype: Any = None, order: str = "K", subok: bool = True, shape: Any = None
) -> Any:
    like = as_tracer(a)
    return ops.full(like.shape if shape is None else shape, fill_value, like.dtype if dtype is None else dtype)


@spelled("astype")
def _as_type(x: Tracer, dtype: Any, order: str = "K", casting: str = "unsafe", *, copy: bool = True) -> Any:
    expect_castable(x.element, to_element(dtype), casting)
    converted = ops.cast(x, dtype)
    return x if not copy and converted.element == x.element and not x.type.weak else converted


FUNCTIONS.update(
    {
        **dict.fromkeys(("zeros_like", "empty_like"), lambda a, *args, **kwargs: _full_like(a, 0, *args, **kwargs)),
        "ones_like": lambda a, *args, **kwargs: _full_like(a, 1, *args, **kwargs),
        # NumPy passes these on when they are given like= of a traced value.
        **dict.fromkeys(("zeros", "empty"), lambda shape, dtype=float, order="C": ops.zeros(shape, dtype)),
        "ones": lambda shape, dtype=float, order="C": ops.ones(shape, dtype),
        "array": ops.asarray,
        "asarray": lambda a, dtype=None: _as_type(x := as_tracer(a), x.dtype if dtype is None else dtype, copy=False),
        "full": lambda shape, fill_value, dtype=None, order="C": ops.full(shape, fill_value, dtype),
        "copy": lambda a, order="K": ops.asarray(a),
        "dstack": lambda tup: ops.concat([at_least(3, x) for x in tup], 2),
        "column_stack": lambda tup: ops.concat([x if np.ndim(x) > 1 else at_least(2, x).T for x in tup], 1),
        "append": lambda arr, values, axis=None: _concatenate([ops.asarray(arr), ops.asarray(values)], axis),
        **{f"{name}_indices_from": _list_indices(name) for name in ("triu", "tril")},
        "diag_indices_from": lambda arr: np.diag_indices_from(_make_blank(arr)),
        "take_along_axis": lambda arr, indices, axis=-1: ops.take_along_axis(arr, indices, axis),
        "diagflat": lambda v, k=0: _diag(flatten(v), k),
        "tril": _triangle(ops.tril),
        "triu": _triangle(ops.triu),
        "shape": lambda a: a.shape,
        "ndim": lambda a: a.ndim,
        "size": lambda a, axis=None: a.size if axis is None else a.shape[axis],
        "result_type": lambda *given: to_dtype(
            common_element(*(np.zeros((), x) if isinstance(x, (type, str, np.dtype)) else x for x in given))
        ),
        "iscomplexobj": lambda x: False,
        "isrealobj": lambda x: True,
    }
)
