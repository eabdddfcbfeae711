"""The backend of torch.compile. opinfo.py holds each operator against eager PyTorch."""

import pkgutil
import subprocess
import sys
import tomllib
from functools import partial
from pathlib import Path

import pytest
import torch
from agreement import judge
from torch.nn import functional

import pw
from pw.torch import _backend

PROJECT = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
# As installing the package would.
if "pw" not in torch.compiler.list_backends():
    torch._dynamo.register_backend(pkgutil.resolve_name(PROJECT["entry-points"]["torch_dynamo_backends"]["pw"]), "pw")
pytestmark = pytest.mark.filterwarnings("error:pw leaves a region")


@pytest.fixture
def regions(monkeypatch):
    """The ATen ops of each region that pw took."""
    torch._dynamo.reset()
    taken, compile_region = [], _backend.CompiledRegion
    monkeypatch.setattr(_backend, "CompiledRegion", lambda *args: taken.append(args[0]) or compile_region(*args))
    return taken


def run_with_gradients(function, *inputs):
    leaves = [x.detach().requires_grad_(x.is_floating_point()) for x in inputs]
    results = function(*leaves)
    loss = sum((y * torch.linspace(0, 1, y.numel()).view(y.shape)).sum() for y in results if y.requires_grad)
    return results, torch.autograd.grad(loss, [x for x in leaves if x.requires_grad], allow_unused=True)


def test_ties_and_rounding_are_pytorchs(regions):
    def f(x, y):
        ties = torch.maximum(x, y), x.clamp(-1.5, 0.5), x.relu(), x.abs(), x.amax(0), x.clamp_min(0.5)
        return (
            *ties,
            x.round(),
            x % 2,
            x.fmod(2),
            x.div(2, rounding_mode="floor"),
            x.sign(),
            1 - x,
            x.long() * 0.5,
            x == 0.1,
            x.int() > 2**40,
        )

    x = torch.tensor([-2.5, -1.5, -0.0, 0, 0.1, 0.5, 1.5, 2.5, 2.5])
    for dtype in (torch.float32, torch.bfloat16):
        inputs = x.to(dtype), x.flip(0).to(dtype).neg()
        torch.testing.assert_close(*(run_with_gradients(g, *inputs) for g in (torch.compile(f, backend="pw"), f)))
    assert regions


def test_halves_round_after_each_op(regions):
    f = lambda x, y: (x * 0.1 + y) / 3 - x.float().mul(y).half() + x / 999 * scale
    (x, y), scale = torch.randn(2, 1000).half(), torch.tensor(1e5)
    assert torch.equal(torch.compile(f, backend="pw")(x, y), f(x, y))
    assert len(regions) == 1


@pytest.mark.parametrize(
    "f",
    [
        lambda x, y: (functional.gelu(x), functional.silu(y), functional.softplus(x), functional.mish(x * y)),
        lambda x, y: (x.softmax(0), functional.log_softmax(y, -1), functional.layer_norm(x, (6,)), x.var(1), y.mean()),
        lambda x, y: ((x.t() + 1).t().view(-1), torch.cat([x[1:, ::2], y[:2, :3] * 2]), x.masked_fill(y > 0, -1e9)),
        lambda x, y: ((x + 1).sort(1).values * y, torch.fft.rfft(x * y).abs() + 1, torch.ones(3) * 2, x[0]),
        lambda x, y: (x.prod() * 2, functional.cross_entropy(y, x.argmax(1)) / 4),
    ],
)
def test_regions_match_eager_as_sizes_change(f, regions):
    compiled = torch.compile(f, backend="pw")
    for rows in (4, 9, 5):
        inputs = torch.randn(rows, 6), torch.randn(rows, 6)
        found, expected = run_with_gradients(compiled, *inputs), run_with_gradients(f, *inputs)
        torch.testing.assert_close(found, expected)
        assert [y.stride() for y in found[0]] == [y.stride() for y in expected[0]]
    assert regions


def test_mutation_and_aliasing_stay_pytorchs(regions):
    def f(x):
        x.mul_(2)
        y = x + 1
        return y, y.view(-1)

    x = torch.ones(2, 2)
    y, flat = torch.compile(f, backend="pw")(x)
    assert (x.sum(), y.sum(), flat.data_ptr()) == (8, 12, y.data_ptr())
    assert regions


