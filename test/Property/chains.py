"""Random chains of products, masks and reductions, and random wide recurrences, held against the interpreter.

    PYTHONPATH=benchmarks:build/python python test/Property/chains.py 0 3000 [chain|recurrence [TARGET]]

Each program claims a tiny cache, so that it is cut into blocks at sizes that the interpreter can run.
"""

import re
import sys
import time

import numpy as np

import pw
from harness import assert_close, assert_same
from program import Program


def pick(rng, options):
    return options[rng.integers(len(options))]


def draw_mask(rng, rows, columns):
    """A function of the mask arguments, and those."""
    shift, width = int(rng.integers(-20, 40)), int(rng.integers(1, 50))
    back = lambda: pw.arange(rows)[:, None] - pw.arange(columns) + shift
    given = (rng.random((rows, columns)) < 0.7) & (np.arange(columns) >= rng.integers(columns))
    return pick(
        rng,
        [
            (lambda _: back() >= 0, np.int64(0)),
            (lambda _: (back() >= 0) & (back() < width), np.int64(0)),
            (lambda _: back() < 0, np.int64(0)),
            (lambda length: pw.arange(columns) < length, np.int64(rng.integers(columns + 1))),
            (lambda keep: keep, given),
        ],
    )


def draw_chain(rng, normal):
    batch = pick(rng, [(), (), (), (3,), (2, 2), (9,)])
    rows = int(rng.integers(17, 60 if batch else 300))
    columns = pick(rng, [64, 80, int(rng.integers(64, 130))])
    inner, outer = (int(rng.integers(4, 8)) for _ in range(2))
    keys = pick(rng, [batch, batch, batch[1:]])
    mask, masking = draw_mask(rng, rows, columns)
    index = rng.integers(columns, size=(*batch, rows, 1))
    distance = lambda: pw.clip(pw.arange(rows)[:, None] - pw.arange(columns), 0, columns - 1)
    scores = [
        lambda s, b: s * 0.5,
        lambda s, b: 3 * pw.tanh(s),
        lambda s, b: s + b,
        lambda s, b: s + b[distance()],
        lambda s, b: s - b[0] * pw.cast(distance(), s.dtype) / 64,
        lambda s, b: s - s.mean(-2, keepdims=True),
    ]
    maskings = [
        lambda s, keep: s,
        lambda s, keep: pw.where(keep, s, -np.inf),
        lambda s, keep: pw.where(keep, s, -np.inf),
        lambda s, keep: pw.where(~keep, -np.inf, s),
        lambda s, keep: s + pw.cast(pw.where(keep, 0.0, -np.inf), s.dtype),
    ]
    weights = [
        lambda s: pw.softmax(s, -1),
        lambda s: pw.softmax(s, -1),
        lambda s: pw.softmax(s, -2),
        lambda s: pw.exp(s) / 8,
        lambda s: pw.sigmoid(s) / (1 + pw.sigmoid(s).sum(-1, keepdims=True)),
        lambda s: pw.tril(pw.sigmoid(s)) / 8,
    ]
    ends = [
        lambda p, v: [p @ v],
        lambda p, v: [p @ v],
        lambda p, v: [p @ v, p.sum(-2), p.max(-1)],
        lambda p, v: [p.mT @ pw.tanh(p @ v)],
        lambda p, v: [pw.take_along_axis(p, index, -1), pw.logsumexp(p, -1), pw.logsumexp(p, -2)],
        lambda p, v: [pw.cumsum(p, -1) @ v / 8],
        lambda p, v: [(lambda y: y - y.mean())(p @ v), p.max(-2)],
    ]
    changes = [pick(rng, scores) for _ in range(rng.integers(3))]
    hide, weigh, end = (pick(rng, options) for options in (maskings, weights, ends))

    def chain(q, k, v, bias, masking):
        s = q @ k.mT
        for change in changes:
            s = change(s, bias)
        return end(weigh(hide(s, mask(masking))), v)

    floats = [
        normal(*batch, rows, inner),
        normal(*keys, columns, inner),
        normal(*keys, columns, outer),
        normal(columns),
    ]
    return chain, floats, [masking]


