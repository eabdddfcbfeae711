"""The methods that mean one thing on NumPy's arrays and another on PyTorch's tensors. These are PyTorch's."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from typing import Any, NoReturn

from pw import _ops as ops
from pw._numpy import views
from pw._numpy.promotion import compute_as_pytorch, describe
from pw._numpy.table import FUNCTIONS
from pw._ops.keys import is_basic, is_integer
from pw._ops.layout import order_swapped
from pw._tracing import Tracer
from pw._tracing.aliasing import Step
from pw._tracing.idioms import USE_TORCH_COMPILE
from pw._tracing.shapes import is_list
from pw._types import NAMES, is_float, to_dtype

# The methods of PyTorch's that Python's operators call to change a tensor.
UPDATES = {"add_", "sub_", "mul_", "div_", "pow_", "remainder_", "floor_divide_"}
UPDATES |= {f"__i{name}__" for name in ("and", "or", "xor", "lshift", "rshift", "floordiv", "mod", "pow")}


def get_dtype(element: str) -> Any:
    return getattr(sys.modules["torch"], NAMES[element])


class Dtype:
    """The dtype of a traced tensor. It serves as NumPy's, and is also equal to PyTorch's."""

    def __init__(self, element: str) -> None:
        self.element, self.dtype, self.is_floating_point = element, to_dtype(element), is_float(element)

    def __eq__(self, other: Any) -> Any:
        if isinstance(other, (Dtype, sys.modules["torch"].dtype)):
            return str(other).removeprefix("torch.") == NAMES[self.element]
        return self.dtype == other

    def __hash__(self) -> int:
        return hash(get_dtype(self.element))

    def __str__(self) -> str:
        return f"torch.{NAMES[self.element]}"

    __repr__ = __str__

    def __getattr__(self, name: str) -> Any:
        return getattr(object.__getattribute__(self, "dtype"), name)


# Each takes NumPy's method, and then the arguments.
Method = Callable[..., Any]


def _transpose(usual: Method, x: Tracer, *axes: Any) -> Any:
    return usual(x, order_swapped(x.ndim, *axes)) if len(axes) == 2 else usual(x, *axes)


def _read_axis(axis: Any) -> Any:
    """No axes stand for all."""
    return None if is_list(axis) and not len(axis) else axis


def _reduce(usual: Method, x: Tracer, axis: Any = None, *args: Any, **kwargs: Any) -> Any:
    return usual(x, _read_axis(axis), *args, **kwargs)


def _spread(usual: Method, x: Tracer, axis: Any = None, unbiased: Any = True, /, **kwargs: Any) -> Any:
    axis, unbiased = (None, axis) if type(axis) is bool else (kwargs.pop("axis", axis), unbiased)
    if type(unbiased) is not bool:
        raise TypeError(f"after the axis comes whether to divide by n - 1, but it is {unbiased!r}")
    return usual(
        x, _read_axis(axis), **kwargs if kwargs.keys() & {"ddof", "correction"} else kwargs | {"ddof": unbiased * 1}
    )


def _define_extreme(name: str) -> Method:
    def method(usual: Method, x: Tracer, axis: Any = None, keepdims: bool = False, **kwargs: Any) -> Any:
        if (other := describe(axis)) and other.library == "torch":
            return compute_as_pytorch(name, getattr(ops, f"{name}imum"), [x, axis])
        if axis is None or is_list(axis) or kwargs:
            return usual(x, axis, keepdims=keepdims, **kwargs)
        indices = getattr(ops, f"arg{name}")(x, axis, keepdims=True)
        pair = ops.take_along_axis(x, indices, axis), indices
        return getattr(sys.modules["torch"].return_types, name)([y if keepdims else ops.squeeze(y, axis) for y in pair])

    return method


def _repeat(usual: Method, x: Tracer, *counts: Any, **kwargs: Any) -> Any:
    """PyTorch has no `axis`, so with that the call is NumPy's."""
    if kwargs:
        return usual(x, *counts, **kwargs)
    counts = counts[0] if len(counts) == 1 and is_list(counts[0]) else counts
    if len(counts) < x.ndim:
        raise ValueError(f"a tensor of {x.ndim} axes repeats by as many counts, not {len(counts)}; see np.repeat")
    return FUNCTIONS["tile"](x, counts)


def _flatten(usual: Method, x: Tracer, *args: Any, **kwargs: Any) -> Any:
    return usual(x, *args, **kwargs) if args or kwargs else views.reshape(x, x.size)


def _refuse_put(usual: Method, *args: Any, **kwargs: Any) -> NoReturn:
    raise TypeError("on a tensor this gives a changed copy, which pw does not trace; write np.put or x.at[i].set")


def _take_integers(x: Tracer, key: Any) -> tuple[Tracer, Any]:
    """PyTorch takes the integers of a key first, so they do not part its arrays from each other or from their place."""
    items = key if isinstance(key, tuple) else (key,)
    is_single = [is_integer(item) or views.is_offset(item) for item in items]
    if not any(is_single) or all(single or is_basic(item) for single, item in zip(is_single, items, strict=True)):
        return x, key
    first: list[Any] = []
    for single, item in zip(is_single, items, strict=True):
        is_mask = not single and not is_basic(item) and (array := ops.asarray(item)).element == "i1"
        first += [item] if single or item is ... else [slice(None)] * (array.ndim if is_mask else item is not None)
    return views.get_item(x, tuple(first)), tuple(x for single, x in zip(is_single, items, strict=True) if not single)


METHODS: dict[str, Method] = {
    **dict.fromkeys(("sum", "mean"), _reduce),
    **dict.fromkeys(("std", "var"), _spread),
    **{name: _define_extreme(name) for name in ("max", "min")},
    "transpose": _transpose,
    "repeat": _repeat,
    "flatten": _flatten,
    "put": _refuse_put,
    "__pos__": lambda usual, x: x,
    "__getitem__": lambda usual, x, key: usual(*_take_integers(x, key)),
    "__setitem__": lambda usual, x, key, value: usual(*_take_integers(x, key), value),
}


def call_method(name: str, usual: Method, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    try:
        return METHODS[name](usual, *args, **kwargs) if name in METHODS else usual(*args, **kwargs)
    except (TypeError, ValueError) as error:
        if not name.startswith("__") and "keyword argument" not in str(error) and "torch." not in str(error):
            error.args = (f"{error}; x.{name} has NumPy's parameters here; {USE_TORCH_COMPILE}",)
        raise


def detach(x: Tracer) -> Tracer:
    """A view that passes no gradient."""
    return views.view(x, Step(ops.stop_gradient, None, lambda array: array, lambda tensor: tensor.detach()))


def call_function(kind: type, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
    """For an operator with a tensor on its left, PyTorch takes a TypeError as a sign to ask the tracer."""
    name = getattr(function, "__name__", "this function")
    if name == "__getitem__":
        return ops.index(*_take_integers(*args))
    if name in UPDATES:
        raise ValueError(
            "a tensor that is no argument of the function cannot take traced values in place; pass it as an argument, "
            "or write `a = a + b` rather than `a += b`"
        )
    own = f"write pw.{name}, or " if hasattr(ops, name) or name in FUNCTIONS else ""
    raise TypeError(f"pw.jit traces NumPy's functions and pw's, but not torch.{name}; {own}{USE_TORCH_COMPILE}")
