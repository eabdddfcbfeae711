"""Operators that are taken apart on a GPU, before the forward and the backward are.

PyTorch's partitioner keeps whatever an operator that it does not know reads or gives. For a cross entropy, that is
every logarithm of a probability, in float32. From these parts it keeps the logits, and two numbers for each row.
"""

from __future__ import annotations

from typing import Any

import torch

from pw.torch._aten.losses import MEAN
from pw.torch._aten.rules import aten, get_compute_type, is_on_gpu


def _serves(x: Any) -> bool:
    return bool(is_on_gpu(x) and x.is_floating_point() and x.ndim and x.numel())


def _log_softmax(x: Any, dim: int, half_to_float: bool) -> Any:
    if not _serves(x):
        return NotImplemented
    wide = x.contiguous().to(get_compute_type(x))
    shifted = wide - wide.amax(dim, keepdim=True)
    y = shifted - shifted.exp().sum(dim, keepdim=True).log()
    return y if half_to_float else y.to(x.dtype)


def _log_softmax_backward(gradient: Any, y: Any, dim: int, input_dtype: Any) -> Any:
    if not _serves(y):
        return NotImplemented
    gradient, y = (own.to(get_compute_type(y)) for own in (gradient, y))
    return (gradient - y.exp() * gradient.sum(dim, keepdim=True)).to(input_dtype).contiguous()


def _surprise_backward(
    gradient: Any, x: Any, target: Any, weight: Any, reduction: int, ignore_index: int, total: Any
) -> Any:
    """It reads only the shape of `x`. The forward has checked the targets."""
    if not _serves(x) or x.ndim != 2 or weight is not None or target.dtype != torch.int64:
        return NotImplemented
    share = gradient / total if reduction == MEAN else gradient
    classes = torch.where(target == ignore_index, -1, target)[:, None]
    return torch.where(classes == torch.arange(x.shape[1], device=x.device), -share[..., None], 0)


def _detach(x: Any) -> Any:
    """Autograd has done its work by now, and the partitioner knows only the other name for a view."""
    return aten.alias(x) if is_on_gpu(x) else NotImplemented


DECOMPOSITIONS = {
    aten.detach.default: _detach,
    aten._log_softmax.default: _log_softmax,
    aten._log_softmax_backward_data.default: _log_softmax_backward,
    aten.nll_loss_backward.default: _surprise_backward,
}
