"""Writes valid inputs for a fuzzer to start from: seeds.py PARSER FOLDER."""

import io
import sys
from pathlib import Path

import numpy as np

from harness import optimize, store
from op_table import ALL, TABLE, draw
from program import trace


def list_files():
    for element in ALL:
        for array in (np.ones(()), np.ones((0, 2)), np.ones((2, 3), order="F")):
            for version in (1, 2, 3):
                file = io.BytesIO()
                np.lib.format.write_array(file, store(array, element), (version, 0))
                yield file.getvalue()


def list_literals():
    values = ["1", "1,0,1,0", "rand", "randn", "-inf, nan, 1e-3, 0x10", "true"]
    return [f"{shape}{element}={value}".encode() for shape in ("", "2x2x") for element in ALL for value in values]


def list_programs():
    rng = np.random.default_rng(0)
    for row in TABLE:
        inputs = [store(x, row.elements[0]) for x in draw(row, row.elements[0], rng)]
        yield optimize(trace(row.body, inputs, lambda shape, axis: rng.random() < 0.3).text).encode()
    yield from (path.read_bytes() for path in (Path(__file__).parents[2] / "examples").glob("*.mlir"))


def list_kernels():
    return (Path(__file__).parent / "Inputs/kernels.mlir").read_bytes().split(b"// -----")


parser, folder = sys.argv[1:]
SEEDS = {"npy": list_files, "literal": list_literals, "syntax": list_programs, "kernel": list_kernels}
for number, seed in enumerate(SEEDS[parser]()):
    Path(folder, f"seed{number}").write_bytes(seed)
