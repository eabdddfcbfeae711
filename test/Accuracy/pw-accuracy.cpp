// Measures the error of pw's functions and their derivatives in units in the
// last place, and fails if one is over its bound. f32 is held against the
// host's double-precision libm or the interpreter, and f64 against MPFR.

#include "lib/Driver/Jit.h"
#include "lib/Runtime/Threads.h"
#include "test/Accuracy/Functions.h"
#include "llvm/Support/CommandLine.h"
#include "llvm/Support/InitLLVM.h"

#include <bit>
#include <future>
#include <random>

using namespace llvm;
using namespace pw;
using pw::accuracy::Big;

namespace {

struct Worst {
  double error = 0, x = 0, y = 0;
  void add(const Worst &other) { *this = other.error > error ? other : *this; }
};

struct Errors {
  Worst value, slope;
};

/// NaN, infinity and the sign of a zero must be exactly right. A result
/// below `floor` is held against that.
template <typename Float, typename Exact>
double getUlps(Float found, const Exact &exact, Float floor) {
  using Limits = std::numeric_limits<Float>;
  auto rounded = static_cast<Float>(static_cast<double>(exact));
  // The largest number is a neighbour of one that just overflows.
  if (std::isinf(rounded) && std::abs(found) == Limits::max())
    rounded = found;
  if (!std::isfinite(rounded) || !std::isfinite(found))
    return found == rounded || (std::isnan(found) && std::isnan(rounded))
               ? 0
               : INFINITY;
  if (found == 0 && rounded == 0 &&
      std::signbit(found) != std::signbit(rounded))
    return INFINITY;
  using Bits = std::conditional_t<sizeof(Float) == 4, uint32_t, uint64_t>;
  auto binade = std::bit_cast<Float>(std::bit_cast<Bits>(rounded) &
                                     std::bit_cast<Bits>(Limits::infinity()));
  double ulp = static_cast<double>(std::max({binade, floor, Limits::min()})) *
               Limits::epsilon();
  return std::abs(static_cast<double>((Exact(found) - exact) / Exact(ulp)));
}

template <typename Float, typename Exact>
void record(const accuracy::Function &function, Errors &errors, Float x,
            Float y, Float value, Float slope, const Exact &trueValue,
            const Exact &trueSlope) {
  Float floor = function.kind == accuracy::Kind::gamma && x < 0;
  errors.value.add({getUlps(value, trueValue, floor), x, y});
  // A binary function's derivative is bounded only for normal operands.
  bool isBounded =
      y == 0 ? std::isfinite(x) : std::isnormal(x) && std::isnormal(y);
  if (isBounded && std::isfinite(value) &&
      std::isnormal(static_cast<Float>(static_cast<double>(trueSlope))))
    errors.slope.add({getUlps(slope, trueSlope, floor), x, y});
}

/// Where the functions run.
Place place;

/// The compiled value and derivative of one function.
template <typename Float>
class Subject {
public:
  Subject(const accuracy::Function &function, const CpuTarget &target)
      : program(build(function)), jit(program, target, {.usesCache = false}) {}

  std::vector<Tensor> run(const Tensor &x, const Tensor &y) {
    return cantFail(jit.callFromHost({x, y}, place));
  }
  static Tensor allocate(int64_t count) {
    return cantFail(allocateTensor({element, {count}}));
  }

private:
  static constexpr Element element =
      sizeof(Float) == 4 ? Element::f32 : Element::f64;

  static Program build(const accuracy::Function &function) {
    auto [op, order] = StringRef(function.name).rtrim(')').split('(');
    std::string text =
        formatv("func.func @main(%x: tensor<?x{0}>, %y: tensor<?x{0}>) -> "
                "tensor<?x{0}> {{\n"
                "%n = pw.constant {1}.0 : {0}\n"
                "%r = pw.{2} {3}tensor<?x{0}>\n return %r : tensor<?x{0}> }",
                getName(element), order.empty() ? "0" : order, op,
                !order.empty()
                    ? formatv("%n, %x : tensor<{0}>, ", getName(element)).str()
                : function.arity == 2 ? "%x, %y : "
                                      : "%x : ");
    return cantFail(
        cantFail(Program::parse(MemoryBuffer::getMemBufferCopy(text), ""))
            .withGradients({0}));
  }

