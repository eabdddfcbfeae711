"""The operators and methods of a traced value. In the user's code they have the meaning of the array's own library."""

from __future__ import annotations

import copy
import functools
import operator
import sys
from collections.abc import Callable, Sequence
from typing import Any

from pw import _ops as ops
from pw._numpy import autocast, dispatch, numbers, overflow, probing, promotion, refusals, tensors, views
from pw._numpy.origins import note_origin
from pw._numpy.pointwise import check_exponent
from pw._numpy.table import FUNCTIONS
from pw._ops.operands import convert, lift
from pw._ops.updating import At
from pw._tracing import Tracer, active_graph, aliasing
from pw._tracing.callers import get_action, is_applying_operator, is_testing_identity, tests_truth_by_identity
from pw._tracing.graph import ESCAPED
from pw._tracing.idioms import USE_TORCH_COMPILE
from pw._tracing.places import is_called_by_user
from pw._tracing.shapes import expect_equal, is_list
from pw._tracing.tracer import Number, get_library, has_memory
from pw._types import Type, get_kind, is_float, to_dtype

Function = Callable[..., Any]


def _power(a: Any, b: Any) -> Any:
    """The operator of NumPy and of PyTorch takes a root, which differs from the power at -0 and -inf."""
    is_root = type(b) is float and b == 0.5 and a.ndim and is_float(a.element)
    return ops.sqrt(a) if is_root else ops.pow(a, b)


# By the name in the module `operator`: the name of NumPy's ufunc, and what records it.
ARITHMETIC: dict[str, tuple[str, Function]] = {
    "add": ("add", ops.add),
    "sub": ("subtract", ops.sub),
    "mul": ("multiply", ops.mul),
    "truediv": ("divide", ops.div),
    "floordiv": ("floor_divide", ops.floor_divide),
    "mod": ("remainder", ops.remainder),
    "pow": ("power", _power),
    "matmul": ("matmul", ops.matmul),
    "and": ("bitwise_and", ops.bitwise_and),
    "or": ("bitwise_or", ops.bitwise_or),
    "xor": ("bitwise_xor", ops.bitwise_xor),
    "lshift": ("left_shift", FUNCTIONS["left_shift"]),
    "rshift": ("right_shift", FUNCTIONS["right_shift"]),
}
OPERATORS: dict[str, tuple[str, Function]] = ARITHMETIC | {
    "lt": ("less", ops.lt),
    "le": ("less_equal", ops.le),
    "gt": ("greater", ops.gt),
    "ge": ("greater_equal", ops.ge),
    "eq": ("equal", ops.eq),
    "ne": ("not_equal", ops.ne),
    "neg": ("negative", ops.neg),
    "abs": ("absolute", FUNCTIONS["absolute"]),
    "invert": ("invert", ops.bitwise_not),
}
OPERATOR_OF = {ufunc: name for name, (ufunc, _) in OPERATORS.items()}
AS_FUNCTIONS = """all any argmax argmin astype choose clip cumprod cumsum diagonal dot max mean min prod put
    ravel repeat round searchsorted squeeze std sum swapaxes take trace var"""
# JAX's methods whose result is as weakly typed as the array.
KEEP_WEAK_TYPE = {"__getitem__", "__pos__", "__copy__", "compress", "conj", "conjugate", "copy", "flatten", "ravel"}
KEEP_WEAK_TYPE |= {"repeat", "reshape", "round", "squeeze", "swapaxes", "take", "transpose"}
# Some of the arrays that a tracer may stand for lack these.
OPTIONAL = "at astype choose compress copy fill put searchsorted mT dot __len__ __iter__"


def _expect_trace() -> None:
    if not active_graph():
        raise ValueError(ESCAPED)


def _find_library(operands: Sequence[Any]) -> str:
    return next((x.library for x in map(promotion.describe, operands) if x and x.library != "numpy"), "numpy")


def _promote(name: str, function: Function, operands: Sequence[Any]) -> Any:
    if (library := _find_library(operands)) == "numpy":
        result = check_exponent(function(*operands), operands[1]) if name == "pow" else function(*operands)
        return overflow.check(name, operands, result) if name in OPERATORS else result
    if library == "torch":
        return promotion.compute_as_pytorch(name, function, autocast.cast_operands(name, operands))
    return promotion.compute_as_jax(name, function, operands)


def _operate(name: str, operands: Sequence[Any]) -> Any:
    """An operator in the user's code."""
    original, function = getattr(operator, f"__{name}__"), OPERATORS[name][1]
    if name == "mul":
        for sequence, count in (operands, operands[::-1]):
            if isinstance(sequence, (list, tuple, str, bytes)) and numbers.repeats(count):
                return numbers.repeat(sequence, count)
    if (
        name in ("eq", "ne")
        and any(x is None or isinstance(x, str) for x in operands)
        and Number in map(type, operands)
    ):
        return name == "ne"
    if (number := numbers.compute(original, function, operands)) is not None:
        return number
    numbers.refuse_long(operands)
    result = _promote(name, function, operands)
    note_origin(result, name, True, original, (operands, {}))
    return result


