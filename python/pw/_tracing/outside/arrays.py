"""The NumPy arrays that a function reads from outside.

An array that only ever goes to pw's ops is an operand, which each call reads where it lies. If NumPy has computed on it
during the trace, or it has become a constant, its elements need a guard. To tell the two apart, the instructions that
take such an array are watched: each run of one must hand the array to pw.
"""

from __future__ import annotations

import contextlib
import sys
import weakref
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

import numpy as np

from pw._core import check_guards
from pw._tracing.outside.guards import ARRAY, Guard
from pw._tracing.outside.libraries import is_library
from pw._tracing.outside.uses import Step

# Rather than keep a copy of a larger array, pw traces again at each call.
MAX_COMPARED_BYTES = 1 << 28
# Traces share a copy for as long as it is current.
_snapshots: weakref.WeakValueDictionary[tuple[Any, ...], Any] = weakref.WeakValueDictionary()


def get_view(array: Any) -> Any:
    """One that keeps its shape when the user's is changed in place."""
    return np.ndarray.view(array, np.ndarray)


def _describe_memory(view: Any) -> tuple[Any, ...]:
    return view.__array_interface__["data"][0], view.shape, view.strides, view.dtype


def is_current(view: Any, snapshot: Any) -> bool:
    return check_guards(((ARRAY, view, view, snapshot),))


def take_snapshot(view: Any) -> Any:
    snapshot = _snapshots.get(key := _describe_memory(view))
    if snapshot is None or not is_current(view, snapshot):
        snapshot = _snapshots[key] = view.copy("K")
    return snapshot


@dataclass(eq=False)
class Array:
    array: Any
    view: Any
    line: str
    # Of the elements before the trace, if the function may read them.
    snapshot: Any = None
    is_computed_on: bool = False

    def has_changed(self) -> bool:
        return not check_guards(((ARRAY, self.array, self.view, self.snapshot),))


@dataclass(eq=False)
class _Site:
    """One operand of one instruction, and the arrays that it may be."""

    arrays: set[Array] = field(default_factory=set)
    runs: int = 0
    is_always_lifted: bool = True


class Arrays:
    def __init__(self) -> None:
        self._by_id: dict[int, Array] = {}
        # By the id of the code, the instruction's offset and the id of the step.
        self._sites: dict[int, dict[int, dict[int, _Site]]] = {}
        # The sites of the instruction that each frame is at, and the arrays that pw has got from it.
        self._running: dict[FrameType, tuple[dict[int, _Site], set[Array]]] = {}

    def __iter__(self) -> Iterator[Array]:
        return iter(self._by_id.values())

    def add(self, array: Any, line: str) -> Array:
        """Its type and its place in memory are guarded."""
        if id(array) not in self._by_id:
            self._by_id[id(array)] = Array(array, get_view(array), line)
        return self._by_id[id(array)]

    def add_use(self, array: Any, line: str, step: Step | None) -> None:
        """Of its elements, by the instruction of `step`, or by code that is not known."""
        own = self.add(array, line)
        if own.snapshot is None and own.view.nbytes <= MAX_COMPARED_BYTES:
            own.snapshot = take_snapshot(own.view)
        if step is None:
            own.is_computed_on = True
        else:
            sites = self._sites.setdefault(id(step.code), {}).setdefault(step.offset, {})
            sites.setdefault(id(step), _Site()).arrays.add(own)

    def find_viewed(self, view: Any) -> list[Array]:
        if id(view) in self._by_id:
            return [self._by_id[id(view)]]
        return [own for own in self if view.base is not None and np.may_share_memory(own.view, view)]

    def note_lift(self, arrays: list[Array]) -> None:
        frame = sys._getframe(1)
        while frame.f_back and is_library(frame.f_globals):
            frame = frame.f_back
        if frame in self._running:
            self._running[frame][1].update(arrays)

    def _list_sites(self) -> Iterator[tuple[int, _Site]]:
        return ((code, site) for code, own in self._sites.items() for sites in own.values() for site in sites.values())

    def _follow_frame(self, frame: FrameType, event: str, _: Any) -> Any:
        sites, lifted = self._running.pop(frame, ({}, set()))
        for site in sites.values():
            site.runs += 1
            site.is_always_lifted &= not lifted.isdisjoint(site.arrays)
        if event == "opcode" and (found := self._sites[id(frame.f_code)].get(frame.f_lasti)):
            self._running[frame] = found, set()
        return self._follow_frame

    @contextlib.contextmanager
    def watching(self, may_be_operand: Callable[[Any], bool]) -> Iterator[None]:
        """Under a debugger nothing is watched, and all arrays are compared."""
        codes = {code for code, site in self._list_sites() if any(may_be_operand(own.view) for own in site.arrays)}

        def enter_frame(frame: FrameType, event: str, _: Any) -> Any:
            if id(frame.f_code) not in codes:
                return None
            frame.f_trace, frame.f_trace_lines, frame.f_trace_opcodes = self._follow_frame, False, True
            return self._follow_frame

        if codes and sys.gettrace() is None:
            # Python 3.12 reports instructions only if some frame has asked for them before.
            sys._getframe().f_trace_opcodes = True
            sys.settrace(enter_frame)
        try:
            yield
        finally:
            is_unbroken = sys.gettrace() is enter_frame
            if is_unbroken:
                sys.settrace(None)
            for _, site in self._list_sites():
                for own in site.arrays:
                    own.is_computed_on |= not (is_unbroken and site.runs and site.is_always_lifted)

    def list_guards(self) -> list[Guard] | None:
        """None if an array is too large to compare."""
        if any(own.is_computed_on and own.snapshot is None for own in self):
            return None
        return [(ARRAY, own.array, own.view, own.snapshot if own.is_computed_on else None) for own in self]
