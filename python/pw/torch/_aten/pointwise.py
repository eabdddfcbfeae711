"""Arithmetic, functions of one element, and logic."""

from __future__ import annotations

from typing import Any

import torch

import pw
from pw._spellings import ATEN
from pw._tracing import Tracer
from pw._tracing.sizes import hint
from pw._types import NAMES
from pw.torch._aten.rules import Rule, Rules, as_element, as_factor, aten, convert, is_half, is_on_gpu, require

rules = Rules()

# Of the functions that match pw's one to one, those that give integers too, and those that give bools too.
ON_INTEGERS = {"abs", "neg", "floor", "ceil", "trunc"}
ON_BOOLS = {"maximum", "minimum", "bitwise_and", "bitwise_or", "bitwise_xor", "bitwise_not"}


def _require_nothing(like: Any) -> None:
    pass


def _require_float(like: Any) -> None:
    require(like.dtype.is_floating_point, "on integers, PyTorch raises errors that a kernel cannot")


def _require_number(like: Any) -> None:
    require(like.dtype != torch.bool, "this is arithmetic on bools")


def _require_wide_float(like: Any) -> None:
    require(like.dtype in (torch.float32, torch.float64), "PyTorch has no kernel for this type")


def _direct(function: Rule, check: Rule = _require_nothing) -> Rule:
    def rule(like: Any, *operands: Any) -> Any:
        check(like)
        return function(*(as_element(x, like) for x in operands))

    return rule


# A rule further down replaces one of these.
for name, own in (ATEN | {name: name for name in ("fmod", "maximum", "minimum")}).items():
    check = _require_nothing if name in ON_BOOLS else _require_number if name in ON_INTEGERS else _require_float
    rules.add(getattr(aten, name))(_direct(getattr(pw, own), check))
for name in ("erfcx", "log_ndtr", "ndtri"):
    rules.add(getattr(aten, f"special_{name}"))(_direct(getattr(pw, name), _require_wide_float))
rules.add(aten.round.default)(_direct(pw.roundeven, _require_number))
rules.add(aten.relu)(_direct(lambda x: pw.where(x < 0, 0, x), _require_number))


@rules.add(aten.sign, aten.sgn)
def _sign(like: Any, x: Tracer) -> Any:
    _require_number(like)
    return convert(x > 0, like.dtype) - convert(x < 0, like.dtype)


@rules.add(aten.add)
def _add(like: Any, a: Any, b: Any, alpha: Any = 1) -> Any:
    require(not isinstance(alpha, bool) or like.dtype == torch.bool, "PyTorch refuses a bool as a factor of numbers")
    # Only the CPU's kernel rounds a number to a half.
    take = as_factor if is_on_gpu(like) else as_element
    if alpha == 1:
        return take(a, like) + take(b, like)
    _require_number(like)
    return pw.axpy(take(a, like), take(b, like), take(alpha, like))


@rules.add(aten.sub)
def _subtract(like: Any, a: Any, b: Any, alpha: Any = 1) -> Any:
    is_bool = lambda x: x.element == "i1" if isinstance(x, Tracer) else isinstance(x, bool)
    require(not any(map(is_bool, (a, b, alpha))), "PyTorch refuses to subtract with a bool")
    take = as_factor if is_on_gpu(like) else as_element
    return take(a, like) - take(b, like) if alpha == 1 else _add(like, a, b, -alpha)


@rules.add(aten.rsub)
def _subtract_from(like: Any, a: Any, b: Any, alpha: Any = 1) -> Any:
    return _subtract(like, b, a, alpha)


@rules.add(aten.mul)
def _multiply(like: Any, a: Any, b: Any) -> Any:
    return as_element(a, like) * as_factor(b, like)


def _is_safe_divisor(like: Any, divisor: Any) -> bool:
    """Of integers, so that no error can arise."""
    return like.dtype in (torch.int32, torch.int64) and not isinstance(divisor, Tracer) and divisor > 0


def _truncate(a: Tracer, b: Tracer) -> Any:
    return pw.floor_divide(a - pw.fmod(a, b), b)


@rules.add(aten.div, aten.true_divide)
def _divide(like: Any, a: Any, b: Any, rounding_mode: str | None = None) -> Any:
    if _is_safe_divisor(like, b):
        return (pw.floor_divide if rounding_mode == "floor" else _truncate)(as_element(a, like), as_element(b, like))
    _require_float(like)
    a, b = as_element(a, like), as_factor(b, like)
    if rounding_mode is None:
        return a / b
    require(not is_half(like.dtype), "the steps of a whole quotient round to halves or not, as the shapes have it")
    if rounding_mode == "trunc":
        return pw.trunc(a / b)
    whole = pw.floor_divide(a, b)
    # A quotient of 0 is less than 1 in size, and has a sign.
    return pw.where(whole == 0, a / b * 0, whole)


