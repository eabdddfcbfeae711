"""Turns one call of a Python function into a program."""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, ParamSpec, TypeVar

import numpy as np

from pw._arrays import Program, is_array, is_tensor, make_readable, type_of
from pw._tracing import aliasing
from pw._tracing.graph import ESCAPED, Graph, Module, active_graph, current
from pw._tracing.idioms import explain_idiom
from pw._tracing.keys import make_key
from pw._tracing.lengths import following_len
from pw._tracing.sizes import LEAST_SIZE, Scope, force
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
    sizes: Scope
    # Where Python has compared sizes, `program` is right only for the calls that `sizes` admits. This is the text for
    # others to run, in whose types those sizes are static.
    fixed_text: str | None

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
        raise ValueError(ESCAPED)
    return [make_readable(force(leaf)) for leaf in leaves], structure


def _find_library(leaves: Sequence[Any]) -> str:
    foreign = next((x for x in leaves if is_array(x) and not isinstance(x, (np.ndarray, np.generic))), None)
    return "numpy" if foreign is None else "torch" if is_tensor(foreign) else "other"


def describe_call(leaves: Sequence[Any], structure: Structure, is_dynamic: bool) -> tuple[Hashable, list[int]]:
    """What calls that may share a trace have in common, and the sizes in which they may differ."""
    parts: list[Hashable] = [structure, _find_library(leaves)]
    sizes: list[int] = []
    for leaf in leaves:
        if type(leaf) is Static:
            parts.append(make_key(leaf.value))
            continue
        parts.append(own := type_of(leaf))
        if is_dynamic:
            parts[-1] = own._replace(shape=tuple(min(size, LEAST_SIZE) for size in own.shape))
            sizes += (size for size in own.shape if size >= LEAST_SIZE)
    return tuple(parts), sizes


def call_user(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Runs the user's function inside a trace."""
    try:
        if not current().module.is_dynamic:
            return function(*args, **kwargs)
        with following_len(function):
            return function(*args, **kwargs)
    except (TypeError, ValueError) as error:
        explain_idiom(error)
        raise


def detach(tree: Any) -> Any:
    """With copies of the tracers, since a function that pw transforms never changes its caller's arrays."""
    leaves, structure = flatten(tree)
    if not any(isinstance(leaf, Tracer) for leaf in leaves):
        return tree
    return structure.rebuild(current().lift(leaf) if isinstance(leaf, Tracer) else leaf for leaf in leaves)


def _add_argument(graph: Graph, x: Any, memories: list[aliasing.Memory]) -> Tracer:
    own, module = type_of(x), graph.module
    if module.is_dynamic:
        own = own._replace(shape=tuple(module.sizes.add_argument(n) if n >= LEAST_SIZE else n for n in own.shape))
    argument = graph.add_argument(own)
    if isinstance(x, np.ndarray) or is_tensor(x):
        memories.append(aliasing.get_window(argument).memory)
    return argument


def record(function: Callable[..., Any], leaves: Sequence[Any], structure: Structure, options: Options) -> Trace:
    module = Module(options.dynamic, _find_library(leaves))
    graph, sizes, memories = Graph(module), module.sizes, list[aliasing.Memory]()
    try:
        with graph.recording():
            args, kwargs = structure.rebuild(
                x.value if type(x) is Static else _add_argument(graph, x, memories) for x in leaves
            )
            returned, result_structure = flatten(call_user(function, *args, **kwargs))
            results = [graph.lift(result) for result in returned]
            aliasing.report_changed_arguments(memories, returned)
    finally:
        sizes.is_open = False
    fixed_text = None
    if sizes.compared - sizes.forced:
        graph.finish(results, is_main=True, fixed=frozenset(sizes.forced | sizes.compared))
        fixed_text = module.text
    graph.finish(results, is_main=True, fixed=frozenset(sizes.forced))
    program = Program.parse(module.text, options.fast_math)
    narrowed = [position for position, x in enumerate(graph.arguments) if x.name in graph.narrowed]
    numbers = [position for position, x in enumerate(results) if x.type.weak and not x.shape]
    takes_arrays = any(not x.type.weak for x in graph.arguments)
    return Trace(program, graph.captured, result_structure, narrowed, numbers, takes_arrays, sizes, fixed_text)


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
