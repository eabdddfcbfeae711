"""Products of arrays. All of them become `pw.contract`, the product of two operands."""

from __future__ import annotations

import collections
import functools
import itertools
import math
import string
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

from pw._ops.constructors import broadcast_to
from pw._ops.indexing import take_diagonal
from pw._ops.layout import reshape, transpose
from pw._ops.operands import common_element, convert, lift
from pw._ops.reductions import sum as sum_over
from pw._tracing import Tracer, current, traced
from pw._tracing.shapes import broadcast_shapes, expect_equal, is_same
from pw._tracing.sizes import hint
from pw._types import Type, to_element

# Up to so many operands, every order of products is weighed. That takes 3^n steps.
MAX_SEARCHED_OPERANDS = 8
Labels = tuple[Hashable, ...]
# An operand's position, or a pair of orders whose results are multiplied.
Order = Any


class Term(NamedTuple):
    value: Tracer
    # One for each axis.
    labels: Labels


def _keep(term: Term, wanted: Iterable[Hashable]) -> Term:
    """Sums over the other labels."""
    kept = set(wanted)
    axes = [axis for axis, label in enumerate(term.labels) if label not in kept]
    value = sum_over(term.value, axes, term.value.dtype) if axes else term.value
    return Term(value, tuple(label for label in term.labels if label in kept))


def _multiply(a: Term, b: Term, result: Labels) -> Term:
    a, b = _keep(a, b.labels + result), _keep(b, a.labels + result)
    sizes = dict(zip(b.labels + a.labels, b.value.shape + a.value.shape, strict=True))
    letters = dict(zip(dict.fromkeys(a.labels + b.labels), string.ascii_letters, strict=False))
    left, right, out = ("".join(map(letters.__getitem__, labels)) for labels in (a.labels, b.labels, result))
    type = Type(a.value.element, tuple(sizes[label] for label in result))
    return Term(current().op("contract", [a.value, b.value], type, subscripts=f'"{left},{right}->{out}"'), result)


def _choose_order(terms: Sequence[Labels], result: Labels, sizes: dict[Hashable, int]) -> Order:
    """The order with the fewest multiplications, or for many operands, the cheapest product at each step."""

    @functools.cache
    def list_open(group: frozenset[int]) -> frozenset[Hashable]:
        outside = set(result).union(*(labels for i, labels in enumerate(terms) if i not in group))
        return frozenset(label for i in group for label in terms[i] if label in outside)

    def count_steps(a: frozenset[int], b: frozenset[int]) -> int:
        return math.prod(sizes[label] for label in list_open(a) | list_open(b))

    @functools.cache
    def search(group: frozenset[int]) -> tuple[int, Order]:
        first, *others = sorted(group)
        parts = (frozenset([first, *more]) for n in range(len(others)) for more in itertools.combinations(others, n))
        options = (
            (search(a)[0] + search(group - a)[0] + count_steps(a, group - a), (search(a)[1], search(group - a)[1]))
            for a in parts
        )
        return min(options, key=lambda option: option[0], default=(0, first))

    if len(terms) <= MAX_SEARCHED_OPERANDS:
        return search(frozenset(range(len(terms))))[1]
    orders: dict[frozenset[int], Order] = {frozenset([i]): i for i in range(len(terms))}
    while len(orders) > 1:
        # An outer product looks cheap, but only makes later steps larger.
        a, b = min(
            itertools.combinations(orders, 2),
            key=lambda pair: (list_open(pair[0]).isdisjoint(list_open(pair[1])), count_steps(*pair)),
        )
        orders[a | b] = orders.pop(a), orders.pop(b)
    return next(iter(orders.values()))


def _drop_repeats(term: Term) -> Term:
    for label, count in collections.Counter(term.labels).items():
        for _ in range(count - 1):
            first, second, *_ = (axis for axis, own in enumerate(term.labels) if own == label)
            if not expect_equal(term.value.shape[first], term.value.shape[second]):
                raise ValueError(f"the subscript {label!r} names two axes of different sizes in {term.value.shape}")
            others = (own for axis, own in enumerate(term.labels) if axis not in (first, second))
            term = Term(take_diagonal(term.value, 0, first, second), (*others, label))
    return term


def _stretch(terms: Sequence[Term], strict: Labels) -> tuple[list[Term], dict[Hashable, Any]]:
    """An axis of size 1 broadcasts, which it does by losing its label. Also gives each label's size."""
    found = collections.defaultdict(list)
    for term in terms:
        for label, size in zip(term.labels, term.value.shape, strict=True):
            found[label].append((size,))
    for label, own in found.items():
        if len(set(hint(own)) - {(1,)}) > 1:
            raise ValueError(f"the subscript {label!r} has the sizes {' and '.join(str(size) for (size,) in own)}")
    sizes = {label: own[0][0] if label in strict else broadcast_shapes(*own)[0] for label, own in found.items()}
    stretched = []
    for value, labels in terms:
        kept = [i for i, label in enumerate(labels) if not is_same(value.shape[i], 1) or is_same(sizes[label], 1)]
        value, labels = reshape(value, [value.shape[i] for i in kept]), tuple(labels[i] for i in kept)
        # A symbolic size may be 1 in another call.
        shape = [own if label in strict else sizes[label] for label, own in zip(labels, value.shape, strict=True)]
        stretched.append(Term(broadcast_to(value, shape), labels))
    return stretched, sizes


