"""Sizes as values. With `dynamic=True` a shape holds these in place of ints, so that one trace serves every shape.

A `Size` is a polynomial in the arguments' sizes. A `Formula` is another number made of sizes, such as `1 / n`. Each has
a hint, its value in the call being traced, and passes for that number. Python code that reads the hint, by `int(n)` or
`if n > 5`, leaves a condition in the `Scope`, and a call whose sizes break a condition is traced anew.
"""

from __future__ import annotations

import collections
import math
import operator
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any, NamedTuple

import numpy as np

from pw._tracing.places import is_called_by_user
from pw._tracing.tracer import Tracer

# The atoms that are multiplied, in order, and then the factor.
Terms = dict[tuple[int, ...], int]
# Smaller sizes of arguments are static, as they are in compiled code.
LEAST_SIZE = 2
ATOMS: dict[str, Callable[..., Any]] = {
    "floordiv": operator.floordiv,
    "min": min,
    "max": max,
    "broadcast": lambda *sizes: next((size for size in sizes if size != 1), 1),
}
FOLLOWED_UFUNCS: set[Any] = {np.add, np.subtract, np.multiply, np.divide, np.power, np.maximum, np.minimum}
FOLLOWED_UFUNCS |= {np.sqrt, np.exp, np.log, np.log2, np.log10, np.log1p, np.floor, np.ceil}


class Atom(NamedTuple):
    """A factor that is no polynomial: one of ATOMS, or the "argument" size that has this place in the call."""

    kind: str
    operands: tuple[Any, ...]
    variables: frozenset[int]
    # What it is at least, for arguments of any sizes, and for sizes from LEAST_SIZE up.
    bounds: tuple[float, float]


class Condition(NamedTuple):
    relation: Callable[[Any, Any], bool]
    left: Any
    right: Any
    outcome: bool


class Scope:
    """The sizes of one trace, and what the trace has assumed of them."""

    def __init__(self) -> None:
        self.atoms: list[Atom] = []
        self.hints: list[int] = []
        self.conditions: dict[Hashable, Condition] = {}
        # The argument sizes that Python took as numbers, and those that it only compared.
        self.forced: set[int] = set()
        self.compared: set[int] = set()
        self.is_open = True
        self._numbers: dict[Hashable, int] = {}

    def add_argument(self, size: int) -> Size:
        number = len(self.atoms)
        self.atoms.append(Atom("argument", (), frozenset([number]), (0, LEAST_SIZE)))
        self.hints.append(size)
        return Size(self, {(number,): 1})

    def add_atom(self, kind: str, operands: Sequence[Any]) -> Size:
        key = kind, *map(get_key, operands)
        if key not in self._numbers:
            self._numbers[key] = len(self.atoms)
            bounds = _bound_atom(kind, operands, False), _bound_atom(kind, operands, True)
            self.atoms.append(Atom(kind, tuple(operands), get_variables(operands), bounds))
            self.hints.append(ATOMS[kind](*map(hint, operands)))
        return Size(self, {(self._numbers[key],): 1})

    def assume(self, relation: Callable[[Any, Any], bool], left: Any, right: Any) -> bool:
        outcome = bool(relation(hint(left), hint(right)))
        if self.is_open:
            self.conditions[relation, get_key(left), get_key(right)] = Condition(relation, left, right, outcome)
        return outcome

    def _evaluate_atoms(self, sizes: Iterable[Any]) -> list[Any]:
        """Later "arguments" than those given only stand for a `?` in a callee's type."""
        given, values = iter(sizes), list[Any]()
        for atom in self.atoms:
            operands = (_evaluate(operand, values) for operand in atom.operands)
            values.append(next(given, None) if atom.kind == "argument" else ATOMS[atom.kind](*operands))
        return values

    def evaluate(self, shapes: Iterable[Sequence[Any]], sizes: Iterable[Any]) -> list[tuple[Any, ...]]:
        """What the shapes are for these sizes of the arguments, which may be another compiler's symbols."""
        values = self._evaluate_atoms(sizes)
        return [tuple(_evaluate(size, values) for size in shape) for shape in shapes]

    def admits(self, sizes: Iterable[Any]) -> bool:
        """Whether the trace holds for these sizes of the arguments. PyTorch's symbols take that as a guard."""
        if not self.conditions:
            return True
        try:
            values = self._evaluate_atoms(sizes)
            return all(
                bool(relation(_evaluate(left, values), _evaluate(right, values))) == outcome
                for relation, left, right, outcome in self.conditions.values()
            )
        except ArithmeticError:
            return False


