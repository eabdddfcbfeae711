"""The line of the user's code that is being traced, and warnings at it."""

from __future__ import annotations

import functools
import os
import sys
import warnings
from types import FrameType
from typing import Any, NamedTuple

LIBRARIES = ("pw", "numpy", "scipy")


class DifferenceWarning(UserWarning):
    """A traced function does not do what it would do if it were called on the arrays themselves."""

    __module__ = "pw"


@functools.cache
def _quote(path: str) -> str:
    return "".join(chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:02X}" for b in os.fsencode(path))


class Place(NamedTuple):
    file: str
    line: int
    module: dict[str, Any]

    def format(self) -> str:
        return f'loc("{_quote(self.file)}":{self.line}:1)'

    def warn(self, message: str) -> None:
        name, registry = self.module.get("__name__", ""), self.module.setdefault("__warningregistry__", {})
        warnings.warn_explicit(message, DifferenceWarning, self.file, self.line, name, registry)


def get_package(frame: FrameType) -> str:
    name: str = frame.f_globals.get("__name__", "")
    return name.partition(".")[0]


def locate(libraries: tuple[str, ...] = LIBRARIES) -> Place:
    """The innermost line of the user's."""
    frame = sys._getframe(1)
    while frame.f_back and get_package(frame) in libraries:
        frame = frame.f_back
    return Place(frame.f_code.co_filename, frame.f_lineno, frame.f_globals)


def is_called_by_user() -> bool:
    """Whether the caller of the function that asks is outside pw, whose own functions use the operators too."""
    return get_package(sys._getframe(2)) != "pw"


def find_library_call() -> str:
    """The function of NumPy or SciPy that the user's line has called, as the user would spell it, or ""."""
    frame: FrameType | None = sys._getframe(1)
    name = ""
    while frame and (package := get_package(frame)) in LIBRARIES:
        if package != "pw" and frame.f_code.co_name not in ("wrapper", "inner"):
            public = [part for part in frame.f_globals["__name__"].split(".")[:2] if not part.startswith("_")]
            name = ".".join([*public, frame.f_code.co_name]).replace("numpy", "np", 1)
        frame = frame.f_back
    return name
