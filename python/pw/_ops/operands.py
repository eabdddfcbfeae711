"""Brings the operands of a pointwise op to one type, as NumPy does, and records the op."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import Any

from pw._tracing import Tracer, current
from pw._tracing.numbers import force_if_long
from pw._tracing.shapes import broadcast_shapes
from pw._types import NUMBERS, Type, is_float, promote


def lift(x: Any) -> Tracer:
    return current().lift(x)


def lift_arrays(operands: Iterable[Any]) -> list[Any]:
    """Numbers wait until their type is known, so that each is rounded once."""
    return [x if type(x) in NUMBERS else lift(x) for x in map(force_if_long, operands)]


def operand_type(x: Any) -> Type:
    return x.type if isinstance(x, Tracer) else Type(NUMBERS[type(x)], (), True)


def is_python_int(x: Any) -> bool:
    return operand_type(x).weak and operand_type(x).element == "i64"


def convert(x: Any, element: str) -> Tracer:
    if type(x) in NUMBERS:
        return current().constant(x, element)
    value = lift(x)
    if value.element == element:
        return value.retype(Type(element, value.shape))
    if is_python_int(value) and element == "i32":
        current().narrow(value)
    return current().op("cast", [value], Type(element, value.shape))


def common_type(operands: Iterable[Any]) -> Type:
    """Of tracers and numbers."""
    return promote(map(operand_type, operands))


def common_element(*operands: Any) -> str:
    return common_type(lift_arrays(operands)).element


def record(
    op: str, operands: Sequence[Any], widen: Callable[[str], str] = str, result: str = "", **attributes: Any
) -> Tracer:
    """`widen` takes the common element type to the one that the op runs in."""
    given = lift_arrays(operands)
    common = common_type(given)
    # Python's own bools add up as ints.
    element = widen("i64" if common.weak and common.element == "i1" and widen is as_number else common.element)
    values = [convert(x, element) for x in given]
    shape = broadcast_shapes(*(value.shape for value in values))
    return current().op(op, values, common.like(result or element, shape), **attributes)


def as_number(element: str) -> str:
    if element == "i1":
        raise TypeError("this is arithmetic on bools; convert one with astype, or use & | ^ ~")
    return element


def as_bits(element: str) -> str:
    if is_float(element):
        raise TypeError("& | ^ ~ take bools and integers, not floats; a comparison beside one needs parentheses")
    return element


def rounding(op: str, x: Any) -> Tracer:
    """Integers are whole already."""
    return record(op, [x]) if is_float(common_element(x)) else lift(x)


def logical_on_bools(op: str, logical: str, a: Any, b: Any, **attributes: Any) -> Tracer:
    a, b = lift_arrays([a, b])
    if promote(map(operand_type, (a, b))) == Type("i1"):
        return record(logical, [a, b])
    return record(op, [a, b], as_number, **attributes)


def comparison(op: str, a: Any, b: Any) -> Tracer:
    a, b = lift_arrays([a, b])
    # A Python int need not fit the array's type.
    meets_int = is_python_int(a) or is_python_int(b)
    return record(op, [a, b], lambda element: "i64" if meets_int and element == "i32" else element, "i1")
