// The attributes by which later passes know a matrix product.

#ifndef PW_DIALECTS_KERNEL_PRODUCTCALL_H
#define PW_DIALECTS_KERNEL_PRODUCTCALL_H

#include "dialects/kernel/Ops.h"

namespace pw::kernel {

/// On a call of the runtime that multiplies one tile. The kernels that follow
/// it in its block work on that tile.
constexpr llvm::StringLiteral productCallAttrName = "kernel.product";
/// On a kernel.dot: its 16-bit factors are f16, and not bf16. Only GPUs have
/// it.
constexpr llvm::StringLiteral f16AttrName = "kernel.f16";

/// The float type of the factors, which buffers hold as i16 if it is a half.
inline mlir::Type getFactorType(DotOp dot) {
  if (!dot.getLhs().getType().getElementType().isInteger())
    return dot.getType();
  mlir::Builder builder(dot);
  return dot->hasAttr(f16AttrName) ? builder.getF16Type()
                                   : builder.getBF16Type();
}

} // namespace pw::kernel

#endif // PW_DIALECTS_KERNEL_PRODUCTCALL_H
