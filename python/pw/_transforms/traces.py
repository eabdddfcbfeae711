"""The traces that one compiled function remembers."""

from __future__ import annotations

from collections.abc import Callable, Hashable, Sequence
from typing import Any

from pw._core import check_guards
from pw._tracing.outside.operands import Steady
from pw._tracing.outside.watching import Watched, watch
from pw._tracing.trace import Options, StaticModule, describe_call, list_arguments
from pw._tree import Structure

MAX_TRACES = 256


def _is_current(watched: Watched) -> bool:
    return watched.guards is not None and check_guards(watched.guards)


class Traces:
    """Threads may share it. At worst, two of them trace the same call."""

    def __init__(self, function: Callable[..., Any], options: Options) -> None:
        self._function, self._options = function, options
        self._by_key: dict[Hashable, list[Watched]] = {}
        # By a key that leaves out the settings of modules, since those may change at every call.
        self._steady: dict[Hashable, Steady] = {}

    def find(
        self, leaves: Sequence[Any], structure: Structure, forget: Callable[[], None]
    ) -> tuple[Watched, list[Any]]:
        """Also gives the sizes that the trace leaves open. `forget` is called when traces are dropped."""
        key, sizes = describe_call(leaves, structure, self._options.dynamic)
        try:
            known = self._by_key.get(key, ())
        except TypeError as error:
            raise TypeError(f"a static argument must be hashable: {error}") from None
        fitting = [watched for watched in known if watched.trace.sizes.admits(sizes)]
        arguments = list_arguments(leaves)
        fitting = [watched for watched in fitting if watched.trace.admits(sizes, arguments)]
        if found := next(filter(_is_current, fitting), None):
            return found, sizes
        if fitting:
            self._drop_stale()
            forget()
        if max(sum(map(len, list(self._by_key.values()))), len(self._steady)) >= MAX_TRACES:
            self._by_key, self._steady = {}, {}
        loose = [StaticModule(None, id(type(x.value))) if type(x) is StaticModule else x for x in leaves]
        family = describe_call(loose, structure, self._options.dynamic)[0]
        # Constants that follow the sizes are no sign of a value that keeps changing.
        steady = {} if known and not fitting else self._steady.get(family, {})
        found = watch(self._function, leaves, structure, self._options, steady)
        self._steady[family] = found.steady
        if found.guards is not None and found.trace.sizes.admits(sizes):
            self._by_key.setdefault(key, []).append(found)
            return found, sizes
        return found._replace(guards=None), sizes

    def _drop_stale(self) -> None:
        """They would keep alive the arrays that the user has replaced."""
        current = {key: list(filter(_is_current, own)) for key, own in list(self._by_key.items())}
        self._by_key = {key: own for key, own in current.items() if own}
