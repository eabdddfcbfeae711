"""Writes a program, with its derivatives worked out, as an ONNX model."""

from __future__ import annotations

import math
import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from pw._arrays import is_tensor
from pw._core import Error, Executable
from pw._types import NAMES

OPSET, IR_VERSION = 18, 8
TYPES = {
    "f16": TensorProto.FLOAT16,
    "bf16": TensorProto.BFLOAT16,
    "f32": TensorProto.FLOAT,
    "f64": TensorProto.DOUBLE,
    "i1": TensorProto.BOOL,
    "i32": TensorProto.INT32,
    "i64": TensorProto.INT64,
}


class Writer:
    """Its attributes are ONNX's operators. A Python number takes the element type of the op being written."""

    def __init__(self) -> None:
        self.nodes: list[Any] = []
        self.constants: list[Any] = []
        self.element = "f32"

    def constant(self, value: Any, element: str) -> str:
        if element == "bf16":
            return self.Cast(self.constant(value, "f32"), to=TYPES[element])
        name = f"constant{len(self.constants)}"
        self.constants.append(numpy_helper.from_array(np.asarray(value).astype(NAMES[element]), name))
        return name

    def __getattr__(self, operator: str) -> Callable[..., str]:
        def write(*operands: Any, **attributes: Any) -> str:
            inputs = [
                x if isinstance(x, str) else self.constant(x, "i64" if isinstance(x, list) else self.element)
                for x in operands
            ]
            self.nodes.append(helper.make_node(operator, inputs, [f"value{len(self.nodes)}"], **attributes))
            return f"value{len(self.nodes) - 1}"

        return write


def _trunc(w: Writer, x: str) -> str:
    return w.Where(w.Less(x, 0), w.Ceil(x), w.Floor(x))


def _log1p(w: Writer, x: str) -> str:
    """Goldberg's correction for the rounding of 1 + x."""
    u = w.Add(x, 1)
    corrected = w.Mul(w.Log(u), w.Div(x, w.Sub(u, 1)))
    return w.Where(w.Or(w.Equal(u, 1), w.Equal(x, math.inf)), x, corrected)


def _expm1(w: Writer, x: str) -> str:
    """Kahan's correction for the rounding of exp(x)."""
    u = w.Exp(x)
    near = w.Where(w.Equal(u, 1), x, w.Mul(w.Sub(u, 1), w.Div(x, w.Log(u))))
    return w.Where(w.Less(w.Abs(x), 1), near, w.Sub(u, 1))


def _sigmoid_slope(w: Writer, x: str) -> str:
    small = w.Exp(w.Neg(w.Abs(x)))
    return w.Div(small, w.Mul(w.Add(small, 1), w.Add(small, 1)))


def _hypot(w: Writer, a: str, b: str) -> str:
    large, small = w.Max(w.Abs(a), w.Abs(b)), w.Min(w.Abs(a), w.Abs(b))
    ratio = w.Where(w.Equal(large, small), 1, w.Div(small, large))
    return w.Mul(large, w.Sqrt(w.Add(w.Mul(ratio, ratio), 1)))


def _is_negative(w: Writer, x: str) -> str:
    """-0 is."""
    return w.Or(w.Less(x, 0), w.Less(w.Div(1, x), 0))


def _atan2(w: Writer, y: str, x: str) -> str:
    angle = w.Atan(w.Where(w.Equal(w.Abs(y), w.Abs(x)), w.Mul(w.Sign(y), w.Sign(x)), w.Div(y, x)))
    return w.Add(angle, w.Where(_is_negative(w, x), w.Where(_is_negative(w, y), -math.pi, math.pi), 0))


def _fmod(w: Writer, a: str, b: str) -> str:
    return w.Mod(a, b, fmod=1)


def _remainder(w: Writer, a: str, b: str) -> str:
    rest = _fmod(w, a, b)
    return w.Where(w.Less(w.Mul(w.Sign(rest), w.Sign(b)), 0), w.Add(rest, b), rest)


def _lerp(w: Writer, a: str, b: str, weight: str) -> str:
    near = w.Less(w.Abs(weight), 0.5)
    return w.Add(w.Where(near, a, b), w.Mul(w.Where(near, weight, w.Sub(weight, 1)), w.Sub(b, a)))


def _select(w: Writer, condition: str, a: str, b: str) -> str:
    if w.element == "i1":
        return w.Or(w.And(condition, a), w.And(w.Not(condition), b))
    return w.Where(condition, a, b)


def _logic(operator: str) -> Callable[..., str]:
    return lambda w, *x: getattr(w, operator if w.element == "i1" else f"Bitwise{operator}")(*x)


