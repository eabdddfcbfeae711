"""A function that `pw.jit` has compiled joins the region around it."""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import torch

from pw._arrays import Program
from pw._tracing import Tracer
from pw._transforms import programs
from pw._types import Type
from pw.torch import _operator  # noqa: F401
from pw.torch._aten.rules import Rules, require

rules = Rules()


@rules.add(torch.ops.pw.call.default)
def _call(
    like: Any, text: str, fast_math: bool, operands: Sequence[Tracer], sizes: Sequence[int], find_nan: bool = False
) -> Any:
    require(not fast_math and not find_nan, "it has fast_math or find_nan of its own")
    program, rest = Program.parse(text, False, False), iter(sizes)
    types = [Type(type.element, tuple(itertools.islice(rest, len(type.shape)))) for type in program.signature[1]]
    return programs.call(program, operands, types)
