"""Inputs for every operator that the backend takes: 0, ties, the infinities, the ends of each type, and mixed types."""

from math import inf, nan

import torch
from torch.nn import functional as F

TYPES = [torch.float32, torch.float64, torch.bfloat16, torch.float16, torch.int32, torch.int64, torch.bool]
# Python numbers that a half must round, or that are past some type's range.
BESIDE_FLOATS, BESIDE_INTEGERS = [0.3, -1000.1, 0, 1e5], [2.7, 3, 2**40]


def list_values(dtype):
    if not dtype.is_floating_point:
        limits = torch.iinfo(torch.int32 if dtype == torch.bool else dtype)
        return torch.tensor([0, 1, -1, 2, -3, 7, 1000, 2**24 + 1, limits.min, limits.max]).to(dtype)
    limits = torch.finfo(dtype)
    sizes = [0, limits.tiny / 4, 1e-3, 0.3, 0.5, 1, 2.5, 3, 6, 20, 100, 1000.1, limits.max**0.5 * 2, limits.max, inf]
    return torch.tensor([*sizes, *(-float(size) for size in sizes), nan, 89], dtype=torch.float64).to(dtype)


def by_name(*homes, names):
    return [next(getattr(home, name) for home in homes if hasattr(home, name)) for name in names.split()]


UNARY = by_name(
    F,
    torch,
    names="""abs neg sign sgn sqrt rsqrt reciprocal exp exp2 expm1 log log2 log10 log1p sin cos tan asin acos atan sinh
    cosh tanh asinh acosh atanh erf erfc sigmoid floor ceil trunc frac round relu relu6 gelu silu mish softplus elu selu
    leaky_relu hardtanh hardsigmoid hardswish isnan isinf logical_not bitwise_not""",
)
UNARY += [
    lambda x: F.gelu(x, approximate="tanh"),
    lambda x: [x**exponent for exponent in (0.5, -0.5, 1, -1, 2, -2)],
    lambda x: [x.to(dtype) for dtype in TYPES],
]
BINARY = by_name(torch, names="add sub rsub mul div pow fmod remainder eq ne lt le gt ge")
BINARY += [
    lambda x, y: torch.div(x, y, rounding_mode="floor"),
    lambda x, y: torch.div(x, y, rounding_mode="trunc"),
    lambda x, y: torch.clamp(x, min=y),
    lambda x, y: torch.clamp(x, max=y),
    lambda x, y: torch.where(x > 1, x, y),
]
OF_TENSORS = by_name(torch, names="maximum minimum hypot atan2 logical_and logical_or logical_xor bitwise_xor")
OF_TENSORS += [
    lambda x, y: torch.addcmul(x, x, y),
    lambda x, y: torch.lerp(x, x.roll(3), y),
    lambda x, y: torch.cat([x, y.reshape(-1)]),
    lambda x, y: torch.stack([x, x]).sum(0, dtype=y.dtype),
]
OF_TENSORS += [
    lambda x, y, loss=loss: loss(*torch.broadcast_tensors(x, y), reduction="none")
    for loss in (F.mse_loss, F.huber_loss, F.smooth_l1_loss, F.binary_cross_entropy_with_logits)
]
WITH_NUMBERS = [
    lambda x, n: torch.add(x, x.flip(0), alpha=n),
    lambda x, n: torch.sub(x, 0.3, alpha=n),
    lambda x, n: torch.addcmul(x, x.flip(0), x.roll(3), value=n),
    lambda x, n: torch.addcdiv(x, x.flip(0), x.roll(3), value=n),
    lambda x, n: torch.lerp(x, x.roll(15), n),
    lambda x, n: n**x,
    lambda x, n: x // n,
    lambda x, n: F.pad(x, (2, -1), value=n),
    lambda x, n: x.scatter(0, torch.tensor([3, 1]), n),
    lambda x, n: torch.remainder(n, x),
    lambda x, n: x.masked_fill(x > 1, n),
    lambda x, n: torch.full_like(x, n),
    lambda x, n: F.hardtanh(x, -abs(n), abs(n)),
    lambda x, n: F.leaky_relu(x, n),
    lambda x, n: F.elu(x, n),
    lambda x, n: F.softplus(x, n),
    lambda x, n: F.threshold(x, n, 2),
    lambda x, n: F.huber_loss(x, x.roll(1), reduction="none", delta=n),
    lambda x, n: F.smooth_l1_loss(x, x.roll(1), reduction="none", beta=n),
]
OF_ROWS = [
    lambda x: F.layer_norm(x, x.shape[1:]),
    lambda x: F.group_norm(x[:, None], 1),
    lambda x: (x.var(1), x.std(1), torch.var_mean(x.abs(), 1)),
    lambda x: (x.softmax(1), x.log_softmax(1)),
    lambda x: (x.amax(1), x.amin(1)),
    lambda x: (x.max(1), x.min(1), x.argmax(1), x.any(1), x.all(1)),
    lambda x: (torch.linalg.vector_norm(x, dim=1), torch.linalg.vector_norm(x[:, :1], dim=1)),
    lambda x: torch.ops.aten._safe_softmax(x, 1),
    lambda x: F.nll_loss(x, torch.arange(len(x)) % 7, ignore_index=3, reduction="none"),
]


def list_cases(dtype):
    """Each is a name, a function and its tensors."""
    values = list_values(dtype)
    pairs = values.repeat_interleave(len(values)), values.repeat(len(values))
    numbers = BESIDE_FLOATS if dtype.is_floating_point else BESIDE_INTEGERS
    outlier = torch.ones(len(values), 48, dtype=dtype)
    outlier[:, 5] = values
    rows = {"constant": values[:, None].repeat(1, 48), "outlier": outlier}
    if dtype.is_floating_point:
        rows["alternating"] = torch.stack([values, -values] * 24, 1)
    other = {torch.float32: torch.int64, torch.float64: torch.bfloat16}.get(dtype, torch.float32)
    scalar = torch.tensor(1000.1 if other.is_floating_point else 2**24 + 1, dtype=other)
    mixed = {"mixed": (values, list_values(other).repeat(4)[: len(values)]), "scalar second": (values, scalar)}
    mixed["scalar first"] = scalar, values

    for number, function in enumerate(UNARY):
        yield f"unary {number}", function, [values]
    for number, function in enumerate(BINARY + OF_TENSORS):
        for kind, tensors in {"pairs": pairs, **mixed}.items():
            yield f"binary {number}, {kind}", function, tensors
    for number, function in enumerate(BINARY + WITH_NUMBERS):
        for n in numbers:
            yield f"with a number {number}, {n}", lambda x, function=function, n=n: function(x, n), [values]
    for number, function in enumerate(OF_ROWS):
        for kind, x in rows.items():
            yield f"of rows {number}, {kind}", function, [x]
