"""Seeded programs of every kind of op, shape and derivative, compiled against interpreted.

PW_RANDOM_PROGRAMS=START:STOP runs other seeds.
"""

import math
import os
import random

import numpy as np
import pytest

from harness import GPU, assert_close, assert_same, interpret, run, runs_here
from program import trace

SEEDS = range(*map(int, os.environ.get("PW_RANDOM_PROGRAMS", "0:300").split(":")))
SIZES = [1, 2, 3, 4, 5, 6, 8, 10, 12, 16, 17, 24, 33, 64, 70, 130, 300]
MAX_ELEMENTS = 20_000
CPUS = [cpu for cpu in ("native", "native", "haswell", "x86-64") if runs_here(cpu)]


class Generator:
    """Every op is smooth or has a kink only where inputs are compared, so that rounding cannot flip a branch."""

    def __init__(self, seed, m, arguments):
        self.random, self.m = random.Random(seed), m
        self.arguments, self.pool = arguments, list(arguments)

    def recent(self):
        return self.random.choice(self.pool[-3:] if self.random.random() < 0.7 else self.pool)

    def partner(self, a, pool):
        def fits(b):
            pairs = zip(a.shape[::-1], b.shape[::-1], strict=False)
            if not all(x == y or 1 in (x, y) for x, y in pairs):
                return False
            return math.prod(np.broadcast_shapes(a.shape, b.shape)) <= MAX_ELEMENTS

        return self.random.choice([b for b in pool if fits(b)] or [a])

    def axis(self, x):
        return self.random.randrange(len(x.shape))

    def unary(self, x):
        name = self.random.choice(["sin", "tanh", "sigmoid", "atan", "erf", "softplus", "neg", "cos", "asinh"])
        return getattr(self.m, name)(x)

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
        fitting = [v for v in self.pool if rest(v) == rest(x) and math.prod(v.shape) < MAX_ELEMENTS // 3]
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
        if len(x.shape) not in (2, 3) or math.prod(x.shape) * max(x.shape[-2:]) > 15 * MAX_ELEMENTS:
            return x
        m, swap = self.m, [1, 0] if len(x.shape) == 2 else [0, 2, 1]
        a, b = self.random.sample([m.transpose(m.sin(x), swap), x], 2)
        if math.prod(a.shape[:-1]) * b.shape[-1] > MAX_ELEMENTS:
            a, b = b, a
        return m.mm(a, b) / (1 + a.shape[-1])

    def construct(self, x):
        m = self.m
        if len(x.shape) > 1 and self.random.random() < 0.4:
            return m.op("tril", [x], x.shape, diagonal=self.random.randint(-2, 2))
        if self.random.random() < 0.5:
            return x * m.op("rand", [m.constant(7, "i64")], x.shape, x.element)
        return x + m.sin(m.op("iota", [], x.shape, x.element, axis=self.axis(x)))

    def generate(self):
        anywhere = [self.unary] * 2 + [self.binary] * 5 + [self.select, self.reduce, self.reduce, self.expand]
        ranked = [self.normalize, self.transpose, self.slice, self.concat, self.reshape, self.product, self.construct]
        for _ in range(self.random.randint(2, 14)):
            x = self.recent()
            self.pool.append(self.random.choice(anywhere + ranked * bool(x.shape))(x))
        return [self.pool[-1], *self.random.choices(self.pool, k=self.random.randint(0, 2))]


def differentiated(body, mode):
    def seeds(m, like):
        return [m.cos(m.stop_gradient(x)) for x in like]

    def wrapped(m, *arguments):
        wrt = range(len(arguments))
        if mode == "jvp":
            return m.jvp(body, arguments, seeds(m, arguments), wrt)
        return m.vjp(body, arguments, seeds(m, body(m, *arguments)), wrt)

    return wrapped


def make_case(seed):
    choose, rng = random.Random(seed), np.random.default_rng(seed)
    full = [MAX_ELEMENTS + 1]
    while math.prod(full) > MAX_ELEMENTS:
        full = [0 if choose.random() < 0.01 else choose.choice(SIZES) for _ in range(choose.randint(1, 4))]
    shapes = [full] + [
        [1 if choose.random() < 0.3 else size for size in full[choose.randint(0, len(full) // 2) :]] for _ in range(2)
    ]
    dtype = choose.choice(["f4", "f8"])
    inputs = [np.asarray(rng.uniform(0.2, 2, shape) * rng.choice([-1, 1], shape), dtype) for shape in shapes]
    body = lambda m, *arguments: Generator(seed, m, arguments).generate()
    for _ in range(choose.choice([0, 1, 1, 1, 2])):
        body = differentiated(body, choose.choice(["vjp", "vjp", "jvp"]))
    return body, inputs, choose


@pytest.mark.parametrize("seed", SEEDS)
def test_compiled_matches_interpreted(seed):
    body, inputs, choose = make_case(seed)
    expected = interpret(body, inputs)
    hosts = {}
    for argument, x in enumerate(inputs):
        free = [i for i, result in enumerate(expected) if result.shape == x.shape and i not in hosts.values()]
        if free and choose.random() < 0.4:
            hosts[argument] = choose.choice(free)
    hidden = choose.choice([0, 0, 0.5, 1])
    program = trace(body, inputs, lambda shape, axis: choose.random() < hidden, hosts)
    print(program.text, [x.shape for x in inputs])
    flags = ["--cpu", choose.choice(CPUS), *["--no-specialize"] * (choose.random() < 0.5)]
    # A result that cancels to nothing has only its terms' size to go by.
    tolerance = 2e-3 if inputs[0].dtype == "f4" else 1e-10
    floor = lambda results: [np.append(x, x.dtype.type(1)) for x in results]
    for found, _ in (program.run(inputs, *flags), program.run(inputs, *flags[2:], "--target", GPU)):
        assert [x.shape for x in found] == [x.shape for x in expected]
        assert_close(floor(found), floor(expected), tolerance)


@pytest.mark.parametrize("seed", range(12))
def test_threads_do_not_change_a_bit(seed):
    rng = np.random.default_rng(seed)
    shape = [(700, 257), (40_000, 3), (5, 30_000), (9, 40, 300)][seed % 4]
    inputs = [rng.standard_normal(size).astype("f4") for size in (shape, shape[-1:], (*shape[:-1], 1))]

    def body(m, x, column, row):
        y = m.tanh(x * column + row)
        return [y - m.mean(y, [seed % len(shape)], True), m.sum(m.sqr(y))]

    results = [run(differentiated(body, "vjp"), inputs, "--threads", threads) for threads in ("1", "2", "7")]
    assert_same(results[1], results[0])
    assert_same(results[2], results[0])
