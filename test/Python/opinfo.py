"""Holds the backend of torch.compile against eager PyTorch, on PyTorch's own OpInfo inputs and those of edges.py.

    PYTHONPATH=build/python python test/Python/opinfo.py [--share 1/10] [OP ...]

Each input runs eagerly, with its gradients, and replay.py checks the ATen calls on the way. An op gets its first few
samples, all of them if pw takes a part of its forward, and its references too if pw takes all of it. One sample then
goes whole through AOT autograd and the backend, gradients included. The first calls of each operator are also
spoilt, by refusals.py, to see that the backend raises an error where eager mode does.
"""

import argparse
import gc
import itertools
import os
import sys
import warnings
import zlib

import edges
import refusals
import torch
from agreement import Kind, Verdict, judge, prepare_gradients, run_with_gradients
from replay import Call, Recorder, Replayer, describe
from torch._functorch.aot_autograd import aot_function, make_boxed_func
from torch._functorch.partitioners import min_cut_rematerialization_partition

from pw.torch._backend import compile_graph

FIRST_SAMPLES = 3
# For each ATen operator and set of types.
SPOILT_CALLS = 3
# Larger inputs repeat the smaller ones' values.
MAX_ELEMENTS = 20_000
WHOLE_TYPES = (torch.float32, torch.bfloat16, torch.int64)
# Their results are memory that nothing has written.
UNWRITTEN = ("empty", "new_empty", "resize")


def as_leaf(x):
    return x.detach().requires_grad_(x.is_floating_point()) if torch.is_tensor(x) else x


def keep_graph(module, inputs):
    return make_boxed_func(module)


class Checker(Replayer):
    def check_input(self, where, function, tensors, group=None):
        """Returns what the forward did. Without a `group`, an op that is pw's alone has a budget of its own."""
        forward, backward = Recorder(), Recorder()
        try:
            with forward:
                results = function(*tensors)
            pull_back = prepare_gradients(results, tensors)
            with backward:
                pull_back()
        except Exception:
            self.counts["inputs refused by eager PyTorch"] += 1
            return Recorder()
        self.counts["inputs"] += 1
        is_alone = len(forward.calls) == 1 and not forward.others
        for call in forward.calls + backward.calls:
            self.submit(where, call, group or (is_alone and forward.calls[0].function == call.function))
        for call in forward.calls:
            self.check_refusals(where, call)
        return forward

    def check_refusals(self, where, call):
        group = "spoilt", call.function, *(x.dtype for x in call.tensors)
        if self.spent[group] < SPOILT_CALLS and all(x.numel() > 1 for x in call.tensors[:1]):
            self.spent[group] += 1
            for spoilt, error in refusals.list_lost_errors(self, call):
                verdict = Verdict(Kind.WRONG, f"eager mode raises {str(error)[:200]}")
                self.count("spoilt calls", f"{where}: {call.function}", list(map(describe, spoilt.leaves)), verdict)

    def check_whole(self, where, call):
        eager = lambda *tensors: run_with_gradients(call, *tensors)

        def judge_through(compiler):
            compiled = aot_function(call.__call__, compiler, partition_fn=min_cut_rematerialization_partition)
            try:
                return judge(run_with_gradients(compiled, *call.tensors), eager, call.tensors)
            except Exception as error:
                return Verdict(Kind.WRONG, f"{type(error).__name__}: {str(error)[:200]}")

        verdict = judge_through(compile_graph)
        # PyTorch's tracing refuses or changes a few ops, even where it then runs them itself.
        if verdict.is_wrong and judge_through(keep_graph).is_wrong:
            verdict = Verdict(Kind.LOST_IN_TRACING, verdict.detail)
        self.count("whole samples", where, list(map(describe, call.leaves)), verdict)

    def check_op(self, info, dtype):
        where, forwards, whole = f"{info.full_name} in {dtype}", [], None
        differentiates = dtype.is_floating_point and info.supports_autograd
        differentiates = differentiates and dtype in info.supported_backward_dtypes("cpu")

        def list_inputs():
            # OpInfo's methods around these functions walk the whole stack, which takes longer than the test.
            samples = iter(info.sample_inputs_func(info, "cpu", dtype, differentiates))
            yield from itertools.islice(samples, FIRST_SAMPLES)
            if any(forward.calls for forward in forwards):
                yield from samples
                if info.reference_inputs_func and not any(forward.others for forward in forwards):
                    # They are not written for gradients.
                    references = info.reference_inputs_func(info, "cpu", dtype, False)
                    yield from (sample.transform(as_leaf) if differentiates else sample for sample in references)

        torch.manual_seed(0)
        for sample in list_inputs():
            call = Call(info.op, (sample.input, *sample.args), sample.kwargs)
            if sum(x.numel() for x in call.tensors) > MAX_ELEMENTS:
                self.counts["inputs too large"] += 1
                continue
            forwards.append(forward := self.check_input(where, call, call.tensors))
            if not whole and forward.calls and not forward.is_random and all(x.numel() > 1 for x in call.tensors[:1]):
                whole = call
        self.flush(where)
        self.counts["ops and types"] += 1
        self.counts["ops and types of whose forward pw has a part"] += any(forward.calls for forward in forwards)
        if whole and dtype in WHOLE_TYPES and not info.name.startswith(UNWRITTEN):
            self.check_whole(where, whole)

    def check_edges(self, dtype, is_chosen):
        for name, function, tensors in edges.list_cases(dtype):
            if is_chosen(name):
                self.check_input(f"{name} in {dtype}", function, list(map(as_leaf, tensors)), name)
                self.flush(f"{name} in {dtype}")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "names", nargs="*", help="OpInfo's names, `opinfo` for all of them, or `edges`; by default both"
    )
    parser.add_argument("--share", default="1/1", metavar="K/N", help="the Kth of N parts of the ops and types")
    parser.add_argument("--programs", type=int, default=12, help="how many to compile for one ATen operator and type")
    options = parser.parse_args()
    names, (part, parts) = set(options.names or ["opinfo", "edges"]), map(int, options.share.split("/"))
    os.environ["PW_CACHE_DIR"] = ""
    warnings.simplefilter("ignore")
    warnings.filterwarnings("error", "pw leaves a region")
    torch.set_num_threads(1)

    checker = Checker(options.programs)
    is_in_share = lambda name, dtype: zlib.crc32(f"{name}{dtype}".encode()) % parts == part - 1
    for dtype in edges.TYPES * ("edges" in names):
        checker.check_edges(dtype, lambda name, dtype=dtype: is_in_share(name, dtype))
    if names != {"edges"}:
        from torch.testing._internal.common_methods_invocations import op_db

        # Otherwise each collection walks all of PyTorch.
        gc.freeze()
        for info, dtype in itertools.product(op_db, edges.TYPES):
            is_named = names & {"opinfo", info.name, info.full_name}
            if is_named and is_in_share(info.full_name, dtype) and info.supports_dtype(dtype, "cpu"):
                checker.check_op(info, dtype)
    checker.counts["ATen operators taken"] = len(checker.taken)
    for name, count in sorted(checker.counts.items()):
        print(f"{count:9,} {name}")
    return bool(checker.faults) or not checker.taken


if __name__ == "__main__":
    sys.exit(main())
