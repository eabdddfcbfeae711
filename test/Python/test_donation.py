"""Results that are stored in donated arguments, and what a pullback keeps."""

import signal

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
    assert (pw.jit(lambda x: x.sum(), donate_argnums=0)(x := np.ones(3)), x.tolist()) == (3, [1] * 3)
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


@pytest.mark.parametrize("size", [4, 2000])
@pytest.mark.parametrize("dynamic", [False, True])
@pytest.mark.parametrize(
    "step",
    [
        lambda w, i: w - 0.1 * pw.grad(lambda w: (w[i] ** 2).sum() + (w * w).sum())(w),
        lambda w, i: (w * 0.5).at[i * 2 // 2].add(100),
        lambda w, i: w.at[i[i % 2]].set(7),
        lambda w, i: w * pw.vmap(lambda k: w[k])(i).sum(),
    ],
    ids=["gradient", "computed", "nested", "vmap"],
)
def test_a_bad_index_leaves_a_donated_array_as_it_was(step, dynamic, size):
    w, f = np.arange(1.0, size + 1), pw.jit(step, donate_argnums=0, dynamic=dynamic)
    before, good = w.copy(), np.array([0, -size + 1])
    for bad in (size + 1, -size - 1):
        with pytest.raises(IndexError, match=f"index {bad} is out of range for axis 0 of size {size}$"):
            f(w, np.array([0, bad]))
        assert np.array_equal(w, before)
    assert f(w, good) is w and np.array_equal(w, pw.jit(step)(before, good))


@pytest.mark.parametrize(
    "step",
    [
        lambda w, ids: pw.scan(lambda w, k: (w.at[k].add(1), None), w, ids)[0],
        lambda w, ids: pw.fori_loop(0, 2, lambda t, w: w.at[ids[t]].add(1), w),
    ],
    ids=["scan", "fori"],
)
def test_a_bad_index_in_a_loop_does_so_too(step):
    w = np.zeros(2000)
    with pytest.raises(IndexError, match=r"of size 2000$"):
        pw.jit(step, donate_argnums=0)(w, np.array([0, 2000]))
    assert not w.any()


def test_a_bad_index_that_is_never_used_is_no_error():
    w = np.zeros(2000)
    add_first = lambda w, ids: pw.fori_loop(0, 2, lambda t, w: w.at[ids[t]].add(1), w)
    assert pw.jit(add_first, donate_argnums=0)(w, np.array([3, 3, 9999])) is w
    assert w[3] == w.sum() == 2


def test_an_array_that_cannot_be_spared_is_said_to_be_lost():
    f = pw.jit(lambda w, x: (w * 0.5).at[x.astype(int)].add(1), donate_argnums=0)
    with pytest.raises(IndexError, match=r"donated .* their values are lost"):
        f(np.ones(2000), np.array([1e6]))


@pytest.mark.parametrize("size", [4, 2000])
def test_an_interrupted_call_spares_a_donated_array_or_says_that_it_is_lost(size):
    w, f = np.ones(size), pw.jit(lambda w, n: pw.fori_loop(0, n, lambda i, w: pw.cos(w), w), donate_argnums=0)
    f(w, np.int64(0))
    before = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    try:
        with pytest.raises(KeyboardInterrupt) as raised:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0.1)
            f(w, np.int64(2**60))
    finally:
        signal.signal(signal.SIGVTALRM, before)
    says_so = "values are lost" in str(getattr(raised.value, "__notes__", ""))
    assert says_so == (size > 4)
    assert says_so or (w == 1).all()


def test_views_of_one_matrix_are_refused_only_if_they_share_an_element():
    f, rng = pw.jit(lambda a, b: (a + 1, b + 2), donate_argnums=(0, 1), dynamic=True), np.random.default_rng(0)
    refused = 0
    for _ in range(60):
        matrix = np.zeros((9, 8))
        a, b = (matrix[i::j, k::m][:2, :2][:: (-1) ** k] for i, j, k, m in rng.integers(1, 4, (2, 4)))
        if np.shares_memory(a, b):
            refused += 1
            with pytest.raises(pw.Error, match="overlap"):
                f(a, b)
        else:
            f(a, b)
            assert (a == 1).all() and (b == 2).all() and matrix.sum() == 12
    assert 0 < refused < 60
