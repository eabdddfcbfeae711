"""A `torch.nn.Module` as an argument. Its tensors are arguments too, so one trace serves them as they change."""

from __future__ import annotations

import functools
import sys
from collections.abc import Hashable, Iterator
from typing import Any

from pw._arrays import is_tensor
from pw._tracing.keys import PLAIN, make_key

TABLES = ("_parameters", "_buffers", "_modules")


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


def _describe_setting(value: Any) -> Hashable:
    if type(value) in (tuple, list):
        return type(value), *map(_describe_setting, value)
    return make_key(value) if type(value) in (*PLAIN, float) else id(value)


def take_apart(module: Any, tensors: list[Any]) -> Hashable:
    """Appends its tensors, and gives all else that a trace depends on. Other objects count by their identity."""
    key: list[Any] = [type(module)]
    for table, name in _list_own(module):
        if is_tensor(value := table[name]):
            tensors.append(value)
            key.append(name)
        else:
            key.append((name, take_apart(value, tensors) if is_module(value) else _describe_setting(value)))
    return tuple(key)


def put_together(module: Any, values: Iterator[Any]) -> Any:
    """A shallow copy with these values for its tensors."""
    twin = object.__new__(type(module))
    vars(twin).update(vars(module), **{table: dict(vars(module)[table]) for table in TABLES})
    for table, name in _list_own(twin):
        if is_tensor(table[name]):
            table[name] = next(values)
        elif is_module(table[name]):
            table[name] = put_together(table[name], values)
    return twin
