#include "test/Fuzz/KernelPasses.h"

#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"
#include "mlir/Pass/PassRegistry.h"
#include "passes/Pipelines/Pipelines.h"
#include "llvm/ADT/StringExtras.h"

using namespace mlir;
using llvm::Expected;

namespace pw::fuzz {
namespace {

/// The names of the pipeline's own passes after fusion, so that none is missed.
SmallVector<std::string> listPasses(Backend backend) {
  OpPassManager manager(ModuleOp::getOperationName());
  CpuTarget target = cantFail(CpuTarget::create("native"));
  for (Stage stage : {Stage::Kernel, Stage::Vector, Stage::LLVM})
    addStage(manager, stage, target, {.backend = backend});
  std::string text;
  llvm::raw_string_ostream stream(text);
  manager.printAsTextualPipeline(stream);
  SmallVector<StringRef> words;
  llvm::SplitString(StringRef(text).split("pw-fuse").second, words, "(){}, ");
  llvm::erase_if(words,
                 [](StringRef word) { return !word.starts_with("pw-"); });
  return {words.begin(), words.end()};
}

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
  static const SmallVector<std::string> cpu = listPasses(Backend::Cpu),
                                        gpu = listPasses(Backend::Cuda);
  SmallVector<StringRef> all(cpu.begin(), cpu.end());
  all.append(gpu.begin(), gpu.end());
  int total = 0;
  for (const SmallVector<std::string> *usual : {&cpu, &gpu}) {
    SmallVector<StringRef> names(usual->begin(), usual->end());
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
