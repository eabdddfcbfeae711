"""The compiler. Arrays are anything that has a Framework, and Python's float, int and bool are scalars."""

from collections.abc import Callable, Sequence
from typing import Any

version: str
max_threads: int

class Error(ValueError): ...
class BadIndex(Error, IndexError): ...

class Framework:
    """How one kind of array passes through DLPack.

    convert: what to do to an array before its `__dlpack__` is called.
    from_capsule: makes an array of a capsule and a CUDA device's number or -1; by default results are NumPy's.
    exchange: DLPack's table of C functions, which replaces both. Without its stream, a call on a GPU waits.
    declines: with `exchange`, whether an array needs Python's help first.
    get_threads, team: how many threads to use, and the addresses of GOMP_parallel and omp_get_thread_num.
    """

    def __init__(
        self,
        convert: Callable[[Any], Any] | None = None,
        from_capsule: Callable[[Any, int], Any] | None = None,
        declines: Callable[[Any], bool] | None = None,
        get_threads: Callable[[], int] | None = None,
        exchange: Any = None,
        team: tuple[int, int] = (0, 0),
    ) -> None: ...

class Executable:
    @staticmethod
    def parse(text: str, fast_math: bool, /) -> Executable: ...
    def __call__(self, *arrays: Any) -> tuple[Any, ...] | None:
        """None if an array needs Python's help first."""

    def with_vjp(self, wrt: Sequence[int], /) -> Executable: ...
    def with_results(self, positions: Sequence[int], /) -> Executable: ...
    def split(self, wrt: Sequence[int], /) -> tuple[Executable, Executable]: ...
    def result_sources(self) -> list[int]:
        """For each result, the first of the arguments and results that has the same value."""

    def show(self, stage: str, /, *arrays: Any) -> str: ...
    def list_ops(self) -> list[tuple[str, list[int], str, list[int], dict[str, Any]]]:
        """After autodiff, each op's name, operands' places in the list, element, shape and attributes."""

class Dispatcher:
    """Calls `_call`, unless it remembers a program for arrays of these types."""

    def __call__(self, *args: Any, **kwargs: Any) -> Any: ...
    def _remember(self, executable: Executable, rebuild: Callable[[Any], Any] | None, /, *arrays: Any) -> None: ...

def describe(array: Any, /) -> tuple[str, list[int]] | None: ...
def set_framework_finder(finder: Callable[[type], Framework | None], /) -> None: ...
def set_threads(count: int, /) -> None: ...
def copy_with_simulator(array: Any, /) -> Any: ...
