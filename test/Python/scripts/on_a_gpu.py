"""on_a_gpu.py torch|jax TARGET: the package on a framework's CUDA arrays, for scripts/gpu-check.

With a TARGET other than cuda, the cases that need no stream run on the CPU, as a rehearsal.
"""

import importlib
import sys
import traceback

import numpy as np

import pw

NAME, IS_REAL = sys.argv[1], sys.argv[2] == "cuda"
DEVICE = "cuda" if IS_REAL else "cpu"
try:
    torch = jax = framework = importlib.import_module(NAME)
except ImportError as error:
    print(error)
    sys.exit(77)
X, W = np.random.default_rng(0).standard_normal((2, 300, 300)).astype("f4") / 8
# About a tenth of a second.
CYCLES = 200_000_000
layer = pw.jit(lambda x, w, scale: pw.tanh(x @ w) * scale)


def check(found, scale):
    found = found.detach().cpu() if NAME == "torch" else found
    np.testing.assert_allclose(np.asarray(found), np.tanh(X @ W) * scale, atol=1e-4)


def tensors():
    return [torch.tensor(array, device=DEVICE) for array in (X, W)]


def torch_values():
    check(layer(*tensors(), 2.0), 2)


def torch_autograd():
    x, w = (tensor.requires_grad_() for tensor in tensors())
    found, wanted = (torch.autograd.grad(y.sum(), (x, w)) for y in (layer(x, w, 1.0), torch.tanh(x @ w)))
    torch.testing.assert_close(found, wanted, atol=1e-3, rtol=1e-3)


def torch_backend():
    from pw.torch import backend

    check(torch.compile(lambda x, w: torch.tanh(x @ w) * 3, backend=backend)(*tensors()), 3)


def torch_stream_is_followed_without_waiting():
    (x, w), stream = tensors(), torch.cuda.Stream()
    layer(x, w, 2.0)
    late = torch.zeros_like(x)
    torch.cuda.synchronize()
    with torch.cuda.stream(stream):
        layer(late, w, 2.0)
        torch.cuda._sleep(CYCLES)
        y = layer(late.copy_(x), w, 2.0)
        assert not stream.query(), "the call waited for its stream"
        check(y, 2)


def torch_streams_multiply_at_once():
    (x, w), streams, results = tensors(), [torch.cuda.Stream() for _ in range(3)], []
    torch.cuda.synchronize()
    for scale in range(30):
        with torch.cuda.stream(streams[scale % 3]):
            results.append(layer(x, w, scale / 30))
    torch.cuda.synchronize()
    for scale, y in enumerate(results):
        check(y, scale / 30)


def torch_stream_can_be_recorded_on_a_result():
    (x, w), stream = tensors(), torch.cuda.Stream()
    before = torch.cuda.memory_allocated()
    y = layer(x, w, 2.0)
    assert torch.cuda.memory_allocated() >= before + y.nbytes
    stream.wait_stream(torch.cuda.current_stream())
    with torch.cuda.stream(stream):
        torch.cuda._sleep(CYCLES)
        copy = y.clone()
    y.record_stream(stream)
    del y
    layer(x, w, 5.0)
    torch.cuda.synchronize()
    check(copy, 2)


def torch_stream_is_captured_as_a_graph():
    (x, w), graph = tensors(), torch.cuda.CUDAGraph()
    late = torch.zeros_like(x)
    layer(late, w, 2.0)
    with torch.cuda.graph(graph):
        y = layer(late, w, 2.0)
    late.copy_(x)
    for _ in range(2):
        y.zero_()
        graph.replay()
        check(y, 2)


def jax_values():
    y = layer(*jax.device_put((X, W), jax.devices(DEVICE)[0]), 2.0)
    assert y.devices() == {jax.devices(DEVICE)[0]}
    check(y, 2)


def jax_reads_a_result_that_was_dropped():
    x, w = jax.device_put((X, W), jax.devices(DEVICE)[0])
    slowly = jax.jit(lambda y: jax.lax.fori_loop(0, 500, lambda _, z: jax.numpy.minimum(z + 1, y), y))
    results = [slowly(layer(x, w, scale / 4)) for scale in range(8)]
    for scale, y in enumerate(results):
        check(y, scale / 4)


print(NAME, framework.__version__)
failures = 0
for name, case in list(globals().items()):
    if not name.startswith(f"{NAME}_"):
        continue
    verdict = "not run"
    try:
        if IS_REAL or "stream" not in name:
            case()
            verdict = "passed"
    except Exception:
        failures, verdict = failures + 1, f"FAILED\n{traceback.format_exc(-2)}"
    print(f"{name.replace('_', ' ')}: {verdict}")
sys.exit(bool(failures))
