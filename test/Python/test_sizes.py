"""With dynamic=True, sizes are values."""

import builtins
import math
import subprocess

import numpy as np
import pytest

import pw
from harness import assert_close
from program import PW_RUN


def draw(*shape):
    return np.random.default_rng(0).standard_normal(shape)


def count_traces(function, **options):
    traces = []
    return pw.jit(lambda *args: traces.append(0) or function(*args), dynamic=True, **options), traces


def assert_right(compiled, function, *args):
    assert_close(list(map(np.asarray, compiled(*args))), list(map(np.asarray, function(*args))), 1e-13)


def run_text(text, x, folder):
    np.save(folder / "x.npy", x)
    command = [PW_RUN, "-", "--target", "reference", "--input", folder / "x.npy", "--output", folder / "y.npy"]
    done = subprocess.run(command, input=text, capture_output=True, text=True)
    return done.stderr or np.load(folder / "y.npy")


FOLLOWING = {
    "numbers": lambda x: (x.var(0), x.std(ddof=1), x.sum() / len(x), x * x.size**-0.5, x / np.sqrt(x.shape[1] + 1)),
    "results": lambda x: (len(x), x.size // 4, x.shape[1] % 3, -len(x) // 2, 1 / len(x), np.size(x, 1) ** 2),
    "reshapes": lambda x: (
        x.reshape(-1),
        x.reshape(x.shape[1], -1),
        x[None].squeeze(),
        np.stack([x, x]).reshape(-1, 2),
    ),
    "slices": lambda x: (x[1:] - x[:-1], x[:4], x[-4:, 3:], x[len(x) // 2 :], x[: len(x) - 4], x[-1], x[len(x) - 2]),
    "strides": lambda x: (x[::2], x[5:0:-2, ::-1], np.roll(x, 3, 1), np.pad(x, 1, "edge"), np.array_split(x, 3)[1]),
    "products": lambda x: (x @ x.T, np.einsum("ij,kj->k", x, x), np.trace(x), np.tile(x, 2), np.zeros_like(x[1:]) + 1),
}


@pytest.mark.parametrize("name", FOLLOWING)
def test_a_new_shape_is_not_traced_again(name):
    compiled, traces = count_traces(FOLLOWING[name])
    for shape in ((4, 4), (7, 2), (2, 9), (3, 5)):
        assert_right(compiled, FOLLOWING[name], draw(*shape))
    assert len(traces) == 1
    assert "tensor<?x?xf64>" in compiled.ir(draw(4, 4)).splitlines()[1]


def test_constructors_and_inner_functions_follow_sizes():
    def f(x):
        n = len(x)
        # The inner function's argument has another size than the one that it uses.
        slope = pw.grad(lambda rest: (rest * pw.arange(1, n)).sum() / n)(x[1:])
        return slope, pw.eye(n) + pw.full((n, 1), n)

    compiled, traces = count_traces(f)
    for n in (3, 6):
        assert_close(compiled(draw(n)), [np.arange(1, n) / n, np.eye(n) + n], 1e-15)
    assert len(traces) == 1
    assert "len" not in globals()


@pytest.mark.parametrize(
    "function", [lambda x: x.var(), lambda x: x[len(x) // 2 :].sum() / len(x), lambda x: x[:6].reshape(-1, 1) * x.size]
)
def test_the_text_is_right_at_other_sizes(function, tmp_path):
    text = pw.jit(function, dynamic=True).ir(np.ones(4))
    for x in map(draw, (1, 8)):
        assert_close([run_text(text, x, tmp_path)], [np.asarray(function(x))], 1e-14)


FORCING = {
    "math": lambda x: x * math.sqrt(len(x)),
    "a loop": lambda x: sum(x[i] for i in range(len(x))),
    "NumPy's array": lambda x: x + np.arange(len(x)) * np.prod(x.shape),
    "a dict": lambda x: x * {4: 2.0}.get(len(x), 3.0),
    "a formula": lambda x: x[: int(len(x) * 0.6)],
    "text": lambda x: x * float(f"{len(x)}"),
    "a branch": lambda x: x * 2 if len(x) > 5 else x,
    "len of another module": lambda x: x / builtins.len(x),
}


@pytest.mark.parametrize("name", FORCING)
def test_a_forced_size_is_static_in_the_type(name, tmp_path):
    function = lambda x: [FORCING[name](x)]
    compiled = pw.jit(function, dynamic=True)
    for size in (4, 8, 4):
        assert_right(compiled, function, draw(size))
    assert "4xf64" in run_text(compiled.ir(draw(4)), draw(8), tmp_path)


def test_a_branch_on_a_size_is_traced_once_for_each_way():
    def f(x, y):
        assert isinstance(x.shape[0], int) and x.shape == y.shape and len(x) >= 0
        return [x + y if len(x) % 2 else x - y]

    compiled, traces = count_traces(f)
    for size in (2, 3, 4, 5, 8):
        assert_right(compiled, f, draw(size), draw(size) * 3)
    assert len(traces) == 2
    with pytest.raises(AssertionError):
        compiled(draw(2), draw(3))


def test_forcing_one_size_leaves_the_others():
    compiled = pw.jit(lambda x: sum(column for column in x.T), dynamic=True)
    assert "%arg0: tensor<?x3xf64>" in compiled.ir(draw(5, 3))


def test_a_size_that_does_not_fit_is_refused_as_at_the_first_call():
    compiled = pw.jit(lambda x, y: (x[3], x.reshape(-1, 2), x + y), dynamic=True)
    compiled(draw(4), draw(4))
    for sizes, error, message in [
        (2, IndexError, "outside axis 0"),
        (5, ValueError, "reshaped"),
        (6, ValueError, "broadcast"),
    ]:
        with pytest.raises(error, match=message):
            compiled(draw(sizes), draw(4))


def test_a_size_that_outlives_its_trace_is_a_number():
    kept = []
    pw.jit(lambda x: kept.append(len(x)), dynamic=True)(draw(3))
    assert pw.jit(lambda x: x * kept[0] + pw.ones(kept[0] + 1), dynamic=True)(np.ones(4)).tolist() == [4] * 4
