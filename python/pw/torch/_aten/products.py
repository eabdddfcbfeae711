"""Matrix products."""

from __future__ import annotations

from typing import Any

import torch

import pw
from pw._tracing import Tracer
from pw.torch._aten.rules import Rules, as_factor, aten, is_half, is_on_gpu, require, require_one_float_type, widen

rules = Rules()


def require_plain_product(like: Any, *operands: Any) -> None:
    if is_on_gpu(like):
        is_plain = like.dtype != torch.float32 or torch.backends.cuda.matmul.fp32_precision in ("none", "ieee")
    else:
        is_plain = not is_half(like.dtype)
    require(is_plain, "PyTorch has special units for this product")
    require_one_float_type(like, operands)


@rules.add(aten.mm.default, aten.bmm.default, aten.mv.default, aten.dot.default)
def _product(like: Any, a: Tracer, b: Tracer) -> Any:
    require_plain_product(like, a, b)
    return pw.matmul(a, b)


@rules.add(aten.addmm.default, aten.baddbmm.default, aten.addmv.default)
def _add_product(like: Any, t: Tracer, a: Tracer, b: Tracer, beta: Any = 1, alpha: Any = 1) -> Any:
    require_one_float_type(like, t)
    require(alpha != 0, "whether a NaN in the factors then counts is up to the BLAS")
    product, t = widen(_product(like, a, b)), widen(t)
    product = product if alpha == 1 else product * as_factor(alpha, like)
    # PyTorch does not read t then, even if it is NaN.
    return product if beta == 0 else product + (t if beta == 1 else t * as_factor(beta, like))
