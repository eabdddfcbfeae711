"""The kinds of array that pw takes, and running a program on them."""

from __future__ import annotations

import functools
import importlib
import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from pw._core import Executable, Framework, describe, set_framework_finder, set_package_folders
from pw._types import NUMBERS, Shape, Type, to_element

CPU, CUDA = 1, 2
SYMBOLIC_NUMBERS = {"SymBool": "i1", "SymInt": "i64", "SymFloat": "f64"}


class Exported:
    """A finished result, on its way to a `from_dlpack`."""

    def __init__(self, capsule: Any, device: int) -> None:
        self.capsule, self.device = capsule, (CPU, 0) if device < 0 else (CUDA, device)

    def __dlpack__(self, **options: Any) -> Any:
        return self.capsule

    def __dlpack_device__(self) -> tuple[int, int]:
        return self.device


def _is_tensor_type(kind: type) -> bool:
    return "torch" in sys.modules and issubclass(kind, sys.modules["torch"].Tensor)


def is_tensor(x: Any) -> bool:
    return _is_tensor_type(type(x))


def _is_jax_tracer_type(kind: type) -> bool:
    return "jax.core" in sys.modules and issubclass(kind, sys.modules["jax.core"].Tracer)


def _is_jax_type(kind: type) -> bool:
    return kind.__module__.startswith("jaxlib.") and hasattr(kind, "__dlpack__")


def has_history(x: Any) -> bool:
    """Whether its framework may be recording what is computed from it, so that no trace may keep it."""
    return is_tensor(x) or _is_jax_tracer_type(type(x))


def is_followed(x: Any) -> bool:
    """Whether its framework is recording it now, so that it cannot become a Python number."""
    return _load_torch_adapter().is_followed(x) if is_tensor(x) else _is_jax_tracer_type(type(x))


def make_weak(x: Any) -> Any:
    """One of JAX's arrays, marked so that it promotes as a Python number does. A tensor has no such mark."""
    return x if is_tensor(x) else importlib.import_module("pw.jax").make_weak(x)


@functools.cache
def _load_torch_adapter() -> Any:
    """A plug-in, loaded at the first tensor. So is `pw.jax`, at the first of JAX's arrays."""
    return importlib.import_module("pw.torch._autograd")


def _find_framework(kind: type) -> Framework | None:
    if kind in (np.ndarray, np.memmap):
        return Framework()
    if issubclass(kind, np.generic):
        return Framework(np.asarray)
    if _is_tensor_type(kind):
        framework: Framework | None = _load_torch_adapter().find_framework(kind)
        return framework
    if issubclass(kind, np.ndarray) or not hasattr(kind, "__dlpack__") or _is_jax_tracer_type(kind):
        return None
    is_jax = _is_jax_type(kind)
    from_dlpack = getattr(
        sys.modules["jax.numpy" if is_jax else kind.__module__.partition(".")[0]], "from_dlpack", None
    )
    if from_dlpack is None:
        return Framework()
    declines = importlib.import_module("pw.jax").needs_placement if is_jax else None
    return Framework(None, lambda capsule, device: from_dlpack(Exported(capsule, device)), declines)


set_framework_finder(_find_framework)
# pip installs cuBLAS where the system's loader does not look.
set_package_folders(":".join(p for p in sys.path if isinstance(p, str) and p.startswith("/") and p.isprintable()))


def is_array(x: Any) -> bool:
    return hasattr(type(x), "__dlpack__") or isinstance(x, np.generic)


def is_writable(x: Any) -> bool:
    """JAX's arrays never change, and DLPack does not say whether another library's may."""
    return is_tensor(x) or (isinstance(x, np.ndarray) and x.flags.writeable)


def note_writes(arrays: Sequence[Any]) -> None:
    """So that autograd notices if it has saved one of them."""
    if tensors := list(filter(is_tensor, arrays)):
        sys.modules["torch"].autograd.graph.increment_version(tensors)


