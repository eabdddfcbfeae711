"""The line of the user's code that is being traced."""

from __future__ import annotations

import functools
import itertools
import os
import sys
from types import FrameType
from typing import NamedTuple

LIBRARIES = ("pw", "numpy", "scipy")


@functools.cache
def _quote(path: str) -> str:
    return "".join(chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:02X}" for b in os.fsencode(path))


class Place(NamedTuple):
    file: str
    line: int

    def format(self) -> str:
        return f'loc("{_quote(self.file)}":{self.line}:1)'

    def __str__(self) -> str:
        return f"line {self.line} of {self.file}"


class _Packages(dict[str, str]):
    """By a module's name. Each op asks for a dozen frames' packages, and a lookup takes less time than a call."""

    def __missing__(self, name: str) -> str:
        return self.setdefault(name, name.partition(".")[0])


_packages = _Packages()


def get_package(frame: FrameType) -> str:
    return _packages[frame.f_globals.get("__name__", "")]


def locate(libraries: tuple[str, ...] = LIBRARIES) -> Place:
    """The innermost line of the user's."""
    frame = sys._getframe(1)
    while _packages[frame.f_globals.get("__name__", "")] in libraries and (caller := frame.f_back):
        frame = caller
    return Place(frame.f_code.co_filename, frame.f_lineno)


def is_called_by_user() -> bool:
    """Whether the caller of the function that asks is outside pw, whose own functions use the operators too."""
    return get_package(sys._getframe(2)) != "pw"


def _spell(frame: FrameType) -> str:
    """A method goes by its object's public name, such as `numpy.r_` or `scipy.stats.norm.logpdf`, or by its class's."""
    parts, function = frame.f_globals["__name__"].split("."), frame.f_code.co_name
    public = list(itertools.takewhile(lambda part: not part.startswith("_"), parts))
    if (owner := frame.f_locals.get("self")) is None:
        return ".".join([*public, function])
    method = [] if function.startswith("_") else [function]
    for module, wanted in itertools.product((".".join(public), parts[0]), (owner, type(owner))):
        if name := next((name for name, value in vars(sys.modules[module]).items() if value is wanted), ""):
            return ".".join([module, name, *method])
    return ".".join([*public, *method])


def find_library_call() -> str:
    """The function of NumPy or SciPy that the user's line has called, as the user would spell it, or ""."""
    frame: FrameType | None = sys._getframe(1)
    name = ""
    while frame and (package := get_package(frame)) in LIBRARIES:
        if package != "pw" and frame.f_code.co_name not in ("wrapper", "inner"):
            name = _spell(frame).replace("numpy", "np", 1)
        frame = frame.f_back
    return name
