// Replaces a phase of a chain with a loop over its blocks.

#ifndef PW_PASSES_BLOCKS_BLOCKLOOP_H
#define PW_PASSES_BLOCKS_BLOCKLOOP_H

#include "passes/Blocks/Chain.h"

namespace pw::blocks {

struct Blocking {
  /// `steps` blocks of `length`, and then the `rest` of the axis, which may be
  /// 0.
  Size length, steps, rest;
  /// Whether the blocks run in turn, and add to one total. Otherwise each has
  /// its own, and any thread may take it.
  bool isOrdered = false;
  /// Whether the rest is so large that it may be cut in its turn.
  bool cutsRest = false;
};

/// The old ops stay, with no uses, and the new ones may be out of order.
kernel::LoopOp writeBlocks(const Phase &phase, const Axis &axis,
                           const Blocking &blocking, Sizes &sizes);

} // namespace pw::blocks

#endif // PW_PASSES_BLOCKS_BLOCKLOOP_H
