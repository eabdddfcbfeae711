"""The operators and methods of a traced value."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from pw import _ops as ops
from pw._numpy import dispatch, refusals, tensors, views
from pw._numpy.table import FUNCTIONS
from pw._ops.operands import lift
from pw._ops.updating import At
from pw._tracing import Tracer, active_graph, aliasing
from pw._tracing.graph import ESCAPED
from pw._tracing.idioms import USE_TORCH_COMPILE
from pw._tracing.places import LIBRARIES, is_called_by_user, locate
from pw._tracing.shapes import is_list
from pw._types import is_float, to_dtype


def _power(a: Any, b: Any) -> Any:
    """The operator of NumPy and of PyTorch takes a root, which differs from the power at -0 and -inf."""
    is_root = type(b) is float and b == 0.5 and a.ndim and is_float(a.element)
    return ops.sqrt(a) if is_root else ops.pow(a, b)


ARITHMETIC: dict[str, tuple[str, Callable[[Any, Any], Any]]] = {
    "add": ("+", ops.add),
    "sub": ("-", ops.sub),
    "mul": ("*", ops.mul),
    "truediv": ("/", ops.div),
    "floordiv": ("//", ops.floor_divide),
    "mod": ("%", ops.remainder),
    "pow": ("**", _power),
    "matmul": ("@", ops.matmul),
    "and": ("&", ops.bitwise_and),
    "or": ("|", ops.bitwise_or),
    "xor": ("^", ops.bitwise_xor),
    "lshift": ("<<", FUNCTIONS["left_shift"]),
    "rshift": (">>", FUNCTIONS["right_shift"]),
}
AS_FUNCTIONS = """all any argmax argmin astype choose clip cumprod cumsum diagonal dot max mean min prod put
    ravel repeat round searchsorted squeeze std sum swapaxes take trace var"""


def _define(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    def method(x: Tracer, /, *args: Any, **kwargs: Any) -> Any:
        if not (graph := active_graph()):
            raise ValueError(ESCAPED)
        if graph.module.library != "torch" or not is_called_by_user():
            return function(x, *args, **kwargs)
        try:
            result = function(x, *args, **kwargs)
        except (TypeError, ValueError) as error:
            if not name.startswith("__") and "keyword argument" not in str(error) and "torch." not in str(error):
                error.args = (f"{error}; x.{name} has NumPy's parameters here; {USE_TORCH_COMPILE}",)
            raise
        tensors.compare(name, x, args, kwargs, result)
        return result

    method.__name__, method.__qualname__ = name, f"Tracer.{name}"
    return method


def _define_update(sign: str, function: Callable[[Any, Any], Any]) -> Callable[[Tracer, Any], Any]:
    def method(x: Tracer, other: Any) -> Any:
        result = function(x, other)
        is_in_place = views.has_memory(x) and x.graph.module.library != "other" and is_called_by_user()
        return aliasing.lose_update(x, result, sign) if is_in_place else result

    return method


def _reflect(function: Callable[[Any, Any], Any]) -> Callable[[Any, Any], Any]:
    return lambda a, b: function(b, a)


def _as_method(name: str) -> Callable[..., Any]:
    return lambda *args, **kwargs: dispatch.apply(f"x.{name}", FUNCTIONS[name], args, kwargs)


def _gather(items: Sequence[Any]) -> Any:
    """Of a method that takes a tuple, or its items."""
    return items[0] if len(items) == 1 and (is_list(items[0]) or items[0] is None) else items


def _flatten(x: Tracer, order: str = "C") -> Tracer:
    """A copy in NumPy, and a view in PyTorch."""
    if not isinstance(order, str):
        raise TypeError(f"x.flatten takes no axes, as in NumPy; write x.reshape, or {USE_TORCH_COMPILE}")
    return views.ravel(x if x.graph.module.library == "torch" else lift(x), order)


def _call_torch(kind: type, function: Any, types: Any, args: Sequence[Any] = (), kwargs: Any = None) -> Any:
    """For an operator with a tensor on its left, PyTorch takes the TypeError as a sign to ask the tracer."""
    name = getattr(function, "__name__", "this function")
    if name == "__getitem__":
        return ops.index(*args)
    if name in ("add_", "sub_", "mul_", "div_"):
        locate((*LIBRARIES, "torch")).warn(
            "under pw, a tensor from outside the function is not changed in place; return the new value instead"
        )
    own = f"write pw.{name}, or " if hasattr(ops, name) or name in FUNCTIONS else ""
    raise TypeError(f"pw.jit traces NumPy's functions and pw's, but not torch.{name}; {own}{USE_TORCH_COMPILE}")


def _get_dtype(x: Tracer) -> Any:
    is_of_tensor = x.graph.module.library == "torch" and not x.type.weak and is_called_by_user()
    return tensors.Dtype(x.element) if is_of_tensor else to_dtype(x.element)


RECORDING: dict[str, Callable[..., Any]] = {
    **{f"__{name}__": function for name, (_, function) in ARITHMETIC.items()},
    **{f"__r{name}__": _reflect(function) for name, (_, function) in ARITHMETIC.items()},
    **{f"__{name}__": getattr(ops, name) for name in ("lt", "le", "gt", "ge", "eq", "ne", "neg")},
    **{name: _as_method(name) for name in AS_FUNCTIONS.split()},
    **dict.fromkeys(("__pos__", "__copy__"), lift),
    **dict.fromkeys(("conj", "conjugate"), FUNCTIONS["real"]),
    "__abs__": FUNCTIONS["absolute"],
    "__invert__": ops.bitwise_not,
    "__divmod__": FUNCTIONS["divmod"],
    "__rdivmod__": _reflect(FUNCTIONS["divmod"]),
    "__getitem__": views.get_item,
    "__setitem__": views.set_item,
    "__deepcopy__": lambda x, memo: lift(x),
    "__round__": lambda x, digits=None: refusals.refuse_number(x) if digits is None else FUNCTIONS["round"](x, digits),
    "compress": lambda x, condition, axis=None: FUNCTIONS["compress"](condition, x, axis),
    "copy": lambda x, order="C": lift(x),
    "fill": lambda x, value: views.set_item(x, ..., value),
    "flatten": _flatten,
    "reshape": lambda x, *shape, **options: views.reshape(x, _gather(shape), **options),
    "transpose": lambda x, *axes: views.transpose(x, _gather(axes) if axes else None),
}
OTHERS: dict[str, Any] = {
    **{f"__i{name}__": _define_update(sign, function) for name, (sign, function) in ARITHMETIC.items()},
    **dict.fromkeys(("__float__", "__int__", "__index__", "__complex__"), refusals.refuse_number),
    **dict.fromkeys(("item", "tolist"), refusals.refuse_number),
    "__hash__": None,
    "__bool__": refusals.refuse_branch,
    "__array__": refusals.refuse_array,
    "__getattr__": refusals.refuse_attribute,
    "__array_ufunc__": dispatch.call_ufunc,
    "__array_function__": dispatch.call_function,
    "__torch_function__": classmethod(_call_torch),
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
