"""The first and second derivatives of NumPy's and SciPy's pointwise functions, against mpmath."""

import functools
import itertools
import math
from math import inf

import mpmath as mp
import numpy as np
import pytest
import scipy.special as sp
from definitions import DEFINITIONS
from sweep import IS_FULL

import pw

pytestmark = pytest.mark.slow

SIZES = [0, 1e-100, 1e-12, 1e-3, 0.1, 0.25, 0.5, 0.75, 1, 1.5, 2, 3, 4, 7.3, 11.9, 12, 25, 40, 150, 150.5, 170.2, 700]
POINTS = sorted({sign * float(size) for size in [*SIZES, 1e6 + 0.5, 1e12, 1e100] for sign in (1, -1)})
# These have a sine of pi x. Their derivatives are accurate relative to their values, which vary on a scale of 1.
OSCILLATING = ("sinc", "beta", "betaln", "binom")


def find_function(name):
    return getattr(np, name, None) if isinstance(getattr(np, name, None), np.ufunc) else getattr(sp, name)


def count_operands(name):
    return getattr(find_function(name), "nin", 1)


def list_orders(count):
    """Each derivative as the operands that it is by."""
    return [by for order in (1, 2) for by in itertools.combinations_with_replacement(range(count), order)]


def differentiate(function, by, is_forward):
    def derive(f, position, *xs):
        if is_forward:
            moved = lambda x: f(*xs[:position], x, *xs[position + 1 :])
            return pw.jvp(moved, (xs[position],), (pw.ones_like(xs[position]),))[1]
        return pw.grad(lambda *xs: f(*xs).sum(), position)(*xs)

    return functools.reduce(lambda f, position: functools.partial(derive, f, position), by, function)


def take_differences(function, point):
    """The value and the derivatives by `list_orders`, or None where the function is not real and smooth."""
    spread = max(abs(math.frexp(x)[1]) for x in point)
    with mp.workprec(320 + 4 * spread):
        step = mp.ldexp(1, -70 - spread)
        at = functools.cache(lambda *moves: function(*(x + move * step for x, move in zip(point, moves, strict=True))))

        def difference(by, side, moves):
            if not by:
                return at(*moves)
            moved = tuple(move + side * (i == by[0]) for i, move in enumerate(moves))
            return (difference(by[1:], side, moved) - difference(by[1:], side, moves)) / (side * step)

        try:
            sides = [
                [difference(by, side, (0,) * len(point)) for by in [(), *list_orders(len(point))]] for side in (1, -1)
            ]
        except (ValueError, ZeroDivisionError, OverflowError):
            return None
        if not all(isinstance(x, mp.mpf) and mp.isfinite(x) for side in sides for x in side):
            return None
        scale = max(map(abs, sides[0]))
        if any(abs(a - b) > 1e-16 * scale for a, b in zip(*sides, strict=True)):
            return None
        return [(float((a + b) / 2), float(abs(a - b))) for a, b in zip(*sides, strict=True)]


def list_faults(name, points, is_forward, dtype="f8"):
    """An error is relative to the derivative, and to what is left where the terms of lower derivatives cancel."""
    function, orders, limits = find_function(name), list_orders(count_operands(name)), np.finfo(dtype)
    points = np.array([point for point in points if max(map(abs, point)) < float(limits.max)], dtype)
    found = pw.jit(lambda *xs: [differentiate(function, by, is_forward)(*xs) for by in orders])(*points.T)
    faults, checked = [], 0
    for number, point in enumerate(points.tolist()):
        if (exact := take_differences(DEFINITIONS[name].function, point)) is None:
            continue
        exact = dict(zip([(), *orders], exact, strict=True))
        for by, own in zip(orders, found, strict=True):
            lower = [(exact[by[:n]][0], by[n:]) for n in range(len(by))] + [(exact[by[1:]][0], by[:1])]
            if any(
                size and not float(limits.tiny) < abs(size) < float(limits.max)
                for size in [exact[by][0], *(x for x, _ in lower)]
            ):
                continue
            floor = max(abs(size) / math.prod(max(1, abs(point[i])) for i in rest) for size, rest in lower)
            if name in OSCILLATING:
                slopes = [abs(exact[i,][0]) for i in by]
                floor = max(abs(exact[()][0]), *slopes, slopes[0] / (abs(exact[()][0]) or inf) * slopes[-1])
            slack = (
                (1000 + 8 * DEFINITIONS[name].ulps) * float(limits.eps) * (abs(exact[by][0]) + floor)
                + exact[by][1]
                + float(limits.tiny)
            )
            checked += 1
            if not abs(float(own[number]) - exact[by][0]) <= slack:
                faults.append(f"{name}{tuple(point)} by {by} is {own[number]:.9g}, and not {exact[by][0]:.9g}")
    assert checked
    return faults


def draw_points(name, count):
    sizes = [x for x in POINTS if name not in OSCILLATING or not x or 1e-3 <= abs(x) < 200]
    points = list(itertools.product(sizes, repeat=count_operands(name)))
    # One point lies in every domain.
    inside = (1.5 if name == "arccosh" else 0.75,) * count_operands(name)
    return [inside, *(points[i] for i in np.random.default_rng(len(name)).permutation(len(points))[:count])]


