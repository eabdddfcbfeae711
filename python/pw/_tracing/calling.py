"""A finished trace: which calls it serves, and how one of them runs."""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple, cast

import numpy as np

from pw._arrays import Program, is_followed, is_tensor, is_writable, make_readable, make_weak, note_writes
from pw._core import run_steps
from pw._tracing.arguments import Written
from pw._tracing.layouts import Questions
from pw._tracing.numbers import Known, Tape, to_operand
from pw._tracing.outcome import Argument, Changes, Offset, Source, View
from pw._tracing.overlaps import Overlap, find_overlaps
from pw._tracing.sizes import Scope, Symbolic
from pw._tracing.steps import Steps, get_input
from pw._tree import LEAF, Structure, map_parts
from pw._types import Shape

# The kinds of pick that `Dispatcher._remember` takes.
ARRAY, NUMBER, SCALAR, ARGUMENT = range(4)


def _is_dense(x: Any) -> bool:
    return bool(x.is_contiguous() if is_tensor(x) else isinstance(x, np.ndarray) and x.flags.c_contiguous)


def _choose_rebuilder(structure: Structure) -> Any:
    is_flat = structure.kind in (tuple, list) and all(child == LEAF for child in structure.children)
    return structure.kind if is_flat else None if structure == LEAF else structure.rebuild


