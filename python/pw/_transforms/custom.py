"""Functions with derivatives of the user's own. Each becomes a function whose attribute names its rule."""

from __future__ import annotations

import functools
import inspect
import types
from collections.abc import Callable, Iterable, Sequence
from typing import Any

from pw._ops import stop_gradient, zeros_like
from pw._tracing import Graph, Tracer, active_graph, current
from pw._tracing.graph import make_symbol
from pw._tracing.outside.watching import call_stateless
from pw._tracing.sizes import get_key
from pw._transforms.callee import Callee, fit_seed
from pw._transforms.lending import Loan
from pw._transforms.pickling import find_name, make_portable
from pw._tree import Structure, flatten
from pw._types import is_float

_call = functools.partial(call_stateless, "a function with a custom derivative")


def _list_floats(values: Iterable[Tracer]) -> list[Tracer]:
    return [x for x in values if is_float(x.element)]


class _Instance:
    """A custom function for arguments of some types.

    It and its rule take the same operands: the arguments, and then all that either uses from outside. The user's rule
    says nothing of those, so they are differentiated through the function's own code.
    """

    def __init__(
        self, owner: _Custom, fixed: Sequence[Any], structure: Structure, values: Sequence[Tracer], loan: Loan
    ) -> None:
        self.owner, self.fixed, self.structure, self.types = owner, fixed, structure, [x.type for x in values]
        of_leaves = lambda *leaves: _call(owner.function, *owner.merge(fixed, structure.rebuild(leaves)))
        self.body = Callee(of_leaves, values, self.types, loan=loan)
        if loan.changes:
            raise ValueError(
                "a function with a custom derivative cannot write to its arguments, since its rule gives no derivative "
                "for that; work on a copy"
            )
        self.outer, self.captured = current(), list(self.body.graph.captured)
        self.symbol, self.is_called = "@unsettled", False

    def call(self, values: Sequence[Tracer]) -> Any:
        self.is_called = True
        operands, results = [*values, *map(current().lift, self.captured)], [x.type for x in self.body.results]
        return self.body.structure.rebuild(current().emit("func.call", operands, results, callee=self.symbol))

    def _open(self) -> tuple[Graph, list[Tracer]]:
        graph = Graph(self.outer.module, self.outer)
        arguments = list(map(graph.add_argument, self.types))
        for value in self.captured:
            graph.lift(value)
        return graph, arguments

    def apply_to_body(
        self, op: str, seeds: Sequence[Tracer], more: Sequence[Tracer], wrt: Sequence[int]
    ) -> list[Tracer]:
        """Inside the function or its rule: an op on the function's own code, which gives results like `more` too."""
        operands, results = (
            current().arguments[: len(self.body.operands)],
            [x.type for x in (*self.body.results, *more)],
        )
        attributes = {"wrt": wrt} if wrt else {}
        return current().emit(op, [*operands, *seeds], results, callee=self.body.symbol, **attributes)

    def list_outside(self) -> list[int]:
        """The positions of the floats that the function's own code takes from outside."""
        return [i for i, x in enumerate(self.body.operands) if i >= len(self.types) and is_float(x.element)]

    def define(self) -> None:
        """The rule is traced again until it needs nothing new from outside, and calls the function by its last name."""
        module = self.outer.module
        while True:
            known, self.is_called = dict(module.functions), False
            graph, arguments = self._open()
            with graph.recording():
                rule = graph.finish(self.owner.record_rule(self, arguments))
            if len(graph.captured) > len(self.captured):
                self.captured, self.symbol = graph.captured, "@unsettled"
            elif self.symbol == "@unsettled":
                self.symbol = make_symbol(self.body.symbol + rule)
                if not self.is_called:
                    break
            else:
                break
            module.functions = known
        graph, _ = self._open()
        with graph.recording():
            results = self.apply_to_body("func.call", [], [], [])
        graph.finish(results, attributes=f"pw.{type(self.owner).__name__} = {rule}", symbol=self.symbol)


class _Custom:
    # The rules that `defjvps` was given.
    terms: tuple[Any, ...] | None = None

    def __init__(self, function: Callable[..., Any], nondiff_argnums: Sequence[int] = ()) -> None:
        functools.update_wrapper(self, function, updated=())
        self.function, self.nondiff_argnums = function, sorted(nondiff_argnums)
        self.rules: tuple[Callable[..., Any], ...] = ()

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def __reduce__(self) -> Any:
        rules = self.rules if self.terms is None else self.terms
        state = make_portable(self.function), self.nondiff_argnums, tuple(map(make_portable, rules))
        return find_name(self) or (object.__new__, (type(self),), state if self.terms is None else (*state, "defjvps"))

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        self.function, self.nondiff_argnums, self.rules, *definer = state
        if definer:
            getattr(self, *definer)(*self.rules)

    def merge(self, fixed: Sequence[Any], varied: Sequence[Any]) -> list[Any]:
        arguments = list(varied)
        for position, x in zip(self.nondiff_argnums, fixed, strict=True):
            arguments.insert(position, x)
        return arguments

    def record_rule(self, instance: _Instance, arguments: Sequence[Tracer]) -> list[Tracer]:
        raise NotImplementedError

    def __call__(self, *args: Any, **kwargs: Any) -> Any:
        if not (graph := active_graph()):
            return self.function(*args, **kwargs)
        kind = type(self).__name__
        if not self.rules:
            raise TypeError(f"this {kind} function has no rule yet; give it one with def{kind.removeprefix('custom_')}")
        bound = inspect.signature(self.function).bind(*args, **kwargs)
        bound.apply_defaults()
        if bound.kwargs:
            raise TypeError(f"a {kind} function cannot have keyword-only arguments, since its rule takes positions")
        given = [bound.args[position] for position in self.nondiff_argnums]
        leaves, structure = flatten(tuple(x for i, x in enumerate(bound.args) if i not in self.nondiff_argnums))
        values = [graph.lift(leaf) for leaf in leaves]
        # A rule often calls its own function, whose rule must then not be traced again and again.
        key = self, structure, *((x.element, get_key(x.shape)) for x in values), *map(id, given)
        if (instance := graph.module.unfinished.get(key)) is None:
            fixed = [stop_gradient(x) if isinstance(x, Tracer) else x for x in given]
            instance = _Instance(self, fixed, structure, values, Loan(leaves))
            keys = {key, (*key[: len(key) - len(given)], *map(id, fixed))}
            graph.module.unfinished |= dict.fromkeys(keys, instance)
            try:
                instance.define()
            finally:
                for own in keys:
                    del graph.module.unfinished[own]
        return instance.call(values)


