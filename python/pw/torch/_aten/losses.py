"""Losses. On halves, PyTorch rounds each element's loss before it reduces them."""

from __future__ import annotations

from typing import Any

import pw
from pw._tracing import Tracer
from pw.torch._aten.indexing import forbid_negative
from pw.torch._aten.rules import Rules, as_element, as_factor, aten, convert, require, require_one_float_type, widen

rules = Rules()

NONE, MEAN, SUM = range(3)


def _reduce(like: Any, losses: Tracer, reduction: int) -> Any:
    rounded = as_element(losses, like)
    return rounded if reduction == NONE else pw.mean(rounded) if reduction == MEAN else pw.sum(rounded)


def _subtract(like: Any, x: Tracer, target: Tracer, *others: Tracer) -> Any:
    require_one_float_type(like, x, target, others)
    return widen(x - target)


def _get_share(like: Any, x: Tracer, reduction: int, factor: float = 1) -> Any:
    """What each element's gradient is scaled by."""
    require(x.size, "there is no element")
    share = factor / x.size if reduction == MEAN else factor
    return widen(convert(share, like.dtype))


@rules.add(aten.mse_loss)
def _squared_error(like: Any, x: Tracer, target: Tracer, reduction: int = MEAN) -> Any:
    return _reduce(like, pw.sqr(_subtract(like, x, target)), reduction)


@rules.add(aten.mse_loss_backward)
def _squared_error_backward(like: Any, gradient: Tracer, x: Tracer, target: Tracer, reduction: int) -> Any:
    scaled = _get_share(like, x, reduction, 2) * _subtract(like, x, target, gradient)
    return as_element(scaled, like) * widen(gradient)


@rules.add(aten.smooth_l1_loss)
def _smooth_l1(like: Any, x: Tracer, target: Tracer, reduction: int = MEAN, beta: float = 1) -> Any:
    require(beta >= 0, "PyTorch refuses a negative beta")
    distance, width = abs(_subtract(like, x, target)), as_element(beta, like)
    return _reduce(
        like, pw.where(distance < width, 0.5 * distance * distance / width, distance - 0.5 * width), reduction
    )


@rules.add(aten.huber_loss)
def _huber(like: Any, x: Tracer, target: Tracer, reduction: int = MEAN, delta: float = 1) -> Any:
    require(delta > 0, "PyTorch refuses such a delta")
    require_one_float_type(like, x, target)
    distance, width = abs(widen(x) - widen(target)), as_factor(delta, like)
    losses = pw.where(distance < width, 0.5 * distance * distance, width * (distance - 0.5 * width))
    return _reduce(like, losses, reduction)


@rules.add(aten.binary_cross_entropy_with_logits)
def _binary_cross_entropy(
    like: Any, x: Tracer, target: Tracer, weight: Any = None, pos_weight: Any = None, reduction: int = MEAN
) -> Any:
    """PyTorch composes it of whole operators, so each step rounds."""
    require_one_float_type(like, x, target, weight, pos_weight)
    surprise = pw.softplus(-x)
    if pos_weight is not None:
        surprise = surprise * ((pos_weight - 1) * target + 1)
    losses = (1 - target) * x + surprise
    losses = losses if weight is None else losses * weight
    require(losses.shape == x.shape == target.shape, "PyTorch refuses these shapes")
    return _reduce(like, losses, reduction)


def _weigh_targets(x: Tracer, target: Tracer, weight: Any, ignore_index: int) -> tuple[Any, Any, Any]:
    """Each row's class, whether it counts, and its weight, all with an axis of size 1 for the classes."""
    require(target.element == "i64" and target.ndim == x.ndim - 1, "PyTorch refuses such targets")
    counts = (target != ignore_index)[..., None]
    classes = forbid_negative(pw.where(counts, target[..., None], 0), x.shape[-1])
    return classes, counts, pw.ones((), widen(x).dtype) if weight is None else widen(pw.take(weight, classes, 0))


@rules.add(aten.nll_loss_forward.default)
def _surprise(like: Any, x: Tracer, target: Tracer, weight: Any, reduction: int, ignore_index: int) -> Any:
    """Also gives the sum of the weights."""
    require_one_float_type(like, x, weight)
    classes, counts, weights = _weigh_targets(x, target, weight, ignore_index)
    losses = pw.where(counts, -widen(pw.take_along_axis(x, classes, -1)) * weights, 0)
    if reduction == NONE and x.ndim == 2:
        return losses[:, 0], 0
    total = pw.sum(pw.where(counts, weights, 0))
    return pw.sum(losses) / total if reduction == MEAN else pw.sum(losses), total


@rules.add(aten.nll_loss_backward.default)
def _surprise_backward(
    like: Any,
    gradient: Tracer,
    x: Tracer,
    target: Tracer,
    weight: Any,
    reduction: int,
    ignore_index: int,
    total: Tracer,
) -> Any:
    require_one_float_type(like, gradient, x, weight, total)
    classes, counts, weights = _weigh_targets(x, target, weight, ignore_index)
    share = as_element(widen(gradient) / widen(total), like) if reduction == MEAN else widen(gradient)
    return pw.where(pw.where(counts, classes, -1) == pw.iota(x.shape[-1]), -share[..., None] * weights, 0)
