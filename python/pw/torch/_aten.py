"""PyTorch's ATen operators as pw's, for `torch.compile`.

As in PyTorch's own kernels, an op on halves runs in float32, its Python numbers included, and rounds once. Gradients
need no care: autograd has written them with its own conventions before pw sees the graph.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

import torch

import pw
from pw._tracing import Tracer

aten, prims = torch.ops.aten, torch.ops.prims
Rule = Callable[..., Any]
MIN_PRODUCT_SIZE, MAX_PRODUCT_SIZE = 16, 1024


def widen(x: Any) -> Any:
    return pw.cast(x, "float32") if isinstance(x, Tracer) and x.type.element.endswith("f16") else x


def _scaled(op: Rule) -> Rule:
    return lambda a, b, alpha=1: op(a, b if alpha == 1 else pw.mul(b, alpha))


def _divide(a: Any, b: Any, rounding_mode: str | None = None) -> Any:
    if rounding_mode is None:
        return pw.div(a, b)
    return pw.floor_divide(a, b) if rounding_mode == "floor" else pw.trunc(pw.div(a, b))


def _power(a: Any, b: Any) -> Any:
    """PyTorch's own special cases, which differ from pow at -0 and -inf."""
    roots = {0.5: pw.sqrt, -0.5: pw.rsqrt}
    return pw.pow(a, b) if isinstance(b, Tracer) or b not in roots else roots[b](a)


SAME_NAME = """abs neg sign sqrt rsqrt reciprocal exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh
    cosh tanh asinh acosh atanh erf erfc sigmoid floor ceil trunc frac mul hypot atan2 maximum minimum bitwise_and
    bitwise_or bitwise_xor bitwise_not clamp lerp"""

