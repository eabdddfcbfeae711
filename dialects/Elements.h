// What the compiler knows of element types; see also lib/Runtime/Element.h.

#ifndef PW_DIALECTS_ELEMENTS_H
#define PW_DIALECTS_ELEMENTS_H

#include "mlir/IR/BuiltinTypes.h"
#include "mlir/IR/TypeUtilities.h"

namespace pw {

/// For messages.
constexpr llvm::StringLiteral elementList =
    "f16, bf16, f32, f64, i1, i32 or i64";

/// Whether the type, or its element, is a float that is only stored: ops widen
/// it, compute, and round once. passes/Math/HalfFloats.cpp converts them.
inline bool isHalf(mlir::Type type) {
  return mlir::isa<mlir::Float16Type, mlir::BFloat16Type>(
      mlir::getElementTypeOrSelf(type));
}

inline bool isElement(mlir::Type type) {
  return (type.isFloat() && isHalf(type)) || type.isF32() || type.isF64() ||
         type.isSignlessInteger(1) || type.isSignlessInteger(32) ||
         type.isSignlessInteger(64);
}

/// The type that arithmetic on `element` is done in.
inline mlir::Type getComputeType(mlir::Type element) {
  return isHalf(element) ? mlir::Float32Type::get(element.getContext())
                         : element;
}

} // namespace pw

#endif // PW_DIALECTS_ELEMENTS_H
