// Branches and loops in the code of one thread. A null condition is true.

#ifndef PW_PASSES_GPU_THREADCODE_H
#define PW_PASSES_GPU_THREADCODE_H

#include "dialects/kernel/Sizes.h"

namespace pw::gpu {

using Values = llvm::SmallVector<mlir::Value>;

mlir::Value both(mlir::ImplicitLocOpBuilder &builder, mlir::Value a,
                 mlir::Value b);

/// Writes an scf.if, or only the arm that a constant condition picks.
Values choose(mlir::ImplicitLocOpBuilder &builder, mlir::Value condition,
              llvm::function_ref<Values()> then,
              llvm::function_ref<Values()> otherwise);
void writeIf(mlir::ImplicitLocOpBuilder &builder, mlir::Value condition,
             llvm::function_ref<void()> then,
             llvm::function_ref<void()> otherwise = {});
/// The element, or 0 where the condition fails. `locate` runs in the branch.
mlir::Value loadIf(mlir::ImplicitLocOpBuilder &builder, mlir::Value condition,
                   mlir::Value buffer,
                   llvm::function_ref<mlir::Value()> locate);

/// `write` may assign to the carried values. They end as the loop's results.
void writeLoop(mlir::ImplicitLocOpBuilder &builder, kernel::Size begin,
               kernel::Size end, kernel::Size step,
               llvm::ArrayRef<mlir::Value *> carried,
               llvm::function_ref<void(kernel::Size)> write);

// Neighbouring elements that move together. One of them is a scalar, and more
// are a vector. They are aligned to their size, or to the widest access.

mlir::Type getPackedType(mlir::Type element, int64_t lanes);
mlir::Value pack(mlir::ImplicitLocOpBuilder &builder, mlir::ValueRange lanes);
Values unpack(mlir::ImplicitLocOpBuilder &builder, mlir::Value packed);
int64_t getPackedAlignment(mlir::Value buffer, int64_t lanes);
mlir::Value loadPacked(mlir::ImplicitLocOpBuilder &builder, mlir::Value buffer,
                       mlir::Value position, int64_t lanes);
void storePacked(mlir::ImplicitLocOpBuilder &builder, mlir::Value packed,
                 mlir::Value buffer, mlir::Value position);

} // namespace pw::gpu

#endif // PW_PASSES_GPU_THREADCODE_H
