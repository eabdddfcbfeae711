"""NumPy's functions on each element."""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pw import _ops as ops
from pw._numpy.checks import expect_bools, keep_known, require
from pw._numpy.table import FUNCTIONS, spelled
from pw._ops.operands import common_element, common_type, convert, lift, lift_arrays
from pw._ops.pointwise import UFUNCS
from pw._tracing import Tracer
from pw._types import NAMES, as_float, is_float, to_element, widen_half

BFLOAT16_MAX = float.fromhex("0x1.fep127")


def in_floats(widen: Callable[[str], str] = widen_half) -> Callable[[Callable[..., Any]], Callable[..., Any]]:
    """Runs a function of several ops in a type that `widen` gives, and rounds once, as if it were one op."""

    def decorate(function: Callable[..., Any]) -> Callable[..., Any]:
        @functools.wraps(function)
        def widened(*operands: Any) -> Tracer:
            common = common_type(given := lift_arrays(operands))
            element = as_float(common.element)
            result = convert(function(*(convert(convert(x, element), widen(element)) for x in given)), element)
            return result.retype(common.like(element, result.shape))

        return widened

    return decorate


in_doubles = in_floats(lambda element: "f64")


def truth(x: Any) -> Any:
    return ops.cast(x, bool)


@spelled("isinf")
def is_infinite(x: Any) -> Any:
    return ~(ops.isfinite(x) | ops.isnan(x))


@spelled("signbit")
def _sign_bit(x: Any) -> Any:
    return ops.copysign(1.0, x) < 0


@spelled("round around")
def _round(a: Any, decimals: int = 0, out: None = None) -> Any:
    if (x := lift(a)).element == "i1":
        if decimals:
            raise TypeError("bools have no decimals to round; convert them with astype")
        return convert(x, "f16")
    if not decimals or (decimals > 0 and not is_float(x.element)):
        return ops.roundeven(x)
    wide, scale = convert(x, widen_half(as_float(x.element))), 10.0 ** min(abs(decimals), 308)
    if decimals > 0:
        rounded = ops.roundeven(wide * scale) / scale
        # What overflows on the way has no such digits.
        rounded = ops.where(ops.isfinite(rounded), rounded, ops.stop_gradient(wide))
    else:
        whole = ops.roundeven(wide / scale)
        rounded = ops.where(whole == 0, whole, whole * scale)
    return convert(rounded, x.element)


@spelled("clip")
def _clip(
    a: Any, a_min: Any = ..., a_max: Any = ..., out: None = None, *, min: Any = None, max: Any = None, dtype: Any = None
) -> Any:
    if (a_min is not ... or a_max is not ...) and (min is not None or max is not None):
        raise ValueError("np.clip takes a_min and a_max, or min= and max=, but not both")
    operands = a, *(own if given is ... else given for given, own in ((a_min, min), (a_max, max)))
    return ops.clamp(*(x if x is None or dtype is None else convert(x, to_element(dtype)) for x in operands))


@spelled("where")
def _where(condition: Any, *choices: Any) -> Any:
    if len(choices) != 2:
        raise TypeError(
            "np.where with one argument gives a result whose size depends on the data; use np.where(condition, a, b)"
        )
    return ops.where(condition, *choices)


@spelled("select")
def _select(condlist: Sequence[Any], choicelist: Sequence[Any], default: Any = 0) -> Any:
    if len(condlist) != len(choicelist) or not len(condlist):
        raise ValueError("np.select needs as many choices as conditions, and at least one")
    element = common_element(*choicelist, default)
    for condition in condlist:
        expect_bools(condition, "the conditions of np.select")
    for condition, choice in reversed(list(zip(condlist, choicelist, strict=True))):
        default = ops.where(condition, convert(choice, element), convert(default, element))
    return default