rules.add(aten.floor_divide)(lambda like, a, b: _divide(like, a, b, "floor"))


@rules.add(aten.remainder)
def _remainder(like: Any, a: Any, b: Any) -> Any:
    """Unlike pw's own, a remainder of 0 has the dividend's sign."""
    if not _is_safe_divisor(like, b):
        _require_float(like)
    rest, b = pw.fmod(as_element(a, like), as_element(b, like)), as_element(b, like)
    return pw.where((rest != 0) & ((rest < 0) != (b < 0)), rest + b, rest)


@rules.add(aten.pow)
def _power(like: Any, a: Any, b: Any) -> Any:
    _require_float(like)
    base = as_element(a, like)
    # PyTorch's own special cases, which differ from pow at -0 and -inf.
    if not isinstance(b, Tracer) and b in (0.5, -0.5) and like.dtype != torch.float16:
        return pw.sqrt(base) if b > 0 else pw.rsqrt(base)
    return pw.sqr(base) if not isinstance(b, Tracer) and b == 2 else pw.pow(base, as_element(b, like))


@rules.add(aten.clamp, aten.clamp_min)
def _clamp(like: Any, x: Tracer, min: Any = None, max: Any = None) -> Any:
    _require_number(like)
    x = as_element(x, like)
    for bound, is_past in ((min, pw.lt), (max, pw.gt)):
        if bound is not None:
            # Beside a bound of 0, a -0 stays.
            limit = as_element(bound, like)
            x = pw.where(is_past(x, limit) | (limit != limit), limit, x)
    return x


@rules.add(aten.clamp_max)
def _clamp_from_above(like: Any, x: Tracer, max: Any) -> Any:
    return _clamp(like, x, None, max)


@rules.add(aten.hardtanh)
def _hardtanh(like: Any, x: Tracer, min_val: Any = -1, max_val: Any = 1) -> Any:
    _require_float(like)
    return _clamp(like, x, min_val, max_val)


@rules.add(aten.addcmul)
def _add_product(like: Any, t: Tracer, a: Tracer, b: Tracer, value: Any = 1) -> Any:
    _require_number(like)
    return as_element(t, like) + as_factor(value, like) * as_element(a, like) * as_element(b, like)


@rules.add(aten.addcdiv)
def _add_quotient(like: Any, t: Tracer, a: Tracer, b: Tracer, value: Any = 1) -> Any:
    _require_float(like)
    return as_element(t, like) + as_factor(value, like) * as_element(a, like) / as_element(b, like)


@rules.add(aten.lerp)
def _lerp(like: Any, start: Tracer, end: Tracer, weight: Any) -> Any:
    """Not pw's own, which stays finite between the extremes and beside an infinity, where PyTorch's does not."""
    _require_float(like)
    start, end = as_element(start, like), as_element(end, like)
    weight = as_element(weight, like) if isinstance(weight, Tracer) else as_factor(weight, like)
    is_near = abs(weight) < 0.5
    return pw.axpy(pw.where(is_near, start, end), end - start, pw.where(is_near, weight, weight - 1))


def _get_common_type(a: Tracer, b: Any) -> Any:
    def stand_in(x: Any) -> Any:
        if not isinstance(x, Tracer):
            return hint(x)
        return torch.empty([1] * min(x.ndim, 1), dtype=getattr(torch, NAMES[x.element]), device="meta")

    return torch.result_type(stand_in(a), stand_in(b))


def _comparison(function: Rule) -> Rule:
    def rule(like: Any, a: Tracer, b: Any) -> Any:
        common = _get_common_type(a, b)
        return function(convert(a, common), convert(b, common))

    return rule


for name in ("eq", "ne", "lt", "le", "gt", "ge"):
    rules.add(getattr(aten, name))(_comparison(getattr(pw, name)))
for name in ("not", "and", "or", "xor"):
    rules.add(getattr(aten, f"logical_{name}"))(_direct(getattr(pw, f"bitwise_{name}")))
rules.add(aten.isnan.default)(lambda like, x: pw.isnan(x))
rules.add(aten.isinf.default)(lambda like, x: ~(pw.isfinite(x) | pw.isnan(x)))


@rules.add(aten.where.self)
def _where(like: Any, condition: Tracer, a: Any, b: Any) -> Any:
    return pw.where(condition, convert(a, like.dtype), convert(b, like.dtype))


@rules.add(aten.masked_fill.Scalar, aten.masked_fill.Tensor)
def _masked_fill(like: Any, x: Tracer, mask: Tracer, value: Any) -> Any:
    require(not isinstance(value, Tracer) or value.element == x.element, "PyTorch checks that the value fits")
    return _where(like, mask, value, x)
