"""The value that stands for an array while a function is traced."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from pw._tracing.places import LIBRARIES, get_package, list_names_on_line, locate
from pw._types import Shape, Type, to_dtype

# An int, several, or None for all.
Axes = Any
# What a traced value would be outside the trace: by the library, or by the element of a Python number.
KINDS = {"numpy": "ndarray", "torch": "Tensor", "f64": "float", "i64": "int", "i1": "bool"}


class Tracer:
    """Has an array's shape, dtype, operators and common methods, but no elements yet.

    The operators and methods record ops, so `pw._numpy.methods` supplies them.
    """

    __slots__ = ("graph", "name", "type", "window")
    __module__ = "pw"

    def __init__(self, graph: Any, name: str, type: Type) -> None:
        self.graph, self.name, self.type = graph, name, type
        # Its part of a memory, once it has views or is written to; see aliasing.py.
        self.window: Any = None

    def __repr__(self) -> str:
        return f"Tracer(shape={self.shape}, dtype={self.dtype})"

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """`isinstance` asks for it before it says no. What it looks for shows only in the caller's names."""
        frame = sys._getframe(1)
        package = get_package(frame)
        if package not in LIBRARIES and (package != "torch" or frame.f_code.co_name == "is_tensor"):
            kind = KINDS.get(self.element if self.type.weak else self.graph.module.library)
            if {"isinstance", kind} <= (names := list_names_on_line(frame)) and "Tracer" not in names:
                locate((*LIBRARIES, "torch")).warn(
                    f"under pw, this is a pw.Tracer and no {kind}, so the test is false; test for pw.Tracer too"
                )
        return Tracer

    def retype(self, type: Type) -> Tracer:
        return Tracer(self.graph, self.name, type)

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def element(self) -> str:
        """The dialect's name for the dtype."""
        return self.type.element

    @property
    def dtype(self) -> Any:
        return to_dtype(self.element)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> Any:
        return math.prod(self.shape)

    if TYPE_CHECKING:

        def _operator(self, other: Any) -> Tracer: ...
        def _unary(self) -> Tracer: ...
        def __getattr__(self, name: str) -> Any: ...
        def __setitem__(self, key: Any, value: Any) -> None: ...

        __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = _operator
        __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = __pow__ = __rpow__ = __matmul__ = __rmatmul__ = _operator
        __and__ = __rand__ = __or__ = __ror__ = __xor__ = __rxor__ = __getitem__ = _operator
        __lt__ = __le__ = __gt__ = __ge__ = _operator
        __eq__: Any
        __ne__: Any
        __neg__ = __pos__ = __abs__ = __invert__ = _unary

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a scalar has no length")
        return int(self.shape[0])

    def __iter__(self) -> Iterator[Tracer]:
        return (self[i] for i in range(len(self)))
