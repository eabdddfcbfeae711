"""Whole jobs whose costly work lies between matrix products, and their gradients, written as their formulas."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from workloads import Data, Function, Workload, with_grad

F64 = np.float64


def causal_attention(data: Data) -> Workload:
    """Written as its formula, against PyTorch's hand-written kernel."""

    def body(m: Any, q: Any, k: Any, v: Any, weight: Any) -> Any:
        scores = m.where(m.arange(2048)[:, None] >= m.arange(2048), q @ k.mT / 8, -math.inf)
        return (m.softmax(scores, -1) @ v * weight).sum()

    return with_grad(body, [data.normal(8, 2048, 64) for _ in range(4)], range(3))


def capped_window_attention(data: Data) -> Workload:
    """A variant that has no hand-written kernel: capped scores, a learnt slope and a sliding window."""

    def body(m: Any, q: Any, k: Any, v: Any, slope: Any, weight: Any) -> Any:
        back = m.arange(2048)[:, None] - m.arange(2048)
        scores = 20 * m.tanh(q @ k.mT / 160) - slope * m.cast(back, q.dtype)
        return (m.softmax(m.where((back >= 0) & (back < 512), scores, -math.inf), -1) @ v * weight).sum()

    q, k, v, weight = (data.normal(8, 2048, 64) for _ in range(4))
    return with_grad(body, [q, k, v, data.between(0.001, 0.05, 8, 1, 1), weight], range(4))


def vocabulary_loss(data: Data) -> Workload:
    """A language model's last layer and its loss."""

    def body(m: Any, h: Any, table: Any, label: Any) -> Any:
        logits = h @ table.T
        return (m.logsumexp(logits, 1) - m.take_along_axis(logits, label[:, None], 1)[:, 0]).mean()

    return with_grad(
        body, [data.normal(2048, 128), 0.1 * data.normal(32_000, 128), data.indices(32_000, 2048)], range(2)
    )


def kernel_regression(data: Data) -> Workload:
    """A Gaussian kernel between two clouds of points, times four signals."""

    def body(m: Any, x: Any, y: Any, signal: Any, wanted: Any) -> Any:
        return ((m.exp(-((x[:, None] - y) ** 2).sum(2)) @ signal - wanted) ** 2).sum()

    return with_grad(
        body, [data.normal(4096, 3), data.normal(4096, 3), 0.1 * data.normal(4096, 4), data.normal(4096, 4)], range(3)
    )


def gaussian_mixture(data: Data) -> Workload:
    """Full covariances, by their triangular factors."""

    def body(m: Any, log_weight: Any, mean: Any, factor: Any, x: Any) -> Any:
        whitened = m.einsum("kij,nkj->nki", m.tril(factor), x[:, None] - mean)
        return m.logsumexp(log_weight - 0.5 * (whitened**2).sum(2), 1).sum()

    return with_grad(
        body,
        [0.5 * data.normal(*shape, dtype=F64) for shape in ((25,), (25, 10), (25, 10, 10), (10_000, 10))],
        range(3),
    )


def physics_informed(data: Data) -> Workload:
    """A network's Laplacian in the loss: third derivatives."""

    def body(m: Any, w1: Any, w2: Any, w3: Any, points: Any, source: Any) -> Any:
        def field(point: Any) -> Any:
            return (m.tanh(m.tanh(point @ w1) @ w2) * w3).sum()

        curvature = m.vmap(m.hessian(field))(points)
        return ((curvature[:, 0, 0] + curvature[:, 1, 1] - source) ** 2).mean()

    return with_grad(
        body,
        [data.normal(2, 64), data.normal(64, 64) / 8, data.normal(64) / 8, data.normal(4096, 2), data.normal(4096)],
        range(3),
    )


def native_attention(torch: Any, q: Any, k: Any, v: Any, weight: Any) -> Any:
    return (torch.nn.functional.scaled_dot_product_attention(q[None], k[None], v[None], is_causal=True) * weight).sum()


def native_loss(torch: Any, h: Any, table: Any, label: Any) -> Any:
    return torch.nn.functional.cross_entropy(h @ table.T, label)


PRODUCT_JOBS: dict[str, Callable[[Data], Workload]] = {
    build.__name__: build
    for build in (
        causal_attention,
        capped_window_attention,
        vocabulary_loss,
        kernel_regression,
        gaussian_mixture,
        physics_informed,
    )
}
# The same value by PyTorch's hand-written op, and how many of the arguments get a gradient.
NATIVE_PRODUCTS: dict[str, tuple[Function, int]] = {
    "causal_attention": (native_attention, 3),
    "vocabulary_loss": (native_loss, 2),
}
