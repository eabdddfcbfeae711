"""Ctrl-C stops a kernel whose work cannot be cut into small chunks."""

import numpy as np
import pytest
from test_process import ctrl_c_after

import pw

pytestmark = pytest.mark.slow

KERNELS = {
    "the last write wins": lambda x: pw.zeros(3).at[x[0].astype("i8")].set(x[0]),
    "a few copies of a table": lambda x: pw.zeros(3).at[x[0].astype("i8")].add(x[0]),
    "whole rows": lambda x: (x + pw.arange(x.shape[1]).astype("f8")).var(1),
}


@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize("name", KERNELS)
def test_ctrl_c_stops_a_long_chunk(name, dynamic):
    f, small = pw.jit(KERNELS[name], dynamic=dynamic), np.ones((3, 50))
    with ctrl_c_after(0.25):
        f(np.broadcast_to(1.0, (3, 2**38)))
    assert np.isfinite(f(small)).all()


def test_ctrl_c_stops_a_long_chunk_on_short_arguments():
    def scatter_pairs(i):
        sums = i[:, None] + i
        return pw.zeros(3, "i8").at[sums].set(sums)

    f = pw.jit(scatter_pairs, dynamic=True)
    with ctrl_c_after(0.25):
        f(np.ones(500_000, "i8"))
    assert f(np.arange(2)).tolist() == [0, 1, 2]


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_chunk_that_runs_in_strips_misses_no_point(dynamic):
    count = 30_000_001
    f = pw.jit(lambda x: pw.zeros(1009, "i8").at[(i := pw.arange(len(x)) * x) % 1009].set(i), dynamic=dynamic)
    last = np.arange(count - 1009, count)
    np.testing.assert_array_equal(f(np.broadcast_to(1, count)), last[np.argsort(last % 1009)])
    total = pw.jit(lambda x: pw.zeros(3, "i8").at[x].add(pw.arange(len(x))), dynamic=dynamic)
    assert total(np.broadcast_to(1, count * 8))[1] == count * 8 * (count * 8 - 1) // 2
