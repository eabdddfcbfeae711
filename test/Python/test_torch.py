"""Autograd nodes, and the backend of torch.compile."""

import copy
import functools
import os
import pickle
import pkgutil
import tomllib
from pathlib import Path

import numpy as np
import pytest
import torch
from functions import list_differentiable
from torch.nn import functional

import pw
from transformer import Block, train

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
# As installing the package would.
torch._dynamo.register_backend(pkgutil.resolve_name(PROJECT["entry-points"]["torch_dynamo_backends"]["pw"]), "pw")
DIFFERENTIABLE = list(list_differentiable())


@pytest.mark.parametrize(("name", "function", "inputs"), DIFFERENTIABLE, ids=[case[0] for case in DIFFERENTIABLE])
def test_gradcheck(name, function, inputs):
    tensors = [torch.tensor(x, requires_grad=True) for x in inputs]
    compiled = pw.jit(function)
    assert torch.autograd.gradcheck(compiled, tensors)
    assert torch.autograd.gradgradcheck(compiled, tensors)


def test_a_node_keeps_no_copy_of_its_arguments():
    x, kept = torch.randn(5, 7, requires_grad=True), []
    with torch.autograd.graph.saved_tensors_hooks(lambda t: kept.append(t) or t, lambda t: t):
        y = pw.jit(lambda x: pw.sin(x) * pw.tanh(x))(x)
    assert [t.data_ptr() for t in kept] == [x.data_ptr()]
    y.sum().backward()
    torch.testing.assert_close(x.grad, torch.autograd.grad((x.sin() * x.tanh()).sum(), x)[0])


def test_numbers_arrays_and_captured_parameters_mix():
    weight, x = torch.nn.Parameter(torch.randn(3)), torch.randn(2, 3)
    f = pw.jit(lambda x, scale, shift: (x * weight * scale + shift, x > 0))
    for _ in range(2):
        y, mask = f(x, 2.0, np.ones(3, "f4"))
        torch.testing.assert_close((y, mask), (x * weight * 2 + 1, x > 0))
        torch.testing.assert_close(torch.autograd.grad(y.sum(), weight)[0], 2 * x.sum(0))
        weight.data += 1


def test_a_remembered_call_still_notices_what_autograd_needs():
    f, x = pw.jit(lambda x: x * x), torch.ones(3, dtype=torch.bfloat16)
    assert f(x).dtype == torch.bfloat16
    assert f(x.requires_grad_()).grad_fn
    with torch.no_grad():
        assert not f(x).requires_grad
    assert pw.jit(pw.exp)(torch.tensor([2j]).conj().imag).item() == pytest.approx(np.exp(-2))
    with torch.autograd.forward_ad.dual_level(), pytest.raises(NotImplementedError, match=r"pw\.jvp"):
        f(torch.autograd.forward_ad.make_dual(x.detach(), x.detach()))
    inner = x + 1
    y = f(inner)
    inner += 1
    with pytest.raises(RuntimeError, match="modified by an inplace"):
        y.sum().backward()


def test_what_is_unused_has_no_gradient():
    x, y = torch.arange(3.0, requires_grad=True), torch.ones(3, requires_grad=True)
    for f in (lambda x, y: (x * 2, pw.sqrt(x) * y), lambda x, y: (x * 2,)):
        by_x, by_y = torch.autograd.grad(pw.jit(f)(x, y)[0].sum(), (x, y), allow_unused=True)
        assert (by_x.tolist(), by_y) == ([2, 2, 2], None)


def test_a_tensor_made_from_a_parameter_stays_current():
    layer, x = torch.nn.Linear(3, 2), torch.ones(4, 3)
    f = pw.jit(lambda x: x @ (layer.weight * 2).T)
    with torch.no_grad():
        f(x)
        layer.weight += 1
    torch.testing.assert_close(f(x), x @ (layer.weight * 2).T)
    assert torch.autograd.grad(f(x).sum(), layer.weight)[0].unique().tolist() == [8]


def test_an_inference_tensor_is_saved_as_a_copy():
    weight = torch.ones(3, requires_grad=True)
    with torch.inference_mode():
        x = torch.full((3,), 2.0)
    y = pw.mul(x, weight)
    with torch.inference_mode():
        x.zero_()
    assert torch.autograd.grad(y.sum(), weight)[0].tolist() == [2] * 3


def test_a_trace_is_refused():
    with pytest.raises(NotImplementedError, match="cannot trace"):
        torch.fx.experimental.proxy_tensor.make_fx(lambda x: pw.exp(x) + x)(torch.ones(3))


def test_tensors_run_on_pytorchs_threads():
    x = torch.randn(1 << 20)
    expected = x.tanh()
    before = len(os.listdir("/proc/self/task"))
    pw.set_threads(torch.get_num_threads())
    torch.testing.assert_close(pw.tanh(x), expected)
    pw.set_threads(0)
    assert len(os.listdir("/proc/self/task")) == before
    assert all(pw.torch._autograd._find_team())


@pytest.fixture
def regions(monkeypatch):
    """The ATen ops of each region that pw took."""
    from pw.torch import _backend

    torch._dynamo.reset()
    taken, compile_region = [], _backend._compile_region
    monkeypatch.setattr(_backend, "_compile_region", lambda region: taken.append(region) or compile_region(region))
    return taken


