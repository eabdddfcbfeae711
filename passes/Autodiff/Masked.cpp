#include "passes/Autodiff/Masked.h"

using namespace mlir;

namespace pw {

Expr Masked::getWeights() const {
  Type f32 = value.getBuilder().getF32Type();
  return mask ? mask.cast(f32).apply<ExpandOp>(value)
              : value.construct<OnesOp>(value.shape(), f32);
}

Masked &Masked::operator+=(const Masked &term) {
  if (!value)
    return *this = term;
  if (Value(mask) == Value(term.mask))
    return *this = {value + term.value, mask, isCleared && term.isCleared};
  return *this = {cleared() + term.cleared(),
                  mask && term.mask ? mask | term.mask : Expr(), true};
}

Masked Masked::gated(Operation *op, unsigned operand) const {
  auto rule = dyn_cast<GateOpInterface>(op);
  Expr gate = rule && value ? rule.getGate({op, operand, value}) : Expr();
  return gate ? Masked{value, mask ? mask & gate : gate} : *this;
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
  Expr term = op.chain(partial).cast(element);
  return {term, mask, isCleared && Value(term) == Value(value)};
}

bool anyHasMask(ArrayRef<Masked> terms) {
  return llvm::any_of(
      terms, [](const Masked &term) { return static_cast<bool>(term.mask); });
}

Masked mapLinear(ArrayRef<Masked> terms, LinearMap map, LinearMap reach) {
  auto mapEach = [&](LinearMap apply, Expr (Masked::*get)() const) {
    return apply(llvm::map_to_vector(terms, [&](const Masked &term) {
      return term.value ? (term.*get)() : Expr();
    }));
  };
  Expr value = mapEach(map, &Masked::cleared), weights;
  if (anyHasMask(terms))
    weights = mapEach(reach ? reach : map, &Masked::getWeights);
  // A weight of the map may be infinite or NaN, and make NaN of a cleared 0.
  return {value, weights ? weights.apply<NeOp>(0.0) : Expr(), !reach};
}

} // namespace pw
