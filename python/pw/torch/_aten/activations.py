"""Activations and their backward operators. Parameters have the names of PyTorch's schemas."""

from __future__ import annotations

import math
from typing import Any

import pw
from pw._tracing import Tracer
from pw.torch._aten.rules import Rules, as_element, aten, require, require_one_float_type

rules = Rules()

GELU_SCALE, GELU_CUBIC = math.sqrt(2 / math.pi), 0.044715


def _gelu_tanh(x: Tracer) -> Any:
    return pw.tanh(GELU_SCALE * (x + GELU_CUBIC * (x * x * x)))


def _gelu_erf(x: Tracer, approximate: str) -> Any:
    require(approximate == "none", "no such approximation")
    return pw.erf(x * math.sqrt(0.5))


@rules.add_formula(aten.gelu)
def _gelu(x: Tracer, approximate: str = "none") -> Any:
    return 0.5 * x * (1 + (_gelu_tanh(x) if approximate == "tanh" else _gelu_erf(x, approximate)))


@rules.add_formula(aten.gelu_backward)
def _gelu_backward(gradient: Tracer, x: Tracer, approximate: str = "none") -> Any:
    if approximate == "tanh":
        tanh, inner_slope = _gelu_tanh(x), GELU_SCALE * (1 + 3 * GELU_CUBIC * (x * x))
        return gradient * (0.5 * (1 + tanh) + 0.5 * x * (1 - tanh * tanh) * inner_slope)
    density = pw.exp(x * x * -0.5) * (0.5 * GELU_SCALE)
    return gradient * (0.5 * (1 + _gelu_erf(x, approximate)) + x * density)


@rules.add_formula(aten.silu)
def _silu(x: Tracer) -> Any:
    return x * pw.sigmoid(x)


@rules.add_formula(aten.silu_backward)
def _silu_backward(gradient: Tracer, x: Tracer) -> Any:
    sigmoid = pw.sigmoid(x)
    return gradient * sigmoid * (1 + x * (1 - sigmoid))


@rules.add_formula(aten.mish)
def _mish(x: Tracer) -> Any:
    return x * pw.tanh(pw.softplus(x))


@rules.add_formula(aten.mish_backward)
def _mish_backward(gradient: Tracer, x: Tracer) -> Any:
    gate = pw.tanh(pw.softplus(x))
    return gradient * (gate + x * pw.sigmoid(x) * (1 - gate * gate))


@rules.add_formula(aten.softplus)
def _softplus(x: Tracer, beta: float = 1, threshold: float = 20) -> Any:
    require(threshold < 80, "PyTorch's exponential overflows below the threshold")
    return pw.where(x * beta > threshold, x, pw.softplus(x * beta) / beta)


@rules.add_formula(aten.softplus_backward)
def _softplus_backward(gradient: Tracer, x: Tracer, beta: float, threshold: float) -> Any:
    power = pw.exp(x * beta)
    return pw.where(x * beta > threshold, gradient, gradient * power / (power + 1))


@rules.add_formula(aten.elu)
def _elu(x: Tracer, alpha: float = 1, scale: float = 1, input_scale: float = 1) -> Any:
    return pw.where(x < 0, pw.expm1(x * input_scale) * (alpha * scale), x * scale)


@rules.add_formula(aten.elu_backward)
def _elu_backward(gradient: Tracer, alpha: float, scale: float, input_scale: float, is_result: bool, x: Tracer) -> Any:
    require(alpha > 0 or not is_result, "the result does not tell the side")
    slope = x + alpha * scale if is_result else alpha * scale * pw.exp(x * input_scale)
    return pw.where(x > 0, gradient * scale, gradient * input_scale * slope)


@rules.add_formula(aten.leaky_relu)
def _leaky_relu(x: Tracer, negative_slope: float = 0.01) -> Any:
    return pw.where(x > 0, x, x * negative_slope)


@rules.add_formula(aten.leaky_relu_backward)
def _leaky_relu_backward(gradient: Tracer, x: Tracer, negative_slope: float, self_is_result: bool) -> Any:
    require(negative_slope >= 0 or not self_is_result, "the result does not tell the side")
    return pw.where(x > 0, gradient, gradient * negative_slope)


@rules.add_formula(aten.hardtanh_backward)
def _hardtanh_backward(gradient: Tracer, x: Tracer, min_val: float, max_val: float) -> Any:
    return pw.where((x > min_val) & (x < max_val), gradient, 0)


@rules.add_formula(aten.hardsigmoid)
def _hardsigmoid(x: Tracer) -> Any:
    return pw.clamp(x + 3, 0, 6) / 6


@rules.add_formula(aten.hardsigmoid_backward)
def _hardsigmoid_backward(gradient: Tracer, x: Tracer) -> Any:
    return pw.where((x > -3) & (x < 3), gradient * (1 / 6), 0)


@rules.add_formula(aten.hardswish)
def _hardswish(x: Tracer) -> Any:
    return x * pw.clamp(x + 3, 0, 6) / 6


@rules.add_formula(aten.hardswish_backward)
def _hardswish_backward(gradient: Tracer, x: Tracer) -> Any:
    return pw.where(x <= -3, 0, pw.where(x < 3, gradient * (x / 3 + 0.5), gradient))


@rules.add_formula(aten.sigmoid_backward)
def _sigmoid_backward(gradient: Tracer, y: Tracer) -> Any:
    return gradient * (1 - y) * y


@rules.add_formula(aten.tanh_backward)
def _tanh_backward(gradient: Tracer, y: Tracer) -> Any:
    return gradient * (1 - y * y)


@rules.add_formula(aten.threshold_backward)
def _threshold_backward(gradient: Tracer, x: Tracer, threshold: float) -> Any:
    return pw.where(x <= threshold, 0, gradient)


@rules.add(aten.native_dropout_backward)
def _dropout_backward(like: Any, gradient: Tracer, mask: Tracer, scale: float) -> Any:
    require_one_float_type(like, gradient)
    return as_element(gradient, like) * as_element(mask, like) * scale
