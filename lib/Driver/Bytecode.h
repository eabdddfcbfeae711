// Bytecode that may be damaged.

#ifndef PW_LIB_DRIVER_BYTECODE_H
#define PW_LIB_DRIVER_BYTECODE_H

#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBufferRef.h"

namespace pw {

/// The same program, as bytecode that MLIR can safely read. The compiler must
/// not be locked.
llvm::Expected<std::string> rewriteBytecode(llvm::MemoryBufferRef bytecode);

} // namespace pw

#endif // PW_LIB_DRIVER_BYTECODE_H
