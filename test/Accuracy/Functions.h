// The true value and derivative of each function, and the error that it may
// have.

#ifndef PW_TEST_ACCURACY_FUNCTIONS_H
#define PW_TEST_ACCURACY_FUNCTIONS_H

#include "test/Accuracy/Angles.h"
#include "test/Accuracy/Big.h"
#include "test/Accuracy/Special.h"

#include <cmath>
#include <string_view>
#include <vector>

namespace pw::accuracy {

template <typename T>
struct Curves {
  /// The slope is by x. A unary function ignores y.
  T (*value)(const T &x, const T &y);
  T (*slope)(const T &x, const T &y);
};

enum class Kind {
  elementary,
  special,
  /// Special, and with zeros below 0, where an error is held against 1.
  gamma,
};

struct Function {
  /// An op, or `op(n)` for a member of a family.
  std::string_view name;
  int arity;
  double maxError;
  Curves<double> inDouble;
  Curves<Big> inBig;
  Kind kind = Kind::elementary;

  double getMaxSlopeError() const { return kind == Kind::elementary ? 8 : 16; }
};

template <typename T>
T square(const T &x) {
  return x * x;
}

template <typename T>
T logistic(const T &x) {
  return 1 / (1 + exp(-x));
}

template <typename T>
T bell(const T &x) {
  return exp(-x * x) / sqrt(atan(T(1)));
}

template <typename T>
T flooredRemainder(const T &x, const T &y) {
  T rest = fmod(x, y);
  auto sign = static_cast<double>(y), rounded = static_cast<double>(rest);
  if (rounded == 0)
    return std::copysign(0, sign);
  return (rounded < 0) != (sign < 0) ? rest + y : rest;
}

/// The formula in MPFR, but the interpreter's at zeros, poles and infinities.
template <typename Quick, typename Exact>
Big refine(const Big &x, const Big &y, Quick quick, Exact exact) {
  double a = big::near(x), b = big::near(y);
  reference::Number rough = quick(a, b);
  if (a == 0 || !std::isfinite(a) || !std::isfinite(b) || !std::isfinite(rough))
    return static_cast<double>(rough);
  return exact(x, y);
}

inline const std::vector<Function> &getFunctions() {
  namespace ref = reference;
#define PW_CURVE(formula)                                                      \
  []<typename T>(const T &x, const T &y) -> T { return formula; }
#define PW_FUNCTION(name, arity, error, value, slope)                          \
  Function {                                                                   \
    #name, arity, error, {PW_CURVE(value), PW_CURVE(slope)}, {                 \
      PW_CURVE(value), PW_CURVE(slope)                                         \
    }                                                                          \
  }
// The interpreter's long double serves f32.
#define PW_QUICK(formula)                                                      \
  [](ref::Number x, ref::Number y) -> ref::Number { return formula; }
#define PW_IN_DOUBLE(formula)                                                  \
  [](const double &x, const double &y) -> double {                             \
    return PW_QUICK(formula)(x, y);                                            \
  }
#define PW_IN_BIG(quick, exact)                                                \
  [](const Big &x, const Big &y) {                                             \
    return refine(x, y, PW_QUICK(quick),                                       \
                  [](const Big &x, const Big &y) -> Big { return exact; });    \
  }
#define PW_SPECIAL(name, arity, kind, value, slope, bigValue, bigSlope)        \
  Function{name,                                                               \
           arity,                                                              \
           4,                                                                  \
           {PW_IN_DOUBLE(value), PW_IN_DOUBLE(slope)},                         \
           {PW_IN_BIG(value, bigValue), PW_IN_BIG(slope, bigSlope)},           \
           Kind::kind}
#define PW_POLYGAMMA(n)                                                        \
  PW_SPECIAL("polygamma(" #n ")", 1, gamma, ref::polygamma(n, x),              \
             ref::polygamma((n) + 1, x), big::polygamma(n, x),                 \
             big::polygamma((n) + 1, x))
  static const std::vector<Function> functions{
      PW_FUNCTION(exp, 1, 2, exp(x), exp(x)),
      PW_FUNCTION(exp2, 1, 2, exp2(x), exp2(x) * log(T(2))),
      PW_FUNCTION(expm1, 1, 2, expm1(x), exp(x)),
      PW_FUNCTION(log, 1, 2, log(x), 1 / x),
      PW_FUNCTION(log2, 1, 2, log2(x), 1 / x / log(T(2))),
      PW_FUNCTION(log10, 1, 2, log10(x), 1 / x / log(T(10))),
      PW_FUNCTION(log1p, 1, 2, log1p(x), 1 / (1 + x)),
      PW_FUNCTION(sqrt, 1, 0.501, sqrt(x), 0.5 / sqrt(x)),
      PW_FUNCTION(rsqrt, 1, 2, 1 / sqrt(x), -0.5 / (x * sqrt(x))),
      PW_FUNCTION(cbrt, 1, 1, cbrt(x), 1 / (3 * square(cbrt(x)))),
      PW_FUNCTION(reciprocal, 1, 0.501, 1 / x, -1 / (x * x)),
      PW_FUNCTION(sin, 1, 2, sin(x), cos(x)),
      PW_FUNCTION(cos, 1, 2, cos(x), -sin(x)),
      PW_FUNCTION(tan, 1, 3, tan(x), 1 / square(cos(x))),
      PW_FUNCTION(asin, 1, 3, asin(x), 1 / sqrt((1 - x) * (1 + x))),
      PW_FUNCTION(acos, 1, 3, acos(x), -1 / sqrt((1 - x) * (1 + x))),
      PW_FUNCTION(atan, 1, 3, atan(x), 1 / (1 + x * x)),
      PW_FUNCTION(sinh, 1, 3, sinh(x), cosh(x)),
      PW_FUNCTION(cosh, 1, 3, cosh(x), sinh(x)),
      PW_FUNCTION(tanh, 1, 2, tanh(x), 1 / square(cosh(x))),
      PW_FUNCTION(asinh, 1, 3, asinh(x), 1 / sqrt(1 + x * x)),
      PW_FUNCTION(acosh, 1, 3, acosh(x), 1 / sqrt((x - 1) * (x + 1))),
      PW_FUNCTION(atanh, 1, 3, atanh(x), 1 / ((1 - x) * (1 + x))),
      PW_FUNCTION(erf, 1, 3, erf(x), bell(x)),
      PW_FUNCTION(erfc, 1, 3, erfc(x), -bell(x)),
      PW_FUNCTION(sigmoid, 1, 3, logistic(x), logistic(x) * logistic(-x)),
      PW_FUNCTION(softplus, 1, 3,
                  static_cast<double>(x) > 100 ? x : log1p(exp(x)),
                  logistic(x)),
      PW_FUNCTION(pow, 2, 3, pow(x, y), y * (pow(x, y) / x)),
      PW_FUNCTION(atan2, 2, 3, atan2(x, y), y / (x * x + y * y)),
      PW_FUNCTION(hypot, 2, 3, hypot(x, y), x / hypot(x, y)),
      PW_FUNCTION(fmod, 2, 0, fmod(x, y), 1),
      PW_FUNCTION(remainder, 2, 0.501, flooredRemainder(x, y), 1),
      PW_SPECIAL("erfcx", 1, special, ref::erfcx(x),
                 -std::sqrt(2.L) * ref::tailRatio(1, std::sqrt(2.L) * x) *
                     ref::erfcx(x),
                 big::erfcx(x), big::erfcxSlope(x)),
      PW_SPECIAL("erfinv", 1, special, ref::erfinv(x),
                 1 / bell(static_cast<double>(ref::erfinv(x))), big::erfinv(x),
                 1 / bell(big::erfinv(x))),
      PW_SPECIAL("ndtr", 1, special, ref::ndtr(x), ref::ndtrSlope(x),
                 big::ndtr(x), big::density(x)),
      PW_SPECIAL("log_ndtr", 1, special, ref::logNdtr(x), ref::logNdtrSlope(x),
                 big::logNdtr(x), big::logNdtrSlope(x)),
      PW_SPECIAL("ndtri", 1, special, ref::ndtri(x),
                 1 / ref::ndtrSlope(ref::ndtri(x)), big::ndtri(x),
                 1 / big::density(big::ndtri(x))),
      PW_SPECIAL("lgamma", 1, gamma, ref::lgamma(x), ref::polygamma(0, x),
                 lgamma(x), digamma(x)),
      PW_SPECIAL("digamma", 1, gamma, ref::polygamma(0, x),
                 ref::polygamma(1, x), digamma(x), big::polygamma(1, x)),
      PW_POLYGAMMA(1),
      PW_POLYGAMMA(8),
      PW_SPECIAL("i0e", 1, special, ref::i0eDerivative(0, x),
                 ref::i0eDerivative(1, x), big::bessel(0, abs(x), false),
                 x / abs(x) * big::bessel(0, abs(x), true)),
      PW_SPECIAL("i1e", 1, special, ref::i1e(x), ref::i1eSlope(x),
                 x / abs(x) * big::bessel(1, abs(x), false),
                 big::bessel(1, abs(x), true)),
      PW_SPECIAL("xlogy", 2, special,
                 x == 0 && !std::isnan(y) ? 0 : x * std::log(y), std::log(y),
                 x * log(y), log(y)),
      PW_SPECIAL("xlog1py", 2, special,
                 x == 0 && !std::isnan(y) ? 0 : x * std::log1p(y),
                 std::log1p(y), x * log1p(y), log1p(y)),
      PW_SPECIAL("logaddexp", 2, special, ref::logaddexp(x, y),
                 ref::logaddexpSlope(x, y), big::logaddexp(x, y),
                 logistic(x - y)),
  };
#undef PW_POLYGAMMA
#undef PW_SPECIAL
#undef PW_IN_BIG
#undef PW_IN_DOUBLE
#undef PW_QUICK
#undef PW_FUNCTION
#undef PW_CURVE
  return functions;
}

} // namespace pw::accuracy

#endif // PW_TEST_ACCURACY_FUNCTIONS_H
