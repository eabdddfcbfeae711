"""The steps of random programs that index, run along an axis, or apply a function to parts of a tensor."""

import math
import string

import numpy as np

SCATTERS = ("scatter", "scatter_add", "scatter_max", "scatter_min")


def resized(shape, axis, size):
    return (*shape[:axis], size, *shape[axis + 1 :])


class MoreSteps:
    """A part of generator.Generator. As there, an op that compares elements gets arguments, which no rounding moves."""

    def flip(self, chance=0.5):
        return self.random.random() < chance

    def beside(self, y, x):
        """Brings a value that comes from the arguments alone into the flow."""
        return y * self.m.cos(self.partner(y, [x]))

    def index(self, size, shape, reach):
        """Indices into `size` elements, up to `reach` past either end."""
        m, element, count = self.m, self.random.choice(["i32", "i64"]), math.prod(shape)
        low, high = self.random.choice([(0, size + reach), (-size - reach, size + reach), (size - 1, size), (-1, 1)])
        source, form = self.random.choice(self.arguments), self.random.randrange(4)
        if form == 0 and 0 < count <= math.prod(source.shape):
            # From the data.
            flat = m.slice(m.reshape(m.stop_gradient(source), [math.prod(source.shape)]), 0, 0, count)
            return m.remainder(m.cast(m.reshape(flat, shape) * 1000, element), high - low) + low
        if form == 1 and count:
            # Sorted, and computed from the position.
            places = m.reshape(m.op("iota", [], [count], element, axis=0), shape)
            return m.div(places * (high - low), count) + low
        values = np.random.default_rng(self.random.getrandbits(32)).integers(low, high, count)
        return m.constant((np.sort(values) if form == 2 else values).reshape(shape), element)

    def pick(self, x):
        """Indices for x, and the op's attributes."""
        axis = self.axis(x)
        count, batch = (
            min(self.random.choice([1, 1, 1, 2, 3]), x.ndim - axis),
            self.random.randint(0, axis) * self.flip(),
        )
        room = max(self.limit // max(math.prod(x.shape[:axis] + x.shape[axis + count :]), 1), 1)
        own = []
        for _ in range(min(self.random.choice([0, 1, 1, 1, 2]), 5 - x.ndim + count)):
            own.append(min(self.random.choice([0] * self.flip(0.1) + [1, 3, 17, 70, 300, 5000]), room))
            room = room // max(own[-1], 1)
        drops, joint = self.flip(0.3), [*x.shape[:batch], *own]
        shapes = [joint] + [[1 if self.flip(0.3) else size for size in joint] for _ in range(count - 1)]
        if self.flip(0.2):
            shapes = [[1] * batch + shape[batch:] for shape in shapes]
        indices = [self.index(size, shape, 3 * drops) for size, shape in zip(x.shape[axis:], shapes, strict=False)]
        return indices, {"axis": axis - x.ndim * self.flip(0.2), "batch": batch, "drops": drops}

    def gather(self, x):
        if 0 in x.shape:
            return x
        m, (indices, options) = self.m, self.pick(x)
        y = m.gather(x, *indices, **options)
        return y * m.gather(self.unary(x), *indices, **options) if self.flip(0.3) else y

    def scatter(self, x):
        m, op = self.m, self.random.choice([*SCATTERS, "scatter_add"])
        compares = op in ("scatter_max", "scatter_min")
        target = self.random.choice(self.arguments) if compares else x
        if 0 in target.shape or not target.ndim:
            return x
        indices, options = self.pick(target)
        shape = m.gather(target, *indices, **options).shape
        # Elements from elsewhere in the tensor, so that writes to one place differ.
        size = math.prod(target.shape)
        updates = m.gather(m.reshape(target, [size]), self.index(size, shape, 0))
        if compares:
            return self.beside(m.scatter(op, target, updates, *indices, **options), x)
        if op == "scatter_add" and self.flip():
            target = m.op("zeros", [], x.shape, x.element)
        updates = m.sin(updates) / (1 + math.prod(shape) / size)
        return m.scatter(op, target, updates, *indices, **options)

    def run_along(self, x):
        m, op = self.m, self.random.choice(["cumsum", "cumsum", "cumprod", "prod", "recurrence", "cummax", "cummin"])
        y = self.random.choice(self.arguments) if op in ("cummax", "cummin") else x
        if not y.ndim:
            return x
        axis = self.axis(y)
        run = lambda *operands: m.op(op, operands, y.shape, axis=axis - y.ndim * self.flip(), reverse=self.flip())
        if op in ("cummax", "cummin"):
            return self.beside(run(y), x)
        if op == "cumsum":
            return run(x) / (1 + x.shape[axis]) ** 0.5
        if op == "recurrence":
            return run(0.9 * m.cos(x), x)
        axes = [axis] if op == "cumprod" else [other for other in range(x.ndim) if other == axis or self.flip(0.3)]
        factors = 1 + m.tanh(x) / (1 + math.prod(x.shape[other] for other in axes))
        if self.flip():
            # Some factors are 0.
            factors = factors * m.cast(m.ne(m.remainder(m.op("iota", [], x.shape, "i32", axis=axis), 7), 5), x.element)
        return run(factors) if op == "cumprod" else m.reduce(op, factors, axes, self.flip())

    def find_extreme(self, x):
        m, y = self.m, self.random.choice(self.arguments)
        if not y.ndim or 0 in y.shape:
            return x
        axis, y = self.axis(y), m.floor(y) if self.flip() else y
        found = m.op(
            self.random.choice(["argmax", "argmin"]), [y], resized(y.shape, axis, 1), "i64", axis=axis, keep_dims=True
        )
        return self.beside(m.sin(m.cast(found, x.element)) + m.reduce("finite_max", y, [axis], True), x)

    def softmax(self, x):
        m, op = self.m, self.random.choice(["softmax", "log_softmax", "logsumexp"])
        axes = [-1] if self.flip() else self.random.sample(range(x.ndim), self.random.randint(1, x.ndim))
        if 0 in x.shape:
            return x
        if op != "log_softmax" and self.flip(0.3):
            # The first of each row stays.
            x = m.select(m.eq(m.remainder(m.op("iota", [], x.shape, "i32", axis=axes[0]), 3), 1), -math.inf, x)
        return m.reduce(op, x, axes, self.flip()) if op == "logsumexp" else m.op(op, [x], x.shape, axes=axes)

    def stride(self, x):
        m, axis, form = self.m, self.axis(x), self.random.randrange(4)
        if form == 0:
            axes = [other - x.ndim * self.flip() for other in range(x.ndim) if other == axis or self.flip(0.3)]
            return x + m.tanh(m.op("reverse", [x], x.shape, axes=axes))
        if form == 1:
            step = self.random.choice([1, 2, 2, 3, 7])
            return m.op("subsample", [x], resized(x.shape, axis, -(-x.shape[axis] // step)), axis=axis, step=step)
        if form == 2:
            return m.op("check_size", [x, m.size(self.unary(x), axis)], x.shape, x.element, axis=axis)
        low, high = (
            [self.random.choice([0, 0, 1, 3]) * (size > 2 or i == axis) for i, size in enumerate(x.shape)]
            for _ in range(2)
        )
        shape = [sum(sizes) for sizes in zip(low, x.shape, high, strict=True)]
        value = m.tanh(m.sum(x) / (1 + math.prod(x.shape))) if self.flip() else m.constant(0, x.element)
        return m.op("pad", [x, value], shape, low=low, high=high) if math.prod(shape) <= 2 * self.limit else x

    def contract(self, x):
        """Each axis of x is a batch, is summed, or becomes a row and a column."""
        m, left, right, result = self.m, string.ascii_lowercase[: x.ndim], "", []
        size = work = math.prod(x.shape)
        for letter, length in zip(left, x.shape, strict=True):
            role = self.random.choice(["batch", "summed", "summed", "outer", "outer"])
            if role == "outer" and (size * length > self.limit or work * length > 15 * self.limit or x.ndim > 3):
                role = "summed"
            right += letter.upper() if role == "outer" else letter
            result += {"batch": [letter], "summed": [], "outer": [letter, letter.upper()]}[role]
            size, work = (size * length, work * length) if role == "outer" else (size, work)
            size //= max(length, 1) if role == "summed" else 1
        order = self.random.sample(range(x.ndim), x.ndim)
        self.random.shuffle(result)
        subscripts = f"{left},{''.join(right[axis] for axis in order)}->{''.join(result)}"
        terms = math.prod(length for letter, length in zip(left, x.shape, strict=True) if letter not in result)
        return m.contract(subscripts, x, m.transpose(m.sin(x), order)) / (1 + terms)

    def make_function(self, limit):
        """A few smooth steps."""
        seeds = [self.random.getrandbits(32) for _ in range(self.random.randint(1, 3))]
        return lambda m, *arguments: type(self)(m, arguments, limit, "plain").generate_smooth(seeds)

    def map(self, x):
        if x.ndim > 3:
            return x
        other = self.partner(x, self.pool)
        is_mapped = other.ndim == x.ndim and other.shape[0] == x.shape[0]
        function = self.make_function(self.limit // max(x.shape[0], 1))
        if not is_mapped and other.ndim >= x.ndim:
            return self.m.vmap(function, [x], [0])[0]
        return self.m.vmap(function, [x, other], [0, 1][: 1 + is_mapped])[0]

    def jacobian(self, x):
        """Of a small function, for each of some rows."""
        m, op, size = self.m, self.random.choice(["jacrev", "jacfwd"]), math.prod(x.shape)
        length = min(self.random.randint(1, 4), size)
        count = min(size // max(length, 1), self.limit // 200)
        rows = m.reshape(m.slice(m.reshape(x, [size]), 0, 0, count * length), [count, length])
        function = self.make_function(16)
        return m.asinh(m.vmap(lambda m, row: m.jacobian(op, function, [row], [0]), [rows], [0])[0])
