"""The pointwise functions that are more than one op on operands of one type."""

from __future__ import annotations

from typing import Any

import numpy as np

from pw._ops.operands import (
    as_number,
    common_element,
    common_type,
    convert,
    is_python_int,
    lift,
    lift_arrays,
    logical_on_bools,
    record,
)
from pw._ops.pointwise import div, eq, floor, fmod, lt, ne, sqr, stop_gradient, sub
from pw._tracing import current, traced
from pw._tracing.shapes import broadcast_shapes
from pw._types import Type, is_float, is_half, to_element


@traced
def maximum(a: Any, b: Any) -> Any:
    """The greater. As in JAX and PyTorch, the two share the gradient of a tie."""
    return logical_on_bools("max", "or", a, b, split_ties=True)


@traced
def minimum(a: Any, b: Any) -> Any:
    """The lesser. As in JAX and PyTorch, the two share the gradient of a tie."""
    return logical_on_bools("min", "and", a, b, split_ties=True)


@traced
def cast(x: Any, dtype: Any) -> Any:
    """Converts to a NumPy or PyTorch dtype, or to "bfloat16". A float that an integer cannot hold saturates."""
    value = lift(x)
    return convert(value.retype(Type(value.element, value.shape)), to_element(dtype))


@traced
def pow(a: Any, b: Any) -> Any:
    """a to the power b."""
    a, b = lift_arrays([a, b])
    # Of two Python ints, the power is a float where the exponent is negative.
    if common_type([a, b]).weak and not (type(b) is int and b >= 0):
        return record("pow", [a, b], lambda element: "f64")
    if type(b) is int and b < 0 and not is_float(common_element(a)):
        raise ValueError("an integer has no negative integer power; convert it to a float")
    return sqr(a) if type(b) is int and b == 2 else record("pow", [a, b], as_number)


@traced
def floor_divide(a: Any, b: Any) -> Any:
    """Python's `//`."""
    a, b = lift_arrays([a, b])
    if is_half(element := common_element(a, b)):
        return convert(floor_divide(*(convert(convert(x, element), "f32") for x in (a, b))), element)
    rest = fmod(a, b)
    # What is left after the remainder divides without one, but for rounding.
    whole = record("div", [sub(a, rest), b])
    whole = where(ne(rest, 0) & ne(lt(rest, 0), lt(b, 0)), whole - 1, whole)
    if not is_float(whole.element):
        return whole
    below, quotient = floor(whole), div(a, b)
    # A zero has the quotient's sign.
    rounded = where(eq(whole, 0), quotient * 0, where(whole - below > 0.5, below + 1, below))
    return stop_gradient(where(eq(b, 0), quotient, rounded))


@traced
def where(condition: Any, a: Any, b: Any) -> Any:
    """a where the condition holds, and b elsewhere. What is not chosen adds 0 to derivatives, even if it is NaN."""
    a, b = lift_arrays([a, b])
    common, test = common_type([a, b]), lift(condition)
    values = [convert(test, "i1"), convert(a, common.element), convert(b, common.element)]
    shape = broadcast_shapes(*(value.shape for value in values))
    kind = common if test.type.weak else Type(common.element)
    return current().op("select", values, kind.like(common.element, shape))


def _fit_bound(bound: Any, element: str) -> Any:
    """As in NumPy, a Python int may bound integers whose type cannot hold it."""
    if bound is None or element not in ("i32", "i64") or not is_python_int(bound := lift_arrays([bound])[0]):
        return bound
    limits = np.iinfo(np.int32 if element == "i32" else np.int64)
    if type(bound) is int:
        return sorted([limits.min, bound, limits.max])[1]
    return record("clamp", [bound, limits.min, limits.max]) if element == "i32" else bound


@traced
def clamp(x: Any, min: Any = None, max: Any = None) -> Any:
    """Limits x; either bound may be None. The gradient passes at a bound."""
    (x,) = lift_arrays([x])
    min, max = (_fit_bound(bound, common_element(x)) for bound in (min, max))
    if min is not None and max is not None:
        return record("clamp", [x, min, max], as_number)
    # A tie goes to the second operand.
    if min is not None:
        return record("max", [min, x], as_number)
    return lift(x) if max is None else record("min", [max, x], as_number)


select, clip = where, clamp


__all__ = ["cast", "clamp", "clip", "floor_divide", "maximum", "minimum", "pow", "select", "where"]
