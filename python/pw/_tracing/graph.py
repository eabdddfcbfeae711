"""Records a Python function as the text of a pw program."""

from __future__ import annotations

import contextlib
import functools
import hashlib
import sys
import threading
import weakref
from collections.abc import Hashable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NoReturn

import numpy as np

from pw._arrays import is_array, make_readable, type_of
from pw._tracing import aliasing
from pw._tracing.layouts import Questions
from pw._tracing.libraries import describe_autocast, find_library, is_in_forward_mode
from pw._tracing.numbers import Known, Tape, force_if_long, to_operand
from pw._tracing.places import Place, locate
from pw._tracing.shapes import broadcast_shapes
from pw._tracing.sizes import Formula, Scope, Size, Symbolic, force, get_key
from pw._tracing.tracer import Tracer
from pw._tree import flatten
from pw._types import NAMES, NUMBERS, Type, get_literal_element, is_float

MAX_RANK = 8
# A larger NumPy array from outside is copied and passed as an argument, not written into the text.
MAX_CONSTANT_SIZE = 1 << 14
# Their results have the type that they state, not one that is inferred, and each `?` of it takes an operand.
STATE_THEIR_SHAPE = {"constant", "reshape", "zeros", "ones", "eye", "iota", "rand", "randn", "randperm"}
INDEX = Type("index")
ESCAPED = "a traced value was used after its function returned; return it instead of storing it"


class _Active(threading.local):
    graph: Graph | None = None


_active = _Active()
# By type and digest, so that the traces for many shapes share one.
_large_copies: weakref.WeakValueDictionary[tuple[Type, bytes], Any] = weakref.WeakValueDictionary()


def active_graph() -> Graph | None:
    return _active.graph


def current() -> Graph:
    assert _active.graph is not None
    return _active.graph


def _format_attribute(name: str, value: Any) -> str:
    if isinstance(value, (list, tuple)):
        return f"{name} = array<i64{': ' * bool(value)}{', '.join(map(str, value))}>"
    return name if value is True else f"{name} = {value}"


def _format_type(type: Type, fixed: frozenset[int] = frozenset()) -> str:
    """`fixed` are the arguments' sizes that are to be written as numbers."""
    sizes = "".join(
        "?x" if isinstance(size, Size) and not size.variables <= fixed else f"{size}x" for size in type.shape
    )
    return "index" if type.element == "index" else f"tensor<{sizes}{type.element}>"


def make_symbol(text: str) -> str:
    return f"@f{hashlib.sha256(text.encode()).hexdigest()[:16]}"


def refuse_forward_mode(place: Place) -> NoReturn:
    raise TypeError(
        f"{place} is under torch.no_grad, which PyTorch's forward mode passes through and pw's cannot; "
        "write x.detach() to stop both modes, or use reverse mode"
    )


