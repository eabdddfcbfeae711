#include "dialects/kernel/Target.h"

using namespace mlir;

namespace pw::kernel {
namespace {

constexpr StringLiteral nameKey = "name";

struct Fact {
  StringLiteral spelling;
  int64_t Target::*field;
  int64_t onGpu, least, most;
};

constexpr std::array facts{
#define PW_FACT(field, spelling, cpu, gpu, least, most)                        \
  Fact{spelling, &Target::field, gpu, least, most},
#include "dialects/kernel/TargetFacts.def"
};

/// From NVIDIA's data sheets. The costs of all are those measured on the H100.
struct Gpu {
  StringLiteral name;
  int64_t capability, multiprocessors, sharedKiB, cacheMiB;
  int64_t clockMhz, bandwidth, f32Lanes, f64Lanes, tensorLanes, residentThreads;
};

constexpr std::array gpus{
    Gpu{"a10", 86, 72, 99, 6, 1695, 600, 128, 2, 512, 1536},
    Gpu{"a100", 80, 108, 163, 40, 1410, 2039, 64, 32, 1024, 2048},
    Gpu{"b200", 100, 148, 227, 126, 1965, 8000, 128, 64, 4096, 2048},
    Gpu{"h100", 90, 132, 227, 50, 1980, 3350, 128, 64, 2048, 2048},
    Gpu{"h200", 90, 132, 227, 50, 1980, 4800, 128, 64, 2048, 2048},
    Gpu{"l4", 89, 58, 99, 48, 2040, 300, 128, 2, 512, 1536},
    Gpu{"l40s", 89, 142, 99, 96, 2520, 864, 128, 2, 512, 1536},
    Gpu{"rtx3090", 86, 82, 99, 6, 1695, 936, 128, 2, 256, 1536},
    Gpu{"rtx4090", 89, 128, 99, 72, 2520, 1008, 128, 2, 256, 1536},
    Gpu{"rtx5090", 120, 170, 99, 96, 2407, 1792, 128, 2, 256, 1536}};

std::optional<int64_t> getI64(Attribute value) {
  auto number = dyn_cast_or_null<IntegerAttr>(value);
  if (!number || !number.getType().isSignlessInteger(64))
    return std::nullopt;
  return number.getInt();
}

LogicalResult verifyEntry(Operation *module, NamedAttribute entry) {
  if (entry.getName() == nameKey) {
    if (isa<StringAttr>(entry.getValue()))
      return success();
    return module->emitError("the name of a target must be a string");
  }
  const auto *fact = std::ranges::find(
      facts, entry.getName().getValue(),
      [](const Fact &fact) -> StringRef { return fact.spelling; });
  if (fact == facts.end())
    return module->emitError()
           << "a target has no fact " << entry.getName() << "; it has "
           << llvm::join(llvm::map_range(facts, std::mem_fn(&Fact::spelling)),
                         ", ");
  std::optional<int64_t> value = getI64(entry.getValue());
  if (!value || *value < fact->least || *value > fact->most)
    return module->emitError() << fact->spelling << " must be an i64 from "
                               << fact->least << " to " << fact->most;
  if ((fact->field == &Target::vectorBits ||
       fact->field == &Target::lineBytes) &&
      !llvm::isPowerOf2_64(*value))
    return module->emitError() << fact->spelling << " must be a power of two";
  return success();
}

} // namespace

std::optional<Target> Target::findGpu(StringRef name) {
  const auto *gpu =
      llvm::find_if(gpus, [&](const Gpu &gpu) { return gpu.name == name; });
  if (gpu == gpus.end())
    return std::nullopt;
  Target target{name.str(), Level::thread, Level::device};
  for (const Fact &fact : facts)
    target.*fact.field = fact.onGpu;
  target.computeCapability = gpu->capability;
  target.processors = gpu->multiprocessors;
  target.blockBytes = gpu->sharedKiB << 10;
  target.deviceBytes = gpu->cacheMiB << 20;
  target.clockMhz = gpu->clockMhz;
  target.bandwidth = gpu->bandwidth;
  target.f32Lanes = gpu->f32Lanes;
  target.f64Lanes = gpu->f64Lanes;
  target.tensorLanes = gpu->tensorLanes;
  target.residentThreads = gpu->residentThreads;
  return target;
}

SmallVector<StringRef> Target::getGpuNames() {
  return llvm::map_to_vector(
      gpus, [](const Gpu &gpu) -> StringRef { return gpu.name; });
}

std::optional<StringRef> Target::getStatedName(ModuleOp module) {
  auto stated = module->getAttrOfType<DictionaryAttr>(targetAttrName);
  auto name = stated ? stated.getAs<StringAttr>(nameKey) : nullptr;
  return name ? std::optional(name.getValue()) : std::nullopt;
}

Target Target::of(Operation *op) {
  auto module =
      isa<ModuleOp>(op) ? cast<ModuleOp>(op) : op->getParentOfType<ModuleOp>();
  Target target;
  if (!module)
    return target;
  if (std::optional<StringRef> name = getStatedName(module))
    target = findGpu(*name).value_or(Target{name->str()});
  target.readFacts(module);
  return target;
}

LogicalResult Target::verify(Operation *module, NamedAttribute attribute) {
  if (attribute.getName() == cacheBytesAttrName) {
    if (getI64(attribute.getValue()).value_or(0) > 0)
      return success();
    return module->emitError()
           << cacheBytesAttrName << " must be a positive i64";
  }
  auto stated = dyn_cast<DictionaryAttr>(attribute.getValue());
  if (!stated)
    return module->emitError()
           << targetAttrName
           << " must be a dictionary, such as {name = \"h100\"}";
  return success(llvm::all_of(stated, [&](NamedAttribute entry) {
    return succeeded(verifyEntry(module, entry));
  }));
}

void Target::readFacts(ModuleOp module) {
  if (std::optional<int64_t> bytes =
          getI64(module->getAttr(cacheBytesAttrName)))
    (runtimeLevel == Level::device ? deviceBytes : blockBytes) =
        std::min(*bytes, int64_t{1} << 40);
  if (auto stated = module->getAttrOfType<DictionaryAttr>(targetAttrName))
    for (const Fact &fact : facts)
      this->*fact.field =
          getI64(stated.get(fact.spelling)).value_or(this->*fact.field);
}

void Target::writeTo(ModuleOp module) const {
  Builder builder(module);
  NamedAttrList entries;
  entries.append(nameKey, builder.getStringAttr(name));
  for (const Fact &fact : facts)
    entries.append(fact.spelling, builder.getI64IntegerAttr(this->*fact.field));
  module->setAttr(targetAttrName, entries.getDictionary(module.getContext()));
  module->removeAttr(cacheBytesAttrName);
}

int64_t Target::getBytes(Level level) const {
  return std::array{deviceBytes, blockBytes,
                    threadBytes}[static_cast<size_t>(level)];
}

} // namespace pw::kernel
