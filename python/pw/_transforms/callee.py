"""A function of the user's, recorded as a function of the module for an op to name."""

from __future__ import annotations

import contextlib
from collections.abc import Callable, Sequence
from typing import Any

from pw._ops.operands import convert
from pw._tracing import Graph, Tracer, current
from pw._tracing.shapes import expect_equal
from pw._transforms.lending import Loan
from pw._tree import flatten
from pw._types import NAMES, Type


class Callee:
    """Its operands are the given ones, and then what it uses from the function around it."""

    def __init__(
        self,
        function: Callable[..., Any],
        operands: Sequence[Tracer],
        types: Sequence[Type],
        has_aux: bool = False,
        loan: Loan | None = None,
    ) -> None:
        """`function` takes a tracer for each of `types`. Without a `loan`, those are copies that it may change."""
        self.graph = inner = Graph(current().module, current())
        arguments = list(map(inner.add_argument, types))
        with inner.recording(), loan.granting(inner, arguments) if loan else contextlib.nullcontext():
            returned = function(*arguments)
            if has_aux and not (isinstance(returned, (tuple, list)) and len(returned) == 2):
                raise TypeError("with has_aux, the function must return a pair: its result, and anything else")
            (results, self.structure), (extras, self.aux_structure) = map(
                flatten, returned if has_aux else (returned, ())
            )
            self.results, self.extras = [inner.lift(x) for x in results], [inner.lift(x) for x in extras]
        self.operands = [*operands, *inner.captured]
        self.symbol = inner.finish(self.results)
        self.aux_symbol = inner.finish(self.extras) if self.extras else ""
        self.changes_symbol = inner.finish(loan.changes) if loan and loan.changes else ""

    def emit(self, op: str, types: Sequence[Type], more: Sequence[Tracer] = (), **attributes: Any) -> list[Tracer]:
        operands = [*map(current().lift, self.operands), *more]
        return current().emit(op, operands, types, **{"callee": self.symbol} | attributes)

    def call(self) -> list[Tracer]:
        return self.emit("func.call", [x.type for x in self.results])

    def get_aux(self) -> Any:
        return self.aux_structure.rebuild(self.emit("func.call", [x.type for x in self.extras], callee=self.aux_symbol))


def fit_seed(seed: Any, like: Type, role: str) -> Tracer:
    value = current().lift(seed)
    if not expect_equal(value.shape, like.shape) or not (value.type.weak or like.weak or value.element == like.element):
        wanted, found = (f"{NAMES[type.element]}{list(type.shape)}" for type in (like, value.type))
        raise TypeError(f"a {role} must be {wanted}, like its value, but is {found}")
    return convert(value, like.element)
