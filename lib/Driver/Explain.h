// Tells why a program became the kernels that it did, from the notes that the
// passes left on them.

#ifndef PW_LIB_DRIVER_EXPLAIN_H
#define PW_LIB_DRIVER_EXPLAIN_H

#include "lib/Driver/Compile.h"

namespace pw {

/// What `--explain` prints. With inputs, its figures are for their sizes.
llvm::Expected<std::string> explain(Compilation &compilation,
                                    llvm::ArrayRef<int64_t> sizes);

/// The sizes and strides of the inputs, as a call passes them.
std::vector<int64_t> listSizes(llvm::ArrayRef<View> inputs);
/// Lowers to Stage::Vector, with notes whose figures are for these sizes.
llvm::Error lowerWithFigures(Compilation &compilation,
                             llvm::ArrayRef<int64_t> sizes);
/// Such as "kernel 2: lines 3-7, 12".
std::string nameKernel(mlir::Operation *kernel, llvm::StringRef number);

} // namespace pw

#endif // PW_LIB_DRIVER_EXPLAIN_H
