"""Fits the four rates of the Lotka-Volterra equations to noisy counts of prey and predators.

The solver is classical Runge-Kutta, written as a loop. pw derives the Jacobian through it, and SciPy does the rest.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import least_squares

import pw

Array = NDArray[Any]
TRUTH = {"growth": 1.1, "predation": 0.4, "death": 0.8, "conversion": 0.2}
START = np.array([8.0, 2.0])
# The time between two counts, and the solver's steps in it.
INTERVAL, STEPS = 0.25, 10


def slope(state: Any, rates: Any) -> Any:
    (prey, predators), (growth, predation, death, conversion) = state, rates
    return np.stack([prey * (growth - predation * predators), predators * (conversion * prey - death)])


def solve(rates: Any, counts: int) -> Any:
    """The populations after each interval."""
    h = INTERVAL / STEPS

    def step(_: Any, state: Any) -> Any:
        k1 = slope(state, rates)
        k2 = slope(state + h / 2 * k1, rates)
        k3 = slope(state + h / 2 * k2, rates)
        k4 = slope(state + h * k3, rates)
        return state + h / 6 * (k1 + 2 * k2 + 2 * k3 + k4)

    def interval(state: Any, _: None) -> tuple[Any, Any]:
        later = pw.fori_loop(0, STEPS, step, state)
        return later, later

    return pw.scan(interval, START, length=counts)[1]


@pw.jit
def residuals(log_rates: Array, seen: Array) -> Any:
    return np.log(solve(np.exp(log_rates), len(seen)) / seen).ravel()


def main() -> None:
    exact = pw.jit(solve, static_argnames="counts")(np.array(list(TRUTH.values())), 60)
    seen = exact * np.random.default_rng(0).lognormal(0, 0.1, exact.shape)
    fit = least_squares(residuals, np.log([1, 0.5, 1, 0.3]), pw.jacfwd(residuals), args=(seen,))
    errors = np.sqrt(np.diag(np.linalg.inv(fit.jac.T @ fit.jac)) * np.var(fit.fun))
    print(f"{'':12}{'truth':>7}{'fit':>7}{'error':>7}")
    for (name, truth), rate, error in zip(TRUTH.items(), np.exp(fit.x), errors, strict=True):
        print(f"{name:12}{truth:7.3f}{rate:7.3f}{rate * error:7.3f}")


if __name__ == "__main__":
    main()
