// What a GPU's passes can state about a kernel.scatter.

#ifndef PW_DIALECTS_KERNEL_SCATTERS_H
#define PW_DIALECTS_KERNEL_SCATTERS_H

#include "llvm/ADT/StringRef.h"

namespace pw::kernel {

/// No two points of the kernel meet in the buffer, so they need no atomics. A
/// point whose `at` is `nowhere` writes nothing.
constexpr llvm::StringLiteral exclusiveAttrName = "exclusive";
constexpr int64_t nowhere = INT64_MIN;

/// Many points may meet, so it pays to combine them before they reach memory.
/// The number says about how many elements get terms; 0 for too many to keep.
constexpr llvm::StringLiteral busyAttrName = "busy";

} // namespace pw::kernel

#endif // PW_DIALECTS_KERNEL_SCATTERS_H
