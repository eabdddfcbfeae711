// Lets a sum run in the same pass as the maximum that its terms depend on.
//
// With m the maximum of x along a row, and h and r constant along it,
//
//   Σ exp(x - h)·f·r  =  (Σ exp(x - m)·f) · exp(m - h)·r
//
// The sum on the right can use the maximum so far, if it is scaled down
// whenever that grows. This gives the online softmax, however it was written.

#ifndef PW_PASSES_CHAINS_ONLINE_H
#define PW_PASSES_CHAINS_ONLINE_H

#include "passes/Chains/Scalars.h"

namespace pw::chains {

/// Σ term = (Σ inside) · outside. The sum so far is multiplied by `factor`
/// before each tile; that is null where there is no need.
struct SplitTerm {
  mlir::Value inside, factor;
  Product outside;
  /// Whether `outside` counts only where some condition holds.
  bool isGated = false;
  /// Whether `inside` is no larger than the term, or than 1.
  bool isBounded = true;
};

/// Nothing if the term needs a total of its own chain in any other way.
std::optional<SplitTerm> splitTerm(mlir::Value term, Scalars &scalars);

/// For the term of a count of a row's entries that are not -inf: the row's
/// maximum, if the chain has it. It is -inf just where the count is 0.
mlir::Value findMaximumOfCounted(mlir::Value term, Scalars &scalars);

/// Whether `factor` is exp(c·x + h), for a positive constant c and an h that is
/// constant along the row. It is then 0 where x is -inf.
bool isExponentialOf(mlir::Value factor, mlir::Value x, Scalars &scalars);

} // namespace pw::chains

#endif // PW_PASSES_CHAINS_ONLINE_H
