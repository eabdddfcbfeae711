"""Chains that a GPU keeps on its chip, on the simulator."""

import json
import re
import subprocess

import numpy as np
import pytest

import narrow_chains
import pw
from harness import GPU, assert_same, numbers, store
from narrow_chains import TOLERANCE, measure_errors, trace
from program import Program
from registers import PTXAS

# A real GPU runs only the instructions that it has.
DEVICES = [("--device", "a100"), ("--device", "h100") if GPU == "cuda-sim" else ()]


def back(rows, columns):
    return pw.arange(rows)[:, None] - pw.arange(columns)


def attend(q, k, v, change=lambda s: s):
    return pw.softmax(change(q @ k.mT / 4), -1) @ v


def causal(q, k, v):
    return attend(q, k, v, lambda s: pw.where(back(*s.shape[-2:]) >= 0, s, -np.inf))


def with_gradients(body, count=3):
    def both(*arguments):
        value, pull_back = pw.vjp(lambda *xs: body(*xs, *arguments[count:]), *arguments[:count])
        return [value, *pull_back(arguments[0])]

    return both


def draw(element, *shapes):
    rng = np.random.default_rng(0)
    return [store(rng.normal(size=shape), element) for shape in shapes]


def check(function, inputs, element, device=(), dynamic=False):
    """Holds a program with a chain against the interpreter in f64. Gives its kernels."""
    exact = [numbers(x).astype("f8") if x.dtype.kind in "fV" else x for x in inputs]
    expected = Program(*trace(function, exact, "f64")).run(exact, "--target", "reference")[0]
    program = Program(*trace(function, inputs, element, dynamic))
    assert all(measure_errors(program.run(inputs, "--target", GPU, *device)[0], expected) <= TOLERANCE[element])
    kernels = Program(program.text).run(inputs, "--target", GPU, *device, "--emit", "kernel")[1]
    assert "kernel.chain" in kernels
    return kernels


@pytest.mark.parametrize("seed", range(24))
def test_random_variants(seed):
    narrow_chains.check(seed)


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize(("element", "width"), [("bf16", 128), ("f16", 136), ("f32", 72)])
def test_wide_heads(element, width, device):
    rows = width + 3
    inputs = [store(numbers(x) / 2, element) for x in draw(element, *[(rows, width)] * 3)]
    check(with_gradients(causal), inputs, element, device)


@pytest.mark.parametrize("element", ["bf16", "f32"])
def test_a_head_of_16_is_not_taken_apart(element):
    assert check(with_gradients(attend), draw(element, *[(70, 16)] * 3), element).count("kernel.chain [") == 3


@pytest.mark.parametrize("element", ["bf16", "f32"])
def test_sizes_that_are_values(element):
    body = lambda q, k, v: attend(q, k, v, lambda s: pw.where(back(q.shape[1], k.shape[1]) >= 0, s, -np.inf))
    inputs = draw(element, (2, 70, 24), (2, 131, 24), (2, 131, 24))
    assert "kernel.dot" not in check(with_gradients(body), inputs, element, dynamic=True)


@pytest.mark.parametrize(("rows", "columns"), [(0, 5), (5, 0), (1, 1), (3, 2)])
def test_unknown_sides_may_be_tiny(rows, columns):
    text = """func.func @main(%q: tensor<?x24xf32>, %k: tensor<?x24xf32>, %v: tensor<?x24xf32>) -> tensor<?x24xf32> {
      %s = pw.contract %q, %k subscripts "id,jd->ij" : tensor<?x24xf32>
      %p = pw.softmax %s axes [1] : tensor<?x?xf32>
      %y = pw.mm %p, %v : tensor<?x?xf32>, tensor<?x24xf32>
      return %y : tensor<?x24xf32>
    }"""
    inputs, flags = draw("f32", (rows, 24), (columns, 24), (columns, 24)), ["--grad", "0,1,2", "--no-specialize"]
    assert "kernel.chain" in Program(text).run([], *flags, "--target", GPU, "--emit", "kernel")[1]
    found, expected = (Program(text, 4).run(inputs, *flags, "--target", target)[0] for target in (GPU, "reference"))
    assert all(measure_errors(found, expected) <= TOLERANCE["f32"])


@pytest.mark.parametrize("device", DEVICES)
def test_operands_at_odd_addresses(device):
    body = lambda *xs: causal(*(x.reshape(-1)[1 : 1 + 70 * 16].reshape(70, 16) for x in xs))
    sliced = lambda x: causal(x[:, 1:17], x[:, 19:35], x[:, 37:53])
    check(body, draw("bf16", *[(71, 16)] * 3), "bf16", device)
    check(sliced, draw("bf16", (70, 56)), "bf16", device)


