"""The sizes and integers that PyTorch's compiler leaves open, which are expressions in a few symbols."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Iterable, Mapping
from typing import Any

import torch

from pw._tracing.shapes import larger, smaller

# Takes a value for each symbol: an int, or a size of pw's.
Formula = Callable[[Mapping[Any, Any]], Any]

# By the name of SymPy's class or PyTorch's.
FUNCTIONS: dict[str, Callable[[Any, Any], Any]] = {
    "Add": operator.add,
    "Mul": operator.mul,
    "FloorDiv": operator.floordiv,
    "CleanDiv": operator.floordiv,
    "Mod": operator.mod,
    "PythonMod": operator.mod,
    "Max": larger,
    "Min": smaller,
}


def get_example(value: Any) -> Any:
    """A size that may change has had some value so far, or None if it depends on the data."""
    return value.node.hint if isinstance(value, torch.SymInt) else value


def list_expressions(value: Any) -> list[Any]:
    """Those in a number or in a tensor's shape."""
    return [
        size.node.expr for size in (value.shape if torch.is_tensor(value) else [value]) if type(size) is torch.SymInt
    ]


def list_symbols(values: Iterable[Any]) -> list[Any]:
    return sorted({symbol for x in values for own in list_expressions(x) for symbol in own.free_symbols}, key=str)


@functools.lru_cache(1024)
def translate(expression: Any) -> Formula | None:
    """None for a function that pw's sizes lack."""
    if expression.is_Integer:
        return lambda values: int(expression)
    if expression.is_Symbol:
        return operator.itemgetter(expression)
    function, operands = FUNCTIONS.get(type(expression).__name__), expression.args
    if expression.is_Pow and expression.exp.is_Integer and expression.exp > 0:
        function, operands = operator.mul, [expression.base] * int(expression.exp)
    parts = list(filter(None, map(translate, operands)))
    if function is None or len(parts) < len(operands):
        return None
    return lambda values: functools.reduce(function, [part(values) for part in parts])


def evaluate(size: Any, values: Mapping[Any, Any]) -> Any:
    formula = translate(size.node.expr) if isinstance(size, torch.SymInt) else None
    return formula(values) if formula else size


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
        """Whether they give this integer, or this tensor's shape, before any operator runs."""
        if not isinstance(value, (torch.Tensor, int, torch.SymInt)):
            return False
        if None in map(get_example, value.shape if torch.is_tensor(value) else [value]):
            return False
        return all(translate(own) and own.free_symbols <= self.sources.keys() for own in list_expressions(value))
