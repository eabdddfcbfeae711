"""Turns one call of a Python function into a program."""

from __future__ import annotations

import contextlib
import functools
import inspect
import sys
from collections.abc import Callable, Hashable, Iterable, Sequence
from dataclasses import dataclass
from types import FunctionType
from typing import Any, ParamSpec, TypeVar

import numpy as np

from pw._arrays import Program, is_array, make_readable, type_of
from pw._tracing.arguments import Arguments, varies
from pw._tracing.callers import tests_truth_by_identity, tests_variables_by_identity
from pw._tracing.calling import Trace
from pw._tracing.graph import ESCAPED, Graph, Module, active_graph, current
from pw._tracing.idioms import explain_idiom
from pw._tracing.keys import make_key
from pw._tracing.libraries import find_library
from pw._tracing.modules import is_module, put_together, take_apart
from pw._tracing.numbers import is_small
from pw._tracing.outcome import Containers, Outcome
from pw._tracing.shadows import shadowing
from pw._tracing.sizes import force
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
    donate_argnums: frozenset[int] = frozenset()
    donate_argnames: frozenset[str] = frozenset()
    find_nan: bool = False
    # Whether the program is to run without Python, as an export does.
    is_standalone: bool = False


@dataclass(frozen=True, eq=False)
class Static:
    """An argument that the function sees as it is."""

    value: Any


@dataclass(frozen=True, eq=False)
class StaticModule(Static):
    """A module of PyTorch's. Its tensors follow it among the leaves."""

    key: Hashable


def flatten_call(args: Iterable[Any], kwargs: dict[str, Any]) -> tuple[list[Any], Structure]:
    leaves, structure = flatten((tuple(args), kwargs))
    if any(isinstance(leaf, Tracer) for leaf in leaves):
        raise ValueError(ESCAPED)
    for leaf in leaves:
        if isinstance(leaf, np.ndarray) and type(leaf) is not np.ndarray:
            # It refuses the subclasses that mean more than their elements.
            make_readable(leaf)
    return list(map(force, leaves)), structure


def list_arguments(leaves: Sequence[Any]) -> list[Any]:
    return [x for x in leaves if not isinstance(x, Static)]


def _find_library(leaves: Sequence[Any]) -> str:
    return next((library for library in map(find_library, leaves) if library != "numpy"), "numpy")


def open_modules(leaves: Sequence[Any]) -> list[Any]:
    opened: list[Any] = []
    for leaf in leaves:
        tensors: list[Any] = []
        opened += [StaticModule(leaf, take_apart(leaf, tensors)) if is_module(leaf) else leaf, *tensors]
    return opened


def describe_call(leaves: Sequence[Any], structure: Structure, is_dynamic: bool) -> tuple[Hashable, list[Any]]:
    """What calls that may share a trace have in common, and the sizes in which they may differ."""
    parts: list[Any] = [structure, _find_library(leaves) == "torch" and sys.modules["torch"].is_grad_enabled()]
    sizes: list[Any] = []
    for leaf in leaves:
        if isinstance(leaf, Static):
            parts.append(leaf.key if isinstance(leaf, StaticModule) else make_key(leaf.value))
            continue
        parts += type(leaf), leaf if type(leaf) is bool else is_small(leaf), (own := type_of(leaf))
        if is_dynamic or not all(type(size) is int for size in own.shape):
            parts[-1] = own._replace(shape=tuple(None if varies(n, is_dynamic) else int(n) for n in own.shape))
            sizes += (size for size in own.shape if varies(size, is_dynamic))
    return tuple(parts), sizes


