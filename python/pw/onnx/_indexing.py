"""Gather, scatter, and the ops that run along an axis."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from pw._types import is_float
from pw.onnx._structural import count_up, reverse, take_range
from pw.onnx._writer import Formula, Op, Writer


class Picks(NamedTuple):
    """The tensor as a matrix, and a vector of the rows that are picked from it.

    A bad index picks the row after the last. With `drops` the matrix has such a row, and otherwise the runtime fails.
    """

    matrix: str
    rows: str
    # Of the tensor's own rows, and of the picks.
    height: int
    width: int
    length: int


def _find_picks(w: Writer, op: Op, first_index: int) -> Picks:
    source, indices = op.shapes[0], op.operands[first_index:]
    axis, batch = op.get_axis(), op.attributes.get("batch", 0)
    joint = np.broadcast_shapes(*op.shapes[first_index:])
    height, width = math.prod(source[: axis + len(indices)]), math.prod(source[axis + len(indices) :])
    with w.computing_in("i64"):
        rows = count_up(w, [*source[:axis], *[1] * (len(joint) - batch)])
        is_inside = w.constant(True, "i1")
        for given, shape, size in zip(indices, op.shapes[first_index:], source[axis:], strict=False):
            index = w.reshape(w.cast(given, "i64"), [*shape[:batch], *[1] * (axis - batch), *shape[batch:]])
            is_inside = w.And(is_inside, w.And(w.GreaterOrEqual(index, -size), w.Less(index, size)))
            rows = w.Add(w.Mul(rows, size), w.Where(w.Less(index, 0), w.Add(index, size), index))
        count = math.prod([*source[:axis], *joint[batch:]])
        rows = w.reshape(w.Where(is_inside, rows, height), [count])
    matrix = w.reshape(op.operands[0], [height, width])
    if op.attributes.get("drops"):
        matrix = w.Concat(matrix, w.Expand(0, [1, width]), axis=0)
    return Picks(matrix, rows, height, width, count)


def _gather(w: Writer, op: Op) -> str:
    if len(op.operands) == 2 and not op.attributes.get("batch") and not op.attributes.get("drops"):
        return w.Gather(*op.operands, axis=op.get_axis())
    picks = _find_picks(w, op, 1)
    return w.reshape(w.Gather(picks.matrix, picks.rows), op.shape)


def _scatter(w: Writer, op: Op) -> str:
    """ScatterElements, since ONNX Runtime's ScatterND lets its threads race for a repeated index."""
    picks = _find_picks(w, op, 2)
    if not picks.length * picks.width:
        return op.operands[0]
    updates = w.reshape(op.operands[1], [picks.length, picks.width])
    places = w.Expand(w.Unsqueeze(picks.rows, [1]), [picks.length, picks.width])
    if op.name == "scatter":
        # ONNX does not say which of several writes wins, so each row looks for its last.
        with w.computing_in("i64"):
            nobody = w.Expand(-1, [picks.height + bool(op.attributes.get("drops"))])
            last = w.ScatterElements(nobody, picks.rows, count_up(w, [picks.length]), reduction="max")
            is_written = w.Unsqueeze(w.GreaterOrEqual(last, 0), [1])
        result = w.pointwise("select", is_written, w.Gather(updates, last), picks.matrix)
    else:
        result = w.ScatterElements(picks.matrix, places, updates, reduction=op.name.removeprefix("scatter_"))
    if op.name in ("scatter_max", "scatter_min") and is_float(w.element):
        # Nor what becomes of a NaN.
        own, new = (w.Where(w.Equal(x, x), 0, x) for x in (picks.matrix, updates))
        nans = w.ScatterElements(own, places, new, reduction="add")
        result = w.Where(w.Equal(nans, 0), result, nans)
    return w.reshape(take_range(w, result, 0, 0, picks.height), op.shape)


def _running(step: Formula) -> Callable[[Writer, Op], str]:
    """`step` takes the value so far and an element of each operand. The last operand gives the first value."""

    def write(w: Writer, op: Op) -> str:
        axis = op.get_axis()
        if op.shape[axis] == 1 or 0 in op.shape:
            return op.operands[-1]
        turned = [axis] * bool(op.attributes.get("reverse"))
        operands = [reverse(w, x, turned) for x in op.operands]
        first = take_range(w, operands[-1], axis, 0, 1)
        rest = w.Scan(
            w.Squeeze(first, [axis]),
            *(take_range(w, x, axis, 1, op.shape[axis]) for x in operands),
            body=w.make_body(step, 1 + len(operands), op.shape[:axis] + op.shape[axis + 1 :]),
            num_scan_inputs=len(operands),
            scan_input_axes=[axis] * len(operands),
            scan_output_axes=[axis],
        )
        return reverse(w, w.Concat(first, rest, axis=axis), turned)

    return write


RULES: dict[str, Callable[[Writer, Op], str]] = {
    "gather": _gather,
    **dict.fromkeys(("scatter", "scatter_add", "scatter_max", "scatter_min"), _scatter),
    "cumsum": lambda w, op: w.CumSum(
        op.operands[0], w.constant(op.get_axis(), "i64"), reverse=int("reverse" in op.attributes)
    ),
    "cumprod": _running(lambda w, total, x: w.Mul(total, x)),
    "cummax": _running(lambda w, total, x: w.Max(total, x)),
    "cummin": _running(lambda w, total, x: w.Min(total, x)),
    "recurrence": _running(lambda w, y, a, b: w.Where(w.Equal(a, 0), b, w.Add(w.Mul(a, y), b))),
}
