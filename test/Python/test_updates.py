"""Updates in place reach every view, and the caller's arrays."""

import numpy as np
import onnxruntime
import pytest
import updates
from alone import assert_alike, assert_as_alone, make_function

import pw

X = np.arange(12, dtype="f4").reshape(3, 4)

ON_ARRAYS = [
    "total = y[0] * 0; total += y[1]; total *= 2; y -= 1; total + y",
    "s = t = y.sum(); t += 1; e = y[0, 0]; e += 1; n += 1; s + y",
    "a, b = y[:1], y[1:]; a += 1; a + b",
    "x -= 1; x[0] = 3; x",
    "z = y.copy(); z += 1; w = y[[0]]; w *= 2; u = y.T.reshape(-1); u[0] = 7; y.flatten()[1] = 7; y",
    "y[0] += np.ones(4); y[:, 1] *= 2; y[n] -= 1; y[[2, 2]] += 5; y",
    "row = y[0]; row += 1; row *= 2; y[0] = row; y[0, 0] = 9; row",
    "z = y; row, column = y[1], y.T[2]; y[1:] = -1; row[0] = 8; z + row + column[:, None]",
    "np.einsum(y, [0, 1], [1, 0])[1] = 5; np.einsum(y[:, 1:], [0, 0], [0])[...] += 1; y",
    "y[n][1:] += y[0][:-1]; y[-1][None, ..., n] = 7; z = y.reshape(3, 2, 2); z[n][:, n][::-1] = x[0, :2]; y",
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
    "z = y; z *= 3; row = y[0]; row += 10; column = y.T[1]; y -= np.ones(4); y, column",
    "for row in y[1:]: row /= row.max(); y",
    "x @= np.eye(4, dtype='f4')[::-1]; x **= 2; np.sqrt(x[0], out=x[1]); None",
    "a = y[0, 0, ...]; a += 1; b = c = np.where(n > 0, y[0, 1], 0); c += 1; d = e = y[0, 2].copy(); e += 1; y, b, d",
    "a = x.T * 2; a.ravel()[1] = -1; b = x[:, [2, 0]]; b.ravel()[1] = -1; c = a.T; c.ravel()[2] = -2; a, b",
    "a = np.einsum('ij,kj->ki', x, x); a.reshape(-1)[1] = -1; b = x.copy('F'); b.ravel('K')[1] = -1; a, b",
]


@pytest.mark.parametrize("text", ON_ARRAYS)
def test_the_same_as_alone(text):
    compiled = pw.jit(f := make_function(text), dynamic=bool(len(text) % 2))
    assert_as_alone(f, X, 1, compiled=compiled)


@pytest.mark.parametrize("seed", range(25))
def test_a_drawn_program(seed):
    updates.check(seed)


def test_a_large_array_is_judged_by_a_small_one():
    assert_as_alone(
        make_function("z = np.exp(y.T / 9e9); z.ravel()[1] = 2; z.T.ravel()[2] = 3; z[:3, :3]"), np.ones((900, 700))
    )


def test_a_reshape_is_a_view_at_some_sizes():
    f = make_function("z = x[:, None] * pw.ones(4); z[3:, :2].reshape(-1)[...] = -1; z")
    compiled = pw.jit(f, dynamic=True)
    for size in (4, 6, 4, 7):
        assert_as_alone(f, np.arange(size), compiled=compiled)


def test_a_scalar_and_an_array_of_no_axes_are_traced_apart():
    compiled = pw.jit(f := make_function("x += 1; y"))
    for x in (np.float64(1), np.array(1.0), 1.0):
        assert_as_alone(f, x, compiled=compiled)


