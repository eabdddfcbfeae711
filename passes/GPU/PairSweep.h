// One launch that takes some reductions of an *all-pairs* kernel: one whose
// loads each follow only some of its axes, as in a sum of forces between
// bodies. Such a kernel is bound by arithmetic, if what it loads is reused.
//
// The reductions have one result for each point of the *kept* axis, and for
// each item of a batch. Their *terms* are along the other axes. A value is
//
//  - *fixed*, if it is the same for all terms. It stays in registers, or if
//    there are too many, in shared memory.
//  - *streamed*, if it is the same for all kept points. The block computes it
//    once for a tile of terms, into shared memory.
//  - *paired* otherwise. Only those are computed in the inner loop.
//
// A thread has a few kept points, which share each streamed value that it
// reads. If there are few kept points, a whole warp has each, and its threads
// take different terms. Several blocks may share the terms, each with a
// partial result.

#ifndef PW_PASSES_GPU_PAIRSWEEP_H
#define PW_PASSES_GPU_PAIRSWEEP_H

#include "dialects/kernel/Analysis.h"
#include "dialects/kernel/Target.h"

namespace pw::gpu {

struct PairSweep {
  /// Sorts the values that the reductions need, and chooses the layout. They
  /// are all taken over `over` here, which may be less than their own axes.
  PairSweep(llvm::ArrayRef<kernel::ReduceOp> sums, kernel::Axes over,
            const kernel::Variation &variation, const kernel::Target &target,
            kernel::Sizes &sizes);

  /// The product that a sum may take by a multiply-add, or null.
  static mlir::arith::MulFOp findProduct(kernel::ReduceOp sum);
  /// Whether the type's sums lose too much over many terms.
  static bool needsTotal(kernel::ReduceOp sum);

  /// How many launches the reductions need, if they are to stay in registers.
  int64_t countLaunches() const;

  kernel::FusedOp fused;
  llvm::SmallVector<kernel::ReduceOp> sums;
  kernel::Shape shape;
  kernel::Axes over;
  int64_t keptAxis = 0;

  /// The inner loop's ops, with the reductions, each behind what it needs.
  llvm::SmallVector<mlir::Operation *> paired;
  /// What those take from outside it. The `parked` ones are fixed, but in
  /// shared memory.
  llvm::SmallVector<mlir::Value> fixed, streamed, parked;
  /// Before an op, the columns of shared memory that it takes. A value has a
  /// second column if it would otherwise stay in a register for long.
  struct Read {
    bool isParked;
    size_t column;
  };
  llvm::DenseMap<mlir::Operation *, llvm::SmallVector<Read, 2>> reads;

  /// Whether each warp, and not each thread, has kept points of its own.
  bool isByWarps = false;
  int64_t threads = 0;
  /// The kept points of a thread, and the terms of a tile.
  int64_t copies = 1, tile = 0;
  kernel::Size keptBlocks, parts, tilesPerPart;
  /// The type of the totals to which f32 sums are added after each tile. It is
  /// null if a thread has few enough terms without.
  mlir::Type totalType;

  /// The threads or warps of a block that have different kept points.
  int64_t countOwners() const;

private:
  void chooseKeptAxis();
  void sortValues();
  void chooseOwners();
  void listReads();
  void chooseTile(const kernel::Target &target);
  void chooseParts(const kernel::Target &target, kernel::Sizes &sizes);
  int64_t countSumWords() const;

  const kernel::Variation &variation;
  /// The registers that a kept point takes besides its reductions.
  int64_t otherWords = 0;
};

/// Where a reduction's partial results go: the position of the first part's,
/// and the distance to the next.
struct PartialPlace {
  mlir::Value buffer;
  kernel::Linear position;
  kernel::Size stride;
};

/// Writes the launch before the kernel, with a place for each reduction.
void writeSweep(const PairSweep &sweep, llvm::ArrayRef<PartialPlace> places,
                const kernel::Variation &variation, kernel::Sizes &sizes);

} // namespace pw::gpu

#endif // PW_PASSES_GPU_PAIRSWEEP_H
