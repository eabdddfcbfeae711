"""Holds pw against JAX on four devices, which a process must ask for before it first uses JAX."""

import jax
import numpy as np
from jax import numpy as jnp
from jax.sharding import AxisType, NamedSharding
from jax.sharding import PartitionSpec as P

import pw

jax.config.update("jax_num_cpu_devices", 4)
X, W = np.arange(1, 17, dtype="f4").reshape(8, 2) / 8, np.array([2, 3], "f4")
ROWS, WHOLE = P("i"), P()
AUTO, EXPLICIT = (jax.make_mesh((2, 2), ("i", "j"), (kind,) * 2) for kind in (AxisType.Auto, AxisType.Explicit))


def plain(x, w):
    return x * x * w * w


def shard(f, specs=(ROWS, WHOLE), out=ROWS, **options):
    return jax.shard_map(f, mesh=AUTO, in_specs=specs, out_specs=out, **options)


def gradients(f):
    return jax.grad(lambda *xs: jnp.sin(f(*xs)).sum(), (0, 1))


def on_mesh(f, mesh):
    def run(x, w):
        with jax.set_mesh(mesh):
            return f(jax.device_put(x, NamedSharding(mesh, P("i"))), jnp.asarray(w))

    return run


def on_device(f):
    return lambda x, w: f(jax.device_put(x, jax.devices()[2]), jnp.asarray(w))


def step(f):
    return lambda x, w: jax.grad(lambda w: jax.lax.pmean(f(x, w).sum(), "i"))(w)


def recur(f):
    return lambda x, w: jax.lax.scan(lambda carry, _: (f(carry, w) / 9, None), x, length=2)[0]


VALUES = {
    "a shared weight": lambda f: jax.jit(gradients(shard(f))),
    "two axes": lambda f: jax.jit(gradients(shard(f, (P("i"), P("j")), P("i", "j")))),
    "unchecked": lambda f: jax.jit(gradients(shard(f, check_vma=False))),
    "some axes": lambda f: jax.jit(gradients(shard(f, axis_names={"i"}))),
    "without jit": lambda f: gradients(shard(f)),
    "a data-parallel step": lambda f: jax.jit(shard(step(f), out=P())),
    "a Hessian": lambda f: jax.jit(jax.hessian(lambda x, w: shard(f)(x, w).sum(), 1)),
    "a map in a shard": lambda f: jax.jit(gradients(shard(jax.vmap(f, (0, None))))),
    "a loop in a shard": lambda f: jax.jit(gradients(shard(recur(f)))),
    "a number in a shard": lambda f: jax.jit(gradients(shard(lambda x, w: f(x, 0.5) * w))),
    "pmap": lambda f: lambda x, w: jax.pmap(step(f), "i", in_axes=(0, None))(x[:4], w),
    "sharded arrays": lambda f: on_mesh(f, AUTO),
    "gradients of sharded arrays": lambda f: on_mesh(jax.jit(gradients(f)), AUTO),
    "uncommitted results": lambda f: lambda x, w: f(jnp.asarray(x), w) + jax.device_put(x, jax.devices()[3]),
}
PLACES = {
    "another device": on_device,
    "gradients on another device": lambda f: on_device(gradients(f)),
    "explicit axes": lambda f: on_mesh(f, EXPLICIT),
    "gradients on explicit axes": lambda f: on_mesh(jax.jit(gradients(recur(f))), EXPLICIT),
    "a map over an explicit axis": lambda f: on_mesh(jax.jit(gradients(jax.vmap(f, (0, None)))), EXPLICIT),
}

for name, transform in (VALUES | PLACES).items():
    found, expected = (jax.tree.leaves(transform(f)(X, W)) for f in (pw.jit(plain), plain))
    for a, b in zip(found, expected, strict=True):
        np.testing.assert_allclose(a, b, 1e-4, 1e-4, err_msg=name, strict=True)
        assert name not in PLACES or a.sharding.is_equivalent_to(b.sharding, a.ndim), name
    print(name)

assert "kernel" in pw.jit(plain).explain(jax.device_put(X, jax.devices()[2]), W)
