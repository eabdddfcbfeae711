"""The arguments of a call: their tracers, and what becomes of the caller's arrays when the function writes to them."""

from __future__ import annotations

import functools
import operator
import sys
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from pw._arrays import is_array, is_tensor, is_writable, type_of
from pw._tracing import layouts
from pw._tracing.aliasing import Follow, Memory, get_window
from pw._tracing.graph import Graph
from pw._tracing.libraries import find_library
from pw._tracing.overlaps import Overlap, find_overlaps, make_follower, overlaps_itself
from pw._tracing.places import Place
from pw._tracing.sizes import LEAST_SIZE
from pw._tracing.tracer import Tracer


def varies(size: Any, is_dynamic: bool) -> bool:
    """A size that is a symbol to PyTorch's compiler is one here too."""
    return bool((is_dynamic or type(size) is not int) and size >= LEAST_SIZE)


def can_change(x: Any) -> bool:
    """Whether it is an array that its library would update in place."""
    return is_array(x) and not isinstance(x, np.generic) and find_library(x) != "jax"


class Written(NamedTuple):
    """An argument that the function changes."""

    position: int
    # The program's result that is its last value.
    result: int
    place: Place | None
    has_history: bool

    def check(self, x: Any) -> None:
        if isinstance(x, np.ndarray) and x.flags.carray:
            return
        if isinstance(x, np.ndarray) and not is_writable(x):
            raise ValueError(f"{self.place} writes to an argument that is read-only; pass a copy of it")
        if overlaps_itself(x):
            raise ValueError(f"{self.place} writes to an argument whose elements share memory; pass a copy of it")

    def assign(self, x: Any, value: Any) -> None:
        if is_tensor(x):
            torch = sys.modules["torch"]
            with torch.set_grad_enabled(self.has_history and torch.is_grad_enabled()):
                x.copy_(value)
        else:
            x[...] = value.detach().cpu().numpy() if is_tensor(value) else value


class Arguments:
    """Of the function that is being traced."""

    def __init__(self, graph: Graph, given: Sequence[Any], is_dynamic: bool, is_standalone: bool) -> None:
        """The program of a standalone trace will run without Python, on arguments that `given` are only examples of."""
        self._graph, self.given, self._is_dynamic, self.is_standalone = graph, given, is_dynamic, is_standalone
        self.memories: dict[int, Memory] = {}
        self._twins: dict[int, list[tuple[Memory, Follow]]] = {}
        self.overlaps: list[Overlap] = []

    def join_repeats(self, values: Sequence[Any]) -> list[Any]:
        """An array that is passed twice becomes one tracer, and the trace serves only calls that do the same."""
        tape, positions = self._graph.module.numbers, [i for i, x in enumerate(self.given) if is_array(x)]
        if self.is_standalone or len(positions) < 2:
            return list(values)
        firsts = tape.force(tape.apply(_find_firsts, [tape.add_argument(i, self.given[i]) for i in positions]))
        found = {position: values[positions[first]] for position, first in zip(positions, firsts, strict=True)}
        return [found.get(position, x) for position, x in enumerate(values)]

    def _convert_size(self, size: Any) -> Any:
        if not varies(size, self._is_dynamic):
            return int(size)
        self._graph.module.is_dynamic = True
        return self._graph.module.sizes.add_argument(size if type(size) is int else size.node.hint)

    def add(self, x: Any) -> Any:
        """What the function gets for the next argument."""
        position, own = len(self._graph.arguments), type_of(x)
        shape = tuple(map(self._convert_size, own.shape))
        argument = self._graph.add_argument(own._replace(shape=shape), library=find_library(x))
        if type(x) is bool and not self.is_standalone:
            # Nothing but True itself passes `flag is True`.
            return x
        self._graph.module.has_traced_flag |= type(x) is bool
        if type(x) in (int, float) and not self.is_standalone:
            argument.known = self._graph.module.numbers.add_argument(position, x)
        elif can_change(x):
            argument.layout = None if self.is_standalone else layouts.of_argument(position, shape)
            self.memories[position] = memory = get_window(argument).memory
            memory.find_twins = functools.partial(self._find_twins, position)
        elif find_library(x) == "jax" and not own.weak:
            get_window(argument).memory.find_twins = _refuse_jax_array
            tape = self._graph.module.numbers
            argument.is_weak_array = tape.force(
                tape.apply(operator.attrgetter("weak_type"), [tape.add_argument(position, x)])
            )
        return argument

    def _find_twins(self, position: int) -> list[tuple[Memory, Follow]]:
        if position not in self._twins:
            found = [] if self.is_standalone else find_overlaps(self.given, [position])
            for overlap in found:
                # The elements that the two share are counted for these sizes.
                list(map(int, self.memories[position].value.shape + self.memories[overlap.other].value.shape))
            self._twins[position] = [(self.memories[x.other], make_follower(x, self.given)) for x in found]
            self.overlaps += found
        return self._twins[position]

    def list_written(self) -> dict[int, Tracer]:
        """The last value of each argument that was written, by its position."""
        return {position: memory.value for position, memory in self.memories.items() if memory.first_write}

    def close(self) -> None:
        """No argument may outlive its call."""
        self.given = ()


def _find_firsts(*arrays: Any) -> tuple[int, ...]:
    ids = list(map(id, arrays))
    return tuple(map(ids.index, ids))


def _refuse_jax_array() -> Any:
    raise TypeError("JAX's arrays cannot be changed; write x = x.at[key].set(value)")
