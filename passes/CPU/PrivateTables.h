// Lets several chunks scatter into one table, with no atomics. The first chunk
// uses the table itself, and each other a copy. A later kernel merges the
// copies in order, so no bit depends on which thread ran which chunk.

#ifndef PW_PASSES_CPU_PRIVATETABLES_H
#define PW_PASSES_CPU_PRIVATETABLES_H

#include "dialects/kernel/Analysis.h"

namespace pw::cpu {

/// Sends `scatters`, which share a buffer, to the chunk's own table. `local`
/// and `builder` write at the end of the parallel op's body. Returns the kernel
/// that merges.
kernel::FusedOp givePrivateTable(llvm::ArrayRef<kernel::ScatterOp> scatters,
                                 kernel::ParallelOp parallel,
                                 mlir::OpBuilder &builder, kernel::Sizes &local,
                                 kernel::Sizes &sizes);

} // namespace pw::cpu

#endif // PW_PASSES_CPU_PRIVATETABLES_H
