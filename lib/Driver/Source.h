// A program's bytes, as users save them.

#ifndef PW_LIB_DRIVER_SOURCE_H
#define PW_LIB_DRIVER_SOURCE_H

#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBuffer.h"

namespace pw {

/// Reads a file of text or bytecode, or standard input for "-".
llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
readSource(llvm::StringRef path);

/// Text or bytecode, without a byte-order mark, and safe for MLIR to read.
llvm::Expected<std::unique_ptr<llvm::MemoryBuffer>>
copySource(llvm::StringRef bytes, llvm::StringRef name);

} // namespace pw

#endif // PW_LIB_DRIVER_SOURCE_H
