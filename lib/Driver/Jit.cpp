#include "lib/Driver/Jit.h"

#include "lib/Driver/Cache.h"
#include "pw/abi.h"
#include "llvm/ExecutionEngine/Orc/AbsoluteSymbols.h"
#include "llvm/ExecutionEngine/Orc/LLJIT.h"

using namespace llvm;

namespace pw {
namespace {

Expected<std::unique_ptr<orc::LLJIT>> link(StringRef object) {
  auto linker =
      orc::LLJITBuilder().setPlatformSetUp(orc::setUpInactivePlatform).create();
  if (!linker)
    return linker;
  orc::SymbolMap symbols;
  auto define = [&](StringRef name, auto *function) {
    symbols[(*linker)->mangleAndIntern(name)] =
        orc::ExecutorSymbolDef::fromPtr(function, JITSymbolFlags::Exported);
  };
  define("pwrt_parallel", pwrt_parallel);
  define("pwrt_matmul", pwrt_matmul);
  cantFail((*linker)->getMainJITDylib().define(
      orc::absoluteSymbols(std::move(symbols))));
  if (Error error =
          (*linker)->addObjectFile(MemoryBuffer::getMemBufferCopy(object)))
    return error;
  return linker;
}

Expected<runtime::EntryPoints> findEntryPoints(orc::LLJIT &linker) {
  Expected<orc::ExecutorAddr> prepare = linker.lookup("main.prepare");
  if (!prepare)
    return prepare.takeError();
  return runtime::EntryPoints{
      prepare->toPtr<int64_t(int64_t *)>(),
      cantFail(linker.lookup("main.run")).toPtr<void(int64_t *)>()};
}

} // namespace

Jit::Jit(const Program &program, CpuTarget target, JitOptions options)
    : program(program), target(std::move(target)), options(options) {}

Jit::~Jit() = default;

Expected<Jit::Code> Jit::compile(const Assumptions &assumptions, Forms forms) {
  auto start = std::chrono::steady_clock::now();
  if (Error error = target.checkRunsHere())
    return error;
  Compilation compilation(program, target, {options.fastMath, forms},
                          assumptions);
  std::optional<CacheEntry> cache;
  if (options.usesCache)
    cache.emplace(compilation.getFingerprint());
  std::optional<std::string> object = cache ? cache->read() : std::nullopt;
  if (!object) {
    if (Error error =
            compilation.generate(Compilation::Output::Object).moveInto(object))
      return error;
    if (cache)
      cache->write(*object);
  }
  Code code{nullptr, {}, compilation.getKernelCount()};
  if (Error error = link(*object).moveInto(code.linker))
    return error;
  if (Error error = findEntryPoints(*code.linker).moveInto(code.entry))
    return error;
  statistics.compileTime += std::chrono::steady_clock::now() - start;
  return code;
}

// The form for equal sizes serves nearly every call. The other is compiled only
// when that one refuses, and has the last word on whether the sizes clash.
Expected<std::vector<Tensor>> Jit::call(ArrayRef<Tensor> inputs) {
  const runtime::Signature &signature = program.getSignature();
  if (std::string mismatch = signature.check(inputs); !mismatch.empty())
    return createStringError(mismatch);
  Assumptions assumptions =
      options.specializes ? specialize(signature, inputs) : Assumptions();
  runtime::Outcome outcome;
  for (Forms forms : {Forms::Equal, Forms::Stretched}) {
    std::map<Assumptions, Code> &compiled =
        forms == Forms::Equal ? equalForms : stretchedForms;
    auto found = compiled.find(assumptions);
    if (found == compiled.end()) {
      Expected<Code> code = compile(assumptions, forms);
      if (!code && forms == Forms::Stretched)
        return code.takeError();
      if (!code) {
        consumeError(code.takeError());
        continue;
      }
      found = compiled.emplace(assumptions, std::move(*code)).first;
    }
    outcome =
        runtime::call(signature, found->second.entry, inputs, options.threads);
    statistics.kernels = found->second.kernels;
    if (outcome.status != runtime::Outcome::RefusedSizes)
      break;
  }
  if (outcome.status != runtime::Outcome::Done)
    return createStringError(outcome.message);
  statistics.scratchBytes = outcome.scratchBytes;
  return std::move(outcome.results);
}

} // namespace pw
