"""Draws valid programs of every op, element type, broadcast, `?` size and nesting of derivatives and vmap."""

import math
import random
from dataclasses import dataclass

import numpy as np

from harness import runs_here
from loop_steps import LoopSteps
from op_table import ALL, BROADCASTING, TABLE
from program import PREDICATES, list_results, trace
from steps import MoreSteps

SIZES = [1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 17, 24, 33, 64, 70, 130, 300]
# Only plain programs run on a GPU too.
THEMES = ["plain", "indexing", "loops"]
MAX_ELEMENTS = 20_000
CPUS = [cpu for cpu in ("native", "native", "haswell", "x86-64") if runs_here(cpu)]
POINTWISE = [row for row in TABLE if row.operands[0][0] == BROADCASTING[0]]
KINKS = {
    "abs",
    "sign",
    "copysign",
    "floor",
    "ceil",
    "trunc",
    "round",
    "roundeven",
    "frac",
    "fmod",
    "remainder",
    "max",
    "min",
    "clamp",
}
SMOOTH = [row for row in POINTWISE if "f64" in row.elements and row.op not in KINKS | PREDICATES | {"atan2", "hypot"}]


class Generator(MoreSteps, LoopSteps):
    """Every op is smooth or has a kink only where inputs are compared, so that rounding cannot flip a branch."""

    def __init__(self, m, arguments, limit, theme):
        """Tensors stay near `limit` elements."""
        self.random, self.m, self.limit, self.theme = None, m, limit, theme
        self.arguments, self.pool = arguments, list(arguments)

    def recent(self):
        return self.random.choice(self.pool[-3:] if self.random.random() < 0.7 else self.pool)

    def partner(self, a, pool):
        def fits(b):
            pairs = zip(a.shape[::-1], b.shape[::-1], strict=False)
            if not all(x == y or 1 in (x, y) for x, y in pairs):
                return False
            return math.prod(np.broadcast_shapes(a.shape, b.shape)) <= self.limit

        return self.random.choice([b for b in pool if fits(b)] or [a])

    def axis(self, x):
        return self.random.randrange(len(x.shape))

    def unary(self, x):
        name = self.random.choice(["sin", "tanh", "sigmoid", "atan", "erf", "softplus", "neg", "cos", "asinh"])
        return getattr(self.m, name)(x)

    def operands(self, first, pool, count):
        """Each broadcasts with all before it."""
        pair = [first, self.partner(first, pool)]
        return (pair + self.random.choices(pair, k=2))[:count]

    def smooth(self, x):
        """Any smooth op, on operands that are squeezed into its domain."""
        m, row = self.m, self.random.choice(SMOOTH)
        pairs = zip(self.operands(x, self.pool, len(row.operands)), row.operands, strict=True)
        return m.asinh(row.body(m, *(m.lerp(low, high, m.sigmoid(v)) for v, (_, (low, high)) in pairs)))

    def kinked(self, x):
        """The ops with a kink or a jump, on arguments."""
        m, op = self.m, self.random.choice([*sorted(KINKS), "atan2", "hypot"])
        count = len(next(row for row in POINTWISE if row.op == op).operands)
        y = m.pointwise(op, *self.operands(self.random.choice(self.arguments), self.arguments, count))
        return y * m.cos(self.partner(y, [x]))

    def typed(self, x):
        """Exact ops in another element type, on arguments."""
        m, element = self.m, self.random.choice(ALL)
        sources = self.operands(self.random.choice(self.arguments), self.arguments, 2)
        values = [m.cast(m.floor(v) if element == "i1" else v * 5, element) for v in map(m.stop_gradient, sources)]
        for _ in range(self.random.randint(1, 4)):
            row = self.random.choice([row for row in POINTWISE if row.exact and element in row.elements])
            values.append(m.cast(row.body(m, *self.random.choices(values, k=len(row.operands))), element))
        y = values[-1]
        if element != "i1" and y.shape and 0 not in y.shape and self.random.random() < 0.5:
            op = self.random.choice(["reduce_max", "reduce_min", *["sum"] * (element[0] == "i")])
            y = m.reduce(op, y, [self.axis(y)], True)
        y = m.cast(y, x.element)
        y = m.select(m.isnan(y), 0.5, m.atan(y))
        return y * self.partner(y, [x])

    def binary(self, a):
        m, b = self.m, self.partner(a, self.pool)
        forms = [lambda: a + b, lambda: a - 0.5 * b, lambda: a * m.cos(b), lambda: a / (1 + m.sqr(b))]
        return self.random.choice(forms)()

    def select(self, a):
        m, x = self.m, self.partner(a, self.arguments)
        if not any(x is argument for argument in self.arguments):
            return a
        return m.select(x > 0, m.tanh(a) * m.sqrt(x + m.abs(x) * 0.5), 0.5 * a)

    def reduce(self, x):
        axes = [axis for axis in range(len(x.shape)) if self.random.random() < 0.5]
        if 0 in x.shape:
            return self.m.sum(x, axes, self.random.random() < 0.5)
        return self.m.mean(x, axes, self.random.random() < 0.5)

    def expand(self, x):
        axes = [axis for axis in range(len(x.shape)) if self.random.random() < 0.5]
        return self.m.op("expand", [self.m.sum(x / (1 + math.prod(x.shape)) ** 0.5, axes, True), x], x.shape)

    def normalize(self, x):
        m, axes = self.m, self.random.sample(range(len(x.shape)), self.random.randint(1, len(x.shape)))
        if self.random.random() < 0.5:
            axes = [-1]
        if 0 in x.shape:
            return x - m.sum(x, axes, True)
        if self.random.random() < 0.5:
            centred = x - m.mean(x, axes, True)
            return centred * m.rsqrt(m.mean(m.sqr(centred), axes, True) + 1)
        weights = m.exp(x - m.stop_gradient(m.reduce_max(x, axes, True)))
        return x + weights / m.sum(weights, axes, True)

    def transpose(self, x):
        return self.m.transpose(x, self.random.sample(range(len(x.shape)), len(x.shape)))

    def slice(self, x):
        axis = self.axis(x)
        size = x.shape[axis]
        if size > 1 and self.random.random() < 0.6:
            length = self.random.choice([size // 2, size - 1])
            return self.m.slice(x, axis, 0, length) * self.m.tanh(self.m.slice(x, axis, size - length, size))
        start = self.random.randint(0, size // 2)
        return self.m.slice(x, axis, start, self.random.randint(min(start + 1, size), size))

    def concat(self, x):
        axis = self.axis(x)
        rest = lambda v: (len(v.shape), v.shape[:axis], v.shape[axis + 1 :])
        fitting = [v for v in self.pool if rest(v) == rest(x) and math.prod(v.shape) < self.limit // 3]
        others = self.random.choices(fitting, k=self.random.randint(1, 2)) if fitting else []
        return self.m.concat([self.unary(x), *others], axis)

    def reshape(self, x):
        shape, axis = list(x.shape), self.axis(x)
        divisors = [d for d in range(1, shape[axis] + 1) if shape[axis] % d == 0] or [1]
        form, divisor = self.random.randrange(3), self.random.choice(divisors)
        if form == 0 and len(shape) < 5:
            shape[axis : axis + 1] = [shape[axis] // divisor, divisor]
        elif form == 1:
            shape[axis : axis + 2] = [math.prod(shape[axis : axis + 2])]
        else:
            self.random.shuffle(shape)
        y = self.m.reshape(x, shape)
        return self.m.reshape(self.normalize(y), x.shape) + x if self.random.random() < 0.4 else y

    def product(self, x):
        if len(x.shape) not in (2, 3) or math.prod(x.shape) * max(x.shape[-2:]) > 15 * self.limit:
            return x
        m, swap = self.m, [1, 0] if len(x.shape) == 2 else [0, 2, 1]
        a, b = self.random.sample([m.transpose(m.sin(x), swap), x], 2)
        if math.prod(a.shape[:-1]) * b.shape[-1] > self.limit:
            a, b = b, a
        return m.mm(a, b) / (1 + a.shape[-1])

    def compound_product(self, x):
        m = self.m
        if len(x.shape) not in (2, 3) or math.prod(x.shape[:-1]) * x.shape[-2] > self.limit:
            return x
        rows, scales = x.shape[-2], [m.constant(0.5, x.element), m.constant(1 / (1 + x.shape[-1]), x.element)]
        column, row = m.tanh(m.sum(x, [-1], True)), m.tanh(m.sum(x, range(len(x.shape) - 1)))
        turned = m.transpose(m.cos(x), [*range(len(x.shape) - 2), len(x.shape) - 1, len(x.shape) - 2])
        if len(x.shape) == 3 and self.random.random() < 0.5:
            return m.op("baddbmm", [column, x, turned, *scales], (x.shape[0], rows, rows))
        if len(x.shape) == 3:
            return m.op("addbmm", [m.sum(column, [0]), x, turned, *scales], (rows, rows))
        flat = m.sum(column, [1])
        return m.op(
            *self.random.choice(
                [
                    ("addmm", [column, x, turned, *scales], (rows, rows)),
                    ("addmv", [flat, x, row, *scales], (rows,)),
                    ("mv", [x, row * scales[1]], (rows,)),
                    ("addr", [x, flat, row, *scales], x.shape),
                    ("ger", [flat, row], x.shape),
                ]
            )
        )

    def like(self, x):
        m, axis = self.m, self.axis(x)
        others = [i for i in range(len(x.shape)) if i != axis]
        kept = [size if i == axis else 1 for i, size in enumerate(x.shape)]
        along = m.op("align", [m.tanh(m.sum(x / (1 + math.prod(x.shape)), others)), x], kept, axis=axis)
        return m.op(
            "unexpand", [m.op("conform", [x * along / (1 + math.prod(x.shape)) ** 0.5, x], x.shape), along], kept
        )

    def construct(self, x):
        m, form = self.m, self.random.randrange(8)
        if len(x.shape) > 1 and form < 2:
            return m.op(["tril", "triu"][form], [x], x.shape, diagonal=self.random.randint(-2, 2))
        if len(x.shape) > 1 and form == 2:
            return x + m.op("eye", [], x.shape[-2:], x.element)
        if form == 3:
            return x + m.op(self.random.choice(["zeros", "ones"]), [], x.shape, x.element)
        if form == 4:
            return x + m.sin(m.cast(m.op("randperm", [m.constant(7, "i64")], x.shape[-1:], "i64"), x.element))
        if form == 5:
            return x * m.op(self.random.choice(["rand", "randn"]), [m.constant(7, "i64")], x.shape, x.element)
        return x + m.sin(m.op("iota", [], x.shape, x.element, axis=self.axis(x)))

    def sized(self, x):
        """The ops that take a size as a value."""
        m, axis = self.m, self.axis(x)
        length = (x.shape[axis] + 1) // 2
        bounds = [m.index(self.random.randint(0, x.shape[axis] - length)), m.index(length)]
        part = m.op(
            "dynamic_slice", [x, *bounds], (*x.shape[:axis], length, *x.shape[axis + 1 :]), x.element, axis=axis
        )
        return part * m.cos(m.op("from_size", [m.size(x, axis)], (), x.element))

    def generate_smooth(self, steps):
        """For a function whose arguments are computed values."""
        anywhere = [self.unary, self.smooth, self.binary, self.binary, self.reduce]
        ranked = [self.normalize, self.transpose, self.slice, self.concat, self.softmax, self.stride, self.contract]
        return self.take_steps(steps, anywhere, ranked)[0]

    def generate(self, steps):
        anywhere = [self.unary, self.smooth, self.smooth, self.kinked, self.typed, *[self.binary] * 4]
        anywhere += [self.select, self.reduce, self.reduce, self.expand]
        ranked = [self.normalize, self.transpose, self.slice, self.concat, self.reshape, self.product]
        ranked += [self.compound_product, self.like, self.construct, self.sized]
        ranked += [self.softmax, self.stride, self.contract, self.find_extreme, self.map, self.jacobian]
        indexing = [self.gather, self.scatter, self.run_along]
        loops = [self.scan, self.scan, self.scan, self.repeat, self.repeat_while, self.branch, self.branch]
        themed = {"plain": [], "indexing": indexing, "loops": loops}[self.theme]
        ranked += {"plain": [], "indexing": indexing * 4, "loops": [*loops, *indexing, self.respell]}[self.theme]
        return self.take_steps(steps, anywhere, ranked, themed)

    def take_steps(self, steps, anywhere, ranked, themed=()):
        """The steps of `ranked` need an axis. One step is surely of `themed`, and is returned."""
        results = []
        for seed in steps:
            self.random = random.Random(seed)
            step, is_returned, x = self.random.choice(anywhere + ranked), self.flip(0.15), self.recent()
            if themed and seed == min(steps):
                step, is_returned, x = self.random.choice(themed), True, x if x.shape else self.arguments[0]
            self.pool.append(step(x) if x.shape or step in anywhere else self.unary(x))
            results += [self.pool[-1]] * is_returned
        return [self.pool[-1], *results[:3]]


def differentiated(body, mode):
    def seeds(m, like):
        return [m.cos(m.stop_gradient(x)) for x in like]

    def wrapped(m, *arguments):
        wrt = range(len(arguments))
        if mode == "vmap":
            first = arguments[0]
            over = [i for i, x in enumerate(arguments) if x.ndim == first.ndim and x.shape[:1] == first.shape[:1]]
            return m.vmap(body, arguments, over) if first.ndim else body(m, *arguments)
        if mode == "grad":
            return m.grad(
                lambda m, *all: sum(m.sum(m.sin(y)) / (1 + math.prod(y.shape)) ** 0.75 for y in body(m, *all)),
                arguments,
                wrt,
            )
        if mode == "jvp":
            return m.jvp(body, arguments, seeds(m, arguments), wrt)
        return m.vjp(body, arguments, seeds(m, body(m, *arguments)), wrt)

    return wrapped


@dataclass(frozen=True)
class Case:
    """Everything else follows from the seed, so any field can shrink on its own."""

    seed: int
    shape: tuple
    steps: tuple
    modes: tuple
    # The chance that a size is written as `?`.
    hidden: float
    in_place: bool
    theme: str

    @staticmethod
    def draw(seed, sizes=SIZES, themes=THEMES, least_order=0):
        choose, shape = random.Random(seed), [MAX_ELEMENTS + 1]
        while math.prod(shape) > MAX_ELEMENTS:
            shape = [0 if choose.random() < 0.01 else choose.choice(sizes) for _ in range(choose.randint(1, 4))]
        depth = max(choose.choices([0, 1, 2, 3], [8, 16, 4, 1])[0], least_order)
        steps = [choose.getrandbits(32) for _ in range(choose.randint(2, [14, 12, 7, 3][depth]))]
        modes = choose.choices(["vjp", "jvp", "grad"], [3, 2, 1], k=depth)
        if choose.random() < 0.15:
            modes.insert(choose.randint(0, depth), "vmap")
        hidden, in_place, theme = choose.choice([0, 0, 0.5, 1]), choose.random() < 0.6, choose.choice(themes)
        return Case(seed, tuple(shape), tuple(steps), tuple(modes), hidden, in_place, theme)

    def build(self):
        """The program, its inputs, and flags for the compiler."""
        choose, rng = random.Random(self.seed + 0.5), np.random.default_rng(self.seed)
        dtype, cpu, general = choose.choice(["f4", "f8"]), choose.choice(CPUS), choose.random() < 0.5
        full = self.shape
        shapes = [full] + [
            [1 if choose.random() < 0.3 else size for size in full[choose.randint(0, len(full) // 2) :]]
            for _ in range(2)
        ]
        inputs = [np.asarray(rng.uniform(0.2, 2, shape) * rng.choice([-1, 1], shape), dtype) for shape in shapes]
        limit = MAX_ELEMENTS // max(full[0], 1) if "vmap" in self.modes else MAX_ELEMENTS
        body = lambda m, *arguments: Generator(m, arguments, limit, self.theme).generate(self.steps)
        for mode in self.modes:
            body = differentiated(body, mode)
        results = list_results(body, inputs)
        hosts = {}
        for argument, x in enumerate(inputs):
            free = [i for i, result in enumerate(results) if result.shape == x.shape and i not in hosts.values()]
            if free and self.in_place and choose.random() < 0.6:
                hosts[argument] = choose.choice(free)
        program = trace(body, inputs, lambda shape, axis: choose.random() < self.hidden, hosts)
        return program, inputs, ["--cpu", cpu] + ["--no-specialize"] * general
