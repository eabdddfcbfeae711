"""PyTorch's tensors, and compiled programs as nodes of its autograd."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch.autograd import forward_ad

from pw import _core
from pw._arrays import Program, is_array


def _find_team() -> tuple[int, int]:
    """pw runs on PyTorch's own OpenMP threads, so that the two never fight for the cores."""
    # Lookups in a library's handle reach the libraries that it needs.
    library = ctypes.CDLL(torch._C.__file__)
    try:
        fork, number = (ctypes.cast(f, ctypes.c_void_p) for f in (library.GOMP_parallel, library.omp_get_thread_num))
    except AttributeError:
        return 0, 0
    return fork.value or 0, number.value or 0


def _declines(x: Any) -> bool:
    """Whether autograd must follow the tensor, or its memory does not hold its values."""
    if forward_ad._current_level >= 0 and forward_ad.unpack_dual(x).tangent is not None:
        raise NotImplementedError("pw does not follow PyTorch's forward mode; use pw.jvp")
    declined: bool = (x.requires_grad and torch.is_grad_enabled()) or x.is_neg()
    return declined


FRAMEWORK = _core.Framework(
    declines=_declines,
    get_threads=torch.get_num_threads,
    exchange=torch.Tensor.__dlpack_c_exchange_api__,
    team=_find_team(),
)


def find_framework(kind: Any) -> _core.Framework:
    if kind.__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        raise TypeError(f"pw takes plain tensors, not {kind.__name__}")
    return FRAMEWORK


class _Pair(NamedTuple):
    """The split pair. The forward does not copy a kept value that is an argument or a result."""

    forward: Program
    backward: Program
    results: int
    # Where each kept value is, among the arguments and then the forward's results.
    kept: list[int]


def _split(program: Program, arguments: int, wrt: tuple[int, ...]) -> _Pair:
    forward, backward = program.executable.split(wrt)
    results, sources = len(program.executable.result_sources()), forward.result_sources()
    computed = [i for i, source in enumerate(sources) if i < results or source == arguments + i]
    kept = [source if source < arguments else arguments + computed.index(source - arguments) for source in sources[results:]]
    return _Pair(Program(forward.with_results(computed)), Program(backward), results, kept)


def _derive_gradients(program: Program, results: int, wrt: tuple[int, ...]) -> Program:
    return Program(program.executable.with_vjp(wrt).with_results(range(results, results + len(wrt))))


class _Node(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, program: Program, *arguments: Any) -> tuple[Any, ...]:
        wrt = tuple(position for position, needed in enumerate(context.needs_input_grad[1:]) if needed)
        if wrt not in program.derived:
            program.derived[wrt] = _split(program, len(arguments), wrt)
        pair = program.derived[wrt]
        results = tuple(pair.forward(arguments))
        # The arguments too, for a second derivative.
        values = [*arguments, *(x if len(arguments) + i in pair.kept else None for i, x in enumerate(results))]
        context.save_for_backward(*(x if torch.is_tensor(x) else None for x in values))
        context.numbers = [None if torch.is_tensor(x) else x for x in values]
        context.program, context.wrt = program, wrt
        context.floats = [x.is_floating_point() for x in results[: pair.results]]
        return results[: pair.results]

    @staticmethod
    def backward(context: Any, *seeds: Any) -> tuple[Any, ...]:
        program, wrt, count = context.program, context.wrt, len(context.needs_input_grad) - 1
        pair = program.derived[wrt]
        values = [number if x is None else x for x, number in zip(context.saved_tensors, context.numbers, strict=True)]
        cotangents = [seed for seed, is_float in zip(seeds, context.floats, strict=True) if is_float]
        if not torch.is_grad_enabled():
            gradients = pair.backward([*(values[place] for place in pair.kept), *cotangents])
        else:
            # The kept values have no history, so this starts again from the arguments.
            if ("gradients", wrt) not in program.derived:
                program.derived["gradients", wrt] = _derive_gradients(program, pair.results, wrt)
            gradients = program.derived["gradients", wrt]([*values[:count], *cotangents])
        by_position = dict(zip(wrt, gradients, strict=True))
        return (None, *(by_position.get(position) for position in range(count)))


def _resolve(x: Any) -> Any:
    if not torch.is_tensor(x):
        # A copy, since it may be kept for the backward.
        return torch.from_dlpack(x.copy() if x.ndim else x[None].copy()).reshape(x.shape) if is_array(x) else x
    return x.clone() if x._is_zerotensor() else x.resolve_neg()


def apply(program: Program, arrays: Sequence[Any]) -> Sequence[Any]:
    """Runs a program on tensors that DLPack could not take as they were."""
    arguments = [_resolve(x) for x in arrays]
    results: Sequence[Any] | None
    if torch.is_grad_enabled() and any(torch.is_tensor(x) and x.requires_grad for x in arguments):
        results = _Node.apply(program, *arguments)
    else:
        results = program.executable(*arguments)
    if results is None:
        raise TypeError("pw cannot read one of the tensors through DLPack")
    return results
