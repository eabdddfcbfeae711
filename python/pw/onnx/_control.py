"""Loops and branches, as ONNX's Loop and If."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import numpy as np

from pw.onnx._structural import reverse
from pw.onnx._writer import Listing, Op, Value, Writer

# The element and the shape of each result.
Types = Sequence[tuple[str, list[int]]]
# Writes a function's ops for arguments of these names, and gives its results.
Inliner = Callable[[Writer, Listing, Sequence[str]], list[Value]]
# What the body of a Loop takes before its carries: the step's number, and whether to go on.
COUNTERS: Types = [("i64", []), ("i1", [])]


def _split_operands(op: Op) -> list[list[str]]:
    rest = iter(op.operands)
    return [[next(rest) for _ in range(count)] for count in op.attributes["operandSegmentSizes"]]


def _scan(w: Writer, op: Op, types: Types, inline: Inliner) -> list[str]:
    firsts, inputs, shared, given = _split_operands(op)
    steps, turned = int(w.numbers[given[0]]) if given else op.shapes[len(firsts)][0], "reverse" in op.attributes
    if not steps:
        return [*firsts, *(w.constant(np.zeros(shape), element) for element, shape in types[len(firsts) :])]

    def step(number: str, goes_on: str, *carries: str) -> list[Value]:
        position = w.Sub(w.constant(steps - 1, "i64"), number) if turned else number
        slices = [w.Gather(x, position) for x in inputs]
        return [Value(goes_on, "i1", []), *inline(w, op.attributes["callee"], [*carries, *slices, *shared])]

    body = w.make_subgraph([*COUNTERS, *types[: len(firsts)]], step)
    results = w.add_node("Loop", [w.constant(steps, "i64"), w.constant(True, "i1"), *firsts], len(types), body=body)
    return [*results[: len(firsts)], *(reverse(w, x, [0] * turned) for x in results[len(firsts) :])]


def _while(w: Writer, op: Op, types: Types, inline: Inliner) -> list[str]:
    firsts, shared, limit = _split_operands(op)

    def step(number: str, goes_on: str, *carries: str) -> list[Value]:
        nexts = inline(w, op.attributes["callee"], [*carries, *shared])
        return [nexts[0], *nexts]

    body = w.make_subgraph([*COUNTERS, *types], step)
    return w.add_node("Loop", [*(limit or [""]), firsts[0], *firsts], len(types), body=body)


def _cond(w: Writer, op: Op, types: Types, inline: Inliner) -> list[str]:
    def write_branch(name: str) -> object:
        return w.make_subgraph([], lambda: inline(w, op.attributes[name], op.operands[1:]))

    branches = {"then_branch": write_branch("if_true"), "else_branch": write_branch("if_false")}
    return w.add_node("If", op.operands[:1], len(types), **branches)


RULES: dict[str, Callable[[Writer, Op, Types, Inliner], list[str]]] = {"scan": _scan, "while": _while, "cond": _cond}
