"""The steps of random programs that loop or branch."""

import math

import numpy as np

from steps import resized

MAX_DEPTH = 3


class LoopSteps:
    """A part of generator.Generator. Only integers decide a branch or end a loop, so no rounding changes the path."""

    # Within a body: how many are around it, and the integer that counts its steps.
    depth, counter = 0, None

    def draw_number(self):
        """From 0 to 5. Under vmap, it differs from one example to the next."""
        m, source = self.m, self.random.choice(self.arguments)
        if self.counter is not None:
            return m.remainder(self.counter, 6)
        if 0 in source.shape or self.flip(0.15):
            return m.constant(self.random.randrange(6), "i32")
        return m.remainder(m.cast(m.reduce_max(m.stop_gradient(source)) * 1000, "i32"), 6)

    def fit(self, y, like):
        """Something of y that broadcasts to the shape of `like`."""
        if y.ndim <= like.ndim and all(a in (1, b) for a, b in zip(y.shape[::-1], like.shape[::-1], strict=False)):
            return y
        return self.m.sum(y) / (1 + math.prod(y.shape))

    def enter(self, m, seed, counter, values, limit):
        """The generator of a body, after a few steps."""
        inner = type(self)(m, values, max(limit, *(math.prod(x.shape) for x in values), 1), "plain")
        inner.depth, inner.counter = self.depth + 1, counter
        rng = np.random.default_rng(seed)
        anywhere = [inner.unary, inner.smooth, *[inner.binary] * 5, inner.reduce]
        anywhere += [inner.scan, inner.repeat, inner.repeat_while] * (inner.depth < MAX_DEPTH - 1 and seed % 3 == 0)
        anywhere += [inner.branch] * 4 * (inner.depth < MAX_DEPTH and seed % 5 < 2)
        ranked = [inner.normalize, inner.contract, inner.read_at_counter, inner.read_at_counter] * (seed % 2)
        ranked += [inner.respell, inner.respell, inner.read_item] * (seed % 7 < 4)
        ranked += [inner.slice, inner.transpose, inner.stride, inner.softmax] * (seed % 4 == 1)
        inner.take_steps(rng.integers(2**32, size=rng.integers(1, 5)).tolist(), anywhere, ranked)
        return inner

    def read_at_counter(self, x):
        return self.m.gather(x, self.m.remainder(self.counter, x.shape[0])) if x.shape[0] else x

    def read_item(self, x):
        """One element, which is the same at each step."""
        for axis, size in enumerate(x.shape):
            start = self.random.randrange(size) if size else 0
            x = self.m.slice(x, axis, start, min(start + 1, size))
        return self.m.sum(x)

    def cut(self, x, axis, start, from_end):
        """`x[start : n - from_end]`, where n is a value if the size is `?`."""
        m, shape = self.m, resized(x.shape, axis, x.shape[axis] - start - from_end)
        length = m.size_arithmetic("subi", m.size(x, axis), m.index(start + from_end))
        return m.op("dynamic_slice", [x, m.index(start), length], shape, x.element, axis=axis)

    def respell(self, x):
        """A tensor of the same shape, one of whose sizes is reached by a roll, a pad, a tile or an update."""
        if not x.ndim or 0 in x.shape:
            return x
        m, axis, form = self.m, self.axis(x), self.random.randrange(4)
        size = x.shape[axis]
        if form == 0:
            shift = self.random.randint(0, min(size, 3))
            return m.concat([self.cut(x, axis, shift, 0), m.slice(x, axis, 0, shift)], axis)
        if form == 1:
            high = [int(other == axis) for other in range(x.ndim)]
            return m.op(
                "pad", [self.cut(x, axis, 1, 0), m.constant(0, x.element)], x.shape, low=[0] * x.ndim, high=high
            )
        if form == 2:
            twice, length = m.concat([x, x], axis), m.size(x, axis)
            rest = m.size_arithmetic("subi", m.size(twice, axis), length)
            return m.op("dynamic_slice", [twice, length, rest], x.shape, x.element, axis=axis)
        return self.update_window(x, axis, lambda part: 0.5 * m.sin(part))

    def update_window(self, x, axis, change):
        size = x.shape[axis]
        start = self.random.choice([0, size // 2, size - 1])
        stop = min(start + self.random.choice([1, 1, 2]), size)
        parts = [
            self.m.slice(x, axis, 0, start),
            change(self.m.slice(x, axis, start, stop)),
            self.cut(x, axis, stop, 0),
        ]
        return self.m.concat(parts, axis)

    def update_row(self, table, y):
        m, at = self.m, self.m.remainder(self.counter, table.shape[0])
        row = m.gather(table, m.remainder(self.counter + self.random.randrange(2), table.shape[0]))
        update = row if self.flip(0.2) else (0.5 * row + 0.2 * m.tanh(self.fit(y, row))) / 8
        op = "scatter" if update is row else self.random.choice(["scatter", "scatter", "scatter_add"])
        return (
            m.scatter(op, table, update, at + self.flip(0.5) * 2, drops=True)
            if self.flip(0.2)
            else m.scatter(op, table, update, at)
        )

    def update_table(self, table, y):
        """Changes a few items."""
        m, axis, form = self.m, self.axis(table), self.random.randrange(4)
        if form == 0 and axis:
            table = self.update_window(table, axis, lambda part: self.update_row(part, y))
        elif form == 1:
            table = self.update_window(table, axis, lambda part: 0.5 * part + 0.2 * m.tanh(self.fit(y, part)))
        elif form == 2:
            table = self.update_window(table, axis, lambda part: m.slice(table, axis, 0, part.shape[axis]))
        else:
            table = self.update_row(table, y)
        return self.update_table(table, y) if self.flip(0.3) else table

    def advance(self, carries):
        """The next carries. Each forgets its past, so that a long loop does not magnify rounding."""
        m, following = self.m, []
        for carry in carries:
            y, form = self.pool[-1] if not following else self.recent(), self.random.randrange(10)
            alike = [x for x in self.arguments if x.shape == carry.shape]
            if form == 0:
                following.append(self.random.choice(alike))
            elif form < 4 and carry.ndim and 0 not in carry.shape:
                following.append(self.update_table(carry, y))
            elif form == 4:
                following.append(self.respell(self.random.choice(alike)))
            else:
                following.append(0.5 * carry + 0.2 * m.tanh(self.fit(y, carry)))
        return following

    def draw_carries(self, like):
        """Wide and tiny ones."""
        m = self.m
        scalar = lambda: m.tanh(m.sum(like) / (1 + math.prod(like.shape)))
        forms = [lambda: like, lambda: m.cos(like), lambda: m.op("ones", [], like.shape, like.element), scalar]
        forms.append(lambda: self.respell(like))
        return [self.random.choice(forms)() for _ in range(self.random.choice([1, 1, 2, 3]))]

    def loop_over(self, carries, inputs, steps, count):
        m, seed, carried = self.m, self.random.getrandbits(32), len(carries)
        limit, outputs = self.limit // max(count, 1), self.random.choice([0, 1, 1, 2])
        shared = [x for x in self.random.choices(self.pool, k=self.random.randrange(3)) if math.prod(x.shape) <= limit]

        def body(m, counter, *values):
            inner = self.enter(m, seed, counter, values, limit)
            following = inner.advance(values[:carried])
            return [counter + 1, *following, *inner.random.choices(following * 3 + inner.pool, k=outputs)]

        options = {"reverse": self.flip(0.3), "whole_tape": self.flip(0.1)}
        _, *results = m.scan(body, [self.draw_number(), *carries], inputs, shared, steps, count, **options)
        results = [x for x in results if x.ndim < 6]
        self.pool += results[:-1]
        return results[-1] + self.fit(results[0], results[-1])

    def scan(self, x):
        if not x.ndim:
            return self.repeat(x)
        others = [y for y in self.pool if y.shape[:1] == x.shape[:1]]
        inputs = [x, *self.random.choices(others, k=self.flip(0.4))]
        like = self.m.sum(x, [0]) / (1 + x.shape[0])
        return self.loop_over(self.draw_carries(like), inputs, None, x.shape[0])

    def repeat(self, x):
        """With no inputs. The number of steps is a constant or a size."""
        most = self.limit // max(math.prod(x.shape), 1)
        count = min(self.random.choice([0, 1, 2, 3, 7, 40]), max(most, 2))
        steps = self.m.index(count)
        if x.ndim and x.shape[-1] <= most and self.flip():
            count, steps = x.shape[-1], self.m.size(x, x.ndim - 1)
        return self.loop_over(self.draw_carries(x), [], steps, count)

    def repeat_while(self, x):
        m, seed, carries = self.m, self.random.getrandbits(32), self.draw_carries(x)
        values, start, bound = [*carries, self.recent()], self.draw_number(), self.random.choice([None, 4, 9, 9, 10**7])

        def body(m, _, counter, *values):
            inner = self.enter(m, seed, counter, values, self.limit // 4)
            return [counter < 3, counter + 1, *inner.advance(values[: len(carries)])]

        # Reverse mode passes only through a loop with a bound.
        values = values if bound is not None else [m.stop_gradient(value) for value in values]
        steps = None if bound is None else m.index(bound)
        _, _, *lasts = m.repeat_while(body, [start < 4, start, *values[:-1]], values[-1:], steps)
        self.pool += lasts[1:]
        return lasts[0] + m.sin(x)

    def branch(self, x):
        m, number, carries = self.m, self.draw_number(), self.draw_carries(x)

        def draw_body():
            seed, is_idle = self.random.getrandbits(32), self.flip(0.2)
            own = lambda values: values[: len(carries)]
            return lambda m, counter, *values: (
                own(values) if is_idle else self.enter(m, seed, counter, values, self.limit).advance(own(values))
            )

        results = m.cond(m.eq(m.remainder(number, 2), 0), draw_body(), draw_body(), [number, *carries, self.recent()])
        self.pool += results[1:]
        return results[0]
