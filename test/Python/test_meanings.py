"""Under pw.jit, each kind of array keeps its library's meanings, and static arguments their types."""

import dataclasses
import decimal

import jax
import numpy as np
import pytest
import torch
from alone import assert_alike, assert_as_alone, make_function

import pw

X = np.arange(12, dtype="f4").reshape(3, 4)
T = torch.tensor(X)
COUNTS = np.array([1, 2, 3, 4], "i4")


@pytest.mark.parametrize(
    "text",
    [
        "x.transpose(0, 1), x.std(), x.var(0), x.var(0, False), x.sum(()), x.max(1), x.min(0).indices, x.max(-x)",
        "x[0].repeat(2), x.repeat(2, 1, 3), x[None][0, :, [1]], x[None][0, ..., [1, 2], None], x.flatten()",
        "x.dtype is torch.float32, x.dtype is y.dtype, {torch.int32: 2}[n.dtype], len(str(n.dtype)), 7 // n, n % 3",
        "x[:] = 3; y[...] = 2.0; z = pw.zeros((3, 4)); z[:] = x; x.transpose(0, 1), y.std(), z.std() * x",
        "x * n, n / 2, 0.5 * n, n.sum() * x, n / n, n * n.sum(), n.clip(0.5, 2), n > 2.5, np.sqrt(2.0) * x, n**0.5",
        "s = t = y.sum(); t += 1; e = y[0, 0]; e -= 2; y.flatten()[1] = 7; y[None][0, :, [1]] = x[:, 2:3]; s, y",
        "x += n; x[1] *= 2; z = (x.T * 2).T; z.ravel()[1] = -1; w = x[:, [2, 0]]; w.ravel()[1] = -1; z, w, x[0]",
    ],
)
def test_tensors_have_pytorchs_meanings(text):
    assert_as_alone(make_function(text), T, torch.tensor(COUNTS))


def test_a_factor_of_a_half_is_not_rounded_first():
    assert_as_alone(lambda x: (x * 1e-6, x / 1e5, x + 0.1), T.half() * 100)


def test_the_default_type_of_pytorch_is_followed():
    halve = pw.jit(lambda n: n / 2)
    assert halve(torch.arange(2)).dtype == torch.float32
    torch.set_default_dtype(torch.float64)
    try:
        assert halve(torch.arange(2)).dtype == torch.float64
    finally:
        torch.set_default_dtype(torch.float32)


@pytest.mark.parametrize(
    "text",
    [
        "with torch.no_grad(): s = x * x; s * x",
        "with torch.no_grad(): y[0] *= 3; y * x",
        "y[1] = x[0] ** 2; x.detach() * y",
        "x *= x; x[0] += y[1]; x + y",
        "x.max(1)[0] * x.std()",
    ],
)
def test_gradients_of_tensors_are_pytorchs(text):
    def differentiate(f):
        x = (leaf := T.clone().requires_grad_()) * 1
        return x, torch.autograd.grad(f(x).sum() + (x * x).sum(), leaf)

    compiled = pw.jit(make_function(text))
    with torch.no_grad():
        compiled(T.clone())
    assert_alike(differentiate(compiled), differentiate(make_function(text.replace("x *= x", "x *= y"))))


def test_a_parameter_is_updated_in_place_only_under_no_grad():
    weight, step = torch.nn.Parameter(torch.ones(2)), lambda p: p.__isub__(1)
    assert pw.jit(torch.no_grad()(step))(weight) is weight
    with torch.no_grad():
        pw.jit(step)(weight)
        assert pw.grad(lambda p: (p * p).sum())(weight).tolist() == [-2, -2]
    with pytest.raises(RuntimeError, match="leaf"):
        pw.jit(step)(weight)
    assert weight.tolist() == [-1, -1]


def test_a_write_breaks_a_graph_of_pytorchs_and_arrives():
    compiled, x = pw.jit(make_function("x += 1; x[0]")), T.clone()
    assert_alike([torch.compile(lambda x: compiled(x) * 2, backend="eager")(x), x], [(T[0] + 1) * 2, T + 1])


