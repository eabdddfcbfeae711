"""Makes PyTorch's compiler check, before each run of a graph, what a trace in that graph depends on."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
from torch._dynamo.source import GlobalStateSource
from torch._guards import Guard, TracingContext

from pw._core import check_guards
from pw._tracing.outside.arrays import take_snapshot
from pw._tracing.outside.guards import ARRAY


def add_guards(guards: tuple[Any, ...], captured: Sequence[Any]) -> None:
    """The graph holds a copy of each NumPy array that the trace would read where it lies."""
    if (context := TracingContext.try_get()) is None:
        return
    copied = ((ARRAY, x, x, take_snapshot(x)) for x in captured if type(x) is np.ndarray)
    is_current = functools.partial(check_guards, (*guards, *copied))

    def build(builder: Any, guard: Any) -> None:
        reason = "something that a function of pw's reads from outside has changed"
        builder.add_python_lambda_leaf_guard_to_root(["is_current()"], [reason], {"is_current": is_current})

    context.guards_context.dynamo_guards.add(Guard(GlobalStateSource(), build))