def _is_number(x: Any) -> bool:
    return isinstance(x, (Symbolic, int, float, np.integer, np.floating))


def _is_whole(x: Any) -> bool:
    return type(x) in (Size, int, bool)


def _operator(function: Callable[[Any, Any], Any], reflected: bool = False) -> Callable[[Any, Any], Any]:
    def method(self: Symbolic, other: Any) -> Any:
        if not _is_number(other):
            return NotImplemented if isinstance(other, Tracer) else _apply_forced(function, self, other, reflected)
        return _combine(function, *((other, self) if reflected else (self, other)))

    return method


def _apply_forced(function: Callable[[Any, Any], Any], number: Symbolic, other: Any, reflected: bool) -> Any:
    return function(other, number.force()) if reflected else function(number.force(), other)


def _both_ways(function: Callable[[Any, Any], Any]) -> tuple[Any, Any]:
    return _operator(function), _operator(function, True)


def _relation(relation: Callable[[Any, Any], bool]) -> Any:
    def method(self: Symbolic, other: Any) -> Any:
        if not _is_number(other):
            return _apply_forced(relation, self, other, False) if hasattr(other, "__dlpack__") else NotImplemented
        if not _is_settled(relation, self, other):
            for side in (self, other):
                if isinstance(side, Symbolic) and side.scope.is_open:
                    side.scope.compared |= side.variables
            return expect(self, relation, other)
        return relation(self.hint, hint(other))

    return method


def _forcing(function: Callable[..., Any]) -> Any:
    return lambda self, *arguments: function(self.force(), *arguments)


class Symbolic:
    """A number that depends on sizes."""

    __slots__ = ("hint", "key", "scope", "variables")
    scope: Scope
    hint: Any
    # Equal keys mean equal values at every size. Comparing or hashing the number itself would make it a condition.
    key: Hashable
    variables: frozenset[int]
    # So that `np.ndim` need not force it.
    ndim = 0

    def force(self) -> Any:
        """The hint, to which the trace is then bound."""
        if self.scope.is_open:
            self.scope.assume(operator.eq, self, self.hint)
            atom = self.atom if isinstance(self, Size) else None
            (self.scope.forced if atom and atom.kind == "argument" else self.scope.compared).update(self.variables)
        return self.hint

    @property  # type: ignore[misc]
    def __class__(self) -> type:
        """So that `isinstance(n, int)` holds."""
        return type(self.hint)

    def __repr__(self) -> str:
        return repr(self.force() if is_called_by_user() else self.hint)

    def __format__(self, spec: str) -> str:
        """The user's code may compute with the text. Only pw's own messages print a size without forcing it."""
        return format(self.force() if is_called_by_user() else self.hint, spec)

    def __str__(self) -> str:
        return str(self.force() if is_called_by_user() else self.hint)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(self.hint, name):
            raise AttributeError(f"{type(self.hint).__name__!r} object has no attribute {name!r}")
        return getattr(self.force(), name)

    def __reduce_ex__(self, protocol: Any) -> Any:
        return type(self.hint), (self.force(),)

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.asarray(self.force(), dtype)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **keywords: Any) -> Any:
        if any(isinstance(x, Tracer) for x in inputs):
            return NotImplemented
        if method == "__call__" and not keywords and ufunc in FOLLOWED_UFUNCS and all(map(_is_number, inputs)):
            return _make_formula(ufunc, inputs)
        return getattr(ufunc, method)(*map(force, inputs), **keywords)

    def __bool__(self) -> bool:
        return bool(self != 0)

    def __neg__(self) -> Any:
        return self * -1

    def __pos__(self) -> Any:
        return self

    def __abs__(self) -> Any:
        return -self if self < 0 else self

    def __divmod__(self, other: Any) -> Any:
        return self // other, self % other

    def __rdivmod__(self, other: Any) -> Any:
        return other // self, other % self

    __add__, __radd__ = _both_ways(operator.add)
    __sub__, __rsub__ = _both_ways(operator.sub)
    __mul__, __rmul__ = _both_ways(operator.mul)
    __truediv__, __rtruediv__ = _both_ways(operator.truediv)
    __floordiv__, __rfloordiv__ = _both_ways(operator.floordiv)
    __mod__, __rmod__ = _both_ways(operator.mod)
    __pow__, __rpow__ = _both_ways(operator.pow)
    __and__, __rand__ = _both_ways(operator.and_)
    __or__, __ror__ = _both_ways(operator.or_)
    __xor__, __rxor__ = _both_ways(operator.xor)
    __lshift__, __rlshift__ = _both_ways(operator.lshift)
    __rshift__, __rrshift__ = _both_ways(operator.rshift)
    __lt__, __le__, __gt__, __ge__ = map(_relation, (operator.lt, operator.le, operator.gt, operator.ge))
    __eq__, __ne__ = _relation(operator.eq), _relation(operator.ne)
    __hash__, __index__, __invert__ = _forcing(hash), _forcing(operator.index), _forcing(operator.invert)
    __int__, __float__, __round__ = _forcing(int), _forcing(float), _forcing(round)
    __floor__, __ceil__, __trunc__ = _forcing(math.floor), _forcing(math.ceil), _forcing(math.trunc)