@pytest.mark.parametrize("name", DEFINITIONS)
def test_against_mpmath(name):
    modes = [False, True] if IS_FULL else [bool(len(name) % 2)]
    assert not [fault for mode in modes for fault in list_faults(name, draw_points(name, 400 if IS_FULL else 10), mode)]


@pytest.mark.parametrize(
    ("name", "point"),
    [
        *(("gamma", (x,)) for x in (144.0, 150.0, 170.2, -150.5, 1e-100)),
        *(("rgamma", (x,)) for x in (0.0, -3.0, 150.0)),
        *(
            ("binom", point)
            for point in ((2.0, 3.0), (0.0, 1.0), (5.0, -1.0), (1024.0, 513.0), (1e12, 27.0), (7.0, 0.0))
        ),
        *(("beta", point) for point in ((-2.5, 0.5), (-0.5, -1.5), (300.0, 400.0))),
        *(("boxcox", point) for point in ((1e100, 3.05), (2.0, 0.0), (1e-100, 2.0))),
    ],
)
def test_at_zeros_poles_and_the_ends_of_the_range(name, point):
    assert not list_faults(name, [point], is_forward=False)


@pytest.mark.parametrize(
    ("function", "x", "slope"),
    [
        (lambda x: sp.rel_entr(x, 2.0), 0.0, -inf),
        (lambda x: sp.kl_div(x, 2.0), 0.0, -inf),
        (lambda y: sp.rel_entr(0.0, y), 2.0, 0),
        (lambda y: sp.kl_div(0.0, y), 0.0, 1),
        (lambda x: sp.boxcox(x, 1.0), 0.0, 1),
        (lambda x: sp.boxcox(x, 2.0), 0.0, 0),
        (lambda x: sp.boxcox(x, 3.085), 1e100, 1e100**2.085),
        (lambda a: sp.beta(a, 2.0), -4.0, 7 / 144),
        (lambda a: sp.betaln(a, 2.0), -4.0, 7 / 12),
        (sp.gamma, 0.0, -inf),
        (sp.gamma, 180.0, inf),
        (sp.gamma, inf, inf),
    ],
)
def test_slopes_where_only_one_side_or_one_operand_has_any(function, x, slope):
    assert pw.grad(function)(np.float64(x)) == pytest.approx(slope, rel=1e-12)


@pytest.mark.parametrize("root", [np.linalg.norm, np.std, np.nanstd])
def test_a_root_of_squares_has_no_hessian_at_0(root):
    """0 would be wrong for the square, which is smooth."""
    square = lambda v: root(v) ** 2
    assert pw.grad(square)(np.zeros(2)).tolist() == [0, 0]
    for outer in (pw.jacfwd, pw.jacrev):
        assert np.isnan(outer(pw.grad(square))(np.zeros(2)).diagonal()).all()


@pytest.mark.parametrize("is_forward", [False, True])
@pytest.mark.parametrize("count", [1, 2])
def test_a_function_that_levels_off_has_derivatives_of_0_at_infinity(count, is_forward):
    """Those by the other operand are the limit's own, which for boxcox is -1 / power."""
    names = [name for name in DEFINITIONS if count_operands(name) == count and name not in OSCILLATING]
    points = np.array([[inf, -inf]] if count == 1 else [[inf, -inf, 2, 2, 0.5, inf], [2, 2, inf, -inf, inf, -2]])

    def derive(*xs):
        orders = [(), *list_orders(count)]
        return {name: [differentiate(find_function(name), by, is_forward)(*xs) for by in orders] for name in names}

    for name, (value, *found) in pw.jit(derive)(*points).items():
        for by, own in zip(list_orders(count), found, strict=True):
            is_level = np.isfinite(value)
            assert np.isfinite(own[is_level]).all(), (name, by)
            assert not own[is_level & np.isinf(points[list(by)]).any(0)].any(), (name, by)


@pytest.mark.parametrize("function", [np.arcsinh, np.arccosh, np.cbrt])
def test_a_function_that_straightens_has_no_curvature_at_infinity(function):
    assert [pw.grad(f)(np.float64(inf)) for f in (function, pw.grad(function))] == [0, 0]


LEVELLING = [sp.ndtr, sp.log_ndtr, sp.erf, sp.erfc, sp.erfcx, sp.expit, sp.log_expit, np.arctan]


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_an_infinite_bound_adds_nothing_to_the_derivatives_by_its_location_and_scale(dtype):
    def derive(parameters, bounds):
        total = lambda parameters: sum(f((bounds - parameters[0]) / parameters[1]).sum() for f in LEVELLING)
        first = pw.jacfwd(total), pw.grad(total)
        return [f(parameters) for f in (*first, pw.hessian(total), pw.jacrev(first[1]))]

    parameters, bounds = np.array([0.3, 1.5], dtype), np.array([1, inf], dtype)
    np.testing.assert_equal(pw.jit(derive)(parameters, bounds), pw.jit(derive)(parameters, bounds[:1]))
