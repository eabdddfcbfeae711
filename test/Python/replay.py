"""Records the ATen calls that eager PyTorch makes, and gives each to the backend as a graph of one node.

That costs neither Dynamo nor AOT autograd, and no op's error hides in the next one's.
"""

import collections
import logging
import operator
import sys

import torch
from agreement import Kind, Verdict, judge
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_flatten, tree_unflatten

from pw.torch import _aten, _backend, _regions
from pw.torch._symbols import Symbols

aten = torch.ops.aten
# A kink or a comparison after one of these would turn a last bit into a whole step.
EXACT = """add sub rsub mul div fmod remainder neg abs sign sgn floor ceil trunc round frac relu clamp clamp_min
    clamp_max hardtanh where masked_fill _to_copy clone cat stack full full_like scalar_tensor threshold_backward"""
# Pointwise calls are laid end to end in vectors of this length, so that one program serves all shapes.
POOL_LENGTH = 4099
# Each holds a compiler's context and a JIT.
MAX_LIVE_PROGRAMS = 600
# An op in place counts as its twin, as it will under AOT autograd.
TWINS = {op: op for op in _aten.RULES.keys() - _aten.VIEWS}
for _op in list(TWINS):
    if _in_place := getattr(getattr(aten, f"{_op.overloadpacket.__name__}_", None), _op._overloadname, None):
        TWINS[_in_place] = _op

# It logs each call that it refuses.
logging.getLogger("torch._subclasses.fake_tensor").disabled = True


def is_tensor(x):
    return isinstance(x, torch.Tensor)


def describe(x):
    return (x.dtype, tuple(x.shape), x.stride()) if is_tensor(x) else repr(x)


class Call:
    """A function, and its arguments with the tensors set apart."""

    def __init__(self, function, args, kwargs):
        self.function = function
        self.leaves, self.structure = tree_flatten((tuple(args), kwargs))
        self.tensors = list(filter(is_tensor, self.leaves))

    def rebuild(self, tensors):
        given = iter(tensors)
        return tree_unflatten([next(given) if is_tensor(x) else x for x in self.leaves], self.structure)

    def __call__(self, *tensors):
        args, kwargs = self.rebuild(tensors)
        return self.function(*args, **kwargs)

    def get_form(self):
        """All but the tensors' shapes and values."""
        return self.function, self.structure, *(x.dtype if is_tensor(x) else repr(x) for x in self.leaves)

    def is_exact(self):
        """With an `alpha`, a multiplication may or may not be fused with the addition."""
        args, kwargs = self.rebuild(self.tensors)
        given = dict(zip((parameter.name for parameter in self.function._schema.arguments), args, strict=False))
        return self.function.overloadpacket.__name__ in EXACT.split() and (given | kwargs).get("alpha", 1) == 1

    def is_pointwise(self):
        return torch.Tag.pointwise in self.function.tags or self.function is aten._to_copy.default

    def can_be_pooled(self):
        """Among mixed types, a rank of 0 changes the result's."""
        is_ranked = all(x.ndim for x in self.tensors) or len({x.dtype for x in self.tensors}) == 1
        return self.is_pointwise() and is_ranked and self.tensors and "memory_format" not in str(self.structure)


class Recorder(TorchDispatchMode):
    """Keeps the calls that pw has a rule for, and counts the others that compute something."""

    def __init__(self):
        super().__init__()
        self.calls, self.others, self.is_random = [], 0, False

    def __torch_dispatch__(self, op, types, args=(), kwargs=None):
        kwargs = kwargs or {}
        call = Call(TWINS[op], args, kwargs) if op in TWINS else None
        if call and all(x.layout == torch.strided and not (x.is_complex() or x._is_zerotensor()) for x in call.tensors):
            # A later op may change a tensor.
            call.tensors = [x.detach().clone() for x in call.tensors]
            results = op(*args, **kwargs)
            self.calls.append(call)
            return results
        self.others += not op.is_view
        self.is_random |= torch.Tag.nondeterministic_seeded in op.tags
        return op(*args, **kwargs)


