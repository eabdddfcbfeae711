"""Compiled functions inside PyTorch's own transformations: its compiler, its export and torch.func."""

import io
import subprocess
import sys
from functools import partial, reduce
from pathlib import Path

import pytest
import torch
from agreement import run_with_gradients
from torch.autograd import functional
from torch.testing import assert_close

import pw

pytestmark = pytest.mark.slow

X, GAIN = torch.linspace(-2, 2, 12).view(4, 3), torch.tensor([1.0, 2, 3])


def plain(x, gain):
    return x * x * gain / (1 + abs(x)), (x * gain).sum(0) / x.shape[0], x > 0


def follow(function, *tensors):
    return run_with_gradients(function, *(x.clone().requires_grad_() for x in tensors))


@pytest.fixture
def traces():
    torch._dynamo.reset()
    return []


@pytest.mark.parametrize("backend", ["aot_eager", pw.torch.backend])
def test_a_whole_graph_holds_it_at_any_size(backend, traces):
    fused = pw.jit(lambda *args: traces.append(1) or plain(*args))
    around = lambda f: lambda x, gain: [y * 2 for y in f(x.sin(), gain)]
    compiled = torch.compile(around(fused), backend=backend, fullgraph=True)
    for rows in (4, 3, 2, 9):
        x = torch.randn(rows, 3)
        assert_close(follow(compiled, x, GAIN), follow(around(plain), x, GAIN))
        traces += [0] * (rows == 3)
    assert traces[-1] == 0


def test_the_backend_fuses_it_with_its_neighbours(traces):
    fused = pw.jit(plain)
    f = torch.compile(
        lambda x: fused(x.sin(), GAIN)[0] * 2, backend=pw.torch.backend, options={"report": traces.append}
    )
    assert_close(f(X), plain(X.sin(), GAIN)[0] * 2)
    assert [text.splitlines()[0] for text in traces] == ["pw takes 3 of 3 operators, in 1 region"]


def test_the_operator_passes_pytorchs_own_checks():
    graph = torch.fx.experimental.proxy_tensor.make_fx(lambda *args: pw.jit(plain)(*args))(X, GAIN).graph
    (text, fast_math, _, sizes), *_ = (node.args for node in graph.nodes if node.target is torch.ops.pw.call.default)
    operands = [x.clone().requires_grad_() for x in (X, GAIN)]
    checks = "test_schema", "test_autograd_registration", "test_faketensor"
    torch.library.opcheck(torch.ops.pw.call.default, (text, fast_math, operands, sizes), test_utils=checks)


TRANSFORMS = {
    "vmap": lambda f: torch.func.vmap(f, (1, 0)),
    "gradients of examples": lambda f: torch.func.vmap(torch.func.grad(lambda *xs: f(*xs).sum(), 1), (0, None)),
    "jacfwd": torch.func.jacfwd,
    "jacrev": lambda f: torch.func.jacrev(f, (0, 1)),
    "hessian": lambda f: torch.func.hessian(lambda *xs: f(*xs).sum()),
    "autograd through vmap": lambda f: lambda *xs: follow(torch.func.vmap(f, (0, None)), *xs),
}


@pytest.mark.filterwarnings("ignore:`torch.jit.script`")
@pytest.mark.parametrize("name", TRANSFORMS)
def test_under_torch_func(name):
    assert_close(*(TRANSFORMS[name](lambda *xs, f=f: f(*xs)[0])(X, GAIN) for f in (pw.jit(plain), plain)))


class Layer(torch.nn.Module):
    def __init__(self, traces):
        super().__init__()
        self.gain, self.power, self.note = torch.nn.Parameter(GAIN.clone()), [2], traces.append
        self.register_buffer("shift", torch.zeros(3))

    @pw.jit
    def forward(self, x):
        self.note(1)
        return x ** self.power[0] * self.gain + self.shift


@pytest.mark.parametrize("is_compiled", [False, True])
def test_a_method_is_traced_once_and_follows_its_module(is_compiled, traces):
    layer = Layer(traces)
    call = (
        torch.compile(layer, backend=pw.torch.backend, fullgraph=torch.__version__ >= "2.16") if is_compiled else layer
    )
    call(X).sum().backward()
    assert_close(layer.gain.grad, (X**2).sum(0))
    traces.clear()
    layer.gain.data *= 2
    layer.shift = torch.ones(3)
    assert_close(call(X), X**2 * GAIN * 2 + 1)
    assert not traces
    layer.power[0] = 3
    assert_close(call(X), X**3 * GAIN * 2 + 1)


