#!/usr/bin/env python3
"""Writes the coefficients of the special functions, most of which are ratios that Sollya cannot fit.

    .venv/bin/python scripts/special_coefficients.py > passes/Math/SpecialCoefficients.inc

Each error in the output is that of the whole function, relative, with the rounded coefficients and exact arithmetic.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import mpmath
from mpmath import mp

mp.dps = 150
Real = Any
# At a point of the span: what the ratio should be, and by how much the function moves, relatively, when it does.
Curve = Callable[[Real], tuple[Real, Real]]
# How many terms the numerator and the denominator have.
Terms = tuple[int, int]
POINTS, ROUNDS, DIGITS = 160, 6, (24, 53)


@dataclass(frozen=True)
class Fit:
    name: str
    curve: Curve
    # The span starts at 0. These three are for f32, then f64.
    ends: tuple[float, float]
    terms: tuple[Terms | None, Terms]
    # Where the curve does most, on a span that is all but endless.
    scale: float = mp.inf


def get_points(end: float, scale: float) -> list[Real]:
    """Chebyshev's nodes, in x / (1 + x / scale)."""
    top = end / (1 + mp.mpf(end) / scale)
    nodes = [top * mp.sin(mp.pi * (i + 0.5) / (2 * POINTS)) ** 2 for i in range(POINTS)]
    return [u / (1 - u / scale) for u in nodes]


def solve_rounded(columns: list[list[Real]], target: list[Real], digits: int) -> list[Real]:
    """Least squares. The last unknown is rounded first, and each of the others makes up for those before it."""
    count = len(columns)
    lower = [[mp.zero] * count for _ in range(count + 1)]
    for i, column in enumerate([*columns, target]):
        for j in range(min(i + 1, count)):
            rest = mp.fdot(column, columns[j]) - mp.fdot(lower[i][:j], lower[j][:j])
            lower[i][j] = mp.sqrt(rest) if i == j else rest / lower[j][j]
    unknowns = [mp.zero] * count
    for i in reversed(range(count)):
        exact = (lower[count][i] - mp.fdot((lower[j][i], unknowns[j]) for j in range(i + 1, count))) / lower[i][i]
        unknowns[i] = mp.fadd(exact, 0, prec=digits)
    return unknowns


