"""`torch.ops.pw.call`: a program as an operator, which PyTorch's compiler, export and `torch.func` can follow.

The operator carries the program's text and its results' sizes, so a stored graph needs nothing but this package.
"""

from __future__ import annotations

import itertools
from collections.abc import Sequence
from typing import Any

import torch
from torch.autograd import forward_ad

from pw._arrays import Program
from pw._transforms import programs
from pw._types import NAMES, Shape, is_float

DTYPES = {element: getattr(torch, name) for element, name in NAMES.items()}

torch.library.define(
    "pw::call", "(str program, bool fast_math, Tensor[] operands, SymInt[] sizes, *, bool find_nan=False) -> Tensor[]"
)


def resolve(x: Any) -> Any:
    """A tensor whose memory holds its values."""
    return x.clone() if x._is_zerotensor() else x.resolve_neg()


def _run(
    text: str, fast_math: bool, operands: Sequence[Any], sizes: Sequence[int], find_nan: bool = False
) -> list[Any]:
    results = Program.parse(text, fast_math, find_nan).executable.run(*map(resolve, operands))
    if results is None:
        raise TypeError("pw cannot read one of the tensors through DLPack")
    return list(results)


def _make_results(
    text: str, fast_math: bool, operands: Sequence[Any], sizes: Sequence[Any], find_nan: bool = False
) -> list[Any]:
    rest, like = iter(sizes), next((x for x in operands if x.device.type != "cpu"), operands[0])
    return [
        like.new_empty(list(itertools.islice(rest, len(type.shape))), dtype=DTYPES[type.element])
        for type in Program.parse(text, fast_math, find_nan).signature[1]
    ]


@programs.remembered
def list_sources(program: Program) -> list[frozenset[int]]:
    """For each result, the arguments that its gradient may reach. Autograd gives the others None, and not 0, which an
    optimizer would take for a step."""
    arguments, results = program.signature
    if "pw.custom_" in program.text:
        # A custom rule may give a gradient to an argument that the function does not read.
        return [frozenset(range(len(arguments) * is_float(type.element))) for type in results]
    *ops, (_, returned, *_) = program.executable.list_ops()
    sources: list[frozenset[int]] = []
    for position, (name, operands, element, _, attributes) in enumerate(ops):
        is_control = any(key in attributes for key in ("callee", "if_true"))
        passes = name != "stop_gradient" and (is_float(element) or is_control)
        own = [position] * (name == "argument")
        sources.append(frozenset(own).union(*(sources[i] for i in operands)) if passes else frozenset())
    return [sources[i] for i in returned]


@programs.remembered
def find_reached(program: Program, used: tuple[int, ...]) -> frozenset[int]:
    """The arguments that get a gradient from any of these results."""
    return frozenset().union(*(list_sources(program)[i] for i in used))


def list_constant(program: Program, needs: Sequence[bool]) -> list[int]:
    """The results that depend on no argument that needs a gradient."""
    return [i for i, sources in enumerate(list_sources(program)) if not any(needs[k] for k in sources)]


def _find_gradients(
    program: Program, operands: Sequence[Any], needs: Sequence[bool], seeds: Sequence[Any]
) -> list[Any]:
    """From the operands, so that the gradients have derivatives too."""
    types = program.signature[1]
    used = tuple(i for i, seed in enumerate(seeds) if seed is not None and is_float(types[i].element))
    wrt, found = tuple(i for i in sorted(find_reached(program, used)) if needs[i]), {}
    if wrt:
        derived, given = programs.pull_back(program, used, wrt), [*operands, *(seeds[i] for i in used)]
        found = dict(zip(wrt, call(derived, given, [operands[i].shape for i in wrt]), strict=True))
    return [found.get(i) for i in range(len(operands))]


def _keep(ctx: Any, inputs: Sequence[Any], keyword_only_inputs: dict[str, Any], output: Any) -> None:
    text, fast_math, operands, _ = inputs
    ctx.program = Program.parse(text, fast_math, keyword_only_inputs["find_nan"])
    ctx.save_for_backward(*operands)
    ctx.mark_non_differentiable(*(output[i] for i in list_constant(ctx.program, [x.requires_grad for x in operands])))
    # A cotangent of 0 would turn an unused result's infinite slope into NaN.
    ctx.set_materialize_grads(False)


def _pull_back(context: Any, seeds: Sequence[Any]) -> tuple[Any, ...]:
    gradients = _find_gradients(context.program, context.saved_tensors, context.needs_input_grad[2], seeds)
    return None, None, gradients, None if context.needs_input_grad[3] is False else []


