"""The examples that need more than one run."""

from pathlib import Path

import numpy as np

from program import Program

EXAMPLES = Path(__file__).parents[2] / "examples"


def test_training_lowers_the_loss(monkeypatch, tmp_path):
    monkeypatch.setenv("PW_CACHE_DIR", str(tmp_path))
    rng = np.random.default_rng(0)
    step = Program((EXAMPLES / "train_mlp.mlir").read_text(), 5)
    x = rng.standard_normal((200, 8), "f4")
    target = np.sin(x @ rng.standard_normal((8, 4), "f4") / 3)
    parameters = [rng.standard_normal(shape, "f4") / 4 for shape in [(8, 32), (32,), (32, 4), (4,)]]
    losses = []
    for _ in range(40):
        *parameters, loss = step.run([*parameters, x, target, np.float32(0.2)])[0]
        losses.append(loss)
    assert losses == sorted(losses, reverse=True)
    assert losses[-1] < losses[0] / 5
