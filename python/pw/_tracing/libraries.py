"""Whose array something is, and where its elements lie."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from pw._arrays import has_history, is_tensor


def find_library(x: Any) -> str:
    """Whose meanings it has: "torch", "jax", or else "numpy", which other libraries follow."""
    if type(x) is np.ndarray:
        return "numpy"
    return "torch" if is_tensor(x) else "jax" if has_history(x) or type(x).__module__.startswith("jax") else "numpy"


def describe_autocast() -> tuple[Any, ...]:
    torch = sys.modules["torch"]
    return tuple(torch.is_autocast_enabled(own) and torch.get_autocast_dtype(own) for own in ("cpu", "cuda"))


def is_in_forward_mode() -> bool:
    """Whether PyTorch is pushing tangents, as it also does under `torch.func.jvp`."""
    return bool(sys.modules["torch"].autograd.forward_ad._current_level >= 0)


def get_strides(x: Any) -> tuple[int, ...]:
    """In elements. Where the library does not say, they are those of C's order."""
    if is_tensor(x):
        return tuple(map(int, x.stride()))
    if hasattr(x, "strides") and hasattr(x, "itemsize"):
        return tuple(stride // x.itemsize for stride in x.strides)
    return tuple(int(np.prod(x.shape[axis + 1 :])) for axis in range(len(x.shape)))


def get_address(x: Any) -> int:
    """Of the first element. A tensor that PyTorch is tracing has no memory, so it gets an address that none has."""
    if not is_tensor(x):
        return int(x.__array_interface__["data"][0])
    if not x.is_meta and not hasattr(x, "fake_mode"):
        try:
            if address := int(x.data_ptr()):
                return address
        except RuntimeError:
            pass
    return (
        (1 << 62)
        + (id(x if x._base is None else x._base) % (1 << 32) << 29)
        + int(x.storage_offset()) * int(x.itemsize)
    )
