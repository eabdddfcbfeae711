"""The types in which PyTorch's operators and JAX's compute. NumPy's rule is in `_types`."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pw._arrays import is_array, type_of
from pw._numpy.checks import require
from pw._ops.operands import convert, lift
from pw._tracing import Tracer, current
from pw._tracing.libraries import find_library
from pw._tracing.sizes import hint
from pw._tracing.tracer import get_library, has_memory
from pw._types import NUMBERS, get_kind, is_float, is_half, join, to_element


class Operand(NamedTuple):
    element: str
    library: str
    has_axes: bool
    # A Python number, or an array that JAX treats as one.
    is_weak: bool
    has_memory: bool


def describe(x: Any) -> Operand | None:
    if isinstance(x, Tracer):
        return Operand(x.element, get_library(x), bool(x.ndim), x.type.weak or x.is_weak_array, has_memory(x))
    if type(x := hint(x)) in NUMBERS:
        return Operand(NUMBERS[type(x)], "numpy", False, True, False)
    if not is_array(x):
        return None
    own = type_of(x)
    return Operand(own.element, find_library(x), bool(own.shape), own.weak, not isinstance(x, np.generic))


def is_weak(x: Any) -> bool:
    return (own := describe(x)) is not None and own.is_weak


def _join_by_rank(groups: Sequence[Sequence[str]]) -> str:
    """A later group counts only if it is of a higher kind. Beside a float, an integer's width counts for nothing."""
    wider = lambda a, b: join(a, b) if get_kind(a) == get_kind(b) else max(a, b, key=get_kind)
    return max((functools.reduce(wider, group) for group in groups if group), key=get_kind)


def _apply(function: Callable[..., Any], operands: Sequence[Any], element: str) -> Any:
    """A Python number stays one where it can, since its value may choose a faster op."""
    stays: Callable[[Any], bool] = lambda x: x is None or (
        type(x) in NUMBERS and get_kind(NUMBERS[type(x)]) <= get_kind(element)
    )
    return function(*(x if stays(x) else convert(x, element) for x in operands))


def compute_as_pytorch(name: str, function: Callable[..., Any], operands: Sequence[Any]) -> Any:
    """Tensors with axes rank above those without, and those above numbers, NumPy's scalars among them."""
    given = [describe(x) for x in operands if x is not None]
    if any(x is None or (x.library != "torch" and x.has_memory) for x in given):
        return function(*operands)
    known = list(filter(None, given))
    tensors = [x for x in known if x.library == "torch"]
    numbers = ["f64" if is_float(x.element) else x.element.replace("i32", "i64") for x in known if x.library != "torch"]
    element = _join_by_rank([*([x.element for x in tensors if x.has_axes == own] for own in (True, False)), numbers])
    if (name == "truediv" or is_float(element)) and not any(is_float(x.element) for x in tensors):
        element = to_element(current().module.numbers.read_setting(sys.modules["torch"].get_default_dtype))
    if is_half(element) and numbers and name in ("mul", "truediv"):
        # A factor or a divisor is not rounded to the half first.
        pairs = zip(operands, known, strict=True)
        wide = [convert(x, element) if own.library == "torch" else x for x, own in pairs]
        return convert(_apply(function, wide, "f32"), element)
    result = _apply(function, operands, element)
    if name in ("floordiv", "mod") and not is_float(element):
        divisor = operands[1] if type(operands[1]) in NUMBERS else lift(operands[1])
        return require(divisor != 0, result, ZeroDivisionError("a tensor of integers is divided by 0"))
    return result


def get_jax_float(element: str) -> str:
    return element if is_float(element) else "f64" if element == "i64" else "f32"


def compute_as_jax(name: str, function: Callable[..., Any], operands: Sequence[Any]) -> Any:
    """Types of 64 bits are kept until the function returns, even if JAX's `x64` is off."""
    known = [describe(x) for x in operands if x is not None]
    if None in known:
        return function(*operands)
    strong, weak = ([x.element for x in known if x and x.is_weak == own] for own in (False, True))
    element = _join_by_rank([strong, weak])
    is_weak = not strong or get_kind(element) > max(map(get_kind, strong))
    result = _apply(function, operands, get_jax_float(element) if name == "truediv" else element)
    result.is_weak_array = is_weak and result.element != "i1"
    return result
