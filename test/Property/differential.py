"""Holds compiled programs against the interpreter, and shrinks each failure to a small file.

    PYTHONPATH=benchmarks:build/python python test/Property/differential.py --seeds 0:20000

The package writes the programs, and pw-run runs them. PW_RUN names another pw-run. About one f32 program in 5,000 is
too ill-conditioned for the tolerance: then moving its inputs by one ULP moves the interpreter's results as far.
"""

import argparse
import dataclasses
import multiprocessing
import os
import sys
import time
from functools import partial
from pathlib import Path

import numpy as np

from generator import SIZES, THEMES, Case
from harness import assert_close, interpret, run
from op_table import TABLE, compare, draw, in_every_type


def describe(target, error):
    return f"{target}: {' '.join(str(error).split())[:300]}"


def find_fault(case, targets):
    program, inputs, flags = case.build()
    # A result that cancels to nothing has only its terms' size to go by.
    floor = lambda results: [np.append(x, x.dtype.type(1)) for x in results]
    expected = None
    for target in ["reference", *targets]:
        try:
            found = program.run(inputs, "--target", target, *flags[2 * (target != "cpu") :])[0]
            expected = expected or found
            assert [x.shape for x in found] == [x.shape for x in expected], "the shapes differ"
            assert_close(floor(found), floor(expected), 2e-3 if inputs[0].dtype == "f4" else 1e-10)
        except (AssertionError, RuntimeError) as error:
            return describe(target, error)
    return None


def list_smaller(case):
    without = lambda items: (items[:i] + items[i + 1 :] for i in range(len(items)))
    shapes = [
        (*case.shape[:i], size, *case.shape[i + 1 :])
        for i, old in enumerate(case.shape)
        for size in (1, old // 2)
        if 0 < size < old
    ]
    options = {
        "modes": without(case.modes),
        "steps": without(case.steps),
        "shape": shapes,
        "hidden": [0],
        "in_place": [False],
    }
    changed = (dataclasses.replace(case, **{name: value}) for name, values in options.items() for value in values)
    return (smaller for smaller in changed if smaller != case)


def shrink(case, fails):
    while smaller := next(filter(fails, list_smaller(case)), None):
        case = smaller
    return case


def check_seed(options, seed):
    targets, folder = options.targets, options.failures
    case = Case.draw(seed, options.sizes, options.themes, options.least_order)
    if not find_fault(case, targets):
        return None
    if options.shrink:
        case = shrink(case, lambda case: find_fault(case, targets))
    (program, inputs, flags), fault = case.build(), find_fault(case, targets)
    folder.mkdir(parents=True, exist_ok=True)
    np.savez(folder / f"{seed}.npz", *inputs)
    (folder / f"{seed}.mlir").write_text(
        f"// {fault}\n// pw-run {seed}.mlir --input {seed}.npz {' '.join(flags)}\n{program.text}"
    )
    return f"{folder}/{seed}.mlir: {fault}"


def check_row(targets, number):
    row, rng = TABLE[number], np.random.default_rng(1)
    body, inputs = in_every_type(row, lambda element: draw(row, element, rng))
    expected = interpret(body, inputs)
    for target in targets:
        try:
            compare(row, run(body, inputs, "--target", target), expected)
        except (AssertionError, RuntimeError) as error:
            return f"{row.op}: {describe(target, error)}"
    return None


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--seeds", default="0:1000", metavar="START:STOP")
    parser.add_argument("--targets", nargs="+", default=["cpu", "cuda-sim"])
    parser.add_argument("--sizes", nargs="+", type=int, default=SIZES, help="what each axis draws its size from")
    parser.add_argument("--themes", nargs="+", choices=THEMES, default=THEMES, help="what each program surely has")
    parser.add_argument("--least-order", type=int, default=0, help="how many derivatives each program nests at least")
    parser.add_argument("--ops", action="store_true", help="run the op table first")
    parser.add_argument("--seconds", type=float, default=float("inf"), help="stop after this long")
    parser.add_argument("--shrink", action=argparse.BooleanOptionalAction, default=True)
    parser.add_argument("--jobs", type=int, default=min(len(os.sched_getaffinity(0)), 8))
    parser.add_argument("--failures", type=Path, default=Path("build/failures"))
    options = parser.parse_args()
    # glibc then fills new memory, so that a result that is never written cannot pass for zeros.
    os.environ |= {"PW_CACHE_DIR": "", "MALLOC_PERTURB_": "64"}
    deadline, failed = time.monotonic() + options.seconds, 0
    jobs = [("ops", partial(check_row, options.targets), range(len(TABLE)))] * options.ops
    seeds = range(*map(int, options.seeds.split(":")))
    jobs.append(("programs", partial(check_seed, options), seeds))
    with multiprocessing.Pool(options.jobs) as pool:
        for name, check, items in jobs:
            faults = []
            for fault in pool.imap(check, items):
                faults.append(fault)
                if fault:
                    print(fault, file=sys.stderr, flush=True)
                if time.monotonic() > deadline:
                    break
            wrong = sum(map(bool, faults))
            failed += wrong
            print(f"{name}: {faults.count(None)} right, {wrong} wrong, {len(items) - len(faults)} not run")
    return bool(failed)


if __name__ == "__main__":
    sys.exit(main())
