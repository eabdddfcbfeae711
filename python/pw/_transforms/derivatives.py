"""grad, vjp, jvp and Jacobians. They only record pw's derivative ops; the compiler writes the derivatives."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

from pw._arrays import is_array
from pw._ops import zeros, zeros_like
from pw._ops.operands import convert
from pw._tracing import Tracer, active_graph, current, traced
from pw._tracing.graph import refuse_forward_mode
from pw._tracing.trace import call_user
from pw._tracing.tracer import get_library
from pw._transforms import programs
from pw._transforms.callee import Callee, fit_seed
from pw._transforms.compiling import Function, transformation, wrap
from pw._transforms.lending import Loan
from pw._tree import flatten
from pw._types import Type, is_float, to_dtype

Positions = int | Sequence[int]


class _Differentiable(Callee):
    """Its first arguments are the ones to differentiate by."""

    def __init__(self, function: Callable[..., Any], primals: Sequence[Any], has_aux: bool) -> None:
        self.outer = current()
        leaves, self.primal_structure = flatten(tuple(primals))
        self.primals = [self.outer.lift(leaf) for leaf in leaves]
        for primal in self.primals:
            if not is_float(primal.element):
                raise TypeError(f"only floats can be differentiated by, but this is {primal.dtype}; convert it first")
        of_leaves = lambda *leaves: call_user(function, *self.primal_structure.rebuild(leaves))
        loan, stops = Loan(leaves, lends_all=True), len(self.outer.module.stops)
        # As in `torch.func`, a `no_grad` around the derivative does not reach into it.
        with self.outer.module.enabling_grad():
            super().__init__(of_leaves, self.primals, [x.type for x in self.primals], has_aux, loan)
        self._stops = self.outer.module.stops[stops:]
        if loan.changes:
            loan.repay(self.emit("func.call", [x.type for x in loan.changes], callee=self.changes_symbol))

    def differentiate(self, op: str, seeds: Sequence[Tracer], types: Sequence[Type]) -> tuple[Any, list[Tracer]]:
        """The function's value, and derivatives of these types."""
        if not self.primals or not any(is_float(x.element) for x in self.results):
            return self.structure.rebuild(self.call()), [zeros(type.shape, to_dtype(type.element)) for type in types]
        if self._stops and op in ("jvp", "jacfwd"):
            refuse_forward_mode(self._stops[0])
        found = self.emit(op, [*(x.type for x in self.results), *types], seeds, wrt=list(range(len(self.primals))))
        return self.structure.rebuild(found), found[len(self.results) :]

    def _fit_cotangents(self, cotangents: Any) -> list[Tracer]:
        pairs = zip(self.structure.align(cotangents, "cotangents"), self.results, strict=True)
        return [fit_seed(seed, result.type, "cotangent") for seed, result in pairs if is_float(result.element)]

    def pull_back(self, cotangents: Any) -> tuple[Any, Any]:
        value, gradients = self.differentiate("vjp", self._fit_cotangents(cotangents), [x.type for x in self.primals])
        return value, self.primal_structure.rebuild(gradients)

    def split(self) -> tuple[list[Tracer], Callable[..., Any]]:
        """The values to keep, and a function of those and the cotangents for another trace to call."""
        if not self.primals or not any(is_float(x.element) for x in self.results):
            types = [x.type for x in self.primals]
            return [], lambda kept, _: self.primal_structure.rebuild(zeros(t.shape, to_dtype(t.element)) for t in types)

        def call(*operands: Tracer) -> list[Tracer]:
            current().module.adopt(self.outer.module)
            return current().emit("func.call", operands, [x.type for x in self.results], callee=self.symbol)

        whole = programs.write([x.type for x in self.operands], call, False)
        forward, backward = programs.split(whole, tuple(range(len(self.primals))))
        kept = programs.emit(forward, "func.call", self.operands, forward.signature[1])[len(self.results) :]
        elements = [x.element for x in kept]

        def pull_back(kept: Sequence[Any], cotangents: Any) -> Any:
            operands = [*map(convert, kept, elements), *self._fit_cotangents(cotangents)]
            gradients = programs.emit(backward, "func.call", operands, [x.type for x in self.primals])
            return self.primal_structure.rebuild(gradients)

        # NumPy has no bfloat16 to hold it in.
        return [convert(x, "f32") if x.element == "bf16" else x for x in kept], pull_back

    def push_forward(self, tangents: Any) -> tuple[Any, Any]:
        pairs = zip(self.primal_structure.align(tangents, "tangents"), self.primals, strict=True)
        seeds = [fit_seed(seed, primal.type, "tangent") for seed, primal in pairs]
        value, found = self.differentiate("jvp", seeds, [x.type for x in self.results if is_float(x.element)])
        rest = iter(found)
        return value, self.structure.rebuild(next(rest) if is_float(x.element) else zeros_like(x) for x in self.results)


