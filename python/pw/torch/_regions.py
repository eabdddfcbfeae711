"""Cuts a graph of ATen operators into regions for pw and the steps that stay PyTorch's."""

from __future__ import annotations

import operator
from collections import defaultdict
from typing import Any, NamedTuple

import torch
from torch.fx.experimental.symbolic_shapes import optimization_hint
from torch.fx.node import map_arg

from pw._tracing import Graph, Module
from pw._types import Type, to_element
from pw.torch import _aten


class Region(NamedTuple):
    inputs: list[Any]
    nodes: list[Any]
    results: list[Any]


def get_example(value: Any) -> Any:
    """A size that may change has had some value so far."""
    return optimization_hint(value) if isinstance(value, torch.SymInt) else value


def _describe(tensor: Any) -> Type:
    return Type(to_element(tensor.dtype), tuple(map(get_example, tensor.shape)))


def _is_supported(node: Any) -> bool:
    """Tries the node's rule, and holds what it gives against PyTorch's own inference."""
    like = node.meta.get("val")
    if not isinstance(node.target, torch._ops.OpOverload) or not torch.is_tensor(like):
        return False
    values = [source.meta.get("val") for source in node.all_input_nodes]
    if like.device.type not in ("cpu", "cuda") or not all(
        isinstance(x, (torch.Tensor, int, torch.SymInt)) for x in values
    ):
        return False
    if any(x.device != like.device or x.layout != torch.strided for x in (like, *filter(torch.is_tensor, values))):
        return False
    graph = Graph(Module(False))

    def stand_in(source: Any) -> Any:
        value = source.meta["val"]
        return graph.add_argument(_describe(value)) if torch.is_tensor(value) else get_example(value)

    try:
        with graph.recording():
            args, kwargs = map_arg((node.args, node.kwargs), stand_in)
            return _aten.is_worthwhile(node.target, args) and _aten.record(node, args, kwargs).type == _describe(like)
    except (KeyError, IndexError, TypeError, ValueError, OverflowError):
        return False


class Plan:
    """PyTorch's steps keep their order, and each may have a region after it. A node's turn is that step's number.

    A view belongs to nobody: both sides take it for nothing. So it is never a region's result, which would cost a copy
    and lose what it aliases.
    """

    def __init__(self, graph: Any) -> None:
        self.nodes = list(graph.nodes)
        supported = set(filter(_is_supported, self.nodes))
        self.views = {node for node in supported if node.target in _aten.VIEWS}
        self.own = supported - self.views
        self.turns: dict[Any, int] = {}
        self._take_earliest_turns()
        self._move_to_users()

        theirs: dict[int, list[Any]] = defaultdict(list)
        ours: dict[int, list[Any]] = defaultdict(list)
        for node in self.nodes:
            if node not in self.views:
                (ours if node in self.own else theirs)[self.turns[node]].append(node)
        self.steps: list[Any] = []
        for turn in sorted({*theirs, *ours}):
            self.steps += theirs[turn]
            if (region := self._make_region(ours[turn])).results:
                self.steps.append(region)

    def list_views(self, node: Any) -> list[Any]:
        """The views that lead to this node, from the first."""
        return [*self.list_views(node.args[0]), node] if node in self.views else []

    def _list_readers(self, node: Any) -> list[Any]:
        return [
            reader for user in node.users for reader in (self._list_readers(user) if user in self.views else [user])
        ]

    def _take_earliest_turns(self) -> None:
        latest = 0
        for node in self.nodes:
            earliest = max((self.turns[source] for source in node.all_input_nodes), default=0)
            # Arithmetic on sizes and picking from a tuple need no turn of their own.
            is_python = getattr(node.target, "__module__", "") == operator.getitem.__module__
            if node in self.own or node in self.views or is_python or node.op in ("placeholder", "get_attr"):
                self.turns[node] = earliest
            else:
                self.turns[node] = latest = latest + 1

    def _move_to_users(self) -> None:
        """What only pw reads is computed where it is first read, and so seldom stored."""
        for node in reversed(self.nodes):
            if node in self.own and (readers := self._list_readers(node)) and set(readers) <= self.own:
                self.turns[node] = min(self.turns[reader] for reader in readers)

    def _make_region(self, members: list[Any]) -> Region:
        inside = set(members)
        nodes: dict[Any, None] = {}
        for member in members:
            for source in member.all_input_nodes:
                if (chain := self.list_views(source)) and chain[0].args[0] in inside:
                    nodes |= dict.fromkeys(chain)
            nodes[member] = None
        inputs = dict.fromkeys(source for node in nodes for source in node.all_input_nodes if source not in nodes)
        results = [member for member in members if not set(self._list_readers(member)) <= inside]
        return Region(list(inputs), list(nodes), results)
