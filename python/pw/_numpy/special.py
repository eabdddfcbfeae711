"""The functions of scipy.special that are made of several ops, accurate where the plain formula is not."""

from __future__ import annotations

import math
from typing import Any

from pw import _ops as ops
from pw._numpy.pointwise import in_floats, is_infinite
from pw._numpy.table import FUNCTIONS, spelled
from pw._tracing import Tracer

# From here on Stirling's series, with these terms, is exact in float64.
STIRLING_FROM = 12
STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156)
in_doubles = in_floats(lambda element: "f64")


def _correct_stirling(x: Tracer) -> Any:
    """lgamma(x) - ((x - 1/2) log x - x + log(2 pi) / 2)."""
    inverse, total = 1 / x, 0.0
    for term in reversed(STIRLING):
        total = total * ops.sqr(inverse) + term
    return total * inverse


def _compute_positive_gamma(x: Tracer) -> Any:
    """exp(lgamma(x)) is accurate only from 1 to 2, where lgamma is small."""
    rest, factor = x, ops.where(x < 1, 1 / x, 1)
    for _ in range(STIRLING_FROM - 2):
        rest, factor = ops.where(rest >= 2, rest - 1, rest), ops.where(rest >= 2, factor * (rest - 1), factor)
    small = factor * ops.exp(ops.lgamma(ops.where(x < 1, x + 1, rest)))
    # The whole power would overflow before the function does.
    root = ops.pow(x, 0.5 * x - 0.25)
    large = root * ops.exp(-x) * (math.sqrt(2 * math.pi) * ops.exp(_correct_stirling(x))) * root
    return ops.where(x < STIRLING_FROM, small, ops.where(x > 172, math.inf, large))


def _is_pole(x: Tracer) -> Any:
    return (x < 0) & (x == ops.floor(x))


def _compute_gamma_sign(x: Tracer) -> Any:
    return ops.where((x < 0) & (ops.floor(x) % 2 != 0), -1.0, ops.ones_like(x))


def _reflect(x: Tracer) -> Any:
    """gamma(x) gamma(-x), for a negative x."""
    return _compute_gamma_sign(x) * math.pi / (-x * ops.abs(ops.sin(math.pi * (x - ops.round(x)))))


@spelled("gamma")
@in_doubles
def _gamma(x: Tracer) -> Any:
    positive = _compute_positive_gamma(ops.where(x < -1, -x, ops.where(x < 0, x + 1, x)))
    negative = ops.where(x < -1, _reflect(x) / positive, positive / x)
    return ops.where(_is_pole(x), math.nan, ops.where(x < 0, negative, positive))


@spelled("gammasgn")
@in_floats(str)
def _gamma_sign(x: Tracer) -> Any:
    sign = ops.where(x == 0, ops.copysign(1.0, ops.stop_gradient(x)), _compute_gamma_sign(x))
    return ops.where(_is_pole(x) | ops.isnan(x), math.nan, sign)


@spelled("betaln")
@in_doubles
def _log_beta(a: Tracer, b: Tracer) -> Any:
    low, high = ops.where(a < b, a, b), ops.where(a < b, b, a)
    # lgamma(high) - lgamma(low + high), whose terms nearly cancel when high is large.
    far = low - low * ops.log(low + high) - (high - 0.5) * ops.log1p(low / high)
    far += _correct_stirling(high) - _correct_stirling(low + high)
    near = ops.lgamma(high) - ops.lgamma(low + high)
    total = ops.lgamma(low) + ops.where((high >= STIRLING_FROM) & (low + high >= STIRLING_FROM), far, near)
    return ops.where(is_infinite(high) & (low > 0), -math.inf, total)


@spelled("beta")
@in_doubles
def _beta(a: Tracer, b: Tracer) -> Any:
    return math.prod(map(_compute_gamma_sign, (a, b, a + b))) * ops.exp(_log_beta(a, b))


@spelled("logit")
@in_floats()
def _logit(x: Tracer) -> Any:
    return ops.where(ops.abs(x - 0.5) < 0.25, 2 * ops.atanh(2 * x - 1), ops.log(x) - ops.log1p(-x))


@spelled("erfcinv")
@in_floats()
def _erfcinv(y: Tracer) -> Any:
    return ops.where(y > 0.5, ops.erfinv(1 - y), ops.ndtri(0.5 * y) * -math.sqrt(0.5))


@spelled("exprel")
@in_floats()
def _exprel(x: Tracer) -> Any:
    # Near 0 the quotient's derivatives cancel.
    series: Any = 1.0
    for n in range(16, 1, -1):
        series = 1 + x * (series / n)
    half = ops.exp(0.5 * x)
    large = ops.where(is_infinite(x), math.inf, half / x * half)
    return ops.where(ops.abs(x) < 0.5, series, ops.where(x > 80, large, ops.expm1(x) / x))


