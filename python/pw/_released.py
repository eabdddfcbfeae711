"""The private names that stored pickles look up. New pickles have only public ones."""

from __future__ import annotations

import functools
import importlib
import sys
import types
from collections.abc import Callable
from typing import Any

from pw import _ops, _tracing
from pw._tracing import trace
from pw._transforms import compiling, derivatives, pickling

# The modules of the first release, and where their names are now.
HOMES = {
    "_backend": [],
    "_derivatives": [derivatives],
    "_jit": [trace, compiling],
    "_layout": [_ops],
    "_pickling": [pickling],
    "_pointwise": [_ops],
    "_reductions": [_ops],
    "_tracer": [_tracing],
}


def _create() -> Any:
    return compiling.Function.__new__(compiling.Function)


def _bind(function: Callable[..., Any], args: Any, keywords: Any) -> Any:
    return functools.partial(function, *args, **keywords)


def _find_backend(name: str) -> Any:
    """A model that `torch.compile` has made names it. PyTorch is imported only then."""
    if name != "backend":
        raise AttributeError(f"module 'pw._backend' has no attribute {name!r}")
    return importlib.import_module("pw.torch").backend


vars(compiling)["_create"], vars(pickling)["_bind"] = _create, _bind
for name, homes in HOMES.items():
    module = sys.modules[f"pw.{name}"] = types.ModuleType(f"pw.{name}")
    for home in homes:
        vars(module).update({key: value for key, value in vars(home).items() if not key.startswith("__")})
vars(sys.modules["pw._backend"])["__getattr__"] = _find_backend