def _order(operator: str) -> Callable[..., str]:
    return lambda w, *x: getattr(w, operator)(*(w.Cast(v, to=TYPES["i32"]) if w.element == "i1" else v for v in x))


def _cast(w: Writer, x: str, element: str) -> str:
    if w.element[0] == "i" or element not in ("i32", "i64"):
        return w.Cast(x, to=TYPES[element])
    limits, x = np.iinfo(NAMES[element]), w.Cast(x, to=TYPES["f64"])
    low, high = (w.constant(sign * 2.0 ** (limits.bits - 1), "f64") for sign in (-1, 1))
    whole = w.Cast(w.Where(w.Equal(x, x), w.Max(x, low), w.constant(0, "f64")), to=TYPES[element])
    return w.Where(w.GreaterOrEqual(x, high), w.constant(limits.max, element), whole)


def _reduce(w: Writer, op: str, x: str, axes: list[int], source: list[int]) -> str:
    if (half := w.element).endswith("f16"):
        w.element = "f32"
        return w.Cast(_reduce(w, op, w.Cast(x, to=TYPES["f32"]), axes, source), to=TYPES[half])
    if op in ("sum", "mean"):
        return w.ReduceSum(x, axes) if op == "sum" else w.Div(w.ReduceSum(x, axes), math.prod(source[i] for i in axes))
    found = w.ReduceMax(x, axes) if op == "reduce_max" else w.ReduceMin(x, axes)
    if w.element[0] == "i":
        return found
    # ONNX Runtime passes over a NaN.
    return w.Where(w.Greater(w.ReduceSum(w.Where(w.Equal(x, x), 0, 1), axes), 0), math.nan, found)


def _direct(operator: str) -> Callable[..., str]:
    return lambda w, *x: getattr(w, operator)(*x)


SAME_NAME = "abs neg sqrt reciprocal exp log sin cos tan asin acos atan sinh cosh tanh asinh acosh atanh erf floor ceil"
POINTWISE: dict[str, Callable[..., str]] = {
    **{op: _direct(op.capitalize()) for op in f"{SAME_NAME} add sub mul div pow max min".split()},
    **{op: _logic(op.capitalize()) for op in ("and", "or", "xor", "not")},
    **dict.fromkeys(("mm", "bmm"), _direct("MatMul")),
    # ONNX Runtime miscomputes a Transpose that it fuses into a product with a vector.
    "mv": lambda w, a, b: w.Squeeze(w.MatMul(a, w.Unsqueeze(b, [1])), [1]),
    **dict.fromkeys(("stop_gradient", "conform"), lambda w, x, *like: x),
    "roundeven": _direct("Round"),
    "eq": _direct("Equal"),
    "lt": _order("Less"),
    "le": _order("LessOrEqual"),
    "gt": _order("Greater"),
    "ge": _order("GreaterOrEqual"),
    "ne": lambda w, a, b: w.Not(w.Equal(a, b)),
    "isnan": lambda w, x: w.Not(w.Equal(x, x)),
    "isfinite": lambda w, x: w.Equal(w.Sub(x, x), 0),
    "sign": lambda w, x: w.Where(w.Equal(x, x), w.Sign(x), 0),
    "sqr": lambda w, x: w.Mul(x, x),
    "rsqrt": lambda w, x: w.Reciprocal(w.Sqrt(x)),
    "exp2": lambda w, x: w.Pow(2, x),
    "expm1": _expm1,
    "log2": lambda w, x: w.Div(w.Log(x), math.log(2)),
    "log10": lambda w, x: w.Div(w.Log(x), math.log(10)),
    "log1p": _log1p,
    "erfc": lambda w, x: w.Sub(1, w.Erf(x)),
    "sigmoid": lambda w, x: w.Reciprocal(w.Add(w.Exp(w.Neg(x)), 1)),
    "softplus": lambda w, x: w.Add(w.Max(x, 0), _log1p(w, w.Exp(w.Neg(w.Abs(x))))),
    "trunc": _trunc,
    "frac": lambda w, x: w.Sub(x, _trunc(w, x)),
    "round": lambda w, x: w.Where(
        w.Equal(w.Abs(w.Sub(x, _trunc(w, x))), 0.5), w.Add(_trunc(w, x), w.Sign(x)), w.Round(x)
    ),
    "tanh_slope": lambda w, x: w.Mul(_sigmoid_slope(w, w.Add(x, x)), 4),
    "sigmoid_slope": _sigmoid_slope,
    "gaussian": lambda w, x: w.Exp(w.Neg(w.Mul(x, x))),
    "asin_slope": lambda w, x: w.Reciprocal(w.Sqrt(w.Mul(w.Sub(1, x), w.Add(1, x)))),
    "atan_slope": lambda w, x: w.Reciprocal(w.Add(w.Mul(x, x), 1)),
    "asinh_slope": lambda w, x: w.Reciprocal(_hypot(w, x, w.constant(1, w.element))),
    "acosh_slope": lambda w, x: w.Reciprocal(w.Mul(w.Sqrt(w.Sub(x, 1)), w.Sqrt(w.Add(x, 1)))),
    "atanh_slope": lambda w, x: w.Reciprocal(w.Mul(w.Sub(1, x), w.Add(1, x))),
    "pow_slope": lambda w, a, b: w.Where(w.Equal(b, 0), 0, w.Mul(b, w.Pow(a, w.Sub(b, 1)))),
    "hypot": _hypot,
    "atan2": _atan2,
    "fmod": _fmod,
    "remainder": _remainder,
    "select": _select,
    "clamp": lambda w, x, low, high: w.Min(w.Max(x, low), high),
    "lerp": _lerp,
    "axpy": lambda w, x, y, alpha: w.Add(x, w.Mul(alpha, y)),
    "addcmul": lambda w, t, a, b, scale: w.Add(t, w.Mul(scale, w.Mul(a, b))),
    "addcdiv": lambda w, t, a, b, scale: w.Add(t, w.Mul(scale, w.Div(a, b))),
}


