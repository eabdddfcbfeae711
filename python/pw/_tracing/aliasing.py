"""Arrays that share memory, in a program whose values never change.

`y[0] = v` and `y += v` mean what they mean in NumPy: they change y, and every view of y sees it. For that, tracers have
windows on a `Memory`, which holds the latest value of the whole. A write replaces that value, and a window that is
behind takes its part again when it is next read.

Whether a reshape is a view depends on strides, and matters only if something is written. So a reshape starts with a
memory of its own, which joins its source's, or parts from it for good, at the first write to either.
"""

from __future__ import annotations

import functools
import itertools
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from pw._tracing.layouts import Layout, Sample, in_c_order, make_dense
from pw._tracing.places import Place, locate
from pw._tracing.sizes import get_variables
from pw._tracing.tracer import Tracer, get_library
from pw._types import is_float

tick = itertools.count(1).__next__


class Step(NamedTuple):
    """From an array to a view of it."""

    take: Callable[[Tracer], Tracer]
    # From the array and the view's new value to the array's. None for a view that is read-only.
    put: Callable[[Tracer, Tracer], Tracer] | None
    # Take the same view of a NumPy array and of a tensor, given the parameters. PyTorch lacks some views.
    mimic: Callable[..., Any]
    mimic_tensor: Callable[..., Any] | None = None
    # They may hold sizes and traced integers.
    parameters: tuple[Any, ...] = ()
    # The traced integers among them.
    offsets: tuple[Tracer, ...] = ()
    # Of a reshape that may be a copy: whether it is a view of this array. Its one parameter is the shape.
    is_view: Callable[..., bool] | None = None
    # The user's key, if that is what selects the view.
    key: Any = None
    # Gives the one step that does this one and then another, or None.
    join: Callable[[Step], Step | None] | None = None

    def apply(self, sample: Sample, phantom: Any) -> Any:
        parameters = sample.evaluate_parts(self.parameters)
        is_view = self.is_view is None or self.is_view(phantom, *parameters)
        return self.mimic(phantom, *parameters) if is_view else make_dense(*parameters)


# Gives a memory's value after a write to another that shares some of its elements, from the values of the two.
Follow = Callable[[Tracer, Tracer], Tracer]


@dataclass(eq=False)
class Memory:
    value: Tracer
    layout: Layout
    # The function that made it.
    graph: Any
    read_at: int = 0
    written_at: int = 0
    first_write: Place | None = None
    # Whether a write was made outside `torch.no_grad`.
    has_history: bool = False
    # Of a reshape: what it is a window on if it is a view, and whether it has turned out to be one.
    source: Window | None = None
    is_joined: bool = False
    reshapes: weakref.WeakValueDictionary[int, Memory] = field(default_factory=weakref.WeakValueDictionary)
    # Of an argument: lists the other arguments that overlap it, or raises if it may not be written.
    find_twins: Callable[[], Sequence[tuple[Memory, Follow]]] = tuple


@dataclass(eq=False)
class Window:
    memory: Memory
    steps: tuple[Step, ...] = ()
    # The last of the memory's writes that the tracer has seen.
    written_at: int = 0

    def rebase(self) -> Window:
        """Moves on from the memory of a reshape that has turned out to be a view."""
        while self.memory.is_joined and (source := self.memory.source):
            self.memory, self.steps, self.written_at = source.memory, source.steps + self.steps, -1
        return self

    def trace_back(self) -> Window:
        """The same, as if every reshape that is still in doubt were a view."""
        memory, steps = self.memory, self.steps
        while source := memory.source:
            memory, steps = source.memory, source.steps + steps
        return Window(memory, steps)

    @property
    def layout(self) -> Layout:
        steps = self.steps
        follow = lambda sample, whole: functools.reduce(lambda array, step: step.apply(sample, array), steps, whole)
        return Layout(follow, (self.memory.layout,)) if steps else self.memory.layout


def get_window(x: Tracer) -> Window:
    if x.window is None:
        x.window = Window(Memory(x.retype(x.type), get_layout(x), x.graph))
    window: Window = x.window.rebase()
    return window


def get_layout(x: Tracer) -> Layout:
    layout: Layout = x.window.rebase().layout if x.window else x.layout or in_c_order(x.shape)
    return layout


def overlap(windows: Sequence[Window]) -> bool:
    """Whether any two of these windows on one memory share an element."""
    if any(not window.steps or any(step.offsets for step in window.steps) for window in windows):
        return len(windows) > 1
    layouts = [window.layout for window in windows]
    question = lambda sample: any(
        np.shares_memory(*pair) for pair in itertools.combinations(map(sample.find, layouts), 2)
    )
    return len(windows) > 1 and windows[0].memory.graph.module.layouts.ask(question)


def _take(window: Window) -> Tracer:
    return functools.reduce(lambda value, step: step.take(value), window.steps, window.memory.value)


