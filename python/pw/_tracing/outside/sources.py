"""Random numbers, clocks and files, which give another value each time that they are read."""

from __future__ import annotations

import contextlib
import io
import pickle
import random
import sys
from collections.abc import Iterator
from types import FrameType, FunctionType, MethodType
from typing import Any

from pw._tracing.outside.libraries import get_package, is_library

CLOCKS = {
    f"{name}{unit}"
    for name in ("time", "monotonic", "perf_counter", "process_time", "thread_time", "clock_gettime")
    for unit in ("", "_ns")
}
CLOCKS |= {"now", "utcnow", "today", "localtime", "gmtime", "strftime", "ctime"}
# A library's function or class of such a name may read a clock, a file or the system's entropy.
SUSPECTS = CLOCKS | {"default_rng", "RandomState", "SeedSequence", "Random", "SystemRandom", "urandom", "uuid4", "seed"}
SUSPECTS |= {"PCG64", "PCG64DXSM", "MT19937", "Philox", "SFC64", "token_bytes", "randbelow", "randbits", "getrandbits"}
SUSPECTS |= {"open", "input", "load", "loadtxt", "genfromtxt", "fromfile", "read_text", "read_bytes", "read_csv"}
# With one of these for a date, NumPy and pandas read the clock, and no profile function sees it.
PRESENT = ("now", "today")
GENERATORS = {
    "random": ["Random"],
    "numpy.random": ["Generator", "RandomState", "BitGenerator", "SeedSequence"],
    "torch": ["Generator"],
}


def is_generator(kind: type) -> bool:
    loaded = ((sys.modules[home], names) for home, names in GENERATORS.items() if home in sys.modules)
    return issubclass(kind, tuple(getattr(module, name) for module, names in loaded for name in names))


def list_default_generators(package: str) -> list[Any]:
    """Those that a package's functions draw from when they are given none."""
    if package == "torch":
        torch = sys.modules["torch"]
        return [torch.default_generator, *torch.cuda.default_generators]
    return [sys.modules["numpy"].random.mtrand._rand] if package in ("scipy", "pandas", "sklearn") else []


def _get_state(generator: Any) -> Any:
    if isinstance(generator, random.Random):
        return None if isinstance(generator, random.SystemRandom) else random.Random.getstate(generator)
    return (
        generator.get_state().tolist()
        if get_package(type(generator).__module__) == "torch"
        else pickle.dumps(generator)
    )


def _tell(stream: io.IOBase) -> int | None:
    """None for a pipe, a file that has been closed, or a text file that is being iterated over."""
    try:
        return stream.tell()
    except (OSError, ValueError):
        return None


def _find_user(frame: FrameType | None) -> FrameType | None:
    """What a module does while it is imported happens once, with pw or without."""
    while frame and frame.f_code.co_name != "<module>" and is_library(frame.f_globals):
        frame = frame.f_back
    return frame if frame and frame.f_code.co_name != "<module>" else None


class Sources:
    def __init__(self) -> None:
        self._generators: dict[int, tuple[Any, Any, str]] = {}
        self.has_suspects = False
        # What has been read, and at which line.
        self._reads: list[tuple[str, str]] = []
        self._has_opened_file = False
        # The streams that may be read or written, their positions before the trace, and the lines that use them.
        self._streams: list[tuple[io.IOBase, int | None, str]] = []
        self._caches: list[tuple[Any, int]] = []

    def add_generator(self, generator: Any, line: str) -> None:
        if id(generator) not in self._generators:
            self._generators[id(generator)] = generator, _get_state(generator), line
            self.has_suspects |= isinstance(generator, random.SystemRandom)

    def add_iterator(self, line: str) -> None:
        """Python does not tell whether an iterator has advanced."""
        self._reads.append(("advances an iterator", line))

    def add_stream(self, stream: io.IOBase, line: str) -> None:
        if stream.closed or not stream.readable() or stream is sys.stdout or stream is sys.stderr:
            return
        if stream.writable() and (position := _tell(stream)) is not None:
            self._streams.append((stream, position, line))
        else:
            self.add_iterator(line)

    def add_clock(self, line: str) -> None:
        self._reads.append(("reads a clock", line))

    def add_cache(self, cached: Any) -> None:
        self._caches.append((cached, cached.cache_info().misses))

    @property
    def needs_new_trace(self) -> bool:
        """Whether the function may have read a file, or has cached something that only the next survey will see."""
        has_cached = any(cached.cache_info().misses != misses for cached, misses in self._caches)
        return self._has_opened_file or bool(self._streams) or has_cached

    def find_read(self) -> tuple[str, str] | None:
        drawn = [line for generator, state, line in self._generators.values() if _get_state(generator) != state]
        moved = [("advances a stream", line) for stream, position, line in self._streams if _tell(stream) != position]
        return ("draws random numbers", drawn[0]) if drawn else next(iter(self._reads + moved), None)

    def _notice(self, frame: FrameType, function: Any) -> None:
        name, home = function.__name__, function.__module__ or getattr(function.__self__, "__module__", "")
        is_clock = name in CLOCKS and home in ("time", "datetime")
        # Libraries read the clock for their own ends, such as to stamp a log.
        if is_clock and not is_library(frame.f_globals):
            what = "reads a clock"
        elif name == "urandom" or (name == "seed" and frame.f_locals.get("a", 0) is None):
            what = "draws random numbers"
        else:
            is_file = (name, home) in (("open", "io"), ("open", "_io"), ("input", "builtins"))
            self._has_opened_file |= is_file and _find_user(frame) is not None
            return
        if user := _find_user(frame):
            self._reads.append((what, f"{user.f_code.co_filename}:{user.f_lineno}"))

    @contextlib.contextmanager
    def listening(self) -> Iterator[None]:
        """To see which of the suspects do run. A profile function slows the trace, so there is none without them."""
        if not self.has_suspects:
            yield
            return
        outer: Any = sys.getprofile()

        def listen(frame: FrameType, event: Any, argument: Any) -> None:
            if event == "c_call":
                self._notice(frame, argument)
            if isinstance(outer, (FunctionType, MethodType)):
                outer(frame, event, argument)

        sys.setprofile(listen)
        try:
            yield
        finally:
            sys.setprofile(outer if callable(outer) else None)
            # Before Python 3.12, cProfile installs an object that only it can install again.
            if outer is not None and not callable(outer):
                outer.enable()
