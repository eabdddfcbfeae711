"""The places that a trace depends on, in the form that `pw._core.check_guards` takes."""

from __future__ import annotations

import enum
import itertools
from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from typing import Any

from pw._core import check_guards

ITEM, CELL, ATTRIBUTE, CODE, LISTING, ARRAY = range(6)
MISSING: Any = object()
Guard = tuple[Any, ...]


class Access(enum.IntEnum):
    # Only counted up, as a count of traces is. No result depends on it, and it needs no guard.
    TALLY = enum.auto()
    # Only assigned to. While it holds what the trace left there, assigning again would change nothing.
    WRITE = enum.auto()
    READ = enum.auto()


def _read(kind: int, holder: Any, key: Any) -> Any:
    """What the binding reads, so none of the user's own special methods runs."""
    if kind == CODE:
        return holder.__defaults__
    if kind == LISTING and key:
        return key(holder)
    is_dict = issubclass(type(holder), dict)
    if kind == LISTING:
        return tuple(itertools.chain.from_iterable(dict.items(holder)) if is_dict else list.__iter__(holder))
    try:
        if kind == ITEM:
            return dict.get(holder, key, MISSING) if is_dict else list.__getitem__(holder, key)
        if kind == CELL:
            return holder.cell_contents
        return getattr(holder, key) if issubclass(type(holder), type) else object.__getattribute__(holder, key)
    except (AttributeError, IndexError, ValueError):
        return MISSING


@dataclass(eq=False, slots=True)
class Location:
    kind: int
    holder: Any
    key: Any
    # What it held before the trace.
    value: Any
    access: Access
    # The line that uses it, for messages.
    line: str

    def read(self) -> Any:
        return _read(self.kind, self.holder, self.key)

    def write(self, value: Any) -> None:
        if self.kind == ITEM:
            self.holder[self.key] = value
        elif self.kind == CELL:
            self.holder.cell_contents = value
        else:
            setattr(self.holder, self.key, value)

    def _guard(self, value: Any) -> Guard:
        return (self.kind, self.holder, self.key) + (() if value is MISSING else (value,))

    def make_guard(self) -> Guard:
        return self._guard(self.value if self.access is Access.READ else self.read())

    def differs(self) -> bool:
        return not check_guards((self._guard(self.value),))

    def overlaps(self, other: Location) -> bool:
        return self.holder is other.holder and (LISTING in (self.kind, other.kind) or self.key == other.key)

    def list_changed(self) -> Iterator[Location]:
        """The items of a dict or a list that are new or replaced. Any other location stands for itself."""
        if self.kind != LISTING or self.key:
            yield from [self] * self.differs()
            return
        is_dict = issubclass(type(self.holder), dict)
        before = dict(zip(self.value[::2], self.value[1::2], strict=True) if is_dict else enumerate(self.value))
        for key, value in list(dict.items(self.holder) if is_dict else enumerate(self.holder)):
            if value is not (old := before.get(key, MISSING)):
                yield Location(ITEM, self.holder, key, old, self.access, self.line)


class Locations:
    def __init__(self) -> None:
        self._by_place: dict[Hashable, Location] = {}

    def __iter__(self) -> Iterator[Location]:
        return iter(self._by_place.values())

    def add(self, kind: int, holder: Any, key: Any, access: Callable[[Any], Access] | None, line: str) -> Any:
        """Gives what is there. `access` says from that what the code does with it; by default it reads it."""
        if (location := self._by_place.get(place := (kind, id(holder), key))) is None:
            location = Location(kind, holder, key, _read(kind, holder, key), Access.TALLY, line)
            self._by_place[place] = location
        if (own := access(location.value) if access else Access.READ) > location.access:
            location.access, location.line = own, line
        return location.value

    def list_guards(self) -> list[Guard]:
        return [location.make_guard() for location in self if location.access is not Access.TALLY]
