"""What an inner function writes to its arguments, or to arrays around it, must reach its caller's arrays."""

from __future__ import annotations

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np

from pw._ops import moveaxis
from pw._tracing import Graph, Tracer, aliasing, current
from pw._tracing.aliasing import Memory
from pw._tracing.arguments import can_change
from pw._tracing.layouts import Layout, make_phantom
from pw._tracing.libraries import find_library
from pw._tracing.tracer import get_library, has_memory

TWO_WAYS = (
    "the function writes to an array that it also reaches as another argument or from outside, and under a "
    "transformation it would not see the change there; pass a copy of the array"
)


def _drop_axis(layout: Layout, axis: int) -> Layout:
    make = lambda _, whole: make_phantom(np.delete(whole.shape, axis).tolist(), np.delete(whole.strides, axis).tolist())
    return Layout(make, (layout,))


class Loan:
    """The inner function's arguments are values of its own, so each write is made again after it returns."""

    def __init__(self, lent: Sequence[Any], axes: Sequence[int] | None = None, lends_all: bool = False) -> None:
        """With `axes`, the function gets one example of each array. If it `lends_all`, it may write to any array."""
        self._lent, self._axes, self._lends_all = lent, axes, lends_all
        self._written: list[int] = []
        self._borrowed: list[Memory] = []
        self._start = 0
        # The last values of what the function has written, in its own graph.
        self.changes: list[Tracer] = []

    @contextlib.contextmanager
    def granting(self, inner: Graph, arguments: Sequence[Tracer]) -> Iterator[None]:
        for position, (x, argument) in enumerate(zip(self._lent, arguments, strict=False)):
            inner.set_library(argument, get_library(x) if isinstance(x, Tracer) else find_library(x))
            if isinstance(x, Tracer) and has_memory(x):
                layout = aliasing.get_window(x).layout
                argument.layout = layout if self._axes is None else _drop_axis(layout, self._axes[position])
            if self._axes is None and (has_memory(x) if isinstance(x, Tracer) else can_change(x)):
                aliasing.get_window(argument)
        inner.borrowed, self._start = {} if self._lends_all else None, aliasing.tick()
        try:
            yield
            memories = [x.window and x.window.memory for x in arguments[: len(self._lent)]]
            self._written = [position for position, memory in enumerate(memories) if memory and memory.first_write]
            self._borrowed = list(inner.borrowed or ())
            self.changes = [inner.lift(x.value) for x in (*(memories[i] for i in self._written), *self._borrowed)]
        finally:
            for memory, value in (inner.borrowed or {}).items():
                memory.value, memory.written_at = value, aliasing.tick()

    def _check(self) -> None:
        windows = {i: x.window.trace_back() for i, x in enumerate(self._lent) if isinstance(x, Tracer) and x.window}
        for position in self._written:
            if not isinstance(self._lent[position], Tracer):
                raise ValueError(
                    "the function writes to an argument that is not traced; pass pw.asarray of it, or make it an "
                    "argument of the compiled function"
                )
            window = aliasing.prepare_write(self._lent[position])
            twins = [twin for twin, _ in window.memory.find_twins()]
            others = [aliasing.get_window(self._lent[i]) for i in windows if i != position]
            if any(memory.read_at > self._start for memory in (window.memory, *twins)) or any(
                other.memory in twins or (other.memory is window.memory and aliasing.overlap([window, other]))
                for other in others
            ):
                raise ValueError(TWO_WAYS)
        if any(aliasing.get_window(self._lent[i]).memory in self._borrowed for i in windows):
            raise ValueError(TWO_WAYS)

    def repay(self, values: Sequence[Tracer]) -> None:
        """`values` are what the caller has for `changes`."""
        self._check()
        for position, value in zip(self._written, values, strict=False):
            placed = value if self._axes is None else moveaxis(value, 0, self._axes[position])
            aliasing.write(self._lent[position], lambda _, placed=placed: placed)  # type: ignore[misc]
        for memory, value in zip(self._borrowed, values[len(self._written) :], strict=True):
            aliasing.replace(current(), memory, value)
