"""Each way in which a GPU scatters, at sizes that the simulator runs quickly."""

import numpy as np
import pytest

from harness import GPU, always, assert_close, assert_same, interpret, optimize, store
from program import Program, never, trace

SCATTERS = ("scatter", "scatter_add", "scatter_max", "scatter_min")
forms = pytest.mark.parametrize("hides", [never, always])
# With so little bandwidth a launch costs nothing beside it, and with one processor a block takes many points.
SMALL_GPU = "bandwidth = 1, processors = 1"


def plan(body, inputs, hides=never, hosts=None, facts=SMALL_GPU):
    program = trace(body, inputs, hides, hosts)
    return Program(f"module attributes {{pw.target = {{{facts}}}}} {{\n{program.text}}}", program.results)


def run(program, inputs, hides=never):
    return program.run(inputs, "--target", GPU, *["--no-specialize"] * (hides is always))[0]


def explain(program):
    return Program(program.text).run([], "--target", "cuda", "--explain")[1]


def count_sorts(program):
    return explain(program).count("moves the keys")


def mix_patterns(rng, places, count):
    """Random indices, sorted ones, a long run, and skewed ones."""
    part = count // 4
    skewed = (places ** rng.random(count - 3 * part)).astype("i8") - 1
    anywhere = rng.integers(-places, places, part)
    return np.concatenate([anywhere, np.sort(anywhere), np.full(part, places // 2), skewed])


def zeros(m, like):
    return m.expand(m.constant(0, like.element), like)


def scatter_all(m, x, updates, index):
    return [m.scatter(op, x, updates, index) for op in SCATTERS]


@pytest.mark.parametrize(
    ("places", "count", "row", "dtype", "sorts", "hides"),
    [
        (3, 9001, (), "f8", 0, never),
        (3, 9001, (), "f4", 0, always),
        (300, 20_000, (3,), "f4", 0, never),
        (3000, 90_001, (), "f4", 0, never),
        (700, 2501, (32,), "f4", 1, never),
        (700, 2501, (12,), "f8", 1, always),
        (5, 2501, (12,), "f4", 1, always),
        (40_000, 300, (), "f8", 1, never),
        (600, 304, (2, 7), "f4", 1, never),
    ],
)
def test_every_combiner_by_every_method(places, count, row, dtype, sorts, hides):
    rng = np.random.default_rng(0)
    x, updates = (rng.integers(-99, 100, (n, *row)).astype(dtype) / 8 for n in (places, count))
    inputs = [x, updates, mix_patterns(rng, places, count)]
    program = plan(scatter_all, inputs, hides)
    assert count_sorts(program) == sorts
    assert_same(run(program, inputs, hides), interpret(scatter_all, inputs))


@pytest.mark.parametrize(("row", "copies"), [((), 60), ((8,), 1)])
@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_zeros_infinities_and_nan(dtype, row, copies):
    """Many terms for each place take the exact words, and wide rows a sort."""
    odd = [0.0, -0.0, 1.5, -1.5, np.inf, -np.inf, np.nan]
    x, *pairs = (grid.ravel().astype(dtype) for grid in np.meshgrid(odd, odd, odd))
    widen = lambda values: np.broadcast_to(values, (*row, len(values))).T.copy()
    index = np.tile(np.arange(len(x)), 2 * copies)
    inputs = [widen(np.tile(x, 2)), widen(np.tile(np.concatenate(pairs), copies)), index]
    program = plan(scatter_all, inputs)
    assert count_sorts(program) == len(row)
    assert "once their scale is known" not in explain(program)
    assert_same(run(program, inputs), interpret(scatter_all, inputs))


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_words_hold_every_exponent_exactly(dtype):
    rng, limits = np.random.default_rng(1), np.finfo(dtype)
    exponents = rng.integers(limits.minexp - limits.nmant, limits.maxexp - 8, 4000)
    large = np.ldexp(rng.uniform(-1, 1, 4000), exponents).astype(dtype)
    rest = np.array([limits.smallest_subnormal, -limits.tiny, 1 + limits.eps, limits.max], dtype)
    index = rng.integers(4, size=4000)
    inputs = [np.zeros(4, dtype), np.concatenate([large, rest, -large]), np.concatenate([index, range(4), index])]
    assert_same(run(plan(lambda m, *x: m.scatter("scatter_add", *x), inputs), inputs), [rest])


@forms
@pytest.mark.parametrize("dtype", ["i4", "i8", "f4"])
@pytest.mark.parametrize("bins", [2, 9000])
def test_histograms(bins, dtype, hides):
    rng = np.random.default_rng(2)
    inputs = [np.zeros(bins, dtype), mix_patterns(rng, bins, 30_001)]
    # Sums of 64 bits carry from one half to the other.
    step = -(2**31) - 7 if dtype == "i8" else 1

    def body(m, x, index):
        return m.scatter(
            "scatter_add", zeros(m, x), m.expand(m.constant(step, x.element), m.cast(index, x.element)), index
        )

    program = plan(body, inputs, hides)
    assert "combines atomics" in explain(program)
    assert_same(run(program, inputs, hides), [step * np.bincount(inputs[1] % bins, minlength=bins).astype(dtype)])


def attend(m, h, score, source, target, weight):
    """A softmax over each node's edges, which weighs the rows of their sources."""
    shifted = score - m.gather(
        m.stop_gradient(m.scatter("scatter_max", zeros(m, m.sum(h, [1])), score, target)), target
    )
    total = m.scatter("scatter_add", zeros(m, m.sum(h, [1])), m.exp(shifted), target)
    share = m.reshape(m.exp(shifted) / m.gather(total, target), (len(score), 1))
    return m.sum(m.scatter("scatter_add", zeros(m, h), share * m.gather(h, source), target) * weight)


@pytest.mark.parametrize("edges", [2400, 2403])
def test_a_layer_of_a_graph_network_sorts_each_index_once(edges):
    rng = np.random.default_rng(3)
    h, weight = rng.standard_normal((2, 600, 32)).astype("f4")
    source, target = rng.permutation(mix_patterns(rng, 600, edges)), rng.integers(600, size=edges)
    inputs = [h, rng.standard_normal(edges).astype("f4"), source, target, weight]
    body = lambda m, *x: m.grad(attend, x, [0, 1])
    program = plan(body, inputs)
    assert count_sorts(program) == 2
    assert_close(run(program, inputs), interpret(body, inputs), 1e-5)


@forms
def test_a_kernel_does_its_other_work_in_sorted_order(hides):
    rng = np.random.default_rng(4)
    inputs = [rng.standard_normal((900, 16)).astype("f4"), mix_patterns(rng, 900, 403).reshape(13, 31)]

    def body(m, table, index):
        rows = m.gather(table, index)
        squares = m.sum(rows * rows, [2], keep=True)
        return m.scatter("scatter_add", table, rows / squares, index), rows + 1, squares, m.sum(rows, [0, 1])

    assert_close(run(plan(body, inputs, hides), inputs, hides), interpret(body, inputs), 1e-5)


def test_a_sort_is_not_shared_once_its_index_has_changed():
    rng = np.random.default_rng(5)
    x, updates = rng.integers(9, size=(2, 300, 16)).astype("f4")
    inputs = [x, updates, rng.integers(300, size=300)]

    def body(m, x, updates, index):
        first = m.scatter("scatter_add", x, updates, index)
        other = m.remainder(index + m.cast(m.sum(first, [1]), "i64"), 300)
        return m.scatter("scatter_add", x, first, other), updates + first, other

    assert_same(run(plan(body, inputs, hosts={1: 1, 2: 2}), inputs), interpret(body, inputs))


@forms
def test_each_of_a_batch_has_indices_of_its_own(hides):
    rng = np.random.default_rng(6)
    x, updates = (rng.integers(9, size=(3, n, 10)).astype("f4") for n in (200, 70))
    inputs = [x, updates, rng.integers(20, size=(3, 70))]
    body = lambda m, *all: [m.scatter(op, *all, axis=1, batch=1) for op in SCATTERS]
    program = plan(body, inputs, hides)
    assert count_sorts(program) == 1
    assert_same(run(program, inputs, hides), interpret(body, inputs))


def test_the_first_message_names_an_index_that_is_checked_once():
    x, index = np.ones((7, 3)), np.array([0, 9, 1, 8])

    def body(m, x, index):
        rows = m.gather(x, index)
        return m.gather(m.scatter("scatter_add", x, rows, index), index)

    program, errors = plan(body, [x, index]), []
    for target in (GPU, "cpu"):
        with pytest.raises(Exception, match="index 8 is out of range") as caught:
            program.run([x, index], "--target", target)
        errors.append(str(caught.value))
    assert errors[0] == errors[1]


@pytest.mark.parametrize("element", ["bf16", "f32"])
def test_a_large_table_with_few_updates_is_not_filled(element):
    rng = np.random.default_rng(7)
    x, updates = (store(rng.integers(-9, 9, (n, 40)), element) for n in (900, 77))
    inputs = [x, updates, 1 + mix_patterns(rng, 300, 77) % 300]

    def body(m, x, updates, index):
        total = m.scatter("scatter_add", zeros(m, x), updates, index)
        return x - total, m.sum(m.cast(total, "f32"))

    program = plan(body, inputs)
    kernels = Program(program.text).run([], "--target", "cuda", "--emit", "kernel")[1]
    assert "marks the rows" in optimize(kernels, "--pw-gpu-split-scatters")
    assert_same(run(program, inputs), interpret(body, inputs))


@pytest.mark.parametrize("width", [2, 3, 8])
def test_threads_deal_out_their_short_rows(width):
    rng = np.random.default_rng(8)
    inputs = [rng.random((2100, width)).astype("f4"), *(mix_patterns(rng, 2100, 30_001) for _ in range(2))]

    def energy(m, position, i, j):
        apart = m.gather(position, i) - m.gather(position, j)
        squared = m.sum(apart * apart, [1]) + 1
        return m.sum(m.erfc(m.sqrt(squared)) / squared)

    body = lambda m, *x: m.grad(energy, x, [0])
    program = plan(body, inputs, facts="device_bytes = 262144")
    assert "nvvm.bar.warp.sync" in Program(program.text).run([], "--target", "cuda", "--emit", "vector")[1]
    assert_close(run(program, inputs), interpret(body, inputs), 1e-5)


def test_a_kernel_with_a_shorter_row_keeps_its_order():
    rng = np.random.default_rng(9)
    inputs = [rng.random((900, 3, 40)).astype("f4"), rng.integers(900, size=200)]

    def body(m, table, index):
        rows = m.gather(table, index)
        shares = rows / m.sum(rows, [2], keep=True)
        return m.scatter("scatter_add", table, shares, index), m.sum(shares * rows, [1, 2])

    assert_close(run(plan(body, inputs), inputs), interpret(body, inputs), 1e-5)
