"""Holds a program for each way in which pw uses a GPU against the CPU, at sizes that fill the device.

    PYTHONPATH=benchmarks:build/python python test/Property/gpu_paths.py cuda [--small] [NAME]...

Each runs twice, and must repeat its bits. These are the faults that the simulator may miss: an order between threads or
blocks that the hardware does not keep, or an instruction that it has misread.
"""

import argparse
import math
import sys
from functools import partial

import numpy as np

import pw
from harness import assert_close, assert_same, store
from program import trace
from suites import JOBS, flatten
from workloads import Data

# By the narrowest float among the inputs.
TOLERANCES = {2: 3e-2, 4: 1e-3, 8: 1e-8}
# Each takes a function of a large and a small size, and gives a body and its inputs.
PATHS = {}


def normal(element, *shape):
    values = np.random.default_rng(shape).standard_normal(min(math.prod(shape), 100_003))
    return np.resize(store(values, element), shape)


def indices(limit, count):
    return np.random.default_rng(limit).integers(limit, size=count)


def with_pull_back(body, varied):
    """The first input is the cotangent."""

    def both(cotangent, *inputs):
        value, pull_back = pw.vjp(lambda *own: body(*own, *inputs[varied:]), *inputs[:varied])
        return value, pull_back(cotangent)

    return both


def gelu(x, bias):
    z = x + bias
    return 0.5 * z * (1 + pw.tanh(0.7978845608 * (z + 0.044715 * z * z * z)))


def rms_norm(x, scale):
    wide = pw.cast(x, "float32")
    return pw.cast(wide * pw.rsqrt((wide * wide).mean(-1)[:, None] + 1e-6) * pw.cast(scale, "float32"), x.dtype)


def layer(body, element, large, small, size):
    rows, length = size(large, small)
    inputs = [normal(element, rows, length)[::-1], normal(element, rows, length), normal(element, length)]
    return with_pull_back(body, 2), inputs


PATHS["pairs of bf16"] = partial(layer, gelu, "bf16", (1024, 4096), (6, 256))
PATHS["pairs of f16"] = partial(layer, gelu, "f16", (1024, 1001), (6, 101))
PATHS["rows in registers"] = partial(layer, rms_norm, "bf16", (2048, 4096), (9, 1024))
PATHS["wide rows"] = partial(layer, rms_norm, "bf16", (512, 16384), (2, 16384))
PATHS["column sums"] = partial(layer, rms_norm, "f32", (20_000, 260), (70, 36))


def label_loss(size):
    rows = size(400, 2)
    loss = lambda x, label: (pw.logsumexp(x, 1) - pw.take_along_axis(x, label[:, None], 1)[:, 0]).sum()
    body = pw.value_and_grad(lambda x, label: loss(pw.cast(x, "float32"), label))
    return body, [normal("bf16", rows, 50_257), indices(50_257, rows)]


PATHS["odd rows in shared memory"] = label_loss
PATHS["rows partly in shared memory"] = lambda size: (
    lambda x: pw.softmax(x, -1),
    [normal("f32", size(400, 100), size(70_001, 1001))],
)
PATHS["a merge in the last block"] = lambda size: (
    lambda x: ((x * x).mean(), pw.cast(abs(x).sum(0), "bfloat16")),
    [normal("f32", size(20_000, 2000), 64)],
)
PATHS["few long rows"] = lambda size: (
    lambda x: (x - x.mean(1)[:, None]) / x.std(1)[:, None],
    [normal("f32", 3, size(2_000_001, 9001))],
)
PATHS["one running sum"] = lambda size: (pw.cumsum, [normal("f64", size(5_000_003, 9001))])
PATHS["short last axes"] = lambda size: (
    lambda x: x[:, :, None] * x[:, None, :],
    [normal("f64", size(300_000, 300), 3)],
)


def scatter(element, places, width, size):
    terms = size(2_000_000, 6000) // width
    places = size(places, min(places, 300))
    return lambda x, ids: pw.segment_sum(x, ids, places), [normal(element, terms, width), indices(places, terms)]