torch.library.impl("pw::call", ("cpu", "cuda"), _run)
torch.library.register_fake("pw::call", _make_results)
torch.library.register_autograd("pw::call", _pull_back, setup_context=_keep)


def _call_operator(program: Program, operands: Sequence[Any], shapes: Sequence[Shape]) -> tuple[Any, ...]:
    sizes = [size for shape in shapes for size in shape]
    options = {"find_nan": True} if program.find_nan else {}
    return tuple(torch.ops.pw.call(program.text, program.fast_math, list(operands), sizes, **options))


class _Transformable(torch.autograd.Function):  # type: ignore[misc]
    """An operator's own rules cannot serve `torch.func` or forward mode."""

    @staticmethod
    def forward(program: Program, find_shapes: Any, *operands: Any) -> tuple[Any, ...]:
        return _call_operator(program, operands, find_shapes())

    @staticmethod
    def setup_context(context: Any, inputs: Sequence[Any], results: Any) -> None:
        context.program, context.find_shapes, *operands = inputs
        context.save_for_backward(*operands)
        context.save_for_forward(*operands)
        context.set_materialize_grads(False)

    @staticmethod
    def backward(context: Any, *seeds: Any) -> tuple[Any, ...]:
        return None, None, *_find_gradients(context.program, context.saved_tensors, context.needs_input_grad[2:], seeds)

    @staticmethod
    def jvp(context: Any, _: None, __: None, *seeds: Any) -> tuple[Any, ...]:
        program, shapes = context.program, context.find_shapes()
        wrt = tuple(i for i, seed in enumerate(seeds) if seed is not None and seed.is_floating_point())
        floats = [i for i, type in enumerate(program.signature[1]) if is_float(type.element)]
        found = {}
        if wrt and floats:
            operands = [*context.saved_tensors, *(seeds[i] for i in wrt)]
            tangents = call(programs.push_forward(program, wrt), operands, [shapes[i] for i in floats])
            found = dict(zip(floats, tangents, strict=True))
        return tuple(found.get(i) for i in range(len(shapes)))

    @staticmethod
    def vmap(info: Any, axes: Sequence[Any], program: Program, find_shapes: Any, *operands: Any) -> tuple[Any, int]:
        mapped = tuple(i for i, axis in enumerate(axes[2:]) if axis is not None)
        moved = [x if axis is None else x.movedim(axis, 0) for x, axis in zip(operands, axes[2:], strict=True)]
        return call(programs.batch(program, mapped), moved, [(info.batch_size, *shape) for shape in find_shapes()]), 0


def is_transforming() -> bool:
    return bool(torch._C._are_functorch_transforms_active() or forward_ad._current_level >= 0)


def is_batched(x: Any) -> bool:
    """By the older `vmap` that serves `is_grads_batched` and `vectorize`, which takes no rule from an operator."""
    return torch.is_tensor(x) and bool(torch._C._functorch.is_legacy_batchedtensor(x))


def _call_batched(program: Program, operands: Sequence[Any], shapes: Sequence[Shape]) -> tuple[Any, ...]:
    """Maps the program over the innermost level that any operand has."""
    levels = torch._C._vmapmode_increment_nesting()
    torch._C._vmapmode_decrement_nesting()
    for level in reversed(range(levels)):
        # A tensor that lacks the level gets an axis of the size that is given here.
        opened = [torch._remove_batch_dim(x, level, 0, 0) for x in operands]
        if mapped := tuple(i for i, x in enumerate(opened) if len(x)):
            moved = [opened[i] if i in mapped else x for i, x in enumerate(operands)]
            results = call(programs.batch(program, mapped), moved, [(len(moved[mapped[0]]), *own) for own in shapes])
            return tuple(torch._add_batch_dim(y, 0, level) for y in results)
    raise ValueError("a function of pw's cannot take an empty batch of gradients, or one that has left its vmap")


def call(program: Program, operands: Sequence[Any], shapes: Sequence[Shape]) -> tuple[Any, ...]:
    """`shapes` are those of the results."""
    if any(map(is_batched, operands)):
        return _call_batched(program, operands, shapes)
    if not is_transforming():
        return _call_operator(program, operands, shapes)
    # In a function, since `torch.func` looks into lists for tensors.
    return tuple(_Transformable.apply(program, lambda: shapes, *operands))
