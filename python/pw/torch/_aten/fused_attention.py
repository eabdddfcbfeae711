"""`scaled_dot_product_attention` on a GPU, as a pair of operators that pw has rules for.

PyTorch chooses its kernel before a backend sees the graph. With a mask, that may be its slow formula in float32, whose
backward keeps all the weights. So the call is replaced first.
"""

from __future__ import annotations

import math
from typing import Any

import torch
from torch._subclasses.fake_tensor import FakeTensor

from pw.torch._aten.rules import is_half, is_on_gpu

# The widest head that a block keeps on the chip.
MAX_HEAD = 256
_ARGUMENTS = "Tensor query, Tensor key, Tensor value, Tensor? mask, bool is_causal, float? scale"
torch.library.define("pw::attend", f"({_ARGUMENTS}) -> (Tensor, Tensor)")
torch.library.define(
    "pw::attend_backward", f"(Tensor gradient, Tensor out, Tensor logsumexp, {_ARGUMENTS}) -> (Tensor, Tensor, Tensor)"
)


def _spread(x: Any, query: Any) -> Any:
    """A head of keys or values for each one of queries."""
    return x.float().repeat_interleave(query.shape[1] // x.shape[1], 1)


def _get_scale(query: Any, scale: float | None) -> Any:
    return query.shape[-1] ** -0.5 if scale is None else scale


def _score(query: Any, key: Any, mask: Any, is_causal: bool, scale: float | None) -> Any:
    scores = query.float() @ _spread(key, query).mT * _get_scale(query, scale)
    if is_causal:
        scores = scores.masked_fill(scores.new_ones(scores.shape[2:], dtype=torch.bool).triu(1), -math.inf)
    if mask is None:
        return scores
    return scores.where(mask, -math.inf) if mask.dtype == torch.bool else scores + mask


@torch.autocast("cuda", enabled=False)  # type: ignore[misc]
def _attend(query: Any, key: Any, value: Any, *settings: Any) -> tuple[Any, Any]:
    """This and the backward run only where PyTorch must take over a region."""
    scores = _score(query, key, *settings)
    total = scores.logsumexp(-1)
    out = torch.ops.aten._safe_softmax(scores, -1) @ _spread(value, query)
    return out.to(query.dtype), total.masked_fill(total == -math.inf, 0)


@torch.autocast("cuda", enabled=False)  # type: ignore[misc]
def _attend_backward(gradient: Any, out: Any, total: Any, query: Any, key: Any, value: Any, *settings: Any) -> Any:
    weights, gradient = (_score(query, key, *settings) - total[..., None]).exp(), gradient.float()
    by_weights = gradient @ _spread(value, query).mT - (gradient * out).sum(-1, keepdim=True)
    by_scores = weights * by_weights * _get_scale(query, settings[-1])
    shared = (x.unflatten(1, (key.shape[1], -1)).sum(2) for x in (by_scores.mT @ query.float(), weights.mT @ gradient))
    return tuple(x.to(query.dtype) for x in (by_scores @ _spread(key, query), *shared))


def _keep(ctx: Any, inputs: tuple[Any, ...], output: tuple[Any, Any]) -> None:
    ctx.save_for_backward(*output, *inputs[:4])
    ctx.mark_non_differentiable(output[1])
    ctx.settings = inputs[4:]


def _pull_back(context: Any, gradient: Any, unused: Any) -> tuple[Any, ...]:
    return *torch.ops.pw.attend_backward(gradient, *context.saved_tensors, *context.settings), None, None, None


torch.library.impl("pw::attend", ("cpu", "cuda"), _attend)
torch.library.impl("pw::attend_backward", ("cpu", "cuda"), _attend_backward)
torch.library.register_fake(
    "pw::attend",
    lambda query, *rest: (query.new_empty(query.shape), query.new_empty(query.shape[:3], dtype=torch.float32)),
)
torch.library.register_fake("pw::attend_backward", lambda *given: tuple(x.new_empty(x.shape) for x in given[3:6]))
torch.library.register_autograd("pw::attend", _pull_back, setup_context=_keep)


def _is_for_pw(dtype: Any, query: Any, key: Any, value: Any, mask: Any) -> bool:
    """PyTorch's own kernels are the faster for halves with no mask. Whoever turns them off wants float32 inside."""
    allows_fused = torch.backends.cuda.flash_sdp_enabled() or torch.backends.cuda.mem_efficient_sdp_enabled()
    if not allows_fused or not (dtype == torch.float32 or (is_half(dtype) and mask is not None)):
        return False
    if torch._C._are_functorch_transforms_active() or (mask is not None and mask.requires_grad):
        return False
    if {query.ndim, key.ndim, value.ndim} != {4} or key.shape != value.shape or not (query.numel() and key.numel()):
        return False
    return bool(query.shape[0] == key.shape[0] and query.shape[1] % key.shape[1] == 0 and query.shape[3] <= MAX_HEAD)


def _replace(original: Any, example: Any) -> Any:
    """Later views rely on the layout that PyTorch inferred."""
    dtype, order = example.dtype, list(example.dim_order())
    inverse = sorted(range(example.ndim), key=order.index)

    def pw_attention(
        query: Any,
        key: Any,
        value: Any,
        attn_mask: Any = None,
        dropout_p: float = 0,
        is_causal: bool = False,
        **options: Any,
    ) -> Any:
        scale = options.get("scale")
        is_fixed = type(is_causal) is bool and type(scale) in (type(None), float, int)
        if dropout_p != 0 or not is_fixed or not _is_for_pw(dtype, query, key, value, attn_mask):
            return original(query, key, value, attn_mask, dropout_p, is_causal, **options)
        if torch.is_autocast_enabled(query.device.type):
            query, key, value = (x.to(dtype) for x in (query, key, value))
            attn_mask = attn_mask.to(dtype) if attn_mask is not None and attn_mask.is_floating_point() else attn_mask
        out = torch.ops.pw.attend(query, key, value, attn_mask, is_causal, scale)[0]
        return out.permute(order).contiguous().permute(inverse)

    return pw_attention


def take_attention(module: Any) -> None:
    """Changes a graph of Dynamo's in place."""
    for part in (x for x in module.modules() if isinstance(x, torch.fx.GraphModule)):
        calls = part.graph.find_nodes(op="call_function", target=torch.nn.functional.scaled_dot_product_attention)
        for node in calls:
            example = node.meta.get("example_value")
            if type(example) is FakeTensor and is_on_gpu(example):
                node.target = _replace(node.target, example)
        if calls:
            part.recompile()
