"""Takes the calls that NumPy passes on to a traced value."""

from __future__ import annotations

import functools
import inspect
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pw import _ops as ops
from pw._numpy import algebra, calculus, gamma, pointwise, searching, shaping, special, statistics, views  # noqa: F401
from pw._numpy.casting import OUT_CASTING, STRETCHING, expect_castable, follow_out, resolve_call, resolve_reduction
from pw._numpy.refusals import explain, refuse_foreign
from pw._numpy.table import FUNCTIONS
from pw._numpy.ufuncs import METHODS
from pw._ops.operands import common_type, convert, lift_arrays
from pw._tracing import Tracer, active_graph, traced
from pw._tracing.graph import ESCAPED
from pw._tracing.shapes import expect_equal

# Where a function does not name them, they change no value.
MEMORY_KEYWORDS = {"casting", "device", "order", "subok"}
# The modules that hold all of NumPy's ufuncs and all of SciPy's, and how users spell those.
UFUNC_HOMES = {"numpy": "np", "numpy._core.umath": "np", "scipy.special._ufuncs": "scipy.special"}
_get_signature = functools.cache(inspect.signature)


def _store(result: Any, out: Any, where: Any = True, stretches: bool = False) -> Any:
    if out is None:
        return result
    if isinstance(out, Tracer) and not (
        result.ndim <= out.ndim if stretches else expect_equal(result.shape, out.shape)
    ):
        raise ValueError(f"a result of shape {result.shape} does not fit out=, of shape {out.shape}")
    FUNCTIONS["copyto"](out, result, casting="unsafe", where=where)
    return out


def apply(spelling: str, function: Callable[..., Any], arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
    if not active_graph():
        raise ValueError(ESCAPED)
    name, signature = spelling.rpartition(".")[2], _get_signature(function)
    # Code that wraps NumPy's functions passes on their mark for a keyword that was not given.
    keywords = {key: value for key, value in keywords.items() if value is not np._NoValue}  # type: ignore[attr-defined]
    out, casting = keywords.pop("out", None), keywords.get("casting", OUT_CASTING.get(name, "unsafe"))
    for key in MEMORY_KEYWORDS.intersection(keywords) - signature.parameters.keys():
        del keywords[key]
    try:
        bound = signature.bind(*arguments, **keywords)
    except TypeError as error:
        raise TypeError(f"pw cannot trace {spelling} with these arguments: {error}") from None
    if (out := bound.arguments.get("out", out)) is None:
        return function(*arguments, **keywords)
    if not isinstance(out := out[0] if isinstance(out, tuple) else out, Tracer):
        return _store(function(*arguments, **keywords), out)
    follow_out(name, bound.arguments, out)
    result = function(*bound.args, **bound.kwargs)
    expect_castable(result.element, out.element, casting)
    return _store(result, out, stretches=name in STRETCHING)


def _call_numpy(spelling: str, function: Any, name: str, arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
    if function is None:
        raise TypeError(explain(spelling, name))
    return apply(spelling, function, arguments, keywords)


def _is_in(module: str, function: Any) -> bool:
    """A name proves nothing, since anyone may define a function or a ufunc that has it."""
    return getattr(sys.modules.get(module), function.__name__, None) is function


def call_function(x: Tracer, function: Any, types: Any, arguments: Sequence[Any], keywords: dict[str, Any]) -> Any:
    package, _, name = f"{function.__module__}.{function.__name__}".partition(".")
    if package != "numpy" or not _is_in(function.__module__, function):
        refuse_foreign(function.__name__)
    return _call_numpy(f"np.{name}", FUNCTIONS.get(name), name, arguments, keywords)


def _call_elementwise(spelling: str, name: str, ufunc: Any, inputs: Sequence[Any], keywords: dict[str, Any]) -> Any:
    outs, where = keywords.pop("out", (None,) * ufunc.nout), keywords.pop("where", True)
    if where is not True and any(out is None for out in outs):
        raise TypeError(f"pw traces {spelling} with where= only beside out=; use pw.where")
    dtype, signature = keywords.pop("dtype", None), keywords.pop("signature", None)
    operands, casting = lift_arrays(inputs), keywords.pop("casting", "same_kind")
    if common_type(operands).weak and dtype is None and signature is None and all(out is None for out in outs):
        return _call_numpy(spelling, FUNCTIONS[name], name, operands, keywords)
    operands, elements = resolve_call(ufunc, operands, outs, dtype, signature, casting)
    found = apply(spelling, FUNCTIONS[name], operands, keywords)
    # The mask may be one of the results' places.
    mask = where if where is True else ops.asarray(where)
    results = tuple(
        _store(convert(result, element), out, mask, stretches=not ufunc.signature)
        for result, element, out in zip(found if ufunc.nout > 1 else [found], elements, outs, strict=True)
    )
    return results if ufunc.nout > 1 else results[0]


def call_ufunc(x: Tracer, ufunc: Any, method: str, *inputs: Any, **keywords: Any) -> Any:
    if not (home := next((home for module, home in UFUNC_HOMES.items() if _is_in(module, ufunc)), "")):
        refuse_foreign(ufunc.__name__)
    if not active_graph():
        raise ValueError(ESCAPED)
    name = ufunc.__name__
    shown = name.lstrip("_") if method == "__call__" else f"{name}.{method}"
    if method in ("__call__", "outer") and name in FUNCTIONS:
        if method == "outer":
            a, b = map(ops.asarray, inputs)
            inputs = ops.reshape(a, a.shape + (1,) * b.ndim), b
        return _call_elementwise(f"{home}.{shown}", name, ufunc, inputs, keywords)
    if method == "at" or (name, method) not in METHODS:
        return _call_numpy(f"{home}.{shown}", METHODS.get((name, method)), shown, inputs, keywords)
    (out,), dtype = keywords.pop("out", (None,)), keywords.pop("dtype", None)
    array = resolve_reduction(ufunc, inputs[0], out, dtype)
    return _store(apply(f"{home}.{shown}", METHODS[name, method], [array, *inputs[1:]], keywords), out)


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
