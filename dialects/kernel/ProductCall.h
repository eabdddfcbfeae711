// The attribute by which later passes know where a matrix product runs.

#ifndef PW_DIALECTS_KERNEL_PRODUCTCALL_H
#define PW_DIALECTS_KERNEL_PRODUCTCALL_H

#include "llvm/ADT/StringRef.h"

namespace pw::kernel {

/// On a call of the runtime that multiplies one tile. The kernels that follow
/// it in its block work on that tile.
constexpr llvm::StringLiteral productCallAttrName = "kernel.product";

} // namespace pw::kernel

#endif // PW_DIALECTS_KERNEL_PRODUCTCALL_H
