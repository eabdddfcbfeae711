// The cotangents of one value's slices. Padding each with zeros and adding them
// would take time in the square of their number. So those that do not overlap
// are joined, and many that lie nearly on top of each other, as a filter's taps
// do, become one pointwise sum.

#ifndef PW_PASSES_AUTODIFF_SLICETERMS_H
#define PW_PASSES_AUTODIFF_SLICETERMS_H

#include "passes/Autodiff/Masked.h"

#include <map>

namespace pw {

class SliceTerms {
public:
  void add(AxisRange range, const Masked &term) { terms[range] += term; }
  void addTo(Masked &sum, Expr whole, const mlir::SymbolTable &symbols) const;

private:
  std::map<AxisRange, Masked> terms;
};

/// The sum over `span` of `values`, each of which is 0 outside its own range.
Expr addOverlapping(llvm::ArrayRef<Expr> values,
                    llvm::ArrayRef<AxisRange> ranges, AxisRange span);

} // namespace pw

#endif // PW_PASSES_AUTODIFF_SLICETERMS_H
