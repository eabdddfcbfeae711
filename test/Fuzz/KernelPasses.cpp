#include "test/Fuzz/KernelPasses.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassRegistry.h"
#include "passes/Pipelines/Pipelines.h"

using namespace mlir;
using llvm::Expected;

namespace pw::fuzz {
namespace {

constexpr StringRef cpuPasses[] = {"pw-simplify-scalars",
                                   "pw-expand-math",
                                   "pw-cpu-unroll-short-axes",
                                   "pw-simplify-axes",
                                   "pw-cpu-schedule",
                                   "pw-cpu-tile",
                                   "pw-cpu-jam-rows",
                                   "pw-cpu-stage-rows",
                                   "pw-cpu-vectorize",
                                   "pw-plan-scratch",
                                   "pw-outline",
                                   "pw-cpu-merge-functions",
                                   "pw-cpu-split-functions",
                                   "pw-cpu-lower-guards",
                                   "pw-cpu-lower-vectors",
                                   "pw-to-llvm"};
constexpr StringRef gpuPasses[] = {
    "pw-expand-math",        "pw-gpu-split-products",
    "pw-simplify-axes",      "pw-gpu-split-kernels",
    "pw-gpu-map-to-threads", "pw-plan-scratch",
    "pw-gpu-outline",        "pw-outline",
    "pw-gpu-to-nvvm",        "pw-to-llvm"};

MLIRContext &getContext() {
  static MLIRContext *context = [] {
    DialectRegistry registry;
    registerDialects(registry);
    registerPasses();
    return new MLIRContext(registry, MLIRContext::Threading::DISABLED);
  }();
  return *context;
}

Expected<int> runInOrder(ModuleOp original, ArrayRef<StringRef> names) {
  OwningOpRef<ModuleOp> module = original.clone();
  std::string message;
  ScopedDiagnosticHandler handler(&getContext(), [&](Diagnostic &diagnostic) {
    message = diagnostic.str();
  });
  int done = 0;
  for (StringRef name : names) {
    PassManager manager(&getContext(), ModuleOp::getOperationName(),
                        PassManager::Nesting::Implicit);
    manager.enableVerifier(false);
    const PassInfo *pass = PassInfo::lookup(name);
    if (!pass || failed(pass->addToPipeline(
                     manager, "", [](const Twine &) { return failure(); })))
      return llvm::createStringError("there is no pass " + name);
    if (failed(manager.run(*module))) {
      if (message.empty())
        return llvm::createStringError(name + " failed without a word");
      break;
    }
    if (failed(verify(*module)))
      return llvm::createStringError(name + " left invalid IR: " + message);
    ++done;
  }
  return done;
}

} // namespace

Expected<int> runKernelPasses(StringRef text, unsigned detour) {
  OwningOpRef<ModuleOp> module;
  {
    ScopedDiagnosticHandler quiet(&getContext(), [](Diagnostic &) {});
    module = parseSourceString<ModuleOp>(text, &getContext());
  }
  if (!module)
    return 0;
  auto all =
      llvm::to_vector(llvm::concat<const StringRef>(cpuPasses, gpuPasses));
  int total = 0;
  for (ArrayRef<StringRef> usual : {ArrayRef(cpuPasses), ArrayRef(gpuPasses)}) {
    SmallVector<StringRef> names(usual);
    if (detour)
      names.insert(names.begin() + detour / all.size() % names.size(),
                   all[detour % all.size()]);
    Expected<int> done = runInOrder(*module, names);
    if (!done)
      return llvm::createStringError(toString(done.takeError()) +
                                     "\nin: " + llvm::join(names, " "));
    total += *done;
  }
  return total;
}

} // namespace pw::fuzz
