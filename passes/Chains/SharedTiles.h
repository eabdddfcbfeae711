// The operands of a chain's products in shared memory, and the copies that
// bring them there.
//
// A row of a panel has eight chunks of 16 bytes. Chunk c of row r lies at place
// c ^ (r % 8), so that eight rows of one chunk are in different banks. This is
// the 128-byte swizzle that wgmma reads, and ldmatrix has no conflicts with it.

#ifndef PW_PASSES_CHAINS_SHAREDTILES_H
#define PW_PASSES_CHAINS_SHAREDTILES_H

#include "passes/Chains/Fragments.h"

namespace pw::chains {

class SharedTiles {
public:
  /// Declares the array on `launch`.
  SharedTiles(const Tiling &tiling, mlir::Operation *launch, Word thread,
              Fragments &fragments, mlir::ImplicitLocOpBuilder &builder);

  /// Starts to copy the kept tiles, or the streamed ones of a stage. They get
  /// the rows or columns from `first` on, and zeros from the side's end on.
  void copyKept(Word first, const Side &rows) {
    copy(true, Word(builder, int64_t{0}), first, rows);
  }
  void copyStreamed(Word stage, Word first, const Side &columns) {
    copy(false, getStart(stage), first, columns);
  }
  /// Waits until all threads' copies can be read.
  void await();
  /// No copy may be on its way when the thread ends.
  void finish();

  /// The offset of a stage in the array.
  Word getStart(Word stage) const {
    return stage * tiling.stageBytes + tiling.keptBytes;
  }
  /// The offset of a chunk in a panel.
  static Word locate(Word row, Word chunk) {
    return row * panelRowBytes + (chunk ^ (row % panelChunks)) * chunkBytes;
  }
  mlir::Value getPointer(Word offset) const;

private:
  /// Where a tile's rows come from.
  struct Source {
    const Tile &tile;
    mlir::Value start, stride;
  };

  void copy(bool isKept, Word start, Word first, const Side &side);
  void copyChunks(const Source &source, Word start, Word first,
                  const Side &side);
  void copyElements(const Source &source, Word start, Word first,
                    const Side &side);
  mlir::Value getElement(const Source &source, Word row, Word element) const;
  int64_t countRows(const Tile &tile) const {
    return tile.isKept ? keptRows : tiling.columns;
  }

  const Tiling &tiling;
  mlir::ImplicitLocOpBuilder &builder;
  Word thread;
  mlir::Value array;
  llvm::SmallVector<Source> sources;
  /// Whether all rows of the streamed tiles, and of the kept ones, start on a
  /// chunk.
  std::array<mlir::Value, 2> isAligned;
};

} // namespace pw::chains

#endif // PW_PASSES_CHAINS_SHAREDTILES_H
