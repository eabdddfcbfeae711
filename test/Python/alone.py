"""Holds a compiled function against the same function alone."""

import copy
import linecache

import jax
import numpy as np
import torch

import pw
from pw._tree import flatten


def make_function(text):
    """Of statements on one line, on x and its copy y, that end with the result."""
    *statements, result = text.split("; ")
    source = "\n    ".join(["def f(x, n=1):", "y = x * 1", *statements, f"return {result}"])
    linecache.cache[f"<{text}>"] = (0, None, source.splitlines(), f"<{text}>")
    exec(compile(source, f"<{text}>", "exec"), names := {"np": np, "pw": pw, "torch": torch, "jax": jax})
    return names["f"]


def assert_alike(found, wanted):
    (found, found_structure), (wanted, wanted_structure) = flatten(found), flatten(wanted)
    assert found_structure == wanted_structure
    for a, b in zip(found, wanted, strict=True):
        assert (type(a), getattr(a, "dtype", None), np.shape(a)) == (type(b), getattr(b, "dtype", None), np.shape(b))
        if type(b) is int:
            assert a == b
        else:
            np.testing.assert_allclose(
                *(np.array(x.tolist() if hasattr(x, "tolist") else x, float) for x in (a, b)), 1e-6
            )


def assert_as_alone(function, *arguments, compiled=None):
    """In its results and in what it does to its arguments, at the first call and at one that is remembered."""
    compiled = compiled or pw.jit(function)
    for _ in range(2):
        ours, theirs = copy.deepcopy(arguments), copy.deepcopy(arguments)
        assert_alike([compiled(*ours), ours], [function(*theirs), theirs])
