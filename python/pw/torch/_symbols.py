"""The sizes and numbers that PyTorch's compiler leaves open, which are expressions in a few symbols."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch

from pw._tracing.shapes import larger, smaller

# Takes a value for each symbol: an int, or a size of pw's.
Formula = Callable[[Mapping[Any, Any]], Any]

SYMBOLIC = torch.SymInt, torch.SymFloat
# By the name of SymPy's class or PyTorch's. Those of two operands take more, from the left.
OF_ONE: dict[str, Callable[[Any], Any]] = {"ToFloat": lambda x: x * 1.0, "OpaqueUnaryFn_sqrt": lambda x: x**0.5}
OF_TWO: dict[str, Callable[[Any, Any], Any]] = {
    "Add": operator.add,
    "Mul": operator.mul,
    "FloorDiv": operator.floordiv,
    "CleanDiv": operator.floordiv,
    "Mod": operator.mod,
    "PythonMod": operator.mod,
    "IntTrueDiv": operator.truediv,
    "FloatTrueDiv": operator.truediv,
    "FloatPow": operator.pow,
}
OF_INTEGERS = {"Max": larger, "Min": smaller}


def get_example(value: Any) -> Any:
    """A size that may change has had some value so far, or None if it depends on the data."""
    return value.node.hint if isinstance(value, SYMBOLIC) else value


def list_expressions(value: Any) -> list[Any]:
    """Those in a number or in a tensor's shape."""
    return [x.node.expr for x in (value.shape if torch.is_tensor(value) else [value]) if isinstance(x, SYMBOLIC)]


def list_symbols(values: Iterable[Any]) -> list[Any]:
    return sorted({symbol for x in values for own in list_expressions(x) for symbol in own.free_symbols}, key=str)


@functools.lru_cache(1024)
def translate(expression: Any) -> Formula | None:
    """None for a function that pw's sizes lack."""
    if expression.is_Number:
        number = int(expression) if expression.is_Integer else float(expression)
        return lambda values: number
    if expression.is_Symbol:
        return operator.itemgetter(expression)
    name, operands = type(expression).__name__, expression.args
    if expression.is_Pow and expression.exp.is_Integer and expression.exp > 0:
        name, operands = "Mul", [expression.base] * int(expression.exp)
    if len(parts := list(filter(None, map(translate, operands)))) < len(operands):
        return None
    if name in OF_ONE:
        return lambda values: OF_ONE[name](parts[0](values))
    if function := (OF_TWO | OF_INTEGERS if expression.is_integer else OF_TWO).get(name):
        return lambda values: functools.reduce(function, [part(values) for part in parts])
    return None


def evaluate(size: Any, values: Mapping[Any, Any]) -> Any:
    formula = translate(size.node.expr) if isinstance(size, SYMBOLIC) else None
    number = formula(values) if formula else size
    return number * 1.0 if isinstance(size, torch.SymFloat) else number


class Symbols:
    """Where a graph's caller gives each symbol's value."""

    def __init__(self, graph: Any) -> None:
        # An argument, and the axis if it is a tensor.
        self.sources: dict[Any, tuple[Any, int | None]] = {}
        for node in graph.find_nodes(op="placeholder"):
            value = node.meta.get("val")
            for axis, size in enumerate(value.shape) if torch.is_tensor(value) else [(None, value)]:
                is_symbol = isinstance(size, torch.SymInt) and size.node.expr.is_Symbol
                if is_symbol and (axis is None or size.node.expr not in self.sources):
                    self.sources[size.node.expr] = node, axis

    def determine(self, value: Any) -> bool:
        """Whether they give this number, or this tensor's shape, before any operator runs."""
        if not isinstance(value, (torch.Tensor, int, float, *SYMBOLIC)):
            return False
        if None in map(get_example, value.shape if torch.is_tensor(value) else [value]):
            return False
        return all(translate(own) and own.free_symbols <= self.sources.keys() for own in list_expressions(value))
