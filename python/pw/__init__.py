"""Compiles functions of arrays, and their gradients, into fused kernels. docs/python.md is the manual."""

import importlib as _importlib
import types as _builtin_types

from pw import _numpy, _ops, _released  # noqa: F401
from pw._core import Error
from pw._core import version as __version__
from pw._ops import *  # noqa: F403
from pw._tracing import Tracer
from pw._transforms.derivatives import grad, jvp, value_and_grad, vjp
from pw._transforms.jit import Function, jit, set_threads

__all__ = ["Error", "Function", "Tracer", "__version__", "grad", "jit", "jvp", "set_threads", "value_and_grad", "vjp"]
__all__ += _ops.__all__


def __getattr__(name: str) -> _builtin_types.ModuleType:
    """A framework is slow to import and may be absent, so its subpackage loads on first use."""
    if name in ("onnx", "torch"):
        return _importlib.import_module(f"pw.{name}")
    raise AttributeError(f"module 'pw' has no attribute {name!r}")
