"""Every ufunc of NumPy and SciPy that pw takes, against the original, on all pairs of edge values and with keywords."""

import math
import re

import numba
import numpy as np
import pytest
import scipy.special
from definitions import DEFINITIONS
from sweep import DTYPES, IS_FULL, NAMES, attempt, evaluate, find_close, list_edges, list_faults

import pw
from pw._numpy.table import FUNCTIONS

pytestmark = pytest.mark.slow

UFUNCS = {
    f"{home}.{name}": ufunc
    for home in ("np", "sp")
    for name, ufunc in vars(NAMES[home]).items()
    if isinstance(ufunc, np.ufunc) and name == ufunc.__name__ and name in FUNCTIONS and not ufunc.signature
}
# NumPy leaves open which of two zeros these give.
EITHER_ZERO = ("maximum", "minimum", "fmax", "fmin")
# At some infinite operands SciPy gives NaN, and pw the limit.
WITH_LIMITS = ("beta", "betaln", "binom", "pseudo_huber")
OUT = re.compile(r", out=\(.*, \)(, where=b > 2)?")


def spell(name, *keywords):
    return f"{name}({', '.join([*'ab'[: UFUNCS[name].nin], *keywords])})"


def lacks_the_type(text, error):
    return "pw has no int8" in str(error)


def judge(text, inputs, number, found, expected):
    """Where pw and the original differ, the definition decides."""
    if found.dtype.kind != "f":
        # What integer an infinity or NaN becomes is the processor's choice.
        is_cast = found.dtype.kind == "i" and ("reciprocal" in text or "unsafe" in text)
        return (found == expected) | (is_cast and expected == np.iinfo(found.dtype).min)
    if "reciprocal" in text and inputs["a"].dtype.kind == "i":
        return (found == expected) | (inputs["a"] == 0)
    spelling = ".".join(text.partition("(")[0].split(".")[:2])
    name, is_plain = spelling[3:], text == spell(spelling)
    # A result has the digits of the type that it was computed in, whatever `out` holds.
    alone = attempt(evaluate, OUT.sub("", text), inputs)[number] if "out=" in text else found
    limits = max((np.finfo(x.dtype) for x in (found, alone) if x.dtype.kind == "f"), key=lambda own: own.eps)
    _, ulps, floor = DEFINITIONS.get(name, (None, 1, 0))
    # With keywords only the original decides, and SciPy's own error in float64 is the larger.
    relative, floor = ulps * limits.eps + (0 if is_plain else 1e-12), floor * (inputs["a"] < 0)
    measure = lambda x, floor: np.maximum(np.nan_to_num(np.abs(x).astype("g"), posinf=0), floor)
    allow = lambda x, floor: relative * measure(x, floor) + ulps * limits.smallest_subnormal
    is_right = np.array(find_close(found, expected, allow(expected, floor if is_plain else 0)))
    if name not in EITHER_ZERO and text.startswith("np"):
        is_right &= (expected != 0) | (np.signbit(found) == np.signbit(expected))
    if name in WITH_LIMITS and is_plain:
        is_right |= np.isnan(expected) & (np.isinf(inputs["a"]) | np.isinf(inputs["b"]))
    if name in DEFINITIONS and is_plain:
        for (at,) in np.argwhere(~is_right & ((found != 0) | (expected != 0))):
            exact = DEFINITIONS[name].evaluate(*(float(inputs[x][at]) for x in "ab"[: UFUNCS[spelling].nin]))
            is_right[at] = exact is not None and find_close(found[at], exact, allow(exact, floor[at]))
    return is_right


def pair_up(first, second):
    a, b = np.meshgrid(np.unique(list_edges(first)) if first == "?" else list_edges(first), list_edges(second))
    return {"a": a.ravel(), "b": b.ravel()}


PAIRS = [(dtype, dtype) for dtype in DTYPES] + [("f4", "i4"), ("i4", "f2"), ("?", "f4"), ("i8", "i4"), ("f2", "f8")]


@pytest.mark.parametrize("arity", [1, 2])
@pytest.mark.parametrize("dtypes", PAIRS, ids="-".join)
def test_edge_values(dtypes, arity):
    names = [name for name, ufunc in UFUNCS.items() if ufunc.nin == arity]
    if not IS_FULL and dtypes != PAIRS[0]:
        names = names[PAIRS.index(dtypes) :: len(PAIRS)]
    inputs = pair_up(*dtypes) if arity == 2 else {"a": list_edges(dtypes[0])}
    assert not list_faults(list(map(spell, names)), [inputs], lacks_the_type, judge)


KEYWORDS = [
    *(f"dtype={dtype!r}" for dtype in DTYPES),
    *(f"dtype={dtype!r}, casting='unsafe'" for dtype in ("f4", "i4", "?")),
    *(f"out=OUT(7, {dtype!r})" for dtype in DTYPES),
    "out=OUT(7, 'i4'), casting='unsafe'",
    "out=OUT((2, 7), 'f8'), where=b > 2",
    "out=OUT(7, 'f8'), dtype='f2'",
    "out=OUT(3)",
    "casting='no'",
    "signature='SIGNATURE'",
    "order='F', subok=False",
]


def draw_plain(first, second):
    """Values that every function's type can hold, and at which none is ill conditioned."""
    a, b = [0.3, 0.7, 1.2, 2.6, 3.3, 0.45, 5.1], [1.1, 2.3, 0.6, 1.9, 1.4, 3.7, 2.2]
    return {"a": np.array(a).astype(first), "b": np.array(b).astype(second)}


