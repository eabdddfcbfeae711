"""Follows a function's uses of its variables through the objects that they hold now, and into the functions it calls.

It runs before the trace, so it sees what the function will start from. It takes every branch of the code, and lets a
variable stand for all the objects that it may ever hold.
"""

from __future__ import annotations

import builtins
import contextlib
import functools
import importlib.util
import io
import sys
import types
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from pw._tracing.outside import guards
from pw._tracing.outside.guards import MISSING, Access
from pw._tracing.outside.libraries import ATOMS, READ_TYPES, get_package, is_library
from pw._tracing.outside.objects import Judge, Objects, find_in_class, get_own_attributes, is_a, is_library_code
from pw._tracing.outside.sequences import Bag, Row, Sequences
from pw._tracing.outside.sources import PRESENT
from pw._tracing.outside.uses import APPENDING, Action, Step, Steps, Use, Uses, find_uses

# A function that reaches more objects than this is traced at every call.
MAX_TASKS = 100_000
DESCRIBE_ARRAY = {"shape", "dtype", "ndim", "size", "itemsize", "nbytes", "device"}
VIEW_ARRAY = {"T", "mT"}
VIEWING_METHODS = {"reshape", "transpose", "swapaxes", "squeeze"}
# Other functions of pw's may find a size from an array of integers, besides taking it as an operand.
TAKE_INTEGERS = {"asarray", "where", "take", "take_along_axis"}
# The functions that they make pass their arguments on in their places.
DERIVING = {"jit", "grad", "value_and_grad", "jacfwd", "jacrev", "hessian"}
DATING = ("numpy", "pandas")
SEQUENCES = (list, tuple, Bag, Row)
SELECTING = (Action.ITEM, Action.ANY_ITEM, Action.SLICE, Action.EACH, Action.UNPACK)


@dataclass(eq=False)
class _Scope:
    function: types.FunctionType
    uses: Uses
    # By the variable's name and the object's id.
    bound: dict[tuple[str, int], Any] = field(default_factory=dict)


@dataclass(eq=False, slots=True)
class _Origin:
    """The variable that a use starts from, and what it holds."""

    scope: _Scope
    name: str
    value: Any


def _is_pws(function: Any) -> bool:
    return type(function) is types.FunctionType and get_package(function.__globals__.get("__name__")) == "pw"


def _judge_tally(value: Any) -> Access:
    return Access.TALLY if value is MISSING or type(value) in (int, list) else Access.READ


def _judge(steps: Steps) -> Judge:
    """Of the place that these steps start from."""
    action = steps[0].action if steps else None
    return _judge_tally if action is Action.TALLY else (lambda _: Access.WRITE) if action is Action.WRITE else None


