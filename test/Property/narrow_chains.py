"""Random variants of attention in bf16, f16 and f32, which a GPU keeps on its chip, held against the interpreter.

    PYTHONPATH=benchmarks:build/python python test/Property/narrow_chains.py 0 3000

The interpreter runs the same formula in f64, on the same numbers. A result must be within a tolerance of that, or else
within twice the error that the interpreter makes in the program's own type. Even seeds use wgmma, odd ones mma.sync.
"""

import re
import sys
import time

import numpy as np

import pw
from chains import pick
from harness import GPU, numbers, store
from program import Program

# Of the largest element. A half rounds its weights and its results.
TOLERANCE = {"bf16": 2**-5, "f16": 2**-8, "f32": 2e-5}


def draw_mask(rng, rows, columns):
    """A function of one argument, and that."""
    shift, width = int(rng.integers(-70, 70)), int(rng.integers(1, 100))
    i, j = (lambda: pw.arange(rows)[:, None]), (lambda: pw.arange(columns))
    nothing, given = np.int64(0), (rng.random((rows, columns)) < 0.7) & (np.arange(columns) >= rng.integers(columns))
    return pick(
        rng,
        [
            (lambda _: i() >= j(), nothing),
            (lambda _: i() + shift < j(), nothing),
            (lambda _: (i() - j() >= 0) & (i() - j() < width), nothing),
            (lambda _: abs(i() - j()) <= width, nothing),
            (lambda _: i() // width == j() // width, nothing),
            (lambda _: (j() < width) | (pw.cast(i(), "int32") >= pw.cast(j(), "int32")), nothing),
            (lambda past: i() + past >= j(), np.int64(pick(rng, [shift, shift, 2**63 - 40]))),
            (lambda length: j() < length, np.int64(rng.integers(columns + 1))),
            (lambda real: real & (i() >= j()), given[0]),
            (lambda ids: ids[:rows, None] == ids[:columns], np.sort(rng.integers(3, size=rows + columns))),
            (lambda keep: keep, given),
        ],
    )


def draw(rng):
    """A function, the shapes of its float arguments, and its last argument."""
    # Most are small, since the interpreter and the simulator are slow.
    is_large = rng.random() < 0.06
    inner, outer = (pick(rng, [33, 64, 72] if is_large else [16, 24, 24, 32, 20]) for _ in range(2))
    if is_large and rng.random() < 0.2:
        inner, outer = pick(rng, [(128, 128), (16, 144), (136, 32)])
    least = max(inner + 1, 32)
    rows, columns = (pick(rng, [-(-least // 64) * 64, *rng.integers(least, least + 64, 3).tolist()]) for _ in range(2))
    heads = pick(rng, [*["none"] * 9, "batch", "shared", "grouped", "inside"])
    if heads in ("none", "batch") and rng.random() < 0.04 and inner < 32:
        rows, columns = pick(rng, [(33, 1100), (1030, 40), (70, 530), (520, 66)])
    mask, masking = draw_mask(rng, rows, columns)
    back = lambda: pw.arange(rows)[:, None] - pw.arange(columns)
    scores = [
        lambda s, b: s / 1.7,
        lambda s, b: -s,
        lambda s, b: 3 * pw.tanh(s / 2),
        lambda s, b: s + b[0],
        lambda s, b: s + b[:, :1],
        lambda s, b: s + b,
        lambda s, b: s * b[0, 0],
        lambda s, b: s + b[0][pw.clip(back(), -8, 8)],
        lambda s, b: s - b[0, 0] * pw.cast(back(), s.dtype) / 256,
    ]
    maskings = [
        lambda s, keep: s,
        lambda s, keep: pw.where(keep, s, -np.inf),
        lambda s, keep: pw.where(keep, s, -np.inf),
        lambda s, keep: pw.where(~keep, -np.inf, s),
        lambda s, keep: pw.where(keep, s, -30000.0),
        lambda s, keep: s + pw.cast(pw.where(keep, 0.0, -np.inf), s.dtype),
    ]
    dropped = lambda: (back() * 7) % 5 == 0
    weights = [
        *[lambda s: pw.softmax(s, -1)] * 4,
        lambda s: pw.softmax(s, -2),
        lambda s: pw.where(dropped(), 0, pw.softmax(s, -1) / 0.8),
        lambda s: pw.exp(pw.log_softmax(pw.maximum(s, -9), -1)),
        lambda s: (lambda e: e / (1 + e.sum(-1, keepdims=True)))(pw.exp(s)),
        lambda s: (lambda s: (lambda e: e / e.sum(-1, keepdims=True))(pw.exp(s - s.max(-1, keepdims=True))))(
            pw.maximum(s, -9)
        ),
        lambda s: pw.exp(s - pw.logsumexp(pw.maximum(s, -9), -1, keepdims=True)),
        lambda s: pw.sigmoid(s) / 8,
        lambda s: pw.sin(pw.exp(s) / 4) / 8,
    ]
    ends = [
        *[lambda p, v, mix: [mix(p, v)]] * 4,
        lambda p, v, mix: [mix(p, v), p],
        lambda p, v, mix: [pw.tanh(mix(p, v)), p.sum(-2), pw.logsumexp(p, -1)],
        lambda p, v, mix: [mix(p, v), mix(p * p, v)],
    ]
    changes = [pick(rng, scores) for _ in range(rng.integers(3))]
    hide, weigh, end = (pick(rng, options) for options in (maskings, weights, ends))
    ours, theirs, middle = {
        "none": ("i", "j", ""),
        "batch": ("bi", "bj", "b"),
        "shared": ("bi", "j", "b"),
        "grouped": ("bgi", "bj", "bg"),
        "inside": ("ib", "jb", "b"),
    }[heads]
    is_turned, is_wide = rng.random() < 0.15, rng.random() < 0.15

    def chain(q, k, v, bias, masking):
        wide = (lambda x: pw.cast(x, np.promote_types(x.dtype, "f4"))) if is_wide else lambda x: x
        s = pw.einsum(f"{ours}d,{'d' * is_turned}{theirs}{'d' * (not is_turned)}->{middle}ij", wide(q), wide(k))
        for change in changes:
            s = change(s, wide(bias))
        mix = lambda p, v: pw.einsum(f"{middle}ij,{theirs}e->{ours}e", pw.cast(p, v.dtype), v)
        return end(weigh(hide(s, mask(masking))), v, mix)

    shape = lambda letters: tuple({"i": rows, "j": columns, "b": 2, "g": 2}[letter] for letter in letters)
    keys = (inner, *shape(theirs)) if is_turned else (*shape(theirs), inner)
    return chain, [(*shape(ours), inner), keys, (*shape(theirs), outer), (rows, columns)], masking


def trace(function, inputs, element, dynamic=False):
    """NumPy has no bf16, so such a program is traced in f16."""
    text = pw.jit(function, dynamic=dynamic).ir(
        *(np.zeros(x.shape, "f2") if x.dtype.kind == "V" else x for x in inputs)
    )
    if element == "bf16":
        text = text.replace("0xFC00 : f16", "0xFF80 : f16").replace("f16", "bf16")
    return text, re.search(r"^ +return (.*?) :", text, re.MULTILINE)[1].count("%")


def measure_errors(found, expected):
    """Of each result, as a share of its largest element. One that cancels to nothing has only its terms to go by."""
    errors = []
    for a, b in zip(found, expected, strict=True):
        a, b, is_finite = numbers(a).astype("f8"), b.astype("f8"), np.isfinite(b)
        np.testing.assert_array_equal(np.where(is_finite, 0, a), np.where(is_finite, 0, b), strict=True)
        errors.append(np.abs(a[is_finite] - b[is_finite]).max(initial=0) / np.abs(b[is_finite]).max(initial=1))
    return np.array(errors)


def build(seed):
    rng = np.random.default_rng(seed)
    element = pick(rng, ["bf16", "bf16", "f16", "f16", "f32"])
    body, shapes, masking = draw(rng)
    wrt = tuple(i for i in range(4) if i == 0 or rng.random() < (0.8 if i < 3 else 0.3))

    def with_gradients(*arguments):
        values, pull_back = pw.vjp(
            lambda *xs: body(*(xs[wrt.index(i)] if i in wrt else x for i, x in enumerate(arguments))),
            *(arguments[i] for i in wrt),
        )
        ripple = lambda y: pw.cast(pw.cast((pw.arange(y.size) * 37) % 17 - 8, "float32") / 8, y.dtype).reshape(y.shape)
        return [*values, *pull_back([ripple(y) for y in values])]

    function = pick(rng, [body, with_gradients])
    scales = [shapes[0][-1] ** -0.25] * 2 + [1, 0.5]
    floats = [store(rng.normal(size=shape) * scale, element) for shape, scale in zip(shapes, scales, strict=True)]
    return function, [*floats, np.asarray(masking)], element


def check(seed):
    """Whether the program has a chain."""
    function, inputs, element = build(seed)
    exact = [*(numbers(x).astype("f8") for x in inputs[:-1]), inputs[-1]]
    expected = Program(*trace(function, exact, "f64")).run(exact, "--target", "reference")[0]
    program, flags = Program(*trace(function, inputs, element, dynamic=seed % 5 == 0)), ["--target", GPU]
    if GPU == "cuda-sim" or seed % 2:
        flags += ["--device", "a100" if seed % 2 else "h100"]
    errors, allowed = measure_errors(program.run(inputs, *flags)[0], expected), TOLERANCE[element]
    if not all(errors <= allowed):
        allowed = np.maximum(allowed, 2 * measure_errors(program.run(inputs, "--target", "reference")[0], expected))
    assert all(errors <= allowed), f"{element} errors of {errors}, where {allowed} are allowed"
    return "kernel.chain" in Program(program.text).run(inputs, *flags, "--emit", "kernel")[1]


def main(first, last):
    failures, chains, start = 0, 0, time.time()
    for seed in range(int(first), int(last)):
        try:
            chains += check(seed)
        except (AssertionError, RuntimeError, pw.Error) as error:
            failures += 1
            print(f"seed {seed}: {' '.join(str(error).split())[:400]}", flush=True)
    print(f"{failures} failures in {time.time() - start:.0f} s; {chains} of the others had chains")
    return failures > 0


if __name__ == "__main__":
    sys.exit(main(*sys.argv[1:]))
