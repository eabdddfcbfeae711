"""Writes programs op by op with the package's tracer, for the tests that need more than Python's functions give: any op
of the dialect, `?` on any axis of any value, and results in place.

A body takes an `Ops` and then its arguments, which are `pw.Tracer`s.
"""

import numpy as np

from pw._tracing import Graph, Module, Tracer, current
from pw._types import Type
from pw_run import PW_RUN, Program

__all__ = ["DTYPES", "PREDICATES", "PW_RUN", "Program", "as_tuple", "element_of", "list_results", "never", "trace"]

# NumPy has no bfloat16, so it travels as two opaque bytes.
DTYPES = {"f16": "f2", "bf16": "V2", "f32": "f4", "f64": "f8", "i1": "?", "i32": "i4", "i64": "i8"}
PREDICATES = {"eq", "ne", "lt", "le", "gt", "ge", "isnan", "isfinite"}
INDEX = Type("index")


def never(shape, axis):
    return False


def as_tuple(results):
    return tuple(results) if isinstance(results, (tuple, list)) else (results,)


def element_of(array):
    return next(name for name, dtype in DTYPES.items() if array.dtype == np.dtype(dtype))


class HidingGraph(Graph):
    """`hides(shape, axis)` says which sizes are written as `?`."""

    def __init__(self, module, hides):
        super().__init__(module)
        self.hides, self.next_text = hides, None

    def format_type(self, type):
        text, self.next_text = self.next_text, None
        if text or type == INDEX:
            return text or "index"
        sizes = ("?x" if self.hides(type.shape, axis) else f"{size}x" for axis, size in enumerate(type.shape))
        return f"tensor<{''.join(sizes)}{type.element}>"

    def record(self, body, types, hosts):
        """The results of `body`. `hosts` maps arguments to the results that they hold, whose type they must have."""
        texts = [self.format_type(type) for type in types]
        with self.recording():
            for position, (type, self.next_text) in enumerate(zip(types, texts, strict=True)):
                self.add_argument(type, f"pw.inplace = {hosts[position]}" if position in hosts else "")
            results = list(as_tuple(body(Ops(), *self.arguments)))
            for argument, position in hosts.items():
                self.next_text = texts[argument]
                results[position] = self.op("tensor.cast", [results[position]], results[position].type)
        return results


