"""Where the elements of a traced array would lie in memory, which decides whether a reshape of it is a view.

Few functions depend on that, so nothing is worked out until a question is asked. Then NumPy or PyTorch itself answers:
the calls that made the array are repeated on small arrays of zeros. A later call whose arguments have other strides or
sizes is asked the same questions, and is traced anew if an answer differs.
"""

from __future__ import annotations

import contextlib
import math
import warnings
from collections.abc import Callable, Hashable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from pw._tracing.libraries import get_strides
from pw._tracing.sizes import Scope, Symbolic, hint
from pw._tracing.tracer import Tracer
from pw._tree import map_parts
from pw._types import NAMES, Shape

# Sizes are cut to this before a call is repeated, and only if that fails is it repeated at its full size.
SHORT, MAX_ELEMENTS = 4, 1 << 26
MAX_REMEMBERED = 256
_ORIGIN = np.zeros(1, bool)


def make_phantom(shape: Sequence[int], strides: Sequence[int]) -> Any:
    """A NumPy array that has no elements behind it, so never read them."""
    return np.lib.stride_tricks.as_strided(_ORIGIN, shape, strides, writeable=False)


def make_dense(shape: Sequence[int], order: Sequence[int] | None = None) -> Any:
    """`order` has the axes from the slowest to the fastest."""
    axes = list(range(len(shape)) if order is None else order)
    return make_phantom(shape, [math.prod(shape[i] for i in axes[axes.index(a) + 1 :]) for a in range(len(shape))])


def find_order(array: Any) -> list[int]:
    return sorted(range(array.ndim), key=lambda axis: -abs(array.strides[axis]))


@dataclass(frozen=True, eq=False)
class Layout:
    # From a call and the phantoms of the sources to this one's.
    make: Callable[..., Any]
    sources: tuple[Layout, ...] = ()


class Sample:
    """The layouts in one call."""

    def __init__(self, arguments: Sequence[Any], evaluate: Callable[[Any], Any]) -> None:
        self.arguments, self.evaluate = arguments, evaluate
        # The positions of the arguments whose strides have been read.
        self.consulted: set[int] = set()
        self._found: dict[Layout, Any] = {}

    def find(self, layout: Layout) -> Any:
        # An unrolled loop makes chains too long for recursion.
        waiting = [layout]
        while waiting:
            if missing := [source for source in waiting[-1].sources if source not in self._found]:
                waiting += missing
            elif (last := waiting.pop()) not in self._found:
                self._found[last] = last.make(self, *map(self._found.get, last.sources))
        return self._found[layout]

    def evaluate_parts(self, nest: Any) -> Any:
        """A traced integer only moves a view, so it counts as 0."""
        settle = lambda x: self.evaluate(x) if isinstance(x, Symbolic) else 0 if isinstance(x, Tracer) else x
        return map_parts(settle, nest)


def in_c_order(shape: Shape) -> Layout:
    return Layout(lambda sample: make_dense(sample.evaluate_parts(shape)))


def of_argument(position: int, shape: Shape) -> Layout:
    def make(sample: Sample) -> Any:
        sample.consulted.add(position)
        return make_phantom(sample.evaluate_parts(shape), get_strides(sample.arguments[position]))

    return Layout(make)


@dataclass(frozen=True)
class Operand:
    """An array among the arguments of a call that is to be repeated."""

    layout: Layout
    element: str
    library: str

    def make_zeros(self, phantom: Any, limit: int) -> Any:
        """With the phantom's order of axes, and with gaps if it has any."""
        shape, order = [min(size, limit) for size in phantom.shape], find_order(phantom)
        stored = [shape[axis] if phantom.strides[axis] else min(shape[axis], 1) for axis in order]
        if math.prod(stored) > MAX_ELEMENTS:
            raise MemoryError
        dtype, inverse = NAMES[self.element.replace("bf16", "f32")], np.argsort(order).astype(int)
        has_gaps = not phantom.transpose(order).flags.c_contiguous
        zeros = np.zeros([*stored, 1 + has_gaps], dtype)[..., 0].transpose(inverse)
        strides = [own if given else 0 for own, given in zip(zeros.strides, phantom.strides, strict=True)]
        return np.lib.stride_tricks.as_strided(zeros, shape, strides)


def of_result(repeat: Callable[[Callable[[Any], Any]], Any], operands: Sequence[Operand], shape: Shape) -> Layout:
    """`repeat` makes the call again, with what its argument gives for each operand and size. It returns strides and
    a shape, as a NumPy array does."""

    def make(sample: Sample, *phantoms: Any) -> Any:
        sizes, found = sample.evaluate_parts(shape), dict(zip(operands, phantoms, strict=True))
        if sum(size > 1 for size in sizes) < 2:
            return make_dense(sizes)
        for limit in (SHORT, MAX_ELEMENTS)[: 1 + (math.prod(sizes) <= MAX_ELEMENTS)]:

            def stand_in(x: Any, limit: int = limit) -> Any:
                return x.make_zeros(found[x], limit) if isinstance(x, Operand) else sample.evaluate_parts(x)

            with contextlib.suppress(Exception), warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
                result = repeat(stand_in)
                if [min(size, 2) for size in result.shape] == [min(size, 2) for size in sizes]:
                    return make_dense(sizes, find_order(result))
        raise ValueError(
            "pw cannot tell how this array would lie in memory, and so whether a reshape of it is a view; call "
            ".copy() on the array before the reshape, or on the reshape's result"
        )

    return Layout(make, tuple(operand.layout for operand in operands))


class Questions:
    """What a trace has asked about layouts."""

    def __init__(self, sizes: Scope, arguments: Sequence[Any] = ()) -> None:
        self.sizes, self.sample = sizes, Sample(arguments, hint)
        self._asked: list[tuple[Callable[[Sample], Any], Any]] = []
        self._verdicts: dict[Hashable, bool] = {}

    def ask(self, question: Callable[[Sample], Any]) -> Any:
        self._asked.append((question, answer := question(self.sample)))
        return answer

    def close(self) -> None:
        """No argument may outlive its call."""
        self.sample.arguments = ()

    @property
    def may_change(self) -> bool:
        return bool(self._asked and (self.sample.consulted or self.sizes.atoms))

    def admits(self, arguments: Sequence[Any], sizes: Sequence[Any]) -> bool:
        if not self.may_change:
            return True
        sizes = tuple(map(int, sizes))
        key = sizes, *(get_strides(arguments[position]) for position in self.sample.consulted)
        if key not in self._verdicts:
            if len(self._verdicts) >= MAX_REMEMBERED:
                self._verdicts.clear()
            sample = Sample(arguments, lambda x: self.sizes.evaluate([[x]], sizes)[0][0])
            holds = all(question(sample) == answer for question, answer in self._asked)
            if not sample.consulted <= self.sample.consulted:
                return holds
            self._verdicts[key] = holds
        return self._verdicts[key]
