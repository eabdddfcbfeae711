"""The operators and methods of a traced value."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from pw import _ops as ops
from pw._numpy.functions import call
from pw._tracing import Tracer
from pw._types import is_float

ARITHMETIC = {
    "add": ops.add,
    "sub": ops.sub,
    "mul": ops.mul,
    "truediv": ops.div,
    "floordiv": ops.floor_divide,
    "mod": ops.remainder,
    "pow": ops.pow,
    "matmul": ops.matmul,
    "and": ops.bitwise_and,
    "or": ops.bitwise_or,
    "xor": ops.bitwise_xor,
}


def _reflect(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda a, b: function(b, a)


def _round(x: Tracer, decimals: int = 0) -> Any:
    if decimals >= 0 and not is_float(x.type.element):
        return x
    scale = 10.0 ** abs(decimals)
    return ops.cast(ops.roundeven(x * scale) / scale if decimals >= 0 else ops.roundeven(x / scale) * scale, x.dtype)


def _transpose(x: Tracer, *axes: Any) -> Any:
    return ops.transpose(x, axes[0] if len(axes) == 1 and not isinstance(axes[0], int) else axes or None)


def _call_ufunc(x: Tracer, ufunc: Any, method: str, *inputs: Any, **keywords: Any) -> Any:
    return call(ufunc.__name__ if method == "__call__" else f"{ufunc.__name__}.{method}", inputs, keywords)


def _call_function(x: Tracer, function: Any, types: Any, arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
    return call(f"{function.__module__}.{function.__name__}".removeprefix("numpy."), arguments, keywords)


METHODS: dict[str, Any] = {
    **{f"__{name}__": function for name, function in ARITHMETIC.items()},
    **{f"__r{name}__": _reflect(function) for name, function in ARITHMETIC.items()},
    **{f"__{name}__": getattr(ops, name) for name in ("lt", "le", "gt", "ge", "eq", "ne", "neg", "abs")},
    **{name: getattr(ops, name) for name in ("sum", "mean", "var", "std", "all", "any", "squeeze", "swapaxes", "clip")},
    **dict.fromkeys(("copy", "__pos__"), lambda x: x),
    **dict.fromkeys(("ravel", "flatten"), lambda x: ops.reshape(x, -1)),
    "__hash__": None,
    "__invert__": ops.bitwise_not,
    "__getitem__": ops.index,
    "__array_ufunc__": _call_ufunc,
    "__array_function__": _call_function,
    "T": property(ops.transpose),
    "mT": property(lambda x: ops.swapaxes(x, -1, -2)),
    "astype": ops.cast,
    "max": ops.reduce_max,
    "min": ops.reduce_min,
    "reshape": lambda x, *shape: ops.reshape(x, shape[0] if len(shape) == 1 else shape),
    "round": _round,
    "transpose": _transpose,
}


def install() -> None:
    for name, method in METHODS.items():
        setattr(Tracer, name, method)