class Replayer:
    """Compiling is the cost, so each group of calls has a budget of programs."""

    def __init__(self, budget):
        self.budget, self.spent, self.paid = budget, collections.Counter(), set()
        self.programs = collections.OrderedDict()
        self.counts, self.taken, self.faults = collections.Counter(), set(), []
        self.pools, self.fake = collections.defaultdict(list), FakeTensorMode()

    def compile(self, call, tensors):
        """The backend's function of the tensors, or None if it leaves the call to PyTorch."""
        graph = torch.fx.Graph()
        inputs = [graph.placeholder(f"x{position}") for position in range(len(tensors))]
        node = graph.call_function(call.function, *call.rebuild(inputs))
        try:
            with self.fake:
                for own, x in zip(inputs, tensors, strict=True):
                    own.meta["val"] = torch.empty_strided(x.shape, x.stride(), dtype=x.dtype)
                node.meta["val"] = like = call(*(own.meta["val"] for own in inputs))
        except (RuntimeError, AssertionError, ValueError, TypeError, IndexError, ArithmeticError):
            # torch.compile would stop before any backend.
            return None
        if _regions.find_obstacle(node, Symbols(graph)):
            return None
        results = [node] * is_tensor(like)
        for position, own in enumerate([] if results else like):
            if own is not None:
                results.append(graph.call_function(operator.getitem, (node, position)))
                results[-1].meta["val"] = own
        graph.output(results)
        return _backend.compile_graph(torch.fx.GraphModule({}, graph), [])

    def find_program(self, call, tensors, group):
        """False if there is no budget for it."""
        key = call.get_form(), *map(describe, tensors)
        if key not in self.programs:
            group = group, call.function, *(x.dtype for x in tensors[:2])
            if key not in self.paid:
                if self.spent[group] >= self.budget:
                    return False
                self.spent[group] += 1
                self.paid.add(key)
            self.programs[key] = self.compile(call, tensors)
            self.counts["programs compiled"] += bool(self.programs[key])
            if len(self.programs) > MAX_LIVE_PROGRAMS:
                self.programs.popitem(last=False)
        self.programs.move_to_end(key)
        return self.programs[key]

    def check(self, where, call, batches, group, count):
        """`batches` are lists of tensors that stand for `count` calls like this one."""
        program = self.find_program(call, batches[0], group)
        if not program:
            self.counts["calls left to PyTorch" if program is None else "calls past the budget of programs"] += count
            return
        self.taken.add(call.function)
        kinds = call.is_pointwise(), call.is_exact()
        try:
            verdict = max(judge(program(list(tensors)), call, tensors, *kinds) for tensors in batches)
        except Exception as error:
            verdict = Verdict(Kind.WRONG, f"{type(error).__name__}: {str(error)[:200]}")
        self.count("calls", f"{where}: {call.function}", list(map(describe, call.leaves)), verdict, count)

    def submit(self, where, call, group):
        """A pointwise call waits for `flush`."""
        if call.can_be_pooled() and all(x.numel() for x in call.tensors):
            self.pools[call.get_form(), group].append(call)
        else:
            self.check(where, call, [call.tensors], group, 1)

    def flush(self, where):
        for (_, group), calls in self.pools.items():
            flat = [[x.reshape(-1) for x in torch.broadcast_tensors(*call.tensors)] for call in calls]
            columns = [torch.cat(parts) for parts in zip(*flat, strict=True)]
            places = torch.arange(len(columns[0]) + -len(columns[0]) % POOL_LENGTH) % len(columns[0])
            batches = [[column[part] for column in columns] for part in places.split(POOL_LENGTH)]
            self.check(where, calls[0], batches, group, len(calls))
        self.pools.clear()

    def count(self, level, where, operands, verdict: Verdict, count=1):
        self.counts[f"{level}: {verdict.kind.name.lower().replace('_', ' ')}"] += count
        if verdict.detail:
            print(f"{verdict.kind.name}: {where} on {operands}: {verdict.detail}", file=sys.stderr, flush=True)
        if verdict.is_wrong:
            self.faults.append(where)
