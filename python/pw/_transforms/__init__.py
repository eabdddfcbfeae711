"""Functions that take a function and give another."""

from pw._transforms.batching import vmap
from pw._transforms.compiling import Function, jit, set_threads
from pw._transforms.custom import custom_jvp, custom_vjp
from pw._transforms.derivatives import grad, hessian, jacfwd, jacrev, jvp, value_and_grad, vjp

__all__ = [
    "Function", "custom_jvp", "custom_vjp", "grad", "hessian", "jacfwd", "jacrev", "jit", "jvp", "set_threads",
    "value_and_grad", "vjp", "vmap",
]  # fmt: skip
