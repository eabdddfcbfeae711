"""The examples that are written in Python."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
from scipy import optimize, stats

EXAMPLES = Path(__file__).parents[2] / "examples"


def load(name):
    return SimpleNamespace(**runpy.run_path(str(EXAMPLES / name)))


def test_the_hierarchical_model_has_the_density_that_it_describes():
    model, rng = load("hierarchical.py"), np.random.default_rng(1)
    survey = model.simulate(500, rng)

    def by_scipy(p):
        shape, rate = np.exp(p[3]), np.exp(p[4:][survey.site] + p[2] * survey.covariate)
        priors = stats.norm.logpdf(p[:4], 0, 3).sum() + stats.norm.logpdf(p[4:], p[0], np.exp(p[1])).sum()
        return -priors - stats.nbinom.logpmf(survey.count, shape, shape / (shape + rate)).sum()

    a, b = rng.normal(0, 0.5, (2, 4 + model.SITES))
    (at_a, gradient), (at_b, _) = (model.value_and_gradient(p, survey) for p in (a, b))
    np.testing.assert_allclose(at_a - at_b, by_scipy(a) - by_scipy(b), rtol=1e-10)
    np.testing.assert_allclose(gradient, optimize.approx_fprime(a, by_scipy, 1e-7), rtol=1e-4, atol=1e-3)


def test_the_hierarchical_model_recovers_its_parameters(capsys):
    load("hierarchical.py").main()
    rows = [line.split()[-4:] for line in capsys.readouterr().out.splitlines()[1:]]
    truth, mode, mean, deviation = np.array(rows, float).T
    assert len(truth) == 4 and np.all((deviation > 0) & (deviation < 0.25))
    assert np.all(abs(mean - truth) < 4 * deviation) and np.all(abs(mode - mean) < 1.5 * deviation)
