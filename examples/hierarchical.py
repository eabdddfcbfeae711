"""A hierarchical model of counts. SciPy finds its mode, and Mici's NUTS samples it, with pw's gradient.

Each site has its own log rate, drawn from a common normal distribution. A count is negative binomial, with a mean that
depends on its site and on a covariate.
"""

from typing import Any, NamedTuple

import mici
import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize
from scipy.special import gammaln

import pw

Array = NDArray[Any]
SITES = 30
# The parameters are these, and then the log rate of each site.
TRUTH = {"mean": 1.0, "log spread": -0.5, "slope": 0.7, "log shape": 1.5}


class Survey(NamedTuple):
    site: Array
    covariate: Array
    seen: Array


def simulate(observations: int, rng: np.random.Generator) -> Survey:
    mean, log_spread, slope, log_shape = TRUTH.values()
    site, covariate = rng.integers(0, SITES, observations), rng.normal(size=observations)
    rate = np.exp(rng.normal(mean, np.exp(log_spread), SITES)[site] + slope * covariate)
    shape = np.exp(log_shape)
    return Survey(site, covariate, rng.negative_binomial(shape, shape / (shape + rate)).astype(float))


def negative_log_density(parameters: Array, survey: Survey) -> Any:
    """Plain NumPy and SciPy, up to a constant."""
    (mean, log_spread, slope, log_shape), log_rates = parameters[:4], parameters[4:]
    prior = -0.5 * np.sum((parameters[:4] / 3) ** 2)
    sites = np.sum(-0.5 * ((log_rates - mean) * np.exp(-log_spread)) ** 2 - log_spread)

    shape, count = np.exp(log_shape), survey.seen
    log_odds = log_rates[survey.site] + slope * survey.covariate - log_shape
    counts = gammaln(count + shape) - gammaln(shape) + count * log_odds - (count + shape) * np.logaddexp(0, log_odds)
    return -(prior + sites + counts.sum())


value_and_gradient = pw.jit(pw.value_and_grad(negative_log_density))


def find_mode(survey: Survey) -> Array:
    # As the spread goes to 0 the density grows without bound, so start from rates that differ.
    rates = np.bincount(survey.site, survey.seen) / np.bincount(survey.site)
    start = np.concatenate([np.zeros(len(TRUTH)), np.log(rates)])
    mode: Array = minimize(value_and_gradient, start, args=(survey,), jac=True, method="L-BFGS-B").x
    return mode


def sample(survey: Survey, start: Array, draws: int, rng: np.random.Generator) -> Array:
    def gradient_and_value(parameters: Array) -> tuple[Array, float]:
        value, gradient = value_and_gradient(parameters, survey)
        return gradient, float(value)

    chains = mici.sample_hmc_chains(
        n_warm_up_iter=draws,
        n_main_iter=draws,
        init_states=[start],
        neg_log_dens=lambda parameters: gradient_and_value(parameters)[1],
        grad_neg_log_dens=gradient_and_value,
        seed=rng,
        display_progress=False,
    )
    return np.asarray(chains.traces["pos"][0])


def main() -> None:
    rng = np.random.default_rng(0)
    survey = simulate(3000, rng)
    mode = find_mode(survey)
    draws = sample(survey, mode, 300, rng)
    print(f"{'':12}{'truth':>7}{'mode':>7}{'mean':>7}{'sd':>7}")
    for i, (name, truth) in enumerate(TRUTH.items()):
        print(f"{name:12}{truth:7.2f}{mode[i]:7.2f}{draws[:, i].mean():7.2f}{draws[:, i].std():7.2f}")


if __name__ == "__main__":
    main()
