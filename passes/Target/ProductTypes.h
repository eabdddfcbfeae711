// How a target multiplies matrices.

#ifndef PW_PASSES_TARGET_PRODUCTTYPES_H
#define PW_PASSES_TARGET_PRODUCTTYPES_H

#include "dialects/kernel/Target.h"

namespace pw {

/// Whether the target of `op` multiplies matrices of this type without widening
/// them first.
inline bool multipliesAsItIs(mlir::Type element, mlir::Operation *op) {
  return !element.isF16() || kernel::Target::of(op).tensorLanes;
}

} // namespace pw

#endif // PW_PASSES_TARGET_PRODUCTTYPES_H
