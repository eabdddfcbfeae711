"""Says whether results are those of eager PyTorch: in type and shape exactly, and in value within rounding."""

import enum
import math
from typing import NamedTuple

import torch
from torch.utils._pytree import tree_leaves

# Relative and absolute: those of torch.testing.assert_close.
TOLERANCES = {
    torch.float16: (1e-3, 1e-5),
    torch.bfloat16: (1.6e-2, 1e-5),
    torch.float32: (1.3e-6, 1e-5),
    torch.float64: (1e-7, 1e-7),
}


# From the best to the worst.
Kind = enum.IntEnum("Kind", "SAME_BITS CLOSE WITHIN_EAGERS_ROUNDING RIGHT_WHERE_EAGER_OVERFLOWS LOST_IN_TRACING WRONG")


class Verdict(NamedTuple):
    kind: Kind
    detail: str = ""

    @property
    def is_wrong(self):
        return self.kind == Kind.WRONG


def list_tensors(tree):
    return [x for x in tree_leaves(tree) if isinstance(x, torch.Tensor)]


def prepare_gradients(results, tensors):
    """A function that gives them, for cotangents that vary and are the same in every type."""
    sources, ends = ([x for x in list_tensors(tree) if x.requires_grad] for tree in (tensors, results))
    seeds = [((torch.arange(y.numel()) * 5 % 13 - 5.5) / 4).view(y.shape).to(y.dtype) for y in ends]
    return lambda: torch.autograd.grad(ends, sources, seeds, allow_unused=True) if sources and ends else ()


def run_with_gradients(function, *tensors):
    leaves = [x.detach().requires_grad_(x.requires_grad) for x in tensors]
    results = function(*leaves)
    return results, prepare_gradients(results, leaves)()


def find_close(found, expected):
    rtol, atol = TOLERANCES.get(expected.dtype, (0, 0))
    if not rtol and not expected.is_complex():
        return found == expected
    wide = torch.promote_types(expected.dtype, torch.float32)
    return torch.isclose(found.to(wide), expected.to(wide), rtol or 1e-5, atol or 1e-5, equal_nan=True)


def spread(x):
    """The same values with gaps between them, which takes PyTorch's kernels off their vector paths."""
    return torch.stack([x.detach()] * 2, -1)[..., 0].requires_grad_(x.requires_grad)


def widen(x):
    return x.detach().double().requires_grad_(x.requires_grad) if x.is_floating_point() else x


def attempt(function, tensors, fallback):
    try:
        return [x.detach() for x in list_tensors(function(*tensors))]
    except RuntimeError:
        return fallback


def find_same(found, expected):
    if not expected.is_floating_point():
        return found == expected
    return (found.isnan() & expected.isnan()) | ((found == expected) & (found.signbit() == expected.signbit()))


def judge(found, eager, tensors, is_pointwise=False, is_exact=False):
    """`eager` is a function of the tensors.

    An element that is not close to eager's is still within rounding if it is close to what eager gives on another
    layout, or is no farther from the result in float64 than twice eager's own error: that of the same element for a
    pointwise op, and otherwise the worst. An exact op must give the bits of one of the layouts.
    """
    found, expected = list_tensors(found), list_tensors(eager(*tensors))
    types = [[(x.dtype, tuple(x.shape)) for x in results] for results in (found, expected)]
    if types[0] != types[1]:
        return Verdict(Kind.WRONG, f"{types[0]}, where eager gives {types[1]}")
    found, expected = ([x.detach().to_dense() for x in results] for results in (found, expected))
    find_right = find_same if is_exact else find_close
    if all(find_right(a, b).all() for a, b in zip(found, expected, strict=True)):
        return Verdict(Kind.SAME_BITS if is_exact else Kind.CLOSE)
    others, truths = (attempt(eager, list(map(change, tensors)), expected) for change in (spread, widen))
    verdict = Verdict(Kind.WITHIN_EAGERS_ROUNDING)
    for number, (a, b, other, truth) in enumerate(zip(found, expected, others, truths, strict=True)):
        is_right = find_right(a, b) | find_right(a, other)
        if a.is_floating_point() and not is_exact:
            own, theirs = ((x.double() - truth).abs().nan_to_num(math.nan, math.nan) for x in (a, b))
            is_true = find_close(a, truth.to(a.dtype))
            if (~is_right & is_true & ~b.isfinite()).any():
                verdict = Verdict(Kind.RIGHT_WHERE_EAGER_OVERFLOWS, f"{a[~is_right][0]}, not {b[~is_right][0]}")
            is_right |= is_true | (own <= 2 * (theirs if is_pointwise or not a.numel() else theirs.nan_to_num().max()))
        if not is_right.all():
            at = tuple((~is_right).nonzero()[0].tolist())
            operands = [x.expand(a.shape)[at].item() for x in tensors if x.shape == a.shape or not x.ndim]
            return Verdict(Kind.WRONG, f"result {number} at {at} is {a[at]}, where eager gives {b[at]}, for {operands}")
    return verdict
