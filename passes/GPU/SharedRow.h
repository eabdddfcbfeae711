// A row that is too long for registers, and waits in shared memory as it came.
// A thread asks for all its vectors at once, by asynchronous copies, and reads
// them again in each stage. No thread reads those of another, so this needs no
// barrier. The sums down the columns are kept there in the same way.

#ifndef PW_PASSES_GPU_SHAREDROW_H
#define PW_PASSES_GPU_SHAREDROW_H

#include "passes/GPU/ThreadAccess.h"

#include <map>

namespace pw::gpu {

class SharedRow {
public:
  /// Does nothing unless the layout has such a row.
  SharedRow(kernel::FusedOp fused, ThreadPoints &points);

  /// Starts the copies of the row that `row` is on.
  void fill(ThreadPoints row);
  /// Starts them only for the vectors that the thread has at the moment, and is
  /// done with. `commit` must follow the last.
  void refill(ThreadPoints row);
  void commit();
  /// Waits for the operands that a stage is the first to need.
  void await(unsigned stage);
  /// The array that has the operand, or null.
  mlir::Value find(kernel::LoadOp load) const {
    return isPastEnd ? nullptr : arrays.lookup(load);
  }

  /// An array with a place for each element of the row.
  mlir::Value addArray(mlir::Type element);
  /// The elements of the thread's copies. Those past the end of `axes` are 0.
  Values read(mlir::Value array, Axes axes);
  void write(mlir::Value array, llvm::ArrayRef<mlir::Value> values);
  /// Runs `visit` in a loop over the thread's vectors.
  void sweep(llvm::function_ref<void()> visit) { sweep(points, visit); }

  /// The vectors of a row that are in shared memory.
  Size end;
  /// Whether the thread is on the others.
  bool isPastEnd = false;

private:
  void sweep(ThreadPoints &row, llvm::function_ref<void()> visit) const;
  void copy(ThreadPoints &row, llvm::ArrayRef<kernel::LoadOp> loads) const;
  mlir::Value locate(int64_t vector);

  ThreadPoints &points;
  const Grid &grid;
  mlir::ImplicitLocOpBuilder &builder;
  llvm::DenseMap<mlir::Operation *, mlir::Value> arrays;
  /// The operands, by the first stage that needs them.
  std::map<unsigned, llvm::SmallVector<kernel::LoadOp>> groups;
};

} // namespace pw::gpu

#endif // PW_PASSES_GPU_SHAREDROW_H
