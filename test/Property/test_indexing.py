"""Gathers, scatters and running values at the sizes where their schedules differ, against NumPy."""

import json

import numpy as np
import pytest

from harness import GPU, always, assert_close, assert_same, interpret, run
from program import Program, never, trace

rng = np.random.default_rng(0)
UFUNCS = {"scatter_add": np.add, "scatter_max": np.maximum, "scatter_min": np.minimum}
forms = pytest.mark.parametrize("hides", [never, always])


def scattered(op, x, updates, index):
    total = x.astype(np.float64)
    if op == "scatter":
        total[index] = updates
    else:
        UFUNCS[op].at(total, index, updates)
    return total.astype(x.dtype)


def list_patterns(places, count):
    anywhere = rng.integers(-places, places, count)
    return [anywhere, np.sort(anywhere), np.full(count, places - 1), np.arange(count) // 5 % places]


@forms
@pytest.mark.parametrize(
    ("places", "count", "row"), [(3, 70_001, ()), (5000, 60_003, (3,)), (40, 3001, (150,)), (9000, 200, (17,))]
)
def test_scatters_with_any_indices_on_any_threads(places, count, row, hides):
    x, updates = (rng.standard_normal((n, *row)).astype("f4") for n in (places, count))
    body = lambda m, x, updates, index: [m.scatter(op, x, updates, index) for op in ("scatter", *UFUNCS)]
    for index in list_patterns(places, count):
        found = run(body, [x, updates, index], "--threads", "2", hides=hides)
        assert_close(found, [scattered(op, x, updates, index) for op in ("scatter", *UFUNCS)], 1e-5)
    assert_same(run(body, [x, updates, index], "--threads", "7", hides=hides), found)


def energy(m, position, i, j):
    apart = m.gather(position, i) - m.gather(position, j)
    return m.sum(m.exp(-m.sum(apart * apart, [1])))


@pytest.mark.parametrize(("dtype", "width"), [("f4", 2), ("f4", 3), ("f4", 7), ("f8", 3), ("f4", 40)])
def test_a_sum_over_pairs_stores_nothing_of_their_length(dtype, width):
    position, i, j = rng.random((50, width)).astype(dtype), *rng.integers(0, 50, (2, 100_003))
    i.sort()
    program = trace(lambda m, *x: m.grad(energy, x, [0]), [position, i, j])
    apart = position[i].astype("f8") - position[j]
    terms = np.exp(-(apart**2).sum(1, keepdims=True))
    gradient = np.zeros((50, width))
    np.add.at(gradient, i, -2 * terms * apart)
    np.add.at(gradient, j, 2 * terms * apart)
    assert_close(program.run([position, i, j])[0], [terms.sum().astype(dtype), gradient.astype(dtype)], 1e-5)
    report = json.loads(program.run([position, i, j], "--benchmark", "--repeat", "1")[1])
    assert report["scratch_bytes"] < 2 * 33 * 8 * (position.size + 64)
    assert Program(program.text).run([], "--emit", "kernel")[1].count("[100003") == 1


def test_neighbours_are_not_read_past_the_table():
    """The last row's three elements are the table's last."""
    x, index = rng.random((1024, 3)).astype("f4"), np.full(67, 1023)
    assert_same(run(lambda m, x, i: m.sum(m.gather(x, i), [1]), [x, index]), [x[index, 0] + x[index, 1] + x[index, 2]])


@pytest.mark.parametrize("target", ["cpu", "reference", GPU])
@pytest.mark.parametrize("bad", [7, -8, 2**62, -(2**63)])
@pytest.mark.parametrize("row", [(), (40,)])
def test_a_bad_index_is_named(row, bad, target):
    x, index = np.ones((7, *row)), np.zeros(1003, "i8")
    index[[500, 1002]] = bad
    gradient = lambda m, x, i: m.grad(lambda m, x, i: m.sum(m.gather(x, i)), [x, i], [0])[1]
    for body in (lambda m, x, i: m.gather(x, i), gradient):
        with pytest.raises(Exception, match=rf"program.py:\d+:\d+: .*index {bad} is out of range for axis 0 of size 7"):
            run(body, [x, index], "--target", target)


def test_idle_lanes_have_no_bad_index():
    index = np.full(21, 100)
    assert_same(run(lambda m, x, i: m.gather(x, i - 100), [np.ones(3), index]), [np.ones(21)])


def test_an_empty_axis():
    x, index = np.ones((0, 2)), np.zeros(3, "i8")
    assert_same(run(lambda m, x, i: m.gather(x, i, drops=True), [x, index]), [np.zeros((3, 2))])
    assert_same(run(lambda m, x, i: m.gather(x, i), [x, index[:0]], "--no-specialize", hides=always), [x])
    with pytest.raises(Exception, match="index 0 is out of range for axis 0 of size 0"):
        run(lambda m, x, i: m.gather(x, i), [x, index])
    with pytest.raises(Exception, match="cannot index axis 0: it is empty"):
        run(lambda m, x, i: m.gather(x, i), [x, index], "--no-specialize", hides=always)


def test_a_scatter_leaves_its_operand_and_its_other_uses_alone():
    x, updates, index = rng.random(9), rng.random(20), rng.integers(0, 9, 20)

    def body(m, x, updates, index):
        doubled = x * 2
        once = m.scatter("scatter_add", doubled, updates, index)
        twice = m.scatter("scatter_add", once, updates, index)
        return (
            m.scatter("scatter", x, updates, index),
            doubled,
            twice,
            twice,
            m.concat([once, x], 0),
            m.gather(x, index),
        )

    assert_close(run(body, [x, updates, index], hosts={0: 0}), interpret(body, [x, updates, index]), 1e-14)


@forms
@pytest.mark.parametrize("target", ["cpu", GPU])
@pytest.mark.parametrize("shape", [(100_003,), (700, 3), (3, 5001), (150, 131), (9, 70, 5)])
def test_running_values_along_each_axis(shape, target, hides):
    x = rng.uniform(0.999, 1.001, shape).astype("f4")
    cases = [(op, axis) for op in ("cumsum", "cumprod", "cummax") for axis in range(x.ndim)]
    body = lambda m, x: [m.op(op, [x], x.shape, axis=axis, reverse=op == "cummax") for op, axis in cases]
    for found, (op, axis) in zip(run(body, [x], "--target", target, hides=hides), cases, strict=True):
        if op == "cumsum":
            np.testing.assert_allclose(found, x.cumsum(axis, "f8"), rtol=2e-7)
        elif op == "cumprod":
            assert_same([found], [x.cumprod(axis)])
        else:
            assert_same([found], [np.flip(np.maximum.accumulate(np.flip(x, axis), axis), axis)])


def test_no_part_of_a_product_overflows():
    x = np.array([1e30, 1e-30] * 50 + [0] + [1e30] * 40, "f4")
    body = lambda m, x: [m.reduce("prod", m.slice(x, 0, 0, stop), [0], False) for stop in (0, 100, 141)]
    assert_same(run(body, [x]), [np.array(x[:stop].cumprod()[-1] if stop else 1, "f4") for stop in (0, 100, 141)])


def test_derivatives_of_a_product_at_zeros():
    product = lambda m, x: m.reduce("prod", x, [0], False)
    gradient = lambda m, x: m.grad(product, [x], [0])[1]
    [hessian] = run(lambda m, x: m.jacobian("jacfwd", gradient, [x], [0]), [np.array([0.0, 0, 5])])
    assert hessian.tolist() == [[0, 5, 0], [5, 0, 0], [0, 0, 0]]


def test_ties_and_nan():
    x = np.array([[1, 3, 3, 0], [1, np.nan, 9, np.nan], [-0.0, 0.0, -1, 0]])
    assert run(lambda m, x: m.op("argmax", [x], (3,), "i64", axis=1), [x])[0].tolist() == [1, 1, 0]
    total = lambda m, x, y, i: m.sum(m.scatter("scatter_max", x, y, i))
    _, by_x, by_y = run(
        lambda m, *x: m.grad(total, x, [0, 1]), [np.array([2.0, 0]), np.array([2.0, 1, 1]), np.array([0, 1, 1])]
    )
    assert (by_x.tolist(), by_y.tolist()) == ([0.5, 0], [0.5, 0.5, 0.5])


@pytest.mark.parametrize("over", [(0,), (1,), (2,), (0, 2), (0, 1, 2)])
@pytest.mark.parametrize("batch", [0, 1])
def test_batches_of_indexing(over, batch):
    def f(m, x, updates, index):
        place = {"axis": 2, "batch": batch}
        return m.gather(x, index, **place), m.scatter("scatter_add", x, updates, index, **place)

    draws = [
        rng.random((4, 2, 3, 5, 2)),
        rng.random((4, 2, 3, 6, 2)),
        rng.integers(0, 5, (4, 2, 6) if batch else (4, 6)),
    ]
    inputs = [x if i in over else x[0] for i, x in enumerate(draws)]
    examples = [interpret(f, [x[k] if i in over else x for i, x in enumerate(inputs)]) for k in range(4)]
    assert_close(
        run(lambda m, *x: m.vmap(f, x, over), inputs), [np.stack(x) for x in zip(*examples, strict=True)], 1e-14
    )


@pytest.mark.parametrize("places", [1, 2, 5, 600])
@pytest.mark.parametrize("dtype", ["f4", "f8", "i8"])
def test_short_tables_and_copies_keep_what_no_update_touches(places, dtype):
    index, updates = rng.integers(-1, 3, 70_001) * 2, rng.integers(-9, 9, 70_001).astype(dtype)
    x, inside = -np.zeros(places, dtype), (index < places) & (index >= -places)
    x[0] = 3
    body = lambda m, x, updates, index: [
        *(m.scatter(op, x, updates, index, drops=True) for op in UFUNCS),
        m.gather(m.scatter("scatter_add", x, updates, index, drops=True), index, drops=True),
    ]
    wanted = [scattered(op, x, updates[inside], index[inside]) for op in UFUNCS]
    wanted.append(np.where(inside, wanted[0][index % places], 0).astype(dtype))
    assert_same(run(body, [x, updates, index]), wanted)


@forms
@pytest.mark.parametrize(("table", "count"), [((600_000,), (5003,)), ((9000, 16), (2001,)), ((5000, 33), (301, 7))])
def test_prefetching_from_a_large_table_changes_nothing(table, count, hides):
    x, index = rng.integers(0, 9, table).astype("f4"), rng.integers(-table[0], table[0], count)
    loss = lambda m, x, i: m.sum(m.sqr(m.gather(x, i)))
    found = run(lambda m, *xs: [m.gather(*xs), m.grad(loss, xs, [0])[1]], [x, index], hides=hides)
    assert_same(found, [x[index], scattered("scatter_add", 0 * x, 2 * x[index], index)])


def test_work_on_a_table_has_the_same_bits():
    x, y, index = *rng.standard_normal((2, 30, 2)).astype("f4"), rng.integers(-30, 30, 500)
    work = lambda m, a, b: [m.exp(a * 2) + 1, m.pow(m.abs(a), b), m.cast(m.tanh(b), "f16")]
    picked = run(lambda m, x, y, i: work(m, m.gather(x, i), m.gather(y, i)), [x, y, index])
    assert_same(picked, [result[index] for result in run(work, [x, y])])


@pytest.mark.parametrize("length", [65_536, 70_001])
@pytest.mark.parametrize("dtype", ["f8", "i4"])
def test_a_long_running_value_in_blocks(length, dtype):
    x = rng.integers(-99, 100, length).astype(dtype)
    along = lambda m, op, x, reverse: m.op(op, [x], x.shape, axis=0, reverse=reverse)
    body = lambda m, x: [
        along(m, "cumsum", x, False),
        along(m, "cumsum", x + 1, True),
        along(m, "cummin", x * x, False),
    ]
    wanted = [x.cumsum(dtype=dtype), (x + 1)[::-1].cumsum(dtype=dtype)[::-1], np.minimum.accumulate(x * x)]
    assert_same(run(body, [x], hosts={0: 0}), wanted)


@pytest.mark.parametrize("terms", [8192, 9001])
def test_a_product_in_parts(terms):
    a, b = (rng.integers(-3, 4, shape).astype("f4") for shape in ((terms, 20), (terms, 33)))
    body = lambda m, a, b: m.contract("ki,kj->ij", a, b) + 1
    assert "long sums" in Program(trace(body, [a, b]).text).run([], "--explain")[1]
    assert_same(run(body, [a, b]), [a.T @ b + 1])


def test_a_scatter_into_an_empty_table():
    with pytest.raises(Exception, match="cannot index axis 0: it is empty"):
        run(lambda m, *x: m.scatter("scatter_add", *x), [np.ones(0), np.ones(3), np.zeros(3, "i8")])
