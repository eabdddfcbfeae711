#include "passes/Transforms/Folding.h"

#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace pw::unroll {
namespace {

std::optional<bool> matchBool(Expr x) {
  APInt bit;
  if (x.getElementType().isInteger(1) &&
      matchPattern(Value(x), m_ConstantInt(&bit)))
    return bit.isOne();
  return std::nullopt;
}

std::optional<bool> areEqual(Value a, Value b) {
  if (auto x = matchFloatSplat(a), y = matchFloatSplat(b); x && y)
    return x->compare(*y) == APFloat::cmpEqual;
  APInt x, y;
  if (matchPattern(a, m_ConstantInt(&x)) && matchPattern(b, m_ConstantInt(&y)))
    return x == y;
  return std::nullopt;
}

/// `a and b` or `a or b`, if one of them is a constant.
Expr foldConnective(Expr a, Expr b, bool decisive) {
  for (auto [one, other] : {std::pair(a, b), std::pair(b, a)})
    if (std::optional<bool> bit = matchBool(one))
      return *bit == decisive ? one : other;
  return {};
}

} // namespace

/// Adding 0 only turns -0 into 0, so it can wait for the last term of a sum,
/// however many zeros there were.
Expr add(Expr a, Expr b) {
  bool addsZero = false;
  auto strip = [&](Expr x) {
    auto sum = Value(x).getDefiningOp<AddOp>();
    if (!matchPattern(sum ? sum.getB() : Value(x), m_PosZeroFloat()))
      return x;
    addsZero = true;
    return sum ? x.with(sum.getA()) : x.constant(-0.0);
  };
  a = strip(a);
  Expr sum = a + strip(b);
  return addsZero ? sum + 0.0 : sum;
}

Expr isEqual(Expr x, int64_t number) {
  Expr other = x.constant(static_cast<double>(number));
  Expr equal = x.apply<EqOp>(other);
  std::optional<bool> known = areEqual(x, other);
  return known ? equal.constant(*known) : equal;
}

Expr both(Expr a, Expr b) {
  Expr folded = foldConnective(a, b, false);
  return folded ? folded : a & b;
}

Expr choose(Expr condition, Expr a, Expr b) {
  if (std::optional<bool> bit = matchBool(condition))
    return *bit ? a : b;
  return condition.apply<SelectOp>(a, b);
}

Expr buildFolded(Operation *op, Expr result, ArrayRef<Expr> x) {
  if (isa<AddOp>(op))
    return add(x[0], x[1]);
  if (isa<SelectOp>(op))
    return choose(x[0], x[1], x[2]);
  if (isa<AndOp, OrOp>(op))
    if (Expr folded = foldConnective(x[0], x[1], isa<OrOp>(op)))
      return folded;
  if (isa<EqOp, NeOp>(op))
    if (std::optional<bool> equal = areEqual(x[0], x[1]))
      return result.constant(*equal == isa<EqOp>(op));
  if (isa<NotOp, CastOp>(op))
    if (std::optional<bool> bit = matchBool(x[0]))
      return result.constant(*bit != isa<NotOp>(op));
  return result.build(op->getName().getStringRef(), SmallVector<Value>(x),
                      op->getAttrs());
}

} // namespace pw::unroll
