"""pw inside JAX's transformations. It loads itself when a compiled function meets one of JAX's arrays."""

from pw.jax._placement import needs_placement
from pw.jax._primitive import apply, make_weak

__all__ = ["apply", "make_weak", "needs_placement"]
