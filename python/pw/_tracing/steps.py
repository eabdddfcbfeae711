"""Lists of Python calls for the binding to run. A Python function around them would take as long as a small program."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any


def get_input(position: int) -> int:
    """Where the steps find one of the values that they are run on."""
    return ~position


class Steps:
    """Writes what `pw._core.run_steps` takes. Each value goes by its position."""

    def __init__(self) -> None:
        self.steps: list[tuple[Any, ...]] = []
        self._count = 0

    def add_constant(self, value: Any) -> int:
        return self._add(..., value)

    def add_call(self, function: Callable[..., Any], *operands: int) -> int:
        return self._add(function, *operands)

    def add_test(self, found: int, expected: Any) -> None:
        self.steps.append((None, found, self.add_constant(expected)))

    def _add(self, *step: Any) -> int:
        self.steps.append(step)
        self._count += 1
        return self._count - 1
