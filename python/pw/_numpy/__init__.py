"""NumPy's and SciPy's spellings of the ops: functions, ufuncs, operators and methods on traced values."""

from pw._numpy import methods
from pw._numpy.dispatch import find_public

__all__ = ["find_public"]

methods.install()
