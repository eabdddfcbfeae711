#include "lib/Driver/Compile.h"

#include "dialects/kernel/Target.h"
#include "lib/IO/Status.h"
#include "lib/Runtime/Interrupt.h"
#include "mlir/Pass/PassInstrumentation.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/Support/Process.h"

#include <deque>

using namespace mlir;
using llvm::Error;
using llvm::Expected;

namespace pw {
namespace {

/// Null unless MLIR's flags are obeyed.
TimingScope *toolTiming = nullptr;

/// Each has an identity of its own. MLIR tells a timer's passes by their
/// addresses, which later passes take over.
TimingScope startTimer(const Twine &name) {
  static std::deque<char> identities;
  return toolTiming ? toolTiming->nest(&identities.emplace_back(),
                                       [&] { return name.str(); })
                    : TimingScope();
}

struct StopWhenInterrupted : PassInstrumentation {
  void runBeforePass(Pass *pass, Operation *) override {
    if (runtime::isInterrupted())
      signalPassFailure(pass);
  }
};

/// As it can be pasted between the braces of `module attributes {}`.
std::string formatTarget(ModuleOp module) {
  auto facts = module->getAttrOfType<DictionaryAttr>(kernel::targetAttrName);
  std::string text;
  llvm::raw_string_ostream stream(text);
  stream << kernel::targetAttrName << " = {\n  name = " << facts.get("name");
  for (NamedAttribute fact : facts)
    if (auto number = dyn_cast<IntegerAttr>(fact.getValue()))
      stream << ",\n  " << fact.getName().getValue() << " = "
             << number.getInt();
  stream << "\n}\n";
  return text;
}

} // namespace

Compilation::Compilation(const Program &program, const CpuTarget &target,
                         PipelineOptions options,
                         const Assumptions &assumptions, std::string symbol,
                         std::optional<Capacity> gpu)
    : program(program), target(target), options(options),
      symbol(std::move(symbol)), module(program.cloneModule()) {
  assumptions.applyTo(Program::getEntry(*module), program.getSignature());
  if (options.backend == Backend::Cpu || !options.device.empty())
    return;
  this->gpu = gpu ? *gpu : getDefaultGpu(options.backend);
  this->options.device = findNearestGpu(*this->gpu);
}

void Compilation::obeyMlirFlags(TimingScope &timing) { toolTiming = &timing; }

Error Compilation::lowerTo(Stage stage) {
  for (; nextStage <= static_cast<uint8_t>(stage); ++nextStage) {
    if (static_cast<Stage>(nextStage) == Stage::Linalg) {
      Program::getEntry(*module).setName(symbol);
      if (gpu)
        stateCapacity(*module, *gpu);
    }
    TimingScope timing = startTimer("the stage " + emitNames[nextStage]);
    PassManager manager(module->getContext());
    // Verifying after every pass is for tests: users would only wait longer.
    manager.enableVerifier(llvm::sys::Process::GetEnv("PW_VERIFY").has_value());
    manager.addInstrumentation(std::make_unique<StopWhenInterrupted>());
    if (toolTiming) {
      if (failed(applyPassManagerCLOptions(manager)))
        return makeError("the --mlir flags do not fit together");
      manager.enableTiming(timing);
    }
    addStage(manager, static_cast<Stage>(nextStage), target, options);
    if (Error error = program.diagnose([&] { return manager.run(*module); }))
      return error;
    if (static_cast<Stage>(nextStage) == Stage::Vector)
      kernels =
          static_cast<int64_t>(findKernels(Program::getEntry(*module)).size());
  }
  return Error::success();
}

std::string Compilation::getFingerprint() const {
  llvm::TargetMachine &machine = target.getMachine();
  std::string text =
      llvm::formatv("{0} {1} {2} {3} {4} {5} {6} {7} {8}\n", getBuildId(),
                    LLVM_VERSION_STRING, machine.getTargetTriple().str(),
                    machine.getTargetCPU(), machine.getTargetFeatureString(),
                    options.fastMath, static_cast<int>(options.forms),
                    static_cast<int>(options.backend), options.device);
  llvm::raw_string_ostream stream(text);
  if (gpu)
    stream << llvm::formatv("{0} {1} {2} {3}\n", gpu->capability,
                            gpu->multiprocessors, gpu->sharedBytes,
                            gpu->cacheBytes);
  // With locations, since run-time messages name them.
  module.get().print(stream,
                     OpPrintingFlags().enableDebugInfo().printGenericOpForm());
  return text;
}

Expected<std::string> Compilation::generate(Output output) {
  if (Error error = lowerTo(Stage::LLVM))
    return error;
  if (runtime::isInterrupted())
    return makeInterruptedError();
  TimingScope timing = startTimer("LLVM's code generator");
  std::string code;
  if (Error error = program.diagnose([&]() -> LogicalResult {
        if (Error failure = generateCode(*module, target, options.backend,
                                         symbol + ".image", output)
                                .moveInto(code))
          return emitError(module->getLoc(), toString(std::move(failure)));
        return success();
      }))
    return error;
  return code;
}

Expected<std::string> Compilation::print(Emit what) {
  for (auto [emit, output] :
       {std::pair(Emit::LLVM, Output::LLVMIR),
        std::pair(Emit::Assembly, Output::Assembly),
        std::pair(Emit::NVVM, Output::NVVM), std::pair(Emit::Ptx, Output::Ptx)})
    if (what == emit)
      return generate(output);
  if (Error error = lowerTo(what == Emit::Target ? Stage::Linalg
                                                 : static_cast<Stage>(what)))
    return error;
  if (what == Emit::Target)
    return formatTarget(*module);
  std::string text;
  llvm::raw_string_ostream(text) << *module << "\n";
  return text;
}

SmallVector<Operation *> findKernels(Operation *around) {
  SmallVector<Operation *> kernels;
  around->walk<WalkOrder::PreOrder>([&](Operation *op) {
    if (op == around || !op->hasAttr(kernel::notesAttrName))
      return WalkResult::advance();
    kernels.push_back(op);
    return WalkResult::skip();
  });
  return kernels;
}

std::optional<Emit> parseEmit(StringRef name) {
  const auto *found = llvm::find(emitNames, name);
  if (found == emitNames.end())
    return std::nullopt;
  return static_cast<Emit>(found - emitNames.begin());
}

} // namespace pw
