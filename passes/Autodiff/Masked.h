// Tangents and cotangents that are switched off in places, where a select chose
// the other branch, or a slice or a maximum left an element out.

#ifndef PW_PASSES_AUTODIFF_MASKED_H
#define PW_PASSES_AUTODIFF_MASKED_H

#include "dialects/pw/Ops.h"

namespace pw {

/// A derivative that is exactly 0 outside `mask`. Rules multiply through
/// regardless and may make NaN there; the mask clears it before anything is
/// added. A program that leaves nothing out has no masks.
///
/// A loop would have to compute its carries' masks anew at each step, which
/// costs a stencil as much as its values do, and a table more. So only a
/// select's mask goes from step to step, or out of a branch. For what was
/// merely left out, the zeros themselves are the record: a NaN that a rule
/// makes of a 0 is cleared.
struct Masked {
  Expr value = {}, mask = {};
  /// Whether `value` is 0 outside the mask, and at its gaps, already.
  bool isCleared = false;
  /// Whether the mask gives way to gaps at the end of a step or a branch.
  bool isLocal = false;
  /// If not null, the derivative before the latest rules multiplied it. Each 0
  /// in it may stand for an element that was left out.
  Expr gaps = {};

  /// A derivative whose zeros are gaps.
  static Masked withGaps(Expr value) { return {value, {}, true, false, value}; }

  /// A scalar mask costs a loop nothing, so it goes along with either kind.
  bool hasLastingMask() const { return mask && !isLocal && mask.getRank(); }
  Expr cleared() const;
  /// The mask as 0 and 1 in f32, in the shape of the value.
  Expr getWeights() const;

  /// Switched off where `op` shuts out that operand, if it does.
  Masked gated(mlir::Operation *op, unsigned operand) const;
  /// Notes that an op has made the value 0 outside `kept`.
  Masked leavingOut(Expr kept) const;
  /// Adds a term; a null value stands for 0.
  Masked &operator+=(const Masked &term);
  /// Times the partial derivative of `op` by one operand, as `element`.
  Masked chain(PointwiseOpInterface op, unsigned operand,
               mlir::Type element) const;
};

/// `sum`, which is `a` plus `b` with both cleared, and where it is switched
/// off.
Masked describeSum(Expr sum, const Masked &a, const Masked &b);

bool anyHasMask(llvm::ArrayRef<Masked> terms);
bool anyHasGaps(llvm::ArrayRef<Masked> terms);
bool omits(mlir::Operation *op, unsigned operand);

/// A null operand stands for 0.
using LinearMap = llvm::function_ref<Expr(llvm::ArrayRef<Expr>)>;

/// Applies a linear map. The masks go through it too, as weights, to find the
/// elements that anything chosen reaches. Where its own weights may be negative
/// or 0, they go through `reach` instead. If the map `omits` elements, its
/// result has a mask even where no term has one.
Masked mapLinear(llvm::ArrayRef<Masked> terms, LinearMap map,
                 LinearMap reach = {}, bool omits = false);

} // namespace pw

#endif // PW_PASSES_AUTODIFF_MASKED_H
