"""Compiled functions inside JAX's transformations."""

import jax
import numpy as np
import pytest
from jax import numpy as jnp

import pw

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
