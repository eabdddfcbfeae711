"""Cuts a graph of ATen operators into regions for pw and the steps that stay PyTorch's."""

from __future__ import annotations

import operator
from collections import defaultdict
from typing import Any, NamedTuple

import torch
from torch.fx.experimental.symbolic_shapes import has_free_unbacked_symbols, optimization_hint
from torch.fx.node import map_arg
from torch.utils._pytree import tree_leaves

from pw._tracing import Graph, Module
from pw._types import ELEMENTS, Type, to_element
from pw.torch import _aten

MAX_RANK = 8


class Region(NamedTuple):
    inputs: list[Any]
    nodes: list[Any]
    results: list[Any]


def get_example(value: Any) -> Any:
    """A size that may change has had some value so far."""
    return optimization_hint(value) if isinstance(value, torch.SymInt) else value


def _describe(tensor: Any) -> Type:
    return Type(to_element(tensor.dtype), tuple(map(get_example, tensor.shape)))


def _has_several_results(node: Any) -> bool:
    """Each is then picked by a node of its own."""
    return isinstance(node.meta["val"], (tuple, list))


def _is_plain(tensor: Any, device: Any) -> bool:
    is_known = str(tensor.dtype).removeprefix("torch.") in ELEMENTS and tensor.ndim <= MAX_RANK
    return is_known and tensor.device == device and tensor.layout == torch.strided and not tensor.is_nested


def find_obstacle(node: Any) -> str | None:
    """Why the node stays PyTorch's. It tries the rule, and holds what that gives against PyTorch's own inference."""
    if node.op != "call_function" or node.target not in _aten.RULES or "val" not in node.meta:
        return "pw has no rule for it"
    results = [x for x in tree_leaves(node.meta["val"]) if x is not None]
    values = [source.meta.get("val") for source in node.all_input_nodes]
    if not results or not all(isinstance(x, (torch.Tensor, int, torch.SymInt)) for x in (*results, *values)):
        return "it takes or gives something other than tensors and sizes"
    if any(map(has_free_unbacked_symbols, (*results, *values))):
        return "a size depends on the data"
    device, tensors = getattr(results[0], "device", None), filter(torch.is_tensor, (*results, *values))
    if not device or device.type not in ("cpu", "cuda") or not all(_is_plain(x, device) for x in tensors):
        return "pw lacks a tensor's type, rank, layout or device"
    graph = Graph(Module(False))

    def stand_in(source: Any) -> Any:
        value = source.meta["val"]
        return graph.add_argument(_describe(value)) if torch.is_tensor(value) else get_example(value)

    try:
        with graph.recording():
            args, kwargs = map_arg((node.args, node.kwargs), stand_in)
            if not _aten.is_worthwhile(node.target, args):
                return "PyTorch is faster at this size"
            found = _aten.record(node.target, node.meta["val"], args, kwargs)
    except _aten.Declined as reason:
        return str(reason)
    types = [x.type for x in tree_leaves(found) if x is not None]
    return None if types == list(map(_describe, results)) else "PyTorch infers another shape"


class Plan:
    """PyTorch's steps keep their order, and each may have a region after it. A node's turn is that step's number.

    A view belongs to nobody: both sides take it for nothing. So it is never a region's result, which would cost a copy
    and lose what it aliases.
    """

    def __init__(self, graph: Any) -> None:
        self.nodes = list(graph.nodes)
        supported = {node for node in self.nodes if not find_obstacle(node)}
        self.picks = {pick for node in supported if _has_several_results(node) for pick in node.users}
        self.views = {node for node in supported if node.target in _aten.VIEWS}
        self.own = supported - self.views | self.picks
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
        """Those that need its elements, which a view or a pick only passes on."""
        passes_on = lambda user: user in self.views or user in self.picks
        return [reader for user in node.users for reader in (self._list_readers(user) if passes_on(user) else [user])]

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
            readers = self._list_readers(node) if node in self.own and node not in self.picks else []
            if readers and set(readers) <= self.own:
                movers = [node, *self.picks.intersection(node.users)]
                self.turns |= dict.fromkeys(movers, min(self.turns[reader] for reader in readers))

    def _make_region(self, members: list[Any]) -> Region:
        inside = set(members)
        nodes: dict[Any, None] = {}
        for member in members:
            for source in member.all_input_nodes:
                if (chain := self.list_views(source)) and chain[0].args[0] in inside:
                    nodes |= dict.fromkeys(chain)
            nodes[member] = None
        inputs = dict.fromkeys(source for node in nodes for source in node.all_input_nodes if source not in nodes)
        tensors = [member for member in members if not _has_several_results(member)]
        results = [member for member in tensors if not set(self._list_readers(member)) <= inside]
        return Region(list(inputs), list(nodes), results)
