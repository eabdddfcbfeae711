"""A PyTorch module under pw.jit does what it does alone."""

import gc
import types

import numpy as np
import pytest
import torch

import pw

X = torch.tensor([1.0, 2.0])
OFFSET = 0


class Inner(torch.nn.Module):
    def forward(self, x):
        return x * self.config["layers"][0].scale + OFFSET


class Outer(torch.nn.Module):
    bias = 0

    def __init__(self):
        super().__init__()
        self.inner, self.table, self.unread = Inner(), np.ones(2, "f4"), []
        self.inner.config = {"layers": [types.SimpleNamespace(scale=1)]}

    def plain(self, x):
        return self.inner(x) * float(self.table.sum()) + self.bias

    forward = pw.jit(plain)


@pytest.mark.parametrize(
    "change",
    [
        lambda model, patch: setattr(model.inner.config["layers"][0], "scale", 2),
        lambda model, patch: model.table.fill(2),
        lambda model, patch: patch.setattr(Outer, "bias", 1),
        lambda model, patch: patch.setitem(globals(), "OFFSET", 1),
        lambda model, patch: model.inner.register_forward_hook(lambda module, args, y: -y),
        lambda model, patch: model.inner.register_forward_pre_hook(lambda module, args: (args[0] + 1,)),
    ],
)
def test_a_changed_setting_is_seen(change, monkeypatch):
    model = Outer()
    before = model(X)
    change(model, monkeypatch)
    assert model(X).tolist() == model.plain(X).tolist() != before.tolist()


def test_what_a_hook_reads_is_current_until_it_is_removed():
    model, factor = Outer(), [2]
    handle = model.inner.register_forward_hook(lambda module, args, y: y * factor[0])
    assert model(X).tolist() == [4, 8]
    factor[0] = 3
    assert model(X).tolist() == [6, 12]
    handle.remove()
    assert model(X).tolist() == [2, 4]


def test_a_backward_hook_is_not_skipped():
    model = Outer()
    model(X)
    model.inner.register_full_backward_hook(lambda *_: None)
    with pytest.raises(TypeError, match="Inner with a backward hook"):
        model(X)


def test_a_setting_that_is_not_read_is_no_new_trace():
    traces, model = [], Outer()
    f = pw.jit(lambda model, x: traces.append(1) or model.plain(x))
    model.unread = {"step": 0}
    for model.unread["step"] in range(3):
        f(model, X)
    assert len(traces) == 1


def test_a_new_module_does_not_get_a_dead_ones_trace():
    f = pw.jit(lambda model, x: x * model.scale())
    for k in range(6):
        model = torch.nn.Module()
        model.scale = lambda k=k: float(k)
        assert f(model, X).tolist() == [k, 2 * k]
        del model
        gc.collect(0)


@pytest.mark.parametrize("is_buffer", [True, False])
def test_a_modules_assignment_to_itself_holds(is_buffer):
    class Counter(torch.nn.Module):
        @pw.jit
        def forward(self, x):
            self.total = self.total + 1
            self.last = x * self.total
            return -self.last

    model = Counter()
    model.register_buffer("total", torch.zeros(())) if is_buffer else setattr(model, "total", 0)
    assert [model(X)[0].item() for _ in range(3)] == [-1, -2, -3]
    assert (model.total, model.last.tolist(), "total" in model.state_dict()) == (3, [3, 6], is_buffer)


def test_a_number_from_a_closed_over_tensor_is_current():
    scale = torch.ones(())
    f = pw.jit(lambda x: x * scale.item())
    f(X)
    scale.data += 1
    assert f(X).tolist() == [2, 4]


@pytest.mark.slow
def test_a_graph_of_pytorchs_is_not_stale():
    scale, shift = [1.0], np.zeros(20_000, "f4")
    f = pw.jit(lambda x: x * scale[0] + (x[0] * shift).sum())
    compiled = torch.compile(lambda x: f(x) + 0, backend="aot_eager", fullgraph=True)
    assert compiled(X).tolist() == [1, 2]
    scale[0] = 2.0
    assert compiled(X).tolist() == [2, 4]
    shift[0] = 1
    assert compiled(X).tolist() == [3, 5]
