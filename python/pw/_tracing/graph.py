"""Records a Python function as the text of a pw program."""

from __future__ import annotations

import contextlib
import hashlib
import os
import re
import sys
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pw._arrays import is_array, make_readable, type_of
from pw._tracing.tracer import Tracer
from pw._tree import flatten
from pw._types import NAMES, NUMBERS, Type, is_float

# A larger NumPy array from outside is copied and passed as an argument, not written into the text.
MAX_CONSTANT_SIZE = 1 << 14
# Their results have the type that they state, not one that is inferred.
STATE_THEIR_SHAPE = {"constant", "reshape", "zeros", "ones", "eye", "iota", "rand", "randn", "randperm"}


class _Active(threading.local):
    graph: Graph | None = None


_active = _Active()


def active_graph() -> Graph | None:
    return _active.graph


def current() -> Graph:
    assert _active.graph is not None
    return _active.graph


def _locate() -> str:
    """The innermost line of the user's."""
    frame = sys._getframe(1)
    while frame.f_back and frame.f_globals.get("__name__", "").partition(".")[0] in ("pw", "numpy"):
        frame = frame.f_back
    path = re.sub(rb'[^ -~]|["\\]', lambda byte: b"\\%02X" % byte[0][0], os.fsencode(frame.f_code.co_filename))
    return f'loc("{path.decode()}":{frame.f_lineno}:1)'


def _format_attribute(name: str, value: Any) -> str:
    if isinstance(value, (list, tuple)):
        return f"{name} = array<i64{': ' * bool(value)}{', '.join(map(str, value))}>"
    return name if value is True else f"{name} = {value}"


def _format_type(type: Type, hides_sizes: bool) -> str:
    sizes = "".join("?x" if hides_sizes and size > 1 else f"{size}x" for size in type.shape)
    return f"tensor<{sizes}{type.element}>"


@dataclass
class Module:
    # Whether sizes above 1 are written as `?`, so that other shapes give the same text.
    hides_sizes: bool
    # By symbol. A private function is named after its text, so modules merge without any renaming.
    functions: dict[str, str] = field(default_factory=dict)

    @property
    def text(self) -> str:
        return "\n".join(self.functions.values())

    def adopt(self, other: Module) -> None:
        """Adds the functions of a finished trace but its main."""
        self.functions |= {symbol: text for symbol, text in other.functions.items() if symbol != "@main"}


