"""Losses. On halves, PyTorch rounds each element's loss before it reduces them."""

from __future__ import annotations

from typing import Any

import pw
from pw._tracing import Tracer
from pw.torch._aten.rules import Rules, as_element, aten, convert, require, require_one_float_type, widen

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
    distance, width = abs(_subtract(like, x, target)), as_element(delta, like)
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
    return _reduce(like, losses if weight is None else losses * weight, reduction)
