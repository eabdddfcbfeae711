"""NumPy's and SciPy's spellings of the ops: functions, ufuncs, operators and methods on traced values."""

from pw._numpy import methods

methods.install()