def make_readable(x: Any) -> Any:
    """Copies the few NumPy arrays that DLPack cannot describe."""
    if not isinstance(x, np.ndarray):
        return x
    if type(x) not in (np.ndarray, np.memmap):
        raise TypeError(f"a {type(x).__name__} means more than its elements; pass np.asarray of it if those are enough")
    if x.dtype.isnative and not any(stride % max(x.itemsize, 1) for stride in x.strides):
        return x
    return x.astype(x.dtype.newbyteorder("="), order="C")


def find_symbolic_element(x: Any) -> str | None:
    """Of a number of PyTorch's compiler, which stands for a Python number."""
    return SYMBOLIC_NUMBERS.get(type(x).__name__) if type(x).__module__ == "torch" else None


def type_of(x: Any) -> Type:
    if type(x) in NUMBERS:
        if isinstance(x, int) and not -(2**63) <= x < 2**63:
            raise OverflowError(f"{x} does not fit int64")
        return Type(NUMBERS[type(x)], (), True)
    if is_tensor(x) or isinstance(x, (np.ndarray, np.generic)) or _is_jax_type(type(x)):
        return Type(to_element(x.dtype), tuple(x.shape))
    if _is_jax_tracer_type(type(x)):
        return Type(to_element(x.dtype), tuple(map(operator.index, x.shape)), x.weak_type and not x.shape)
    if element := find_symbolic_element(x):
        return Type(element, (), True)
    if not is_array(x):
        raise TypeError(f"pw takes arrays and numbers, not {type(x).__name__}; see static_argnums for other arguments")
    described = describe(x)
    if described is None:
        raise TypeError(f"pw cannot read a {type(x).__name__} of {getattr(x, 'dtype', 'this type')} through DLPack")
    return Type(described[0], tuple(described[1]))


class Program:
    """A compiled function of flat arguments. What is derived from it is kept here too."""

    def __init__(self, executable: Executable, fast_math: bool, find_nan: bool) -> None:
        self.executable, self.fast_math, self.find_nan = executable, fast_math, find_nan
        self.derived: dict[Any, Any] = {}

    @staticmethod
    @functools.lru_cache(256)
    def parse(text: str, fast_math: bool, find_nan: bool = False) -> Program:
        program = Program(Executable.parse(text, fast_math, find_nan), fast_math, find_nan)
        program.text = text
        return program

    def adopt(self, executable: Executable) -> Program:
        """Takes an executable that this one's has made, and which therefore has the same options."""
        return Program(executable, self.fast_math, self.find_nan)

    @functools.cached_property
    def text(self) -> str:
        return self.executable.print("")

    @functools.cached_property
    def signature(self) -> tuple[list[Type], list[Type]]:
        """Of the arguments and of the results, with None for `?`."""
        arguments, results = (
            [Type(element, tuple(None if size < 0 else size for size in shape)) for element, shape in types]
            for types in self.executable.signature()
        )
        return arguments, results

    def __call__(
        self, arrays: Sequence[Any], find_shapes: Callable[[], Sequence[Shape]] | None = None
    ) -> Sequence[Any]:
        """A framework that traces the call needs the results' shapes, which `find_shapes` gives where they have `?`."""
        results: Sequence[Any] | None = self.executable(*arrays)
        if results is not None:
            return results
        if not any(has_history(x) or _is_jax_type(type(x)) for x in arrays):
            raise TypeError(f"pw cannot read {', '.join(str(getattr(x, 'dtype', x)) for x in arrays)} through DLPack")
        adapter = _load_torch_adapter() if any(map(is_tensor, arrays)) else importlib.import_module("pw.jax")
        followed: Sequence[Any] = adapter.apply(self, arrays, find_shapes or self._list_shapes)
        return followed

    def _list_shapes(self) -> list[Shape]:
        return [type.shape for type in self.signature[1]]
