// Runs a GPU's kernels on the CPU, behind CUDA's driver interface, and fails
// where a real device would misbehave.

#ifndef PW_LIB_SIMULATOR_SIMULATOR_H
#define PW_LIB_SIMULATOR_SIMULATOR_H

#include "lib/Runtime/Cuda.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/Error.h"
#include "llvm/Target/TargetMachine.h"

namespace pw::simulator {

runtime::cuda::Platform &getPlatform();

/// Captures what `work` puts on the stream as a CUDA graph, and queues that so
/// many times.
void captureAndReplay(runtime::cuda::Handle stream, int times,
                      llvm::function_ref<void()> work);

/// Turns NVVM IR into code for `host`. The global `image` is what the simulator
/// loads in place of PTX.
llvm::Error instrument(llvm::Module &module, llvm::TargetMachine &host,
                       llvm::StringRef image);

/// The functions that such code calls.
llvm::ArrayRef<std::pair<llvm::StringRef, void *>> getHooks();

} // namespace pw::simulator

#endif // PW_LIB_SIMULATOR_SIMULATOR_H
