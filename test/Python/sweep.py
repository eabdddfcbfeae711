"""Holds expressions under pw.jit against NumPy and SciPy. Many share a program, which runs on many inputs."""

import contextlib
import copy
import functools
import os
import re
import warnings

import numpy as np
import scipy.special

import pw

# By default each group of cases runs in float64, and some in another type or shape. With PW_SWEEP_ALL=1, in all.
IS_FULL = bool(os.environ.get("PW_SWEEP_ALL"))
DTYPES = ["f8", "f4", "f2", "i8", "i4", "?"]
NAMES = {"np": np, "sp": scipy.special, "la": np.linalg, "inf": np.inf, "nan": np.nan}
REFUSALS = (RuntimeError, TypeError, ValueError, IndexError, OverflowError, ZeroDivisionError)


@contextlib.contextmanager
def quietly():
    with warnings.catch_warnings(action="ignore"), np.errstate(all="ignore"):
        yield


def list_edges(dtype):
    if (dtype := np.dtype(dtype)).kind != "f":
        limits = np.iinfo(dtype if dtype.kind == "i" else "i4")
        return np.array([0, 1, -1, 2, -2, 3, -7, 31, 32, 63, 64, 1000, 2**24 + 1, limits.min, limits.max]).astype(dtype)
    limits = np.finfo(dtype)
    sizes = [0, limits.smallest_subnormal, limits.tiny, limits.eps / 4, 0.1, 0.5, 0.75, 1, 1.5, 2, 2.5, 3, 4, 11.3, 40]
    sizes += [150.5, 171, 700, limits.max**0.5 * 2, limits.max, np.inf]
    return np.array([*map(float, sizes), *(-float(size) for size in sizes), np.nan], dtype)


@functools.cache
def _compile(text):
    return compile(text, text, "eval")


def evaluate(text, inputs):
    """A list of arrays. Each case has copies of its own to write to."""
    code = _compile(text)
    like = next(iter(inputs.values()))
    names = {name: copy.copy(x) for name, x in inputs.items() if name in text}
    names["new"] = lambda shape, dtype=None: np.full_like(like, 1, dtype, shape=shape)
    return list_leaves(eval(code, NAMES | names))


def list_leaves(tree):
    return [x for item in tree for x in list_leaves(item)] if isinstance(tree, (list, tuple)) else [tree]


def attempt(function, *arguments):
    """The results, or the error."""
    try:
        with quietly():
            return function(*arguments)
    except REFUSALS as error:
        return error


def list_used(text, inputs):
    return [np.asarray(x) for name, x in inputs.items() if name in _compile(text).co_names]


def is_undefined(text, inputs, found):
    """NumPy leaves it to the processor what integer a float out of range becomes. On the way from integers to a float,
    its sums wrap where pw's do not."""
    used = list_used(text, inputs)
    is_large = lambda kind, limit: not all(
        (np.abs(x.astype(float)) < limit).all() and x.size for x in used if x.dtype.kind == kind
    )
    if found.dtype.kind == "f" or "histogram" in text:
        return is_large("i", 2**15)
    return is_large("f", 2**30) and re.search(r"'i[48]'|\bint\b|_like\(i", text)


def run_together(texts, draws, dynamic=False):
    """For each draw of inputs, each case's results or error."""
    refused = {}

    def program(inputs):
        found = {text: attempt(evaluate, text, inputs) for text in texts}
        refused.update({text: error for text, error in found.items() if isinstance(error, Exception)})
        return {text: results for text, results in found.items() if text not in refused}

    compiled = pw.jit(program, dynamic=dynamic)
    found = [attempt(compiled, inputs) for inputs in draws]
    return [dict.fromkeys(texts, own) if isinstance(own, Exception) else own | refused for own in found]


def find_close(found, expected, slack):
    with quietly():
        expected = np.asarray(expected).astype(found.dtype)
        error = np.abs(found.astype("g") - expected.astype("g"))
        return (found == expected) | (np.isnan(found) & np.isnan(expected)) | (error <= slack)


