"""The kinds of array that pw takes, and running a program on them."""

from __future__ import annotations

import functools
import importlib
import sys
from collections.abc import Sequence
from typing import Any

import numpy as np

from pw._core import Executable, Framework, describe, set_framework_finder
from pw._types import NUMBERS, Type, to_element

CPU, CUDA = 1, 2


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


@functools.cache
def _load_torch_adapter() -> Any:
    """A plug-in, loaded at the first tensor. It has `find_framework(type)` and `apply(program, arrays)`."""
    return importlib.import_module("pw.torch._autograd")


def _find_framework(kind: type) -> Framework | None:
    if kind in (np.ndarray, np.memmap):
        return Framework()
    if issubclass(kind, np.generic):
        return Framework(np.asarray)
    if _is_tensor_type(kind):
        framework: Framework = _load_torch_adapter().find_framework(kind)
        return framework
    if issubclass(kind, np.ndarray) or not hasattr(kind, "__dlpack__"):
        return None
    package = kind.__module__.partition(".")[0]
    from_dlpack = getattr(sys.modules["jax.numpy" if package == "jaxlib" else package], "from_dlpack", None)
    if from_dlpack is None:
        return Framework()
    return Framework(None, lambda capsule, device: from_dlpack(Exported(capsule, device)))


set_framework_finder(_find_framework)


def is_array(x: Any) -> bool:
    return hasattr(type(x), "__dlpack__") or isinstance(x, np.generic)


def make_readable(x: Any) -> Any:
    """Copies the few NumPy arrays that DLPack cannot describe."""
    if not isinstance(x, np.ndarray):
        return x
    if type(x) not in (np.ndarray, np.memmap):
        raise TypeError(f"a {type(x).__name__} means more than its elements; pass np.asarray of it if those are enough")
    if x.dtype.isnative and not any(stride % max(x.itemsize, 1) for stride in x.strides):
        return x
    return x.astype(x.dtype.newbyteorder("="), order="C")


def type_of(x: Any) -> Type:
    if type(x) in NUMBERS:
        if isinstance(x, int) and not -(2**63) <= x < 2**63:
            raise OverflowError(f"{x} does not fit int64")
        return Type(NUMBERS[type(x)], (), True)
    if is_tensor(x) or isinstance(x, (np.ndarray, np.generic)):
        return Type(to_element(x.dtype), tuple(x.shape))
    if not is_array(x):
        raise TypeError(f"pw takes arrays and numbers, not {type(x).__name__}; see static_argnums for other arguments")
    described = describe(x)
    if described is None:
        raise TypeError(f"pw cannot read a {type(x).__name__} of {getattr(x, 'dtype', 'this type')} through DLPack")
    return Type(described[0], tuple(described[1]))


class Program:
    """A compiled function of flat arguments. PyTorch's autograd keeps what it derives from it here."""

    def __init__(self, executable: Executable) -> None:
        self.executable = executable
        self.derived: dict[Any, Any] = {}

    @staticmethod
    @functools.lru_cache(256)
    def parse(text: str, fast_math: bool) -> Program:
        return Program(Executable.parse(text, fast_math))

    def __call__(self, arrays: Sequence[Any]) -> Sequence[Any]:
        results = self.executable(*arrays)
        if results is not None:
            return results
        if not any(map(is_tensor, arrays)):
            raise TypeError(f"pw cannot read {', '.join(str(getattr(x, 'dtype', x)) for x in arrays)} through DLPack")
        followed: Sequence[Any] = _load_torch_adapter().apply(self, arrays)
        return followed
