"""Where JAX's arrays lie: on which devices, and how they are divided among the axes of a mesh."""

from __future__ import annotations

import functools
from collections.abc import Sequence
from typing import Any

import jax
import numpy as np
from jax.sharding import PartitionSpec, SingleDeviceSharding

from pw._types import Shape


def is_sharded(x: Any) -> bool:
    return not isinstance(x.sharding, SingleDeviceSharding)


@functools.cache
def _is_one_of_several_cpus(device: Any) -> bool:
    return bool(device.platform == "cpu" and jax.device_count("cpu") > 1)


def needs_placement(x: Any) -> bool:
    """Whether DLPack cannot say where the array lies. It has one CPU, and no sharding."""
    return is_sharded(x) or _is_one_of_several_cpus(x.device)


def place_like(results: Sequence[Any], operands: Sequence[Any]) -> list[Any]:
    """As in JAX, results are committed to a device only if an operand is. Each operand lies on one device."""
    devices = {x.device for x in operands if x.committed}
    if len(devices) > 1:
        raise ValueError(f"the arrays are committed to different devices, {devices}; move them with jax.device_put")
    device = next(iter(devices), None)
    return [jax.device_put(np.asarray(y), device) if y.device.platform == "cpu" else y for y in results]


def unify(operands: Sequence[Any]) -> list[Any]:
    """Gives all operands one type on the mesh, by steps that JAX can transpose.

    Under `shard_map` each becomes as varying as any, so that the gradient of a shared one is summed over the shards.
    Along the mesh's explicit axes each is replicated, since a program needs whole arrays.
    """
    types = list(map(jax.typeof, operands))
    if any(type.manual_axis_type.unreduced for type in types):
        raise TypeError("a function of pw's cannot take an unreduced array; sum it with jax.lax.psum first")
    varying, unified = frozenset().union(*(type.manual_axis_type.varying for type in types)), []
    for x, type in zip(operands, types, strict=True):
        if missing := varying - type.manual_axis_type.varying:
            x = jax.lax.pcast(x, tuple(sorted(missing, key=str)), to="varying")
        unified.append(jax.sharding.reshard(x, type.sharding.update(spec=PartitionSpec())) if is_divided(type) else x)
    return unified


def is_divided(type: Any) -> bool:
    """Whether the type says so, as it does along explicit axes."""
    return bool(type.sharding.spec != PartitionSpec(*[None] * type.ndim))


def describe_result(operands: Sequence[Any], shape: Shape, dtype: Any) -> Any:
    """`operands` are the types of what `unify` gave."""
    like = next((type for type in operands if not type.sharding.mesh.empty), operands[0])
    return like.update(shape=shape, dtype=dtype, weak_type=False, sharding=like.sharding.update(spec=PartitionSpec()))


def divide_like(result: Any, operands: Sequence[Any], axes: int | None = None) -> Any:
    """Shards the result like the first sharded operand of its shape. With `axes`, only that many first axes count."""
    for type in map(jax.typeof, operands):
        if is_divided(type) and type.shape[:axes] == result.shape[:axes]:
            return jax.sharding.reshard(
                result, type.sharding.update(spec=PartitionSpec(*tuple(type.sharding.spec)[:axes]))
            )
    return result
