"""Whole jobs that index, as their users would write them in JAX. All but the last include their gradient."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np

from workloads import Data, Workload, with_grad

F64 = np.float64


def normal_logp(m: Any, x: Any, mean: Any, log_scale: Any) -> Any:
    return (-0.5 * ((x - mean) * m.exp(-log_scale)) ** 2 - log_scale).sum()


def small_posterior(data: Data) -> Workload:
    """A sampler calls this a million times: 919 houses in 85 counties."""

    def body(m: Any, theta: Any, county: Any, floor: Any, y: Any) -> Any:
        effect, (mean, slope, log_spread, log_noise) = theta[4:], (theta[i] for i in range(4))
        return normal_logp(m, effect, mean, log_spread) + normal_logp(m, y, effect[county] + slope * floor, log_noise)

    observed = [data.indices(85, 919), data.between(0, 1, 919, dtype=F64).round(), data.normal(919, dtype=F64)]
    return with_grad(body, [0.3 * data.normal(89, dtype=F64), *observed], [0])


def count_regression(data: Data) -> Workload:
    """Negative binomial counts with two crossed effects."""

    def body(m: Any, by_site: Any, by_week: Any, slopes: Any, log_size: Any, *observed: Any) -> Any:
        site, week, x, y = observed
        log_mean, size = by_site[site] + by_week[week] + x @ slopes, m.exp(log_size)
        log_total = m.log(size + m.exp(log_mean))
        terms = m.lgamma(y + size) - m.lgamma(size) + size * (log_size - log_total) + y * (log_mean - log_total)
        return terms.sum() - 0.5 * (by_site**2).sum() - 0.5 * (by_week**2).sum()

    n = 50_000
    parameters = [np.asarray(0.3 * data.normal(*shape, dtype=F64)) for shape in ((500,), (52,), (5,), ())]
    observed = [data.indices(500, n), data.indices(52, n), data.normal(n, 5, dtype=F64)]
    return with_grad(body, [*parameters, *observed, data.rng.poisson(6, n).astype(F64)], range(4))


def probit_responses(data: Data) -> Workload:
    """Item response theory: who answered which question rightly."""

    def body(m: Any, ability: Any, difficulty: Any, log_slope: Any, person: Any, item: Any, sign: Any) -> Any:
        return m.log_ndtr(sign * m.exp(log_slope)[item] * (ability[person] - difficulty[item])).sum()

    n = 100_000
    parameters = [data.normal(2000, dtype=F64), data.normal(100, dtype=F64), 0.3 * data.normal(100, dtype=F64)]
    observed = [np.sort(data.indices(2000, n)), data.indices(100, n), np.sign(data.normal(n, dtype=F64))]
    return with_grad(body, parameters + observed, range(3))


def pair_forces(data: Data) -> Workload:
    """Molecular dynamics: forces from a neighbour list."""

    def body(m: Any, position: Any, i: Any, j: Any) -> Any:
        squared = ((position[i] - position[j]) ** 2).sum(1) + 0.8
        sixth = 1 / (squared * squared * squared)
        return (4 * (sixth * sixth - sixth) + m.erfc(0.3 * m.sqrt(squared)) * m.rsqrt(squared)).sum()

    i = np.repeat(np.arange(8000), 40)
    return with_grad(body, [data.between(0, 3, 8000, 3), i, (i + 1 + data.indices(300, i.size)) % 8000], [0])


def graph_attention(data: Data) -> Workload:
    """A graph network's layer: a softmax over each node's edges."""
    nodes = 10_000

    def body(m: Any, h: Any, by_source: Any, by_target: Any, source: Any, target: Any, weight: Any) -> Any:
        score = m.exp(m.tanh(by_source[source] + by_target[target]))
        share = score / m.segment_sum(score, target, nodes)[target]
        return (m.segment_sum(share[:, None] * h[source], target, nodes) * weight).sum()

    edges = [data.indices(nodes, 16 * nodes) for _ in range(2)]
    parameters = [data.normal(nodes, 32), data.normal(nodes), data.normal(nodes)]
    return with_grad(body, [*parameters, *edges, data.normal(nodes, 32)], range(3))


def survival(data: Data) -> Workload:
    """Cox's partial likelihood, on subjects sorted by time."""

    def body(m: Any, slopes: Any, x: Any, died: Any) -> Any:
        risk = x @ slopes
        return (died * (risk - m.log(m.cumsum(m.exp(risk), 0)))).sum()

    n = 100_000
    arguments = [0.2 * data.normal(8, dtype=F64), data.normal(n, 8, dtype=F64)]
    return with_grad(body, [*arguments, data.between(0, 1, n, dtype=F64).round()], [0])


def camera_jacobians(data: Data) -> Workload:
    """Bundle adjustment: a 2 by 12 Jacobian for each observation."""

    def body(m: Any, cameras: Any, points: Any, camera_of: Any, point_of: Any) -> Any:
        def project(camera: Any, point: Any) -> Any:
            angle = m.sqrt((camera[:3] ** 2).sum())
            u, p = camera[:3] / angle, point - camera[3:6]
            cross = m.stack([u[1] * p[2] - u[2] * p[1], u[2] * p[0] - u[0] * p[2], u[0] * p[1] - u[1] * p[0]])
            turned = p * m.cos(angle) + cross * m.sin(angle) + u * (u * p).sum() * (1 - m.cos(angle))
            flat = turned[:2] / turned[2]
            radius = (flat**2).sum()
            return camera[6] * flat * (1 + camera[7] * radius + camera[8] * radius**2)

        return m.vmap(m.jacrev(project, (0, 1)))(cameras[camera_of], points[point_of])

    points = data.normal(8000, 3, dtype=F64) + np.array([0, 0, 20.0])
    return body, [0.1 * data.normal(50, 9, dtype=F64), points, data.indices(50, 32_000), data.indices(8000, 32_000)]


INDEX_JOBS: dict[str, Callable[[Data], Workload]] = {
    build.__name__: build
    for build in (
        small_posterior,
        count_regression,
        probit_responses,
        pair_forces,
        graph_attention,
        survival,
        camera_jacobians,
    )
}
