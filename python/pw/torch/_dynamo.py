"""What PyTorch's compiler reads when the function that it traces calls one of pw's."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import torch

from pw._arrays import is_tensor
from pw._tracing.keys import PLAIN
from pw._tracing.outside.watching import Watched
from pw._transforms.compiling import BY_SERIAL
from pw.torch._guards import add_guards

# Whether `nonstrict_trace` does.
TAKES_MODULES = torch.__version__ >= "2.16"


def _find_obstacle(found: Watched) -> str:
    if any(map(is_tensor, found.trace.captured)):
        return "a graph cannot follow a tensor that a function of pw's closes over; pass it as an argument"
    if found.trace.hosts or found.trace.written or found.trace.changes:
        return "a function of pw's cannot change an argument inside a graph"
    return "a function of pw's that is traced at every call cannot be part of a graph" * (found.guards is None)


@torch._dynamo.nonstrict_trace  # type: ignore[misc]
def _call(serial: str, args: Sequence[Any], kwargs: dict[str, Any], settings: str) -> Any:
    """It runs on stand-ins for the tensors, and so leaves `torch.ops.pw.call` in the graph. After an error here,
    PyTorch ends the graph and calls the function outside it."""
    if torch.compiler.is_dynamo_compiling():
        # The graph has ended, and PyTorch is about to make one of this function's own code.
        return _call_outside(serial, args, kwargs)
    found, operands, sizes = BY_SERIAL[serial]._find_trace(args, kwargs)
    if not (obstacle := _find_obstacle(found)):
        add_guards(found.guards or (), found.trace.captured)
        return found.trace.call(operands, sizes)
    if torch.compiler.is_compiling():
        raise TypeError(obstacle)
    return _call_outside(serial, args, kwargs)


@torch.compiler.disable  # type: ignore[misc]
def _call_outside(serial: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    return BY_SERIAL[serial]._run(args, kwargs)


def _is_setting(value: Any) -> bool:
    return all(map(_is_setting, value)) if type(value) in (tuple, list) else type(value) in (*PLAIN, float)


def _list_settings(module: Any) -> list[str]:
    return [f"{value}" for part in module.modules() for value in part.__dict__.values() if _is_setting(value)]


def add_to_graph(serial: str, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """PyTorch compiles again only when something that it has read changes, so a module's settings are read here."""
    modules = [x for x in (*args, *kwargs.values()) if isinstance(x, torch.nn.Module)]
    if modules and not TAKES_MODULES:
        return _call_outside(serial, args, kwargs)
    return _call(serial, args, kwargs, ",".join([setting for x in modules for setting in _list_settings(x)]))
