// Chooses who runs the lanes of a recurrence on a GPU: a thread for each, a
// block for a few, or the host with a launch for each step of all of them.

#ifndef PW_PASSES_BLOCKS_LANES_H
#define PW_PASSES_BLOCKS_LANES_H

#include "passes/Blocks/Chain.h"

namespace pw::blocks {

struct LaneCut {
  Level level;
  /// The lanes of each thread or block.
  int64_t lanes;
  /// In cycles.
  double time;
};

/// Nothing if the host is quickest, or the only one that can.
std::optional<LaneCut> cutLanes(const Phase &phase, const Axis &axis,
                                const kernel::Target &target, Sizes &sizes);

/// Writes each product in the loop that is left with one row, column or term as
/// a reduction, since fusion takes only products of matrices.
void sumVectorProducts(kernel::LoopOp loop, Sizes &sizes);

} // namespace pw::blocks

#endif // PW_PASSES_BLOCKS_LANES_H
