#include "lib/Driver/Jit.h"

#include "lib/Driver/Cache.h"
#include "lib/Driver/Profile.h"
#include "lib/Runtime/Interrupt.h"
#include "lib/Simulator/Simulator.h"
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
  define("pwrt_ordered", pwrt_ordered);
  define("pwrt_begin_turn", pwrt_begin_turn);
  define("pwrt_end_turn", pwrt_end_turn);
  define("pwrt_bad_index", pwrt_bad_index);
  define("pwrt_interrupted", pwrt_interrupted);
  define("pwrt_poll", pwrt_poll);
  define(markSymbol, markTime);
  define("pwrt_matmul", pwrt_matmul);
  define("pwrt_launch", pwrt_launch);
  define("pwrt_fetch", pwrt_fetch);
  define("pwrt_start_fetch", pwrt_start_fetch);
  define("pwrt_counters", pwrt_counters);
  define("pwrt_is_captured", pwrt_is_captured);
  define("pwrt_launch_matmul", pwrt_launch_matmul);
  for (auto [name, hook] : simulator::getHooks())
    define(name, hook);
  cantFail((*linker)->getMainJITDylib().define(
      orc::absoluteSymbols(std::move(symbols))));
  if (Error error =
          (*linker)->addObjectFile(MemoryBuffer::getMemBufferCopy(object)))
    return error;
  return linker;
}

} // namespace

Expected<Code> load(Compilation &compilation, bool usesCache) {
  std::optional<CacheEntry> cache;
  if (usesCache)
    cache.emplace(compilation.getFingerprint());
  std::optional<std::string> object = cache ? cache->read() : std::nullopt;
  if (!object) {
    if (Error error = compilation.generate(Output::Object).moveInto(object))
      return error;
    if (cache)
      cache->write(*object);
  }
  std::unique_ptr<orc::LLJIT> linker;
  if (Error error = link(*object).moveInto(linker))
    return error;
  Expected<orc::ExecutorAddr> prepare = linker->lookup("main.prepare");
  if (!prepare)
    return prepare.takeError();
  Code code{nullptr,
            {1, prepare->toPtr<int64_t(int64_t *)>(),
             cantFail(linker->lookup("main.run")).toPtr<void(int64_t *)>(),
             nullptr},
            nullptr,
            compilation.getKernelCount()};
  if (compilation.getBackend() != Backend::Cpu) {
    code.entry.image = cantFail(linker->lookup("main.image")).toPtr<void *>();
    code.kernels = std::make_unique<runtime::cuda::Module>(code.entry.image);
  }
  code.owner = std::move(linker);
  if (compilation.getBackend() == Backend::CudaSim)
    simulator::setOwner(code.entry.image, code.owner);
  return code;
}

Jit::Jit(const Program &program, CpuTarget target, JitOptions options)
    : Callable(program.getSignature()), program(program),
      target(std::move(target)), options(options) {}

Jit::~Jit() {
  for (const Variant *variant = variants; variant;)
    delete std::exchange(variant, variant->next);
}

Jit::Milliseconds Jit::getCompileTime() const {
  CompilerLock::Guard guard(program.getLock());
  return compileTime;
}

const Jit::Variant *Jit::find(const Key &key) const {
  const Variant *variant = variants.load(std::memory_order_acquire);
  while (variant && variant->key != key)
    variant = variant->next;
  return variant;
}

Expected<const Jit::Variant *> Jit::compile(const Key &key) {
  if (const Variant *meanwhile = find(key))
    return meanwhile;
  auto start = std::chrono::steady_clock::now();
  if (Error error = target.checkRunsHere())
    return error;
  Compilation compilation(
      program, target,
      {options.fastMath, key.forms, key.backend, options.device},
      key.assumptions, "main", key.gpu);
  Expected<Code> code = load(compilation, options.usesCache);
  // Only the stage that solves the sizes may fail in one form alone.
  bool mayStretch = key.forms == Forms::Equal && !runtime::isInterrupted() &&
                    compilation.hasReached(Stage::Pw) &&
                    !compilation.hasReached(Stage::Linalg);
  if (!code && !mayStretch)
    return code.takeError();
  variants = new Variant{key, expectedToOptional(std::move(code)), variants};
  compileTime += std::chrono::steady_clock::now() - start;
  return variants.load();
}

Expected<Callable *> Jit::getIndexTest() {
  if (knowsIndexTest.load(std::memory_order_acquire))
    return indexTest.get();
  return runInCompiler(program.getLock(), [this]() -> Expected<Callable *> {
    if (knowsIndexTest)
      return indexTest.get();
    if (Error error = program.deriveIndexTest().moveInto(indexTestProgram))
      return error;
    if (indexTestProgram)
      indexTest = std::make_unique<Jit>(*indexTestProgram, target, options);
    knowsIndexTest = true;
    return indexTest.get();
  });
}

// The form for equal sizes serves nearly every call. The other is compiled only
// when that one refuses, and has the last word on whether the sizes clash.
Expected<const Code *> Jit::getCode(ArrayRef<View> inputs, const Place &place,
                                    int attempt) {
  Key key{getBackend(place), place.device ? place.device->capacity : Capacity(),
          attempt ? Forms::Stretched : Forms::Equal,
          Assumptions(getSignature(), inputs, options.specializes,
                      getBackend(place))};
  const Variant *variant = find(key);
  if (!variant)
    if (Error error = runInCompiler(program.getLock(), [this, key] {
                        return compile(key);
                      }).moveInto(variant))
      return error;
  return variant->code ? &*variant->code : nullptr;
}

} // namespace pw
