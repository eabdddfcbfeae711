"""A function's instructions, in one spelling for all the versions of Python that pw supports."""

from __future__ import annotations

import dis
import re
from types import CodeType
from typing import Any, NamedTuple

DROPPED = {"EXTENDED_ARG", "KW_NAMES", "NOP", "NOT_TAKEN", "PRECALL", "RESUME"}
RENAMED = {
    "CALL_KW": "CALL",
    "LOAD_CLASSDEREF": "LOAD_DEREF",
    "LOAD_FAST_BORROW": "LOAD_FAST",
    "LOAD_FAST_CHECK": "LOAD_FAST",
    "LOAD_FROM_DICT_OR_DEREF": "LOAD_DEREF",
    "LOAD_FROM_DICT_OR_GLOBALS": "LOAD_GLOBAL",
    "LOAD_METHOD": "LOAD_ATTR",
    "LOAD_NAME": "LOAD_GLOBAL",
    "LOAD_SMALL_INT": "LOAD_CONST",
}
JUMPS = {*dis.hasjrel, *dis.hasjabs}
PAIR = re.compile(r"(LOAD|STORE)_FAST(?:_BORROW)?_(LOAD|STORE)_FAST(?:_BORROW)?")


class Op(NamedTuple):
    name: str
    # A name, a constant, a count or an operator's sign. For a call, each argument's position or keyword.
    argument: Any
    # How much deeper the stack is afterwards.
    effect: int
    jumps: bool
    # Whether a jump may land here.
    is_target: bool
    offset: int
    line: int


def _list_arguments(count: int, keywords: tuple[str, ...]) -> tuple[int | str, ...]:
    return *range(count - len(keywords)), *keywords


def list_ops(code: CodeType) -> list[Op]:
    ops: list[Op] = []
    keywords: tuple[str, ...] = ()
    is_target = False
    cells = {*code.co_cellvars, *code.co_freevars}
    for given in dis.get_instructions(code):
        name, argument = RENAMED.get(given.opname, given.opname), given.argval
        where = given.offset, (given.positions and given.positions.lineno) or code.co_firstlineno
        is_target |= given.is_jump_target
        if name == "KW_NAMES":
            keywords = code.co_consts[given.arg or 0]
        if name in DROPPED:
            continue
        if pair := PAIR.fullmatch(name):
            parts = [
                (f"{verb}_FAST", own, 1 if verb == "LOAD" else -1)
                for verb, own in zip(pair.groups(), argument, strict=True)
            ]
        elif name == "CALL":
            keywords = ops.pop().argument if given.opname == "CALL_KW" else keywords
            parts, keywords = [(name, _list_arguments(argument, keywords), -1 - argument)], ()
        elif name == "BINARY_OP":
            parts = [("BINARY_SUBSCR" if given.argrepr == "[]" else name, given.argrepr, -1)]
        else:
            parts = [(name, argument, dis.stack_effect(given.opcode, given.arg, jump=False))]
        for name, argument, effect in parts:
            is_cell = name == "LOAD_FAST" and argument in cells
            ops.append(
                Op("LOAD_CLOSURE" if is_cell else name, argument, effect, given.opcode in JUMPS, is_target, *where)
            )
        is_target = False
    return ops