def _name(method: Function, name: str) -> Function:
    method.__name__, method.__qualname__ = name, f"Tracer.{name}"
    return method


def _define_operator(name: str, order: int = 1) -> Function:
    def method(*operands: Any) -> Any:
        _expect_trace()
        if not is_called_by_user():
            return OPERATORS[name][1](*operands[::order])
        if len(operands) > 2:
            return numbers.raise_modulo(operands)
        result = _operate(name, operands[::order])
        if not numbers.is_known(result) or result.element != "i1":
            return result
        is_needed = result.graph.module.needs_real_bools or tests_truth_by_identity(sys._getframe(1).f_code)
        return numbers.force(result) if is_needed else result

    return _name(method, f"__{'r' * (order < 0)}{name}__")


def _define_update(name: str) -> Function:
    def method(x: Tracer, other: Any) -> Any:
        _expect_trace()
        if not is_called_by_user():
            return OPERATORS[name][1](x, other)
        result, library = _operate(name, [x, other]), get_library(x)
        # NumPy leaves the work to a tensor or an array of JAX's, which makes a new one. So does a tensor's `@=`.
        is_new = library == "jax" or get_library(result) != library or (library, name) == ("torch", "matmul")
        if is_new or not has_memory(x):
            return result
        if result.ndim != x.ndim or not expect_equal(result.shape, x.shape):
            raise ValueError(f"a result of shape {result.shape} cannot be stored in place in an array of {x.shape}")
        if get_kind(result.element) > get_kind(x.element):
            raise TypeError(
                f"a result of {result.dtype} cannot be stored in place in an array of {x.dtype}; convert one with "
                "astype, or give the name a new array"
            )
        aliasing.write(x, lambda old: convert(result, old.element).retype(old.type))
        return x

    return _name(method, f"__i{name}__")


