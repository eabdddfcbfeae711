"""What the Python code that has called into a tracer is doing.

`isinstance` and `hasattr` ask an object the same questions as the libraries' own C code does. The user must get the
answers of the array that a tracer stands for, and C code must not, since it would then read the tracer as that array.
"""

from __future__ import annotations

import dis
import functools
import itertools
from types import CodeType, FrameType

from pw._tracing.places import LIBRARIES, get_package

# Their code must see a tracer for what it is, except in the functions whose purpose is to test a type.
HOSTS = (*LIBRARIES, "torch", "jax", "jaxlib")
TYPE_TESTS = ("isscalar", "is_tensor")


@functools.lru_cache(256)
def _disassemble(code: CodeType) -> list[dis.Instruction]:
    return list(dis.get_instructions(code))


@functools.lru_cache(1024)
def _name_action(code: CodeType, offset: int) -> str:
    *before, running = (step for step in _disassemble(code) if step.offset <= offset)
    if running.opname == "MATCH_CLASS":
        return "isinstance"
    if running.opname in ("BINARY_OP", "COMPARE_OP"):
        return "operator"
    if running.opname not in ("PRECALL", "CALL", "CALL_KW"):
        return running.argval if running.opname in ("LOAD_ATTR", "LOAD_METHOD") else ""
    # The function was loaded just before the first of its arguments.
    missing = (running.arg or 0) + (running.opname == "CALL_KW")
    for step in reversed(before[: -1 if before[-1].opname == "PRECALL" else None]):
        if not missing and step.opname not in ("PUSH_NULL", "EXTENDED_ARG"):
            return step.argval if step.opcode in dis.hasname else ""
        if missing < 0 or step.is_jump_target:
            break
        missing -= dis.stack_effect(step.opcode, step.arg)
    return ""


def get_action(frame: FrameType) -> str:
    """The name of the function that the frame is calling, or of the attribute that it is reading, or ""."""
    return _name_action(frame.f_code, frame.f_lasti)


def is_applying_operator(frame: FrameType) -> bool:
    return get_action(frame) == "operator"


def is_users(frame: FrameType) -> bool:
    return get_package(frame) not in HOSTS


def is_testing_type(frame: FrameType, needs_proof: bool) -> bool:
    """Whether the user's code asks for a class. Unless it `needs_proof`, C code that the user calls counts too."""
    while frame.f_back and frame.f_code.co_name == "__instancecheck__":
        frame = frame.f_back
    if not is_users(frame):
        return frame.f_code.co_name in TYPE_TESTS
    return not needs_proof or get_action(frame) in ("isinstance", "__class__")


def is_probing(frame: FrameType, name: str) -> bool:
    """Whether the user's code reads an attribute in order to learn if it is there."""
    if not is_users(frame):
        return False
    action = get_action(frame)
    return action in ("hasattr", "getattr") or (action == name and "AttributeError" in frame.f_code.co_names)


@functools.lru_cache(1024)
def tests_truth_by_identity(code: CodeType) -> bool:
    """Whether it has an `is True` or an `is False`, which nothing but a real bool passes."""
    pairs = itertools.pairwise(_disassemble(code))
    return any(step.opname == "IS_OP" and type(before.argval) is bool for before, step in pairs) or any(
        tests_truth_by_identity(inner) for inner in code.co_consts if isinstance(inner, CodeType)
    )


@functools.lru_cache(1024)
def tests_variables_by_identity(code: CodeType) -> bool:
    """Whether it has an `a is b` of two variables."""
    steps = _disassemble(code)
    # Since Python 3.13, one instruction may load both.
    loads = [step.opname.count("LOAD_FAST") + (step.opname == "LOAD_DEREF") for step in steps]
    tests = (at for at, step in enumerate(steps) if step.opname == "IS_OP")
    return any(loads[at - 1] and loads[at - 2] + loads[at - 1] > 1 for at in tests) or any(
        tests_variables_by_identity(inner) for inner in code.co_consts if isinstance(inner, CodeType)
    )


@functools.lru_cache(1024)
def _precedes_identity_test(code: CodeType, offset: int) -> bool:
    after = (step.opname for step in _disassemble(code) if step.offset > offset)
    return next((name for name in after if not name.startswith("LOAD_")), "") == "IS_OP"


def is_testing_identity(frame: FrameType) -> bool:
    """Whether what the frame is reading goes straight to an `is`."""
    return _precedes_identity_test(frame.f_code, frame.f_lasti)