def list_with_keywords(name):
    ufunc = UFUNCS[name]
    # Given where=, SciPy's own ufuncs write to the wrong places. Its 11.999... for 12 would be cut to 11.
    for keywords in (own for own in KEYWORDS if name.startswith("np") or not re.search("where|out=.*unsafe", own)):
        before, out, after = keywords.partition("out=OUT")
        place, _, rest = after.rpartition(")")
        keywords = f"out=({f'new{place}), ' * ufunc.nout}){rest}" if out else before
        yield spell(name, keywords.replace("SIGNATURE", "d" * ufunc.nin + "->" + "d" * ufunc.nout))
    if ufunc.nin == 2:
        yield from (f"{name}.outer(a, b)", f"{name}.outer(a, 2, dtype='f8')")
        yield from (f"{name}({operands})" for operands in ("a, 2", "2, b", "a, 0.5", "1.5, b", "a, True"))
        yield f"{name}(a, 2.5, dtype='i4', casting='unsafe')"


@pytest.mark.parametrize("dtypes", PAIRS, ids="-".join)
def test_keywords(dtypes):
    texts = [text for name in UFUNCS for text in list_with_keywords(name)]
    # Which share of the cases runs follows from the types.
    rng = np.random.default_rng(PAIRS.index(dtypes))
    texts = rng.choice(texts, 600 if IS_FULL else 30, replace=False).tolist()
    groups = (texts[start : start + 60] for start in range(0, len(texts), 60))
    assert not [fault for group in groups for fault in list_faults(group, [draw_plain(*dtypes)], lacks_the_type, judge)]


@pytest.mark.parametrize("name", [name for name, own in DEFINITIONS.items() if own.ulps > 6])
def test_composed_functions_at_random_points(name):
    """Against the definition alone. A third of the operands are whole, for the poles and zeros."""
    rng, definition, ufunc = np.random.default_rng(0), DEFINITIONS[name], UFUNCS[f"sp.{name}"]
    shape = ufunc.nin, 4000 if IS_FULL else 150
    points = rng.choice([-1, 1], shape) * 10 ** rng.uniform(-3, 3.3, shape)
    points = np.where(rng.random(shape) < 1 / 3, np.ceil(np.abs(points)) * np.sign(points), points)
    exact = np.array([definition.evaluate(*point) for point in points.T.tolist()], float)
    with np.errstate(all="ignore"):
        counts = np.isfinite(exact) & np.isfinite(ufunc(*points))
    # betaln rounds the sum of its operands, as SciPy's does, and among the poles its slope is at least 1.
    floor = definition.floor * np.maximum(1, -points.min(0)) + np.finfo(float).tiny
    scale = np.maximum(np.abs(exact), floor)[counts]
    errors = np.abs(pw.jit(lambda *xs: ufunc(*xs))(*points)[counts] - exact[counts]) / scale / np.finfo(float).eps
    assert errors.max() <= definition.ulps, points.T[counts][errors.argmax()]


def test_binomial_coefficients_are_exact():
    pairs = [(n, k) for n in range(90) for k in range(n + 1)] + [(10**8, 2), (2**53 - 1, 1), (300000, 3), (1000, 994)]
    pairs = [pair for pair in pairs if math.comb(*pair) < 2**53]
    found = pw.jit(lambda n, k: scipy.special.binom(n, k))(*np.array(pairs, float).T)
    assert found.tolist() == [math.comb(*pair) for pair in pairs]


@pytest.mark.parametrize(
    ("text", "exact"),
    [
        ("sp.betaln(a - 4, 2)", -math.log(12)),
        ("sp.beta(a - 3, 2)", 1 / 6),
        ("sp.binom(a + 1026, 513)", float(math.comb(1026, 513))),
        ("sp.binom(a + 2.5, 1e12)", DEFINITIONS["binom"].evaluate(2.5, 1e12)),
        ("sp.boxcox(a + 1e100, 3.085)", DEFINITIONS["boxcox"].evaluate(1e100, 3.085)),
        ("sp.inv_boxcox(a + 1e308, 4)", 2**0.5 * 1e77),
        ("sp.gamma(a - 172 + 2.0**-40)", DEFINITIONS["gamma"].evaluate(-172 + 2.0**-40)),
        ("sp.beta(a + inf, 1e200)", 0),
        ("sp.betaln(a + inf, inf)", -math.inf),
        ("sp.binom(a + inf, 0.5)", math.inf),
        ("sp.binom(a + 2, inf)", 0),
        ("sp.pseudo_huber(a + inf, 3)", 4.5),
    ],
)
def test_poles_that_cancel_and_the_ends_of_the_range(text, exact):
    [found] = pw.jit(lambda a: evaluate(text, {"a": a}))(np.zeros(()))
    assert found == pytest.approx(exact, rel=1e-12, abs=0)


def test_a_namesake_is_refused():
    @numba.vectorize
    def gamma(x):
        return abs(x) ** 2.2

    def norm(x):
        return x.__array_function__(norm, (type(x),), (x,), {})

    gamma(np.ones(2))
    norm.__module__ = "numpy.linalg"
    for namesake in (gamma, norm):
        with pytest.raises(TypeError, match=f"this {namesake.__name__}, which is neither NumPy's nor scipy.special's"):
            pw.jit(lambda x, namesake=namesake: namesake(x))(np.ones(2))