def peek(x: Tracer) -> Tracer:
    """The present value, as a tracer that nothing will change."""
    if x.window is not None:
        memory = (window := x.window.rebase()).memory
        memory.read_at = tick()
        if window.written_at != memory.written_at:
            with x.graph.module.following_no_grad(False):
                latest = _take(window)
            # A value that an inner function has recorded ends with that function.
            if latest.graph is not x.graph:
                return latest.retype(latest.type)
            x.name, window.written_at = latest.name, memory.written_at
    return x.retype(x.type)


def make_view(x: Tracer, step: Step, value: Tracer) -> Tracer:
    """Makes `value`, which is `step.take(peek(x))`, a view of x."""
    window, view = get_window(x), value.retype(value.type)
    view.window = Window(window.memory, (*window.steps, step), window.memory.written_at)
    view.is_weak_array = x.is_weak_array
    if step.is_view:
        reshaped = Memory(value.retype(value.type), view.window.layout, value.graph, source=view.window)
        view.window = Window(window.memory.reshapes.setdefault(tick(), reshaped))
    return view


def _decide(reshaped: Memory, source: Window) -> None:
    memory, step, module = source.rebase().memory, source.steps[-1], reshaped.graph.module
    layout, is_view = Window(memory, source.steps[:-1]).layout, step.is_view
    assert is_view is not None
    if any(earlier.key is not None for earlier in source.steps):
        # At other sizes the slices may leave other gaps, and a program's text has only one answer.
        module.sizes.compared |= get_variables(memory.value.shape)
    if module.layouts.ask(lambda sample: is_view(sample.find(layout), *sample.evaluate_parts(step.parameters))):
        reshaped.is_joined, memory.read_at = True, max(memory.read_at, reshaped.read_at)
        memory.reshapes.update(reshaped.reshapes)
    else:
        reshaped.source = None


def prepare_write(x: Tracer) -> Window:
    """Decides every reshape that a write to x might reach."""
    while source := (memory := get_window(x).memory).source:
        _decide(memory, source)
    for own in (memory, *(twin for twin, _ in memory.find_twins())):
        while own.reshapes:
            reshaped = own.reshapes.pop(next(iter(own.reshapes)))
            if reshaped.source and not reshaped.is_joined and reshaped.source.rebase().memory is own:
                _decide(reshaped, reshaped.source)
    return get_window(x)


def _put(whole: Tracer, steps: Sequence[Step], part: Tracer) -> Tracer:
    if not steps:
        return part
    if steps[0].put is None:
        raise ValueError("this view is read-only; assign to a copy of it")
    # So `x[i][j] = v` writes one element, and not a row.
    if steps[1:] and steps[0].join and (joined := steps[0].join(steps[1])):
        return _put(whole, (joined, *steps[2:]), part)
    return steps[0].put(whole, _put(steps[0].take(whole), steps[1:], part) if steps[1:] else part)


def replace(graph: Any, memory: Memory, value: Tracer) -> None:
    """An inner function's write holds until it returns. Its caller then makes it again, with the function's result."""
    if memory.graph is not graph:
        graph.borrow(memory)
    value = graph.give_to(get_library(memory.value), graph.lift(value))
    memory.value, memory.written_at = value, tick()


def store(graph: Any, memory: Memory, value: Tracer) -> None:
    """Replaces the whole of a memory."""
    replace(graph, memory, value)
    for twin, follow in memory.find_twins():
        replace(graph, twin, follow(twin.value, value))


def _keep_history(old: Tracer, new: Tracer) -> Any:
    """Under `torch.no_grad`, a write changes the values of a tensor, but not where its gradient goes."""
    stop = lambda x: new.graph.op("stop_gradient", [new.graph.lift(x)], x.type)
    return stop(new) - np.where(np.isfinite(old), stop(old) - old, 0)  # type: ignore


def write(x: Tracer, change: Callable[[Tracer], Tracer]) -> None:
    """Replaces the elements of x, and so of its views, by what `change` makes of them."""
    window, module = prepare_write(x), x.graph.module
    memory, changed, has_history = window.memory, change(peek(x)), not module.is_under_no_grad()
    with module.following_no_grad(False):
        if not has_history and is_float(x.element):
            changed = _keep_history(_take(window), changed)
        store(changed.graph, memory, _put(memory.value, window.steps, changed))
    memory.first_write, memory.has_history = memory.first_write or locate(), memory.has_history or has_history
    if changed.graph is x.graph:
        x.name, window.written_at = x.graph.give_to(get_library(memory.value), changed).name, memory.written_at


def is_view_at(view: Any, x: Tracer, key: Any) -> bool:
    """Python runs `x[key] += b` as `a = x[key]; a += b; x[key] = a`, of which the last part changes nothing."""
    if not isinstance(view, Tracer) or view.window is None or x.window is None:
        return False
    (*before, last), whole = get_window(view).steps or (None,), get_window(x)
    is_of_x = view.window.memory is whole.memory and list(map(id, before)) == list(map(id, whole.steps))
    return is_of_x and last is not None and last.put is not None and last.key is key and key is not None
