"""Nested tuples, lists and dicts of arrays, as in JAX. None is an empty branch."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple


class Structure(NamedTuple):
    """A leaf has no kind."""

    kind: Any = None
    keys: tuple[Any, ...] = ()
    children: tuple[Structure, ...] = ()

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

    def align(self, tree: Any, role: str) -> list[Any]:
        """The leaves of a tree of this structure. A dict's order is free, and a list is as good as a tuple."""
        if self.kind is None:
            return [tree]
        if self.kind is type(None):
            return []
        if issubclass(self.kind, dict) and isinstance(tree, dict) and tree.keys() == set(self.keys):
            parts = [tree[key] for key in self.keys]
        elif not issubclass(self.kind, dict) and isinstance(tree, (tuple, list)) and len(tree) == len(self.children):
            parts = list(tree)
        else:
            wanted = f"with the keys {list(self.keys)}" if self.keys else f"of {len(self.children)}"
            raise TypeError(f"the {role} must have a {self.kind.__name__} {wanted}, but have a {type(tree).__name__}")
        return [leaf for child, part in zip(self.children, parts, strict=True) for leaf in child.align(part, role)]


LEAF = Structure()


def _visit(node: Any, leaves: list[Any]) -> Structure:
    if node is None:
        return Structure(type(None))
    if isinstance(node, dict):
        return Structure(type(node), tuple(node), tuple(_visit(child, leaves) for child in node.values()))
    if isinstance(node, (tuple, list)):
        return Structure(type(node), (), tuple(_visit(child, leaves) for child in node))
    leaves.append(node)
    return LEAF


def flatten(tree: Any) -> tuple[list[Any], Structure]:
    leaves: list[Any] = []
    return leaves, _visit(tree, leaves)
