#include "python/binding/Executable.h"

#include "lib/Driver/Explain.h"
#include "lib/Driver/NonFinite.h"
#include "lib/Driver/Profile.h"
#include "lib/Export/Export.h"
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
  int64_t chosen = getSettings().threads;
  if (!framework || framework->getThreads.is_none())
    return {chosen ? chosen : runtime::getDefaultThreads(), nullptr};
  // The framework's own number may ignore a container's quota.
  auto usual = nb::cast<int64_t>(framework->getThreads());
  int64_t count =
      chosen
          ? chosen
          : std::min({usual, runtime::countUsableCores(), runtime::maxThreads});
  return {count,
          framework->team.fork && count <= usual ? &framework->team : nullptr};
}

/// For work that may outlive the call.
llvm::Expected<std::vector<Tensor>> copyAll(ArrayRef<View> views) {
  std::vector<Tensor> copies;
  for (const View &view : views)
    if (llvm::Error error = copyView(view).moveInto(copies.emplace_back()))
      return error;
  return copies;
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

Executable::Pointer Executable::parse(StringRef text, bool fastMath,
                                      bool findsNan) {
  return std::make_shared<Executable>(
      inCompiler(CompilerLock(),
                 [source = llvm::MemoryBuffer::getMemBufferCopy(
                      text, "<traced>")]() mutable {
                   return Program::parse(std::move(source), "main");
                 }),
      fastMath, findsNan ? SIZE_MAX : 0);
}

Executable::Executable(Program program, bool fastMath, size_t finiteResults)
    : program(std::make_unique<Program>(std::move(program))),
      fastMath(fastMath), finiteResults(finiteResults),
      jit(std::make_unique<Jit>(*this->program, getHost(),
                                JitOptions{fastMath})) {}

Executable::~Executable() {
  CompilerLock lock = program->getLock();
  lock.destroy(std::make_shared<std::pair<decltype(program), decltype(jit)>>(
      std::move(program), std::move(jit)));
}

Executable::Pointer Executable::adopt(Program derived, size_t own) const {
  return std::make_shared<Executable>(std::move(derived), fastMath,
                                      finiteResults ? own : 0);
}

Executable::Pointer Executable::withVjp(ArrayRef<int64_t> wrt) const {
  return adopt(
      inCompiler(program->getLock(), [&of = *program, wrt = wrt.vec()] {
        return of.withVjp(wrt);
      }));
}

Executable::Pointer Executable::withResults(ArrayRef<int64_t> positions) const {
  return adopt(inCompiler(program->getLock(),
                          [&of = *program, positions = positions.vec()] {
                            return of.withResults(positions);
                          }));
}

std::pair<Executable::Pointer, Executable::Pointer>
Executable::split(ArrayRef<int64_t> wrt) const {
  auto [forward, backward] =
      inCompiler(program->getLock(),
                 [&of = *program, wrt = wrt.vec()] { return of.split(wrt); });
  return {adopt(std::move(forward), program->getSignature().results.size()),
          adopt(std::move(backward))};
}

llvm::Error Executable::checkResults(ArrayRef<View> inputs,
                                     ArrayRef<View> results) const {
  if (!finiteResults)
    return llvm::Error::success();
  std::vector<Tensor> copies;
  if (llvm::Error error =
          copyAll(results.take_front(finiteResults)).moveInto(copies))
    return error;
  if (areFinite(copies))
    return llvm::Error::success();
  if (llvm::Error error = copyAll(inputs).moveInto(copies))
    return error;
  auto blame = [&of = *program, copies,
                count = finiteResults]() -> llvm::Expected<bool> {
    if (llvm::Error error = checkFinite(of, copies, count))
      return error;
    return makeError(Status::NotFinite,
                     "a result is not finite, though the interpreter's is: it "
                     "comes from rounding, or from fast_math");
  };
  return runInCompiler(program->getLock(), blame).takeError();
}

std::string Executable::profile(const Operands &operands, int64_t repeat,
                                const std::string &tracePath) const {
  if (operands.getDevice() >= 0)
    throw Failure("a profile needs arrays on the CPU; for a GPU, save the "
                  "function's `ir` and give it to pw-run --profile");
  Profile measured = inCompiler(
      program->getLock(),
      [&of = *program, options = JitOptions{fastMath},
       inputs = check(copyAll(operands.getViews())),
       threads = chooseThreads(operands.getFramework()).count, repeat] {
        return Profile::measure(of, getHost(), options, inputs, {threads},
                                repeat);
      });
  if (!tracePath.empty())
    check(writeFiles({{tracePath, [&](llvm::raw_ostream &stream) {
                         measured.printTrace(stream);
                       }}}));
  std::string table;
  llvm::raw_string_ostream stream(table);
  measured.printTable(stream);
  return table;
}

Executable::Pointer Executable::bind(Program::Binding binding,
                                     const Operands &constants) const {
  if (constants.getDevice() >= 0)
    throw Failure("the arrays that become constants must be on the CPU");
  binding.constants = check(copyAll(constants.getViews()));
  return adopt(inCompiler(program->getLock(), [&of = *program, binding] {
    return of.bind(binding);
  }));
}

void Executable::exportTo(const std::string &path, const std::string &name,
                          const std::string &triple,
                          const std::vector<std::string> &cpus) const {
  Interface interface = check(Interface::create(path));
  check(interface.add(*program, name, "", "Traced from Python.", Backend::Cpu));
  inCompiler(program->getLock(),
             [interface, options = ExportOptions{triple, cpus, fastMath}]()
                 -> llvm::Expected<bool> {
               if (llvm::Error error = writeExport(interface, options))
                 return error;
               return true;
             });
}

constexpr const char *findNanNeedsCpu = "find_nan needs arrays on the CPU";

nb::tuple Executable::run(Operands &operands, bool traps) {
  const Framework *framework = operands.getFramework();
  int device = operands.getDevice();
  if (finiteResults && device >= 0)
    throw Failure(findNanNeedsCpu);
  Threads threads = device < 0 ? chooseThreads(framework) : Threads{1, nullptr};
  Place place{.threads = threads.count, .traps = traps};
  // Without the framework's stream, nothing else would order its later work.
  bool waits = false;
  if (device >= 0) {
    place.device = check(openDevice(getSettings().gpu, device));
    waits = !framework || !framework->exchange;
    if (!waits &&
        framework->exchange->getStream(kDLCUDA, device, &place.stream))
      throw nb::python_error();
    operands.moveScalars(place, jit->getSignature());
  }

  Call call(*jit, place);
  auto outsidePython = [](auto step) {
    withoutGil([&]() -> llvm::Expected<bool> {
      if (llvm::Error error = step())
        return error;
      return true;
    });
  };
  // Where pw allocates, one release of the GIL serves the whole call.
  bool isOwnMemory = !framework || !framework->exchange;
  const Signature &signature = jit->getSignature();
  llvm::SmallVector<View, 8> views;
  std::vector<Tensor> owned(isOwnMemory ? signature.results.size() : 0);
  auto prepare = [&]() -> llvm::Error {
    if (llvm::Error error = waits ? reclaimLent(place) : llvm::Error::success())
      return error;
    if (llvm::Error error = call.prepare(operands.getViews()))
      return error;
    if (place.device)
      for (size_t position : operands.getHostScalars())
        call.takeFromHost(position);
    for (auto [number, type, host] :
         llvm::enumerate(signature.results, signature.hosts)) {
      View &view = views.emplace_back(
          host ? operands.getViews()[*host]
               : View{type.element, call.getResultShape(number), nullptr, 0});
      if (host || !isOwnMemory)
        continue;
      if (llvm::Error error =
              allocateTensor(view.getType(), place).moveInto(owned[number]))
        return error;
      view.address = View::of(owned[number]).address;
    }
    return llvm::Error::success();
  };

  auto arrays =
      nb::steal<nb::tuple>(PyTuple_New(std::ssize(signature.results)));
  auto deliver = [&](size_t number, nb::object array) {
    PyTuple_SET_ITEM(arrays.ptr(), number, array.release().ptr());
  };
  nb::object scratch;
  if (!isOwnMemory) {
    outsidePython(prepare);
    nb::object allocator = framework->findAllocator(device);
    for (auto [number, view, host] : llvm::enumerate(views, signature.hosts)) {
      if (host)
        continue;
      auto [array, address] = allocateArray(view, allocator, *framework);
      deliver(number, std::move(array));
      view.address = address;
    }
    // The framework may hold all free memory in its cache. It frees in the
    // order of the same stream.
    if (place.device &&
        call.getScratchBytes() > place.device->platform->reuse.keptBytes) {
      auto bytes = static_cast<int64_t>(
          llvm::alignTo(call.getScratchBytes(), PW_ALIGNMENT));
      int64_t address = 0;
      std::tie(scratch, address) = allocateArray(
          {Element::i1, bytes, nullptr, 0}, allocator, *framework);
      call.lendScratch(address, bytes);
    }
  }
  outsidePython([&]() -> llvm::Error {
    if (llvm::Error error = isOwnMemory ? prepare() : llvm::Error::success())
      return error;
    const runtime::Team *before = runtime::borrowThreads(threads.team);
    llvm::scope_exit restore([&] { runtime::borrowThreads(before); });
    if (llvm::Error error = call.run(views))
      return error;
    if (waits && !runtime::cuda::Stream(*place.device, place.stream).wait())
      return takeRuntimeError();
    return checkResults(operands.getViews(), views);
  });
  for (auto [number, host] : llvm::enumerate(signature.hosts)) {
    if (host)
      deliver(number, nb::borrow(operands.getObject(*host)));
    else if (isOwnMemory)
      deliver(number, toArray(lend(std::move(owned[number]), place), device,
                              framework));
  }
  return arrays;
}

llvm::Error Executable::runInto(ArrayRef<View> inputs, ArrayRef<View> results,
                                Place place) {
  if (finiteResults && place.device)
    return makeError(findNanNeedsCpu);
  if (!place.device)
    place.threads = chooseThreads(nullptr).count;
  Call call(*jit, place);
  if (llvm::Error error = call.prepare(inputs))
    return error;
  if (llvm::Error error = call.run(results))
    return error;
  return checkResults(inputs, results);
}

std::string Executable::print(StringRef prefix) const {
  return inCompiler(
      program->getLock(),
      [&of = *program, prefix = prefix.str()]() -> llvm::Expected<std::string> {
        return of.printFunctions(prefix);
      });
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
  Assumptions assumptions(program->getSignature(), operands.getViews(), true,
                          options.backend);
  return inCompiler(
      program->getLock(), [&of = *program, options, assumptions, stage,
                           sizes = listSizes(operands.getViews())] {
        Compilation compilation(of, getHost(), options, assumptions);
        return stage ? compilation.print(*stage) : explain(compilation, sizes);
      });
}

} // namespace pw::python
