"""Draws small NumPy programs with views, updates in place and arguments that overlap, and holds pw.jit against NumPy.

python test/Python/updates.py FIRST_SEED COUNT
"""

import itertools
import linecache
import random
import re
import sys

import numpy as np

import pw

# In each, `a` and `b` are arrays, `k` is a key for `a`, and `c` is a small integer.
VIEWS = """a[k]; a[k]; a[k]; a.T; a.reshape(-1); a.ravel(); a.ravel('F'); a.ravel('K'); a.ravel('A'); a.reshape(-1, 2)
a.reshape(2, -1, order='F'); a.reshape(-1, order='A'); a.reshape(a.shape[::-1]); np.flip(a); a[..., None]; a; a[n]
a.swapaxes(0, -1); np.squeeze(a); np.moveaxis(a, 0, -1); np.array_split(a, 2)[1]; np.atleast_2d(a); np.rot90(a); a.real
a.diagonal(); np.broadcast_to(a, (2, *a.shape)); a.astype(a.dtype, copy=False); a[(0,) * a.ndim + (...,)]"""
COPIES = """a * c; a + b; a - a.T; -a; a.copy(); a.copy('K'); np.copy(a); a.flatten(); a.flatten('K'); a.astype('f4')
a.astype('i4', order='F'); a[[1, 0]]; a[:, [1, 0]]; a[..., [0, 0, 1]]; np.where(a > 3, a, b); a[:].sum(0)
np.cumsum(a, 0); np.concatenate([a, a]); np.stack([a, b], -1); np.roll(a, 1, 0); np.zeros_like(a); np.pad(a, 1); a.sum()
np.tile(a, 2); np.diff(a); a @ a.T; np.maximum(a, c); np.take(a, [1, 0], -1); np.clip(a, 1, 9); np.delete(a, 0, -1)
a[:].max(-1)"""
WRITES = """a += c; a *= 2; a -= b; a += b; a += 0.5; a[k] = c; a[k] += c; a[k] -= b[k]; a[k] = b[k]; a[...] = b
a[a > 7] = c; np.add(a, b, out=a); np.negative(a, out=b); a.fill(c); np.copyto(a, b + 1); a //= 2
a[[1, 0]] += c; a.ravel()[1] = c; a.reshape(-1)[-1] = c; a.T.reshape(-1)[0] += c; a[1:] += a[:-1]; a += a.T
for row in a: row += c; a[n] += n; np.add.at(a.__iadd__(0), [0, 0], c)"""
ARGUMENTS = """m[:24].reshape(4, 6); m[:24].reshape(6, 4).T; m[24:].reshape(4, 6); m[12:36].reshape(4, 6)
m[::2].reshape(4, 6); m.reshape(4, 12)[:, 3:9]
m.reshape(8, 6)[3::-1]; m[:24].reshape(4, 6).copy(); m[:24].reshape(4, 6).copy('F')"""
ITEMS = [":", ":", "1:", ":-1", "::2", "::-1", "0", "-1", "1:3", "None"]
REFUSALS = ValueError, TypeError, IndexError


def pick(rng, table):
    return rng.choice(table.replace("\n", ";").split(";")).strip()


def make_arguments(texts, dtype):
    """The last is the memory that most of the others lie in."""
    memory = np.arange(48, dtype=dtype) % 11
    return [*(eval(text, {"m": memory}) for text in texts), memory]


def draw_line(rng, names):
    table = rng.choice([VIEWS, VIEWS, COPIES, WRITES, WRITES])
    a, b = (rng.choice([*names, names[-1]]) for _ in range(2))
    parts = {"a": a, "b": b, "c": str(rng.randint(1, 5)), "k": ", ".join(rng.choices(ITEMS, k=rng.randint(1, 2)))}
    text = re.sub(r"(?<![\w'])[abck](?![\w'])", lambda found: parts[found[0]], pick(rng, table))
    return text if table is WRITES else f"v{len(names)} = {text}"


def define(lines, results):
    source = "\n    ".join(["def f(v0, v1, n):", *lines, f"return [{', '.join(results)}]"])
    linecache.cache["<drawn>"] = (0, None, source.splitlines(), "<drawn>")
    exec(compile(source, "<drawn>", "exec"), names := {"np": np})
    return names["f"], source


def draw_program(rng, texts, dtype):
    """NumPy accepts each of its lines."""
    lines, names = [], ["v0", "v1"]
    while len(lines) < 8:
        line = draw_line(rng, names)
        added = [f"v{len(names)}"] * line.startswith(f"v{len(names)} =")
        try:
            values = define([*lines, line], names + added)[0](*make_arguments(texts, dtype)[:2], 1)
        except REFUSALS:
            continue
        if all(x.ndim < 5 and 0 < x.size < 500 and np.abs(x).max() < 1e5 for x in values):
            lines, names = [*lines, line], names + added
    return define(lines, rng.sample(names, min(len(names), 3)))


def describe(function, texts, dtype, n):
    """All that a caller can see of a call."""
    *arguments, memory = make_arguments(texts, dtype)
    try:
        results = function(*arguments, n)
    except REFUSALS:
        return "an error"
    every = [*results, *arguments, memory]
    shared = [(a is b and a.ndim > 0, np.shares_memory(a, b)) for a, b in itertools.combinations(every, 2)]
    return [(type(x), x.dtype, x.shape, x.tolist()) for x in every], shared


def check(seed):
    """One compiled function gets arguments in several layouts, so that a trace must know which calls it serves."""
    rng = random.Random(seed)
    dtype, calls = rng.choice(["f8", "f4", "i8"]), [[pick(rng, ARGUMENTS) for _ in range(2)] for _ in range(2)]
    function, source = draw_program(rng, calls[0], dtype)
    compiled = pw.jit(function, dynamic=rng.random() < 0.25)
    for texts, n in zip([*calls, calls[0]], (1, 1, 0), strict=True):
        found, wanted = (describe(f, texts, dtype, n) for f in (compiled, function))
        assert found == wanted, f"seed {seed}, on {texts} of {dtype} and {n}:\n{source}"


if __name__ == "__main__":
    first, count = map(int, sys.argv[1:])
    failures = 0
    for seed in range(first, first + count):
        try:
            check(seed)
        except AssertionError as error:
            failures += 1
            print(error)
    print(f"{failures} of {count} programs differ")
    sys.exit(failures > 0)
