#include "lib/Driver/Gpus.h"

#include "dialects/kernel/Target.h"
#include "lib/Runtime/Cuda.h"
#include "passes/Pipelines/Pipelines.h"

#include <cmath>

using namespace llvm;

namespace pw {
namespace {

StringRef findNearestGpu(const runtime::cuda::Capacity &present) {
  auto differ = [](int64_t known, int found) {
    return std::abs(std::log(static_cast<double>(known) / std::max(found, 1)));
  };
  return std::ranges::min(
      kernel::Target::getGpuNames(), {}, [&](StringRef name) {
        kernel::Target gpu =
            kernel::Target::findGpu(name).value_or(kernel::Target());
        return differ(gpu.processors, present.multiprocessors) +
               differ(gpu.blockBytes, present.sharedBytes) +
               differ(gpu.deviceBytes, present.cacheBytes);
      });
}

} // namespace

StringRef getDefaultGpu(Backend backend) {
  if (backend != Backend::Cuda)
    return defaultGpu;
  static const StringRef present = []() -> StringRef {
    runtime::cuda::Capacity capacity{};
    if (!runtime::cuda::Platform::getSystem().readCapacity(0, capacity))
      return defaultGpu;
    return findNearestGpu(capacity);
  }();
  return present;
}

} // namespace pw
