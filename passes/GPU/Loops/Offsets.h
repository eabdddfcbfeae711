// What is known of an access's offset as loops run. The offset
//
//   %ring = arith.remui %step, %c2
//   %at = arith.muli %ring, %c128
//
// has one term, with the factor 128 and the two values 0 and 1.

#ifndef PW_PASSES_GPU_LOOPS_OFFSETS_H
#define PW_PASSES_GPU_LOOPS_OFFSETS_H

#include "dialects/kernel/Analysis.h"

namespace pw::gpu {

/// A constant plus multiples of values.
struct Offset {
  struct Term {
    mlir::Value source;
    int64_t factor;
    /// The source lies in [0, count), or anywhere if this is 0.
    int64_t count;
  };

  explicit Offset(kernel::Size size);

  bool isMultipleOf(int64_t divisor) const;
  /// All values that it can have, or none if they may be more than a few.
  llvm::SmallVector<int64_t, 4> listValues() const;

  int64_t constant = 0;
  llvm::SmallVector<Term, 2> terms;

private:
  void add(kernel::Size size, int64_t factor, int depth);
};

/// An offset that is `first` at a loop's first step, and grows by `stride`.
struct Progression {
  kernel::Size first, stride;
};

/// Nothing if the offset changes in any other way during the loop.
std::optional<Progression>
findProgression(kernel::Size offset, kernel::LoopOp loop, kernel::Sizes &sizes);

bool isDefinedOutside(kernel::Size size, mlir::Operation *loop);
bool isWrittenIn(mlir::Operation *loop, mlir::Value buffer);

} // namespace pw::gpu

#endif // PW_PASSES_GPU_LOOPS_OFFSETS_H
