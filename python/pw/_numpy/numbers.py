"""Python's operators and conversions on the traced numbers whose values a call gives. See `_tracing/numbers.py`."""

from __future__ import annotations

import contextlib
import math
import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pw._numpy import refusals
from pw._numpy.checks import require
from pw._numpy.promotion import describe
from pw._ops.operands import lift
from pw._tracing import Tracer, active_graph, current
from pw._tracing.callers import get_action, is_users
from pw._tracing.numbers import LONG, Known, bound_result, classify
from pw._tracing.sizes import Symbolic, hint
from pw._tracing.tracer import Number, has_memory
from pw._tree import map_parts
from pw._types import NUMBERS, is_float


def is_known(x: Any) -> bool:
    return (
        type(x) is Number
        and x.known is not None
        and (graph := active_graph()) is not None
        and x.graph.module is graph.module
    )


def force(x: Any) -> Any:
    return x.graph.module.numbers.force(x.known) if is_known(x) else x


def force_all(nest: Any) -> Any:
    """With plain numbers for the known ones, or None if it has none."""
    found: list[Any] = []
    map_parts(found.append, nest)
    return map_parts(force, nest) if any(map(is_known, found)) else None


def _is_long(x: Any) -> bool:
    return classify(x.known.value if is_known(x) else hint(x)) == LONG


def refuse_long(operands: Sequence[Any]) -> None:
    """The program holds such an int as a float, which must not widen an array of integers."""
    if any(map(_is_long, filter(is_known, operands))):
        arrays = [own for own in map(describe, operands) if own and not own.is_weak]
        if arrays and not any(is_float(own.element) for own in arrays):
            raise OverflowError("a Python int that does not fit int64 meets an array of integers")


def compute(original: Callable[..., Any], record: Callable[..., Any] | None, operands: Sequence[Any]) -> Tracer | None:
    """What `original` makes of numbers, or None unless all are known. `record` writes the same in ops."""
    if Tracer in map(type, operands) or not all(is_known(x) or type(hint(x)) in NUMBERS for x in operands):
        return None
    graph = current()
    tape, scope = graph.module.numbers, graph.module.sizes
    operands = [x.force() if isinstance(x, Symbolic) and x.scope is not scope else x for x in operands]
    given: list[Known] = [x.known if is_known(x) else tape.add(x) for x in operands]
    bound = bound_result(original, [x.bound for x in given], type(operands[-1]) in NUMBERS)
    try:
        known = tape.apply(original, given, math.inf if bound is None else bound)
    except ZeroDivisionError as error:
        if record is None or original is operator.pow or not graph.may_not_run():
            raise
        # Only the running program knows whether it comes to this line.
        guarded: Tracer = require(lift(operands[1]) != 0, quotient := record(*operands), error)
        return guarded.retype(quotient.type)
    if (kind := classify(known.value)) is None:
        raise TypeError(f"this gives the {type(known.value).__name__} {known.value}, and pw has no such numbers")
    has_long, result = any(map(_is_long, operands)), None
    is_float_always = original is operator.truediv or (original is operator.pow and type(operands[1]) is int)
    if bound is None and is_float_always and type(known.value) is float and not has_long:
        tape.expect_no_error(known)
    elif bound is None or has_long or (type(known.value) is int and bound >= 2**63):
        tape.expect_kind(known)
    if record and kind != LONG and not has_long:
        # pw has no such op for these types, as for a bool's absolute value.
        with contextlib.suppress(TypeError, ValueError):
            result = record(*operands)
    result = (result if result is not None and result.element == kind else graph.lift(known)).retype(known.type)
    result.known = known
    return result


def raise_modulo(operands: Sequence[Any]) -> Tracer:
    """`pow(a, b, m)`."""
    if (result := compute(pow, None, operands)) is None:
        raise TypeError("pow with a modulus takes Python ints that follow from the arguments, and no arrays")
    return result


def repeats(count: Any) -> bool:
    """Whether Python would take it for a count when it multiplies a list, as it does NumPy's integers."""
    return type(count) is Number or (
        isinstance(count, Tracer) and count.element in ("i32", "i64") and not has_memory(count)
    )


def repeat(sequence: Any, count: Tracer) -> Any:
    """`[x] * n`."""
    return sequence * operator.index(count)


def _converting(convert: Callable[..., Any], refuse: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, *args, **kwargs: convert(force(x), *args, **kwargs) if is_known(x) else refuse(x)


def _rounding(function: Callable[..., Any], otherwise: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, *args: otherwise(x, *args) if (result := compute(function, None, [x, *args])) is None else result


def _spelling(spell: Callable[..., str]) -> Callable[..., str]:
    def method(x: Tracer, *args: Any) -> str:
        frame = sys._getframe(1)
        if is_known(x):
            # What is only printed changes no result.
            return spell(force(x) if is_users(frame) and get_action(frame) != "print" else x.known.value, *args)
        # The text of an integer is often a key or a name, unless the function prints.
        is_name = not x.ndim and not is_float(x.element) and is_users(frame) and "print" not in frame.f_code.co_names
        if any(args) or (is_name and spell is not repr):
            refusals.refuse_number(x)
        return Tracer.__repr__(x)

    return method


def _refuse_hash(x: Tracer) -> int:
    raise TypeError("a traced number that differs from step to step, or that is differentiated by, cannot be a key")


def _get_attribute(x: Tracer, name: str) -> Any:
    if not name.startswith("_") and is_known(x) and hasattr(x.known.value, name):
        return getattr(force(x), name)
    if is_users(sys._getframe(1)) and get_action(sys._getframe(1)) in ("hasattr", "getattr"):
        raise AttributeError(name)
    return refusals.refuse_attribute(x, name)


METHODS: dict[str, Any] = {
    **{f"__{kind.__name__}__": _converting(kind, refusals.refuse_number) for kind in (int, float, complex)},
    **{f"__{name}__": _rounding(getattr(math, name), refusals.refuse_number) for name in ("floor", "ceil", "trunc")},
    "__round__": _rounding(round, lambda x, *args: Tracer.__round__(x, *args)),  # type: ignore[attr-defined]
    "__copy__": lambda x: x,
    "__index__": _converting(operator.index, refusals.refuse_number),
    "__bool__": _converting(bool, refusals.refuse_branch),
    "__hash__": _converting(hash, _refuse_hash),
    "__array__": _converting(lambda x, dtype=None, copy=None: np.asarray(x, dtype), refusals.refuse_array),
    "__format__": _spelling(format),
    "__str__": _spelling(str),
    "__repr__": _spelling(repr),
    "__getattr__": _get_attribute,
}
