"""Notes on the new arrays that the user's calls give how NumPy or PyTorch would have stored them."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Callable
from typing import Any

import numpy as np

from pw._arrays import is_tensor, type_of
from pw._tracing import Tracer, aliasing, layouts
from pw._tracing.layouts import Layout, Operand
from pw._tracing.libraries import find_library, get_strides
from pw._tracing.tracer import get_library, has_memory
from pw._tree import map_parts
from pw._types import NUMBER_OF

# Where NumPy's other functions give a scalar, these give an array of no axes.
GIVE_ARRAYS = {"where", "copy", "array", "asarray", "pad", "tensordot"}
GIVE_ARRAYS |= {"zeros_like", "ones_like", "empty_like", "full_like"}
# These methods give whichever of the two they are called on.
KEEP_KIND = {"copy", "astype", "__copy__"}


def _describe(x: Any) -> Any:
    """Arrays of integers that are known stay as they are, since their values may decide a shape."""
    if isinstance(x, Tracer) and x.type.weak:
        return x.known.value if x.known else NUMBER_OF.get(x.element, float)(0)
    if isinstance(x, Tracer):
        return Operand(aliasing.get_layout(x), x.element, get_library(x))
    if is_tensor(x) or (type(x) is np.ndarray and x.dtype.kind == "f"):
        shape, strides = tuple(x.shape), get_strides(x)
        return Operand(Layout(lambda _: layouts.make_phantom(shape, strides)), type_of(x).element, find_library(x))
    return x


def _make_layout(original: Callable[..., Any], call: Any, position: int | None, result: Tracer) -> Layout:
    operands: list[Operand] = []

    def describe(x: Any) -> Any:
        if type(own := _describe(x)) is Operand:
            operands.append(own)
        return own

    described = map_parts(describe, call)

    def run(convert: Callable[[Any], Any]) -> Any:
        args, kwargs = map_parts(convert, described)
        found = original(*args, **kwargs)
        return np.asarray(found if position is None else found[position])

    def repeat(stand_in: Callable[[Any], Any]) -> Any:
        if any(x.library == "torch" for x in operands):
            torch = sys.modules["torch"]
            is_of_torch: Callable[[Any], bool] = lambda x: isinstance(x, Operand) and x.library == "torch"
            # A graph that PyTorch is tracing must not get these ops. What tensors cannot do has NumPy's meaning.
            with contextlib.suppress(Exception), torch.utils._python_dispatch._disable_current_modes():
                return run(lambda x: torch.from_numpy(stand_in(x)) if is_of_torch(x) else stand_in(x))
        return run(stand_in)

    return layouts.of_result(repeat, operands, result.shape)


def _is_among(x: Tracer, operands: list[Tracer]) -> bool:
    """Whether it is one of them, or a view of one."""
    whole = x.window and x.window.trace_back().memory
    return any(x is own or (own.window and own.window.trace_back().memory is whole) for own in operands)


def _gives_array(name: str, is_method: bool, first: Tracer, parts: list[Any]) -> bool:
    if name == "__getitem__":
        return any(part is ... for part in parts)
    return name in KEEP_KIND and has_memory(first) if is_method else name in GIVE_ARRAYS


def note_origin(returned: Any, name: str, is_method: bool, original: Callable[..., Any], call: Any) -> None:
    """`original(*args, **kwargs)` is what the user's line would have run, and `call` is that pair."""
    if isinstance(returned, Tracer) and returned.ndim == 1 and not returned.window:
        # A vector has only one order.
        return
    parts: list[Any] = []
    map_parts(parts.append, call)
    operands = [x for x in parts if isinstance(x, Tracer)]
    for position, result in enumerate(returned) if isinstance(returned, (tuple, list)) else [(None, returned)]:
        if not isinstance(result, Tracer) or result.type.weak or _is_among(result, operands):
            continue
        # It may be a view of something that pw has made on the way.
        result.name, result.window = aliasing.peek(result).name, None
        if result.ndim > 1:
            result.layout = _make_layout(original, call, position, result)
        elif not result.ndim and _gives_array(name, is_method, operands[0], parts):
            aliasing.get_window(result)
