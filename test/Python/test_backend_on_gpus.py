"""The backend's rules and choices for a GPU, made here for tensors on the CPU."""

import inspect
import math

import pytest
import torch
from torch._inductor import cudagraph_trees
from torch._subclasses.fake_tensor import FakeTensorMode
from torch.nn import functional
from torch.nn.attention import SDPBackend, sdpa_kernel
from torch.testing import assert_close

import pw
from pw._numpy import autocast
from pw.torch import _backend, _running
from pw.torch._aten import rules

pytestmark = pytest.mark.filterwarnings("error:pw leaves a region")
attend = functional.scaled_dot_product_attention


@pytest.fixture(autouse=True)
def as_on_a_gpu(monkeypatch):
    torch._dynamo.reset()
    torch.manual_seed(0)
    monkeypatch.setattr(rules, "GPU_TYPES", {"cpu"})


def compile_with_reports(function, **settings):
    reports = []
    settings["options"] = {"report": reports.append, **settings.get("options", {})}
    return torch.compile(function, backend=pw.torch.backend, **settings), reports


def run_with_gradients(function, *inputs):
    leaves = [x.detach().requires_grad_() for x in inputs]
    y = function(*leaves)
    return y, *torch.autograd.grad(y, leaves, torch.linspace(-1, 1, y.numel()).view(y.shape).to(y.dtype))


def make_heads(dtype):
    """Two heads of queries share each one of keys, and the heads lie side by side."""
    return [torch.randn(2, length, heads, 8).to(dtype).transpose(1, 2) for length, heads in ((5, 4), (7, 2), (7, 2))]


SEES = torch.arange(35).view(5, 7) % 4 * torch.arange(5)[:, None] > 0
VARIANTS = {
    "flags": (torch.bfloat16, {"attn_mask": SEES}),
    "bias": (torch.float16, {"attn_mask": (torch.arange(7) / -4).half().masked_fill(~SEES, -math.inf), "scale": 0.5}),
    "causal": (torch.float32, {"is_causal": True}),
}


@pytest.mark.parametrize(("name", "runs_regions"), [*((name, True) for name in VARIANTS), ("flags", False)])
def test_attention_variants_are_taken(name, runs_regions, monkeypatch):
    if not runs_regions:
        monkeypatch.setattr(_running.CompiledRegion, "_run", lambda *_: None)
    dtype, settings = VARIANTS[name]
    f, heads = lambda q, k, v: attend(q, k, v, enable_gqa=True, **settings), make_heads(dtype)
    compiled, reports = compile_with_reports(f)
    found, wanted = run_with_gradients(compiled, *heads), run_with_gradients(f, *heads)
    assert_close(found, wanted, rtol=0, atol=8 * torch.finfo(dtype).eps)
    assert found[0].stride() == wanted[0].stride()
    assert "pw.attend" in reports[0] and "pw.attend_backward" in reports[1] and "left:" not in "".join(reports)


def only_by_math(q, k, v):
    with sdpa_kernel(SDPBackend.MATH):
        return attend(q, k, v, SEES, enable_gqa=True)


@pytest.mark.parametrize(
    "f",
    [
        lambda q, k, v: attend(q, k, v, is_causal=True, enable_gqa=True),
        lambda q, k, v: attend(q, k, v, SEES, 0.5, enable_gqa=True),
        lambda q, k, v: attend(q, k, v, q[..., :7], enable_gqa=True),
        only_by_math,
    ],
    ids=["causal in halves", "dropout", "a mask with a gradient", "fused kernels are off"],
)
def test_other_attention_stays_pytorchs(f, monkeypatch):
    graphs = []
    monkeypatch.setattr(_backend, "compile_graph", lambda module, *_, **__: graphs.append(module.code) or module)
    torch.compile(f, backend=pw.torch.backend)(*(x.requires_grad_() for x in make_heads(torch.bfloat16)))
    assert graphs and "pw.attend" not in graphs[0]


def test_a_layer_in_halves_is_one_region():
    def f(x, weight, bias, gain):
        y = functional.layer_norm(functional.linear(x, weight, bias), (24,))
        return torch.ops.aten._fused_rms_norm(y, (24,), gain, 1e-5)[0]

    def in_float64(x, weight, bias, gain):
        return functional.rms_norm(functional.layer_norm(functional.linear(x, weight, bias), (24,)), (24,), gain, 1e-5)

    inputs = [torch.randn(shape).half() for shape in ((6, 16), (24, 16), (24,), (24,))]
    compiled, reports = compile_with_reports(f)
    found, wanted = run_with_gradients(compiled, *inputs), run_with_gradients(in_float64, *(x.double() for x in inputs))
    assert_close(found, wanted, rtol=0, atol=0.01, check_dtype=False)
    assert all("in 1 region\n" in report and "left:" not in report for report in reports)


