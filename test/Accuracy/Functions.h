// The true value and derivative of each function, and the error that it may
// have.

#ifndef PW_TEST_ACCURACY_FUNCTIONS_H
#define PW_TEST_ACCURACY_FUNCTIONS_H

#include "test/Accuracy/Angles.h"
#include "test/Accuracy/Big.h"

#include <cmath>
#include <string_view>
#include <vector>

namespace pw::accuracy {

constexpr double maxSlopeError = 8;

template <typename T>
struct Curves {
  /// The slope is by x. A unary function ignores y.
  T (*value)(const T &x, const T &y);
  T (*slope)(const T &x, const T &y);
};

struct Function {
  std::string_view name;
  int arity;
  double maxError;
  Curves<double> inDouble;
  Curves<Big> inBig;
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

inline const std::vector<Function> &getFunctions() {
#define PW_CURVE(formula)                                                      \
  []<typename T>(const T &x, const T &y) -> T { return formula; }
#define PW_FUNCTION(name, arity, error, value, slope)                          \
  Function {                                                                   \
    #name, arity, error, {PW_CURVE(value), PW_CURVE(slope)}, {                 \
      PW_CURVE(value), PW_CURVE(slope)                                         \
    }                                                                          \
  }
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
  };
#undef PW_FUNCTION
#undef PW_CURVE
  return functions;
}

} // namespace pw::accuracy

#endif // PW_TEST_ACCURACY_FUNCTIONS_H
