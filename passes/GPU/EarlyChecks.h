// An index that follows from the arguments alone can be checked before all
// other work. The host then has its answer while that work runs.

#ifndef PW_PASSES_GPU_EARLYCHECKS_H
#define PW_PASSES_GPU_EARLYCHECKS_H

#include "dialects/kernel/Ops.h"
#include "dialects/kernel/Sizes.h"

namespace pw::gpu {

/// Whether all of the guards can be copied, and their indices are so few that
/// to read them twice costs less than a wait at the call's end.
bool areWorthCheckingEarly(llvm::ArrayRef<kernel::GuardOp> guards,
                           kernel::Sizes &sizes);

/// Writes a kernel with only the guard and what it needs, and gives its guard.
kernel::GuardOp copyToOwnKernel(kernel::GuardOp guard,
                                mlir::OpBuilder &builder);

} // namespace pw::gpu

#endif // PW_PASSES_GPU_EARLYCHECKS_H
