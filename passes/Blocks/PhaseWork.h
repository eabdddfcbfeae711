// Estimates what a phase would do on a GPU, before fusion has made its kernels.
//
// A scan of 100 steps, each a softmax of [8, 512], counts as 300 kernels: one
// for each step, and one more for each of a step's two reductions.

#ifndef PW_PASSES_BLOCKS_PHASEWORK_H
#define PW_PASSES_BLOCKS_PHASEWORK_H

#include "passes/Blocks/Chain.h"

namespace pw::blocks {

/// Nothing if the work of a step depends on a `?` size other than `length`,
/// which is that of the axis to cut, or if a loop is cut already.
std::optional<LoopWork> estimateWork(const Phase &phase, Size length,
                                     Sizes &sizes);

} // namespace pw::blocks

#endif // PW_PASSES_BLOCKS_PHASEWORK_H
