// Which GPU to compile for.

#ifndef PW_LIB_DRIVER_GPUS_H
#define PW_LIB_DRIVER_GPUS_H

#include "lib/Runtime/Capacity.h"
#include "mlir/IR/BuiltinOps.h"
#include "passes/Pipelines/Backend.h"

namespace pw {

using runtime::cuda::Capacity;

/// This machine's first GPU. For the simulator, or if there is none, it is
/// `defaultGpu`.
Capacity getDefaultGpu(Backend backend);

/// The same, with only the instructions and the shared memory that every
/// supported GPU has.
Capacity getPortableGpu(Backend backend);

/// The known GPU that is most like this one. It gives the costs.
llvm::StringRef findNearestGpu(const Capacity &gpu);

/// Adds the GPU's facts to those that the module states, unless the module
/// names a machine of its own.
void stateCapacity(mlir::ModuleOp module, const Capacity &gpu);

} // namespace pw

#endif // PW_LIB_DRIVER_GPUS_H
