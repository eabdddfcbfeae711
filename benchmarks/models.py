"""Times whole models from the transformers package: eager, under Inductor, and with pw as torch.compile's backend.

Weights are random and dropout is off. Each model has a process, in which the contenders take turns.
"""

from __future__ import annotations

import argparse
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable
from typing import Any, NamedTuple

from table import print_header, print_row

MINILM: dict[str, Any] = {"hidden_size": 384, "num_hidden_layers": 6, "num_attention_heads": 12}
MINILM |= {"intermediate_size": 1536, "hidden_dropout_prob": 0.0, "attention_probs_dropout_prob": 0.0}
DECODER: dict[str, Any] = {"hidden_size": 256, "num_hidden_layers": 2, "vocab_size": 16_000, "use_cache": False}
DECODER |= {"num_attention_heads": 4, "num_key_value_heads": 2, "intermediate_size": 704}
GEMMA = DECODER | {"head_dim": 64, "sliding_window": 256, "attn_implementation": "eager"}


class Model(NamedTuple):
    kind: str
    settings: dict[str, Any]
    # Of the inputs, all of which make one step.
    shapes: list[tuple[int, ...]]
    trains: bool = False


MODELS = {
    "minilm_query": Model("BertModel", MINILM, [(1, 16)]),
    "minilm_batch": Model("BertModel", MINILM, [(8, 128)]),
    "minilm_lengths": Model("BertModel", MINILM, [(2, length) for length in range(9, 150, 12)]),
    "vit": Model("ViTModel", MINILM | {"num_attention_heads": 6}, [(2, 3, 224, 224)]),
    "bert_train": Model("BertForMaskedLM", MINILM | {"num_hidden_layers": 2}, [(4, 128)], True),
    "llama_train": Model("LlamaForCausalLM", DECODER, [(2, 512)], True),
    "gemma_train": Model("Gemma2ForCausalLM", GEMMA, [(1, 1024)], True),
}


def make_steps(model: Model) -> dict[str, Callable[[], list[Any]]]:
    """A step gives the outputs, or the loss and the gradients of the matrices."""
    import torch
    import transformers

    from pw.torch import backend

    torch.manual_seed(0)
    torch._dynamo.config.recompile_limit = 64
    kind = getattr(transformers, model.kind)
    module = kind(kind.config_class(**model.settings)).train(model.trains)
    inputs = [
        {"pixel_values": torch.randn(shape)} if len(shape) == 4 else {"input_ids": torch.randint(5, 1000, shape)}
        for shape in model.shapes
    ]
    matrices = [weight for weight in module.parameters() if weight.ndim > 1]

    def make_step(forward: Any) -> Callable[[], list[Any]]:
        def step() -> list[Any]:
            with torch.set_grad_enabled(model.trains):
                if not model.trains:
                    return [forward(**given)[0] for given in inputs]
                loss = forward(**inputs[0], labels=inputs[0]["input_ids"]).loss
                return [loss.detach(), *torch.autograd.grad(loss, matrices)]

        return step

    forwards = {"eager": module, "Inductor": torch.compile(module)}
    if not model.trains:
        forwards["frozen"] = torch.compile(module, options={"freezing": True, "cpp_wrapper": True})
    forwards["pw"] = torch.compile(module, backend=backend)
    return {name: make_step(forward) for name, forward in forwards.items()}


def measure(call: Callable[[], Any]) -> float:
    start = time.perf_counter()
    call()
    return time.perf_counter() - start


def race(name: str, seconds: float) -> None:
    import torch

    steps = make_steps(MODELS[name])
    for contender, step in steps.items():
        with torch._inductor.config.patch(freezing=contender == "frozen"):
            step()
    for found, expected in zip(steps["pw"](), steps["eager"](), strict=True):
        torch.testing.assert_close(found, expected, rtol=0, atol=1e-4 * expected.abs().max())

    turns, end = list[dict[str, float]](), time.perf_counter() + seconds
    while len(turns) < 7 or time.perf_counter() < end:
        turns.append({contender: measure(step) for contender, step in steps.items()})
    medians = {contender: statistics.median(turn[contender] for turn in turns) for contender in steps}
    best = min(steps.keys() - {"pw"}, key=medians.__getitem__)
    cells = [f"{1e3 * medians[own]:.1f}" if own in medians else "" for own in ("eager", "Inductor", "frozen", "pw")]
    print_row(f"`{name}`", *cells, f"{statistics.median(turn[best] / turn['pw'] for turn in turns):.2f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="*", help=f"of {', '.join(MODELS)}; by default all")
    parser.add_argument("--seconds", type=float, default=10, help="of turns, for each model")
    parser.add_argument("--here", action="store_true", help=argparse.SUPPRESS)
    options = parser.parse_args()
    if unknown := set(options.names) - MODELS.keys():
        parser.error(f"there is no model {min(unknown)}")
    if options.here:
        race(options.names[0], options.seconds)
        return
    print_header("Model", "Eager, ms", "Inductor", "Inductor, frozen", "pw", "Fastest peer / pw")
    # With glibc's allocator, every contender would spend much of its time on page faults.
    environment = os.environ | {"LD_PRELOAD": "libtcmalloc_minimal.so.4", "TCMALLOC_RELEASE_RATE": "0"}
    for name in options.names or MODELS:
        command = [sys.executable, __file__, name, f"--seconds={options.seconds}", "--here"]
        subprocess.run(command, env=environment, check=True)


if __name__ == "__main__":
    main()
