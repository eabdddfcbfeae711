// The attributes through which a report gets its figures. They change no code.

#ifndef PW_DIALECTS_KERNEL_FIGURES_H
#define PW_DIALECTS_KERNEL_FIGURES_H

#include "llvm/ADT/StringRef.h"

namespace pw::kernel {

/// On a function: the values that its last arguments have in some call.
constexpr llvm::StringLiteral exampleAttrName = "kernel.example";
/// On what runs a kernel: the bytes that it moves in that call, and the
/// operations that it does.
constexpr llvm::StringLiteral workAttrName = "kernel.work";

} // namespace pw::kernel

#endif // PW_DIALECTS_KERNEL_FIGURES_H
