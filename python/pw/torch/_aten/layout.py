"""Views, copies, constructors, and operators that only move elements."""

from __future__ import annotations

import itertools
import operator
from collections.abc import Sequence
from typing import Any

import torch

import pw
from pw._ops.slicing import Span, put_span, take_span
from pw._tracing import Tracer
from pw._tracing.shapes import is_same, with_size
from pw.torch._aten.rules import Rules, aten, convert, is_half, list_axes, require

rules = Rules()


def _copy(like: Any, x: Tracer, *rest: Any, pin_memory: bool = False, **options: Any) -> Any:
    require(not pin_memory, "pw's memory is not pinned")
    return x


def _along(x: Tracer, dim: int, key: Any) -> Any:
    return x[(*[slice(None)] * (dim % x.ndim), key)]


def _find_span(x: Tracer, dim: int, start: Any, end: Any, step: int) -> Span:
    """By comparisons, as PyTorch does, so that an open size gets the formula that PyTorch infers."""
    size = x.shape[dim]

    def place(bound: Any) -> Any:
        return 0 if bound < -size else bound + size if bound < 0 else size if bound > size else bound

    start, end = 0 if start is None else place(start), size if end is None else place(end)
    return Span(dim % x.ndim, start, end - start if end >= start else 0, operator.index(step))


@rules.add(aten.expand.default)
def _expand(like: Any, x: Tracer, shape: Sequence[int], implicit: bool = False) -> Any:
    return pw.broadcast_to(x, [x.shape[axis - len(shape)] if size == -1 else size for axis, size in enumerate(shape)])


@rules.add(aten.squeeze.default, aten.squeeze.dim, aten.squeeze.dims)
def _squeeze(like: Any, x: Tracer, dim: Any = None) -> Any:
    axes = () if dim is not None and not isinstance(dim, int) and not dim else list_axes(x, dim)
    return pw.squeeze(x, [axis for axis in axes if x.shape[axis] == 1])


@rules.add(aten.slice.Tensor)
def _slice(like: Any, x: Tracer, dim: int = 0, start: Any = None, end: Any = None, step: int = 1) -> Any:
    return take_span(x, _find_span(x, dim, start, end, step))


@rules.add(aten.split_with_sizes.default)
def _split_by(like: Any, x: Tracer, sizes: Sequence[int], dim: int = 0) -> Any:
    bounds = itertools.pairwise([0, *itertools.accumulate(sizes)])
    return [_slice(like, x, dim, start, end) for start, end in bounds]


@rules.add(aten.split.Tensor)
def _split(like: Any, x: Tracer, size: int, dim: int = 0) -> Any:
    require(size > 0 and x.shape[dim] > 0, "there is no element")
    # Comparisons leave the sizes open, where a division would fix their quotient.
    count = next(count for count in itertools.count(1) if count * size >= x.shape[dim])
    return _split_by(like, x, [*[size] * (count - 1), x.shape[dim] - (count - 1) * size], dim)


rules.add(aten.view.default, aten._unsafe_view.default)(lambda like, x, shape: pw.reshape(x, shape))
rules.add(aten.alias.default, aten.detach.default)(_copy)
rules.add(aten.unsqueeze.default)(lambda like, x, dim: pw.expand_dims(x, dim))
rules.add(aten.permute.default)(lambda like, x, order: pw.transpose(x, order))
rules.add(aten.transpose.int)(lambda like, x, a, b: pw.swapaxes(x, a, b) if x.ndim else x)
rules.add(aten.t.default)(lambda like, x: pw.transpose(x))
rules.add(aten.select.int)(lambda like, x, dim, index: _along(x, dim, index))
rules.add(aten.unbind.int)(lambda like, x, dim=0: [_along(x, dim, i) for i in range(x.shape[dim])])
# The operators so far cost PyTorch nothing.
VIEWS = frozenset(rules)

rules.add(aten.clone.default, aten._to_copy.default, torch.ops.prims.convert_element_type.default)(_copy)
rules.add(aten.lift_fresh_copy.default)(_copy)
rules.add(aten.copy.default)(lambda like, x, source, non_blocking=False: pw.broadcast_to(source, x.shape))
rules.add(aten.flip.default)(lambda like, x, dims: pw.flip(x, dims) if x.ndim else x)
rules.add(aten.tril.default)(lambda like, x, diagonal=0: pw.tril(x, diagonal))
rules.add(aten.triu.default)(lambda like, x, diagonal=0: pw.triu(x, diagonal))


@rules.add(aten.cat.default)
def _concatenate(like: Any, parts: Sequence[Tracer], dim: int = 0) -> Any:
    """An empty vector may stand among parts of any rank."""
    return pw.concat([convert(x, like.dtype) for x in parts if x.shape != (0,) or like.ndim == 1], dim)


@rules.add(aten.stack.default)
def _stack(like: Any, parts: Sequence[Tracer], dim: int = 0) -> Any:
    return pw.stack([convert(x, like.dtype) for x in parts], dim)


