"""Chooses which values from outside are operands of the program, and not constants in its text."""

from __future__ import annotations

import collections
from collections.abc import Hashable
from typing import Any

import numpy as np

from pw._arrays import make_readable
from pw._tracing.graph import MAX_CONSTANT_SIZE
from pw._tracing.outside.arrays import Arrays, get_view, is_current, take_snapshot
from pw._tracing.places import locate

# To compare more than this at each call would take a good part of a small call's time.
MAX_GUARDED_BYTES = 2048
# Each operand takes time too, so only this many small parts of large arrays become one.
MAX_PARTS = 8
# For each line and type, the hashes of the constants that all traces so far have had there.
Steady = dict[Hashable, set[int]]


class Operands:
    """A constant that differs from an earlier trace's becomes an operand, so the next value is no new program."""

    def __init__(self, arrays: Arrays, steady: Steady, is_on_host: bool, is_on_numpy: bool) -> None:
        """A program that runs on a GPU takes only scalars from the host. One that runs on NumPy's arrays alone reads a
        further one for nothing, whereas a framework may copy it at each call."""
        self._arrays, self._steady, self._is_on_host, self._is_on_numpy = arrays, steady, is_on_host, is_on_numpy
        self._seen: Steady = collections.defaultdict(set)
        self._varying: dict[Hashable, Any] = {}
        # By the id of each snapshot that stands for a user's array during the trace: itself, and a view of the array.
        self._live: dict[int, tuple[Any, Any]] = {}

    def _is_large(self, array: Any) -> bool:
        is_slow_to_compare = self._is_on_numpy and array.dtype.kind == "f" and array.nbytes > MAX_GUARDED_BYTES
        return bool(is_slow_to_compare or array.size > MAX_CONSTANT_SIZE)

    def may_take(self, array: Any) -> bool:
        """Whether it can become an operand."""
        return bool(self._steady) or self._is_large(array)

    def _varies(self, array: Any) -> bool:
        place, digest = locate(), hash(array.tobytes())
        self._seen[key := (place.file, place.line, array.dtype, array.shape)].add(digest)
        return (self._is_on_host or not array.ndim) and digest not in self._steady.get(key, (digest,))

    def for_constant(self, array: Any) -> Any:
        """The operand to take in its place, or None."""
        if not self._varies(array):
            return None
        return self._varying.setdefault((array.dtype, array.shape, array.tobytes()), np.array(array, order="C"))

    def for_array(self, array: Any) -> Any:
        """The same for an array that an op is given."""
        if not issubclass(type(array), np.ndarray) or not (viewed := self._arrays.find_viewed(array)):
            return None
        # If a part became a constant, each call would compare the whole.
        is_part = self._is_on_numpy and len(self._live) < MAX_PARTS and any(self._is_large(x.view) for x in viewed)
        if make_readable(array) is not array or not (is_part or self._is_large(array) or self._varies(array)):
            for own in viewed:
                own.is_computed_on = True
            return None
        self._arrays.note_lift(viewed)
        snapshot = take_snapshot(view := get_view(array))
        return self._live.setdefault(id(snapshot), (snapshot, view))[0]

    def is_from_outside(self, x: Any) -> bool:
        """Whether it is an array that the function has found, or a view of one, and not one that it has made."""
        return type(x) is np.ndarray and bool(self._arrays.find_viewed(x))

    def settle(self, captured: list[Any]) -> list[Any]:
        """The user's arrays in place of their snapshots, but for those that the function has changed since."""
        pairs = (self._live.get(id(x), (x, None)) for x in captured)
        return [view if view is not None and is_current(view, snapshot) else snapshot for snapshot, view in pairs]

    def find_steady(self) -> Steady:
        return self._steady | {key: own & self._steady.get(key, own) for key, own in self._seen.items()}
