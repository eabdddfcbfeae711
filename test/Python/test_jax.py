"""Compiled functions inside JAX's transformations."""

import gc
import subprocess
import sys
from pathlib import Path

import jax
import numpy as np
import pytest
from jax import numpy as jnp

import pw
from pw._arrays import Program

X, GAIN = np.linspace(-2, 2, 12, dtype="f4").reshape(4, 3), np.array([1, 2, 3], "f4")


def plain(x, gain):
    return x * x * gain / (1 + x**4)


total = lambda f: lambda x, gain: jnp.sin(f(jnp.cos(x), gain)).sum()
TRANSFORMS = {
    "jit": jax.jit,
    "grad": lambda f: jax.grad(total(f), (0, 1)),
    "vmap": lambda f: jax.jit(jax.vmap(f, (1, 0))),
    "gradients of examples": lambda f: jax.jit(jax.vmap(jax.value_and_grad(total(f), 1), (0, None))),
    "gradient of a batch": lambda f: jax.jit(jax.grad(total(jax.vmap(f, (0, None))), 1)),
    "hessian": lambda f: jax.jit(jax.hessian(total(f), 1)),
    "reverse twice": lambda f: jax.jit(jax.jacrev(jax.grad(total(f), 1), 1)),
    "scan": lambda f: jax.grad(lambda x, gain: jax.lax.scan(lambda c, row: (f(row, c), 0), gain, x)[0].sum(), 1),
    "a number": lambda f: jax.jit(lambda x, gain: f(x, 2.5)),
}


@pytest.mark.parametrize("name", TRANSFORMS)
def test_it_gives_what_jax_gives(name):
    found, expected = (jax.tree.leaves(TRANSFORMS[name](f)(X, GAIN)) for f in (pw.jit(plain), plain))
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_allclose(a, b, 2e-5, 1e-6, strict=True)


def test_xla_calls_it_without_python():
    text = TRANSFORMS["gradients of examples"](pw.jit(plain)).lower(X, GAIN).as_text()
    assert "custom_call @pw_call" in text and "python" not in text


def test_integers_pass_and_have_no_tangent():
    f = pw.jit(lambda x, i: (x[i] ** 2, x.argmax(), x > 1))
    gradient, (position, mask) = jax.jit(
        jax.grad(lambda x: (f(x, jnp.array([2, 2]))[0].sum(), f(x, 0)[1:]), has_aux=True)
    )(GAIN)
    assert (gradient.tolist(), position.dtype, position, mask.tolist()) == ([0, 0, 12], np.int32, 2, [0, 1, 1])


def test_a_custom_rule_serves_jax_too():
    clipped = pw.custom_vjp(lambda x: x * 1)
    clipped.defvjp(lambda x: (x, None), lambda _, seed: (pw.clamp(seed, -1, 1),))
    f = pw.jit(lambda x: clipped(x) * 5)
    assert jax.jit(jax.grad(lambda x: f(x).sum()))(GAIN).tolist() == [1] * 3
    assert jax.grad(lambda x: jax.vmap(f)(x).sum())(GAIN).tolist() == [1] * 3


def test_a_bad_index_is_an_error_of_xlas():
    with pytest.raises(Exception, match=r"index 7 .*size 3"):
        jax.jit(pw.jit(lambda x, i: x[i]))(GAIN, np.array([7], "i4")).block_until_ready()


def test_it_is_lowered_for_cuda():
    lowered = jax.jit(jax.grad(total(pw.jit(plain)))).trace(X, GAIN).lower(lowering_platforms=("cuda",))
    assert lowered.as_text().count("custom_call @pw_call") == 2


@pytest.mark.slow
def test_on_xlas_stream(tmp_path):
    scripts, library = Path(__file__).parent / "scripts", tmp_path / "as_on_a_gpu.so"
    flags = ["-shared", "-fPIC", "-std=c++17", "-I", jax.ffi.include_dir(), "-o", library]
    subprocess.run(["c++", scripts / "as_on_a_gpu.cc", *flags], check=True)
    done = subprocess.run([sys.executable, scripts / "as_on_a_gpu.py", library], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()[-3000:]


@pytest.mark.slow
def test_on_several_devices():
    done = subprocess.run([sys.executable, Path(__file__).parent / "scripts/on_a_mesh.py"], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()[-3000:]


@pytest.mark.parametrize("transform", [jax.jit, lambda f: lambda x: jax.vmap(f)(x[None])[0], jax.checkpoint])
def test_what_jax_does_not_hold_keeps_its_64_bits(transform):
    table, times, x = np.full(16385, 2**40 + 3), 1e9 + np.arange(16385.0), jnp.ones(16385, "f4")
    closing = pw.jit(lambda x: x * ((x.astype("i8") + table) % 1000) + x * (times - 1e9))
    taking = pw.jit(lambda x, times, start: x * (times - start))
    f = lambda x: closing(x) + taking(x, times, 1e9 + 1)
    expected = (779 + 2 * np.arange(16385)).tolist()
    assert transform(f)(x).tolist() == jax.grad(lambda x: transform(f)(x).sum())(x).tolist() == expected


@pytest.mark.parametrize(
    ("transform", "value"),
    [
        (jax.jit, -1),
        (jax.vmap, -1),
        (lambda f: jax.jit(jax.vmap(f)), -1),
        (jax.jacrev, 0),
        (lambda f: jax.jit(jax.jacfwd(f)), 0),
    ],
)
def test_find_nan_names_the_line(transform, value):
    f = transform(pw.jit(lambda x: pw.sqrt(x), find_nan=True))
    assert np.isfinite(f(jnp.ones(2))).all()
    with pytest.raises(Exception, match=r"test_jax.py:\d+.*makes -?(nan|inf)"):
        f(jnp.full(2, value, "f4")).block_until_ready()


def test_a_compiled_program_owns_its_code():
    """It outlives all that Python had of pw's, and can be stored."""
    check = [jax.export.DisabledSafetyCheck.custom_call("pw_call")]
    stored = jax.export.export(jax.jit(pw.jit(lambda x: x * 7.5)), disabled_checks=check)(GAIN).serialize()
    compiled = jax.jit(pw.jit(lambda x: x * 8.5)).lower(GAIN).compile()
    Program.parse.cache_clear(), jax.clear_caches(), gc.collect()
    assert (jax.export.deserialize(stored).call(GAIN) + compiled(GAIN)).tolist() == [16, 32, 48]


def test_programs_are_freed():
    def run(numbers):
        for k in numbers:
            jax.jit(pw.jit(lambda x, k=k: x + k))(GAIN).block_until_ready()
        Program.parse.cache_clear(), jax.clear_caches(), gc.collect()
        return count_code_mappings()

    def count_code_mappings():
        lines = map(str.split, Path("/proc/self/maps").read_text().splitlines())
        return sum("x" in words[1] and len(words) == 5 for words in lines)

    before = run(range(3))
    assert run(range(3, 23)) - before < 10
