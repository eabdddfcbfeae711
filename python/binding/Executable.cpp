#include "python/binding/Executable.h"

#include "lib/Driver/Explain.h"
#include "llvm/ADT/ScopeExit.h"

#include <unistd.h>

using llvm::ArrayRef;
using llvm::StringRef;

namespace pw::python {
namespace {

struct Threads {
  int64_t count;
  const runtime::Team *team;
};

Threads chooseThreads(const Framework *framework) {
  static const int64_t cores = runtime::getDefaultThreads();
  int64_t chosen = getSettings().threads;
  if (!framework || framework->getThreads.is_none())
    return {chosen ? chosen : cores, nullptr};
  // The framework's own number may ignore a container's quota.
  auto usual = nb::cast<int64_t>(framework->getThreads());
  int64_t count = chosen ? chosen : std::min(usual, cores);
  return {count,
          framework->team.fork && count <= usual ? &framework->team : nullptr};
}

/// The GIL need not be held.
llvm::Expected<std::vector<Tensor>>
call(Callable &function, ArrayRef<View> inputs, const Place &place) {
  Call call(function, place);
  if (llvm::Error error = call.prepare(inputs))
    return error;
  const std::vector<TensorType> &types = function.getSignature().results;
  std::vector<Tensor> results(types.size());
  for (auto [number, type, result] : llvm::enumerate(types, results))
    if (llvm::Error error =
            allocateTensor({type.element, call.getResultShape(number)}, place)
                .moveInto(result))
      return error;
  if (llvm::Error error = call.run(getViews(results)))
    return error;
  return results;
}

} // namespace

const CpuTarget &getHost() {
  static const auto *host = new CpuTarget(check(CpuTarget::create("native")));
  return *host;
}

Settings &getSettings() {
  static Settings settings;
  return settings;
}

bool checkSignals(void *) {
  // Only the main thread runs handlers, and another that took the GIL while
  // Python shuts down would be ended on the spot.
  if (gettid() != getpid())
    return false;
  nb::gil_scoped_acquire acquired;
  return PyErr_CheckSignals() != 0;
}

Executable::Pointer Executable::parse(StringRef text, bool fastMath) {
  return std::make_shared<Executable>(
      inCompiler([source = llvm::MemoryBuffer::getMemBufferCopy(
                      text, "<traced>")]() mutable {
        return Program::parse(std::move(source), "main");
      }),
      fastMath);
}

Executable::Executable(Program program, bool fastMath)
    : program(std::make_unique<Program>(std::move(program))),
      fastMath(fastMath), jit(std::make_unique<Jit>(*this->program, getHost(),
                                                    JitOptions{fastMath})) {}

Executable::~Executable() {
  destroyInCompiler(
      std::make_shared<std::pair<decltype(program), decltype(jit)>>(
          std::move(program), std::move(jit)));
}

Executable::Pointer Executable::adopt(Program derived) const {
  return std::make_shared<Executable>(std::move(derived), fastMath);
}

Executable::Pointer Executable::withVjp(ArrayRef<int64_t> wrt) const {
  return adopt(inCompiler(
      [&of = *program, wrt = wrt.vec()] { return of.withVjp(wrt); }));
}

Executable::Pointer Executable::withResults(ArrayRef<int64_t> positions) const {
  return adopt(inCompiler([&of = *program, positions = positions.vec()] {
    return of.withResults(positions);
  }));
}

std::pair<Executable::Pointer, Executable::Pointer>
Executable::split(ArrayRef<int64_t> wrt) const {
  auto [forward, backward] =
      inCompiler([&of = *program, wrt = wrt.vec()] { return of.split(wrt); });
  return {adopt(std::move(forward)), adopt(std::move(backward))};
}

nb::tuple Executable::run(Operands &operands) {
  const Framework *framework = operands.getFramework();
  int device = operands.getDevice();
  Threads threads = chooseThreads(framework);
  Place place{threads.count};
  // Without the framework's stream, nothing else would order its later work.
  bool waits = false;
  if (device >= 0) {
    place.device = check(openDevice(getSettings().gpu, device));
    waits = !framework || !framework->exchange;
    if (!waits &&
        framework->exchange->getStream(kDLCUDA, device, &place.stream))
      throw nb::python_error();
    operands.moveScalars(place);
  }

  std::vector<Tensor> results =
      withoutGil([&]() -> llvm::Expected<std::vector<Tensor>> {
        const runtime::Team *before = runtime::borrowThreads(threads.team);
        llvm::scope_exit restore([&] { runtime::borrowThreads(before); });
        auto tensors = call(*jit, operands.getViews(), place);
        if (tensors && waits &&
            !runtime::cuda::Stream(*place.device, place.stream).wait())
          return takeRuntimeError();
        return tensors;
      });

  auto arrays = nb::steal<nb::tuple>(PyTuple_New(std::ssize(results)));
  for (auto [position, result] : llvm::enumerate(results))
    PyTuple_SET_ITEM(
        arrays.ptr(), position,
        toArray(std::move(result), device, framework).release().ptr());
  return arrays;
}

std::string Executable::show(StringRef what, const Operands &operands) const {
  std::optional<Emit> stage = parseEmit(what);
  if (!stage && what != "explain")
    throw nb::value_error(
        llvm::formatv("the stage must be one of {0}, but is '{1}'",
                      llvm::join(emitNames, ", "), what)
            .str()
            .c_str());
  check(program->getSignature().check(operands.getViews()));
  bool isGpu = operands.getDevice() >= 0 || stage >= Emit::NVVM;
  PipelineOptions options{fastMath, Forms::Equal,
                          isGpu ? Backend::Cuda : Backend::Cpu};
  Assumptions assumptions(program->getSignature(), operands.getViews(), true);
  return inCompiler([&of = *program, options, assumptions, stage] {
    Compilation compilation(of, getHost(), options, assumptions);
    return stage ? compilation.print(*stage) : explain(compilation);
  });
}

} // namespace pw::python
