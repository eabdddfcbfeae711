"""What a function's bytecode does with each variable that it reads.

In `x @ params["w"].T`, the use of `params` has the steps item "w", attribute "T" and other. A step that this module
does not understand is `other`, after which anything may happen to the value.
"""

from __future__ import annotations

import collections
import enum
import functools
import re
from collections.abc import Iterator
from types import CodeType
from typing import Any, NamedTuple

from pw._tracing.outside.bytecode import Op, list_ops

ATTRIBUTE_OPS = {"LOAD_ATTR", "LOAD_SUPER_ATTR", "STORE_ATTR", "DELETE_ATTR", "IMPORT_FROM"}
PUSHES = {"LOAD_CONST", "LOAD_FAST", "LOAD_GLOBAL", "LOAD_DEREF", "LOAD_CLOSURE", "PUSH_NULL"}
# Since Python 3.12, these stand between the iterator of a comprehension and its loop.
BEFORE_LOOP = {"LOAD_FAST_AND_CLEAR", "MAKE_CELL", "SWAP", "BUILD_LIST", "BUILD_SET", "BUILD_MAP", "GET_ITER"}
FORMATTING = {"CONVERT_VALUE", "FORMAT_SIMPLE", "FORMAT_VALUE", "FORMAT_WITH_SPEC"}
# Their results hold their arguments' items.
ITERATING = {"enumerate", "zip", "reversed", "list", "tuple"}
APPENDING = {"append", "appendleft", "extend"}
# With these, code reads attributes that it does not name.
REFLECTIVE = {"getattr", "hasattr", "vars", "__dict__", "asdict", "astuple", "attrgetter", "methodcaller"}
# These compare objects or make text of them. Code that has one counts as reading the attribute WHOLE.
WHOLE, READ_WHOLE = "__eq__", {"==", "!=", "%", "count", "eq", "format", "index", "ne", "repr", "str"}
# An attribute in a template for `str.format`.
FORMATTED = re.compile(r"\.(\w+)(?=[^{}]*\})")


class Action(enum.Enum):
    ATTRIBUTE = enum.auto()  # x.key
    ITEM = enum.auto()  # x[key], with a constant key
    ANY_ITEM = enum.auto()  # x[i], where key is the use of i if that is a variable from outside
    SLICE = enum.auto()  # x[i:j]
    EACH = enum.auto()  # for item in x
    UNPACK = enum.auto()  # a, b = x, where key is the position
    CALL = enum.auto()  # x(...), where key holds the first argument if that is a constant
    ARGUMENT = enum.auto()  # f(x), where key is the use that gives f, or None, and x's position or keyword
    BIND = enum.auto()  # key = x
    SHOW = enum.auto()  # f"{x}"
    IDENTITY = enum.auto()  # x is y
    WRITE = enum.auto()  # The place that the last step names is assigned to.
    TALLY = enum.auto()  # The same with += or the like.
    OTHER = enum.auto()


class Step(NamedTuple):
    action: Action
    key: Any
    code: CodeType
    offset: int
    line: int


Steps = tuple[Step, ...]


class Use(NamedTuple):
    name: str
    is_global: bool
    steps: Steps


class Uses(NamedTuple):
    """Of a function and of those that are defined inside it, whose variables are told apart only by name."""

    of_globals: list[Use]
    of_variables: dict[str, list[Use]]
    # The variables that some of the code assigns to, or has as an inner function's parameter.
    assigned: set[str]
    # The use that gives a call's first argument, by the id of the code and the call's offset.
    first_arguments: dict[tuple[int, int], Use]
    attributes: set[str]
    # The modules that it imports, with leading dots if they are relative.
    imports: list[tuple[str, Step]]
    is_reflective: bool


