"""The value that stands for an array or a number while a function is traced."""

from __future__ import annotations

import math
import sys
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import numpy as np

from pw._tracing.callers import is_probing, is_testing_type
from pw._tracing.places import get_package
from pw._types import NAMES, NUMBER_OF, Shape, Type, to_dtype

# An int, several, or None for all.
Axes = Any


class Tracer:
    """Has an array's shape, dtype, operators and common methods, but no elements yet.

    The operators and methods record ops, so `pw._numpy.methods` supplies them.
    """

    __slots__ = ("graph", "int_bound", "is_weak_array", "known", "layout", "name", "type", "window")
    __module__ = "pw"

    graph: Any
    name: str
    type: Type
    # Its part of a memory, once it has views or is written to; see aliasing.py.
    window: Any
    # How it would lie in memory, if that may not be C's order; see layouts.py.
    layout: Any
    # Of a Python number that follows from the call's own, its value; see numbers.py.
    known: Any
    # Of any other Python int, its greatest magnitude if that is known; see _numpy/overflow.py.
    int_bound: float | None
    # JAX lets an array whose type came from a Python number promote as that number would.
    is_weak_array: bool

    def __new__(cls, graph: Any, name: str, type: Type) -> Tracer:
        self = object.__new__(Number if type.weak else Tracer)
        self.graph, self.name, self.type, self.is_weak_array = graph, name, type, False
        self.window = self.layout = self.known = self.int_bound = None
        return self

    def __getnewargs__(self) -> Any:
        raise TypeError("a traced value has no elements yet, so it cannot be pickled")

    def __repr__(self) -> str:
        return f"Tracer(shape={self.shape}, dtype={self.dtype})"

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        """`isinstance` asks for it before it says no."""
        if get_package(sys._getframe(1)) == "pw":
            return type(self)
        is_test = is_testing_type(sys._getframe(1), needs_proof=self.graph.get_library(self) == "torch")
        return get_class(self) if is_test else type(self)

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


_ALWAYS_THERE = {*Tracer.__slots__, *dir(int), "__deepcopy__"}


class Number(Tracer):
    """Stands for a Python number. It has an array's attributes for code that uses them, but not for code that asks."""

    __slots__ = ()
    # So that it is not `Sized` or `Iterable`.
    __len__ = __iter__ = None  # type: ignore[assignment]

    def __getattribute__(self, name: str) -> Any:
        if name not in _ALWAYS_THERE and is_probing(sys._getframe(1), name):
            raise AttributeError(name)
        return object.__getattribute__(self, name)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        # The frame between is that of `__getattribute__`.
        return get_class(self) if is_testing_type(sys._getframe(2), needs_proof=False) else Number


def get_library(x: Tracer) -> str:
    """Whose array it would be outside the trace: "numpy", "torch" or "jax"."""
    library: str = x.graph.get_library(x)
    return library


def has_memory(x: Tracer) -> bool:
    """Python's numbers and NumPy's scalars have none that could change."""
    return not x.type.weak and bool(x.ndim or x.window or get_library(x) == "torch")


def get_class(x: Tracer) -> Any:
    """What it would be outside the trace."""
    if x.type.weak:
        return type(x.known.value) if x.known else NUMBER_OF.get(x.element, float)
    if (library := get_library(x)) != "numpy":
        return sys.modules["torch"].Tensor if library == "torch" else sys.modules["jax"].Array
    return np.ndarray if has_memory(x) or x.element == "bf16" else np.dtype(NAMES[x.element]).type
