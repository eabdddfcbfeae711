"""What cannot be traced, and the way round it."""

from __future__ import annotations

from typing import Any, NoReturn

import numpy as np

from pw import _ops as ops
from pw._numpy.table import FUNCTIONS
from pw._tracing.idioms import USE_TORCH_COMPILE
from pw._tracing.places import find_library_call

OUTSIDE = "compute it outside the function, and pass the result in as an argument"
ADVICE = {
    "nonzero flatnonzero argwhere extract trim_zeros": (
        "the size of its result would depend on the data; keep the mask, and use pw.where or where= of a reduction"
    ),
    "unique unique_all unique_counts unique_inverse unique_values union1d intersect1d setdiff1d setxor1d": (
        f"the size of its result would depend on the data; {OUTSIDE}"
    ),
    "sort argsort lexsort partition argpartition median percentile quantile nanmedian nanpercentile nanquantile": (
        "pw cannot sort; find the order outside the function with np.argsort, pass it in, and index with it"
    ),
    "apply_along_axis apply_over_axes vectorize": "use pw.vmap",
    "piecewise place": "use pw.where",
    "r_ c_": "use np.hstack or np.column_stack",
    "logpdf logpmf pdf pmf cdf logcdf sf logsf ppf": (
        "write out its formula, for which pw has lgamma, xlogy, ndtr, log_ndtr, ndtri and their relatives"
    ),
    "solve inv det slogdet cholesky eig eigh eigvalsh svd qr lstsq pinv": f"pw has no solvers; {OUTSIDE}",
    "polyval": "use np.polyval, which takes the coefficients first, from the highest power down",
}
# pw's functions of these names mean something else.
NAMESAKES = {
    **{name: f"pw.reduce_{name}" for name in ("max", "min")},
    **{name: f"pw.{name}, whose axis is the last unless you give one" for name in ("softmax", "log_softmax")},
    "round": "pw.roundeven",
}
USE_STATIC = "To use an argument as a number, name it in the static_argnums of pw.jit"


class MissingAttribute(AttributeError, TypeError):
    """An AttributeError for `hasattr`, and a TypeError as all that cannot be traced is."""


def explain(spelling: str, name: str) -> str:
    """`spelling` is the user's, and `name` NumPy's."""
    usual = f"it has no such function; write it with those that docs/python.md lists, or {OUTSIDE}"
    advice = next((advice for names, advice in ADVICE.items() if name in names.split()), usual)
    return f"pw cannot trace {spelling}: {advice}"


def refuse_foreign(name: str) -> NoReturn:
    raise TypeError(
        f"pw cannot trace this {name}, which is neither NumPy's nor scipy.special's; write it as a Python function of "
        f"those that docs/python.md lists, or {OUTSIDE}"
    )


def refuse_attribute(x: Any, name: str) -> NoReturn:
    if name.startswith("_"):
        raise AttributeError(f"a traced value has no attribute {name!r}")
    if hasattr(np.ndarray, name) and name not in ("view", "device"):
        raise MissingAttribute(explain(f"x.{name}", name))
    own = f"write pw.{name}(x), or " if name in FUNCTIONS or hasattr(ops, name) else ""
    raise MissingAttribute(f"a traced value has NumPy's methods, and no {name!r}; {own}{USE_TORCH_COMPILE}")


def refuse_branch(x: Any) -> NoReturn:
    raise TypeError(
        "Python cannot branch on a traced value, whose elements are not known yet; use pw.where(condition, a, b), "
        "& | ~ for and, or, not, and np.maximum for max. To branch on an argument, name it in the static_argnums of "
        "pw.jit"
    )


def refuse_number(x: Any, *arguments: Any) -> NoReturn:
    raise TypeError(
        "a traced value has no elements yet, so it is no number; use pw's or NumPy's functions on it rather than those "
        f"of math, and pw.zeros or pw.asarray for an array that is to hold it. {USE_STATIC}"
    )


def refuse_array(x: Any, *arguments: Any, **keywords: Any) -> NoReturn:
    if spelling := find_library_call():
        home, _, name = spelling.rpartition(".")
        if home in ("np", "scipy.special") and (name in FUNCTIONS or hasattr(ops, name)):
            own = NAMESAKES.get(name, f"pw.{name}")
            raise TypeError(f"{spelling} asks for the elements of a traced value, which has none yet; use {own}")
        raise TypeError(explain(spelling, name))
    raise TypeError(
        "a traced value has no elements yet, so it cannot become a NumPy array, nor index one. Write pw.asarray for "
        "np.array or np.asarray and around a list, x.astype for np.float32(x), and pw.asarray(table)[i] for table[i]"
    )
