// Holds a result against the expected one.

#include "lib/IO/IO.h"

#include <cfloat>
#include <cmath>

using namespace llvm;

namespace pw {
namespace {

/// By Element: relative, then absolute. Integers must be equal.
constexpr std::array<std::pair<double, double>, 7> defaultTolerances{
    {{2e-3, 1e-5},
     {1.6e-2, 1e-5},
     {1e-5, 1e-6},
     {1e-12, 1e-14},
     {0, 0},
     {0, 0},
     {0, 0}}};

/// How far two elements are apart; infinite if only one is NaN.
double getDistance(const Tensor &a, const Tensor &b, int64_t index) {
  if (!isFloat(a.type.element))
    return static_cast<double>(std::abs(
        static_cast<long double>(getInteger(a, index)) - getInteger(b, index)));
  double x = getFloat(a, index), y = getFloat(b, index);
  if (x == y || (std::isnan(x) && std::isnan(y)))
    return 0;
  return std::isnan(x - y) ? INFINITY : std::abs(x - y);
}

} // namespace

Error compareTensors(const Tensor &actual, const Tensor &expected,
                     Tolerance tolerance) {
  if (actual.type != expected.type)
    return makeError("expected {0}, but found {1}", expected.type.str(),
                     actual.type.str());
  auto [relative, absolute] =
      defaultTolerances[static_cast<size_t>(actual.type.element)];
  relative = tolerance.relative.value_or(relative);
  absolute = tolerance.absolute.value_or(absolute);
  int64_t count = actual.type.getCount(), failures = 0, worst = 0;
  double worstExcess = 0;
  for (int64_t index = 0; index < count; ++index) {
    double want = getFloat(expected, index);
    double allowed =
        std::isfinite(want)
            ? std::fmin(absolute + relative * std::abs(want), DBL_MAX)
            : 0;
    double excess = getDistance(actual, expected, index) - allowed;
    failures += excess > 0;
    if (excess > worstExcess)
      worstExcess = excess, worst = index;
  }
  if (!failures)
    return Error::success();
  return makeError("{0} of {1} elements differ; the worst is {2}: expected "
                   "{3}, but found {4} "
                   "(--rtol {5:e1}, --atol {6:e1})",
                   failures, count, formatIndex(actual.type, worst),
                   formatElement(expected, worst), formatElement(actual, worst),
                   relative, absolute);
}

} // namespace pw
