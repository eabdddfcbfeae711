"""PyTorch's tensors, and compiled programs as nodes of its autograd."""

from __future__ import annotations

import ctypes
import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch.autograd import forward_ad

from pw._arrays import Program, is_array, type_of
from pw._core import Framework
from pw._transforms import programs
from pw._types import Shape, is_float
from pw.torch import _operator

# Each call asks these, so they are looked up once.
_count_modes, _is_tracing = torch._C._len_torch_dispatch_stack, torch._C._is_tracing
_is_under_func, _allocate_on_cpu = torch._C._are_functorch_transforms_active, torch._C._dynamo.guards._empty_strided_cpu
_allocate_on_cuda = torch._C._dynamo.guards._empty_strided_cuda


def _find_team() -> tuple[int, int]:
    """pw runs on PyTorch's own OpenMP threads, so that the two never fight for the cores."""
    # As the loader does, look first among what is preloaded, and then in the libraries that PyTorch needs.
    for library in ctypes.CDLL(None), ctypes.CDLL(torch._C.__file__):
        functions = [getattr(library, name, None) for name in ("GOMP_parallel", "omp_get_thread_num")]
        fork, number = (ctypes.cast(f or 0, ctypes.c_void_p).value for f in functions)
        if fork and number:
            return fork, number
    return 0, 0


def _declines(x: Any) -> bool:
    """Whether autograd must follow the tensor, or its memory does not hold its values."""
    declined: bool = (x.requires_grad and torch.is_grad_enabled()) or x.is_neg()
    return declined


def _is_watched() -> bool:
    """Whether PyTorch is tracing or transforming, and would take pw's results for constants."""
    return bool(_count_modes() or _is_tracing() or _is_under_func() or forward_ad._current_level >= 0)


def _find_allocator(device: int) -> Any:
    """The allocators of PyTorch's compiler skip its dispatcher. That for CUDA serves only the current device."""
    if device < 0:
        return _allocate_on_cpu
    if device == torch._C._cuda_getDevice():
        return _allocate_on_cuda
    return lambda shape, strides, dtype: torch.empty(shape, dtype=dtype, device=torch.device("cuda", device))


@functools.cache
def _make_framework(declines: Callable[[Any], bool]) -> Framework:
    return Framework(
        declines=declines,
        is_watched=_is_watched,
        get_threads=torch.get_num_threads,
        find_allocator=_find_allocator,
        types=tuple(_operator.DTYPES.values()),
        exchange=torch.Tensor.__dlpack_c_exchange_api__,
        team=_find_team(),
    )


def _holds_its_values(kind: Any) -> bool:
    return kind.__torch_dispatch__ is torch.Tensor.__torch_dispatch__


def _is_plain(kind: Any) -> bool:
    """Any other class is told of each operator on its tensors, and may choose the class of the results."""
    is_silent = kind is torch.Tensor or kind.__torch_function__ is torch._C._disabled_torch_function_impl
    return is_silent and _holds_its_values(kind)


def find_framework(kind: Any) -> Framework | None:
    if not _holds_its_values(kind):
        return None
    return _make_framework(_declines if _is_plain(kind) else torch.is_tensor)


def is_followed(x: Any) -> bool:
    return bool(x.requires_grad or not _is_plain(type(x)) or _is_watched())


class _Pair(NamedTuple):
    """The split pair. The forward does not copy a kept value that is an argument or a result."""

    forward: Program
    backward: Program
    results: int
    # Where each kept value is, among the arguments and then the forward's results.
    kept: list[int]
    # The float results that have no gradient to give.
    constant: list[int]


@programs.remembered
def _split(program: Program, wrt: tuple[int, ...]) -> _Pair:
    (forward, backward), (arguments, results) = programs.split(program, wrt), map(len, program.signature)
    sources = forward.executable.result_sources()
    computed = tuple(i for i, source in enumerate(sources) if i < results or source == arguments + i)
    kept = [
        source if source < arguments else arguments + computed.index(source - arguments) for source in sources[results:]
    ]
    constant = _operator.list_constant(program, [i in wrt for i in range(arguments)])
    floats = [i for i in constant if is_float(program.signature[1][i].element)]
    return _Pair(programs.keep_results(forward, computed), backward, results, kept, floats)


class _Node(torch.autograd.Function):  # type: ignore[misc]
    @staticmethod
    def forward(context: Any, program: Program, *arguments: Any) -> tuple[Any, ...]:
        wrt = tuple(position for position, needed in enumerate(context.needs_input_grad[1:]) if needed)
        pair = _split(program, wrt)
        results = tuple(pair.forward(arguments))
        # The arguments too, for a second derivative.
        values = [*arguments, *(x if len(arguments) + i in pair.kept else None for i, x in enumerate(results))]
        context.save_for_backward(*(x if torch.is_tensor(x) else None for x in values))
        context.numbers = [None if torch.is_tensor(x) else x for x in values]
        context.program, context.wrt, context.pair = program, wrt, pair
        context.floats = sum(x.is_floating_point() for x in results[: pair.results])
        # The backward takes a cotangent for these too, and never reads it.
        context.fillers = {i: results[i].new_zeros(()).expand(results[i].shape) for i in pair.constant}
        if pair.constant:
            context.mark_non_differentiable(*(results[i] for i in pair.constant))
        # A cotangent of 0 would turn an unused result's infinite slope into NaN.
        context.set_materialize_grads(False)
        return results[: pair.results]

    @staticmethod
    def backward(context: Any, *seeds: Any) -> tuple[Any, ...]:
        program, wrt, pair, count = context.program, context.wrt, context.pair, len(context.needs_input_grad) - 1
        values = [number if x is None else x for x, number in zip(context.saved_tensors, context.numbers, strict=True)]
        used = tuple(position for position, seed in enumerate(seeds) if seed is not None)
        if not used:
            return (None,) * (1 + count)
        find_shapes = lambda: [values[position].shape for position in wrt]
        if len(used) + len(pair.constant) == context.floats and not torch.is_grad_enabled():
            cotangents = [context.fillers.get(i, seeds[i]) for i in sorted((*used, *pair.constant))]
            gradients = pair.backward([*(values[place] for place in pair.kept), *cotangents], find_shapes)
        else:
            # The kept values have no history and serve all results, so this starts again from the arguments.
            gradients = programs.pull_back(program, used, wrt)(
                [*values[:count], *(seeds[i] for i in used)], find_shapes
            )
        found, reached = dict(zip(wrt, gradients, strict=True)), _operator.find_reached(program, used)
        return (None, *(found.get(position) if position in reached else None for position in range(count)))


def _to_tensor(x: Any) -> Any:
    """A copy of an array, since it may be kept for the backward."""
    if torch.is_tensor(x):
        return x
    if is_array(x):
        return torch.from_dlpack(x.copy() if x.ndim else x[None].copy()).reshape(x.shape)
    return torch.scalar_tensor(x, dtype=_operator.DTYPES[type_of(x).element], device="cpu")


def apply(program: Program, arrays: Sequence[Any], find_shapes: Callable[[], Sequence[Shape]]) -> Sequence[Any]:
    """Runs a program on tensors that DLPack could not take as they were."""
    if _is_watched() or any(torch.is_tensor(x) and (not _is_plain(type(x)) or _operator.is_batched(x)) for x in arrays):
        return _operator.call(program, list(map(_to_tensor, arrays)), find_shapes())
    arguments = [_operator.resolve(_to_tensor(x)) if is_array(x) else x for x in arrays]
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