class _Scan:
    """Follows values up the stack of one code object."""

    def __init__(self, code: CodeType, nonlocals: tuple[str, ...]) -> None:
        self.code, self.nonlocals, self.ops = code, nonlocals, list_ops(code)
        # By the position of a call.
        self.callees: dict[int, Use] = {}
        # By the offset of a call.
        self.firsts: dict[int, Use] = {}
        # The positions of the ops that only read or write a tally.
        self.tallies: set[int] = set()
        # The position of the load whose value is being followed.
        self._load = 0

    def step(self, action: Action, at: int, key: Any = None) -> Step:
        return Step(action, key, self.code, self.ops[at].offset, self.ops[at].line)

    def _spell(self, at: int, count: int) -> list[str]:
        return [op.name for op in self.ops[at : at + count]]

    def _find_consumer(self, start: int) -> tuple[int, int]:
        """The op that takes the value that is on top at `start`, and how many values lie above it by then."""
        above = 0
        for at in range(start, len(self.ops)):
            op = self.ops[at]
            reaches = op.name in ("COPY", "SWAP") and op.argument > above
            if op.jumps or reaches or (op.name not in PUSHES and (not above or above + op.effect <= 0)):
                return at, above
            above += op.effect
        return len(self.ops) - 1, above

    def _select(self, start: int, at: int) -> Step:
        """The subscript whose key the ops from `start` to `at` compute."""
        last = self.ops[at - 1]
        if last.name == "BUILD_SLICE" or (last.name == "LOAD_CONST" and type(last.argument) is slice):
            return self.step(Action.SLICE, at)
        if at == start + 1 and last.name == "LOAD_CONST":
            return self.step(Action.ITEM, at, last.argument)
        if at == start + 1 and last.name in ("LOAD_GLOBAL", "LOAD_DEREF"):
            return self.step(Action.ANY_ITEM, at, Use(last.argument, last.name == "LOAD_GLOBAL", ()))
        return self.step(Action.ANY_ITEM, at)

    def _is_binding(self, op: Op) -> bool:
        return op.name == "STORE_FAST" or (op.name == "STORE_DEREF" and op.argument not in self.nonlocals)

    def _unpack(self, at: int) -> tuple[list[Steps], int] | None:
        """The ways from a value to the variables of an assignment's target, and the position after that target."""
        if self._is_binding(op := self.ops[at]):
            return [(self.step(Action.BIND, at, op.argument),)], at + 1
        if op.name != "UNPACK_SEQUENCE":
            return None
        ways, after = [], at + 1
        for position in range(op.argument):
            if (inner := self._unpack(after)) is None:
                return None
            ways += [(self.step(Action.UNPACK, at, position), *way) for way in inner[0]]
            after = inner[1]
        return ways, after

    def _enter_call(self, use: Use, start: int, at: int, above: int) -> tuple[Step, bool]:
        """Also gives whether the call's result is worth following."""
        arguments = self.ops[at].argument
        if above >= len(arguments):
            # In `(f if c else g)(x)`, the callee is not always g.
            if not any(op.is_target for op in self.ops[self._load + 1 : at + 1]):
                self.callees[at] = use
            given = [op for op in self.ops[start:at] if op.name != "PUSH_NULL"]
            is_constant = given and all(op.name == "LOAD_CONST" for op in given[:1]) and len(given) == len(arguments)
            return self.step(Action.CALL, at, (given[0].argument,) if is_constant else ()), True
        callee = self.callees.get(at)
        if callee and arguments[-1 - above] == 0:
            self.firsts[self.ops[at].offset] = use
        step = self.step(Action.ARGUMENT, at, (callee, arguments[-1 - above]))
        return step, callee is not None and callee.name in ITERATING and not callee.steps

    def _take_step(self, use: Use, start: int, at: int, above: int) -> tuple[Steps, int | None]:
        """What the op at `at` does with the value, and where to go on with its result."""
        op, step = self.ops[at], self.step
        if op.name == "LOAD_ATTR" and not above:
            return (step(Action.ATTRIBUTE, at, op.argument),), at + 1
        if op.name == "STORE_ATTR" and not above:
            return (step(Action.ATTRIBUTE, at, op.argument), step(Action.WRITE, at)), None
        if self._spell(at, 2) == ["COPY", "LOAD_ATTR"] and not above:
            return (step(Action.ATTRIBUTE, at, self.ops[at + 1].argument), step(Action.TALLY, at)), None
        if op.name == "BINARY_SUBSCR" and above == 1:
            return (self._select(start, at),), at + 1
        if op.name == "STORE_SUBSCR" and above == 1:
            return (self._select(start, at), step(Action.WRITE, at)), None
        if self._spell(at, 3) == ["COPY", "COPY", "BINARY_SUBSCR"] and above == 1:
            return (self._select(start, at), step(Action.TALLY, at)), None
        if op.name == "BINARY_SLICE" and above == 2:
            return (step(Action.SLICE, at),), at + 1
        if op.name == "CALL":
            own, goes_on = self._enter_call(use, start, at, above)
            return (own,), at + 1 if goes_on else None
        if op.name in FORMATTING:
            return (step(Action.SHOW, at),), None
        if op.name == "IS_OP" or (op.name.endswith("_NONE") and not above):
            return (step(Action.IDENTITY, at),), None
        if op.name in ("GET_ITER", "FOR_ITER") and not above:
            loop = next(i for i in range(at, len(self.ops)) if self.ops[i].name not in BEFORE_LOOP)
            if self.ops[loop].name == "FOR_ITER":
                return (step(Action.EACH, at),), loop + 1
            if self.ops[at + 1].name == "CALL" and not self.ops[at + 1].argument:
                # A generator expression is a function, and this is the name of its parameter.
                return (step(Action.BIND, at, ".0"),), None
        if op.name == "BINARY_OP" and op.argument.endswith("=") and above == 1 and not use.steps:
            after = self.ops[at + 1]
            if after.name.startswith("STORE_") and after.name != "STORE_ATTR" and after.argument == use.name:
                self.tallies.add(at + 1)
                return (step(Action.TALLY, at),), None
        return (step(Action.OTHER, at),), None

    def follow(self, name: str, is_global: bool, start: int | None) -> Iterator[Use]:
        use = Use(name, is_global, ())
        while start is not None:
            at, above = self._find_consumer(start)
            if not above and (unpacked := self._unpack(at)):
                yield from (use._replace(steps=use.steps + way) for way in unpacked[0])
                return
            steps, start = self._take_step(use, start, at, above)
            use = use._replace(steps=use.steps + steps)
        yield use

    def list_uses(self) -> Iterator[Use]:
        for at, op in enumerate(self.ops):
            is_outside = op.name.endswith("_GLOBAL") or (op.name.endswith("_DEREF") and op.argument in self.nonlocals)
            if op.name in ("LOAD_GLOBAL", "LOAD_DEREF", "LOAD_FAST"):
                self._load = at
                yield from self.follow(op.argument, op.name == "LOAD_GLOBAL", at + 1)
            elif is_outside and at not in self.tallies:
                yield Use(op.argument, op.name.endswith("_GLOBAL"), (self.step(Action.WRITE, at),))
        if "super" in self.code.co_names and self.code.co_argcount:
            yield Use(self.code.co_varnames[0], False, (self.step(Action.OTHER, 0),))

    def list_attributes(self) -> set[str]:
        """Without those that are only counted up or appended to."""
        texts = (x for x in self.code.co_consts if type(x) is str)
        names, counted = {name for text in texts for name in FORMATTED.findall(text)}, set()
        for before, op, after in zip(self.ops, self.ops[1:], self.ops[2:], strict=False):
            if op.name == "LOAD_ATTR" and before.name == "COPY":
                counted.add(op.argument)
            elif op.name in ATTRIBUTE_OPS and not (op.name == "STORE_ATTR" and op.argument in counted):
                names |= set() if after.name == "LOAD_ATTR" and after.argument in APPENDING else {op.argument}
        signs = {op.argument for op in self.ops if op.name in ("BINARY_OP", "COMPARE_OP")}.union(self.code.co_names)
        reads_whole = signs & READ_WHOLE or any(op.name in FORMATTING or op.name == "CONTAINS_OP" for op in self.ops)
        return names | {WHOLE} if reads_whole else names

    def list_imports(self) -> Iterator[tuple[str, Step]]:
        for at, op in enumerate(self.ops):
            if op.name == "IMPORT_NAME":
                yield "." * self.ops[at - 2].argument + op.argument, self.step(Action.OTHER, at)


