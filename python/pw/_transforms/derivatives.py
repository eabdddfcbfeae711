"""grad, vjp and jvp. They only record pw's derivative ops; the compiler writes the derivatives."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Sequence
from typing import Any

from pw._arrays import is_tensor
from pw._ops.layout import zeros_like
from pw._ops.operands import convert
from pw._tracing import Graph, Tracer, active_graph, current, traced
from pw._transforms.compiling import Function
from pw._tree import flatten
from pw._types import NAMES, is_float


class _Callee:
    """A function, traced inside the current one. Its first arguments are the ones to differentiate by."""

    def __init__(self, function: Callable[..., Any], primals: Sequence[Any], has_aux: bool) -> None:
        self.outer = current()
        leaves, self.primal_structure = flatten(tuple(primals))
        self.primals = [self.outer.lift(leaf) for leaf in leaves]
        for primal in self.primals:
            if not is_float(primal.type.element):
                raise TypeError(f"only floats can be differentiated by, but this is {primal.dtype}; convert it first")

        inner = Graph(self.outer.module, self.outer)
        with inner.recording():
            returned = function(*self.primal_structure.rebuild(inner.add_argument(x.type) for x in self.primals))
            if has_aux and not (isinstance(returned, (tuple, list)) and len(returned) == 2):
                raise TypeError("with has_aux, the function must return a pair: its result, and anything else")
            (results, self.structure), (extras, self.aux_structure) = map(
                flatten, returned if has_aux else (returned, ())
            )
            self.results, self.extras = [inner.lift(x) for x in results], [inner.lift(x) for x in extras]
        self.operands = self.primals + inner.captured
        self.symbol = inner.finish(self.results)
        self.aux_symbol = inner.finish(self.extras) if self.extras else ""

    def _call(self, symbol: str, results: Sequence[Tracer]) -> list[Tracer]:
        return current().emit("func.call", self._get_operands(), [x.type for x in results], callee=symbol)

    def _get_operands(self) -> list[Tracer]:
        return [current().lift(operand) for operand in self.operands]

    def get_value(self) -> Any:
        return self.structure.rebuild(self._call(self.symbol, self.results))

    def get_aux(self) -> Any:
        return self.aux_structure.rebuild(self._call(self.aux_symbol, self.extras))

    def _differentiate(self, op: str, seeds: Sequence[Tracer], like: Sequence[Tracer]) -> list[Tracer]:
        if not self.primals or not any(is_float(x.type.element) for x in self.results):
            return [zeros_like(x) for x in like]
        types = [x.type for x in (*self.results, *like)]
        wrt = list(range(len(self.primals)))
        return current().emit(op, [*self._get_operands(), *seeds], types, callee=self.symbol, wrt=wrt)[
            len(self.results) :
        ]

    def pull_back(self, cotangents: Any) -> Any:
        pairs = zip(self.structure.align(cotangents, "cotangents"), self.results, strict=True)
        seeds = [_fit(seed, result, "cotangent") for seed, result in pairs if is_float(result.type.element)]
        return self.primal_structure.rebuild(self._differentiate("vjp", seeds, self.primals))

    def pull_back_later(self, operands: Sequence[Any], cotangents: Any) -> Any:
        """In another trace than the one that recorded the function."""
        later = copy.copy(self)
        later.operands = list(operands)
        current().module.adopt(self.outer.module)
        return later.pull_back(cotangents)

    def push_forward(self, tangents: Any) -> Any:
        pairs = zip(self.primal_structure.align(tangents, "tangents"), self.primals, strict=True)
        seeds = [_fit(seed, primal, "tangent") for seed, primal in pairs]
        found = iter(self._differentiate("jvp", seeds, [x for x in self.results if is_float(x.type.element)]))
        return self.structure.rebuild(next(found) if is_float(x.type.element) else zeros_like(x) for x in self.results)


def _fit(seed: Any, like: Tracer, role: str) -> Tracer:
    value = current().lift(seed)
    if value.shape != like.shape or not (value.type.weak or like.type.weak or value.type.element == like.type.element):
        wanted, found = (f"{NAMES[x.type.element]}{list(x.shape)}" for x in (like, value))
        raise TypeError(f"a {role} must be {wanted}, like its value, but is {found}")
    return convert(value, like.type.element)


def _value_and_grad(
    function: Callable[..., Any], argnums: int | Sequence[int], has_aux: bool, args: Sequence[Any], kwargs: Any
) -> tuple[Any, Any]:
    given = [argnums] if isinstance(argnums, int) else list(argnums)
    if any(not -len(args) <= position < len(args) for position in given):
        raise TypeError(f"argnums is {argnums}, but the call has {len(args)} positional arguments")
    positions = [position % len(args) for position in given]
    if len(set(positions)) != len(positions):
        raise ValueError(f"argnums is {argnums}, which names an argument twice")

    def of_primals(*primals: Any) -> Any:
        varied = dict(zip(positions, primals, strict=True))
        return function(*(varied.get(position, x) for position, x in enumerate(args)), **kwargs)

    callee = _Callee(of_primals, [args[position] for position in positions], has_aux)
    value = callee.get_value()
    if not isinstance(value, Tracer) or value.shape or not is_float(value.type.element):
        raise TypeError(f"grad needs a function that returns one float scalar, not {value!r}; sum it, or use pw.vjp")
    gradients = callee.pull_back(1.0)
    return (value, callee.get_aux()) if has_aux else value, gradients[0] if isinstance(argnums, int) else gradients


def _wrap(derived: Callable[..., Any], function: Callable[..., Any]) -> Function[..., Any]:
    """As in JAX, a function that is not jitted runs at every call, so it may read globals that change."""
    options = function._options if isinstance(function, Function) else None
    return Function(functools.update_wrapper(derived, function, updated=()), options)


def value_and_grad(
    function: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False
) -> Function[..., Any]:
    """A function that gives the scalar value of `function`, and its gradient by the arguments at `argnums`."""
    return _wrap(lambda *args, **kwargs: _value_and_grad(function, argnums, has_aux, args, kwargs), function)


def grad(function: Callable[..., Any], argnums: int | Sequence[int] = 0, has_aux: bool = False) -> Function[..., Any]:
    """A function that gives the gradient alone. With `has_aux`, `function` returns a pair, and this (gradient, aux)."""

    def gradient(*args: Any, **kwargs: Any) -> Any:
        value, gradients = _value_and_grad(function, argnums, has_aux, args, kwargs)
        return (gradients, value[1]) if has_aux else gradients

    return _wrap(gradient, function)


def vjp(function: Callable[..., Any], *primals: Any, has_aux: bool = False) -> Any:
    """The value, and a function from its cotangent to a tuple of gradients; with `has_aux`, then the aux."""
    if active_graph():
        callee = _Callee(function, primals, has_aux)
        return (callee.get_value(), callee.pull_back, *([callee.get_aux()] if has_aux else []))

    callees: list[_Callee] = []

    def record(*primals: Any) -> Any:
        callees.append(callee := _Callee(function, primals, has_aux))
        return (callee.get_value(), *([callee.get_aux()] if has_aux else []))

    value, *aux = traced(record)(*primals)
    (callee,) = callees
    # The function does not run again, and the caller may change an array before it asks for the gradient.
    arrays = dict(
        zip((x.name for x in callee.outer.arguments), flatten(primals)[0] + callee.outer.captured, strict=True)
    )
    kept = [_snapshot(arrays[operand.name]) for operand in callee.operands]
    return (value, functools.partial(traced(callee.pull_back_later), kept), *aux)


def _snapshot(x: Any) -> Any:
    return x.clone() if is_tensor(x) else x.copy() if hasattr(x, "copy") else x


def jvp(function: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False) -> Any:
    """The value, and its derivative in the direction `tangents`; with `has_aux`, then the aux."""
    if not isinstance(primals, (tuple, list)) or not isinstance(tangents, (tuple, list)):
        raise TypeError("jvp takes the primals and the tangents as tuples, with an entry for each argument")

    @traced
    def record(primals: Sequence[Any], tangents: Sequence[Any]) -> Any:
        callee = _Callee(function, primals, has_aux)
        return (callee.get_value(), callee.push_forward(tangents), *([callee.get_aux()] if has_aux else []))

    return record(primals, tangents)
