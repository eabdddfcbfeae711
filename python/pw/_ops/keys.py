"""Reads the key of `x[key]`, by NumPy's rules."""

from __future__ import annotations

from typing import Any, NamedTuple

import numpy as np

from pw._arrays import is_array
from pw._ops.layout import reshape
from pw._ops.operands import lift
from pw._ops.slicing import Span, find_element, find_span, put_span, take_span
from pw._tracing import Tracer
from pw._tracing.shapes import broadcast_shapes, expect_equal, to_size
from pw._tracing.sizes import Symbolic
from pw._tree import flatten
from pw._types import Shape, is_float

SIZE_FROM_DATA = (
    "the size of x[mask] would depend on the data, which is not known yet; use pw.where(mask, x, 0), "
    "np.sum(x, where=mask), or x[mask] = number"
)


class Selection(NamedTuple):
    """First the slices, the integers and None give a view. Then the arrays of indices pick from that."""

    spans: list[Span]
    # The view's shape, which lacks the axes of the integers and has those of None.
    shape: Shape
    # Each array of indices, and the axis of the view that it picks from.
    indices: list[Tracer]
    axes: list[int]
    # Where the axes of the indices stand among the view's other axes.
    place: int
    # A traced mask, in a shape that broadcasts against the view. Its axes are `axes`.
    mask: Tracer | None

    @property
    def places(self) -> list[int]:
        """Where `axes` must be moved for the indices to leave their own axes at `place`."""
        return list(range(self.place, self.place + len(self.axes)))

    def check_indices(self) -> Shape:
        """Gives the result's shape."""
        rest = [size for axis, size in enumerate(self.shape) if axis not in self.axes]
        try:
            picked = broadcast_shapes(*(index.shape for index in self.indices))
        except ValueError as error:
            raise IndexError(f"the indices do not fit each other: {error}") from None
        return (*rest[: self.place], *picked, *rest[self.place :])

    def take_view(self, x: Tracer) -> Tracer:
        for span in self.spans:
            x = take_span(x, span)
        view: Tracer = reshape(x, self.shape)
        return view

    def put_view(self, x: Tracer, view: Tracer) -> Tracer:
        wholes = [x]
        for span in self.spans:
            wholes.append(take_span(wholes[-1], span))
        part: Tracer = reshape(view, wholes.pop().shape)
        for span, whole in zip(reversed(self.spans), reversed(wholes), strict=True):
            part = put_span(whole, span, part)
        return part


def is_integer(item: Any) -> bool:
    return isinstance(item, (int, np.integer)) and not isinstance(item, bool)


def is_basic(item: Any) -> bool:
    return item is None or item is ... or isinstance(item, slice) or is_integer(item)


def are_adjacent(places: list[int]) -> bool:
    return bool(places) and places[-1] - places[0] == len(places) - 1


def to_indices(item: Any) -> Any:
    """A NumPy array if the elements are known, and else a tracer."""
    is_traced = any(isinstance(leaf, (Tracer, Symbolic)) for leaf in flatten(item)[0])
    if is_traced or (is_array(item) and not isinstance(item, (np.ndarray, np.generic))):
        indices = lift(item)
        if not is_float(indices.element):
            return indices
    else:
        known = np.asarray(item)
        if known.dtype.kind in "iu" or (not known.size and not isinstance(item, np.ndarray)):
            # An unsigned index too large for int64 must not come to count from the end.
            return (
                np.minimum(known, np.uint64(2**63 - 1)).astype(np.int64)
                if known.dtype == np.uint64
                else known.astype(np.int64)
            )
        if known.dtype == bool:
            return known
    raise IndexError(f"pw indexes with integers, slices, None, ... and arrays of integers or bools, not {item!r}")


def _is_mask(item: Any) -> bool:
    return not is_basic(item) and item.dtype == bool


def _count_axes(item: Any) -> int:
    return 0 if item is None or item is ... else item.ndim if _is_mask(item) else 1


def lift_indices(indices: Any, size: Any, axis: int, checks: bool) -> Tracer:
    """Known indices are checked at once. The program checks the others."""
    if checks and isinstance(indices, np.ndarray) and indices.size:
        for extreme in (indices.min(), indices.max()):
            find_element(size, axis, int(extreme))
    return lift(indices)


def read_key(shape: Shape, key: Any, checks: bool = True) -> Selection:
    """Unless it `checks`, an integer may be out of range, and so counts as an array."""
    given = key if isinstance(key, tuple) else (key,)
    items = [item if is_basic(item) and (checks or not is_integer(item)) else to_indices(item) for item in given]
    spare, dots = len(shape) - sum(map(_count_axes, items)), sum(item is ... for item in items)
    if spare < 0 or dots > 1:
        raise IndexError(f"{key} is too many indices for {len(shape)} axes")
    # Beside arrays, an integer counts as one. If a slice parts them, their axes come first in the result.
    picking = [i for i, item in enumerate(items) if is_integer(item) or not is_basic(item)]

    spans, view, indices, axes, masks, axis, place = [], list[Any](), [], list[int](), [], 0, 0
    for position, item in enumerate(items if dots else [*items, ...]):
        if are_adjacent(picking) and position == picking[0]:
            place = len(view)
        own = shape[axis : axis + (spare if item is ... else _count_axes(item))]
        if item is None or item is ...:
            view += own if item is ... else [1]
        elif isinstance(item, slice):
            spans.append(find_span(own[0], axis, item))
            view.append(spans[-1].size)
        elif is_integer(item):
            spans.append(find_element(own[0], axis, to_size(item)))
        else:
            if not _is_mask(item):
                indices.append(lift_indices(item, own[0], axis, checks))
            elif not expect_equal(item.shape, own):
                raise IndexError(f"a mask of shape {item.shape} does not fit the sizes {own} from axis {axis}")
            elif isinstance(item, Tracer):
                masks.append(item)
            else:
                # A fixed mask fixes the sizes too. One of no axes adds an axis of 0 or 1 elements.
                own = tuple(map(int, own)) or (1,)
                indices += map(lift, np.atleast_1d(item).nonzero())
            axes += range(len(view), len(view) + len(own))
            view += own
        axis += spare if item is ... else _count_axes(item)
    if not masks:
        return Selection(spans, tuple(view), indices, axes, place, None)
    if indices or len(masks) > 1:
        raise IndexError(SIZE_FROM_DATA)
    mask = reshape(masks[0], [size if i in axes else 1 for i, size in enumerate(view)])
    return Selection(spans, tuple(view), [], axes, place, mask)
