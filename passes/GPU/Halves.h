// Finds the f16 or bf16 that an f32 in a thread's code stands for.

#ifndef PW_PASSES_GPU_HALVES_H
#define PW_PASSES_GPU_HALVES_H

#include "mlir/IR/Value.h"

namespace pw::gpu {

mlir::Value skipBitcasts(mlir::Value value);

/// The 16 bits that it was widened from, or null. --pw-expand-math has written
/// a bf16's widening as a shift.
mlir::Value findHalf(mlir::Value wide, mlir::Type half);

/// The bits of the half that equals a constant.
std::optional<int64_t> findConstantHalf(mlir::Value wide, mlir::Type half);

} // namespace pw::gpu

#endif // PW_PASSES_GPU_HALVES_H
