// What PTX needs beyond the kernels' IR: an architecture, and one array for
// dynamic shared memory.

#ifndef PW_LIB_DRIVER_PTX_H
#define PW_LIB_DRIVER_PTX_H

#include "llvm/IR/Module.h"
#include "llvm/Target/TargetMachine.h"

namespace pw {

/// The driver compiles PTX for it to any later device.
constexpr llvm::StringLiteral leastArchitecture = "sm_80";

std::unique_ptr<llvm::TargetMachine>
createDeviceMachine(llvm::StringRef architecture);

/// LLVM takes any assembly to write memory. This tells it of the statements
/// that only compute in one thread, so that it can merge and drop them.
void markPureAssembly(llvm::Module &kernels);

/// The oldest one that serves the kernels well, so that they run on as many
/// GPUs as they can. `capability` is that of the target description.
llvm::StringRef chooseArchitecture(const llvm::Module &kernels,
                                   int64_t capability);

/// Places the arrays of each kernel that outlining marked in dynamic shared
/// memory. Until then they are apart, so LLVM knows that they do not overlap,
/// and the simulator knows their bounds.
void packSharedArrays(llvm::Module &kernels);

} // namespace pw

#endif // PW_LIB_DRIVER_PTX_H
