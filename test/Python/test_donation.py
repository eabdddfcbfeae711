"""Results that are stored in donated arguments, and what a pullback keeps."""

import jax
import numpy as np
import pytest
import torch

import pw


def momentum(state, gradient):
    velocity = 0.5 * state["velocity"] + gradient
    return {"weight": state["weight"] - velocity, "velocity": velocity}


@pytest.mark.parametrize("convert", [np.asarray, torch.from_numpy])
@pytest.mark.parametrize("step", [1, 2], ids=["dense", "strided"])
def test_an_optimiser_updates_in_place(convert, step):
    memory = np.ones((2, 100 * step))
    state = {"weight": convert(memory[0, ::step]), "velocity": convert(memory[1, ::step])}
    update = pw.jit(momentum, donate_argnames="state")
    for _ in range(2):
        found = update(state, convert(np.full(100, 1.5)))
        assert found["weight"] is state["weight"] and found["velocity"] is state["velocity"]
    assert (memory[:, ::step] == [[-3.5], [2.5]]).all() and (step == 1 or (memory[:, 1::2] == 1).all())


def test_old_values_are_read_before_they_are_overwritten():
    a, b = np.arange(500.0), np.ones(500)
    pw.jit(lambda a, b: (b + a[::-1], a), donate_argnums=(0, 1))(a, b)
    assert (a.tolist(), b.tolist()) == (list(range(500, 0, -1)), list(range(500)))


def test_a_donated_array_may_be_another_argument_too():
    x = np.arange(900.0)
    pw.jit(lambda a, b: a + b[::-1], donate_argnums=0)(x, x)
    assert x.tolist() == [899] * 900


def test_what_cannot_be_written_is_left_as_it_is():
    double, frozen = pw.jit(lambda x: x * 2, donate_argnums=0), np.broadcast_to(1.0, 3)
    for x in (frozen, jax.numpy.ones(3), torch.ones(3, requires_grad=True)):
        assert (double(x).tolist(), x.tolist()) == ([2] * 3, [1] * 3)
    with pytest.warns(pw.DifferenceWarning, match="no result is like it"):
        pw.jit(lambda x: x.sum(), donate_argnums=0)(np.ones(3))
    with pytest.raises(ValueError, match="both static and donated"):
        pw.jit(lambda x: x, static_argnums=0, donate_argnames="x")


def test_autograd_notices_that_a_saved_tensor_was_donated():
    weight = torch.ones(3, requires_grad=True)
    halve = pw.jit(lambda x: x / 2, donate_argnums=0)
    for _ in range(2):
        loss = (weight * weight).sum()
        with torch.no_grad():
            halve(weight)
        with pytest.raises(RuntimeError, match="modified by an inplace"):
            loss.backward()


def test_a_pullback_keeps_what_it_needs_and_does_not_run_the_forward(monkeypatch):
    x, w = np.random.default_rng(0).standard_normal((2, 20, 20))
    y, pull_back = pw.vjp(lambda x: pw.tanh(x @ w), x)
    expected, programs, call = (1 - y * y) @ w.T, [], pw._arrays.Program.__call__
    x[:], y[:] = 0, 0
    monkeypatch.setattr(pw._arrays.Program, "__call__", lambda *args: programs.append(args[0]) or call(*args))
    np.testing.assert_allclose(pull_back(np.ones((20, 20)))[0], expected, 1e-9, 1e-12)
    assert [op[0] for program in programs for op in program.executable.list_ops()].count("contract") == 1