def draw_recurrence(rng, normal):
    steps, width, depth = int(rng.integers(1, 24)), int(rng.integers(16, 90)), int(rng.integers(4, 9))
    index, reverse = rng.integers(depth, size=steps), bool(rng.integers(2))
    moves = [
        lambda h, x, w, i: pw.tanh(h @ w + x),
        lambda h, x, w, i: h * pw.sigmoid(x) + w[0],
        lambda h, x, w, i: pw.sin(h + x * w[i]),
        lambda h, x, w, i: pw.where(x > 0, h * w[0, 0], x),
        lambda h, x, w, i: pw.softmax(h + x, -1),
        lambda h, x, w, i: h - 0.5 * h.mean(0) + x,
        lambda h, x, w, i: pw.fori_loop(0, 2, lambda k, h: pw.tanh(h + w[k]), h),
        lambda h, x, w, i: pw.cond(i % 2 == 0, pw.sin, lambda h: h * x, h),
        lambda h, x, w, i: h.at[:, i].add(x[:, 0]) / 2,
    ]
    outputs = [lambda h, x: h, lambda h, x: (h * x).sum(), lambda h, x: h.sum(0), lambda h, x: h.max(1)]
    chosen, output = [pick(rng, moves) for _ in range(rng.integers(1, 4))], pick(rng, outputs)
    collects = pick(rng, [lambda h: 0, lambda h: (h * h).mean()])

    def recurrence(start, xs, w, index):
        def step(state, now):
            (h, before, total), (x, i) = state, now
            after = h + before / 4
            for move in chosen:
                after = move(after, x, w, i)
            return (after, h, total + collects(after)), output(after, x)

        (h, _, total), ys = pw.scan(step, (start, start, w[0, 1]), (xs, index), reverse=reverse)
        return [h, total, ys]

    return recurrence, [normal(width, depth), normal(steps, width, depth), normal(depth, depth)], [index]


def build(seed, draw, target="cpu"):
    rng = np.random.default_rng(seed)
    dtype = pick(rng, ["f4", "f8", "f8"])
    body, floats, others = draw(rng, lambda *shape: (rng.normal(size=shape) / 2).astype(dtype))
    wrt = tuple(i for i in range(len(floats)) if i == 0 or rng.random() < 0.7)

    def with_gradients(*arguments):
        value, gradients = pw.value_and_grad(lambda *xs: sum(pw.sin(y).sum() for y in body(*xs)), wrt)(*arguments)
        return [value, *gradients]

    function, is_dynamic = pick(rng, [body, with_gradients, with_gradients]), rng.random() < 0.25
    inputs = [*floats, *map(np.asarray, others)]
    text = pw.jit(function, dynamic=is_dynamic).ir(*inputs)
    # A GPU's blocks are many times as large as its cache.
    cache = pick(rng, [1024, 4096, 16384]) // (1 if target == "cpu" else 32)
    text = text.replace("module {", f"module attributes {{pw.cache_bytes = {cache}}} {{", 1)
    returned = re.search(r"^ +return (.*?) :", text, re.MULTILINE)[1]
    return Program(text, returned.count("%")), inputs


def check(seed, draw, target="cpu"):
    program, inputs = build(seed, draw, target)
    expected = program.run(inputs, "--target", "reference")[0]
    found = program.run(inputs, "--target", target, "--threads", "1")[0]
    # A result that cancels to nothing has only its terms' size to go by.
    floor = lambda results: [np.append(x, x.dtype.type(1)) for x in results]
    assert [x.shape for x in found] == [x.shape for x in expected]
    assert_close(floor(found), floor(expected), 2e-4 if inputs[0].dtype == "f4" else 1e-11)
    if target == "cpu":
        assert_same(program.run(inputs, "--threads", "3")[0], found)


def main(first, last, kind="chain", target="cpu"):
    failures, start = 0, time.time()
    for seed in range(int(first), int(last)):
        try:
            check(seed, {"chain": draw_chain, "recurrence": draw_recurrence}[kind], target)
        except (AssertionError, RuntimeError, pw.Error) as error:
            failures += 1
            print(f"seed {seed}: {' '.join(str(error).split())[:300]}", flush=True)
    print(f"{failures} failures in {time.time() - start:.0f} s")
    return failures > 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
