// A reduction that is cut into parts, and the kernel that merges their results.

#ifndef PW_PASSES_LOWERING_PARTIALS_H
#define PW_PASSES_LOWERING_PARTIALS_H

#include "dialects/kernel/Analysis.h"
#include "llvm/ADT/MapVector.h"

namespace pw::kernel {

/// Where `axes` of a kernel of this shape lie in a buffer of their own.
Linear getPackedPosition(llvm::ArrayRef<Size> shape, Axes axes, Sizes &sizes);

/// The results of `count` parts, `stride` elements apart.
struct Partials {
  mlir::Value buffer;
  Size count, stride;
};

/// The kernels that finish one kernel's reductions, in the order of the parts.
class Merges {
public:
  Merges(llvm::ArrayRef<Size> shape, Sizes &sizes)
      : shape(shape), sizes(sizes) {}

  /// Does the stores of `reduce` in a kernel after `producer`. Its first axis
  /// runs over the parts, and is its row.
  void add(ReduceOp reduce, const Partials &partials,
           mlir::Operation *producer);

  llvm::SmallVector<FusedOp> getKernels() const {
    return llvm::to_vector(llvm::make_second_range(kernels));
  }

private:
  Shape shape;
  Sizes &sizes;
  llvm::MapVector<std::pair<Axes, Axes>, FusedOp> kernels;
};

} // namespace pw::kernel

#endif // PW_PASSES_LOWERING_PARTIALS_H
