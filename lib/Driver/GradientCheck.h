// Holds synthesized gradients against finite differences.

#ifndef PW_LIB_DRIVER_GRADIENTCHECK_H
#define PW_LIB_DRIVER_GRADIENTCHECK_H

#include "lib/Driver/Program.h"

namespace pw {

using Runner =
    std::function<llvm::Expected<std::vector<Tensor>>(llvm::ArrayRef<Tensor>)>;

/// Works in f64, whatever the program's types. Checks one random direction and
/// a sample of single elements of each argument in `wrt`, and reports each
/// argument on `stream`.
llvm::Error
checkGradients(const Program &program, llvm::ArrayRef<Tensor> inputs,
               llvm::ArrayRef<int64_t> wrt,
               llvm::function_ref<Runner(const Program &)> makeRunner,
               llvm::raw_ostream &stream);

} // namespace pw

#endif // PW_LIB_DRIVER_GRADIENTCHECK_H
