"""The functions that record pw's ops. All of them are public."""

# fmt: off
# ruff: noqa: I001, RUF022
from pw._ops.layout import (
    broadcast_to, concat, expand_dims, eye, full_like, index, iota, ones, ones_like, rand, randn, randperm, reshape,
    split, squeeze, stack, swapaxes, transpose, tril, triu, zeros, zeros_like,
)
from pw._ops.pointwise import (
    abs, acos, acosh, add, addcdiv, addcmul, asin, asinh, atan, atan2, atanh, axpy, bitwise_and, bitwise_not,
    bitwise_or, bitwise_xor, cast, ceil, clamp, clip, cos, cosh, div, eq, erf, erfc, exp, exp2, expm1, floor,
    floor_divide, fmod, frac, ge, gt, hypot, isfinite, isnan, le, lerp, log, log10, log1p, log2, lt, max, maximum,
    min, minimum, mul, ne, neg, pow, reciprocal, remainder, round, roundeven, rsqrt, select, sigmoid, sign, sin,
    sinh, softplus, sqr, sqrt, stop_gradient, sub, tan, tanh, trunc, where,
)
from pw._ops.reductions import all, any, matmul, mean, reduce_max, reduce_min, std, sum, var

__all__ = [
    "abs", "acos", "acosh", "add", "addcdiv", "addcmul", "all", "any", "asin", "asinh", "atan", "atan2", "atanh",
    "axpy", "bitwise_and", "bitwise_not", "bitwise_or", "bitwise_xor", "broadcast_to", "cast", "ceil", "clamp",
    "clip", "concat", "cos", "cosh", "div", "eq", "erf", "erfc", "exp", "exp2", "expand_dims", "expm1", "eye",
    "floor", "floor_divide", "fmod", "frac", "full_like", "ge", "gt", "hypot", "index", "iota", "isfinite", "isnan",
    "le", "lerp", "log", "log10", "log1p", "log2", "lt", "matmul", "max", "maximum", "mean", "min", "minimum", "mul",
    "ne", "neg", "ones", "ones_like", "pow", "rand", "randn", "randperm", "reciprocal", "reduce_max", "reduce_min",
    "remainder", "reshape", "round", "roundeven", "rsqrt", "select", "sigmoid", "sign", "sin", "sinh", "softplus",
    "split", "sqr", "sqrt", "squeeze", "stack", "std", "stop_gradient", "sub", "sum", "swapaxes", "tan", "tanh",
    "transpose", "tril", "triu", "trunc", "var", "where", "zeros", "zeros_like",
]
