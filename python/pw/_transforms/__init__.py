"""Functions that take a function and give another."""

from pw._transforms.batching import vmap
from pw._transforms.compiling import Function, jit, set_threads
from pw._transforms.custom import custom_jvp, custom_vjp
from pw._transforms.derivatives import grad, hessian, jacfwd, jacrev, jvp, value_and_grad, vjp
from pw._transforms.loops import cond, fori_loop, scan, while_loop

__all__ = [
    "Function", "cond", "custom_jvp", "custom_vjp", "fori_loop", "grad", "hessian", "jacfwd", "jacrev", "jit", "jvp",
    "scan", "set_threads", "value_and_grad", "vjp", "vmap", "while_loop",
]  # fmt: skip