class Size(Symbolic):
    __slots__ = ("terms",)

    def __init__(self, scope: Scope, terms: Terms) -> None:
        self.scope, self.terms, self.key = scope, terms, frozenset(terms.items())
        self.hint = _evaluate(self, scope.hints)
        self.variables = frozenset().union(*(scope.atoms[atom].variables for term in terms for atom in term))

    @property
    def atom(self) -> Atom | None:
        """The atom, if the polynomial is no more than that."""
        (term, factor), *others = self.terms.items()
        return self.scope.atoms[term[0]] if not others and len(term) == factor == 1 else None


class Formula(Symbolic):
    """`function` takes traced values as well as numbers."""

    __slots__ = ("function", "operands")

    def __init__(self, scope: Scope, function: Callable[..., Any], operands: Sequence[Any]) -> None:
        self.scope, self.function, self.operands = scope, function, operands
        self.hint, self.variables = function(*map(hint, operands)), get_variables(operands)
        self.key = function, *((type(x), get_key(x)) for x in operands)


def hint(x: Any) -> Any:
    """What a number, or a nest of tuples, lists and slices, is in the call being traced."""
    if type(x) in (tuple, list):
        return type(x)(map(hint, x))
    if type(x) is slice:
        return slice(hint(x.start), hint(x.stop), hint(x.step))
    return x.hint if isinstance(x, Symbolic) else x


def force(x: Any) -> Any:
    return x.force() if isinstance(x, Symbolic) else x


def get_key(x: Any) -> Any:
    return tuple(map(get_key, x)) if type(x) in (tuple, list) else x.key if isinstance(x, Symbolic) else x


def get_variables(numbers: Iterable[Any]) -> frozenset[int]:
    return frozenset().union(*(x.variables for x in numbers if isinstance(x, Symbolic)))


def _evaluate(x: Any, atoms: Sequence[Any]) -> Any:
    if isinstance(x, Size):
        return sum(factor * math.prod(atoms[atom] for atom in term) for term, factor in x.terms.items())
    return x.function(*(_evaluate(operand, atoms) for operand in x.operands)) if isinstance(x, Formula) else x


def _share_scope(numbers: Sequence[Any]) -> tuple[Scope | None, list[Any]]:
    """A size that has outlived its trace, or is from a trace around this one, is only a number."""
    scope = next((x.scope for x in numbers if isinstance(x, Symbolic) and x.scope.is_open), None)
    return scope, [x if isinstance(x, Symbolic) and x.scope is scope else force(x) for x in numbers]


def _make_formula(function: Callable[..., Any], operands: Sequence[Any]) -> Any:
    scope, operands = _share_scope(operands)
    return Formula(scope, function, operands) if scope else function(*operands)


