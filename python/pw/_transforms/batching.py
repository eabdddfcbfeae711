"""vmap. It records the function for one example; the compiler writes it for the batch."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from numpy.lib.array_utils import normalize_axis_index

from pw._ops import moveaxis, zeros
from pw._tracing import Tracer, current
from pw._tracing.outside.watching import call_stateless
from pw._tracing.shapes import expect_equal
from pw._transforms.callee import Callee
from pw._transforms.compiling import Function, transformation, wrap
from pw._transforms.lending import Loan
from pw._tree import Structure, flatten
from pw._types import Type


def _spread(axes: Any, structure: Structure, name: str) -> list[int | None]:
    """An axis for each leaf. One axis, or None, stands for the whole of a branch."""
    if not isinstance(axes, (tuple, list, dict)):
        return [axes] * structure.count_leaves()
    if structure.kind is None:
        raise TypeError(f"{name} has {axes} for one array, which takes one axis or None")
    parts = zip(structure.split(axes, name), structure.children, strict=True)
    return [axis for part, child in parts for axis in _spread(part, child, name)]


def _move_batch_first(x: Any, axis: int) -> Tracer:
    value = current().lift(x)
    moved: Tracer = moveaxis(value, normalize_axis_index(axis, value.ndim, "in_axes"), 0)
    return moved


def _map(function: Callable[..., Any], in_axes: Any, out_axes: Any, size: int | None, args: Any, kwargs: Any) -> Any:
    leaves, structure = flatten((args, kwargs))
    axes = _spread((in_axes, 0), structure, "in_axes")
    mapped = [(x, axis) for x, axis in zip(leaves, axes, strict=True) if axis is not None]
    batches = [_move_batch_first(x, axis) for x, axis in mapped]
    sizes = [batch.shape[0] for batch in batches] + [size] * (size is not None)
    if not sizes:
        raise ValueError("vmap needs an argument to map over, or an axis_size")
    if not all(expect_equal(other, sizes[0]) for other in sizes):
        raise ValueError(f"the axes that vmap maps over must have one size, but have the sizes {sizes}")

    def of_example(*example: Tracer) -> Any:
        rest = iter(example)
        own = (x if axis is None else next(rest) for x, axis in zip(leaves, axes, strict=True))
        args, kwargs = structure.rebuild(own)
        return call_stateless("a function under vmap", function, *args, **kwargs)

    mapped = [(x, axis % batch.ndim) for (x, axis), batch in zip(mapped, batches, strict=True)]
    loan = Loan([x for x, _ in mapped], [axis for _, axis in mapped])
    operands = batches or [zeros(size, bool)]
    callee = Callee(of_example, operands, [Type(x.element, x.shape[1:]) for x in operands], loan=loan)
    if loan.changes:
        types = [Type(x.element, (sizes[0], *x.shape)) for x in loan.changes]
        loan.repay(callee.emit("vmap", types, callee=callee.changes_symbol, over=list(range(len(operands)))))
    types = [Type(x.element, (sizes[0], *x.shape)) for x in callee.results]
    results = callee.emit("vmap", types, over=list(range(len(operands))))
    for position, axis in enumerate(_spread(out_axes, callee.structure, "out_axes")):
        if axis is not None:
            axis = normalize_axis_index(axis, results[position].ndim, "out_axes")
        elif callee.results[position].name in callee.graph.list_dependents(callee.graph.arguments[: len(operands)]):
            raise ValueError("out_axes has None for a result that differs from one example to the next")
        results[position] = results[position][0] if axis is None else moveaxis(results[position], 0, axis)
    return callee.structure.rebuild(results)


@transformation
def vmap(
    function: Callable[..., Any], in_axes: Any = 0, out_axes: Any = 0, *, axis_size: int | None = None
) -> Function[..., Any]:
    """A function that gives what a loop over `function` gives, stacked.

    `in_axes` names the axis to loop over, or None for an argument that is the same throughout: one for all arguments,
    or a tuple with one for each, which may follow a nest of arrays. Keyword arguments are mapped along their first
    axis. `out_axes` says in the same way where the results get that axis.
    """
    return wrap(lambda *args, **kwargs: _map(function, in_axes, out_axes, axis_size, args, kwargs), function)
