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

    is_partial, count = op.name == "partial_scan", w.constant(steps, "i64")
    if is_partial:
        count = w.Max(w.Min(shared[-1], count), w.constant(0, "i64"))

    def step(number: str, goes_on: str, *carries: str) -> list[Value]:
        position = w.Sub(w.Sub(count, w.constant(1, "i64")), number) if turned else number
        slices = [w.Gather(x, position) for x in inputs]
        return [Value(goes_on, "i1", []), *inline(w, op.attributes["callee"], [*carries, *slices, *shared])]

    def finish(stack: str, element: str, shape: list[int]) -> str:
        stack = reverse(w, stack, [0] * turned)
        if not is_partial:
            return stack
        zeros = w.Expand(w.constant(0, element), shape)
        return w.Slice(w.Concat(w.Reshape(stack, [-1, *shape[1:]]), zeros, axis=0), [0], [steps], [0])

    body = w.make_subgraph([*COUNTERS, *types[: len(firsts)]], step)
    results = w.add_node("Loop", [count, w.constant(True, "i1"), *firsts], len(types), body=body)
    stacks = zip(results[len(firsts) :], types[len(firsts) :], strict=True)
    return [*results[: len(firsts)], *(finish(x, *type) for x, type in stacks)]


def _while(w: Writer, op: Op, types: Types, inline: Inliner) -> list[str]:
    firsts, shared, limit = _split_operands(op)

    def step(number: str, goes_on: str, *carries: str) -> list[Value]:
        nexts = inline(w, op.attributes["callee"], [*carries, *shared])
        return [nexts[0], *nexts]

    body = w.make_subgraph([*COUNTERS, *types], step)
    lasts = w.add_node("Loop", [*(limit or [""]), firsts[0], *firsts], len(types), body=body)
    if not limit:
        return lasts
    # ONNX has no assertion. For a loop that has not ended, this index is out of range, which its runtimes refuse.
    return [w.Gather(w.Unsqueeze(x, [0]), w.cast(lasts[0], "i64")) for x in lasts]


def _cond(w: Writer, op: Op, types: Types, inline: Inliner) -> list[str]:
    def write_branch(name: str) -> object:
        return w.make_subgraph([], lambda: inline(w, op.attributes[name], op.operands[1:]))

    branches = {"then_branch": write_branch("if_true"), "else_branch": write_branch("if_false")}
    return w.add_node("If", op.operands[:1], len(types), **branches)


RULES: dict[str, Callable[[Writer, Op, Types, Inliner], list[str]]] = {
    "scan": _scan,
    "partial_scan": _scan,
    "while": _while,
    "cond": _cond,
}
