"""Programs made from finished ones, for frameworks that transform a call after pw has traced it."""

from __future__ import annotations

import functools
from collections.abc import Callable, Hashable, Sequence
from typing import Any, TypeVar

from pw._arrays import Program
from pw._ops.operands import convert
from pw._tracing import Graph, Module, Tracer, current
from pw._tracing.graph import make_symbol
from pw._tracing.sizes import LEAST_SIZE
from pw._types import Type, is_float

F = TypeVar("F", bound=Callable[..., Any])
Positions = tuple[int, ...]


def remembered(derive: F) -> F:
    """With the program that is its first argument."""

    @functools.wraps(derive)
    def find(program: Program, *settings: Hashable) -> Any:
        if (key := (derive, *settings)) not in program.derived:
            program.derived[key] = derive(program, *settings)
        return program.derived[key]

    return find  # type: ignore[return-value]


@remembered
def _print_as_callee(program: Program) -> tuple[str, str]:
    symbol = make_symbol(program.text)
    return symbol, program.executable.print(symbol.removeprefix("@"))


def _open_sizes(type: Type) -> Type:
    """Each `?` becomes a size that nothing is known of."""
    sizes = current().module.sizes
    return type._replace(shape=tuple(sizes.add_argument(LEAST_SIZE) if n is None else n for n in type.shape))


def emit(
    program: Program, op: str, operands: Sequence[Tracer], types: Sequence[Type], **attributes: Any
) -> list[Tracer]:
    """Records an op whose callee is the program. In `types`, None is a `?`."""
    symbol, current().module.functions[symbol] = _print_as_callee(program)
    return current().emit(op, operands, list(map(_open_sizes, types)), callee=symbol, **attributes)


def call(program: Program, operands: Sequence[Tracer], types: Sequence[Type]) -> list[Tracer]:
    """Records a call on operands, and for results, whose types may be more or less exact than the program's own."""
    graph, (arguments, results) = current(), program.signature
    given = [graph.op("tensor.cast", [x], _open_sizes(type)) for x, type in zip(operands, arguments, strict=True)]
    found = emit(program, "func.call", given, results)
    return [graph.op("tensor.cast", [x], type) for x, type in zip(found, types, strict=True)]


def write(
    types: Sequence[Type], body: Callable[..., Sequence[Tracer]], fast_math: bool, find_nan: bool = False
) -> Program:
    graph = Graph(Module())
    with graph.recording():
        results = body(*(graph.add_argument(_open_sizes(type)) for type in types))
    graph.finish(results, is_main=True)
    return Program.parse(graph.module.text, fast_math, find_nan)


@remembered
def batch(program: Program, mapped: Positions) -> Program:
    """The arguments `mapped`, and all results, get a first axis."""
    arguments, results = program.signature
    widen: Callable[[Type], Type] = lambda type: Type(type.element, (None, *type.shape))
    body = lambda *values: emit(program, "vmap", values, list(map(widen, results)), over=mapped)
    return write(
        [widen(type) if i in mapped else type for i, type in enumerate(arguments)],
        body,
        program.fast_math,
        program.find_nan,
    )


@remembered
def push_forward(program: Program, wrt: Positions) -> Program:
    """Takes the arguments and a tangent for each of `wrt`. Gives a tangent for each float result."""
    arguments, results = program.signature
    types = [*results, *(type for type in results if is_float(type.element))]
    body = lambda *values: emit(program, "jvp", values, types, wrt=wrt)[len(results) :]
    return write([*arguments, *(arguments[i] for i in wrt)], body, program.fast_math, program.find_nan)


@remembered
def keep_results(program: Program, positions: Positions) -> Program:
    return program.adopt(program.executable.with_results(positions))


@remembered
def pull_back(program: Program, used: Positions, wrt: Positions) -> Program:
    """Takes the arguments and a cotangent for each of the results `used`. Gives a gradient for each of `wrt`."""
    whole = keep_results(program, used).executable.with_vjp(wrt)
    return program.adopt(whole.with_results(range(len(used), len(used) + len(wrt))))


@remembered
def split(program: Program, wrt: Positions) -> tuple[Program, Program]:
    """The forward gives the results and the values to keep. The backward takes those values and the cotangents."""
    forward, backward = program.executable.split(wrt)
    return program.adopt(forward), program.adopt(backward)


@remembered
def with_elements(program: Program, of_arguments: tuple[str, ...], of_results: tuple[str, ...]) -> Program:
    """Converts on the way in and on the way out."""
    arguments, results = program.signature
    if tuple(type.element for type in (*arguments, *results)) == of_arguments + of_results:
        return program

    def body(*values: Tracer) -> list[Tracer]:
        operands = [convert(x, type.element) for x, type in zip(values, arguments, strict=True)]
        return list(map(convert, emit(program, "func.call", operands, results), of_results))

    types = [Type(element, type.shape) for element, type in zip(of_arguments, arguments, strict=True)]
    return write(types, body, program.fast_math, program.find_nan)
