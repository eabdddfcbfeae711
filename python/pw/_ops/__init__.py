"""The functions that record pw's ops. All of them are public."""

# fmt: off
# ruff: noqa: I001
from pw._ops.layout import (
    broadcast_to, concat, expand_dims, eye, full_like, index, iota, ones, ones_like, rand, randn, randperm, reshape,
    split, squeeze, stack, swapaxes, transpose, tril, triu, zeros, zeros_like,
)
from pw._ops import pointwise
from pw._ops.arithmetic import cast, clamp, clip, floor_divide, maximum, minimum, pow, select, where
from pw._ops.pointwise import *  # noqa: F403
from pw._ops.reductions import all, any, matmul, mean, reduce_max, reduce_min, std, sum, var

__all__ = [
    "all", "any", "broadcast_to", "cast", "clamp", "clip", "concat", "expand_dims", "eye", "floor_divide",
    "full_like", "index", "iota", "matmul", "maximum", "mean", "minimum", "ones", "ones_like", "pow", "rand", "randn",
    "randperm", "reduce_max", "reduce_min", "reshape", "select", "split", "squeeze", "stack", "std", "sum",
    "swapaxes", "transpose", "tril", "triu", "var", "where", "zeros", "zeros_like",
]
__all__ += pointwise.__all__
