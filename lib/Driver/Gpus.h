// Which of the known GPUs to compile for.

#ifndef PW_LIB_DRIVER_GPUS_H
#define PW_LIB_DRIVER_GPUS_H

#include "passes/Pipelines/Backend.h"
#include "llvm/ADT/StringRef.h"

namespace pw {

/// The known GPU that is most like this machine's first one. For the simulator,
/// or if there is none, it is `defaultGpu`.
llvm::StringRef getDefaultGpu(Backend backend);

} // namespace pw

#endif // PW_LIB_DRIVER_GPUS_H
