// Lowers kernel.rarely, for --pw-cpu-lower-vectors.

#ifndef PW_PASSES_CPU_RAREBRANCHES_H
#define PW_PASSES_CPU_RAREBRANCHES_H

#include "mlir/IR/BuiltinOps.h"

namespace pw::cpu {

/// Turns each into a branch that is seldom taken, around a call. Neighbours
/// with one callee, such as the copies of a vector, share the branch. On
/// vectors, the call is of a copy of the slow path that runs all lanes at once.
void lowerRareBranches(mlir::ModuleOp module);

} // namespace pw::cpu

#endif // PW_PASSES_CPU_RAREBRANCHES_H
