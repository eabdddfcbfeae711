"""Runs a program of upstream's dialects with stock mlir-opt and mlir-runner."""

import re
import subprocess
from pathlib import Path

import numpy as np

from program import DTYPES, PW_RUN, element_of

CACHE = (Path(PW_RUN).parents[1] / "CMakeCache.txt").read_text()
TOOLS = Path(re.search(r"^PW_LLVM_TOOLS:PATH=(.*)", CACHE, re.MULTILINE)[1])
PASSES = """--convert-elementwise-to-linalg
--one-shot-bufferize=bufferize-function-boundaries&allow-return-allocs-from-loops --convert-linalg-to-loops
--memref-expand --expand-strided-metadata --lower-affine --convert-scf-to-cf --arith-expand --convert-math-to-funcs
--convert-math-to-llvm --convert-math-to-libm --convert-to-llvm --reconcile-unrealized-casts"""
FLAGS = [flag.replace("&", " ") for flag in PASSES.split()]
LIBRARIES = ",".join(str(TOOLS.parent / f"lib/libmlir_{name}_utils.so") for name in ("runner", "c_runner"))


def call(tool, text, *flags):
    done = subprocess.run([TOOLS / tool, *flags], input=text, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr + done.stdout
    return done.stdout


def write_caller(entry, arguments, results, inputs):
    """It prints each result's bits."""
    lines = []
    for i, (declared, x) in enumerate(zip(arguments, inputs, strict=True)):
        own = f"tensor<{''.join(f'{size}x' for size in x.shape)}{element_of(x)}>"
        data = str(x.tolist()).lower() if x.dtype == bool else f'"0x{x.tobytes().hex()}"'
        lines.append(f"%c{i} = arith.constant dense<{data if x.size else ''}> : {own}")
        lines.append(f"%a{i} = tensor.cast %c{i} : {own} to {declared}")
    names = lambda prefix, items: ", ".join(f"%{prefix}{i}" for i in range(len(items)))
    types = f"({', '.join(arguments)}) -> ({', '.join(results)})"
    lines.append(f"{names('r', results)} = call @{entry}({names('a', arguments)}) : {types}")
    for i, type in enumerate(results):
        start, width = re.fullmatch(r"(.*?)(?:bf|f|i)(\d+)>", type).groups()
        lines.append(f"%b{i} = arith.bitcast %r{i} : {type} to {start}i{width}>")
        widen = "bitcast" if width == "64" else "extui"
        lines.append(f"%w{i} = arith.{widen} %b{i} : {start}i{width}> to {start}i64>")
        lines.append(f"%u{i} = tensor.cast %w{i} : {start}i64> to tensor<*xi64>")
        lines.append(f"call @printMemrefI64(%u{i}) : (tensor<*xi64>) -> ()")
    body = "\n".join(lines)
    return f"func.func private @printMemrefI64(tensor<*xi64>)\nfunc.func @caller() {{\n{body}\nreturn\n}}\n"


def run(text, inputs, entry="main"):
    text = call("mlir-opt", text, "--mlir-print-local-scope")
    header = re.search(rf"@{entry}\((.*)\) ->(.*)", text)
    arguments, results = (re.findall(r"tensor<[^>]*>", part) for part in header.groups())
    whole = text[: text.rindex("}")] + write_caller(entry, arguments, results, inputs) + "}"
    printed = call(
        "mlir-runner",
        call("mlir-opt", whole, *FLAGS),
        "-e=caller",
        "--entry-point-result=void",
        f"--shared-libs={LIBRARIES}",
    )
    arrays = []
    for type, part in zip(results, printed.split("Unranked Memref")[1:], strict=True):
        numbers = lambda text: [int(number) for number in re.findall(r"-?\d+", text)]
        dtype = np.dtype(DTYPES[re.search(r"(bf|f|i)\d+(?=>)", type)[0]])
        bits = np.array(numbers(part.partition("data =")[2]), "i8").astype(f"u{dtype.itemsize}")
        arrays.append(bits.view(dtype).reshape(numbers(re.search(r"sizes = \[(.*?)\]", part)[1])))
    return arrays
