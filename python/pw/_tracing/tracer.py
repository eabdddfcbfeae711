"""The value that stands for an array while a function is traced."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

from pw._types import Shape, Type, to_dtype

Axes = int | Sequence[int] | None


class Tracer:
    """Has an array's shape, dtype, operators and common methods, but no elements yet.

    The operators and methods record ops, so `pw._numpy.methods` supplies them.
    """

    __slots__ = ("graph", "name", "type")

    def __init__(self, graph: Any, name: str, type: Type) -> None:
        self.graph, self.name, self.type = graph, name, type

    def __repr__(self) -> str:
        return f"Tracer(shape={self.shape}, dtype={self.dtype})"

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def element(self) -> str:
        """The dialect's name for the dtype."""
        return self.type.element

    @property
    def dtype(self) -> Any:
        return to_dtype(self.type.element)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    if TYPE_CHECKING:

        def _operator(self, other: Any) -> Tracer: ...
        def _unary(self) -> Tracer: ...
        def __getattr__(self, name: str) -> Any: ...

        __add__ = __radd__ = __sub__ = __rsub__ = __mul__ = __rmul__ = __truediv__ = __rtruediv__ = _operator
        __floordiv__ = __rfloordiv__ = __mod__ = __rmod__ = __pow__ = __rpow__ = __matmul__ = __rmatmul__ = _operator
        __and__ = __rand__ = __or__ = __ror__ = __xor__ = __rxor__ = __getitem__ = _operator
        __lt__ = __le__ = __gt__ = __ge__ = _operator
        __neg__ = __pos__ = __abs__ = __invert__ = _unary

    def __len__(self) -> int:
        if not self.shape:
            raise TypeError("a scalar has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator[Tracer]:
        return (self[i] for i in range(len(self)))

    def __bool__(self) -> NoReturn:
        raise TypeError(
            "Python cannot branch on a traced value, whose elements are not known yet; use pw.where(condition, a, b), "
            "and & | ~ for and, or, not. To branch on an argument, name it in the static_argnums of pw.jit"
        )

    def _refuse_conversion(self, *arguments: Any, **keywords: Any) -> NoReturn:
        raise TypeError(
            "a traced value has no elements yet, so it is no number or array; use pw's or NumPy's functions on it "
            "rather than those of math, and pw.stack on a list. To use an argument as a number, name it in the "
            "static_argnums of pw.jit"
        )

    __float__ = __int__ = __index__ = __complex__ = __array__ = _refuse_conversion

    def __setitem__(self, key: Any, value: Any) -> NoReturn:
        raise TypeError("a traced value cannot be changed; make a new one with pw.where or pw.concat")
