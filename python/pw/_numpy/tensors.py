"""Warns where PyTorch reads an operator or a method otherwise than NumPy, whose meaning a traced value keeps."""

from __future__ import annotations

import functools
import math
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from pw._arrays import is_tensor
from pw._ops.keys import are_adjacent, is_basic, is_integer
from pw._tracing import Tracer
from pw._tracing.places import locate
from pw._tracing.sizes import hint
from pw._types import NAMES, NUMBERS, is_float, to_dtype, to_element

NUMBER_OF = {element: kind for kind, element in NUMBERS.items()}
USE_BACKEND = 'or use torch.compile(f, backend="pw")'


class Dtype:
    """The dtype of a traced tensor. It serves as NumPy's, and is also equal to PyTorch's."""

    def __init__(self, element: str) -> None:
        self.element, self.dtype, self.is_floating_point = element, to_dtype(element), is_float(element)

    def __eq__(self, other: Any) -> Any:
        if isinstance(other, (Dtype, sys.modules["torch"].dtype)):
            return str(other).removeprefix("torch.") == NAMES[self.element]
        return self.dtype == other

    def __hash__(self) -> int:
        return hash(self.dtype)

    def __str__(self) -> str:
        return str(self.dtype)

    def __repr__(self) -> str:
        return repr(self.dtype)

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "dtype"), name)


def _describe(x: Any) -> Any:
    """What decides a result's type: a number, or an element type and whether there are axes."""
    if isinstance(x, Tracer):
        return NUMBER_OF[x.element](1) if x.type.weak else (x.element, bool(x.ndim))
    if is_tensor(x):
        return to_element(x.dtype), bool(x.ndim)
    number = x.item() if isinstance(x, np.generic) else hint(x)
    return type(number)(1) if type(number) in NUMBERS else None


@functools.lru_cache(None, typed=True)
def _ask_pytorch(name: str, default: Any, *described: Any) -> str | None:
    """`default` is PyTorch's default type, on which the answer depends."""
    torch = sys.modules["torch"]
    try:
        # A graph that PyTorch is tracing must not get these ops.
        with torch.utils._python_dispatch._disable_current_modes():
            x, *others = (
                torch.ones([1] * x[1], dtype=getattr(torch, NAMES[x[0]]), device="cpu") if type(x) is tuple else x
                for x in described
            )
            return to_element(getattr(x, name)(*others).dtype)
    except (AttributeError, RuntimeError, TypeError):
        return None


def _find_type_difference(name: str, operands: Sequence[Any], result: Tracer) -> str:
    described, default = list(map(_describe, operands)), sys.modules["torch"].get_default_dtype()
    if type(described[0]) is not tuple and len(described) == 2:
        # A Python number leaves the work to the tensor.
        name, described = (
            name.replace("__r", "__") if name.startswith("__r") else name.replace("__", "__r", 1),
            described[::-1],
        )
    if (theirs := _ask_pytorch(name, default, *described)) and theirs != result.element:
        return (
            f"types promote as in NumPy, so this is {result.dtype} where PyTorch gives {NAMES[theirs]}; convert an "
            "operand with .astype"
        )
    number = operands[-1]
    is_scaled = (
        result.element == "f16" and name in ("__mul__", "__rmul__", "__truediv__") and type(number) in (int, float)
    )
    if is_scaled and math.isfinite(number) and number and not 2**-14 <= abs(number) <= 65504:
        return f"{number} is rounded to float16 first, as in NumPy, where PyTorch keeps it; compute in float32"
    return ""


def _moves_picked_axes(key: Any) -> bool:
    """PyTorch takes the integers of a key first, so they do not part its arrays from each other or from their place."""
    items = key if isinstance(key, tuple) else (key,)
    picking = [i for i, item in enumerate(items) if is_integer(item) or not is_basic(item)]
    arrays = [i for i, item in enumerate(item for item in items if not is_integer(item)) if not is_basic(item)]
    return are_adjacent(arrays) and arrays[0] > 0 and not are_adjacent(picking)


def _find_difference(name: str, x: Tracer, args: Sequence[Any], kwargs: dict[str, Any], result: Any) -> str:
    if name == "transpose" and len(args) == 2 and args[0] % 2 < args[1] % 2:
        return "x.transpose(0, 1) gives the order of all axes, as in NumPy, so none moves; write x.swapaxes(0, 1)"
    if name in ("std", "var") and "ddof" not in kwargs and "correction" not in kwargs:
        return f"x.{name}() divides by n, as in NumPy, where PyTorch divides by n - 1; write ddof=1 or ddof=0"
    if name in ("max", "min") and (args or "axis" in kwargs):
        return (
            f"x.{name}(axis) gives the values alone, as in NumPy, and no pair; write pw.reduce_{name} and pw.arg{name}"
        )
    if name == "repeat":
        return "x.repeat repeats each element, as in NumPy, where PyTorch repeats the whole; write np.repeat or np.tile"
    if name in ("sum", "mean") and (args[:1] == ((),) or kwargs.get("axis") == ()) and x.ndim:
        return f"x.{name}(()) reduces nothing, as in NumPy, where PyTorch reduces all; write x.{name}()"
    if name in ("__getitem__", "__setitem__"):
        message = "an integer counts as an array of indices, as in NumPy, so their axes come first; index in two steps"
        return message if _moves_picked_axes(args[0]) else ""
    if (name.startswith("__") or name == "clip") and isinstance(result, Tracer) and not kwargs:
        return _find_type_difference(name, (x, *args), result)
    return ""


def compare(name: str, x: Tracer, args: Sequence[Any], kwargs: dict[str, Any], result: Any) -> None:
    if difference := _find_difference(name, x, args, kwargs, result):
        locate().warn(f"under pw.jit, {difference}, {USE_BACKEND}")
