"""Which code is a library's, whose own state a survey leaves alone, and what a survey knows of libraries instead."""

from __future__ import annotations

import argparse
import array
import collections
import contextvars
import enum
import gc
import os
import sys
import threading
import types
import typing
import weakref
from collections.abc import Callable
from typing import Any

import numpy as np

from pw._tracing.tracer import Tracer

PACKAGES = {"pw", "numpy", "scipy", "torch", "jax", "jaxlib", "pandas", "matplotlib", "sklearn", "numba", "sympy"}
# Their objects are immutable, or serve only for output and for waiting.
INERT_PACKAGES = {
    "pw",
    "jax",
    "jaxlib",
    "matplotlib",
    "_pytest",
    "unittest",
    "tqdm",
    "typing",
    "re",
    "pathlib",
    "ctypes",
}
INERT_PACKAGES |= {"logging", "io", "_io", "threading", "_thread", "concurrent", "multiprocessing", "asyncio"}
INERT_PACKAGES |= {"loguru", "structlog", "rich", "icecream", "IPython", "ipykernel"}
INERT_MODULES = (
    "numpy.lib._index_tricks",
    "numpy._core",
    "scipy.stats._continuous_distns",
    "scipy.stats._discrete_distns",
)
ATOMS = {int, float, bool, complex, str, bytes, range, type(None), type(...), types.CodeType, types.FrameType, object}
ATOMS.add(Tracer)
# They add no code that reads an instance's attributes on its own.
PLAIN_BASES = {object, tuple, list, dict, types.SimpleNamespace, argparse.Namespace, typing.Generic, typing.Protocol}
PLAIN_BASES |= {enum.Enum, *argparse.Namespace.__mro__, sys.modules["abc"].ABC}
IS_HEAP_TYPE, HAS_GC = 1 << 9, 1 << 14
# They read no more of an array than its type.
READ_TYPES = (np.shape, np.ndim, np.size, np.zeros_like, np.ones_like, np.empty_like)


def get_package(name: Any) -> str:
    return name.partition(".")[0] if type(name) is str else ""


def _is_installed(names: dict[str, Any]) -> bool:
    return "-packages/" in (names.get("__file__") or "")


def is_library(names: dict[str, Any]) -> bool:
    """Of a module's globals. Other installed packages count as the user's where they work on arrays."""
    package, file = get_package(names.get("__name__")), names.get("__file__") or ""
    if package in sys.stdlib_module_names:
        # A module of the user's may have the name of a standard one.
        return not file or (file.startswith(os.path.dirname(os.__file__)) and not _is_installed(names))
    if package in PACKAGES or package in INERT_PACKAGES:
        return True
    homes = (x.__name__ if type(x) is types.ModuleType else getattr(x, "__module__", "") for x in _list_code(names))
    return _is_installed(names) and not any(get_package(home) in ("pw", "numpy", "torch") for home in homes)


def _list_code(names: dict[str, Any]) -> typing.Iterator[Any]:
    yield from (x for x in list(names.values()) if type(x) in (types.ModuleType, types.FunctionType, type))


def is_library_type(kind: type) -> bool:
    if (home := get_package(kind.__module__)) in PACKAGES or not home or home.startswith("_cython"):
        return True
    if kind.__flags__ & IS_HEAP_TYPE and home in ("abc", "builtins", "types"):
        # A class that is made at run time may get one of these for its module.
        return vars(sys.modules[home]).get(kind.__name__) is kind
    return kind.__module__ in sys.modules and is_library(vars(sys.modules[kind.__module__]))


def _list_referents(value: Any) -> tuple[Any, ...]:
    # Until it is asked for, an instance's dict may not exist as an object.
    getattr(value, "__dict__", None)
    return tuple(gc.get_referents(value))


LISTERS: dict[Any, Callable[[Any], tuple[Any, ...]]] = {
    (set, frozenset, collections.deque, collections.OrderedDict): tuple,
    (bytearray, array.array, memoryview): lambda buffer: (bytes(buffer),),
    contextvars.ContextVar: lambda variable: (variable.get(None),),
    weakref.ref: lambda reference: (reference(),),
    threading.local: lambda local: tuple(vars(local).items()),
}


def find_lister(kind: type) -> Callable[[Any], tuple[Any, ...]] | None:
    """A function that lists what an instance of a library's class holds, or None if that never matters."""
    own = next((lister for kinds, lister in LISTERS.items() if issubclass(kind, kinds)), None)
    is_inert = get_package(kind.__module__) in INERT_PACKAGES or str(kind.__module__).startswith(INERT_MODULES)
    # Without the garbage collector's flag, an object holds no others.
    return own or (None if is_inert or not kind.__flags__ & HAS_GC else _list_referents)
