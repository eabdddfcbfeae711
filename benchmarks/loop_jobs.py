"""Whole jobs with a loop, and their gradients, as their users would write them in JAX."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from workloads import Data, Function, Workload, with_grad

F64 = np.float64


def volatility(data: Data) -> Workload:
    """GARCH(1, 1): one scalar is carried."""

    def body(m: Any, theta: Any, returns: Any) -> Any:
        def step(variance: Any, r: Any) -> Any:
            return theta[1] + theta[2] * (r - theta[0]) ** 2 + theta[3] * variance, variance

        _, variance = m.scan(step, theta[1] * 10, returns)
        return -0.5 * (m.log(variance) + (returns - theta[0]) ** 2 / variance).sum()

    return with_grad(body, [np.array([0.01, 0.1, 0.1, 0.8]), data.normal(5000, dtype=F64)], range(1))


def hidden_markov(data: Data) -> Workload:
    """The forward algorithm over eight states."""

    def body(m: Any, logits: Any, means: Any, log_scales: Any, y: Any) -> Any:
        moves = logits - m.logsumexp(logits, 1)[:, None]

        def step(belief: Any, seen: Any) -> Any:
            fit = -0.5 * ((seen - means) * m.exp(-log_scales)) ** 2 - log_scales
            return m.logsumexp(belief[:, None] + moves, 0) + fit, None

        return m.logsumexp(m.scan(step, 0 * means, y)[0], 0)

    return with_grad(body, [0.5 * data.normal(*shape, dtype=F64) for shape in ((8, 8), (8,), (8,), (2000,))], range(3))


def selective_scan(data: Data) -> Workload:
    """Mamba's state space layer, with time first."""

    def body(m: Any, x: Any, delta: Any, b: Any, c: Any, a: Any, weight: Any, start: Any) -> Any:
        def step(state: Any, now: Any) -> Any:
            x, delta, b, c = now
            delta = m.softplus(delta)
            state = m.exp(delta[..., None] * a) * state + (delta * x)[..., None] * b[:, None]
            return state, (state * c[:, None]).sum(2)

        return (m.scan(step, start, (x, delta, b, c))[1] * weight).sum()

    wide, narrow = (512, 2, 512), (512, 2, 16)
    arguments = [*(data.normal(*shape) for shape in (wide, wide, narrow, narrow)), -data.between(0.1, 2, 512, 16)]
    return with_grad(body, [*arguments, data.normal(*wide), np.zeros((2, 512, 16), np.float32)], range(5))


def pendulums(data: Data) -> Workload:
    """An ensemble of ODEs by Runge-Kutta, differentiated by each member's parameters."""

    def body(m: Any, stiffness: Any, drag: Any, angle: Any, track: Any) -> Any:
        def slope(q: Any, v: Any) -> Any:
            return v, -stiffness * m.sin(q) - drag * v

        def step(state: Any, wanted: Any) -> Any:
            (q, v, loss), h = state, 0.02
            k1 = slope(q, v)
            k2 = slope(q + h / 2 * k1[0], v + h / 2 * k1[1])
            k3 = slope(q + h / 2 * k2[0], v + h / 2 * k2[1])
            k4 = slope(q + h * k3[0], v + h * k3[1])
            q, v = (x + h / 6 * (a + 2 * b + 2 * c + d) for x, a, b, c, d in zip((q, v), k1, k2, k3, k4, strict=True))
            return (q, v, loss + (q - wanted) ** 2), None

        return m.scan(step, (angle, 0 * angle, 0 * angle), track)[0][2].sum()

    return with_grad(
        body,
        [data.between(1, 4, 4096), data.between(0.1, 0.5, 4096), data.between(-1, 1, 4096), data.normal(300)],
        range(3),
    )


def gru(data: Data) -> Workload:
    """A recurrent layer, against PyTorch's own."""

    def body(m: Any, w_input: Any, w_state: Any, x: Any, start: Any) -> Any:
        def step(h: Any, fed: Any) -> Any:
            own = h @ w_state.T
            reset, keep = (m.sigmoid(fed[:, k : k + 128] + own[:, k : k + 128]) for k in (0, 128))
            h = (1 - keep) * m.tanh(fed[:, 256:] + reset * own[:, 256:]) + keep * h
            return h, h

        return (m.scan(step, start, x @ w_input.T)[1] ** 2).sum()

    weights = [0.1 * data.normal(384, 32), 0.08 * data.normal(384, 128)]
    return with_grad(body, [*weights, data.normal(200, 16, 32), data.normal(16, 128)], range(2))


def wave_inversion(data: Data) -> Workload:
    """Seismic imaging: a stencil, stepped in time and differentiated by the medium."""

    def body(m: Any, speed: Any, start: Any, heard: Any) -> Any:
        def step(state: Any, wanted: Any) -> Any:
            before, now = state
            p = m.pad(now, 1)
            after = 2 * now - before + speed**2 * (p[2:, 1:-1] + p[:-2, 1:-1] + p[1:-1, 2:] + p[1:-1, :-2] - 4 * now)
            return (now, after), ((after[2] - wanted) ** 2).sum()

        return m.scan(step, (start, start), heard)[1].sum()

    return with_grad(body, [data.between(0.3, 0.6, 192, 192), data.normal(192, 192), data.normal(200, 192)], range(1))


def native_gru(torch: Any, w_input: Any, w_state: Any, x: Any, start: Any) -> Any:
    return (torch.gru(x, start[None], [w_input, w_state], False, 1, 0.0, True, False, False)[0] ** 2).sum()


LOOP_JOBS: dict[str, Callable[[Data], Workload]] = {
    build.__name__: build for build in (volatility, hidden_markov, selective_scan, pendulums, gru, wave_inversion)
}
# The same value by PyTorch's hand-written op, and how many of the arguments get a gradient.
NATIVE_LOOPS: dict[str, tuple[Function, int]] = {"gru": (native_gru, 2)}
