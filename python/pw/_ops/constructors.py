"""Functions that make arrays from sizes and numbers."""

from __future__ import annotations

import math
import operator
from collections.abc import Sequence
from typing import Any

from numpy.lib.array_utils import normalize_axis_index

from pw._ops.operands import common_element, convert, lift
from pw._tracing import Tracer, current, traced
from pw._tracing.shapes import broadcast_shapes, is_same, larger, to_shape, to_size
from pw._tracing.sizes import expect, force, hint
from pw._types import Type, is_float, to_element

# An int, or several.
Sizes = Any


def construct(op: str, operands: Sequence[Tracer], shape: Sizes, element: str, **attributes: Any) -> Tracer:
    sizes = to_shape(shape)
    if any(size < 0 for size in hint(sizes)):
        raise ValueError(f"the shape {sizes} has a negative size")
    return current().op(op, operands, Type(element, sizes), **attributes)


@traced
def asarray(x: Any, dtype: Any = None) -> Any:
    """A new array of an array, a number, or nested lists of them. In a trace it takes traced indices and values."""
    value = lift(x)
    return convert(value, value.element if dtype is None else to_element(dtype))


@traced
def zeros(shape: Sizes, dtype: Any = float) -> Any:
    return construct("zeros", [], shape, to_element(dtype))


@traced
def ones(shape: Sizes, dtype: Any = float) -> Any:
    return construct("ones", [], shape, to_element(dtype))


@traced
def broadcast_to(x: Any, shape: Sizes) -> Any:
    value, sizes = lift(x), to_shape(shape)
    if broadcast_shapes(hint(value.shape), hint(sizes)) != hint(sizes):
        raise ValueError(f"the shape {value.shape} does not stretch to {sizes}")
    if is_same(value.shape, sizes):
        return value
    return current().op("expand", [value, zeros(sizes)], Type(value.element, sizes))


@traced
def full(shape: Sizes, value: Any, dtype: Any = None) -> Any:
    return broadcast_to(convert(value, common_element(value) if dtype is None else to_element(dtype)), shape)


@traced
def full_like(x: Any, value: Any, dtype: Any = None) -> Any:
    # A tracer gives only its type, so it may be a result of an inner function.
    like = x if isinstance(x, Tracer) else lift(x)
    return current().give_to(
        like.graph.get_library(like), full(like.shape, value, like.dtype if dtype is None else dtype)
    )


def zeros_like(x: Any, dtype: Any = None) -> Any:
    return full_like(x, 0, dtype)


def ones_like(x: Any, dtype: Any = None) -> Any:
    return full_like(x, 1, dtype)


@traced
def eye(rows: int, columns: int | None = None, dtype: Any = float) -> Any:
    return construct("eye", [], (rows, rows if columns is None else columns), to_element(dtype))


@traced
def iota(shape: Sizes, axis: int = 0, dtype: Any = int) -> Any:
    """Each element's position along `axis`."""
    return construct("iota", [], shape, to_element(dtype), axis=normalize_axis_index(axis, len(to_shape(shape))))


@traced
def _count_from(start: Any, step: Any, count: Any, dtype: Any) -> Any:
    positions = iota(count)
    if not is_same(step, 1):
        positions = positions * step
    return asarray(positions if is_same(start, 0) else positions + start, dtype)


def arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Any:
    """As NumPy's, but computed where it is used, never stored, and following a symbolic size."""
    start, stop = (0, start) if stop is None else (start, stop)
    if any(isinstance(bound, Tracer) for bound in (start, stop, step)):
        raise TypeError(
            "the size of pw.arange would depend on a traced value; write start + step * pw.arange(count), or name the "
            "argument in the static_argnums of pw.jit"
        )
    if expect(step, operator.eq, 0):
        raise ValueError("the step of pw.arange must not be 0")
    if all(hasattr(type(hint(bound)), "__index__") for bound in (start, stop, step)):
        start, stop, step = to_size(start), to_size(stop), operator.index(step)
        count = larger(((stop - start if step > 0 else start - stop) + abs(step) - 1) // abs(step), 0)
        return _count_from(start, step, count, dtype)
    count = max(math.ceil(force((stop - start) / step)), 0)
    return _count_from(start, step, count, float if dtype is None else dtype)


def _random(op: str, seed: Any, shape: Sizes, element: str) -> Tracer:
    value = lift(seed)
    if value.shape or is_float(value.element):
        raise TypeError(f"a seed is one integer, not {value!r}")
    if op != "randperm" and not is_float(element):
        raise TypeError(f"pw.{op} gives floats")
    return construct(op, [convert(value, "i64")], shape, element)


@traced
def rand(seed: Any, shape: Sizes, dtype: Any = float) -> Any:
    """Uniform in [0, 1): a pure function of the seed and each element's index."""
    return _random("rand", seed, shape, to_element(dtype))


@traced
def randn(seed: Any, shape: Sizes, dtype: Any = float) -> Any:
    """Standard normal: a pure function of the seed and each element's index."""
    return _random("randn", seed, shape, to_element(dtype))


@traced
def randperm(seed: Any, count: int) -> Any:
    return _random("randperm", seed, count, "i64")


__all__ = [
    "arange", "asarray", "broadcast_to", "eye", "full", "full_like", "iota", "ones", "ones_like", "rand", "randn",
    "randperm", "zeros", "zeros_like",
]  # fmt: skip
