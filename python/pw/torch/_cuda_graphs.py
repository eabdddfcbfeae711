"""`mode="reduce-overhead"`: each graph is captured and replayed, by the same machinery as Inductor's."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch._inductor import cudagraph_trees
from torch._inductor.utils import count_tangents, get_first_incompatible_cudagraph_node
from torch.utils._pytree import tree_leaves

from pw.torch._aten.rules import is_on_gpu

Boxed = Callable[[list[Any]], Any]


def _list_tensors(module: Any) -> list[Any]:
    return [x for node in module.graph.nodes for x in tree_leaves(node.meta.get("val")) if torch.is_tensor(x)]


def find_obstacle(module: Any) -> str | None:
    tensors = _list_tensors(module)
    if len({x.device for x in tensors}) != 1 or not is_on_gpu(tensors[0]):
        return "its tensors are not all on one GPU"
    if node := get_first_incompatible_cudagraph_node(module):
        return f"{node.target} waits for the device"
    calls = module.graph.find_nodes(op="call_function", target=torch.ops.pw.call.default)
    if any(op in call.args[0] for call in calls for op in ("pw.while", "pw.cond")):
        return "a function of pw's may wait for a condition"
    return None


def _box(function: Boxed) -> Boxed:
    function._boxed_call = True  # type: ignore[attr-defined]
    return function


class Capturer:
    """For the graphs that come from one of Dynamo's."""

    def __init__(self, report: Callable[[str], Any] | None) -> None:
        self.report = report
        # Of the forward, if that is captured.
        self.device: int | None = None

    def _capture(self, module: Any, run: Boxed, static: Sequence[int], **kind: bool) -> Boxed:
        """`static` are the arguments that stay in one place. The others are copied for each replay."""
        outputs = module.graph.output_node().args[0]
        start = functools.partial(
            cudagraph_trees.cudagraphify_impl,
            device_index=self.device,
            stack_traces=[getattr(node, "stack_trace", None) for node in outputs],
            constants=tuple(module.buffers()),
            **kind,
        )
        replays: list[Boxed] = []

        def pw_graph(arguments: list[Any]) -> Any:
            # Only now are the sizes real integers, for each of which there is a capture.
            if not replays:
                replays.append(start(run, arguments, static))
            return replays[0](arguments)

        return _box(pw_graph)

    def _is_possible(self, module: Any) -> bool:
        if (obstacle := find_obstacle(module)) and self.report:
            self.report(f"there is no CUDA graph, since {obstacle}")
        return not obstacle

    def capture_forward(self, module: Any, run: Boxed, is_inference: bool) -> Boxed:
        if not self._is_possible(module):
            return run
        self.device = _list_tensors(module)[0].device.index or 0
        static = torch._guards.TracingContext.get().fw_metadata.static_input_indices
        return self._capture(module, run, list(static), is_backward=False, is_inference=is_inference)

    def capture_backward(self, module: Any, run: Boxed) -> Boxed:
        if self.device is None:
            return run
        if self._is_possible(module):
            return self._capture(module, run, range(count_tangents(module)), is_backward=True, is_inference=False)

        def pw_backward(arguments: list[Any]) -> Any:
            # Or the forward would wait for its backward forever, and never use its memory again.
            if manager := cudagraph_trees.get_manager(self.device, create_if_none_exists=False):
                manager.set_to_running_backward()
            return run(arguments)

        return _box(pw_backward)
