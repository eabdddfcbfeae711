// A value's *cone* is the ops of its kernel that it is computed from. A cone of
// loads and arithmetic can be computed again in another kernel, at any point.

#ifndef PW_PASSES_GPU_SCATTERS_CONES_H
#define PW_PASSES_GPU_SCATTERS_CONES_H

#include "dialects/kernel/Analysis.h"

namespace pw::gpu {

using kernel::Axes;

/// The values, and what they are computed from, in the kernel's order. The
/// search does not take the values for which `stopsAt` holds.
llvm::SmallVector<mlir::Operation *>
listCone(kernel::FusedOp kernel, mlir::ValueRange values,
         llvm::function_ref<bool(mlir::Value)> stopsAt = {});

/// Whether the kernel overwrites what this op reads.
bool isOverwritten(mlir::Operation *op);
/// Whether a later kernel can compute the op's result from its operands.
bool canRepeat(mlir::Operation *op);

/// A value of a kernel, at each point of some of its axes.
struct Field {
  kernel::FusedOp kernel;
  mlir::Value value;
  Axes axes;
};

/// Whether `later` has the same value at each point. The kernel of `earlier`
/// must run before it, or be the same.
bool areEqual(const Field &earlier, const Field &later);

/// The greatest magnitude that an integer can have, if that is plain to see.
std::optional<int64_t> findLimit(mlir::Value value);

} // namespace pw::gpu

#endif // PW_PASSES_GPU_SCATTERS_CONES_H
