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
    "apply_along_axis apply_over_axes": "use pw.vmap",
    "piecewise place putmask": "use pw.where",
    "add.reduceat": "use pw.segment_sum",
    "maximum.reduceat": "use pw.segment_max",
    "minimum.reduceat": "use pw.segment_min",
}
USE_STATIC = "To use an argument as a number, name it in the static_argnums of pw.jit"


class MissingAttribute(AttributeError, TypeError):
    """An AttributeError for `hasattr`, and a TypeError as all that cannot be traced is."""


def explain(spelling: str, name: str) -> str:
    """`spelling` is the user's, and `name` NumPy's."""
    usual = f"it has no such function; write it with those that docs/python.md lists, or {OUTSIDE}"
    advice = next((advice for names, advice in ADVICE.items() if name in names.split()), usual)
    return f"pw cannot trace {spelling}: {advice}"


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
        "and & | ~ for and, or, not. To branch on an argument, name it in the static_argnums of pw.jit"
    )


def refuse_number(x: Any, *arguments: Any) -> NoReturn:
    raise TypeError(
        "a traced value has no elements yet, so it is no number; use pw's or NumPy's functions on it rather than those "
        f"of math, and pw.zeros or pw.asarray for an array that is to hold it. {USE_STATIC}"
    )


def refuse_array(x: Any, *arguments: Any, **keywords: Any) -> NoReturn:
    if spelling := find_library_call():
        name = spelling.rpartition(".")[2]
        if name in FUNCTIONS or hasattr(ops, name):
            raise TypeError(f"{spelling} asks for the elements of a traced value, which has none yet; use pw.{name}")
        raise TypeError(explain(spelling, name))
    raise TypeError(
        "a traced value has no elements yet, so it cannot become a NumPy array, nor index one. Write pw.asarray for "
        "np.array or np.asarray, x.astype for np.float32(x), and pw.asarray(table)[i] to index a NumPy array"
    )
