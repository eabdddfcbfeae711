"""`torch.compile(model, backend="pw")`: pw runs the regions that it can, and PyTorch the rest."""

from __future__ import annotations

import functools
import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import torch
from torch._dynamo.backends.common import aot_autograd
from torch._functorch.aot_autograd import make_boxed_func
from torch._functorch.partitioners import min_cut_rematerialization_partition

from pw.torch._aten.fused_attention import take_attention
from pw.torch._decompositions import DECOMPOSITIONS
from pw.torch._regions import Plan, Region, is_dense
from pw.torch._running import CompiledRegion, reinterpret
from pw.torch._symbols import evaluate, list_symbols

aten = torch.ops.aten
# The same operators, with less Python on the way.
DIRECT = {aten.mm.default: torch.mm, aten.addmm.default: torch.addmm, aten.bmm.default: torch.bmm}


class Options(NamedTuple):
    fast_math: bool = False
    # Takes a description of each graph.
    report: Callable[[str], Any] | None = None


def _merge_views(chain: Sequence[Any]) -> Callable[[Any], Any] | None:
    """One cheap step for a chain of views of known sizes; each costs PyTorch microseconds."""
    base, view = chain[0].args[0].meta["val"], chain[-1].meta["val"]
    if not torch.is_tensor(view):
        return None
    expected, shape, strides = base.stride(), tuple(view.shape), view.stride()
    offset = view.storage_offset() - base.storage_offset()
    if any(len(node.all_input_nodes) > 1 for node in chain):
        return None
    if not all(type(size) is int for size in (*base.shape, *expected, *shape, *strides, offset)):
        return None
    steps = [(node.target, node.args[1:], node.kwargs) for node in chain]
    has_storage = torch._C._has_storage

    def pw_view(x: Any) -> Any:
        if has_storage(x) and x.stride() == expected and not x.is_neg():
            return reinterpret(x, shape, strides, offset)
        for op, args, kwargs in steps:
            x = op(x, *args, **kwargs)
        return x

    return pw_view


class _Rewriter:
    """Copies a graph, with a call for each region. A view or a size is taken where it is first needed."""

    def __init__(self, plan: Plan, fast_math: bool) -> None:
        self.plan, self.fast_math, self.graph = plan, fast_math, torch.fx.Graph()
        # For each node and each symbol.
        self.copies: dict[Any, Any] = {}

    def _get_symbol(self, symbol: Any) -> Any:
        if symbol not in self.copies:
            node, axis = self.plan.symbols.sources[symbol]
            source = self.copies[node]
            self.copies[symbol] = source if axis is None else self.graph.call_method("size", (source, axis))
        return self.copies[symbol]

    def _copy_size(self, size: Any) -> Any:
        symbols = list_symbols([size])

        def pw_size(*numbers: int) -> Any:
            return evaluate(size, dict(zip(symbols, numbers, strict=True)))

        return self.graph.call_function(pw_size, tuple(map(self._get_symbol, symbols)))

    def _copy_view(self, node: Any) -> Any:
        chain = self.plan.list_views(node)
        if not self.plan.is_seen_as_view(node) and (merged := _merge_views(chain)):
            return self.graph.call_function(merged, (self._get(chain[0].args[0]),))
        return self.graph.node_copy(node, self._get)

    def _get(self, node: Any) -> Any:
        if node not in self.copies:
            self.copies[node] = self._copy_size(node.meta["val"]) if node in self.plan.sizes else self._copy_view(node)
        return self.copies[node]

    def _call(self, region: Region) -> None:
        compiled = CompiledRegion(region, self.fast_math)

        def pw_region(*arguments: Any) -> Any:
            return compiled(*arguments)

        operands = *map(self._get, region.inputs), *map(self._get_symbol, region.symbols)
        call = self.graph.call_function(pw_region, operands)
        for position, result in enumerate(region.results):
            self.copies[result] = self.graph.call_function(operator.getitem, (call, position))

    def run(self) -> Any:
        for step in self.plan.steps:
            if isinstance(step, Region):
                self._call(step)
            else:
                copy = self.copies[step] = self.graph.node_copy(step, self._get)
                copy.target = DIRECT.get(step.target, step.target)
        return self.graph


