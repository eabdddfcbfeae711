"""Where the first release had `pw.torch.backend`."""

from pw.torch import backend

__all__ = ["backend"]
