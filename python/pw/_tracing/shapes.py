"""Questions about shapes, whose sizes may be symbolic. Unlike `==` and `min`, these leave a size `?`."""

from __future__ import annotations

import functools
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np

from pw._tracing.sizes import Size, expect, get_key, hint, lower_bound
from pw._types import Shape


def to_size(size: Any) -> Any:
    return size if isinstance(size, Size) and size.scope.is_open else operator.index(size)


def is_list(sizes: Any) -> bool:
    return isinstance(sizes, Sequence) or (isinstance(sizes, np.ndarray) and sizes.ndim > 0)


def to_shape(sizes: Any) -> Shape:
    return tuple(map(to_size, sizes if is_list(sizes) else [sizes]))


def with_size(shape: Shape, axis: int, *sizes: Any) -> Shape:
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


def is_same(a: Any, b: Any) -> bool:
    """Whether two sizes or shapes are equal in every call. For taking a short cut."""
    return bool(get_key(a) == get_key(b))


def expect_equal(a: Any, b: Any) -> bool:
    """Whether two sizes or shapes are equal in this call. For a check that the compiled program repeats."""
    if not isinstance(a, tuple):
        return expect(a, operator.eq, b)
    return len(a) == len(b) and all(map(expect_equal, a, b))


def is_at_most(a: Any, b: Any) -> bool:
    """Whether a ≤ b in every call that shares this trace."""
    return lower_bound(b - a, shares_trace=True) >= 0


def smaller(a: Any, b: Any) -> Any:
    if lower_bound(b - a) >= 0:
        return a
    return b if lower_bound(a - b) >= 0 else (b - a).scope.add_atom("min", [a, b])


def larger(a: Any, b: Any) -> Any:
    if lower_bound(b - a) >= 0:
        return b
    return a if lower_bound(a - b) >= 0 else (b - a).scope.add_atom("max", [a, b])


def _broadcast_sizes(a: Any, b: Any) -> Any:
    if not isinstance(a, Size) or not isinstance(b, Size):
        known, other = (b, a) if isinstance(a, Size) else (a, b)
        return other if known == 1 else known
    sources: dict[Any, Size] = {}
    for size in (a, b):
        atom = size.atom
        sources |= {x.key: x for x in (atom.operands if atom and atom.kind == "broadcast" else [size])}
    return (
        a if len(sources) == 1 else a.scope.add_atom("broadcast", sorted(sources.values(), key=lambda x: hash(x.key)))
    )


def broadcast_shapes(*shapes: Sequence[Any]) -> tuple[Any, ...]:
    if len(with_axes := [shape for shape in shapes if shape]) < 2 or all(own is with_axes[0] for own in with_axes):
        return tuple(with_axes[0]) if with_axes else ()
    rank = max(map(len, shapes), default=0)
    columns = list(zip(*((1,) * (rank - len(shape)) + tuple(shape) for shape in shapes), strict=True))
    if any(len(set(hint(column)) - {1}) > 1 for column in columns):
        raise ValueError(f"the shapes {' and '.join(str(tuple(shape)) for shape in shapes)} do not broadcast together")
    return tuple(functools.reduce(_broadcast_sizes, column) for column in columns)
