// Completes a module's target description.

#include "passes/Pipelines/Passes.h"

#include "dialects/pw/Ops.h"
#include "passes/Pipelines/CpuTarget.h"

using namespace mlir;
using pw::kernel::Target;

namespace pw {

#define GEN_PASS_DEF_DESCRIBETARGETPASS
#include "passes/Pipelines/Passes.h.inc"

namespace {

FailureOr<Target> findMachine(StringRef name, ModuleOp module) {
  if (std::optional<Target> gpu = Target::findGpu(name))
    return *gpu;
  llvm::Expected<CpuTarget> cpu = CpuTarget::create(name);
  if (cpu)
    return cpu->describe();
  return emitError(module.getLoc())
         << toString(cpu.takeError()) << "; the GPUs are "
         << llvm::join(Target::getGpuNames(), ", ");
}

struct DescribeTarget : impl::DescribeTargetPassBase<DescribeTarget> {
  using Base::Base;

  void runOnOperation() override {
    ModuleOp module = getOperation();
    FailureOr<Target> machine =
        given ? FailureOr<Target>(*given) : findMachine(machineName, module);
    if (failed(machine))
      return signalPassFailure();
    if (std::optional<StringRef> name = Target::getStatedName(module);
        name && *name != machine->name) {
      FailureOr<Target> stated = findMachine(*name, module);
      if (failed(stated))
        return signalPassFailure();
      if (stated->loopLevel != machine->loopLevel) {
        emitError(module.getLoc())
            << "the module describes the target " << *name
            << ", but is being compiled for " << machine->name
            << "; one is a CPU, and the other a GPU";
        return signalPassFailure();
      }
      machine = stated;
    }
    machine->readFacts(module);
    machine->writeTo(module);
  }

  std::optional<Target> given;
};

} // namespace

std::unique_ptr<Pass> createDescribeTargetPass(Target machine) {
  auto pass =
      std::make_unique<DescribeTarget>(DescribeTargetPassOptions{machine.name});
  pass->given = std::move(machine);
  return pass;
}

} // namespace pw
