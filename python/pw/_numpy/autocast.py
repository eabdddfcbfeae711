"""`torch.autocast`, which changes the types in which some operators and methods of tensors compute."""

from __future__ import annotations

import operator
import sys
from collections.abc import Sequence
from typing import Any

from pw._arrays import is_tensor
from pw._numpy.promotion import describe
from pw._ops.operands import convert
from pw._tracing import current
from pw._types import is_half, to_element

# By device, those that take halves to float32. Products go the other way.
WIDENED = {"cpu": {"prod", "trace"}, "cuda": {"cumprod", "cumsum", "pow", "prod", "sum"}}


def _find_device(operands: Sequence[Any]) -> str:
    """A program runs on a GPU if any of its tensors lies there."""
    graph, tape = current(), current().module.numbers
    while graph.parent:
        graph = graph.parent
    given = (tape.add_argument(i, x) for i, x in enumerate(graph.module.layouts.sample.arguments) if is_tensor(x))
    places = [tape.force(tape.apply(operator.attrgetter("is_cuda"), [x])) for x in given]
    return "cuda" if any(places) or any(x.is_cuda for x in (*graph.captured, *operands) if is_tensor(x)) else "cpu"


def cast_operands(name: str, operands: Sequence[Any]) -> Sequence[Any]:
    """As PyTorch would before the operator or method of that name."""
    elements = [own.element if own and own.library == "torch" else "" for own in map(describe, operands)]
    if name == "matmul":
        eligible = [all(elements) and (element == "f32" or is_half(element)) for element in elements]
    else:
        # PyTorch divides a number by a tensor through `reciprocal`, which it widens as it does a power.
        name = "pow" if name == "truediv" and not elements[0] else name
        eligible = [is_half(element) and any(name in own for own in WIDENED.values()) for element in elements]
    if not any(eligible):
        return operands
    torch = sys.modules["torch"]
    current().module.expect_same_autocast()
    if not torch._C._is_any_autocast_enabled() or not torch.is_autocast_enabled(device := _find_device(operands)):
        return operands
    if name != "matmul" and name not in WIDENED[device]:
        return operands
    element = to_element(torch.get_autocast_dtype(device)) if name == "matmul" else "f32"
    return [convert(x, element) if own else x for x, own in zip(operands, eligible, strict=True)]