def test_an_exported_program_runs_in_another_process_at_any_size(tmp_path):
    exported = torch.export.export(Layer([]), (X,), dynamic_shapes=({0: torch.export.Dim("rows")},))
    torch.export.save(exported, stored := io.BytesIO())
    code = "import io, sys, pw.torch, torch; stored = io.BytesIO(sys.stdin.buffer.read()); "
    code += "print(torch.export.load(stored).module()(torch.full((7, 3), 2.0)).sum(0).tolist())"
    assert subprocess.check_output([sys.executable, "-c", code], input=stored.getvalue()) == b"[28.0, 56.0, 84.0]\n"


def test_a_result_is_from_pytorchs_allocator():
    f = pw.jit(lambda x: x + 1)
    for _ in range(2):
        assert f(X).resize_(100)[:12].tolist() == (X + 1).view(-1).tolist()


VECTORIZED = {
    "reverse": partial(functional.jacobian, vectorize=True),
    "forward": partial(functional.jacobian, vectorize=True, strategy="forward-mode"),
    "hessian": lambda f, inputs: functional.hessian(lambda *xs: f(*xs).sum(), inputs, vectorize=True),
    "nested": lambda f, inputs: functional.jacobian(
        lambda *xs: functional.jacobian(f, xs, create_graph=True, vectorize=True), inputs, vectorize=True
    ),
}


@pytest.mark.filterwarnings("ignore:`torch.jit.script`")
@pytest.mark.parametrize("name", VECTORIZED)
def test_vectorized_jacobians(name):
    assert_close(*(VECTORIZED[name](lambda *xs, f=f: f(*xs)[0], (X, GAIN)) for f in (pw.jit(plain), plain)))


def test_one_compiled_frame_calls_several_functions(traces):
    f = torch.compile(lambda x, g: g(x) + 1, backend="aot_eager", fullgraph=True)
    assert [f(torch.ones(1), pw.jit(lambda x, k=k: x * k)).item() for k in (2, 3, 4)] == [3, 4, 5]


class Caller(torch.nn.Module):
    def __init__(self, function):
        super().__init__()
        self.function = function

    def forward(self, x):
        return self.function(x)


@pytest.mark.parametrize(
    ("transform", "value"),
    [
        (torch.func.vmap, -1),
        (torch.func.jacrev, 0),
        (lambda f: torch.compile(f, backend=pw.torch.backend, fullgraph=True), -1),
        (lambda f: lambda x: follow(torch.compile(f, backend=pw.torch.backend, fullgraph=True), x), 0),
        (lambda f: torch.export.export(Caller(f), (torch.ones(2),)).module(), -1),
    ],
)
def test_find_nan_names_the_line(transform, value, traces):
    f = transform(pw.jit(lambda x: pw.sqrt(x), find_nan=True))
    f(torch.ones(2))
    with pytest.raises(FloatingPointError, match=r"test_operator.py:\d+.*makes -?(nan|inf)"):
        f(torch.full((2,), float(value)))


@pytest.mark.parametrize(
    "function", [lambda x: x[3], lambda x: x * 2 if x.shape[0] > 5 else x * 3, lambda x: x[: x.shape[0] // 2] * len(x)]
)
def test_export_with_an_automatic_size(function):
    exported = torch.export.export(
        Caller(pw.jit(function)), (torch.ones(8),), dynamic_shapes=({0: torch.export.Dim.AUTO},)
    )
    assert_close(exported.module()(torch.arange(9.0)), function(torch.arange(9.0)))


def test_an_exported_program_refuses_a_size_that_takes_another_branch():
    module = Caller(pw.jit(lambda x: x * 2 if x.shape[0] > 5 else x * 3))
    exported = torch.export.export(module, (torch.ones(8),), dynamic_shapes=({0: torch.export.Dim.AUTO},))
    with pytest.raises((AssertionError, RuntimeError), match=r"Guard failed|Expected input"):
        exported.module()(torch.ones(4))


def test_an_export_of_the_second_release_loads():
    """That release exported `pw.jit` of this formula, as the method of a module, for any number of rows."""

    def formula(x, ids, gain):
        return reduce(lambda total, row: total / 2 + row * torch.sigmoid(gain * row), x, torch.zeros(3))[ids]

    module = torch.export.load(Path(__file__).parents[1] / "Stored/Inputs/2/gate.pt2").module()
    ids = torch.tensor([1, -1])
    for x in (X, X[:3]):
        assert_close(follow(lambda x: module(x, ids), x), follow(lambda x: formula(x, ids, GAIN), x))
