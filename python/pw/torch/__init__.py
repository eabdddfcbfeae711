"""pw inside PyTorch: tensors as arguments, autograd, and the backend of `torch.compile`."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

__all__ = ["backend"]


def backend(module: Any, example_inputs: Sequence[Any]) -> Any:
    """What `torch.compile` knows as "pw"."""
    # PyTorch's compiler takes seconds to import, and a call on tensors does not need it.
    from pw.torch import _backend

    return _backend.backend(module, example_inputs)
