"""Pointwise functions. They broadcast and promote as NumPy's do, and docs/ops.md gives their meaning."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from pw._ops.operands import (
    as_bits,
    as_number,
    comparison,
    logical_on_bools,
    record,
    rounding,
)
from pw._tracing import Tracer, traced
from pw._types import as_float, is_float

Unary = Callable[[Any], Any]
Binary = Callable[[Any, Any], Any]


def _public(name: str, function: Callable[..., Any]) -> Any:
    function.__name__ = function.__qualname__ = name
    function.__module__, function.__doc__ = "pw", f"pw's op `{name}`, on each element."
    return traced(function)


def _op(op: str, widen: Callable[[str], str], arity: int, name: str = "", result: str = "") -> Any:
    def function(*operands: Any) -> Tracer:
        if len(operands) != arity:
            raise TypeError(f"pw.{name or op} takes {arity} operands, but was given {len(operands)}")
        return record(op, operands, widen, result)

    return _public(name or op, function)


def _function(op: str) -> Unary:
    function: Unary = _op(op, as_float, 1)
    return function


def _rounding(op: str) -> Unary:
    function: Unary = _public(op, lambda x: rounding(op, x))
    return function


def _logical_on_bools(op: str, logical: str) -> Binary:
    function: Binary = _public(op, lambda a, b: logical_on_bools(op, logical, a, b))
    return function


def _comparison(op: str) -> Binary:
    function: Binary = _public(op, lambda a, b: comparison(op, a, b))
    return function


sqrt, rsqrt, exp, exp2, expm1 = map(_function, ("sqrt", "rsqrt", "exp", "exp2", "expm1"))
log, log2, log10, log1p = map(_function, ("log", "log2", "log10", "log1p"))
sin, cos, tan, asin, acos, atan = map(_function, ("sin", "cos", "tan", "asin", "acos", "atan"))
sinh, cosh, tanh, asinh, acosh, atanh = map(_function, ("sinh", "cosh", "tanh", "asinh", "acosh", "atanh"))
erf, erfc, sigmoid, softplus = map(_function, ("erf", "erfc", "sigmoid", "softplus"))
reciprocal, frac = map(_function, ("reciprocal", "frac"))
floor, ceil, trunc, round, roundeven = map(_rounding, ("floor", "ceil", "trunc", "round", "roundeven"))
eq, ne, lt, le, gt, ge = map(_comparison, ("eq", "ne", "lt", "le", "gt", "ge"))

abs: Unary = _op("abs", as_number, 1)
neg: Unary = _op("neg", as_number, 1)
sign: Unary = _op("sign", as_number, 1)
sqr: Unary = _op("sqr", as_number, 1)
stop_gradient: Unary = _op("stop_gradient", str, 1)
isnan: Unary = _op("isnan", as_float, 1, result="i1")
isfinite: Unary = _op("isfinite", as_float, 1, result="i1")
bitwise_not: Unary = _op("not", as_bits, 1, "bitwise_not")

add, mul = _logical_on_bools("add", "or"), _logical_on_bools("mul", "and")
max, min = _logical_on_bools("max", "or"), _logical_on_bools("min", "and")
sub: Binary = _op("sub", as_number, 2)
div: Binary = _op("div", lambda element: element if is_float(element) else "f64", 2)
fmod: Binary = _op("fmod", as_number, 2)
remainder: Binary = _op("remainder", as_number, 2)
hypot: Binary = _op("hypot", as_float, 2)
atan2: Binary = _op("atan2", as_float, 2)
bitwise_and: Binary = _op("and", as_bits, 2, "bitwise_and")
bitwise_or: Binary = _op("or", as_bits, 2, "bitwise_or")
bitwise_xor: Binary = _op("xor", as_bits, 2, "bitwise_xor")

lerp: Callable[[Any, Any, Any], Any] = _op("lerp", as_float, 3)
axpy: Callable[[Any, Any, Any], Any] = _op("axpy", as_number, 3)
addcmul: Callable[[Any, Any, Any, Any], Any] = _op("addcmul", as_number, 4)
addcdiv: Callable[[Any, Any, Any, Any], Any] = _op("addcdiv", as_float, 4)


# By the names of NumPy's and SciPy's ufuncs.
UFUNCS: dict[str, Callable[..., Any]] = {}

__all__ = [  # noqa: RUF022
    "abs", "acos", "acosh", "add", "addcdiv", "addcmul", "asin", "asinh", "atan", "atan2", "atanh", "axpy",
    "bitwise_and", "bitwise_not", "bitwise_or", "bitwise_xor", "ceil", "cos", "cosh", "div", "eq", "erf", "erfc",
    "exp", "exp2", "expm1", "floor", "fmod", "frac", "ge", "gt", "hypot", "isfinite", "isnan", "le", "lerp", "log",
    "log10", "log1p", "log2", "lt", "max", "min", "mul", "ne", "neg", "reciprocal", "remainder", "round", "roundeven",
    "rsqrt", "sigmoid", "sign", "sin", "sinh", "softplus", "sqr", "sqrt", "stop_gradient", "sub", "tan", "tanh",
    "trunc",
]  # fmt: skip
