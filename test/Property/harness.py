"""Runs traced programs and compares their results."""

import os
import subprocess
from pathlib import Path

import numpy as np

from program import DTYPES, PW_RUN, Program, never, trace

PW_OPT = str(Path(PW_RUN).with_name("pw-opt"))
EPSILON = {"f16": 2.0**-10, "bf16": 2.0**-7, "f32": 2.0**-23, "f64": 2.0**-52}
IS_SANITIZED = Path(PW_RUN).parents[1].name.endswith("san")
# PW_GPU=cuda runs the GPU's tests on a real one.
GPU = os.environ.get("PW_GPU", "cuda-sim")


def always(shape, axis):
    return True


def run(body, inputs, *flags, hides=never, hosts=None):
    return trace(body, inputs, hides, hosts).run(inputs, *flags)[0]


def interpret(body, inputs):
    return run(body, inputs, "--target", "reference")


def emit(body, inputs, stage, hosts=None):
    return Program(trace(body, inputs, hosts=hosts).text).run([], "--emit", stage)[1]


def optimize(text, *flags):
    return subprocess.run([PW_OPT, *flags], input=text, capture_output=True, text=True, check=True).stdout


def runs_here(cpu):
    program = "func.func @main() { return }"
    return subprocess.run([PW_RUN, "-", "--cpu", cpu], input=program, capture_output=True, text=True).returncode == 0


def store(values, element):
    if element == "bf16":
        return (np.asarray(values, "f4").view("u4") >> 16).astype("u2").view("V2")
    return np.asarray(values).astype(DTYPES[element])


def numbers(array):
    if array.dtype.kind == "V":
        return (array.view("u2").astype("u4") << 16).view("f4")
    return array


def assert_same(found, expected):
    """The same bits, but that any NaN is as good as another."""
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_array_equal(numbers(a), numbers(b), strict=True)
        if numbers(a).dtype.kind == "f":
            np.testing.assert_array_equal(*(np.signbit(numbers(x)) & ~np.isnan(numbers(x)) for x in (a, b)))


def assert_close(found, expected, tolerance):
    """Relative to the element, plus the largest finite one: sums cancel."""
    for a, b in zip(found, expected, strict=True):
        assert (a.shape, a.dtype) == (b.shape, b.dtype)
        a, b = numbers(a), numbers(b)
        if b.dtype.kind != "f":
            np.testing.assert_array_equal(a, b)
            continue
        scale = float(np.abs(b[np.isfinite(b)]).max(initial=0))
        np.testing.assert_allclose(a.astype("f8"), b.astype("f8"), rtol=tolerance, atol=tolerance * scale)
