"""`jit`: remembers the traces of a function, and calls them."""

from __future__ import annotations

import copy
import copyreg
import dataclasses
import functools
import inspect
import operator
import os
import sys
import types
import uuid
import weakref
from collections.abc import Callable, Iterable, Sequence
from typing import Any, Generic, ParamSpec, TypeVar, overload

from pw._arrays import Program, is_array, is_tensor, make_readable
from pw._core import Dispatcher, max_threads
from pw._core import set_threads as limit_threads
from pw._tracing import active_graph
from pw._tracing.calling import Trace
from pw._tracing.graph import MAX_CONSTANT_SIZE
from pw._tracing.modules import is_module_type
from pw._tracing.outside.watching import Watched, call_stateless
from pw._tracing.trace import (
    Options,
    Static,
    call_user,
    describe_call,
    flatten_call,
    list_arguments,
    mark_loose,
    open_modules,
    record,
    unseen,
)
from pw._transforms import exporting
from pw._transforms.pickling import find_name, make_portable
from pw._transforms.traces import Traces

P = ParamSpec("P")
R = TypeVar("R")
T = TypeVar("T", bound=Callable[..., Any])
# A graph of PyTorch's compiler can hold a text, but no function. It would take a number for a size, which may vary.
BY_SERIAL: weakref.WeakValueDictionary[str, Function[..., Any]] = weakref.WeakValueDictionary()


