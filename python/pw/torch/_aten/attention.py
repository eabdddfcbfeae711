"""Attention and its backward, as plain formulas. Whether the scores are ever stored is up to the compiler."""

from __future__ import annotations

import math
from typing import Any

import torch

import pw
from pw._tracing import Tracer
from pw._tracing.shapes import is_same
from pw.torch._aten import fused_attention  # noqa: F401
from pw.torch._aten.products import require_plain_product
from pw.torch._aten.rules import Rules, aten, require, widen

rules = Rules()


def _group(x: Tracer, key: Tracer) -> Any:
    """Where several heads of queries share one of keys, they get an axis of their own."""
    batch, heads, *rest = x.shape
    return x if is_same(heads, key.shape[1]) else pw.reshape(x, (batch, key.shape[1], heads // key.shape[1], *rest))


def _get_scale(query: Tracer, scale: float | None) -> Any:
    return query.shape[-1] ** -0.5 if scale is None else scale


def _multiply(subscripts: str, a: Tracer, b: Tracer) -> Any:
    """As fused kernels do on halves: both factors are rounded to b's type, and the result is not."""
    return pw.einsum(subscripts, widen(pw.cast(a, b.dtype)), widen(b))


def _score(query: Tracer, key: Tracer, mask: Tracer | None, is_causal: bool, scale: float | None) -> Any:
    require(query.size and key.size, "there is no element")
    require(query.shape[0] == key.shape[0] and query.shape[1] % key.shape[1] == 0, "PyTorch refuses these shapes")
    scores = _multiply("bh...qe,bhke->bh...qk", _group(query, key), key) * _get_scale(query, scale)
    rows, columns = scores.shape[-2:]
    if is_causal:
        scores = pw.where(pw.iota((rows, 1)) >= pw.iota(columns), scores, -math.inf)
    if mask is None:
        return scores
    mask = _group(pw.broadcast_to(mask, (*query.shape[:3], columns)), key)
    return pw.where(mask, scores, -math.inf) if mask.element == "i1" else scores + widen(mask)


@rules.add(torch.ops.pw.attend.default)
def _attend(like: Any, query: Tracer, key: Tracer, value: Tracer, *settings: Any) -> Any:
    """A query whose keys are all masked gets 0 for both results."""
    require(key.shape == value.shape and query.shape[-1] == key.shape[-1], "PyTorch refuses these shapes")
    scores = _score(query, key, *settings)
    mixed, total = _multiply("bh...qk,bhke->bh...qe", pw.softmax(scores), value), pw.logsumexp(scores, -1)
    return pw.reshape(mixed, query.shape), pw.reshape(pw.where(total == -math.inf, 0, total), query.shape[:3])


@rules.add(torch.ops.pw.attend_backward.default)
def _attend_backward(
    like: Any, gradient: Tracer, out: Tracer, total: Tracer, query: Tracer, key: Tracer, value: Tracer, *settings: Any
) -> Any:
    weights = pw.exp(_score(query, key, *settings) - _group(total, key)[..., None])
    gradient, out = _group(gradient, key), _group(out, key)
    by_weights = _multiply("bh...qe,bhke->bh...qk", gradient, value)
    level = pw.sum(widen(gradient) * widen(out), -1, keepdims=True)
    by_scores = weights * (by_weights - level) * _get_scale(query, settings[-1])
    over_queries = "bhqk,bhqe->bhke" if weights.ndim == 4 else "bhgqk,bhgqe->bhke"
    return (
        pw.reshape(_multiply("bh...qk,bhke->bh...qe", by_scores, key), query.shape),
        _multiply(over_queries, by_scores, _group(query, key)),
        _multiply(over_queries, weights, gradient),
    )


@rules.add(aten._scaled_dot_product_flash_attention_for_cpu.default)
def _attend_on_cpu(
    like: Any,
    query: Tracer,
    key: Tracer,
    value: Tracer,
    dropout_p: float = 0,
    is_causal: bool = False,
    attn_mask: Tracer | None = None,
    scale: float | None = None,
) -> Any:
    require_plain_product(like, query, key, value, attn_mask)
    require(dropout_p == 0, "PyTorch refuses dropout here")
    require(attn_mask is None or attn_mask.ndim in (2, 4), "PyTorch refuses such a mask")
    return _attend(like, query, key, value, attn_mask, is_causal, scale)


@rules.add(aten._scaled_dot_product_flash_attention_for_cpu_backward.default)
def _attend_on_cpu_backward(
    like: Any,
    gradient: Tracer,
    query: Tracer,
    key: Tracer,
    value: Tracer,
    out: Tracer,
    logsumexp: Tracer,
    dropout_p: float,
    is_causal: bool,
    attn_mask: Tracer | None = None,
    scale: float | None = None,
) -> Any:
    require_plain_product(like, gradient, query, key, value, out, logsumexp, attn_mask)
    return _attend_backward(like, gradient, out, logsumexp, query, key, value, attn_mask, is_causal, scale)
