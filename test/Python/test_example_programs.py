"""The examples that are written in Python."""

import runpy
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from scipy import integrate, optimize, stats

pytestmark = pytest.mark.slow

EXAMPLES = Path(__file__).parents[2] / "examples"


def load(name):
    return SimpleNamespace(**runpy.run_path(str(EXAMPLES / name)))


def test_the_hierarchical_model_has_the_density_that_it_describes():
    model, rng = load("hierarchical.py"), np.random.default_rng(1)
    survey = model.simulate(500, rng)

    def by_scipy(p):
        shape, rate = np.exp(p[3]), np.exp(p[4:][survey.site] + p[2] * survey.covariate)
        priors = stats.norm.logpdf(p[:4], 0, 3).sum() + stats.norm.logpdf(p[4:], p[0], np.exp(p[1])).sum()
        return -priors - stats.nbinom.logpmf(survey.seen, shape, shape / (shape + rate)).sum()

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


def test_the_ode_is_solved_and_its_rates_are_recovered(capsys):
    example = load("fit_ode.py")
    rates, times = np.array(list(example.TRUTH.values())), example.INTERVAL * np.arange(1, 21)
    by_scipy = integrate.solve_ivp(
        lambda _, y: example.slope(y, rates), (0, 5), example.START, t_eval=times, rtol=1e-10, atol=0
    )
    np.testing.assert_allclose(example.solve(rates, 20), by_scipy.y.T, rtol=1e-6)
    example.main()
    truth, fit, error = np.array([line.split()[1:] for line in capsys.readouterr().out.splitlines()[1:]], float).T
    assert len(truth) == 4 and np.all(error < 0.05 * truth) and np.all(abs(fit - truth) < 4 * error)


def test_the_selective_scan_is_its_recurrence_and_learns(capsys):
    example = load("selective_scan.py")
    shapes = (7, 2, 5), (7, 2, 5), (5, 3), (7, 2, 3), (7, 2, 3)
    x, delta, a, b, c = inputs = [torch.randn(shape, dtype=torch.float64, requires_grad=True) for shape in shapes]
    state, expected = 0, []
    for t, size in enumerate(torch.nn.functional.softplus(delta)[..., None]):
        state = (size * a).exp() * state + size * x[t, ..., None] * b[t, :, None]
        expected.append(torch.einsum("bcs,bs->bc", state, c[t]))
    results = example.selective_scan(*inputs), torch.stack(expected)
    torch.testing.assert_close(*((y, torch.autograd.grad((y * y).sum(), inputs)) for y in results))
    example.main()
    first, *_, last = (float(line.split()[-1]) for line in capsys.readouterr().out.splitlines())
    assert last < 0.05 * first


def test_pretrained_models_come_from_a_folder_too(tmp_path, capsys):
    """Tiny ones, so that no download is needed. The example compares the results with eager mode's."""
    import transformers

    example, sizes = load("pretrained.py"), {"hidden_size": 16, "num_hidden_layers": 1, "num_attention_heads": 2}
    words = sorted(set(" ".join(example.SENTENCES).lower().replace(".", " .").split()))
    vocabulary = {word: i for i, word in enumerate(["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *words])}
    transformers.BertTokenizer(vocabulary).save_pretrained(tmp_path)
    transformers.GPT2LMHeadModel(transformers.GPT2Config(vocab_size=len(vocabulary), **sizes)).save_pretrained(tmp_path)
    torch._dynamo.reset()
    with torch.inference_mode():
        example.embed(tmp_path, 1)
    printed = capsys.readouterr().out
    assert " 1.00  A compiler" in printed and "pw takes" in printed and "ms with pw" in printed


@pytest.mark.parametrize("name", ["window_attention.py", "vocabulary_loss.py"])
def test_a_chain_of_products_trains(name, capsys):
    load(name).main()
    losses = [float(line.split()[-1]) for line in capsys.readouterr().out.splitlines()]
    assert losses[-1] < losses[0] / 10