def _bessel(order: int, scaled: Any, x: Tracer) -> Any:
    # At 0 both factors have a kink, and their product has none.
    series: Any = 1.0
    for k in range(7, 0, -1):
        series = 1 + x * x * (series / (4 * k * (k + order)))
    # In two steps, since exp alone would overflow first.
    half = ops.exp(0.5 * ops.abs(x))
    far = ops.where(is_infinite(x), math.nan, scaled * half * half)
    return ops.where(ops.abs(x) < 0.5, 0.5 * x * series if order else series, far)


@spelled("rel_entr")
@in_doubles
def _relative_entropy(x: Tracer, y: Tracer) -> Any:
    ratio = x / y
    is_normal = (ratio > 1e-300) & (ratio < 1e300)
    far = ops.where(is_normal, ops.log(ratio), ops.log(x) - ops.log(y))
    inside = x * ops.where((ratio > 0.5) & (ratio < 2), ops.log1p((x - y) / y), far)
    is_outside = ((x <= 0) | (y <= 0)) & ~(ops.isnan(x) | ops.isnan(y))
    return ops.where((x == 0) & (y >= 0), 0, ops.where(is_outside, math.inf, inside))


@spelled("kl_div")
@in_doubles
def _divergence(x: Tracer, y: Tracer) -> Any:
    entropy = _relative_entropy(x, y)
    return ops.where(entropy == math.inf, math.inf, entropy + (y - x))


@spelled("huber")
@in_floats()
def _huber(delta: Tracer, r: Tracer) -> Any:
    loss = ops.where(ops.abs(r) <= delta, 0.5 * r * r, delta * (ops.abs(r) - 0.5 * delta))
    return ops.where(delta < 0, math.inf, loss)


@spelled("pseudo_huber")
@in_doubles
def _pseudo_huber(delta: Tracer, r: Tracer) -> Any:
    loss = ops.where(is_infinite(r), delta * ops.abs(r), delta * r * (r / (delta + ops.hypot(delta, r))))
    return ops.where(delta < 0, math.inf, ops.where(delta == 0, 0, loss))


def _transform_power(logarithm: Tracer, power: Tracer) -> Any:
    """Box and Cox's, by exprel, so that it and its derivatives pass smoothly through the power 0."""
    exponent = power * logarithm
    far = ops.where(power == 0, logarithm, ops.expm1(exponent) / power)
    return ops.where(ops.abs(exponent) < 1, logarithm * _exprel(exponent), far)


def _invert_power(y: Tracer, power: Tracer) -> Any:
    """The logarithm that `_transform_power` takes to y."""
    series: Any = 0.0
    for n in range(12, 0, -1):
        series = 1 / n - (power * y) * series
    far = ops.where(power == 0, y, ops.log1p(power * y) / power)
    return ops.where(ops.abs(power * y) < 0.03, y * series, far)


@spelled("rgamma")
@in_doubles
def _reciprocal_gamma(x: Tracer) -> Any:
    """Near 0 and the other poles of gamma it is a multiple of the distance, which gives the slope there."""
    whole = ops.round(x)
    reflected = (1 - 2 * (whole % 2)) * ops.sin(math.pi * (x - whole)) / math.pi * _compute_positive_gamma(1 - x)
    return ops.where(x < 0.5, ops.where(_is_pole(x) & (x < -170), 0, reflected), 1 / _compute_positive_gamma(x))


@spelled("binom")
@in_doubles
def _binomial(n: Tracer, k: Tracer) -> Any:
    sign = math.prod(map(_compute_gamma_sign, (n + 1, k + 1, n - k + 1)))
    size = ops.exp(-_log_beta(n - k + 1, k + 1)) / ops.abs(n + 1)
    is_whole = (n == ops.floor(n)) & (k == ops.floor(k))
    size = size + ops.stop_gradient(ops.where(is_whole & ops.isfinite(size), ops.round(size) - size, 0))
    return ops.where(_is_pole(n), math.nan, sign * size)


FUNCTIONS.update(
    loggamma=in_floats(str)(lambda x: ops.where(x < 0, math.nan, ops.lgamma(x))),
    cosm1=in_floats()(lambda x: -2 * ops.sqr(ops.sin(0.5 * x))),
    boxcox=in_doubles(lambda x, power: _transform_power(ops.log(x), power)),
    boxcox1p=in_doubles(lambda x, power: _transform_power(ops.log1p(x), power)),
    inv_boxcox=in_doubles(lambda y, power: ops.exp(_invert_power(y, power))),
    inv_boxcox1p=in_doubles(lambda y, power: ops.expm1(_invert_power(y, power))),
    log_expit=in_floats(str)(lambda x: -ops.softplus(-x)),
    exp10=in_floats(str)(lambda x: ops.pow(10.0, x)),
    entr=in_floats()(lambda x: ops.where(x < 0, -math.inf, -ops.xlogy(x, x))),
    i0=in_floats()(lambda x: _bessel(0, ops.i0e(x), x)),
    i1=in_floats()(lambda x: _bessel(1, ops.i1e(x), x)),
)
