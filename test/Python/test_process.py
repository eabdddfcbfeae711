"""The package in its process: Ctrl-C, and the threads that it shares with PyTorch."""

import os
import signal
import sys
from contextlib import contextmanager

import jax
import numpy as np
import pytest
import torch

import pw

pytestmark = pytest.mark.slow


@contextmanager
def ctrl_c_after(seconds):
    """The seconds are of processor time, so a busy machine changes nothing."""
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, seconds)
    try:
        with pytest.raises(KeyboardInterrupt):
            yield
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, before)


@pytest.mark.parametrize("convert", [np.asarray, torch.from_numpy])
@pytest.mark.parametrize("axis", [None, 1])
def test_ctrl_c_stops_a_call_that_would_take_hours(axis, convert):
    f = pw.jit(lambda x: pw.sin(x[:, None] * x).sum(axis))
    x = convert(np.ones(3_000_000))
    with ctrl_c_after(0.5):
        f(x)
    np.testing.assert_allclose(f(x[:300]).sum(), 300 * 300 * np.sin(1))


def test_ctrl_c_stops_a_call_that_xla_runs_on_the_main_thread():
    f = jax.jit(pw.jit(lambda x, steps: pw.fori_loop(0, steps, lambda i, c: pw.sin(c), x)))
    x = jax.numpy.ones(())
    f(x, np.int32(1)).block_until_ready()
    tracer = sys.gettrace()
    with ctrl_c_after(0.2):
        f(x, np.int32(2**31 - 1))
    assert sys.gettrace() is tracer
    np.testing.assert_allclose(f(x, np.int32(1)), np.sin(1), 1e-6)


def test_ctrl_c_stops_a_compile_and_leaves_the_function_whole(monkeypatch):
    monkeypatch.setenv("PW_CACHE_DIR", "")
    steps = "".join(f"%x{i + 1} = pw.tanh %x{i} : !t\n" for i in range(300))
    text = f"!t = tensor<?xf64>\nfunc.func @main(%x0: !t) -> !t {{\n{steps} return %x300 : !t }}"
    kept, dropped = (pw._core.Executable.parse(text, False) for _ in range(2))
    x = expected = np.ones(5)
    for executable in (dropped, kept):
        with ctrl_c_after(0.01):
            executable(x)
    del dropped
    for _ in range(300):
        expected = np.tanh(expected)
    np.testing.assert_allclose(kept(x)[0], expected)


def test_calls_of_any_size_keep_the_threads_of_pytorch():
    f, before, seen = pw.jit(lambda x: pw.tanh(x)), torch.get_num_threads(), []
    torch.set_num_threads(8)
    pw.set_threads(8)
    try:
        for _ in range(5):
            for size in (2**12, 2**14, 2**15, 2**16, 2**20):
                f(torch.ones(size))
            torch.ones(2**20).exp()
            seen.append(set(os.listdir("/proc/self/task")))
    finally:
        torch.set_num_threads(before)
        pw.set_threads(0)
    assert seen[-1] <= seen[0]
