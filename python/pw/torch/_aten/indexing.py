"""Embeddings, gathers and scatters. After a bad index, PyTorch runs the region and raises its own error."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import pw
from pw._ops.indexing import Picks
from pw._ops.slicing import take_slice
from pw._ops.updating import update
from pw._tracing import Tracer
from pw._tracing.shapes import is_same, with_size
from pw.torch._aten.rules import Rules, aten, convert, require, widen

rules = Rules()


def forbid_negative(index: Tracer, size: Any) -> Any:
    """Only Python's indexing counts from the end, so for other operators such an index is made too large."""
    require(index.element in ("i32", "i64"), "the indices are no integers")
    require(size > 0 and index.size, "there is no element")
    return pw.where(index < 0, size, pw.cast(index, "int64"))


def _require_summable(x: Tracer, values: Tracer) -> None:
    require(x.element == values.element != "i1", "the types differ, or are bool")


@rules.add(aten.embedding.default)
def _embed(like: Any, weight: Tracer, indices: Tracer, *settings: Any, **options: Any) -> Any:
    """The settings concern the gradient alone."""
    return pw.take(weight, forbid_negative(indices, weight.shape[0]), 0)


@rules.add(aten.embedding_dense_backward.default)
def _embed_backward(like: Any, gradient: Tracer, indices: Tracer, count: int, padding_idx: int, by_uses: bool) -> Any:
    require(not by_uses, "the gradient is scaled by each row's uses")
    ids = indices if padding_idx < 0 else pw.where(indices == padding_idx, -1, indices)
    return pw.segment_sum(widen(gradient), ids, count)


@rules.add(aten.index_select.default)
def _select(like: Any, x: Tracer, dim: int, index: Tracer) -> Any:
    require(index.ndim <= 1, "PyTorch takes only a vector of indices")
    return pw.take(x, pw.reshape(forbid_negative(index, x.shape[dim]), index.size), dim)


@rules.add(aten.index_add.default)
def _add_at(like: Any, x: Tracer, dim: int, index: Tracer, source: Tracer, alpha: Any = 1) -> Any:
    _require_summable(x, source)
    require(alpha == 1, "the values are scaled")
    positions = pw.reshape(forbid_negative(index, x.shape[dim]), index.size)
    is_alike = index.ndim <= 1 and source.shape == with_size(x.shape, dim % x.ndim, index.size)
    require(is_alike, "PyTorch refuses these shapes")
    return update(x, (*[slice(None)] * (dim % x.ndim), positions), source, "add")


def _trim(x: Tracer, index: Tracer, spared: int | None = None) -> Tracer:
    """An index may be smaller than the tensors that it goes with."""
    require(x.ndim == index.ndim > 0, "the ranks differ, or are 0")
    for axis, size in enumerate(index.shape):
        if axis != spared and x.shape[axis] != size:
            require(size < x.shape[axis], "PyTorch refuses these shapes")
            x = take_slice(x, axis, 0, size)
    return x


@rules.add(aten.gather.default)
def _gather(like: Any, x: Tracer, dim: int, index: Tracer, sparse_grad: bool = False) -> Any:
    positions = forbid_negative(index, x.shape[dim])
    return pw.take_along_axis(_trim(x, index, dim % x.ndim), positions, dim)


def _scatter(op: str, x: Tracer, dim: int, index: Tracer, values: Tracer) -> Any:
    positions, axis, last = forbid_negative(index, x.shape[dim]), dim % x.ndim, x.ndim - 1
    part, positions, values = (
        pw.moveaxis(own, axis, last) for own in (_trim(x, index, axis), positions, _trim(values, index))
    )
    changed = pw.moveaxis(Picks([positions], last, batch=last).record(op, part, [values], part.shape), last, axis)
    return changed if is_same(changed.shape, x.shape) else update(x, tuple(map(slice, changed.shape)), changed)


@rules.add(aten.scatter_add.default)
def _scatter_add(like: Any, x: Tracer, dim: int, index: Tracer, src: Tracer) -> Any:
    _require_summable(x, src)
    return _scatter("scatter_add", x, dim, index, src)


@rules.add(aten.scatter.src, aten.scatter.value)
def _scatter_set(like: Any, x: Tracer, dim: int, index: Tracer, src: Any) -> Any:
    values = src if isinstance(src, Tracer) else pw.broadcast_to(convert(src, like.dtype), index.shape)
    require(values.element == x.element, "the types differ")
    return _scatter("scatter", x, dim, index, values)


def _to_key(x: Tracer, indices: Sequence[Tracer | None]) -> tuple[Any, ...]:
    require(
        all(index is None or index.element != "i1" for index in indices), "a mask gives a size that depends on data"
    )
    require(x.size, "there is no element")
    return tuple(slice(None) if index is None else index for index in indices)


@rules.add(aten.index.Tensor, aten._unsafe_index.Tensor)
def _index(like: Any, x: Tracer, indices: Sequence[Tracer | None]) -> Any:
    return pw.index(x, _to_key(x, indices))


@rules.add(aten.index_put.default, aten._unsafe_index_put.default)
def _put(like: Any, x: Tracer, indices: Sequence[Tracer | None], values: Tracer, accumulate: bool = False) -> Any:
    _require_summable(x, values)
    ranks = [index.ndim for index in indices if index is not None]
    require(values.ndim <= x.ndim - len(ranks) + max(ranks, default=0), "PyTorch refuses values of more axes")
    return update(x, _to_key(x, indices), values, "add" if accumulate else "set")