class Function(Dispatcher, Generic[P, R]):
    """What `jit` and `grad` return."""

    # A pickle that refers back to this object may ask for these before it is whole.
    _options: Options | None = None
    # The user's function, and the transformation and its other arguments that made this of it.
    _recipe: tuple[Any, ...] | None = None

    def __init__(self, function: Callable[P, R], options: Options | None) -> None:
        """Without options, nothing is remembered from one call to the next but the machine code."""
        super().__init__()
        functools.update_wrapper(self, function, updated=())
        self._function, self._options = function, options
        self._traces = Traces(function, options or Options())
        self._serial = uuid.uuid4().hex
        BY_SERIAL[self._serial] = self

    def __call__(self, /, *args: P.args, **kwargs: P.kwargs) -> R:
        """The first call on arrays of each type comes here, and PyTorch's compiler reads it in place of the C++."""
        result: R
        if "torch" in sys.modules and sys.modules["torch"].compiler.is_dynamo_compiling() and self._options:
            from pw.torch._dynamo import add_to_graph

            result = add_to_graph(self._serial, args, kwargs)
        elif active_graph():
            result = call_user(self._function, *args, **kwargs)
        else:
            result = unseen(Function._run)(self, args, kwargs)
        return result

    def _find_trace(self, args: Sequence[Any], kwargs: dict[str, Any]) -> tuple[Watched, list[Any], list[Any]]:
        """Also gives its operands, and their sizes that it leaves open."""
        options = self._options
        if options is None:
            leaves, structure = mark_loose(args, kwargs)
            trace = record(self._function, leaves, structure, Options())
            sizes = describe_call(leaves, structure, False)[1]
            return Watched(trace, None, {}), trace.get_operands(sizes, list_arguments(leaves)), sizes
        leaves, structure = flatten_call(
            (Static(x) if i in options.static_argnums else x for i, x in enumerate(args)),
            {name: Static(x) if name in options.static_argnames else x for name, x in kwargs.items()},
        )
        leaves = open_modules(leaves)
        found, sizes = self._traces.find(leaves, structure, self._forget)
        return found, found.trace.get_operands(sizes, list_arguments(leaves)), sizes

    def _run(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Any:
        found, operands, sizes = self._find_trace(args, kwargs)
        trace = found.trace
        result = trace.call(operands, sizes, (args, kwargs))
        is_flat = (
            not kwargs and len(args) + len(trace.captured) == len(operands) and all(map(operator.is_, args, operands))
        )
        if found.guards is not None and is_flat:
            self._remember(*trace.make_shortcut(sizes), found.guards, *args)
        return found.assignments.complete(result) if found.assignments else result

    def _trace_for_export(
        self, options: Options | None, args: Sequence[Any], kwargs: dict[str, Any]
    ) -> tuple[Trace, list[Any]]:
        """A new trace, in which all that the function reads from outside is constant."""
        if options is None:
            leaves, structure = mark_loose(args, kwargs)
            stateless = functools.partial(call_stateless, "an exported function", self._function)
            trace = record(stateless, leaves, structure, Options(is_standalone=True))
            return trace, trace.get_operands((), list_arguments(leaves))
        options = dataclasses.replace(options, is_standalone=True)
        found, operands, _ = Function(self._function, options)._find_trace(args, kwargs)
        if found.assignments or found.trace.changes:
            raise TypeError("a function that assigns to something outside it cannot be exported; return that value")
        return found.trace, operands

    def _show(self, what: str, args: Sequence[Any], kwargs: dict[str, Any]) -> str:
        found, operands, _ = self._find_trace(args, kwargs)
        trace, is_pure = found.trace, found.guards is not None and not found.trace.changes
        if (
            what != "explain"
            and is_pure
            and any(is_array(x) and x.size <= MAX_CONSTANT_SIZE for x in trace.captured if not is_tensor(x))
        ):
            # Whoever runs the text has only the function's own arguments, so small arrays are constants in it.
            trace, operands = self._trace_for_export(self._options, args, kwargs)
        program = trace.in_place or trace.program
        if trace.whole_text and (what != "explain" or not trace.shapes):
            program = Program.parse(trace.whole_text, trace.program.fast_math)
        return program.executable.show(what, *map(_make_plain, operands))

    def ir(self, /, *args: Any, stage: str = "pw", **kwargs: Any) -> str:
        """The program for these arguments at a stage: pw, linalg, kernel, vector, llvm, asm, target, nvvm or ptx."""
        return self._show(stage, args, kwargs)

    def explain(self, /, *args: Any, **kwargs: Any) -> str:
        """The kernels for these arguments: their Python lines, bytes moved, schedule, and why each is separate."""
        return self._show("explain", args, kwargs)

    def profile(
        self, /, *args: Any, trace: str | os.PathLike[str] | None = None, repeat: int = 100, **kwargs: Any
    ) -> str:
        """A table of each kernel's time and Python lines, and how near it comes to the machine's limits.

        With `trace`, the `repeat` calls are also saved in a file that Perfetto opens.
        """
        found, operands, _ = self._find_trace(args, kwargs)
        return found.trace.program.executable.profile(repeat, os.fspath(trace or ""), *map(_make_plain, operands))

    def export(
        self,
        path: str | os.PathLike[str],
        /,
        *args: Any,
        dynamic: exporting.Axes | None = None,
        name: str | None = None,
        results: Sequence[str] | None = None,
        triple: str = "",
        cpu: str | Sequence[str] = (),
        **kwargs: Any,
    ) -> None:
        """Writes `libNAME.so`, `libNAME.a` or a freestanding `NAME.o`, and its C header, for arguments like these.

        `dynamic` gives the axes whose sizes the C caller passes, such as `{"x": 0}`. `name` and `results` are what C
        calls the function and its results. Arrays that the function closes over become constants.
        """
        options = self._options or Options()
        options = dataclasses.replace(options, dynamic=options.dynamic if dynamic is None else bool(dynamic))
        trace, operands = self._trace_for_export(options, args, kwargs)
        names = exporting.name_arguments(self._function, options, args, kwargs)
        axes = dynamic if options.dynamic else {}
        shapes = exporting.choose_shapes(trace, operands[: len(names)], names, axes)
        own = getattr(self, "__name__", "")
        name = name or (own if own.isidentifier() else "main")
        constants, cpus = map(_make_plain, trace.captured), [cpu] if isinstance(cpu, str) else list(cpu)
        bound = trace.program.executable.bind(shapes, names, exporting.name_results(trace, results, names), *constants)
        bound.export(os.fspath(path), name, triple, cpus)

    def to_onnx(self, /, *args: Any, path: str | os.PathLike[str] | None = None, **kwargs: Any) -> Any:
        """An `onnx.ModelProto` for arguments of these types and shapes, which is also saved if there is a `path`."""
        from pw.onnx import export

        options = self._options and Options(self._options.static_argnums, self._options.static_argnames)
        trace, _ = self._trace_for_export(options, args, kwargs)
        return export(trace.program.executable, trace.captured, path)

    def __set_name__(self, owner: type, name: str) -> None:
        """PyTorch's compiler and its export expect the methods of a module to be plain functions."""
        if not is_module_type(owner):
            return

        @functools.wraps(self._function)
        def method(*args: Any, **kwargs: Any) -> Any:
            return self(*args, **kwargs)

        vars(method).update(ir=self.ir, explain=self.explain, to_onnx=self.to_onnx)
        setattr(owner, name, method)

    def __get__(self, instance: Any, owner: Any = None) -> Any:
        return self if instance is None else types.MethodType(self, instance)

    def _get_state(self, prepare: Callable[[Any], Any]) -> tuple[Any, ...]:
        """It has nothing that is private to pw. `prepare` is applied to the user's function."""
        function, *rest = self._recipe or (self._function,)
        return prepare(function), self._options and dataclasses.asdict(self._options), *rest

    def __reduce__(self) -> Any:
        """By name where that finds it, and else by value. The other process compiles it again."""
        return find_name(self) or (copyreg.__newobj__, (Function,), self._get_state(make_portable))  # type: ignore[attr-defined]

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        function, options, *rest = state
        if rest:
            transform, settings, keywords = rest
            self._recipe = function, *rest
            function = transform(function, *settings, **keywords)._function
        # A stored pickle has the options themselves.
        Function.__init__(self, function, Options(**options) if isinstance(options, dict) else options)

    def __copy__(self) -> Function[P, R]:
        return self

    def __deepcopy__(self, memo: dict[int, Any]) -> Function[P, R]:
        twin = memo[id(self)] = Function.__new__(Function)
        twin.__setstate__(self._get_state(lambda function: copy.deepcopy(function, memo)))
        return twin


Dispatcher._dispatch_calls_of(Function)


def _make_plain(x: Any) -> Any:
    return x.detach().resolve_neg() if is_tensor(x) else make_readable(x)


def wrap(derived: Callable[..., Any], function: Callable[..., Any]) -> Function[..., Any]:
    """As in JAX, a function that is not jitted is traced at every call."""
    options = function._options if isinstance(function, Function) else None
    options = options and dataclasses.replace(options, donate_argnums=frozenset(), donate_argnames=frozenset())
    return Function(functools.update_wrapper(derived, function, updated=()), options)


def transformation(transform: T) -> T:
    """What it makes is pickled and copied as a call of it."""

    @functools.wraps(transform)
    def make(function: Callable[..., Any], *settings: Any, **keywords: Any) -> Any:
        made = transform(function, *settings, **keywords)
        made._recipe = function, make, settings, keywords
        return made

    return make  # type: ignore[return-value]


def _complete_arguments(
    function: Callable[..., Any], numbers: int | Iterable[int], names: str | Iterable[str], kind: str
) -> tuple[frozenset[int], frozenset[str]]:
    """An argument is of that kind whether it is given by position or by name."""
    positions = {numbers} if isinstance(numbers, int) else set(numbers)
    keywords = {names} if isinstance(names, str) else set(names)
    if positions or keywords:
        declared = inspect.signature(function).parameters
        kinds = {p.kind for p in declared.values()}
        parameters = [p for p in declared.values() if p.kind < p.KEYWORD_ONLY]
        absent: list[Any] = [] if inspect.Parameter.VAR_KEYWORD in kinds else sorted(keywords - declared.keys())
        if inspect.Parameter.VAR_POSITIONAL not in kinds:
            absent += [position for position in positions if not -len(parameters) <= position < len(parameters)]
        if absent:
            raise ValueError(f"the function has no argument {absent[0]!r} for {kind}_argnums or {kind}_argnames")
        if any(position < 0 for position in positions) and inspect.Parameter.VAR_POSITIONAL in kinds:
            raise ValueError(f"{kind}_argnums cannot count from the end of *args")
        positions = {position + len(parameters) * (position < 0) for position in positions}
        for position, parameter in enumerate(parameters):
            if position in positions or parameter.name in keywords:
                positions.add(position)
                keywords.add(parameter.name)
    return frozenset(positions), frozenset(keywords)


@overload
def jit(
    function: Callable[P, R],
    /,
    *,
    static_argnums: int | Iterable[int] = (),
    static_argnames: str | Iterable[str] = (),
    donate_argnums: int | Iterable[int] = (),
    donate_argnames: str | Iterable[str] = (),
    dynamic: bool = False,
    fast_math: bool = False,
    find_nan: bool = False,
) -> Function[P, R]: ...
@overload
def jit(
    *,
    static_argnums: int | Iterable[int] = (),
    static_argnames: str | Iterable[str] = (),
    donate_argnums: int | Iterable[int] = (),
    donate_argnames: str | Iterable[str] = (),
    dynamic: bool = False,
    fast_math: bool = False,
    find_nan: bool = False,
) -> Callable[[Callable[P, R]], Function[P, R]]: ...
def jit(
    function: Callable[..., Any] | None = None,
    /,
    *,
    static_argnums: int | Iterable[int] = (),
    static_argnames: str | Iterable[str] = (),
    donate_argnums: int | Iterable[int] = (),
    donate_argnames: str | Iterable[str] = (),
    dynamic: bool = False,
    fast_math: bool = False,
    find_nan: bool = False,
) -> Any:
    """Compiles a function of arrays and numbers, or of tuples, lists and dicts of them.

    It is traced for each set of types and shapes, for each value of a static argument, and again when something that it
    reads from outside has changed. With `dynamic`, sizes are values too, and a new shape is neither traced nor
    compiled. `fast_math` allows results to change for speed.
    Results are stored in the arrays of donated arguments, whose old values are then gone.
    With `find_nan`, a NaN or an infinity in a result raises FloatingPointError, which names the op that made it.
    """

    def decorate(function: Callable[..., Any]) -> Function[..., Any]:
        if not callable(function):
            raise TypeError(f"pw.jit takes a function, not {type(function).__name__}")
        statics = _complete_arguments(function, static_argnums, static_argnames, "static")
        donated = _complete_arguments(function, donate_argnums, donate_argnames, "donate")
        if statics[0] & donated[0] or statics[1] & donated[1]:
            raise ValueError("an argument cannot be both static and donated")
        # To find a NaN, the function runs again on the same arguments.
        kept = (frozenset[int](), frozenset[str]()) if find_nan else donated
        return Function(function, Options(*statics, dynamic, fast_math, *kept, find_nan))

    return decorate if function is None else decorate(function)


def set_threads(count: int) -> None:
    """The most threads that a call uses. With 0, that is PyTorch's number for its tensors, or else every core."""
    if not 0 <= count <= max_threads:
        raise ValueError(f"the number of threads must be from 0 to {max_threads}, but is {count}")
    limit_threads(count)
