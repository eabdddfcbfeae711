"""The compiler. Arrays are anything that has a Framework, and Python's float, int and bool are scalars."""

from collections.abc import Callable, Sequence
from typing import Any

version: str
max_threads: int
# The capsule of a handler for XLA's foreign function interface. A call's attributes hold the program.
xla_handler: Any
xla_cuda_handler: Any

class Error(ValueError): ...
class BadIndex(Error, IndexError): ...
class NotFinite(Error, FloatingPointError): ...

class Framework:
    """How one kind of array passes through DLPack.

    convert: what to do to an array before its `__dlpack__` is called.
    from_capsule: makes an array of a capsule and a CUDA device's number or -1; by default results are NumPy's.
    exchange: DLPack's table of C functions, which replaces both and needs the next four. Without its stream, a call
        on a GPU waits.
    declines, is_watched: whether an array needs Python's help first, and with `exchange` whether the whole call does.
    find_allocator, types: for a device, the function that makes a result of a shape, strides and one of the types,
        which are in the order of `pw._types.NAMES`.
    get_threads, team: how many threads to use, and the addresses of GOMP_parallel and omp_get_thread_num.
    """

    def __init__(
        self,
        convert: Callable[[Any], Any] | None = None,
        from_capsule: Callable[[Any, int], Any] | None = None,
        declines: Callable[[Any], bool] | None = None,
        is_watched: Callable[[], bool] | None = None,
        get_threads: Callable[[], int] | None = None,
        find_allocator: Callable[[int], Callable[[tuple[int, ...], tuple[int, ...], Any], Any]] | None = None,
        types: tuple[Any, ...] = (),
        exchange: Any = None,
        team: tuple[int, int] = (0, 0),
    ) -> None: ...

class Executable:
    @staticmethod
    def parse(text: str, fast_math: bool, find_nan: bool = False, /) -> Executable: ...
    def __call__(self, *arrays: Any) -> tuple[Any, ...] | None:
        """None if an array needs Python's help first."""

    def run(self, *arrays: Any) -> tuple[Any, ...] | None:
        """Asks neither `declines` nor `is_watched`. None if DLPack cannot describe an array."""

    def queue(self, *arrays: Any) -> tuple[Any, ...] | None:
        """As a call, but on a GPU a bad index stops the device, so that the host need not wait for the check."""

    def signature(self) -> tuple[list[tuple[str, list[int]]], list[tuple[str, list[int]]]]:
        """The element and shape of each argument, and of each result. A `?` is negative."""

    def print(self, prefix: str, /) -> str:
        """The functions. With a prefix they are private and named after it, and the entry's name is the prefix."""

    def with_vjp(self, wrt: Sequence[int], /) -> Executable: ...
    def with_results(self, positions: Sequence[int], /) -> Executable: ...
    def split(self, wrt: Sequence[int], /) -> tuple[Executable, Executable]: ...
    def result_sources(self) -> list[int]:
        """For each result, the first of the arguments and results that has the same value."""

    def show(self, stage: str, /, *arrays: Any) -> str: ...
    def profile(self, repeat: int, trace_path: str, /, *arrays: Any) -> str: ...
    def bind(
        self, shapes: Sequence[Sequence[int]], arguments: Sequence[str], results: Sequence[str], /, *constants: Any
    ) -> Executable:
        """With these shapes and names, and constants in place of the last arguments. -1 is any size."""

    def export(self, path: str, name: str, triple: str, cpus: Sequence[str], /) -> None: ...
    def list_ops(self) -> list[tuple[str, list[int], str, list[int], dict[str, Any]]]:
        """After autodiff, each op's name, operands' places in the list, element, shape and attributes.

        A loop or a branch is followed by a "result" for each of its results, and a callee is such a list too.
        """

class Dispatcher:
    """Remembers programs by the types of their arrays."""

    @staticmethod
    def _dispatch_calls_of(subclass: type, /) -> None:
        """From now on, a call of an instance runs `__call__` only if it remembers no program for the arrays."""

    def _remember(
        self,
        admits: Callable[[tuple[Any, ...]], bool] | tuple[Any, ...] | None,
        executable: Executable | None,
        picks: Sequence[tuple[int, int]] | None,
        rebuild: Callable[[Any], Any] | tuple[Any, ...] | None,
        captured: tuple[Any, ...],
        guards: tuple[Any, ...],
        /,
        *arrays: Any,
    ) -> None:
        """For as long as the guards hold, and for the arrays that it `admits`. `captured` are the operands that follow
        those. Without an executable, `rebuild` takes the arrays and makes the whole call. Either function may be
        given as steps for `run_steps`.

        `rebuild` gets the results, or what `picks` name by a kind and a position. 0: a result. 1: the same as a Python
        number. 2: the same as NumPy's scalar. 3: an argument.
        """

    def _forget(self) -> None: ...

def check_guards(guards: tuple[Any, ...], /) -> bool:
    """Whether all hold. Each is (kind, holder, key, expected), without `expected` if the place must be empty.

    0: an item of a dict or a list. 1: a closure's cell. 2: an attribute. 3: a function, its code and its defaults.
    4: a tuple of a list's items, of a dict's keys and values in turn, or of what the function `key` lists.
    5: a NumPy array, a view of the whole of it, and None or a copy of it in the same order.
    """

def run_steps(steps: tuple[Any, ...], inputs: tuple[Any, ...], /) -> Any:
    """Gives the last of the values that the steps make. A position counts those, or if negative, ~position the inputs.

    (..., *values): constants. (function, *positions): a call. (None, a, b): gives None at once, unless the values at
    these positions are one object, or equal numbers, texts or tuples of one type.
    """

def describe(array: Any, /) -> tuple[str, list[int]] | None: ...
def set_framework_finder(finder: Callable[[type], Framework | None], /) -> None: ...
def set_threads(count: int, /) -> None: ...
def set_package_folders(folders: str, /) -> None: ...
def copy_with_simulator(array: Any, /) -> Any: ...
