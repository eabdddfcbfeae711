// The cotangents of one value's slices. Padding each with zeros and adding them
// would take time in the square of their number, so those that do not overlap
// are joined.

#ifndef PW_PASSES_AUTODIFF_SLICETERMS_H
#define PW_PASSES_AUTODIFF_SLICETERMS_H

#include "passes/Autodiff/Masked.h"

#include <map>

namespace pw {

class SliceTerms {
public:
  /// False if the slice's place depends on a `?`.
  bool add(SliceOp slice, const Masked &term);

  void addTo(Masked &sum, Expr whole) const;

private:
  /// By axis, then by start and stop.
  std::map<int64_t, std::map<std::pair<int64_t, int64_t>, Masked>> terms;
};

} // namespace pw

#endif // PW_PASSES_AUTODIFF_SLICETERMS_H
