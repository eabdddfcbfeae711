#include "lib/Reference/Special.h"

#include <cmath>
#include <numbers>

namespace pw::reference {
namespace {

constexpr Number pi = std::numbers::pi_v<Number>;
constexpr Number rootTwo = std::numbers::sqrt2_v<Number>;

bool isOrder(Number n) { return n == std::floor(n) && n >= 0 && n <= 170; }
/// (-1)ⁿ
Number alternate(Number n) { return std::fmod(n, 2) == 0 ? 1 : -1; }

/// The y ≥ 0 with erf(y) = x, and so erfc(y) = `rest`; each is the accurate one
/// where it is small. Newton's method nears it from one side.
Number solveErf(Number x, Number rest) {
  if (!(rest > 0))
    return rest == 0 ? INFINITY : NAN;
  Number y = x < 0.5 ? 0 : std::sqrt(-std::log(rest));
  for (int step = 0; step < 10; ++step)
    y += std::sqrt(pi) / 2 *
         (x < 0.5 ? (x - std::erf(y)) * std::exp(y * y)
                  : std::log(std::erfc(y) / rest) * erfcx(y));
  return y;
}

/// polygamma of a positive x, by the recurrence up to where Stirling's series
/// holds.
Number polygammaOfPositive(Number n, Number x) {
  constexpr std::array<Number, 8> bernoulli{
      1.L / 6,  -1.L / 30,     1.L / 42, -1.L / 30,
      5.L / 66, -691.L / 2730, 7.L / 6,  -3617.L / 510};
  Number sum = 0;
  int steps = x < 30 + 3 * n ? 30 + 3 * static_cast<int>(n) : 0;
  for (int k = steps - 1; k >= 0; --k)
    sum += std::pow(x + k, -n - 1);
  Number z = x + steps, power = std::pow(z, -n), factor = 1;
  sum += (n == 0 ? -std::log(z) : power / n) + power / (2 * z);
  for (int j = 1; j <= 8; ++j) {
    factor *= (j == 1 ? 1 : n + 2 * j - 2) * (n + 2 * j - 1) /
              ((2 * j - 1) * 2 * j * z * z);
    sum += bernoulli[j - 1] * factor * power;
  }
  return -alternate(n) * std::tgamma(n + 1) * sum;
}

/// The mean over θ in [0, π] of weight(θ, u)·exp(-a·u), with u = 1 - cos θ. The
/// midpoint rule is exact to rounding on so smooth a bump, which has died out
/// by the end of the span. `order` is the power of u that the weight has.
Number meanOverAngles(Number a, Number order,
                      llvm::function_ref<Number(Number, Number)> weight) {
  if (std::isinf(a))
    return 0;
  Number span = std::min(pi, pi * std::sqrt((40 + 2 * order) / a)), sum = 0;
  int count = 48 + 2 * static_cast<int>(order);
  for (int k = 0; k < count; ++k) {
    Number angle = span * (k + 0.5L) / count, half = std::sin(angle / 2);
    sum += weight(angle, 2 * half * half) * std::exp(-a * 2 * half * half);
  }
  return sum * span / (pi * count);
}

} // namespace

Number erfcx(Number x) {
  if (!(x > 3))
    return std::exp(x * x) * std::erfc(x);
  return 1 / (std::sqrt(pi) * (x + tailRatio(1, rootTwo * x) / rootTwo));
}

Number erfinv(Number x) {
  return std::copysign(solveErf(std::abs(x), 1 - std::abs(x)), x);
}

Number ndtr(Number x) { return std::erfc(-x / rootTwo) / 2; }
Number ndtrSlope(Number x) { return std::exp(-x * x / 2) / std::sqrt(2 * pi); }

Number logNdtr(Number x) {
  return x < 0 ? std::log(erfcx(-x / rootTwo) / 2) - x * x / 2
               : std::log1p(-ndtr(-x));
}

Number logNdtrSlope(Number x) {
  return std::sqrt(2 / pi) / erfcx(-x / rootTwo);
}

Number ndtri(Number p) {
  Number y = solveErf(std::abs(2 * p - 1), 2 * std::min(p, 1 - p));
  return std::copysign(rootTwo * y, p - 0.5);
}

Number tailRatio(Number n, Number x) {
  if (!isOrder(n) || n == 0)
    return NAN;
  auto order = static_cast<int>(n);
  if (x > 1) {
    Number ratio = 0;
    auto depth = static_cast<int>(std::pow(std::sqrt(n) + 24 / x, 2)) + 20;
    for (int k = depth; k >= order; --k)
      ratio = k / (x + ratio);
    return ratio;
  }
  Number ratio = ndtrSlope(x) / ndtr(-x) - x;
  for (int k = 1; k < order; ++k)
    ratio = k / ratio - x;
  return ratio;
}

// std::lgamma writes a global.
Number lgamma(Number x) {
  int sign = 0;
  return lgammal_r(x, &sign);
}

Number polygamma(Number n, Number x) {
  if (!isOrder(n) || std::isnan(x))
    return NAN;
  if (x > 0)
    return polygammaOfPositive(n, x);
  if (x == std::floor(x)) {
    if (n > 0)
      return -alternate(n) * INFINITY;
    return x == 0 ? -1 / x : NAN;
  }
  // The poles on either side, less those below x.
  Number whole = std::floor(x);
  Number between = polygammaOfPositive(n, x - whole) -
                   alternate(n) * polygammaOfPositive(n, (whole + 1) - x);
  return between + alternate(n) * polygammaOfPositive(n, 1 - x);
}

Number i0eDerivative(Number n, Number x) {
  if (!isOrder(n) || std::isnan(x))
    return NAN;
  Number magnitude = meanOverAngles(
      std::abs(x), n, [&](Number, Number u) { return std::pow(u, n); });
  if (alternate(n) > 0)
    return magnitude;
  return x == 0 ? 0 : std::copysign(magnitude, -x);
}

// By parts, so that a small x does not cancel.
Number i1e(Number x) {
  Number mean = meanOverAngles(std::abs(x), 1, [&](Number angle, Number) {
    return std::abs(x) * std::sin(angle) * std::sin(angle);
  });
  return std::copysign(mean, x);
}

Number i1eSlope(Number x) {
  return meanOverAngles(std::abs(x), 2,
                        [](Number, Number u) { return u * (u - 1); });
}

Number logaddexp(Number a, Number b) {
  if (std::isnan(a) || std::isnan(b))
    return NAN;
  Number gap = a == b ? 0 : std::abs(a - b);
  return std::max(a, b) + std::log1p(std::exp(-gap));
}

Number logaddexpSlope(Number a, Number b) {
  if (a == b)
    return a == -INFINITY ? 0 : 0.5;
  return 1 / (1 + std::exp(b - a));
}

} // namespace pw::reference
