import signal
import subprocess
import sys
import textwrap
import time

import numpy as np
import pytest
import torch
from numpy.testing import assert_allclose, assert_array_equal

import pw

rng = np.random.default_rng(0)


def unrolled(step, carry, xs, reverse=False):
    ys = [None] * len(xs)
    for t in range(len(xs))[:: -1 if reverse else 1]:
        carry, ys[t] = step(carry, xs[t])
    return carry, pw.stack(ys)


def run_alone(program):
    """What the program prints, and then its peak memory in MiB."""
    peak = 'print(int(open("/proc/self/status").read().split("VmHWM:")[1].split()[0]) // 1024)'
    text = f"import numpy as np, pw\n{textwrap.dedent(program)}\n{peak}"
    done = subprocess.run([sys.executable, "-c", text], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return [float(word) for word in done.stdout.split()]


@pytest.mark.parametrize(("width", "reverse"), [(1, False), (5, True), (2100, False)])
def test_a_scan_has_the_bits_of_the_unrolled_loop(width, reverse):
    def run(scan, rate, xs):
        def step(state, x):
            h, total = state
            return (pw.tanh(h * rate + pw.exp(x)), total + pw.log1p(h * h)), h * x

        (h, total), ys = scan(step, (rate, rate), xs, reverse=reverse)
        return h, total, ys

    arguments = rng.normal(size=width).astype("f4"), rng.normal(size=(9, width)).astype("f4")
    for found, expected in zip(
        *(pw.jit(run, static_argnums=0)(scan, *arguments) for scan in (pw.scan, unrolled)), strict=True
    ):
        assert_array_equal(found, expected, strict=True)


def test_second_derivatives_are_those_of_the_unrolled_loop():
    def loss(scan, w, xs):
        def step(h, x):
            h = pw.cond(x[0] > 0, lambda h: pw.sin(w @ h + x), lambda h: h * x, h)
            return h, (h * h).sum()

        return scan(step, xs[0], xs)[1].sum()

    w, xs = rng.normal(size=(3, 3)), rng.normal(size=(9, 3))
    found, expected = (pw.hessian(lambda w, scan=scan: loss(scan, w, xs))(w) for scan in (pw.scan, unrolled))
    assert_allclose(found, expected, rtol=1e-11, atol=1e-13)


def test_a_cotangent_that_needs_the_loops_result_stays_out_of_the_tape():
    def loss(h, xs):
        step = lambda state, x: ((pw.sin(state[0] * x), state[1] + (state[0] ** 2).mean()), None)
        return pw.sin(pw.scan(step, (h, h[0]), xs)[0][1])

    h, xs = rng.normal(size=4), rng.normal(size=(6, 4))
    assert_allclose(pw.jit(pw.grad(loss), dynamic=True)(h, xs), pw.jacfwd(loss)(h, xs), rtol=1e-12)


def test_a_scan_of_no_steps_hands_its_carry_on():
    f = pw.jit(pw.value_and_grad(lambda c, xs: pw.scan(lambda c, x: (c * x, c), c, xs)[0].sum()))
    value, gradient = f(np.array([2.0, 3.0]), np.zeros((0, 2)))
    assert (value, gradient.tolist()) == (5, [1, 1])


def test_reverse_mode_goes_through_a_while_loop_with_a_bound():
    def halve(x, **bound):
        return pw.while_loop(lambda x: x > 1, lambda x: x / 2, x, **bound)

    assert pw.vmap(pw.grad(lambda x: halve(x, max_steps=9)))(np.array([0.5, 3, 20])).tolist() == [1, 1 / 4, 1 / 32]
    with pytest.raises(pw.Error, match="max_steps"):
        pw.grad(halve)(np.float64(3))


def test_a_branch_that_an_example_does_not_take_raises_no_index_error():
    table = np.array([1.0, 2.0])
    pick = lambda table, i: pw.cond(i < 2, lambda: table[i], lambda: table[0] * 0)
    assert pw.vmap(pick, (None, 0))(table, np.array([1, 7])).tolist() == [2, 0]


def test_a_bad_index_ends_an_endless_loop():
    with pytest.raises(IndexError, match="index 3"):
        pw.jit(lambda x: pw.while_loop(lambda i: x[i] > 0, lambda i: i + 1, np.int64(0)))(np.ones(3))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: pw.scan(lambda c, x: (pw.concat([c, c]), None), np.ones(3), np.ones(2)), r"makes float64\[6\] of"),
        (lambda: pw.scan(lambda c, x: c, np.ones(3), np.ones(2)), "must return a pair"),
        (lambda: pw.scan(lambda c, x: (c, x), 0.0), "needs xs, or a length"),
        (lambda: pw.scan(lambda c, x: (c, x), 0.0, np.ones(2), length=3), "must agree on the steps"),
        (lambda: pw.scan(lambda c, x: (c, x), 0.0, np.float64(1)), "one is a scalar"),
        (lambda: pw.fori_loop(0.5, 2, lambda i, c: c, 0.0), "must be integers"),
        (lambda: pw.cond(np.ones(2) > 0, lambda: 1.0, lambda: 2.0), "must be a scalar"),
        (lambda: pw.cond(True, lambda: np.ones(2), lambda: np.ones(3)), "same types and shapes"),
    ],
)
def test_a_misused_loop_is_refused(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()


def test_a_long_gradient_keeps_checkpoints():
    # The carries of all steps would take 1,563 MiB.
    error, peak = run_alone("""
        step = lambda c, _: (c + np.float32(1e-6) * c * c, None)
        loss = lambda c: pw.scan(step, c, length=100_000)[0].sum()
        print(np.abs(pw.grad(loss)(np.ones(4096, np.float32)) - 1 / 0.81).max())
    """)
    assert error < 0.02
    assert peak < 256


def test_ctrl_c_stops_an_endless_loop():
    program = """
import signal, numpy as np, pw
# A shell starts its background jobs with SIGINT ignored, and their children inherit that.
signal.signal(signal.SIGINT, signal.default_int_handler)
f = pw.jit(lambda x: pw.while_loop(lambda x: x > 0, lambda x: x + 1, x))
f(np.float32(0))
try:
    print(flush=True)
    f(np.float32(1))
except KeyboardInterrupt:
    print("stopped")
"""
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE, text=True) as child:
        try:
            child.stdout.readline()
            time.sleep(0.3)
            child.send_signal(signal.SIGINT)
            assert child.communicate(timeout=60)[0] == "stopped\n"
        finally:
            child.kill()


