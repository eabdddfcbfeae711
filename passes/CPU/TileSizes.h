// How large a chunk is. The rules run at compile time for known sizes and at
// run time for others, so both get the same chunks.

#ifndef PW_PASSES_CPU_TILESIZES_H
#define PW_PASSES_CPU_TILESIZES_H

#include "dialects/kernel/Analysis.h"

namespace pw::cpu {

/// The most terms that one f32 accumulator takes, before a wider one takes
/// over.
constexpr int64_t maxSumDepth = 128;
/// The same for sums of such sums. Both together stay under an error of 1e-5.
constexpr int64_t maxMergeDepth = 32;
/// A loop body that costs more than this is cut into several loops.
constexpr int64_t maxLoopCost = 1600;

/// Reducing a short row is a chain of latency, so this many run side by side.
constexpr int64_t shortRowsAtOnce = 4;
bool hasShortRows(kernel::FusedOp fused);

/// Whether the reduction adds vectors into memory: it keeps the last axis.
bool isColumnReduction(kernel::ReduceOp reduce, unsigned rank);

/// The extent of a chunk along each axis. Those of `row` are whole.
kernel::Shape chooseTile(kernel::FusedOp fused, kernel::Axes row,
                         kernel::Sizes &sizes);

} // namespace pw::cpu

#endif // PW_PASSES_CPU_TILESIZES_H
