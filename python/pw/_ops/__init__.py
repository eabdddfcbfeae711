"""The functions that record pw's ops. What each module lists in `__all__` is public."""

# ruff: noqa: F403
from typing import TYPE_CHECKING

from pw._ops import (
    arithmetic,
    constructors,
    indexing,
    layout,
    pointwise,
    products,
    reductions,
    running,
    slicing,
    updating,
)
from pw._ops.arithmetic import *
from pw._ops.constructors import *
from pw._ops.indexing import *
from pw._ops.layout import *
from pw._ops.pointwise import *
from pw._ops.products import *
from pw._ops.reductions import *
from pw._ops.running import *
from pw._ops.slicing import *
from pw._ops.updating import *

# A type checker follows the stars, but not a computed list.
if not TYPE_CHECKING:
    _MODULES = arithmetic, constructors, indexing, layout, pointwise, products, reductions, running, slicing, updating
    __all__ = [name for module in _MODULES for name in module.__all__]