def run_with_gradients(function, *inputs):
    leaves = [x.detach().requires_grad_(x.is_floating_point()) for x in inputs]
    results = function(*leaves)
    loss = sum((y * torch.linspace(0, 1, y.numel()).view(y.shape)).sum() for y in results if y.requires_grad)
    return results, torch.autograd.grad(loss, [x for x in leaves if x.requires_grad], allow_unused=True)


def test_ties_and_rounding_are_pytorchs(regions):
    def f(x, y):
        ties = torch.maximum(x, y), x.clamp(-1.5, 0.5), x.relu(), x.abs(), x.amax(0), x.clamp_min(0.5)
        return (
            *ties,
            x.round(),
            x % 2,
            x.fmod(2),
            x.div(2, rounding_mode="floor"),
            x.sign(),
            1 - x,
            x.long() * 0.5,
            x == 0.1,
            x.int() > 2**40,
        )

    x = torch.tensor([-2.5, -1.5, -0.0, 0, 0.1, 0.5, 1.5, 2.5, 2.5])
    for dtype in (torch.float32, torch.bfloat16):
        inputs = x.to(dtype), x.flip(0).to(dtype).neg()
        torch.testing.assert_close(*(run_with_gradients(g, *inputs) for g in (torch.compile(f, backend="pw"), f)))
    assert regions


def test_halves_round_after_each_op(regions):
    f = lambda x, y: (x * 0.1 + y) / 3 - x.float().mul(y).half() + x / 999 * scale
    (x, y), scale = torch.randn(2, 1000).half(), torch.tensor(1e5)
    assert torch.equal(torch.compile(f, backend="pw")(x, y), f(x, y))
    assert len(regions) == 1


@pytest.mark.parametrize(
    "f",
    [
        lambda x, y: (functional.gelu(x), functional.silu(y), functional.softplus(x), functional.mish(x * y)),
        lambda x, y: (x.softmax(0), functional.log_softmax(y, -1), functional.layer_norm(x, (6,)), x.var(1), y.mean()),
        lambda x, y: ((x.t() + 1).t().view(-1), torch.cat([x[1:, ::2], y[:2, :3] * 2]), x.masked_fill(y > 0, -1e9)),
        lambda x, y: ((x + 1).sort(1).values * y, torch.fft.rfft(x * y).abs() + 1, torch.ones(3) * 2, x[0]),
        lambda x, y: (x.prod() * 2, functional.cross_entropy(y, x.argmax(1)) / 4),
    ],
)
def test_regions_match_eager_as_sizes_change(f, regions):
    compiled = torch.compile(f, backend="pw")
    for rows in (4, 9, 5):
        inputs = torch.randn(rows, 6), torch.randn(rows, 6)
        found, expected = run_with_gradients(compiled, *inputs), run_with_gradients(f, *inputs)
        torch.testing.assert_close(found, expected)
        assert [y.stride() for y in found[0]] == [y.stride() for y in expected[0]]
    assert regions


def test_mutation_and_aliasing_stay_pytorchs(regions):
    def f(x):
        x.mul_(2)
        y = x + 1
        return y, y.view(-1)

    x = torch.ones(2, 2)
    y, flat = torch.compile(f, backend="pw")(x)
    assert (x.sum(), y.sum(), flat.data_ptr()) == (8, 12, y.data_ptr())
    assert regions


def test_a_transformer_block_trains_as_in_eager(regions):
    torch.manual_seed(0)
    block, x, target = Block(32, 4), torch.randn(4, 16, 32), torch.randn(32).expand(4, 16, 32)
    eager = train(copy.deepcopy(block), x, target, 30)
    assert eager[-1] < 0.7 * eager[0]
    np.testing.assert_allclose(train(torch.compile(block, backend="pw"), x, target, 30), eager, rtol=2e-5)
    taken = {str(node.target) for region in regions for node in region.nodes}
    assert {"aten.erf.default", "aten.rsqrt.default", "aten.sum.dim_IntList"} <= taken


def test_a_batch_may_leave_the_sizes_that_a_product_was_planned_for():
    model = torch.nn.Sequential(torch.nn.Linear(32, 32), torch.nn.ReLU())
    compiled = torch.compile(model, backend="pw", dynamic=True)
    for batch in (40, 8):
        x = torch.randn(batch, 32)
        torch.testing.assert_close(compiled(x), model(x))


def test_a_compiled_model_may_call_pw():
    f, x = pw.jit(lambda x: pw.tanh(x) * 2), torch.randn(4)
    found = torch.compile(lambda x: pw.sin(f(x + 1) * 3), backend="pw")(x)
    torch.testing.assert_close(found, torch.sin(torch.tanh(x + 1) * 6))


class Scaler(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(3))
        self.bound, self.method = pw.jit(functools.partial(lambda w, x: x * w, self.weight)), pw.jit(self.scale)

    def scale(self, x):
        return x * self.weight


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_a_copied_module_uses_its_own_weights(duplicate):
    twin = duplicate(Scaler())
    twin.weight.data.fill_(5)
    y = twin.bound(torch.ones(3)) + twin.method(torch.ones(3))
    y.sum().backward()
    assert (y.tolist(), twin.weight.grad.tolist()) == ([10] * 3, [2] * 3)
