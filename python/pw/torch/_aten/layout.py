"""Views, copies, constructors, and operators that only move elements."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

import pw
from pw._tracing import Tracer
from pw.torch._aten.rules import Rules, aten, convert, list_axes, require

rules = Rules()


def _copy(like: Any, x: Tracer, *rest: Any, pin_memory: bool = False, **options: Any) -> Any:
    require(not pin_memory, "pw's memory is not pinned")
    return x


def _along(x: Tracer, dim: int, key: Any) -> Any:
    return x[(*[slice(None)] * (dim % x.ndim), key)]


@rules.add(aten.expand.default)
def _expand(like: Any, x: Tracer, shape: Sequence[int], implicit: bool = False) -> Any:
    return pw.broadcast_to(x, [x.shape[axis - len(shape)] if size == -1 else size for axis, size in enumerate(shape)])


@rules.add(aten.squeeze.default, aten.squeeze.dim, aten.squeeze.dims)
def _squeeze(like: Any, x: Tracer, dim: Any = None) -> Any:
    axes = () if dim is not None and not isinstance(dim, int) and not dim else list_axes(x, dim)
    return pw.squeeze(x, [axis for axis in axes if x.shape[axis] == 1])


@rules.add(aten.slice.Tensor)
def _slice(like: Any, x: Tracer, dim: int = 0, start: Any = None, end: Any = None, step: int = 1) -> Any:
    return _along(x, dim, slice(start, end, step))


rules.add(aten.view.default, aten._unsafe_view.default)(lambda like, x, shape: pw.reshape(x, shape))
rules.add(aten.alias.default, aten.detach.default)(_copy)
rules.add(aten.unsqueeze.default)(lambda like, x, dim: pw.expand_dims(x, dim))
rules.add(aten.permute.default)(lambda like, x, order: pw.transpose(x, order))
rules.add(aten.transpose.int)(lambda like, x, a, b: pw.swapaxes(x, a, b) if x.ndim else x)
rules.add(aten.t.default)(lambda like, x: pw.transpose(x))
rules.add(aten.select.int)(lambda like, x, dim, index: _along(x, dim, index))
# The operators so far cost PyTorch nothing.
VIEWS = frozenset(rules)

rules.add(aten.clone.default, aten._to_copy.default, torch.ops.prims.convert_element_type.default)(_copy)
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


def _pad(x: Tracer, shape: Sequence[int], dim: int, start: int) -> Any:
    """Puts x at `start` along an axis of zeros."""
    dim %= len(shape)
    gaps = [[*shape[:dim], size, *shape[dim + 1 :]] for size in (start, shape[dim] - start - x.shape[dim])]
    before, after = ([pw.zeros(gap, x.dtype)] if gap[dim] else [] for gap in gaps)
    return pw.concat([*before, x, *after], dim)


@rules.add(aten.slice_backward.default)
def _slice_backward(like: Any, x: Tracer, shape: Sequence[int], dim: int, start: int, end: int, step: int) -> Any:
    require(step == 1, "the slice has a step")
    return _pad(x, shape, dim, range(shape[dim])[start:end].start)


@rules.add(aten.select_backward.default)
def _select_backward(like: Any, x: Tracer, shape: Sequence[int], dim: int, index: int) -> Any:
    return _pad(pw.expand_dims(x, dim), shape, dim, index % shape[dim])