def _expect_pair(returned: Any, what: str) -> tuple[Any, Any]:
    if not isinstance(returned, (tuple, list)) or len(returned) != 2:
        raise TypeError(f"{what}, not {returned!r}")
    return returned[0], returned[1]


def _fit_all(found: Sequence[Any], like: Sequence[Tracer], role: str) -> list[Tracer]:
    """None stands for zeros."""
    pairs = ((x, own) for x, own in zip(found, like, strict=True) if is_float(own.element))
    return [zeros_like(own) if x is None else fit_seed(x, own.type, role) for x, own in pairs]


class custom_vjp(_Custom):
    """A function whose reverse-mode derivative `defvjp` gives, as in JAX. Forward mode through it is an error."""

    def defvjp(self, forward: Callable[..., Any], backward: Callable[..., Any]) -> None:
        """`forward(*args)` returns the result and what to keep. `backward(*nondiff, kept, cotangent)` returns a tuple
        with a gradient, or None, for each of the other arguments."""
        self.rules = forward, backward

    def record_rule(self, instance: _Instance, arguments: Sequence[Tracer]) -> list[Tracer]:
        graph, (forward, backward), results = current(), self.rules, instance.body.results
        outside = _list_floats(graph.arguments[len(arguments) :])
        seeds = [graph.add_argument(x.type) if is_float(x.element) else None for x in results]
        cotangents = [
            zeros_like(x) if seed is None else graph.lift(seed) for seed, x in zip(seeds, results, strict=True)
        ]
        returned = _call(forward, *self.merge(instance.fixed, instance.structure.rebuild(arguments)))
        _, kept = _expect_pair(returned, "the forward rule must return a pair: the result, and what to keep")
        found = _call(backward, *instance.fixed, kept, instance.body.structure.rebuild(cotangents))
        gradients = _fit_all(instance.structure.align(found, "gradients", takes_none=True), arguments, "gradient")
        if wrt := instance.list_outside():
            given = [seed for seed in seeds if seed is not None]
            gradients += instance.apply_to_body("vjp", given, outside[: len(wrt)], wrt)[len(results) :]
        return gradients + [zeros_like(x) for x in outside[len(wrt) :]]


class custom_jvp(_Custom):
    """A function whose derivative `defjvp` gives, as in JAX. Reverse mode follows from it."""

    def defjvp(self, rule: Callable[..., Any]) -> Callable[..., Any]:
        """`rule(*nondiff, primals, tangents)` returns the result and its tangent, which is linear in the tangents."""
        self.rules, self.terms = (rule,), None
        return rule

    def defjvps(self, *rules: Callable[..., Any] | None) -> None:
        """One `rule(tangent, result, *primals)`, or None, for each argument. Their results are added."""

        def rule(primals: Sequence[Any], tangents: Sequence[Any]) -> tuple[Any, Any]:
            result = self(*primals)
            terms = [own(tangent, result, *primals) for own, tangent in zip(rules, tangents, strict=True) if own]
            leaves, structure = flatten(result)
            columns = zip(leaves, *(structure.align(term, "tangents") for term in terms), strict=True)
            return result, structure.rebuild(sum(parts, zeros_like(leaf)) for leaf, *parts in columns)

        if self.nondiff_argnums:
            raise TypeError("defjvps does not take nondiff_argnums; use defjvp")
        self.defjvp(rule)
        self.terms = rules

    def record_rule(self, instance: _Instance, arguments: Sequence[Tracer]) -> list[Tracer]:
        graph, results = current(), instance.body.results
        seeds = [graph.add_argument(x.type) if is_float(x.element) else None for x in list(graph.arguments)]
        tangents = [zeros_like(x) if seed is None else seed for seed, x in zip(seeds, arguments, strict=False)]
        returned = _call(self.rules[0], *instance.fixed, *map(instance.structure.rebuild, (arguments, tangents)))
        _, found = _expect_pair(returned, "the rule must return a pair: the result, and its tangent")
        own = _fit_all(instance.body.structure.align(found, "tangents", takes_none=True), results, "tangent")
        if not (wrt := instance.list_outside()):
            return own
        given = [seed for i, seed in enumerate(seeds) if i in wrt and seed is not None]
        others = instance.apply_to_body("jvp", given, _list_floats(results), wrt)[len(results) :]
        return [a + b for a, b in zip(own, others, strict=True)]
