"""Writes a program, with its derivatives worked out, as an ONNX model."""

from __future__ import annotations

import itertools
import os
import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
import onnx
from onnx import helper

from pw._arrays import is_tensor
from pw._core import Executable
from pw._types import is_float
from pw.onnx import _control, _indexing, _pointwise, _special, _structural
from pw.onnx._writer import Listing, Op, Value, Writer, refuse

OPSET, IR_VERSION = 18, 8
FORMULAS = _pointwise.FORMULAS | _special.FORMULAS
RULES = _structural.RULES | _indexing.RULES
# Each of these is one operator, which takes float16 and rounds at most once.
TAKE_F16 = """add sub mul div neg abs sqr max min select eq ne lt le gt ge stop_gradient conform check_size expand
    reshape transpose slice dynamic_slice subsample reverse concat gather contract"""


def _get_compute_type(op: str, element: str) -> str:
    """Halves compute in float32, as they do in pw. Few of the opset's operators take bfloat16 anyway."""
    if op in _special.FORMULAS:
        return "f64"
    return "f32" if element == "bf16" or (element == "f16" and op not in TAKE_F16.split()) else element


def _write(w: Writer, op: Op, elements: list[str]) -> str:
    """`elements` are those of the operands."""
    if op.name == "constant":
        return w.constant(np.reshape(op.attributes["value"], op.shape), op.element)
    if op.name == "cast":
        return _structural.cast(w, op.operands[0], elements[0], op.element)
    if op.name not in FORMULAS and op.name not in RULES:
        raise refuse(op.name)
    # A comparison computes in another type than it gives.
    own = elements[-1] if op.name in FORMULAS else op.element
    w.element = _get_compute_type(op.name, own)
    is_widened = w.element != own
    pairs = zip(op.operands, elements, strict=True)
    operands = [w.cast(x, w.element) if is_widened and element == own else x for x, element in pairs]
    if op.name in FORMULAS:
        result = w.pointwise(op.name, *operands)
    else:
        result = RULES[op.name](w, op._replace(operands=operands))
    if op.name == "add" and all(x in w.numbers for x in operands) and w.numbers[operands[1]] == 1:
        # The order of a family's derivative.
        w.numbers[result] = w.numbers[operands[0]] + 1
    return w.cast(result, op.element) if is_widened and is_float(op.element) else result


def _to_numpy(array: Any) -> Any:
    if not is_tensor(array):
        return np.asarray(array)
    return (array.detach().double() if array.is_floating_point() else array).cpu().numpy()


def _save(model: Any, path: str | os.PathLike[str]) -> None:
    """Replaces the file whole, or leaves it as it was."""
    if os.path.exists(path) and not os.path.isfile(path):
        # A pipe or a device cannot be replaced, and a folder gives the right error.
        onnx.save(model, os.fspath(path))
        return
    target = Path(path).resolve()
    with tempfile.TemporaryDirectory(prefix=".pw-", dir=target.parent) as folder:
        # The name's suffix chooses the format.
        draft = Path(folder, Path(path).name)
        onnx.save(model, os.fspath(draft))
        if target.exists():
            shutil.copymode(target, draft)
        draft.replace(target)


def _write_function(w: Writer, ops: Listing, arguments: Sequence[str]) -> list[Value]:
    names, results = list(arguments), iter(list[str]())
    for position, (name, operands, element, shape, attributes) in list(enumerate(ops))[len(arguments) : -1]:
        op = Op(name, [names[i] for i in operands], [ops[i][3] for i in operands], element, shape, attributes)
        if any(size < 0 for size in shape):
            raise refuse(name, ", since a size is not known")
        if name in _control.RULES:
            types = [own[2:4] for own in itertools.takewhile(lambda own: own[0] == "result", ops[position + 1 :])]
            results = iter(_control.RULES[name](w, op, types, _write_function))
            names.append("")
        else:
            names.append(next(results) if name == "result" else _write(w, op, [ops[i][2] for i in operands]))
    return [Value(names[i], *ops[i][2:4]) for i in ops[-1][1]]


def export(executable: Executable, captured: Sequence[Any], path: str | os.PathLike[str] | None) -> Any:
    """The last arguments are the `captured` arrays, which become constants."""
    ops, w = executable.list_ops(), Writer(FORMULAS)
    types = [op[2:4] for op in ops if op[0] == "argument"]
    given = [Value(f"input{i}", *type) for i, type in enumerate(types[: len(types) - len(captured)])]
    constants = [w.constant(_to_numpy(x), type[0]) for x, type in zip(captured, types[len(given) :], strict=True)]
    results = _write_function(w, ops, [*(x.name for x in given), *constants])
    w.nodes += [helper.make_node("Identity", [x.name], [f"output{i}"]) for i, x in enumerate(results)]
    inputs = [x.describe() for x in given]
    outputs = [x._replace(name=f"output{i}").describe() for i, x in enumerate(results)]

    graph = helper.make_graph(w.nodes, "pw", inputs, outputs, list(w.constants.values()))
    model = helper.make_model(
        graph, opset_imports=[helper.make_opsetid("", OPSET)], ir_version=IR_VERSION, producer_name="pw"
    )
    if path is not None:
        _save(model, path)
    return model
