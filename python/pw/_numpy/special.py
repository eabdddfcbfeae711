"""The functions of scipy.special that are made of several ops, accurate where the plain formula is not."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from pw import _ops as ops
from pw._numpy.pointwise import in_doubles, in_floats, is_infinite, taking_bools_as_doubles
from pw._numpy.table import FUNCTIONS, spelled
from pw._tracing import Tracer

NEAR_0 = 0.03


@spelled("logit")
@in_floats()
def _logit(x: Tracer) -> Any:
    return ops.where(ops.abs(x - 0.5) < 0.25, 2 * ops.atanh(2 * x - 1), ops.log(x) - ops.log1p(-x))


@spelled("erfcinv")
@in_doubles
def _erfcinv(y: Tracer) -> Any:
    """In float64, since half of a subnormal float32 would round."""
    return ops.where(y > 0.5, ops.erfinv(1 - y), ops.ndtri(ops.where(y < 0, y, 0.5 * y)) * -math.sqrt(0.5))


def relate_logarithm(x: Tracer) -> Any:
    """log1p(x) / x within NEAR_0 of 0, where the quotient's derivatives cancel."""
    series: Any = 0.0
    for n in range(12, 0, -1):
        series = 1 / n - x * series
    return series


def _relate_exponential(x: Tracer) -> Any:
    """expm1(x) / x within 1/2 of 0, where the quotient's derivatives cancel."""
    series: Any = 1.0
    for n in range(16, 1, -1):
        series = 1 + x * (series / n)
    return series


@spelled("exprel")
@in_floats()
def _exprel(x: Tracer) -> Any:
    half = ops.exp(0.5 * x)
    large = ops.where(is_infinite(x), math.inf, half / x * half)
    return ops.where(ops.abs(x) < 0.5, _relate_exponential(x), ops.where(x > 80, large, ops.expm1(x) / x))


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
    # At x = 0 this is 0 with the slope -inf, and its derivatives by y are those of x log y.
    edge = ops.xlogy(x, x) - ops.xlogy(x, y)
    return ops.where((x == 0) & (y >= 0), edge, ops.where(is_outside, math.inf, inside))


@spelled("kl_div")
@in_doubles
def _divergence(x: Tracer, y: Tracer) -> Any:
    far = _relative_entropy(x, y) + ops.where((x < 0) | (y < 0) | ((y == 0) & (x > 0)), 0, y - x)
    # Where x is close to y those terms cancel, and those of this series do not.
    gap, series = (0.5 * x - 0.5 * y) / (0.5 * x + 0.5 * y), 0.0
    for n in range(19, 1, -2):
        series = ops.sqr(gap) * (2 / n + series)
    return ops.where((ops.abs(gap) < 0.1) & (y > 1e-300), gap * (x - y + x * series), far)


@spelled("huber")
@in_floats()
def _huber(delta: Tracer, r: Tracer) -> Any:
    loss = ops.where(ops.abs(r) <= delta, 0.5 * r * r, delta * (ops.abs(r) - 0.5 * delta))
    return ops.where(delta < 0, math.inf, loss)


@spelled("pseudo_huber")
@in_doubles
def _pseudo_huber(delta: Tracer, r: Tracer) -> Any:
    far = delta * (ops.hypot(delta, r) - delta)
    loss = ops.where(ops.abs(r) > delta, far, r * (r / (1 + ops.hypot(1, r / delta))))
    is_flat = ((delta == 0) | (r == 0)) & ops.isnan(loss)
    return ops.where(delta < 0, math.inf, ops.where(is_flat, 0, loss))


def _transform_power(logarithm: Tracer, power: Tracer, raise_to: Callable[[Tracer], Any]) -> Any:
    """Box and Cox's, by exprel, so that it and its derivatives pass smoothly through the power 0.

    `raise_to` gives the powers of the number that has this logarithm.
    """
    exponent = power * logarithm
    # The whole power may overflow where its quotient does not.
    is_huge = (exponent > 600) & ops.isfinite(exponent) & (ops.abs(power) > 1)
    raised = raise_to(ops.where(is_huge, 0.5 * power, power))
    far = ops.where(is_huge, raised / power * raised, (raised - 1) / power)
    found = ops.where(ops.abs(exponent) >= 0.5, far, logarithm * _relate_exponential(exponent))
    # SciPy takes so small a power for 0.
    return ops.where(is_infinite(logarithm) & (ops.abs(power) < 1e-19), logarithm, found)


@spelled("boxcox")
@in_doubles
def _box_cox(x: Tracer, power: Tracer) -> Any:
    return _transform_power(ops.log(x), power, lambda exponent: ops.pow(x + 0.0, exponent))


@spelled("boxcox1p")
@in_doubles
def _shifted_box_cox(x: Tracer, power: Tracer) -> Any:
    logarithm = ops.log1p(x)
    # Near 0, what 1 + x loses to rounding would grow with the power.
    raise_to = lambda exponent: ops.where(ops.abs(x) < 0.5, ops.exp(exponent * logarithm), ops.pow(1 + x, exponent))
    return _transform_power(logarithm, power, raise_to)


def _invert_power(y: Tracer, power: Tracer) -> Any:
    """The logarithm that `_transform_power` takes to y."""
    # The product may overflow where its logarithm does not.
    grown = ops.where(power * y > 1e100, ops.log(ops.abs(power)) + ops.log(ops.abs(y)), ops.log1p(power * y))
    far = ops.where(power == 0, y, grown / power)
    far = ops.where(far == -math.inf, -math.inf, far)
    return ops.where(ops.abs(power * y) < NEAR_0, y * relate_logarithm(power * y), far)


FUNCTIONS.update(
    cosm1=in_floats()(lambda x: -2 * ops.sqr(ops.sin(0.5 * x))),
    inv_boxcox=in_doubles(lambda y, power: ops.exp(_invert_power(y, power))),
    inv_boxcox1p=in_doubles(lambda y, power: ops.expm1(_invert_power(y, power))),
    log_expit=in_floats(str)(lambda x: -ops.softplus(-x)),
    exp10=in_floats(str)(lambda x: ops.pow(10.0, x)),
    entr=in_floats()(lambda x: ops.where(x < 0, -math.inf, -ops.xlogy(x, x))),
    i0=taking_bools_as_doubles(in_floats()(lambda x: _bessel(0, ops.i0e(x), x))),
    i1=in_floats()(lambda x: _bessel(1, ops.i1e(x), x)),
)
