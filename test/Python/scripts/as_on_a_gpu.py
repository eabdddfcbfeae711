"""as_on_a_gpu.py LIBRARY: compiled functions inside jax.jit, through pw's handler for CUDA and on the simulator."""

import ctypes
import sys

import jax
import numpy as np
import pytest

import pw
from pw._core import copy_with_simulator, xla_cuda_handler
from pw.jax import _primitive

Wait = ctypes.CFUNCTYPE(None)


class Settings(ctypes.Structure):
    _fields_ = (
        *((name, ctypes.c_void_p) for name in ("handler", "memory", "stream")),
        ("ordinal", ctypes.c_int),
        ("wait", Wait),
    )


def open_capsule(capsule):
    api = ctypes.pythonapi
    api.PyCapsule_GetName.restype, api.PyCapsule_GetPointer.restype = ctypes.c_char_p, ctypes.c_void_p
    name = api.PyCapsule_GetName(ctypes.py_object(capsule))
    return name, api.PyCapsule_GetPointer(ctypes.py_object(capsule), name)


library = ctypes.CDLL(sys.argv[1])
settings = Settings.in_dll(library, "settings")
memory = copy_with_simulator(np.zeros(1 << 18, "f4"))
kind, tensor = open_capsule(memory)
# The address is the first field of DLPack's tensor, which a version's four words may precede.
settings.memory = ctypes.c_void_p.from_address(tensor + (32 if b"versioned" in kind else 0)).value
settings.handler = open_capsule(xla_cuda_handler)[1]
settings.wait = wait = Wait(lambda: copy_with_simulator(np.zeros(4, "f4")) and None)
forward = jax.ffi.pycapsule(library.forward)
_primitive.TARGET = "as_on_a_gpu"
jax.ffi.register_ffi_target(_primitive.TARGET, {"instantiate": forward, "execute": forward}, platform="cpu")

x, gain = np.linspace(-2, 2, 600, dtype="f4").reshape(20, 30), np.arange(30, dtype="f4")
plain = lambda x, gain: x * x * gain / (1 + x * x).sum()
transform = lambda f: jax.jit(jax.vmap(jax.value_and_grad(lambda x, g: jax.numpy.sin(f(x, g)).sum(), 1), (0, None)))
for found, wanted in zip(transform(pw.jit(plain))(x, gain), transform(plain)(x, gain), strict=True):
    np.testing.assert_allclose(found, wanted, rtol=1e-5, atol=1e-6)

with pytest.raises(Exception, match=r"index 70 .*size 30"):
    jax.jit(pw.jit(lambda x, i: x[i]))(gain, np.array([70], "i4")).block_until_ready()
with pytest.raises(Exception, match="find_nan needs arrays on the CPU"):
    jax.jit(pw.jit(plain, find_nan=True))(x, gain).block_until_ready()
double = jax.jit(pw.jit(lambda x: x + x))
np.testing.assert_array_equal(double(x), 2 * x)
settings.ordinal = 5
with pytest.raises(Exception, match="no CUDA device 5"):
    double(x).block_until_ready()
# Nobody waits for this stream, so the simulator runs nothing that is queued on it.
settings.ordinal, settings.stream = 0, 0x1000
assert np.isnan(double(x)).all()
