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

from pw._tracing.sizes import Scope, Size, Symbolic
from pw._types import NUMBERS, Type

# An int argument below this is traced apart from the others, since sums and products of two such need no check.
SMALL = 2**31
# The kind of an int that does not fit 64 bits. The program holds the nearest float.
LONG = "long"
# The call's sizes have this place on the tape.
SIZES = -1
Step = tuple[int, Callable[[Any, Any], Any], int, int]


def is_small(x: Any) -> bool:
    return type(x) is int and -SMALL <= x < SMALL


def classify(value: Any, _: Any = None) -> str | None:
    return LONG if type(value) is int and not -(2**63) <= value < 2**63 else NUMBERS.get(type(value))


def _identify(value: Any, _: Any = None) -> Any:
    """Equality would not do for -0.0 and NaN."""
    return value.hex() if type(value) is float else value


def _to_float(value: int) -> float:
    """Where Python would raise, the number may yet go unused."""
    return float(value) if value.bit_length() < 1024 else math.inf if value > 0 else -math.inf


@dataclass(frozen=True, eq=False)
class Known:
    """A number on the tape. The arguments have the places from 0 up, and the rest those from -1 down."""

    place: int
    # In the call being traced.
    value: Any
    # Of an int, its greatest magnitude in any call.
    bound: float = math.inf

    @property
    def type(self) -> Type:
        return Type("f64" if classify(self.value) == LONG else NUMBERS[type(self.value)], (), True)


class Tape:
    def __init__(self, sizes: Scope) -> None:
        self._sizes = sizes
        self._constants: list[Any] = [None]
        self._steps: list[Step] = []
        self._expected: dict[int, Any] = {}
        # The places of the numbers that the call needs from Python.
        self._wanted: set[int] = set()

    def add_argument(self, position: int, value: Any) -> Known:
        return Known(position, value, SMALL if is_small(value) else 2**63)

    def add(self, x: Any) -> Known:
        """A constant, or a number made of sizes."""
        if isinstance(x, Symbolic):
            return Known(
                self._add_step(lambda sizes, _: self._sizes.evaluate([[x]], sizes)[0][0], SIZES, SIZES), x.hint
            )
        self._constants.append(x)
        return Known(-len(self._constants), x, abs(x) if type(x) is not float else math.inf)

    def _add_step(self, function: Callable[[Any, Any], Any], left: int, right: int) -> int:
        self._steps.append((place := self.add(0).place, function, left, right))
        return place

    def apply(self, function: Callable[..., Any], operands: Sequence[Known], bound: float = math.inf) -> Known:
        """Of one operand or two."""
        value = function(*(x.value for x in operands))
        binary = function if operands[1:] else lambda a, _: function(a)
        return Known(self._add_step(binary, operands[0].place, operands[-1].place), value, bound)

    def expect_kind(self, x: Known) -> None:
        self._expected[self._add_step(classify, x.place, x.place)] = classify(x.value)

    def force(self, x: Known) -> Any:
        """The value, to which the trace is then bound."""
        if self._sizes.is_open:
            self._expected[self._add_step(_identify, x.place, x.place)] = _identify(x.value)
        return x.value

    def read_setting(self, read: Callable[[], Any]) -> Any:
        """A library's global setting, which is then read again at each call."""
        return self.force(self.apply(lambda _: read(), [self.add(0)]))

    def want(self, x: Known) -> None:
        self._wanted.add(x.place)

    @functools.cached_property
    def _needed(self) -> tuple[list[Step], list[Any], list[tuple[int, Any]]]:
        """Of the finished tape: the steps that matter, the values before them, and what is expected."""
        places, steps = self._wanted | self._expected.keys(), []
        for step in reversed(self._steps):
            if step[0] in places:
                steps.append(step)
                places.update(step[2:])
        return steps[::-1], self._constants[:0:-1], list(self._expected.items())

    @property
    def is_needed(self) -> bool:
        return bool(self._expected)

    def run(self, sizes: Sequence[Any], arguments: Sequence[Any]) -> list[Any] | None:
        """The values by their places, or None if the trace does not hold for this call."""
        steps, constants, expected = self._needed
        values = [*arguments, *constants, sizes]
        try:
            for place, function, left, right in steps:
                values[place] = function(values[left], values[right])
        except (ArithmeticError, TypeError, ValueError):
            return None
        for place, value in expected:
            if values[place] != value:
                return None
        return values

    def get(self, x: Known, sizes: Sequence[Any], arguments: Sequence[Any]) -> Any:
        """A number that is wanted, in a call that is admitted."""
        values = self.run(sizes, arguments)
        assert values is not None
        return values[x.place]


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


def bound_result(function: Callable[..., Any], operands: Sequence[Known], is_by_constant: bool) -> float | None:
    """The greatest magnitude of an int result. None if Python may raise, or choose the result's type by the values."""
    bounds = [x.bound for x in operands]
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
