"""scan, fori_loop, while_loop and cond. Each records its functions once; the compiler writes the loop."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import Any

from pw._numpy.overflow import get_bound
from pw._ops import arange
from pw._ops.operands import convert
from pw._tracing import Graph, Tracer, current, traced
from pw._tracing.outside.watching import call_stateless
from pw._tracing.shapes import expect_equal, larger, to_size
from pw._tracing.sizes import Size
from pw._tracing.trace import call_user
from pw._transforms.callee import Callee
from pw._tree import Structure, flatten
from pw._types import NAMES, Type, is_float

STEP = "the step of a loop"


def _describe(type: Type) -> str:
    return f"{NAMES[type.element]}{list(type.shape)}"


def _adapts(number: Type, other: Type) -> bool:
    """Whether a Python number takes the element of `other` where the two meet."""
    return number.weak and other.element != "i1" and (is_float(other.element) or not is_float(number.element))


def _agree(a: Type, b: Type, complaint: str) -> Type:
    """The type of a value that is `a` at one time and `b` at another."""
    if expect_equal(a.shape, b.shape):
        if a.element == b.element:
            return a._replace(weak=a.weak and b.weak)
        if _adapts(a, b):
            return a._replace(element=b.element, weak=b.weak)
        if _adapts(b, a):
            return a
    raise TypeError(complaint.format(_describe(a), _describe(b)))


def _fit(value: Tracer, type: Type) -> Tracer:
    value = convert(value, type.element)
    # Equal sizes may be a number in one branch, and follow the call's sizes in the other.
    if any(isinstance(a, Size) != isinstance(b, Size) for a, b in zip(value.shape, type.shape, strict=True)):
        return current().op("tensor.cast", [value], type)
    return value.retype(type)


def _lift(tree: Any) -> tuple[list[Tracer], Structure]:
    leaves, structure = flatten(tree)
    return [current().lift(leaf) for leaf in leaves], structure


def _record_step(
    step: Callable[..., tuple[Any, Any]], init: Any, slices: Sequence[Type] = ()
) -> tuple[Callee, list[Tracer], Structure]:
    """`step` takes the carry and the slices, and gives the next carry and an output.

    A Python number in `init` takes the type that the step makes of it, so the step may be traced again.
    """
    firsts, structure = _lift(init)
    types = [first.type for first in firsts]

    def body(*arguments: Tracer) -> Any:
        carry, output = step(structure.rebuild(arguments), *arguments[len(firsts) :])
        leaves = structure.align(carry, "carry that a step gives")
        for position, leaf in enumerate(leaves):
            if leaf is None or isinstance(leaf, (tuple, list, dict)):
                raise TypeError(f"a step must give an array where the carry has one, not a {type(leaf).__name__}")
            value = current().lift(leaf)
            complaint = "a carry must keep its type and shape, but a step makes {1} of {0}"
            types[position] = _agree(types[position], value.type, complaint)
            leaves[position] = _fit(value, types[position])
        return leaves, output

    # In a first trace that may be thrown away, inner loops are traced only once. Else each level would double the work.
    module = current().module
    is_inside_trial, is_trial = module.is_tentative, any(type.weak for type in types)
    while True:
        taken, functions, was_unsettled = list(types), dict(module.functions), module.is_unsettled
        module.is_tentative, module.is_unsettled = is_inside_trial or is_trial, False
        try:
            callee = Callee(body, [], [*taken, *slices])
            is_settled = not module.is_unsettled
        finally:
            module.is_tentative, module.is_unsettled, is_trial = is_inside_trial, was_unsettled, False
        is_settled &= all((a.element, a.weak) == (b.element, b.weak) for a, b in zip(taken, types, strict=True))
        if is_settled or is_inside_trial:
            module.is_unsettled |= not is_settled
            return callee, list(map(_fit, firsts, types)), structure
        module.functions = functions


def _segments(*groups: Sequence[Tracer]) -> str:
    return f"array<i32: {', '.join(str(len(group)) for group in groups)}>"


def _scan(step: Callable[[Any, Any], Any], init: Any, xs: Any, length: Any, reverse: bool) -> tuple[Any, Any]:
    inputs, input_structure = _lift(xs)
    if any(not x.shape for x in inputs):
        raise ValueError("scan steps along the first axis of each array in xs, but one is a scalar")
    lengths = [x.shape[0] for x in inputs] + ([] if length is None else [to_size(length)])
    if not lengths:
        raise ValueError("scan needs xs, or a length")
    if not all(expect_equal(other, lengths[0]) for other in lengths):
        raise ValueError(f"the arrays in xs and the length must agree on the steps, but give {lengths}")
    if isinstance(lengths[0], int) and lengths[0] < 0:
        raise ValueError(f"scan cannot take {lengths[0]} steps")

    def of_slices(carry: Any, *slices: Tracer) -> Any:
        returned = call_stateless(STEP, step, carry, input_structure.rebuild(slices))
        if not isinstance(returned, (tuple, list)) or len(returned) != 2:
            raise TypeError("the function of a scan must return a pair: the carry, and an output or None")
        return returned

    callee, firsts, structure = _record_step(of_slices, init, [Type(x.element, x.shape[1:]) for x in inputs])
    steps = [] if length is None else [current().index(lengths[-1])]
    stacks = [Type(y.element, (lengths[0], *y.shape)) for y in callee.results[len(firsts) :]]
    results = current().emit(
        "scan",
        [*firsts, *inputs, *callee.operands, *steps],
        [*(first.type for first in firsts), *stacks],
        callee=callee.symbol,
        reverse=bool(reverse),
        operandSegmentSizes=_segments(firsts, inputs, callee.operands, steps),
    )
    return structure.rebuild(results), callee.structure.rebuild(results)[1]


def scan(
    f: Callable[[Any, Any], Any],
    init: Any,
    xs: Any = None,
    length: int | None = None,
    reverse: bool = False,
    unroll: int | bool = 1,
) -> tuple[Any, Any]:
    """Runs `carry, y = f(carry, x)` for each `x` along the first axis of `xs`. Gives the last carry, and `y` stacked.

    Each of them may be a nest of arrays. A carry keeps its types and shapes. With `reverse` the last `x` comes first,
    and each `y` keeps its place. `unroll` is there for JAX's callers, and changes nothing.
    """
    return traced(lambda init, xs: _scan(f, init, xs, length, reverse))(init, xs)


def _get_flag(value: Any, role: str) -> Tracer:
    flag = current().lift(value)
    if flag.shape:
        raise TypeError(f"{role} must be a scalar, but is {_describe(flag.type)}; see pw.vmap and pw.where")
    return flag if flag.element == "i1" else flag != 0


def _while(test: Callable[[Any], Any], step: Callable[[Any], Any], init: Any, max_steps: Any) -> Any:
    def ask(carry: Any) -> Tracer:
        leaves, structure = _lift(carry)
        return _get_flag(
            call_stateless("the condition of a loop", test, structure.rebuild(leaves)), "the condition of a while_loop"
        )

    # The condition must see each carry in the type that the loop gives it.
    plain, firsts, structure = _record_step(lambda carry: (call_stateless(STEP, step, carry), None), init)

    def step_and_ask(_: Tracer, *carry: Tracer) -> list[Tracer]:
        shared = map(current().lift, plain.operands)
        after = current().emit("func.call", [*carry, *shared], [x.type for x in carry], callee=plain.symbol)
        return [ask(structure.rebuild(after)), *after]

    carries = [ask(structure.rebuild(firsts)), *firsts]
    callee = Callee(step_and_ask, [], [x.type for x in carries])
    if isinstance(max_steps, int) and max_steps < 0:
        raise ValueError(f"while_loop cannot take {max_steps} steps")
    steps = [] if max_steps is None else [current().index(to_size(max_steps))]
    results = current().emit(
        "while",
        [*carries, *callee.operands, *steps],
        [x.type for x in carries],
        callee=callee.symbol,
        operandSegmentSizes=_segments(carries, callee.operands, steps),
    )
    return structure.rebuild(results[1:])


def while_loop(
    cond_fun: Callable[[Any], Any], body_fun: Callable[[Any], Any], init_val: Any, *, max_steps: int | None = None
) -> Any:
    """Runs `value = body_fun(value)` for as long as `cond_fun(value)` holds, and gives the last value.

    Reverse mode needs a bound, `max_steps`. A loop that would take more steps than that raises `pw.Error`.
    """
    return traced(lambda init: _while(cond_fun, body_fun, init, max_steps))(init_val)


def _fori(lower: Any, upper: Any, step: Callable[[Any, Any], Any], init: Any) -> Any:
    bounds = [current().lift(bound) for bound in (lower, upper)]
    if any(bound.shape or is_float(bound.element) for bound in bounds):
        raise TypeError(f"the bounds of a fori_loop must be integers, not {[_describe(x.type) for x in bounds]}")

    def bounded(index: Tracer) -> Tracer:
        """Arithmetic on the index needs no check for overflow where its bounds rule that out."""
        if index.type.weak and index.element == "i64":
            index.int_bound = max(get_bound(x) or (0 if type(x) is int else 2.0**63) for x in (lower, upper))
        return index

    if isinstance(lower, Tracer) or isinstance(upper, Tracer):
        advance = lambda state: (state[0] + 1, call_user(step, bounded(state[0]), state[1]))
        return _while(lambda state: state[0] < upper, advance, (lower, init), None)[1]
    count = larger(to_size(upper) - to_size(lower), 0)
    number: Callable[[Tracer], Tracer] = lambda i: bounded((i + lower).retype(Type("i64", (), True)))
    return _scan(lambda carry, i: (call_user(step, number(i), carry), None), init, arange(count), None, False)[0]


def fori_loop(
    lower: Any, upper: Any, body_fun: Callable[[Any, Any], Any], init_val: Any, *, unroll: int | bool | None = None
) -> Any:
    """Runs `value = body_fun(i, value)` for `i` from `lower` up to `upper` - 1, and gives the last value.

    If a bound is a traced value, and not a number or a size, this is a `while_loop` with no bound on its steps.
    """
    return traced(lambda lower, upper, init: _fori(lower, upper, body_fun, init))(lower, upper, init_val)


def _cond(predicate: Any, functions: Sequence[Callable[..., Any]], operands: Any) -> Any:
    flag, outer = _get_flag(predicate, "the predicate of a cond"), current()
    leaves, operand_structure = _lift(operands)
    graphs = [Graph(outer.module, outer) for _ in functions]
    returned = []
    for graph, function in zip(graphs, functions, strict=True):
        with graph.recording():
            returned.append(
                call_stateless("a branch of a cond", function, *operand_structure.rebuild(map(graph.lift, leaves)))
            )
    structure = flatten(returned[0])[1]
    given = [structure.align(tree, "results of the second branch") for tree in returned]
    if len(flatten(returned[1])[0]) != len(given[0]):
        raise TypeError("the branches of a cond must give the same number of arrays")
    for graph, own in zip(graphs, given, strict=True):
        with graph.recording():
            own[:] = map(graph.lift, own)
    complaint = "the branches of a cond must give the same types and shapes, but give {0} and {1}"
    types = [_agree(a.type, b.type, complaint) for a, b in zip(*given, strict=True)]

    # Both branches take what either uses.
    shared = list({x.name: x for graph in graphs for x in graph.captured}.values())
    symbols = []
    for graph, own in zip(graphs, given, strict=True):
        with graph.recording():
            inner = graph.finish(list(map(_fit, own, types)))
        names = [x.name for x in graph.captured]

        def branch(*arguments: Tracer, inner: str = inner, names: list[str] = names) -> list[Tracer]:
            by_name = {x.name: argument for x, argument in zip(shared, arguments, strict=True)}
            return current().emit("func.call", [by_name[name] for name in names], types, callee=inner)

        symbols.append(Callee(branch, [], [x.type for x in shared]).symbol)
    return structure.rebuild(outer.emit("cond", [flag, *shared], types, if_true=symbols[0], if_false=symbols[1]))


def cond(pred: Any, true_fun: Callable[..., Any], false_fun: Callable[..., Any], *operands: Any) -> Any:
    """`true_fun(*operands)` if the scalar `pred` is true or not 0, and else `false_fun(*operands)`. Only one runs."""
    return traced(lambda pred, operands: _cond(pred, (true_fun, false_fun), operands))(pred, operands)