def shake(inputs, dtype, noise):
    rng = np.random.default_rng(0)
    move = lambda x: np.asarray(x.astype(dtype) * (1 + noise * rng.uniform(-1, 1, x.shape).astype(dtype)))
    return [
        {name: move(x) if np.result_type(x).kind == "f" and hasattr(x, "dtype") else x for name, x in inputs.items()}
        for _ in range(4 if noise else 1)
    ]


def find_right(text, inputs, number, found, expected):
    """A float is right if it is within rounding of the original's, or of what the original gives with more digits and a
    wider range. Rounding includes the original's own error, and what a change in the inputs' last digits does."""
    if found.dtype.kind != "f":
        return found == expected
    used, limits = list_used(text, inputs), np.finfo(found.dtype)
    measure = lambda x: np.nan_to_num(np.abs(np.asarray(x, "g")), posinf=0)
    slack = 4 * (limits.eps * measure(expected) + limits.smallest_subnormal)
    if (is_right := find_close(found, expected, slack)).all():
        return is_right
    if any(x.dtype.kind != "f" for x in used):
        slack = slack + 8 * limits.eps * max(measure(x).max(initial=0) for x in (expected, *used))
    wide = "d" if isinstance(attempt(evaluate, text, *shake(inputs, "g", 0)), Exception) else "g"
    # The original must not round to a type that the case names.
    exact = re.sub(r"'f[48]'", repr(wide), text)
    truth, *shaken = (attempt(evaluate, exact, own) for n in (0, limits.eps) for own in shake(inputs, wide, float(n)))
    if isinstance(truth, Exception):
        return find_close(found, expected, slack)
    with quietly():
        moves = [measure(own[number] - truth[number]) for own in shaken if not isinstance(own, Exception)]
        slack = slack + 4 * (limits.eps * measure(truth[number]) + np.max(moves, 0, initial=0))
        slack = slack + 4 * np.minimum(measure(expected - truth[number]), 1000 * limits.eps * measure(expected))
        # Whether a sum of terms that overflow is an infinity or NaN depends on their order.
        overflows = np.isfinite(truth[number]) & (np.abs(truth[number]) > limits.max) & ~np.isfinite(found)
    return overflows | find_close(found, expected, slack) | find_close(found, truth[number], slack)


def describe(text, inputs, found, expected, at):
    operands = [x[at].item() for x in list_used(text, inputs) if x.shape == found.shape]
    return f"{found[at]} and not {expected[at]} at {operands or at}"


def compare(text, inputs, found, expected, judge):
    """What is wrong, or ""."""
    if isinstance(expected, Exception):
        return "" if isinstance(found, Exception) else f"gives a result, where the original says {expected!r}"
    if isinstance(found, Exception):
        return f"is refused: {found!r}"
    found, expected = ([np.asarray(x) for x in own] for own in (found, expected))
    types = [[(x.dtype.name, x.shape) for x in own] for own in (found, expected)]
    if types[0] != types[1]:
        return f"has the types {types[0]}, and not {types[1]}"
    for number, (a, b) in enumerate(zip(found, expected, strict=True)):
        if not (is_right := judge(text, inputs, number, a, b)).all() and not is_undefined(text, inputs, a):
            return "; ".join(describe(text, inputs, a, b, tuple(at)) for at in np.argwhere(~is_right)[:6].tolist())
    return ""


def list_faults(texts, draws, may_refuse=lambda text, error: False, judge=find_right, dynamic=False):
    expected = [{text: attempt(evaluate, text, inputs) for text in texts} for inputs in draws]
    # An error at run time ends the whole call, so a case that should have one runs alone.
    failing = [text for text in texts if any(isinstance(own[text], Exception) for own in expected)]
    faults = {}
    for group in [[text for text in texts if text not in failing], *([text] for text in failing)]:
        for inputs, results, right in zip(draws, run_together(group, draws, dynamic), expected, strict=True):
            for text, found in results.items():
                is_excused = isinstance(found, Exception) and may_refuse(text, found)
                if (
                    text not in faults
                    and not is_excused
                    and (fault := compare(text, inputs, found, right[text], judge))
                ):
                    faults[text] = f"{text}: {fault}"
    return list(faults.values())
