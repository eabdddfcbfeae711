"""Each arrangement of threads, at sizes on both sides of where it changes."""

import itertools
import json
import re
import subprocess
from pathlib import Path

import numpy as np
import pytest

import pw
import registers
from harness import GPU, always, assert_close, assert_same, interpret, run
from op_table import TABLE, draw, in_every_type
from program import Program, never, trace
from suites import SUITES, flatten
from workloads import Data

EXAMPLES = sorted((Path(__file__).parents[2] / "examples").glob("*.mlir"))
both_forms = pytest.mark.parametrize("hides", [never, always])


def on_gpu(body, inputs, **options):
    return run(body, inputs, "--target", GPU, **options)


def build_workload(name, rows):
    body, inputs = (SUITES["headline"] | SUITES["more"])[name](Data(), rows)
    return (lambda m, *x: flatten(body(pw, *x))), inputs


def whole_numbers(*shapes):
    """Their sums are exact in any order."""
    rng = np.random.default_rng(0)
    return [rng.integers(-4, 5, shape).astype("f4") for shape in shapes]


@both_forms
@pytest.mark.parametrize("shape", [(3, 5, 7), (70, 3, 260), (2, 300, 33), (5, 2, 2052), (130, 70, 2), (4, 0, 8)])
def test_sums_over_every_set_of_axes_at_once(shape, hides):
    sets = [axes for count in (1, 2, 3) for axes in itertools.combinations(range(3), count)]
    (x,) = whole_numbers(shape)
    found = on_gpu(lambda m, x: [x + x, *(m.sum(x * x, axes) for axes in sets)], [x], hides=hides, hosts={0: 0})
    assert_same(found, [x + x, *((x * x).sum(axes) for axes in sets)])


@both_forms
@pytest.mark.parametrize("length", [2, 7, 32, 100, 129, 768, 1023, 4096, 4097, 4100, 8192, 8196, 20_001])
def test_rows_of_any_length_with_sums_down_the_columns(length, hides):
    def body(m, x, scale):
        y = (x - m.reduce_max(x, [1], True)) * scale
        z = y - m.sum(y, [1], True)
        return [z, m.sum(z, [0]), m.reduce("reduce_min", z, [1], False), m.sum(m.reduce_max(x, [1]))]

    inputs = whole_numbers((11, length), (length,))
    assert_same(on_gpu(body, inputs, hides=hides, hosts={0: 0}), interpret(body, inputs))


def test_a_result_for_each_row_overwrites_its_argument():
    def body(m, x, shift):
        total = m.sum(x, [1], True)
        return [x * total + shift, total + shift]

    inputs = whole_numbers((9, 1024), (9, 1))
    assert_same(on_gpu(body, inputs, hosts={1: 1}), interpret(body, inputs))


@pytest.mark.parametrize(("shape", "axes"), [((3_000_001,), [0]), ((400_000, 5), [0]), ((5, 400_000), [1])])
def test_long_sums_stay_accurate(shape, axes):
    x = np.full(shape, 0.1, "f4")
    found = on_gpu(lambda m, x: [m.sum(x, axes), x - m.mean(x, axes, True)], [x])
    np.testing.assert_allclose(found[0], x.sum(tuple(axes), "f8"), rtol=1e-6)
    np.testing.assert_allclose(found[1], 0, atol=1e-7)


@both_forms
@pytest.mark.parametrize("terms", [0, 9])
def test_products_in_any_layout(terms, hides):
    def body(m, a, b, wide):
        turned = lambda x: m.transpose(x, [0, 2, 1])
        gapped = m.transpose(m.slice(wide, 0, 1, 7), [2, 0, 1])
        return [m.mm(a, b), m.mm(turned(b), turned(a)), m.mm(gapped, b)]

    inputs = whole_numbers((3, 6, terms), (3, terms, 5), (8, terms, 3))
    assert_same(on_gpu(body, inputs, hides=hides), interpret(body, inputs))


def test_a_scalar_integer_moves_whole():
    ptx = emit_ptx(trace(lambda m, x: x + x, [np.array(1)]).text)
    assert re.findall(r"\.global\.(\w+)", ptx) == ["b64", "b64"]


def test_bf16_is_rounded_by_one_instruction():
    assert emit_ptx(trace(lambda m, x: m.cast(x, "bf16"), [np.array(1, "f4")]).text).count("cvt.rn.bf16x2.f32") == 1


