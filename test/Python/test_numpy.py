"""NumPy's and SciPy's functions under pw.jit, against the libraries themselves. Each line is one program."""

import math
import operator
import warnings

import mpmath
import numpy as np
import pytest
import scipy.special

import pw
from harness import assert_same

RNG = np.random.default_rng(0)
X, V = RNG.uniform(0.2, 0.9, (4, 5)), RNG.uniform(0.2, 0.9, 5)
NAMES = {
    "np": np,
    "sp": scipy.special,
    "la": np.linalg,
    "inf": np.inf,
    "i": np.array([0, 2, 2, -1]),
    "keep": np.array([1, 0, 1, 1, 0], bool),
    "gaps": lambda x: np.where(x > 0.7, np.nan, x),
    "cube": lambda x, v: x[:, :, None] * v[:3],
    "whole": lambda x: (x * 40 - 20).astype("i4"),
}

EVERYDAY = """
v[::-1]; x[::-2, 3:0:-1]; v[-2::-3]; v[9:-9:-2]; v[1:3:-1]; v[i]; v[[1, 1]]; v[keep]; x[:, keep]; v[[]]; x[True]
x[np.arange(4), i]; x[i[:, None], i]; x[..., None, i]; x[x.argmax(0)]; x[v.argmin() % 2, 1:]
x[np.eye(4, 5, dtype=bool)]; cube(x, v)[i, :, 0]; cube(x, v)[:, i, 1]; cube(x, v)[1, ..., [2, 0]]
cube(x, v)[i, None, i]; cube(x, v)[1:, i, i // 2]; np.take(x, i); x.take(i + 4, 1, mode='wrap')
np.take(v, 3 * i, mode='clip'); np.take_along_axis(x, i[:, None], 1); np.take_along_axis(x[:1], i[:, None], -1)
np.take_along_axis(x, x.argmin(0, keepdims=True), 0); np.compress(keep, x, 1); np.prod(v); x.prod(0, keepdims=True)
np.cumsum(x); x.cumsum(1); np.cumprod(v); np.cumulative_sum(v, include_initial=True); np.maximum.accumulate(x)
np.minimum.accumulate(x, 1); np.logical_or.accumulate(v > 0.5); (x > 0.5).cumsum(0); v.argmin()
np.argmax(x, keepdims=True); np.argmax(x > 0.5, axis=1); np.ptp(x, 0); np.count_nonzero(x > 0.5); np.logaddexp.reduce(x)
np.sum(x, where=x > 0.5, initial=2); x.mean(1, where=keep); x.var(1, where=keep, ddof=1)
x.max(0, initial=0.6, where=keep); np.nansum(gaps(x)); np.nanmean(gaps(x), 1); np.nanstd(gaps(x)); np.nanmax(gaps(x), 1)
np.nanargmin(gaps(x)); np.nan_to_num(gaps(x)); np.average(x, 1, v); np.average(x, weights=x, returned=True)[1]
np.cov(x); np.cov(v, x[0], aweights=x[1]); np.corrcoef(x, rowvar=False); x.dot(v)
np.dot(x.T, cube(x, v).swapaxes(0, 1)); np.inner(x, v); np.vdot(x, x); np.tensordot(x, cube(x, v), ([1, 0], [1, 0]))
np.einsum('ij,kj,j', x, x, v); np.einsum('ii', x[:, :4]); np.einsum('...j,...j->...', x[:, None], x)
np.einsum(x, [1, 0]); np.einsum('ij,ij->j', x[:1], x); np.einsum('iji,k->kj', cube(x, v)[:3], v); np.vecdot(x, v)
la.multi_dot([v, x.T, x]); np.kron(x, v); np.cross(x[:, :3], v[2:]); np.trace(x, 1); np.diag(v, -1); x.diagonal(-1)
np.subtract.outer(v, x); x.mT; la.norm(v, 1); la.norm(x, 3, 0); la.norm(x, inf); la.norm(x, -1); la.norm(v, -inf)
la.norm(v, 0); la.matrix_power(x[:, :4], 3); np.vstack([v, x]); np.hstack([v, 1]); np.dstack([v, v])
np.column_stack([v, x.T]); np.append(x, 1); np.block([[x], [v]]); np.tile(v, (2, 3)); np.repeat(x, 2, 0)
v.repeat([1, 0, 2, 1, 1]); np.roll(x, (1, -7), (0, 1)); np.roll(x, v.argmax()); np.rot90(x); np.insert(x, 1, v, 0)
np.insert(v, [3, 1], v[:2]); np.delete(x, 1, 1); np.array_split(x, 3, 1)[1]; x.reshape(5, 4, order='F'); np.pad(x, 1)
np.pad(x, ((0, 1), (2, 0)), constant_values=((1, 2), (3, 4))); np.pad(x, (0, 2), 'edge'); np.flip(x)
np.pad(x, 2, 'reflect'); np.pad(v, (11, 3), 'reflect'); np.pad(v, (1, 7), 'symmetric'); np.pad(x, (1, 6), 'wrap')
np.meshgrid(v, x[:, 0])[1]; np.atleast_3d(v); np.tril(v); np.lib.stride_tricks.sliding_window_view(x, (2, 3))
np.zeros(2, like=x); np.diff(x, 2); np.diff(x, axis=0, prepend=0); np.gradient(x, 0.5)[0]
np.gradient(x, v.cumsum(), axis=1, edge_order=2); np.trapezoid(x); np.trapezoid(x, v); np.linspace(v, 2, 4)
np.linspace(0, v[0], 3, False); np.polyval(v, x); np.vander(v, 3); np.convolve(v, x[0, :2])
np.convolve(v[:2], v, 'same'); np.correlate(v[:2], v, 'same'); np.correlate(v, v[1:])
np.convolve(np.tile(v, 9), np.tile(v, 7)); np.searchsorted(v.cumsum(), 3 * x); np.digitize(x, [0.7, 0.5, 0.3])
np.interp(3 * x, v.cumsum(), v, right=2); np.isin(whole(x), i); np.bincount(i % 5, x[:, 0], 3)
np.bincount((v * 4).astype(int), minlength=4); np.histogram(x, 3, (0.3, 0.8), weights=x)[0]
np.select([x > 0.7, x > 0.5], [x, v], 0.0); np.choose((x > 0.5).astype(int), [x, v]); np.isclose(x, 0.5, atol=0.1)
np.fmax(gaps(x), v); np.sinc(3 * x - 1); np.heaviside(x - 0.5, 1); np.copysign(x, v - 0.5); np.signbit(x - 0.5)
np.logaddexp2(x, v); np.modf(3 * x)[0]; whole(x) << 3; whole(x) >> 2; divmod(whole(x), -3)[0]; np.degrees(x)
np.multiply(x, v, dtype='f8'); np.real(x); np.round(whole(x), -1); sp.gamma(40 * x - 20); sp.betaln(40 * x, v)
sp.beta(x - 1, v); sp.logit(x); sp.log_expit(x); sp.erfcinv(x); sp.exprel(x); sp.entr(x); sp.rel_entr(x, v)
sp.kl_div(x, v); sp.huber(v, x); sp.i0(x - 0.5); sp.i1(x); sp.gammaln(x); sp.digamma(x); sp.exp10(x)
sp.loggamma(x); sp.rgamma(9 * x - 5); sp.binom(9 * x, 5 * v); sp.binom(7, whole(x) // 2); sp.pseudo_huber(v, x)
sp.boxcox(9 * x, v - 0.5); sp.boxcox1p(x, 0); sp.inv_boxcox(x, v - 0.5); sp.inv_boxcox1p(x, 0); np.ldexp(v, whole(x))
np.geomspace(-v, -3, 4); np.unwrap(20 * x, axis=0); np.polyder(v, 2); np.polysub(v[:2], v); np.angle(x - 0.5)
np.resize(v, (3, 3)); np.rollaxis(cube(x, v), 2, 1); np.pad(x, (2, 1), 'mean'); np.pad(v, 1, 'maximum'); round(v[0], 1)
np.interp(9 * x, [2, 0, 1.5], v[:3], period=3); np.add.reduceat(x, [1, 2, 4], 1); np.logical_xor.reduce(x > 0.5)
np.unravel_index(x.argmax(), x.shape)[1]; np.ravel_multi_index((x.argmax(0), v.argmin()), x.shape, order='F')
x[np.triu_indices_from(x, 1)]; np.eye(3, 4, 1, like=x); np.hstack(x, casting='unsafe')
x.compress(keep, 1); v * x.nbytes; sp.cosm1(x)
""".strip().splitlines()


