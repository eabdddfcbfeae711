"""Turns one call of a Python function into a program."""

from __future__ import annotations

import collections
import functools
import sys
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, ParamSpec, TypeVar

import numpy as np

from pw._arrays import Program, is_array, is_followed, is_tensor, is_writable, make_readable, note_writes, type_of
from pw._tracing import aliasing
from pw._tracing.graph import ESCAPED, Graph, Module, active_graph, current
from pw._tracing.idioms import explain_idiom
from pw._tracing.keys import make_key
from pw._tracing.lengths import following_len
from pw._tracing.modules import is_module, put_together, take_apart
from pw._tracing.places import locate
from pw._tracing.shapes import expect_equal
from pw._tracing.sizes import LEAST_SIZE, Scope, force, hint
from pw._tracing.tracer import Tracer
from pw._tree import Structure, flatten
from pw._types import Shape

P = ParamSpec("P")
R = TypeVar("R")


@dataclass(frozen=True)
class Options:
    static_argnums: frozenset[int] = frozenset()
    static_argnames: frozenset[str] = frozenset()
    dynamic: bool = False
    fast_math: bool = False
    donate_argnums: frozenset[int] = frozenset()
    donate_argnames: frozenset[str] = frozenset()
    find_nan: bool = False


@dataclass(frozen=True, eq=False)
class Static:
    """An argument that the function sees as it is."""

    value: Any


@dataclass(frozen=True, eq=False)
class StaticModule(Static):
    """A module of PyTorch's. Its tensors follow it among the leaves."""

    key: Hashable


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
    # Of the results.
    shapes: list[Shape]
    # The program that stores results in the donated operands, and their positions.
    donating: Program | None
    donated: list[int]

    def run(self, operands: Sequence[Any], sizes: Sequence[Any] = ()) -> Sequence[Any]:
        """`sizes` are those of `describe_call`."""
        donated = [operands[position] for position in self.donated]
        if self.donating and all(map(is_writable, donated)) and (results := self.donating.executable(*operands)):
            note_writes(donated)
            return results
        return self.program(operands, lambda: self.sizes.evaluate(self.shapes, sizes))

    def rebuild(self, results: Sequence[Any]) -> Any:
        """As an array, a number such as a step count would widen the arrays that it meets next."""
        if self.numbers and (self.takes_arrays or active_graph()):
            results = list(results)
            for position in self.numbers:
                if not is_followed(results[position]):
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


def open_modules(leaves: Sequence[Any]) -> list[Any]:
    opened: list[Any] = []
    for leaf in leaves:
        tensors: list[Any] = []
        opened += [StaticModule(leaf, take_apart(leaf, tensors)) if is_module(leaf) else leaf, *tensors]
    return opened


def _varies(size: Any, is_dynamic: bool) -> bool:
    """A size that is a symbol to PyTorch's compiler is one here too."""
    return bool((is_dynamic or type(size) is not int) and size >= LEAST_SIZE)


def describe_call(leaves: Sequence[Any], structure: Structure, is_dynamic: bool) -> tuple[Hashable, list[Any]]:
    """What calls that may share a trace have in common, and the sizes in which they may differ."""
    parts: list[Hashable] = [structure, _find_library(leaves)]
    sizes: list[Any] = []
    for leaf in leaves:
        if isinstance(leaf, Static):
            parts.append(leaf.key if isinstance(leaf, StaticModule) else make_key(leaf.value))
            continue
        parts.append(own := type_of(leaf))
        if is_dynamic or not all(type(size) is int for size in own.shape):
            parts[-1] = own._replace(shape=tuple(None if _varies(n, is_dynamic) else int(n) for n in own.shape))
            sizes += (size for size in own.shape if _varies(size, is_dynamic))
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


def _add_argument(graph: Graph, x: Any, is_dynamic: bool, memories: list[aliasing.Memory]) -> Tracer:
    def convert(size: Any) -> Any:
        if not _varies(size, is_dynamic):
            return int(size)
        graph.module.is_dynamic = True
        return graph.module.sizes.add_argument(size if type(size) is int else size.node.hint)

    own = type_of(x)
    argument = graph.add_argument(own._replace(shape=tuple(map(convert, own.shape))))
    if isinstance(x, np.ndarray) or is_tensor(x):
        memories.append(aliasing.get_window(argument).memory)
    return argument


