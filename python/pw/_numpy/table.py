"""The functions that can be traced, by their names in NumPy or in scipy.special."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

# A parameter `out` only holds its place among the others; `dispatch` stores the result in it.
# test/Python/test_spellings.py fails until each name and each of its parameters is held against the original.
FUNCTIONS: dict[str, Callable[..., Any]] = {}


def spelled(names: str) -> Callable[[F], F]:
    def register(function: F) -> F:
        FUNCTIONS.update(dict.fromkeys(names.split(), function))
        return function

    return register
