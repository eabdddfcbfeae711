"""What the rules share: how PyTorch converts tensors and Python numbers on their way into a kernel."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import torch
from torch.utils._pytree import tree_leaves, tree_map_only

import pw
from pw._tracing import Tracer
from pw._types import is_float, to_element

aten = torch.ops.aten
# Takes a description of the result, and then the operator's arguments. Its result is converted to that type.
Rule = Callable[..., Any]
GPU_TYPES = {"cuda"}


class Declined(Exception):
    """pw would not give what eager PyTorch gives."""


def require(condition: Any, otherwise: str) -> None:
    if not condition:
        raise Declined(otherwise)


class Rules(dict[Any, Rule]):
    """By overload. A packet such as `aten.add` stands for those of its overloads that change no argument."""

    def add(self, *ops: Any) -> Callable[[Rule], Rule]:
        def register(rule: Rule) -> Rule:
            for op in ops:
                overloads = [op] if hasattr(op, "overloadpacket") else [getattr(op, name) for name in op.overloads()]
                self.update({overload: rule for overload in overloads if not overload._schema.is_mutable})
            return rule

        return register

    def add_formula(self, *ops: Any) -> Callable[[Rule], Rule]:
        """For a kernel whose tensors all have the result's float type, and which rounds a half once, at its end."""

        def register(formula: Rule) -> Rule:
            def rule(like: Any, *args: Any, **kwargs: Any) -> Any:
                require_one_float_type(like, args, kwargs)
                for x in tree_leaves((args, kwargs)):
                    require(not isinstance(x, float) or fits(x, get_compute_type(like)), f"{x} overflows")
                args, kwargs = tree_map_only(Tracer, widen, (args, kwargs))
                return formula(*args, **kwargs)

            self.add(*ops)(rule)
            return formula

        return register


def is_half(dtype: Any) -> bool:
    return dtype in (torch.float16, torch.bfloat16)


def is_on_gpu(like: Any) -> bool:
    return like.device.type in GPU_TYPES


def get_compute_type(like: Any) -> Any:
    return torch.float32 if is_half(like.dtype) else like.dtype


def require_one_float_type(like: Any, *arguments: Any) -> None:
    """Each of PyTorch's kernels has its own way with mixed types: it may promote, narrow or refuse."""
    elements = {x.element for x in tree_leaves(arguments) if isinstance(x, Tracer)}
    require(like.dtype.is_floating_point and elements <= {to_element(like.dtype)}, "the types are not one float type")


def widen(x: Tracer) -> Any:
    return pw.cast(x, "float32") if x.element.endswith("f16") else x


def fits(number: float, dtype: Any) -> bool:
    if dtype.is_floating_point:
        # Only comparisons, which leave a symbolic number open.
        limit = torch.finfo(dtype).max
        return not (limit < number < math.inf or -math.inf < number < -limit)
    if dtype == torch.bool:
        return number in (0, 1)
    return not isinstance(number, float) and torch.iinfo(dtype).min <= number <= torch.iinfo(dtype).max


def convert(x: Any, dtype: Any) -> Any:
    """Where a value does not fit, PyTorch may wrap it, cut it, raise an error or leave the result to the processor."""
    element = to_element(dtype)
    if not isinstance(x, Tracer):
        require(isinstance(x, (bool, int, float)) and fits(x, dtype), f"{x} is no {dtype}")
    elif x.element == element:
        return x
    else:
        require(not is_float(x.element) or element not in ("i32", "i64"), "a float may not fit an integer")
    is_direct = not is_half(dtype) or (isinstance(x, Tracer) and (x.element, element) == ("f64", "f16"))
    return pw.cast(x if is_direct else pw.cast(x, "float32"), dtype)


def as_element(x: Any, like: Any) -> Any:
    """Rounded to the result's type, and then in the type that the kernel computes in."""
    if is_half(like.dtype) and is_on_gpu(like) and not isinstance(x, Tracer):
        # PyTorch's GPU kernels keep some of their numbers in float32.
        require(isinstance(x, (int, float)) and _is_exact_in_halves(x), f"{x} would be rounded")
    return widen(convert(x, like.dtype))


def as_factor(x: Any, like: Any) -> Any:
    """A number or a tensor of rank 0, such as a loss scale, is not rounded to a half first."""
    return as_element(x, like) if isinstance(x, Tracer) and x.size != 1 else convert(x, get_compute_type(like))


def _is_exact_in_halves(number: float) -> bool:
    mantissa, exponent = math.frexp(number)
    return math.isinf(number) or ((mantissa * 256).is_integer() and -13 <= exponent <= 16)


def list_axes(x: Tracer, dim: Any) -> tuple[int, ...]:
    """No axes means all of them, and a scalar counts as having one."""
    dims = [dim] if isinstance(dim, int) else dim
    require(all(-max(x.ndim, 1) <= axis < max(x.ndim, 1) for axis in dims or ()), "there is no such axis")
    return tuple(axis % x.ndim for axis in dims) if dims and x.ndim else tuple(range(x.ndim))
