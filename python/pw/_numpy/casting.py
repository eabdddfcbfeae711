"""The types in which NumPy computes, given the operands and the keywords `dtype`, `signature`, `casting` and `out`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np

from pw._ops.operands import common_type, convert, lift, operand_type
from pw._tracing import Tracer
from pw._types import NAMES, Type, is_float, promote, to_element

# These add up in a type that holds both their operands and `out`.
ACCUMULATING = {"sum", "prod", "mean", "var", "std", "cumsum", "cumprod", "cumulative_sum", "cumulative_prod", "trace"}
# These take several steps, each of which stores in `out`.
WORKING_IN_OUT = ("ptp", "round", "around")
# These convert each part for `out` by itself.
JOINING = ("concatenate", "stack")
# These end in a ufunc, so their result broadcasts to `out`.
STRETCHING = ("clip", "outer", "fix", "isposinf", "isneginf")
# How these convert their result for `out`, unless they are given `casting`. The others convert anything.
OUT_CASTING = {
    **dict.fromkeys(JOINING + STRETCHING + WORKING_IN_OUT, "same_kind"),
    **dict.fromkeys(("dot", "multi_dot"), "no"),
    "einsum": "safe",
}


def _stand_in(element: str) -> Any:
    """NumPy has no bfloat16."""
    return np.dtype(NAMES[element.replace("bf16", "f32")])


def _describe(x: Any) -> Any:
    """As `ufunc.resolve_dtypes` takes it."""
    element, _, weak, *_ = operand_type(x)
    return (float if is_float(element) else int) if weak and element != "i1" else _stand_in(element)


def _describe_out(out: Any) -> Any:
    return _stand_in(out.element) if isinstance(out, Tracer) else None


def expect_castable(element: str, wanted: str, casting: Any) -> None:
    if not np.can_cast(_stand_in(element), _stand_in(wanted), casting):
        raise TypeError(
            f"{NAMES[element]} cannot become {NAMES[wanted]} by the casting rule {casting!r}; convert it with astype"
        )


def _to_elements(dtypes: Sequence[Any], wanted: str) -> list[str]:
    return ["bf16" if wanted == "bf16" and own.kind == "f" else to_element(own) for own in dtypes]


def resolve_call(
    ufunc: Any, operands: Sequence[Any], outs: Sequence[Any], dtype: Any, signature: Any, casting: str
) -> tuple[list[Any], list[str]]:
    """The operands as the ufunc's own inner loop would get them, and the elements of its results."""
    common = common_type(operands)
    wanted = common.element if dtype is None else to_element(dtype)
    if dtype is not None:
        if signature is not None:
            raise TypeError("a ufunc takes dtype= or signature=, but not both")
        signature = (None,) * ufunc.nin + (_stand_in(wanted),) * ufunc.nout
    chosen = {} if signature is None else {"signature": signature}
    loop = ufunc.resolve_dtypes((*map(_describe, operands), *map(_describe_out, outs)), casting=casting, **chosen)
    elements, converted = _to_elements(loop, wanted), []
    for x, element in zip(operands, elements, strict=False):
        # A number takes the others' type by itself, and its value may choose a faster op, as an exponent of 2 does.
        follows = (
            operand_type(x).weak and not common.weak and promote([operand_type(x), Type(element)]).element == element
        )
        converted.append(x if follows else convert(x, element))
    return converted, elements[ufunc.nin :]


def resolve_reduction(ufunc: Any, array: Any, out: Any, dtype: Any) -> Tracer:
    """The array in the type that `ufunc.reduce` and its kin work in."""
    x = lift(array)
    wanted = x.element if dtype is None else to_element(dtype)
    signature = (None if dtype is None else _stand_in(wanted), None, None)
    given = (_describe_out(out), _stand_in(x.element), None)
    loop = ufunc.resolve_dtypes(given, signature=signature, casting="unsafe", reduction=True)
    return convert(x, _to_elements(loop, wanted)[1])


def follow_out(name: str, arguments: dict[str, Any], out: Tracer) -> None:
    """Changes the arguments of the function of that name, if the type of `out` decides in which type it works."""
    if name in JOINING:
        if arguments.get("dtype") is not None:
            raise TypeError(f"np.{name} takes out= or dtype=, but not both")
        arguments["dtype"] = out.dtype
    elif name in WORKING_IN_OUT:
        arguments["a"] = convert(arguments["a"], _join([arguments["a"], out]))
    elif arguments.get("dtype") is None and name == "einsum":
        arguments["dtype"] = NAMES[_join([out, *(x for x in arguments["operands"] if hasattr(x, "dtype"))])]
    elif arguments.get("dtype") is None and name.removeprefix("nan") in ACCUMULATING:
        element = _join([next(iter(arguments.values())), out])
        arguments["dtype"] = NAMES[element] if is_float(element) else None


def _join(arrays: Sequence[Any]) -> str:
    return promote(Type(lift(x).element) for x in arrays).element
