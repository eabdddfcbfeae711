"""The pointwise ops that take several steps or depend on the type. The others follow from their definitions."""

from __future__ import annotations

import math

import numpy as np

from pw._spellings import ONNX
from pw._types import NAMES, is_float
from pw.onnx._writer import Formula, Writer


def _log1p(w: Writer, x: str) -> str:
    """Goldberg's correction for the rounding of 1 + x."""
    u = w.Add(x, 1)
    corrected = w.Mul(w.Log(u), w.Div(x, w.Sub(u, 1)))
    return w.Where(w.Or(w.Equal(u, 1), w.Equal(x, math.inf)), x, corrected)


def _expm1(w: Writer, x: str) -> str:
    """Kahan's correction for the rounding of exp(x)."""
    u = w.Exp(x)
    near = w.Where(w.Equal(u, 1), x, w.Mul(w.Sub(u, 1), w.Div(x, w.Log(u))))
    return w.Where(w.Less(w.Abs(x), 1), near, w.Sub(u, 1))


def _sigmoid_slope(w: Writer, x: str) -> str:
    small = w.Exp(w.Neg(w.Abs(x)))
    return w.Div(small, w.Mul(w.Add(small, 1), w.Add(small, 1)))


def _hypot(w: Writer, a: str, b: str) -> str:
    large, small = w.Max(w.Abs(a), w.Abs(b)), w.Min(w.Abs(a), w.Abs(b))
    ratio = w.Where(w.Equal(large, small), 1, w.Div(small, large))
    is_infinite = w.Or(w.Equal(w.Abs(a), math.inf), w.Equal(w.Abs(b), math.inf))
    return w.Where(is_infinite, math.inf, w.Mul(large, w.Sqrt(w.Add(w.Mul(ratio, ratio), 1))))


def _is_negative(w: Writer, x: str) -> str:
    """-0 is."""
    return w.Or(w.Less(x, 0), w.Less(w.Div(1, x), 0))


def _atan2(w: Writer, y: str, x: str) -> str:
    angle = w.Atan(w.Where(w.Equal(w.Abs(y), w.Abs(x)), w.Mul(w.Sign(y), w.Sign(x)), w.Div(y, x)))
    return w.Add(angle, w.Where(_is_negative(w, x), w.Where(_is_negative(w, y), -math.pi, math.pi), 0))


def _round(w: Writer, x: str) -> str:
    whole = w.pointwise("trunc", x)
    return w.Where(w.Equal(w.Abs(w.Sub(x, whole)), 0.5), w.Add(whole, w.Sign(x)), w.Round(x))


def _divide(w: Writer, a: str, b: str) -> str:
    """A runtime may trap where an integer is divided by 0, or the least by -1."""
    if is_float(w.element):
        return w.Div(a, b)
    is_special = w.Or(w.Equal(b, 0), w.Equal(b, -1))
    return w.Where(is_special, w.Mul(a, b), w.Div(a, w.Where(is_special, 1, b)))


def _add_quotient(w: Writer, t: str, a: str, b: str, scale: str) -> str:
    return ONNX["addcdiv"](w, t, a, b, scale) if is_float(w.element) else w.Add(t, _divide(w, w.Mul(scale, a), b))


def _fmod(w: Writer, a: str, b: str) -> str:
    """ONNX Runtime takes an integer's through float64."""
    if is_float(w.element):
        return w.Mod(a, b, fmod=1)
    return w.Where(w.Equal(b, 0), 0, w.Sub(a, w.Mul(_divide(w, a, b), b)))


def _remainder(w: Writer, a: str, b: str) -> str:
    rest = _fmod(w, a, b)
    return w.Where(w.Less(w.Mul(w.Sign(rest), w.Sign(b)), 0), w.Add(rest, b), rest)


def _power(w: Writer, a: str, b: str) -> str:
    """Integers are squared and multiplied, for the same reason."""
    if is_float(w.element):
        return w.Pow(a, b)
    power, square = w.Identity(1), a
    for bit in range(int(abs(w.numbers.get(b, np.iinfo(NAMES[w.element]).max))).bit_length() or 1):
        power = w.Where(w.Equal(w.BitwiseAnd(b, 1 << bit), 0), power, w.Mul(power, square))
        square = w.Mul(square, square)
    return w.Where(w.And(w.Less(b, 0), w.Not(w.Equal(w.Abs(a), 1))), 0, power)


def _power_slope(w: Writer, a: str, b: str) -> str:
    """One less than a huge exponent is odd, though it rounds to an even number."""
    slope, is_exact = ONNX["pow_slope"](w, a, b), w.Equal(w.Sub(b, w.Sub(b, 1)), 1)
    is_rounded = w.And(w.Not(is_exact), w.Greater(w.Abs(b), 2))
    return w.Where(w.And(w.Less(a, 0), is_rounded), w.Neg(slope), slope)


def _lerp(w: Writer, a: str, b: str, weight: str) -> str:
    """From the nearer end, so that each end is exact. The ends are halved where their distance overflows."""
    is_near = w.Less(w.Abs(weight), 0.5)
    start, share = w.Where(is_near, a, b), w.Where(is_near, weight, w.Sub(weight, 1))
    scale = w.Where(w.Equal(w.Abs(w.Sub(b, a)), math.inf), 0.5, 1)
    moved = w.Add(w.Mul(start, scale), w.Mul(share, w.Sub(w.Mul(b, scale), w.Mul(a, scale))))
    return w.Where(w.Equal(share, 0), w.Mul(start, w.Sub(1, share)), w.Div(moved, scale))


def _select(w: Writer, condition: str, a: str, b: str) -> str:
    if w.element == "i1":
        return w.Or(w.And(condition, a), w.And(w.Not(condition), b))
    return w.Where(condition, a, b)


def _logic(operator: str) -> Formula:
    return lambda w, *x: getattr(w, operator if w.element == "i1" else f"Bitwise{operator}")(*x)


def _order(operator: str) -> Formula:
    return lambda w, *x: getattr(w, operator)(*(w.cast(v, "i32") if w.element == "i1" else v for v in x))


FORMULAS: dict[str, Formula] = ONNX | {
    **{op: _logic(op.capitalize()) for op in ("and", "or", "xor", "not")},
    "lt": _order("Less"),
    "le": _order("LessOrEqual"),
    "gt": _order("Greater"),
    "ge": _order("GreaterOrEqual"),
    "expm1": _expm1,
    "log1p": _log1p,
    "round": _round,
    "sigmoid_slope": _sigmoid_slope,
    "hypot": _hypot,
    "atan2": _atan2,
    "div": _divide,
    "fmod": _fmod,
    "remainder": _remainder,
    "pow": _power,
    "pow_slope": _power_slope,
    "select": _select,
    "lerp": _lerp,
    "addcdiv": _add_quotient,
}