@dataclass
class Module:
    # Whether the arguments' sizes above 1 are symbolic.
    is_dynamic: bool = False
    # Whose arrays the function would get if it were not traced: "numpy", "torch" or "jax".
    library: str = "numpy"
    sizes: Scope = field(default_factory=Scope)
    # By symbol. A private function is named after its text, so modules merge without any renaming.
    functions: dict[str, str] = field(default_factory=dict)
    # The functions with custom derivatives whose rules are being traced.
    unfinished: dict[Hashable, Any] = field(default_factory=dict)
    # Under `jit`, it chooses the values from outside that are operands and not constants; see outside/operands.py.
    operands: Any = None
    # Whether `torch.no_grad` stops gradients. It does not if it was on before the function was called.
    follows_no_grad: bool = False
    # Whether a loop's step is being traced only to find the types of its carry, and whether those of a loop inside it
    # have then not settled; see loops.py.
    is_tentative: bool = False
    is_unsettled: bool = False
    # Whether a bool among the arguments is traced, as it is in an export.
    has_traced_flag: bool = False
    # Whether any of the user's code has an `is True`, so that a comparison of numbers must give a real bool.
    needs_real_bools: bool = False

    def __post_init__(self) -> None:
        self.numbers, self.layouts = Tape(self.sizes), Questions(self.sizes)
        # The lines at which `torch.no_grad` has stopped a gradient.
        self.stops: list[Place] = []
        # As it was before the function, which may change it: whether it is on, and how.
        reads = [sys.modules["torch"]._C._is_any_autocast_enabled, describe_autocast] if self.library == "torch" else []
        self._autocast = [self.numbers.apply(read, []) for read in reads]

    def expect_same_autocast(self) -> None:
        """Binds the trace to calls under the present `torch.autocast`, or under none."""
        if self._autocast and self.numbers.force(self._autocast[0]):
            self.numbers.force(self._autocast[1])

    def is_under_no_grad(self) -> bool:
        if not self.follows_no_grad or sys.modules["torch"].is_grad_enabled():
            return False
        if not sys.modules["torch"].is_inference_mode_enabled():
            self.stops.append(locate())
            if len(self.stops) == 1 and self.numbers.read_setting(is_in_forward_mode):
                refuse_forward_mode(self.stops[0])
        return True

    @contextlib.contextmanager
    def following_no_grad(self, follows: bool) -> Iterator[None]:
        before, self.follows_no_grad = self.follows_no_grad, follows
        try:
            yield
        finally:
            self.follows_no_grad = before

    @contextlib.contextmanager
    def enabling_grad(self) -> Iterator[None]:
        is_torch = self.library == "torch"
        with (
            self.following_no_grad(is_torch),
            sys.modules["torch"].enable_grad() if is_torch else contextlib.nullcontext(),
        ):
            yield

    @property
    def text(self) -> str:
        return "\n".join(self.functions.values())

    @property
    def has_custom_vjp(self) -> bool:
        return any("pw.custom_vjp = " in text.partition("\n")[0] for text in self.functions.values())

    def adopt(self, other: Module) -> None:
        """Adds the functions of a finished trace but its main."""
        self.functions |= {symbol: text for symbol, text in other.functions.items() if symbol != "@main"}


