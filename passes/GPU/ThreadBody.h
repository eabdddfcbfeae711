// Writes a kernel's ops as one thread runs them. An op that varies along the
// inner axes gets a copy for each element that the thread has in registers, and
// any other op a single one. With 2 lanes,
//
//   %x = kernel.load %in[0] [64, 1]
//   %y = arith.mulf %x, %scale
//
// becomes, behind the checks of bounds and alignment,
//
//   %x = vector.load %in[%i] : vector<2xf32>
//   %y0 = arith.mulf %x0, %scale
//   %y1 = arith.mulf %x1, %scale

#ifndef PW_PASSES_GPU_THREADBODY_H
#define PW_PASSES_GPU_THREADBODY_H

#include "passes/GPU/Records.h"
#include "passes/GPU/RunningTotals.h"
#include "passes/GPU/SharedRow.h"

namespace pw::gpu {

class ThreadBody {
public:
  /// The builder must be inside the kernel's grid.
  ThreadBody(kernel::FusedOp fused, ThreadPoints &points);

  /// Forgets the values that vary along `axes`, as their loop has ended.
  void leave(Axes axes);

  /// Writes what the values need and is not written yet, loads first. An op
  /// that `isWanted` refuses is left out.
  void compute(mlir::ValueRange values,
               llvm::function_ref<bool(mlir::Operation *)> isWanted = {});
  void define(mlir::Value value, mlir::ValueRange copies) {
    written[value] = copies;
  }
  /// One value for each vector and lane, or a single one.
  Values get(mlir::Value value, bool perCopy) const;

  /// Computes what the stores write.
  llvm::SmallVector<Transfer> prepare(llvm::ArrayRef<kernel::StoreOp> stores);
  /// Takes all of the kernel's stores that vary along the inner axes.
  void storeInner(llvm::ArrayRef<kernel::StoreOp> stores);
  void scatter(kernel::ScatterOp op, mlir::Value condition);

  const kernel::Variation variation;
  RunningTotals running;
  SharedRow sharedRow;
  RecordMover records;

private:
  mlir::Value getCopy(mlir::Value value, int64_t copy) const;
  void writeLoads(llvm::ArrayRef<kernel::LoadOp> loads);
  /// Writes these copies of the op.
  void writeOp(mlir::Operation *op, int64_t begin, int64_t end);

  // ThreadIndexing.cpp
  mlir::Value locate(kernel::AccessOpInterface access, mlir::Value at,
                     int64_t copy);
  /// Whether the index is the same for all of the thread's copies.
  bool picksRow(kernel::AccessOpInterface access, mlir::Value at) const;
  Transfer getRow(kernel::AccessOpInterface access, mlir::Value at);
  /// Writes the gathers that pick a row, and takes them from the list.
  void gatherRows(llvm::SmallVectorImpl<mlir::Operation *> &ops);
  /// For a scatter whose points seldom have a term, or seldom meet.
  void addDirectly(kernel::ScatterOp op, llvm::ArrayRef<mlir::Value> exist);
  void addAtomically(kernel::ScatterOp op, mlir::Value condition);
  /// Whether a copy of an exclusive scatter writes; null for other scatters.
  mlir::Value hasPlace(kernel::ScatterOp op, int64_t copy);
  /// Loads the elements that the scatters are about to update.
  void loadOld(llvm::ArrayRef<kernel::ScatterOp> ops);
  Values takeOld(kernel::ScatterOp op);

  kernel::FusedOp fused;
  ThreadPoints &points;
  const Grid &grid;
  mlir::ImplicitLocOpBuilder &builder;
  llvm::DenseMap<mlir::Value, Values> written;
  llvm::DenseMap<mlir::Operation *, Values> oldValues;
};

} // namespace pw::gpu

#endif // PW_PASSES_GPU_THREADBODY_H