def causal_attention(q, k, v):
    return pw.softmax(pw.where(pw.arange(len(q))[:, None] >= pw.arange(len(k)), q @ k.T, -np.inf), -1) @ v


def test_the_backward_of_a_chain_keeps_nothing_of_its_middle():
    q, k, v = (torch.randn(700, 8, dtype=torch.float64, requires_grad=True) for _ in range(3))
    saved = []
    with torch.autograd.graph.saved_tensors_hooks(lambda x: saved.append(x.numel()) or x, lambda x: x):
        y = pw.jit(causal_attention)(q, k, v)
    assert 0 < max(saved) <= q.numel()
    expected = torch.nn.functional.scaled_dot_product_attention(q[None], k[None], v[None], is_causal=True, scale=1)[0]
    torch.testing.assert_close(*(torch.autograd.grad((z**2).sum(), (q, k, v)) for z in (y, expected)))


@pytest.mark.parametrize("dynamic", [False, True])
def test_a_chains_memory_is_linear_in_its_length(dynamic):
    # One matrix of scores would take 549 MiB.
    mean, peak = run_alone(f"""
        q = np.random.default_rng(0).normal(size=(12_000, 8)).astype(np.float32)
        gradient = pw.grad(lambda q, k, v: (pw.softmax(q @ k.T, 1) @ v).sum(), (0, 1, 2))
        print(pw.jit(gradient, dynamic={dynamic})(q, q, q)[2].mean())
    """)
    assert mean == pytest.approx(1, 1e-4)
    assert peak < 300


@pw.custom_vjp
def clip_gradient(x):
    return x


clip_gradient.defvjp(lambda x: (x, None), lambda _, g: (np.clip(g, -1, 1),))