def _list_codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if type(constant) is CodeType:
            yield from _list_codes(constant)


@functools.lru_cache(4096)
def _scan_all(code: CodeType, _identity: int) -> Uses:
    scans = [_Scan(own, code.co_freevars) for own in _list_codes(code)]
    of_globals, of_variables = list[Use](), collections.defaultdict[str, list[Use]](list)
    for use in (use for scan in scans for use in scan.list_uses()):
        (of_globals if use.is_global else of_variables[use.name]).append(use)
    ops = [op for scan in scans for op in scan.ops]
    assigned = {op.argument for op in ops if op.name in ("STORE_FAST", "STORE_DEREF", "STORE_GLOBAL")}
    return Uses(
        of_globals=of_globals,
        of_variables=dict(of_variables),
        assigned=assigned.union(*(scan.code.co_varnames for scan in scans[1:])),
        first_arguments={(id(scan.code), offset): use for scan in scans for offset, use in scan.firsts.items()},
        attributes=set[str]().union(*(scan.list_attributes() for scan in scans)),
        imports=[own for scan in scans for own in scan.list_imports()],
        is_reflective=any(REFLECTIVE.intersection(scan.code.co_names) for scan in scans)
        or any(op.name == "MATCH_CLASS" for op in ops),
    )


def find_uses(code: CodeType) -> Uses:
    # Code objects from two files may be equal.
    return _scan_all(code, id(code))