@pytest.mark.parametrize("element", ["bf16", "f32"])
@pytest.mark.parametrize("fill", [-np.inf, -3e38, -1e9])
def test_rows_that_are_wholly_masked(fill, element):
    """With a finite fill, such a row takes the mean of all values, and so does its gradient."""
    body = lambda q, k, v, fill: attend(q, k, v, lambda s: pw.where(back(70, 70) >= 9, s, fill))
    check(with_gradients(body), [*draw(element, *[(70, 16)] * 3), store(fill, element)], element)


def by_hand(q, k, v, find_top, normalize):
    keep = back(70, 70) >= 9
    s = q @ k.T
    top = find_top(s, pw.where(keep, s, -np.inf))[:, None]
    return [normalize(pw.exp(pw.where(keep, s, -np.inf) - top), pw.exp(s - top), keep) @ v, s.max(-1)]


def share(e):
    return e / e.sum(-1, keepdims=True)


@pytest.mark.parametrize(
    ("find_top", "normalize"),
    [
        (lambda s, kept: kept.max(-1), lambda e, bare, keep: pw.where(keep, bare, 0)),
        (lambda s, kept: pw.maximum(kept.max(-1), -1e30), lambda e, bare, keep: e / (e.sum(-1, keepdims=True) + 1e-6)),
        (lambda s, kept: kept.max(-1), lambda e, bare, keep: pw.where(keep, share(e), 0)),
        (lambda s, kept: kept.max(-1), lambda e, bare, keep: share(e)),
        (lambda s, kept: pw.logsumexp(kept, -1), lambda e, bare, keep: pw.where(keep, e, 0)),
    ],
)
def test_softmaxes_written_by_hand(find_top, normalize):
    """Some rows are empty, and the others have masked scores that dwarf the rest."""
    q, k, v = draw("f32", *[(70, 24)] * 3)
    q[:, 0], k[:, 0] = 10, np.where(np.arange(70) > 65, 20, 0)
    check(lambda *xs: by_hand(*xs, find_top, normalize), [q / 2, k, v], "f32")


def test_an_f32_row_sum_takes_no_rounded_product():
    def body(q, k, v, g):
        p = pw.exp(q @ k.T / 8)
        return [pw.cast(pw.cast(p @ v, "float16") > 1e4, q.dtype), (p * (g @ v.T)).sum(-1)]

    check(body, draw("f32", *[(70, 24)] * 4), "f32")


def test_weights_in_f16_are_normalized_before_they_are_rounded():
    def body(q, k, v, weight):
        s = pw.cast(q @ k.T, weight.dtype) / 64
        e = pw.exp(s - s.max(-1, keepdims=True))
        return pw.cast(e * weight / e.sum(-1, keepdims=True), v.dtype) @ v

    check(body, [*draw("f16", *[(70, 24)] * 3), np.full(70, 1e5, "f4")], "f16")


def test_an_operand_that_is_a_broadcast():
    body = lambda q, k, v: attend(pw.broadcast_to(q, (70, 24)), k, v)
    inputs = draw("f32", (24,), (70, 24), (70, 24))
    program = Program(*trace(body, inputs, "f32"))
    found, expected = (program.run(inputs, "--target", target)[0] for target in (GPU, "reference"))
    assert all(measure_errors(found, expected) <= TOLERANCE["f32"])


def test_scores_of_any_size_pick_their_largest():
    q, k, v = draw("bf16", *[(70, 16)] * 3)
    found = Program(*trace(attend, [q, k, v], "bf16")).run(
        [store(numbers(q) * 2.0**40, "bf16"), k, v], "--target", GPU
    )[0]
    assert_same(found, [v[(numbers(q).astype("f8") @ numbers(k).T).argmax(1)]])


@pytest.mark.parametrize("element", ["f16", "f32"])
@pytest.mark.parametrize("odd", [np.inf, -np.inf, np.nan])
def test_values_that_are_not_finite_stay_in_their_rows_and_columns(odd, element):
    q, k, v = draw(element, *[(70, 16)] * 3)
    q[3, 2], v[66, 5] = odd, odd
    check(attend, [q / 4, k / 4, v], element)


def test_a_masked_key_may_be_anything():
    q, k, v = draw("f16", *[(70, 16)] * 3)
    k[50:] = np.nan
    check(lambda q, k, v: attend(q, k, v, lambda s: pw.where(pw.arange(70) < 50, s, -np.inf)), [q, k, v], "f16")


def test_a_bad_index_of_a_bias_is_an_error():
    body = lambda q, k, v, table: attend(q, k, v, lambda s: s + table[back(70, 70)])
    check(body, draw("f16", *[(70, 16)] * 3, (70,)), "f16")
    inputs = draw("f16", *[(70, 16)] * 3, (69,))
    with pytest.raises(RuntimeError, match="index 69 is out of range"):
        Program(*trace(body, inputs, "f16")).run(inputs, "--target", GPU)


