// A kernel's reductions, as one thread takes part in them. It adds up its own
// terms first, and then the threads that share a result combine their totals.

#ifndef PW_PASSES_GPU_THREADSUMS_H
#define PW_PASSES_GPU_THREADSUMS_H

#include "passes/GPU/ThreadBody.h"

namespace pw::gpu {

/// A reduction, and a thread's totals so far.
struct Sum {
  kernel::ReduceOp op;
  bool isOverInner, isOverOuter, isPerInner;
  /// One for each copy if `isPerInner`, and otherwise a single one.
  Values totals = {};
  /// If not null, the totals are in this array of shared memory instead.
  mlir::Value array = {};

  mlir::Value term() { return op.getValue(); }
};

class ThreadSums {
public:
  using Group = llvm::SmallVector<Sum *>;

  ThreadSums(kernel::FusedOp fused, ThreadPoints &points, ThreadBody &body);

  Group select(llvm::function_ref<bool(Sum &)> isWanted);
  static llvm::SmallVector<mlir::Value *>
  listTotals(llvm::ArrayRef<Sum *> group);

  /// `type` may be wider than that of the terms.
  void start(Sum &sum, mlir::Type type);
  /// Takes in the terms at the thread's present points.
  void accumulate(Sum &sum);
  mlir::Value add(Sum &sum, mlir::Value total, mlir::Value term);
  /// The whole block must get here.
  void reduceAcross(llvm::ArrayRef<Sum *> group, ThreadGroup threads);
  /// The stores of the totals. `part` is the block's number among those that
  /// share the reduction.
  void listStores(Sum &sum, Size part, llvm::SmallVectorImpl<Transfer> &stores);

private:
  mlir::Value keepIf(Sum &sum, mlir::Value condition, mlir::Value term);
  mlir::Value addInTree(Sum &sum, Values terms);
  mlir::Value addCopies(Sum &sum, llvm::ArrayRef<mlir::Value> terms);

  ThreadPoints &points;
  const Grid &grid;
  mlir::ImplicitLocOpBuilder &builder;
  ThreadBody &body;
  llvm::SmallVector<Sum> sums;
};

} // namespace pw::gpu

#endif // PW_PASSES_GPU_THREADSUMS_H
