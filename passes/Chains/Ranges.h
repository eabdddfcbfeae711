// Finds what a condition on indices gives over a whole tile, by interval
// arithmetic. For `row - column >= 0`, the tile's corners decide.

#ifndef PW_PASSES_CHAINS_RANGES_H
#define PW_PASSES_CHAINS_RANGES_H

#include "passes/Chains/Traits.h"

namespace pw::chains {

/// Whether `RangeWriter` can bound the value.
bool hasRange(mlir::Value value, TraitAnalysis &traits);

/// The least and the greatest value, both included. For a condition, they say
/// whether it holds everywhere, and whether it may hold anywhere.
struct Interval {
  mlir::Value low, high;
};

class RangeWriter {
public:
  /// `getLeaf` gives the range of an index or of a row's bound, and
  /// `getUniform` a value that is the same in the whole tile.
  RangeWriter(mlir::ImplicitLocOpBuilder &builder, TraitAnalysis &traits,
              llvm::function_ref<Interval(mlir::Operation *)> getLeaf,
              llvm::function_ref<mlir::Value(mlir::Value)> getUniform)
      : builder(builder), traits(traits), getLeaf(getLeaf),
        getUniform(getUniform) {}

  Interval get(mlir::Value value);

private:
  Interval compute(mlir::Operation *op);
  Interval compare(mlir::arith::CmpIPredicate predicate, Interval a,
                   Interval b);
  Interval checkSum(Interval range, Interval a, Interval b);
  Interval negate(Interval condition);
  template <typename Op>
  Interval applyToEnds(Interval a, Interval b) {
    return {builder.createOrFold<Op>(a.low, b.low),
            builder.createOrFold<Op>(a.high, b.high)};
  }
  mlir::Value constant(const llvm::APInt &value);

  mlir::ImplicitLocOpBuilder &builder;
  TraitAnalysis &traits;
  llvm::function_ref<Interval(mlir::Operation *)> getLeaf;
  llvm::function_ref<mlir::Value(mlir::Value)> getUniform;
  llvm::DenseMap<mlir::Value, Interval> known;
};

} // namespace pw::chains

#endif // PW_PASSES_CHAINS_RANGES_H
