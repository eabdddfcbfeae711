"""The names and the sizes with which a function is exported to C."""

from __future__ import annotations

import inspect
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import Any

from pw._arrays import type_of
from pw._tracing.calling import Trace
from pw._tracing.sizes import LEAST_SIZE
from pw._tracing.trace import Options
from pw._tree import Structure, flatten

Axes = Mapping[str, int | Iterable[int]]


def _name_leaves(structure: Structure, name: str) -> Iterator[str]:
    """Such as `params_w` for `params["w"]`."""
    if structure.kind is None:
        yield name
    keys = structure.keys or getattr(structure.kind, "_fields", tuple(range(len(structure.children))))
    for key, child in zip(keys, structure.children, strict=True):
        yield from _name_leaves(child, f"{name}_{key}" if name else f"result{key}" if type(key) is int else str(key))


def name_arguments(
    function: Callable[..., Any], options: Options, args: Sequence[Any], kwargs: dict[str, Any]
) -> list[str]:
    declared = list(inspect.signature(function).parameters.values())
    names = [p.name for p in declared if p.kind < p.VAR_POSITIONAL]
    rest = next((p.name for p in declared if p.kind == p.VAR_POSITIONAL), "args")
    names += (f"{rest}_{i}" for i in range(len(args) - len(names)))
    given = [(names[i], x) for i, x in enumerate(args) if i not in options.static_argnums]
    given += ((name, x) for name, x in kwargs.items() if name not in options.static_argnames)
    return [leaf for name, x in given for leaf in _name_leaves(flatten(x)[1], name)]


def choose_shapes(trace: Trace, examples: Sequence[Any], names: Sequence[str], axes: Axes | None) -> list[list[int]]:
    """With -1 for a size that the caller gives. Without `axes`, that is each size that the trace leaves open."""
    if unknown := sorted((axes or {}).keys() - set(names)):
        raise ValueError(f"there is no argument {unknown[0]!r} to make dynamic; there are {', '.join(names)}")
    shapes, variable, fixed = [list(type_of(x).shape) for x in examples], -1, trace.sizes.forced | trace.sizes.compared
    for name, shape in zip(names, shapes, strict=True):
        given = (axes or {}).get(name, ())
        chosen = [given] if isinstance(given, int) else list(given)
        if not all(-len(shape) <= axis < len(shape) for axis in chosen):
            raise ValueError(f"{name} has {len(shape)} axes, so {given} cannot be dynamic")
        for axis, size in enumerate(shape):
            variable += size >= LEAST_SIZE
            is_open = size >= LEAST_SIZE and variable not in fixed
            is_chosen = axis in chosen or axis - len(shape) in chosen
            if is_chosen and size < LEAST_SIZE:
                raise ValueError(
                    f"axis {axis} of {name} is dynamic, so its example needs a size of {LEAST_SIZE} or more"
                )
            if is_chosen and not is_open:
                raise ValueError(
                    f"axis {axis} of {name} cannot be dynamic: Python compares its size, or needs its value"
                )
            if is_chosen or (axes is None and is_open):
                shape[axis] = -1
    return shapes


def name_results(trace: Trace, given: Sequence[str] | None, arguments: Sequence[str]) -> list[str]:
    """An argument that is written and not returned is a further result."""
    found = list(_name_leaves(trace.structure, ""))
    found += [f"new_{arguments[own.position]}" for own in trace.written if own.result >= len(trace.sources)]
    names = found if given is None else [given] if isinstance(given, str) else list(given)
    if len(names) != len(found):
        raise ValueError(f"the function has {len(found)} results, but {len(names)} names are given")
    return names
