"""Times a workload on PyTorch eager, torch.compile or jax.jit. `race.py` runs this in each peer's own environment.

    peers.py PEER SIZE FOLDER NAME...

Prints one line of JSON for each name, and saves its results in FOLDER. PW_DEVICE=cuda runs on the GPU.
"""

from __future__ import annotations

import json
import os
import sys
import time
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from program import Array, Function, as_tuple
from suites import SIZES, build, median_us

DEVICE = os.environ.get("PW_DEVICE", "cpu")
# On a GPU, this many calls are queued before one wait, which hides a peer's time in Python.
BATCH = 1 if DEVICE == "cpu" else 20


class Namespace:
    """The ops of program.Builder, on a framework whose names mostly agree with them."""

    def __init__(self, library: Any, transforms: Any, renamed: dict[str, Function]) -> None:
        self.library, self.transforms, self.renamed = library, transforms, renamed

    def __getattr__(self, op: str) -> Any:
        return self.renamed.get(op) or getattr(self.library, op)

    def restrict(self, body: Function, arguments: Sequence[Any], wrt: Sequence[int]) -> Function:
        def of(*varied: Any) -> tuple[Any, ...]:
            given = dict(zip(wrt, varied, strict=True))
            return as_tuple(body(self, *(given.get(i, a) for i, a in enumerate(arguments))))

        return of

    def vjp(self, body: Function, arguments: Sequence[Any], seeds: Sequence[Any] | None, wrt: Sequence[int]) -> Any:
        results, pull = self.transforms.vjp(self.restrict(body, arguments, wrt), *(arguments[i] for i in wrt))
        return (*results, *pull(tuple([self.ones_like(results[0])] if seeds is None else seeds)))

    def grad(self, body: Function, arguments: Sequence[Any], wrt: Sequence[int]) -> Any:
        return self.vjp(body, arguments, None, wrt)

    def jvp(self, body: Function, arguments: Sequence[Any], seeds: Sequence[Any], wrt: Sequence[int]) -> Any:
        primals = tuple(arguments[i] for i in wrt)
        results, tangents = self.transforms.jvp(self.restrict(body, arguments, wrt), primals, tuple(seeds))
        return (*results, *tangents)


COMPOUND: dict[str, Function] = {
    "addcmul": lambda t, a, b, scale: t + scale * a * b,
    "addcdiv": lambda t, a, b, scale: t + scale * a / b,
}


def torch_call(body: Function, inputs: list[Array], compiles: bool) -> Callable[[], Any]:
    import torch
    from torch._inductor.cpu_vec_isa import pick_vec_isa
    from torch.fx.experimental.proxy_tensor import make_fx

    def binary(op: Function) -> Function:
        return lambda a, b: op(a, b if torch.is_tensor(b) else a.new_full((), b))

    renamed: dict[str, Function] = {
        "sqr": torch.square,
        "softplus": torch.nn.functional.softplus,
        "max": binary(torch.maximum),
        "min": binary(torch.minimum),
        "stop_gradient": torch.detach,
        "transpose": torch.permute,
        "sum": lambda x, axes=None, keep=False: x.sum(axes, keepdim=keep),
        "mean": lambda x, axes=None, keep=False: x.mean(axes, keepdim=keep),
        "reduce_max": lambda x, axes=(), keep=False: x.amax(axes, keepdim=keep),
        "slice": lambda x, axis, start, stop: x.narrow(axis, start, stop - start),
    }
    if compiles and DEVICE == "cpu" and not pick_vec_isa():
        sys.exit("Inductor would run scalar code here, which is no fair race")
    ops, tensors = Namespace(torch, torch.func, COMPOUND | renamed), [torch.tensor(x, device=DEVICE) for x in inputs]
    # The joint graph, so that no autograd bookkeeping is timed.
    graph = make_fx(lambda *all: as_tuple(body(ops, *all)))(*tensors)
    graph.graph.eliminate_dead_code()
    graph.recompile()
    function = torch.compile(graph, dynamic=False, fullgraph=True) if compiles else graph
    return partial(function, *tensors) if DEVICE == "cpu" else batch(partial(function, *tensors), wait_for_torch)


def batch(call: Callable[[], Any], wait: Callable[[Any], Any]) -> Callable[[], Any]:
    def run() -> Any:
        for _ in range(BATCH - 1):
            call()
        return wait(call())

    return run


def wait_for_torch(results: Any) -> Any:
    import torch

    torch.get_device_module(DEVICE).synchronize()
    return results


def time_copy() -> float:
    """The GB/s, read and written, of a copy of 256 MiB on the device."""
    import torch

    source = torch.ones(1 << 26, device=DEVICE)
    return 2e-3 * (1 << 28) * BATCH / median_us(batch(partial(source.clone().copy_, source), wait_for_torch), 10)


def jax_call(body: Function, inputs: list[Array]) -> Callable[[], Any]:
    import jax

    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_platforms", DEVICE)
    jax.config.update("jax_default_matmul_precision", "highest")
    renamed: dict[str, Function] = {
        **{name: getattr(jax.lax, name) for name in ("rsqrt", "erf", "erfc", "stop_gradient")},
        "sqr": jax.numpy.square,
        "sigmoid": jax.nn.sigmoid,
        "softplus": jax.nn.softplus,
        "max": jax.numpy.maximum,
        "min": jax.numpy.minimum,
        "mm": jax.numpy.matmul,
        "concat": jax.numpy.concatenate,
        "lerp": lambda a, b, weight: a + weight * (b - a),
        "sum": lambda x, axes=None, keep=False: x.sum(axes, keepdims=keep),
        "mean": lambda x, axes=None, keep=False: x.mean(axes, keepdims=keep),
        "reduce_max": lambda x, axes=None, keep=False: x.max(axes, keepdims=keep),
        "slice": lambda x, axis, start, stop: jax.lax.slice_in_dim(x, start, stop, axis=axis),
    }
    ops = Namespace(jax.numpy, jax, COMPOUND | renamed)
    arrays, jitted = jax.device_put(inputs), jax.jit(lambda *all: as_tuple(body(ops, *all)))
    return batch(partial(jitted, *arrays), jax.block_until_ready)


def main(peer: str, size: str, folder: str, *names: str) -> None:
    for name in names:
        body, inputs = build(name, size)
        call = jax_call(body, inputs) if peer == "xla" else torch_call(body, inputs, peer == "inductor")
        start = time.perf_counter()
        results = call()
        compile_ms = 1e3 * (time.perf_counter() - start)
        if peer == "eager":
            np.savez(f"{folder}/{name}.npz", *(x.cpu().numpy() for x in results))
        del results
        timing = {"median_us": median_us(call, SIZES[size].repeat) / BATCH, "compile_ms": compile_ms}
        print(json.dumps(timing), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
