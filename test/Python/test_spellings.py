"""The cases of spellings.txt under pw.jit against NumPy, in every type and on edge values."""

import inspect
import re
from pathlib import Path

import numpy as np
import pytest
from definitions import DEFINITIONS
from sweep import DTYPES, IS_FULL, attempt, evaluate, list_edges, list_faults
from test_ufuncs import UFUNCS

import pw
from pw._numpy import dispatch
from pw._numpy.table import FUNCTIONS
from pw._numpy.ufuncs import METHODS

pytestmark = pytest.mark.slow

LINES = Path(__file__).with_name("spellings.txt").read_text().splitlines()
WRITTEN = [text.strip() for line in LINES if line and not line.startswith("#") for text in line.split(";")]
CASES = [text for text in WRITTEN if not text.startswith("!")]
GROUPS = [CASES[start : start + 24] for start in range(0, len(CASES), 24)]


def draw(dtype, kind, seed, rows=4, columns=5):
    rng, is_float = np.random.default_rng(seed), np.dtype(dtype).kind == "f"

    def make(*shape, low=-3):
        x = rng.uniform(low, 3, shape)
        x = np.asarray(x > 0 if dtype == "?" else np.round(x) if kind == "ties" or not is_float else x).astype(dtype)
        if kind == "edges":
            edges = [0, -0.0, 1, -1, np.inf, -np.inf, np.nan] if is_float else list_edges("i4")
            x = np.where(rng.random(shape) < 0.25, rng.choice(np.array(edges, dtype), shape), x)
        if kind in ("huge", "tiny") and is_float:
            x = np.asarray(x * (np.finfo(dtype).max / 256 if kind == "huge" else np.finfo(dtype).tiny * 4))
        return x

    shapes = {"x": (rows, columns), "y": (rows, columns), "c": (2, rows, columns), "v": (columns,), "q": (3, 3)}
    inputs = {name: make(*shape) for name, shape in (shapes | {"t": (3,), "s": ()}).items()}
    inputs["w"] = make(columns, low=0.6)
    return inputs | {"k": np.array([1, 0, 1, 1, 0], bool)[:columns], "i": np.array([0, 2, 2, -1])[:rows]}


def list_draws(dtype, shape=(4, 5)):
    kinds = ["plain", "ties", "huge", "tiny", *["edges"] * 4]
    return [draw(dtype, kind, seed, *shape) for seed, kind in enumerate(kinds)]


VARIANTS = [(dtype, (4, 5)) for dtype in DTYPES] + [("f8", shape) for shape in [(0, 5), (4, 0), (1, 1)]]
SHARES = [
    pytest.param(group, *variant, id=f"{group[0]}, {variant[0]}, {variant[1]}")
    for number, group in enumerate(GROUPS)
    for variant in (VARIANTS if IS_FULL else [VARIANTS[0], VARIANTS[1 + number // 2 % 8]][: 1 + number % 2])
]


@pytest.mark.parametrize(("group", "dtype", "shape"), SHARES)
def test_values_types_and_errors(group, dtype, shape):
    # NumPy has results for some calls on bools and on empty arrays that make little sense.
    may_refuse = lambda text, error: dtype == "?" or shape != (4, 5)
    is_dynamic = dtype == "f4"
    assert not list_faults(group, list_draws(dtype, shape), may_refuse, dynamic=is_dynamic)


@pytest.mark.parametrize("dtype", ["f4", "i4"])
def test_with_a_python_number_for_the_scalar(dtype):
    texts = [text for text in CASES if re.search(r"\bs\b(?!\.)", text)]
    texts = texts if IS_FULL else texts[dtype == "i4" :: 4]
    inputs = draw(dtype, "plain", 1)
    assert not list_faults(texts, [inputs | {"s": inputs["s"].item()}])


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
@pytest.mark.parametrize("text", [text[1:] for text in WRITTEN if text.startswith("!")])
def test_what_is_refused(text):
    inputs = draw("f8", "plain", 0)
    evaluate(text, inputs)
    with pytest.raises((TypeError, ValueError, IndexError)):
        pw.jit(lambda inputs: evaluate(text, inputs))(inputs)


@pytest.mark.filterwarnings("ignore::RuntimeWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize("group", GROUPS if IS_FULL else GROUPS[::4], ids=lambda group: group[0])
def test_two_derivatives_against_differences(group):
    inputs, rng, step = draw("f8", "plain", 0), np.random.default_rng(1), 1e-4
    along = {name: rng.normal(size=x.shape) for name, x in inputs.items() if x.dtype == float}
    weights = {}
    for text in group:
        if not isinstance(found := attempt(evaluate, text, inputs), Exception) and not re.search(
            r"round|'f4'|std\(s\)", text
        ):
            is_smooth = lambda x: np.result_type(x).char == "d" and np.isfinite(x).all()
            weights[text] = [rng.normal(size=np.shape(x)) if is_smooth(x) else None for x in found]

    def weigh(text, inputs, distance):
        moved = inputs | {name: inputs[name] + distance * along[name] for name in along}
        pairs = zip(evaluate(text, moved), weights[text], strict=True)
        return sum(((x * weight).sum() for x, weight in pairs if weight is not None), 0 * distance)

    def derive(text, inputs, distance):
        return pw.jvp(pw.grad(lambda distance: weigh(text, inputs, distance)), (distance,), (pw.ones(()),))

    found = pw.jit(lambda *given: {text: derive(text, *given) for text in weights})(inputs, np.zeros(()))
    for text in weights:
        behind, here, ahead = (weigh(text, inputs, np.float64(side * step)) for side in (-1, 0, 1))
        expected = (ahead - behind) / (2 * step), (ahead - 2 * here + behind) / step**2
        assert found[text] == pytest.approx(expected, rel=1e-4, abs=1e-5 * (1 + abs(here))), text


def test_every_spelling_and_parameter_is_swept(monkeypatch):
    passed, apply = {}, dispatch.apply

    def note(spelling, function, arguments, keywords):
        names = list(inspect.signature(function).parameters)
        passed.setdefault(function, set()).update(names[: len(arguments)], keywords)
        return apply(spelling, function, arguments, keywords)

    monkeypatch.setattr(dispatch, "apply", note)
    pw.jit(lambda inputs: len([attempt(evaluate, text, inputs) for text in CASES]))(draw("f8", "plain", 0))
    functions = {name: own for name, own in FUNCTIONS.items() if not {f"np.{name}", f"sp.{name}"} & UFUNCS.keys()}
    missing = []
    for name, function in (functions | {".".join(key): method for key, method in METHODS.items()}).items():
        parameters = inspect.signature(function).parameters.values()
        optional = {own.name for own in parameters if own.default is not own.empty}
        # The methods of one name share their parameters.
        family = [own for own in passed if getattr(own, "func", own) is getattr(function, "func", function)]
        if function not in passed or (unused := optional - set().union(*map(passed.get, family))):
            missing.append(f"{name}: {unused}" if function in passed else name)
    # test_ufuncs.py finds every ufunc by itself, but its derivatives need a definition or a case.
    for name, ufunc in UFUNCS.items():
        if any(types.endswith("d") for types in ufunc.types) and name[3:] not in DEFINITIONS:
            missing += [] if any(text.startswith(f"{name}(") for text in CASES) else [name]
    assert not missing
