"""Collects the nodes and constants of an ONNX graph."""

from __future__ import annotations

import contextlib
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from onnx import TensorProto, helper, numpy_helper

from pw._core import Error
from pw._types import NAMES

TYPES = {
    "f16": TensorProto.FLOAT16,
    "bf16": TensorProto.BFLOAT16,
    "f32": TensorProto.FLOAT,
    "f64": TensorProto.DOUBLE,
    "i1": TensorProto.BOOL,
    "i32": TensorProto.INT32,
    "i64": TensorProto.INT64,
}
# Takes the writer and the names of the operands, and gives the name of the result.
Formula = Callable[..., str]
# A function, as `Executable.list_ops` gives it.
Listing = list[tuple[str, list[int], str, list[int], dict[str, Any]]]


class Value(NamedTuple):
    name: str
    element: str
    shape: Sequence[int]

    def describe(self) -> Any:
        return helper.make_tensor_value_info(self.name, TYPES[self.element], self.shape)


class Op(NamedTuple):
    """One of pw's, for the formulas that need more than its operands' names."""

    name: str
    operands: list[str]
    shapes: list[list[int]]
    # Of the result.
    element: str
    shape: list[int]
    attributes: dict[str, Any]

    def get_axis(self) -> int:
        axis: int = self.attributes.get("axis", 0)
        return axis % len(self.shapes[0] if self.shapes else self.shape)


def refuse(op: str, reason: str = "") -> Error:
    return Error(f"ONNX has no operator that gives what pw.{op} gives{reason}")


class Writer:
    """Its other attributes are ONNX's operators. Among their operands, a Python number or a NumPy array takes the type
    `element`, and a list is of int64."""

    def __init__(self, formulas: Mapping[str, Formula]) -> None:
        self.formulas = formulas
        self.nodes: list[Any] = []
        self.constants: dict[tuple[Any, ...], Any] = {}
        # The values of those names that are known to be one number.
        self.numbers: dict[str, float] = {}
        self.element = "f32"
        self._serials = itertools.count()

    def make_name(self) -> str:
        return f"value{next(self._serials)}"

    def constant(self, value: Any, element: str) -> str:
        if element == "bf16":
            return self.cast(self.constant(value, "f32"), element)
        array = np.asarray(value).astype(NAMES[element])
        if (key := (element, array.shape, array.tobytes())) not in self.constants:
            self.constants[key] = numpy_helper.from_array(array, f"constant{len(self.constants)}")
        name: str = self.constants[key].name
        if array.size == 1:
            self.numbers[name] = array.item()
        return name

    def cast(self, x: str, element: str) -> str:
        converted = self.Cast(x, to=TYPES[element])
        if x in self.numbers and element[0] != "i":
            self.numbers[converted] = self.numbers[x]
        return converted

    def reshape(self, x: str, shape: Sequence[int]) -> str:
        return self.Reshape(x, list(shape), allowzero=1)

    def pointwise(self, op: str, *operands: str) -> str:
        return self.formulas[op](self, *operands)

    @contextlib.contextmanager
    def computing_in(self, element: str) -> Iterator[None]:
        outer, self.element = self.element, element
        yield
        self.element = outer

    def make_subgraph(self, types: Sequence[tuple[str, Sequence[int]]], write: Callable[..., Sequence[Value]]) -> Any:
        """`write` takes the names of inputs of these types, and may use the names of the graphs around it."""
        outer, self.nodes = self.nodes, []
        inputs = [Value(self.make_name(), *type) for type in types]
        outputs = [x._replace(name=self.Identity(x.name)) for x in write(*(x.name for x in inputs))]
        infos = ([x.describe() for x in values] for values in (inputs, outputs))
        graph, self.nodes = helper.make_graph(self.nodes, self.make_name(), *infos), outer
        return graph

    def make_body(self, step: Formula, count: int, shape: Sequence[int]) -> Any:
        """The graph of a Scan, which gives its new state twice. All its values have one type and shape."""
        type = self.element, shape
        return self.make_subgraph([type] * count, lambda *inputs: [Value(step(self, *inputs), *type)] * 2)

    def add_node(self, operator: str, inputs: Sequence[str], count: int, **attributes: Any) -> list[str]:
        outputs = [self.make_name() for _ in range(count)]
        self.nodes.append(helper.make_node(operator, inputs, outputs, **attributes))
        return outputs

    def __getattr__(self, operator: str) -> Callable[..., str]:
        def write(*operands: Any, **attributes: Any) -> str:
            inputs = [
                x if isinstance(x, str) else self.constant(x, "i64" if isinstance(x, list) else self.element)
                for x in operands
            ]
            return self.add_node(operator, inputs, 1 + (operator == "Scan"), **attributes)[-1]

        return write
