// Chooses the level that runs the blocks of a phase, and how long they are.

#ifndef PW_PASSES_BLOCKS_BLOCKSIZES_H
#define PW_PASSES_BLOCKS_BLOCKSIZES_H

#include "passes/Blocks/BlockLoop.h"
#include "passes/Target/CostModel.h"

namespace pw::blocks {

/// With fewer blocks, even a few cores would finish at very different times.
constexpr int64_t minBlocks = 8;

/// One way to cut a phase of a chain.
struct Choice {
  Chain chain;
  Phase phase;
  Blocking blocking;
  /// Whether the blocks may need cutting again.
  bool isCoarse = false;
  /// Whether each is a run of blocks that share one total.
  bool makesRuns = false;
  /// Whether a block's tiles are still too large for their level.
  bool overflows = false;
  /// In bytes that go through memory.
  double cost = 0;
  /// Who runs a block.
  Level level = Level::device;
};

/// The public methods fill in a choice, and return whether its cut pays.
class BlockSizer {
public:
  explicit BlockSizer(const CostModel &costs);

  /// For a recurrence.
  bool sizeState(Choice &choice, Sizes &sizes) const;
  /// For a chain of products. `hasThreads` says whether the loops around it
  /// keep the threads busy. `runLength` is that of the run around it, or null.
  bool sizeTile(Choice &choice, bool hasThreads, Size runLength,
                Sizes &sizes) const;

  const CostModel &costs;
  /// Products need the runtime, so their tiles live at its level.
  Level chainLevel;
  double cacheBytes, tileBytes, stateBytes;

private:
  bool sizeRuns(Choice &choice, int64_t length, Sizes &sizes) const;
};

} // namespace pw::blocks

#endif // PW_PASSES_BLOCKS_BLOCKSIZES_H
