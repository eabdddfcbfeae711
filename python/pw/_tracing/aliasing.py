"""Arrays that share memory, in a program whose values never change.

`y[0] = v` means what it means in NumPy: it changes y, and every view of y sees it. For that, tracers have windows on a
`Memory`, which holds the latest value of the whole. A write replaces that value, and a window that is behind takes its
part again when it is next read.

`y += v` makes a new value, as in JAX. The memory keeps it as a lost update, and whoever reads that part is warned.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from pw._tracing.places import Place, locate
from pw._tracing.sizes import hint
from pw._tracing.tracer import Tracer


class Step(NamedTuple):
    """From an array to a view of it."""

    take: Callable[[Tracer], Tracer]
    # From the array and the view's new value to the array's. None for a view that is read-only.
    put: Callable[[Tracer, Tracer], Tracer] | None
    # Takes the same view of a NumPy array.
    mimic: Callable[[Any], Any]
    # The names of the traced integers that place the view. `mimic` takes them for 0.
    offsets: tuple[str, ...] = ()


@dataclass(eq=False)
class Memory:
    value: Tracer
    writes: int = 0
    lost: list[Update] = field(default_factory=list)
    first_change: Place | None = None


@dataclass(eq=False)
class Window:
    memory: Memory
    steps: tuple[Step, ...] = ()
    # How many of the memory's writes the tracer has seen.
    writes: int = 0
    # Of the result of `+=`: the update that it stands for, and how NumPy's result would differ.
    update: Update | None = None
    difference: tuple[Place, str] | None = None

    @functools.cached_property
    def layout(self) -> Any:
        """A NumPy array with the window's offset and strides. It has no elements behind it, so never read them."""
        shape = hint(self.memory.value.shape)
        strides = [math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
        whole = np.lib.stride_tricks.as_strided(_ORIGIN, shape, strides, writeable=False)
        return functools.reduce(lambda array, step: step.mimic(array), self.steps, whole)

    @property
    def offsets(self) -> list[str]:
        return [name for step in self.steps for name in step.offsets]

    def overlaps(self, other: Window) -> bool:
        if not self.steps or not other.steps or self.offsets or other.offsets:
            return True
        return bool(np.shares_memory(self.layout, other.layout))

    def is_same(self, other: Window) -> bool:
        if self.memory is not other.memory or self.offsets != other.offsets:
            return False
        return bool(self.layout.__array_interface__ == other.layout.__array_interface__)


class Update(NamedTuple):
    window: Window
    place: Place
    sign: str


_ORIGIN = np.zeros(1, bool)


def get_window(x: Tracer) -> Window:
    if x.window is None:
        x.window = Window(Memory(x.retype(x.type)))
    window: Window = x.window
    return window


def _report_lost(window: Window) -> None:
    memory = window.memory
    for update in [update for update in memory.lost if window.overlaps(update.window)]:
        memory.lost.remove(update)
        update.place.warn(
            f"under pw, `a {update.sign}= b` gives the name a new array, so another name for the array or a view of "
            f"it, used at line {locate().line}, keeps the old values; to change them all, write "
            f"`a[...] = a {update.sign} b`, and else `a = a {update.sign} b`"
        )


def peek(x: Tracer) -> Tracer:
    """The present value, as a tracer that nothing will change."""
    window = x.window
    if window is not None and window.writes != window.memory.writes:
        latest: Tracer = functools.reduce(lambda value, step: step.take(value), window.steps, window.memory.value)
        # A value that an inner function has recorded ends with that function.
        if latest.graph is not x.graph:
            return latest.retype(latest.type)
        x.name, window.writes = latest.name, window.memory.writes
    return x.retype(x.type)


def _report_difference(window: Window | None) -> None:
    if window is not None and window.difference:
        (place, message), window.difference = window.difference, None
        place.warn(message)


def read(x: Tracer) -> Tracer:
    """The same, for a use of its elements."""
    if x.window is not None:
        _report_lost(x.window)
        _report_difference(x.window)
    return peek(x)


def make_view(x: Tracer, step: Step, value: Tracer) -> Tracer:
    """Makes `value`, which is `step.take(peek(x))`, a view of x."""
    window, view = get_window(x), value.retype(value.type)
    _report_difference(window)
    view.window = Window(window.memory, (*window.steps, step), window.memory.writes)
    return view


def _put(whole: Tracer, steps: Sequence[Step], part: Tracer) -> Tracer:
    if not steps:
        return part
    if steps[0].put is None:
        raise ValueError("this view is read-only, as it is in NumPy; assign to a copy of it")
    return steps[0].put(whole, _put(steps[0].take(whole), steps[1:], part) if steps[1:] else part)


def write(x: Tracer, change: Callable[[Tracer], Tracer]) -> None:
    """Replaces the elements of x, and so of its views, by what `change` makes of them."""
    window = get_window(x)
    memory, changed = window.memory, change(peek(x))
    if changed.graph is not memory.value.graph:
        raise ValueError("a function under grad or vmap cannot assign to an array from outside; assign to a copy of it")
    memory.value = _put(memory.value, window.steps, changed)
    memory.writes += 1
    memory.first_change = memory.first_change or locate()
    x.name, window.writes = changed.name, memory.writes


def assign(x: Tracer, step: Step | None, value: Any, change: Callable[[Tracer, Any], Tracer]) -> None:
    """`x[key] = value`. `step` is the view that the key selects, if it is one."""
    window = get_window(x)
    target = Window(window.memory, (*window.steps, step)) if step else window
    update = value.window.update if isinstance(value, Tracer) and value.window else None
    # Python runs `x[key] += b` as `a = x[key]; a += b; x[key] = a`, which loses nothing.
    is_returning = update is not None and (update.window.is_same(target) if step else not update.window.steps)
    if update and is_returning:
        value.window.difference = None
        if step and update in window.memory.lost:
            window.memory.lost.remove(update)
    _report_lost(target)
    write(x, lambda old: change(old, value))
    if is_returning and step and value.element == x.element:
        value.window, target.writes = target, window.memory.writes


def lose_update(x: Tracer, result: Tracer, sign: str) -> Tracer:
    """`result` is what `x += b` gives."""
    window, place = get_window(x), locate()
    update = Update(window, place, sign)
    window.memory.lost.append(update)
    window.memory.first_change = window.memory.first_change or place
    heir = result.retype(result.type)
    get_window(heir).update = window.update or update
    if result.element != x.element or hint(result.shape) != hint(x.shape):
        before, after = (f"{value.dtype}{list(value.shape)}" for value in (x, result))
        heir.window.difference = (
            place,
            f"under pw, `a {sign}= b` makes a new array, here of {after}, while an update in place would keep "
            f"{before}; write `a = (a {sign} b).astype(a.dtype)`, or `a = a {sign} b` if the new type is meant",
        )
    return heir


def report_changed_arguments(arguments: Sequence[Memory], results: Sequence[Any]) -> None:
    """The caller's arrays are never written. That is as good as an update if the caller gets the new array."""
    windows = [x.window for x in results if isinstance(x, Tracer) and x.window]
    windows += [window.update.window for window in windows if window.update]
    returned = {window.memory for window in windows if not window.steps}
    for memory in arguments:
        if memory.first_change and memory not in returned:
            memory.first_change.warn(
                "under pw, the caller's array is not changed by this line; return the new array, or work on a copy"
            )
