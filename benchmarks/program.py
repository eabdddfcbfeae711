"""Prints a Python function as a pw program, and runs it through pw-run.

A function's first parameter is a namespace of ops. `Builder` is the one that records pw ops; peers.py has those that
run PyTorch and JAX. The project's tests use this module too.
"""

from __future__ import annotations

import os
import subprocess
import tempfile
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Function = Callable[..., Any]
Shape = tuple[int, ...]
# Whether an axis of a shape is written as `?`.
Hides = Callable[[Shape, int], bool]

PW_RUN = os.environ.get("PW_RUN", str(Path(__file__).parent.parent / "build/bin/pw-run"))
# NumPy has no bfloat16, so it travels as two opaque bytes.
DTYPES = {"f16": "f2", "bf16": "V2", "f32": "f4", "f64": "f8", "i1": "?", "i32": "i4", "i64": "i8"}
PREDICATES = {"eq", "ne", "lt", "le", "gt", "ge", "isnan", "isfinite"}


def never(shape: Shape, axis: int) -> bool:
    return False


def as_tuple(results: Any) -> tuple[Any, ...]:
    return tuple(results) if isinstance(results, (tuple, list)) else (results,)


def element_of(array: Array) -> str:
    return next(name for name, dtype in DTYPES.items() if array.dtype == np.dtype(dtype))


def attribute(name: str, value: Any) -> str:
    if isinstance(value, (list, tuple)):
        return f"{name} = array<i64{': ' * bool(value)}{', '.join(map(str, value))}>"
    return name if value is True else f"{name} = {value}"


def literal(number: float, element: str) -> str:
    """Floats are bit patterns, so that infinity, NaN and -0 survive."""
    if element[0] == "i":
        return str(int(number))
    stored = np.array(number, ">f4" if element == "bf16" else ">" + DTYPES[element]).tobytes()
    return "0x" + (stored[:2] if element == "bf16" else stored).hex()


def _operator(op: str, reflected: bool = False) -> Callable[[Value, Value | float], Value]:
    return lambda a, b: a.builder.pointwise(op, *((b, a) if reflected else (a, b)))


@dataclass(frozen=True, eq=False)
class Value:
    builder: Builder
    name: str
    shape: Shape
    element: str
    type: str

    __add__, __radd__ = _operator("add"), _operator("add", True)
    __sub__, __rsub__ = _operator("sub"), _operator("sub", True)
    __mul__, __rmul__ = _operator("mul"), _operator("mul", True)
    __truediv__, __rtruediv__ = _operator("div"), _operator("div", True)
    __pow__ = _operator("pow")
    __lt__, __le__, __gt__, __ge__ = (_operator(op) for op in ("lt", "le", "gt", "ge"))

    def __neg__(self) -> Value:
        return self.builder.pointwise("neg", self)


