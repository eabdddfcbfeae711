// The runtimes that pw carries for what it exports.

#ifndef PW_LIB_EXPORT_RUNTIMES_H
#define PW_LIB_EXPORT_RUNTIMES_H

#include "llvm/Support/Error.h"
#include "llvm/Support/MemoryBufferRef.h"
#include "llvm/TargetParser/Triple.h"

namespace pw {

/// An archive of object files, or of bitcode for a freestanding object.
llvm::Expected<llvm::MemoryBufferRef> getRuntime(const llvm::Triple &triple,
                                                 bool isFreestanding);

} // namespace pw

#endif // PW_LIB_EXPORT_RUNTIMES_H
