"""Recurrences that stay in one kernel on a GPU, and stencils that take one kernel a step."""

import json

import numpy as np
import pytest

import pw
from harness import GPU, assert_close
from program import Program


def selective_scan(normal, steps, batch, channels, states):
    def loss(x, rate, b, c, a):
        def step(state, now):
            x, rate, b, c = now
            state = pw.exp(-abs(rate[..., None] * a)) * state + x[..., None] * b[:, None]
            return state, (state * c[:, None]).sum(2)

        return pw.sin(pw.scan(step, 0 * a + 0 * b[0][:, None], (x, rate, b, c))[1]).sum()

    wide, narrow = (steps, batch, channels), (steps, batch, states)
    return loss, [normal(*shape) for shape in (wide, wide, narrow, narrow, (channels, states))]


def markov(normal, steps, sequences, states):
    def loss(moves, means, seen):
        step = lambda belief, y: (pw.logsumexp(belief[:, None] + moves, 0) - (y - means) ** 2, None)
        return pw.vmap(lambda ys: pw.logsumexp(pw.scan(step, means, ys)[0], 0))(seen).sum()

    return loss, [normal(states, states), normal(states), normal(sequences, steps)]


def gru(normal, steps, batch, width):
    def loss(w, fed, start):
        def step(h, x):
            own = h @ w.T
            reset, keep = (pw.sigmoid(x[:, k : k + width] + own[:, k : k + width]) for k in (0, width))
            h = (1 - keep) * pw.tanh(x[:, 2 * width :] + reset * own[:, 2 * width :]) + keep * h
            return h, h

        return (pw.scan(step, start, fed)[1] ** 2).sum()

    return loss, [normal(3 * width, width) / width**0.5, normal(steps, batch, 3 * width), normal(batch, width)]


def lstm(normal, steps, batch, width):
    def loss(w, fed, start):
        def step(state, x):
            h, cell = state
            i, f, g, o = ((x + h @ w)[:, k * width : (k + 1) * width] for k in range(4))
            cell = pw.sigmoid(f) * cell + pw.sigmoid(i) * pw.tanh(g)
            return (pw.sigmoid(o) * pw.tanh(cell), cell), None

        return pw.scan(step, (start, start), fed)[0][0].sum()

    return loss, [normal(width, 4 * width) / width**0.5, normal(steps, batch, 4 * width), normal(batch, width)]


def neural_ode(normal, steps, batch, width, hidden):
    def loss(up, down, start, times):
        slope = lambda y: pw.tanh(y @ up) @ down
        return (pw.scan(lambda y, h: (y + h * slope(y + h / 2 * slope(y)), None), start, times / 8)[0] ** 2).sum()

    return loss, [normal(width, hidden), normal(hidden, width) / hidden**0.5, normal(batch, width), normal(steps)]


def filter_(normal, steps):
    def loss(poles, xs):
        def step(state, x):
            y = x + poles[0] / 4 * state[0] + poles[1] / 4 * state[1]
            return (y, state[0]), y

        return (pw.scan(step, (xs[0], xs[1]), xs)[1] ** 2).sum()

    return loss, [normal(2), normal(steps)]


def wave(normal, steps, rows, columns):
    def loss(speed, start, heard):
        def step(state, wanted):
            before, now = state
            p = pw.pad(now, 1)
            after = (
                2 * now - before + speed**2 / 8 * (p[2:, 1:-1] + p[:-2, 1:-1] + p[1:-1, 2:] + p[1:-1, :-2] - 4 * now)
            )
            return (now, after), ((after[2] - wanted) ** 2).sum()

        return pw.scan(step, (start, start), heard)[1].sum()

    return loss, [normal(rows, columns), normal(rows, columns), normal(steps, columns)]


def heat(normal, steps, *shape):
    def loss(start, rates):
        inner = (slice(1, -1),) * len(shape)

        def step(u, rate):
            sides = [
                u[(*inner[:axis], part, *inner[axis + 1 :])]
                for axis in range(len(shape))
                for part in (slice(2, None), slice(-2))
            ]
            return u.at[inner].set(u[inner] + rate / 8 * (sum(sides) - len(sides) * u[inner])), None

        return pw.sin(pw.scan(step, start, rates)[0]).sum()

    return loss, [normal(*shape), normal(steps)]


