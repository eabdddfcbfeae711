"""A `torch.nn.Module` as an argument. Its tensors are arguments too, so one trace serves them as they change."""

from __future__ import annotations

import functools
import sys
import weakref
from collections.abc import Hashable, Iterable, Iterator
from typing import Any

from pw._arrays import is_tensor
from pw._tracing.keys import PLAIN, make_key

TABLES = ("_parameters", "_buffers", "_modules")
FORWARD_HOOKS = ("_forward_pre_hooks", "_forward_hooks")
BACKWARD_HOOKS = ("_backward_pre_hooks", "_backward_hooks")
# For each copy that `put_together` has made: the module, and what the copy held at first.
_originals: weakref.WeakKeyDictionary[Any, tuple[Any, dict[str, Any]]] = weakref.WeakKeyDictionary()


def is_module_type(kind: type) -> bool:
    return "torch.nn" in sys.modules and issubclass(kind, sys.modules["torch.nn"].Module)


def is_module(x: Any) -> bool:
    return is_module_type(type(x))


@functools.cache
def _list_bookkeeping() -> frozenset[str]:
    return frozenset(vars(sys.modules["torch.nn"].Module())) - {"training"}


def _list_own(module: Any) -> Iterator[tuple[dict[str, Any], str]]:
    """Where each of its tensors, submodules and settings is held."""
    attributes = vars(module)
    yield from ((attributes[table], name) for table in TABLES for name in attributes[table])
    yield from ((attributes, name) for name in sorted(attributes.keys() - _list_bookkeeping()))


def list_settings(module: Any) -> dict[str, Any]:
    """Those that its key does not describe in full."""
    own = ((name, table[name]) for table, name in _list_own(module))
    return {name: x for name, x in own if not (is_tensor(x) or is_module(x) or type(x) in (*PLAIN, float))}


def list_children(module: Any) -> list[Any]:
    return [table[name] for table, name in _list_own(module) if is_module(table[name])]


def list_hooks(module: Any) -> list[Any]:
    attributes = vars(module)
    return [hook for table in FORWARD_HOOKS + BACKWARD_HOOKS for hook in attributes[table].values()]


def list_global_hooks() -> list[Any]:
    return [getattr(sys.modules["torch.nn.modules.module"], f"_global{table}") for table in FORWARD_HOOKS]


def _describe_setting(value: Any) -> Hashable:
    if type(value) in (tuple, list):
        return type(value), *map(_describe_setting, value)
    return make_key(value) if type(value) in (*PLAIN, float) else id(value)


def take_apart(module: Any, tensors: list[Any]) -> Hashable:
    """Appends its tensors, and gives all else that a trace depends on. Other objects count by their identity."""
    key: list[Any] = [type(module), *map(id, list_hooks(module))]
    for table, name in _list_own(module):
        if is_tensor(value := table[name]):
            tensors.append(value)
            key.append(name)
        else:
            key.append((name, take_apart(value, tensors) if is_module(value) else _describe_setting(value)))
    return tuple(key)


def skip_tensors(module: Any, values: Iterator[Any]) -> None:
    take_apart(module, tensors := list[Any]())
    for _ in tensors:
        next(values)


def _refuse_backward_hook(module: Any, args: Any) -> None:
    raise TypeError(
        f"a {type(module).__name__} with a backward hook is called under pw.jit, where autograd would not run the "
        "hook; call it outside the compiled function, or use pw.custom_vjp"
    )


def put_together(module: Any, values: Iterator[Any]) -> Any:
    """A shallow copy with these values for its tensors."""
    twin = object.__new__(type(module))
    vars(twin).update(vars(module), **{table: dict(vars(module)[table]) for table in TABLES})
    for table, name in _list_own(twin):
        if is_tensor(table[name]):
            table[name] = next(values)
        elif is_module(table[name]):
            table[name] = put_together(table[name], values)
    if any(vars(twin)[table] for table in BACKWARD_HOOKS):
        twin._forward_pre_hooks = {-1: _refuse_backward_hook}
    _originals[twin] = module, {name: table[name] for table, name in _list_own(twin)}
    return twin


def list_assignments(values: Iterable[Any]) -> Iterator[tuple[Any, str, Any]]:
    """What the function has assigned to the copies among these values: the module, the attribute and its new value."""
    for twin in (x for x in values if is_module(x) and x in _originals):
        module, before = _originals[twin]
        own = ((name, table[name]) for table, name in _list_own(twin))
        yield from ((module, name, x) for name, x in own if name not in before or x is not before[name])
        yield from list_assignments(before.values())
