// What the simulated driver and the simulated cuBLAS share.

#ifndef PW_LIB_SIMULATOR_STATE_H
#define PW_LIB_SIMULATOR_STATE_H

#include "lib/Simulator/Memory.h"
#include "lib/Simulator/Simulator.h"
#include "llvm/ADT/STLFunctionalExtras.h"

#include <mutex>
#include <set>

namespace pw::simulator {

struct State {
  std::mutex mutex;
  Memory memory;
  Clock clock;
  Streams streams;
  /// By image: what owns its code, and a share in that while it is loaded.
  std::map<const void *, std::weak_ptr<void>> owners;
  std::map<const void *, std::shared_ptr<void>> modules;
  /// The dynamic shared memory that kernels were allowed.
  std::map<const Kernel *, int64_t> sharedLimits;
  std::set<void *> pinned;
  Counts counts;
};

/// Runs `work` alone, if a context is current. Returns a status of CUDA's.
int onDevice(llvm::function_ref<int(State &)> work);

/// Gives `status`, and makes `fault` its text.
int refuse(std::string fault, int status = 1);
/// Checks a launch, and makes its work. Returns a status of CUDA's.
int describeLaunch(const runtime::cuda::KernelNode &node, Work &work);

void addGraphs(runtime::cuda::Driver &driver);
bool provideBlas(runtime::cuda::Driver &driver);

} // namespace pw::simulator

#endif // PW_LIB_SIMULATOR_STATE_H
