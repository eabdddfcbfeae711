"""Runs a compiled function of this script on a local cluster of processes."""

import dask.array
import numpy as np
from distributed import Client

import pw


@pw.jit
def slope(x):
    return pw.grad(lambda x: pw.sin(x).sum())(x)


if __name__ == "__main__":
    x = np.linspace(0, 9, 1000).reshape(50, 20)
    with Client(n_workers=2, threads_per_worker=2, host="127.0.0.1", dashboard_address=None):
        found = dask.array.from_array(x, (16, 10)).map_blocks(slope).compute()
    np.testing.assert_allclose(found, np.cos(x), rtol=1e-14)
    print("done")
