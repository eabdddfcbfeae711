"""A region as a program: traced once for all sizes, and called on tensors."""

from __future__ import annotations

import operator
import warnings
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx.node import map_arg

import pw
from pw._arrays import Program, type_of
from pw._core import BadIndex
from pw._tracing import Graph, Module
from pw._tracing.sizes import LEAST_SIZE, Scope
from pw._types import Type, to_element
from pw.torch import _aten, _autograd, _operator
from pw.torch._regions import Region
from pw.torch._symbols import evaluate, get_example, list_expressions

MAX_REMEMBERED_SIZES = 4096
# A larger integer is a constant of the program.
MAX_SIZE = 2**47
# Gives a tensor's memory other sizes and strides. Autograd does not know that the two are related.
reinterpret = torch._C._dynamo.guards._reinterpret_tensor


class _Trace(NamedTuple):
    # None where PyTorch must run the region.
    program: Program | None
    sizes: Scope
    # The positions of the symbols that no tensor has as a size. Each comes in as the height of an empty matrix.
    carried: list[int]


def _get_memory_order(like: Any) -> list[int]:
    """An axis of size 1 has its place too, since operators such as convolutions choose their layout by its stride."""
    sizes, strides = (list(map(get_example, numbers)) for numbers in (like.shape, like.stride()))
    return sorted(range(like.ndim), key=lambda axis: (-strides[axis], sizes[axis] <= 1))


def _is_symbolic(value: int) -> bool:
    return LEAST_SIZE <= abs(value) < MAX_SIZE


class CompiledRegion:
    """Takes the region's tensors, and then the values of its symbols."""

    def __init__(self, region: Region, fast_math: bool) -> None:
        self.region, self.fast_math, self.count = region, fast_math, len(region.inputs)
        self.device = region.results[0].meta["val"].device
        # Later views rely on the strides that PyTorch inferred, so results are written in that order.
        self.orders = [_get_memory_order(node.meta["val"]) for node in region.results]
        self.inverses = [
            (position, operator.itemgetter(*map(order.index, sorted(order))))
            for position, order in enumerate(self.orders)
            if order != sorted(order)
        ]
        self.traces: dict[tuple[Any, ...], list[_Trace]] = defaultdict(list)
        # By the symbols' values: the program, and its arguments after the region's tensors.
        self.known: dict[tuple[int, ...], tuple[Program | None, list[Any]]] = {}

    def _follow(self, tensors: Sequence[Any], symbols: Mapping[Any, Any], run: Callable[..., Any]) -> list[Any]:
        values = dict(zip(self.region.inputs, tensors, strict=True))
        get = lambda node: values[node] if node in values else evaluate(node.meta["val"], symbols)
        for node in self.region.nodes:
            args, kwargs = map_arg((node.args, node.kwargs), get)
            values[node] = args[0][args[1]] if node.target is operator.getitem else run(node, args, kwargs)
        return [values[node] for node in self.region.results]

    def _run_eagerly(self, tensors: Sequence[Any], numbers: Sequence[int]) -> list[Any]:
        symbols = dict(zip(self.region.symbols, numbers, strict=True))
        return self._follow(tensors, symbols, lambda node, args, kwargs: node.target(*args, **kwargs))

    def _needs_anchor(self) -> bool:
        """With no tensor to go by, the results would be NumPy's on the CPU."""
        return not any(node.meta["val"].ndim for node in self.region.inputs)

    def _record(self, numbers: Sequence[int]) -> _Trace:
        graph = Graph(module := Module(True, "other"))
        likes = [node.meta["val"] for node in self.region.inputs]
        held = {own for like in likes for own in list_expressions(like)}
        symbols, carried = dict[Any, Any](), dict[int, Any]()
        for position, (symbol, number) in enumerate(zip(self.region.symbols, numbers, strict=True)):
            symbols[symbol] = number
            if _is_symbolic(number):
                size = module.sizes.add_argument(abs(number))
                symbols[symbol] = size if number > 0 else -size
                carried |= {} if symbol in held else {position: size}
        types = [Type(to_element(x.dtype), tuple(evaluate(size, symbols) for size in x.shape)) for x in likes]
        types += [Type("i1", (size, 0)) for size in [*carried.values(), *[0] * self._needs_anchor()]]
        record = lambda node, args, kwargs: _aten.record(node.target, node.meta["val"], args, kwargs)
        try:
            with graph.recording():
                found = self._follow(list(map(graph.add_argument, types))[: self.count], symbols, record)
                results = [pw.transpose(x, order) for x, order in zip(found, self.orders, strict=True)]
        except _aten.Declined:
            # The plan was made for other sizes and integers.
            return _Trace(None, module.sizes, [])
        finally:
            module.sizes.is_open = False
        graph.finish(results, is_main=True, fixed=frozenset(module.sizes.forced))
        return _Trace(Program.parse(module.text, self.fast_math), module.sizes, list(carried))

    def _find_program(self, numbers: tuple[int, ...]) -> tuple[Program | None, list[Any]]:
        alike = self.traces[tuple((number > 0,) if _is_symbolic(number) else number for number in numbers)]
        sizes = [abs(number) for number in numbers if _is_symbolic(number)]
        if not (trace := next((trace for trace in alike if trace.sizes.admits(sizes)), None)):
            alike.append(trace := self._record(numbers))
        heights = [*(abs(numbers[position]) for position in trace.carried), *[0] * self._needs_anchor()]
        if len(self.known) >= MAX_REMEMBERED_SIZES:
            self.known.clear()
        with unset_fake_temporarily():
            carriers = [torch.empty(height, 0, dtype=torch.bool, device=self.device) for height in heights]
        self.known[numbers] = found = trace.program, carriers
        return found

    def _run(self, program: Program, tensors: Sequence[Any], carriers: Sequence[Any]) -> Sequence[Any] | None:
        """None where PyTorch must run the region."""
        try:
            results = program.executable.queue(*tensors, *carriers)
            if results is None and all(_autograd.find_framework(type(x)) for x in tensors):
                results = program.executable.run(*map(_operator.resolve, tensors), *carriers)
        except BadIndex:
            # So that the error is the one that eager mode raises. On a GPU, both stop the device instead.
            return None
        except pw.Error as error:
            # An operator of PyTorch's may give another type than PyTorch had inferred.
            if all(type_of(x).element == own.element for x, own in zip(tensors, program.signature[0], strict=False)):
                warnings.warn(f"pw leaves a region to PyTorch: {error}", RuntimeWarning, stacklevel=1)
            return None
        return results

    def __call__(self, *arguments: Any) -> Sequence[Any]:
        tensors, numbers = arguments[: self.count], arguments[self.count :]
        program, carriers = self.known.get(numbers) or self._find_program(numbers)
        if not program or (results := self._run(program, tensors, carriers)) is None:
            return self._run_eagerly(tensors, numbers)
        if self.inverses:
            results = list(results)
            for position, permute in self.inverses:
                y = results[position]
                # Not a view, which autograd would forbid the caller to change in place.
                results[position] = reinterpret(y, permute(y.shape), permute(y.stride()), 0)
        return results
