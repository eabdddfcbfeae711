"""`torch.compile(model, backend="pw")`: pw runs the regions that it can, and PyTorch the rest."""

from __future__ import annotations

import operator
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func
from torch._functorch.partitioners import min_cut_rematerialization_partition
from torch._subclasses.fake_tensor import unset_fake_temporarily
from torch.fx.node import map_arg

import pw
from pw._types import to_element
from pw.torch import _aten, _regions
from pw.torch._regions import Region, get_example

aten = torch.ops.aten
# The same operators, with less Python on the way.
DIRECT = {aten.mm.default: torch.mm, aten.addmm.default: torch.addmm, aten.bmm.default: torch.bmm}


def _get_memory_order(like: Any) -> list[int]:
    strides = [get_example(stride) for stride in like.stride()]
    return list(range(like.ndim)) if like.is_contiguous() else sorted(range(like.ndim), key=lambda axis: -strides[axis])


def _run_eagerly(region: Region, arguments: Sequence[Any]) -> list[Any]:
    values = dict(zip(region.inputs, arguments, strict=True))
    for node in region.nodes:
        args, kwargs = map_arg((node.args, node.kwargs), values.__getitem__)
        values[node] = node.target(*args, **kwargs)
    return [values[node] for node in region.results]


def _compile_region(region: Region) -> Callable[..., Any]:
    """Later views rely on the strides that PyTorch inferred, so results are written in that order."""
    orders = [_get_memory_order(node.meta["val"]) for node in region.results]

    def record(*arguments: Any) -> Any:
        values = dict(zip(region.inputs, arguments, strict=False))
        for node, x in values.items():
            if isinstance(x, pw.Tracer) and x.element != to_element(node.meta["val"].dtype):
                raise _aten.Declined("an operator gave another type than PyTorch had inferred")
        for node in region.nodes:
            args, kwargs = map_arg((node.args, node.kwargs), values.__getitem__)
            is_pick = node.target is operator.getitem
            values[node] = args[0][args[1]] if is_pick else _aten.record(node.target, node.meta["val"], args, kwargs)
        return tuple(pw.transpose(values[node], order) for node, order in zip(region.results, orders, strict=True))

    sizes = [position for position, node in enumerate(region.inputs) if not torch.is_tensor(node.meta["val"])]
    compiled = pw.jit(record, static_argnums=sizes)
    # With no tensor to go by, the results would be NumPy's on the CPU.
    has_tensor = any(node.meta["val"].ndim for node in region.inputs if torch.is_tensor(node.meta["val"]))
    with unset_fake_temporarily():
        anchor = [] if has_tensor else [torch.empty(0, device=region.results[0].meta["val"].device)]
    inverses = [None if order == sorted(order) else [order.index(axis) for axis in sorted(order)] for order in orders]
    is_permuted = any(inverses)

    def pw_region(*arguments: Any) -> Any:
        try:
            stored = compiled(*arguments, *anchor)
        except _aten.Declined:
            # The plan was made for other sizes and integers.
            return _run_eagerly(region, arguments)
        if is_permuted:
            return [x.permute(inverse) if inverse else x for x, inverse in zip(stored, inverses, strict=True)]
        return stored

    return pw_region


def _merge_views(chain: Sequence[Any]) -> Callable[[Any], Any] | None:
    """One cheap step for a chain of views of known sizes; each costs PyTorch microseconds."""
    base, view = chain[0].args[0].meta["val"], chain[-1].meta["val"]
    expected, shape, strides = base.stride(), tuple(view.shape), view.stride()
    offset = view.storage_offset() - base.storage_offset()
    if any(len(node.all_input_nodes) > 1 for node in chain):
        return None
    if not all(type(size) is int for size in (*base.shape, *expected, *shape, *strides, offset)):
        return None
    steps = [(node.target, node.args[1:], node.kwargs) for node in chain]
    reinterpret = torch._C._dynamo.guards._reinterpret_tensor

    def pw_view(x: Any) -> Any:
        if x.stride() == expected and not x.is_neg():
            return reinterpret(x, shape, strides, offset)
        for op, args, kwargs in steps:
            x = op(x, *args, **kwargs)
        return x

    return pw_view


class _Rewriter:
    """Copies a graph, with a call for each region. A view is taken where it is first needed."""

    def __init__(self, plan: _regions.Plan) -> None:
        self.plan, self.graph = plan, torch.fx.Graph()
        self.copies: dict[Any, Any] = {}

    def _get(self, node: Any) -> Any:
        if node not in self.copies:
            chain = self.plan.list_views(node)
            merged = _merge_views(chain)
            self.copies[node] = (
                self.graph.call_function(merged, (self._get(chain[0].args[0]),))
                if merged
                else self.graph.node_copy(node, self._get)
            )
        return self.copies[node]

    def run(self) -> Any:
        for step in self.plan.steps:
            if isinstance(step, Region):
                call = self.graph.call_function(_compile_region(step), tuple(map(self._get, step.inputs)))
                for position, result in enumerate(step.results):
                    self.copies[result] = self.graph.call_function(operator.getitem, (call, position))
            else:
                copy = self.copies[step] = self.graph.node_copy(step, self._get)
                copy.target = DIRECT.get(step.target, step.target)
        return self.graph


def compile_graph(module: Any, example_inputs: Sequence[Any]) -> Any:
    """Takes a graph of ATen operators that change no argument, each with a description of its result."""
    return make_boxed_func(torch.fx.GraphModule(module, _Rewriter(_regions.Plan(module.graph)).run()).forward)


def backend(module: Any, example_inputs: Sequence[Any]) -> Any:
    """What `torch.compile` knows as "pw"."""
    compile = aot_autograd(fw_compiler=compile_graph, partition_fn=min_cut_rematerialization_partition)
    return compile(module, example_inputs)