def advection(normal, steps, *shape):
    def loss(start, rates):
        step = lambda u, rate: (u + rate / 4 * (pw.roll(u, 1, 0) - pw.roll(u, -2, -1)) * pw.tanh(u), None)
        return pw.sin(pw.scan(step, start, rates)[0]).sum()

    return loss, [normal(*shape), normal(steps)]


def build(draw, sizes, dtype="f8", dynamic=False, differentiates=True, **facts):
    """The program on a GPU with those facts, and its inputs."""
    rng = np.random.default_rng(0)
    loss, inputs = draw(lambda *shape: rng.normal(size=shape) / 2, *sizes)
    inputs = [x.astype(dtype) for x in inputs]

    def with_gradients(*arguments):
        value, gradients = pw.value_and_grad(loss, tuple(range(len(inputs))))(*arguments)
        return [value, *gradients]

    text = pw.jit(with_gradients if differentiates else loss, dynamic=dynamic).ir(*inputs)
    stated = ", ".join(f"{name} = {value}" for name, value in facts.items())
    text = text.replace("module {", f"module attributes {{pw.target = {{{stated}}}}} {{", 1)
    return Program(text, 1 + differentiates * len(inputs)), inputs


def check(program, inputs):
    expected = program.run(inputs, "--target", "reference")[0]
    assert_close(program.run(inputs, "--target", GPU)[0], expected, {2: 2e-2, 4: 1e-4, 8: 1e-11}[inputs[0].itemsize])


def report(program, *flags):
    return Program(program.text).run([], "--target", "cuda", "--device", "h100", *flags)[1]


@pytest.mark.parametrize(
    ("draw", "sizes", "dtype", "facts"),
    [
        (selective_scan, (12, 2, 12, 16), "f4", {"processors": 2}),
        (selective_scan, (37, 3, 10, 7), "f8", {"processors": 2, "block_bytes": 8192}),
        (markov, (9, 16, 8), "f8", {"processors": 2}),
        (markov, (19, 6, 11), "f4", {"processors": 3, "block_bytes": 2048}),
        (gru, (9, 4, 32), "f4", {"processors": 2}),
        (gru, (9, 4, 20), "f8", {"processors": 4}),
        (gru, (8, 4, 16), "f2", {"processors": 2}),
        (gru, (8, 4, 128), "f4", {"processors": 2}),
        (lstm, (11, 10, 24), "f4", {"processors": 2}),
        (neural_ode, (8, 12, 6, 40), "f8", {"processors": 2}),
        (filter_, (1031,), "f8", {}),
    ],
)
def test_a_recurrence_stays_in_blocks(draw, sizes, dtype, facts):
    program, inputs = build(draw, sizes, dtype, **facts)
    explained = report(program, "--explain")
    assert "one block" in explained
    assert "on the host" not in explained
    check(program, inputs)


@pytest.mark.parametrize(
    ("draw", "sizes"), [(filter_, (67,)), (markov, (9, 5, 8)), (wave, (3, 9, 11)), (heat, (3, 8, 9))]
)
def test_sizes_that_are_not_known(draw, sizes):
    check(*build(draw, sizes, dynamic=True))


@pytest.mark.parametrize(("draw", "sizes"), [(wave, (9, 20, 17)), (heat, (3, 9, 8, 10)), (advection, (4, 12, 30))])
def test_a_stencil_in_one_block(draw, sizes):
    check(*build(draw, sizes))


@pytest.mark.parametrize(
    ("draw", "sizes", "dtype", "room"),
    [
        (wave, (9, 50, 70), "f4", 32768),
        (heat, (7, 41, 90), "f8", 32768),
        (heat, (4, 30, 20, 24), "f4", 65536),
        (heat, (21, 9000), "f4", 16384),
    ],
)
def test_tiles_of_a_stencil_take_several_steps(draw, sizes, dtype, room):
    program, inputs = build(
        draw, sizes, dtype, differentiates=draw is wave, processors=8, block_bytes=room, launch_cycles=20000
    )
    assert "steps on each tile" in report(program, "--explain")
    check(program, inputs)


