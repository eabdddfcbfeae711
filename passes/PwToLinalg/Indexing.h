// Writes gathers, scatters and running values on tensors.

#ifndef PW_PASSES_PWTOLINALG_INDEXING_H
#define PW_PASSES_PWTOLINALG_INDEXING_H

#include "dialects/pw/Ops.h"
#include "passes/PwToLinalg/TensorBuilder.h"

namespace pw::conversion {

class IndexingBuilder : public TensorBuilder {
public:
  using TensorBuilder::TensorBuilder;

  /// `in` has the op's operands.
  Tensor gather(mlir::Operation *op, llvm::ArrayRef<Tensor> in,
                const Shape &shape);
  Tensor scatter(mlir::Operation *op, llvm::ArrayRef<Tensor> in,
                 kernel::Combiner combiner);
  /// A scatter into a table with no elements has no kernel to check it.
  void checkEmptyScatter(IndexingOpInterface op, const Shape &table,
                         const Shape &updates);
  /// The running values of the last of `in`. One before it scales the total.
  Tensor scan(llvm::ArrayRef<Tensor> in, int64_t axis,
              kernel::Combiner combiner);

protected:
  mlir::Value getFrame();
  /// `position` is a scalar i64 that is in range along the first axis.
  Tensor readRow(const Tensor &table, const Tensor &position);
  Tensor writeRow(const Tensor &table, const Tensor &row,
                  const Tensor &position);

private:
  /// The places that an op picks, in shapes that broadcast to the picked.
  struct Places {
    IndexedAxes axes;
    /// As i64, and in range.
    llvm::SmallVector<Tensor, 2> indices = {};
    /// Where each index was in range, if they need not be.
    llvm::SmallVector<Tensor, 2> areInside = {};
  };

  Places findPlaces(IndexingOpInterface op, llvm::ArrayRef<Tensor> in);
  void requireElements(mlir::Operation *op, int64_t axis, Size size,
                       const Shape &index);
  Tensor keepInside(const Places &places, Tensor x, const Tensor &elsewhere);
  Tensor lookUp(const Tensor &table, const Places &places, const Shape &shape);
  Tensor combineInto(const Tensor &base, const Tensor &updates,
                     const Places &places, kernel::Combiner combiner);
  Tensor addAccurately(const Tensor &base, const Tensor &updates,
                       const Places &places);
  static Places getRow(const Tensor &table, const Tensor &position);
  Tensor replaceOnce(const Tensor &base, const Tensor &updates,
                     const Places &places, kernel::Combiner combiner);
  Tensor setInside(const Tensor &base, const Tensor &updates, Places places);

  /// For an f32 scattered sum, the f64 that it was rounded from.
  llvm::DenseMap<mlir::Value, mlir::Value> wideTotals;
};

} // namespace pw::conversion

#endif // PW_PASSES_PWTOLINALG_INDEXING_H