class Trace(NamedTuple):
    program: Program
    # How many arguments it takes from the call.
    arguments: int
    # The operands that follow the arguments: arrays from outside, and numbers that Python must compute.
    captured: list[Any]
    structure: Structure
    # Where each leaf of the structure comes from.
    sources: list[Source]
    # The positions of the Python ints that must fit int32.
    narrowed: list[int]
    # The positions of the program's results that have a Python number's type, and of those that are NumPy's scalars.
    numbers: list[int]
    scalars: list[int]
    # The positions of those that JAX would type weakly, although they are arrays.
    weak_arrays: list[int]
    sizes: Scope
    tape: Tape
    layouts: Questions
    # The text for others to run, if `program` will not do. It computes views too. And where Python has compared sizes,
    # `program` is right only for the calls that `sizes` admits, so those sizes are static in this text's types.
    whole_text: str | None
    # Of the results.
    shapes: list[Shape]
    # The program that stores results in the operands that are donated or written, and the positions of those.
    in_place: Program | None
    hosts: list[int]
    written: list[Written]
    overlaps: list[Overlap]
    # Where the function has changed the lists and dicts among its arguments. The structure then holds the new values.
    changes: Changes | None
    # The NumPy arrays that the function reads from outside.
    outside: Sequence[Any] = ()

    @property
    def has_conditions(self) -> bool:
        """Whether it serves only some of the calls with these types and shapes."""
        return bool(self.tape.is_needed or self.layouts.may_change or self.written)

    def admits(self, sizes: Sequence[Any], arguments: Sequence[Any]) -> bool:
        """For a call whose `sizes` the scope admits."""
        if self.tape.is_needed and not self.tape.admits(sizes, arguments):
            return False
        if self.written and find_overlaps(arguments, [x.position for x in self.written]) != self.overlaps:
            return False
        return self.layouts.admits(arguments, sizes)

    def get_operands(self, sizes: Sequence[Any], arguments: Sequence[Any]) -> list[Any]:
        operands = [*arguments, *self.captured]
        for position in range(len(arguments), len(operands)):
            if type(x := operands[position]) is Known:
                operands[position] = to_operand(self.tape.get(x, sizes, arguments))
        for position in self.narrowed:
            if not -(2**31) <= operands[position] < 2**31:
                raise OverflowError(f"{operands[position]} does not fit the int32 array that it meets")
        return operands

    def _check_writes(self, operands: Sequence[Any]) -> None:
        for own in self.written:
            own.check(operands[own.position])
        if others := [*operands[len(operands) - len(self.captured) :], *self.outside]:
            arrays = [*(operands[own.position] for own in self.written), *others]
            for overlap in find_overlaps(arrays, range(len(self.written))):
                if overlap.other >= len(self.written):
                    raise ValueError(
                        f"{self.written[overlap.written].place} writes to an argument that the function also reads "
                        "from outside; use the argument alone, or pass a copy"
                    )

    def _run(self, operands: Sequence[Any], sizes: Sequence[Any]) -> Sequence[Any]:
        readable = list(map(make_readable, operands))
        if self.written:
            self._check_writes(operands)
        if self.in_place and not self.overlaps:
            hosts = [operands[position] for position in self.hosts]
            is_direct = all(readable[i] is operands[i] and is_writable(operands[i]) for i in self.hosts)
            is_direct = is_direct and all(_is_dense(operands[own.position]) for own in self.written)
            if is_direct and (results := self.in_place.executable(*readable)):
                note_writes(hosts)
                return results
        for position in {*(own.position for own in self.written), *(own.other for own in self.overlaps)}:
            if is_tensor(x := operands[position]):
                # Autograd saves the arguments, and would find this one changed.
                readable[position] = x.clone()
        find_shapes = lambda: self.sizes.evaluate(self.shapes, sizes)
        found = self.program(readable, find_shapes) if self.shapes else ()
        for own in self.written:
            own.assign(operands[own.position], found[own.result])
        return found

    def settle(self, results: Sequence[Any]) -> list[Any]:
        """As an array, a number such as a step count would widen the arrays that it meets next."""
        results = list(results)
        for position in self.numbers:
            results[position] = make_weak(x) if is_followed(x := results[position]) else x.item()
        for position in self.weak_arrays:
            results[position] = make_weak(results[position])
        for position in self.scalars:
            if type(results[position]) is np.ndarray:
                results[position] = results[position][()]
        return results

    def _plan_delivery(self, sizes: Sequence[Any]) -> tuple[Any, ...]:
        """The steps from the program's results and then its operands to what the structure holds."""
        first, steps, found = len(self.shapes), Steps(), dict[Source, int]()
        fix: Callable[[Any], Any] = lambda x: self.sizes.evaluate([[x]], sizes)[0][0] if isinstance(x, Symbolic) else x

        def add(source: View | Known) -> int:
            if isinstance(source, Known):
                arguments = map(get_input, range(first, first + self.arguments))
                return steps.add_call(lambda *given: self.tape.get(source, sizes, given), *arguments)
            whole, mimic, parameters = find(source.source), source.mimic, map_parts(fix, source.parameters)
            if not source.has_offsets:
                return steps.add_call(mimic, whole, *map(steps.add_constant, parameters))

            def take(array: Any, *results: Any) -> Any:
                place: Callable[[Any], Any] = lambda x: int(results[x.result]) if isinstance(x, Offset) else x
                return mimic(array, *map_parts(place, parameters))

            return steps.add_call(take, whole, *map(get_input, range(first)))

        def find(source: Source) -> int:
            if isinstance(source, (int, Argument)):
                return get_input(source if isinstance(source, int) else first + source.position)
            if source not in found:
                found[source] = add(source)
            return found[source]

        positions, rebuild = list(map(find, self.sources)), _choose_rebuilder(self.structure)
        # A lone view or number is the last value already.
        if rebuild or positions[0] < 0:
            steps.add_call(lambda *leaves: rebuild(leaves) if rebuild else leaves[0], *positions)
        return tuple(steps.steps)

    def make_shortcut(self, sizes: Sequence[Any]) -> tuple[Any, Any, Any, Any, tuple[Any, ...]]:
        """What `Dispatcher._remember` takes, for calls with these sizes whose arguments are all arrays and numbers."""
        admits: Any = functools.partial(self.admits, sizes) if self.has_conditions else None
        if admits and not (self.written or self.layouts.may_change):
            admits = self.tape.list_tests(sizes)
        needs_python = self.hosts or self.written or self.narrowed or self.changes or self.weak_arrays
        if needs_python or any(type(x) is Known for x in self.captured):
            return admits, None, None, lambda arguments: self.call(self.get_operands(sizes, arguments), sizes), ()
        kinds = dict.fromkeys(self.numbers, NUMBER) | dict.fromkeys(self.scalars, SCALAR)
        results = [(kinds.get(position, ARRAY), position) for position in range(len(self.shapes))]
        if any(isinstance(x, (View, Known)) for x in self.sources):
            if not results:
                return admits, None, None, self._plan_delivery(sizes), ()
            picks, rebuild = results + [(ARGUMENT, i) for i in range(self.arguments)], self._plan_delivery(sizes)
        else:
            picks = [(ARGUMENT, x.position) if isinstance(x, Argument) else results[cast(int, x)] for x in self.sources]
            rebuild = _choose_rebuilder(self.structure)
        are_results = picks == [(ARRAY, position) for position in range(len(results))]
        return admits, self.program.executable, None if are_results else picks, rebuild, tuple(self.captured)

    def call(self, operands: Sequence[Any], sizes: Sequence[Any], tree: Any = None) -> Any:
        """`sizes` are those of `describe_call`, and `tree` has the arguments as the caller gave them."""
        results = self.settle(self._run(operands, sizes))
        if not self.changes and self.sources == list(range(len(results))):
            return self.structure.rebuild(results)
        returned = run_steps(self._plan_delivery(sizes), (*results, *operands))
        if not self.changes:
            return returned
        self.changes.apply(tree, returned[1])
        return returned[0]