  Program program;
  Jit jit;
};

/// Any bit pattern, the ranges in daily use, the edge of overflow, both sides
/// of 1, near multiples of π/2, whole numbers, and the special values.
template <typename Float>
Float draw(std::mt19937_64 &random) {
  using Limits = std::numeric_limits<Float>;
  auto within = [&](double limit) {
    return std::uniform_real_distribution(-limit, limit)(random);
  };
  std::array<Float, 8> special{0,
                               1,
                               2,
                               0.5,
                               Limits::infinity(),
                               Limits::quiet_NaN(),
                               Limits::max(),
                               Limits::denorm_min()};
  std::array<double, 10> choices{
      sizeof(Float) == 4 ? std::bit_cast<float>(static_cast<uint32_t>(random()))
                         : std::bit_cast<double>(random()),
      within(1),
      within(4),
      within(12),
      1 + std::copysign(std::pow(10, within(4) - 12), within(1)),
      within(std::log(Limits::max()) + 40),
      1 + std::copysign(std::pow(10, within(4) - 4), within(1)),
      std::round(std::exp(within(12) + 12)) * std::acos(0.0),
      std::round(within(20)),
      special[random() % special.size()]};
  return static_cast<Float>(choices[random() % choices.size()] *
                            (random() % 2 ? 1 : -1));
}

template <typename Float, typename Exact>
Errors sample(const accuracy::Function &function,
              accuracy::Curves<Exact> curves, const CpuTarget &target,
              int64_t count, uint64_t seed) {
  Subject<Float> subject(function, target);
  std::mt19937_64 random(seed);
  Tensor x = subject.allocate(count), y = subject.allocate(count);
  std::generate_n(x.data<Float>(), count, [&] { return draw<Float>(random); });
  std::generate_n(y.data<Float>(), count, [&] {
    return function.arity == 2 ? draw<Float>(random) : 0;
  });
  std::vector<Tensor> results = subject.run(x, y);
  Errors errors;
  for (int64_t i = 0; i < count; ++i) {
    Float a = x.data<Float>()[i], b = y.data<Float>()[i];
    record(function, errors, a, b, results[0].data<Float>()[i],
           results[1].data<Float>()[i], curves.value(a, b), curves.slope(a, b));
  }
  return errors;
}

constexpr int blockSize = 256;

/// The curve at consecutive floats. Where a parabola through three of them
/// meets two more to a thousandth of an ULP, it stands in for libm, which is
/// slower.
void trace(double (*curve)(const double &, const double &), const float *x,
           std::array<double, blockSize> &out) {
  constexpr int last = blockSize - 1, middle = 128;
  double start = curve(x[0], 0), half = curve(x[middle], 0),
         end = curve(x[last], 0);
  bool isFlat = (start == half && half == end) ||
                (std::isnan(start) && std::isnan(half) && std::isnan(end));
  double rise = (half - start) / middle,
         bend = ((end - start) / last - rise) / (last - middle);
  for (int i = 0; i < blockSize; ++i)
    out[i] = isFlat ? start : start + i * (rise + (i - middle) * bend);
  auto fits = [&](int i) {
    return std::abs(out[i] - curve(x[i], 0)) <
           5e-11 * std::min(std::abs(start), std::abs(end));
  };
  if (!isFlat && !(fits(53) && fits(202) && (start < 0) == (end < 0)))
    for (int i = 0; i < blockSize; ++i)
      out[i] = curve(x[i], 0);
}

Errors sweepPart(const accuracy::Function &function, const std::string &cpu,
                 uint64_t part, uint64_t parts) {
  constexpr int64_t batch = 1 << 14;
  Subject<float> subject(function, cantFail(CpuTarget::create(cpu)));
  Tensor x = subject.allocate(batch);
  std::array<double, blockSize> values{}, slopes{};
  Errors errors;
  for (uint64_t first = part * batch; first >> 32 == 0;
       first += parts * batch) {
    std::iota(x.data<uint32_t>(), x.data<uint32_t>() + batch, first);
    std::vector<Tensor> results = subject.run(x, x);
    for (int64_t block = 0; block < batch; block += blockSize) {
      const float *in = x.data<float>() + block;
      const float *value = results[0].data<float>() + block,
                  *slope = results[1].data<float>() + block;
      trace(function.inDouble.value, in, values);
      trace(function.inDouble.slope, in, slopes);
      for (int i = 0; i < blockSize; ++i)
        record(function, errors, in[i], 0.F, value[i], slope[i], values[i],
               slopes[i]);
    }
  }
  return errors;
}

Errors sweep(const accuracy::Function &function, const std::string &cpu) {
  std::vector<std::future<Errors>> parts(runtime::getDefaultThreads());
  for (auto [number, part] : enumerate(parts))
    part = std::async(std::launch::async, sweepPart, function, cpu, number,
                      parts.size());
  Errors errors;
  for (std::future<Errors> &part : parts) {
    Errors found = part.get();
    errors.value.add(found.value);
    errors.slope.add(found.slope);
  }
  return errors;
}

bool report(const accuracy::Function &function, StringRef type,
            const Errors &errors) {
  bool holds = errors.value.error <= function.maxError &&
               errors.slope.error <= function.getMaxSlopeError();
  outs() << formatv("{0,-13}{1}", function.name, type);
  for (auto [label, worst] :
       {std::pair("value", errors.value), {"derivative", errors.slope}})
    outs() << format("  %s %.2f at (%a, %a)", label, worst.error, worst.x,
                     worst.y);
  (outs() << (holds ? "\n" : "  OVER THE BOUND\n")).flush();
  return holds;
}

} // namespace