PATHS["a scatter into few places"] = partial(scatter, "f64", 50, 1)
PATHS["a scatter into many places"] = partial(scatter, "f32", 100_000, 3)
PATHS["a scatter of wide rows"] = partial(scatter, "f32", 5000, 64)


def attention(element, width, window, size):
    heads, length = size((8, 1000), (1, 130))

    def body(q, k, v):
        i, j = pw.iota((length, 1)), pw.iota(length)
        scores = pw.where((i >= j) & (i - j < window), q @ k.mT / width, -math.inf)
        return pw.softmax(scores, -1) @ v

    return with_pull_back(body, 3), [normal(element, heads + i, length, width)[:heads] for i in range(4)]


PATHS["causal attention"] = partial(attention, "bf16", 128, 1000)
PATHS["a window of attention"] = partial(attention, "f16", 64, 100)
PATHS["attention in f32"] = partial(attention, "f32", 64, 1000)


def dense(element, size):
    rows, terms = size((2048, 3000), (24, 1100))
    inputs = [normal(element, *shape) for shape in ((rows, rows), (rows, terms), (terms, rows))]
    return with_pull_back(lambda x, w: pw.tanh(x @ w / 64), 2), inputs


PATHS |= {f"products in {element}": partial(dense, element) for element in ("bf16", "f16", "f32", "f64")}


def kernel_sums(size):
    def body(x, y, weights):
        return pw.exp(-((x[:, None] - y) ** 2).sum(-1)) @ weights

    n = size(4000, 300)
    return with_pull_back(body, 3), [normal("f32", *shape) for shape in ((n, 4), (n, 3), (n + 1, 3), (n + 1, 4))]


PATHS["a chain with short sides"] = kernel_sums


def scan(step, carry, weight, size):
    """The gradient of a loop, whose step takes the carry, an input of its shape and a weight."""
    steps, lanes = size((100, 256), (9, 2))

    def body(weight, xs):
        return (pw.scan(lambda h, x: (y := step(h, x, weight), y.sum(-1)), xs[0], xs)[1] ** 2).sum()

    return pw.value_and_grad(body, (0, 1)), [normal("f32", *weight) / 16, normal("f32", steps, lanes, *carry)]


PATHS["a loop with sums across lanes"] = partial(scan, lambda h, x, w: h * pw.sigmoid(w) + x, (32, 16), (32, 16))
PATHS["a loop with products"] = partial(scan, lambda h, x, w: pw.tanh(h @ w + x), (64,), (64, 64))
PATHS["lanes that stop on their own"] = lambda size: (
    pw.vmap(lambda x: pw.while_loop(lambda y: y < 100, lambda y: y * 1.5 + 1, abs(x))),
    [normal("f64", size(100_000, 100))],
)


def job(build, size):
    body, inputs = build(Data())
    return partial(body, pw), inputs


# The whole jobs have one size, which is too large for the simulator.
WHOLE = {name: partial(job, build) for suite in JOBS.values() for name, build in suite.items()}


def check(build, target, is_small):
    body, inputs = build(lambda large, small: small if is_small else large)
    program = trace(lambda m, *x: flatten(body(*x)), inputs)
    found, again, wanted = (program.run(inputs, "--target", own)[0] for own in (target, target, "cpu"))
    assert_close(found, wanted, TOLERANCES[min(x.itemsize for x in inputs if x.dtype.kind in "fV")])
    assert_same(found, again)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("target", choices=["cuda", "cuda-sim"])
    parser.add_argument("names", nargs="*", help="by default, all")
    parser.add_argument("--small", action="store_true", help="for the simulator and for compute-sanitizer")
    options, failures = parser.parse_intermixed_args(), 0
    paths = PATHS if options.small else PATHS | WHOLE
    for name in options.names or paths:
        try:
            check(paths[name], options.target, options.small)
            print(f"{name}: passed")
        except (AssertionError, RuntimeError) as error:
            failures += 1
            print(f"{name}: FAILED: {' '.join(str(error).split())[:300]}")
    return bool(failures)


if __name__ == "__main__":
    sys.exit(main())
