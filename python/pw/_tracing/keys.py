"""Cache keys for static arguments.

In Python 1, 1.0 and True are equal, as are 0.0 and -0.0, and so is whatever holds them. They trace differently.
"""

from __future__ import annotations

import collections
import dataclasses
import decimal
import enum
import types
from collections.abc import Hashable, Mapping
from typing import Any

import numpy as np

PLAIN = (int, bool, str, bytes, types.NoneType)
# Their text tells apart what their equality does not.
BY_TEXT = (complex, np.complexfloating, decimal.Decimal, range)


def _list_attributes(value: Any) -> Any:
    """Its dict and its slots."""
    if dataclasses.is_dataclass(value):
        return [getattr(value, field.name, None) for field in dataclasses.fields(value)]
    return object.__getstate__(value)


def _describe(value: Any, parents: tuple[int, ...], is_vouched_for: bool) -> Hashable:
    """Inside an object that has an equality of its own, that vouches for the values, and only their types are new."""
    kind: Any = type(value)
    if kind in PLAIN or isinstance(value, (enum.Enum, type)):
        return kind, value
    if isinstance(value, (float, np.floating)):
        return (kind, value, float(value).hex()) if value == value else (kind,)
    if isinstance(value, BY_TEXT):
        return kind, repr(value)
    if id(value) in parents:
        return (kind,)

    def describe(part: Any, is_vouched_for: bool = is_vouched_for) -> Hashable:
        return _describe(part, (*parents, id(value)), is_vouched_for)

    if isinstance(value, (tuple, list, collections.deque)):
        return kind, *map(describe, value)
    if isinstance(value, dict) or (is_vouched_for and isinstance(value, Mapping)):
        return kind, *map(describe, value.items())
    if isinstance(value, (set, frozenset)):
        return kind, frozenset(map(describe, value))
    if isinstance(value, slice):
        return kind, describe((value.start, value.stop, value.step))
    state = None if kind.__eq__ is object.__eq__ or hasattr(value, "__dlpack__") else _list_attributes(value)
    own = str(getattr(value, "dtype", "")) if is_vouched_for else value
    return kind, own, state and describe(state, True)


def make_key(value: Any) -> Hashable:
    """Hashing it raises TypeError if the value, apart from its tuples, lists, dicts and sets, is not hashable."""
    return _describe(value, (), False)
