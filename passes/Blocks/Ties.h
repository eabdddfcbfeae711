// The gradient of a maximum goes to the elements that equal it. If the tiler
// computed those elements once for the maximum and again for the comparison, a
// sum or a product among their sources could round differently in its two tile
// shapes, and then no element would be equal. So these ops are marked, and each
// of their elements is computed only once.

#ifndef PW_PASSES_BLOCKS_TIES_H
#define PW_PASSES_BLOCKS_TIES_H

#include "mlir/IR/Operation.h"

namespace pw::blocks {

/// Marks the nearest sums and products behind each tensor whose maximum or
/// minimum is compared with something. Copies of an op keep its mark.
void markTieSources(mlir::Operation *root);
void clearTieSources(mlir::Operation *root);
bool isTieSource(mlir::Operation *op);

} // namespace pw::blocks

#endif // PW_PASSES_BLOCKS_TIES_H
