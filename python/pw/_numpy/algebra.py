"""NumPy's products and norms."""

from __future__ import annotations

import functools
import itertools
import math
import operator
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_tuple

from pw import _ops as ops
from pw._numpy.shaping import flatten
from pw._numpy.statistics import greatest
from pw._numpy.table import FUNCTIONS, spelled
from pw._ops.layout import list_axes
from pw._ops.operands import convert, lift
from pw._ops.products import contract
from pw._ops.reductions import accumulate_in, take_root, widen_for_squares
from pw._tracing import Axes, Tracer
from pw._tracing.shapes import expect_equal, is_list, is_same


@spelled("tensordot linalg.tensordot")
def _tensordot(a: Any, b: Any, axes: Any = 2) -> Any:
    a, b = lift(a), lift(b)
    pair = axes if is_list(axes) else (range(-axes, 0), range(axes))
    left, right = (normalize_axis_tuple(own, x.ndim) for own, x in zip(pair, (a, b), strict=True))
    if not expect_equal(tuple(a.shape[i] for i in left), tuple(b.shape[i] for i in right)):
        raise ValueError(f"the axes {left} of {a.shape} and {right} of {b.shape} have no product: their sizes differ")
    labels = [left[right.index(i)] if i in right else a.ndim + i for i in range(b.ndim)]
    kept = tuple(label for label in (*range(a.ndim), *labels) if label not in left)
    return contract([a, b], [range(a.ndim), labels], kept, strict=left)


@spelled("dot")
def _dot(a: Any, b: Any, out: None = None) -> Any:
    left, right = ops.asarray(a), ops.asarray(b)
    return _tensordot(left, right, (-1, -min(right.ndim, 2))) if left.ndim and right.ndim else ops.mul(left, right)


@spelled("inner")
def _inner(a: Any, b: Any) -> Any:
    a, b = ops.asarray(a), ops.asarray(b)
    return _tensordot(a, b, (-1, -1)) if a.ndim and b.ndim else a * b


@spelled("outer")
def _outer(a: Any, b: Any, out: None = None) -> Any:
    return flatten(ops.asarray(a))[:, None] * flatten(ops.asarray(b))


@spelled("linalg.outer")
def _outer_of_vectors(x1: Any, x2: Any) -> Any:
    if np.ndim(x1) != 1 or np.ndim(x2) != 1:
        raise ValueError("np.linalg.outer takes two vectors; np.outer flattens its arrays")
    return _outer(x1, x2)


@spelled("vecdot linalg.vecdot")
def _vecdot(x1: Any, x2: Any, *, axis: int = -1) -> Any:
    a, b = (ops.moveaxis(x, axis, -1) for x in (x1, x2))
    if not expect_equal(a.shape[-1], b.shape[-1]):
        raise ValueError(f"vectors of {a.shape[-1]} and {b.shape[-1]} elements have no product")
    return ops.einsum("...k,...k->...", a, b)


@spelled("kron")
def _kron(a: Any, b: Any) -> Any:
    a, b = lift(a), lift(b)
    left, right = ((1,) * (max(a.ndim, b.ndim) - x.ndim) + x.shape for x in (a, b))
    # Axes of size 1 are left out, since twice the rank may be too many.
    pairs = [pair for m, n in zip(left, right, strict=True) for pair in ((m, 1), (1, n)) if not is_same(pair, (1, 1))]
    product = ops.reshape(a, [m for m, _ in pairs]) * ops.reshape(b, [n for _, n in pairs])
    return ops.reshape(product, list(map(operator.mul, left, right)))


@spelled("cross")
def _cross(a: Any, b: Any, axisa: int = -1, axisb: int = -1, axisc: int = -1, axis: int | None = None) -> Any:
    axisa, axisb, axisc = (axisa, axisb, axisc) if axis is None else (axis,) * 3
    a, b = ops.moveaxis(a, axisa, -1), ops.moveaxis(b, axisb, -1)
    if a.shape[-1] != 3 or b.shape[-1] != 3:
        raise ValueError(f"pw traces np.cross for vectors of 3 elements, not of {a.shape[-1]} and {b.shape[-1]}")
    return ops.stack([a[..., i] * b[..., j] - a[..., j] * b[..., i] for i, j in ((1, 2), (2, 0), (0, 1))], axisc)


@spelled("trace")
def _trace(a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1, dtype: Any = None, out: None = None) -> Any:
    return ops.sum(lift(a).diagonal(offset, axis1, axis2), -1, dtype)


@spelled("linalg.multi_dot")
def _multi_dot(arrays: Sequence[Any]) -> Any:
    values = list(map(lift, arrays))
    if len(values) == 2:
        return _dot(values[0], values[1])
    if len(values) < 2 or any(x.ndim != 2 for x in values[1:-1]) or not {values[0].ndim, values[-1].ndim} <= {1, 2}:
        raise ValueError("np.linalg.multi_dot takes two or more matrices, of which the first and last may be vectors")
    labels = [(i, i + 1)[(i == 0 and x.ndim == 1) :][: x.ndim] for i, x in enumerate(values)]
    for a, b in itertools.pairwise(values):
        if not expect_equal(a.shape[-1], b.shape[0]):
            raise ValueError(f"the shapes {a.shape} and {b.shape} have no matrix product")
    ends = tuple(end for end in (0, len(values)) if end in labels[0] + labels[-1])
    return contract(values, labels, ends, strict=tuple(range(1, len(values))))


