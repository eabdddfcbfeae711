// erf, erfc, and the exp(-x²) that they share with their derivatives.

#include "passes/Math/Functions.h"

#include <numbers>

namespace pw::math {
namespace {

/// |x|, up to where exp(-x²) is 0.
Num clampedMagnitude(Num x) { return atMost(abs(x), x.pick(10.3, 27.4)); }

ExpArgument reduceSquare(Num x) {
  return reduceProduct(-clampedMagnitude(x), clampedMagnitude(x));
}

} // namespace

Num gaussian(Num x) {
  auto [n, rest] = reduceSquare(x);
  return scaleDown(expOfRest(rest), n);
}

Num erf(Num x) {
  // What is taken from 1 is small, so its own error hardly counts.
  Num bell = x.features().gpu && x.isSingle()
                 ? x.builder->approximate("ex2", x * x * -std::numbers::log2e)
                 : gaussian(x);
  Num a = abs(x);
  Num far = mad(-bell, evaluate(erfFar, atMost(a, x.pick(4, 6)) - 1), 1);
  return copySign(select(a < 1, mad(a, evaluate(erfTail, x * x), a), far), x);
}

// erfc(a) = 2ⁿ·(1 + bell)·(1 + shape) / (1 + 2a), after Shepherd and
// Laframboise. Each factor is kept as its difference from 1, so only the last
// step rounds much.
Num erfc(Num x) {
  Num a = clampedMagnitude(x);
  double centre = x.pick(2, 4);
  Num inverse = quickInverse(a + centre), q = mad(inverse, -2 * centre, 1);
  q = mad(inverse, fma(-a, q, mad(q + 1, -centre, a)), q);
  Num shape = evaluate(erfcShape, q);

  auto [n, rest] = reduceSquare(x);
  Num bell = mad(rest * rest, evaluate(expTail, rest), rest);
  Num both = mad(bell, shape, bell) + shape;

  Num h = quickInverse(mad(a, 2, 1)), residual = fma(a * -2, h, 1) - h;
  Num tail = scaleDown(mad(h, both + mad(residual, both, residual), h), n);
  return select(x < 0, 2 - tail, tail);
}

} // namespace pw::math
