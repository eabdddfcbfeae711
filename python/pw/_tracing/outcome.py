"""From what a traced function returned and wrote, to the results of its program, and from those back to the caller's.

Most results are computed. One that is an argument or a view of one is taken from the caller's array, and results that
share memory are views of one that is computed.
"""

from __future__ import annotations

import collections
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from pw._arrays import is_tensor
from pw._tracing import aliasing
from pw._tracing.aliasing import Memory, Step, Window
from pw._tracing.arguments import Arguments, Written, can_change
from pw._tracing.graph import Graph
from pw._tracing.layouts import find_order
from pw._tracing.numbers import LONG, Known, classify
from pw._tracing.shapes import expect_equal
from pw._tracing.sizes import hint
from pw._tracing.tracer import Tracer, get_library, has_memory
from pw._tree import Structure, map_parts


class View:
    """Of an argument, of a result of the program, or of another view."""

    def __init__(self, source: Argument | View | int, mimic: Callable[..., Any], parameters: Sequence[Any]) -> None:
        """`mimic` takes the array and the parameters, in which an `Offset` stands for a traced integer."""
        self.source, self.mimic, self.parameters = source, mimic, parameters
        parts: list[Any] = []
        map_parts(parts.append, parameters)
        self.has_offsets = any(isinstance(x, Offset) for x in parts)


class Argument:
    def __init__(self, position: int) -> None:
        self.position = position


class Offset:
    def __init__(self, result: int) -> None:
        self.result = result


# A result of the program, an argument, a view, or something that only Python can give.
Source = int | Argument | View | Known


def _choose_mimics(steps: Sequence[Step], library: str) -> list[Callable[..., Any]] | None:
    mimics = [step.mimic_tensor if library == "torch" else step.mimic for step in steps]
    return None if library == "jax" or None in mimics else list(filter(None, mimics))


