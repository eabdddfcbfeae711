// The special functions in MPFR's numbers, at finite arguments away from poles.

#ifndef PW_TEST_ACCURACY_SPECIAL_H
#define PW_TEST_ACCURACY_SPECIAL_H

#include "lib/Reference/Special.h"
#include "test/Accuracy/Big.h"

#include <cmath>

namespace pw::accuracy::big {

inline double near(const Big &x) { return static_cast<double>(x); }
inline Big rootPi() { return sqrt(4 * atan(Big(1))); }
inline Big rootTwo() { return sqrt(Big(2)); }

/// Σ termₖ, from a first term of 1 and the ratio of term k + 1 to term k.
template <typename Ratio>
Big sumSeries(int count, Ratio ratio) {
  Big sum = 1;
  for (int k = count - 1; k >= 0; --k)
    sum = 1 + ratio(k) * sum;
  return sum;
}

inline Big erfcx(const Big &x) {
  if (near(x) < 12)
    return exp(x * x) * erfc(x);
  return sumSeries(24, [&](int k) { return -(k + 0.5) / (x * x); }) /
         (x * rootPi());
}

inline Big erfcxSlope(const Big &x) {
  if (near(x) < 12)
    return 2 * x * erfcx(x) - 2 / rootPi();
  return -sumSeries(24, [&](int k) { return -(k + 1.5) / (x * x); }) /
         (x * x * rootPi());
}

inline Big density(const Big &x) {
  return exp(-x * x / 2) / (rootTwo() * rootPi());
}

inline Big ndtr(const Big &x) {
  Big tail = exp(-x * x / 2) * erfcx(abs(x) / rootTwo()) / 2;
  return near(x) < 0 ? tail : 1 - tail;
}

inline Big logNdtr(const Big &x) {
  return near(x) < 0 ? log(erfcx(-x / rootTwo()) / 2) - x * x / 2
                     : log1p(-ndtr(-x));
}

inline Big logNdtrSlope(const Big &x) {
  return near(x) < 0 ? rootTwo() / (rootPi() * erfcx(-x / rootTwo()))
                     : density(x) / ndtr(x);
}

// One step of Newton's doubles the digits of the interpreter's answer.
inline Big erfinv(const Big &x) {
  Big y = static_cast<double>(reference::erfinv(near(x)));
  return y + (x - erf(y)) * exp(y * y) * rootPi() / 2;
}

inline Big ndtri(const Big &p) {
  Big y = static_cast<double>(reference::ndtri(near(p)));
  return y + (p - ndtr(y)) / density(y);
}

/// Σ (x + k)⁻ˢ for a positive x: sixty terms, then Euler and Maclaurin.
inline Big hurwitz(int s, const Big &x) {
  constexpr std::array<double, 7> bernoulli{
      1. / 6, -1. / 30, 1. / 42, -1. / 30, 5. / 66, -691. / 2730, 7. / 6};
  Big z = x + 60, sum = pow(z, -s) * (z / (s - 1) + 0.5);
  Big factor = pow(z, -s - 1) * s / 2;
  for (int j = 1; j <= 7; ++j) {
    sum = sum + bernoulli[j - 1] * factor;
    factor = factor * ((s + 2 * j - 1) * (s + 2 * j)) /
             ((2 * j + 1) * (2 * j + 2) * z * z);
  }
  for (int k = 0; k < 60; ++k)
    sum = sum + pow(x + k, -s);
  return sum;
}

inline Big polygamma(int n, const Big &x) {
  double sign = n % 2 ? 1 : -1, whole = std::floor(near(x));
  Big sum = whole >= 0 ? hurwitz(n + 1, x)
                       : hurwitz(n + 1, x - whole) +
                             sign * hurwitz(n + 1, (whole + 1) - x) -
                             sign * hurwitz(n + 1, 1 - x);
  return sign * std::tgamma(n + 1) * sum;
}

/// exp(-a)·I(a) of order 0 or 1, or its slope, for a positive a.
inline Big bessel(int order, const Big &a, bool slope) {
  if (near(a) > 50) {
    Big sum = sumSeries(30, [&](int k) {
      Big ratio = ((2 * k + 1) * (2 * k + 1) - 4 * order) / (8 * (k + 1) * a);
      return slope ? ratio * (k + 1.5) / (k + 0.5) : ratio;
    });
    return (slope ? -0.5 / a * sum : sum) / (sqrt(2 * a) * rootPi());
  }
  if (slope) {
    Big zeroth = bessel(0, a, false), first = bessel(1, a, false);
    return order ? zeroth - first - first / a : first - zeroth;
  }
  Big sum = sumSeries(20 + static_cast<int>(1.5 * near(a)), [&](int k) {
    return a * a / (4 * (k + 1) * (k + 1 + order));
  });
  return exp(-a) * (order ? a / 2 * sum : sum);
}

inline Big logaddexp(const Big &a, const Big &b) {
  return (near(a) > near(b) ? a : b) + log1p(exp(-abs(a - b)));
}

} // namespace pw::accuracy::big

#endif // PW_TEST_ACCURACY_SPECIAL_H
