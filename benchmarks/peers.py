"""Times a program on pw, PyTorch eager, torch.compile or jax.jit. `race.py` runs this in each one's own environment.

    peers.py CONTENDER SIZE FOLDER NAME...

Prints one line of JSON for each name, and saves its results in FOLDER. PW_DEVICE=cuda runs on the GPU.
"""

from __future__ import annotations

import json
import os
import sys
import time
from collections.abc import Callable
from functools import partial
from types import SimpleNamespace
from typing import Any

import numpy as np

from suites import NATIVE, REPEATS, build, flatten, get_judge, median_us
from workloads import Array, Function

DEVICE = os.environ.get("PW_DEVICE", "cpu")
# On a GPU, this many calls are queued before one wait, which hides a contender's time in Python.
BATCH = 1 if DEVICE == "cpu" else 20


def gather_names(*homes: Any, **renamed: Function) -> Any:
    """pw's names on a framework whose own mostly agree with them. A later home wins."""
    return SimpleNamespace(**{name: x for home in homes for name, x in vars(home).items()} | COMPOUND | renamed)


COMPOUND: dict[str, Function] = {
    "sum": lambda x, axis=None, keepdims=False: x.sum(axis, keepdims=keepdims),
    "mean": lambda x, axis=None, keepdims=False: x.mean(axis, keepdims=keepdims),
    "addcmul": lambda t, a, b, scale: t + scale * a * b,
    "addcdiv": lambda t, a, b, scale: t + scale * a / b,
}


def torch_call(
    body: Function, inputs: list[Array], compiles: bool, native: tuple[Function, int] | None = None
) -> Callable[[], Any]:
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
        "reduce_max": torch.amax,
        "cast": torch.Tensor.to,
        "take_along_axis": torch.take_along_dim,
        "segment_sum": lambda x, ids, count: x.new_zeros(count, *x.shape[1:]).index_add(0, ids, x),
        "value_and_grad": lambda f, wrt: lambda *all: torch.func.grad_and_value(f, wrt)(*all)[::-1],
    }
    if compiles and DEVICE == "cpu" and not pick_vec_isa():
        sys.exit("Inductor would run scalar code here, which is no fair race")
    m = gather_names(torch.special, torch, torch.func, **renamed)
    tensors = [torch.tensor(x, device=DEVICE) for x in inputs]

    def natively(loss: Function, count: int, *all: Any) -> Any:
        varied = [x.detach().requires_grad_() for x in all[:count]]
        value = loss(torch, *varied, *all[count:])
        return [value.detach(), *torch.autograd.grad(value, varied)]

    if native and not compiles:
        return partial(natively, *native, *tensors)
    # The joint graph, so that no autograd bookkeeping is timed.
    graph = make_fx(lambda *all: natively(*native, *all) if native else flatten(body(m, *all)))(*tensors)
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
    from jax.scipy import special

    jax.config.update("jax_enable_x64", True)
    jax.config.update("jax_platforms", DEVICE)
    jax.config.update("jax_default_matmul_precision", "highest")
    renamed: dict[str, Function] = {
        **{name: getattr(jax.lax, name) for name in ("rsqrt", "lgamma", "stop_gradient", "scan")},
        **{name: getattr(jax, name) for name in ("grad", "value_and_grad", "vjp", "jvp", "vmap", "jacrev", "hessian")},
        "sqr": jax.numpy.square,
        "cast": jax.numpy.astype,
        "sigmoid": jax.nn.sigmoid,
        "softplus": jax.nn.softplus,
        "softmax": jax.nn.softmax,
        "max": jax.numpy.maximum,
        "min": jax.numpy.minimum,
        "concat": jax.numpy.concatenate,
        "lerp": lambda a, b, weight: a + weight * (b - a),
        "reduce_max": jax.numpy.max,
        "segment_sum": jax.ops.segment_sum,
    }
    jitted = jax.jit(partial(body, gather_names(special, jax.numpy, **renamed)))
    return batch(partial(jitted, *jax.device_put(inputs)), jax.block_until_ready)


def pw_call(body: Function, inputs: list[Array]) -> Callable[[], Any]:
    import pw

    function = pw.jit(partial(body, pw))
    if DEVICE == "cpu":
        return partial(function, *inputs)
    import torch

    return batch(partial(function, *(torch.tensor(x, device=DEVICE) for x in inputs)), wait_for_torch)


CONTENDERS: dict[str, Callable[..., Callable[[], Any]]] = {
    "eager": partial(torch_call, compiles=False),
    "inductor": partial(torch_call, compiles=True),
    "xla": jax_call,
    "pw": pw_call,
}


def main(contender: str, size: str, folder: str, *names: str) -> None:
    for name in names:
        options = {"native": NATIVE.get(name)} if contender in ("eager", "inductor") else {}
        call = CONTENDERS[contender](*build(name, size), **options)
        start = time.perf_counter()
        results = call()
        first_ms = 1e3 * (time.perf_counter() - start)
        if contender in ("pw", get_judge(name)):
            arrays = (x.cpu() if hasattr(x, "cpu") else x for x in flatten(results))
            np.savez(f"{folder}/{name}.{contender}.npz", *arrays)
        del results
        timing = {"median_us": median_us(call, REPEATS[size]) / BATCH, "first_ms": first_ms}
        print(json.dumps(timing), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
