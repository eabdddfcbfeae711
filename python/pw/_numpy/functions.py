"""NumPy's ufuncs and functions on traced values."""

from __future__ import annotations

import inspect
import math
from collections.abc import Callable, Sequence
from typing import Any

from numpy.lib.array_utils import normalize_axis_tuple

from pw import _ops as ops
from pw._ops.operands import common_element
from pw._ops.pointwise import UFUNCS
from pw._tracing import current


def _truth(x: Any) -> Any:
    return ops.cast(x, bool)


def _logaddexp(a: Any, b: Any) -> Any:
    a, b = ops.mul(a, 1.0), ops.mul(b, 1.0)
    high, low = ops.where(a > b, a, b), ops.where(a > b, b, a)
    # Equal infinities have no difference.
    return ops.where((a == b) & ~ops.isfinite(a), a, high + ops.softplus(low - high))


def _dot(a: Any, b: Any) -> Any:
    ranks = [current().lift(x).ndim for x in (a, b)]
    if ranks[1] > 2:
        raise TypeError("pw has no np.dot with more than two axes on the right; use @")
    return ops.matmul(a, b) if all(ranks) else ops.mul(a, b)


def _clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    return ops.clamp(a, a_min if min is None else min, a_max if max is None else max)


def _norm(x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    if ord not in (None, 2 if x.ndim == 1 or isinstance(axis, int) else "fro"):
        raise TypeError("pw traces np.linalg.norm only for the Euclidean norm")
    return ops.sqrt(ops.sum(ops.sqr(x * 1.0), axis, keepdims=keepdims))


def _moveaxis(a: Any, source: Any, destination: Any) -> Any:
    sources, destinations = (normalize_axis_tuple(axes, a.ndim) for axes in (source, destination))
    order = [axis for axis in range(a.ndim) if axis not in sources]
    for place, axis in sorted(zip(destinations, sources, strict=True)):
        order.insert(place, axis)
    return ops.transpose(a, order)


SAME_NAME = """add sqrt exp exp2 expm1 log log2 log10 log1p sin cos tan sinh cosh tanh floor ceil trunc hypot fmod
    remainder floor_divide maximum minimum isnan isfinite bitwise_and bitwise_or bitwise_xor matmul erf erfc where sum
    mean var std any all reshape transpose swapaxes squeeze expand_dims broadcast_to stack split tril triu zeros_like
    ones_like full_like"""

FUNCTIONS: dict[str, Callable[..., Any]] = {
    **UFUNCS,
    **{name: getattr(ops, name) for name in SAME_NAME.split()},
    **{f"arc{name}": getattr(ops, f"a{name}") for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")},
    "subtract": ops.sub,
    "multiply": ops.mul,
    "divide": ops.div,
    "negative": ops.neg,
    "positive": lambda x: x,
    "absolute": ops.abs,
    "fabs": lambda x: ops.abs(x * 1.0),
    "square": ops.sqr,
    "power": ops.pow,
    "reciprocal": lambda x: ops.reciprocal(x) if common_element(x)[0] != "i" else ops.where(ops.abs(x) == 1, x, 0),
    "sign": lambda x: ops.where(ops.isnan(x), x, ops.sign(x)),
    "rint": lambda x: ops.roundeven(x * 1.0),
    "round": lambda x, decimals=0: x.round(decimals),
    "isinf": lambda x: ~(ops.isfinite(x) | ops.isnan(x)),
    "logaddexp": _logaddexp,
    "expit": ops.sigmoid,
    "deg2rad": lambda x: x * (math.pi / 180),
    "radians": lambda x: x * (math.pi / 180),
    "equal": ops.eq,
    "not_equal": ops.ne,
    "less": ops.lt,
    "less_equal": ops.le,
    "greater": ops.gt,
    "greater_equal": ops.ge,
    "invert": ops.bitwise_not,
    "logical_not": lambda x: ~_truth(x),
    "logical_and": lambda a, b: _truth(a) & _truth(b),
    "logical_or": lambda a, b: _truth(a) | _truth(b),
    "logical_xor": lambda a, b: _truth(a) ^ _truth(b),
    "clip": _clip,
    **dict.fromkeys(("max", "amax"), ops.reduce_max),
    **dict.fromkeys(("min", "amin"), ops.reduce_min),
    "add.reduce": lambda x, axis=0, keepdims=False: ops.sum(x, axis, keepdims=keepdims),
    "maximum.reduce": lambda x, axis=0, keepdims=False: ops.reduce_max(x, axis, keepdims=keepdims),
    "minimum.reduce": lambda x, axis=0, keepdims=False: ops.reduce_min(x, axis, keepdims=keepdims),
    "linalg.norm": _norm,
    "dot": _dot,
    "outer": lambda a, b: ops.reshape(a, (-1, 1)) * ops.reshape(b, -1),
    "concatenate": ops.concat,
    "moveaxis": _moveaxis,
    "ravel": lambda x: x.ravel(),
    "astype": ops.cast,
    "shape": lambda x: x.shape,
    "ndim": lambda x: x.ndim,
    "size": lambda x: x.size,
}


def call(name: str, arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
    if name not in FUNCTIONS:
        raise TypeError(f"pw cannot trace np.{name}; docs/python.md lists what it can")
    if "out" in keywords:
        raise TypeError("a NumPy array cannot hold a traced value; write `a = a + x` rather than `a += x`")
    try:
        inspect.signature(FUNCTIONS[name]).bind(*arguments, **keywords)
    except TypeError as error:
        raise TypeError(f"pw cannot trace np.{name} with these arguments: {error}") from None
    return FUNCTIONS[name](*arguments, **keywords)
