// What a function's expansion may know of the digits that are wanted.

#ifndef PW_DIALECTS_KERNEL_PRECISION_H
#define PW_DIALECTS_KERNEL_PRECISION_H

#include "llvm/ADT/StringRef.h"

namespace pw::kernel {

/// On a kernel.math that stands for an op on f16 or bf16: that type. Its result
/// need only be within 1 ULP once it is rounded to it.
constexpr llvm::StringLiteral roundedToAttrName = "rounded_to";

} // namespace pw::kernel

#endif // PW_DIALECTS_KERNEL_PRECISION_H
