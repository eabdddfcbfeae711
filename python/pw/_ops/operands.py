"""Brings the operands of a pointwise op to one type, as NumPy does, and records the op."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pw._tracing import Tracer, current
from pw._types import NUMBERS, Type, is_float, promote


def lift_arrays(operands: Sequence[Any]) -> list[Any]:
    """Numbers wait until their type is known, so that each is rounded once."""
    return [x if type(x) in NUMBERS else current().lift(x) for x in operands]


def operand_type(x: Any) -> Type:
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
    return promote(map(operand_type, lift_arrays(operands))).element


def record(
    op: str, operands: Sequence[Any], widen: Callable[[str], str] = str, result: str = "", **attributes: Any
) -> Tracer:
    """`widen` takes the common element type to the one that the op runs in."""
    given = lift_arrays(operands)
    common = promote(map(operand_type, given))
    # Python's own bools add up as ints.
    element = widen("i64" if common == Type("i1", (), True) and widen is as_number else common.element)
    values = [convert(x, element) for x in given]
    shape = np.broadcast_shapes(*(value.shape for value in values))
    return current().op(op, values, Type(result or element, shape, common.weak), **attributes)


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
    return record(op, [x]) if is_float(common_element(x)) else current().lift(x)


def logical_on_bools(op: str, logical: str, a: Any, b: Any, **attributes: Any) -> Tracer:
    a, b = lift_arrays([a, b])
    if promote(map(operand_type, (a, b))) == Type("i1"):
        return record(logical, [a, b])
    return record(op, [a, b], as_number, **attributes)


def comparison(op: str, a: Any, b: Any) -> Tracer:
    a, b = lift_arrays([a, b])
    # A Python int need not fit the array's type.
    meets_int = any(operand_type(x) == Type("i64", (), True) for x in (a, b))
    return record(op, [a, b], lambda element: "i64" if meets_int and element == "i32" else element, "i1")