def test_what_pw_cannot_do_to_a_tensor_is_refused():
    outside = torch.ones(4)
    assert pw.jit(lambda x: outside - outside**x * outside[x.argmax() % 2])(T).tolist() == [[0] * 4] * 3
    for text, message in [
        ("total = torch.ones(4); total += x[0]; total", "no argument of the function"),
        ("total = torch.ones(4); total **= x[0]; total", "no argument of the function"),
        ("x.put(n, 2.0)", "changed copy"),
        ("x.repeat(2)", "as many counts"),
        ("x.std(0, 1)", "n - 1"),
        ("getattr(x, 'requires_grad', False)", "no 'requires_grad'"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            pw.jit(make_function(text))(T)


def test_arrays_of_jax_keep_its_meanings():
    text = "z = y; z += 1; x -= n; h = x.astype('f2'); x, y, h * n, (x > 2) * 0.5 * h, n / 2, n.mean() * h, n + True"
    assert_as_alone(make_function(text), jax.numpy.asarray(X), jax.numpy.asarray(COUNTS))
    with pytest.raises(TypeError, match="JAX's arrays cannot be changed"):
        pw.jit(make_function("x[0] = 1; x"))(jax.numpy.asarray(X))


def test_a_weak_array_of_jax_does_not_widen():
    compiled, half = pw.jit(f := lambda a, b: a * b), jax.numpy.ones(2, "f2")
    for other in (jax.numpy.ones(2), jax.numpy.full(2, 2.0)):
        assert_alike(compiled(half, other), f(half, other))


def test_tensors_of_integers_are_not_divided_by_0():
    with pytest.raises(IndexError):
        pw.jit(lambda n: 7 // n)(torch.arange(2))


def test_writes_under_torch_func():
    f = make_function("x *= 2; x[0] += 1; (x * y).sum()")
    transform = lambda f: torch.func.vmap(torch.func.grad(lambda x: f(x := x * 1) + x.sum()))
    assert_alike(transform(pw.jit(f))(T), transform(f)(T))


def test_each_argument_keeps_its_own_library():
    f = make_function("n += 1; x * 2")
    compiled = pw.jit(f)
    for arguments in [(jax.numpy.asarray(X), COUNTS), (X, jax.numpy.asarray(COUNTS))]:
        ours, theirs = ([x.copy() for x in arguments] for _ in range(2))
        compiled(*ours), f(*theirs)
        assert_alike(ours, theirs)


def list_answers(x):
    kinds = np.ndarray, np.floating, torch.Tensor, jax.Array, float, int, bool
    found = [isinstance(x, kind) for kind in kinds] + [
        type(x) is kind for kind in (np.ndarray, torch.Tensor, float, int)
    ]
    found += [hasattr(x, name) for name in ("shape", "dtype", "__len__", "at", "detach", "astype", "real")]
    match x:
        case torch.Tensor():
            found.append(False)
    return [*found, np.isscalar(x), torch.is_tensor(x), getattr(x, "ndim", -1), isinstance(type(x), type)]


@pytest.mark.parametrize("x", [X, X[0, 0], X[0, 0, ...], T, jax.numpy.ones(2), 2.5, 2, True], ids=repr)
def test_a_test_of_the_type_has_the_same_answer(x):
    answers = []
    pw.jit(lambda x: answers.append(list_answers(x)))(x)
    assert answers == [list_answers(x)]
    assert "type" not in globals()


def test_pytorchs_own_code_never_takes_a_tracer_for_a_tensor():
    with pytest.raises(TypeError, match=r"not torch\.sin"):
        pw.jit(lambda x: torch.sin(x) if isinstance(x, torch.Tensor) and isinstance(x, pw.Tracer) else x)(T)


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


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16, torch.float64])
def test_tensors_follow_autocast(dtype):
    f = make_function("z = y; y @= n; x @ n, x[0] @ n, y, z, x.prod(0), x.trace(), x.sum(), x**2")
    compiled, x, n = pw.jit(f), T.to(dtype), torch.eye(4, dtype=dtype)
    for options in [{"enabled": False}, {}, {"enabled": False}] + [{"dtype": torch.float16}] * (dtype == torch.float32):
        with torch.autocast("cpu", **options):
            assert_as_alone(f, x, n, compiled=compiled)


def test_autocast_inside_a_function_is_traced_once():
    traces = []

    def f(x):
        traces.append(1)
        with torch.autocast("cpu"):
            low = x @ x.T
        return low, x @ x.T

    compiled, wanted = pw.jit(f), f(T)
    assert_alike([compiled(T), compiled(T)], [wanted, wanted])
    assert len(traces) == 2
    with torch.autocast("cpu"):
        assert_alike(compiled(T), f(T))


@pytest.mark.filterwarnings("ignore::FutureWarning")
def test_no_grad_under_forward_mode_is_refused():
    compiled = pw.jit(f := make_function("with torch.no_grad(): s = x * x; s * x"))
    assert_alike(compiled(T), f(T))
    for run in (lambda: torch.func.jvp(compiled, (T,), (T,)), lambda: pw.jvp(f, (T,), (T,)), lambda: pw.jacfwd(f)(T)):
        with pytest.raises(TypeError, match=r"line 3 .* is under torch.no_grad, .* write x.detach"):
            run()
    detached = make_function("x.detach() * x")
    assert_alike(*(torch.func.jvp(own, (T,), (T,)) for own in (pw.jit(detached), detached)))


@pytest.mark.parametrize("wrap", [lambda f: f, jax.jit], ids=["eager", "jit"])
def test_results_keep_jaxs_weak_types(wrap):
    f = make_function("n + 1, x * n, x.T[0], x.reshape(-1), x.at[0].set(n), x.at[0].get(), x.max(), x.sum() * n")
    for x in jax.numpy.full((2, 2), 1.5), jax.numpy.ones((2, 2)):
        for compiled in [wrap(pw.jit(f))] * 2:
            found, wanted = (own(x, jax.numpy.asarray(2.0)) for own in (compiled, wrap(f)))
            assert [(y.dtype, y.weak_type) for y in found] == [(y.dtype, y.weak_type) for y in wanted]


def test_type_and_is_hold_in_every_function_that_is_reached():
    exec("is_array = lambda x: type(x) is np.ndarray; is_late = lambda n: n > 2", other := {"np": np})
    is_array, is_late = other["is_array"], other["is_late"]

    def f(a, b, n):
        return a * is_array(a), a + 1 if a is b else a - b, a * 2 if is_late(n) is True else a * 3

    compiled = pw.jit(f)
    for arguments in [(X, X, 1), (X, X + 1, 1), (X, X, 3), (X, X[:], 3)]:
        assert_as_alone(f, *arguments, compiled=compiled)
    assert "type" not in other


def test_one_tensor_that_is_passed_twice_is_one_array_and_gets_both_gradients():
    def f(a, b):
        a += 1
        return (a * b).sum() * (2 if a is b else 3)

    def differentiate(f):
        x = (leaf := T.clone().requires_grad_()) * 1
        return x, torch.autograd.grad(f(x, x), leaf)

    assert_alike(differentiate(pw.jit(f)), differentiate(f))
