"""Cuts a graph of ATen operators into regions for pw and the steps that stay PyTorch's."""

from __future__ import annotations

import operator
from collections import Counter, defaultdict
from typing import Any, NamedTuple

import torch
from torch.fx.node import map_arg
from torch.utils._pytree import tree_leaves

from pw._tracing import Graph, Module
from pw._tracing.graph import MAX_RANK
from pw._types import ELEMENTS, Type, to_element
from pw.torch import _aten
from pw.torch._symbols import Symbols, get_example, list_symbols


class Region(NamedTuple):
    # Only tensors: the numbers that it reads follow from the symbols.
    inputs: list[Any]
    symbols: list[Any]
    nodes: list[Any]
    results: list[Any]


def _describe(tensor: Any) -> Type:
    return Type(to_element(tensor.dtype), tuple(map(get_example, tensor.shape)))


def _has_several_results(node: Any) -> bool:
    """Each is then picked by a node of its own."""
    return isinstance(node.meta["val"], (tuple, list))


def _is_plain(tensor: Any, device: Any) -> bool:
    is_known = str(tensor.dtype).removeprefix("torch.") in ELEMENTS and tensor.ndim <= MAX_RANK
    return is_known and tensor.device == device and tensor.layout == torch.strided and not tensor.is_nested


def _is_python(node: Any) -> bool:
    """Arithmetic on numbers, or a pick from a tuple."""
    return getattr(node.target, "__module__", "") == operator.getitem.__module__


def is_dense(tensor: Any) -> bool:
    """Whether it fills its memory, in some order of the axes."""
    count = 1
    for stride, size in sorted(zip(map(get_example, tensor.stride()), map(get_example, tensor.shape), strict=True)):
        if size > 1 and stride != count:
            return False
        count *= size
    held = tensor.untyped_storage().nbytes()
    return bool(not count or get_example(held) == count * tensor.element_size())


def _may_keep_operands(node: Any) -> bool:
    """Whether the memory of its operands may outlive it under another name."""
    schema = getattr(node.target, "_schema", None)
    return not schema or any(result.alias_info for result in schema.returns)


def find_obstacle(node: Any, symbols: Symbols) -> str | None:
    """Why the node stays PyTorch's. It tries the rule, and holds what that gives against PyTorch's own inference."""
    if node.op != "call_function" or node.target not in _aten.RULES or "val" not in node.meta:
        return "pw has no rule for it"
    results = [x for x in tree_leaves(node.meta["val"]) if x is not None]
    values = [source.meta.get("val") for source in node.all_input_nodes]
    if not results or not all(map(torch.is_tensor, results)):
        return "it gives something other than tensors"
    device, tensors = results[0].device, filter(torch.is_tensor, (*results, *values))
    if device.type not in ("cpu", "cuda") or not all(_is_plain(x, device) for x in tensors):
        return "pw lacks a tensor's type, rank, layout or device"
    if not all(map(symbols.determine, (*results, *values))):
        return "a size or a number does not follow from the arguments' sizes"
    graph = Graph(Module(False))

    def stand_in(source: Any) -> Any:
        value = source.meta["val"]
        return graph.add_argument(_describe(value)) if torch.is_tensor(value) else get_example(value)

    try:
        with graph.recording():
            found = _aten.record(node.target, node.meta["val"], *map_arg((node.args, node.kwargs), stand_in))
    except _aten.Declined as reason:
        return str(reason)
    types = [x.type for x in tree_leaves(found) if x is not None]
    return None if types == list(map(_describe, results)) else "PyTorch infers another shape"


