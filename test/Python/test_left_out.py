"""What an extremum, a slice or an index leaves out adds 0 to every derivative, however steep it is."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

import pw

# The first element is left out. The slope of its root is infinite.
X, LAST = np.array([0.0, 4, 9]), np.array([1, 2])
ZERO_ONCE = np.array([-1, 0, 0])

TAKES = {
    "maximum": lambda y: np.maximum(y, 1),
    "max": lambda y: pw.max(y, 1),
    "minimum": lambda y: np.minimum(-y, -1),
    "clip": lambda y: np.clip(y, 1, 5),
    "clamp": lambda y: pw.clamp(y, 1, 5),
    "reduce_max": lambda y: y.max(),
    "reduce_min": lambda y: (-y).min(),
    "cummax": lambda y: pw.cummax(y[::-1], 0),
    "slice": lambda y: y[1:],
    "item": lambda y: y[-1],
    "slices": lambda y: y[1:2] * y[2:] + y[1:],
    "stride": lambda y: y[::-1][::3],
    "gather": lambda y: y[LAST],
    "gathered rows": lambda y: (y[:, None] * y[1:])[LAST],
    "overwritten": lambda y: y.at[np.array([0])].set(1),
    "overwritten by a later write": lambda y: pw.zeros(2, y.dtype).at[np.array([0, 0, 1])].set(y),
    "dropped": lambda y: pw.segment_sum(y, ZERO_ONCE, 1),
    "segment_max": lambda y: pw.segment_max(y, np.zeros(3, int), 1),
    "rows of a product": lambda y: (y[:, None] @ np.ones((1, 5)))[1:],
    "rows of a softmax": lambda y: pw.softmax(y[:, None] * np.arange(3.0))[1:],
    "in a branch": lambda y: pw.cond(y[1] > 0, lambda: y[1:], lambda: y[:2]),
    "read in a loop": lambda y: pw.fori_loop(1, 3, lambda i, c: c * y[i], 1.0),
    "after a loop": lambda y: pw.fori_loop(0, 3, lambda i, c: pw.sqrt(c), y)[1:],
    "shifted out in a loop": lambda y: pw.fori_loop(
        0, 2, lambda i, c: np.pad(pw.sqrt(c)[1:], (0, 1), constant_values=1), y
    ),
    "outputs of a loop": lambda y: pw.scan(lambda c, r: (c, pw.sqrt(r) * c), y[1], y)[1][1:],
}


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("name", TAKES)
def test_first_and_second_derivatives(name, dynamic):
    def differentiate(x):
        slope = pw.grad(lambda x: pw.sin(TAKES[name](pw.sqrt(x))).sum())
        return slope(x), pw.grad(lambda x: (slope(x) ** 2).sum())(x), pw.jvp(slope, (x,), (x + 1,))[1]

    f = pw.jit(differentiate, dynamic=dynamic)
    expected = f(X + np.array([0.25, 0, 0]))
    assert [y[0] for y in expected] == [0, 0, 0]
    assert_allclose(f(X), expected, 1e-12, equal_nan=False)


def test_the_tangent_of_what_a_maximum_leaves_out():
    assert pw.jvp(lambda x: pw.sqrt(np.maximum(x, 0)), (np.array([-1.0, 4]),), (np.ones(2),))[1].tolist() == [0, 0.25]


@pytest.mark.parametrize("take", [lambda y: y[:2], lambda y: y[np.array([0, 1])], lambda y: np.maximum(y, -1)])
def test_a_cotangent_that_happens_to_be_0_hides_no_infinite_slope(take):
    assert np.isnan(pw.grad(lambda x: (take(pw.sqrt(x)) ** 2).sum())(X)[0])


def test_a_cotangent_that_happens_to_be_0_keeps_its_own_derivative_in_a_loop():
    f = lambda x: (pw.fori_loop(0, 2, lambda i, c: pw.sin(c), x)[1:] ** 2).sum()
    assert pw.hessian(f)(np.zeros(2)).tolist() == [[0, 0], [0, 2]]
