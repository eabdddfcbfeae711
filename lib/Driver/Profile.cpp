#include "lib/Driver/Profile.h"

#include "dialects/kernel/Figures.h"
#include "dialects/kernel/Target.h"
#include "lib/Driver/Benchmark.h"
#include "lib/Driver/DeviceMarks.h"
#include "lib/Driver/Explain.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/SaveAndRestore.h"

#include <bit>
#include <map>

using namespace mlir;
using llvm::Error;
using llvm::Expected;
using llvm::formatv;

namespace pw {
namespace {

/// A copy of more than this leaves any cache, and so is no slower for its size.
constexpr uint64_t maxCopiedBytes = 512 << 20;
/// Below this, the time of a copy is that of its call.
constexpr uint64_t minCopiedBytes = 16 << 10;
/// Enough work on each element that its load and store cost nothing.
constexpr int64_t chainLength = 256, chainElements = 1 << 17;
constexpr int64_t limitRepeats = 10, maxCalls = 10'000;

thread_local std::vector<double> *currentMarks = nullptr;

/// On a GPU a mark is an event, which must follow the launches before it.
struct DeviceRun {
  explicit DeviceRun(const Place &place) : marks(place) {}

  DeviceMarks marks;
  void (*code)(int64_t *frame) = nullptr;
  pwrt_launcher *launcher = nullptr;
};
thread_local DeviceRun *currentRun = nullptr;

void runOnDevice(int64_t *frame) {
  currentRun->launcher =
      std::bit_cast<pwrt_launcher *>(frame[PW_FRAME_THREADS]);
  currentRun->code(frame);
}

/// The program's code, with a call of `markTime` around each kernel.
class MarkedCode : public Callable {
public:
  MarkedCode(const Program &program, const CpuTarget &target,
             JitOptions options)
      : Callable(program.getSignature()), program(program), target(target),
        options(options) {}

  Expected<const Code *> getCode(ArrayRef<View> inputs, const Place &place,
                                 int attempt) override {
    if (attempt <= compiled)
      return attempt == compiled ? &code : nullptr;
    Compilation compilation(
        program, target,
        {options.fastMath, attempt ? Forms::Stretched : Forms::Equal,
         getBackend(place), options.device},
        Assumptions(getSignature(), inputs, options.specializes,
                    getBackend(place)),
        "main",
        place.device ? std::optional(place.device->capacity) : std::nullopt);
    if (Error error = lowerWithFigures(compilation, listSizes(inputs))) {
      if (attempt)
        return error;
      consumeError(std::move(error));
      return nullptr;
    }
    mark(compilation.getModule());
    machine = kernel::Target::of(compilation.getModule());
    if (Error error = load(compilation, false).moveInto(code))
      return error;
    if (place.device)
      currentRun->code = std::exchange(code.entry.run, runOnDevice);
    compiled = attempt;
    return &code;
  }

  std::vector<Profile::Kernel> kernels;
  kernel::Target machine;

private:
  void mark(ModuleOp module) {
    func::FuncOp entry = Program::getEntry(module);
    auto builder = OpBuilder::atBlockEnd(module.getBody());
    auto marker = func::FuncOp::create(builder, entry.getLoc(), markSymbol,
                                       builder.getFunctionType({}, {}));
    marker.setPrivate();
    auto markBefore = [&](Operation *op) {
      builder.setInsertionPoint(entry.front().findAncestorOpInBlock(*op));
      func::CallOp::create(builder, op->getLoc(), marker);
    };
    kernels.clear();
    for (Operation *op : findKernels(entry)) {
      Profile::Kernel &kernel = kernels.emplace_back();
      kernel.name = nameKernel(op, std::to_string(kernels.size()));
      for (StringRef note : op->getAttrOfType<ArrayAttr>(kernel::notesAttrName)
                                .getAsValueRange<StringAttr>())
        kernel.notes.emplace_back(note);
      if (auto work =
              op->getAttrOfType<DenseF64ArrayAttr>(kernel::workAttrName);
          work && findKernels(op).empty())
        std::tie(kernel.bytes, kernel.operations) = std::pair(work[0], work[1]);
      markBefore(op);
    }
    markBefore(entry.front().getTerminator());
  }

