#include "lib/Driver/Gpus.h"

#include "dialects/kernel/Target.h"
#include "lib/Runtime/Cuda.h"
#include "passes/Pipelines/Pipelines.h"

#include <cmath>

using namespace mlir;
using pw::kernel::Target;

namespace pw {

static Capacity getKnownGpu(StringRef name) {
  Target gpu = Target::findGpu(name).value_or(Target());
  return {static_cast<int>(gpu.computeCapability),
          static_cast<int>(gpu.processors), static_cast<int>(gpu.blockBytes),
          static_cast<int>(gpu.deviceBytes)};
}

Capacity getDefaultGpu(Backend backend) {
  if (backend != Backend::Cuda)
    return getKnownGpu(defaultGpu);
  static const Capacity present = [] {
    Capacity gpu;
    return runtime::cuda::Platform::getSystem().readCapacity(0, gpu) &&
                   gpu.capability >= runtime::cuda::leastCapability
               ? gpu
               : getKnownGpu(defaultGpu);
  }();
  return present;
}

Capacity getPortableGpu(Backend backend) {
  Capacity gpu = getDefaultGpu(backend);
  gpu.capability = runtime::cuda::leastCapability;
  for (StringRef name : Target::getGpuNames())
    gpu.sharedBytes = std::min(gpu.sharedBytes, getKnownGpu(name).sharedBytes);
  return gpu;
}

StringRef findNearestGpu(const Capacity &gpu) {
  auto differ = [](int known, int found) {
    return std::abs(std::log(static_cast<double>(known) / std::max(found, 1)));
  };
  return std::ranges::min(Target::getGpuNames(), {}, [&](StringRef name) {
    Capacity known = getKnownGpu(name);
    return differ(known.multiprocessors, gpu.multiprocessors) +
           differ(known.sharedBytes, gpu.sharedBytes) +
           differ(known.cacheBytes, gpu.cacheBytes);
  });
}

void stateCapacity(ModuleOp module, const Capacity &gpu) {
  if (Target::getStatedName(module))
    return;
  NamedAttrList facts(
      module->getAttrOfType<DictionaryAttr>(kernel::targetAttrName));
  auto state = [&](StringRef fact, int value) {
    if (!facts.get(fact))
      facts.set(fact, Builder(module).getI64IntegerAttr(std::max(value, 1)));
  };
  state("compute_capability", gpu.capability);
  state("processors", gpu.multiprocessors);
  state("block_bytes", gpu.sharedBytes);
  if (!module->hasAttr(kernel::cacheBytesAttrName))
    state("device_bytes", gpu.cacheBytes);
  module->setAttr(kernel::targetAttrName,
                  facts.getDictionary(module.getContext()));
}

} // namespace pw
