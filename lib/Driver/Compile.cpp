#include "lib/Driver/Compile.h"

#include "dialects/kernel/Ops.h"
#include "dialects/pw/Ops.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/Config/llvm-config.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/IR/Module.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/Process.h"

using namespace mlir;
using llvm::Error;
using llvm::Expected;

namespace pw {
namespace {

/// The kernels are scheduled already, so a clean-up is all that they need.
void optimize(llvm::Module &module, llvm::TargetMachine &machine) {
  llvm::LoopAnalysisManager loops;
  llvm::FunctionAnalysisManager functions;
  llvm::CGSCCAnalysisManager calls;
  llvm::ModuleAnalysisManager modules;
  llvm::PassBuilder builder(&machine);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(calls);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, calls, modules);
  llvm::ModulePassManager passes;
  llvm::cantFail(builder.parsePassPipeline(
      passes, "function(lower-expect,early-cse,simplifycfg,instsimplify)"));
  passes.run(module, modules);
}

void setAttributes(llvm::Module &module, const CpuTarget &target) {
  module.setTargetTriple(target.getMachine().getTargetTriple());
  module.setDataLayout(target.getMachine().createDataLayout());
  for (llvm::Function &function : module) {
    if (function.isDeclaration())
      continue;
    function.setDoesNotThrow();
    // Some processors' tuning would otherwise split each vector in two.
    function.addFnAttr("prefer-vector-width",
                       std::to_string(target.getVectorBits()));
    if (!function.getName().contains(".kernel"))
      function.addFnAttr(llvm::Attribute::OptimizeForSize);
  }
}

} // namespace

Assumptions specialize(const runtime::Signature &signature,
                       ArrayRef<Tensor> inputs) {
  constexpr int64_t maxShortAxis = 16, minCount = 1024;
  Assumptions assumptions;
  for (auto [declared, input] : llvm::zip(signature.arguments, inputs)) {
    const std::vector<int64_t> &shape = input.type.shape;
    std::vector<int64_t> &sizes = assumptions.emplace_back(declared.shape);
    for (size_t axis = 0; axis < shape.size(); ++axis) {
      bool isShortLast = axis + 1 == shape.size() &&
                         shape[axis] <= maxShortAxis &&
                         input.type.getCount() >= minCount;
      if (shape[axis] <= 1 || isShortLast)
        sizes[axis] = shape[axis];
    }
  }
  return assumptions;
}

Compilation::Compilation(const Program &program, const CpuTarget &target,
                         PipelineOptions options,
                         const Assumptions &assumptions)
    : program(program), target(target), options(options),
      module(program.cloneModule()) {
  func::FuncOp entry = Program::getEntry(*module);
  for (auto [argument, sizes] : llvm::enumerate(assumptions))
    if (sizes != program.getSignature().arguments[argument].shape)
      entry.setArgAttr(argument, sizesAttrName,
                       DenseI64ArrayAttr::get(entry.getContext(), sizes));
}

Error Compilation::lowerTo(Stage stage) {
  for (; nextStage <= static_cast<uint8_t>(stage); ++nextStage) {
    // The entry's own name could be one that LLVM or the runtime reserves.
    if (static_cast<Stage>(nextStage) == Stage::Linalg)
      Program::getEntry(*module).setName("main");
    PassManager manager(module->getContext());
    // Verifying after every pass is for tests: users would only wait longer.
    manager.enableVerifier(llvm::sys::Process::GetEnv("PW_VERIFY").has_value());
    addStage(manager, static_cast<Stage>(nextStage), target, options);
    if (Error error = program.diagnose([&] { return manager.run(*module); }))
      return error;
    if (static_cast<Stage>(nextStage) == Stage::Vector)
      kernels = llvm::range_size(
          Program::getEntry(*module).getOps<kernel::ParallelOp>());
  }
  return Error::success();
}

std::string Compilation::getFingerprint() const {
  llvm::TargetMachine &machine = target.getMachine();
  std::string text =
      llvm::formatv("{0} {1} {2} {3} {4} {5} {6}\n", getBuildId(),
                    LLVM_VERSION_STRING, machine.getTargetTriple().str(),
                    machine.getTargetCPU(), machine.getTargetFeatureString(),
                    options.fastMath, static_cast<int>(options.forms));
  llvm::raw_string_ostream stream(text);
  // With locations, since run-time messages name them.
  module.get().print(stream,
                     OpPrintingFlags().enableDebugInfo().printGenericOpForm());
  return text;
}

Expected<std::string> Compilation::generate(Output output) {
  if (Error error = lowerTo(Stage::LLVM))
    return error;
  registerBuiltinDialectTranslation(*module->getContext());
  registerLLVMDialectTranslation(*module->getContext());
  llvm::LLVMContext context;
  context.setDiscardValueNames(true);
  std::unique_ptr<llvm::Module> translated;
  if (Error error = program.diagnose([&] {
        translated = translateModuleToLLVMIR(*module, context, "pw");
        return success(translated != nullptr);
      }))
    return error;
  setAttributes(*translated, target);
  optimize(*translated, target.getMachine());

  SmallString<0> bytes;
  llvm::raw_svector_ostream stream(bytes);
  if (output == Output::LLVMIR) {
    stream << *translated;
  } else {
    llvm::legacy::PassManager passes;
    target.getMachine().addPassesToEmitFile(
        passes, stream, nullptr,
        output == Output::Object ? llvm::CodeGenFileType::ObjectFile
                                 : llvm::CodeGenFileType::AssemblyFile);
    passes.run(*translated);
  }
  return std::string(bytes);
}

} // namespace pw
