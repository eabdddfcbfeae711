"""A language model's last layer and its loss, trained under PyTorch. It learns which word follows each.

The logits of all tokens are never stored, in the forward or for the backward.
"""

from typing import Any

import torch

import pw

WORDS, WIDTH = 4000, 16


@pw.jit
def vocabulary_loss(hidden: Any, table: Any, labels: Any) -> Any:
    """Cross-entropy, with a penalty that keeps the logits from drifting."""
    logits = hidden @ table.T
    total = pw.logsumexp(logits, 1)
    return (total - pw.take_along_axis(logits, labels[:, None], 1)[:, 0] + 1e-4 * total**2).mean()


def main() -> None:
    torch.manual_seed(0)
    follower = torch.randperm(WORDS)
    embed, table = torch.nn.Embedding(WORDS, WIDTH), torch.nn.Parameter(torch.zeros(WORDS, WIDTH))
    optimizer = torch.optim.Adam([embed.weight, table], 0.1)
    for step in range(61):
        words = torch.randint(WORDS, (1024,))
        loss = vocabulary_loss(embed(words), table, follower[words])
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        if step % 20 == 0:
            print(f"step {step:3}: loss {loss.item():.4f}")


if __name__ == "__main__":
    main()
