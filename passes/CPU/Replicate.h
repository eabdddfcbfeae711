// What the passes that unroll a kernel share.

#ifndef PW_PASSES_CPU_REPLICATE_H
#define PW_PASSES_CPU_REPLICATE_H

#include "dialects/kernel/Analysis.h"

namespace pw::cpu {

/// Makes the body compute `count` neighbouring points along `axis`, op by op. A
/// reduction over that axis combines the copies first.
void replicate(kernel::FusedOp fused, int64_t axis, int64_t count,
               kernel::Sizes &sizes);

} // namespace pw::cpu

#endif // PW_PASSES_CPU_REPLICATE_H
