"""The checks that NumPy makes of its arguments' values, and not only of their shapes."""

from __future__ import annotations

from numbers import Number
from typing import Any

import numpy as np

from pw import _ops as ops
from pw._ops.operands import common_element, convert, lift
from pw._tracing import Tracer
from pw._tree import flatten
from pw._types import is_float


def keep_known(x: Any) -> Any:
    """A NumPy array if the elements are known while tracing, and else a traced value. NumPy's functions take both."""
    is_known = all(isinstance(leaf, (Number, np.ndarray, np.generic, range)) for leaf in flatten(x)[0])
    return np.asarray(x) if is_known else lift(x)


def require(condition: Any, value: Any, error: Exception) -> Any:
    """The value, if the condition holds everywhere. A traced condition must broadcast to the value's shape.

    That one is tested when the program runs, by a gather, which raises IndexError at the user's line.
    """
    if not isinstance(condition, Tracer):
        if not np.all(condition):
            raise error
        return value
    passed = ops.take(ops.arange(1), convert(~condition, "i64")) == 0
    # A constant that equals the value would let the compiler drop the choice, and the test with it.
    element = common_element(value)
    return ops.where(passed, value, convert(np.nan if is_float(element) else -(2**31), element))


def expect_whole(x: Any, role: str) -> None:
    if is_float(common_element(x)):
        raise TypeError(f"{role} must be integers, not floats; convert them with astype")


def expect_bools(x: Any, role: str) -> None:
    if isinstance(x, (Tracer, np.ndarray)) and common_element(x) != "i1":
        raise TypeError(f"{role} must be bools; compare the numbers with something")


def expect_mode(mode: Any) -> None:
    if mode not in ("raise", "wrap", "clip"):
        raise ValueError(f'the mode must be "raise", "wrap" or "clip", but is {mode!r}')


def fit_index(index: Any, size: Any, mode: str = "raise") -> Any:
    """Into the range from 0 to the size. In the mode "raise", a gather refuses an index that is outside."""
    expect_mode(mode)
    expect_whole(index, "indices")
    index = convert(index, "i64")
    if mode == "raise":
        return ops.take(ops.arange(size), ops.where(index < 0, index - size, index))
    return index % size if mode == "wrap" else ops.clamp(index, 0, size - 1)