@spelled("ldexp")
def _scale_by_power(x1: Any, x2: Any) -> Any:
    """In three steps, since the power alone may overflow where the result does not."""
    if is_float(common_element(x2)):
        raise TypeError("the exponent of np.ldexp must be an integer")
    whole = ops.clamp(convert(x2, "i64"), -2200, 2200)
    # The steps that could round come last, and a subnormal result is rounded once.
    last = ops.clamp(whole, -1000, 1000)
    steps = [convert(step, "f64") for step in ((whole - last) // 2, whole - last - (whole - last) // 2, last)]
    return convert(functools.reduce(ops.mul, map(ops.exp2, steps), convert(x1, "f64")), as_float(common_element(x1)))


def taking_bools_as_doubles(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    """A ufunc would take them as float16."""
    return lambda x: function(convert(x, "f64") if common_element(x) == "i1" else x)


@spelled("sinc")
@taking_bools_as_doubles
@in_floats()
def _sinc(x: Tracer) -> Any:
    angle, series = x * math.pi, 1.0
    # Near 0 the quotient's derivatives cancel.
    for n in range(18, 0, -2):
        series = 1 - ops.sqr(angle) * (series / (n * (n + 1)))
    return ops.where(ops.abs(angle) < 1, series, ops.sin(angle) / angle)


@spelled("heaviside")
@in_floats(str)
def _heaviside(x1: Tracer, x2: Tracer) -> Any:
    return ops.where(x1 == 0, x2, ops.where(ops.isnan(x1), ops.stop_gradient(x1), convert(x1 > 0, x1.element)))


@spelled("logaddexp2")
@in_floats()
def _logaddexp2(a: Tracer, b: Tracer) -> Any:
    high, low = ops.where(a > b, a, b), ops.where(a > b, b, a)
    total = high + ops.log1p(ops.exp2(low - high)) / math.log(2)
    # Equal infinities have no difference.
    return ops.where((a == b) & ~ops.isfinite(a), ops.stop_gradient(a), total)


@spelled("nan_to_num")
def _nan_to_num(x: Any, copy: bool = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None) -> Any:
    if not copy and isinstance(x, Tracer) and x.ndim:
        FUNCTIONS["copyto"](x, _nan_to_num(x, True, nan, posinf, neginf))
        return x
    if not is_float((x := lift(x)).element):
        return x
    greatest = BFLOAT16_MAX if x.element == "bf16" else float(np.finfo(NAMES[x.element]).max)
    low, high = (
        convert(usual if own is None else own, x.element) for own, usual in ((neginf, -greatest), (posinf, greatest))
    )
    return ops.where(ops.isfinite(x), x, ops.where(ops.isnan(x), convert(nan, x.element), ops.where(x > 0, high, low)))


@spelled("isclose")
def _is_close(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False) -> Any:
    b = ops.mul(b, 1.0)
    close = ((ops.abs(a - b) <= atol + rtol * ops.abs(b)) & ops.isfinite(b)) | (a == b)
    return close | (ops.isnan(a) & ops.isnan(b)) if equal_nan else close


@spelled("array_equal")
def _are_equal(a1: Any, a2: Any, equal_nan: bool = False) -> Any:
    a, b = lift(a1), lift(a2)
    if a.shape != b.shape:
        return False
    return ops.all((a == b) | (ops.isnan(a) & ops.isnan(b)) if equal_nan else a == b)


@spelled("modf")
def _split_whole(x: Any) -> tuple[Any, Any]:
    x = ops.mul(x, 1.0)
    # A zero has the sign of x.
    fraction = ops.where(_sign_bit(x), -ops.frac(-x), ops.frac(x))
    return ops.where(is_infinite(x), ops.sign(x) * 0, fraction), ops.trunc(x)


def _shift(is_left: bool, a: Any, b: Any) -> Any:
    if is_float(element := common_element(a, b)):
        raise TypeError("<< and >> take integers, not floats")
    bits, sign = 32 if element == "i32" else 64, common_type(lift_arrays([a, b]))
    a, b = (convert(x, "i32" if bits == 32 else "i64") for x in (a, b))
    if is_left:
        shifted = ops.where((b >= 0) & (b < bits), a * ops.pow(2, b), 0)
    else:
        # The last power of 2 does not fit the type.
        shifted = ops.where((b >= 0) & (b < bits - 1), a // ops.pow(2, b), -convert(a < 0, a.element))
    return shifted.retype(sign.like(shifted.element, shifted.shape))


def check_exponent(power: Tracer, exponent: Any) -> Any:
    """Where NumPy refuses an integer's negative power, the op gives PyTorch's truncated reciprocal."""
    if is_float(power.element):
        return power
    error = ValueError("an integer has no negative integer power; convert it to a float")
    return require(~(keep_known(exponent) < 0), power, error)


def _skipping_nan(choose: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda a, b: ops.where(ops.isnan(a), b, ops.where(ops.isnan(b), a, choose(a, b)))


def _keeping_bools(function: Callable[[Any], Any]) -> Callable[[Any], Any]:
    return lambda x: lift(x) if common_element(x) == "i1" else function(x)


FUNCTIONS.update(
    {
        **UFUNCS,
        **dict.fromkeys(("positive", "conjugate"), lift),
        **dict.fromkeys(("deg2rad", "radians"), in_floats()(lambda x: x * (math.pi / 180))),
        **dict.fromkeys(("rad2deg", "degrees"), in_floats()(lambda x: x * (180 / math.pi))),
        "maximum": ops.maximum,
        "minimum": ops.minimum,
        "floor_divide": ops.floor_divide,
        "divmod": lambda a, b: (ops.floor_divide(a, b), ops.remainder(a, b)),
        "absolute": _keeping_bools(ops.abs),
        "fabs": in_floats(str)(ops.abs),
        "power": lambda a, b: check_exponent(ops.pow(a, b), b),
        "float_power": lambda a, b: ops.pow(convert(a, "f64"), convert(b, "f64")),
        "reciprocal": lambda x: ops.reciprocal(x) if is_float(common_element(x)) else ops.where(ops.abs(x) == 1, x, 0),
        "sign": lambda x: ops.where(ops.isnan(x), x, ops.sign(x)),
        "rint": in_floats(str)(ops.roundeven),
        "fix": lambda x, out=None: ops.trunc(x),
        "fmax": _skipping_nan(ops.maximum),
        "fmin": _skipping_nan(ops.minimum),
        "isposinf": lambda x, out=None: is_infinite(x) & (x > 0),
        "isneginf": lambda x, out=None: is_infinite(x) & (x < 0),
        "angle": lambda z, deg=False: ops.atan2(0, z) * (180 / math.pi if deg else 1),
        "isreal": lambda x: ops.ones_like(x, bool),
        "iscomplex": lambda x: ops.zeros_like(x, bool),
        "imag": lambda val: ops.zeros_like(val),
        "allclose": functools.wraps(_is_close)(lambda *args, **kwargs: ops.all(_is_close(*args, **kwargs))),
        "left_shift": functools.partial(_shift, True),
        "right_shift": functools.partial(_shift, False),
        "logical_not": lambda x: ~truth(x),
        "logical_and": lambda a, b: truth(a) & truth(b),
        "logical_or": lambda a, b: truth(a) | truth(b),
        "logical_xor": lambda a, b: truth(a) ^ truth(b),
    }
)
