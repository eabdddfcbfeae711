"""PyTorch's ATen operators as pw's, for `torch.compile`.

A rule follows eager PyTorch's own kernel: where it rounds, and what it gives at ties, at the infinities and near
overflow. What a rule cannot follow, it declines, and PyTorch runs the operator. Gradients need no care: autograd has
written them, as more operators, before pw sees the graph.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from pw.torch._aten import (
    activations,
    attention,
    calls,
    indexing,
    layout,
    losses,
    norms,
    pointwise,
    products,
    reductions,
)
from pw.torch._aten.layout import VIEWS
from pw.torch._aten.rules import Declined, convert

__all__ = ["RULES", "VIEWS", "Declined", "record"]

RULES = {
    op: rule
    for module in (activations, attention, calls, indexing, layout, losses, norms, pointwise, products, reductions)
    for op, rule in module.rules.items()
}


def record(op: Any, like: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """`like` is PyTorch's description of the result, or a tuple of them with None for those that are not wanted."""
    try:
        if not isinstance(like, (tuple, list)):
            return convert(RULES[op](like, *args, **kwargs), like.dtype)
        results = RULES[op](next(x for x in like if x is not None), *args, **kwargs)
        return [None if own is None else convert(x, own.dtype) for x, own in zip(results, like, strict=True)]
    except (IndexError, OverflowError, TypeError, ValueError) as error:
        # pw's own functions refuse a rank, a type or an axis.
        raise Declined(str(error)) from error
