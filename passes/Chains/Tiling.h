// Chooses the tile of a kernel.chain, and places its operands in shared memory.
//
// A block of four warps keeps 64 rows, 16 in each warp. The operands that vary
// along the rows are *kept* in shared memory. Those that vary along the columns
// are *streamed* through two stages, one being filled while the other is used.
// An operand's tile is made of *panels* of 64 halves for each row or column.

#ifndef PW_PASSES_CHAINS_TILING_H
#define PW_PASSES_CHAINS_TILING_H

#include "passes/Chains/Traits.h"

namespace pw::chains {

constexpr int64_t chainThreads = 128, keptRows = 64;
constexpr int64_t halfBytes = 2, panelWidth = 64,
                  panelRowBytes = halfBytes * panelWidth;
/// A *chunk* is what one instruction copies.
constexpr int64_t chunkBytes = 16, chunkHalves = chunkBytes / halfBytes,
                  panelChunks = panelRowBytes / chunkBytes;
/// The terms of one matrix instruction.
constexpr int64_t stepTerms = 16;
/// The most values that Staging.h keeps in shared memory, and the bytes of
/// each.
constexpr size_t maxStagedValues = 6;
constexpr int64_t maxStagedBytes = 1 << 10;
/// Positions along a side of unknown length stay below this, and so fit 32
/// bits.
constexpr int64_t maxSide = int64_t{1} << 29;

/// DiagonalSums.h has a line of f32 for each two rows that one thread has.
constexpr int64_t diagonalLines = keptRows / 2,
                  diagonalLineLength = panelWidth + 9;

/// Of a kernel.tile_diagonals, for each block of rows.
inline int64_t countDiagonals(int64_t columns) {
  return (llvm::divideCeilSigned(columns, keptRows) + 1) * keptRows;
}
inline int64_t countPanels(int64_t width) {
  return llvm::divideCeilSigned(width, panelWidth);
}
inline int64_t countSteps(int64_t width) {
  return llvm::divideCeilSigned(width, stepTerms);
}

struct Tile {
  mlir::Value fiber;
  int64_t width;
  bool isKept;
  /// In bytes, from the start of the kept tiles or of a stage.
  int64_t offset = 0;
};

struct Tiling {
  /// For the part of the chain that gives `roots`. Nothing if its totals do not
  /// fit the registers, or its tiles the shared memory.
  static std::optional<Tiling> choose(ChainOp chain, mlir::ValueRange roots);

  /// The tiles of an operand's parts.
  llvm::SmallVector<Tile, 3> getTiles(mlir::ValueRange fibers,
                                      uint64_t width) const;
  /// The elements of a product's result that a thread has.
  int64_t countTotals(kernel::TileProductOp product) const;

  llvm::SmallVector<kernel::TileDotOp> dots;
  llvm::SmallVector<kernel::TileProductOp> products;
  llvm::SmallVector<kernel::TileReduceOp> reductions;
  llvm::SmallVector<kernel::TileDiagonalsOp> diagonals;
  llvm::SmallVector<Tile> tiles;
  /// Whether the four warps multiply together, by wgmma, or each by mma.sync.
  bool usesWarpGroup = false;
  /// Whether an f32 product may have too many tiles to add them up in f32.
  bool hasManyTiles = false;
  int64_t columns = 0, keptBytes = 0, stageBytes = 0;

private:
  void placeTiles();
  int64_t estimateRegisters() const;
};

} // namespace pw::chains

#endif // PW_PASSES_CHAINS_TILING_H
