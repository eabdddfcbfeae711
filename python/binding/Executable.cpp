#include "python/binding/Executable.h"

#include "lib/Driver/Explain.h"
#include "llvm/ADT/ScopeExit.h"

using llvm::ArrayRef;
using llvm::StringRef;

namespace pw::python {
namespace {

int64_t chooseThreads(const Framework *framework) {
  static const int64_t cores = runtime::getDefaultThreads();
  int64_t usual = framework && !framework->getThreads.is_none()
                      ? nb::cast<int64_t>(framework->getThreads())
                      : cores;
  int64_t threads = getSettings().threads ? getSettings().threads : usual;
  return std::min(threads, runtime::maxThreads);
}

/// The GIL need not be held.
std::vector<Tensor> call(Callable &function, ArrayRef<View> inputs,
                         const Place &place) {
  Call call(function, place);
  check(call.prepare(inputs));
  std::vector<Tensor> results;
  results.reserve(function.getSignature().results.size());
  for (const TensorType &type : function.getSignature().results)
    results.push_back(check(allocateTensor(
        {type.element, call.getResultShape(results.size())}, place)));
  check(call.run(getViews(results)));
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

Executable::Pointer Executable::parse(StringRef text, bool fastMath) {
  return std::make_shared<Executable>(
      check(inCompiler([&] {
        return Program::parse(
            llvm::MemoryBuffer::getMemBufferCopy(text, "<traced>"), "main");
      })),
      fastMath);
}

Executable::Executable(Program program, bool fastMath)
    : program(std::move(program)), fastMath(fastMath),
      jit(std::in_place, *this->program, getHost(), JitOptions{fastMath}) {}

// Another thread may be compiling a program of the same context. It does not
// need the GIL to finish.
Executable::~Executable() {
  std::unique_lock lock = lockCompiler();
  jit.reset();
  program.reset();
}

Executable::Pointer Executable::adopt(Program derived) const {
  return std::make_shared<Executable>(std::move(derived), fastMath);
}

Executable::Pointer Executable::withVjp(ArrayRef<int64_t> wrt) const {
  return adopt(check(inCompiler([&] { return program->withVjp(wrt); })));
}

Executable::Pointer Executable::withResults(ArrayRef<int64_t> positions) const {
  return adopt(
      check(inCompiler([&] { return program->withResults(positions); })));
}

std::pair<Executable::Pointer, Executable::Pointer>
Executable::split(ArrayRef<int64_t> wrt) const {
  auto [forward, backward] =
      check(inCompiler([&] { return program->split(wrt); }));
  return {adopt(std::move(forward)), adopt(std::move(backward))};
}

nb::tuple Executable::run(Operands &operands) {
  const Framework *framework = operands.getFramework();
  int device = operands.getDevice();
  Place place{chooseThreads(framework)};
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

  std::vector<Tensor> results;
  {
    nb::gil_scoped_release released;
    const runtime::Team *before = runtime::borrowThreads(
        framework && framework->team.fork ? &framework->team : nullptr);
    llvm::scope_exit restore([&] { runtime::borrowThreads(before); });
    results = call(*jit, operands.getViews(), place);
    if (waits && !runtime::cuda::Stream(*place.device, place.stream).wait())
      check(takeRuntimeError());
  }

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
  return check(inCompiler([&] {
    Compilation compilation(
        *program, getHost(),
        {fastMath, Forms::Equal, isGpu ? Backend::Cuda : Backend::Cpu},
        Assumptions(program->getSignature(), operands.getViews(), true));
    return stage ? compilation.print(*stage) : explain(compilation);
  }));
}

} // namespace pw::python