class Survey(Objects):
    def __init__(self) -> None:
        super().__init__()
        self._scopes: dict[int, _Scope] = {}
        self._called: dict[int, Any] = {}
        self._sequences = Sequences()
        # For a call of an unknown function and an array: the position at which it is first passed.
        self._positions: dict[tuple[int, int, int], int | str] = {}

    def add_call(self, function: Any, arguments: Mapping[int | str, Any]) -> None:
        """`arguments` are those that the function sees as they are, by position or keyword."""
        self.call(function)
        for position, value in arguments.items():
            if not self._pass(function, position, value):
                self.escape(value)

    def add_frame(self, frame: types.FrameType) -> None:
        """A function that is running, with the variables that it has now."""
        code, variables = frame.f_code, dict(frame.f_locals)
        cells = tuple(types.CellType() for _ in code.co_freevars)
        if scope := self.enter(types.FunctionType(code, frame.f_globals, closure=cells)):
            for name, value in variables.items():
                self._bind(scope, name, value)

    def run(self) -> None:
        self.finish(MAX_TASKS)

    def list_functions(self) -> list[types.FunctionType]:
        """Those of the user's that may run."""
        return [scope.function for scope in self._scopes.values()]

    def enter(self, function: types.FunctionType) -> _Scope | None:
        if is_library(function.__globals__):
            # A library's decorator holds the user's function in a cell.
            self.note_library_call(function)
            for cell in function.__closure__ or ():
                with contextlib.suppress(ValueError):
                    self.escape(cell.cell_contents)
            return None
        if id(function) not in self._scopes:
            self._scopes[id(function)] = scope = _Scope(function, find_uses(function.__code__))
            self.defer(self._open, scope)
        return self._scopes[id(function)]

    def _go_to(self, step: Step) -> None:
        self.line = f"{step.code.co_filename}:{step.line}"

    def _open(self, scope: _Scope) -> None:
        function, uses, code = scope.function, scope.uses, scope.function.__code__
        defaults = self.read(guards.CODE, function, code) or ()
        self.add_names(uses.attributes, uses.is_reflective)
        for name, value in zip(reversed(code.co_varnames[: code.co_argcount]), reversed(defaults), strict=False):
            self._bind(scope, name, value)
        for name in function.__kwdefaults__ or ():
            self._bind(scope, name, self.read(guards.ITEM, function.__kwdefaults__, name))
        for name, cell in zip(code.co_freevars, function.__closure__ or (), strict=True):
            for use in uses.of_variables.get(name, ()):
                self._go_to(use.steps[0])
                self._start(scope, use, self.read(guards.CELL, cell, name, _judge(use.steps)))
        for use in uses.of_globals:
            self._go_to(use.steps[0])
            self._start(scope, use, self._read_global(function, use.name, _judge(use.steps)))
        for name, step in uses.imports:
            self._go_to(step)
            with contextlib.suppress(ImportError):
                name = importlib.util.resolve_name(name, function.__globals__.get("__package__"))
                self.escape_all(self.read(guards.ITEM, sys.modules, own) for own in (name, get_package(name)))

    def _read_global(self, function: Any, name: str, judge: Judge = None) -> Any:
        # pw shadows these while it traces, and another thread may stop doing so at any time.
        if name in ("len", "type"):
            own = function.__globals__.get(name, MISSING)
            if own is MISSING or get_package(getattr(own, "__module__", "")) == "pw":
                return getattr(builtins, name)
        value = self.read(guards.ITEM, function.__globals__, name, judge)
        return function.__builtins__.get(name, MISSING) if value is MISSING else value

    def _start(self, scope: _Scope, use: Use, value: Any) -> None:
        self._follow(_Origin(scope, use.name, value), value, use.steps)

    def _bind(self, scope: _Scope, name: str, value: Any) -> None:
        if type(value) not in ATOMS and (name, id(value)) not in scope.bound:
            scope.bound[name, id(value)] = value
            for use in scope.uses.of_variables.get(name, ()):
                self._go_to(use.steps[0])
                self.defer(self._start, scope, use, value)

    def _unwrap(self, callee: Any) -> tuple[Any, Sequence[Any], Mapping[str, Any]] | None:
        """What a call passes on to, and the arguments that it adds."""
        kind = type(callee)
        if kind is types.MethodType:
            return callee.__func__, [callee.__self__], {}
        if kind is functools.partial:
            listed = self.read(guards.LISTING, callee.keywords)
            return callee.func, callee.args, dict(zip(listed[::2], listed[1::2], strict=True))
        method = None if is_a(callee, type) else find_in_class(kind, "__call__")
        if type(method) is types.FunctionType and not is_library(method.__globals__):
            return self.read(guards.ATTRIBUTE, kind, "__call__"), [callee], {}
        return None

    def call(self, callee: Any) -> None:
        if id(callee) in self._called:
            return
        self._called[id(callee)] = callee
        if (unwrapped := self._unwrap(callee)) is None:
            self.escape(callee)
        else:
            self.add_call(unwrapped[0], dict(enumerate(unwrapped[1])) | dict(unwrapped[2]))

    def _pass(self, callee: Any, position: int | str, value: Any) -> bool:
        """Gives whether the value has been followed into a parameter."""
        if unwrapped := self._unwrap(callee):
            return self._pass(unwrapped[0], position + len(unwrapped[1]) if type(position) is int else position, value)
        if type(callee) is not types.FunctionType:
            # The functions that `jit`, `grad` and their kin make pass their arguments on in their places.
            own = get_own_attributes(callee) if get_package(type(callee).__module__) == "pw" else {}
            return "_function" in own and self._pass(own["_function"], position, value)
        if (scope := self.enter(callee)) is None:
            is_derived = _is_pws(callee) and "__wrapped__" in vars(callee)
            return is_derived and self._pass(vars(callee)["__wrapped__"], position, value)
        code = callee.__code__
        names = code.co_varnames[: code.co_argcount + code.co_kwonlyargcount]
        name = position if type(position) is str else dict(enumerate(names[: code.co_argcount])).get(int(position))
        if name is None or name not in names:
            return False
        self._bind(scope, name, value)
        return True

    def _evaluate(self, origin: _Origin, use: Use | None) -> Any:
        """The one object that a callee or a key can be, or MISSING."""
        if use and use.steps and (last := use.steps[-1]).action is Action.CALL:
            maker = self._evaluate(origin, use._replace(steps=use.steps[:-1]))
            first = origin.scope.uses.first_arguments.get((id(last.code), last.offset))
            return self._evaluate(origin, first) if _is_pws(maker) and maker.__name__ in DERIVING else MISSING
        if use is None or any(step.action is not Action.ATTRIBUTE for step in use.steps):
            return MISSING
        function = origin.scope.function
        cells = dict(zip(function.__code__.co_freevars, function.__closure__ or (), strict=True))
        if use.name in origin.scope.uses.assigned:
            return MISSING
        if use.is_global:
            value = self._read_global(function, use.name)
        elif use.name in cells:
            value = self.read(guards.CELL, cells[use.name], use.name)
        else:
            value = origin.value if use.name == origin.name else MISSING
        for step in use.steps:
            is_known = type(value) not in ATOMS and not is_a(value, np.ndarray)
            is_known &= not is_library_code(find_in_class(type(value), step.key))
            value = self.read_attribute(value, step.key) if is_known else MISSING
        return value

    def _follow_all(self, origin: _Origin, values: Iterable[Any], steps: Steps) -> None:
        for value in values:
            if type(value) not in ATOMS:
                self.defer(self._follow, origin, value, steps)

    def _follow(self, origin: _Origin, value: Any, steps: Steps) -> None:
        step, rest = steps[0], steps[1:]
        if type(value) in ATOMS or step.action in (Action.IDENTITY, Action.WRITE):
            return
        if step.action is Action.ANY_ITEM and type(key := self._evaluate(origin, step.key)) in (int, str):
            step = step._replace(action=Action.ITEM, key=key)
        if step.action is Action.BIND:
            self._bind(origin.scope, step.key, value)
        elif step.action is Action.ARGUMENT:
            self._follow_argument(origin, value, step, rest)
        elif is_a(value, np.ndarray):
            self._follow_array(origin, value, step, rest)
        elif step.action is Action.CALL:
            if step.key and step.key[0] in PRESENT and get_package(getattr(value, "__module__", "")) in DATING:
                self.sources.add_clock(self.line)
            self.call(value)
        elif step.action is Action.SHOW:
            self._show(value)
        elif step.action in SELECTING:
            self._follow_items(origin, value, step, rest)
        elif step.action is Action.ATTRIBUTE:
            self._follow_attribute(origin, value, step, rest)
        elif not (step.action is Action.TALLY and type(value) is list):
            self.escape(value)

    def _show(self, value: Any) -> None:
        self.escape_all((value, find_in_class(type(value), "__repr__")))

    def _follow_argument(self, origin: _Origin, value: Any, step: Step, rest: Steps) -> None:
        callee, position = self._evaluate(origin, step.key[0]), step.key[1]
        is_array, kind = is_a(value, np.ndarray), type(value)
        if callee is isinstance or callee is id or callee is callable or (callee is print and position == "file"):
            return
        if callee is repr or callee is str or callee is format:
            self._show(value)
        elif is_array and (callee is len or (position == 0 and any(callee is own for own in READ_TYPES))):
            self.arrays.add(value, self.line)
        elif callee is len and kind in (dict, *SEQUENCES):
            self._list_items(value)
        elif kind in SEQUENCES and any(callee is own for own in (list, tuple, reversed)) and rest:
            self._follow(origin, self._sequences.make(Bag, self._list_items(value)), rest)
        elif kind in SEQUENCES and (callee is zip or callee is enumerate) and type(position) is int and rest:
            items = self._list_items(value)
            if any(type(item) is Row and any(type(part) is Row for part in item) for item in items):
                # In a loop, the tuples might nest without end.
                self.escape(value)
            else:
                self._follow(origin, self._sequences.pair(items, position if callee is zip else 1), rest)
        elif callee is not MISSING and self._pass(callee, position, value):
            return
        elif kind is np.ndarray and (value.dtype.kind == "f" or getattr(callee, "__name__", "") in TAKE_INTEGERS):
            # `pw.vmap(f, (0, None))(w, w)` takes w as an operand, but also gives it to f as it is.
            first = self._positions.setdefault((id(step.code), step.offset, id(value)), position)
            self.arrays.add_use(value, self.line, step if callee is not MISSING or first == position else None)
        else:
            self.escape(value)

    def _follow_array(self, origin: _Origin, array: Any, step: Step, rest: Steps) -> None:
        self.arrays.add(array, self.line)
        name = step.key if step.action is Action.ATTRIBUTE else None
        if name in DESCRIBE_ARRAY and not _judge(rest):
            return
        if type(array) not in (np.ndarray, np.memmap) or array.dtype.hasobject or _judge(rest):
            self.escape(array)
        elif (
            step.action is Action.ITEM and type(step.key) is int and array.ndim and -len(array) <= step.key < len(array)
        ):
            self._follow(origin, array[step.key, ...], rest)
        elif step.action in SELECTING or name in VIEW_ARRAY:
            # The result may be a view. If it is not, no op of pw's will be seen to take the array.
            self._follow(origin, array, rest)
        elif name in VIEWING_METHODS and rest[0].action is Action.CALL:
            self._follow(origin, array, rest[1:])
        else:
            self.arrays.add_use(array, self.line, step if step.action is Action.OTHER else None)

    def _list_items(self, container: Any, judge: Judge = None) -> tuple[Any, ...]:
        """Of a dict, the keys and the values in turn."""
        found: tuple[Any, ...] = (
            container if is_a(container, tuple) else self.read(guards.LISTING, container, None, judge)
        )
        return found

    def _follow_items(self, origin: _Origin, holder: Any, step: Step, rest: Steps) -> None:
        kind, judge = type(holder), _judge(rest)
        base = next((base for base in (dict, list, tuple) if issubclass(kind, base)), None)
        hooks = ("__getitem__", "__iter__", "__missing__")
        is_plain = base and all(find_in_class(kind, hook) is find_in_class(base, hook) for hook in hooks)
        if judge is _judge_tally and base is dict and all(type(x) is int for x in dict.values(holder)):
            is_plain = True
        if not is_plain or (base is dict and step.action not in (Action.ITEM, Action.ANY_ITEM)):
            self.escape(holder)
        elif step.action is Action.ITEM and (base is dict or (base is list and type(step.key) is int)):
            self._follow_all(origin, [self.read(guards.ITEM, holder, step.key, judge)], rest)
        elif judge:
            judge_all = lambda items: max(map(judge, items[1::2] if base is dict else items), default=judge(MISSING))
            items = self._list_items(holder, judge_all)
            self._follow_all(origin, items, rest)
        elif step.action is Action.SLICE:
            self._follow(origin, self._sequences.make(Bag, self._list_items(holder)), rest)
        elif step.action in (Action.ITEM, Action.UNPACK) and type(step.key) is int and kind is not Bag:
            items = tuple(self._list_items(holder))
            self._follow_all(
                origin, items if kind is Row and step.key < 0 else items[step.key : step.key + 1 or None], rest
            )
        else:
            self._follow_all(origin, self._list_items(holder)[1::2] if base is dict else self._list_items(holder), rest)

    def _follow_attribute(self, origin: _Origin, holder: Any, step: Step, rest: Steps) -> None:
        name, is_called = step.key, rest[0].action is Action.CALL
        if is_called and name in (*APPENDING, "add") and type(holder).__name__ in ("list", "set", "deque"):
            if type(holder) is list:
                self._list_items(holder, lambda _: Access.TALLY)
            return
        if is_called and name in ("write", "writelines", "flush") and is_a(holder, io.IOBase):
            return
        if is_called and type(holder) is dict and name == "get" and rest[0].key:
            self._follow_all(origin, [self.read(guards.ITEM, holder, *rest[0].key)], rest[1:])
        elif is_called and type(holder) is dict and name in ("items", "values"):
            items = self._list_items(holder)
            pairs = (self._sequences.make(Row, items[i : i + 2]) for i in range(0, len(items), 2))
            self._follow(origin, self._sequences.make(Bag, items[1::2] if name == "values" else pairs), rest[1:])
        elif type(holder) in (Bag, Row):
            self.escape(holder)
        elif name not in DESCRIBE_ARRAY or not hasattr(type(holder), "__dlpack__"):
            self._follow(origin, self.read_attribute(holder, name, _judge(rest)), rest)
