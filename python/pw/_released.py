"""The modules in which pickles of the first release look things up."""

from __future__ import annotations

import sys
import types

from pw import _ops, _tracing
from pw._tracing import trace
from pw._transforms import compiling, derivatives, pickling

HOMES = {
    "_derivatives": [derivatives],
    "_jit": [trace, compiling],
    "_layout": [_ops],
    "_pickling": [pickling],
    "_pointwise": [_ops],
    "_reductions": [_ops],
    "_tracer": [_tracing],
}

for name, homes in HOMES.items():
    module = sys.modules[f"pw.{name}"] = types.ModuleType(f"pw.{name}")
    for home in homes:
        vars(module).update({key: value for key, value in vars(home).items() if not key.startswith("__")})
