"""Matrix products through cuBLAS, on the simulator."""

import numpy as np
import pytest

from harness import GPU, always, assert_close, assert_same, interpret, numbers, store
from program import Program, never, trace

# Facts under which even small products are split into halves, and padded.
QUICK_HALVES = "f32_lanes = 1, tensor_lanes = 64, clock_mhz = 1, bandwidth = 1000000"


def state(program, facts):
    return Program(f"module attributes {{pw.target = {{{facts}}}}} {{\n{program.text}}}", program.results)


def list_calls(program):
    text = Program(program.text).run([], "--target", "cuda", "--emit", "vector")[1]
    return [line.split()[1] for line in text.splitlines() if "kernel.matmul" in line]


def whole_numbers(element, *shapes):
    rng = np.random.default_rng(0)
    return [store(rng.integers(-2, 3, shape), element) for shape in shapes]


def in_each_layout(m, a, b, total):
    turned = lambda x: m.transpose(x, [0, 2, 1])
    wide = lambda x: m.cast(x, "f32")
    return [
        m.mm(a, b),
        turned(m.mm(a, -b)),
        m.mm(turned(m.abs(b)), turned(a)) * 0.5,
        m.mm(m.abs(turned(a)), total),
        m.mm(wide(a), wide(b)),
        total + m.mm(m.slice(a, 2, 1, a.shape[2]), m.slice(b, 1, 1, a.shape[2])),
    ]


@pytest.mark.parametrize("element", ["bf16", "f16", "f32"])
@pytest.mark.parametrize(
    ("batch", "rows", "terms", "columns", "facts", "hides"),
    [
        (2, 19, 21, 18, QUICK_HALVES, never),
        (1, 24, 32, 24, QUICK_HALVES, never),
        (2, 5, 2100, 4, QUICK_HALVES, always),
        (3, 4, 2100, 5, "processors = 1", never),
        (2, 17, 1, 18, "", always),
    ],
)
def test_products_of_whole_numbers_are_exact(element, batch, rows, terms, columns, facts, hides):
    inputs = whole_numbers(element, (batch, rows, terms), (batch, terms, columns), (batch, rows, columns))
    found = state(trace(in_each_layout, inputs, hides), facts).run(inputs, "--target", GPU)[0]
    assert_close(found, interpret(in_each_layout, inputs), 0)


@pytest.mark.parametrize("element", ["bf16", "f16"])
def test_halves_take_one_call_and_no_kernel(element):
    inputs = whole_numbers(element, (40, 5000), (5000, 24))
    program = trace(lambda m, a, b: m.mm(a, b), inputs)
    assert list_calls(program) == [element]
    assert ".entry" not in Program(program.text).run([], "--emit", "ptx")[1]


@pytest.mark.parametrize("facts", ["", QUICK_HALVES])
@pytest.mark.parametrize(("batch", "terms", "element"), [((), 9001, "f32"), ((2,), 5000, "bf16")])
def test_an_accumulator_takes_at_most_1024_terms(batch, terms, element, facts):
    # After a 1, an accumulator loses each of these terms.
    a, b = np.full((*batch, 4, terms), 2.0**-24), np.ones((*batch, terms, 4))
    a[..., 0] = 1
    inputs = [store(a, element), store(b, element)]
    program = trace(lambda m, a, b: m.mm(m.cast(a, "f32"), m.cast(b, "f32")), inputs)
    np.testing.assert_allclose(state(program, facts).run(inputs, "--target", GPU)[0][0], a @ b, rtol=1100 * 2.0**-24)


@pytest.mark.parametrize(
    ("left", "right"), [(1, 1), (1e-36, 1e30), (1e30, 1e-42), (1e-20, 1e-15), (2e37, 0.1), ("mixed", "mixed")]
)
def test_six_products_of_halves_are_as_accurate_as_one_in_f32(left, right):
    rng = np.random.default_rng(0)
    if left == "mixed":
        left = 10.0 ** rng.integers(-36, 36, 40)
        right = 1 / left[:, None]
    a, b = (rng.normal(size=(19, 40)) * left).astype("f4"), (rng.normal(size=(40, 21)) * right).astype("f4")
    program = state(trace(lambda m, a, b: m.mm(a, b), [a, b]), QUICK_HALVES)
    assert list_calls(program) == ["bf16"] * 3
    found = program.run([a, b], "--target", GPU)[0][0]
    a, b = a.astype("f8"), b.astype("f8")
    assert np.all(np.abs(found - a @ b) <= 6e-7 * (np.abs(a) @ np.abs(b)))


def test_six_products_of_halves_keep_infinities_and_nan():
    a, b = whole_numbers("f32", (17, 24), (24, 18))
    a[1, 3], a[2, 5], a[3, :2], b[7, 4] = np.inf, np.nan, (np.inf, -np.inf), -np.inf
    a[4], a[5, :2], b[0] = 0, np.finfo("f4").max, 1
    a[4, 0] = np.finfo("f4").max
    b[1] = np.abs(b[1])
    body = lambda m, a, b: m.mm(a, b)
    found = state(trace(body, [a, b]), QUICK_HALVES).run([a, b], "--target", GPU)[0]
    assert_same([numbers(found[0]) + 0], [interpret(body, [a, b])[0] + 0])


def test_blocks_of_a_wide_chain_add_to_their_total_in_cublas():
    def loss(m, h, table):
        return m.sum(m.tanh(m.contract("nd,vd->nv", h, table)))

    body = lambda m, h, table: m.grad(loss, [h, table], [0, 1])
    rng = np.random.default_rng(0)
    inputs = [rng.normal(size=shape) / 4 for shape in ((500, 17), (150, 17))]
    program = state(trace(body, inputs), "device_bytes = 1024")
    assert "{adds" in Program(program.text).run([], "--target", "cuda", "--emit", "vector")[1]
    assert_close(program.run(inputs, "--target", GPU)[0], interpret(body, inputs), 1e-12)


@pytest.mark.parametrize("rows", [7, 520])
def test_a_call_chooses_the_six_products_by_its_sizes(rows):
    inputs = whole_numbers("f32", (rows, 17), (17, 9))
    body = lambda m, a, b: m.mm(a, b)
    program = state(trace(body, inputs, lambda shape, axis: shape[axis] == rows), QUICK_HALVES)
    assert_close(program.run(inputs, "--target", GPU)[0], interpret(body, inputs), 0)
    assert list_calls(program) == ["bf16", "bf16", "bf16", "f32"]


def test_a_product_that_is_returned_and_read_is_written_once():
    inputs = whole_numbers("bf16", (40, 300), (300, 24))

    def body(m, a, b):
        product = m.mm(a, b)
        return product, m.mm(m.abs(product), m.transpose(b, [1, 0])) * 2, m.transpose(product, [1, 0]) + 1

    program = trace(body, inputs)
    first = Program(program.text).run([], "--target", "cuda", "--emit", "vector")[1].split("kernel.matmul")[1]
    assert first.split(" into ")[1].startswith("%arg2[")
    assert_close(program.run(inputs, "--target", GPU)[0], interpret(body, inputs), 0)
