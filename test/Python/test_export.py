"""From Python to C, and the tools that explain a result."""

import json
import shutil
import subprocess

import numpy as np
import pytest

import pw
from pw_run import Program

pytestmark = pytest.mark.slow

# Too large to be written into the trace.
TABLE = np.random.default_rng(0).standard_normal(20_000)
CALLER = """
#include "libmodel.h"
#include <stdio.h>
#include <string.h>

int main(void) {
  double decay = 0.75, scale[3] = {0.5, -1, 2}, out[5];
  int64_t ids[40];
  for (int i = 0; i < 40; ++i)
    ids[i] = i * 499 - 20;
  if (model_loss(&decay, scale, ids, 40, out, out + 1, out + 2))
    return 1;
  fwrite(out, sizeof out, 1, stdout);
  ids[7] = 20000;
  return model_loss(&decay, scale, ids, 40, out, out + 1, out + 2) != 2 || !strstr(model_error(), "test_export.py");
}
"""


def loss(params, ids):
    def step(state, x):
        state = params["decay"] * state + pw.tanh(params["scale"] * x)
        return state, state

    _, states = pw.scan(step, np.zeros(3), pw.take(TABLE, ids))
    return (states * states).sum()


@pytest.mark.parametrize("triple", ["", "aarch64-linux-gnu"])
def test_a_model_with_indexing_a_loop_and_its_gradient_runs_from_c(triple, tmp_path):
    if triple and not (shutil.which("qemu-aarch64") and shutil.which(f"{triple}-gcc")):
        pytest.skip("needs an emulator and a linker for AArch64")
    params, ids = {"decay": np.float64(0.75), "scale": np.array([0.5, -1, 2])}, np.arange(40) * 499 - 20
    both = pw.jit(pw.value_and_grad(loss))
    cpu = "cortex-a53" if triple else "native"
    both.export(tmp_path / "libmodel.a", params, ids[:5], dynamic={"ids": 0}, triple=triple, cpu=cpu)
    header = " ".join((tmp_path / "libmodel.h").read_text().split())
    assert "*params_decay_data, const double *params_scale_data, const int64_t *ids_data, int64_t ids_size0," in header
    assert "double *result0_data, double *result1_decay_data, double *result1_scale_data)" in header

    (tmp_path / "use.c").write_text(CALLER)
    subprocess.run([f"{triple}-gcc" if triple else "cc", "-static", "use.c", "libmodel.a"], cwd=tmp_path, check=True)
    printed = subprocess.check_output(["qemu-aarch64"] * bool(triple) + ["./a.out"], cwd=tmp_path)
    expected = Program(both.ir(params, ids), 3).run([*params.values(), ids, TABLE], "--target=reference")[0]
    np.testing.assert_allclose(np.frombuffer(printed), np.hstack(expected), rtol=1e-12)


def test_names_and_sizes_of_an_export(tmp_path):
    def split(x, *rest, power):
        return {"low": x[: len(x) // 2] ** power, "count": rest[0].reshape(int(rest[0].size))}

    f, x, path = pw.jit(split, static_argnames="power"), np.ones((6, 2), "f4"), tmp_path / "parts.o"
    f.export(path, x, x, power=2, dynamic={"x": -2})
    header = path.with_suffix(".h").read_text()
    assert all(line in header for line in ["x: ?x2xf32", "rest_0: 6x2xf32", "float *low_data", "int parts_split("])
    f.export(path, x, x, power=2, name="halve", results=["a", "b"])
    header = path.with_suffix(".h").read_text()
    assert all(line in header for line in ["x: 6x2xf32", "a: 3x2xf32", "int parts_halve("])

    for options, message in [
        ({"dynamic": {"y": 0}}, "no argument 'y'"),
        ({"dynamic": {"x": 2}}, "x has 2 axes"),
        ({"dynamic": {"rest_0": 0}}, "axis 0 of rest_0 cannot be dynamic"),
        ({"results": ["a"]}, "has 2 results"),
        ({"triple": "riscv32"}, "the triple must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            f.export(path, x, x, power=2, **options)
    with pytest.raises(ValueError, match="needs a size of 2 or more"):
        f.export(path, x[:1], x, power=2, dynamic={"x": 0})
    assert path.with_suffix(".h").read_text() == header


def norm(x):
    return pw.sqrt((x * x).sum())


def test_find_nan_names_the_line_in_a_gradient():
    checked = pw.jit(norm, find_nan=True)
    assert checked(np.zeros(3)) == 0
    with pytest.raises(
        FloatingPointError, match=r"(?s)test_export.py:\d+.*derivative, makes inf from 0.5 and 0.*pw.sqrt"
    ):
        pw.grad(checked)(np.zeros(3))
    with pytest.raises(FloatingPointError, match=r"argument 0 of @main has nan at \[1\]"):
        checked(np.array([1, 0, np.nan, 0])[::2])
    assert np.isnan(pw.grad(pw.jit(norm))(np.zeros(3))).all()


def test_find_nan_follows_pytorchs_backward():
    torch = pytest.importorskip("torch")
    y = pw.jit(norm, find_nan=True)(torch.zeros(3, requires_grad=True))
    with pytest.raises(FloatingPointError, match="makes inf"):
        y.backward()


def test_a_profile_names_python_lines(tmp_path):
    f, x = pw.jit(lambda x: pw.exp(x), dynamic=True), np.ones(1000, "f4")
    table = f.profile(x, trace=tmp_path / "trace.json", repeat=2)
    assert f"kernel 1: line {f.__wrapped__.__code__.co_firstlineno}" in table
    assert len(json.loads((tmp_path / "trace.json").read_text())["traceEvents"]) == 4
    assert "moves 8000 bytes" in f.explain(x)


def test_a_path_with_a_null_character_is_refused(tmp_path):
    f, x = pw.jit(lambda x: x + 1), np.ones(3)
    with pytest.raises(ValueError, match="null character"):
        f.profile(x, trace=f"{tmp_path}/a\0b.json", repeat=1)
    with pytest.raises(ValueError, match="null character"):
        f.export(f"{tmp_path}/libf.so\0/libg.so", x)
    assert not list(tmp_path.iterdir())
