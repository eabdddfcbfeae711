// Tangents and cotangents that a select has switched off in places.

#ifndef PW_PASSES_AUTODIFF_MASKED_H
#define PW_PASSES_AUTODIFF_MASKED_H

#include "dialects/pw/Ops.h"

namespace pw {

/// A derivative that is exactly 0 outside `mask`, where a select chose another
/// branch. Rules multiply through regardless and may make NaN there; the mask
/// clears it before anything is added. Without a select there is no mask.
struct Masked {
  Expr value = {}, mask = {};
  /// Whether `value` is 0 outside the mask already.
  bool isCleared = false;

  Expr cleared() const {
    return mask && !isCleared ? where(mask, value) : value;
  }
  /// The mask as 0 and 1 in f32, in the shape of the value.
  Expr getWeights() const;

  /// Switched off where `op` shuts out that operand, if it does.
  Masked gated(mlir::Operation *op, unsigned operand) const;
  /// Adds a term; a null value stands for 0.
  Masked &operator+=(const Masked &term);
  /// Times the partial derivative of `op` by one operand, as `element`.
  Masked chain(PointwiseOpInterface op, unsigned operand,
               mlir::Type element) const;
};

bool anyHasMask(llvm::ArrayRef<Masked> terms);

/// A null operand stands for 0.
using LinearMap = llvm::function_ref<Expr(llvm::ArrayRef<Expr>)>;

/// Applies a linear map. The masks go through it too, as weights, to find the
/// elements that anything chosen reaches. Where its own weights may be negative
/// or 0, they go through `reach` instead.
Masked mapLinear(llvm::ArrayRef<Masked> terms, LinearMap map,
                 LinearMap reach = {});

} // namespace pw

#endif // PW_PASSES_AUTODIFF_MASKED_H