def approximate(samples: list[tuple[Real, Real, Real]], terms: Terms, digits: int) -> tuple[Real, list[list[Real]]]:
    """Minimises (P - f·Q) / Q, with the Q of the round before, and shifts weight to the worst points (Lawson)."""
    unknowns = [
        (side, power) for power in reversed(range(max(terms))) for side in (1, 0) if side <= power < terms[side]
    ]
    powers = [[x**power for power in range(max(terms))] for x, _, _ in samples]
    values = [value for _, value, _ in samples]
    below, emphasis = [(1 + x / samples[POINTS // 2][0]) ** (terms[1] - 1) for x, _, _ in samples], [mp.one] * POINTS
    attempts = []
    for number in range(ROUNDS):
        weights = [weight * mp.sqrt(e) / q for (_, _, weight), e, q in zip(samples, emphasis, below, strict=True)]
        rows = list(zip(weights, values, powers, strict=True))
        columns = [[w * xs[power] * (-f if side else 1) for w, f, xs in rows] for side, power in unknowns]
        found = solve_rounded(columns, [w * f for w, f, _ in rows], digits)
        ratio = [[mp.zero] * terms[0], [mp.one] * terms[1]]
        for (side, power), coefficient in zip(unknowns, found, strict=True):
            ratio[side][power] = coefficient
        above, below = ([mp.fdot(zip(part, xs, strict=False)) for xs in powers] for part in ratio)
        errors = [abs((p / q - f) * weight) for p, q, (_, f, weight) in zip(above, below, samples, strict=True)]
        # A denominator whose terms cancel rounds badly, and may hide a pole between the points.
        bulk = [mp.fdot(zip(map(abs, ratio[1]), xs, strict=False)) for xs in powers]
        is_sound = all(total < 8 * q for total, q in zip(bulk, below, strict=True))
        attempts.append((max(errors) if is_sound else mp.inf, ratio))
        if number >= 2:
            emphasis = [e * (error / max(errors) + 0.05) for e, error in zip(emphasis, errors, strict=True)]
    return min(attempts)


def stirling(u: Real) -> tuple[Real, Real]:
    """lgamma(x) = (x - ½)·log(x) - x + log(2π) / 2 + R(1 / x²) / x"""
    x = 1 / mp.sqrt(u)
    return (mp.loggamma(x) - (x - 0.5) * mp.log(x) + x - mp.log(2 * mp.pi) / 2) * x, 1 / (x * mp.loggamma(x))


def lgamma_middle(v: Real) -> tuple[Real, Real]:
    """lgamma(x) = (x - 1)·(x - 2)·(½ + R(x - ½))"""
    quotient = mp.loggamma(v + 0.5) / ((v - 0.5) * (v - 1.5))
    return quotient - 0.5, 1 / quotient


def digamma_far(u: Real) -> tuple[Real, Real]:
    """digamma(x) = log(x) - 1 / 2x - R(1 / x²) / x²"""
    x = 1 / mp.sqrt(u)
    return (mp.log(x) - 0.5 / x - mp.digamma(x)) / u, u / mp.digamma(x)


DIGAMMA_ROOT = mp.findroot(lambda t: mp.digamma(1 + t), 0.46)


def digamma_middle(t: Real) -> tuple[Real, Real]:
    """digamma(1 + t) = (t - root)·(1 + R(t))"""
    quotient = mp.digamma(1 + t) / (t - DIGAMMA_ROOT)
    return quotient - 1, 1 / quotient


def trigamma(x: Real) -> tuple[Real, Real]:
    """trigamma(x) = (x + ½ + R(x)) / x²"""
    whole = mp.psi(1, x) * x * x
    return whole - x - 0.5, 1 / whole


def sin_pi(square: Real) -> tuple[Real, Real]:
    """sin(πr) / π = r + r³·R(r²)"""
    quotient = mp.sincpi(mp.sqrt(square))
    return (quotient - 1) / square, square / quotient


def cot_pi(square: Real) -> tuple[Real, Real]:
    """π·cot(πr) = 1 / r - r·R(r²); this error is absolute."""
    r = mp.sqrt(square)
    return (1 / r - mp.pi * mp.cot(mp.pi * r)) / r, r


def scaled_erfc(x: Real) -> Real:
    return mp.erfc(x) * mp.exp(x * x)


def ndtr(a: Real) -> tuple[Real, Real]:
    """ndtr(-a) = exp(-a² / 2) / (2 + a·(sqrt(2π) - R(a)))"""
    divisor = 2 / scaled_erfc(a / mp.sqrt(2))
    return mp.sqrt(2 * mp.pi) - (divisor - 2) / a, a / divisor


def erfcx(a: Real) -> tuple[Real, Real]:
    """erfcx(a) = ½ / (½ + a·(sqrt(π) / 2 - R(a)))"""
    divisor = 0.5 / scaled_erfc(a)
    return mp.sqrt(mp.pi) / 2 - (divisor - 0.5) / a, a / divisor


def third_tail_ratio(t: Real) -> tuple[Real, Real]:
    """tail_ratio(2, t) = 2 / (t + R(t))"""
    first = mp.sqrt(2 / mp.pi) / scaled_erfc(t / mp.sqrt(2)) - t
    second = 1 / first - t
    return 2 / second - t, second / 2


def erfcinv_of_exp(log_tail: Real) -> Real:
    slope = lambda y: -2 / mp.sqrt(mp.pi) / scaled_erfc(y)
    return mp.findroot(lambda y: mp.log(mp.erfc(y)) - log_tail, mp.sqrt(-log_tail), solver="newton", df=slope)


def inverse_centre(factor: Real, lead: float) -> Curve:
    """factor·erfinv(x) = x·(factor·sqrt(π) / 2 + w·(lead + R(w))), with w = -log(1 - x²)"""

    def curve(w: Real) -> tuple[Real, Real]:
        x = mp.sqrt(-mp.expm1(-w))
        quotient = factor * mp.erfinv(x) / x
        return (quotient - factor * mp.sqrt(mp.pi) / 2) / w - lead, w / quotient

    return curve


def erfinv_tail(offset: Real) -> tuple[Real, Real]:
    """erfinv(x) = t - R(t - 2.5), with t = sqrt(-log(1 - x))"""
    t = offset + 2.5
    value = erfcinv_of_exp(-t * t)
    return t - value, 1 / value


def ndtri_tail(offset: Real) -> tuple[Real, Real]:
    """-ndtri(p) = t - R(t - 3.75), with t = sqrt(-2·log(p))"""
    t = offset + 3.75
    value = mp.sqrt(2) * erfcinv_of_exp(mp.log(2) - t * t / 2)
    return t - value, 1 / value


def bessel(order: int, a: Real) -> Real:
    return mp.besseli(order, a) * mp.exp(-a)


def i0e(a: Real) -> tuple[Real, Real]:
    """i0e(a) = 1 / sqrt(1 + a·(2π - R(a)))"""
    square = bessel(0, a) ** -2
    return 2 * mp.pi - (square - 1) / a, a / (2 * square)


def i1e(a: Real) -> tuple[Real, Real]:
    """i1e(a) = a / sqrt(4 + a·(R(a) + a·(1.5π + 2πa)))"""
    square = (a / bessel(1, a)) ** 2
    return (square - 4) / a - a * mp.pi * (1.5 + 2 * a), a / (2 * square)


def i0e_slope(a: Real) -> tuple[Real, Real]:
    """i0e'(a) = -R(a)·i0e(a)"""
    quotient = 1 - bessel(1, a) / bessel(0, a)
    return quotient, 1 / quotient


def i1e_derivative(a: Real) -> Real:
    return bessel(0, a) - bessel(1, a) * (1 + 1 / a)


I1E_PEAK = mp.findroot(i1e_derivative, 1.5)


def i1e_slope(a: Real) -> tuple[Real, Real]:
    """i1e'(a) = (peak - a)·R(a)·i0e(a)"""
    whole = i1e_derivative(a) / (I1E_PEAK - a) / bessel(0, a)
    return whole, 1 / whole


ENDLESS, BESSEL_SPAN = (2.0**14, 2.0**30), (2.0**12, 2.0**27)
FITS = [
    Fit("stirlingTail", stirling, (1 / 9, 1 / 9), ((3, 1), (10, 1))),
    Fit("lgammaMiddle", lgamma_middle, (2.5, 2.5), ((5, 5), (10, 10)), 2),
    Fit("digammaFar", digamma_far, (1 / 9, 1 / 9), ((3, 1), (10, 1))),
    Fit("digammaMiddle", digamma_middle, (2, 2), ((5, 4), (7, 7)), 2),
    Fit("trigammaShape", trigamma, ENDLESS, ((4, 5), (9, 10)), 2),
    Fit("sinPiTail", sin_pi, (0.25, 0.25), (None, (8, 1))),
    Fit("cotPiTail", cot_pi, (0.25, 0.25), (None, (15, 1))),
    Fit("ndtrShape", ndtr, ENDLESS, ((5, 6), (10, 11)), 4),
    Fit("erfcxShape", erfcx, ENDLESS, ((5, 6), (10, 11)), 3),
    Fit("thirdTailRatio", third_tail_ratio, ENDLESS, ((5, 6), (10, 11)), 4),
    Fit("erfinvCentre", inverse_centre(1, 0.25), (6.25, 6.25), ((5, 5), (9, 9))),
    Fit("erfinvTail", erfinv_tail, (1.6, 3.6), ((4, 4), (8, 8))),
    Fit("ndtriCentre", inverse_centre(mp.sqrt(2), 0.3125), (6.25, 6.25), ((5, 5), (9, 9))),
    Fit("ndtriTail", ndtri_tail, (10.7, 34.9), ((4, 4), (10, 10)), 8),
    Fit("i0eShape", i0e, BESSEL_SPAN, ((8, 9), (18, 19)), 6),
    Fit("i1eShape", i1e, BESSEL_SPAN, ((8, 8), (18, 18)), 6),
    Fit("i0eSlopeShape", i0e_slope, BESSEL_SPAN, ((9, 10), (18, 19)), 6),
    Fit("i1eSlopeShape", i1e_slope, BESSEL_SPAN, ((8, 10), (17, 19)), 6),
]


def sample(fit: Fit, end: float) -> list[tuple[Real, Real, Real]]:
    # The curves cancel up to 45 digits; the normal equations need the rest.
    with mp.workdps(80):
        return [(x, *fit.curve(x)) for x in get_points(end, fit.scale)]


def spell(numbers: list[Real]) -> str:
    digits, exponents = zip(*(float(x).hex().split("p") for x in numbers), strict=True) if numbers else ((), ())
    return "{" + ", ".join(f"{d.rstrip('0').rstrip('.')}p{e}" for d, e in zip(digits, exponents, strict=True)) + "}"


def write_fit(fit: Fit) -> Iterator[str]:
    samples = {end: sample(fit, end) for end in set(fit.ends)}
    found = [
        approximate(samples[end], terms, digits) if terms else (None, [[], []])
        for end, terms, digits in zip(fit.ends, fit.terms, DIGITS, strict=True)
    ]
    yield "// Errors: " + ", ".join(f"2^{float(mp.log(error, 2)):.1f}" for error, _ in found if error)
    parts = ["{\n" + "".join(f"    {spell(ratio[side])},\n" for _, ratio in found) + "}" for side in (0, 1)]
    if fit.terms[1][1] == 1:
        yield f"constexpr Polynomial {fit.name}{parts[0]};"
    else:
        yield f"constexpr Rational {fit.name}{{{parts[0]}, {parts[1]}}};"


def write_constant(name: str, value: Real) -> str:
    highs = [mp.fadd(value, 0, prec=digits) for digits in DIGITS]
    return f"constexpr Constant {name}{{{', '.join(spell([high, value - high]) for high in highs)}}};"


def main() -> None:
    print(
        "// Generated by scripts/special_coefficients.py, which gives the formulas. Lowest power first; f32, then f64."
    )
    print("// clang-format off")
    for fit in FITS:
        print(*write_fit(fit), sep="\n")
    print(write_constant("digammaRoot", DIGAMMA_ROOT), write_constant("i1ePeak", I1E_PEAK), sep="\n")
    terms = [mpmath.bernoulli(2 * j) / mp.factorial(2 * j) for j in range(1, 11)]
    print(f"// B(2j) / (2j)!, from j = 1.\nconstexpr std::array eulerMaclaurin{spell(terms)};\n// clang-format on")


if __name__ == "__main__":
    main()
