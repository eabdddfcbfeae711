"""Arguments that share memory. That matters only once one of them is written."""

from __future__ import annotations

import functools
import itertools
from collections.abc import Collection, Iterator, Sequence
from types import SimpleNamespace
from typing import Any, NamedTuple

import numpy as np

from pw._arrays import is_tensor, type_of
from pw._tracing.aliasing import Follow
from pw._tracing.libraries import get_address, get_strides
from pw._tracing.tracer import Tracer

# Up to this many pairs, it is quicker to ask NumPy about each than to sort the arrays by their addresses.
FEW_PAIRS = 32


class Region(NamedTuple):
    """Where an array's elements lie. The strides count elements."""

    address: int
    element: str
    width: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    @property
    def bounds(self) -> tuple[int, int]:
        reaches = [(size - 1) * stride * self.width for size, stride in zip(self.shape, self.strides, strict=True)]
        return self.address + sum(min(r, 0) for r in reaches), self.address + sum(
            max(r, 0) for r in reaches
        ) + self.width

    def meets(self, other: Region) -> bool:
        return bool(np.shares_memory(self._make_phantom(), other._make_phantom()))

    def _make_phantom(self) -> Any:
        strides, data = tuple(stride * self.width for stride in self.strides), (self.address, True)
        interface = {"version": 3, "typestr": f"|V{self.width}", "shape": self.shape, "strides": strides, "data": data}
        return np.asarray(SimpleNamespace(__array_interface__=interface))

    def list_addresses(self) -> Any:
        axes = (np.arange(size) * stride * self.width for size, stride in zip(self.shape, self.strides, strict=True))
        return functools.reduce(np.add.outer, axes, np.array(self.address)).ravel()


class Overlap(NamedTuple):
    """Its regions are moved so that the written one starts at 0, and it is equal in calls that overlap alike."""

    written: int
    other: int
    regions: tuple[Region, Region]


def _locate(x: Any) -> Region | None:
    if not (isinstance(x, np.ndarray) or is_tensor(x)) or 0 in x.shape:
        return None
    return Region(get_address(x), str(x.dtype), x.itemsize, tuple(map(int, x.shape)), get_strides(x))


def _list_near(regions: dict[int, Region]) -> Iterator[tuple[int, int]]:
    """The pairs whose bounds meet, in both orders."""
    reaching: list[tuple[int, int]] = []
    for (start, stop), position in sorted((region.bounds, position) for position, region in regions.items()):
        reaching = [pair for pair in reaching if pair[0] > start]
        for _, other in reaching:
            yield from itertools.permutations((position, other))
        reaching.append((stop, position))


def find_overlaps(arrays: Sequence[Any], written: Collection[int]) -> list[Overlap]:
    """Between the arrays at the positions `written` and all others."""
    if len(written) * len(arrays) <= FEW_PAIRS and not any(map(is_tensor, arrays)):
        pairs = ((arrays[i], x) for i in written for j, x in enumerate(arrays) if i != j and isinstance(x, np.ndarray))
        if not any(itertools.starmap(np.may_share_memory, pairs)):
            return []
    regions, found = {i: region for i, x in enumerate(arrays) if (region := _locate(x))}, []
    for i, j in _list_near(regions):
        if i in written and (a := regions[i]).meets(b := regions[j]):
            found.append(Overlap(i, j, (a._replace(address=0), b._replace(address=b.address - a.address))))
    return sorted(found)


def overlaps_itself(x: Any) -> bool:
    region, reach = _locate(x), 0
    if region is None:
        return False
    # Each stride clears all that the smaller ones reach, in any array that slices and transposes have made.
    for stride, size in sorted(zip(map(abs, region.strides), region.shape, strict=True)):
        if size > 1 and stride <= reach:
            return len(np.unique(addresses := region.list_addresses())) < len(addresses)
        reach += stride * (size - 1)
    return False


def make_follower(overlap: Overlap, arrays: Sequence[Any]) -> Follow:
    """Carries a write over to the other array."""
    (written, other), pair = overlap.regions, (arrays[overlap.written], arrays[overlap.other])
    is_alike = len({type_of(x).element for x in pair}) == 1 and not other.address % other.width
    if not is_alike or (not any(map(is_tensor, pair)) and pair[0].dtype != pair[1].dtype):
        raise ValueError(
            "this line writes to an argument whose memory another argument reads as another type; pass a copy of one"
        )
    if written._replace(element="") == other._replace(element=""):
        return lambda _, value: value
    sources, addresses = written.list_addresses(), other.list_addresses()
    shared, order = np.flatnonzero(np.isin(addresses, sources)), np.argsort(sources)
    picked = order[np.searchsorted(sources, addresses[shared], sorter=order)]

    def follow(old: Tracer, value: Tracer) -> Any:
        lift = value.graph.lift
        return lift(lift(old).reshape(-1).at[shared].set(lift(value).reshape(-1)[picked]).reshape(old.shape))

    return follow