@spelled("linalg.matrix_power")
def _matrix_power(a: Tracer, n: int) -> Any:
    if a.ndim < 2 or not expect_equal(*a.shape[-2:]):
        raise np.linalg.LinAlgError(f"only a square matrix has powers, but the shape is {a.shape}")
    if (n := operator.index(n)) < 0:
        raise TypeError("pw has no inverse, so it traces np.linalg.matrix_power only for powers from 0 up")
    if not n:
        return ops.broadcast_to(ops.eye(a.shape[-1], dtype=a.dtype), a.shape)
    if n == 3:
        return a @ a @ a
    squares = itertools.accumulate(range(n.bit_length() - 1), lambda x, _: x @ x, initial=a)
    return functools.reduce(operator.matmul, (x for bit, x in enumerate(squares) if n >> bit & 1))


def _take_power_norm(x: Tracer, order: float, axis: Axes, keepdims: bool) -> Any:
    """Scaled by the element that weighs most, so that no power overflows. Where that is 0 or inf, so is the norm."""
    sizes = ops.abs(x)
    top = greatest(sizes, axis, None, True, 0) if order > 0 else ops.reduce_min(sizes, axis, keepdims=True)
    top = ops.stop_gradient(top)
    powers = ops.where(sizes == 0, 0, ops.pow(sizes / top, order))
    norm = ops.where(
        (top == 0) | ~ops.isfinite(top), top, top * ops.pow(ops.sum(powers, axis, keepdims=True), 1 / order)
    )
    return norm if keepdims else ops.squeeze(norm, list_axes(x, axis))


@spelled("linalg.vector_norm")
def _vector_norm(x: Any, *, axis: Axes = None, keepdims: bool = False, ord: Any = 2) -> Any:
    x = accumulate_in(x, None, "f64")
    if isinstance(ord, str):
        raise ValueError(f"a vector has no norm of the order {ord!r}")
    if ord in (None, 2):
        found = take_root(ops.sum(ops.sqr(widen_for_squares(x)), axis, keepdims=keepdims))
    elif ord in (0, 1):
        found = ops.sum(ops.abs(x) if ord else x != 0, axis, keepdims=keepdims)
    elif ord == math.inf:
        found = greatest(ops.abs(x), axis, None, keepdims, 0)
    elif ord == -math.inf:
        found = ops.reduce_min(ops.abs(x), axis, keepdims=keepdims)
    else:
        found = _take_power_norm(widen_for_squares(x), ord, axis, keepdims)
    return convert(found, x.element)


@spelled("linalg.norm")
def _norm(x: Any, ord: Any = None, axis: Axes = None, keepdims: bool = False) -> Any:
    axes = list_axes(x := accumulate_in(x, None, "f64"), axis)
    if axis is not None and len(axes) not in (1, 2):
        raise ValueError(f"np.linalg.norm takes one or two axes, not {len(axes)}; np.linalg.vector_norm takes any")
    if ord is None or len(axes) == 1 or (ord in ("fro", "f") and len(axes) == 2):
        return _vector_norm(x, axis=axes, keepdims=keepdims, ord=ord if len(axes) == 1 else 2)
    if len(axes) != 2:
        raise ValueError(f"a norm of the order {ord!r} takes one or two axes, not {len(axes)}")
    if ord not in (1, -1, math.inf, -math.inf):
        raise TypeError(
            f'pw cannot trace the np.linalg.norm {ord!r} of a matrix, which needs singular values; "fro" can be'
        )
    sums = ops.sum(ops.abs(x), axes[abs(ord) != 1], keepdims=True)
    return greatest(sums, axes, None, keepdims, 0) if ord > 0 else ops.reduce_min(sums, axes, keepdims=keepdims)


FUNCTIONS.update(
    {
        **dict.fromkeys(("matmul", "linalg.matmul"), ops.matmul),
        "vdot": lambda a, b: ops.matmul(flatten(a), flatten(b)),
        "matvec": lambda a, b: ops.matmul(a, ops.expand_dims(b, -1))[..., 0],
        "vecmat": lambda a, b: ops.matmul(ops.expand_dims(a, -2), b)[..., 0, :],
        "linalg.cross": lambda x1, x2, *, axis=-1: _cross(x1, x2, axis=axis),
        "linalg.trace": lambda x, *, offset=0, dtype=None: _trace(x, offset, -2, -1, dtype),
        "linalg.matrix_norm": lambda x, *, keepdims=False, ord="fro": _norm(x, ord, (-2, -1), keepdims),
    }
)
