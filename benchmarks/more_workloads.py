"""Programs beyond the headline set: other norms, layouts and awkward sizes."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

from workloads import WIDTH, Data, Workload, with_grad, with_vjp


def rms_norm(data: Data, rows: int) -> Workload:
    """A row length that no vector width divides."""

    def body(m: Any, x: Any, scale: Any) -> Any:
        return x * m.rsqrt(m.mean(m.sqr(x), 1, keepdims=True) + 1e-6) * scale

    return with_vjp(body, [data.normal(rows, 1001), data.normal(1001)], [data.normal(rows, 1001)])


def batch_norm(data: Data, rows: int) -> Workload:
    def body(m: Any, x: Any, scale: Any, shift: Any) -> Any:
        centred = x - m.mean(x, (0, 2, 3), keepdims=True)
        return centred * m.rsqrt(m.mean(m.sqr(centred), (0, 2, 3), keepdims=True) + 1e-5) * scale + shift

    shape = (rows // 16, 84, 14, 14)
    return with_vjp(body, [data.normal(*shape), data.normal(84, 1, 1), data.normal(84, 1, 1)], [data.normal(*shape)])


def group_norm(data: Data, rows: int) -> Workload:
    shape = (rows // 16, 64, 16, 16)

    def body(m: Any, x: Any, scale: Any) -> Any:
        groups = m.reshape(x, (shape[0], 8, 8 * 256))
        centred = groups - m.mean(groups, 2, keepdims=True)
        z = m.reshape(centred * m.rsqrt(m.mean(m.sqr(centred), 2, keepdims=True) + 1e-5), shape) * scale
        return z * m.sigmoid(z)

    return with_vjp(body, [data.normal(*shape), data.normal(64, 1, 1)], [data.normal(*shape)])


def rotary(data: Data, rows: int) -> Workload:
    def body(m: Any, x: Any, angle: Any) -> Any:
        a, b = x[..., :32], x[..., 32:]
        return m.concat([a * m.cos(angle) - b * m.sin(angle), a * m.sin(angle) + b * m.cos(angle)], 2)

    return with_vjp(body, [data.normal(rows, 16, 64), data.normal(rows, 1, 32)], [data.normal(rows, 16, 64)], [0])


def mixture(data: Data, rows: int) -> Workload:
    """The log-likelihood of points under five Gaussians."""

    def body(m: Any, x: Any, mean: Any, log_scale: Any, log_weight: Any) -> Any:
        score = log_weight - log_scale - 0.5 * m.sqr((x - mean) * m.exp(-log_scale))
        top = m.stop_gradient(m.reduce_max(score, 1, keepdims=True))
        return m.mean(top + m.log(m.sum(m.exp(score - top), 1, keepdims=True)))

    return with_grad(body, [data.normal(rows * WIDTH // 5, 1), *(data.normal(5) for _ in range(3))], [1, 2, 3])


def rgb_gamma(data: Data, rows: int) -> Workload:
    def body(m: Any, image: Any, gain: Any, gamma: Any) -> Any:
        colour = (image * gain) ** gamma
        return colour / (1 + m.mean(colour, 2, keepdims=True))

    arguments = [data.between(0.01, 1, rows, 341, 3), data.between(0.5, 2, 3), data.between(0.5, 2, 3)]
    return with_vjp(body, arguments, [data.normal(rows, 341, 3)])


def ten_classes(data: Data, rows: int) -> Workload:
    def body(m: Any, logits: Any) -> Any:
        weights = m.exp(logits - m.stop_gradient(m.reduce_max(logits, 1, keepdims=True)))
        return weights / m.sum(weights, 1, keepdims=True)

    return with_vjp(body, [data.normal(rows * 100, 10)], [data.normal(rows * 100, 10)])


def attention_softmax(data: Data, rows: int) -> Workload:
    def body(m: Any, scores: Any, bias: Any) -> Any:
        z = scores * 0.125 + bias
        weights = m.exp(z - m.stop_gradient(m.reduce_max(z, 2, keepdims=True)))
        return weights / m.sum(weights, 2, keepdims=True)

    shape = (rows // 6, 77, 77)
    return with_vjp(body, [data.normal(*shape), data.normal(77, 77)], [data.normal(*shape)])


def transposed_add(data: Data, rows: int) -> Workload:
    return (lambda m, a, b: a + b.T), [data.normal(rows, WIDTH), data.normal(WIDTH, rows)]


MORE_WORKLOADS: dict[str, Callable[[Data, int], Workload]] = {
    build.__name__: build
    for build in (
        rms_norm,
        batch_norm,
        group_norm,
        rotary,
        mixture,
        rgb_gamma,
        ten_classes,
        attention_softmax,
        transposed_add,
    )
}