def contract(operands: Sequence[Any], labels: Sequence[Iterable[Hashable]], result: Labels, strict: Labels = ()) -> Any:
    """Sums the product of the operands over every label that is not in `result`. Those in `strict` do not broadcast."""
    values = [convert(value := lift(x), value.element) for x in operands]
    if (element := common_element(*values)) == "i1":
        return contract([convert(x, "i64") for x in values], labels, result, strict) > 0
    given = [_drop_repeats(Term(convert(x, element), tuple(own))) for x, own in zip(values, labels, strict=True)]
    terms, sizes = _stretch(given, strict)
    uses = collections.Counter(itertools.chain(result, *(term.labels for term in terms)))

    def follow(order: Order, is_last: bool = False) -> Term:
        if isinstance(order, int):
            return terms[order]
        a, b = map(follow, order)
        uses.subtract(a.labels + b.labels)
        kept = result if is_last else tuple(label for label in dict.fromkeys(a.labels + b.labels) if uses[label])
        uses.update(kept)
        return _multiply(a, b, kept)

    hints = {label: hint(size) for label, size in sizes.items()}
    last = _keep(follow(_choose_order([term.labels for term in terms], result, hints), True), result)
    return transpose(last.value, [last.labels.index(label) for label in result])


@traced
def matmul(a: Any, b: Any) -> Any:
    """`a @ b`."""
    a, b = lift(a), lift(b)
    if not a.ndim or not b.ndim or not expect_equal(a.shape[-1], b.shape[-min(b.ndim, 2)]):
        raise ValueError(f"the shapes {a.shape} and {b.shape} have no matrix product")
    batch = range(-len(broadcast_shapes(a.shape[:-2], b.shape[:-2])), 0)
    rows, columns = ("m",) * (a.ndim > 1), ("n",) * (b.ndim > 1)
    labels = [(*batch, *rows, "k")[-a.ndim :], (*batch, "k", *columns)[-b.ndim :]]
    return contract([a, b], labels, (*batch, *rows, *columns), strict=("k",))


def _parse_term(text: str, rank: int | None, spare: int = 0) -> Labels:
    """The axes under `...` are labelled from the last, so that they broadcast. A result has `spare` of them."""
    head, dots, tail = text.partition("...")
    if not set(head + tail) <= set(string.ascii_letters):
        raise ValueError(f"the subscripts {text!r} must be letters, and at most one ...")
    if rank is not None:
        spare = rank - len(head + tail)
    if spare < 0 or (spare and not dots):
        raise ValueError(f"the subscripts {text!r} do not fit an array of {len(head + tail) + spare} axes")
    return (*head, *range(-spare, 0), *tail)


def _spell(labels: Iterable[Any]) -> str:
    return "".join("..." if label is ... else sorted(string.ascii_letters)[label] for label in labels)


def read_subscripts(operands: Sequence[Any]) -> tuple[str, Sequence[Any]]:
    """The text and the arrays, from either form of the arguments of `einsum`."""
    if isinstance(operands[0], str):
        return operands[0].replace(" ", ""), operands[1:]
    output = f"->{_spell(operands[-1])}" if len(operands) % 2 else ""
    return ",".join(map(_spell, operands[1::2])) + output, operands[0:-1:2]


@traced
def einsum(*operands: Any, dtype: Any = None, optimize: Any = True) -> Any:
    """As NumPy's. pw always chooses the order of the products, whatever `optimize` says."""
    text, arrays = read_subscripts(operands)
    inputs, arrow, output = text.partition("->")
    values = [lift(x) if dtype is None else convert(x, to_element(dtype)) for x in arrays]
    if inputs.count(",") + 1 != len(values):
        raise ValueError(f"the subscripts {text!r} are for {inputs.count(',') + 1} arrays, but {len(values)} are given")
    labels = [_parse_term(own, value.ndim) for own, value in zip(inputs.split(","), values, strict=True)]
    if not arrow:
        output = "..." + "".join(sorted(letter for letter in inputs if letter.isalpha() and inputs.count(letter) == 1))
    known = set().union(*labels)
    result = _parse_term(output, None, sum(isinstance(label, int) for label in known))
    if len(set(result)) != len(result) or not known.issuperset(result):
        raise ValueError(f"each subscript of the result {output!r} must be there once, and be one of the arrays'")
    return contract(values, labels, result)


__all__ = ["einsum", "matmul"]
