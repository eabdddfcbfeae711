"""Python's own `len` turns whatever `__len__` returns into an int, and its `type` asks the object nothing. So both are
shadowed in the user's module while a function is traced."""

from __future__ import annotations

import collections
import contextlib
import functools
import inspect
import threading
import types
from collections.abc import Callable, Iterator
from typing import Any

from pw._tracing.tracer import Tracer, get_class

# How many traces need the names in each module's globals, by their id.
_users: collections.Counter[int] = collections.Counter()
_lock = threading.Lock()


def _length(x: Any, /) -> Any:
    return x.shape[0] if isinstance(x, Tracer) and x.shape else len(x)


class _TypeMaker(type):
    def __call__(cls, *args: Any, **kwargs: Any) -> Any:
        found = get_class(args[0]) if len(args) == 1 and isinstance(args[0], Tracer) else type(*args, **kwargs)
        return cls if found is type else found

    def __instancecheck__(cls, x: Any) -> bool:
        return isinstance(x, type)

    def __subclasscheck__(cls, kind: type) -> bool:
        return issubclass(kind, type)


class _Type(type, metaclass=_TypeMaker):
    """Gives for a tracer the class of what it stands for."""

    def __class_getitem__(cls, item: Any) -> Any:
        return types.GenericAlias(type, item)


SHADOWS: dict[str, Any] = {"len": _length, "type": _Type}


def _find_globals(function: Any) -> dict[str, Any]:
    function = inspect.unwrap(function)
    if isinstance(function, functools.partial):
        return _find_globals(function.func)
    found: dict[str, Any] = getattr(function, "__globals__", None) or getattr(function.__call__, "__globals__", {})
    return {} if found.get("__name__", "").partition(".")[0] == "pw" else found


@contextlib.contextmanager
def shadowing(function: Callable[..., Any], is_dynamic: bool) -> Iterator[None]:
    """In other modules than the function's, `len(x)` forces the size, which is slower but as right."""
    names = _find_globals(function)
    with _lock:
        for name, shadow in SHADOWS.items():
            if is_dynamic or name != "len":
                names.setdefault(name, shadow)
        _users[id(names)] += 1
    try:
        yield
    finally:
        with _lock:
            _users[id(names)] -= 1
            if not _users[id(names)]:
                del _users[id(names)]
                for name, shadow in SHADOWS.items():
                    if names.get(name) is shadow:
                        del names[name]
