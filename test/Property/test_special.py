"""The special functions where test/Accuracy does not reach: poles, cancelling sums, and derivatives of higher order."""

from math import inf, nan

import mpmath
import numpy as np
import pytest
import scipy.special

from harness import GPU, interpret, run
from test_numerics import CPUS, slope

TARGETS = [f"--cpu={cpu}" for cpu in CPUS if cpu != "haswell"] + [f"--target={GPU}"]
SCIPY = {
    name: getattr(scipy.special, name)
    for name in ["digamma", "erfcx", "erfinv", "ndtr", "log_ndtr", "ndtri", "i0e", "i1e"]
}


def ulps(found, exact, floor=0):
    exact = np.array([float(x) for x in exact])
    return np.abs(found - exact) / np.spacing(np.maximum(np.abs(exact), floor).astype(found.dtype))


@pytest.mark.parametrize("target", [*TARGETS, "--target=reference"])
def test_poles_zeros_and_infinities_are_scipys(target):
    x = np.array([0.0, -0.0, 0.5, 1, -1, 2, -2, -(2.0**60), inf, -inf, nan])
    y = x[:, None]
    body = lambda m, x, y: [
        *(m.pointwise(name, x) for name in SCIPY),
        *(m.polygamma(n, x) for n in (1, 2)),
        *(m.pointwise(name, x, y) for name in ("xlogy", "xlog1py", "logaddexp")),
        m.lgamma(x),
    ]
    with np.errstate(all="ignore"):
        expected = [
            *(function(x) for function in SCIPY.values()),
            *(scipy.special.polygamma(n, x) for n in (1, 2)),
            *(function(x, y) for function in (scipy.special.xlogy, scipy.special.xlog1py, np.logaddexp)),
            # C99 has inf at -inf too.
            scipy.special.gammaln(np.where(x == -inf, inf, x)),
        ]
    for found, right in zip(run(body, [x, y], target), expected, strict=True):
        np.testing.assert_allclose(found, right, rtol=1e-14)


@pytest.mark.parametrize("target", TARGETS)
def test_polygamma_of_orders_that_are_data(target):
    orders = np.array([0, 1, 2, 3, 10, 57, 170, 171, 1.5, -1, nan])[:, None]
    x = np.array([0.25, 1.5, 11, 1e3, 1e9, -0.4, -7.499, -1e6 - 0.25])
    body = lambda m, n, x: m.polygamma(n, x)
    [found], [expected] = run(body, [orders, x], target), interpret(body, [orders, x])
    np.testing.assert_allclose(found, expected, rtol=2e-15, atol=1e-320)
    assert np.isnan(found[7:]).all()
    with mpmath.workdps(30):
        assert ulps(found[5, 1:4], [mpmath.psi(57, point) for point in x[1:4]]).max() <= 4


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize(("dtype", "closest"), [("f4", -7), ("f8", -13)])
def test_probabilities_that_add_up_to_nearly_one(dtype, closest, target):
    rng = np.random.default_rng(0)
    p = np.concatenate([rng.uniform(0, 1, 200), 10 ** rng.uniform(-30, 0, 100)])
    a = np.log1p(-p).astype(dtype)
    b = (np.log(p) + rng.choice([-1, 1], p.size) * 10 ** rng.uniform(closest + 2, 0, p.size)).astype(dtype)
    [found] = run(lambda m, a, b: m.logaddexp(a, b), [a, b], target)
    with mpmath.workdps(80):
        exact = [mpmath.log(mpmath.exp(float(x)) + mpmath.exp(float(y))) for x, y in zip(a, b, strict=True)]
    assert ulps(found, exact).max() <= 4


def test_derivatives_that_are_defined_to_be_zero():
    body = lambda m, zero, never: [
        slope("xlogy", 1)(m, zero, zero),
        slope("xlog1py", 1)(m, zero, zero - 1),
        *(slope("logaddexp", wrt)(m, never, never) for wrt in (0, 1)),
        slope("polygamma")(m, zero + 2, zero + 1),
        slope("i0e")(m, zero),
        # The mixed derivative is not lost with them.
        slope(slope("xlogy", 1))(m, zero, zero + 2) - 0.5,
    ]
    np.testing.assert_array_equal(run(body, [np.zeros(5), np.full(5, -inf)]), 0)


# name: (the function, points on both sides of where a method changes and in the tails)
CURVES = {
    "lgamma": (lambda x: mpmath.log(abs(mpmath.gamma(x))), [1e-3, 0.7, 5, 1e6, -2.3]),
    "erfcx": (lambda x: mpmath.exp(x * x) * mpmath.erfc(x), [-5, 0.3, 0.8, 30, 1e6]),
    "log_ndtr": (lambda x: mpmath.log(mpmath.ncdf(x)), [-1e6, -30, -4, 6, 20]),
    "ndtri": (lambda p: mpmath.sqrt(2) * mpmath.erfinv(2 * p - 1), [1e-12, 0.2, 0.99]),
    "i0e": (lambda x: mpmath.besseli(0, x) * mpmath.exp(-abs(x)), [-0.5, 3, 24, 29, 1e7]),
    "i1e": (lambda x: mpmath.besseli(1, x) * mpmath.exp(-abs(x)), [-0.5, 12, 29, -1e7]),
}


@pytest.mark.parametrize("name", CURVES)
def test_higher_derivatives_keep_the_tails(name):
    exact, points = CURVES[name]
    found = run(lambda m, x: [slope(name, order=order)(m, x) for order in (2, 3, 4)], [np.array(points, "f8")])
    with mpmath.workdps(150):
        for order, derivative in enumerate(found, 2):
            right = [mpmath.diff(exact, x, order, h=abs(x) * mpmath.mpf(10) ** -15) for x in points]
            assert ulps(derivative, right).max() <= 16 * 2**order