  const Program &program;
  const CpuTarget &target;
  JitOptions options;
  Code code{};
  int compiled = -1;
};

/// The microseconds of a chain of multiply-adds on each of `count` floats.
Expected<double> timeChain(int64_t length, int64_t count,
                           const CpuTarget &target, const Place &place) {
  std::string text = formatv("!t = tensor<{0}xf32>\n"
                             "func.func @main(%x0: !t) -> !t {{\n"
                             "%half = pw.constant 0.5 : f32\n",
                             count);
  for (int64_t i = 0; i < length; ++i)
    text += formatv("%x{0} = pw.axpy %half, %x{1}, %half"
                    " : tensor<f32>, !t, tensor<f32>\n",
                    i + 1, i);
  text += formatv("return %x{0} : !t\n}", length);
  Program program = cantFail(
      Program::parse(llvm::MemoryBuffer::getMemBufferCopy(text), "main"));
  Expected<Tensor> x = allocateTensor({Element::f32, {count}});
  if (!x)
    return x.takeError();
  std::fill_n(x->data<float>(), count, 1);
  MarkedCode code(program, target, {});
  std::vector<double> marks;
  llvm::SaveAndRestore recording(currentMarks, &marks);
  if (Error error = benchmark(code, *x, place, limitRepeats).takeError())
    return error;
  double least = INFINITY;
  for (size_t i = 0; i < marks.size(); i += 2)
    least = std::min(least, marks[i + 1] - marks[i]);
  return least;
}

/// Bandwidth depends on which cache the data fits, so each kernel is held
/// against a copy of about its own size.
Error findLimits(MutableArrayRef<Profile::Kernel> kernels,
                 const CpuTarget &target, const Place &place) {
  Expected<double> chain = timeChain(chainLength, chainElements, target, place);
  if (!chain)
    return chain.takeError();
  std::map<uint64_t, double> copies;
  for (Profile::Kernel &kernel : kernels) {
    uint64_t bytes = std::bit_floor(static_cast<uint64_t>(
        std::clamp<double>(kernel.bytes, minCopiedBytes, maxCopiedBytes)));
    if (!copies.contains(bytes))
      if (Error error =
              timeChain(1, static_cast<int64_t>(bytes / 8), target, place)
                  .moveInto(copies[bytes]))
        return error;
    kernel.moving = copies[bytes] * kernel.bytes / static_cast<double>(bytes);
    kernel.computing =
        *chain * kernel.operations / (chainLength * chainElements);
  }
  return Error::success();
}

void stateLimits(MutableArrayRef<Profile::Kernel> kernels,
                 const kernel::Target &gpu) {
  for (Profile::Kernel &kernel : kernels) {
    kernel.moving = kernel.bytes / (1e3 * gpu.bandwidth);
    kernel.computing =
        kernel.operations / gpu.processors / gpu.f32Lanes / gpu.clockMhz;
  }
}

std::string describeLimit(const Profile::Kernel &kernel, double time) {
  if (!kernel.bytes)
    return "";
  return formatv("{0:P0} of the {1} limit",
                 std::max(kernel.moving, kernel.computing) / time,
                 kernel.moving > kernel.computing ? "bandwidth" : "arithmetic");
}

} // namespace

void markTime() {
  if (currentRun)
    return currentRun->marks.add(
        static_cast<runtime::cuda::Launcher &>(*currentRun->launcher));
  if (!currentMarks)
    return Parallelism::startPart();
  currentMarks->push_back(
      std::chrono::duration<double, std::micro>(
          std::chrono::steady_clock::now().time_since_epoch())
          .count());
}

Expected<Profile> Profile::measure(const Program &program,
                                   const CpuTarget &target, JitOptions options,
                                   ArrayRef<Tensor> inputs, const Place &place,
                                   int64_t repeat) {
  if (repeat < 1 || repeat > maxCalls)
    return makeError("a profile repeats from 1 to {0} calls, not {1}", maxCalls,
                     repeat);
  if (Error error = target.checkRunsHere())
    return error;
  Profile profile;
  MarkedCode code(program, target, options);
  llvm::SaveAndRestore recording(currentMarks, &profile.marks);
  std::optional<DeviceRun> run;
  if (place.device)
    run.emplace(place);
  llvm::SaveAndRestore running(currentRun, run ? &*run : nullptr);
  if (Error error = benchmark(code, inputs, place, repeat).takeError())
    return error;
  if (run)
    if (Error error = run->marks.read().moveInto(profile.marks))
      return error;
  profile.kernels = std::move(code.kernels);
  // The first calls only warm up.
  profile.marks.erase(profile.marks.begin(),
                      profile.marks.end() -
                          repeat * (std::ssize(profile.kernels) + 1));
  if (run) {
    stateLimits(profile.kernels, code.machine);
    return profile;
  }
  currentMarks = nullptr;
  if (Error error =
          Parallelism::measure(code, inputs).moveInto(profile.parallelism))
    return error;
  if (Error error = findLimits(profile.kernels, target, place))
    return error;
  return profile;
}

double Profile::getMedian(size_t first, size_t end) const {
  std::vector<double> times(getCalls());
  for (auto [call, time] : llvm::enumerate(times))
    time = getStart(call, end) - getStart(call, first);
  llvm::sort(times);
  return std::max(times[times.size() / 2], 1e-3);
}

void Profile::printTable(raw_ostream &stream) const {
  const char *row = parallelism
                        ? "{0,10} {1,6} {2,7} {3,7} {4,12}  {5,-29} {6}\n"
                        : "{0,10} {1,6} {2,7} {3,7}{4}  {5,-29} {6}\n";
  double total = getMedian(0, kernels.size());
  auto describe = [&](std::optional<size_t> part) -> std::string {
    if (!parallelism)
      return "";
    return formatv("{0:F1}",
                   (part ? parallelism->parts[*part] : parallelism->call)
                       .getParallelism());
  };
  stream << formatv(row, "us", "share", "GB/s", "Gop/s",
                    parallelism ? "parallelism" : "", "reaches", "what");
  for (auto [number, kernel] : llvm::enumerate(kernels)) {
    double time = getMedian(number, number + 1);
    auto rate = [&](double amount) {
      return amount ? formatv("{0:F1}", amount / time / 1e3).str() : "";
    };
    stream << formatv(row, formatv("{0:F1}", time),
                      formatv("{0:P0}", time / total), rate(kernel.bytes),
                      rate(kernel.operations), describe(number + 1),
                      describeLimit(kernel, time), kernel.name);
  }
  stream << formatv(row, formatv("{0:F1}", total), "", "", "",
                    describe(std::nullopt), "", "in all");
}

void Profile::printTrace(raw_ostream &stream) const {
  namespace json = llvm::json;
  json::OStream out(stream);
  auto addSpan = [&](StringRef name, size_t call, size_t first, size_t end,
                     json::Object details) {
    out.value(json::Object{{"name", name},
                           {"ph", "X"},
                           {"pid", 1},
                           {"tid", 1},
                           {"ts", getStart(call, first) - marks.front()},
                           {"dur", getStart(call, end) - getStart(call, first)},
                           {"args", std::move(details)}});
  };
  out.object([&] {
    out.attributeArray("traceEvents", [&] {
      for (size_t call = 0; call < getCalls(); ++call) {
        addSpan("call", call, 0, kernels.size(), {});
        for (auto [number, kernel] : llvm::enumerate(kernels)) {
          double time = getStart(call, number + 1) - getStart(call, number);
          addSpan(kernel.name, call, number, number + 1,
                  json::Object{
                      {"bytes", kernel.bytes},
                      {"operations", kernel.operations},
                      {"reaches", describeLimit(kernel, std::max(time, 1e-3))},
                      {"notes", llvm::join(kernel.notes, "; ")}});
        }
      }
    });
  });
}

} // namespace pw
