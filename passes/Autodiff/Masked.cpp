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

Masked Masked::chain(PointwiseOpInterface op, unsigned operand,
                     Type element) const {
  Partial partial(op, operand, value);
  if (isa<SelectOp>(op)) {
    Expr chosen = operand == 1 ? partial.inputs[0] : invert(partial.inputs[0]);
    return {partial.seed, mask ? mask & chosen : chosen};
  }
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

Masked mapLinear(ArrayRef<Masked> terms,
                 function_ref<Expr(ArrayRef<Expr>)> map) {
  auto mapEach = [&](Expr (Masked::*get)() const) {
    return map(llvm::map_to_vector(terms, [&](const Masked &term) {
      return term.value ? (term.*get)() : Expr();
    }));
  };
  if (!anyHasMask(terms))
    return {mapEach(&Masked::cleared)};
  return {mapEach(&Masked::cleared),
          mapEach(&Masked::getWeights).apply<NeOp>(0.0), true};
}

} // namespace pw
