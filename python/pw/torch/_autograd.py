"""PyTorch's tensors, and compiled programs as nodes of its autograd."""

from __future__ import annotations

import ctypes
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch.autograd import forward_ad
from torch.fx.experimental.proxy_tensor import get_proxy_mode

from pw._arrays import Program, is_array
from pw._core import Executable, Framework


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


def _get_threads() -> int:
    """Asked once for each call. A trace would take pw's results for constants."""
    if torch._C._is_tracing() or (torch._C._len_torch_dispatch_stack() and get_proxy_mode()):
        raise NotImplementedError("PyTorch cannot trace through a function of pw's")
    count: int = torch.get_num_threads()
    return count


FRAMEWORK = Framework(
    declines=_declines,
    get_threads=_get_threads,
    exchange=torch.Tensor.__dlpack_c_exchange_api__,
    team=_find_team(),
)


def find_framework(kind: Any) -> Framework:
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
    # The arguments that some result is computed from.
    read: set[int]


def _find_read(executable: Executable) -> set[int]:
    return {operand for _, operands, *_ in executable.list_ops() for operand in operands}


def _split(program: Program, arguments: int, wrt: tuple[int, ...]) -> _Pair:
    forward, backward = program.executable.split(wrt)
    results, sources = len(program.executable.result_sources()), forward.result_sources()
    computed = [i for i, source in enumerate(sources) if i < results or source == arguments + i]
    kept = [
        source if source < arguments else arguments + computed.index(source - arguments) for source in sources[results:]
    ]
    return _Pair(
        Program(forward.with_results(computed)), Program(backward), results, kept, _find_read(program.executable)
    )


def _derive_gradients(program: Program, used: tuple[int, ...], wrt: tuple[int, ...]) -> tuple[Program, set[int]]:
    """Takes the arguments, then a cotangent for each of the results `used`."""
    part = program.executable.with_results(used)
    return Program(part.with_vjp(wrt).with_results(range(len(used), len(used) + len(wrt)))), _find_read(part)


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
        context.floats = sum(x.is_floating_point() for x in results[: pair.results])
        # A cotangent of 0 would turn an unused result's infinite slope into NaN.
        context.set_materialize_grads(False)
        return results[: pair.results]

    @staticmethod
    def backward(context: Any, *seeds: Any) -> tuple[Any, ...]:
        program, wrt, count = context.program, context.wrt, len(context.needs_input_grad) - 1
        pair = program.derived[wrt]
        values = [number if x is None else x for x, number in zip(context.saved_tensors, context.numbers, strict=True)]
        used = tuple(position for position, seed in enumerate(seeds) if seed is not None)
        cotangents, read = [seeds[position] for position in used], pair.read
        if not used:
            return (None,) * (1 + count)
        if len(used) == context.floats and not torch.is_grad_enabled():
            gradients = pair.backward([*(values[place] for place in pair.kept), *cotangents])
        else:
            # The kept values have no history and serve all results, so this starts again from the arguments.
            if (used, wrt) not in program.derived:
                program.derived[used, wrt] = _derive_gradients(program, used, wrt)
            from_arguments, read = program.derived[used, wrt]
            gradients = from_arguments([*values[:count], *cotangents])
        by_position = dict(zip(wrt, gradients, strict=True))
        return (None, *(by_position.get(position) if position in read else None for position in range(count)))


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
        # The node saves its arguments, and PyTorch cannot tell whether an inference tensor changes afterwards.
        results = _Node.apply(
            program, *(x.clone() if torch.is_tensor(x) and x.is_inference() else x for x in arguments)
        )
    else:
        results = program.executable(*arguments)
    if results is None:
        raise TypeError("pw cannot read one of the tensors through DLPack")
    return results
