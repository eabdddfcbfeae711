"""Compiles functions of arrays, and their gradients, into fused kernels. docs/python.md is the manual."""

# ruff: noqa: F403
import importlib as _importlib
import typing as _typing

from pw import _numpy, _ops, _released, _transforms  # noqa: F401
from pw._core import Error as Error
from pw._core import version as __version__
from pw._ops import *
from pw._tracing import Tracer as Tracer
from pw._transforms import *

# A type checker follows the stars, but not a computed list.
if not _typing.TYPE_CHECKING:
    __all__ = ["Error", "Tracer", "__version__", *_ops.__all__, *_transforms.__all__]
    # Pickles name an object by its module.
    for _name in set(__all__) - {"__version__"}:
        globals()[_name].__module__ = __name__


def __getattr__(name: str) -> _typing.Any:
    """A framework is slow to import and may be absent, so its subpackage loads on first use. A name that pw has no
    function of its own for is NumPy's or SciPy's."""
    if name in ("jax", "onnx", "torch"):
        return _importlib.import_module(f"pw.{name}")
    if function := _numpy.find_public(name):
        return function
    raise AttributeError(f"module 'pw' has no attribute {name!r}")
