"""Rows in shared memory, odd lengths, records, few long rows, and merges in the last block."""

import numpy as np
import pytest

from harness import GPU, always, assert_same, interpret, store
from program import Program, never, trace

both_forms = pytest.mark.parametrize("hides", [never, always])


def whole_numbers(*shapes, element="f32"):
    """Their sums are exact in any order."""
    rng = np.random.default_rng(0)
    return [store(rng.integers(-4, 5, shape), element) for shape in shapes]


def check(body, inputs, *notes, hides=never, hosts=None):
    """Holds the GPU against the interpreter, and `--explain` against the notes. Returns what that printed."""
    program = trace(body, inputs, hides, hosts)
    flags = ["--target", GPU, "--device", "h100", *(["--no-specialize"] if hides is always else [])]
    assert_same(program.run(inputs, *flags)[0], interpret(body, inputs))
    explained = Program(program.text, 0).run(inputs, *flags, "--explain")[1]
    for note in notes:
        assert note in explained
    return explained


def two_stages(m, x, g, scale):
    x, g, scale = (m.cast(each, "f32") for each in (x, g, scale))
    y = x - m.reduce_max(x, [1], True)
    z = y * scale - m.sum(y * g, [1], True) * g
    return z, m.reduce("reduce_min", z, [1], False)


@both_forms
@pytest.mark.parametrize(
    ("length", "element"), [(1027, "f32"), (9001, "f32"), (9000, "bf16"), (9003, "bf16"), (9002, "f64")]
)
def test_a_row_of_any_length_is_read_once(length, element, hides):
    def body(m, *inputs):
        z, least = two_stages(m, *inputs)
        return [m.cast(z, element), least]

    inputs = whole_numbers((9, length), (9, length), (length,), element=element)
    check(body, inputs, "keeps each row in " + ("shared memory" if length > 9000 else ""), hides=hides, hosts={0: 0})


@both_forms
@pytest.mark.parametrize(("length", "element"), [(6000, "f32"), (6001, "f32"), (9001, "bf16"), (9008, "bf16")])
def test_sums_down_the_columns_of_a_row_in_shared_memory(length, element, hides):
    def body(m, *inputs):
        z = two_stages(m, *inputs)[0]
        return [m.cast(z, element), m.sum(z, [0]), m.reduce_max(z, [0])]

    inputs = whole_numbers((9, length), (9, length), (length,), element=element)
    check(body, inputs, "keeps each row in shared memory", hides=hides)


@both_forms
@pytest.mark.parametrize("shape", [(7, 515), (2, 3, 4099), (5, 2049)])
def test_maps_and_sums_of_odd_rows(shape, hides):
    last = len(shape) - 1

    def body(m, x, shift):
        y = x + shift
        return [y, m.sum(m.cast(y, "f32"), [last])]

    check(body, whole_numbers(shape, (*shape[:-1], 1), element="bf16"), hides=hides)


@both_forms
@pytest.mark.parametrize(("points", "fields", "used"), [(700, 3, 3), (512, 8, 8), (333, 6, 4), (40, 18, 18)])
def test_short_last_axes_go_through_tiles(points, fields, used, hides):
    def body(m, x):
        parts = [m.slice(x, 1, k, k + 1) for k in range(used)]
        turned = [a * b for a, b in zip(parts, parts[1:] + parts[:1], strict=True)]
        return [m.concat(turned, 1), m.sum(turned[0])]

    inputs = whole_numbers((points, fields))
    check(
        body,
        inputs,
        "moves short rows through shared memory",
        hides=never if hides is never else lambda _, axis: not axis,
    )


@pytest.mark.parametrize("length", [100, 2000, 5003])
def test_running_values_in_both_directions(length):
    def body(m, x):
        return [m.op("cumsum", [x], x.shape, axis=1, reverse=True), m.op("cummax", [x * x + x], x.shape, axis=1)]

    check(body, whole_numbers((3, length)))


@both_forms
@pytest.mark.parametrize(("shape", "axis"), [((20_000,), 0), ((20_011,), 0), ((3, 16_411), 1), ((16_500, 3), 0)])
def test_a_long_running_sum_is_cut_into_blocks(shape, axis, hides):
    body = lambda m, x: m.op("cumsum", [x], x.shape, axis=axis, reverse=True)
    check(
        body,
        whole_numbers(shape),
        "each block starts from the total",
        hides=hides if hides is never else lambda _, own: own == axis,
    )