# Their tensors are first converted to the result's type.
ARITHMETIC: dict[Any, Rule] = {
    **{getattr(aten, name): getattr(pw, name) for name in SAME_NAME.split()},
    aten.add: _scaled(pw.add),
    aten.sub: _scaled(pw.sub),
    aten.rsub: lambda a, b, alpha=1: _scaled(pw.sub)(b, a, alpha),
    aten.round: pw.roundeven,
    aten.relu: lambda x: pw.where(x < 0, 0, x),
    aten.clamp_min: lambda x, low: pw.clamp(x, low, None),
    aten.clamp_max: lambda x, high: pw.clamp(x, None, high),
    aten.addcmul: lambda t, a, b, value=1: t + value * a * b,
}
# The same, but for floats only: on integers PyTorch raises errors that a kernel cannot.
FLOAT_ARITHMETIC: dict[Any, Rule] = {
    aten.div: _divide,
    aten.pow: _power,
    aten.fmod: pw.fmod,
    aten.remainder: pw.remainder,
    aten.addcdiv: lambda t, a, b, value=1: t + value * a / b,
}
# Their operands are first converted to PyTorch's common type.
COMPARISONS: dict[Any, Rule] = {getattr(aten, name): getattr(pw, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")}


def _reduction(op: Rule) -> Rule:
    def rule(like: Any, x: Tracer, dim: Sequence[int] | None = None, keepdim: bool = False, dtype: Any = None) -> Any:
        # No axes means all of them, and a scalar counts as having one.
        return op(pw.cast(x, like.dtype), dim if dim and x.ndim else None, keepdims=keepdim)

    return rule


def _variance(like: Any, x: Tracer, dim: Any = None, correction: Any = None, keepdim: bool = False) -> Any:
    return pw.var(x, dim if dim and x.ndim else None, ddof=1 if correction is None else correction, keepdims=keepdim)


def _reshape(like: Any, x: Tracer, shape: Sequence[int]) -> Any:
    return pw.reshape(x, shape)


def _expand(like: Any, x: Tracer, shape: Sequence[int]) -> Any:
    return pw.broadcast_to(x, [x.shape[axis - len(shape)] if size == -1 else size for axis, size in enumerate(shape)])


def _along(x: Tracer, dim: int, key: Any) -> Any:
    return x[(*[slice(None)] * (dim % x.ndim), key)]


def _squeeze(like: Any, x: Tracer, dim: Any = None) -> Any:
    dims = range(x.ndim) if dim is None or not x.ndim else [dim] if isinstance(dim, int) else dim
    return pw.squeeze(x, [axis for axis in dims if x.shape[axis] == 1])


def _logical(op: Rule) -> Rule:
    return lambda like, *operands: op(*(pw.cast(x, bool) for x in operands))


def _copy(like: Any, x: Tracer, *rest: Any, **options: Any) -> Any:
    return x


def _fill(like: Any, shape: Sequence[int], value: Any, **options: Any) -> Any:
    return pw.broadcast_to(pw.cast(value, like.dtype), shape)


def _pad(x: Tracer, shape: Sequence[int], dim: int, start: int) -> Any:
    """Puts x at `start` along an axis of zeros."""
    dim %= len(shape)
    gaps = [[*shape[:dim], size, *shape[dim + 1 :]] for size in (start, shape[dim] - start - x.shape[dim])]
    before, after = ([pw.zeros(gap, x.dtype)] if gap[dim] else [] for gap in gaps)
    return pw.concat([*before, x, *after], dim)


def _slice_backward(like: Any, x: Tracer, shape: Sequence[int], dim: int, start: int, end: int, step: int) -> Any:
    if step != 1:
        raise ValueError("a slice with a step is left to PyTorch")
    return _pad(x, shape, dim, range(shape[dim])[start:end].start)


def _product(like: Any, a: Tracer, b: Tracer) -> Any:
    if like.device.type != "cpu" or like.dtype not in (torch.float32, torch.float64):
        raise TypeError("PyTorch has special units for this product")
    return a @ b


def is_worthwhile(op: Any, operands: Sequence[Any]) -> bool:
    """pw's products save a trip through memory and Python, but are not tuned as far as PyTorch's for large sizes."""
    if op not in (aten.mm.default, aten.bmm.default, aten.addmm.default):
        return True
    return all(MIN_PRODUCT_SIZE <= size <= MAX_PRODUCT_SIZE for x in operands[-2:] for size in x.shape[-2:])


def _add_product(like: Any, t: Tracer, a: Tracer, b: Tracer, beta: Any = 1, alpha: Any = 1) -> Any:
    product = _product(like, a, b) if alpha == 1 else _product(like, a, b) * alpha
    # PyTorch does not read t then, even if it is NaN.
    return product if beta == 0 else product + (t if beta == 1 else t * beta)


# These take the result's description first, and their result is converted to its type.
OTHERS: dict[Any, Rule] = {
    **dict.fromkeys((aten.sum.default, aten.sum.dim_IntList), _reduction(pw.sum)),
    **dict.fromkeys((aten.mean.default, aten.mean.dim), _reduction(pw.mean)),
    aten.amax.default: _reduction(pw.reduce_max),
    aten.amin.default: _reduction(pw.reduce_min),
    aten.var.correction: _variance,
    aten.where.self: lambda like, condition, a, b: pw.where(condition, pw.cast(a, like.dtype), pw.cast(b, like.dtype)),
    aten.isnan.default: lambda like, x: pw.isnan(x),
    aten.logical_not.default: _logical(pw.bitwise_not),
    aten.logical_and.default: _logical(pw.bitwise_and),
    aten.logical_or.default: _logical(pw.bitwise_or),
    aten.tril.default: lambda like, x, diagonal=0: pw.tril(x, diagonal),
    aten.triu.default: lambda like, x, diagonal=0: pw.triu(x, diagonal),
    aten.cat.default: lambda like, parts, dim=0: pw.concat(
        [pw.cast(x, like.dtype) for x in parts if x.ndim == like.ndim], dim
    ),
    **dict.fromkeys((aten.clone.default, aten._to_copy.default, prims.convert_element_type.default), _copy),
    aten.scalar_tensor.default: lambda like, value, **options: _fill(like, (), value),
    aten.slice_backward.default: _slice_backward,
    aten.select_backward.default: lambda like, x, shape, dim, index: _pad(
        pw.expand_dims(x, dim), shape, dim, index % shape[dim]
    ),
    **dict.fromkeys((aten.mm.default, aten.bmm.default), _product),
    aten.addmm.default: _add_product,
    aten.full.default: _fill,
    aten.full_like.default: lambda like, x, value, **options: _fill(like, x.shape, value),
}
# The same, for what costs PyTorch nothing.
VIEWS: dict[Any, Rule] = {
    **dict.fromkeys((aten.view.default, aten._unsafe_view.default), _reshape),
    **dict.fromkeys((aten.squeeze.default, aten.squeeze.dim, aten.squeeze.dims), _squeeze),
    **dict.fromkeys((aten.alias.default, aten.detach.default), _copy),
    aten.expand.default: _expand,
    aten.unsqueeze.default: lambda like, x, dim: pw.expand_dims(x, dim),
    aten.permute.default: lambda like, x, order: pw.transpose(x, order),
    aten.transpose.int: lambda like, x, a, b: pw.swapaxes(x, a, b) if x.ndim else x,
    aten.t.default: lambda like, x: x.T,
    aten.select.int: lambda like, x, dim, index: _along(x, dim, index),
    aten.slice.Tensor: lambda like, x, dim=0, start=None, end=None, step=1: _along(x, dim, slice(start, end, step)),
}


def _get_common_dtype(node: Any) -> Any:
    a, b = (x.meta["val"] if isinstance(x, torch.fx.Node) else x for x in node.args)
    return torch.result_type(a, b)


def record(node: Any, args: Sequence[Any], kwargs: dict[str, Any]) -> Tracer:
    """Raises KeyError for an operator that has no rule."""
    op, like = node.target, node.meta["val"]
    if op in OTHERS or op in VIEWS:
        result = (OTHERS.get(op) or VIEWS[op])(like, *args, **kwargs)
    elif op.overloadpacket in COMPARISONS:
        # Here a number is rounded to the tensor's type.
        result = COMPARISONS[op.overloadpacket](*(pw.cast(x, _get_common_dtype(node)) for x in args))
    else:
        rules = ARITHMETIC | FLOAT_ARITHMETIC if like.dtype.is_floating_point else ARITHMETIC
        convert: Rule = lambda x: widen(pw.cast(x, like.dtype)) if isinstance(x, Tracer) else x
        operands = list(map(convert, args))
        # A factor of rank 0, such as a loss scale, is not rounded to a half first.
        if op.overloadpacket in (aten.mul, aten.div) and like.dtype.is_floating_point and like.dtype.itemsize == 2:
            operands[1] = pw.cast(args[1], "float32") if getattr(args[1], "ndim", 1) == 0 else operands[1]
        result = rules[op.overloadpacket](*operands, **{name: convert(x) for name, x in kwargs.items()})
    converted: Tracer = pw.cast(result, like.dtype)
    return converted


def _split_variance(x: Any, dim: Any = None, *, correction: Any = None, keepdim: bool = False) -> Any:
    return torch.var(x, dim, correction=correction, keepdim=keepdim), torch.mean(x, dim, keepdim=keepdim)


COMPOSITES = """gelu gelu_backward silu silu_backward mish mish_backward softplus softplus_backward elu elu_backward
    leaky_relu leaky_relu_backward hardtanh hardtanh_backward hardswish hardswish_backward hardsigmoid
    hardsigmoid_backward sigmoid_backward tanh_backward threshold_backward _softmax _softmax_backward_data _log_softmax
    _log_softmax_backward_data native_layer_norm native_layer_norm_backward native_group_norm native_group_norm_backward
    native_dropout_backward mse_loss mse_loss_backward smooth_l1_loss huber_loss binary_cross_entropy_with_logits
    masked_fill zeros_like ones_like stack sgn"""


def get_decompositions() -> dict[Any, Any]:
    """PyTorch's own rewrites of composite operators into the ones above."""
    table: dict[Any, Any] = torch._decomp.get_decompositions([getattr(aten, name) for name in COMPOSITES.split()])
    return table | {aten.var_mean.correction: _split_variance}
