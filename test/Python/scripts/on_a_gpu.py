"""on_a_gpu.py torch|jax TARGET: the package on a framework's CUDA arrays, for scripts/gpu-check.

With a TARGET other than cuda, the cases that need no stream run on the CPU, as a rehearsal.
"""

import copy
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


def torch_numbers_change_between_queued_calls():
    x, axpy = tensors()[0], pw.jit(lambda x, a, n: a * x + n)
    results = [axpy(x, step // 2 / 3, step % 3) for step in range(12)]
    for step, y in enumerate(results):
        torch.testing.assert_close(y, step // 2 / 3 * x + step % 3)


def diffuse(m, x):
    return m.tanh(0.5 * (x + m.roll(x, 1, 0)) + 0.1 * x.mean())


def torch_loops_are_replayed_on_new_tensors():
    """One with only kernels, whose graph is built, and one with products, whose graph is captured."""
    w = torch.randn(1024, 1024, device=DEVICE) / 64
    for step in (lambda m, x, w: diffuse(m, x)), (lambda m, x, w: m.tanh(x @ w) + 0.1):
        loop = pw.jit(lambda x, w, step=step: pw.scan(lambda x, _: (step(pw, x, w), None), x, length=150)[0])
        inputs = [torch.randn(1024 if IS_REAL else 8, 1024, device=DEVICE) for _ in range(6)]
        results = [loop(x, w) for x in (*inputs, inputs[0])]
        assert torch.equal(results[0], results[-1])
        for x, y in zip(inputs, results, strict=False):
            for _ in range(150):
                x = step(torch, x, w)
            torch.testing.assert_close(y, x, atol=1e-3, rtol=1e-3)


def torch_short_calls_are_replayed_and_check_indices():
    table, ids = tensors()[0], torch.arange(900, device=DEVICE) % 300
    f = pw.jit(pw.value_and_grad(lambda table, ids: (table[ids] ** 2).sum()))
    for scale in range(1, 9):
        torch.testing.assert_close(f(table * scale, ids)[1], 6 * scale * table)
    ids[500] = 300
    try:
        f(table, ids)
    except IndexError:
        return
    raise AssertionError("a bad index was not reported")


def torch_stream_captures_a_loop():
    loop = pw.jit(lambda x: pw.scan(lambda x, _: (diffuse(pw, x), None), x, length=50)[0])
    x, graph = torch.randn(1024, 1024, device=DEVICE), torch.cuda.CUDAGraph()
    loop(x)
    with torch.cuda.graph(graph):
        y = loop(x)
    for _ in range(3):
        x.normal_()
        graph.replay()
        assert torch.equal(y, loop(x))


class Block(getattr(getattr(framework, "nn", None), "Module", object)):
    def __init__(self):
        super().__init__()
        self.embed, self.mix = torch.nn.Embedding(100, 256), torch.nn.Linear(256, 768)
        self.first, self.last = torch.nn.LayerNorm(256), torch.nn.RMSNorm(256, 1e-5)

    def forward(self, ids, mask):
        heads = self.mix(self.first(self.embed(ids))).unflatten(2, (3, 4, 64)).permute(2, 0, 3, 1, 4)
        mixed = torch.nn.functional.scaled_dot_product_attention(*heads, mask, is_causal=mask is None)
        return self.last(torch.nn.functional.gelu(mixed.transpose(1, 2).flatten(2)) + self.embed(ids))


def train(mode, dtype, mask):
    from pw.torch import backend

    torch._dynamo.reset()
    model, weight = Block().to(DEVICE, dtype), torch.randn(4, 200, 256, device=DEVICE)
    compiled, exact = torch.compile(model, backend=backend, mode=mode), copy.deepcopy(model).float()
    for _ in range(4):
        ids, results = torch.randint(100, (4, 200), device=DEVICE), []
        for own in (compiled, exact):
            y = own(ids, mask)
            results.append([x.float() + 0 for x in (y, *torch.autograd.grad((y * weight).sum(), [*own.parameters()]))])
        for found, wanted in zip(*results, strict=True):
            torch.testing.assert_close(found, wanted, rtol=0, atol=0.04 * wanted.abs().max().item())


def torch_backend_takes_masked_attention():
    train(None, torch.bfloat16, torch.rand(4, 1, 200, 200, device=DEVICE) < 0.7)


def torch_backend_reduces_overhead():
    train("reduce-overhead", torch.float32, None)


def jax_values():
    y = layer(*jax.device_put((X, W), jax.devices(DEVICE)[0]), 2.0)
    assert y.devices() == {jax.devices(DEVICE)[0]}
    check(y, 2)


def jax_calls_it_inside_jit():
    x, w = jax.device_put((X, W), jax.devices(DEVICE)[0])
    # XLA's own work comes before and after, so a call on another stream would read or give old values.
    slowly = lambda y: jax.lax.fori_loop(0, 500, lambda _, z: jax.numpy.minimum(z + 1, y), y)
    step = jax.jit(lambda x, w, scale: slowly(layer(slowly(x), w, scale)))
    for scale, y in enumerate([step(x, w, np.float32(scale / 4)) for scale in range(8)]):
        check(y, scale / 4)
    gradient = jax.jit(jax.grad(lambda x: layer(x, w, 1.0).sum()))(x)
    np.testing.assert_allclose(gradient, (1 - np.tanh(X @ W) ** 2) @ W.T, atol=1e-3)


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
