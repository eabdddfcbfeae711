// Running values along a row that several threads share. Each thread first runs
// through the lanes of its own vectors. A scan across the threads then gives it
// the total of all that comes before. For the sums of 1 2 | 3 4 on two threads,
// the first step gives 1 3 | 3 7, and the second adds 0 | 3.

#ifndef PW_PASSES_GPU_RUNNINGTOTALS_H
#define PW_PASSES_GPU_RUNNINGTOTALS_H

#include "passes/GPU/Grid.h"
#include "passes/GPU/ThreadCode.h"
#include "llvm/ADT/MapVector.h"

namespace pw::gpu {

class RunningTotals {
public:
  RunningTotals(kernel::FusedOp fused, const Grid &grid,
                mlir::ImplicitLocOpBuilder &builder);

  /// Begins a row.
  void start();
  /// The values at the row's next points, from a term for each of a thread's
  /// copies. The whole block must get here.
  Values advance(kernel::RunningOp op, const Values &terms,
                 const Values &factors);
  /// What a loop along the row must carry.
  llvm::SmallVector<mlir::Value *> getCarried();

private:
  mlir::Value convert(mlir::Value value, mlir::Type type);

  const Grid &grid;
  mlir::ImplicitLocOpBuilder &builder;
  /// Of the row so far; the same in all of its threads.
  llvm::MapVector<kernel::RunningOp, mlir::Value> totals;
};

} // namespace pw::gpu

#endif // PW_PASSES_GPU_RUNNINGTOTALS_H
