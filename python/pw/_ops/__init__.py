"""The functions that record pw's ops. What each module lists in `__all__` is public."""

# ruff: noqa: F403
from typing import TYPE_CHECKING

from pw._ops import arithmetic, layout, pointwise, reductions
from pw._ops.arithmetic import *
from pw._ops.layout import *
from pw._ops.pointwise import *
from pw._ops.reductions import *

# A type checker follows the stars, but not a computed list.
if not TYPE_CHECKING:
    __all__ = [name for module in (arithmetic, layout, pointwise, reductions) for name in module.__all__]