class Builder:
    """Records one function, in MLIR's generic form."""

    def __init__(self, module: list[str], hides: Hides) -> None:
        self.module, self.hides = module, hides
        self.lines: list[str] = []

    def value(self, name: str, shape: Sequence[int], element: str, hides: Hides) -> Value:
        sizes = tuple(map(int, shape))
        written = "".join("?x" if hides(sizes, axis) else f"{size}x" for axis, size in enumerate(sizes))
        return Value(self, name, sizes, element, f"tensor<{written}{element}>")

    def emit(self, op: str, operands: Sequence[Value], results: Sequence[Value], **attributes: Any) -> None:
        given = ", ".join(attribute(name, value) for name, value in attributes.items() if value is not False)
        self.lines.append(
            f'  {", ".join(v.name for v in results)} = "pw.{op}"({", ".join(v.name for v in operands)}) {{{given}}}'
            f" : ({', '.join(v.type for v in operands)}) -> ({', '.join(v.type for v in results)})"
        )

    def op(
        self, op: str, operands: Sequence[Value], shape: Sequence[int], element: str = "", **attributes: Any
    ) -> Value:
        states_shape = not operands or op in {"reshape", "rand", "randn", "randperm"}
        hides = never if states_shape else self.hides
        result = self.value(f"%v{len(self.lines)}", shape, element or operands[-1].element, hides)
        self.emit(op, operands, [result], **attributes)
        return result

    def constant(self, number: float, element: str) -> Value:
        return self.op("constant", [], (), element, value=f"dense<{literal(number, element)}> : tensor<{element}>")

    def pointwise(self, op: str, *operands: Value | float, **attributes: Any) -> Value:
        element = next(v.element for v in operands[op == "select" :] if isinstance(v, Value))
        values = [v if isinstance(v, Value) else self.constant(v, element) for v in operands]
        shape = np.broadcast_shapes(*(v.shape for v in values))
        return self.op(op, values, shape, "i1" if op in PREDICATES else element, **attributes)

    def __getattr__(self, op: str) -> Function:
        return lambda *operands, **attributes: self.pointwise(op, *operands, **attributes)

    def cast(self, x: Value, element: str) -> Value:
        return self.op("cast", [x], x.shape, element)

    def reduce(self, op: str, x: Value, axes: Sequence[int] | None, keep: bool) -> Value:
        axes = list(range(len(x.shape)) if axes is None else axes)
        reduced = {axis % len(x.shape) for axis in axes}
        shape = [1 if i in reduced else n for i, n in enumerate(x.shape) if keep or i not in reduced]
        return self.op(op, [x], shape, axes=axes, keep_dims=keep)

    def sum(self, x: Value, axes: Sequence[int] | None = None, keep: bool = False) -> Value:
        return self.reduce("sum", x, axes, keep)

    def mean(self, x: Value, axes: Sequence[int] | None = None, keep: bool = False) -> Value:
        return self.reduce("mean", x, axes, keep)

    def reduce_max(self, x: Value, axes: Sequence[int] | None = None, keep: bool = False) -> Value:
        return self.reduce("reduce_max", x, axes, keep)

    def reshape(self, x: Value, shape: Sequence[int]) -> Value:
        return self.op("reshape", [x], shape)

    def transpose(self, x: Value, permutation: Sequence[int]) -> Value:
        return self.op("transpose", [x], [x.shape[axis] for axis in permutation], permutation=list(permutation))

    def slice(self, x: Value, axis: int, start: int, stop: int) -> Value:
        shape = list(x.shape)
        shape[axis] = len(range(shape[axis])[start:stop])
        return self.op("slice", [x], shape, axis=axis, start=start, stop=stop)

    def concat(self, parts: Sequence[Value], axis: int) -> Value:
        shape = list(parts[0].shape)
        shape[axis] = sum(part.shape[axis] for part in parts)
        return self.op("concat", parts, shape, axis=axis)

    def mm(self, a: Value, b: Value) -> Value:
        return self.op("mm" if len(a.shape) == 2 else "bmm", [a, b], (*a.shape[:-1], b.shape[-1]))

    def function(
        self, body: Function, like: Sequence[tuple[Shape, str]], name: str = "", hosts: dict[int, int] | None = None
    ) -> tuple[str, list[Value]]:
        """Adds `body` to the module; returns its symbol and results. `hosts` maps arguments to in-place results."""
        inner = Builder(self.module, self.hides)
        arguments = [inner.value(f"%a{i}", *spec, self.hides) for i, spec in enumerate(like)]
        results = list(as_tuple(body(inner, *arguments)))
        marks = dict.fromkeys(range(len(like)), "")
        for argument, position in (hosts or {}).items():
            marks[argument] = f" {{pw.inplace = {position}}}"
            old, host = results[position], arguments[argument]
            results[position] = Value(inner, f"%hosted{position}", old.shape, old.element, host.type)
            inner.lines.append(f"  %hosted{position} = tensor.cast {old.name} : {old.type} to {host.type}")
        symbol, types = f"@{name or f'f{len(self.module)}'}", ", ".join(r.type for r in results)
        parameters = ", ".join(f"{a.name}: {a.type}{marks[i]}" for i, a in enumerate(arguments))
        header = f"func.func {'' if name else 'private '}{symbol}({parameters}) -> ({types}) {{"
        footer = f"  return {', '.join(r.name for r in results)} : {types}\n}}"
        self.module.append("\n".join([header, *inner.lines, footer]))
        return symbol, results

    def derivative(
        self, op: str, body: Function, arguments: Sequence[Value], seeds: Sequence[Value], wrt: Sequence[int]
    ) -> list[Value]:
        symbol, own = self.function(body, [(a.shape, a.element) for a in arguments])
        like = own + ([r for r in own if r.element[0] != "i"] if op == "jvp" else [arguments[i] for i in wrt])
        results = [self.value(f"%v{len(self.lines)}_{i}", v.shape, v.element, self.hides) for i, v in enumerate(like)]
        self.emit(op, [*arguments, *seeds], results, callee=symbol, wrt=list(wrt))
        return results

    def vjp(self, body: Function, arguments: Sequence[Value], seeds: Sequence[Value], wrt: Sequence[int]) -> Any:
        return self.derivative("vjp", body, arguments, seeds, wrt)

    def jvp(self, body: Function, arguments: Sequence[Value], seeds: Sequence[Value], wrt: Sequence[int]) -> Any:
        return self.derivative("jvp", body, arguments, seeds, wrt)

    def grad(self, body: Function, arguments: Sequence[Value], wrt: Sequence[int]) -> Any:
        return self.derivative("grad", body, arguments, [], wrt)


@dataclass(frozen=True)
class Program:
    text: str
    results: int

    def run(self, inputs: Sequence[Array], *flags: str) -> tuple[list[Array], str]:
        """The results, and what pw-run printed."""
        with tempfile.TemporaryDirectory() as folder:
            command = [PW_RUN, "-", *flags]
            for i, array in enumerate(inputs):
                np.save(f"{folder}/in{i}.npy", array)
                command += ["--input", f"{folder}/in{i}.npy"]
            outputs = [f"{folder}/out{i}.npy" for i in range(self.results)]
            command += [f"--output={output}" for output in outputs]
            done = subprocess.run(command, input=self.text, capture_output=True, text=True, timeout=600)
            if done.returncode:
                raise RuntimeError(f"pw-run exited with {done.returncode}: {done.stderr[:3000]}")
            return [np.load(output) for output in outputs], done.stdout


def trace(
    body: Function, inputs: Sequence[Array], hides: Hides = never, hosts: dict[int, int] | None = None
) -> Program:
    module: list[str] = []
    _, results = Builder(module, hides).function(body, [(x.shape, element_of(x)) for x in inputs], "main", hosts)
    return Program("\n\n".join(module) + "\n", len(results))