def test_results_are_the_arguments_and_views_of_them():
    compiled = pw.jit(make_function("x, x[n].reshape(2, -1), y, y, y.T[1:], y[0] * 1"), dynamic=True)
    for x, n in [(X.copy(), 1), (np.ones((5, 6), "f4"), 4)]:
        same, part, y, again, columns, row = compiled(x, n)
        assert same is x and again is y and part.shape == (2, x.shape[1] // 2)
        assert np.shares_memory(part, x[n]) and np.shares_memory(columns, y) and not np.shares_memory(row, y)
    assert "pw.transpose" in pw.jit(np.transpose).ir(X)


def test_an_array_from_outside_is_returned_as_it_is():
    table = np.ones(3)
    compiled = pw.jit(lambda: (table, table[1:], np.zeros(2)))
    (same, part, made), again = compiled(), compiled()
    assert same is table and part.base is table and not np.shares_memory(made, again[2])


def test_an_order_that_cannot_be_told_is_refused():
    with pytest.raises(ValueError, match="cannot tell how this array would lie"):
        pw.jit(make_function("z = np.geomspace(x[1], x[2], 3); z.ravel()[0] = 1; y"))(X)


def test_lists_and_dicts_among_the_arguments_change():
    def step(state, log):
        state["w"] -= 1
        state["count"] += 1
        state["inner"]["v"] = state["w"] * 2
        log.append(state["w"].sum())

    assert_as_alone(step, {"w": X, "count": 0, "inner": {}}, [1.0])


def test_a_written_argument_is_the_programs_own_buffer():
    assert "pw.inplace" in pw.jit(make_function("x[n] += 1; None")).ir(X, 1)


def test_arguments_that_dlpack_cannot_describe_are_written_too():
    assert_as_alone(make_function("x += 1; None"), X.astype(">f4"))


def spoil(x, y):
    y[0] = 2
    x *= y
    return (x * x).sum()


@pytest.mark.parametrize("wrap", [lambda f: f, pw.jit, lambda f: pw.jit(lambda *args: f(*args))])
@pytest.mark.parametrize("transform", [pw.jit, pw.grad, pw.hessian, lambda f: lambda x, y: pw.vjp(f, x, y)[0]])
def test_writes_pass_through_transformations(transform, wrap):
    ours, theirs = ([X[1].copy(), X[2].copy()] for _ in range(2))
    wrap(transform(spoil))(*ours), spoil(*theirs)
    assert_alike(ours, theirs)


def test_writes_under_vmap_reach_the_batch():
    ours, theirs = ([X.copy(), X.T + 1] for _ in range(2))
    found = pw.vmap(spoil, (0, 1))(*ours)
    assert_alike([found, ours], [np.array(list(map(spoil, theirs[0], theirs[1].T))), theirs])


def test_gradients_pass_through_writes():
    f = make_function("y[0] = x[1] ** 2; y[[2, 2], 0] = x[0, 1:3]; y.sum()")
    assert pw.grad(f)(X).tolist() == [[0, 0, 1, 0], [9, 11, 13, 15], [0, 1, 1, 1]]
    assert pw.grad(spoil)(X[1].copy(), np.ones(4, "f4")).tolist() == [32, 10, 12, 14]


def test_an_export_gives_what_is_written_as_a_result():
    model = pw.jit(make_function("x += 1; y.T")).to_onnx(X)
    session = onnxruntime.InferenceSession(model.SerializeToString())
    assert_alike(session.run(None, {session.get_inputs()[0].name: X}), [X.T, X + 1])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("z = y.astype(int); z += 0.5; z", "float64 cannot be stored in place"),
        ("z = y[0]; z += y; z", "cannot be stored in place in an array of"),
        ("np.copyto(y > 0, 2); y", "int64 cannot be stored"),
        ("z = np.broadcast_to(y[0], (2, 4)); z += 1; z", "read-only"),
        ("y.T.reshape(-1, copy=False)", "needs a copy"),
        ("np.random.default_rng(0).shuffle(y); y", "repeat rows"),
        ("y.ravel('Z')", "order must be"),
        ("pw.fori_loop(0, 3, lambda i, c: (y.__setitem__(i, 0), c)[1], 0.0)", "part of the carry"),
        ("pw.vmap(lambda a, b: b.__iadd__(a), (0, None))(x, y[0])", "shares with the code around it"),
        ("pw.grad(lambda a: a.__iadd__(1).sum() + y.sum())(y)", "also reaches"),
        ("pw.grad(lambda a: y.__iadd__(1).sum() + a.sum())(y)", "also reaches"),
        ("pw.grad(lambda a, b: (a.__iadd__(1) * b).sum(), (0, 1))(y[1:], y[:2])", "also reaches"),
        ("pw.grad(lambda a: a.__iadd__(1).sum())(np.ones(2))", "not traced"),
        ("g = pw.custom_jvp(lambda a: a.__iadd__(1)); g.defjvp(max); g(y)", "custom derivative cannot write"),
    ],
)
@pytest.mark.filterwarnings("ignore:you are shuffling")
def test_what_cannot_be_written_is_refused(text, message):
    with pytest.raises((TypeError, ValueError), match=message):
        pw.jit(make_function(text))(X)


def test_arguments_that_cannot_be_written_are_refused():
    outside, compiled = X.copy(), pw.jit(make_function("x += 1; n * 1"))
    compiled(X.copy(), 1)
    for x, message in [
        (np.broadcast_to(X, X.shape), "line 3 of <x .* read-only"),
        (np.lib.stride_tricks.as_strided(X.copy(), X.shape, (4, 4)), "elements share memory"),
    ]:
        with pytest.raises(ValueError, match=message):
            compiled(x, 1)
    with pytest.raises(ValueError, match="as another type"):
        compiled(outside, outside.view("i4"))
    with pytest.raises(ValueError, match="also reads from outside"):
        pw.jit(lambda x: x.__iadd__(1) + outside * 2)(outside)
    assert (outside == X).all()
