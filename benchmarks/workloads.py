"""The headline programs. Each builds its function and inputs for a number of rows of about 1024 elements.

A function's first parameter is the module `pw`, or the same names on a peer.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]
Function = Callable[..., Any]
Workload = tuple[Function, list[Array]]
WORKLOADS: dict[str, Callable[[Data, int], Workload]] = {}
WIDTH = 1024


class Data:
    def __init__(self, seed: int = 0) -> None:
        self.rng = np.random.default_rng(seed)

    def normal(self, *shape: int, dtype: Any = np.float32) -> Array:
        return np.asarray(self.rng.standard_normal(shape), dtype)

    def between(self, low: float, high: float, *shape: int, dtype: Any = np.float32) -> Array:
        return np.asarray(self.rng.uniform(low, high, shape), dtype)

    def indices(self, below: int, *shape: int) -> Array:
        return self.rng.integers(0, below, shape)


def workload(build: Callable[[Data, int], Workload]) -> Callable[[Data, int], Workload]:
    WORKLOADS[build.__name__] = build
    return build


def with_vjp(
    body: Function, arguments: list[Array], cotangents: list[Array], wrt: Sequence[int] | None = None
) -> Workload:
    count = len(arguments)
    positions = wrt or range(count)

    def both(m: Any, *all: Any) -> Any:
        def of_varied(*varied: Any) -> Any:
            given = dict(zip(positions, varied, strict=True))
            return body(m, *(given.get(position, x) for position, x in enumerate(all[:count])))

        value, pull_back = m.vjp(of_varied, *(all[position] for position in positions))
        return value, pull_back(all[count:] if isinstance(value, tuple) else all[count])

    return both, arguments + cotangents


def with_grad(body: Function, arguments: list[Array], wrt: Sequence[int]) -> Workload:
    return (lambda m, *all: m.value_and_grad(partial(body, m), tuple(wrt))(*all)), arguments


@workload
def bias_gelu(data: Data, rows: int) -> Workload:
    def body(m: Any, x: Any, bias: Any) -> Any:
        z = x + bias
        return 0.5 * z * (1 + m.tanh(math.sqrt(2 / math.pi) * (z + 0.044715 * z * z * z)))

    return with_vjp(body, [data.normal(rows, WIDTH), data.normal(WIDTH)], [data.normal(rows, WIDTH)])


@workload
def swiglu(data: Data, rows: int) -> Workload:
    gate, up, cotangent = (data.normal(rows, WIDTH) for _ in range(3))
    return with_vjp(lambda m, gate, up: gate * m.sigmoid(gate) * up, [gate, up], [cotangent])


@workload
def mish(data: Data, rows: int) -> Workload:
    return with_vjp(lambda m, x: x * m.tanh(m.softplus(x)), [data.normal(rows, WIDTH)], [data.normal(rows, WIDTH)])


@workload
def snake(data: Data, rows: int) -> Workload:
    x, cotangent = data.normal(rows // 32, 32, WIDTH), data.normal(rows // 32, 32, WIDTH)
    alpha = data.between(0.5, 2, 32, 1)
    return with_vjp(lambda m, x, alpha: x + m.sqr(m.sin(alpha * x)) / alpha, [x, alpha], [cotangent])


@workload
def channel_div(data: Data, rows: int) -> Workload:
    shape = (rows // 32, 42, 28, 28)
    return with_vjp(lambda m, a, b: a / b, [data.normal(*shape), data.between(0.5, 2, 42, 1, 1)], [data.normal(*shape)])


@workload
def lstm_cell(data: Data, rows: int) -> Workload:
    hidden = WIDTH // 4

    def body(m: Any, gates: Any, bias: Any, cell: Any) -> Any:
        z = gates + bias
        i, f, g, o = (z[:, k * hidden : (k + 1) * hidden] for k in range(4))
        cell = m.sigmoid(f) * cell + m.sigmoid(i) * m.tanh(g)
        return m.sigmoid(o) * m.tanh(cell), cell

    cell, d_hidden, d_cell = (data.normal(rows, hidden) for _ in range(3))
    return with_vjp(body, [data.normal(rows, WIDTH), data.normal(WIDTH), cell], [d_hidden, d_cell])


@workload
def adamw(data: Data, rows: int) -> Workload:
    def body(m: Any, weight: Any, gradient: Any, mean: Any, variance: Any) -> Any:
        mean = m.lerp(mean, gradient, 0.1)
        variance = m.addcmul(0.999 * variance, gradient, gradient, 0.001)
        return m.addcdiv(0.9999 * weight, mean, m.sqrt(variance) + 1e-8, -0.001), mean, variance

    return body, [*(data.normal(rows, WIDTH) for _ in range(3)), data.between(0.1, 2, rows, WIDTH)]


@workload
def layer_norm(data: Data, rows: int) -> Workload:
    def body(m: Any, x: Any, scale: Any, shift: Any) -> Any:
        centred = x - m.mean(x, 1, keepdims=True)
        return centred * m.rsqrt(m.mean(m.sqr(centred), 1, keepdims=True) + 1e-5) * scale + shift

    arguments = [data.normal(rows, WIDTH), data.normal(WIDTH), data.normal(WIDTH)]
    return with_vjp(body, arguments, [data.normal(rows, WIDTH)])


@workload
def cross_entropy(data: Data, rows: int) -> Workload:
    def body(m: Any, logits: Any, target: Any) -> Any:
        z = logits - m.stop_gradient(m.reduce_max(logits, 1, keepdims=True))
        return -m.sum(target * (z - m.log(m.sum(m.exp(z), 1, keepdims=True)))) / rows

    return with_grad(body, [data.normal(rows, WIDTH), data.between(0, 2 / WIDTH, rows, WIDTH)], [0])


@workload
def focal_loss(data: Data, rows: int) -> Workload:
    def body(m: Any, logits: Any, target: Any) -> Any:
        p = m.sigmoid(logits)
        miss = p * (1 - target) + (1 - p) * target
        return m.mean(m.sqr(miss) * (m.softplus(logits) - logits * target))

    return with_grad(body, [data.normal(rows, WIDTH), data.between(0, 1, rows, WIDTH).round()], [0])


@workload
def pairwise_iou(data: Data, rows: int) -> Workload:
    def body(m: Any, x: Any, y: Any, w: Any, h: Any, other_x: Any, other_y: Any, other_w: Any, other_h: Any) -> Any:
        across = m.max(m.min(x + w, other_x + other_w) - m.max(x, other_x), 0.0)
        down = m.max(m.min(y + h, other_y + other_h) - m.max(y, other_y), 0.0)
        overlap = across * down
        return m.sum(overlap / (w * h + other_w * other_h - overlap))

    # Corners lie on two interleaved grids, so no max or min ties in any precision.
    def boxes(offset: float, *shape: int) -> list[Array]:
        corners = [(data.between(0, 256, *shape).round() + offset) / 256 for _ in range(2)]
        return corners + [data.between(64, 256, *shape).round() / 256 for _ in range(2)]

    return with_grad(body, boxes(0, rows, 1) + boxes(0.5, WIDTH), range(4))


@workload
def haversine(data: Data, rows: int) -> Workload:
    def body(m: Any, lat: Any, lon: Any, other_lat: Any, other_lon: Any) -> Any:
        h = m.sqr(m.sin((lat - other_lat) / 2)) + m.cos(lat) * m.cos(other_lat) * m.sqr(m.sin((lon - other_lon) / 2))
        return 12742 * m.asin(m.sqrt(h))

    return body, [data.between(-1, 1, *shape) for shape in [(rows, 1), (rows, 1), (WIDTH,), (WIDTH,)]]


@workload
def black_scholes_f64(data: Data, rows: int) -> Workload:
    def body(m: Any, spot: Any, strike: Any, years: Any, rate: Any, volatility: Any) -> Any:
        spread = volatility * m.sqrt(years)
        d1 = (m.log(spot / strike) + (rate + 0.5 * m.sqr(volatility)) * years) / spread
        n1, n2 = (0.5 * m.erfc(-d / math.sqrt(2)) for d in (d1, d1 - spread))
        return spot * n1 - strike * m.exp(-rate * years) * n2

    ranges = [(50, 150), (50, 150), (0.1, 3), (0.01, 0.08), (0.1, 0.6), (0.5, 1.5)]
    *arguments, cotangent = (data.between(*r, rows * WIDTH // 4, dtype=np.float64) for r in ranges)
    return with_vjp(body, arguments, [cotangent], [0, 2, 3, 4])


@workload
def morse_hessian(data: Data, rows: int) -> Workload:
    def body(m: Any, r: Any, depth: Any, width: Any, direction: Any) -> Any:
        energy = lambda r: m.sum(depth * m.sqr(1 - m.exp(-width * (r - 1.2))))
        return m.jvp(m.grad(energy), (r,), (direction,))

    parameters = [data.between(0.5, 2, WIDTH) for _ in range(2)]
    return body, [data.between(0.8, 3, rows, WIDTH), *parameters, data.normal(rows, WIDTH)]


@workload
def dense_tanh(data: Data, rows: int) -> Workload:
    arguments = [data.normal(rows, 128), data.normal(128, 256) / 12, data.normal(256)]
    return with_vjp(lambda m, x, weight, bias: m.tanh(x @ weight + bias), arguments, [data.normal(rows, 256)])