@pytest.mark.parametrize("name", [*SUITES["headline"], *SUITES["more"]])
def test_workloads_match_the_cpu(name):
    body, inputs = build_workload(name, 32)
    assert_close(on_gpu(body, inputs), run(body, inputs), 1e-4)


@pytest.mark.parametrize("name", ["bias_gelu", "layer_norm", "snake", "cross_entropy"])
def test_a_gradient_is_one_launch_unless_its_merge_is_large(name):
    body, inputs = build_workload(name, 512)
    printed = trace(body, inputs).run(inputs, "--target", GPU, "--benchmark", "--repeat=1")[1]
    assert json.loads(printed)["kernels"] == 1 + (name == "layer_norm")


def emit_ptx(text, *flags):
    return Program(text, 0).run([], "--emit", "ptx", *flags)[1]


def assemble(ptx, chip, folder):
    (folder / "kernels.ptx").write_text(ptx)
    command = [registers.PTXAS, "-v", "-arch", chip, folder / "kernels.ptx", "-o", folder / "kernels.cubin"]
    return subprocess.run(command, capture_output=True, text=True, check=True).stderr


@pytest.mark.parametrize("first", range(0, len(TABLE), 25))
def test_every_op_rounds_alone_and_needs_no_library(first, tmp_path):
    rows = TABLE[first:][:25]
    part = [in_every_type(row, lambda e, row=row: draw(row, e, np.random.default_rng(0))) for row in rows]

    def body(m, *all):
        rest = iter(all)
        return [y for own, inputs in part for y in own(m, *itertools.islice(rest, len(inputs)))]

    ptx = emit_ptx(trace(body, [x for _, inputs in part for x in inputs]).text)
    assert ".entry" in ptx
    # The simulator gives these their worst errors, so the tests of values hold them to the bounds.
    ptx_without_approximations = re.sub(r"\b(?:ex2|lg2|rcp|rsqrt|tanh)\.approx(?:\.ftz)?", "", ptx)
    assert re.findall(r"\S*\.(?:ftz|approx)", ptx_without_approximations) == []
    # ptxas may fuse an operation that names no rounding.
    assert re.findall(r"\.extern \.func|div\.full|(?:add|sub|mul)\.f(?:32|64)", ptx) == []
    assert all(re.fullmatch(r"[su](32|64)", type) for type in re.findall(r"\s(?:atom|red)\.\S*\.(\w+)", ptx))
    assemble(ptx, "sm_80", tmp_path)


@pytest.mark.parametrize("chip", ["sm_80", "sm_90"])
@pytest.mark.parametrize("example", EXAMPLES, ids=lambda path: path.stem)
def test_examples_assemble(example, chip, tmp_path):
    assert f"for '{chip}'" in assemble(emit_ptx(example.read_text()), chip, tmp_path)


@pytest.mark.parametrize("chip", ["sm_80", "sm_90"])
@pytest.mark.parametrize("hides", [never, always])
@pytest.mark.parametrize("name", ["bias_gelu", "layer_norm"])
def test_gelu_and_layer_norm_move_128_bits_and_spill_nothing(name, hides, chip, tmp_path):
    body, inputs = build_workload(name, 4096)
    text = pw.jit(lambda *x: body(None, *x), dynamic=hides is always).ir(*inputs)
    ptx = Program(text).run(inputs, "--emit", "ptx")[1]
    main = ptx.split(".entry")[1]
    assert len(re.findall(r"ld\.global\.(?:v4\.b32|v2\.b64)", main)) >= len(inputs)
    assert len(re.findall(r"st\.global\.(?:v4\.b32|v2\.b64)", main)) >= 3
    assert set(re.findall(r"(\d+) bytes (?:spill|stack)", assemble(ptx, chip, tmp_path))) == {"0"}


@pytest.mark.parametrize("name", ["lstm_cell", "bias_gelu", "layer_norm"])
def test_kernels_with_many_registers_keep_enough_loads_in_flight(name):
    usage = registers.measure(registers.trace(name), "sm_90")
    assert usage.bytes_in_flight >= 20 << 10
    assert not usage.spilled_bytes


def test_a_sum_down_the_columns_of_running_values():
    """Its kernel of its own must not need the row again."""
    (x,) = whole_numbers((9, 70))
    body = lambda m, x: m.sum(m.op("cumsum", [x], x.shape, axis=1), [0])
    assert_same(run(body, [x], "--target", GPU, "--no-specialize", hides=always), [x.cumsum(1).sum(0)])
