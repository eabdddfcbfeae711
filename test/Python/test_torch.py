"""Compiled functions as nodes of PyTorch's autograd."""

import copy
import functools
import os
import pickle

import numpy as np
import pytest
import torch
from functions import list_differentiable
from torch.autograd import forward_ad

import pw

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
    with forward_ad.dual_level():
        assert forward_ad.unpack_dual(f(forward_ad.make_dual(x.detach(), x.detach()))).tangent.tolist() == [2] * 3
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


@pytest.mark.parametrize("through", ["node", "operator"])
def test_what_has_no_path_to_a_result_has_no_gradient(through):
    def f(x, frozen, gate, data):
        return x * pw.stop_gradient(frozen) * (gate > 0), pw.sqrt(data), pw.stop_gradient(x), pw.sign(x) + pw.round(x)

    *leaves, data = (torch.full((2,), 2.0, requires_grad=i < 3) for i in range(4))
    compiled = pw.jit(f)
    if through == "operator":
        compiled = torch.fx.experimental.proxy_tensor.make_fx(lambda *xs: pw.jit(f)(*xs))(*leaves, data)
    results = compiled(*leaves, data)
    assert [y.requires_grad for y in results] == [True, False, False, True]
    by_x, *others = torch.autograd.grad(sum(results).sum(), leaves, allow_unused=True)
    assert (by_x.tolist(), others) == ([2, 2], [None, None])


def test_a_custom_rule_reaches_an_argument_that_the_function_does_not_read():
    tap = pw.custom_vjp(lambda x, probe: x * 1)
    tap.defvjp(lambda x, probe: (x, None), lambda _, seed: (seed, seed.sum()))
    probe = torch.zeros((), requires_grad=True)
    pw.jit(lambda x, probe: tap(x, probe) * 2)(torch.ones(3), probe).sum().backward()
    assert probe.grad == 6


def test_a_subclass_chooses_the_class_of_the_results():
    class Image(torch.Tensor):
        pass

    def f(x, gain):
        x += 1
        return x * gain

    compiled, gain = pw.jit(f), torch.ones(2, requires_grad=True)
    for kind in (torch.Tensor, Image, Image):
        y = compiled(x := torch.ones(2).as_subclass(kind), gain)
        assert (type(y), x.tolist(), torch.autograd.grad(y.sum(), gain)[0].tolist()) == (kind, [2, 2], [2, 2])
    assert pw.jit(lambda x: x + 1, donate_argnums=0)(x).tolist() == [3, 3]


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


def test_a_trace_of_pytorchs_follows_a_remembered_call():
    f, x = pw.jit(lambda x: pw.exp(x)), torch.arange(3.0)
    f(x)
    graph = torch.fx.experimental.proxy_tensor.make_fx(lambda x: f(x) + x)(torch.ones(3))
    torch.testing.assert_close(graph(x), x.exp() + x)


def test_tensors_run_on_pytorchs_threads():
    x = torch.randn(1 << 20)
    expected = x.tanh()
    before = set(os.listdir("/proc/self/task"))
    pw.set_threads(torch.get_num_threads())
    torch.testing.assert_close(pw.tanh(x), expected)
    pw.set_threads(0)
    # No thread is new, though one that an earlier test left may have ended.
    assert set(os.listdir("/proc/self/task")) <= before
    assert all(pw.torch._autograd._find_team())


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
