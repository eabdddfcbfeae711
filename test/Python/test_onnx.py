"""The export to ONNX, through ONNX's checker and ONNX Runtime."""

import os
import resource
import signal

import numpy as np
import onnx
import onnxruntime
import pytest
from functions import list_differentiable
from scipy import special

import pw
from harness import EPSILON, assert_close, assert_same, interpret, store
from op_table import TABLE, draw
from program import as_tuple, trace
from pw._core import Executable
from pw.onnx import export

X = np.random.default_rng(0).standard_normal((6, 5)).astype("f4")
EXPORTABLE = [case for case in list_differentiable() if not case[0].startswith("rand")]
ROWS = [row for row in TABLE if not row.op.startswith("rand")]
INDEXING = ("gather", "scatter", "cum", "recurrence", "prod")


def run_onnx(model, inputs):
    onnx.checker.check_model(model, full_check=True)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = 1, 4
    session = onnxruntime.InferenceSession(model.SerializeToString(), options, providers=["CPUExecutionProvider"])
    return session.run(None, {f"input{i}": np.asarray(x) for i, x in enumerate(inputs)})


def export_body(body, inputs):
    return export(Executable.parse(trace(body, inputs).text, False), [], None)


def agree(function, *inputs, tolerance=2e-5):
    compiled = pw.jit(lambda *x: list(as_tuple(function(*x))))
    assert_close(run_onnx(compiled.to_onnx(*inputs), inputs), compiled(*inputs), tolerance)


