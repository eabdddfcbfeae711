// How fusion reads gathers.
//
// A gather is a pointwise linalg.generic with a tensor.extract in its body,
// which is called its *lookup*. It fuses as any pointwise op does, except that
// its table is always read from memory.

#ifndef PW_PASSES_FUSION_INDEXING_H
#define PW_PASSES_FUSION_INDEXING_H

#include "passes/Fusion/Fusible.h"

namespace pw::fusion {

/// The read of a table in a pointwise op's body; null if there is none.
mlir::tensor::ExtractOp findLookup(mlir::linalg::GenericOp op);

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

/// The lookup's indices that are data, among the copies of its body's values.
llvm::SmallVector<mlir::Value> getIndices(const Lookup &lookup,
                                          const mlir::IRMapping &copies);
/// The sum of each index times its stride, as an i64.
mlir::Value writeOffset(mlir::ImplicitLocOpBuilder &builder,
                        mlir::ValueRange indices, llvm::ArrayRef<Size> strides,
                        Sizes &sizes);

} // namespace pw::fusion

#endif // PW_PASSES_FUSION_INDEXING_H
