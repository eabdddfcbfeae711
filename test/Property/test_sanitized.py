"""Generated code under AddressSanitizer, which a sanitized build of pw does not instrument."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

from harness import IS_SANITIZED, always
from program import PW_RUN, Program, list_results, never, trace
from stock_mlir import TOOLS

ROOT = Path(__file__).parents[2]
pytestmark = [pytest.mark.slow, pytest.mark.skipif(IS_SANITIZED, reason="it brings a sanitizer of its own")]
# Each tensor and the scratch get a block of exactly their size. The arguments are a file of words: the number of
# arguments, results and sizes, the sizes, each tensor's bytes, and then the arguments' elements.
CALLER = r"""
#include <pw/abi.h>
#include <stdio.h>
#include <stdlib.h>

int64_t prepare(int64_t *) __asm__("main.prepare");
void run(int64_t *) __asm__("main.run");

int main(void) {
  int64_t counts[3], frame[200] = {2}, bytes[20], *tensors = frame + PW_FRAME_HEADER;
  fread(counts, 8, 3, stdin);
  int64_t all = counts[0] + counts[1];
  fread(tensors + all, 8, counts[2], stdin);
  fread(bytes, 8, all, stdin);
  for (int i = 0; i < all; ++i)
    tensors[i] = (int64_t)malloc(bytes[i]);
  for (int i = 0; i < counts[0]; ++i)
    fread((void *)tensors[i], 1, bytes[i], stdin);
  if (prepare(frame) || posix_memalign((void **)&frame[PW_FRAME_SCRATCH], PW_ALIGNMENT, frame[PW_FRAME_SCRATCH_BYTES]))
    return 3;
  run(frame);
  return frame[PW_FRAME_MESSAGE] ? 2 : 0;
}
"""


def build(program, folder, *flags):
    code = Program(program.text).run([], "--emit=llvm", *flags)[1]
    (folder / "code.ll").write_text(
        re.sub(r"^(attributes #\d+ = \{)", r"\1 sanitize_address", code, flags=re.MULTILINE)
    )
    (folder / "caller.c").write_text(CALLER)
    runtime = Path(PW_RUN).parents[1] / "lib/Runtime/libPwRuntime.a"
    options = ["-fsanitize=address", "-march=native", "-w", "-fuse-ld=lld", f"-I{ROOT}/include"]
    subprocess.run([TOOLS / "clang", *options, "code.ll", "caller.c", runtime], cwd=folder, check=True)
    return folder / "a.out"


def call(executable, inputs, result_bytes, cut=0):
    """`cut` takes bytes off the first argument."""
    sizes, data = [size for x in inputs for size in x.shape], [x.tobytes() for x in inputs]
    data[0] = data[0][: len(data[0]) - cut]
    words = np.array([len(inputs), len(result_bytes), len(sizes), *sizes, *map(len, data), *result_bytes], "i8")
    environment = {"ASAN_OPTIONS": "detect_leaks=0:symbolize=0"}
    return subprocess.run(executable, input=words.tobytes() + b"".join(data), capture_output=True, env=environment)


def index_in_every_way(m, x, ids, op):
    def loss(m, x, ids):
        picked = m.gather(x, ids)
        return m.sum(m.sqr(m.scatter(op, x, picked * picked, ids)))

    return [*m.grad(loss, [x, ids], [0]), m.gather(x, ids, drops=True)]


# The table's shape, the number of indices, and their type: each takes another schedule.
TABLES = [
    ((7,), 1003, "i8"),
    ((3000, 40), 77, "i4"),
    ((1000,), 60_001, "i4"),
    ((300_000,), 5003, "i8"),
    ((50, 3), 9001, "i4"),
]
CASES = [
    (op, *table, hides, cpu)
    for cpu in ("native", "x86-64")
    for hides in (never, always)
    for op in ("scatter_add", "scatter", "scatter_max")
    for table in TABLES
]


@pytest.mark.parametrize("case", CASES[:: 1 if os.environ.get("PW_SANITIZE_ALL") else 16])
def test_a_bad_index_touches_nothing_outside(case, tmp_path):
    (op, shape, count, dtype, hides, cpu), rng = case, np.random.default_rng(0)
    x, ids, size = rng.random(shape, "f4"), rng.integers(-shape[0], shape[0], count).astype(dtype), shape[0]
    body = lambda m, x, ids: index_in_every_way(m, x, ids, op)
    executable = build(trace(body, [x, ids], hides), tmp_path, "--cpu", cpu)
    result_bytes = [4 * int(np.prod(result.shape)) for result in list_results(body, [x, ids])]
    ids[0] = size - 1
    assert call(executable, [x, ids], result_bytes).returncode == 0
    assert b"heap-buffer-overflow" in call(executable, [x, ids], result_bytes, cut=x[0].nbytes).stderr
    limits = np.iinfo(dtype)
    for bad in (size, -size - 1, limits.max, limits.min):
        for places in ([0], [-1], slice(None, None, 3), slice(None)):
            wrong = np.sort(ids) if bad == size else ids.copy()
            wrong[places] = bad
            done = call(executable, [x, wrong], result_bytes)
            assert (done.returncode, done.stderr) == (2, b"")
