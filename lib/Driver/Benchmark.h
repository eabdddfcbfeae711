// Times whole calls, with the inputs already at the place.

#ifndef PW_LIB_DRIVER_BENCHMARK_H
#define PW_LIB_DRIVER_BENCHMARK_H

#include "lib/Driver/Callable.h"

namespace pw {

struct Measurement {
  double medianMicroseconds;
  int64_t kernels;
  size_t scratchBytes;
};

/// The inputs, with a copy for each that the function would overwrite.
llvm::Expected<std::vector<Tensor>>
copyOverwritten(const Callable &function, llvm::ArrayRef<Tensor> inputs);

/// The inputs are on the host, and stay as they are.
llvm::Expected<Measurement> benchmark(Callable &function,
                                      llvm::ArrayRef<Tensor> inputs,
                                      const Place &place, int64_t repeat);

} // namespace pw

#endif // PW_LIB_DRIVER_BENCHMARK_H
