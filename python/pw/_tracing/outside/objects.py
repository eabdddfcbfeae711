"""Reads the user's objects as a function would, without running their code, and guards each place that it reads."""

from __future__ import annotations

import argparse
import collections
import enum
import functools
import gc
import io
import os
import threading
import types
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import Any

import numpy as np

from pw._tracing.outside import guards, libraries, sources
from pw._tracing.outside.arrays import Arrays
from pw._tracing.outside.guards import MISSING, Access, Locations
from pw._tracing.outside.libraries import ATOMS, get_package, is_library, is_library_type
from pw._tracing.outside.uses import APPENDING, REFLECTIVE, WHOLE

Judge = Callable[[Any], Access] | None
# Reading one runs no code of the user's.
PLAIN_DESCRIPTORS = (types.FunctionType, types.MemberDescriptorType, classmethod, staticmethod)
# They run when an object is made, shown or stored, and not when a traced function uses it.
LIFE_CYCLE = {
    "__init__",
    "__post_init__",
    "__new__",
    "__del__",
    "__repr__",
    "__reduce__",
    "__getstate__",
    "__setstate__",
}


def is_a(value: Any, kinds: Any) -> bool:
    """Unlike `isinstance`, it does not ask the value."""
    return issubclass(type(value), kinds)


def find_in_class(kind: type, name: str) -> Any:
    return next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), MISSING)


def get_own_attributes(value: Any) -> dict[str, Any]:
    try:
        found: dict[str, Any] = object.__getattribute__(value, "__dict__")
    except AttributeError:
        return {}
    return found


def is_library_code(value: Any) -> bool:
    if is_a(value, types.ModuleType):
        return is_library(vars(value))
    if type(value) is types.FunctionType:
        return is_library(value.__globals__)
    return callable(value) and is_library_type(value if is_a(value, type) else type(value))


def _is_mutable_array(kind: type) -> bool:
    return hasattr(kind, "__dlpack__") and get_package(kind.__module__) not in libraries.INERT_PACKAGES


def _is_plain(static: Any) -> bool:
    """Whether reading this attribute of a class only gives it, or binds it as a method."""
    return is_a(static, PLAIN_DESCRIPTORS) or not hasattr(type(static), "__get__") or hasattr(static, "__wrapped__")