class Plan:
    """PyTorch's steps keep their order, and each may have a region after it. A node's turn is that step's number.

    A view belongs to nobody: both sides take it for nothing. So it is never a region's result, which would cost a copy
    and lose what it aliases. Nor does a size, which each side works out from the symbols.
    """

    def __init__(self, graph: Any) -> None:
        self.nodes, self.symbols = list(graph.nodes), Symbols(graph)
        calls = [node for node in self.nodes if node.op == "call_function"]
        self.sizes = set(filter(self._is_size, calls))
        self.obstacles = {node: find_obstacle(node, self.symbols) for node in calls if node not in self.sizes}
        self._leave_strided_results()
        supported = {node for node, obstacle in self.obstacles.items() if not obstacle}
        picks = {pick for node in supported if _has_several_results(node) for pick in node.users}
        self.views = {node for node in supported if node.target in _aten.VIEWS}
        self.views |= {pick for pick in picks if pick.args[0] in self.views}
        self.picks = picks - self.views
        self.own = supported - self.views | self.picks
        self.turns: dict[Any, int] = {}
        self._take_earliest_turns()
        self._move_to_users()

        theirs: dict[int, list[Any]] = defaultdict(list)
        ours: dict[int, list[Any]] = defaultdict(list)
        for node in self.nodes:
            if node not in self.views and node not in self.sizes:
                (ours if node in self.own else theirs)[self.turns[node]].append(node)
        self.steps: list[Any] = []
        for turn in sorted({*theirs, *ours}):
            self.steps += theirs[turn]
            if (region := self._make_region(ours[turn])).results:
                self.steps.append(region)

    def list_views(self, node: Any) -> list[Any]:
        """The views that lead to this node, from the first."""
        return [*self.list_views(node.args[0]), node] if node in self.views else []

    def is_seen_as_view(self, node: Any) -> bool:
        """Whether autograd must know what the view is of, so that it notices when either is changed in place."""
        base = self.list_views(node)[0].args[0]
        return bool(self._list_escapes(node)) and (base not in self.own or len(self._list_escapes(base)) > 1)

    def _list_escapes(self, node: Any) -> list[Any]:
        """Those among the node and its views whose memory may leave the graph."""
        views, others = (
            [user for user in node.users if (user in self.views) == is_view and user not in self.sizes]
            for is_view in (True, False)
        )
        escapes = [node] * any(map(_may_keep_operands, others))
        return escapes + [escape for view in views for escape in self._list_escapes(view)]

    def describe(self) -> str:
        """What pw takes, and why the rest stays PyTorch's."""

        def name(node: Any) -> str:
            return str(getattr(node.target, "overloadpacket", node.target)).removeprefix("aten.")

        regions = [step for step in self.steps if isinstance(step, Region)]
        operators = self.own - self.picks
        taken = Counter(name(node) for region in regions for node in region.nodes if node in operators)
        theirs = (step for step in self.steps if not isinstance(step, Region) and step in self.obstacles)
        left = Counter((name(node), self.obstacles[node]) for node in theirs if not _is_python(node))
        counts = f"{taken.total()} of {taken.total() + left.total()} operators, in {len(regions)} regions"
        lines = [f"pw takes {counts.removesuffix('s' * (len(regions) == 1))}"]
        lines += ["  taken: " + ", ".join(f"{count} {op}" for op, count in taken.most_common())] * bool(taken)
        return "\n".join(lines + [f"  left: {count} {op}, since {why}" for (op, why), count in left.most_common()])

    def _is_size(self, node: Any) -> bool:
        value = node.meta.get("val")
        return not torch.is_tensor(value) and not node.is_impure() and self.symbols.determine(value)

    def _leave_strided_results(self) -> None:
        """A write to a slice keeps the slice's strides and the memory around it, which PyTorch's operators can read."""

        def is_read_outside(node: Any) -> bool:
            users = (user for user in node.users if user not in self.sizes)
            return any(
                is_read_outside(user)
                if user.target is operator.getitem or (user.target in _aten.VIEWS and not self.obstacles[user])
                else self.obstacles.get(user, "it is the graph's output")
                for user in users
            )

        for node in reversed(self.obstacles):
            value = node.meta.get("val")
            is_taken = not self.obstacles[node] and node.target not in _aten.VIEWS and torch.is_tensor(value)
            if is_taken and not is_dense(value) and is_read_outside(node):
                self.obstacles[node] = "its result has the strides of a slice"

    def _list_readers(self, node: Any) -> list[Any]:
        """Those that need its elements, which a view or a pick only passes on."""
        users = (user for user in node.users if user not in self.sizes)
        groups = (self._list_readers(user) if user in self.views or user in self.picks else [user] for user in users)
        return [reader for group in groups for reader in group]

    def _take_earliest_turns(self) -> None:
        latest = 0
        for node in self.nodes:
            if node in self.sizes or node.op in ("placeholder", "get_attr"):
                self.turns[node] = 0
            elif node in self.own or node in self.views or _is_python(node):
                self.turns[node] = max((self.turns[source] for source in node.all_input_nodes), default=0)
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
                nodes |= dict.fromkeys(self.list_views(source))
            nodes[member] = None
        sources = dict.fromkeys(source for node in nodes for source in node.all_input_nodes if source not in nodes)
        inputs = [source for source in sources if torch.is_tensor(source.meta["val"])]
        tensors = [member for member in members if not _has_several_results(member)]
        results = [member for member in tensors if not set(self._list_readers(member)) <= inside]
        return Region(inputs, list_symbols(source.meta["val"] for source in sources), list(nodes), results)