def test_few_long_rows_are_shared_by_many_blocks():
    def body(m, x):
        y = x - m.reduce_max(x, [0, 2], True)
        return y * m.sum(y, [0, 2], True)

    explained = check(body, whole_numbers((24, 5, 784)))
    assert "each row" not in explained


@pytest.mark.parametrize("shape", [(128, 1024), (9, 77), (300, 260), (2000, 130)])
def test_merges_and_small_kernels_need_no_launch(shape):
    def body(m, x):
        y = x - m.reduce_max(x, [1], True)
        return [y, m.cast(m.sum(y, [0]), "bf16"), m.sum(y) * 0.5]

    explained = check(body, whole_numbers(shape), "in its last block")
    assert "kernel 2" not in explained


@both_forms
@pytest.mark.parametrize("element", ["f32", "bf16"])
def test_a_label_needs_no_table_in_memory(element, hides):
    def body(m, x, shift, label):
        wide = m.cast(x, "f32") + shift
        shifted = wide - m.reduce_max(wide, [1], True)
        return [m.gather(shifted, label, axis=1, batch=1), m.sum(shifted, [1])]

    inputs = [
        *whole_numbers((7, 1501), element=element),
        *whole_numbers((1501,)),
        np.array([[0], [1500], [-1], [7], [3], [3], [999]]),
    ]
    check(body, inputs, hides=hides)
    assert "10507" not in Program(trace(body, inputs).text).run([], "--emit", "kernel")[1]


def check_on_a_small_gpu(body, inputs, *notes, hides=never):
    """With two multiprocessors and little memory, small tensors take the paths of large ones."""
    facts = (
        'name = "h100", processors = 2, wanted_blocks = 4, block_bytes = 40000, device_bytes = 4096, block_threads = 64'
    )
    program = trace(body, inputs, hides)
    text = f"module attributes {{pw.target = {{{facts}}}}} {{\n{program.text}\n}}"
    flags = ["--target", GPU, *(["--no-specialize"] if hides is not never else [])]
    assert_same(Program(text, program.results).run(inputs, *flags)[0], interpret(body, inputs))
    explained = Program(text, 0).run(inputs, *flags, "--explain")[1]
    for note in notes:
        assert note in explained


@both_forms
@pytest.mark.parametrize("length", [2404, 3001, 4700, 7003])
def test_rows_around_the_limits_of_shared_memory(length, hides):
    check_on_a_small_gpu(two_stages, whole_numbers((13, length), (13, length), (length,)), "shared memory", hides=hides)


@both_forms
@pytest.mark.parametrize("shape", [(37, 260), (21, 1500), (21, 2501)])
def test_the_next_row_is_prefetched(shape, hides):
    def body(m, x, g, scale, shift):
        z = two_stages(m, x, g, scale)[0] + shift
        return [m.cast(z, "bf16"), m.sum(z, [0])]

    inputs = [*whole_numbers(shape, shape, shape[1:], element="bf16"), *whole_numbers((shape[0], 1))]
    check_on_a_small_gpu(
        body,
        inputs,
        "asks for the next row",
        hides=hides if hides is never else lambda own, axis: len(own) > 1 and not axis,
    )


@pytest.mark.parametrize("length", [3, 10, 21])
def test_a_thread_takes_a_whole_short_row(length):
    def body(m, x, scale):
        y = (x - m.reduce_max(x, [1], True)) * scale
        return [y, m.sum(y, [0])]

    check_on_a_small_gpu(body, whole_numbers((1001, length), (length,)), "moves short rows through shared memory")


@pytest.mark.parametrize("op", ["eq", "lt", "ge"])
def test_a_position_is_compared_with_a_number_of_64_bits(op):
    def body(m, x, number):
        position = m.op("iota", [], x.shape, "i64", axis=1)
        return m.select(m.pointwise(op, position, number), x, x + x)

    check(body, [*whole_numbers((5, 70)), np.array([[3], [3 + 2**32], [3 - 2**32], [2**31], [-1]])])


@pytest.mark.parametrize("length", [70, 1027, 9001])
def test_a_bad_label_that_a_row_computes_is_reported(length):
    def body(m, x):
        label = m.cast(m.reduce_max(x, [1], True), "i64")
        return m.gather(x, label, axis=1, batch=1) + x

    (x,) = whole_numbers((5, length))
    check(body, [x])
    x[3, 7] = length
    with pytest.raises(RuntimeError, match=f"index {length} is out of range"):
        trace(body, [x]).run([x], "--target", GPU)
