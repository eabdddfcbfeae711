"""A program as a primitive of JAX's, which XLA calls through its foreign function interface."""

from __future__ import annotations

import functools
import zlib
from collections.abc import Callable, Sequence
from typing import Any

import jax
import numpy as np
from jax.extend.core import Primitive, primitives
from jax.interpreters import ad, batching, mlir

from pw._arrays import Program
from pw._core import xla_cuda_handler, xla_handler
from pw._transforms import programs
from pw._types import NAMES, Shape, is_float, to_element
from pw.jax import _placement

TARGET = "pw_call"
# JAX keeps a handler until its platform's plugin loads, so CUDA's does no harm where there is none.
for platform, handler in (("cpu", xla_handler), ("CUDA", xla_cuda_handler)):
    jax.ffi.register_ffi_target(TARGET, {"instantiate": handler, "execute": handler}, platform=platform)

call = Primitive(TARGET)
call.multiple_results = True


def _bind(program: Program, arrays: Sequence[Any], shapes: Sequence[Shape], tangents_of: Any = None) -> list[Any]:
    """`tangents_of` is the program and the positions of which this one is the forward derivative."""
    return list(call.bind(*_placement.unify(arrays), program=program, shapes=tuple(shapes), tangents_of=tangents_of))


def _describe_results(*arrays: Any, program: Program, shapes: Sequence[Shape], tangents_of: Any) -> list[Any]:
    pairs = zip(shapes, program.signature[1], strict=True)
    return [_placement.describe_result(arrays, shape, jax.numpy.dtype(NAMES[type.element])) for shape, type in pairs]


def _to_operand(x: Any, element: str) -> Any:
    """Where JAX would cut a 64-bit number or array of NumPy's to 32 bits, each element becomes a pair of words."""
    if isinstance(x, jax.Array):
        return x
    # A copy, since JAX may keep the memory.
    array = np.array(x, NAMES[element], order="C")
    return jax.numpy.asarray(array if _narrow(element) == element else array[..., None].view(np.uint32))


def _narrow(element: str) -> str:
    return to_element(jax.dtypes.canonicalize_dtype(NAMES[element]))


@programs.remembered
def _compile(program: Program, shapes: tuple[Shape, ...]) -> Any:
    return jax.jit(functools.partial(call.bind, program=program, shapes=shapes, tangents_of=None))


def _run(*arrays: Any, program: Program, shapes: tuple[Shape, ...], tangents_of: Any) -> list[Any]:
    operands = list(map(jax.numpy.asarray, arrays))
    if any(map(_placement.is_sharded, operands)):
        with jax.disable_jit(False):
            return list(_compile(program, shapes)(*operands))
    readable = [
        np.asarray(x).view(NAMES[type.element])[..., 0] if x.ndim > len(type.shape) else x
        for x, type in zip(operands, program.signature[0], strict=True)
    ]
    if (results := program.executable.run(*readable)) is None:
        raise TypeError("pw cannot read one of JAX's arrays through DLPack; it may have been deleted")
    return _placement.place_like(results, operands) if any(map(_placement.needs_placement, operands)) else list(results)


def _lower(context: Any, *operands: Any, program: Program, **settings: Any) -> Any:
    """The call carries the program's text, so that XLA's own program is whole in another process too."""
    text, flags = program.text.encode(), {"fast_math": program.fast_math, "find_nan": program.find_nan}
    attributes = {"text": zlib.compress(text), "length": np.int64(len(text))} | {
        k: np.bool_(x) for k, x in flags.items()
    }
    return jax.ffi.ffi_lowering(TARGET)(context, *operands, **attributes)


def _list_floats(program: Program) -> list[int]:
    return [i for i, type in enumerate(program.signature[1]) if is_float(type.element)]


def _push_forward(
    primals: Sequence[Any], tangents: Sequence[Any], *, program: Program, shapes: Sequence[Shape], tangents_of: Any
) -> tuple[list[Any], list[Any]]:
    results, floats = _bind(program, primals, shapes, tangents_of=tangents_of), _list_floats(program)
    wrt = tuple(i for i, t in enumerate(tangents) if type(t) is not ad.Zero and t.dtype != jax.dtypes.float0)
    found = {}
    if wrt and floats:
        operands, own = [*primals, *(tangents[i] for i in wrt)], [shapes[i] for i in floats]
        pushed = _bind(programs.push_forward(program, wrt), operands, own, tangents_of=(program, wrt))
        found = dict(zip(floats, pushed, strict=True))
    return results, [found.get(i, ad.Zero(jax.typeof(y).to_tangent_aval())) for i, y in enumerate(results)]


def _transpose(
    cotangents: Sequence[Any], *arrays: Any, program: Program, shapes: Sequence[Shape], tangents_of: Any
) -> list[Any]:
    """The transpose of a linear function is its reverse derivative, at any point."""
    linear = wrt = tuple(i for i, x in enumerate(arrays) if ad.is_undefined_primal(x))
    given = used = tuple(i for i in _list_floats(program) if type(cotangents[i]) is not ad.Zero)
    if not used:
        return [None] * len(arrays)
    point = arrays
    if tangents_of and linear == tuple(range(len(arrays) - len(tangents_of[1]), len(arrays))):
        # This way round also passes a `custom_vjp`, which has no forward derivative.
        (program, wrt), point = tangents_of, arrays[: linear[0]]
        used = tuple(_list_floats(program)[i] for i in used)
    point = tuple(jax.numpy.zeros(x.aval.shape, x.aval.dtype) if ad.is_undefined_primal(x) else x for x in point)
    operands = [*point, *(cotangents[i] for i in given)]
    gradients = _bind(programs.pull_back(program, used, wrt), operands, [arrays[i].aval.shape for i in linear])
    found = dict(zip(linear, gradients, strict=True))
    return [found.get(i) for i in range(len(arrays))]


def _batch(
    arrays: Sequence[Any], axes: Sequence[int | None], *, program: Program, shapes: Sequence[Shape], tangents_of: Any
) -> tuple[list[Any], list[int]]:
    mapped = tuple(i for i, axis in enumerate(axes) if axis is not None)
    moved = [x if axis is None else jax.numpy.moveaxis(x, axis, 0) for x, axis in zip(arrays, axes, strict=True)]
    size = moved[mapped[0]].shape[0]
    results = _bind(programs.batch(program, mapped), moved, [(size, *shape) for shape in shapes])
    return [_placement.divide_like(y, [moved[mapped[0]]], 1) for y in results], [0] * len(shapes)


call.def_abstract_eval(_describe_results)
call.def_impl(_run)
mlir.register_lowering(call, _lower, platform="cpu")
mlir.register_lowering(call, _lower, platform="cuda")
ad.primitive_jvps[call] = _push_forward
ad.primitive_transposes[call] = _transpose
batching.primitive_batchers[call] = _batch


def make_weak(x: Any) -> Any:
    if x.dtype == bool:
        return x
    return primitives.convert_element_type_p.bind(x, new_dtype=x.dtype, weak_type=True, sharding=None)


def apply(program: Program, arrays: Sequence[Any], find_shapes: Callable[[], Sequence[Shape]]) -> list[Any]:
    """Unless its `x64` is on, JAX has no 64-bit types, so results come out as 32-bit ones."""
    arguments, results = program.signature
    operands = [_to_operand(x, type.element) for x, type in zip(arrays, arguments, strict=True)]
    elements = tuple(type.element for type in arguments), tuple(_narrow(type.element) for type in results)
    found = _bind(programs.with_elements(program, *elements), operands, find_shapes())
    return [_placement.divide_like(y, operands) for y in found]
