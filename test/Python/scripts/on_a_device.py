"""Arrays of another library that lie on a CUDA device, here the simulator's."""

import numpy as np
import pytest

import pw
from pw._core import copy_with_simulator


class DeviceArray:
    """Holds its elements on the host, and uploads them for each consumer."""

    def __init__(self, values):
        self.values = values

    def __dlpack__(self, **options):
        return copy_with_simulator(self.values)


def from_dlpack(source):
    assert source.__dlpack_device__() == (2, 0)
    return DeviceArray(copy_with_simulator(source))


x = np.linspace(-1, 1, 600, dtype="f4").reshape(20, 30)
f = pw.jit(pw.value_and_grad(lambda x, scale: (x * x * scale).sum()))
for scale in (2.0, 3.0):
    value, gradient = f(DeviceArray(x), scale)
    np.testing.assert_allclose(value.values, (x * x * scale).sum(), rtol=1e-6)
    np.testing.assert_allclose(gradient.values, 2 * scale * x, rtol=1e-6)
assert "blocks of" in f.explain(DeviceArray(x), 1.0)
with pytest.raises(pw.Error, match="array 1 is on the CPU, but an earlier tensor is on CUDA device 0"):
    f(DeviceArray(x), x)
print("done")
