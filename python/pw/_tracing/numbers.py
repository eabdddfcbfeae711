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


def is_small(x: Any) -> bool:
    return type(x) is int and -SMALL <= x < SMALL


def classify(value: Any) -> str | None:
    return LONG if type(value) is int and not -(2**63) <= value < 2**63 else NUMBERS.get(type(value))


def _identify(value: Any) -> Any:
    """Equality would not do for -0.0 and NaN."""
    return value.hex() if type(value) is float else value


def _to_float(value: int) -> float:
    """Where Python would raise, the number may yet go unused."""
    return float(value) if value.bit_length() < 1024 else math.inf if value > 0 else -math.inf


@dataclass(frozen=True, eq=False)
class Known:
    """A number on the tape."""

    # Of its variable in the tape's code.
    name: str
    # In the call being traced.
    value: Any
    # Of an int, its greatest magnitude in any call.
    bound: float = math.inf

    @property
    def type(self) -> Type:
        return Type("f64" if classify(self.value) == LONG else NUMBERS[type(self.value)], (), True)


class Tape:
    """It becomes a Python function, since a call on small arrays takes less time than interpreting it would."""

    def __init__(self, sizes: Scope) -> None:
        self._sizes = sizes
        # The constants and the functions that the code names.
        self._globals: dict[str, Any] = {}
        # By a variable's name, its expression and the variables in that.
        self._steps: dict[str, tuple[str, list[str]]] = {}
        self._expected: dict[str, str] = {}
        # The numbers that the call needs from Python.
        self._wanted: set[str] = set()

    def _name(self, value: Any) -> str:
        self._globals[name := f"g{len(self._globals)}"] = value
        return name

    def _add_step(self, function: Callable[..., Any], *operands: str) -> str:
        self._steps[name := f"v{len(self._steps)}"] = f"{self._name(function)}({', '.join(operands)})", list(operands)
        return name

    def add_argument(self, position: int, value: Any) -> Known:
        return Known(f"arguments[{position}]", value, SMALL if is_small(value) else 2**63)

    def add(self, x: Any) -> Known:
        """A constant, or a number made of sizes."""
        if isinstance(x, Symbolic):
            return Known(self._add_step(lambda sizes: self._sizes.evaluate([[x]], sizes)[0][0], "sizes"), x.hint)
        return Known(self._name(x), x, abs(x) if type(x) is not float else math.inf)

    def apply(self, function: Callable[..., Any], operands: Sequence[Known], bound: float = math.inf) -> Known:
        value = function(*(x.value for x in operands))
        return Known(self._add_step(function, *(x.name for x in operands)), value, bound)

    def _expect(self, describe: Callable[[Any], Any], x: Known) -> None:
        if self._sizes.is_open:
            self._expected[self._add_step(describe, x.name)] = self._name(describe(x.value))

    def expect_kind(self, x: Known) -> None:
        self._expect(classify if type(x.value) is int else type, x)

    def force(self, x: Known) -> Any:
        """The value, to which the trace is then bound."""
        self._expect(_identify, x)
        return x.value

    def read_setting(self, read: Callable[[], Any]) -> Any:
        """A library's global setting, which is then read again at each call."""
        return self.force(self.apply(read, []))

    def want(self, x: Known) -> None:
        self._wanted.add(x.name)

    @property
    def is_needed(self) -> bool:
        return bool(self._expected)

    @functools.cached_property
    def run(self) -> Callable[[Sequence[Any], Sequence[Any]], Any]:
        """Of the finished tape. From a call's sizes and arguments to the wanted numbers by name, or None if the trace
        does not hold for that call."""
        needed, lines = self._wanted | self._expected.keys(), []
        for name, (expression, operands) in reversed(self._steps.items()):
            if name in needed:
                needed.update(operands)
                is_test = name in self._expected
                lines.append(
                    f"if {expression} != {self._expected[name]}: return" if is_test else f"{name} = {expression}"
                )
        wanted = f"{{{', '.join(f'{name!r}: {name}' for name in self._wanted)}}}" if self._wanted else "True"
        body = "\n  ".join([*reversed(lines), f"return {wanted}"])
        source = (
            f"def run(sizes, arguments):\n try:\n  {body}\n except (ArithmeticError, TypeError, ValueError): return"
        )
        exec(source, self._globals)
        return self._globals.pop("run")  # type: ignore[no-any-return]

    def get(self, x: Known, sizes: Sequence[Any], arguments: Sequence[Any]) -> Any:
        """A number that is wanted, in a call that is admitted."""
        return self.run(sizes, arguments)[x.name]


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
