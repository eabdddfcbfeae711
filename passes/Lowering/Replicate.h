// What the passes that unroll a kernel share.

#ifndef PW_PASSES_LOWERING_REPLICATE_H
#define PW_PASSES_LOWERING_REPLICATE_H

#include "dialects/kernel/Analysis.h"

namespace pw::kernel {

/// Makes the body compute `count` neighbouring points along `axis`, op by op. A
/// reduction over that axis combines the copies first.
void replicate(FusedOp fused, int64_t axis, int64_t count, Sizes &sizes);

/// Makes the body compute all of the last axis, whose length must be known. The
/// kernel then has one axis fewer.
void unrollLastAxis(FusedOp fused, Sizes &sizes);

} // namespace pw::kernel

#endif // PW_PASSES_LOWERING_REPLICATE_H