def compile_graph(module: Any, example_inputs: Sequence[Any], options: Options | None = None) -> Any:
    """Takes a graph of ATen operators that change no argument, each with a description of its result."""
    plan, (fast_math, report) = Plan(module.graph), options or Options()
    if report:
        report(plan.describe())
    return make_boxed_func(torch.fx.GraphModule(module, _Rewriter(plan, fast_math).run()).forward)


def _compile_forward(module: Any, example_inputs: Sequence[Any], options: Options) -> Any:
    """AOT autograd hides that a result is a view, so that the caller may change it in place. Its own way to do so also
    hides the change from a backward that reads the same memory. `detach` does not."""
    metadata, output = torch._guards.TracingContext.get().fw_metadata, module.graph.output_node()
    results = list(output.args[0])
    with module.graph.inserting_before(output):
        for index in metadata.unsafe_view_out_indices:
            view = results[position := len(metadata.tokens) + metadata.num_mutated_inp_runtime_indices + index]
            results[position] = module.graph.call_method("detach", (view,))
            results[position].meta = dict(view.meta)
    output.args, metadata.unsafe_view_out_indices, metadata.num_unsafe_view_outputs = (tuple(results),), [], 0
    return compile_graph(module, example_inputs, options)


def _read_options(mode: str | None, given: Mapping[str, Any]) -> tuple[Options, bool]:
    """Inductor's modes and options pass, so that changing the backend's name is enough. Only CUDA graphs are used."""
    given = {**(torch._inductor.list_mode_options(mode) if mode else {}), **given}
    foreign = {name.replace("-", "_") for name in given} - set(Options._fields)
    if foreign and (unknown := foreign - {*torch._inductor.list_options(), "guard_filter_fn"}):
        raise ValueError(f"the backend pw has the options {' and '.join(Options._fields)}, but not {min(unknown)!r}")
    options = Options(**{name: given[name] for name in Options._fields if name in given})
    if options.report is not None and not callable(options.report):
        raise TypeError("the option 'report' is a function that takes a text, such as print")
    return options._replace(fast_math=bool(options.fast_math)), bool(given.get("triton.cudagraphs"))


def _reads_around_a_written_slice(graph: Any) -> bool:
    """AOT autograd replaces a changed argument by a new tensor, which need not have the same memory around it."""
    if not any("as_strided" in str(node.target) for node in graph.nodes):
        return False
    arguments = (node.meta.get("example_value") for node in graph.find_nodes(op="placeholder"))
    return any(torch.is_tensor(x) and (x.is_inference() or x._version) and not is_dense(x) for x in arguments)


def backend(module: Any, example_inputs: Sequence[Any], mode: str | None, options: Mapping[str, Any]) -> Any:
    chosen, uses_graphs = _read_options(mode, options)
    if _reads_around_a_written_slice(module.graph):
        if chosen.report:
            chosen.report("pw takes nothing, since as_strided may read around a slice that the graph changes")
        return module.forward
    take_attention(module)
    forward, other = (functools.partial(own, options=chosen) for own in (_compile_forward, compile_graph))
    compilers: Sequence[Callable[..., Any]] = forward, other, other
    if uses_graphs:
        # It takes a second to import.
        from pw.torch._cuda_graphs import Capturer

        capturer = Capturer(chosen.report)
        compilers = (
            lambda graph, inputs: capturer.capture_forward(graph, forward(graph, inputs), is_inference=False),
            lambda graph, inputs: capturer.capture_backward(graph, other(graph, inputs)),
            lambda graph, inputs: capturer.capture_forward(graph, other(graph, inputs), is_inference=True),
        )
    return aot_autograd(
        fw_compiler=compilers[0],
        bw_compiler=compilers[1],
        inference_compiler=compilers[2],
        decompositions=DECOMPOSITIONS,
        partition_fn=min_cut_rematerialization_partition,
    )(module, example_inputs)
