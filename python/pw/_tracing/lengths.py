"""Lets `len(x)` give a symbolic size. Python's own `len` turns whatever `__len__` returns into an int."""

from __future__ import annotations

import collections
import contextlib
import functools
import inspect
import threading
from collections.abc import Callable, Iterator
from typing import Any

from pw._tracing.tracer import Tracer

# How many traces need the name in each module's globals, by their id.
_users: collections.Counter[int] = collections.Counter()
_lock = threading.Lock()


def _length(x: Any, /) -> Any:
    return x.shape[0] if isinstance(x, Tracer) and x.shape else len(x)


def _find_globals(function: Any) -> dict[str, Any]:
    function = inspect.unwrap(function)
    if isinstance(function, functools.partial):
        return _find_globals(function.func)
    found: dict[str, Any] = getattr(function, "__globals__", None) or getattr(function.__call__, "__globals__", {})
    return {} if found.get("__name__", "").partition(".")[0] == "pw" else found


@contextlib.contextmanager
def following_len(function: Callable[..., Any]) -> Iterator[None]:
    """Shadows `len` in the function's module. Elsewhere `len(x)` forces the size, which is slower but as right."""
    names = _find_globals(function)
    with _lock:
        names.setdefault("len", _length)
        _users[id(names)] += 1
    try:
        yield
    finally:
        with _lock:
            _users[id(names)] -= 1
            if not _users[id(names)]:
                del _users[id(names)]
                if names.get("len") is _length:
                    del names["len"]