@rules.add(aten.full.default)
def _fill(like: Any, shape: Sequence[int], value: Any, **options: Any) -> Any:
    return _copy(like, pw.broadcast_to(convert(value, like.dtype), shape), **options)


rules.add(aten.scalar_tensor.default)(lambda like, value, **options: _fill(like, (), value, **options))
rules.add(aten.full_like.default)(lambda like, x, value, **options: _fill(like, x.shape, value, **options))
rules.add(aten.zeros_like.default)(lambda like, x, **options: _fill(like, x.shape, 0, **options))
rules.add(aten.ones_like.default)(lambda like, x, **options: _fill(like, x.shape, 1, **options))
rules.add(aten.fill.Scalar)(lambda like, x, value: _fill(like, x.shape, value))
rules.add(aten.zeros.default)(lambda like, shape, **options: _fill(like, shape, 0, **options))
rules.add(aten.ones.default)(lambda like, shape, **options: _fill(like, shape, 1, **options))
rules.add(aten.new_full.default)(lambda like, x, shape, value, **options: _fill(like, shape, value, **options))
rules.add(aten.new_zeros.default)(lambda like, x, shape, **options: _fill(like, shape, 0, **options))
rules.add(aten.new_ones.default)(lambda like, x, shape, **options: _fill(like, shape, 1, **options))


@rules.add(aten.arange.start_step, aten.arange.start)
def _count(like: Any, start: Any, end: Any, step: Any = 1, **options: Any) -> Any:
    require(
        all(isinstance(bound, int) for bound in (start, end, step)), "PyTorch rounds the steps of a fractional range"
    )
    limit = 2**31 if like.dtype in (torch.int32, torch.int64, torch.float64) else 2**8 if is_half(like.dtype) else 2**24
    require(-limit < start < limit and -limit < end < limit, "the type cannot hold each step")
    is_rising = step == 1 and end >= start
    return _copy(like, pw.iota(end - start) + start if is_rising else pw.arange(start, end, step), **options)


rules.add(aten.arange.default)(lambda like, end, **options: _count(like, 0, end, **options))


@rules.add(aten.repeat.default)
def _tile(like: Any, x: Tracer, counts: Sequence[int]) -> Any:
    shape = (1,) * (len(counts) - x.ndim) + x.shape
    tiled = pw.reshape(x, shape)
    for axis, count in enumerate(counts):
        if not is_same(count, 1):
            copies = pw.broadcast_to(pw.expand_dims(tiled, axis), with_size(tiled.shape, axis, count, shape[axis]))
            tiled = pw.reshape(copies, with_size(tiled.shape, axis, count * shape[axis]))
    return tiled


@rules.add(aten.roll.default)
def _roll(like: Any, x: Tracer, shifts: Sequence[int], dims: Sequence[int] = ()) -> Any:
    require(x.size and x.ndim and dims, "it rolls a flattened or an empty tensor")
    for shift, dim in zip(shifts, dims, strict=True):
        cut = x.shape[dim] - shift % x.shape[dim]
        x = pw.concat([_slice(like, x, dim, cut), _slice(like, x, dim, 0, cut)], dim)
    return x


@rules.add(aten.constant_pad_nd.default)
def _pad(like: Any, x: Tracer, widths: Sequence[int], value: Any = 0) -> Any:
    """The widths start at the last axis, and a negative one cuts."""
    pairs = [*[(0, 0)] * (x.ndim - len(widths) // 2), *reversed(list(zip(widths[::2], widths[1::2], strict=True)))]
    for axis, (before, after) in enumerate(pairs):
        x = _slice(like, x, axis, -before if before < 0 else None, after if after < 0 else None)
    added = [(before if before > 0 else 0, after if after > 0 else 0) for before, after in pairs]
    # `functional.pad` makes a float of any value.
    is_whole = not like.dtype.is_floating_point and isinstance(value, float) and value.is_integer()
    return pw.pad(x, added, constant_values=convert(int(value) if is_whole else value, like.dtype)) if x.ndim else x


@rules.add(aten.slice_scatter.default)
def _replace_slice(
    like: Any, x: Tracer, part: Tracer, dim: int = 0, start: Any = None, end: Any = None, step: int = 1
) -> Any:
    return put_span(x, _find_span(x, dim, start, end, step), convert(part, like.dtype))


@rules.add(aten.select_scatter.default)
def _replace_element(like: Any, x: Tracer, part: Tracer, dim: int, index: int) -> Any:
    require(-x.shape[dim] <= index < x.shape[dim], "the index is out of range")
    start = index + x.shape[dim] if index < 0 else index
    return _replace_slice(like, x, pw.expand_dims(part, dim), dim, start, start + 1)


@rules.add(aten.slice_backward.default)
def _slice_backward(like: Any, x: Tracer, shape: Sequence[int], dim: int, start: int, end: int, step: int) -> Any:
    return _replace_slice(like, pw.zeros(shape, x.dtype), x, dim, start, end, step)


@rules.add(aten.select_backward.default)
def _select_backward(like: Any, x: Tracer, shape: Sequence[int], dim: int, index: int) -> Any:
    return _replace_element(like, pw.zeros(shape, x.dtype), x, dim, index)
