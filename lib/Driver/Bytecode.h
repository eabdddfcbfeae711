// Bytecode that may be damaged.

#ifndef PW_LIB_DRIVER_BYTECODE_H
#define PW_LIB_DRIVER_BYTECODE_H

#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBufferRef.h"

namespace pw {

/// The same program, as bytecode that MLIR can safely read.
llvm::Expected<std::string> rewriteBytecode(llvm::MemoryBufferRef bytecode);
/// What the child process does for that. Damage may crash or hang it.
llvm::Expected<std::string> rewriteBytecodeHere(llvm::MemoryBufferRef bytecode);

} // namespace pw

#endif // PW_LIB_DRIVER_BYTECODE_H
