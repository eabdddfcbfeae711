// Running values along a row that a team of threads has.

#ifndef PW_PASSES_GPU_RUNNINGTOTALS_H
#define PW_PASSES_GPU_RUNNINGTOTALS_H

#include "passes/GPU/BlockReducer.h"
#include "llvm/ADT/MapVector.h"

namespace pw::gpu {

class RunningTotals {
public:
  using Values = llvm::SmallVector<mlir::Value>;

  RunningTotals(kernel::FusedOp fused, const Grid &grid, BlockReducer &reducer,
                mlir::ImplicitLocOpBuilder &builder);

  /// Begins a row.
  void start();
  /// The values at the team's next points, from a term for each of a thread's
  /// copies. The whole block must get here.
  Values advance(kernel::RunningOp op, const Values &terms,
                 const Values &factors);
  /// What a loop along the row must carry.
  llvm::SmallVector<mlir::Value *> getCarried();

private:
  mlir::Value convert(mlir::Value value, mlir::Type type);

  const Grid &grid;
  BlockReducer &reducer;
  mlir::ImplicitLocOpBuilder &builder;
  /// Of the row so far; the same in all members.
  llvm::MapVector<kernel::RunningOp, mlir::Value> totals;
};

} // namespace pw::gpu

#endif // PW_PASSES_GPU_RUNNINGTOTALS_H
