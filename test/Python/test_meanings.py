"""Under pw.jit a function gives what it gives alone, or pw warns at the line that differs."""

import dataclasses
import decimal
import linecache
import warnings

import numpy as np
import pytest
import torch

import pw
from harness import assert_close, assert_same

X = np.arange(12, dtype="f4").reshape(3, 4)
T = torch.tensor(X)


def make_function(text):
    """Of statements on one line, on x and its copy y, that end with the result."""
    *statements, result = text.split("; ")
    source = "\n    ".join(["def f(x, n=1):", "y = x * 1", *statements, f"return {result}"])
    linecache.cache[f"<{text}>"] = (0, None, source.splitlines(), f"<{text}>")
    exec(compile(source, f"<{text}>", "exec"), names := {"np": np, "pw": pw, "torch": torch})
    return names["f"]


def list_warnings(function, *args):
    """The result, and each warning's line and message."""
    with warnings.catch_warnings(record=True, action="always") as caught:
        result = function(*args)
    return result, [(linecache.getline(w.filename, w.lineno).strip(), str(w.message)) for w in caught]


SILENT = [
    "total = y[0] * 0; total += y[1]; total *= 2; y -= 1; total + y",
    "s = t = y.sum(); t += 1; e = y[0, 0]; e += 1; n += 1; s + y",
    "a, b = y[:1], y[1:]; a += 1; a + b",
    "x -= 1; x[0] = 3; x",
    "z = y.copy(); z += 1; w = y[[0]]; w *= 2; u = y.T.reshape(-1); u[0] = 7; y.flatten()[1] = 7; y",
    "y[0] += np.ones(4); y[:, 1] *= 2; y[n] -= 1; y[[2, 2]] += 5; y",
    "row = y[0]; row += 1; row *= 2; y[0] = row; y[0, 0] = 9; row",
    "z = y; row, column = y[1], y.T[2]; y[1:] = -1; row[0] = 8; z + row + column[:, None]",
    "y[0][1] = 5; y[n][2] = 6; y.reshape(2, 6)[1, ::2] = 0; np.split(y, 2, 1)[1][::-1][0] = n; y",
    "y[1:] = y[:-1]; y[::-2, ::-3] = x[:2, :2]; y[..., None][0] = np.ones((1, 1, 4, 1)); y",
    "y[y > 7] = 0; y[:, y[0] > 1] = x[:, :1]; y[x[:, 0] > 5, 1:] = x[0, 1:]; y",
    "np.add.at(y, ([1, 1, 2], [0, 0, 3]), x[0, 1:]); np.maximum.at(y, (..., [0, 0]), x[:, 2:]); y",
    "np.multiply(y, 2, out=y, where=x > 3); np.sum(x, 0, out=y[0]); np.fill_diagonal(y, 1); y[2].fill(n); y",
    "np.put(y, [5, 0], x[2, :2]); np.put_along_axis(y, x.argmax(1, keepdims=True), -1, 1); y",
    "a, b = np.broadcast_arrays(y, y[0]); c, d = np.diff(y, 0), y.conj(); y[0] = 4; a + b + c + d",
    "w = np.lib.stride_tricks.sliding_window_view(y, 2, 1); np.einsum('ii->i', y[:, 1:])[:] = -n; w",
    "z = np.einsum('ij->ji', y); g, h = (np.meshgrid(y[0], y[:, 0], copy=c)[0] for c in (0, 1)); y[0] = 9; z.T + g * h",
    "np.putmask(y, x > 4, x[0, :3]); y",
    "z = y.astype('i4'); z[0] = 2.7; m = y > 4; m[1] = False; z * m",
]


@pytest.mark.parametrize("text", SILENT)
def test_the_same_as_alone_and_silent(text):
    f = make_function(text)
    found, caught = list_warnings(pw.jit(f, dynamic=bool(len(text) % 2)), given := X.copy(), 1)
    assert_same([found, given], [f(X.copy(), 1), X])
    assert not caught


def test_gradients_pass_through_assignments():
    f = make_function("y[0] = x[1] ** 2; y[[2, 2], 0] = x[0, 1:3]; y.sum()")
    assert pw.grad(f)(X).tolist() == [[0, 0, 1, 0], [9, 11, 13, 15], [0, 1, 1, 1]]


@pytest.mark.parametrize(
    ("text", "line", "advice"),
    [
        ("row = y[0]; row += 10; y", "row += 10", "a[...] = a + b"),
        ("z = y; z *= 3; y + 1", "z *= 3", "a[...] = a * b"),
        ("column = y.T[1]; y -= 1; column", "y -= 1", "keeps the old values"),
        ("z = y; z += 1; y[0] = 5; z", "z += 1", "keeps the old values"),
        ("row = y[0]; row += 1; y[1] = row; y", "row += 1", "keeps the old values"),
        ("row = y[n]; row += 1; y[1]", "row += 1", "keeps the old values"),
        ("y -= np.ones(4); y", "y -= np.ones(4)", ".astype(a.dtype)"),
        ("s = isinstance(y, np.ndarray); y", "s = isinstance(y, np.ndarray)", "no ndarray"),
        ("s = isinstance(n, int); y", "s = isinstance(n, int)", "no int"),
        ("x -= 1; None", "x -= 1", "return the new array"),
        ("x[0] = 1; x.sum()", "x[0] = 1", "return the new array"),
        ("scale = np.sqrt(n) / 2; y = y * scale; y", "y = y * scale", "float32 where NumPy gives float64"),
    ],
)
def test_a_difference_is_warned_of_at_its_line(text, line, advice):
    _, [(found, message)] = list_warnings(pw.jit(make_function(text)).ir, X, 1)
    assert found == line
    assert advice in message


