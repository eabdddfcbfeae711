// Pointwise ops, in long double with the host's libm, rounded once.

#include "lib/Reference/Array.h"
#include "lib/Reference/Special.h"

#include "llvm/ADT/StringMap.h"

#include <cmath>
#include <numbers>

using namespace llvm;

namespace pw::reference {
namespace {

using Numbers = ArrayRef<Number>;
using Integers = ArrayRef<int64_t>;

Number maximum(Number a, Number b) {
  return std::isnan(a) || a > b || (a == b && std::signbit(b)) ? a : b;
}
Number minimum(Number a, Number b) { return -maximum(-a, -b); }
Number sigmoid(Number x) { return 1 / (1 + std::exp(-x)); }

Number pythonRemainder(Number a, Number b) {
  Number rest = std::fmod(a, b);
  if (rest != 0 && std::signbit(rest) != std::signbit(b))
    rest += b;
  return std::copysign(rest, b);
}

/// The sign comes from y itself, since y - 1 may round.
Number powSlope(Number x, Number y) {
  Number sign = 1;
  if (std::signbit(x) && (y == std::trunc(y) || (x != 0 && std::isfinite(x))))
    sign = -std::pow(-1.0L, y);
  return y == 0 ? 0 : y * sign * std::pow(std::abs(x), y - 1);
}

Number lerp(Number a, Number b, Number weight) {
  if (weight == 0 || weight == 1)
    return weight == 0 ? a : b;
  return std::abs(weight) < 0.5 ? a + weight * (b - a)
                                : b + (weight - 1) * (b - a);
}

Number timesLog(Number x, Number y, Number log) {
  return x == 0 && !std::isnan(y) ? 0 : x * log;
}

// NOLINTBEGIN(bugprone-macro-parentheses)
#define PW_RULE(name, formula)                                                 \
  {#name, [](Numbers x) -> Number { return formula; }}
#define PW_LIBM(name) PW_RULE(name, std::name(x[0]))
// In double, so that an f64 result is rounded once. Narrower types do not
// notice.
#define PW_BASIC(name, op)                                                     \
  PW_RULE(name, static_cast<double>(x[0]) op static_cast<double>(x[1]))
// NOLINTEND(bugprone-macro-parentheses)

/// For floats, and for integers where the result is exact and cannot overflow.
const StringMap<Number (*)(Numbers)> &getRules() {
  static const StringMap<Number (*)(Numbers)> rules{
      PW_BASIC(add, +),
      PW_BASIC(sub, -),
      PW_BASIC(mul, *),
      PW_BASIC(div, /),
      PW_LIBM(abs),
      PW_LIBM(cbrt),
      PW_LIBM(exp),
      PW_LIBM(exp2),
      PW_LIBM(expm1),
      PW_LIBM(log),
      PW_LIBM(log2),
      PW_LIBM(log10),
      PW_LIBM(log1p),
      PW_LIBM(sin),
      PW_LIBM(cos),
      PW_LIBM(tan),
      PW_LIBM(asin),
      PW_LIBM(acos),
      PW_LIBM(atan),
      PW_LIBM(sinh),
      PW_LIBM(cosh),
      PW_LIBM(tanh),
      PW_LIBM(asinh),
      PW_LIBM(acosh),
      PW_LIBM(atanh),
      PW_LIBM(erf),
      PW_LIBM(erfc),
      PW_LIBM(floor),
      PW_LIBM(ceil),
      PW_LIBM(trunc),
      PW_LIBM(round),
      PW_LIBM(isnan),
      PW_LIBM(isfinite),
      PW_RULE(neg, -x[0]),
      PW_RULE(sign, (x[0] > 0) - (x[0] < 0)),
      PW_RULE(sqr, static_cast<double>(x[0]) * static_cast<double>(x[0])),
      PW_RULE(sqrt, std::sqrt(static_cast<double>(x[0]))),
      PW_RULE(rsqrt, 1 / std::sqrt(x[0])),
      PW_RULE(reciprocal, 1 / static_cast<double>(x[0])),
      PW_RULE(sigmoid, sigmoid(x[0])),
      PW_RULE(softplus, x[0] > 50 ? x[0] : std::log1p(std::exp(x[0]))),
      PW_RULE(frac, x[0] - std::trunc(x[0])),
      PW_RULE(roundeven, std::nearbyint(x[0])),
      PW_RULE(stop_gradient, x[0]),
      PW_RULE(tanh_slope, 1 / (std::cosh(x[0]) * std::cosh(x[0]))),
      PW_RULE(sigmoid_slope, sigmoid(x[0]) * sigmoid(-x[0])),
      PW_RULE(gaussian, std::exp(-x[0] * x[0])),
      PW_RULE(asin_slope, 1 / std::sqrt((1 - x[0]) * (1 + x[0]))),
      PW_RULE(atan_slope, 1 / (1 + x[0] * x[0])),
      PW_RULE(asinh_slope, 1 / std::sqrt(1 + x[0] * x[0])),
      PW_RULE(acosh_slope, 1 / (std::sqrt(x[0] - 1) * std::sqrt(x[0] + 1))),
      PW_RULE(atanh_slope, 1 / ((1 - x[0]) * (1 + x[0]))),
      PW_RULE(pow_slope, powSlope(x[0], x[1])),
      PW_RULE(erfcx, erfcx(x[0])),
      PW_RULE(erfinv, erfinv(x[0])),
      PW_RULE(erfinv_slope, std::exp(std::pow(erfinv(x[0]), 2)) /
                                (2 * std::numbers::inv_sqrtpi_v<Number>)),
      PW_RULE(ndtr, ndtr(x[0])),
      PW_RULE(ndtr_slope, ndtrSlope(x[0])),
      PW_RULE(log_ndtr, logNdtr(x[0])),
      PW_RULE(log_ndtr_slope, logNdtrSlope(x[0])),
      PW_RULE(ndtri, ndtri(x[0])),
      PW_RULE(ndtri_slope, 1 / ndtrSlope(ndtri(x[0]))),
      PW_RULE(tail_ratio, tailRatio(x[0], x[1])),
      PW_RULE(lgamma, lgamma(x[0])),
      PW_RULE(digamma, polygamma(0, x[0])),
      PW_RULE(polygamma, polygamma(x[0], x[1])),
      PW_RULE(i0e, i0eDerivative(0, x[0])),
      PW_RULE(i0e_derivative, i0eDerivative(x[0], x[1])),
      PW_RULE(i1e, i1e(x[0])),
      PW_RULE(i1e_slope, i1eSlope(x[0])),
      PW_RULE(xlogy, timesLog(x[0], x[1], std::log(x[1]))),
      PW_RULE(xlog1py, timesLog(x[0], x[1], std::log1p(x[1]))),
      PW_RULE(logaddexp, logaddexp(x[0], x[1])),
      PW_RULE(logaddexp_slope, logaddexpSlope(x[0], x[1])),
      PW_RULE(copysign, std::copysign(x[0], x[1])),
      PW_RULE(pow, std::pow(x[0], x[1])),
      PW_RULE(hypot, std::hypot(x[0], x[1])),
      PW_RULE(atan2, std::atan2(x[0], x[1])),
      PW_RULE(fmod, std::fmod(x[0], x[1])),
      PW_RULE(remainder, pythonRemainder(x[0], x[1])),
      PW_RULE(max, maximum(x[0], x[1])),
      PW_RULE(min, minimum(x[0], x[1])),
      PW_RULE(eq, x[0] == x[1]),
      PW_RULE(ne, x[0] != x[1]),
      PW_RULE(lt, x[0] < x[1]),
      PW_RULE(le, x[0] <= x[1]),
      PW_RULE(gt, x[0] > x[1]),
      PW_RULE(ge, x[0] >= x[1]),
      PW_RULE(select, x[0] != 0 ? x[1] : x[2]),
      PW_RULE(clamp, minimum(maximum(x[0], x[1]), x[2])),
      PW_RULE(lerp, lerp(x[0], x[1], x[2])),
      PW_RULE(axpy, x[0] + x[2] * x[1]),
      PW_RULE(fma, std::fma(x[0], x[1], x[2])),
      PW_RULE(addcmul, x[0] + x[3] * x[1] * x[2]),
      PW_RULE(addcdiv, x[0] + x[3] * x[1] / x[2]),
  };
  return rules;
}

uint64_t bits(int64_t x) { return static_cast<uint64_t>(x); }
uint64_t quotient(int64_t a, int64_t b) {
  return b == 0 || b == -1 ? bits(a) * bits(b) : bits(a / b);
}
int64_t rest(int64_t a, int64_t b) { return b == 0 || b == -1 ? 0 : a % b; }

uint64_t power(int64_t base, int64_t exponent) {
  if (exponent < 0 && base != 1 && base != -1)
    return 0;
  uint64_t result = 1;
  for (int bit = 63; bit >= 0; --bit)
    result *= result * (bits(exponent) >> bit & 1 ? bits(base) : 1);
  return result;
}

#undef PW_RULE
#define PW_RULE(name, formula)                                                 \
  {#name, [](Integers x, unsigned width) -> uint64_t { return formula; }}

/// The ops that wrap. Storing a result cuts it to the element's width.
const StringMap<uint64_t (*)(Integers, unsigned)> &getIntegerRules() {
  static const StringMap<uint64_t (*)(Integers, unsigned)> rules{
      PW_RULE(abs, x[0] < 0 ? -bits(x[0]) : bits(x[0])),
      PW_RULE(neg, -bits(x[0])),
      PW_RULE(sqr, bits(x[0]) * bits(x[0])),
      PW_RULE(add, bits(x[0]) + bits(x[1])),
      PW_RULE(sub, bits(x[0]) - bits(x[1])),
      PW_RULE(mul, bits(x[0]) * bits(x[1])),
      PW_RULE(div, quotient(x[0], x[1])),
      PW_RULE(pow, power(x[0], x[1])),
      PW_RULE(fmod, rest(x[0], x[1])),
      PW_RULE(remainder,
              x[1] ? bits(static_cast<int64_t>(pythonRemainder(x[0], x[1])))
                   : 0),
      PW_RULE(and, x[0] & x[1]),
      PW_RULE(or, x[0] | x[1]),
      PW_RULE(xor, x[0] ^ x[1]),
      PW_RULE(not, ~x[0]),
      PW_RULE(axpy, bits(x[0]) + bits(x[2]) * bits(x[1])),
      PW_RULE(addcmul, bits(x[0]) + bits(x[3]) * bits(x[1]) * bits(x[2])),
      PW_RULE(addcdiv,
              bits(x[0]) +
                  quotient(SignExtend64(bits(x[3]) * bits(x[1]), width), x[2])),
  };
  return rules;
}

#undef PW_RULE
#undef PW_LIBM
#undef PW_BASIC

Number convert(Number x, Element from, Element to) {
  if (to == Element::i1)
    return x != 0;
  if (isFloat(to) || !isFloat(from))
    return x;
  Number limit = to == Element::i32 ? 0x1p31L : 0x1p63L;
  return std::isnan(x) ? 0 : std::clamp(std::trunc(x), -limit, limit - 1);
}

} // namespace

Result evaluatePointwise(const Call &call) {
  TensorType type{call.type.element, {}};
  for (const Tensor &operand : call.tensors)
    if (Error error = broadcastShapes(type.shape, operand.type.shape)
                          .moveInto(type.shape))
      return error;
  StringRef name = call.op->getName().stripDialect();
  Element from = call.tensors.back().type.element;
  auto *rule = getRules().lookup(name);
  auto *integerRule = isFloat(from) ? nullptr : getIntegerRules().lookup(name);
  return generate(type, [&](const Index &index) -> Number {
    auto x = map_to_vector<4>(call.tensors, [&](const Tensor &operand) {
      return read(operand, index);
    });
    if (integerRule)
      return static_cast<int64_t>(integerRule(
          SmallVector<int64_t, 4>(x.begin(), x.end()), 8 * getByteWidth(from)));
    return name == "cast" ? convert(x[0], from, type.element) : rule(x);
  });
}

} // namespace pw::reference
