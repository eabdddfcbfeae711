"""One row for each op. The tests of values, derivatives and element types all read it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from harness import EPSILON, assert_close, assert_same, store
from program import as_tuple

FLOATS = ("f16", "bf16", "f32", "f64")
NUMBERS = (*FLOATS, "i32", "i64")
BITS = ("i1", "i32", "i64")
ALL = (*NUMBERS, "i1")
ANY, POSITIVE, UNIT, ABOVE_ONE, CHANCE = (-3, 3), (0.3, 3), (-0.9, 0.9), (1.1, 4), (0.05, 0.95)
BROADCASTING = [(3, 1, 21), (5, 1), (21,), ()]


@dataclass(frozen=True)
class Row:
    op: str
    body: Callable
    # The shape and range of each operand.
    operands: list
    elements: tuple = FLOATS
    # Whether compiled and interpreted results have the same bits.
    exact: bool = False
    # Whether finite differences give the derivative.
    smooth: bool = True


def pointwise(ops, ranges, elements=FLOATS, exact=False, smooth=True):
    operands = list(zip(BROADCASTING, ranges, strict=False))
    call = lambda op: lambda m, *x: m.pointwise(op, *x)
    return [Row(op, call(op), operands, elements, exact, smooth) for op in ops.split()]


def family(op, span, orders):
    """An op whose first operand is an order. Some orders have an expansion of their own."""
    call = lambda n: lambda m, x: m.pointwise(op, n, x)
    return [Row(op, call(n), [(BROADCASTING[0], span)]) for n in orders]


def shaped(op, shapes, result, elements=NUMBERS, exact=False, **attributes):
    body = lambda m, *x: m.op(op, x, result, **attributes)
    return Row(op, body, [(shape, ANY) for shape in shapes], elements, exact)


def constructed(op, elements=NUMBERS, **attributes):
    """Added to an operand, which gives it an element type."""
    seed = lambda m: [m.constant(-12345678901, "i64")] * op.startswith("rand")
    body = lambda m, x: x + m.op(op, seed(m), x.shape, x.element, **attributes)
    return Row(op, body, [((5, 21), ANY)], elements, op != "randn")


def sized(m, op, x, operands, result, **attributes):
    """For the ops that take index operands: each is the size of one axis of x."""
    sizes = [m.size(x, axis) for axis in operands]
    return m.op(op, [x] * (op == "dynamic_slice") + sizes, result, x.element, **attributes)


def reductions(op, elements, exact=False):
    call = lambda axes, keep: lambda m, x: m.reduce(op, x, axes, keep)
    forms = [([0], False), ([-1], True), ([2, 0], False), ([], False)]
    return [Row(op, call(*form), [((3, 5, 21), ANY)], elements, exact) for form in forms]


def indices(m, below, *shape, element="i64"):
    """Repeated and negative ones, the same in every program."""
    values = np.random.default_rng(below).integers(-below, below, shape)
    text = f"dense<{values.tolist()}> : tensor<{''.join(f'{size}x' for size in shape)}{element}>"
    return m.op("constant", [], shape, element, value=text)


def scattering(op, elements, exact):
    """Into single elements, and into rows with some indices dropped."""
    forms = [
        (lambda m, x, y: m.scatter(op, x, y, indices(m, 7, 45)), [(7,), (45,)]),
        (lambda m, x, y: m.scatter(op, x, y, indices(m, 9, 12), axis=1, drops=True), [(2, 7, 19), (2, 12, 19)]),
    ]
    return [Row(op, body, [(x, ANY) for x in shapes], elements, exact) for body, shapes in forms]


def running(op, elements=NUMBERS, exact=False, span=ANY, count=1):
    call = lambda axis, reverse: lambda m, *x: m.op(op, x, x[0].shape, axis=axis, reverse=reverse)
    forms = [(-1, False), (0, True)]
    return [Row(op, call(*form), [((5, 21), span)] * count, elements, exact) for form in forms]


A, B, BATCH_A, BATCH_B, SCALARS = (7, 9), (9, 21), (2, 7, 9), (2, 9, 21), [(), ()]

TABLE = [
    *pointwise("abs neg sign sqr", [ANY], NUMBERS, exact=True),
    *pointwise("floor ceil trunc round roundeven frac", [ANY], exact=True),
    *pointwise("sqrt reciprocal", [POSITIVE], exact=True),
    *pointwise("rsqrt cbrt log log2 log10 log1p", [POSITIVE]),
    *pointwise("exp exp2 expm1 sin cos atan sinh cosh tanh asinh erf erfc sigmoid softplus", [ANY]),
    *pointwise("tanh_slope sigmoid_slope gaussian atan_slope asinh_slope", [ANY]),
    *pointwise("tan asin acos atanh asin_slope atanh_slope", [UNIT]),
    *pointwise("acosh acosh_slope", [ABOVE_ONE]),
    *pointwise("erfcx ndtr ndtr_slope log_ndtr log_ndtr_slope i1e i1e_slope", [ANY]),
    *pointwise("erfinv erfinv_slope", [UNIT]),
    *pointwise("ndtri ndtri_slope", [CHANCE]),
    *pointwise("lgamma digamma i0e", [(0.3, 6)]),
    *family("polygamma", POSITIVE, [2]),
    *family("tail_ratio", ANY, [2]),
    *family("i0e_derivative", POSITIVE, [1]),
    *pointwise("xlogy xlog1py", [ANY, POSITIVE]),
    *pointwise("logaddexp logaddexp_slope", [ANY, ANY]),
    *pointwise("copysign", [ANY, ANY], exact=True),
    *pointwise("stop_gradient", [ANY], ALL, exact=True, smooth=False),
    *pointwise("add sub mul max min", [ANY, ANY], NUMBERS, exact=True),
    *pointwise("div fmod remainder", [ANY, POSITIVE], NUMBERS, exact=True),
    *pointwise("atan2 hypot", [ANY, ANY]),
    *pointwise("pow", [POSITIVE, ANY], NUMBERS),
    *pointwise("pow_slope", [POSITIVE, ANY]),
    *pointwise("eq ne lt le gt ge", [ANY, ANY], ALL, exact=True),
    *pointwise("isnan isfinite", [ANY], NUMBERS, exact=True),
    *pointwise("and or xor", [ANY, ANY], BITS, exact=True),
    *pointwise("not", [ANY], BITS, exact=True),
    *pointwise("clamp", [ANY, (-2, 0.5), (-0.5, 2)], NUMBERS, exact=True),
    *pointwise("lerp", [ANY, ANY, (0, 1)]),
    *pointwise("axpy", [ANY] * 3, NUMBERS),
    *pointwise("fma", [ANY] * 3),
    *pointwise("addcmul", [ANY] * 4, NUMBERS),
    *pointwise("addcdiv", [ANY, ANY, POSITIVE, ANY], NUMBERS),
    Row("max", lambda m, a, b: m.max(a, b, split_ties=True), [((5, 21), ANY), ((21,), ANY)], NUMBERS, True),
    Row("select", lambda m, a, b: m.select(a > b, a, b), [((5, 21), ANY), ((5, 1), ANY)], ALL, True),
    Row("cast", lambda m, x: [m.cast(x, element) for element in ALL], [((5, 21), ANY)], ALL, True, smooth=False),
    Row(
        "constant",
        lambda m, x: x + m.op("constant", [], (3,), x.element, value=vector(x)),
        [((5, 1), ANY)],
        NUMBERS,
        True,
    ),
    Row("from_size", lambda m, x: x * sized(m, "from_size", x, [1], ()), [((5, 21), ANY)], NUMBERS, True),
    Row(
        "dynamic_slice", lambda m, x: sized(m, "dynamic_slice", x, [0, 0], (5, 5), axis=1), [((5, 21), ANY)], ALL, True
    ),
    Row("randperm", lambda m, x: m.op("randperm", [m.constant(5, "i64")], (1003,), "i64"), [((), ANY)], ("f32",), True),
    *reductions("sum", NUMBERS),
    *reductions("mean", FLOATS),
    *reductions("reduce_max", NUMBERS, exact=True),
    *reductions("reduce_min", NUMBERS, exact=True),
    *reductions("logsumexp", FLOATS)[1:3],
    Row("finite_max", lambda m, x: m.reduce("finite_max", x, [0], True), [((5, 21), ANY)], FLOATS, True, smooth=False),
    shaped("softmax", [(3, 5, 21)], (3, 5, 21), FLOATS, axes=[-1]),
    shaped("log_softmax", [(3, 5, 21)], (3, 5, 21), FLOATS, axes=[2, 0]),
    Row(
        "check_size",
        lambda m, x: m.op("check_size", [x, m.size(x, 1)], x.shape, x.element, axis=0),
        [((5, 5), ANY)],
        ALL,
        True,
    ),
    shaped("expand", [(5, 1), (3, 5, 21)], (3, 5, 21), ALL, True),
    shaped("unexpand", [(3, 5, 21), (5, 1)], (5, 1)),
    shaped("conform", [(5, 21), (5, 21)], (5, 21), ALL, True),
    shaped("align", [(3,), (2, 3, 4, 5)], (1, 3, 1, 1), ALL, True, axis_name='"C"'),
    shaped("align", [(3, 4), (2, 3, 4)], (1, 3, 4), ALL, True),
    shaped("reshape", [(6, 35)], (3, 7, 10), ALL, True),
    shaped("transpose", [(3, 18, 35)], (35, 3, 18), ALL, True, permutation=[-1, 0, 1]),
    shaped("slice", [(5, 40)], (5, 19), ALL, True, axis=1, start=3, stop=22),
    shaped("slice", [(5, 40)], (5, 7), ALL, True, axis=-1, start=-9, stop=-2),
    shaped("subsample", [(5, 40)], (5, 14), ALL, True, axis=-1, step=3),
    shaped("reverse", [(3, 5, 21)], (3, 5, 21), ALL, True, axes=[-1, 0]),
    shaped("pad", [(5, 21), ()], (6, 26), ALL, True, low=[1, 2], high=[0, 3]),
    shaped("concat", [(5, 3), (5, 18), (5, 1)], (5, 22), ALL, True, axis=1),
    shaped("tril", [(2, 7, 19)], (2, 7, 19), ALL, True, diagonal=1),
    shaped("triu", [(19, 7)], (19, 7), ALL, True, diagonal=-2),
    *(constructed(op) for op in ("zeros", "ones", "eye")),
    constructed("iota", axis=-1),
    *(constructed(op, FLOATS) for op in ("rand", "randn")),
    Row("gather", lambda m, x: m.gather(x, indices(m, 7, 5, 9)), [((7, 3), ANY)], ALL, True),
    Row(
        "gather",
        lambda m, x: m.gather(
            x, indices(m, 6, 3, 21), indices(m, 4, 1, 21, element="i32"), axis=1, batch=1, drops=True
        ),
        [((3, 5, 4), ANY)],
        ALL,
        True,
    ),
    *scattering("scatter", ALL, True),
    *scattering("scatter_add", NUMBERS, False),
    *scattering("scatter_max", NUMBERS, True),
    *scattering("scatter_min", NUMBERS, True),
    *running("cumsum"),
    *running("cumprod", exact=True, span=(-1.5, 1.5)),
    *running("cummax", exact=True),
    *running("cummin", exact=True),
    *running("recurrence", FLOATS, span=UNIT, count=2),
    Row("prod", lambda m, x: m.reduce("prod", x, [2, 0], True), [((3, 21, 4), (-1.5, 1.5))], NUMBERS, True),
    Row("argmax", lambda m, x: m.op("argmax", [x], (5,), "i64", axis=-1), [((5, 21), ANY)], NUMBERS, True),
    Row(
        "argmin",
        lambda m, x: m.op("argmin", [x], (1, 21), "i64", axis=0, keep_dims=True),
        [((5, 21), ANY)],
        NUMBERS,
        True,
    ),
    Row("contract", lambda m, a, b: m.contract("mbk,nkb->bnm", a, b), [((7, 2, 9), ANY), ((21, 9, 2), ANY)], NUMBERS),
    shaped("mm", [A, B], (7, 21)),
    shaped("mv", [A, (9,)], (7,)),
    shaped("bmm", [BATCH_A, BATCH_B], (2, 7, 21)),
    shaped("ger", [(7,), (21,)], (7, 21)),
    shaped("addmm", [(21,), A, B, *SCALARS], (7, 21)),
    shaped("addmv", [(7,), A, (9,), *SCALARS], (7,)),
    shaped("addr", [(7, 21), (7,), (21,), *SCALARS], (7, 21)),
    shaped("addbmm", [(7, 1), BATCH_A, BATCH_B, *SCALARS], (7, 21)),
    shaped("baddbmm", [(2, 1, 21), BATCH_A, BATCH_B, *SCALARS], (2, 7, 21)),
]


def vector(x):
    values = [1, -2, 3] if x.element[0] == "i" else [1.5, -2.0, 3.0]
    return f"dense<{values}> : tensor<3x{x.element}>"


def draw(row, element, rng):
    """Integers include the extremes, 0 and -1, on which nothing may trap."""
    if element == "i1":
        return [rng.random(shape) < 0.5 for shape, _ in row.operands]
    if element[0] == "i":
        limits = np.iinfo(f"int{element[1:]}")
        return [rng.choice([limits.min, limits.max, *range(-7, 8)], shape) for shape, _ in row.operands]
    return [rng.uniform(*span, shape) for shape, span in row.operands]


def in_every_type(row, inputs_for):
    """One program that applies the op in each element type."""
    inputs = [store(x, element) for element in row.elements for x in inputs_for(element)]
    count = len(row.operands)

    def body(m, *all):
        return [y for i in range(0, len(all), count) for y in as_tuple(row.body(m, *all[i : i + count]))]

    return body, inputs


def compare(row, found, expected):
    per_type = len(found) // len(row.elements)
    for number, (a, b) in enumerate(zip(found, expected, strict=True)):
        if row.exact:
            assert_same([a], [b])
        else:
            assert_close([a], [b], 4 * EPSILON.get(row.elements[number // per_type], 0))