def _get_terms(x: Any) -> Terms:
    return x.terms if isinstance(x, Size) else {(): int(x)}


def _collect(scope: Scope, terms: Iterable[tuple[tuple[int, ...], int]]) -> Any:
    sums: Terms = collections.defaultdict(int)
    for term, factor in terms:
        sums[term] += factor
    kept = {term: factor for term, factor in sums.items() if factor}
    return Size(scope, kept) if any(kept) else kept.get((), 0)


def _divide_exactly(scope: Scope, a: Any, b: Any) -> Any:
    """None unless b is one term, which divides each of a's."""
    (divisor, scale), *others = _get_terms(b).items()
    quotient = []
    for term, factor in _get_terms(a).items():
        rest = collections.Counter(term) - collections.Counter(divisor)
        if others or factor % scale or rest.total() != len(term) - len(divisor):
            return None
        quotient.append((tuple(sorted(rest.elements())), factor // scale))
    return _collect(scope, quotient)


def _combine(function: Callable[[Any, Any], Any], a: Any, b: Any) -> Any:
    scope, (a, b) = _share_scope([a, b])
    if scope is None:
        return function(a, b)
    if _is_whole(a) and _is_whole(b):
        left, right = _get_terms(a).items(), _get_terms(b).items()
        if function in (operator.add, operator.sub):
            return _collect(scope, [*left, *((term, function(0, factor)) for term, factor in right)])
        if function is operator.mul:
            return _collect(scope, ((tuple(sorted(s + t)), f * g) for s, f in left for t, g in right))
        if function is operator.pow and type(b) is int and 0 <= b <= 8:
            return math.prod([a] * b)
        if function in (operator.floordiv, operator.mod) and hint(b) > 0:
            expect(b, operator.gt, 0)
            exact = _divide_exactly(scope, a, b)
            quotient = scope.add_atom("floordiv", [a, b]) if exact is None else exact
            return quotient if function is operator.floordiv else a - quotient * b
    if function is operator.truediv:
        expect(b, operator.ne, 0)
    if function is operator.pow and not expect(a, operator.gt, 0):
        # The power of such a base may be complex, or raise.
        return function(force(a), force(b))
    if function in (operator.add, operator.sub, operator.mul, operator.truediv) or (
        function is operator.pow and isinstance(function(hint(a), hint(b)), float)
    ):
        return Formula(scope, function, [a, b])
    return function(force(a), force(b))


def lower_bound(x: Any, shares_trace: bool = False) -> float:
    """What a size is at least: in any call, or in one whose arguments have sizes from LEAST_SIZE up."""
    if not isinstance(x, Size):
        return int(x)
    least = 0.0
    for term, factor in x.terms.items():
        bounds = [x.scope.atoms[atom].bounds[shares_trace] for atom in term]
        if term and (factor < 0 or min(bounds) < 0):
            return -math.inf
        least += factor * math.prod(bounds)
    return least


def _bound_atom(kind: str, operands: Sequence[Any], shares_trace: bool) -> float:
    bounds = [lower_bound(operand, shares_trace) for operand in operands]
    if kind == "floordiv":
        return -math.inf if bounds[0] < 0 else bounds[0] // operands[1] if type(operands[1]) is int else 0
    return max(bounds) if kind == "max" else min(bounds)


def _is_settled(relation: Callable[[Any, Any], bool], a: Any, b: Any) -> bool:
    """Whether the relation has one outcome at every size."""
    if not (_is_whole(a) and _is_whole(b)):
        return False
    if type(difference := a - b) is int:
        return True
    above, below = lower_bound(difference), lower_bound(-difference)
    return (
        max(above, below) > 0
        or (above == 0 and relation in (operator.ge, operator.lt))
        or (below == 0 and relation in (operator.le, operator.gt))
    )


def expect(a: Any, relation: Callable[[Any, Any], bool], b: Any) -> bool:
    """A comparison that the compiled program repeats, so that it leaves the sizes `?` in the program's text."""
    scope, (a, b) = _share_scope([a, b])
    return scope.assume(relation, a, b) if scope and get_key(a) != get_key(b) else bool(relation(hint(a), hint(b)))
