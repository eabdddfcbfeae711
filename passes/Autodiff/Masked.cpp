#include "passes/Autodiff/Masked.h"

using namespace mlir;

namespace pw {
namespace {

bool isZero(Value value) {
  std::optional<APFloat> constant = matchFloatSplat(value);
  return constant && constant->isZero();
}

/// `weights` != 0. The rule of an extremum only selects among constants, so
/// this is logic on its conditions.
Expr findNonZero(Expr weights) {
  if (std::optional<APFloat> constant = matchFloatSplat(weights))
    return weights.build(
        constant->isZero() ? ZerosOp::getOperationName()
                           : OnesOp::getOperationName(),
        {}, {}, weights.getType().clone(weights.getBuilder().getI1Type()));
  auto select = Value(weights).getDefiningOp<SelectOp>();
  if (!select)
    return weights.apply<NeOp>(0.0);
  // A rule that gives 0 where a slope is 0 needs no second test of that.
  if (auto isFlat = select.getCondition().getDefiningOp<EqOp>();
      isFlat && isZero(isFlat->getOperand(1)) && isZero(select.getA()) &&
      select.getB() == isFlat->getOperand(0))
    return weights.with(select.getB()).apply<NeOp>(0.0);
  return weights.with(select.getCondition())
      .apply<SelectOp>(findNonZero(weights.with(select.getA())),
                       findNonZero(weights.with(select.getB())));
}

/// Whether `narrow` is `wide` and a further condition.
bool implies(Value narrow, Value wide) {
  auto both = narrow.getDefiningOp<AndOp>();
  return both && llvm::is_contained(both->getOperands(), wide);
}

/// Whether `value` is `source` times a finite constant, which keeps a 0.
bool isMultipleOf(Value value, Value source) {
  if (value == source)
    return true;
  if (auto negated = value.getDefiningOp<NegOp>())
    return isMultipleOf(negated->getOperand(0), source);
  auto product = value.getDefiningOp<MulOp>();
  auto scales = [&](unsigned factor) {
    std::optional<APFloat> constant =
        matchFloatSplat(product->getOperand(factor));
    return constant && constant->isFinite() &&
           isMultipleOf(product->getOperand(1 - factor), source);
  };
  return product && (scales(0) || scales(1));
}

Expr unite(Expr a, Expr b) {
  if (Value(a) == Value(b) || implies(a, b))
    return b;
  return implies(b, a) ? a : a | b;
}

} // namespace

Expr Masked::cleared() const {
  if (isCleared)
    return value;
  Expr result = value;
  if (gaps && !isMultipleOf(value, gaps))
    result = unless(gaps.apply<EqOp>(0.0) & value.apply<IsNanOp>(), value);
  return mask ? where(mask, result) : result;
}

Expr Masked::getWeights() const {
  Type f32 = value.getBuilder().getF32Type();
  return mask ? mask.cast(f32).apply<ExpandOp>(value)
              : value.construct<OnesOp>(value.shape(), f32);
}

Masked describeSum(Expr sum, const Masked &a, const Masked &b) {
  auto isWhole = [](const Masked &x) { return !x.mask && !x.gaps; };
  if (isWhole(a) || isWhole(b))
    return {sum};
  return {sum, a.mask && b.mask ? unite(a.mask, b.mask) : Expr(), true,
          !a.hasLastingMask() && !b.hasLastingMask(),
          a.gaps || b.gaps ? sum : Expr()};
}

Masked &Masked::operator+=(const Masked &term) {
  if (!value)
    return *this = term;
  if (Value(mask) == Value(term.mask) && !gaps && !term.gaps)
    return *this = {value + term.value, mask, isCleared && term.isCleared,
                    isLocal};
  return *this = describeSum(cleared() + term.cleared(), *this, term);
}

Masked Masked::gated(Operation *op, unsigned operand) const {
  auto rule = dyn_cast<GateOpInterface>(op);
  Expr gate = rule && value ? rule.getGate({op, operand, value}) : Expr();
  return gate ? Masked{value, mask ? mask & gate : gate, false, false, gaps}
              : *this;
}

Masked Masked::leavingOut(Expr kept) const {
  return {value, mask ? mask & kept : kept, isCleared || (!mask && !gaps),
          !hasLastingMask(), gaps};
}

Masked Masked::chain(PointwiseOpInterface op, unsigned operand,
                     Type element) const {
  if (isa<GateOpInterface>(*op))
    return gated(op, operand);
  Partial partial(op, operand, value);
  // A rule for halves works in f32, as its op does, or it could overflow on the
  // way.
  partial.seed = partial.seed.widen();
  partial.result = partial.result.widen();
  for (Expr &input : partial.inputs)
    input = input.widen();
  Masked term = *this;
  term.value = op.chain(partial).cast(element);
  if (!omits(op, operand)) {
    term.isCleared &= isMultipleOf(term.value, value);
    return term;
  }
  partial.seed = partial.seed.constant(1);
  return term.leavingOut(findNonZero(op.chain(partial)));
}

bool anyHasMask(ArrayRef<Masked> terms) {
  return llvm::any_of(
      terms, [](const Masked &term) { return static_cast<bool>(term.mask); });
}

bool anyHasGaps(ArrayRef<Masked> terms) {
  return llvm::any_of(
      terms, [](const Masked &term) { return static_cast<bool>(term.gaps); });
}

bool omits(Operation *op, unsigned operand) {
  auto rule = dyn_cast<OmittingOpInterface>(op);
  return rule && rule.omits(operand);
}

Masked mapLinear(ArrayRef<Masked> terms, LinearMap map, LinearMap reach,
                 bool omits) {
  auto mapEach = [&](LinearMap apply, Expr (Masked::*get)() const) {
    return apply(llvm::map_to_vector(terms, [&](const Masked &term) {
      return term.value ? (term.*get)() : Expr();
    }));
  };
  // A weight of the map may be infinite or NaN, and make NaN of a cleared 0.
  Masked result{mapEach(map, &Masked::cleared),
                {},
                !reach,
                llvm::none_of(terms, std::mem_fn(&Masked::hasLastingMask))};
  Expr first = terms.front().mask;
  if (anyHasGaps(terms)) {
    result.gaps = result.value;
    if (reach) {
      // Such a map multiplies, so its own zeros come too late.
      auto findFilled = [&](const Masked &term) {
        Expr x = term.value ? term.cleared() : Expr();
        return x ? x.apply<NeOp>(0.0).cast(x.getBuilder().getF32Type()) : x;
      };
      Expr filled = reach(llvm::map_to_vector(terms, findFilled));
      result.value = Masked{result.value, {}, false, false, filled}.cleared();
      result.gaps = result.value;
      result.isCleared = true;
    }
    if (result.isLocal)
      return result;
  }
  if (!omits && first && !first.getRank() &&
      llvm::all_of(terms, [&](const Masked &term) {
        return Value(term.mask) == Value(first);
      }))
    result.mask = first;
  else if (omits || anyHasMask(terms))
    if (Expr weights = mapEach(reach ? reach : map, &Masked::getWeights))
      result.mask = weights.apply<NeOp>(0.0);
  return result;
}

} // namespace pw
