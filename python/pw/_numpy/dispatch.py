"""Takes the calls that NumPy passes on to a traced value."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pw import _ops as ops
from pw._numpy import algebra, calculus, pointwise, searching, shaping, special, statistics, views  # noqa: F401
from pw._numpy.refusals import explain
from pw._numpy.table import FUNCTIONS
from pw._tracing import Tracer, active_graph, current, traced
from pw._tracing.graph import ESCAPED

REDUCERS = {
    "add": "sum",
    "multiply": "prod",
    "maximum": "max",
    "minimum": "min",
    "fmax": "nanmax",
    "fmin": "nanmin",
    "logical_and": "all",
    "logical_or": "any",
}
RUNNERS: dict[str, Callable[..., Any]] = {
    "add": ops.cumsum,
    "multiply": ops.cumprod,
    "maximum": ops.cummax,
    "minimum": ops.cummin,
    "logical_and": lambda x, axis: ops.cummin(pointwise.truth(x), axis),
    "logical_or": lambda x, axis: ops.cummax(pointwise.truth(x), axis),
    "logical_xor": lambda x, axis: ops.cumsum(pointwise.truth(x), axis) % 2 == 1,
}
SEGMENTS = {"add": ops.segment_sum, "maximum": ops.segment_max, "minimum": ops.segment_min}
UPDATES = {name: name for name in ("add", "subtract", "multiply", "divide")} | {"maximum": "max", "minimum": "min"}
# Where a function does not name them, they change no value.
MEMORY_KEYWORDS = {"casting", "device", "order", "subok"}
_get_signature = functools.cache(inspect.signature)


def _store(result: Any, out: Any, where: Any = True) -> Any:
    if out is None:
        return result
    if isinstance(out, Tracer) and result.ndim > out.ndim:
        raise ValueError(f"a result of shape {result.shape} does not fit out=, of shape {out.shape}")
    FUNCTIONS["copyto"](out, result, where=where)
    return out


def apply(spelling: str, function: Callable[..., Any], arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
    if not active_graph():
        raise ValueError(ESCAPED)
    out = (keywords := dict(keywords)).pop("out", None)
    for name in MEMORY_KEYWORDS.intersection(keywords) - _get_signature(function).parameters.keys():
        del keywords[name]
    try:
        out = _get_signature(function).bind(*arguments, **keywords).arguments.get("out", out)
    except TypeError as error:
        raise TypeError(f"pw cannot trace {spelling} with these arguments: {error}") from None
    return _store(function(*arguments, **keywords), out)


def _call_numpy(spelling: str, function: Any, name: str, arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
    if function is None:
        raise TypeError(explain(spelling, name))
    result = apply(spelling, function, arguments, keywords)
    # NumPy makes a scalar of its own of a Python number. PyTorch takes the two alike.
    if isinstance(result, Tracer) and result.type.weak and current().module.library == "numpy":
        return result.retype(result.type._replace(firm=True))
    return result


def call_function(x: Tracer, function: Any, types: Any, arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
    name = f"{function.__module__}.{function.__name__}".removeprefix("numpy.")
    return _call_numpy(f"np.{name}", FUNCTIONS.get(name), name, arguments, keywords)


def _take_outer(function: Callable[..., Any], a: Any, b: Any) -> Any:
    a, b = ops.asarray(a), ops.asarray(b)
    return function(ops.reshape(a, a.shape + (1,) * b.ndim), b)


def _reduce_at(reduce: Callable[..., Any], array: Any, indices: Any, axis: int = 0) -> Any:
    if isinstance(indices, Tracer) or np.any(np.diff(indices) <= 0):
        raise TypeError("pw traces reduceat only at known positions that rise; use pw.segment_sum and its relatives")
    x = ops.moveaxis(array, axis, 0)
    if len(indices) and not 0 <= indices[0] <= indices[-1] < len(x):
        raise IndexError(f"the positions of reduceat must lie in the {len(x)} elements of the axis")
    x = ops.cast(x, int) if reduce is ops.segment_sum and x.element == "i32" else x
    return ops.moveaxis(reduce(x, np.searchsorted(indices, np.arange(len(x)), "right") - 1, len(indices)), 0, axis)


@functools.cache
def _find_method(name: str, method: str) -> Callable[..., Any] | None:
    if method == "outer" and name in FUNCTIONS:
        return functools.partial(_take_outer, FUNCTIONS[name])
    if method == "reduce" and name == "logaddexp":
        return lambda x, axis=0, keepdims=False: ops.logsumexp(x, axis, keepdims=keepdims)
    if method == "reduce" and name == "logical_xor":
        return lambda x, axis=0, keepdims=False: ops.sum(pointwise.truth(x), axis, keepdims=keepdims) % 2 == 1
    if method == "reduceat" and name in SEGMENTS:
        return functools.partial(_reduce_at, SEGMENTS[name])
    if method == "reduce" and name in REDUCERS:
        return lambda x, axis=0, **keywords: FUNCTIONS[REDUCERS[name]](x, axis, **keywords)
    if method == "accumulate" and name in RUNNERS:
        return lambda x, axis=0: RUNNERS[name](x, axis)
    if method == "at" and name in UPDATES:
        return functools.partial(views.change_items, UPDATES[name])
    return FUNCTIONS.get(name) if method == "__call__" else None


def call_ufunc(x: Tracer, ufunc: Any, method: str, *inputs: Any, **keywords: Any) -> Any:
    name = ufunc.__name__.lstrip("_") if method == "__call__" else f"{ufunc.__name__}.{method}"
    spelling = f"np.{name}" if getattr(np, ufunc.__name__, None) is ufunc else f"scipy.special.{name}"
    (out, *others), dtype = keywords.pop("out", (None,)), keywords.pop("dtype", None)
    where = keywords.pop("where", True) if method == "__call__" else True
    if others or (where is not True and out is None):
        raise TypeError(f"pw traces {spelling} with one out= at most, and with where= only beside out=; use pw.where")
    if dtype is not None:
        inputs = tuple(ops.cast(value, dtype) for value in inputs)
    result = _call_numpy(spelling, _find_method(ufunc.__name__, method), name, inputs, keywords)
    return _store(result if dtype is None else ops.cast(result, dtype), out, where)


@functools.cache
def find_public(name: str) -> Callable[..., Any] | None:
    """NumPy's or SciPy's function of that name as `pw.NAME`, which also takes arrays outside a trace."""
    own = getattr(np, name, None)
    if (function := FUNCTIONS.get(own.__name__ if isinstance(own, np.ufunc) else name)) is None:
        return None

    def public(*arguments: Any, **keywords: Any) -> Any:
        return apply(f"pw.{name}", function, arguments, keywords)

    public.__name__ = public.__qualname__ = name
    public.__module__, public.__doc__ = "pw", f"What NumPy or scipy.special calls {name}."
    return traced(public)
