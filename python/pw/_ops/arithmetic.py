"""The pointwise functions that are more than one op on operands of one type."""

from __future__ import annotations

from typing import Any

import numpy as np

from pw._ops.operands import (
    as_number,
    common_element,
    convert,
    lift_arrays,
    logical_on_bools,
    operand_type,
    record,
)
from pw._ops.pointwise import div, eq, floor, fmod, lt, ne, sqr, sub
from pw._tracing import Tracer, current, traced
from pw._types import Type, is_float, promote, to_element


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
    value = current().lift(x)
    return convert(Tracer(value.graph, value.name, Type(value.type.element, value.shape)), to_element(dtype))


@traced
def pow(a: Any, b: Any) -> Any:
    """a to the power b."""
    a, b = lift_arrays([a, b])
    # Of two Python ints, the power is a float where the exponent is negative.
    if promote(map(operand_type, (a, b))).weak and not (type(b) is int and b >= 0):
        return record("pow", [a, b], lambda element: "f64")
    if type(b) is int and b < 0 and not is_float(common_element(a)):
        raise ValueError("an integer has no negative integer power; convert it to a float")
    return sqr(a) if type(b) is int and b == 2 else record("pow", [a, b], as_number)


@traced
def floor_divide(a: Any, b: Any) -> Any:
    """Python's `//`."""
    a, b = lift_arrays([a, b])
    element = promote(map(operand_type, (a, b))).element
    if element.endswith("f16"):
        return convert(floor_divide(*(convert(convert(x, element), "f32") for x in (a, b))), element)
    rest = fmod(a, b)
    # What is left after the remainder divides without one, but for rounding.
    whole = record("div", [sub(a, rest), b])
    whole = where(ne(rest, 0) & ne(lt(rest, 0), lt(b, 0)), whole - 1, whole)
    if not is_float(whole.type.element):
        return whole
    below = floor(whole)
    return where(eq(b, 0), div(a, b), where(whole - below > 0.5, below + 1, below))


@traced
def where(condition: Any, a: Any, b: Any) -> Any:
    """a where the condition holds, and b elsewhere. What is not chosen adds 0 to derivatives, even if it is NaN."""
    a, b = lift_arrays([a, b])
    common = promote(map(operand_type, (a, b)))
    test = current().lift(condition)
    values = [convert(test, "i1"), convert(a, common.element), convert(b, common.element)]
    shape = np.broadcast_shapes(*(value.shape for value in values))
    return current().op("select", values, Type(common.element, shape, common.weak and test.type.weak))


@traced
def clamp(x: Any, min: Any = None, max: Any = None) -> Any:
    """Limits x; either bound may be None. The gradient passes at a bound."""
    if min is not None and max is not None:
        return record("clamp", [x, min, max], as_number)
    # A tie goes to the second operand.
    if min is not None:
        return record("max", [min, x], as_number)
    return current().lift(x) if max is None else record("min", [max, x], as_number)


select, clip = where, clamp


__all__ = ["cast", "clamp", "clip", "floor_divide", "maximum", "minimum", "pow", "select", "where"]
