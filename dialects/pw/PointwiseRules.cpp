// The derivative of each pointwise op: the seed times one partial derivative.
//
// Factors are ordered so that nothing overflows or underflows on the way to a
// derivative that fits.

#include "dialects/pw/Ops.h"

#include <numbers>

using namespace mlir;

namespace pw {
namespace {

constexpr double twoOverRootPi = 2 * std::numbers::inv_sqrtpi;

/// The seed times `Slope` of the operand.
template <typename Slope>
Expr times(const Partial &p) {
  return p.seed * p.inputs[0].apply<Slope>();
}

/// The seed times x·y³, which is how a slope y = (c ± x²)^-½ changes.
Expr timesCubedSlope(const Partial &p) {
  return p.seed * (p.inputs[0] * p.result * p.result * p.result);
}

/// The seed times 2x·y², which is how a slope y = 1 / (c ± x²) changes.
Expr timesSquaredSlope(const Partial &p) {
  return p.seed * (2 * (p.inputs[0] * p.result) * p.result);
}

Expr isZero(Expr x) { return x.apply<EqOp>(0.0); }

/// For an op that picks `greater` where it exceeds `lesser`. Both operands
/// receive the seed where one is NaN.
Expr chainExtremum(const Partial &p, Expr greater, Expr lesser,
                   bool splitTies) {
  if (splitTies) {
    Expr loses = p.operand == 0 ? greater < lesser : greater > lesser;
    Expr tie = greater.apply<EqOp>(lesser);
    return unless(loses, tie.apply<SelectOp>(0.5 * p.seed, p.seed));
  }
  return unless(p.operand == 0 ? greater <= lesser : greater > lesser, p.seed);
}

/// For a remainder r = a - n·b. Rounding recovers the n that r was made with.
Expr chainRemainder(const Partial &p) {
  if (p.operand == 0)
    return p.seed;
  Expr a = p.inputs[0], b = p.inputs[1];
  return p.seed * (p.result / b - a / b).apply<RoundEvenOp>();
}

/// b·pow(a, b - 1), through a plain pow where the constant b - 1 is exact.
Expr powSlope(Expr a, Expr b) {
  std::optional<APFloat> exponent = matchFloatSplat(b);
  if (exponent && exponent->isFiniteNonZero() && b.getRank() == 0 &&
      exponent->convertToDouble() >= 1) {
    APFloat one = APFloat::getOne(exponent->getSemantics());
    if (exponent->subtract(one, APFloat::rmNearestTiesToEven) == APFloat::opOK)
      return b * a.apply<PowOp>(b - 1);
  }
  return a.apply<PowSlopeOp>(b);
}

} // namespace

//===----------------------------------------------------------------------===//
// Unary
//===----------------------------------------------------------------------===//

Expr AbsOp::chain(const Partial &p) { return times<SignOp>(p); }
Expr NegOp::chain(const Partial &p) { return -p.seed; }
Expr FracOp::chain(const Partial &p) { return p.seed; }
Expr CastOp::chain(const Partial &p) { return p.seed; }
Expr SqrOp::chain(const Partial &p) { return 2 * p.seed * p.inputs[0]; }
Expr SqrtOp::chain(const Partial &p) { return 0.5 * p.seed / p.result; }
Expr RsqrtOp::chain(const Partial &p) {
  return p.seed * (-0.5 * p.result / p.inputs[0]);
}
Expr ReciprocalOp::chain(const Partial &p) {
  return -p.seed * p.result * p.result;
}

Expr ExpOp::chain(const Partial &p) { return p.seed * p.result; }
Expr Exp2Op::chain(const Partial &p) {
  return p.seed * std::numbers::ln2 * p.result;
}
Expr Expm1Op::chain(const Partial &p) { return times<ExpOp>(p); }
Expr LogOp::chain(const Partial &p) { return p.seed / p.inputs[0]; }
Expr Log2Op::chain(const Partial &p) {
  return p.seed * std::numbers::log2e / p.inputs[0];
}
Expr Log10Op::chain(const Partial &p) {
  return p.seed * std::numbers::log10e / p.inputs[0];
}
Expr Log1pOp::chain(const Partial &p) { return p.seed / (1 + p.inputs[0]); }

Expr SinOp::chain(const Partial &p) { return times<CosOp>(p); }
Expr CosOp::chain(const Partial &p) { return -times<SinOp>(p); }
Expr TanOp::chain(const Partial &p) {
  return p.seed * (1 + p.result.apply<SqrOp>());
}
Expr AsinOp::chain(const Partial &p) { return times<AsinSlopeOp>(p); }
Expr AcosOp::chain(const Partial &p) { return -times<AsinSlopeOp>(p); }
Expr AtanOp::chain(const Partial &p) { return times<AtanSlopeOp>(p); }

Expr SinhOp::chain(const Partial &p) { return times<CoshOp>(p); }
Expr CoshOp::chain(const Partial &p) { return times<SinhOp>(p); }
Expr TanhOp::chain(const Partial &p) { return times<TanhSlopeOp>(p); }
Expr AsinhOp::chain(const Partial &p) { return times<AsinhSlopeOp>(p); }
Expr AcoshOp::chain(const Partial &p) { return times<AcoshSlopeOp>(p); }
Expr AtanhOp::chain(const Partial &p) { return times<AtanhSlopeOp>(p); }

Expr ErfOp::chain(const Partial &p) {
  return p.seed * twoOverRootPi * p.inputs[0].apply<GaussianOp>();
}
Expr ErfcOp::chain(const Partial &p) {
  return p.seed * -twoOverRootPi * p.inputs[0].apply<GaussianOp>();
}
Expr SigmoidOp::chain(const Partial &p) { return times<SigmoidSlopeOp>(p); }
Expr SoftplusOp::chain(const Partial &p) { return times<SigmoidOp>(p); }

Expr TanhSlopeOp::chain(const Partial &p) {
  return -2 * times<TanhOp>(p) * p.result;
}
Expr SigmoidSlopeOp::chain(const Partial &p) {
  return -p.seed * (0.5 * p.inputs[0]).apply<TanhOp>() * p.result;
}
Expr GaussianOp::chain(const Partial &p) {
  return -2 * p.seed * (p.inputs[0] * p.result);
}
Expr AsinSlopeOp::chain(const Partial &p) { return timesCubedSlope(p); }
Expr AsinhSlopeOp::chain(const Partial &p) { return -timesCubedSlope(p); }
Expr AcoshSlopeOp::chain(const Partial &p) { return -timesCubedSlope(p); }
Expr AtanSlopeOp::chain(const Partial &p) { return -timesSquaredSlope(p); }
Expr AtanhSlopeOp::chain(const Partial &p) { return timesSquaredSlope(p); }

//===----------------------------------------------------------------------===//
// Binary
//===----------------------------------------------------------------------===//

Expr AddOp::chain(const Partial &p) { return p.seed; }
Expr SubOp::chain(const Partial &p) {
  return p.operand == 0 ? p.seed : -p.seed;
}
Expr MulOp::chain(const Partial &p) { return p.seed * p.inputs[1 - p.operand]; }
Expr FmodOp::chain(const Partial &p) { return chainRemainder(p); }
Expr RemainderOp::chain(const Partial &p) { return chainRemainder(p); }

Expr DivOp::chain(const Partial &p) {
  Expr b = p.inputs[1];
  return p.operand == 0 ? p.seed / b : p.seed * (p.result / -b);
}

Expr PowOp::chain(const Partial &p) {
  Expr a = p.inputs[0], b = p.inputs[1];
  if (p.operand == 0)
    return p.seed * powSlope(a, b);
  return unless(isZero(a), p.seed * (p.result * a.apply<LogOp>()));
}

Expr PowSlopeOp::chain(const Partial &p) {
  Expr a = p.inputs[0], b = p.inputs[1];
  if (p.operand == 0) {
    Expr slope = powSlope(a, b - 1);
    return unless(isZero(b) & invert(slope.apply<IsFiniteOp>()),
                  p.seed * (b * slope));
  }
  return unless(isZero(a),
                p.seed * (a.apply<PowOp>(b - 1) + p.result * a.apply<LogOp>()));
}

Expr HypotOp::chain(const Partial &p) {
  return unless(isZero(p.result), p.seed * (p.inputs[p.operand] / p.result));
}

Expr Atan2Op::chain(const Partial &p) {
  Expr y = p.inputs[0], x = p.inputs[1], radius = y.apply<HypotOp>(x);
  return unless(isZero(radius),
                p.seed * ((p.operand == 0 ? x : -y) / radius / radius));
}

Expr MaxOp::chain(const Partial &p) {
  return chainExtremum(p, p.inputs[0], p.inputs[1], getSplitTies());
}

Expr MinOp::chain(const Partial &p) {
  return chainExtremum(p, p.inputs[1], p.inputs[0], getSplitTies());
}

Expr SelectOp::chain(const Partial &p) {
  return p.operand == 1 ? where(p.inputs[0], p.seed)
                        : unless(p.inputs[0], p.seed);
}

//===----------------------------------------------------------------------===//
// Compound
//===----------------------------------------------------------------------===//

Expr ClampOp::chain(const Partial &p) {
  Expr x = p.inputs[0], low = p.inputs[1], high = p.inputs[2];
  if (p.operand == 0)
    return where((x >= low) & (x <= high), p.seed);
  if (p.operand == 1)
    return where((x < low) & (low <= high), p.seed);
  return where((x > high) | (low > high), p.seed);
}

Expr LerpOp::chain(const Partial &p) {
  Expr a = p.inputs[0], b = p.inputs[1], weight = p.inputs[2];
  if (p.operand != 2)
    return p.seed * (p.operand == 0 ? 1 - weight : weight);
  return p.seed * (b - a);
}

Expr AxpyOp::chain(const Partial &p) {
  return p.operand == 0 ? p.seed : p.seed * p.inputs[3 - p.operand];
}

Expr AddcmulOp::chain(const Partial &p) {
  Expr a = p.inputs[1], b = p.inputs[2], scale = p.inputs[3];
  if (p.operand == 0)
    return p.seed;
  return p.seed * (p.operand == 3 ? a * b : scale * (p.operand == 1 ? b : a));
}

Expr AddcdivOp::chain(const Partial &p) {
  Expr a = p.inputs[1], b = p.inputs[2], scale = p.inputs[3];
  if (p.operand == 0)
    return p.seed;
  if (p.operand == 2)
    return p.seed * (scale * a / b / -b);
  return p.seed * ((p.operand == 1 ? scale : a) / b);
}

} // namespace pw
