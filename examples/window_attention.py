"""An attention variant that has no hand-written kernel, as a PyTorch module. It learns to repeat an earlier value.

The scores are capped, biased by a learnt function of distance, and limited to a window. pw runs the formula block by
block, skips what lies outside the window, and derives a backward that stores no scores either.
"""

import math
from typing import Any

import torch

import pw

WINDOW, LAG = 32, 5


@pw.jit
def window_attention(q: Any, k: Any, v: Any, bias: Any) -> Any:
    """q, k and v are [batch, time, width], and bias has one number for each distance in the window."""
    back = pw.arange(q.shape[1])[:, None] - pw.arange(k.shape[1])
    scores = 10 * pw.tanh(q @ k.mT / (10 * math.sqrt(q.shape[2]))) + bias[pw.clip(back, 0, WINDOW - 1)]
    return pw.softmax(pw.where((back >= 0) & (back < WINDOW), scores, -math.inf), -1) @ v


class WindowLayer(torch.nn.Module):  # type: ignore[misc]
    def __init__(self, width: int) -> None:
        super().__init__()
        self.project = torch.nn.Linear(width, 3 * width)
        self.bias = torch.nn.Parameter(torch.zeros(WINDOW))

    def forward(self, x: Any) -> Any:
        q, k, v = self.project(x).chunk(3, -1)
        return window_attention(q, k, v, self.bias)


def main() -> None:
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(1, 8), WindowLayer(8), torch.nn.Linear(8, 1))
    optimizer = torch.optim.Adam(model.parameters(), 0.05)
    for step in range(151):
        values = torch.randn(2, 1024, 1)
        loss = torch.nn.functional.mse_loss(model(values)[:, LAG:], values[:, :-LAG])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 50 == 0:
            print(f"step {step:3}: loss {loss.item():.4f}")


if __name__ == "__main__":
    main()