def make_function(line):
    return eval(f"lambda x, v: [{line.replace(';', ',')}]", NAMES)


def assert_each_close(line, found, expected, tolerance):
    for text, a, b in zip(line.split(";"), found, expected, strict=True):
        np.testing.assert_allclose(a, np.asarray(b), rtol=tolerance, atol=tolerance / 100, strict=True, err_msg=text)


@pytest.mark.parametrize("line", EVERYDAY, ids=lambda line: line.partition(";")[0])
def test_values_and_gradients(line):
    """With `?` sizes for every other line; the sizes that a line forces are static either way."""
    function, rng = make_function(line), np.random.default_rng(1)
    expected = function(X, V)
    weights = [rng.normal(size=np.shape(result)) for result in expected]

    def total(x, v):
        results = function(x, v)
        return sum((result * weight).sum() for result, weight in zip(results, weights, strict=True)), results

    gradients, found = pw.jit(pw.grad(total, (0, 1), has_aux=True), dynamic=bool(EVERYDAY.index(line) % 2))(X, V)
    assert_each_close(line, found, expected, 1e-12)
    along = [1e-7 * rng.normal(size=x.shape) for x in (X, V)]
    ahead, behind = (total(X + sign * along[0], V + sign * along[1])[0] for sign in (1, -1))
    assert sum(map(np.vdot, gradients, along)) == pytest.approx((ahead - behind) / 2, rel=1e-5, abs=1e-13)