class Outcome:
    """Made while the function's graph is still recording."""

    def __init__(self, graph: Graph, arguments: Arguments, returned: Sequence[Any], donated: Sequence[Tracer]) -> None:
        self._graph, self._arguments = graph, arguments
        self.results: list[Tracer] = []
        # The positions of those that would be NumPy's scalars.
        self.scalars: list[int] = []
        # And of the arrays that JAX would type weakly.
        self.weak_arrays: list[int] = []
        # By an argument's position, the result that is stored in it.
        self.hosts: dict[int, int] = {}
        # By the memory of an argument, or of a result that has views.
        self._homes: dict[Memory, Argument | View | int] = {}
        # By its source and its step's id, so that views of a reshape that makes a copy are views of one copy.
        self._views: dict[tuple[Any, int], View] = {}
        values = [graph.lift(x) for x in returned]
        if arguments.is_standalone:
            self.sources: list[Source] = [*map(self._add_result, values)]
        else:
            # What a donation overwrites, a view would not keep.
            kept = {i: memory for i, memory in arguments.memories.items() if not donated or memory.first_write}
            self._homes = {memory: Argument(position) for position, memory in kept.items()}
            windows = [x.window.trace_back() if isinstance(x, Tracer) and x.window else None for x in returned]
            # One array that is returned twice stays one, unless each is to be stored in a donated array.
            keys = [id(x) if isinstance(x, Tracer) and not donated else -1 - i for i, x in enumerate(returned)]
            self._add_shared({} if donated else dict(zip(keys, windows, strict=True)))
            once = dict(zip(keys, zip(returned, values, windows, strict=True), strict=True))
            found = {key: self._add(*parts) for key, parts in once.items()}
            self.sources = [found[key] for key in keys]
        self._donate(donated)
        self.written = [self._add_written(position, value) for position, value in arguments.list_written().items()]
        # For a program that stands alone: all that the function returns, each as a value, and what it writes.
        self.whole = [*values, *(self.results[own.result] for own in self.written)]

    def _add_result(self, value: Tracer) -> int:
        self.results.append(value)
        return len(self.results) - 1

    def _add_shared(self, windows: dict[int, Window | None]) -> None:
        groups: dict[Memory, list[Window]] = collections.defaultdict(list)
        for window in filter(None, windows.values()):
            if window.memory not in self._homes:
                groups[window.memory].append(window)
        library = self._graph.module.library
        for memory, own in groups.items():
            can_view = all(_choose_mimics(window.steps, library) is not None for window in own)
            if can_view and aliasing.overlap(own):
                self._homes[memory] = self._add_whole(memory, any(step.is_view for x in own for step in x.steps))

    def _add_whole(self, memory: Memory, is_reshaped: bool) -> View | int:
        """A reshape of it must be a view or a copy as it would have been, so it is then stored in the same order."""
        whole, module = self._graph.lift(memory.value), self._graph.module
        if not is_reshaped:
            return self._add_result(whole)
        order = module.layouts.ask(lambda sample: find_order(sample.find(memory.layout)))
        restore = (lambda x, axes: x.permute(axes)) if module.library == "torch" else np.transpose
        stored = self._add_result(self._graph.lift(whole.transpose(order)))
        return View(stored, restore, [np.argsort(order).tolist()])

    def _add(self, x: Any, value: Tracer, window: Window | None) -> Source:
        if window and (home := self._homes.get(window.memory)) is not None:
            library = get_library(window.memory.value) if isinstance(home, Argument) else self._graph.module.library
            if (mimics := _choose_mimics(window.steps, library)) is not None:
                place = lambda x: Offset(self._add_result(self._graph.lift(x))) if isinstance(x, Tracer) else x
                for mimic, step in zip(mimics, window.steps, strict=True):
                    if (key := (home, id(step))) not in self._views:
                        self._views[key] = View(home, mimic, map_parts(place, step.parameters))
                    home = self._views[key]
                return home
        tape, known = self._graph.module.numbers, x.known if isinstance(x, Tracer) else None
        outside = self._graph.module.operands
        if outside and (is_tensor(x) or outside.is_from_outside(x)):
            # The trace serves only calls that would find this same array.
            tape.want(known := tape.apply(lambda: x, []))
            return known
        if classify(known.value if known else hint(x)) == LONG:
            tape.want(known := known or tape.add(x))
            return known
        if not (value.shape or value.type.weak or (has_memory(x) if isinstance(x, Tracer) else can_change(x))):
            self.scalars.append(len(self.results))
        if isinstance(x, Tracer) and x.is_weak_array and not value.type.weak:
            self.weak_arrays.append(len(self.results))
        return self._add_result(value)

    def _donate(self, donated: Sequence[Tracer]) -> None:
        """As in JAX, each donated array takes the first result of its type that has no place yet."""
        positions, written = {x.name: i for i, x in enumerate(self._graph.arguments)}, self._arguments.list_written()
        free: dict[Any, collections.deque[int]] = collections.defaultdict(collections.deque)
        for position, result in enumerate(self.results):
            free[result.element, hint(result.shape), result.type.weak].append(position)
        for x in donated:
            alike = free[x.element, hint(x.shape), False]
            if positions[x.name] not in written and alike and expect_equal(x.shape, self.results[alike[0]].shape):
                self.hosts[positions[x.name]] = alike.popleft()

    def _add_written(self, position: int, value: Tracer) -> Written:
        memory, taken = self._arguments.memories[position], self.hosts.values()
        same = (i for i, x in enumerate(self.results) if x.name == value.name and i not in taken)
        # Outside Python a result is as good as an update, but here it would become the argument's own array.
        result = next(same, None) if self._arguments.is_standalone else None
        result = self._add_result(self._graph.lift(value)) if result is None else result
        self.hosts[position] = result
        return Written(position, result, memory.first_write, memory.has_history)


def _list_containers(structure: Structure, tree: Any) -> Iterator[Any]:
    """The lists and dicts of a nest, without those of static arguments."""
    if isinstance(tree, (list, dict)) and structure.kind:
        yield tree
    if structure.children:
        for child, part in zip(structure.children, tree.values() if isinstance(tree, dict) else tree, strict=True):
            yield from _list_containers(child, part)


class Changes(NamedTuple):
    """To the lists and dicts among the arguments."""

    structure: Structure
    # Which container changes at which key. The key `...` stands for all that it holds.
    places: list[tuple[int, Any]]

    def apply(self, tree: Any, values: Sequence[Any]) -> None:
        containers = list(_list_containers(self.structure, (tuple(tree[0]), tree[1])))
        for (number, key), value in zip(self.places, values, strict=True):
            if key is not ...:
                containers[number][key] = value
            else:
                containers[number].clear()
                (containers[number].update if isinstance(value, dict) else containers[number].extend)(value)


class Containers:
    """Notices what a function does to the lists and dicts among its arguments."""

    def __init__(self, structure: Structure, tree: Any) -> None:
        self._structure, self._before = structure, [(x, x.copy()) for x in _list_containers(structure, tree)]

    def list_changes(self) -> tuple[Changes | None, list[Any]]:
        """Also gives the new values."""
        places: list[tuple[int, Any]] = []
        values = []
        for number, (now, before) in enumerate(self._before):
            keys, old = (list(x if isinstance(x, dict) else range(len(x))) for x in (now, before))
            changed = [key for key in keys if now[key] is not before[key]] if keys == old else [...]
            places += [(number, key) for key in changed]
            values += [now if key is ... else now[key] for key in changed]
        return Changes(self._structure, places) if places else None, values
