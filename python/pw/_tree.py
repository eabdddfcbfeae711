"""Nested tuples, lists and dicts of arrays, as in JAX. None is an empty branch."""

from __future__ import annotations

import numbers
from collections.abc import Callable, Iterable, Iterator
from typing import Any, NamedTuple


class Structure(NamedTuple):
    """A leaf has no kind."""

    kind: Any = None
    keys: tuple[Any, ...] = ()
    children: tuple[Structure, ...] = ()
    # The keys 1 and 1.0 are equal, but a function that reads them can tell them apart.
    spelled_keys: str = ""

    def rebuild(self, leaves: Iterable[Any]) -> Any:
        return self._take(iter(leaves))

    def _take(self, leaves: Iterator[Any]) -> Any:
        if self.kind is None:
            return next(leaves)
        if self.kind is type(None):
            return None
        parts = [child._take(leaves) for child in self.children]
        if issubclass(self.kind, dict):
            rebuilt = self.kind()
            rebuilt.update(zip(self.keys, parts, strict=True))
            return rebuilt
        return self.kind(*parts) if hasattr(self.kind, "_fields") else self.kind(parts)

    def count_leaves(self) -> int:
        return 1 if self.kind is None else sum(child.count_leaves() for child in self.children)

    def split(self, tree: Any, role: str) -> list[Any]:
        """The branches of a tree whose top is like this one's. A dict's order is free, and a list does for a tuple."""
        if issubclass(self.kind, dict) and isinstance(tree, dict) and tree.keys() == set(self.keys):
            return [tree[key] for key in self.keys]
        if hasattr(self.kind, "_fields") and hasattr(tree, "_fields") and tree._fields != self.kind._fields:
            raise TypeError(f"the {role} must have a {self.kind.__name__}, but have a {type(tree).__name__}")
        if not issubclass(self.kind, dict) and isinstance(tree, (tuple, list)) and len(tree) == len(self.children):
            return list(tree)
        wanted = f"with the keys {list(self.keys)}" if self.keys else f"of {len(self.children)}"
        found = f" of {len(tree)}" if isinstance(tree, (tuple, list)) else ""
        raise TypeError(
            f"the {role} must have a {self.kind.__name__} {wanted}, but have a {type(tree).__name__}{found}"
        )

    def align(self, tree: Any, role: str, takes_none: bool = False) -> list[Any]:
        """The leaves of a tree of this structure. If it `takes_none`, None stands for each leaf of a branch."""
        if self.kind is type(None) and tree is not None and not takes_none:
            raise TypeError(f"the {role} must have None in the same places, since None holds no value")
        if self.kind is None or self.kind is type(None) or (takes_none and tree is None):
            return [tree] * self.count_leaves()
        parts = zip(self.children, self.split(tree, role), strict=True)
        return [leaf for child, part in parts for leaf in child.align(part, role, takes_none)]


LEAF = Structure()


def _visit(node: Any, leaves: list[Any]) -> Structure:
    if node is None:
        return Structure(type(None))
    if isinstance(node, dict):
        spelled = repr([key for key in node if isinstance(key, (numbers.Number, tuple))])
        return Structure(type(node), tuple(node), tuple(_visit(child, leaves) for child in node.values()), spelled)
    if isinstance(node, (tuple, list)):
        return Structure(type(node), (), tuple(_visit(child, leaves) for child in node))
    leaves.append(node)
    return LEAF


def map_parts(function: Callable[[Any], Any], nest: Any) -> Any:
    """For the arguments of a call, in which slices are nests too, and None is a leaf."""
    if (kind := type(nest)) is tuple or kind is list:
        return kind([map_parts(function, part) for part in nest])
    if kind is dict:
        return {key: map_parts(function, part) for key, part in nest.items()}
    return slice(*map_parts(function, (nest.start, nest.stop, nest.step))) if kind is slice else function(nest)


def flatten(tree: Any) -> tuple[list[Any], Structure]:
    leaves: list[Any] = []
    return leaves, _visit(tree, leaves)
