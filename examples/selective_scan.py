"""The state space layer of Mamba as a PyTorch module. It learns to hold a marked value until the next mark.

The recurrence is written as its formula. pw runs it as one loop, and derives the backward loop for autograd.
"""

from typing import Any

import torch

import pw


@pw.jit
def selective_scan(x: Any, delta: Any, a: Any, b: Any, c: Any) -> Any:
    """x and delta are [time, batch, channels], a is [channels, states], and b and c are [time, batch, states]."""

    def step(state: Any, now: Any) -> tuple[Any, Any]:
        x, delta, b, c = now
        state = pw.exp(delta[..., None] * a) * state + (delta * x)[..., None] * b[:, None]
        return state, (state * c[:, None]).sum(-1)

    return pw.scan(step, pw.zeros((x.shape[1], *a.shape), x.dtype), (x, pw.softplus(delta), b, c))[1]


class SelectiveLayer(torch.nn.Module):  # type: ignore[misc]
    """How fast its state forgets, what enters it and what is read from it all depend on the input."""

    def __init__(self, channels: int, states: int) -> None:
        super().__init__()
        self.sizes = [channels, states, states]
        self.select = torch.nn.Linear(channels, sum(self.sizes))
        self.log_decay = torch.nn.Parameter(torch.arange(1.0, states + 1).log().repeat(channels, 1))

    def forward(self, x: Any) -> Any:
        delta, b, c = self.select(x).split(self.sizes, -1)
        return selective_scan(x, delta, -self.log_decay.exp(), b, c)


def draw(length: int, batch: int) -> tuple[Any, Any]:
    """Values with a mark on some, and at each time the value that was marked last."""
    values, marks = torch.randn(length, batch), torch.rand(length, batch) < 0.15
    marks[0] = True
    latest = (marks * torch.arange(length)[:, None]).cummax(0).values
    return torch.stack([values, marks.float()], -1), values.gather(0, latest)[..., None]


def main() -> None:
    torch.manual_seed(0)
    model = torch.nn.Sequential(torch.nn.Linear(2, 16), SelectiveLayer(16, 4), torch.nn.Linear(16, 1))
    optimizer = torch.optim.Adam(model.parameters(), 0.03)
    for step in range(301):
        inputs, targets = draw(64, 16)
        loss = torch.nn.functional.mse_loss(model(inputs), targets)
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 100 == 0:
            print(f"step {step:3}: loss {loss.item():.4f}")


if __name__ == "__main__":
    main()
