// Single instructions of PTX, which LLVM can neither fold nor rewrite.

#ifndef PW_PASSES_GPU_ASSEMBLY_H
#define PW_PASSES_GPU_ASSEMBLY_H

#include "mlir/IR/Builders.h"

namespace pw::gpu {

/// The result and the operands are i32, f32 or f64. It has no other effect.
mlir::Value writeInstruction(mlir::ImplicitLocOpBuilder &builder,
                             const llvm::Twine &opcode, mlir::Type result,
                             mlir::ValueRange operands);

/// Passes the operand through an empty statement, which costs no instruction.
/// LLVM then neither sees where it comes from, nor takes its user out of a
/// branch.
void hideFromLLVM(mlir::OpOperand &operand);

} // namespace pw::gpu

#endif // PW_PASSES_GPU_ASSEMBLY_H