@pytest.mark.parametrize("device", DEVICES)
def test_a_mask_that_is_data_gets_bounds(device):
    body = lambda q, k, v, keep: attend(q, k, v, lambda s: pw.where(keep, s, -np.inf))
    keep = abs(4 * np.arange(130)[:, None] - np.arange(520)) < 200
    keep[77, 300] = keep[5] = False
    kernels = check(
        with_gradients(body), [*draw("bf16", (2, 130, 16), (2, 520, 16), (2, 520, 16)), keep], "bf16", device
    )
    assert "finds the columns of each row" in kernels


@pytest.mark.parametrize("device", DEVICES)
@pytest.mark.parametrize("element", ["bf16", "f32"])
def test_a_bias_by_distance_gets_its_gradient_from_diagonals(element, device):
    def body(q, k, v, table):
        distance = back(150, 200)
        return attend(
            q, k, v, lambda s: pw.where(abs(distance) < 70, s + table[:, pw.clip(distance, -40, 40)], -np.inf)
        )

    inputs = draw(element, (2, 2, 150, 24), (2, 2, 200, 24), (2, 2, 200, 24), (2, 81))
    assert "kernel.tile_diagonals" in check(with_gradients(body, 4), inputs, element, device)


def test_few_rows_share_their_columns_among_blocks():
    layers = lambda x, up, down: pw.tanh(x @ up / 4) @ down / 8
    kernels = check(with_gradients(layers), draw("f32", (1100, 16), (16, 40), (40, 16)), "f32")
    assert "kernel.chain [2, 40, 1100, 16]" in kernels


def test_chains_in_a_loop():
    layers = lambda x, ks, v: pw.scan(lambda h, k: (causal(h, k, v), None), x, ks)[0]
    check(with_gradients(layers), draw("f32", (40, 16), (3, 40, 16), (40, 16)), "f32")


def test_a_result_may_replace_an_operand():
    inputs = draw("f32", *[(130, 16)] * 3)
    text, results = trace(attend, inputs, "f32")
    in_place = re.sub(r"(%arg1: tensor<\w+>)", r"\1 {pw.inplace = 0}", text, count=1)
    assert_same(
        Program(in_place, results).run(inputs, "--target", GPU)[0],
        Program(text, results).run(inputs, "--target", GPU)[0],
    )


def test_a_long_f32_row_keeps_its_error_bound():
    """Tensor cores truncate, so one accumulator would lose 3e-4 of such a sum."""
    shapes = (32, 16), (70_000, 16), (70_000, 16)
    inputs = [np.full(shape, 0.1, "f4") for shape in shapes]
    (found,) = Program(*trace(attend, inputs, "f32")).run(inputs, "--target", GPU)[0]
    np.testing.assert_allclose(found, 0.1, rtol=2e-6)


@pytest.mark.parametrize(("device", "architecture"), [("a100", "sm_80"), ("h100", "sm_90a"), ("rtx5090", "sm_120")])
def test_attention_takes_few_launches_and_linear_memory(device, architecture):
    def build(length):
        return Program(trace(with_gradients(causal), draw("bf16", *[(8, length, 128)] * 3), "bf16")[0])

    flags = ["--target", "cuda", "--device", device]
    short, long = (json.loads(build(length).run([], *flags, "--estimate")[1]) for length in (2048, 4096))
    assert long["launches"] <= 5
    assert long["scratch_bytes"] <= 2 * short["scratch_bytes"]
    command = [PTXAS, "-v", f"-arch={architecture}", "/dev/stdin", "-o", "/dev/null"]
    log = subprocess.run(
        command, input=build(4096).run([], *flags, "--emit", "ptx")[1], capture_output=True, text=True, check=True
    )
    assert not re.search(r"[1-9]\d* bytes spill|serialized", log.stderr)


def test_blocks_with_no_share_of_the_columns_visit_no_tile():
    """The columns of a `?` side are dealt out to hundreds of blocks, however few they turn out to be."""

    def masked(q, k, v, length):
        return pw.where(pw.arange(k.shape[0]) < length, pw.sigmoid(q.reshape(64, 32) @ k.T), 0) @ v

    def estimate(columns):
        inputs = [*draw("f16", (64, 32), (columns, 32), (columns, 32)), np.asarray(columns)]
        text = trace(masked, inputs, "f16", dynamic=True)[0]
        flags = ("--target", "cuda", "--device", "h100")
        assert "shares each row" in Program(text).run(inputs, *flags, "--explain")[1]
        return json.loads(Program(text).run(inputs, *flags, "--estimate")[1])["device_us"]

    assert estimate(64) <= estimate(64 * 264)
