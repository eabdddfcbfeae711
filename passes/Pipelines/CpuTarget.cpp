#include "passes/Pipelines/CpuTarget.h"

#include "dialects/kernel/Target.h"
#include "llvm/MC/MCSubtargetInfo.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Support/TargetSelect.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/SubtargetFeature.h"
#include "llvm/TargetParser/X86TargetParser.h"

#include <mutex>

using namespace llvm;

namespace pw {
namespace {

void initializeTargets() {
#ifdef PW_HOST_ONLY
  InitializeNativeTarget();
  InitializeNativeTargetAsmPrinter();
#else
  LLVMInitializeX86TargetInfo();
  LLVMInitializeX86Target();
  LLVMInitializeX86TargetMC();
  LLVMInitializeX86AsmPrinter();
  LLVMInitializeAArch64TargetInfo();
  LLVMInitializeAArch64Target();
  LLVMInitializeAArch64TargetMC();
  LLVMInitializeAArch64AsmPrinter();
#endif
}

bool isX86Name(StringRef name) {
  return X86::parseArchX86(name, true) != X86::CK_None;
}

std::string getHostFeatures() {
  std::vector<std::string> list;
  for (const auto &[name, isPresent] : sys::getHostCPUFeatures())
    list.push_back((isPresent ? "+" : "-") + name.str());
  llvm::sort(list);
  return join(list, ",");
}

} // namespace

Expected<CpuTarget> CpuTarget::create(StringRef name) {
  Triple triple(sys::getProcessTriple());
  if (name != "native")
    triple.setArch(isX86Name(name) ? Triple::x86_64 : Triple::aarch64);
  return create(name, triple);
}

Expected<CpuTarget> CpuTarget::create(StringRef name, const Triple &triple) {
  static std::once_flag once;
  std::call_once(once, initializeTargets);
  bool isHost = name == "native";
  bool isOfX86 =
      isHost ? Triple(sys::getProcessTriple()).isX86() : isX86Name(name);
  if (isOfX86 != triple.isX86())
    return createStringError("'" + name + "' is no processor of " +
                             triple.getArchName());
  std::string error;
  const Target *target = TargetRegistry::lookupTarget(triple, error);
  if (!target)
    return createStringError(error);
  if (!isHost && !std::unique_ptr<MCSubtargetInfo>(
                      target->createMCSubtargetInfo(triple, "", ""))
                      ->isCPUStringValid(name))
    return createStringError("unknown processor '" + name +
                             "'; expected native, or a name such as x86-64, "
                             "haswell, znver4 or neoverse-n1");
  TargetOptions options;
  options.AllowFPOpFusion = FPOpFusion::Strict;
  return CpuTarget(target->createTargetMachine(
      triple, isHost ? sys::getHostCPUName() : name,
      isHost ? getHostFeatures() : "", options, Reloc::PIC_, CodeModel::Small));
}

bool CpuTarget::has(StringRef features) const {
  return machine->getMCSubtargetInfo()->checkFeatures(features);
}

int64_t CpuTarget::getVectorBits() const {
  if (hasAvx512())
    return 512;
  return isX86() && has("+avx2") ? 256 : 128;
}

/// The sizes of caches are the same for all processors. They decide how sums
/// are cut, which should not change from one machine to the next.
kernel::Target CpuTarget::describe() const {
  kernel::Target target{machine->getTargetCPU().str()};
  target.vectorBits = getVectorBits();
  target.vectorRegisters = isX86() && !hasAvx512() ? 16 : 32;
  target.threadBytes = target.vectorRegisters * target.vectorBits / 8;
  // Intel's processors from Alder Lake on. Microcode slows the earlier ones
  // down, and only AMD's have SSE4a.
  target.fastGather = isX86() && has("+avxvnni,-sse4a");
  return target;
}

int64_t CpuTarget::getLevel() const {
  if (!isX86() || !has("+sse4.2,+popcnt"))
    return 1;
  if (!has("+avx2,+fma,+f16c,+bmi2"))
    return 2;
  return hasAvx512() ? 4 : 3;
}

Error CpuTarget::checkRunsHere() const {
  auto refuse = [&](StringRef lacking) {
    return createStringError("this machine cannot run code for " +
                             machine->getTargetCPU() + ": it lacks " + lacking);
  };
  if (machine->getTargetTriple().getArch() !=
      Triple(sys::getProcessTriple()).getArch())
    return refuse(machine->getTargetTriple().getArchName());
  // Only the extensions that kernels use matter.
  for (const auto &[feature, isPresent] : sys::getHostCPUFeatures()) {
    bool isUsed =
        any_of(ArrayRef<StringRef>{"avx", "sse", "ssse", "fma", "f16c", "bmi",
                                   "xop", "gfni", "sve"},
               [&, name = feature](StringRef prefix) {
                 return name.starts_with(prefix);
               });
    if (isUsed && !isPresent && has(("+" + feature).str()))
      return refuse(feature);
  }
  return Error::success();
}

} // namespace pw