@pytest.mark.parametrize("reduction", ["mean", "sum", "none"])
def test_a_cross_entropy_keeps_only_its_logits(reduction):
    labels, kept = torch.tensor([3, -100, 0, 49]), []
    f, x = lambda x: functional.cross_entropy(x.float(), labels, reduction=reduction), torch.randn(4, 50).bfloat16()
    with torch.autograd.graph.saved_tensors_hooks(lambda x: kept.append(x) or x, lambda x: x):
        found = torch.compile(f, backend=pw.torch.backend)(leaf := x.clone().requires_grad_())
    wanted = f(x.requires_grad_())
    assert_close((found, *torch.autograd.grad(found.sum(), leaf)), (wanted, *torch.autograd.grad(wanted.sum(), x)))
    assert [own.dtype for own in kept if own.shape == x.shape] == [torch.bfloat16]


def test_a_constant_row_has_no_variance():
    x = torch.full((3, 100), 0.1) * torch.tensor([[1], [1e4], [-7]])
    assert not torch.compile(lambda x: functional.layer_norm(x, (100,)), backend=pw.torch.backend)(x).any()


def test_products_in_tf32_stay_pytorchs(monkeypatch):
    monkeypatch.setattr(torch.backends.cuda.matmul, "fp32_precision", "tf32")
    compiled, reports = compile_with_reports(lambda x: x @ x)
    compiled(torch.ones(4, 4))
    assert "left: 1 mm" in reports[0]


@pytest.fixture
def captures(monkeypatch):
    """What PyTorch was asked to capture. Each then runs as it is."""
    asked = []

    def note(model, inputs, static, **settings):
        inspect.signature(cudagraph_trees.cudagraphify).bind(model, inputs, static, **settings)
        asked.append(([tuple(inputs[i].shape) for i in static], settings["is_backward"], settings["is_inference"]))
        return model

    monkeypatch.setattr(cudagraph_trees, "cudagraphify_impl", note)
    return asked


def test_reduce_overhead_captures_each_graph_once(captures):
    model, x = torch.nn.Linear(3, 2), torch.ones(5, 3)
    compiled = torch.compile(model, backend=pw.torch.backend, mode="reduce-overhead")
    for _ in range(2):
        compiled(x).sum().backward()
    assert_close(model.bias.grad, torch.full((2,), 10.0))
    with torch.no_grad():
        assert_close(compiled(x), model(x))
    assert captures == [([(2, 3), (2,)], False, False), ([(5, 3)], True, False), ([(2, 3), (2,)], False, True)]


def test_a_graph_that_waits_is_not_captured(captures):
    halve = pw.jit(lambda x: pw.while_loop(lambda y: y.max() > 1, lambda y: y / 2, x))
    compiled, reports = compile_with_reports(lambda x: halve(x) + 1, options={"triton.cudagraphs": True})
    assert_close(compiled(torch.full((2,), 4.0)), torch.full((2,), 2.0))
    assert not captures and "no CUDA graph, since a function of pw's may wait" in reports[-1]


def test_cuda_autocast_gives_pytorchs_types(monkeypatch):
    def f(x, w):
        sums = x.sum(), x.sum(0), x.cumsum(0), x.prod(0), x.cumprod(0), x.mean(), x.var(), x.trace(), x.max()
        return *sums, x**2, 2**x, x**x, x**w, 1 / x, x / 3, x / x, x * w, x @ w, w @ w, w[0] @ w[0], x[0].dot(w[0])

    monkeypatch.setattr(autocast, "_find_device", lambda _: "cuda")
    x, w = torch.ones(2, 2, dtype=torch.float16), torch.ones(2, 2)
    torch.set_autocast_enabled("cuda", True)
    try:
        found = pw.jit(f)(x, w)
        with FakeTensorMode():
            wanted = f(*(torch.ones(2, 2, dtype=own.dtype, device="cuda") for own in (x, w)))
    finally:
        torch.set_autocast_enabled("cuda", False)
    assert [y.dtype for y in found] == [y.dtype for y in wanted]