def _write_structural(
    w: Writer, op: str, x: list[str], source: list[int], element: str, shape: list[int], attributes: dict[str, Any]
) -> str:
    """`source` is the first operand's shape."""
    if op == "constant":
        return w.constant(np.reshape(attributes["value"], shape), element)
    if op in ("zeros", "ones"):
        return w.Expand(w.constant(op == "ones", element), shape)
    if op == "iota":
        axis = attributes["axis"] % len(shape)
        return w.Expand(w.constant(np.arange(shape[axis]).reshape(-1, *[1] * (len(shape) - 1 - axis)), element), shape)
    if op == "cast":
        return _cast(w, x[0], element)
    if op == "expand":
        return w.Expand(x[0], shape)
    if op == "transpose":
        return w.Transpose(x[0], perm=[axis % len(shape) for axis in attributes["permutation"]])
    if op == "slice":
        return w.Slice(x[0], [attributes["start"]], [attributes["stop"]], [attributes["axis"]])
    if op == "concat":
        return w.Concat(*x, axis=attributes["axis"])
    if op == "unexpand":
        padded = [1] * (len(source) - len(shape)) + shape
        op, attributes = "sum", {"axes": [axis for axis, size in enumerate(source) if size != padded[axis]]}
    if "axes" in attributes:
        x = [_reduce(w, op, x[0], attributes["axes"], source) if attributes["axes"] else x[0]]
    elif op != "reshape":
        raise Error(f"ONNX has no operator that gives what pw.{op} gives")
    return w.Reshape(x[0], shape, allowzero=1)


def _to_numpy(array: Any) -> Any:
    return (
        array.detach().cpu().double().numpy() if is_tensor(array) and array.is_floating_point() else np.asarray(array)
    )


def export(executable: Executable, captured: Sequence[Any], path: str | os.PathLike[str] | None) -> Any:
    """The last arguments are the `captured` arrays, which become constants."""
    ops, w = executable.list_ops(), Writer()
    given = sum(op[0] == "argument" for op in ops) - len(captured)
    names: list[str] = []
    inputs, outputs = [], []
    for op, operands, element, shape, attributes in ops:
        x = [names[operand] for operand in operands]
        w.element = ops[operands[op == "select"]][2] if operands else element
        if op == "return":
            for number, operand in enumerate(operands):
                w.nodes.append(helper.make_node("Identity", [names[operand]], [f"output{number}"]))
                outputs.append(
                    helper.make_tensor_value_info(f"output{number}", TYPES[ops[operand][2]], ops[operand][3])
                )
        elif op == "argument" and len(names) < given:
            names.append(f"input{len(names)}")
            inputs.append(helper.make_tensor_value_info(names[-1], TYPES[element], shape))
        elif op == "argument":
            names.append(w.constant(_to_numpy(captured[len(names) - given]), element))
        elif op == "from_size" or (op == "constant" and isinstance(attributes["value"], int)):
            # A size, which ONNX holds as any other number.
            names.append(w.Cast(x[0], to=TYPES[element]) if x else w.constant(attributes["value"], "i64"))
        elif op in POINTWISE:
            names.append(POINTWISE[op](w, *x))
        else:
            source = ops[operands[0]][3] if operands else []
            names.append(_write_structural(w, op, x, source, element, shape, attributes))

    graph = helper.make_graph(w.nodes, "pw", inputs, outputs, w.constants)
    model = helper.make_model(
        graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=IR_VERSION, producer_name="pw"
    )
    if path is not None:
        onnx.save(model, os.fspath(path))
    return model
