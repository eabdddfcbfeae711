"""The pointwise functions of NumPy and SciPy in mpmath, by the names of their ufuncs."""

import math
from collections.abc import Callable
from typing import NamedTuple

import mpmath as mp


class Definition(NamedTuple):
    function: Callable
    # How far pw may be from it, relative to the type's epsilon.
    ulps: float = 6
    # For a negative operand, the error is relative to this at least, as terms cancel near the function's zeros.
    floor: float = 0

    def evaluate(self, *point):
        """None where it has no real value."""
        if not all(map(math.isfinite, point)):
            return None
        # A sum of the operands must be exact.
        with mp.workprec(120 + 2 * max(abs(math.frexp(x)[1]) for x in point)):
            try:
                value = self.function(*map(mp.mpf, point))
            except (ValueError, ZeroDivisionError, OverflowError):
                return None
        return float(value) if isinstance(value, mp.mpf) else None


def _ndtri(p):
    if not 0 < p < 1:
        raise ValueError
    if p > 0.5:
        return -_ndtri(1 - p)
    x = -mp.sqrt(-2 * mp.log(2 * p))
    for _ in range(12):
        x -= (mp.log(mp.ncdf(x)) - mp.log(p)) * mp.ncdf(x) / mp.npdf(x)
    return x


def _boxcox(logarithm, power):
    return mp.expm1(power * logarithm) / power if power else logarithm


def _unboxcox(y, power):
    return mp.log1p(power * y) / power if power else y


# These are the exponential of a logarithm of up to 700, whose rounding they inherit.
BY_LOGARITHM = 2000
SAME_NAMES = """sqrt exp expm1 log log10 log1p sin cos tan arcsin arccos arctan arctan2 sinh cosh tanh arcsinh arccosh
    arctanh hypot power erf erfc erfinv degrees radians"""
DEFINITIONS = {
    **{name: Definition(getattr(mp, name.replace("arc", "a"))) for name in SAME_NAMES.split()},
    "add": Definition(lambda a, b: a + b, 0),
    "subtract": Definition(lambda a, b: a - b, 0),
    "multiply": Definition(lambda a, b: a * b, 0),
    "divide": Definition(lambda a, b: a / b, 0),
    "square": Definition(lambda x: x * x, 0),
    "reciprocal": Definition(lambda x: 1 / x, 0),
    "float_power": Definition(mp.power),
    "deg2rad": Definition(mp.radians),
    "rad2deg": Definition(mp.degrees),
    "cbrt": Definition(lambda x: mp.sign(x) * mp.cbrt(abs(x))),
    "exp2": Definition(lambda x: 2**x),
    "exp10": Definition(lambda x: 10**x),
    "log2": Definition(lambda x: mp.log(x, 2)),
    "logaddexp": Definition(lambda a, b: max(a, b) + mp.log1p(mp.exp(-abs(a - b)))),
    "logaddexp2": Definition(lambda a, b: max(a, b) + mp.log1p(2 ** -abs(a - b)) / mp.ln2, floor=1),
    "sinc": Definition(mp.sincpi),
    "expit": Definition(mp.sigmoid),
    "log_expit": Definition(lambda x: -mp.log1p(mp.exp(-x))),
    "logit": Definition(lambda x: mp.log(x / (1 - x))),
    "erfcx": Definition(lambda x: mp.exp(x * x) * mp.erfc(x)),
    "erfcinv": Definition(lambda y: -_ndtri(y / 2) / mp.sqrt(2)),
    "ndtr": Definition(mp.ncdf),
    "log_ndtr": Definition(lambda x: mp.log(mp.ncdf(x)) if x < 0 else mp.log1p(-mp.ncdf(-x))),
    "ndtri": Definition(_ndtri),
    "gamma": Definition(mp.gamma, 12),
    "rgamma": Definition(mp.rgamma, 12),
    "gammaln": Definition(lambda x: mp.loggamma(x).real, floor=1),
    "loggamma": Definition(mp.loggamma),
    "psi": Definition(mp.digamma, floor=1),
    "beta": Definition(mp.beta, BY_LOGARITHM),
    "betaln": Definition(lambda a, b: mp.log(abs(mp.beta(a, b))), BY_LOGARITHM, floor=1),
    "binom": Definition(mp.binomial, BY_LOGARITHM),
    "i0": Definition(lambda x: mp.besseli(0, x)),
    "i1": Definition(lambda x: mp.besseli(1, x)),
    "i0e": Definition(lambda x: mp.besseli(0, x) * mp.exp(-abs(x))),
    "i1e": Definition(lambda x: mp.besseli(1, x) * mp.exp(-abs(x))),
    "xlogy": Definition(lambda x, y: x * mp.log(y)),
    "xlog1py": Definition(lambda x, y: x * mp.log1p(y)),
    "exprel": Definition(lambda x: mp.expm1(x) / x if x else mp.mpf(1)),
    "cosm1": Definition(lambda x: -2 * mp.sin(x / 2) ** 2),
    "entr": Definition(lambda x: -x * mp.log(x)),
    "rel_entr": Definition(lambda x, y: x * (mp.log(x) - mp.log(y))),
    "kl_div": Definition(lambda x, y: x * (mp.log(x) - mp.log(y)) - x + y, 32),
    "huber": Definition(lambda d, r: mp.inf if d < 0 else r * r / 2 if abs(r) <= d else d * (abs(r) - d / 2)),
    "pseudo_huber": Definition(lambda d, r: mp.inf if d < 0 else d * r * r / (d + mp.hypot(d, r))),
    "boxcox": Definition(lambda x, power: _boxcox(mp.log(x), power)),
    "boxcox1p": Definition(lambda x, power: _boxcox(mp.log1p(x), power), BY_LOGARITHM),
    "inv_boxcox": Definition(lambda y, power: mp.exp(_unboxcox(y, power)), BY_LOGARITHM),
    "inv_boxcox1p": Definition(lambda y, power: mp.expm1(_unboxcox(y, power)), BY_LOGARITHM),
}
