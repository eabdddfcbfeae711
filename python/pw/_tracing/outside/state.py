"""Refuses state in a function whose one trace stands for any number of runs, such as the step of a loop."""

from __future__ import annotations

import sys
from types import FrameType

from pw._tracing.outside import guards
from pw._tracing.outside.assignments import list_tracers
from pw._tracing.outside.guards import MISSING, Access, Location
from pw._tracing.outside.libraries import is_library
from pw._tracing.outside.survey import Survey
from pw._tracing.outside.uses import Action, find_uses
from pw._tracing.trace import record


def _is_filled(location: Location) -> bool:
    """Filling a cache is no change, since the code would find the same there at each later run."""
    value, was_empty = location.read(), location.value is MISSING or location.value is None
    return was_empty and type(value) not in (int, float, bool) and not list_tracers(value)


def _is_changed(location: Location) -> bool:
    if not location.differs():
        return False
    if location.kind == guards.LISTING:
        is_dict = issubclass(type(location.holder), dict) and not location.key
        if not is_dict or 2 * len(location.holder) < len(location.value):
            return True
    return not all(map(_is_filled, location.list_changed()))


def _list_traced_frames() -> list[FrameType]:
    """The user's, from the innermost to that of the function that is being traced."""
    frames: list[FrameType] = []
    frame: FrameType | None = sys._getframe()
    while frame and frame.f_code is not record.__code__:
        frames += [] if is_library(frame.f_globals) else [frame]
        frame = frame.f_back
    return frames if frame else []


def _list_read_outside(tallies: list[Location]) -> list[Location]:
    """Those that the traced code around the function reads. A count that only other code reads is one of traces."""
    frames, survey, variables = _list_traced_frames(), Survey(), set[str]()
    for frame in frames:
        survey.add_frame(frame)
        for name, uses in find_uses(frame.f_code).of_variables.items():
            if any(use.steps[0].action not in (Action.TALLY, Action.WRITE) for use in uses):
                variables.add(name)
    survey.run()
    read = [own for own in survey.locations if own.access is Access.READ]
    return [
        tally
        for tally in tallies
        if (tally.kind == guards.CELL and tally.key in variables) or any(map(tally.overlaps, read))
    ]


def refuse_state(role: str, survey: Survey) -> None:
    """After the surveyed function has run."""
    if read := survey.sources.find_read():
        raise TypeError(
            f"{read[1]}: {role} {read[0]}, but it is traced once however often it runs; "
            "do that outside it and pass the values in, or use pw.rand or pw.randn with a seed that varies"
        )
    changed = [own for own in survey.locations if own.access is Access.READ and _is_changed(own)]
    if tallies := [own for own in survey.locations if own.access is Access.TALLY and own.differs()]:
        changed += _list_read_outside(tallies)
    if lines := [own.line for own in changed] + [own.line for own in survey.arrays if own.has_changed()]:
        raise TypeError(
            f"{lines[0]}: {role} changes something from outside that is also read, but it is traced once however "
            "often it runs; pass that value in, and return the new one"
        )
