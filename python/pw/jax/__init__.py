"""pw inside JAX's transformations. It loads itself when a compiled function meets one of JAX's traced values."""

from pw.jax._primitive import apply

__all__ = ["apply"]
