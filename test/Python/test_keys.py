"""pw's own functions that take indices, against JAX, whose parameters they have."""

import jax
import numpy as np
import pytest

import pw
from harness import assert_close, assert_same

X = np.random.default_rng(0).standard_normal((4, 5)).astype("f4")
GOOD, BAD = np.array([3, -1, 0, 3], "i4"), np.array([7, -1, -6, 2], "i4")
JAX = {name: getattr(home, name) for home in (jax.numpy, jax.ops) for name in dir(home) if not name.startswith("_")}
JAX |= {"cummax": jax.lax.cummax, "cummin": jax.lax.cummin, "logsumexp": jax.nn.logsumexp}
JAX |= {"softmax": jax.nn.softmax, "log_softmax": jax.nn.log_softmax}

AS_IN_JAX = """
x.at[i].add(x); x.at[:, i].subtract(1); x.at[i, i].max(x[:, 0] + 1); x.at[1:, i[:1]].min(-2)
x.at[i[1:3]].set(x[2:] * 2); x.at[1].multiply(3); x.at[i[2:]].divide(x[:2], unique_indices=True); x.at[::2, -1].power(2)
x.at[i[0], 1:].set(0); x.at[bad].get(mode='clip'); x.at[bad, 1].get(mode='fill', fill_value=2)
x.at[9].get(mode='fill', fill_value=0); x.at[bad].add(x, mode='drop'); x.at[:, bad].add(1, mode='clip')
x.at[9].set(0, mode='drop'); take(x, bad, 1, mode='fill', fill_value=3); segment_sum(x, bad, 3)
segment_max(x, i, 5)[::3]; segment_min(x[:, 0], i % 2, 2); take_along_axis(x, bad[:, None], 1, 'clip'); cummax(x, 1)
cummin(x, reverse=True); logsumexp(x, 0, keepdims=True); softmax(x); log_softmax(x, (0, 1)); arange(9, 0, -2) * x
""".strip().splitlines()


@pytest.mark.parametrize("line", AS_IN_JAX, ids=lambda line: line.partition(";")[0])
def test_values_and_gradients(line):
    def run(library, names):
        function = eval(f"lambda x, i, bad: [{line.replace(';', ',')}]", names)

        def total(*args):
            results = [result.astype("f4") for result in function(*args)]
            return sum((result * result).sum() for result in results), results

        gradient, results = library.jit(library.grad(total, has_aux=True))(X, GOOD, BAD)
        return [np.asarray(x) for x in (*results, gradient)]

    assert_close(run(pw, dict(vars(pw))), run(jax, JAX), 1e-5)


def test_the_last_write_wins():
    f = lambda x, v, i: x.at[i].set(v)
    arguments = np.ones(3), np.array([5.0, 6, 7]), np.array([2, 0, 2])
    assert pw.jit(f)(*arguments).tolist() == [6, 1, 7]
    assert [g.tolist() for g in pw.grad(lambda *xs: f(*xs).sum(), (0, 1))(*arguments)] == [[0, 1, 0], [0, 1, 1]]


@pytest.mark.parametrize(
    "function",
    [
        lambda x, i: x[i],
        pw.grad(lambda x, i: x[1:, i].sum()),
        lambda x, i: x.at[i].add(1),
        lambda x, i: np.bincount(i, None, 4),
    ],
)
def test_a_bad_index_is_an_index_error(function):
    compiled = pw.jit(function)
    compiled(X, np.array([0, 3]))
    with pytest.raises(IndexError, match=rf"test_keys\.py:\d+.*{2**40}"):
        compiled(X, np.array([0, 2**40]))
    with pytest.raises(IndexError):
        compiled(X, np.array([0, -6]))


def test_the_values_that_stand_for_nothing():
    whole, ids = np.array([4, 2], "i4"), np.array([2, 2])
    assert_same([pw.segment_max(whole, ids)], [np.array([-(2**31), -(2**31), 4], "i4")])
    assert_same([pw.take(X[0], [0, 9], mode="fill")], [np.array([X[0, 0], np.nan], "f4")])


@pytest.mark.parametrize(
    ("function", "error", "message"),
    [
        (lambda x, i: x.at[i].multiply(2), TypeError, "unique_indices=True"),
        (lambda x, i: x.at[i].set(x[:3]), ValueError, "do not fit"),
        (lambda x, i: x.at[x > 0].set(x[0]), IndexError, "depend on the data"),
        (lambda x, i: x.at[i].get(mode="wrap"), ValueError, "the mode must be"),
        (lambda x, i: pw.segment_sum(x, i), TypeError, "num_segments"),
        (lambda x, i: pw.segment_sum(x.T, i, 4), ValueError, "must match the first axes"),
        (lambda x, i: pw.take_along_axis(x, i), ValueError, "as many axes"),
        (lambda x, i: pw.arange(i[0]), TypeError, "static_argnums"),
    ],
)
def test_refusals(function, error, message):
    with pytest.raises(error, match=message):
        pw.jit(function)(X, GOOD)
