"""Functions that take a function and give another."""

from pw._transforms.compiling import Function, jit, set_threads
from pw._transforms.derivatives import grad, jvp, value_and_grad, vjp

__all__ = ["Function", "grad", "jit", "jvp", "set_threads", "value_and_grad", "vjp"]
