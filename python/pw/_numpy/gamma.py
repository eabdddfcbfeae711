"""The gamma function, and the quotients of it that scipy.special has."""

from __future__ import annotations

import math
from typing import Any, NamedTuple

import numpy as np

from pw import _ops as ops
from pw._numpy.pointwise import in_doubles, in_floats, is_infinite
from pw._numpy.special import NEAR_0, relate_logarithm
from pw._numpy.table import spelled
from pw._ops.operands import convert
from pw._tracing import Tracer

# From here on Stirling's series, with these terms, is exact in float64.
STIRLING_FROM = 12
STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156)
# From here on gamma's reciprocal is 0 in float64, even times the inverse of a distance to a pole.
GAMMA_LIMIT = 200
# A binomial coefficient of whole numbers is below 2**53 only if it chooses or leaves at most so many.
MOST_CHOSEN = 28
# Each factorial up to that is a power of 2 times an odd number, which has an inverse modulo 2**64.
FACTORIALS = [math.factorial(k) for k in range(MOST_CHOSEN + 1)]
EVEN_PARTS = np.array([n & -n for n in FACTORIALS])
ODD_INVERSES = np.array([pow(n // (n & -n), -1, 2**64) for n in FACTORIALS], np.uint64).view(np.int64)


def _correct_stirling(x: Tracer) -> Any:
    """lgamma(x) - ((x - 1/2) log x - x + log(2 pi) / 2)."""
    inverse, total = 1 / x, 0.0
    for term in reversed(STIRLING):
        total = total * ops.sqr(inverse) + term
    return total * inverse


def _factor_gamma(x: Tracer) -> tuple[Any, Any]:
    """Two factors of gamma(x), for x from 1/2 to GAMMA_LIMIT, that do not overflow. They have no derivatives."""
    rest = x = ops.stop_gradient(x)
    factor = ops.where(x < 1, 1 / x, 1)
    for _ in range(STIRLING_FROM - 2):
        rest, factor = ops.where(rest >= 2, rest - 1, rest), ops.where(rest >= 2, factor * (rest - 1), factor)
    # exp(lgamma(x)) is accurate only from 1 to 2, where lgamma is small.
    small = ops.exp(ops.lgamma(ops.where(x < 1, x + 1, rest)))
    root = ops.pow(x, 0.5 * x - 0.25)
    large = root * ops.exp(-x) * (math.sqrt(2 * math.pi) * ops.exp(_correct_stirling(x)))
    return ops.where(x < STIRLING_FROM, small, large), ops.where(x < STIRLING_FROM, factor, root)


def _keep_slopes(x: Tracer) -> Any:
    """0, with the derivatives of x."""
    return x - ops.stop_gradient(x)


def _follow(logarithm: Tracer) -> Any:
    """1, with the derivatives of a function that has this logarithm, over that function."""
    return ops.exp(_keep_slopes(logarithm))


def _is_whole(x: Tracer) -> Any:
    return x == ops.floor(x)


def _is_pole(x: Tracer) -> Any:
    return (x < 0) & _is_whole(x)


def _alternate(whole: Tracer) -> Any:
    """-1 to that power."""
    return ops.where(_is_whole(0.5 * whole), 1.0, -ops.ones_like(whole))


def _compute_sine(*terms: Tracer) -> Any:
    """sin(pi x) / pi of the terms' sum, whose whole parts leave before they could round it."""
    wholes = [ops.round(x) for x in terms]
    rest = sum(x - whole for x, whole in zip(terms, wholes, strict=True))
    if len(terms) > 1:
        wholes.append(carried := ops.round(rest))
        rest = rest - carried
    return math.prod(map(_alternate, wholes)) * (ops.sin(math.pi * rest) / math.pi)


def _reflect(x: Tracer) -> tuple[Any, Any, Any]:
    """A positive y, and a weight: gamma(x) is gamma(y) / weight, or where the third holds, 1 / (gamma(y) weight).

    The weight has all the poles of gamma as zeros, and is smooth there.
    """
    is_reflected = x < -0.5
    y = ops.where(is_reflected, -x, ops.where(x < 0.5, x + 1, x))
    return y, ops.where(is_reflected, -x * _compute_sine(x), ops.where(x < 0.5, x, 1)), is_reflected


@spelled("gamma")
@in_doubles
def _gamma(x: Tracer) -> Any:
    y, weight, is_reflected = _reflect(ops.stop_gradient(x))
    a, b = _factor_gamma(ops.minimum(y, GAMMA_LIMIT))
    value = ops.where(is_reflected, 1 / (a * weight) / b, a * b / weight)
    # Beside 0 and far out the logarithm's derivatives are not finite, and a simpler function has the same values.
    simple = ops.where(x > GAMMA_LIMIT, ops.exp(4 * x), 1 / x)
    is_simple = (x > GAMMA_LIMIT) | (ops.abs(x) < 1e-100)
    return ops.where(is_simple, simple, ops.where(_is_pole(x), math.nan, value) * _follow(ops.lgamma(x)))


@spelled("rgamma")
@in_doubles
def _reciprocal_gamma(x: Tracer) -> Any:
    y, weight, is_reflected = _reflect(x)
    y = ops.where(y > GAMMA_LIMIT, GAMMA_LIMIT, y)
    (a, b), logarithm = _factor_gamma(y), ops.lgamma(y)
    weight = weight * _follow(ops.where(is_reflected, logarithm, -logarithm))
    found = ops.where(is_reflected, weight * a * b, weight / a / b)
    return ops.where(is_infinite(x), 0, found)


@spelled("gammasgn")
@in_floats(str)
def _gamma_sign(x: Tracer) -> Any:
    sign = ops.where(x < 0, _alternate(ops.floor(x)), ops.copysign(1.0, ops.stop_gradient(x)))
    return ops.where(_is_pole(x) | ops.isnan(x), math.nan, sign)


@spelled("gammaln")
@in_floats(str)
def _log_gamma_magnitude(x: Tracer) -> Any:
    """At -inf, C99's lgamma is inf."""
    return ops.where(x == -math.inf, -math.inf, ops.lgamma(x))


@spelled("loggamma")
@in_floats(str)
def _log_gamma(x: Tracer) -> Any:
    return ops.where(x < 0, math.nan, ops.lgamma(x))


def _sort(a: Tracer, b: Tracer) -> tuple[Any, Any]:
    return ops.where(a < b, a, b), ops.where(a < b, b, a)


def _compute_log_beta(a: Tracer, b: Tracer) -> Any:
    low, high = _sort(a, b)
    total, ratio, are_large = low + high, low / high, low >= STIRLING_FROM
    plain, are_apart = ops.lgamma(low) + (ops.lgamma(high) - ops.lgamma(total)), ops.abs(ratio) < NEAR_0
    # In Stirling's series, the large terms of the three cancel before they are rounded.
    share = low * ops.log(ops.where(are_large, 1 + high / low, total))
    of_large = 0.5 * (math.log(2 * math.pi) - ops.log(low)) + _correct_stirling(low)
    gain = ops.where(are_apart, (low - 0.5 * ratio) * relate_logarithm(ratio), (high - 0.5) * ops.log1p(ratio))
    far = ops.where(are_large, of_large, ops.lgamma(low) + low) - share - gain
    far += _correct_stirling(high) - _correct_stirling(total)
    # Between operands that are alike, the plain derivatives hardly cancel, and no factor of theirs is large.
    far = ops.where(are_apart | ~ops.isfinite(plain), far, ops.stop_gradient(far) + _keep_slopes(plain))
    return ops.where((high >= STIRLING_FROM) & (total >= STIRLING_FROM), far, plain)


def _mark_jump(x: Tracer) -> Any:
    """0, with an infinite derivative."""
    return ops.sqrt(_keep_slopes(x))


def _do_poles_cancel(low: Tracer, high: Tracer) -> Any:
    """Whether gamma has one pole above the line and one below. SciPy then takes the limit in the lower operand."""
    return _is_whole(low) & _is_whole(high) & (high > 0) & (low + high <= 0) & ops.isfinite(low)


def _has_pole(a: Tracer, b: Tracer) -> Any:
    return ((a <= 0) & _is_whole(a)) | ((b <= 0) & _is_whole(b))


@spelled("betaln")
@in_doubles
def _log_beta(a: Tracer, b: Tracer) -> Any:
    low, high = _sort(a, b)
    cancel = _do_poles_cancel(low, high)
    found = _compute_log_beta(ops.where(cancel, 1 - (low + high), low), high)
    found = ops.where(high == math.inf, ops.stop_gradient(low) * -math.inf, found)
    return ops.where(cancel, found + _mark_jump(high), ops.where(_has_pole(a, b), math.inf, found))


class Quotient(NamedTuple):
    """exp(logarithm) above / below. All zeros and poles are in the last two, which are smooth."""

    logarithm: Any
    above: Any
    below: Any


def _split_beta(a: Tracer, b: Tracer, sines: tuple[Any, Any, Any], total: Tracer) -> Quotient:
    """Euler's reflection makes every operand positive. `sines` are `_compute_sine` of a, of b and of their `total`."""
    low, high = _sort(a, b)
    of_low, of_high = ops.where(a < b, sines[0], sines[1]), ops.where(a < b, sines[1], sines[0])
    is_plain, are_both = low >= 0.25, high < 0.25
    # With the lower operand alone reflected, the total is reflected too unless it is positive.
    is_ratio = ~is_plain & ~are_both & (total < 0.25)
    first = ops.where(is_plain, low, ops.where(is_ratio, 1 - total, 1 - low))
    second = ops.where(is_plain | is_ratio, high, ops.where(are_both, 1 - high, total))
    logarithm = _compute_log_beta(first, second)
    inverted = -(logarithm + ops.log(ops.where(are_both, 1 - total, high)))
    # The scale keeps a product of two small sines from vanishing.
    scale = ops.where(are_both, 2.0**500, ops.ones_like(total))
    above = ops.where(is_ratio | are_both, scale * sines[2], 1)
    below = ops.where(is_plain, 1, ops.where(are_both, scale * of_low * of_high, of_low))
    return Quotient(ops.where(is_plain | is_ratio, logarithm, inverted), above, below)


def _join(logarithm: Any, above: Any, below: Any) -> Any:
    """In two steps, since the exponential alone may leave the range where the result does not."""
    half = ops.exp(0.5 * logarithm)
    return ops.where((above == 0) & is_infinite(half), 0, above / below * half * half)


@spelled("beta")
@in_doubles
def _beta(a: Tracer, b: Tracer) -> Any:
    low, high = _sort(a, b)
    logarithm, above, below = _split_beta(a, b, (_compute_sine(a), _compute_sine(b), _compute_sine(a, b)), a + b)
    cancel = _do_poles_cancel(low, high)
    above, below = ops.where(cancel, _alternate(high) + _mark_jump(high), above), ops.where(cancel, 1, below)
    found = ops.where(ops.abs(a) + ops.abs(b) < 1e-20, 1 / a + 1 / b, _join(logarithm, above, below))
    limit = ops.where(low > 0, 0, ops.stop_gradient(below) * math.inf)
    return ops.where(_has_pole(a, b) & ~cancel, math.inf, ops.where(high == math.inf, limit, found))


def _round_binomial(n: Tracer, k: Tracer, near: Tracer) -> Any:
    """The coefficient of whole numbers exactly, where it is below 2**53. Integers, which wrap, give its last digits."""
    fewer = ops.minimum(k, n - k)
    top, count, rounded = (convert(x, "i64") for x in (n, fewer, near))
    product = math.prod(ops.where(count > j, top - j, 1) for j in range(MOST_CHOSEN))
    even, inverse = (ops.take(table, count, mode="clip") for table in (EVEN_PARTS, ODD_INVERSES))
    exact = convert(rounded + ops.round((product * inverse - rounded * even) / even).astype(int), "f64")
    is_small = (fewer >= 0) & (fewer <= MOST_CHOSEN) & (n < 2.0**53) & (near < 2.0**60)
    return ops.where(_is_whole(n) & _is_whole(k) & is_small, exact, near)


@spelled("binom")
@in_doubles
def _binomial(n: Tracer, k: Tracer) -> Any:
    """1 / ((n + 1) beta(n - k + 1, k + 1))."""
    sines = -_compute_sine(n, -k), -_compute_sine(k), _compute_sine(n)
    logarithm, above, below = _split_beta(n - k + 1, k + 1, sines, n + 2)
    found = _join(-(logarithm + ops.log(ops.abs(n + 1))), below * ops.sign(n + 1), above)
    found = ops.where((n == math.inf) & ops.isfinite(k) & (k > -1), ops.pow(n, ops.stop_gradient(k)), found)
    vanishes = (k == -math.inf) | ((k == math.inf) & (n > -1) & ops.isfinite(n)) | ((k <= -1) & (n - k == math.inf))
    found = ops.where(vanishes, 0, found)
    near = ops.stop_gradient(found)
    exact = _round_binomial(ops.stop_gradient(n), ops.stop_gradient(k), near)
    exact = ops.where((k == 0) | (k == n), 1, ops.where(k == 1, ops.stop_gradient(n), exact))
    return ops.where(_is_pole(n) | ops.isnan(n), math.nan, found + ops.where(ops.isfinite(near), exact - near, 0))
