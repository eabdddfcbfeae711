// Writes a chain's scalar ops for the points that one thread has.
//
// The matrix instructions give each warp 16 rows. A thread has rows r and r + 8
// of them, for r = lane / 4, and of every 8 columns the two from 2·(lane % 4)
// on. That is its *fragment* of a tile. A product's result has the same layout
// along the narrow axis, so either axis can be the one that runs *across*.

#ifndef PW_PASSES_CHAINS_FRAGMENTS_H
#define PW_PASSES_CHAINS_FRAGMENTS_H

#include "passes/Chains/Ranges.h"
#include "passes/Chains/Tiling.h"
#include "passes/Chains/Word.h"

namespace pw::chains {

/// One of a thread's two rows, and one of its positions across.
struct Spot {
  int row = 0, across = 0;

  /// For register `number` of a matrix instruction's result.
  static Spot ofRegister(int64_t number) {
    return {static_cast<int>(number / 2 % 2),
            static_cast<int>(number / 4 * 2 + number % 2)};
  }
  /// From the thread's first position.
  constexpr int64_t getRowOffset() const { return int64_t{8} * row; }
  int64_t getOffsetAcross() const {
    return int64_t{8} * (across / 2) + across % 2;
  }
};

/// The first of a thread's rows, counted from the block's.
inline Word getFirstRow(Word thread) {
  return thread / 32 * 16 + thread % 32 / 4;
}

/// A thread's positions along one axis.
struct Side {
  unsigned axis;
  Word first, size;
  /// The least offset from `first` that may be past the end. Loads there read
  /// the last element instead, and stores are left out.
  int64_t safeOffsets = INT64_MAX;
};

/// A copy knows the values that the original has so far, and forgets its own
/// when it ends. So each branch and loop takes a copy.
class Fragments {
public:
  Fragments(ChainOp chain, TraitAnalysis &traits,
            mlir::ImplicitLocOpBuilder &builder, Shape batch, Side rows,
            Side across)
      : rows(rows), across(across), chain(chain), traits(traits),
        builder(builder), batch(std::move(batch)) {}

  mlir::Value get(mlir::Value value, Spot spot = {});
  void define(mlir::Value value, Spot spot, mlir::Value result) {
    known[getKey(value, spot)] = result;
  }
  /// Writes the thread's `count` positions across, in both of its rows.
  void store(kernel::StoreOp op, int count);

  mlir::Value exists(const Side &side, int64_t offset);
  /// The index at which an access starts, for this block's batch.
  Size locateBatch(const Linear &position);
  /// A copy for other points. It keeps only what all points share.
  Fragments moveTo(Word row, Word other) const;
  /// Finds the range of a row's bound among the 64 rows from `top` on.
  void measureBound(kernel::LoadOp bound, Word top, Word lane);
  /// Over the rows and the columns from the first to the last of each.
  Interval getRange(mlir::Value value, Interval ofRows, Interval ofColumns);

  Side rows, across;
  /// Whether all masks are known to hold.
  bool isInterior = false;
  /// May define a value, so that it is not computed.
  std::function<void(Fragments &, mlir::Value, Spot)> provide;

private:
  using Key = std::tuple<mlir::Value, int, int>;
  Key getKey(mlir::Value value, Spot spot);
  mlir::Value compute(mlir::OpResult result, Spot spot);
  mlir::Value computeOnIndex(mlir::Operation *op, Spot spot);
  std::optional<int64_t> findBound(kernel::IndexOp index);
  mlir::Value evaluate(kernel::IndexOp index, Word row, Word other);
  mlir::Value locate(const Linear &position, Spot spot);

  ChainOp chain;
  TraitAnalysis &traits;
  mlir::ImplicitLocOpBuilder &builder;
  /// The position on each axis before the rows.
  Shape batch;
  llvm::DenseMap<Key, mlir::Value> known;
  llvm::SmallDenseMap<mlir::Operation *, Interval> bounds;
};

} // namespace pw::chains

#endif // PW_PASSES_CHAINS_FRAGMENTS_H