int main(int argc, char **argv) {
  InitLLVM init(argc, argv);
  cl::OptionCategory category("pw-accuracy options");
  cl::cat own(category);
  cl::list<std::string> names(cl::Positional, cl::desc("[FUNCTION]..."), own);
  cl::opt<bool> exhaustive(
      "exhaustive",
      cl::desc("Try every f32 input of each elementary unary function"), own);
  cl::opt<int64_t> samples(
      "samples", cl::init(20000),
      cl::desc("Inputs of f64 for each function; a quarter for a special one"),
      own);
  cl::opt<uint64_t> seed("sample-seed", cl::desc("Chooses the inputs"), own);
  cl::opt<std::string> cpu("cpu", cl::init("native"),
                           cl::desc("The processor to compile for"), own);
  cl::opt<Backend> backend(
      "target", cl::init(Backend::Cpu), cl::desc("Where the functions run"),
      cl::values(
          clEnumValN(Backend::Cpu, "cpu", "This processor"),
          clEnumValN(Backend::Cuda, "cuda", "An NVIDIA GPU"),
          clEnumValN(Backend::CudaSim, "cuda-sim", "The GPU's simulator")),
      own);
  cl::HideUnrelatedOptions(category);
  cl::ParseCommandLineOptions(argc, argv,
                              "Measures the error of pw's functions\n");
  ExitOnError check("pw-accuracy: error: ");
  CpuTarget target = check(CpuTarget::create(cpu));
  check(target.checkRunsHere());
  place.device = check(openDevice(backend));

  bool holds = true, ranAny = false;
  for (const accuracy::Function &function : accuracy::getFunctions()) {
    if (!names.empty() && !is_contained(names, function.name))
      continue;
    ranAny = true;
    // The true values of a special function are slow to find.
    bool isElementary = function.kind == accuracy::Kind::elementary;
    int64_t count = isElementary ? samples : samples / 4;
    holds &= report(function, "f32",
                    exhaustive && function.arity == 1 && isElementary
                        ? sweep(function, cpu)
                        : sample<float>(function, function.inDouble, target,
                                        10 * count, seed));
    holds &=
        report(function, "f64",
               sample<double>(function, function.inBig, target, count, seed));
  }
  if (!ranAny)
    check(makeError("no function has one of these names"));
  return holds ? 0 : 1;
}