def test_an_update_in_place_still_makes_a_new_value():
    with pytest.warns(pw.DifferenceWarning):
        old, new = pw.jit(make_function("z = y; z += np.ones(4); y, z"))(X)
    assert_same([old, new], [X, X + np.ones(4)])


def test_a_transformed_function_does_not_change_its_callers_arrays():
    def spoil(x, y):
        y[0] = 0
        return (x * y).sum()

    def f(x):
        y = x * 1
        return pw.jit(spoil)(x, y) + pw.grad(spoil)(x, y) * 0 + y

    assert_close([pw.jit(f)(X)], [X + (X[1:] ** 2).sum()], 1e-6)
    with pytest.raises(ValueError, match="array from outside"):
        pw.jit(lambda y: pw.grad(lambda x: spoil(x, y))(y))(X)
    with pytest.raises(ValueError, match="read-only"):
        pw.jit(lambda x: spoil(x, np.broadcast_to(x[0], x.shape)))(X)


@pytest.mark.parametrize(
    ("text", "advice"),
    [
        ("x.transpose(0, 1)", "swapaxes"),
        ("x.std()", "ddof=1"),
        ("x if torch.is_tensor(x) else -x", "no Tensor"),
        ("x.var(0)", "ddof=1"),
        ("x.max(1)[0]", "pw.argmax"),
        ("x[0].repeat(2)", "np.tile"),
        ("x * x.astype(int)", "float64 where PyTorch gives float32"),
        ("x.astype(int) / 2", "float64 where PyTorch gives float32"),
        ("n * 0.5 * x.astype(int)", "float64 where PyTorch gives float32"),
        ("x + x.astype(float).sum()", "float64 where PyTorch gives float32"),
        ("x.astype('f2') * 1e-6", "rounded to float16"),
        ("x[None][0, :, [1]]", "two steps"),
        ("s = t = y.sum(); t += 1; s", "keeps the old values"),
    ],
)
def test_what_pytorch_reads_otherwise_is_warned_of_on_tensors_alone(text, advice):
    compiled = pw.jit(make_function(text))
    assert not list_warnings(compiled, X, 1)[1]
    _, [(line, message)] = list_warnings(compiled, T, 1)
    assert advice in message
    assert line.removeprefix("return ") in text


def test_what_pytorch_reads_alike_is_silent():
    f = make_function("y.flatten()[0] = 4; (y.transpose(1, 0) * 2.5 + x.T**n / (x.T + 1).sum(0)).clip(0, 9) - x.max()")
    found, caught = list_warnings(pw.jit(f), T, 1)
    torch.testing.assert_close(found, f(T))
    assert not caught
    assert not list_warnings(pw.jit(lambda x: x.std(ddof=1) + pw.var(x) + np.std(x)).ir, T)[1]


@pytest.mark.parametrize(
    "text",
    [
        "torch.sin(x)",
        "torch.cat([x, x])",
        "x.sum(dim=0)",
        "pw.mean(x, keepdim=True)",
        "x.size(0)",
        "x.view(-1)",
        "x.sum(0, True)",
        "x.flatten(1)",
    ],
)
def test_pytorchs_spellings_show_the_way_to_its_compiler(text):
    with pytest.raises(TypeError, match=r'torch\.compile\(f, backend="pw"\)'):
        pw.jit(make_function(text))(T)


def test_a_traced_tensors_type_is_pytorchs_and_numpys():
    def f(x):
        assert x.dtype == torch.float32 == x.dtype == np.float32 == x[0].dtype and x.dtype != torch.float64
        return pw.zeros(2, x.dtype) + np.ones(2, x.dtype) * np.finfo(x.dtype).eps * x.dtype.itemsize

    assert pw.jit(f)(T).tolist() == [2**-21] * 2


def test_a_tensor_from_outside():
    outside = torch.ones(4)
    found = pw.jit(lambda x: outside - outside**x * outside[x.argmax() % 2])(T)
    assert found.tolist() == [[0] * 4] * 3

    def add(x, total=outside):
        total += x[0]
        return total

    _, [(line, _)] = list_warnings(pw.jit(add), T)
    assert line == "total += x[0]"


@dataclasses.dataclass(frozen=True, slots=True)
class Record:
    value: object


class Box:
    def __init__(self, value):
        self.value, self.itself, self.unhashable = value, self, np.ones(2)

    def __eq__(self, other):
        return self.value == other.value

    def __hash__(self):
        return hash(self.value)


@pytest.mark.parametrize(
    "hold", [Record, Box, lambda x: Record((Box(x),)), lambda x: frozenset([x]), lambda x: {x: 0}, lambda x: [slice(x)]]
)
def test_static_arguments_that_are_equal_but_trace_differently(hold):
    traces = []
    f = pw.jit(lambda held: traces.append(held), static_argnums=0)
    values = [1, 1.0, True, np.float32(1), 0.0, -0.0, 0j, -0j, decimal.Decimal("1.0"), decimal.Decimal(1)]
    for value in values * 2:
        f(hold(value))
    assert len(traces) == len(values)


def test_the_keys_of_a_dict_keep_their_types():
    f = pw.jit(lambda table: [x * key for key, x in table.items()])
    assert [f({key: np.arange(2)})[0].dtype for key in (1, 1.0)] == ["i8", "f8"]
