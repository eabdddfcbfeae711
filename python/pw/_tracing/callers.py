"""What the Python code that has called into a tracer is doing.

`isinstance` and `hasattr` ask an object the same questions as the libraries' own C code does. The user must get the
answers of the array that a tracer stands for, and C code must not, since it would then read the tracer as that array.
"""

from __future__ import annotations

import dis
import functools
from types import CodeType, FrameType

from pw._tracing.places import LIBRARIES, get_package

# Their code must see a tracer for what it is, except in the functions whose purpose is to test a type.
HOSTS = (*LIBRARIES, "torch", "jax", "jaxlib")
TYPE_TESTS = ("isscalar", "is_tensor")


@functools.lru_cache(1024)
def _name_action(code: CodeType, offset: int) -> str:
    *before, running = (step for step in dis.get_instructions(code) if step.offset <= offset)
    if running.opname == "MATCH_CLASS":
        return "isinstance"
    if running.opname in ("BINARY_OP", "COMPARE_OP"):
        return "operator"
    if running.opname not in ("PRECALL", "CALL", "CALL_KW"):
        return running.argval if running.opname == "LOAD_ATTR" else ""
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


def is_probing(frame: FrameType) -> bool:
    """Whether the user's code reads an attribute in order to learn if it is there."""
    return is_users(frame) and (
        get_action(frame) in ("hasattr", "getattr") or "AttributeError" in frame.f_code.co_names
    )