class Graph:
    """One function. What it uses from outside becomes further arguments."""

    def __init__(self, module: Module, parent: Graph | None = None) -> None:
        self.module, self.parent = module, parent
        self.arguments: list[Tracer] = []
        # For each of the last arguments, the parent's tracer or the caller's array that it stands for.
        self.captured: list[Any] = []
        self.lines: list[str] = []
        # The names of the Python ints that meet an int32.
        self.narrowed: set[str] = set()
        self._parameters: list[str] = []
        self._spellings: dict[str, str] = {}
        self._lifted: dict[int, Tracer] = {}
        self._copies: dict[tuple[Type, bytes], Tracer] = {}

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        outer, _active.graph = _active.graph, self
        try:
            yield
        finally:
            _active.graph = outer

    def format_type(self, type: Type) -> str:
        """Asked once for each new value. A subclass may write `?` for any size."""
        return _format_type(type, self.module.hides_sizes)

    def _define(self, name: str, type: Type) -> Tracer:
        self._spellings[name] = self.format_type(type)
        return Tracer(self, name, type)

    def add_argument(self, type: Type, attributes: str = "") -> Tracer:
        self.arguments.append(argument := self._define(f"%a{len(self.arguments)}", type))
        self._parameters.append(": ".join(self._format([argument])) + f" {{{attributes}}}" * bool(attributes))
        return argument

    def _format(self, values: Sequence[Tracer]) -> tuple[str, str]:
        return ", ".join(value.name for value in values), ", ".join(self._spellings[value.name] for value in values)

    def emit(self, op: str, operands: Sequence[Tracer], types: Sequence[Type], **attributes: Any) -> list[Tracer]:
        if deepest := max((len(type.shape) for type in types if len(type.shape) > 8), default=0):
            raise ValueError(f"pw takes at most 8 axes, but this has {deepest}")
        results = [self._define(f"%v{len(self.lines)}_{i}", type) for i, type in enumerate(types)]
        (inputs, input_types), (names, result_types) = self._format(operands), self._format(results)
        given = ", ".join(_format_attribute(name, value) for name, value in attributes.items() if value is not False)
        call = f'"{op if "." in op else "pw." + op}"({inputs}) {{{given}}} : ({input_types})'
        if op in STATE_THEIR_SHAPE and (stated := _format_type(types[0], False)) != result_types:
            self.lines.append(f"{names}_stated = {call} -> {stated} {_locate()}")
            call = f'"tensor.cast"({names}_stated) : ({stated})'
        if results:
            self.lines.append(f"{names} = {call} -> ({result_types}) {_locate()}")
        return results

    def op(self, op: str, operands: Sequence[Tracer], type: Type, **attributes: Any) -> Tracer:
        return self.emit(op, operands, [type], **attributes)[0]

    def constant(self, value: Any, element: str, weak: bool = False) -> Tracer:
        if element in ("bf16", "i1"):
            wide = self.constant(value, "f64")
            return self.op("cast", [wide], Type(element, wide.shape, weak))
        if not is_float(element) and type(value) is float:
            value = int(value)
        array = np.asarray(value, NAMES[element])
        stated = Type(element, array.shape, weak)
        data = f'"0x{array.tobytes().hex()}"' if array.size else ""
        return self.op("constant", [], stated, value=f"dense<{data}> : {_format_type(stated, False)}")

    def lift(self, x: Any) -> Tracer:
        """A value of this graph for a tracer, a number or an array."""
        if isinstance(x, Tracer):
            if x.graph is self:
                return x
            if self.parent is None:
                raise ValueError("a traced value was used after its function returned; return it instead of storing it")
        elif type(x) in NUMBERS:
            return self.constant(x, NUMBERS[type(x)], weak=True)
        elif isinstance(x, (list, tuple)) and any(isinstance(leaf, Tracer) for leaf in flatten(x)[0]):
            stacked: Tracer = np.stack([self.lift(item) for item in x])  # type: ignore
            return stacked
        elif isinstance(x, (np.ndarray, np.generic, list, tuple)):
            return self._copy_in(np.array(make_readable(x), order="C"))
        elif not is_array(x):
            raise TypeError(f"expected an array or a number, but found {type(x).__name__}")
        return self._capture(self.parent.lift(x) if self.parent else x)

    def _copy_in(self, array: Any) -> Tracer:
        """An array is held once, however often it is used, unless it changes meanwhile."""
        key = type_of(array), hashlib.sha256(array).digest()
        if key not in self._copies:
            if array.size <= MAX_CONSTANT_SIZE:
                self._copies[key] = self.constant(array, key[0].element)
            else:
                self._copies[key] = self._capture(self.parent.lift(array) if self.parent else array)
        return self._copies[key]

    def _capture(self, source: Any) -> Tracer:
        if id(source) not in self._lifted:
            self._lifted[id(source)] = self.add_argument(source.type if self.parent else type_of(source))
            self.captured.append(source)
        return self._lifted[id(source)]

    def finish(self, results: Sequence[Tracer], is_main: bool = False) -> str:
        """Adds the function to the module, and returns its symbol."""
        parameters = ", ".join(self._parameters)
        names, types = self._format(results)
        ending = f'"func.return"({names}) : ({types}) -> ()'
        text = "\n  ".join([f"({parameters}) -> ({types}) {{", *self.lines, ending]) + "\n}\n"
        symbol = "@main" if is_main else f"@f{hashlib.sha256(text.encode()).hexdigest()[:16]}"
        self.module.functions[symbol] = f"func.func {'' if is_main else 'private '}{symbol}{text}"
        return symbol
