"""Spoils the arguments of ATen calls. What eager PyTorch then refuses, the backend must not answer."""

import torch
from replay import Call, is_tensor

OTHER_TYPES = (torch.float32, torch.float64, torch.bfloat16, torch.int32, torch.int64, torch.bool)


def spoil(x):
    if is_tensor(x):
        yield from (x.to(dtype) for dtype in OTHER_TYPES if dtype != x.dtype)
        yield from (x[None], x[..., None])
        for axis in sorted({0, x.ndim - 1}) if x.ndim and x.numel() else ():
            yield from (x.select(axis, 0), x.narrow(axis, 0, 1), x.narrow(axis, 0, 0), torch.cat([x, x], axis))
    elif type(x) is bool:
        yield not x
    elif type(x) in (int, float):
        yield from map(type(x), (0, -1, x + 1, 9, -9))
        yield True


def list_spoilt_calls(call):
    """Each has one argument changed."""
    for position, leaf in enumerate(call.leaves):
        for spoilt in spoil(leaf):
            leaves = [*call.leaves[:position], spoilt, *call.leaves[position + 1 :]]
            yield Call(call.function, *call.structure.unflatten(leaves))


def find_error(function, *arguments):
    try:
        function(*arguments)
    except Exception as error:
        return error
    return None


def list_lost_errors(replayer, call):
    for spoilt in list_spoilt_calls(call):
        if error := find_error(spoilt, *spoilt.tensors):
            replayer.counts["spoilt calls that eager PyTorch refuses"] += 1
            program = replayer.compile(spoilt, spoilt.tensors)
            if program and not find_error(program, list(spoilt.tensors)):
                yield spoilt, error