class Graph:
    """One function. What it uses from outside becomes further arguments."""

    def __init__(self, module: Module, parent: Graph | None = None) -> None:
        self.module, self.parent = module, parent
        self.arguments: list[Tracer] = []
        # For each of the last arguments, the parent's tracer or the caller's array that it stands for.
        self.captured: list[Any] = []
        self.lines: list[str] = []
        # The names of the Python ints that meet an int32.
        self.narrowed: set[str] = set()
        # If it may write to the arrays of the functions around it: what each such memory held before.
        self.borrowed: dict[aliasing.Memory, Tracer] | None = None
        # By name, for the values that would not be NumPy's outside the trace.
        self._libraries: dict[str, str] = {}
        self._argument_attributes: list[str] = []
        self._spellings: dict[str, str] = {}
        # The operands of the op that gave each value.
        self._sources: dict[str, tuple[str, ...]] = {}
        # The names of each call's results, by its line.
        self._calls: dict[int, list[str]] = {}
        self._lifted: dict[Hashable, Tracer] = {}
        self._copies: dict[tuple[Type, bytes], Tracer] = {}
        # By a size's key: the first tensor and axis that have it, and its value as an index.
        self._carriers: dict[Hashable, tuple[Tracer, int]] = {}
        self._indices: dict[Hashable, Tracer] = {}

    @contextlib.contextmanager
    def recording(self) -> Iterator[None]:
        outer, _active.graph = _active.graph, self
        try:
            yield
        finally:
            _active.graph = outer

    def format_type(self, type: Type) -> str:
        """Asked once for each new value. A subclass may write `?` for any size."""
        return _format_type(type)

    def _define(self, name: str, type: Type) -> Tracer:
        self._spellings[name] = self.format_type(type)
        for axis, size in enumerate(type.shape):
            if isinstance(size, Size):
                self._carriers.setdefault(size.key, (Tracer(self, name, type), axis))
        return Tracer(self, name, type)

    def get_library(self, x: Tracer) -> str:
        return "numpy" if x.type.weak else self._libraries.get(x.name, "numpy")

    def set_library(self, x: Tracer, library: str) -> None:
        if library != "numpy" or x.name in self._libraries:
            self._libraries[x.name] = library

    def give_to(self, library: str, value: Tracer) -> Tracer:
        """The same value as an array of that library. Others may hold it as theirs, so it needs a name of its own."""
        if self.get_library(value) != library:
            self.set_library(value := self.op("tensor.cast", [value], value.type), library)
        return value

    def may_not_run(self) -> bool:
        """Whether it lies in a branch, a loop or a batch. Only the function of a derivative may borrow."""
        return self.parent is not None and (self.borrowed is None or self.parent.may_not_run())

    def borrow(self, memory: aliasing.Memory) -> None:
        if self.borrowed is None:
            raise ValueError(
                "the function of a loop, a cond, a vmap or a custom derivative cannot write to an array that it shares "
                "with the code around it; in a loop make the array part of the carry, and else return a changed copy"
            )
        self.borrowed.setdefault(memory, memory.value)

    def add_argument(self, type: Type, attributes: str = "", library: str = "") -> Tracer:
        self.arguments.append(argument := self._define(f"%a{len(self.arguments)}", type))
        self.set_library(argument, "numpy" if type.weak else library or self.module.library)
        self._argument_attributes.append(f" {{{attributes}}}" if attributes else "")
        return argument.retype(type)

    def _format(self, values: Sequence[Tracer]) -> tuple[str, str]:
        return ", ".join(value.name for value in values), ", ".join(self._spellings[value.name] for value in values)

    def emit(self, op: str, operands: Sequence[Tracer], types: Sequence[Type], **attributes: Any) -> list[Tracer]:
        if deepest := max((len(type.shape) for type in types if len(type.shape) > MAX_RANK), default=0):
            raise ValueError(f"pw takes at most {MAX_RANK} axes, but this has {deepest}")
        if op in STATE_THEIR_SHAPE:
            operands = [*operands, *(self.index(size) for size in types[0].shape if isinstance(size, Size))]
        results = [self._define(f"%v{len(self.lines)}_{i}", type) for i, type in enumerate(types)]
        self._sources |= dict.fromkeys((result.name for result in results), tuple(x.name for x in operands))
        if self._libraries:
            library = next((own for x in operands if (own := self._libraries.get(x.name, "numpy")) != "numpy"), "numpy")
            for result in results:
                self.set_library(result, library)
        (inputs, input_types), (names, result_types) = self._format(operands), self._format(results)
        given = ", ".join(_format_attribute(name, value) for name, value in attributes.items() if value is not False)
        call, place = f'"{op if "." in op else "pw." + op}"({inputs}) {{{given}}} : ({input_types})', locate().format()
        if op in STATE_THEIR_SHAPE and (stated := _format_type(types[0])) != result_types:
            self.lines.append(f"{names}_stated = {call} -> {stated} {place}")
            call = f'"tensor.cast"({names}_stated) : ({stated})'
        if op == "func.call" and results:
            self._calls[len(self.lines)] = [result.name for result in results]
        if results:
            self.lines.append(f"{names} = {call} -> ({result_types}) {place}")
        return results

    def op(self, op: str, operands: Sequence[Tracer], type: Type, **attributes: Any) -> Tracer:
        return self.emit(op, operands, [type], **attributes)[0]

    def constant(self, value: Any, element: str, weak: bool = False) -> Tracer:
        if (literal := get_literal_element(element)) != element:
            wide = self.constant(value, literal)
            return self.op("cast", [wide], Type(element, wide.shape, weak))
        if not is_float(element) and type(value) is float:
            value = int(value)
        array = np.asarray(value, NAMES[element])
        stated = Type(element, array.shape, weak)
        if self.module.operands and (operand := self.module.operands.for_constant(array)) is not None:
            return self._take_operand(operand).retype(stated)
        data = f'"0x{array.tobytes().hex()}"' if array.size else ""
        return self.op("constant", [], stated, value=f"dense<{data}> : {_format_type(stated)}")

    def index(self, size: Any) -> Tracer:
        """A size as a value of MLIR's type `index`."""
        if (key := get_key(size)) not in self._indices:
            self._indices[key] = self._compute_index(size)
        return self._indices[key]

    def _compute_index(self, size: Any) -> Tracer:
        def fold(op: str, operands: Sequence[Any]) -> Tracer:
            return functools.reduce(lambda a, b: self.op(f"arith.{op}", [a, b], INDEX), map(self.index, operands))

        if not isinstance(size, Size):
            return self.op("arith.constant", [], INDEX, value=f"{size} : index")
        atom = size.atom
        if size.key not in self._carriers and atom and atom.kind == "broadcast":
            tensors = [self.op("zeros", [], Type("i1", (operand,))) for operand in atom.operands]
            functools.reduce(
                lambda a, b: self.op("or", [a, b], Type("i1", broadcast_shapes(a.shape, b.shape))), tensors
            )
        if size.key not in self._carriers and atom and atom.kind == "argument":
            # Functions take only tensors, so the size comes in as the length of one that is never stored.
            assert self.parent is not None
            self.lift(self.parent.op("zeros", [], Type("i1", (size,))))
        if size.key in self._carriers:
            tensor, axis = self._carriers[size.key]
            return self.op("tensor.dim", [tensor, self.index(axis)], INDEX)
        if atom:
            return fold(f"{atom.kind}si", atom.operands)
        terms = [Size(size.scope, {term: factor}) if term else factor for term, factor in size.terms.items()]
        if len(terms) > 1:
            return fold("addi", terms)
        ((term, factor),) = size.terms.items()
        return fold("muli", [Size(size.scope, {(number,): 1}) for number in term] + [factor] * (factor != 1))

    def lift(self, x: Any) -> Tracer:
        """A value of this graph for a tracer, a number or an array. It is a new tracer, which nothing else sees."""
        value = self._lift(x)
        if self.module.follows_no_grad and is_float(value.element) and self.module.is_under_no_grad():
            return self.op("stop_gradient", [value], value.type)
        return value

    def _lift(self, x: Any) -> Tracer:
        if isinstance(x, Tracer):
            value = aliasing.peek(x)
            if value.graph is self:
                return value
            if self.parent is None:
                raise ValueError(ESCAPED)
            outer = self.parent._lift(value)
            return self._capture(outer, outer.name).retype(outer.type)
        if type(x := force_if_long(x)) in NUMBERS:
            return self.constant(number := to_operand(x), NUMBERS[type(number)], weak=True)
        if type(x) is Known:
            self.module.numbers.want(x)
            return self._take_operand(x)
        if isinstance(x, Symbolic):
            return self._lift_size(x) if x.scope is self.module.sizes else self.lift(force(x))
        if isinstance(x, (list, tuple)) and any(isinstance(leaf, (Tracer, Symbolic)) for leaf in flatten(x)[0]):
            stacked: Tracer = np.stack([self.lift(item) for item in x])  # type: ignore
            return stacked
        if self.module.operands and (operand := self.module.operands.for_array(x)) is not None:
            return self._take_operand(operand)
        if isinstance(x, (np.ndarray, np.generic, list, tuple, range)):
            return self._copy_in(np.array(make_readable(x), order="C"))
        if not is_array(x):
            raise TypeError(f"expected an array or a number, but found {type(x).__name__}")
        return self._take_operand(x)

    def _take_operand(self, array: Any) -> Tracer:
        """Makes it an argument of the whole program."""
        return self.lift(self.parent._take_operand(array)) if self.parent else self._capture(array, id(array))

    def _lift_size(self, x: Symbolic) -> Tracer:
        if not isinstance(x, Formula):
            return self.op("from_size", [self.index(x)], Type("i64", (), True))
        value: Tracer = x.function(*(self.lift(item) if isinstance(item, Symbolic) else item for item in x.operands))
        type = type_of(x.hint)
        return value.retype(type) if value.element == type.element else self.op("cast", [value], type)

    def _copy_in(self, array: Any) -> Tracer:
        """An array is held once, however often it is used, unless it changes meanwhile."""
        key = type_of(array), hashlib.sha256(array).digest()
        if key not in self._copies:
            if array.size <= MAX_CONSTANT_SIZE:
                self._copies[key] = self.constant(array, key[0].element)
            else:
                self._copies[key] = self._take_operand(_large_copies.setdefault(key, array))
        return self._copies[key].retype(key[0])

    def _capture(self, source: Any, key: Hashable) -> Tracer:
        if key not in self._lifted:
            own = source.type if self.parent or type(source) is Known else type_of(source)
            library = self.parent.get_library(source) if self.parent else find_library(source)
            self._lifted[key] = self.add_argument(own, library=library)
            self.captured.append(source)
        return self._lifted[key].retype(self._lifted[key].type)

    def narrow(self, value: Tracer) -> None:
        """Notes that a Python int must fit int32, which each call then checks."""
        self.narrowed.add(value.name)
        for argument, source in zip(self._lifted.values(), self.captured, strict=True):
            if self.parent and argument.name == value.name:
                self.parent.narrow(source)

    def list_dependents(self, sources: Sequence[Tracer]) -> set[str]:
        """The names of the values that are computed from any of these."""
        found = {source.name for source in sources}
        for name, operands in self._sources.items():
            if not found.isdisjoint(operands):
                found.add(name)
        return found

    def finish(
        self,
        results: Sequence[Tracer],
        is_main: bool = False,
        attributes: str = "",
        symbol: str = "",
        fixed: frozenset[int] = frozenset(),
        hosts: Mapping[int, int] | None = None,
    ) -> str:
        """Adds the function to the module, and returns its symbol. The sizes in `fixed` are static in its type.
        `hosts` gives, by an argument's position, the result that is stored in it."""

        def spell(value: Tracer) -> tuple[str, str]:
            return self._spellings[value.name], _format_type(value.type, fixed) if fixed else self._spellings[
                value.name
            ]

        # A call that nothing reads would still count against the limit on ops, twice over at each nested derivative.
        used = {result.name for result in results}.union(*self._sources.values())
        lines = [line for i, line in enumerate(self.lines) if i not in self._calls or used.intersection(self._calls[i])]
        parameters, casts, returned = [], [], []
        for position, (argument, own) in enumerate(zip(self.arguments, self._argument_attributes, strict=True)):
            inside, outside = spell(argument)
            own = f" {{pw.inplace = {hosts[position]}}}" if hosts and position in hosts else own
            parameters.append(f"{argument.name}{'_fixed' * (inside != outside)}: {outside}{own}")
            if inside != outside:
                casts.append(f"{argument.name} = tensor.cast {argument.name}_fixed : {outside} to {inside}")
        for position, result in enumerate(results):
            inside, outside = spell(result)
            returned.append(result.name if inside == outside else f"%r{position}")
            if inside != outside:
                lines.append(f"%r{position} = tensor.cast {result.name} : {inside} to {outside}")
        types = ", ".join(spell(result)[1] for result in results)
        header = f"({', '.join(parameters)}) -> ({types}) {f'attributes {{{attributes}}} ' * bool(attributes)}{{"
        text = (
            "\n  ".join([header, *casts, *lines, f'"func.return"({", ".join(returned)}) : ({types}) -> ()']) + "\n}\n"
        )
        symbol = "@main" if is_main else symbol or make_symbol(text)
        self.module.functions[symbol] = f"func.func {'' if is_main else 'private '}{symbol}{text}"
        return symbol