def _list_donated(structure: Structure, values: Sequence[Any], options: Options) -> list[Tracer]:
    """`values` are what the function gets for the leaves."""
    args, kwargs = structure.rebuild(values)
    given = [x for i, x in enumerate(args) if i in options.donate_argnums]
    given += [x for name, x in kwargs.items() if name in options.donate_argnames]
    return [x.retype(x.type) for x in flatten(given)[0] if isinstance(x, Tracer) and not x.type.weak]


def _find_hosts(graph: Graph, donated: Sequence[Tracer], results: Sequence[Tracer]) -> dict[int, int]:
    """As in JAX, each donated array takes the first result of its type that has no place yet."""
    positions = {x.name: i for i, x in enumerate(graph.arguments)}
    free: dict[Any, collections.deque[int]] = collections.defaultdict(collections.deque)
    for position, result in enumerate(results):
        free[result.element, hint(result.shape), result.type.weak].append(position)
    hosts = {}
    for x in donated:
        if (alike := free[x.element, hint(x.shape), False]) and expect_equal(x.shape, results[alike[0]].shape):
            hosts[positions[x.name]] = alike.popleft()
        else:
            locate().warn(f"a donated array of {x.dtype}{list(x.shape)} is left as it is, since no result is like it")
    return hosts


def record(function: Callable[..., Any], leaves: Sequence[Any], structure: Structure, options: Options) -> Trace:
    module = Module(options.dynamic, _find_library(leaves))
    graph, sizes, memories = Graph(module), module.sizes, list[aliasing.Memory]()
    try:
        with graph.recording():
            rest = (x if isinstance(x, Static) else _add_argument(graph, x, options.dynamic, memories) for x in leaves)
            values = [
                put_together(x.value, rest) if type(x) is StaticModule else x.value if type(x) is Static else x
                for x in rest
            ]
            donated, (args, kwargs) = _list_donated(structure, values, options), structure.rebuild(values)
            returned, result_structure = flatten(call_user(function, *args, **kwargs))
            results = [graph.lift(result) for result in returned]
            aliasing.report_changed_arguments(memories, returned)
            hosts = _find_hosts(graph, donated, results)
    finally:
        sizes.is_open = False

    def write(fixed: set[int], hosts: dict[int, int] | None = None) -> str:
        graph.finish(results, is_main=True, fixed=frozenset(fixed), hosts=hosts)
        return module.text

    return Trace(
        program=Program.parse(write(sizes.forced), options.fast_math, options.find_nan),
        captured=graph.captured,
        structure=result_structure,
        narrowed=[position for position, x in enumerate(graph.arguments) if x.name in graph.narrowed],
        numbers=[position for position, x in enumerate(results) if x.type.weak and not x.shape],
        takes_arrays=any(not x.type.weak for x in graph.arguments),
        sizes=sizes,
        fixed_text=write(sizes.forced | sizes.compared, hosts) if sizes.compared - sizes.forced else None,
        shapes=[x.shape for x in results],
        donating=Program.parse(write(sizes.forced, hosts), options.fast_math) if hosts else None,
        donated=list(hosts),
    )


def get_operands(leaves: Sequence[Any], trace: Trace) -> list[Any]:
    operands = [x for x in leaves if not isinstance(x, Static)] + trace.captured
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


_hidden: dict[Callable[..., Any], Any] = {}


def unseen(function: Callable[..., Any]) -> Any:
    """Inside `torch.compile`, PyTorch would take the tracer for a part of the model."""
    if function not in _hidden and "torch._dynamo" in sys.modules:
        _hidden[function] = sys.modules["torch"].compiler.disable(function)
    return _hidden.get(function, function)


def _run_once(function: Callable[..., Any], args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    leaves, structure = mark_loose(args, kwargs)
    trace = record(function, leaves, structure, Options())
    return trace.rebuild(trace.run(get_operands(leaves, trace), describe_call(leaves, structure, False)[1]))


def traced(function: Callable[P, R]) -> Callable[P, R]:
    """Lets a function that records ops run on arrays too, by tracing it at every call."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        result: R = function(*args, **kwargs) if active_graph() else unseen(_run_once)(function, args, kwargs)
        return result

    return call
