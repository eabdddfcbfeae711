// What a function's expansion may know of the digits that are wanted.

#ifndef PW_DIALECTS_PRECISION_H
#define PW_DIALECTS_PRECISION_H

#include "llvm/ADT/StringRef.h"

namespace pw {

/// On a kernel.math that stands for an op on f16 or bf16: that type. Its result
/// need only be within 1 ULP once it is rounded to it.
constexpr llvm::StringLiteral roundedToAttrName = "precision.rounded_to";

/// On a pw.exp or its kernel.math: it is a step of softmax or its kin, and no
/// op of the program's. So it may be off by 3 ULP.
constexpr llvm::StringLiteral relaxedAttrName = "precision.relaxed";

} // namespace pw

#endif // PW_DIALECTS_PRECISION_H
