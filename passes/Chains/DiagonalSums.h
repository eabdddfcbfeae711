// Carries out kernel.tile_diagonals. Each thread adds up the terms of its two
// rows that share a diagonal, and leaves those sums in shared memory. Diagonal
// number d then belongs to thread d % 128, which adds up its terms in order,
// and stores the sum once the tiles have moved past it.

#ifndef PW_PASSES_CHAINS_DIAGONALSUMS_H
#define PW_PASSES_CHAINS_DIAGONALSUMS_H

#include "passes/Chains/Fragments.h"

namespace pw::chains {

class DiagonalSums {
public:
  /// Stores the values that are set, and a 0 for each sum, since tiles may be
  /// skipped. `top` is the block's first row.
  DiagonalSums(const Tiling &tiling, mlir::Operation *launch, Word thread,
               Word top, Fragments &block, mlir::ImplicitLocOpBuilder &builder);

  void writeTerms(Fragments &tile);
  /// Takes the terms of the tile from column `left` on. It waits for the block.
  void addTile(Word left);
  /// `left` is the first column after the last tile.
  void finish(Word left);

  /// The sums so far of the thread's present diagonal.
  llvm::SmallVector<mlir::Value> sums;

private:
  /// Counted from the lower left corner of the tile from column `left` on.
  Word getOwnDiagonal(Word left) const {
    return (thread + chainThreads - left % chainThreads) % chainThreads;
  }
  void store(kernel::TileDiagonalsOp op, mlir::Value value, Word diagonal);

  const Tiling &tiling;
  Word thread, top;
  Fragments &block;
  mlir::ImplicitLocOpBuilder &builder;
  mlir::Value zero;
  /// The array of each sum.
  llvm::SmallVector<std::pair<kernel::TileDiagonalsOp, mlir::Value>> arrays;
};

} // namespace pw::chains

#endif // PW_PASSES_CHAINS_DIAGONALSUMS_H