def _make_scalars(results: Any, arguments: Any) -> Any:
    """Of Python's numbers alone, derivatives are NumPy's scalars, as the values of NumPy's functions are."""
    has_arrays = any(not x.type.weak if isinstance(x, Tracer) else is_array(x) for x in flatten(arguments)[0])
    if has_arrays or current().module.library != "numpy":
        return results

    def make(x: Tracer) -> Tracer:
        scalar = x.retype(Type(x.element, x.shape))
        return scalar if x.type.weak and is_float(x.element) and get_library(scalar) == "numpy" else x

    leaves, structure = flatten(results)
    return structure.rebuild(map(make, leaves))


def _record_by(
    function: Callable[..., Any], argnums: Positions, has_aux: bool, args: Sequence[Any], kwargs: Any
) -> _Differentiable:
    given = [argnums] if isinstance(argnums, int) else list(argnums)
    if any(not -len(args) <= position < len(args) for position in given):
        raise TypeError(f"argnums is {argnums}, but the call has {len(args)} positional arguments")
    positions = [position % len(args) for position in given]
    if len(set(positions)) != len(positions):
        raise ValueError(f"argnums is {argnums}, which names an argument twice")

    def of_primals(*primals: Any) -> Any:
        varied = dict(zip(positions, primals, strict=True))
        every = (varied.get(position, x) for position, x in enumerate(args))
        return call_user(function, *every, **kwargs)

    return _Differentiable(of_primals, [args[position] for position in positions], has_aux)


def _value_and_grad(
    function: Callable[..., Any], argnums: Positions, has_aux: bool, args: Sequence[Any], kwargs: Any
) -> tuple[Any, Any]:
    callee = _record_by(function, argnums, has_aux, args, kwargs)
    result = callee.structure.rebuild(callee.results)
    if not isinstance(result, Tracer) or result.shape or not is_float(result.element):
        raise TypeError(f"grad needs a function that returns one float scalar, not {result!r}; sum it, or use pw.vjp")
    value, gradients = callee.pull_back(1.0)
    found = (value, callee.get_aux()) if has_aux else value, gradients[0] if isinstance(argnums, int) else gradients
    return _make_scalars(found, (args, kwargs))  # type: ignore[no-any-return]


@transformation
def value_and_grad(function: Callable[..., Any], argnums: Positions = 0, has_aux: bool = False) -> Function[..., Any]:
    """A function that gives the scalar value of `function`, and its gradient by the arguments at `argnums`."""
    return wrap(lambda *args, **kwargs: _value_and_grad(function, argnums, has_aux, args, kwargs), function)


@transformation
def grad(function: Callable[..., Any], argnums: Positions = 0, has_aux: bool = False) -> Function[..., Any]:
    """A function that gives the gradient alone. With `has_aux`, `function` returns a pair, and this (gradient, aux)."""

    def gradient(*args: Any, **kwargs: Any) -> Any:
        value, gradients = _value_and_grad(function, argnums, has_aux, args, kwargs)
        return (gradients, value[1]) if has_aux else gradients

    return wrap(gradient, function)


