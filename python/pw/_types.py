"""Element types, and how they promote."""

from __future__ import annotations

import functools
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np

# With `dynamic=True`, a size may be a symbolic number.
Shape = tuple[Any, ...]

NAMES = {
    "f16": "float16",
    "bf16": "bfloat16",
    "f32": "float32",
    "f64": "float64",
    "i1": "bool",
    "i32": "int32",
    "i64": "int64",
}
ELEMENTS = {name: element for element, name in NAMES.items()}
NUMBERS: dict[type, str] = {bool: "i1", int: "i64", float: "f64"}
NUMBER_OF = {element: kind for kind, element in NUMBERS.items()}


class Type(NamedTuple):
    element: str
    shape: Shape = ()
    # A Python number, which takes the precision of the arrays that it meets.
    weak: bool = False

    def like(self, element: str, shape: Shape) -> Type:
        """Of a result that is as weak as this."""
        return Type(element, shape, self.weak)


def is_float(element: str) -> bool:
    return element[0] != "i"


def is_half(element: str) -> bool:
    return element.endswith("f16")


def widen_half(element: str) -> str:
    """The type in which to compute."""
    return "f32" if is_half(element) else element


def get_literal_element(element: str) -> str:
    """The type of the bytes that a constant is written in. NumPy has no bfloat16, and MLIR packs bools."""
    return "f64" if element in ("bf16", "i1") else element


@functools.lru_cache(256, typed=True)
def to_element(dtype: Any) -> str:
    """Takes what `numpy.dtype` takes, a `torch.dtype`, or "bfloat16"."""
    name = str(dtype).removeprefix("torch.")
    if name not in ELEMENTS:
        name = np.dtype(dtype).name
    if name not in ELEMENTS:
        raise TypeError(f"pw has no {name}; convert to one of {', '.join(ELEMENTS)}")
    return ELEMENTS[name]


def to_dtype(element: str) -> Any:
    return "bfloat16" if element == "bf16" else np.dtype(NAMES[element])


def join(a: str, b: str) -> str:
    if a == b or "i1" in (a, b):
        return b if a == "i1" else a
    # bfloat16 and float16 each have values that the other lacks.
    return to_element(np.promote_types(*(NAMES[e.replace("bf16", "f32")] for e in (a, b))))


def get_kind(element: str) -> int:
    return 2 if is_float(element) else int(element != "i1")


def promote(types: Iterable[Type]) -> Type:
    """As in NumPy 2: a Python number changes the result only if it is of a higher kind."""
    given = list(types)
    arrays = [type.element for type in given if not type.weak]
    element = functools.reduce(join, arrays, "i1")
    for type in given:
        if type.weak and get_kind(type.element) > get_kind(element):
            element = type.element
    return Type(element, (), not arrays)


def as_float(element: str) -> str:
    """The type in which NumPy takes a function such as exp."""
    return element if is_float(element) else "f16" if element == "i1" else "f64"