@pytest.mark.parametrize("draw", [wave, heat, advection])
def test_a_step_on_the_host_is_one_or_two_kernels(draw):
    def count_launches(steps):
        return json.loads(report(build(draw, (steps, 300, 400), "f4", block_bytes=1024)[0], "--estimate"))["launches"]

    # Forward and backward.
    assert count_launches(20) - count_launches(10) <= 10 * 2 * 2


def collatz(bound):
    def count(n):
        step = lambda s: (pw.where(s[0] % 2 == 0, s[0] // 2, 3 * s[0] + 1), s[1] + 1)
        return pw.while_loop(lambda s: s[0] != 1, step, (n, 0 * n), max_steps=bound)[1]

    return count, np.arange(1, 200)


def shrink(bound):
    # Some lanes take more steps than one launch does.
    return lambda x: pw.while_loop(lambda x: x.sum() > 1, lambda x: x * 0.998, x, max_steps=bound), np.outer(
        [0, 0.03, 0.2], np.ones(64)
    )


@pytest.mark.parametrize("bound", [None, 2000])
@pytest.mark.parametrize(("draw", "level"), [(collatz, "thread"), (shrink, "block")])
def test_each_lane_of_a_while_stops_on_its_own(draw, level, bound):
    function, x = draw(bound)
    program = Program(pw.jit(pw.vmap(function)).ir(x), 1)
    assert f"gives each step whole to one {level}" in report(program, "--explain")
    np.testing.assert_allclose(
        program.run([x], "--target", GPU)[0][0], program.run([x], "--target", "reference")[0][0], 1e-12
    )


def test_a_lane_that_passes_its_bound_is_an_error():
    function, x = collatz(100)
    with pytest.raises(RuntimeError, match="has not ended after its bound of 100 steps"):
        Program(pw.jit(pw.vmap(function)).ir(x), 1).run([x], "--target", GPU)


def draw_case(seed):
    """One of the programs above, with odd sizes, on a small GPU."""
    rng = np.random.default_rng(seed)
    size = lambda low, high: int(rng.choice([rng.integers(low, high), 2 ** int(np.log2(rng.integers(2 * low, high)))]))
    draw, sizes = [
        (selective_scan, (size(2, 40), size(1, 5), size(2, 20), size(2, 20))),
        (markov, (size(2, 30), size(2, 20), size(3, 20))),
        (gru, (size(2, 14), size(2, 12), size(4, 40))),
        (lstm, (size(2, 14), size(2, 12), size(4, 30))),
        (neural_ode, (size(2, 12), size(2, 30), size(2, 12), size(4, 70))),
        (wave, (size(2, 12), size(8, 60), size(8, 90))),
        (heat, (size(2, 20), *(size(3, 40) for _ in range(rng.integers(1, 4))))),
        (advection, (size(2, 8), size(4, 40), size(4, 40))),
    ][seed % 8]
    facts = {
        "processors": rng.choice([1, 2, 5]),
        "block_bytes": rng.choice([4096, 32768, 200_000]),
        "launch_cycles": rng.choice([1500, 20_000]),
    }
    return build(draw, sizes, rng.choice(["f4", "f8"]), rng.random() < 0.1, rng.random() < 0.7, **facts)


@pytest.mark.parametrize("seed", range(8))
def test_random_sizes(seed):
    check(*draw_case(seed))


def test_a_loop_over_a_padded_array():
    # Each step's slice of the pad has an offset that is not known.
    xs = np.arange(12.0)
    scan = lambda xs: pw.scan(lambda total, x: (total / 2 + x, total), xs[0], pw.pad(xs, 1))[1]
    nested = lambda xs: pw.scan(lambda xs, _: (scan(xs)[2:], None), xs, xs[:2])[0]
    for function in (scan, nested):
        check(Program(pw.jit(function).ir(xs), 1), [xs])
