"""`hasattr` and `getattr` on a traced array answer for the array that it stands for, whose attributes differ."""

from __future__ import annotations

import sys
from typing import Any

from pw._numpy import refusals, tensors
from pw._tracing import Tracer
from pw._tracing.callers import get_action, is_probing
from pw._tracing.tracer import get_class, get_library


def _really_has(x: Tracer, name: str) -> bool:
    # The class of JAX's arrays is abstract.
    return hasattr(sys.modules["jax"].numpy.zeros(0) if get_library(x) == "jax" else get_class(x), name)


class Optional:
    """An attribute of every tracer that some of the arrays lack."""

    def __init__(self, name: str, attribute: Any) -> None:
        self.name, self.attribute = name, attribute

    def __get__(self, x: Tracer | None, owner: Any = None) -> Any:
        if x is not None and is_probing(sys._getframe(1), self.name) and not _really_has(x, self.name):
            raise AttributeError(self.name)
        return self.attribute.__get__(x, owner)


def get_missing(x: Tracer, name: str) -> Any:
    """`__getattr__`."""
    if name == "detach" and get_library(x) == "torch":
        return lambda: tensors.detach(x)
    if is_probing(frame := sys._getframe(1), name) and not name.startswith("_") and _really_has(x, name):
        if get_action(frame) == "hasattr":
            return None
        try:
            refusals.refuse_attribute(x, name)
        except AttributeError as error:
            # An AttributeError would send the code down the path for arrays that lack it.
            raise TypeError(*error.args) from None
    return refusals.refuse_attribute(x, name)