def test_numpys_names_are_pws_too():
    assert_each_close(
        "a;b;c", [pw.diff(V), pw.absolute(-V), pw.jit(pw.logit)(V)], [np.diff(V), V, np.log(V / (1 - V))], 1e-14
    )
    assert not hasattr(pw, "sort")


EDGES = np.array([0.0, -0.0, 0.5, -0.5, 1, -1, 2, -3, 1e-300, 1e300, -1e300, np.inf, -np.inf, np.nan])
AT_THE_EDGES = """
x // v; np.sign(x); np.round(x, 2); np.round(x, -2); np.heaviside(x, v); np.fmin(x, v); np.modf(x)[0]; x ** 0.5
np.nan_to_num(x); np.isclose(x, v); np.isinf(x); np.logaddexp2(x, v)
np.searchsorted(v[[12, 7, 0, 4, 4, 11, 13]], x, 'right'); np.sinc(np.clip(x, -0.7, 0.7)); sp.gamma(x); sp.gammasgn(x)
sp.logit(x); sp.log_expit(x); sp.erfcinv(x); sp.entr(x); sp.exprel(x); sp.i0(x); sp.pseudo_huber(1, x * 1e9)
sp.rgamma(np.clip(x, -9, None)); np.ldexp(x, -1074); np.ldexp(x, 2000)
""".strip().splitlines()


@pytest.mark.parametrize("line", AT_THE_EDGES, ids=lambda line: line.partition(";")[0])
def test_zeros_infinities_and_nan(line):
    function, grid = make_function(line), (EDGES[:, None], EDGES)
    with np.errstate(all="ignore"):
        assert_each_close(line, pw.jit(function)(*grid), function(*grid), 1e-14)


