"""Runs pretrained models from the Hugging Face hub through torch.compile with pw, against eager PyTorch.

    python examples/pretrained.py [--encoder NAME_OR_FOLDER] [--decoder NAME_OR_FOLDER]

It needs the transformers package. An encoder embeds sentences, and a decoder continues a text.
"""

import argparse
import statistics
import time
from collections.abc import Callable
from typing import Any

import torch
from transformers import AutoModel, AutoModelForCausalLM, AutoTokenizer

from pw.torch import backend

SENTENCES = ["A compiler turns formulas into fast loops.", "The cat sleeps.", "Programs become machine code."]


def compare(name: str, eager: Callable[[], Any], compiled: Callable[[], Any], rounds: int) -> None:
    """The two take turns, so that the machine's drift hits them alike."""
    times: list[list[float]] = [[], []]
    for _ in range(rounds):
        for own, call in zip(times, (eager, compiled), strict=True):
            start = time.perf_counter()
            call()
            own.append(time.perf_counter() - start)
    before, after = (1e3 * statistics.median(own) for own in times)
    print(f"{name}: {before:.1f} ms in eager mode, {after:.1f} ms with pw")


def embed(name: str, rounds: int) -> None:
    model, tokenizer = AutoModel.from_pretrained(name).eval(), AutoTokenizer.from_pretrained(name)
    compiled = torch.compile(model, backend=backend, options={"report": print})
    batch = tokenizer(SENTENCES, padding=True, return_tensors="pt")

    def run(encoder: Any) -> Any:
        total = (encoder(**batch).last_hidden_state * batch.attention_mask[..., None]).sum(1)
        return torch.nn.functional.normalize(total)

    vectors = run(compiled)
    torch.testing.assert_close(vectors, run(model))
    for sentence, likeness in zip(SENTENCES, vectors @ vectors[0], strict=True):
        print(f"{likeness:5.2f}  {sentence}")
    compare("three sentences", lambda: run(model), lambda: run(compiled), rounds)


def write(name: str, rounds: int) -> None:
    model, twin = (AutoModelForCausalLM.from_pretrained(name).eval() for _ in range(2))
    # The cache grows with each token, so sizes are symbolic from the start.
    twin.forward = torch.compile(twin.forward, backend=backend, dynamic=True)
    tokenizer = AutoTokenizer.from_pretrained(name)
    prompt = tokenizer("The best way to learn a language is", return_tensors="pt")

    def run(decoder: Any) -> Any:
        tokens = decoder.generate(**prompt, max_new_tokens=30, do_sample=False, pad_token_id=tokenizer.eos_token_id)
        return tokenizer.decode(tokens[0])

    text = run(twin)
    assert text == run(model)
    print(repr(text))
    compare("thirty tokens", lambda: run(model), lambda: run(twin), rounds)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("--encoder", default="sentence-transformers/all-MiniLM-L6-v2")
    parser.add_argument("--decoder", default="distilbert/distilgpt2")
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    with torch.inference_mode():
        embed(options.encoder, options.rounds)
        write(options.decoder, options.rounds)


if __name__ == "__main__":
    main()
