// How fusion reads gathers and scatters.
//
// A gather is a map with a tensor.extract in its body. It fuses as any map
// does, and its table is read from memory. A scatter is a root that updates its
// *base* in place: an earlier kernel writes the base into the scatter's buffer.

#ifndef PW_PASSES_FUSION_INDEXING_H
#define PW_PASSES_FUSION_INDEXING_H

#include "passes/Fusion/Graph.h"

namespace pw::fusion {

/// The read of a table in a map's body; null if there is none.
mlir::tensor::ExtractOp findLookup(mlir::linalg::GenericOp op);

/// Whether each update has an element of its own, at a place that is no data.
/// It is then a load and a store like any other.
bool isWindowUpdate(kernel::ScatteredOp op);

/// Whether the tensor is computed from no other.
bool isUniform(mlir::Value tensor);

/// The element that a lookup reads. Each index that is data stands as one more
/// axis behind the kernel's, so that views of the table apply to it as well.
struct Lookup {
  Lookup(mlir::tensor::ExtractOp op, const Point &loops, unsigned rank,
         Sizes &sizes);

  Point point;
  llvm::SmallVector<mlir::Value, 2> data;
};

} // namespace pw::fusion

#endif // PW_PASSES_FUSION_INDEXING_H
