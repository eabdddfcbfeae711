// Tells where a NaN or an infinity in a result came from.

#ifndef PW_LIB_DRIVER_NONFINITE_H
#define PW_LIB_DRIVER_NONFINITE_H

#include "lib/Driver/Program.h"

namespace pw {

bool areFinite(llvm::ArrayRef<Tensor> tensors);

/// Runs the program on the interpreter. Unless its first `results` results are
/// finite, fails with Status::NotFinite at the op that is to blame.
llvm::Error checkFinite(const Program &program, llvm::ArrayRef<Tensor> inputs,
                        size_t results);

} // namespace pw

#endif // PW_LIB_DRIVER_NONFINITE_H
