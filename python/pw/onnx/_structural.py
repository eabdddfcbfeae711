"""The ops that make tensors, convert them, move their elements, reduce them or multiply them."""

from __future__ import annotations

import math
from collections.abc import Callable

import numpy as np

from pw._types import NAMES, is_float
from pw.onnx._writer import Op, Writer


def fill(w: Writer, op: Op, value: int) -> str:
    return w.Expand(value, op.shape)


def take_range(w: Writer, x: str, axis: int, start: int, stop: int, step: int = 1) -> str:
    return w.Slice(x, [start], [stop], [axis], [step])


def reverse(w: Writer, x: str, axes: list[int]) -> str:
    for axis in axes:
        x = take_range(w, x, axis, -1, -(2**63) + 1, -1)
    return x


def count_up(w: Writer, shape: list[int]) -> str:
    """Each element's position in row-major order."""
    return w.reshape(w.Range(*(w.constant(n, "i64") for n in (0, math.prod(shape), 1))), shape)


def _iota(w: Writer, op: Op) -> str:
    shape = [size if axis == op.get_axis() else 1 for axis, size in enumerate(op.shape)]
    return w.Expand(w.cast(count_up(w, shape), w.element), op.shape)


def cast(w: Writer, x: str, source: str, element: str) -> str:
    """A float that an integer cannot hold saturates."""
    if not is_float(source) or element not in ("i32", "i64"):
        return w.cast(x, element)
    limits, x = np.iinfo(NAMES[element]), w.cast(x, "f64")
    with w.computing_in("f64"):
        bound = 2.0 ** (limits.bits - 1)
        whole = w.cast(w.Where(w.Equal(x, x), w.Max(x, -bound), 0), element)
        return w.Where(w.GreaterOrEqual(x, bound), w.constant(limits.max, element), whole)


def _sum(w: Writer, x: str, axes: list[int], shape: list[int]) -> str:
    if is_float(w.element):
        return w.ReduceSum(x, axes)
    # ONNX Runtime's own sum of integers neither wraps nor keeps all their digits.
    for axis in axes:
        x = take_range(w, w.CumSum(x, w.constant(axis, "i64")), axis, -1, shape[axis])
    return x


def _reduce(w: Writer, op: Op) -> str:
    x, source = op.operands[0], op.shapes[0]
    if op.name == "unexpand":
        padded = [1] * (len(source) - len(op.shape)) + op.shape
        axes = [axis for axis, size in enumerate(source) if size != padded[axis]]
    else:
        axes = [axis % len(source) for axis in op.attributes["axes"]]
    if not (count := math.prod(source[axis] for axis in axes)) or 0 in op.shape:
        return w.Expand(math.nan if op.name == "mean" else 0, op.shape)
    if axes and op.name in ("sum", "unexpand", "mean"):
        x = w.Div(_sum(w, x, axes, source), count) if op.name == "mean" else _sum(w, x, axes, source)
    elif axes:
        extreme = w.ReduceMin(x, axes) if op.name == "reduce_min" else w.ReduceMax(x, axes)
        if is_float(w.element):
            # ONNX Runtime passes over a NaN.
            extreme = w.Where(w.Greater(w.ReduceSum(w.Where(w.Equal(x, x), 0, 1), axes), 0), math.nan, extreme)
        x = extreme
    return w.reshape(w.Where(w.pointwise("isfinite", x), x, 0) if op.name == "finite_max" else x, op.shape)


def _contract(w: Writer, op: Op) -> str:
    """As a MatMul of matrices or of their batches, which every runtime has and tunes, unlike Einsum."""
    left, right, result = op.attributes["subscripts"].replace("->", ",").split(",")
    sizes = dict(zip(left + right, op.shapes[0] + op.shapes[1], strict=True))
    if 0 in sizes.values():
        return fill(w, op, 0)
    batch = [letter for letter in result if letter in left and letter in right]
    rows, columns = ([letter for letter in result if letter not in other] for other in (right, left))
    terms = [letter for letter in left if letter not in result]

    def permute(x: str, old: list[str], new: list[str]) -> str:
        return x if old == new else w.Transpose(x, perm=[old.index(letter) for letter in new])

    def as_matrices(x: str, letters: str, *groups: list[str]) -> str:
        groups = (batch, *groups) if batch else groups
        ordered = permute(x, list(letters), [letter for group in groups for letter in group])
        return w.reshape(ordered, [math.prod(sizes[letter] for letter in group) for group in groups])

    a, b = op.operands
    product = w.MatMul(as_matrices(a, left, rows, terms), as_matrices(b, right, terms, columns))
    order = batch + rows + columns
    return permute(w.reshape(product, [sizes[letter] for letter in order]), order, list(result))


def _dynamic_slice(w: Writer, op: Op) -> str:
    x, start, length = op.operands
    return w.Slice(x, w.reshape(start, [1]), w.reshape(w.Add(start, length), [1]), [op.get_axis()])


RULES: dict[str, Callable[[Writer, Op], str]] = {
    "zeros": lambda w, op: fill(w, op, 0),
    "ones": lambda w, op: fill(w, op, 1),
    "iota": _iota,
    "dim": lambda w, op: w.constant(op.shapes[0][int(w.numbers[op.operands[1]])], "i64"),
    "from_size": lambda w, op: w.cast(op.operands[0], w.element),
    **dict.fromkeys(("conform", "check_size"), lambda w, op: op.operands[0]),
    "expand": lambda w, op: w.Expand(op.operands[0], op.shape),
    "reshape": lambda w, op: w.reshape(op.operands[0], op.shape),
    "transpose": lambda w, op: w.Transpose(
        op.operands[0], perm=[axis % len(op.shape) for axis in op.attributes["permutation"]]
    ),
    "slice": lambda w, op: take_range(w, op.operands[0], op.get_axis(), op.attributes["start"], op.attributes["stop"]),
    "dynamic_slice": _dynamic_slice,
    "subsample": lambda w, op: take_range(
        w, op.operands[0], op.get_axis(), 0, op.shapes[0][op.get_axis()], op.attributes["step"]
    ),
    "reverse": lambda w, op: reverse(w, op.operands[0], op.attributes["axes"]),
    "concat": lambda w, op: w.Concat(*op.operands, axis=op.get_axis()),
    **dict.fromkeys(("sum", "mean", "reduce_max", "reduce_min", "finite_max", "unexpand"), _reduce),
    "contract": _contract,
}