def call_user(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Runs the user's function inside a trace."""
    code = getattr(inspect.unwrap(function), "__code__", None) if current().module.has_traced_flag else None
    if code and tests_truth_by_identity(code):
        raise TypeError(
            f"{code.co_name} has an `is True` or an `is False`, which a bool of an exported function never passes; "
            "use pw.where(flag, a, b), or name the bool in the static_argnums of pw.jit"
        )
    try:
        with shadowing(function, current().module.is_dynamic):
            return function(*args, **kwargs)
    except (TypeError, ValueError) as error:
        explain_idiom(error)
        raise


def _list_donated(structure: Structure, values: Sequence[Any], options: Options) -> list[Tracer]:
    """`values` are what the function gets for the leaves."""
    args, kwargs = structure.rebuild(values)
    given = [x for i, x in enumerate(args) if i in options.donate_argnums]
    given += [x for name, x in kwargs.items() if name in options.donate_argnames]
    return [x.retype(x.type) for x in flatten(given)[0] if isinstance(x, Tracer) and not x.type.weak]


def record(
    function: Callable[..., Any],
    leaves: Sequence[Any],
    structure: Structure,
    options: Options,
    reached: Sequence[FunctionType] = (),
) -> Trace:
    """`reached` are the user's functions that may run. Python gives a tracer no say in their `type(x)` and `is`."""
    library = _find_library(leaves)
    module = Module(
        options.dynamic, library, follows_no_grad=library == "torch" and sys.modules["torch"].is_grad_enabled()
    )
    module.needs_real_bools = any(tests_truth_by_identity(own.__code__) for own in reached)
    graph, sizes = Graph(module), module.sizes
    arguments = Arguments(graph, list_arguments(leaves), options.dynamic, options.is_standalone)
    module.layouts.sample.arguments = arguments.given
    try:
        with graph.recording(), contextlib.ExitStack() as shadows:
            for own in {id(own.__globals__): own for own in reached}.values():
                shadows.enter_context(shadowing(own, False))
            added = list(map(arguments.add, arguments.given))
            if any(tests_variables_by_identity(own.__code__) for own in reached):
                added = arguments.join_repeats(added)
            tracers = iter(added)
            rest = (x if isinstance(x, Static) else next(tracers) for x in leaves)
            values = [
                put_together(x.value, rest) if type(x) is StaticModule else x.value if type(x) is Static else x
                for x in rest
            ]
            donated, (args, kwargs) = _list_donated(structure, values, options), structure.rebuild(values)
            containers = Containers(structure, (args, kwargs))
            result = call_user(function, *args, **kwargs)
            changes, changed = containers.list_changes()
            returned, result_structure = flatten((result, changed) if changes else result)
            outcome = Outcome(graph, arguments, returned, donated)
    finally:
        sizes.is_open = False
        arguments.close()
        module.layouts.close()

    def write(results: Sequence[Tracer], fixed: set[int], hosts: dict[int, int] | None = None) -> str:
        graph.finish(results, is_main=True, fixed=frozenset(fixed), hosts=hosts)
        return module.text

    # To find a NaN, the function runs again on the same arguments.
    results, hosts = outcome.results, {} if options.find_nan else outcome.hosts
    fixed, is_whole = sizes.forced | sizes.compared, outcome.sources == list(range(len(returned)))
    return Trace(
        program=Program.parse(write(results, sizes.forced), options.fast_math, options.find_nan),
        arguments=len(graph.arguments) - len(graph.captured),
        captured=graph.captured,
        structure=result_structure,
        sources=outcome.sources,
        narrowed=[position for position, x in enumerate(graph.arguments) if x.name in graph.narrowed],
        numbers=[position for position, x in enumerate(results) if x.type.weak and not x.shape],
        scalars=[position for position in outcome.scalars if position not in hosts.values()],
        weak_arrays=outcome.weak_arrays,
        sizes=sizes,
        tape=module.numbers,
        layouts=module.layouts,
        whole_text=(write(results, fixed, hosts) if fixed != sizes.forced else None)
        if is_whole
        else write(outcome.whole, fixed),
        shapes=[x.shape for x in results],
        in_place=Program.parse(write(results, sizes.forced, hosts), options.fast_math) if hosts else None,
        hosts=list(hosts),
        written=outcome.written,
        overlaps=sorted(x for x in arguments.overlaps if any(x.written == own.position for own in outcome.written)),
        changes=changes,
    )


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
    sizes = describe_call(leaves, structure, False)[1]
    return trace.call(trace.get_operands(sizes, list_arguments(leaves)), sizes, (args, kwargs))


def traced(function: Callable[P, R]) -> Callable[P, R]:
    """Lets a function that records ops run on arrays too, by tracing it at every call."""

    @functools.wraps(function)
    def call(*args: P.args, **kwargs: P.kwargs) -> R:
        result: R = function(*args, **kwargs) if active_graph() else unseen(_run_once)(function, args, kwargs)
        return result

    return call