class Ops:
    """Any attribute that is not listed here is the pointwise op of that name."""

    def op(self, op, operands, shape, element="", **attributes):
        type = Type(element or operands[-1].element, tuple(map(int, shape)))
        return current().op(op, operands, type, **attributes)

    def constant(self, number, element):
        return current().constant(number, element)

    def index(self, number):
        return current().op("arith.constant", [], INDEX, value=f"{number} : index")

    def size(self, x, axis):
        return current().op("tensor.dim", [x, self.index(axis)], INDEX)

    def size_arithmetic(self, op, a, b):
        return current().op(f"arith.{op}", [a, b], INDEX)

    def pointwise(self, op, *operands, **attributes):
        element = next(v.element for v in operands[op == "select" :] if isinstance(v, Tracer))
        values = [v if isinstance(v, Tracer) else self.constant(v, element) for v in operands]
        shape = np.broadcast_shapes(*(v.shape for v in values))
        return self.op(op, values, shape, "i1" if op in PREDICATES else element, **attributes)

    def __getattr__(self, op):
        return lambda *operands, **attributes: self.pointwise(op, *operands, **attributes)

    def cast(self, x, element):
        return self.op("cast", [x], x.shape, element)

    def reduce(self, op, x, axes, keep):
        axes = list(range(x.ndim) if axes is None else axes)
        reduced = {axis % x.ndim for axis in axes}
        shape = [1 if i in reduced else n for i, n in enumerate(x.shape) if keep or i not in reduced]
        return self.op(op, [x], shape, axes=axes, keep_dims=keep)

    def sum(self, x, axes=None, keep=False):
        return self.reduce("sum", x, axes, keep)

    def mean(self, x, axes=None, keep=False):
        return self.reduce("mean", x, axes, keep)

    def reduce_max(self, x, axes=None, keep=False):
        return self.reduce("reduce_max", x, axes, keep)

    def reshape(self, x, shape):
        return self.op("reshape", [x], shape)

    def transpose(self, x, permutation):
        return self.op("transpose", [x], [x.shape[axis] for axis in permutation], permutation=list(permutation))

    def slice(self, x, axis, start, stop):
        shape = list(x.shape)
        shape[axis] = len(range(shape[axis])[start:stop])
        return self.op("slice", [x], shape, axis=axis, start=start, stop=stop)

    def concat(self, parts, axis):
        shape = list(parts[0].shape)
        shape[axis] = sum(part.shape[axis] for part in parts)
        return self.op("concat", parts, shape, axis=axis)

    def mm(self, a, b):
        return self.op("mm" if a.ndim == 2 else "bmm", [a, b], (*a.shape[:-1], b.shape[-1]))

    def contract(self, subscripts, a, b):
        operands, result = subscripts.split("->")
        sizes = dict(zip(operands.replace(",", ""), a.shape + b.shape, strict=True))
        return self.op("contract", [a, b], [sizes[letter] for letter in result], subscripts=f'"{subscripts}"')

    def gather(self, x, *indices, axis=0, batch=0, drops=False):
        joint = np.broadcast_shapes(*(index.shape for index in indices))
        start = axis % x.ndim
        shape = x.shape[:start] + joint[batch:] + x.shape[start + len(indices) :]
        return self.op("gather", [x, *indices], shape, x.element, axis=axis, batch=batch, drops=drops)

    def scatter(self, op, x, updates, *indices, **attributes):
        return self.op(op, [x, updates, *indices], x.shape, x.element, **attributes)

    def function(self, body, types):
        """Adds `body` to the module. Returns its symbol and the types of its results."""
        graph = HidingGraph(current().module, current().hides)
        results = graph.record(body, types, {})
        return graph.finish(results), [result.type for result in results]

    def derivative(self, op, body, arguments, seeds, wrt):
        symbol, own = self.function(body, [x.type for x in arguments])
        floats, varied = [type for type in own if type.element[0] != "i"], [arguments[i].type for i in wrt]
        types = own + (floats if op == "jvp" else varied)
        return current().emit(op, [*arguments, *seeds], types, callee=symbol, wrt=list(wrt))

    def vjp(self, body, arguments, seeds, wrt):
        return self.derivative("vjp", body, arguments, seeds, wrt)

    def jvp(self, body, arguments, seeds, wrt):
        return self.derivative("jvp", body, arguments, seeds, wrt)

    def grad(self, body, arguments, wrt):
        return self.derivative("grad", body, arguments, [], wrt)

    def jacobian(self, op, body, arguments, wrt):
        """Only the blocks."""
        symbol, own = self.function(body, [x.type for x in arguments])
        blocks = [
            Type((y if op == "jacfwd" else x).element, y.shape + x.shape)
            for y in own
            if y.element[0] != "i"
            for x in (arguments[i] for i in wrt)
        ]
        return current().emit(op, arguments, own + blocks, callee=symbol, wrt=list(wrt))[len(own) :]

    def vmap(self, body, arguments, over):
        symbol, own = self.function(body, [Type(x.element, x.shape[i in over :]) for i, x in enumerate(arguments)])
        types = [Type(y.element, (arguments[over[0]].shape[0], *y.shape)) for y in own]
        return current().emit("vmap", arguments, types, callee=symbol, over=list(over))

    def scan(self, body, carries, inputs, shared, steps, count, **attributes):
        """`steps` is None or an index, and `count` their number."""
        slices = [Type(x.element, x.shape[1:]) for x in inputs]
        symbol, own = self.function(body, [x.type for x in carries] + slices + [x.type for x in shared])
        types = [x.type for x in carries] + [Type(y.element, (count, *y.shape)) for y in own[len(carries) :]]
        return self.in_groups("scan", [carries, inputs, shared], steps, types, callee=symbol, **attributes)

    def repeat_while(self, body, carries, shared, steps):
        symbol, own = self.function(body, [x.type for x in [*carries, *shared]])
        return self.in_groups("while", [carries, shared], steps, own, callee=symbol)

    def in_groups(self, op, groups, steps, types, **attributes):
        groups = [*groups, [] if steps is None else [steps]]
        counts = f"array<i32: {', '.join(str(len(group)) for group in groups)}>"
        return current().emit(
            op, [x for group in groups for x in group], types, operandSegmentSizes=counts, **attributes
        )

    def cond(self, condition, if_true, if_false, operands):
        (first, own), (second, _) = (self.function(body, [x.type for x in operands]) for body in (if_true, if_false))
        return current().emit("cond", [condition, *operands], own, if_true=first, if_false=second)


def _record(body, inputs, hides, hosts):
    graph = HidingGraph(Module(False), hides)
    return graph, graph.record(body, [Type(element_of(x), x.shape) for x in inputs], hosts)


def list_results(body, inputs):
    """Their types, which have an `element` and a `shape`."""
    return [result.type for result in _record(body, inputs, never, {})[1]]


def trace(body, inputs, hides=never, hosts=None):
    graph, results = _record(body, inputs, hides, hosts or {})
    graph.finish(results, is_main=True)
    return Program(graph.module.text, len(results))
