// The values of a chain that are the same down a column, and come from memory.
// Sixteen threads would each need them, and wait for them. So one thread loads
// and computes each a tile ahead, and leaves it in shared memory.

#ifndef PW_PASSES_CHAINS_STAGING_H
#define PW_PASSES_CHAINS_STAGING_H

#include "passes/Chains/Fragments.h"

namespace pw::chains {

class Staging {
public:
  /// `loop` has the ops that run for each tile.
  Staging(llvm::ArrayRef<mlir::Operation *> loop, TraitAnalysis &traits,
          int64_t columns, mlir::Operation *launch, Word thread,
          mlir::ImplicitLocOpBuilder &builder);

  /// Starts the loads for the tile whose first column is `first`.
  Fragments load(const Fragments &block, Word first);
  void write(Fragments &loaded, Word stage);
  /// Has `fragments` read the values from `stage`.
  void serve(Fragments &fragments, Word stage);

private:
  int64_t columns;
  Word thread;
  mlir::ImplicitLocOpBuilder &builder;
  /// The array of each value, for two stages.
  llvm::MapVector<mlir::Value, mlir::Value> arrays;
  llvm::SmallVector<mlir::Value> loads;
};

} // namespace pw::chains

#endif // PW_PASSES_CHAINS_STAGING_H
