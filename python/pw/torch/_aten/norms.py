"""Norms. Layer and group norm keep each row's mean and the reciprocal of its deviation for the backward."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import pw
from pw._tracing import Tracer
from pw._types import is_float
from pw.torch._aten.reductions import compute_moments
from pw.torch._aten.rules import Rules, aten, require, require_one_float_type, widen

rules = Rules()
Axes = tuple[int, ...]


def _check_types(x: Tracer, *parameters: Tracer | None) -> None:
    """Halves may have parameters of float32."""
    elements = {parameter.element for parameter in parameters if parameter is not None}
    is_usual = elements <= {x.element} or elements == {widen(x).element}
    require(is_float(x.element) and is_usual and x.size, "PyTorch refuses these types, or there is no element")


def _require_wider_type(x: Tracer) -> None:
    require(x.element != "f64", "in float64 the moments may overflow, and PyTorch's then give NaN or 0 by the lane")


def _normalize(like: Any, x: Tracer, axes: Axes, weight: Any, bias: Any, eps: float) -> tuple[Any, Any, Any]:
    _check_types(x, weight, bias)
    _require_wider_type(x)
    variance, mean = compute_moments(like, x, axes)
    x = widen(x)
    centre, scale = pw.cast(mean, x.dtype), pw.cast(pw.rsqrt(variance + eps), x.dtype)
    y = (x - centre) * scale
    y = y if weight is None else y * widen(weight)
    return y if bias is None else y + widen(bias), centre, scale


def _pull_back(
    gradient: Tracer, x: Tracer, centre: Tracer, scale: Tracer, weight: Any, axes: Axes, shared: Axes
) -> tuple[Any, Any, Any]:
    """The gradients of x, the weight and the bias. The last two are the same all along the axes `shared`."""
    _check_types(x, weight)
    _require_wider_type(x)
    gradient, normal = widen(gradient), (widen(x) - widen(centre)) * widen(scale)
    weighted = gradient if weight is None else gradient * widen(weight)
    level, tilt = (pw.mean(terms, axes, keepdims=True) for terms in (weighted, weighted * normal))
    return (
        (weighted - level - normal * tilt) * widen(scale),
        pw.sum(gradient * normal, shared),
        pw.sum(gradient, shared),
    )


@rules.add(aten.native_layer_norm)
def _layer_norm(like: Any, x: Tracer, shape: Sequence[int], weight: Any, bias: Any, eps: float) -> Any:
    return _normalize(like, x, tuple(range(x.ndim - len(shape), x.ndim)), weight, bias, eps)


@rules.add(aten.native_layer_norm_backward)
def _layer_norm_backward(
    like: Any, gradient: Tracer, x: Tracer, shape: Sequence[int], centre: Tracer, scale: Tracer, weight: Any, *rest: Any
) -> Any:
    outer = x.ndim - len(shape)
    return _pull_back(gradient, x, centre, scale, weight, tuple(range(outer, x.ndim)), tuple(range(outer)))


@rules.add(aten._fused_rms_norm.default)
def _rms_norm(like: Any, x: Tracer, shape: Sequence[int], weight: Any, eps: float | None) -> Any:
    """Only a GPU has this operator. It also gives the reciprocal of each row's root mean square."""
    require_one_float_type(like, x, weight)
    require(x.size and eps is not None, "there is no element, or PyTorch chooses eps")
    scale = pw.rsqrt(pw.mean(pw.sqr(widen(x)), tuple(range(x.ndim - len(shape), x.ndim)), keepdims=True) + eps)
    y = widen(x) * scale
    return y if weight is None else y * widen(weight), scale


@rules.add(aten._fused_rms_norm_backward.default)
def _rms_norm_backward(
    like: Any, gradient: Tracer, x: Tracer, shape: Sequence[int], scale: Tracer, weight: Any, wanted: Sequence[bool]
) -> Any:
    _check_types(x, weight)
    outer, gradient, normal = x.ndim - len(shape), widen(gradient), widen(x) * scale
    weighted = gradient if weight is None else gradient * widen(weight)
    tilt = pw.mean(weighted * normal, tuple(range(outer, x.ndim)), keepdims=True)
    return (weighted - normal * tilt) * scale, pw.sum(gradient * normal, tuple(range(outer)))


def _group(x: Any, *shape: int) -> Any:
    return None if x is None else pw.reshape(x, shape)


@rules.add(aten.native_group_norm)
def _group_norm(
    like: Any, x: Tracer, weight: Any, bias: Any, batch: int, channels: int, area: int, groups: int, eps: float
) -> Any:
    require(all(size > 0 for size in (batch, channels, area, groups)), "PyTorch refuses these sizes")
    each = channels // groups
    weight, bias = (_group(parameter, groups, each, 1) for parameter in (weight, bias))
    y, centre, scale = _normalize(like, _group(x, batch, groups, each, area), (2, 3), weight, bias, eps)
    return pw.reshape(y, x.shape), _group(centre, batch, groups), _group(scale, batch, groups)


@rules.add(aten.native_group_norm_backward)
def _group_norm_backward(like: Any, gradient: Tracer, x: Tracer, *rest: Any) -> Any:
    centre, scale, weight, batch, channels, area, groups, _ = rest
    each = channels // groups
    full = (_group(tensor, batch, groups, each, area) for tensor in (gradient, x))
    kept = (_group(tensor, batch, groups, 1, 1) for tensor in (centre, scale))
    gradient, rows, centre, scale = *full, *kept
    by_x, by_weight, by_bias = _pull_back(
        gradient, rows, centre, scale, _group(weight, groups, each, 1), (2, 3), (0, 3)
    )
    return pw.reshape(by_x, x.shape), pw.reshape(by_weight, channels), pw.reshape(by_bias, channels)


@rules.add(aten._native_batch_norm_legit_no_training.default)
def _batch_norm(
    like: Any, x: Tracer, weight: Any, bias: Any, mean: Tracer, variance: Tracer, momentum: float, eps: float
) -> Any:
    """With the running statistics. On the CPU it keeps nothing for a backward."""
    _check_types(x, weight, bias, mean, variance)
    scale = 1 / pw.sqrt(widen(variance) + eps) * (1 if weight is None else widen(weight))
    shift = (0 if bias is None else widen(bias)) - widen(mean) * scale
    scale, shift = (_group(own, x.shape[1], *[1] * (x.ndim - 2)) for own in (scale, shift))
    return pw.axpy(shift, widen(x), scale), pw.zeros(0), pw.zeros(0)
