"""pw inside PyTorch: tensors, autograd, the operator `torch.ops.pw.call`, and the backend of `torch.compile`."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from pw.torch import _operator  # noqa: F401

__all__ = ["backend"]


def backend(
    module: Any,
    example_inputs: Sequence[Any],
    *,
    mode: str | None = None,
    options: Mapping[str, Any] | None = None,
    name: str | None = None,
) -> Any:
    """What `torch.compile` knows as "pw". The options are `fast_math`, and `report`: a function, such as `print`, that
    gets a text for each graph, which says what pw takes and why it leaves the rest to PyTorch."""
    # PyTorch's compiler takes seconds to import, and a call on tensors does not need it.
    from pw.torch import _backend

    return _backend.backend(module, example_inputs, mode, options or {})
