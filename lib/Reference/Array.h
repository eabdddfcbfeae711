// The interpreter's view of a tensor.

#ifndef PW_LIB_REFERENCE_ARRAY_H
#define PW_LIB_REFERENCE_ARRAY_H

#include "lib/IO/IO.h"
#include "mlir/IR/Operation.h"

namespace pw::reference {

/// Holds any element exactly, i64 included.
using Number = long double;
static_assert(std::numeric_limits<Number>::digits >= 64);
using Index = std::vector<int64_t>;
using Result = llvm::Expected<Tensor>;

/// The element at `index`, as if the tensor were broadcast.
Number read(const Tensor &tensor, llvm::ArrayRef<int64_t> index);
Number readFlat(const Tensor &tensor, int64_t position);
void forEachIndex(llvm::ArrayRef<int64_t> shape,
                  llvm::function_ref<void(const Index &)> visit);
/// A tensor of the numbers, rounded to its type.
Result generate(const TensorType &type,
                llvm::function_ref<Number(const Index &)> element);

llvm::Expected<Index> broadcastShapes(const Index &a, const Index &b);
llvm::Error checkStretches(const Index &from, const Index &to);
std::string formatShape(const Index &shape);

/// An op with its operands: the tensors, and the sizes.
struct Call {
  mlir::Operation *op;
  llvm::SmallVector<Tensor> tensors;
  llvm::SmallVector<int64_t> sizes;
  /// The declared result type.
  TensorType type;
};

Result evaluatePointwise(const Call &call);
Result evaluateStructural(const Call &call);
/// The ops of IndexingOps.td; an error for any other.
Result evaluateIndexing(const Call &call);
Result evaluateSoftmax(const Call &call, llvm::ArrayRef<int64_t> axes,
                       bool keepDims);

} // namespace pw::reference

#endif // PW_LIB_REFERENCE_ARRAY_H
