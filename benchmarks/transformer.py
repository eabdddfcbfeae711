"""Times a training step of a small transformer block: eager, under Inductor, and under pw."""

from __future__ import annotations

import argparse
import copy
import statistics
from functools import partial
from typing import Any

import torch
from torch import nn

from suites import median_us
from table import print_header, print_row


class Block(nn.Module):  # type: ignore[misc]
    def __init__(self, width: int, heads: int) -> None:
        super().__init__()
        self.heads = heads
        self.first_norm, self.second_norm = nn.LayerNorm(width), nn.LayerNorm(width)
        self.project, self.combine = nn.Linear(width, 3 * width), nn.Linear(width, width)
        self.mlp = nn.Sequential(nn.Linear(width, 4 * width), nn.GELU(), nn.Linear(4 * width, width))

    def forward(self, x: Any) -> Any:
        query, key, value = self.project(self.first_norm(x)).unflatten(-1, (3, self.heads, -1)).permute(2, 0, 3, 1, 4)
        attended = nn.functional.scaled_dot_product_attention(query, key, value, is_causal=True)
        x = x + self.combine(attended.transpose(1, 2).flatten(2))
        return x + self.mlp(self.second_norm(x))


def step(model: Any, optimizer: Any, x: Any, target: Any) -> float:
    optimizer.zero_grad()
    loss = nn.functional.mse_loss(model(x), target)
    loss.backward()
    optimizer.step()
    return float(loss.detach())


def train(model: Any, x: Any, target: Any, steps: int) -> list[float]:
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    return [step(model, optimizer, x, target) for _ in range(steps)]


def main() -> None:
    from pw.torch import backend

    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rounds", type=int, default=30)
    rounds = parser.parse_args().rounds
    print_header("Batch × length × width", "Eager, ms", "Inductor", "pw", "Inductor / pw")
    for batch, length, width in [(4, 32, 64), (8, 64, 128), (8, 128, 256)]:
        torch._dynamo.reset()
        block, (x, target) = Block(width, 4), torch.randn(2, batch, length, width)
        models = [block, *(torch.compile(copy.deepcopy(block), backend=by) for by in ("inductor", backend))]
        steps = [partial(step, model, torch.optim.SGD(model.parameters(), 0.1), x, target) for model in models]
        # They take turns, so that the machine's drift hits them alike.
        times = [[median_us(call, 5) for call in steps] for _ in range(rounds)]
        columns = [f"{statistics.median(own) / 1e3:.2f}" for own in zip(*times, strict=True)]
        ratio = statistics.median(inductor / own for _, inductor, own in times)
        print_row(f"{batch} × {length} × {width}", *columns, f"{ratio:.2f}")


if __name__ == "__main__":
    main()