class Objects:
    """What is known of the objects that a function can reach. A subclass follows the code of those that it calls.

    An object *escapes* when code gets it in a way that is not followed. That code may read all its items, and each
    attribute whose name occurs anywhere in the code that is reached.
    """

    def __init__(self) -> None:
        self.locations, self.arrays, self.sources = Locations(), Arrays(), sources.Sources()
        # Whether the function reads something that no guard can check.
        self.is_unguarded = False
        # The line whose use is being followed.
        self.line = ""
        self._work: collections.deque[tuple[Callable[[], Any], str]] = collections.deque()
        # They are held, so that no other object gets the id of one.
        self._escaped: dict[int, Any] = {}
        # PyTorch calls a module's `forward`.
        self._names = {"forward"}
        self._name_readers: list[Callable[[str], None]] = []
        self._is_reflective = False
        self._reflections: list[Callable[[], None]] = []

    def enter(self, function: types.FunctionType) -> Any:
        raise NotImplementedError

    def call(self, callee: Any) -> None:
        raise NotImplementedError

    def defer(self, task: Callable[..., Any], *arguments: Any) -> None:
        self._work.append((functools.partial(task, *arguments), self.line))

    def finish(self, budget: int) -> None:
        while self._work and (budget := budget - 1):
            task, self.line = self._work.popleft()
            task()
        self.is_unguarded |= bool(self._work)

    def read(self, kind: int, holder: Any, key: Any = None, judge: Judge = None) -> Any:
        return self.locations.add(kind, holder, key, judge, self.line)

    def add_names(self, names: set[str], is_reflective: bool) -> None:
        for name in sorted(names - self._names):
            self._names.add(name)
            for reader in self._name_readers:
                self.defer(reader, name)
        if is_reflective and not self._is_reflective:
            self._is_reflective = True
            for reflection in self._reflections:
                self.defer(reflection)

    def read_by_name(self, known: Iterable[str], read: Callable[[str], None], holder: Any = None) -> None:
        """Calls `read` with each of the `known` names that the code has. `holder` is the dict that new ones go in."""
        left = set(known)

        def read_once(name: str) -> None:
            if name in left:
                left.remove(name)
                read(name)

        def read_all() -> None:
            if holder is not None:
                self.read(guards.LISTING, holder)
            for name in sorted(left):
                read_once(name)

        self._name_readers.append(read_once)
        self._reflections.append(read_all)
        for name in sorted(left & self._names):
            read_once(name)
        if self._is_reflective:
            read_all()

    def _read_from_module(self, module: Any, name: str, judge: Judge) -> Any:
        names = vars(module)
        if not is_library(names):
            if name not in names:
                self.escape(names.get("__getattr__"))
            return self.read(guards.ITEM, names, name, judge)
        self._add_default_generators(get_package(module.__name__) == "torch" and "torch")
        value = getattr(module, name, MISSING)
        return value if is_library_code(value) else self.read(guards.ITEM, names, name, judge)

    def _add_default_generators(self, package: Any) -> None:
        for generator in sources.list_default_generators(package):
            self.sources.add_generator(generator, self.line)

    def read_attribute(self, holder: Any, name: str, judge: Judge = None) -> Any:
        """Gives MISSING if there is none, or if the holder or the attribute has escaped instead."""
        kind = type(holder)
        if is_a(holder, types.ModuleType):
            return self._read_from_module(holder, name, judge)
        if is_a(holder, type):
            if is_library_type(holder):
                return getattr(holder, name, MISSING)
            if not _is_plain(find_in_class(holder, name)):
                self.escape(holder)
                return MISSING
            return self.read(guards.ATTRIBUTE, holder, name, judge)
        if name == "rvs" or (name == "sample" and is_library_type(kind)):
            self._add_default_generators(get_package(kind.__module__))
        static, own = find_in_class(kind, name), get_own_attributes(holder)
        if is_a(static, property) and not is_library_code(static.fget):
            self.read(guards.ATTRIBUTE, kind, name)
            for accessor in filter(None, (static.fget, judge and static.fset)):
                self.call(types.MethodType(accessor, holder))
            return MISSING
        if is_a(holder, enum.Enum) and name in ("name", "value"):
            return own[f"_{name}_"]
        if is_a(holder, tuple) and name in getattr(kind, "_fields", ()):
            return getattr(holder, name)
        hooks = ("__getattribute__", "__setattr__") if judge else ("__getattribute__",)
        is_intercepted = any(is_a(find_in_class(kind, hook), types.FunctionType) for hook in hooks)
        runs_code = name not in own and (not _is_plain(static) or is_library_code(static))
        if is_intercepted or runs_code or is_a(holder, threading.local):
            if is_a(static, functools.cached_property):
                self.read(guards.ITEM, own, name)
            self.escape(holder)
            self.escape(static)
            return own.get(name, MISSING)
        value = self.read(guards.ATTRIBUTE, holder, name, judge)
        if value is MISSING and find_in_class(kind, "__getattr__") is not MISSING:
            self.escape(holder)
            self.add_names({name}, True)
        return value

    def escape(self, value: Any) -> None:
        if type(value) not in ATOMS and id(value) not in self._escaped and not is_a(value, (np.generic, np.dtype)):
            self._escaped[id(value)] = value
            self.defer(self._escape, value)

    def escape_all(self, values: Iterable[Any]) -> None:
        for value in values:
            self.escape(value)

    def _escape(self, value: Any) -> None:
        kind = type(value)
        if kind is types.FunctionType:
            self.enter(value)
        elif kind is types.MethodType or kind is functools.partial:
            self.call(value)
        elif is_a(value, np.ndarray):
            self.arrays.add_use(value, self.line, None)
            self.escape_all(value.flat if value.dtype == object else ())
            self.escape_all(get_own_attributes(value).values())
        elif is_a(value, types.ModuleType):
            self._escape_module(value)
        elif is_a(value, type):
            self.escape_class(value, True)
        elif sources.is_generator(kind):
            self.sources.add_generator(value, self.line)
        elif is_a(value, weakref.ProxyTypes) or _is_mutable_array(kind):
            self.is_unguarded = True
        elif is_a(value, io.IOBase):
            self.sources.add_stream(value, self.line)
        elif callable(value) and is_library_type(kind) and self._escape_library_callable(value):
            pass
        else:
            self._escape_instance(value)

    def note_library_call(self, callee: Any) -> None:
        name = getattr(callee, "__name__", "")
        self.sources.has_suspects |= type(name) is str and name in sources.SUSPECTS
        self.is_unguarded |= callee is globals or callee is eval or callee is exec
        self.add_names(set(), type(name) is str and name in REFLECTIVE)
        if callee is os.getenv:
            self.escape(os.environ)
        if get_package(getattr(callee, "__module__", "")) == "torch":
            self._add_default_generators("torch")

    def _escape_library_callable(self, value: Any) -> bool:
        """Gives whether it is only code, or a wrapper of the user's code, and no object with a state of its own."""
        own = get_own_attributes(value)
        if get_package(type(value).__module__) == "pw":
            self.escape_all(own.get(name) for name in ("_function", "function"))
            self.escape(self.read(guards.ITEM, own, "rules") if "rules" in own else None)
        elif "__wrapped__" in own:
            self.escape(own["__wrapped__"])
            if "cache_parameters" in own:
                self._escape_cache(value)
        elif type(value).__name__.endswith(("function_or_method", "method-wrapper", "builtin_method")):
            self.note_library_call(value)
            owner = getattr(value, "__self__", None)
            self.escape(None if is_a(owner, types.ModuleType) or value.__name__ in APPENDING else owner)
        elif is_a(value, np.ufunc):
            self.escape_all(filter(callable, gc.get_referents(value)))
        else:
            return False
        return True

    def _escape_cache(self, cached: Any) -> None:
        """What `functools.lru_cache` has stored may be changed in place, like any object that is shared."""
        self.sources.add_cache(cached)
        for part in gc.get_referents(cached):
            if part is not vars(cached):
                self.escape_all(part.values() if type(part) is dict else [part])

    def _escape_module(self, module: Any) -> None:
        names, is_own = vars(module), not is_library(vars(module))
        known = [name for name in [*names, "random"] if not name.startswith("__")]

        def read(name: str) -> None:
            if is_own or name in self._names:
                self.escape(self._read_from_module(module, name, None))

        self.read_by_name(known, read)

    def _list_special_methods(self, kind: type, is_made: bool) -> Iterator[Any]:
        for base in kind.__mro__:
            if not is_library_type(base):
                names = (name for name in vars(base) if name.startswith("__") and (is_made or name not in LIFE_CYCLE))
                yield from (
                    vars(base)[name] for name in names if callable(vars(base)[name]) and name != "__annotate_func__"
                )

    def escape_class(self, kind: type, is_made: bool) -> None:
        """Its methods may run on any instance, and `super` reaches those of its bases."""
        if is_library_type(kind):
            self.note_library_call(kind)
            return
        self.escape_all(self._list_special_methods(kind, is_made))
        for base in kind.__mro__:
            if not is_library_type(base):
                known = [name for name in vars(base) if not name.startswith(("__", "_abc_"))]
                self.read_by_name(known, functools.partial(self._escape_class_attribute, base))

    def _escape_class_attribute(self, kind: type, name: str) -> None:
        static = vars(kind)[name]
        if is_a(static, property):
            self.escape_all((static.fget, static.fset))
        elif is_a(static, (classmethod, staticmethod, functools.cached_property)):
            self.escape(static.func if is_a(static, functools.cached_property) else static.__func__)
        elif not is_a(static, types.MemberDescriptorType) and type(static).__name__ != "_tuplegetter":
            self.escape(static)
        else:
            return
        if _is_plain(static) or is_a(static, property):
            self.read(guards.ATTRIBUTE, kind, name)

    def _escape_instance(self, value: Any) -> None:
        kind = type(value)
        if is_a(value, (dict, list, tuple)):
            self.escape_all(tuple.__iter__(value) if is_a(value, tuple) else self.read(guards.LISTING, value))
            if kind in (dict, list, tuple):
                return
        self.escape_class(kind, False)
        if is_a(value, (types.SimpleNamespace, argparse.Namespace)):
            # Their `==` and `repr` read every attribute.
            self.read_by_name([WHOLE], lambda _: self.escape_all(self.read(guards.LISTING, get_own_attributes(value))))
        if is_a(value, enum.Enum):
            self.escape(get_own_attributes(value).get("_value_"))
            return
        foreign = next(
            (base for base in kind.__mro__ if is_library_type(base) and base not in libraries.PLAIN_BASES), None
        )
        if foreign is None or not is_library_type(kind):
            self._escape_attributes(value)
        if hasattr(foreign, "__next__"):
            self.sources.add_iterator(self.line)
        elif foreign and (lister := libraries.find_lister(foreign)):
            self.escape_all(x for x in self.read(guards.LISTING, value, lister) if x is not kind)

    def _escape_attributes(self, value: Any) -> None:
        kind, own = type(value), get_own_attributes(value)

        def read(name: str) -> None:
            static = find_in_class(kind, name)
            if is_a(static, functools.cached_property):
                self.escape(self.read(guards.ITEM, own, name))
            elif name in own or is_a(static, types.MemberDescriptorType) or not hasattr(type(static), "__get__"):
                self.escape(self.read(guards.ATTRIBUTE, value, name))

        inherited = (name for base in kind.__mro__ if not is_library_type(base) for name in vars(base))
        known = [*own, *(name for name in inherited if not name.startswith(("__", "_abc_")))]
        self.read_by_name((name for name in known if type(name) is str), read, own)
