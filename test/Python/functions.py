"""The op table's rows as Python functions, and functions that only Python has."""

import numpy as np

import pw
from op_table import BROADCASTING, TABLE, draw
from program import PREDICATES

# What autodiff writes, and what Python spells with other functions.
INTERNAL = ("_slope", "gaussian", "conform", "unexpand", "align", "from_size", "dynamic_slice", "check_size")
INTERNAL += ("tail_ratio", "i0e_derivative", "finite_max", "recurrence")
RENAMED = {"and": "bitwise_and", "or": "bitwise_or", "xor": "bitwise_xor", "not": "bitwise_not"}
POINTWISE = [row for row in TABLE if row.operands[0][0] == BROADCASTING[0] and not row.op.endswith(INTERNAL)]
ALONG_AN_AXIS = "argmax argmin cummax cummin cumprod cumsum prod logsumexp softmax log_softmax"

SHAPED = {
    "select": (lambda a, b: pw.where(a > b, a * b, b), [(3, 4), (4,)]),
    "maximum": (pw.maximum, [(3, 4), (3, 1)]),
    "cast": (lambda x: x * (x > 0).astype(x.dtype) + x.astype("int32"), [(3, 4)]),
    "constant": (lambda x: x * np.array([1.5, -2, 3], x.dtype), [(2, 3)]),
    "sum": (lambda x: x.sum((0, 2)), [(2, 3, 4)]),
    "mean": (lambda x: x.mean(-1, keepdims=True) * x, [(2, 3, 4)]),
    "reduce_max": (lambda x: np.max(x, 1), [(3, 4)]),
    "reduce_min": (lambda x: x.min(), [(3, 4)]),
    "expand": (lambda x: pw.broadcast_to(x, (2, 3, 4)), [(3, 1)]),
    "reshape": (lambda x: x.reshape(-1, 2), [(3, 4)]),
    "transpose": (lambda x: x.transpose(2, 0, 1), [(2, 3, 4)]),
    "slice": (lambda x: x[1:, ::2], [(3, 5)]),
    "concat": (lambda a, b: pw.concat([a, b * b], 1), [(3, 4), (3, 2)]),
    "tril": (lambda x: pw.tril(x, 1), [(3, 4)]),
    "triu": (pw.triu, [(2, 3, 4)]),
    "zeros": (lambda x: x + pw.zeros((2, 1), x.dtype), [(4,)]),
    "ones": (lambda x: x + pw.ones((2, 1), x.dtype), [(4,)]),
    "eye": (lambda x: x * pw.eye(3, 4, x.dtype), [(4,)]),
    "iota": (lambda x: x * pw.iota((3, 4), 1, x.dtype), [(4,)]),
    "rand": (lambda x: x * pw.rand(1, (3, 4), x.dtype), [(4,)]),
    "randn": (lambda x: x * pw.randn(1, (3, 4), x.dtype), [(4,)]),
    "randperm": (lambda x: x * pw.randperm(1, 4), [(4,)]),
    "reverse": (lambda x: x[::-1], [(3, 2)]),
    "subsample": (lambda x: x[:, ::3], [(2, 7)]),
    "pad": (lambda x: pw.pad(x, 1, constant_values=x[0, 0]), [(2, 2)]),
    "gather": (lambda x: x[[2, 0, 2], [1, 1, -1]], [(3, 2)]),
    "scatter": (lambda x, v: x.at[np.array([2, 0, 2])].set(v), [(4,), (3,)]),
    **{
        f"scatter_{kind}": (lambda x, v, kind=kind: getattr(x.at[np.array([2, 0, 2])], kind)(v), [(4,), (3,)])
        for kind in ("add", "max", "min")
    },
    **{op: (lambda x, op=op: x * getattr(pw, op)(x, 0), [(3, 2)]) for op in ALONG_AN_AXIS.split()},
    "contract": (lambda a, b: pw.einsum("ijk,ki->ji", a, b), [(2, 3, 2), (2, 2)]),
    "mm": (pw.matmul, [(4, 5), (5, 4)]),
    "mv": (pw.matmul, [(3, 4), (4,)]),
    "bmm": (pw.matmul, [(2, 4, 4), (1, 4, 4)]),
    "ger": (lambda a, b: np.outer(a, b), [(3,), (4,)]),
    "addmm": (lambda t, a, b: 2 * t + a @ b, [(4,), (3, 2), (2, 4)]),
    "addmv": (lambda t, a, b: 2 * t + a @ b, [(3,), (3, 2), (2,)]),
    "addr": (lambda t, a, b: 2 * t + a[:, None] * b, [(3, 4), (3,), (4,)]),
    "addbmm": (lambda t, a, b: t + (a @ b).sum(0), [(3, 1), (2, 3, 2), (2, 2, 3)]),
    "baddbmm": (lambda t, a, b: t + a @ b, [(3, 1), (2, 3, 2), (2, 2, 3)]),
}


def get_function(row):
    if row.op == "polygamma":
        return lambda x: pw.polygamma(2, x)
    return getattr(pw, RENAMED.get(row.op, row.op))


def list_differentiable():
    """Each op's name, function, and small float64 inputs."""
    rng = np.random.default_rng(0)
    for row in POINTWISE:
        if "f64" in row.elements and row.smooth and row.op not in PREDICATES:
            yield row.op, get_function(row), [np.array(x[..., :2] if x.ndim else x) for x in draw(row, "f64", rng)]
    for name, (function, shapes) in SHAPED.items():
        yield name, function, [rng.uniform(-3, 3, shape) for shape in shapes]
