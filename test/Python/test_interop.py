"""Other libraries: JAX, Numba, Dask, DistributedDataParallel, and arrays on a GPU."""

import pickle
import subprocess
import sys
from pathlib import Path

import manual
import numpy as np
import pytest

import pw
from harness import assert_close, assert_same

pytestmark = pytest.mark.slow

HERE = Path(__file__).parent
X = np.random.default_rng(0).standard_normal((6, 5)).astype("f4")


@pw.jit
def swish(x):
    return x * pw.sigmoid(x)


def run_python(*arguments):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def test_one_process_holds_every_llvm():
    import jax
    import numba
    import torch

    expected = X / (1 + np.exp(-X))
    for convert in (np.asarray, jax.numpy.asarray, torch.tensor):
        for _ in range(2):
            found = swish(convert(X))
            assert type(found) is type(convert(X))
            assert_close([np.asarray(found)], [expected], 1e-6)
    assert_close(
        [np.asarray(jax.jit(jax.nn.silu)(X)), numba.njit(lambda x: x / (1 + np.exp(-x)))(X).astype("f4")],
        [expected] * 2,
        1e-6,
    )
    symbols = subprocess.check_output(["nm", "-D", "--defined-only", "-j", pw._core.__file__], text=True)
    assert symbols.split() == ["PyInit__core"]


def test_functions_pickle():
    assert pickle.loads(pickle.dumps(swish)) is swish
    scale = np.float32(3)
    for function in (pw.jit(lambda x: swish(x) * scale), pw.jit(pw.grad(lambda x: swish(x).sum())), pw.jit(pw.exp)):
        assert_same([pickle.loads(pickle.dumps(function))(X)], [function(X)])


@pytest.mark.parametrize("script", ["on_dask.py", "on_two_ranks.py", "on_a_device.py", "in_a_child.py"])
def test_in_other_processes(script):
    assert run_python(HERE / "scripts" / script).splitlines()[-1] == "done"


@pytest.mark.parametrize("page", ["README.md", "docs/python.md", "docs/meanings.md", "docs/pytorch.md", "docs/onnx.md"])
def test_the_manuals_examples_run(page):
    manual.check(HERE.parents[1] / page)
