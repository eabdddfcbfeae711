#include "lib/Driver/CodeGen.h"

#include "dialects/kernel/Target.h"
#include "lib/Driver/Ptx.h"
#include "lib/Simulator/Simulator.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Target/LLVMIR/Dialect/Builtin/BuiltinToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/GPU/GPUToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/LLVMIR/LLVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Dialect/NVVM/NVVMToLLVMIRTranslation.h"
#include "mlir/Target/LLVMIR/Export.h"
#include "llvm/Bitcode/BitcodeWriter.h"
#include "llvm/IR/InstIterator.h"
#include "llvm/IR/LegacyPassManager.h"
#include "llvm/Linker/Linker.h"
#include "llvm/MC/TargetRegistry.h"
#include "llvm/Passes/PassBuilder.h"
#include "llvm/Support/TargetSelect.h"

using namespace llvm;

namespace pw {
namespace {

// The kernels are scheduled already, so a clean-up is all that they need.
constexpr StringLiteral hostPasses =
    "function(lower-expect,early-cse,simplifycfg,instsimplify)";
// Takes a loop's state into registers. In other kernels, a slot on the stack is
// there to take vectors apart.
constexpr StringLiteral loopPasses =
    "sroa,early-cse,simplifycfg,loop-mssa(loop-rotate,licm),instsimplify";
constexpr StringLiteral devicePasses =
    "function(early-cse,infer-address-spaces,instcombine<no-verify-fixpoint>,"
    "simplifycfg,loop-mssa(licm),early-cse)";
// A thread that runs a loop has its small buffers on the stack. Unrolled, its
// kernels have constant positions in them.
constexpr StringLiteral deviceLoopPasses =
    "loop(loop-rotate),loop-unroll<O3;no-partial;no-runtime;no-peeling>,"
    "instsimplify,simplifycfg,sroa,early-cse,instcombine<no-verify-fixpoint>,"
    "simplifycfg";
constexpr StringLiteral coroutinePasses =
    "coro-early,cgscc(coro-split),coro-cleanup,globaldce";

constexpr unsigned maxScheduledInstructions = 1200;

std::string emit(Module &module, TargetMachine &machine, Output output) {
  SmallString<0> bytes;
  raw_svector_ostream stream(bytes);
  if (output == Output::LLVMIR || output == Output::NVVM) {
    stream << module;
  } else if (output == Output::Bitcode) {
    WriteBitcodeToFile(module, stream);
  } else {
    legacy::PassManager passes;
    machine.addPassesToEmitFile(passes, stream, nullptr,
                                output == Output::Object
                                    ? CodeGenFileType::ObjectFile
                                    : CodeGenFileType::AssemblyFile);
    passes.run(module);
  }
  return std::string(bytes);
}

void setTarget(Module &module, TargetMachine &machine) {
  module.setTargetTriple(machine.getTargetTriple());
  module.setDataLayout(machine.createDataLayout());
}

Expected<std::unique_ptr<Module>>
translate(mlir::Operation *op, LLVMContext &context, TargetMachine &machine) {
  // Translation takes each access's alignment from it.
  op->setAttr(mlir::LLVM::LLVMDialect::getDataLayoutAttrName(),
              mlir::StringAttr::get(
                  op->getContext(),
                  machine.createDataLayout().getStringRepresentation()));
  std::unique_ptr<Module> module =
      mlir::translateModuleToLLVMIR(op, context, "pw");
  if (!module)
    return createStringError("the program cannot be translated to LLVM IR");
  setTarget(*module, machine);
  for (Function &function : *module)
    if (!function.isDeclaration())
      function.setDoesNotThrow();
  return module;
}

/// Not on first use: no thread may search LLVM's list of targets while it
/// grows.
[[gnu::constructor]] void listDeviceTarget() {
  LLVMInitializeNVPTXTargetInfo();
}

/// A machine caches and changes settings as it works, so no two compiles can
/// share one.
std::unique_ptr<TargetMachine> copyMachine(const TargetMachine &machine,
                                           CodeGenOptLevel level) {
  return std::unique_ptr<TargetMachine>(machine.getTarget().createTargetMachine(
      machine.getTargetTriple(), machine.getTargetCPU(),
      machine.getTargetFeatureString(), machine.Options,
      machine.getRelocationModel(), machine.getCodeModel(), level));
}

void tuneForHost(Module &module, const CpuTarget &target) {
  for (Function &function : module) {
    if (function.isDeclaration())
      continue;
    // Some processors' tuning would otherwise split each vector in two.
    function.addFnAttr("prefer-vector-width",
                       std::to_string(target.getVectorBits()));
    // AMD's tuning schedules once more after registers are allocated, which
    // takes quadratic time and gains a long program nothing.
    if (target.isX86() && function.getName().contains(".part"))
      function.addFnAttr("tune-cpu", "generic");
    if (function.getName().contains(".kernel"))
      continue;
    // An entry point is one straight line, which takes quadratic time to
    // schedule.
    if (function.getInstructionCount() > maxScheduledInstructions) {
      function.addFnAttr(Attribute::OptimizeNone);
      function.addFnAttr(Attribute::NoInline);
    } else {
      function.addFnAttr(Attribute::OptimizeForSize);
    }
  }
}

Error addSimulatedKernels(Module &host, std::unique_ptr<Module> kernels,
                          TargetMachine &machine, StringRef image) {
  if (Error error = simulator::instrument(*kernels, machine, image))
    return error;
  runPasses(*kernels, machine, coroutinePasses);
  Linker::linkModules(host, std::move(kernels));
  return Error::success();
}

} // namespace

void runPasses(Module &module, TargetMachine &machine, StringRef pipeline) {
  LoopAnalysisManager loops;
  FunctionAnalysisManager functions;
  CGSCCAnalysisManager calls;
  ModuleAnalysisManager modules;
  PassBuilder builder(&machine);
  builder.registerModuleAnalyses(modules);
  builder.registerCGSCCAnalyses(calls);
  builder.registerFunctionAnalyses(functions);
  builder.registerLoopAnalyses(loops);
  builder.crossRegisterProxies(loops, functions, calls, modules);
  ModulePassManager passes;
  cantFail(builder.parsePassPipeline(passes, pipeline));
  passes.run(module, modules);

  bool isDevice = machine.getTargetTriple().isNVPTX();
  FunctionPassManager forLoops;
  cantFail(builder.parsePassPipeline(forLoops,
                                     isDevice ? deviceLoopPasses : loopPasses));
  for (Function &function : module)
    if (isDevice ? any_of(instructions(function), IsaPred<AllocaInst>)
                 : function.getName().contains(".loop"))
      forLoops.run(function, functions);
}

Expected<std::string> generateCode(mlir::ModuleOp module,
                                   const CpuTarget &target, Backend backend,
                                   StringRef image, Output output) {
  mlir::registerBuiltinDialectTranslation(*module.getContext());
  mlir::registerLLVMDialectTranslation(*module.getContext());
  LLVMContext context;
  context.setDiscardValueNames(true);

  std::unique_ptr<TargetMachine> device;
  std::unique_ptr<Module> kernels, host;
  if (backend != Backend::Cpu) {
    mlir::registerGPUDialectTranslation(*module.getContext());
    mlir::registerNVVMDialectTranslation(*module.getContext());
    mlir::OwningOpRef op(*module.getOps<mlir::gpu::GPUModuleOp>().begin());
    (*op)->remove();
    device = createDeviceMachine(leastArchitecture);
    if (Error error = translate(*op, context, *device).moveInto(kernels))
      return error;
    markPureAssembly(*kernels);
    runPasses(*kernels, *device, devicePasses);
    device = createDeviceMachine(chooseArchitecture(
        *kernels, kernel::Target::of(module).computeCapability));
    if (backend == Backend::Cuda || output == Output::Ptx)
      packSharedArrays(*kernels);
    if (output >= Output::NVVM)
      return emit(*kernels, *device, output);
  }

  // The simulator's checks take far longer than a kernel's arithmetic, so there
  // compile time counts most.
  std::unique_ptr<TargetMachine> machine =
      copyMachine(target.getMachine(), backend == Backend::CudaSim
                                           ? CodeGenOptLevel::None
                                           : target.getMachine().getOptLevel());
  if (Error error = translate(module, context, *machine).moveInto(host))
    return error;
  tuneForHost(*host, target);
  runPasses(*host, *machine, hostPasses);
  if (backend == Backend::Cuda) {
    Constant *ptx = ConstantDataArray::getString(
        context, emit(*kernels, *device, Output::Ptx));
    host->insertGlobalVariable(new GlobalVariable(
        ptx->getType(), true, GlobalValue::ExternalLinkage, ptx, image));
  } else if (backend == Backend::CudaSim) {
    if (Error error =
            addSimulatedKernels(*host, std::move(kernels), *machine, image))
      return error;
  }
  // A library exports only the functions of its header.
  for (GlobalValue &value : host->global_values())
    if (value.hasExternalLinkage() && !value.isDeclaration())
      value.setVisibility(GlobalValue::HiddenVisibility);
  return emit(*host, *machine, output);
}

std::string writeObject(Module &module, const CpuTarget &target) {
  setTarget(module, target.getMachine());
  return emit(module, target.getMachine(), Output::Object);
}

} // namespace pw
