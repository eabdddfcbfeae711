"""Stand-ins for the sequences that a function makes of outside objects, such as a slice or the result of `zip`."""

from __future__ import annotations

from collections.abc import Iterable
from typing import Any


class Bag(tuple[Any, ...]):
    """A sequence of some of these items, in any order."""


class Row(tuple[Any, ...]):
    """A tuple that starts with these items. None stands for an item that is followed by another use."""


class Sequences:
    """Equal ones are the same object, so that a survey of `items = items[1:]` comes to an end."""

    def __init__(self) -> None:
        self._made: dict[tuple[int, ...], Any] = {}

    def make(self, kind: type[Bag | Row], items: Iterable[Any]) -> Any:
        made = kind(items)
        return self._made.setdefault((id(kind), *map(id, made)), made)

    def pair(self, items: Iterable[Any], position: int) -> Any:
        """Tuples that have an item each at this position."""
        return self.make(Bag, (self.make(Row, (*[None] * position, item)) for item in items))
