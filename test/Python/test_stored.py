"""What users stored with the first release still loads.

That release made Stored/Inputs/1/functions.pickle under Python 3.11, from a dict of the functions in FUNCTIONS.
"""

import functools
import pickle
import sys
from pathlib import Path

import numpy as np
import pytest

import pw
from harness import assert_same

X = np.array([[0.5, -1, 2], [3, 0.25, -4]], "f4")
FUNCTIONS = {
    "op": lambda: pw.jit(pw.exp),
    "reduction": lambda: pw.jit(pw.var, dynamic=True, fast_math=True),
    "partial": lambda: pw.jit(functools.partial(pw.tril, k=1)),
    "uncompiled": lambda: functools.partial(pw.clamp, min=0),
    "lambda": lambda: pw.jit(lambda x, n=2: pw.sigmoid(x) ** n * np.float32(3), static_argnames="n"),
    "grad": lambda: pw.grad(pw.sum),
    "value_and_grad": lambda: pw.jit(pw.value_and_grad(lambda x: pw.sin(x).mean())),
    "nested": lambda: pw.jit(lambda x, slope=pw.grad(pw.jit(pw.std)), vjp=pw.vjp: vjp(slope, x)[1](x)),  # noqa: B008
}


@pytest.mark.skipif(sys.version_info[:2] != (3, 11), reason="a pickled lambda holds the bytecode of one Python")
@pytest.mark.parametrize("name", FUNCTIONS)
def test_a_pickle_of_the_first_release_loads(name):
    stored = pickle.loads((Path(__file__).parents[1] / "Stored/Inputs/1/functions.pickle").read_bytes())
    found, expected = (function(X) for function in (stored[name], FUNCTIONS[name]()))
    assert_same(*(list(x) if isinstance(x, tuple) else [x] for x in (found, expected)))