CUTS = {
    "slices": lambda x, i, n: (x[1:-1] * 2, x[: n // 2].flip(0) + 1, *(part.exp() for part in x.split(4, 1))),
    "joins": lambda x, i, n: (torch.cat([x, x[:1]]).roll(1, 0), functional.pad(x, (1, -2, 0, n)), x.repeat(2, 1)),
    "integers": lambda x, i, n: (x * n + torch.arange(n, n + len(x))[:, None] // 2, x.var(0) / -n, x > n),
    "indices": lambda x, i, n: (x[i, -i], x.gather(0, i[:, None]), x.index_add(0, i, x), functional.embedding(i, x, 1)),
    "losses": lambda x, i, n: (functional.cross_entropy(x, i, ignore_index=2), functional.mse_loss(x, x.flip(1))),
}


@pytest.mark.parametrize("name", CUTS)
def test_sizes_and_integers_stay_symbolic(name, compiles):
    torch._dynamo.reset()
    reports, f = [], CUTS[name]
    compiled = torch.compile(f, backend="pw", dynamic=True, fullgraph=True, options={"report": reports.append})
    for rows, n in [(9, 5), (14, 8), (11, 13)]:
        inputs, before = (torch.randn(rows, 7), torch.randint(4, (rows,))), compiles()
        torch.testing.assert_close(*(run_with_gradients(partial(g, n=n), *inputs) for g in (compiled, f)))
        assert (compiles() > before) == (rows == 9)
    assert not [text for text in reports if "left:" in text]


@pytest.mark.parametrize("bad", [-1, 5])
def test_a_bad_index_raises_what_eager_mode_raises(bad, regions):
    compiled, table = torch.compile(lambda i, x: functional.embedding(i, x) * 2, backend="pw"), torch.ones(5, 3)
    with pytest.raises(IndexError, match="index out of range in self"):
        compiled(torch.tensor([0, bad]), table)
    assert compiled(torch.tensor([0, 4]), table).sum() == 12
    assert [len(region.nodes) for region in regions] == [2]


@pytest.mark.parametrize("is_causal", [False, True])
def test_attention_with_shared_heads_and_a_query_that_sees_nothing(is_causal, regions):
    mask = None if is_causal else (torch.rand(2, 1, 9, 13) < 0.7) & (torch.arange(9) != 4)[:, None]
    f = lambda *xs: [functional.scaled_dot_product_attention(*xs, mask, is_causal=is_causal, enable_gqa=True)]
    inputs = torch.randn(2, 6, 9, 8), *torch.randn(2, 2, 2, 13, 8)
    torch.testing.assert_close(*(run_with_gradients(g, *inputs) for g in (torch.compile(f, backend="pw"), f)))
    assert sum("flash_attention" in str(node.target) for region in regions for node in region.nodes) == 2


def test_a_convolution_stays_pytorchs_in_its_own_layout():
    layers = (
        torch.nn.Conv2d(3, 8, 3),
        torch.nn.BatchNorm2d(8),
        torch.nn.ReLU(),
        torch.nn.Conv2d(8, 4, 3),
        torch.nn.SiLU(),
    )
    model, reports = torch.nn.Sequential(*layers).eval().to(memory_format=torch.channels_last), []
    x = torch.randn(2, 3, 9, 9).contiguous(memory_format=torch.channels_last)
    with torch.inference_mode():
        found = torch.compile(model, backend="pw", options={"report": reports.append})(x)
        torch.testing.assert_close(found, model(x), check_stride=True)
    assert reports[0].splitlines()[::2] == [
        "pw takes 3 of 5 operators, in 2 regions",
        "  left: 2 convolution, since pw has no rule for it",
    ]


def test_inductors_modes_and_options_pass_but_a_wrong_one_does_not():
    f, x = lambda x: x / 3, torch.arange(100.0)
    for settings in ({"mode": "max-autotune"}, {"options": {"freezing": True}}, {"options": {"fast_math": True}}):
        torch._dynamo.reset()
        found = torch.compile(f, backend="pw", **settings)(x)
        torch.testing.assert_close(found, x / 3)
        assert torch.equal(found, x / 3) == ("fast_math" not in str(settings))
    for settings in ({"mode": "quick"}, {"options": {"quick": True}}):
        with pytest.raises(torch._dynamo.exc.BackendCompilerFailed, match="quick"):
            torch.compile(f, backend="pw", **settings)(x)


def test_a_compiled_model_may_call_pw():
    f, x = pw.jit(lambda x: pw.tanh(x) * 2), torch.randn(4)
    found = torch.compile(lambda x: pw.sin(f(x + 1) * 3), backend="pw")(x)
    torch.testing.assert_close(found, torch.sin(torch.tanh(x + 1) * 6))


def bf16(*values):
    return torch.tensor(values, dtype=torch.bfloat16)


# name: (function, its tensors, whether pw takes a part)
AS_EAGER = {
    "a number beside bf16": (lambda x: functional.relu(x - 0.3), [bf16(0.3, 1)], True),
    "remainder by a number in bf16": (lambda x: x % 0.3, [bf16(300, 1)], True),
    "layer norm of a constant row": (lambda x: functional.layer_norm(x, (3,)), [torch.full((1, 3), 12345.678)], True),
    "variance near overflow": (torch.var, [torch.tensor([1e19, -1e19] * 2)], True),
    "floor division keeps -0": (lambda x: 1 / torch.div(x, 2, rounding_mode="floor"), [torch.tensor([-0.0, 0])], True),
    "a loss of mixed types": (lambda x, y: functional.huber_loss(x, y) * 3, [bf16(1, 2), torch.tensor([0.5, 5])], True),
    "a fractional factor": (lambda x: torch.addcmul(x, x, x, value=2.7), [torch.tensor([1, 7])], False),
    "a bound beyond the type": (lambda x: x.clamp(0, 2**40), [torch.tensor([-5, 7], dtype=torch.int32)], False),
    "a float that no integer holds": (lambda x: x.int(), [torch.tensor([torch.nan, 1e20])], False),
    "a product scaled by 0": (
        lambda a: torch.addmm(a, a, a, beta=0, alpha=0),
        [torch.full((32, 32), torch.nan)],
        False,
    ),
    "rank 9": (lambda x: (x + 1).view([1] * 8 + [2]).sum(), [torch.ones(2)], True),
}


@pytest.mark.parametrize("name", AS_EAGER)
def test_what_is_easy_to_get_wrong(name, regions):
    function, tensors, is_taken = AS_EAGER[name]
    found = torch.compile(function, backend="pw", fullgraph=True)(*tensors)
    torch.testing.assert_close(found, function(*tensors), equal_nan=True)
    assert bool(regions) == is_taken


def test_an_integer_that_a_region_was_not_planned_for(regions):
    compiled, x = torch.compile(lambda x, n: (x + 1) * n, backend="pw", dynamic=True), torch.arange(9).int()
    assert [compiled(x, n).max() for n in (5, 2**40 + 2)] == [45, 18]
    assert [len(region.nodes) for region in regions] == [2]


def test_the_results_of_one_operator_stay_in_one_region(regions):
    def f(x):
        variance, mean = torch.var_mean(x, 1)
        return mean.sort().values.sort().values * variance

    x = torch.randn(5, 7)
    torch.testing.assert_close(torch.compile(f, backend="pw")(x), f(x))
    assert [len(region.results) for region in regions] == [2, 1]


@pytest.mark.parametrize(
    ("found", "options"),
    [
        (lambda x: x.double().exp(), {}),
        (lambda x: x.exp()[None], {}),
        (lambda x: x.exp() * 1.0001, {}),
        (lambda x: x.exp().nan_to_num(), {}),
        (lambda x: x.exp() * (1 + 2e-7), {"is_exact": True}),
    ],
)
def test_the_judge_sees_a_wrong_type_shape_value_or_bit(found, options):
    x = torch.tensor([0.5, 3, torch.nan])
    assert not judge(x.exp(), torch.exp, [x], **options).is_wrong
    assert judge(found(x), torch.exp, [x], **options).is_wrong


@pytest.mark.parametrize("arguments", [["opinfo", "--share=1/120", "--programs=2"], ["edges", "--share=1/12"]])
@pytest.mark.slow
def test_a_share_of_the_comparison_with_eager(arguments):
    done = subprocess.run([sys.executable, Path(__file__).with_name("opinfo.py"), *arguments], capture_output=True)
    assert done.returncode == 0, done.stderr.decode()[-3000:]


def share_with_the_backward(x, w):
    sums = x.cumsum(0)
    return sums @ w, sums.t()


# Each gives a result, and may give a tensor to change in place of w.
CHANGED_LATER = {
    "a weight": lambda x, w: [functional.linear(x, w)],
    "a slice of a weight": lambda x, w: [x[:, :2] @ w[1:]],
    "a view that PyTorch takes": lambda x, w: [x @ w.t().as_strided((3, 3), (1, 3))],
    "a view of what the backward reads": share_with_the_backward,
}


@pytest.mark.parametrize("name", CHANGED_LATER)
def test_a_change_before_the_backward_is_an_error(name):
    torch._dynamo.reset()
    for function in (CHANGED_LATER[name], torch.compile(CHANGED_LATER[name], backend="pw")):
        x, w = (torch.ones(3, 3, requires_grad=True) for _ in range(2))
        y, changed, *_ = *function(x, w), w
        changed.detach().mul_(5)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            y.sum().backward()


@pytest.mark.parametrize("shape", [(2, 3, 4, 5), (2, 3, 1, 1), (1, 1, 4, 5), (2, 1, 4, 1)])
def test_a_result_has_eagers_strides_and_may_change_in_place(shape, regions):
    x = torch.empty(shape, memory_format=torch.channels_last).normal_().requires_grad_()
    f = lambda x: (x.clone(), x.permute(1, 3, 0, 2).clone())
    for found, expected in zip(torch.compile(f, backend="pw")(x), f(x), strict=True):
        torch.testing.assert_close(found, expected, check_stride=True)
        torch.testing.assert_close(
            *(torch.autograd.grad(y.mul_(2).sum(), x, retain_graph=True) for y in (found, expected))
        )
    assert regions


def read_column(x):
    x[0] = -1
    return x.as_strided((2,), (x.stride(0),)) + 0


def read_beyond(x):
    x.mul_(2)
    return x.as_strided((8,), (1,), x.storage_offset()) + 0


@pytest.mark.parametrize("f", [read_column, read_beyond, lambda x: torch.select_scatter(x, x[1] * 2, 0, 0)])
@pytest.mark.parametrize("cut", [lambda x: x[:, :3], lambda x: x[1:3], lambda x: x.t()[::2]])
def test_a_written_slice_keeps_its_strides(f, cut, regions):
    found, expected = (cut(torch.arange(24.0).view(4, 6)) for _ in range(2))
    torch.testing.assert_close(torch.compile(f, backend="pw")(found), f(expected), check_stride=True)
    torch.testing.assert_close(found._base, expected._base)


@pytest.mark.parametrize("cut", [lambda x: x[:, :1], lambda x: x[:, :1].expand(5, 3)])
def test_an_index_along_an_axis_that_repeats_one_element_is_checked(cut, regions):
    with pytest.raises((IndexError, RuntimeError), match="out of"):
        torch.compile(lambda x, i: x.index_select(1, i), backend="pw")(cut(torch.ones(5, 5)), torch.tensor([0, 3]))
    assert regions


def test_index_add_does_not_broadcast(regions):
    with pytest.raises((IndexError, RuntimeError)):
        torch.compile(lambda x: x.index_add(0, torch.arange(3), x[0]), backend="pw")(torch.zeros(3, 3))


def test_batches_of_gradients(regions):
    f, x = lambda x: (x.t() @ x.sin()).view(-1)[1:] * 3, torch.randn(2, 2, requires_grad=True)
    jacobian = partial(torch.autograd.functional.jacobian, inputs=x, vectorize=True)
    torch.testing.assert_close(jacobian(torch.compile(f, backend="pw")), jacobian(f))
    assert regions