@pytest.mark.parametrize(
    "use", [clip_gradient, lambda w: pw.cond(w > 0, clip_gradient, clip_gradient, w)], ids=["call", "in a branch"]
)
def test_a_custom_rule_on_what_no_step_changes_runs_at_each_step(use):
    assert pw.grad(lambda w: pw.fori_loop(0, 4, lambda i, c: c + 5 * use(w), 0.0))(1.0) == 4


@pytest.mark.parametrize(
    "loop",
    [
        lambda w, xs: pw.scan(lambda h, x: (h + x * pw.log(w), None), w, xs[:0])[0],
        lambda w, xs: pw.scan(lambda h, x: (h + x * pw.log(w), None), w, xs[2:])[0],
        lambda w, xs: pw.while_loop(lambda h: h > 5, lambda h: h * pw.log(w), w, max_steps=9),
    ],
    ids=["static", "dynamic", "while"],
)
def test_a_loop_of_no_steps_adds_nothing_to_a_gradient(loop):
    assert pw.jit(pw.grad(loop), dynamic=True)(np.float64(0), np.ones(2)) == 1


def double_up_to(x, limit, bound):
    return pw.while_loop(lambda t: t < limit, lambda t: 2 * t, x, max_steps=bound)


@pytest.mark.parametrize("bound", [0, 3])
@pytest.mark.parametrize("transform", [lambda f: f, pw.grad, pw.jacfwd], ids=["plain", "grad", "jacfwd"])
def test_a_while_that_needs_more_steps_than_its_bound_is_an_error(transform, bound):
    f = pw.jit(transform(lambda x, limit: double_up_to(x, limit, bound)))
    assert f(np.float64(1), np.float64(2**bound)) == 2**bound
    with pytest.raises(pw.Error, match=f"test_loops.py.* bound of {bound} steps .max_steps") as caught:
        f(np.float64(1), np.float64(2**bound + 1))
    assert not isinstance(caught.value, IndexError)


def test_under_vmap_each_example_takes_its_own_steps_within_the_bound():
    def power(x, limit):
        return pw.while_loop(lambda t: t < limit, lambda t: t * x, x, max_steps=5)

    slopes = pw.jit(pw.vmap(pw.value_and_grad(pw.grad(power)), (0, None)))
    assert np.array(slopes(np.array([2.0, 4, 40]), 30.0)).tolist() == [[80, 48, 1], [160, 24, 0]]
    with pytest.raises(pw.Error, match="max_steps"):
        slopes(np.array([2.0, 1.5, 40]), 30.0)


def test_the_gradient_of_a_while_does_not_take_the_steps_of_its_bound():
    """A hundred million million idle steps would never end."""
    assert pw.grad(lambda x: double_up_to(x, 1000.0, 10**14))(1.0) == 1024


@pytest.mark.parametrize(
    "f",
    [
        lambda x: pw.while_loop(lambda c: c[0] < 1, lambda c: x * 2, x.at[0].set(0)),
        lambda x: pw.fori_loop(0, x.shape[0], lambda i, c: x, np.roll(x, 1)),
        pw.grad(lambda x: pw.scan(lambda c, r: (np.pad(x[1:], (0, 1)), pw.sin(r * c[0])), x, x)[1].sum()),
    ],
)
def test_a_carry_whose_size_is_spelled_in_two_ways(f):
    x = np.arange(1.0, 5)
    assert_allclose(pw.jit(f, dynamic=True)(x), pw.jit(f)(x))


def test_the_gradient_of_a_branch_in_a_branch_or_a_while():
    def f(x):
        inner = lambda: np.tile(pw.cond(x[0] > 0, lambda: x, lambda: x), 2)[4:]
        step = lambda c: (c[0] + 1, pw.ones(4) * pw.cond(x[0] > 0, lambda: c[1][-1], lambda: x[1]))
        last = pw.while_loop(lambda c: c[0] < 1, step, (0, x), max_steps=4)[1]
        return pw.sin(pw.cond(x[0] > 0.5, inner, lambda: x)).sum() + last.sum()

    x = np.arange(1.0, 5)
    assert_allclose(pw.grad(f)(x), np.cos(x) + np.array([0, 0, 0, 4]))