def _with_numbers_forced(function: Function, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    """A Python int among the arguments is a traced value, unless a function needs it as a size or an axis."""
    try:
        return function(*args, **kwargs)
    except TypeError:
        if (forced := numbers.force_all((args[1:], kwargs))) is None:
            raise
    return function(args[0], *forced[0], **forced[1])


def _call_method(name: str, function: Function, x: Tracer, *args: Any, **kwargs: Any) -> Any:
    library = get_library(x)
    if name == "clip" and library != "numpy" and kwargs.keys() <= {"min", "max"}:
        return _promote(name, function, [x, *args, *(kwargs.get(bound) for bound in ("min", "max")[len(args) :])])
    if library == "torch":
        given = [x] if "dtype" in kwargs else autocast.cast_operands(name, [x])
        return tensors.call_method(name, function, (*given, *args), kwargs)
    result = function(x, *args, **kwargs)
    if x.is_weak_array and isinstance(result, Tracer):
        result.is_weak_array = name in KEEP_WEAK_TYPE or (name == "dot" and all(map(promotion.is_weak, args)))
    is_averaged = library == "jax" and name in ("mean", "var", "std") and "dtype" not in kwargs and len(args) < 2
    return convert(result, promotion.get_jax_float(x.element)) if is_averaged else result


def _define(name: str, function: Function) -> Function:
    original = copy.copy if name == "__copy__" else lambda x, /, *args, **kwargs: getattr(x, name)(*args, **kwargs)

    def method(*args: Any, **kwargs: Any) -> Any:
        _expect_trace()
        if not is_called_by_user():
            return function(*args, **kwargs)
        if name == "__setitem__" and args[0].ndim > 1 and get_action(sys._getframe(1)) == "shuffle":
            raise TypeError(
                "a shuffle would swap views, and so repeat rows; write x[...] = x[pw.randperm(seed, len(x))]"
            )
        result = _with_numbers_forced(functools.partial(_call_method, name, function), args, kwargs)
        note_origin(result, name, True, original, (args, kwargs))
        return result

    return _name(method, name)


def _make_scalars(result: Any) -> Any:
    """NumPy's functions make scalars of their own of Python's numbers."""
    if type(result) is tuple:
        return tuple(map(_make_scalars, result))
    return result.retype(Type(result.element)) if type(result) is Number else result


def _call_ufunc(x: Tracer, ufunc: Any, method: str, *inputs: Any, **keywords: Any) -> Any:
    if not is_called_by_user():
        return dispatch.call_ufunc(x, ufunc, method, *inputs, **keywords)
    _expect_trace()
    # With NumPy's array on its left, an operator comes here, though NumPy would leave it to a tensor.
    if get_library(x) != "numpy" and not keywords and is_applying_operator(sys._getframe(1)):
        return _operate(OPERATOR_OF[ufunc.__name__], inputs)
    numbers.refuse_long(inputs)
    result = _make_scalars(dispatch.call_ufunc(x, ufunc, method, *inputs, **keywords))
    note_origin(result, ufunc.__name__, False, getattr(ufunc, method), (inputs, keywords))
    return result


def _call_function(x: Tracer, function: Any, types: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
    if not is_called_by_user():
        return dispatch.call_function(x, function, types, args, kwargs)
    call = lambda x, /, *args, **kwargs: dispatch.call_function(x, function, types, args, kwargs)
    result = _make_scalars(_with_numbers_forced(call, (x, *args), kwargs))
    note_origin(result, function.__name__, False, function, (args, kwargs))
    return result


def _as_method(name: str) -> Function:
    return lambda *args, **kwargs: dispatch.apply(f"x.{name}", FUNCTIONS[name], args, kwargs)


def _gather(items: Sequence[Any]) -> Any:
    """Of a method that takes a tuple, or its items."""
    return items[0] if len(items) == 1 and (is_list(items[0]) or items[0] is None) else items


def _flatten(x: Tracer, order: str = "C") -> Tracer:
    if not isinstance(order, str):
        raise TypeError(f"x.flatten takes no axes, as in NumPy; write x.reshape, or {USE_TORCH_COMPILE}")
    return lift(views.ravel(x, order))


def _divide_with_remainder(a: Any, b: Any) -> tuple[Any, Any]:
    return _operate("floordiv", [a, b]), _operate("mod", [a, b])


def _get_dtype(x: Tracer) -> Any:
    if get_library(x) != "torch" or not is_called_by_user():
        return to_dtype(x.element)
    return tensors.get_dtype(x.element) if is_testing_identity(sys._getframe(1)) else tensors.Dtype(x.element)


def _set_item(x: Tracer, key: Any, value: Any) -> None:
    # NumPy raises for a Python float that has no integer, such as NaN.
    is_cut = numbers.is_known(value) and is_float(value.element) and get_kind(x.element) == 1
    views.set_item(x, key, numbers.compute(int, None, [value]) if is_cut else value)


RECORDING: dict[str, Function] = {
    **{name: _as_method(name) for name in AS_FUNCTIONS.split()},
    **dict.fromkeys(("__pos__", "__copy__"), lambda x: x if x.type.weak else lift(x)),
    **dict.fromkeys(("conj", "conjugate"), FUNCTIONS["real"]),
    "__divmod__": _divide_with_remainder,
    "__rdivmod__": lambda a, b: _divide_with_remainder(b, a),
    "__getitem__": views.get_item,
    "__setitem__": _set_item,
    "__round__": lambda x, digits=None: refusals.refuse_number(x) if digits is None else FUNCTIONS["round"](x, digits),
    "compress": lambda x, condition, axis=None: FUNCTIONS["compress"](condition, x, axis),
    "copy": lambda x, order="C": lift(x),
    "fill": lambda x, value: views.set_item(x if has_memory(x) else lift(x), ..., value),
    "flatten": _flatten,
    "reshape": lambda x, *shape, **options: views.reshape(x, _gather(shape), **options),
    "transpose": lambda x, *axes: views.transpose(x, _gather(axes) if axes else None),
}
OTHERS: dict[str, Any] = {
    **{f"__{name}__": _define_operator(name) for name in OPERATORS},
    **{f"__r{name}__": _define_operator(name, -1) for name in ARITHMETIC},
    **{f"__i{name}__": _define_update(name) for name in ARITHMETIC},
    **dict.fromkeys(("__float__", "__int__", "__index__", "__complex__"), refusals.refuse_number),
    **dict.fromkeys(("item", "tolist"), refusals.refuse_number),
    **{name: numbers.METHODS[name] for name in ("__format__", "__str__")},
    "__hash__": None,
    "__bool__": refusals.refuse_branch,
    "__array__": refusals.refuse_array,
    "__getattr__": probing.get_missing,
    "__array_ufunc__": _call_ufunc,
    "__array_function__": _call_function,
    "__torch_function__": classmethod(tensors.call_function),
    "__deepcopy__": lambda x, memo: copy.copy(x),
    "T": property(views.transpose),
    "mT": property(FUNCTIONS["matrix_transpose"]),
    "at": property(At),
    "dtype": property(_get_dtype),
    "itemsize": property(lambda x: 2 if x.element == "bf16" else x.dtype.itemsize),
    "nbytes": property(lambda x: x.size * x.itemsize),
    "real": property(FUNCTIONS["real"]),
    "imag": property(ops.zeros_like),
}


def install() -> None:
    for name, method in ({name: _define(name, function) for name, function in RECORDING.items()} | OTHERS).items():
        setattr(Tracer, name, method)
    for name in OPTIONAL.split():
        setattr(Tracer, name, probing.Optional(name, vars(Tracer)[name]))
    for name, method in numbers.METHODS.items():
        setattr(Number, name, method)
