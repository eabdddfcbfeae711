"""The Python numbers among the arguments, and what Python's operators make of them.

They are values of the program, so that a new one is no new compile. But the program's integers have 64 bits and its
divisions never raise, and Python code may need a number itself, for `range(n)` or an `if`. So a tape repeats the
arithmetic in Python. A call is admitted only if the numbers on it are of the same kinds, and those that Python has
taken are the same. Otherwise the function is traced again, and then gives what Python gives, an error included.
"""

from __future__ import annotations

import functools
import math
import operator
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

from pw._core import run_steps
from pw._tracing.sizes import Scope, Size, Symbolic
from pw._tracing.steps import Steps, get_input
from pw._types import NUMBERS, Type

# An int argument below this is traced apart from the others, since sums and products of two such need no check.
SMALL = 2**31
# The kind of an int that does not fit 64 bits. The program holds the nearest float.
LONG = "long"
# The position of a call's sizes on the tape.
SIZES = 0


def is_small(x: Any) -> bool:
    return type(x) is int and -SMALL <= x < SMALL


def classify(value: Any) -> str | None:
    return LONG if type(value) is int and not -(2**63) <= value < 2**63 else NUMBERS.get(type(value))


def _to_float(value: int) -> float:
    """Where Python would raise, the number may yet go unused."""
    return float(value) if value.bit_length() < 1024 else math.inf if value > 0 else -math.inf


@dataclass(frozen=True, eq=False)
class Known:
    """A number on the tape."""

    # Among the tape's values, or as `get_input` gives it for an argument.
    position: int
    # In the call being traced.
    value: Any
    # Of an int, its greatest magnitude in any call.
    bound: float = math.inf

    @property
    def type(self) -> Type:
        return Type("f64" if classify(self.value) == LONG else NUMBERS[type(self.value)], (), True)


class Tape:
    """Each call repeats the part of it that the trace depends on."""

    def __init__(self, sizes: Scope) -> None:
        self._sizes = sizes
        # Each value is a constant, or a function and the positions of its operands.
        self._values: list[tuple[Any, list[int] | None]] = [(None, None)]
        self._expected: dict[int, Any] = {}
        # Those that may be anything, as long as computing them raises no error.
        self._fallible: set[int] = set()
        # The numbers that the call needs from Python.
        self._wanted: set[int] = set()

    def _add(self, value: Any, operands: list[int] | None = None) -> int:
        self._values.append((value, operands))
        return len(self._values) - 1

    def add_argument(self, position: int, value: Any) -> Known:
        return Known(get_input(position), value, SMALL if is_small(value) else 2**63)

    def add(self, x: Any) -> Known:
        """A constant, or a number made of sizes."""
        if isinstance(x, Symbolic):
            return Known(self._add(lambda sizes: self._sizes.evaluate([[x]], sizes)[0][0], [SIZES]), x.hint)
        return Known(self._add(x), x, abs(x) if type(x) is not float else math.inf)

    def apply(self, function: Callable[..., Any], operands: Sequence[Known], bound: float = math.inf) -> Known:
        value = function(*(x.value for x in operands))
        return Known(self._add(function, [x.position for x in operands]), value, bound)

    def expect_no_error(self, x: Known) -> None:
        self._fallible.add(x.position)

    def expect_kind(self, x: Known) -> None:
        self.force(self.apply(classify if type(x.value) is int else type, [x]))

    def force(self, x: Known) -> Any:
        """The value, to which the trace is then bound."""
        if self._sizes.is_open:
            self._expected[x.position] = x.value
        return x.value

    def read_setting(self, read: Callable[[], Any]) -> Any:
        """A library's global setting, which is then read again at each call."""
        return self.force(self.apply(read, []))

    def want(self, x: Known) -> None:
        self._wanted.add(x.position)

    @property
    def is_needed(self) -> bool:
        return bool(self._expected or self._fallible)

    def _write(self, wanted: Sequence[int]) -> tuple[Any, ...]:
        """The steps that follow the one for the sizes. They give True, or the wanted numbers by their positions."""
        needed, steps = {SIZES, *wanted, *self._expected, *self._fallible}, Steps()
        for position in reversed(range(len(self._values))):
            needed.update(self._values[position][1] or () if position in needed else ())
        found = {position: position for position in needed if position < 0} | {SIZES: steps.add_constant(None)}
        for position in sorted(needed):
            if position not in found:
                value, operands = self._values[position]
                found[position] = (
                    steps.add_constant(value)
                    if operands is None
                    else steps.add_call(value, *(found[own] for own in operands))
                )
            if position in self._expected:
                steps.add_test(found[position], self._expected[position])
        if wanted:
            steps.add_call(lambda *values: dict(zip(wanted, values, strict=True)), *(found[own] for own in wanted))
        else:
            steps.add_constant(True)
        return tuple(steps.steps[1:])

    @functools.cached_property
    def _tests(self) -> tuple[Any, ...]:
        return self._write([])

    @functools.cached_property
    def _computations(self) -> tuple[Any, ...]:
        return self._write(sorted(self._wanted))

    def list_tests(self, sizes: Sequence[Any]) -> tuple[Any, ...]:
        """Of the finished tape: the steps that give True for the arguments of a call for which the trace holds."""
        return (..., sizes), *self._tests

    def admits(self, sizes: Sequence[Any], arguments: Sequence[Any]) -> bool:
        try:
            return run_steps(self.list_tests(sizes), tuple(arguments)) is True
        except (ArithmeticError, TypeError, ValueError):
            return False

    def get(self, x: Known, sizes: Sequence[Any], arguments: Sequence[Any]) -> Any:
        """A number that is wanted, in a call that is admitted."""
        return run_steps(((..., sizes), *self._computations), tuple(arguments))[x.position]


def _fits(value: Any, _: Any) -> bool:
    return classify(value) != LONG


def _expect_fit(x: Any) -> bool:
    """Whether the program can compute a size in 64 bits. A sum or a product may wrap on the way, but no quotient."""
    if not isinstance(x, Size):
        return True
    atoms = [x.scope.atoms[number] for term in x.terms for number in term]
    # The size of an array is below 2**48.
    is_safe = all(len(term) < 2 and abs(factor) < 2**12 for term, factor in x.terms.items()) and len(atoms) < 8
    is_safe = is_safe and all(atom.kind in ("argument", "broadcast") for atom in atoms)
    return is_safe or (all(_expect_fit(y) for atom in atoms for y in atom.operands) and x.scope.assume(_fits, x, 0))


def force_if_long(x: Any) -> Any:
    return x if type(x) is not Size or _expect_fit(x) else x.force()


def to_operand(value: Any) -> Any:
    return _to_float(value) if classify(value) == LONG else value


def bound_result(function: Callable[..., Any], bounds: Sequence[float], is_by_constant: bool) -> float | None:
    """The greatest magnitude of an int result. None if Python may raise, or choose the result's type by the values."""
    if function in (operator.add, operator.sub, operator.neg, operator.pos, operator.abs):
        return sum(bounds)
    if function in (operator.and_, operator.or_, operator.xor, operator.invert):
        return 2 * max(bounds) + 1
    if function in (operator.lt, operator.le, operator.gt, operator.ge, operator.eq, operator.ne):
        return 1
    if function is operator.mul:
        return math.prod(bounds) if all(bounds) else 0
    if function in (operator.truediv, operator.floordiv, operator.mod) and is_by_constant:
        return bounds[function is operator.mod]
    return None
