// The circular functions and their inverses.

#include "passes/Math/Functions.h"

#include <numbers>

namespace pw::math {
namespace {

/// An angle as rest + error + quadrant·π/2. The quadrant is in the low bits of
/// a float.
struct Angle {
  Num rest, error, quadrant;
};

Angle reduceSmall(Num a, bool withError) {
  auto [p0, p1, p2] = halfPi(a);
  Num quadrant = mad(a, 2 * std::numbers::inv_pi, roundingMagic(a));
  Num n = quadrant - roundingMagic(a);
  Num exact = fma(n, -p0, a);
  if (!withError)
    return {mad(n, -p2, fma(n, -p1, exact)), a.constant(0), quadrant};
  Num second = n * p1, rest = exact - second;
  return {rest, mad(n, -p2, ((exact - rest) - second) - fma(n, p1, -second)),
          quadrant};
}

/// Reduces |x|. The error costs a little, so it is there only on request.
Angle reduce(Num x, bool withError) {
  Num a = abs(x);
  Angle angle = reduceSmall(a, withError);
  if (x.features().fast)
    return angle;
  auto parts = x.builder->rarely(a > x.pick(1e5, 1e9), "reduce_angle", a,
                                 {angle.rest, angle.error, angle.quadrant},
                                 reduceHugeAngle);
  return {parts[0], parts[1], parts[2]};
}

Num isOdd(const Angle &angle) { return !equal(toBits(angle.quadrant) & 1, 0); }
Num flipSign(Num x, Num sign) { return fromBits(toBits(x) ^ sign); }

/// The sine of the angle, or with `ahead` of the angle a quarter turn on.
Num sine(const Angle &angle, bool ahead) {
  Num r = angle.rest, square = r * r;
  Num sin = mad(r * square, evaluate(sinTail, square), r);
  Num cos = mad(square, evaluate(cosTail, square), 1);
  Num quadrant = toBits(angle.quadrant) + ahead;
  return flipSign(ahead ? select(isOdd(angle), sin, cos)
                        : select(isOdd(angle), cos, sin),
                  signBit(quadrant << static_cast<double>(r.width() - 2)));
}

/// quarters·π/2 - x
Num fromQuarterTurns(double quarters, Num x) {
  auto [p0, p1, p2] = halfPi(x);
  return quarters * p0 - (x - quarters * p1);
}

Num atanOfSmall(Num t) {
  Num square = t * t;
  return mad(t * square, evaluate(atanTail, square), t);
}

/// asin(|x|) up to 1/2; above it, asin(sqrt((1 - |x|) / 2)), which is half of
/// acos.
Num asinOfSmall(Num x) {
  Num a = abs(x), near = a < 0.5;
  Num square = select(near, x * x, mad(a, -0.5, 0.5)),
      root = select(near, a, quickRoot(square));
  return mad(root * square, evaluate(asinTail, square), root);
}

} // namespace

std::array<double, 3> halfPi(Num like) {
  return like.pick<std::array<double, 3>>(
      {0x1.921fb6p0, -0x1.777a5cp-25, -0x1.ee59dap-50},
      {0x1.921fb54442d18p0, 0x1.1a62633145c07p-54, -0x1.f1976b7ed8fbcp-110});
}

Num sin(Num x) { return flipSign(sine(reduce(x, false), false), signBit(x)); }
Num cos(Num x) { return sine(reduce(x, false), true); }
Num cosOfSmall(Num x) { return sine(reduceSmall(abs(x), false), true); }

Num tan(Num x) {
  Angle angle = reduce(x, true);
  Num r = angle.rest, square = r * r;
  Num t = r + mad(r * square, evaluate(tanTail, square),
                  mad(angle.error, square, angle.error));
  return flipSign(select(isOdd(angle), -1 / t, t), signBit(x));
}

Num asin(Num x) {
  Num small = asinOfSmall(x);
  auto [p0, p1, p2] = halfPi(x);
  return copySign(select(abs(x) < 0.5, small, mad(small, -2, p0) + p1), x);
}

Num acos(Num x) {
  Num small = asinOfSmall(x), twice = small + small;
  return select(abs(x) < 0.5, fromQuarterTurns(1, copySign(small, x)),
                select(x < 0, fromQuarterTurns(2, twice), twice));
}

Num atan(Num x) {
  Num a = abs(x), steep = a > 1;
  Num small = atanOfSmall(select(steep, 1 / a, a));
  return copySign(select(steep, fromQuarterTurns(1, small), small), x);
}

Num atan2(Num y, Num x) {
  Num across = abs(x), up = abs(y), steep = up > across;
  Num ratio = select(steep, across, up) / select(steep, up, across);
  // 0 / 0 and infinity / infinity have angles too.
  ratio = select(equal(across, up), select(equal(up, 0), up, 1), ratio);
  Num angle = atanOfSmall(ratio);
  angle = select(steep, fromQuarterTurns(1, angle), angle);
  return copySign(select(toBits(x) < 0, fromQuarterTurns(2, angle), angle), y);
}

Num asinSlope(Num x) { return 1 / sqrt((1 - x) * (1 + x)); }
Num atanSlope(Num x) { return 1 / mad(x, x, 1); }

} // namespace pw::math
