"""Other libraries: ONNX Runtime, JAX, Numba, Dask, DistributedDataParallel, and arrays on a GPU."""

import os
import pickle
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest
from functions import list_differentiable

import pw
from harness import assert_close, assert_same

HERE = Path(__file__).parent
X = np.random.default_rng(0).standard_normal((6, 5)).astype("f4")
EXPORTABLE = [case for case in list_differentiable() if not case[0].startswith("rand")]


@pw.jit
def swish(x):
    return x * pw.sigmoid(x)


def run_python(*arguments):
    done = subprocess.run([sys.executable, *arguments], capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, done.stderr[-3000:]
    return done.stdout


def run_onnx(path, inputs):
    onnx.checker.check_model(path, full_check=True)
    session = onnxruntime.InferenceSession(path, providers=["CPUExecutionProvider"])
    return session.run(None, {f"input{i}": x for i, x in enumerate(inputs)})


@pytest.mark.parametrize(("name", "function", "inputs"), EXPORTABLE, ids=[case[0] for case in EXPORTABLE])
def test_onnx_runtime_gives_the_value_and_the_gradient(name, function, inputs, tmp_path):
    def both(*x):
        return [function(*x), *pw.grad(lambda *x: pw.sum(pw.sin(function(*x))), range(len(x)))(*x)]

    compiled, inputs = pw.jit(both), [x.astype("f4") for x in inputs]
    compiled.to_onnx(*inputs, path=tmp_path / "model.onnx")
    assert_close(run_onnx(str(tmp_path / "model.onnx"), inputs), compiled(*inputs), 2e-5)


def test_onnx_keeps_special_values(tmp_path):
    f = pw.jit(lambda x: [x.max(), x[:0].mean(), x.astype("i4"), np.arctan2(x, x), (x > 0) < (x < 2)])
    x = np.array([1, np.nan, np.inf, -1e10, 0], "f4")
    f.to_onnx(x, path=tmp_path / "model.onnx")
    assert_close(run_onnx(str(tmp_path / "model.onnx"), [x]), f(x), 1e-6)


def test_onnx_reduces_halves_in_float32(tmp_path):
    x = np.full((256, 256), 2, "f2")
    pw.jit(pw.mean).to_onnx(x, path=tmp_path / "model.onnx")
    assert run_onnx(str(tmp_path / "model.onnx"), [x]) == [2]


def test_onnx_has_no_random_streams():
    with pytest.raises(pw.Error, match=r"pw\.rand"):
        pw.jit(lambda x: x * pw.rand(1, 5)).to_onnx(X)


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


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_manuals_examples_run(page, tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (HERE.parents[1] / page).read_text(), re.DOTALL)
    code = "\n".join(blocks).replace('backend="pw"', 'backend=__import__("pw").torch.backend')
    (tmp_path / "example.py").write_text(f"import os; os.chdir({os.fspath(tmp_path)!r})\n{code}")
    promised = re.findall(r"print\(.*\)  # (.*)", code)
    assert promised
    assert run_python(tmp_path / "example.py").splitlines() == promised
