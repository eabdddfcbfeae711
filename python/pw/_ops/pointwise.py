"""Pointwise functions. They broadcast and promote as NumPy's do, and docs/ops.md gives their meaning."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pw._tracing import Tracer, current, traced
from pw._types import NUMBERS, Type, as_float, is_float, promote, to_element

Unary = Callable[[Any], Any]
Binary = Callable[[Any, Any], Any]


def _lift_arrays(operands: Sequence[Any]) -> list[Any]:
    """Numbers wait until their type is known, so that each is rounded once."""
    return [x if type(x) in NUMBERS else current().lift(x) for x in operands]


def _type(x: Any) -> Type:
    return x.type if isinstance(x, Tracer) else Type(NUMBERS[type(x)], (), True)


def convert(x: Any, element: str) -> Tracer:
    if type(x) in NUMBERS:
        return current().constant(x, element)
    value = current().lift(x)
    if value.type.element == element:
        return Tracer(value.graph, value.name, Type(element, value.shape))
    if value.type == Type("i64", (), True) and element == "i32":
        value.graph.narrowed.add(value.name)
    return current().op("cast", [value], Type(element, value.shape))


def common_element(*operands: Any) -> str:
    return promote(map(_type, _lift_arrays(operands))).element


def _record(
    op: str, operands: Sequence[Any], widen: Callable[[str], str] = str, result: str = "", **attributes: Any
) -> Tracer:
    """`widen` takes the common element type to the one that the op runs in."""
    given = _lift_arrays(operands)
    common = promote(map(_type, given))
    # Python's own bools add up as ints.
    element = widen("i64" if common == Type("i1", (), True) and widen is _as_number else common.element)
    values = [convert(x, element) for x in given]
    shape = np.broadcast_shapes(*(value.shape for value in values))
    return current().op(op, values, Type(result or element, shape, common.weak), **attributes)


def _as_number(element: str) -> str:
    if element == "i1":
        raise TypeError("this is arithmetic on bools; convert one with astype, or use & | ^ ~")
    return element


def _as_bits(element: str) -> str:
    if is_float(element):
        raise TypeError("& | ^ ~ take bools and integers, not floats; a comparison beside one needs parentheses")
    return element


def _public(name: str, function: Callable[..., Any]) -> Any:
    function.__name__ = function.__qualname__ = name
    function.__module__, function.__doc__ = "pw", f"pw's op `{name}`, on each element."
    return traced(function)


def _op(op: str, widen: Callable[[str], str], arity: int, name: str = "", result: str = "") -> Any:
    def function(*operands: Any) -> Tracer:
        if len(operands) != arity:
            raise TypeError(f"pw.{name or op} takes {arity} operands, but was given {len(operands)}")
        return _record(op, operands, widen, result)

    return _public(name or op, function)


def _function(op: str) -> Unary:
    function: Unary = _op(op, as_float, 1)
    return function


def _rounding(op: str) -> Unary:
    function: Unary = _public(op, lambda x: _record(op, [x]) if is_float(common_element(x)) else current().lift(x))
    return function


def _logical_on_bools(op: str, logical: str, name: str = "", **attributes: Any) -> Binary:
    def record(a: Any, b: Any) -> Tracer:
        a, b = _lift_arrays([a, b])
        if promote(map(_type, (a, b))) == Type("i1"):
            return _record(logical, [a, b])
        return _record(op, [a, b], _as_number, **attributes)

    function: Binary = _public(name or op, record)
    return function


def _comparison(op: str) -> Binary:
    def record(a: Any, b: Any) -> Tracer:
        a, b = _lift_arrays([a, b])
        # A Python int need not fit the array's type.
        meets_int = any(_type(x) == Type("i64", (), True) for x in (a, b))
        return _record(op, [a, b], lambda element: "i64" if meets_int and element == "i32" else element, "i1")

    function: Binary = _public(op, record)
    return function


sqrt, rsqrt, exp, exp2, expm1 = map(_function, ("sqrt", "rsqrt", "exp", "exp2", "expm1"))
log, log2, log10, log1p = map(_function, ("log", "log2", "log10", "log1p"))
sin, cos, tan, asin, acos, atan = map(_function, ("sin", "cos", "tan", "asin", "acos", "atan"))
sinh, cosh, tanh, asinh, acosh, atanh = map(_function, ("sinh", "cosh", "tanh", "asinh", "acosh", "atanh"))
erf, erfc, sigmoid, softplus = map(_function, ("erf", "erfc", "sigmoid", "softplus"))
reciprocal, frac = map(_function, ("reciprocal", "frac"))
floor, ceil, trunc, round, roundeven = map(_rounding, ("floor", "ceil", "trunc", "round", "roundeven"))
eq, ne, lt, le, gt, ge = map(_comparison, ("eq", "ne", "lt", "le", "gt", "ge"))

abs: Unary = _op("abs", _as_number, 1)
neg: Unary = _op("neg", _as_number, 1)
sign: Unary = _op("sign", _as_number, 1)
sqr: Unary = _op("sqr", _as_number, 1)
stop_gradient: Unary = _op("stop_gradient", str, 1)
isnan: Unary = _op("isnan", as_float, 1, result="i1")
isfinite: Unary = _op("isfinite", as_float, 1, result="i1")
bitwise_not: Unary = _op("not", _as_bits, 1, "bitwise_not")

add, mul = _logical_on_bools("add", "or"), _logical_on_bools("mul", "and")
max, min = _logical_on_bools("max", "or"), _logical_on_bools("min", "and")
# As in JAX and PyTorch, these share the gradient of a tie.
maximum = _logical_on_bools("max", "or", "maximum", split_ties=True)
minimum = _logical_on_bools("min", "and", "minimum", split_ties=True)
sub: Binary = _op("sub", _as_number, 2)
div: Binary = _op("div", lambda element: element if is_float(element) else "f64", 2)
fmod: Binary = _op("fmod", _as_number, 2)
remainder: Binary = _op("remainder", _as_number, 2)
hypot: Binary = _op("hypot", as_float, 2)
atan2: Binary = _op("atan2", as_float, 2)
bitwise_and: Binary = _op("and", _as_bits, 2, "bitwise_and")
bitwise_or: Binary = _op("or", _as_bits, 2, "bitwise_or")
bitwise_xor: Binary = _op("xor", _as_bits, 2, "bitwise_xor")

lerp: Callable[[Any, Any, Any], Any] = _op("lerp", as_float, 3)
axpy: Callable[[Any, Any, Any], Any] = _op("axpy", _as_number, 3)
addcmul: Callable[[Any, Any, Any, Any], Any] = _op("addcmul", _as_number, 4)
addcdiv: Callable[[Any, Any, Any, Any], Any] = _op("addcdiv", as_float, 4)


@traced
def cast(x: Any, dtype: Any) -> Any:
    """Converts to a NumPy or PyTorch dtype, or to "bfloat16". A float that an integer cannot hold saturates."""
    value = current().lift(x)
    return convert(Tracer(value.graph, value.name, Type(value.type.element, value.shape)), to_element(dtype))


@traced
def pow(a: Any, b: Any) -> Any:
    """a to the power b."""
    a, b = _lift_arrays([a, b])
    # Of two Python ints, the power is a float where the exponent is negative.
    if promote(map(_type, (a, b))).weak and not (type(b) is int and b >= 0):
        return _record("pow", [a, b], lambda element: "f64")
    if type(b) is int and b < 0 and not is_float(common_element(a)):
        raise ValueError("an integer has no negative integer power; convert it to a float")
    return sqr(a) if type(b) is int and b == 2 else _record("pow", [a, b], _as_number)


@traced
def floor_divide(a: Any, b: Any) -> Any:
    """Python's `//`."""
    a, b = _lift_arrays([a, b])
    element = promote(map(_type, (a, b))).element
    if element.endswith("f16"):
        return convert(floor_divide(*(convert(convert(x, element), "f32") for x in (a, b))), element)
    rest = fmod(a, b)
    # What is left after the remainder divides without one, but for rounding.
    whole = _record("div", [sub(a, rest), b])
    whole = where(ne(rest, 0) & ne(lt(rest, 0), lt(b, 0)), whole - 1, whole)
    if not is_float(whole.type.element):
        return whole
    below = floor(whole)
    return where(eq(b, 0), div(a, b), where(whole - below > 0.5, below + 1, below))


@traced
def where(condition: Any, a: Any, b: Any) -> Any:
    """a where the condition holds, and b elsewhere. What is not chosen adds 0 to derivatives, even if it is NaN."""
    a, b = _lift_arrays([a, b])
    common = promote(map(_type, (a, b)))
    test = current().lift(condition)
    values = [convert(test, "i1"), convert(a, common.element), convert(b, common.element)]
    shape = np.broadcast_shapes(*(value.shape for value in values))
    return current().op("select", values, Type(common.element, shape, common.weak and test.type.weak))


@traced
def clamp(x: Any, min: Any = None, max: Any = None) -> Any:
    """Limits x; either bound may be None. The gradient passes at a bound."""
    if min is not None and max is not None:
        return _record("clamp", [x, min, max], _as_number)
    # A tie goes to the second operand.
    if min is not None:
        return _record("max", [min, x], _as_number)
    return current().lift(x) if max is None else _record("min", [max, x], _as_number)


select, clip = where, clamp