@pytest.mark.parametrize("row", ROWS, ids=[row.op for row in ROWS])
def test_every_op_in_every_type_is_valid_and_right(row):
    """NumPy has no bfloat16, so such values pass in and out as float32."""
    rng, count = np.random.default_rng(0), len(row.operands)
    groups = {e: [store(x, e.replace("bf16", "f32")) for x in draw(row, e, rng)] for e in row.elements}

    def body(m, *all):
        for number, element in enumerate(groups):
            operands = [m.cast(x, element) for x in all[number * count : (number + 1) * count]]
            yield from (m.cast(y, y.element.replace("bf16", "f32")) for y in as_tuple(row.body(m, *operands)))

    listed, inputs = (lambda m, *all: list(body(m, *all))), lambda: [x for group in groups.values() for x in group]
    try:
        found = run_onnx(export_body(listed, inputs()), inputs())
    except onnxruntime.capi.onnxruntime_pybind11_state.NotImplemented:
        # The checker has passed it, but ONNX Runtime lacks some functions in float64.
        del groups["f64"]
        found = run_onnx(export_body(listed, inputs()), inputs())
    elements = np.repeat(list(groups), len(found) // len(groups))
    for a, b, element in zip(found, interpret(listed, inputs()), elements, strict=True):
        assert_close([a], [b], {"f32": 1e-5, "f64": 1e-11}.get(element, 2 * EPSILON.get(element, 0)))


@pytest.mark.parametrize(("name", "function", "inputs"), EXPORTABLE, ids=[case[0] for case in EXPORTABLE])
def test_onnx_runtime_gives_the_value_and_the_gradient(name, function, inputs):
    gradient = pw.grad(lambda *x: pw.sum(pw.sin(function(*x))), range(len(inputs)))
    agree(lambda *x: [function(*x), *gradient(*x)], *(x.astype("f4") for x in inputs))


WIDE = np.concatenate([[0, np.inf, -np.inf, np.nan], *(sign * np.geomspace(1e-12, 1e6, 300) for sign in (1, -1))])
TAILS = np.concatenate([[0, 1, 0.5, -0.1, 2], np.geomspace(1e-300, 0.4, 200), 1 - np.geomspace(1e-15, 0.4, 100)])
SPECIAL = {
    **{name: (getattr(special, name), WIDE) for name in ("erfc", "erfcx", "ndtr", "log_ndtr", "i0e", "i1e", "digamma")},
    "lgamma": (special.gammaln, WIDE[-np.inf != WIDE]),
    "ndtri": (special.ndtri, TAILS),
    "erfinv": (special.erfinv, np.concatenate([TAILS, -TAILS])),
}


@pytest.mark.parametrize("name", SPECIAL)
def test_special_functions_and_two_derivatives_hold_over_their_range(name):
    reference, x = SPECIAL[name]
    function = getattr(pw, name)
    slope = pw.grad(lambda x: function(x).sum())
    compiled = pw.jit(lambda x: [function(x), slope(x), pw.grad(lambda x: slope(x).sum())(x)])
    value, *slopes = run_onnx(compiled.to_onnx(x), [x])
    np.testing.assert_allclose(value, reference(x), 1e-11, 1e-13 if "gamma" in name else 1e-140)
    is_finite = np.isfinite(x) & np.isfinite(value)
    for found, expected in zip(slopes, compiled(x)[1:], strict=True):
        np.testing.assert_allclose(found[is_finite], expected[is_finite], 1e-9, 1e-13)


def test_the_order_of_polygamma_must_be_known():
    with pytest.raises(pw.Error, match=r"pw\.polygamma gives, unless its order is one constant"):
        pw.jit(pw.polygamma).to_onnx(X, X)


@pytest.mark.parametrize("row", [row for row in ROWS if row.op.startswith(INDEXING)], ids=lambda row: row.op)
def test_the_gradients_of_indexing_and_running_ops(row):
    inputs = draw(row, "f64", np.random.default_rng(1))
    body = lambda m, *x: m.grad(lambda m, *x: m.sum(m.sin(row.body(m, *x))), x, range(len(x)))
    assert_close(run_onnx(export_body(body, inputs), inputs), interpret(body, inputs), 1e-11)


@pytest.mark.parametrize("op", ["gather", "scatter", "scatter_add"])
@pytest.mark.parametrize("bad", [5, -6])
def test_a_bad_index_is_an_error_though_its_flat_place_exists(op, bad):
    def body(m, x, i, j):
        return m.gather(x, i, j) if op == "gather" else m.scatter(op, x, m.op("ones", [], (1,), "f32"), i, j)

    inputs = [X, np.array([2]), np.array([bad])]
    with pytest.raises(Exception, match="out of data bounds"):
        run_onnx(export_body(body, inputs), inputs)


def test_nan_survives_extremes_and_scatters():
    def body(m, x, i):
        running = [m.op(op, [x], x.shape, axis=0) for op in ("cummax", "cummin")]
        return [*running, *(m.scatter(op, x, x, i) for op in ("scatter_max", "scatter_min"))]

    inputs = [np.array([1, np.nan, 3, -2], "f4"), np.array([1, 2, 2, 0])]
    assert_same(run_onnx(export_body(body, inputs), inputs), interpret(body, inputs))


def smooth(weight, xs, reverse=False):
    def step(state, x):
        level = pw.tanh(weight * state[0] + x)
        return (level, state[1] + 1), (level * x, level.sum())

    (level, count), (ys, sums) = pw.scan(step, (pw.zeros(5, "f4"), 0), xs, reverse=reverse)
    return level * count, ys, sums


def root(a, **bound):
    return pw.while_loop(lambda x: abs(x * x - a) > 1e-5 * a, lambda x: (x + a / x) / 2, a + 1, **bound)


def by_sign(x):
    return pw.cond(x.sum() > 0, lambda x: (pw.exp(x), x.mean()), lambda x: (x * x, x.max()), x)


LOOPS = {
    "scan": lambda x: smooth(x[0], x),
    "reversed": lambda x: smooth(x[0], x, reverse=True),
    "no step": lambda x: smooth(x[0], x[:0]),
    "only a length": lambda x: pw.scan(lambda c, _: (pw.sin(c), c), x, length=3),
    "nested": lambda x: pw.fori_loop(0, 3, lambda i, c: smooth(c[i], c)[1] + x, x),
    "bounded while": lambda x: root(abs(x).sum(), max_steps=30),
    "each branch": lambda x: (*by_sign(abs(x)), *by_sign(-abs(x))),
    "a branch in a loop": lambda x: pw.scan(lambda c, row: by_sign(row - c / 9), x[0], x),
    "mapped": lambda x: pw.vmap(lambda a: root(a, max_steps=9))(abs(x[0])),
}


@pytest.mark.parametrize("name", LOOPS)
def test_loops_and_branches_with_their_gradients(name):
    function = lambda x: as_tuple(LOOPS[name](x))
    gradient = pw.grad(lambda x: sum(pw.sin(y).sum() for y in function(x)))
    agree(lambda x: [*function(x), gradient(x)], X)


def test_a_loop_ends_when_the_data_say():
    model = pw.jit(lambda a: pw.jvp(root, [a], [np.float32(1)])).to_onnx(np.float32(2))
    for a in (0.25, 1e6):
        np.testing.assert_allclose(run_onnx(model, [np.float32(a)]), [a**0.5, 0.5 / a**0.5], 1e-4)


def test_special_values():
    x = np.array([1, np.nan, np.inf, -1e10, 0], "f4")
    agree(lambda x: [x.max(), x[:0].mean(), x.astype("i4"), np.arctan2(x, x), (x > 0) < (x < 2)], x, tolerance=1e-6)
    ends = np.array([-3e38, -3e38, 2], "f4"), np.array([3e38, 3e38, np.inf], "f4"), np.array([0.5, 1, 0], "f4")
    assert run_onnx(pw.jit(pw.lerp).to_onnx(*ends), ends)[0].tolist() == [0, ends[1][1], 2]


def test_the_slope_of_a_power_whose_exponent_has_no_odd_neighbour():
    exponents = np.array([3, 4, 2**24, -(2**24), 2**24 + 2, 1e20], "f4")
    agree(pw.grad(lambda a, b: (a**b).sum()), np.full(6, -1, "f4"), exponents)


def test_halves_reduce_in_float32():
    x = np.full((256, 256), 2, "f2")
    assert run_onnx(pw.jit(pw.mean).to_onnx(x), [x]) == [2]


def test_there_are_no_random_streams():
    with pytest.raises(pw.Error, match=r"pw\.rand"):
        pw.jit(lambda x: x * pw.rand(1, 5)).to_onnx(X)


def test_a_file_is_replaced_whole_or_left_as_it_was(tmp_path):
    real, link, weights = tmp_path / "real.onnx", tmp_path / "link.onnx", np.arange(5000.0)
    real.write_bytes(b"old")
    real.chmod(0o640)
    link.symlink_to(real)
    function, limits = pw.jit(lambda x: x * weights), resource.getrlimit(resource.RLIMIT_FSIZE)
    handler = signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
    resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, limits[1]))
    try:
        with pytest.raises(OSError, match="File too large"):
            function.to_onnx(weights, path=link)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
        signal.signal(signal.SIGXFSZ, handler)
    assert (real.read_bytes(), sorted(os.listdir(tmp_path))) == (b"old", ["link.onnx", "real.onnx"])
    assert function.to_onnx(weights, path=link) == onnx.load(real)
    assert (link.is_symlink(), real.stat().st_mode & 0o777, len(os.listdir(tmp_path))) == (True, 0o640, 2)


def test_a_while_and_its_gradient_fail_at_the_bound():
    power = lambda x: pw.while_loop(lambda t: t < 30, lambda t: t * x, x, max_steps=5)
    model = pw.jit(lambda x: (power(x), pw.grad(power)(x))).to_onnx(np.float32(2))
    assert run_onnx(model, [np.array(2, "f4")]) == [32, 80]
    assert run_onnx(model, [np.array(40, "f4")]) == [40, 1]
    with pytest.raises(Exception, match="out of data bounds"):
        run_onnx(model, [np.array(1.5, "f4")])
