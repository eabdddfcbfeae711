"""Traced values that a function assigns to outside places. They become results, which the call puts there."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

from pw._tracing.graph import current
from pw._tracing.outside import guards
from pw._tracing.outside.guards import MISSING, Location
from pw._tracing.tracer import Tracer
from pw._tree import LEAF, flatten


class Assigning(NamedTuple):
    """What such a function is taken to return."""

    result: Any
    values: list[Any]


def list_tracers(tree: Any) -> list[Tracer]:
    try:
        return [x for x in flatten(tree)[0] if isinstance(x, Tracer)]
    except RecursionError:
        # Only a container that holds itself is that deep, and pw rebuilds none.
        return []


def _is_result(x: Any) -> bool:
    """A value of an inner function, such as the step of a loop, has ended with that function."""
    return isinstance(x, Tracer) and x.graph is current()


def list_assigned(locations: Iterable[Location]) -> Iterator[tuple[Location, Any]]:
    """Those that now hold a traced value, and what they hold."""
    for whole in locations:
        if whole.kind == guards.CODE or (whole.kind == guards.LISTING and (whole.key or not whole.differs())):
            continue
        for location in whole.list_changed():
            if any(map(_is_result, list_tracers(value := location.read()))):
                yield location, value


class Assignments:
    def __init__(self, locations: Iterable[tuple[Location, Any]]) -> None:
        """Until the call has run, each place holds what it held before."""
        self.values: list[Tracer] = []
        self._steps: list[Callable[[Iterator[Any]], None]] = []
        for location, value in list(locations):
            self._add(location, value)

    def _add(self, location: Location, value: Any) -> None:
        leaves, structure = flatten(value) if list_tracers(value) else ([value], LEAF)
        taken = list(map(_is_result, leaves))
        self.values += filter(_is_result, leaves)
        if location.value is not MISSING:
            location.write(location.value)

        def assign(results: Iterator[Any]) -> None:
            location.write(structure.rebuild(next(results) if own else x for x, own in zip(leaves, taken, strict=True)))

        self._steps.append(assign)

    def __bool__(self) -> bool:
        return bool(self._steps)

    def complete(self, returned: Sequence[Any]) -> Any:
        """Takes the rebuilt `Assigning`, and gives the function's own result."""
        results = iter(returned[1])
        for step in self._steps:
            step(results)
        return returned[0]
