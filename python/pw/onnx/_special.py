"""The special functions, which ONNX lacks. Short formulas in float64 stand in for the compiler's long polynomials."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import Any

import numpy as np
from numpy.polynomial import Polynomial

from pw.onnx._writer import Formula, Writer, refuse

SQRT2, SQRT_PI = math.sqrt(2), math.sqrt(math.pi)
# By their index.
BERNOULLI = {2: 1 / 6, 4: -1 / 30, 6: 1 / 42, 8: -1 / 30, 10: 5 / 66, 12: -691 / 2730, 14: 7 / 6}
# An argument grows by this much before an asymptotic series takes it.
SHIFT = 16


def _evaluate(w: Writer, coefficients: Iterable[Any], x: str) -> str:
    """A polynomial, whose constant comes first."""
    highest, *rest = list(coefficients)[::-1]
    total = w.Identity(highest)
    for coefficient in rest:
        total = w.Add(w.Mul(total, x), coefficient)
    return total


def _widen(w: Writer, x: str) -> str:
    """Adds a last axis, along which the terms of a sum will lie."""
    return w.Unsqueeze(x, [-1])


def _total(w: Writer, terms: str) -> str:
    return w.ReduceSum(terms, [-1], keepdims=0)


def _get_order(w: Writer, op: str, n: str) -> int:
    if n not in w.numbers or w.numbers[n] not in range(100):
        raise refuse(op, ", unless its order is one constant whole number below 100")
    return int(w.numbers[n])


def _erfcx(w: Writer, x: str) -> str:
    """The midpoint rule on its integral over a Gaussian, plus the residue of the pole that the rule steps over."""
    step, size = 0.5, w.Abs(x)
    squares = ((np.arange(13) + 0.5) * step) ** 2
    terms = w.Div(2 * step / math.pi * np.exp(-squares), w.Add(w.Div(squares, _widen(w, size)), _widen(w, size)))
    twice_growth = w.Mul(w.Exp(w.Mul(x, x)), 2)
    residue = w.Div(twice_growth, w.Add(w.Exp(w.Mul(size, 2 * math.pi / step)), 1))
    value = w.Add(_total(w, terms), w.Where(w.Less(size, math.pi / step), residue, 0))
    return w.Where(w.Less(x, 0), w.Sub(twice_growth, value), value)


def _split_tail(w: Writer, x: str) -> tuple[str, str]:
    """The normal tail beyond abs(x), as a factor and the logarithm of the other."""
    return w.Mul(_erfcx(w, w.Div(w.Abs(x), SQRT2)), 0.5), w.Mul(w.Mul(x, -0.5), x)


def _ndtr(w: Writer, x: str) -> str:
    factor, exponent = _split_tail(w, x)
    tail = w.Mul(factor, w.Exp(exponent))
    return w.Where(w.Less(x, 0), tail, w.Sub(1, tail))


def _log_ndtr(w: Writer, x: str) -> str:
    factor, exponent = _split_tail(w, x)
    above = w.pointwise("log1p", w.Neg(w.Mul(factor, w.Exp(exponent))))
    return w.Where(w.Less(x, 0), w.Add(w.Log(factor), exponent), above)


def _invert_tail(w: Writer, tail: str) -> str:
    """The x ≥ 0 with this much beyond it. The tail's logarithm is concave, so Newton's method descends to it."""
    wanted = w.Log(tail)
    x = w.Sqrt(w.Mul(w.Log(w.Mul(tail, 2)), -2))
    for _ in range(5):
        factor, exponent = _split_tail(w, x)
        x = w.Add(x, w.Mul(w.Sub(w.Add(w.Log(factor), exponent), wanted), w.Mul(factor, SQRT2 * SQRT_PI)))
    return w.Where(w.Equal(tail, 0), math.inf, x)


def _ndtri(w: Writer, p: str) -> str:
    return w.Mul(w.Sign(w.Sub(p, 0.5)), _invert_tail(w, w.Min(p, w.Sub(1, p))))


def _erfinv(w: Writer, x: str) -> str:
    scaled = w.Mul(x, SQRT_PI / 2)
    near = w.Mul(scaled, _evaluate(w, [1, 1 / 3, 7 / 30, 127 / 630], w.Mul(scaled, scaled)))
    far = w.Mul(w.Div(w.Sign(x), SQRT2), _invert_tail(w, w.Mul(w.Sub(1, w.Abs(x)), 0.5)))
    return w.Where(w.Less(w.Abs(x), 0.01), near, far)


def _tail_ratio(w: Writer, n: str, x: str) -> str:
    """Its continued fraction converges for a large x, and the recurrence from erfcx keeps its digits for the rest."""
    order, fraction = _get_order(w, "tail_ratio", n), w.Identity(0)
    for numerator in range(order + 60, order - 1, -1):
        fraction = w.Div(numerator, w.Add(x, fraction))
    ratio = w.Sub(w.Div(SQRT2 / SQRT_PI, _erfcx(w, w.Div(x, SQRT2))), x)
    for numerator in range(1, order):
        ratio = w.Sub(w.Div(numerator, ratio), x)
    return w.Where(w.Greater(x, 3), fraction, ratio)


def _reflect(w: Writer, x: str) -> tuple[str, str, str]:
    """Whether x is negative, what the gamma functions are then taken of instead, and πx less whole turns."""
    is_negative = w.Less(x, 0)
    return is_negative, w.Where(is_negative, w.Sub(1, x), x), w.Mul(w.Sub(x, w.Round(x)), math.pi)


def _lgamma(w: Writer, x: str) -> str:
    is_negative, positive, angle = _reflect(w, x)
    far = w.Add(positive, SHIFT)
    series = _evaluate(w, (b / (k * (k - 1)) for k, b in BERNOULLI.items()), w.Pow(far, -2))
    stirling = w.Add(w.Mul(w.Sub(far, 0.5), w.Sub(w.Log(far), 1)), w.Div(series, far))
    steps = _total(w, w.Log(w.Add(_widen(w, positive), np.arange(SHIFT))))
    value = w.Add(w.Sub(stirling, steps), math.log(SQRT2 * SQRT_PI) - 0.5)
    reflected = w.Sub(w.Log(w.Div(math.pi, w.Abs(w.Sin(angle)))), value)
    return w.Where(w.Equal(w.Abs(x), math.inf), math.inf, w.Where(is_negative, reflected, value))


def _polygamma(w: Writer, order: int, x: str) -> str:
    is_negative, positive, angle = _reflect(w, x)
    shift, scale = SHIFT + order, float(math.factorial(order))
    far = w.Add(positive, shift)
    steps = _total(w, w.Pow(w.Add(_widen(w, positive), np.arange(shift)), -order - 1))
    terms = [b * math.factorial(k + order - 1) / math.factorial(k) for k, b in BERNOULLI.items()]
    series = w.Mul(w.Add(_evaluate(w, [0, *terms], w.Pow(far, -2)), w.Div(scale / 2, far)), w.Pow(far, -order))
    leading = w.Mul(w.Pow(far, -order), scale / order) if order else w.Neg(w.Log(far))
    value = w.Mul(w.Add(w.Add(leading, series), w.Mul(steps, scale)), -((-1) ** order))
    # Each derivative of π·cot(πx) is a polynomial of the cotangent.
    derivative = Polynomial([0, math.pi])
    for _ in range(order):
        derivative = derivative.deriv() * Polynomial([-math.pi, 0, -math.pi])
    cotangent = w.Div(w.Sin(w.Sub(math.pi / 2, w.Abs(angle))), w.Sin(angle))
    reflected = w.Sub(w.Mul(value, (-1) ** order), _evaluate(w, derivative.coef, cotangent))
    pole = math.nan if not order else math.inf if order % 2 else -math.inf
    return w.Where(is_negative, w.Where(w.Equal(angle, 0), pole, reflected), value)


def _bessel_moment(w: Writer, order: int, x: str) -> str:
    """The mean over θ of (cos θ - 1)ⁿ·exp(abs(x)·(cos θ - 1)), by the midpoint rule on the angles that count."""
    count, size = 40, _widen(w, w.Min(w.Abs(x), 1e300))
    width = w.Min(w.Div(12 + order, w.Sqrt(size)), math.pi)
    sine = w.Sin(w.Mul(width, (np.arange(count) + 0.5) / (2 * count)))
    drop = w.Mul(w.Mul(sine, sine), -2)
    return _total(w, w.Mul(w.Mul(w.Pow(drop, order), w.Exp(w.Mul(size, drop))), w.Div(width, count * math.pi)))


def _i0e_derivative(w: Writer, n: str, x: str) -> str:
    order = _get_order(w, "i0e_derivative", n)
    return w.Mul(_bessel_moment(w, order, x), w.Sign(x) if order % 2 else 1)


def _i1e(w: Writer, x: str) -> str:
    near = w.Mul(w.Mul(x, w.Exp(w.Neg(w.Abs(x)))), _evaluate(w, [1 / 2, 1 / 16, 1 / 384], w.Mul(x, x)))
    far = w.Mul(w.Sign(x), w.Add(_bessel_moment(w, 0, x), _bessel_moment(w, 1, x)))
    return w.Where(w.Less(w.Abs(x), 0.01), near, far)


FORMULAS: dict[str, Formula] = {
    # 1 - Erf would lose the tail.
    "erfc": lambda w, x: w.Mul(_ndtr(w, w.Mul(x, -SQRT2)), 2),
    "erfcx": _erfcx,
    "ndtr": _ndtr,
    "log_ndtr": _log_ndtr,
    "ndtri": _ndtri,
    "erfinv": _erfinv,
    "tail_ratio": _tail_ratio,
    "log_ndtr_slope": lambda w, x: w.Div(SQRT2 / SQRT_PI, _erfcx(w, w.Div(x, -SQRT2))),
    "ndtri_slope": lambda w, p: w.Reciprocal(w.pointwise("ndtr_slope", _ndtri(w, p))),
    "erfinv_slope": lambda w, x: w.Div(SQRT_PI / 2, w.pointwise("gaussian", _erfinv(w, x))),
    "lgamma": _lgamma,
    "digamma": lambda w, x: _polygamma(w, 0, x),
    "polygamma": lambda w, n, x: _polygamma(w, _get_order(w, "polygamma", n), x),
    "i0e": lambda w, x: _bessel_moment(w, 0, x),
    "i1e": _i1e,
    "i0e_derivative": _i0e_derivative,
    "i1e_slope": lambda w, x: w.Add(_bessel_moment(w, 1, x), _bessel_moment(w, 2, x)),
}
