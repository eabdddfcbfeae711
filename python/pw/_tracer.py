"""The value that stands for an array while a function is traced."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NoReturn

import pw
from pw._types import Shape, Type, is_float, to_dtype

if TYPE_CHECKING:
    from pw._graph import Graph

Axes = int | Sequence[int] | None


def _binary(name: str, reflected: bool = False) -> Callable[[Tracer, Any], Tracer]:
    def method(a: Tracer, b: Any) -> Tracer:
        result: Tracer = getattr(pw, name)(*((b, a) if reflected else (a, b)))
        return result

    return method


def _both_ways(name: str) -> tuple[Callable[[Tracer, Any], Tracer], Callable[[Tracer, Any], Tracer]]:
    return _binary(name), _binary(name, True)


def _method(name: str) -> Callable[..., Tracer]:
    def method(*arguments: Any, **keywords: Any) -> Tracer:
        result: Tracer = getattr(pw, name)(*arguments, **keywords)
        return result

    return method


class Tracer:
    """Has an array's shape, dtype, operators and common methods, but no elements yet."""

    __slots__ = ("graph", "name", "type")

    def __init__(self, graph: Graph, name: str, type: Type) -> None:
        self.graph, self.name, self.type = graph, name, type

    def __repr__(self) -> str:
        return f"Tracer(shape={self.shape}, dtype={self.dtype})"

    @property
    def shape(self) -> Shape:
        return self.type.shape

    @property
    def dtype(self) -> Any:
        return to_dtype(self.type.element)

    @property
    def ndim(self) -> int:
        return len(self.shape)

    @property
    def size(self) -> int:
        return math.prod(self.shape)

    @property
    def T(self) -> Any:
        return pw.transpose(self)

    @property
    def mT(self) -> Any:
        return pw.swapaxes(self, -1, -2)

    __add__, __radd__ = _both_ways("add")
    __sub__, __rsub__ = _both_ways("sub")
    __mul__, __rmul__ = _both_ways("mul")
    __truediv__, __rtruediv__ = _both_ways("div")
    __floordiv__, __rfloordiv__ = _both_ways("floor_divide")
    __mod__, __rmod__ = _both_ways("remainder")
    __pow__, __rpow__ = _both_ways("pow")
    __matmul__, __rmatmul__ = _both_ways("matmul")
    __and__, __rand__ = _both_ways("bitwise_and")
    __or__, __ror__ = _both_ways("bitwise_or")
    __xor__, __rxor__ = _both_ways("bitwise_xor")
    __lt__, __le__, __gt__, __ge__ = _binary("lt"), _binary("le"), _binary("gt"), _binary("ge")
    __eq__: Any = _binary("eq")
    __ne__: Any = _binary("ne")
    __neg__, __abs__, __invert__ = _method("neg"), _method("abs"), _method("bitwise_not")
    __getitem__ = _method("index")

    astype, clip = _method("cast"), _method("clamp")
    sum, mean, var, std = _method("sum"), _method("mean"), _method("var"), _method("std")
    max, min, all, any = _method("reduce_max"), _method("reduce_min"), _method("all"), _method("any")
    squeeze, swapaxes = _method("squeeze"), _method("swapaxes")

    def round(self, decimals: int = 0) -> Any:
        if decimals >= 0 and not is_float(self.type.element):
            return self
        scale = 10.0 ** abs(decimals)
        return pw.cast(
            pw.roundeven(self * scale) / scale if decimals >= 0 else pw.roundeven(self / scale) * scale, self.dtype
        )

    def copy(self) -> Tracer:
        return self

    __pos__ = copy

    def reshape(self, *shape: Any) -> Any:
        return pw.reshape(self, shape[0] if len(shape) == 1 else shape)

    def ravel(self) -> Any:
        return pw.reshape(self, -1)

    flatten = ravel

    def transpose(self, *axes: Any) -> Any:
        return pw.transpose(self, axes[0] if len(axes) == 1 and not isinstance(axes[0], int) else axes or None)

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

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **keywords: Any) -> Any:
        from pw import _numpy

        return _numpy.call(ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}", inputs, keywords)

    def __array_function__(self, function: Any, types: Any, arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
        from pw import _numpy

        return _numpy.call(f"{function.__module__}.{function.__name__}".removeprefix("numpy."), arguments, keywords)
