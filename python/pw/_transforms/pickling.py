"""Pickles functions that have no name to be found by, with any pickler."""

from __future__ import annotations

import contextvars
import functools
import pickle
import sys
import types
from collections.abc import Callable
from typing import Any

_in_cloudpickle = contextvars.ContextVar("in_cloudpickle", default=False)


class _Later:
    """Unpickles as the result of a call."""

    def __init__(self, make: Callable[..., Any], *arguments: Any) -> None:
        self.reduced = make, arguments

    def __reduce__(self) -> Any:
        return self.reduced


def _bind(function: Callable[..., Any], args: Any, keywords: Any) -> Any:
    return functools.partial(function, *args, **keywords)


def make_portable(function: Callable[..., Any]) -> Any:
    """Bound objects and arguments stay with the caller's pickler, so that what they share with others stays shared."""
    if isinstance(function, functools.partial):
        return _Later(_bind, make_portable(function.func), function.args, function.keywords)
    if not isinstance(function, types.FunctionType) or _in_cloudpickle.get():
        return function
    import cloudpickle

    token = _in_cloudpickle.set(True)
    try:
        return _Later(pickle.loads, cloudpickle.dumps(function))
    finally:
        _in_cloudpickle.reset(token)


def find_name(function: Any) -> str | None:
    """The name under which another process finds this very object."""
    module, name = getattr(function, "__module__", ""), getattr(function, "__qualname__", "")
    return name if module != "__main__" and getattr(sys.modules.get(module), name, None) is function else None