def test_floor_division_keeps_the_sign_of_zero():
    a, b = np.array([[0.0, -0.0, 0.0, 1, -1], [2, 2, -2, 3, -3]], "f4")
    assert_same([pw.floor_divide(a, b)], [a // b])


def test_bessel_functions_are_smooth_at_0():
    def list_derivatives(f):
        return [(f := pw.grad(f))(0.0) for _ in range(3)]

    assert [list_derivatives(f) for f in (scipy.special.i0, scipy.special.i1)] == [[0, 0.5, 0], [0.5, 0, 0.375]]


def test_a_root_of_squares_has_gradient_0_at_0():
    def roots(x):
        norms = (np.linalg.norm(x, order) for order in (None, 1, 3, np.inf))
        return sum(norms) + np.linalg.norm(x) ** 2 + np.std(x + 0.1) + np.nanstd(x)

    assert_same(pw.value_and_grad(roots)(np.zeros(3, "f4")), [np.zeros((), "f4"), np.zeros(3, "f4")])


@pytest.mark.parametrize(("dtype", "scale"), [("f2", 2.0**13), ("f2", 2.0**-20), ("f4", 2.0**125), ("f4", 2.0**-140)])
def test_nothing_overflows_or_vanishes_on_the_way(dtype, scale):
    def f(x):
        pair = np.stack([-x[1], x[1]])
        ends = np.linspace(*pair, 3)[2], np.trapezoid(np.abs(pair))
        return np.linalg.norm(x), np.std(pair), np.linalg.norm(x[1:], 9), *ends

    found = pw.jit(f)((np.array([3, 4]) * scale).astype(dtype))
    assert_same(found, [np.array(n * scale, dtype) for n in (5, 4, 4, 4, 4)])


def test_a_variance_fits_though_its_sum_would_not():
    assert pw.var(np.array([1, -1] * 4, "f4") * 2.0**63) == 2.0**126
    assert pw.std(np.array([[1, -1], [2.0**1020, -(2.0**1020)], [0, 2.0**-1060]]), 1).tolist() == [
        1,
        2.0**1020,
        2.0**-1061,
    ]


def test_an_infinity_stays_where_it_is():
    def f(x):
        return np.convolve(x[:2], x[1:]), np.interp(np.array([1, 1.5]), np.arange(3), x)

    with np.errstate(all="ignore"):
        found = pw.jit(f)(np.array([1, 2, np.inf]))
    assert [x.tolist() for x in found] == [[2, np.inf, np.inf], [2, np.inf]]


@pytest.mark.parametrize("dynamic", [False, True])
def test_an_index_is_checked_though_every_place_holds_the_same(dynamic):
    one, row, ids = np.ones(1), np.arange(2.0), np.full(600, 3)
    stretched = lambda row, ids: np.broadcast_to(row, (3, 2))[ids]
    for f, x in ((operator.getitem, one), (stretched, row), (operator.getitem, np.broadcast_to(row, (3, 2)))):
        compiled = pw.jit(f, dynamic=dynamic)
        assert_same([compiled(x, ids * 0 - 1)], [f(x, ids * 0 - 1)])
        with pytest.raises(IndexError, match="index 3 is out of range"):
            compiled(x, ids)


def test_a_bound_need_not_fit_the_integers():
    x, f = np.array([-5, 7], "i4"), pw.jit(lambda x, high: (np.clip(x, 0, 2**40), x.clip(-(2**70), high)))
    assert_same(f(x, 2**40), [np.array([0, 7], "i4"), x])


def test_composed_special_functions_keep_their_digits():
    points = np.array([1e-20, 0.3, 5, 11.9, 12, 60.5, 171.5, -0.999999, -7.5, -100.25])
    gamma, beta, logit = pw.jit(lambda x: (pw.gamma(x), pw.betaln(x[:7], 1e9), pw.logit(0.5 + x[:7] / 2**30)))(points)
    with mpmath.workdps(60):
        np.testing.assert_allclose(gamma, [float(mpmath.gamma(x)) for x in points], rtol=3e-15)
        np.testing.assert_allclose(beta, [float(mpmath.log(mpmath.beta(x, 1e9))) for x in points[:7]], rtol=3e-15)
    np.testing.assert_allclose(logit, scipy.special.logit(0.5 + points[:7] / 2**30), rtol=2e-15)
    assert gamma[2] == 24


def test_derivatives_where_a_quotient_is_0_over_0():
    curvature = pw.jit(pw.grad(pw.grad(lambda x: np.sinc(x) + scipy.special.exprel(x))))
    assert [curvature(x) for x in (0.0, 1e-14)] == pytest.approx([(1 - math.pi**2) / 3] * 2, rel=1e-13)
    assert pw.grad(lambda x: np.logaddexp(x - np.inf, -np.inf) + np.logaddexp2(x - np.inf, -np.inf))(1.0) == 0


def test_einsum_chooses_the_cheapest_order():
    matrix, vector = np.ones((64, 64)), np.ones(64)
    for count in (3, 9):
        labels = [item for k in range(count) for item in (matrix, [k, k + 1])]
        chain = pw.jit(lambda v, labels=labels, count=count: pw.einsum(*labels, v, [count], [0]))
        products = [line for line in chain.ir(vector).splitlines() if "pw.contract" in line]
        assert len(products) == count
        assert all("tensor<64xf64>" in line for line in products)


@pytest.mark.parametrize(
    ("text", "error", "message"),
    [
        ("np.sort(v)", TypeError, r"cannot trace np\.sort: .*np\.argsort, pass it in"),
        ("v.argsort()", TypeError, r"cannot trace x\.argsort"),
        ("np.unique(v)", TypeError, r"np\.unique: the size of its result"),
        ("np.where(v > 0)", TypeError, "size depends on the data"),
        ("np.fft.fft(v)", TypeError, r"np\.fft\.fft: it has no such function"),
        ("la.norm(x, 2)", TypeError, "singular values"),
        ("np.add.reduceat(v, i)", TypeError, r"reduceat only at known .* use pw\.segment_sum"),
        ("np.r_[v, v]", TypeError, r"np\.r_: use np\.hstack"),
        ("np.vectorize(abs)(v)", TypeError, r"np\.vectorize: use pw\.vmap"),
        ("np.max([v[0], 1])", TypeError, r"use pw\.reduce_max"),
        ("np.polynomial.polynomial.polyval(x, v)", TypeError, "from the highest power down"),
        ("np.unravel_index(v.argmax() - 9, x.shape)", IndexError, "size 20"),
        ("sp.jv(1, v)", TypeError, r"scipy\.special\.jv"),
        ("sp.logsumexp(v)", TypeError, r"scipy\.special\.logsumexp asks .* use pw\.logsumexp"),
        ("np.array([v, v])", TypeError, r"pw\.asarray"),
        ("i[v.argmax()]", TypeError, r"pw\.asarray\(table\)\[i\]"),
        ("np.zeros(3).__setitem__(0, v[0])", (TypeError, ValueError), r"pw\.zeros"),
        ("np.add.at(np.zeros(5), i, v[:4])", TypeError, r"pw\.zeros"),
        ("np.exp(v, where=keep)", TypeError, "only beside out="),
        ("np.pad(v, 1, 'median')", TypeError, "but not 'median'"),
        ("np.interp(v, v, v, period=1)", TypeError, "extend the table"),
        ("np.pad(v, 1, 'reflect', reflect_type='odd')", TypeError, "np.pad with these arguments: .*reflect_type"),
        ("np.repeat(v, whole(v))", TypeError, "np.repeat would depend"),
        ("np.bincount(whole(v))", TypeError, "minlength="),
        ("v[v.argmax() :]", TypeError, r"pw\.arange\(n\)"),
        ("v[[0, 5]]", IndexError, "index 5 is outside axis 0"),
        ("x[keep]", IndexError, "does not fit the sizes"),
        ("x[i, [0, 1]]", IndexError, "do not fit each other"),
        ("v[v]", IndexError, "arrays of integers"),
        ("np.einsum('ij,i', x, v)", ValueError, "'i' has the sizes 4 and 5"),
        ("np.einsum('i', x)", ValueError, "do not fit an array of 2 axes"),
        ("np.einsum('i->j', v)", ValueError, "be one of the arrays'"),
    ],
)
def test_a_refusal_names_the_function_and_a_way_round(text, error, message):
    with warnings.catch_warnings(action="error"), pytest.raises(error, match=message):
        pw.jit(make_function(text))(X, V)
