"""Runs the user's function in a trace, and finds what that trace depends on."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from pw._arrays import has_history, is_array, is_tensor
from pw._core import check_guards
from pw._tracing import modules
from pw._tracing.calling import Trace
from pw._tracing.graph import current
from pw._tracing.outside import guards
from pw._tracing.outside.assignments import Assigning, Assignments, list_assigned
from pw._tracing.outside.guards import MISSING, Access, Guard, Location
from pw._tracing.outside.operands import Operands, Steady
from pw._tracing.outside.state import refuse_state
from pw._tracing.outside.survey import Survey
from pw._tracing.trace import Options, Static, StaticModule, call_user, record
from pw._tree import Structure, flatten


class Watched(NamedTuple):
    trace: Trace
    # While they hold, the trace serves other calls. None if it serves only this one.
    guards: tuple[Guard, ...] | None
    # For the next trace of the same call.
    steady: Steady
    # What the call must do with the trace's results, if the function assigns some of them to outside places.
    assignments: Assignments | None = None
    # Objects whose ids are in the trace's key.
    held: Sequence[Any] = ()


def _list_classes(structure: Structure) -> Iterator[Any]:
    """A named tuple may have methods, and the key of a dict may be any object."""
    yield from (structure.kind, *structure.keys)
    for child in structure.children:
        yield from _list_classes(child)


def _add_module(survey: Survey, module: Any, held: list[Any]) -> None:
    """Modules whose plain settings are equal share a trace, so only the other settings need guards."""
    settings, hooks = modules.list_settings(module), modules.list_hooks(module)

    def read(name: str) -> None:
        held.append(settings[name])
        survey.escape(settings[name])

    survey.escape_class(type(module), False)
    survey.read_by_name(settings, read)
    held.extend(hooks)
    survey.escape_all([*hooks, *modules.list_global_hooks()])
    for child in modules.list_children(module):
        _add_module(survey, child, held)


def _survey_call(function: Any, leaves: Sequence[Any], structure: Structure, held: list[Any]) -> Survey:
    survey, rest, own = Survey(), iter(leaves), list[Any]()
    for leaf in rest:
        own.append(leaf)
        if type(leaf) is StaticModule:
            _add_module(survey, leaf.value, held)
            modules.skip_tensors(leaf.value, rest)
    args, kwargs = structure.rebuild(own)
    given = dict(enumerate(args)) | kwargs
    survey.add_call(function, {position: x.value for position, x in given.items() if type(x) is Static})
    survey.escape_all(_list_classes(structure))
    survey.run()
    return survey


def _is_on_host(x: Any) -> bool:
    return x.is_cpu if is_tensor(x) else not hasattr(x, "__dlpack_device__") or x.__dlpack_device__()[0] == 1


def _list_guards(survey: Survey) -> tuple[Guard, ...] | None:
    """None if the function has changed what it reads, or has read what no guard can check."""
    if survey.is_unguarded or survey.sources.needs_new_trace or survey.sources.find_read():
        return None
    of_arrays = survey.arrays.list_guards()
    if of_arrays is None or not check_guards(found := (*survey.locations.list_guards(), *of_arrays)):
        return None
    return found


def watch(function: Any, leaves: Sequence[Any], structure: Structure, options: Options, steady: Steady) -> Watched:
    """Records a trace. `steady` is that of the call's last trace, if that has gone stale, and else empty."""
    held: list[Any] = []
    survey = _survey_call(function, leaves, structure, held)
    # JAX has its own cache, and may narrow an operand.
    steady = {} if any(has_history(x) and not is_tensor(x) for x in leaves) else steady
    foreign = [x for x in leaves if (is_array(x) or has_history(x)) and not isinstance(x, (np.ndarray, np.generic))]
    is_on_host = bool(steady) and all(map(_is_on_host, foreign))
    operands = Operands(survey.arrays, steady, is_on_host, not foreign and not options.is_standalone)
    assignments = Assignments([])

    def run(*args: Any, **kwargs: Any) -> Any:
        nonlocal assignments
        current().module.operands = operands
        twins = flatten((args, kwargs))[0]
        with survey.sources.listening(), survey.arrays.watching(operands.may_take):
            result = call_user(function, *args, **kwargs)
        if options.is_standalone:
            refuse_state("an exported function", survey)
        to_modules = [
            (Location(guards.ATTRIBUTE, module, name, MISSING, Access.WRITE, ""), value)
            for module, name, value in modules.list_assignments(twins)
        ]
        assignments = Assignments([*list_assigned(survey.locations), *to_modules])
        return Assigning(result, assignments.values) if assignments else result

    trace = record(run, leaves, structure, options, survey.list_functions())
    outside = [own.view for own in survey.arrays if own.snapshot is not None] if trace.written else []
    trace = trace._replace(captured=operands.settle(trace.captured), outside=outside)
    # A tensor from outside may be one that the function has just made, such as `weight.T`.
    serves_once = assignments or any(map(has_history, trace.captured))
    found = None if serves_once else _list_guards(survey)
    return Watched(trace, found, operands.find_steady(), assignments or None, held)


def call_stateless(role: str, function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Runs a function whose one trace stands for any number of runs, so that it must not carry state between them."""
    survey = Survey()
    # The lists and dicts among the arguments, such as a carry, are new at each run.
    survey.add_call(function, {})
    survey.escape_all(flatten((args, kwargs))[0])
    survey.run()
    with survey.sources.listening():
        result = call_user(function, *args, **kwargs)
    refuse_state(role, survey)
    return result
