// A scatter of the middle whose index is the same along each diagonal needs
// only the diagonals' sums. The gradient of a bias that is looked up by
// distance is one.

#ifndef PW_PASSES_CHAINS_SCATTERS_H
#define PW_PASSES_CHAINS_SCATTERS_H

#include "passes/Chains/BodyBuilder.h"

namespace pw::chains {

/// Turns each store that only feeds such a scatter into a sink of diagonals.
/// Its op is the scatter, and its `result` the placement of the scatter's
/// terms.
void findDiagonalSinks(Middle &middle, TailBuilder &tensors, Sizes &sizes);

/// The axes along which a sink of diagonals has its sums, and their sizes
/// there.
llvm::SmallVector<std::pair<int64_t, Size>> listDiagonalAxes(const Sink &sink,
                                                             Sizes &sizes);

/// Has the sink's scatter take these sums and their indices instead.
void scatterSums(const Sink &sink, mlir::Value sums, mlir::Value indices);

} // namespace pw::chains

#endif // PW_PASSES_CHAINS_SCATTERS_H
