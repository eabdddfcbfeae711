"""Turns one call of a Python function into a program."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, ParamSpec, TypeVar

import numpy as np

from pw._arrays import Program, is_array, make_readable, type_of
from pw._tracing.graph import Graph, Module, active_graph
from pw._tracing.tracer import Tracer
from pw._tree import Structure, flatten

P = ParamSpec("P")
R = TypeVar("R")


@dataclass(frozen=True)
class Options:
    static_argnums: frozenset[int] = frozenset()
    static_argnames: frozenset[str] = frozenset()
    dynamic: bool = False
    fast_math: bool = False


@dataclass(frozen=True, eq=False)
class Static:
    """An argument that the function sees as it is."""

    value: Any

    def key(self) -> Hashable:
        """1, 1.0 and True are equal in Python, as are 0.0 and -0.0, but they trace differently."""
        leaves, structure = flatten(self.value)
        return structure, *((type(x), float(x).hex() if isinstance(x, (float, np.floating)) else x) for x in leaves)


class Trace(NamedTuple):
    program: Program
    # The arrays that the function used besides its arguments.
    captured: list[Any]
    structure: Structure
    # The positions of the Python ints that must fit int32.
    narrowed: list[int]
    # The positions of the results that have a Python number's type.
    numbers: list[int]
    takes_arrays: bool

    def rebuild(self, results: Sequence[Any]) -> Any:
        """As an array, a number such as a step count would widen the arrays that it meets next."""
        if self.numbers and (self.takes_arrays or active_graph()):
            results = list(results)
            for position in self.numbers:
                if not getattr(results[position], "requires_grad", False):
                    results[position] = results[position].item()
        return self.structure.rebuild(results)


def flatten_call(args: Iterable[Any], kwargs: dict[str, Any]) -> tuple[list[Any], Structure]:
    leaves, structure = flatten((tuple(args), kwargs))
    if any(isinstance(leaf, Tracer) for leaf in leaves):
        raise ValueError("a traced value was used after its function returned; return it instead of storing it")
    return [make_readable(leaf) for leaf in leaves], structure


def record(function: Callable[..., Any], leaves: Sequence[Any], structure: Structure, options: Options) -> Trace:
    graph = Graph(Module(options.dynamic))
    with graph.recording():
        args, kwargs = structure.rebuild(
            x.value if type(x) is Static else graph.add_argument(type_of(x)) for x in leaves
        )
        results, result_structure = flatten(function(*args, **kwargs))
        results = [graph.lift(result) for result in results]
        graph.finish(results, is_main=True)
    program = Program.parse(graph.module.text, options.fast_math)
    narrowed = [position for position, x in enumerate(graph.arguments) if x.name in graph.narrowed]
    numbers = [position for position, x in enumerate(results) if x.type.weak and not x.shape]
    takes_arrays = any(not x.type.weak for x in graph.arguments)
    return Trace(program, graph.captured, result_structure, narrowed, numbers, takes_arrays)


def get_operands(leaves: Sequence[Any], trace: Trace) -> list[Any]:
    operands = [x for x in leaves if type(x) is not Static] + trace.captured
    for position in trace.narrowed:
        if not -(2**31) <= operands[position] < 2**31:
            raise OverflowError(f"{operands[position]} does not fit the int32 array that it meets")
    return operands


def mark_loose(args: Iterable[Any], kwargs: dict[str, Any]) -> tuple[list[Any], Structure]:
    """Without `jit`, only arrays and floats are traced. Floats are, so that a new value is no new compile."""
    leaves, structure = flatten_call(args, kwargs)
    return [
        x if type(x) is float or (is_array(x) and not isinstance(x, np.integer)) else Static(x) for x in leaves
    ], structure


@functools.cache
def _hide_from_dynamo(function: Callable[..., Any]) -> Any:
    return sys.modules["torch"].compiler.disable(function)


def unseen(function: Callable[..., Any]) -> Any:
    """Inside `torch.compile`, PyTorch would take the tracer for a part of the model."""
    return _hide_from_dynamo(function) if "torch._dynamo" in sys.modules else function


def _run_once(function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    leaves, structure = mark_loose(args, kwargs)
    trace = record(function, leaves, structure, Options())
    return trace.rebuild(trace.program(get_operands(leaves, trace)))


def traced(function: Callable[P, R]) -> Callable[P, R]:
    """Lets a function that records ops run on arrays too, by tracing it at every call."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        result: R = function(*args, **kwargs) if active_graph() else unseen(_run_once)(function, args, kwargs)
        return result

    return call
