// The instructions that compute in one thread: integers for addresses and
// descriptors, halves alone and in pairs, and the approximate functions.

#include "lib/Simulator/Execution.h"

#include "llvm/ADT/APFloat.h"
#include "llvm/ADT/Sequence.h"
#include "llvm/ADT/StringSwitch.h"

#include <cmath>

using namespace llvm;

namespace pw::simulator {
namespace {

constexpr auto nearest = APFloat::rmNearestTiesToEven;

template <typename Compute>
Meaning computing(Compute compute) {
  return {Scope::Thread, 1, [=](Execution &execution) {
            execution.write(0, 0, compute(execution));
          }};
}

uint64_t permuteBytes(const Execution &execution) {
  uint64_t bytes = execution.readAs<uint32_t>(1) | execution.read(2) << 32,
           result = 0;
  for (unsigned place : seq(4U)) {
    uint64_t choice = execution.read(3) >> 4 * place;
    auto byte = static_cast<int8_t>(bytes >> 8 * (choice & 7));
    result |= uint64_t{static_cast<uint8_t>(choice & 8 ? byte >> 7 : byte)}
              << 8 * place;
  }
  return result;
}

std::optional<Meaning> findInteger(StringRef name, StringRef type,
                                   size_t operands) {
  unsigned bits = 0;
  if (!StringRef("bsu").contains(type.take_front()) || type.empty() ||
      type.drop_front().getAsInteger(10, bits) || bits > 64)
    return std::nullopt;
  auto mask = maskTrailingOnes<uint64_t>(bits);
  if (name == "mov" && operands == 2)
    return computing([=](Execution &step) { return step.read(1) & mask; });
  if (name == "prmt" && operands == 4)
    return computing(permuteBytes);
  using Function = uint64_t (*)(uint64_t, uint64_t);
  Function function =
      StringSwitch<Function>(name)
          .Case("add", [](uint64_t a, uint64_t b) { return a + b; })
          .Case("and", [](uint64_t a, uint64_t b) { return a & b; })
          .Case("or", [](uint64_t a, uint64_t b) { return a | b; })
          .Case("xor", [](uint64_t a, uint64_t b) { return a ^ b; })
          .Case("setp.eq",
                [](uint64_t a, uint64_t b) -> uint64_t { return a == b; })
          .Case("setp.ne",
                [](uint64_t a, uint64_t b) -> uint64_t { return a != b; })
          .Default(nullptr);
  if (!function || operands != 3)
    return std::nullopt;
  return computing([=](Execution &step) {
    return function(step.read(1) & mask, step.read(2) & mask) & mask;
  });
}

/// A device gives the same NaN for all.
uint64_t getHalfBits(const APFloat &half) {
  return half.isNaN() ? INT16_MAX : half.bitcastToAPInt().getZExtValue();
}

std::optional<Meaning> findHalves(StringRef name, StringRef type,
                                  size_t operands) {
  bool isConversion = type == "f32" && name.consume_front("cvt.rn.");
  if (isConversion)
    type = name;
  unsigned count = type.consume_back("x2") ? 2 : 1;
  if (type != "f16" && type != "bf16")
    return std::nullopt;
  const fltSemantics *format =
      type == "f16" ? &APFloat::IEEEhalf() : &APFloat::BFloat();
  if (isConversion && operands == 1 + count)
    return computing([=](Execution &execution) {
      uint64_t packed = 0;
      for (size_t operand : seq<size_t>(1, operands)) {
        APFloat number(execution.readAs<float>(operand));
        bool isInexact = false;
        number.convert(*format, nearest, &isInexact);
        packed = packed << 16 | getHalfBits(number);
      }
      return packed;
    });
  using Function = APFloat (*)(ArrayRef<APFloat>);
  using In = ArrayRef<APFloat>;
  Function function =
      StringSwitch<Function>(name)
          .Case("add.rn", [](In x) { return x[0] + x[1]; })
          .Case("sub.rn", [](In x) { return x[0] - x[1]; })
          .Case("mul.rn", [](In x) { return x[0] * x[1]; })
          .Case("max.NaN", [](In x) { return maximum(x[0], x[1]); })
          .Case("min.NaN", [](In x) { return minimum(x[0], x[1]); })
          .Case("fma.rn",
                [](In x) {
                  APFloat result = x[0];
                  result.fusedMultiplyAdd(x[1], x[2], nearest);
                  return result;
                })
          .Default(nullptr);
  if (!function || operands != (name == "fma.rn" ? 4 : 3))
    return std::nullopt;
  return computing([=](Execution &execution) {
    uint64_t packed = 0;
    for (unsigned place : seq(count)) {
      SmallVector<APFloat, 3> halves;
      for (size_t operand : seq<size_t>(1, operands))
        halves.emplace_back(
            *format, APInt(16, execution.read(operand) >> 16 * place & 0xFFFF));
      packed |= getHalfBits(function(halves)) << 16 * place;
    }
    return packed;
  });
}

/// Its bound is the larger of what CUDA states and what an H100 showed.
struct Approximation {
  StringLiteral name;
  double (*exact)(double);
  double ulps, relative, absolute;
};

constexpr std::array<Approximation, 6> approximations{
    {{"ex2", [](double x) { return std::exp2(x); }, 2.05, 0, 0},
     {"lg2", [](double x) { return std::log2(x); }, 0, 0x1p-22, 0x1p-22},
     {"rcp", [](double x) { return 1 / x; }, 1, 0, 0},
     {"rsqrt", [](double x) { return 1 / std::sqrt(x); }, 1.99, 0, 0},
     {"sqrt", [](double x) { return std::sqrt(x); }, 0.94, 0x1p-23, 0},
     {"tanh", [](double x) { return std::tanh(x); }, 0, 0x1p-11, 0}}};

template <typename Float>
Float flush(Float x) {
  return std::fpclassify(x) == FP_SUBNORMAL ? std::copysign(Float{0}, x) : x;
}

/// Up or down, as by chance.
double chooseDirection(uint64_t bits) {
  return (bits * 0x9E3779B97F4A7C15) >> 63 ? 1 : -1;
}

/// The hardware's tables are exact at powers of two.
bool isExact(double result) {
  int exponent = 0;
  return !std::isfinite(result) || result == 0 ||
         std::abs(std::frexp(result, &exponent)) == 0.5;
}

/// ptxas rounds a reciprocal or a root by one step of Newton's from the
/// hardware's estimate. So that is never one for which the step fails.
bool canBeRefined(StringRef name, float x, float estimate) {
  if (std::abs(x) < (name == "rcp" ? 0x1p-126 : 0x1p-101) ||
      (name == "rcp" && std::abs(x) > 0x1p126))
    return true;
  if (name == "rcp")
    return std::fma(estimate, std::fma(-x, estimate, 1.F), estimate) == 1 / x;
  float root = x * estimate;
  return name != "rsqrt" ||
         std::fma(std::fma(-root, root, x), estimate / 2, root) == std::sqrt(x);
}

/// The float that is as far from the truth as the bound allows.
float approximate(const Approximation &function, float x) {
  double exact = function.exact(x);
  auto rounded = static_cast<float>(exact);
  if (isExact(exact) || !std::isnormal(rounded))
    return rounded;
  double bound =
      std::max({std::ldexp(function.ulps, std::ilogb(exact) - 23),
                function.relative * std::abs(exact), function.absolute});
  double direction = chooseDirection(std::bit_cast<uint32_t>(x));
  auto result = static_cast<float>(exact + bound * direction);
  while ((result - exact) * direction > bound ||
         !canBeRefined(function.name, x, result))
    result = std::nextafter(result, static_cast<float>(-direction) * INFINITY);
  return function.name == "tanh" ? std::clamp(result, -1.F, 1.F) : result;
}

/// These read and write only the upper word, and get the exponent right.
uint64_t approximateDouble(const Approximation &function, uint64_t bits) {
  constexpr uint64_t upper = ~uint64_t{UINT32_MAX};
  double exact =
      flush(function.exact(flush(std::bit_cast<double>(bits & upper))));
  double result = isExact(exact)
                      ? exact
                      : exact * (1 + 0x1p-20 * chooseDirection(bits >> 32));
  return std::bit_cast<uint64_t>(
             std::ilogb(result) < std::ilogb(exact) ? exact : result) &
         upper;
}

std::optional<Meaning> findApproximation(StringRef name, StringRef type,
                                         size_t operands) {
  bool flushes = name.consume_back(".ftz");
  if (!name.consume_back(".approx") || operands != 2)
    return std::nullopt;
  const auto *function =
      std::ranges::find(approximations, name, [](const Approximation &known) {
        return StringRef(known.name);
      });
  if (function == approximations.end())
    return std::nullopt;
  if (type == "f64" && flushes && (name == "rcp" || name == "rsqrt"))
    return computing([=](Execution &execution) {
      return approximateDouble(*function, execution.read(1));
    });
  if (type != "f32")
    return std::nullopt;
  return computing([=](Execution &execution) {
    auto x = execution.readAs<float>(1);
    return std::bit_cast<uint32_t>(flushes
                                       ? flush(approximate(*function, flush(x)))
                                       : approximate(*function, x));
  });
}

} // namespace

std::optional<Meaning> findArithmetic(StringRef opcode, size_t operands) {
  auto [name, type] = opcode.rsplit('.');
  for (auto find : {findInteger, findHalves, findApproximation})
    if (std::optional<Meaning> meaning = find(name, type, operands))
      return meaning;
  return std::nullopt;
}

} // namespace pw::simulator
