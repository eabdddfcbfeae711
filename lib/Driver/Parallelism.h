// Measures how many cores a call could keep busy, on a machine with any number.

#ifndef PW_LIB_DRIVER_PARALLELISM_H
#define PW_LIB_DRIVER_PARALLELISM_H

#include "lib/Driver/Callable.h"

namespace pw {

/// In nanoseconds: the time of everything, and of the longest path through it.
struct WorkAndSpan {
  double work = 0, span = 0;

  double getParallelism() const { return span > 0 ? work / span : 1; }
};

struct Parallelism {
  WorkAndSpan call;
  /// What lies before, between and after the calls of `startPart`.
  std::vector<WorkAndSpan> parts;

  /// Calls the function a few times on this thread alone, and times each chunk.
  /// The code must be the JIT's. The inputs stay as they are.
  static llvm::Expected<Parallelism> measure(Callable &function,
                                             llvm::ArrayRef<Tensor> inputs);
  /// For the code that is measured. At other times it does nothing.
  static void startPart();
};

} // namespace pw

#endif // PW_LIB_DRIVER_PARALLELISM_H
