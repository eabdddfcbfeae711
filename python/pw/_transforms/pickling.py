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
    """Pickles as the tuple for `__reduce__` says."""

    def __init__(self, *reduced: Any) -> None:
        self.reduced = reduced

    def __reduce__(self) -> Any:
        return self.reduced


def make_portable(function: Callable[..., Any]) -> Any:
    """Bound objects and arguments stay with the caller's pickler, so that what they share with others stays shared."""
    if isinstance(function, functools.partial):
        inner = make_portable(function.func)
        return _Later(functools.partial, (inner,), (inner, function.args, function.keywords, None))
    if not isinstance(function, types.FunctionType) or _in_cloudpickle.get():
        return function
    import cloudpickle

    token = _in_cloudpickle.set(True)
    try:
        return _Later(pickle.loads, (cloudpickle.dumps(function),))
    finally:
        _in_cloudpickle.reset(token)


def find_name(function: Any) -> str | None:
    """The name under which another process finds this very object."""
    module, name = getattr(function, "__module__", ""), getattr(function, "__qualname__", "")
    return name if module != "__main__" and getattr(sys.modules.get(module), name, None) is function else None
