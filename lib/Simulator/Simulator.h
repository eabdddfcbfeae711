// Runs a GPU's kernels on the CPU, behind CUDA's driver interface, and fails
// where a real device would misbehave.

#ifndef PW_LIB_SIMULATOR_SIMULATOR_H
#define PW_LIB_SIMULATOR_SIMULATOR_H

#include "lib/Runtime/Cuda.h"
#include "lib/Simulator/Streams.h"
#include "llvm/IR/Module.h"
#include "llvm/Support/Error.h"
#include "llvm/Target/TargetMachine.h"

namespace pw::simulator {

/// Unless told to, it keeps no memory from call to call, so that each buffer
/// has its exact bounds and starts unwritten.
runtime::cuda::Platform &getPlatform();

/// How often the driver was asked for each of the things that cost a call most.
struct Counts {
  int64_t launches = 0, graphLaunches = 0, allocations = 0, lookups = 0,
          fills = 0;
};
/// Since the last time.
Counts takeCounts();

/// Captures what `work` puts on the stream as a CUDA graph.
Graph capture(Handle stream, llvm::function_ref<void()> work);
/// Queues a graph's work so many times, and then frees its memory.
void replay(const Graph &graph, Handle stream, int times);

/// CUDA copies the code that it loads. The simulator takes a share in its
/// `owner` instead.
void setOwner(const void *image, const std::shared_ptr<void> &owner);

/// Turns NVVM IR into code for `host`. The global `image` is what the simulator
/// loads in place of PTX.
llvm::Error instrument(llvm::Module &module, llvm::TargetMachine &host,
                       llvm::StringRef image);

/// The functions that such code calls.
llvm::ArrayRef<std::pair<llvm::StringRef, void *>> getHooks();

} // namespace pw::simulator

#endif // PW_LIB_SIMULATOR_SIMULATOR_H
