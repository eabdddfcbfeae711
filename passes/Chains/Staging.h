// The values of a tile that many threads would each load or compute: those that
// are the same down a column, such as a softmax's sums in its gradient, or
// along a diagonal, such as a bias by distance. One thread computes each of
// them, a tile ahead, and leaves it in shared memory.

#ifndef PW_PASSES_CHAINS_STAGING_H
#define PW_PASSES_CHAINS_STAGING_H

#include "passes/Chains/Fragments.h"

namespace pw::chains {

class Staging {
public:
  /// A thread's column and its diagonal, with their loads on the way.
  struct Loaded {
    Fragments column, diagonal;
  };

  /// `loop` has the ops that run for each tile.
  Staging(llvm::ArrayRef<mlir::Operation *> loop, TraitAnalysis &traits,
          int64_t columns, mlir::Operation *launch, Word thread,
          mlir::ImplicitLocOpBuilder &builder);

  /// For the tile that starts at row `top` and column `left`.
  Loaded load(const Fragments &block, Word top, Word left);
  void write(Loaded loaded, Word stage);
  /// Has `fragments` read the values from `stage`.
  void serve(Fragments &fragments, Word stage);

private:
  bool isWorthStaging(mlir::Value value);
  int64_t countElements(mlir::Value value) {
    return traits.fillsTile(value) ? chainThreads : columns;
  }

  ChainOp chain;
  TraitAnalysis &traits;
  int64_t columns;
  Word thread;
  mlir::ImplicitLocOpBuilder &builder;
  /// The array of each value, for two stages.
  llvm::MapVector<mlir::Value, mlir::Value> arrays;
};

} // namespace pw::chains

#endif // PW_PASSES_CHAINS_STAGING_H