def vjp(function: Callable[..., Any], *primals: Any, has_aux: bool = False) -> Any:
    """The value, and a function from its cotangent to a tuple of gradients; with `has_aux`, then the aux."""
    if active_graph():
        callee = _Differentiable(function, primals, has_aux)
        pull_back = lambda cotangents: _make_scalars(callee.pull_back(cotangents)[1], primals)
        value = _make_scalars(callee.structure.rebuild(callee.call()), primals)
        return (value, pull_back, *([callee.get_aux()] if has_aux else []))

    pullbacks: list[Callable[..., Any]] = []

    def record(*primals: Any) -> Any:
        callee = _Differentiable(function, primals, has_aux)
        kept, pull_back = callee.split()
        pullbacks.append(lambda kept, cotangents: _make_scalars(pull_back(kept, cotangents), primals))
        value = _make_scalars(callee.structure.rebuild(callee.call()), primals)
        return (kept, value, *([callee.get_aux()] if has_aux else []))

    kept, value, *aux = traced(record)(*primals)
    return (value, functools.partial(traced(*pullbacks), kept), *aux)


def jvp(function: Callable[..., Any], primals: Sequence[Any], tangents: Sequence[Any], has_aux: bool = False) -> Any:
    """The value, and its derivative in the direction `tangents`; with `has_aux`, then the aux."""
    if not isinstance(primals, (tuple, list)) or not isinstance(tangents, (tuple, list)):
        raise TypeError("jvp takes the primals and the tangents as tuples, with an entry for each argument")

    @traced
    def record(primals: Sequence[Any], tangents: Sequence[Any]) -> Any:
        callee = _Differentiable(function, primals, has_aux)
        return (*_make_scalars(callee.push_forward(tangents), primals), *([callee.get_aux()] if has_aux else []))

    return record(primals, tangents)


def _jacobian(op: str, function: Callable[..., Any], argnums: Positions, has_aux: bool) -> Function[..., Any]:
    def jacobian(*args: Any, **kwargs: Any) -> Any:
        callee = _record_by(function, argnums, has_aux, args, kwargs)
        for result in callee.results:
            if not is_float(result.element):
                raise TypeError(f"a Jacobian needs a function that returns floats, not {result.dtype}; see has_aux")
        # Forward mode cannot follow a custom_vjp, not even inside the gradient that is differentiated here.
        chosen = op or ("jacrev" if current().module.has_custom_vjp else "jacfwd")
        types = [
            Type((y if chosen == "jacfwd" else x).element, y.shape + x.shape)
            for y in callee.results
            for x in callee.primals
        ]
        blocks = iter(callee.differentiate(chosen, [], types)[1])
        rows = [callee.primal_structure.rebuild(blocks) for _ in callee.results]
        found = callee.structure.rebuild(row[0] if isinstance(argnums, int) else row for row in rows)
        return _make_scalars((found, callee.get_aux()) if has_aux else found, (args, kwargs))

    return wrap(jacobian, function)


@transformation
def jacfwd(function: Callable[..., Any], argnums: Positions = 0, has_aux: bool = False) -> Function[..., Any]:
    """A function that gives the Jacobian, of the result's shape and then the argument's. Best for few arguments."""
    return _jacobian("jacfwd", function, argnums, has_aux)


@transformation
def jacrev(function: Callable[..., Any], argnums: Positions = 0, has_aux: bool = False) -> Function[..., Any]:
    """The same by reverse mode, which is best for few results."""
    return _jacobian("jacrev", function, argnums, has_aux)


@transformation
def hessian(function: Callable[..., Any], argnums: Positions = 0, has_aux: bool = False) -> Function[..., Any]:
    """A function that gives the second derivatives: the Jacobian of the Jacobian."""
    return _jacobian("", jacrev(function, argnums, has_aux), argnums, has_aux)
