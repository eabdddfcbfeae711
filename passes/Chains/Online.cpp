#include "passes/Chains/Online.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw::chains {

namespace {

/// exp(rate·x + h), with a positive rate and an h that is constant along the
/// row.
struct Exponential {
  Value x;
  double rate;
  /// From the exponential down to x, which each takes as its first operand.
  SmallVector<Operation *> ops;
};

std::optional<Exponential> match(Value value, function_ref<bool(Value)> isX,
                                 Scalars &scalars) {
  Exponential found{
      getArgument(value, Function::exp), 1, {value.getDefiningOp()}};
  while (found.x && !isX(found.x)) {
    Operation *op = found.ops.emplace_back(found.x.getDefiningOp());
    if (Scaled scaled = scalars.unscale(found.x); scaled.value != found.x) {
      found.rate *= scaled.scale;
      found.x = scaled.value;
    } else {
      bool shifts = isa_and_nonnull<arith::AddFOp, arith::SubFOp>(op) &&
                    !scalars.traits.variesAlong(op->getOperand(1),
                                                scalars.traits.axes.column);
      found.x = shifts ? op->getOperand(0) : nullptr;
    }
  }
  return found.x && found.rate > 0 ? std::optional(found) : std::nullopt;
}

/// A maximum that is not finite shifts nothing, as in pw.softmax.
Value getShift(Value maximum, Scalars &scalars) {
  Value zero = scalars.constant(0);
  Value isFinite = scalars.make<arith::CmpFOp>(
      arith::CmpFPredicate::OEQ, scalars.subtract(maximum, maximum), zero);
  return scalars.select(isFinite, maximum, zero);
}

TileReduceOp findMaximum(Value x) {
  for (Operation *user : x.getUsers())
    if (auto reduce = dyn_cast<TileReduceOp>(user);
        reduce && reduce.getCombiner() == Combiner::max)
      return reduce;
  return nullptr;
}

/// Whether h is scale·maximum, but for a floor under it, a stand-in where it is
/// not finite, or a term such as the logarithm of the row's sum.
bool follows(Value h, Value maximum, double scale, Scalars &scalars,
             int depth = 0) {
  Scaled scaled = scalars.unscale(h);
  if (scaled.value == maximum)
    return scaled.scale == scale;
  Operation *op = scaled.value.getDefiningOp();
  return depth < 4 &&
         isa_and_nonnull<arith::SelectOp, arith::MaximumFOp, arith::AddFOp>(
             op) &&
         llvm::any_of(
             op->getOperands().take_back(2),
             [&](Value operand) {
               return follows(operand, maximum, scale / scaled.scale, scalars,
                              depth + 1);
             });
}

/// Whether the exponential subtracts that maximum itself. Under any other, its
/// terms might vanish where the program's do not.
bool isShiftedBy(const Exponential &exponential, Value maximum,
                 Scalars &scalars) {
  auto *difference = llvm::find_if(llvm::reverse(exponential.ops),
                                   llvm::IsaPred<arith::SubFOp>)
                         .base();
  if (difference == exponential.ops.begin())
    return false;
  Scaled x = scalars.unscale(difference[-1]->getOperand(0));
  return x.value == exponential.x &&
         follows(difference[-1]->getOperand(1), maximum, x.scale, scalars);
}

} // namespace

bool isExponentialOf(Value factor, Value x, Scalars &scalars) {
  return match(
             factor, [&](Value value) { return value == x; }, scalars)
      .has_value();
}

Value findMaximumOfCounted(Value term, Scalars &scalars) {
  Product count = scalars.factorize(term);
  auto *gate = llvm::find_if(count.gates, getPossible);
  if (gate == count.gates.end() || count.scale != 1 ||
      !count.divisors.empty() || count.factors.size() != 1 ||
      getNumber(count.factors.front()) != 1.0)
    return nullptr;
  // Its other conditions must be ones without which the entry is -inf.
  Value x = getPossible(*gate);
  auto select = x.getDefiningOp<arith::SelectOp>();
  SmallVector<Value> implied{*gate};
  if (select && getNumber(select.getFalseValue()) == -HUGE_VAL)
    listConjuncts(select.getCondition(), implied);
  TileReduceOp maximum = findMaximum(x);
  return maximum && llvm::all_of(count.gates,
                                 [&](Value own) {
                                   return llvm::is_contained(implied, own);
                                 })
             ? maximum.getTotal()
             : nullptr;
}

std::optional<SplitTerm> splitTerm(Value term, Scalars &scalars) {
  TraitAnalysis &traits = scalars.traits;
  auto needsTotal = [&](Value value) { return traits.of(value).needsTotal; };
  if (!needsTotal(term)) {
    Scaled scaled = scalars.unscale(term);
    return SplitTerm{scaled.value, nullptr, {scaled.scale}};
  }
  Product inside = scalars.factorize(term);
  SplitTerm split{
      {},
      {},
      {std::exchange(inside.scale, 1), {}, std::exchange(inside.divisors, {})}};
  auto isOfRow = [&](Value factor) {
    return needsTotal(factor) &&
           !traits.variesAlong(factor, traits.axes.column);
  };
  llvm::copy_if(inside.factors, std::back_inserter(split.outside.factors),
                isOfRow);
  llvm::erase_if(inside.factors, isOfRow);
  if (llvm::count_if(inside.factors, needsTotal) != 1 ||
      llvm::any_of(inside.gates, needsTotal))
    return std::nullopt;

  Value &exponential = *llvm::find_if(inside.factors, needsTotal);
  std::optional<Exponential> found = match(
      exponential, [](Value x) -> bool { return findMaximum(x); }, scalars);
  if (!found)
    return std::nullopt;
  TileReduceOp maximum = findMaximum(found->x);
  if (!isShiftedBy(*found, maximum.getTotal(), scalars))
    return std::nullopt;
  split.isGated = !inside.gates.empty();
  split.isBounded = inside.factors.size() == 1;
  // A row of -inf has no terms to scale, and the program's own say whether it
  // is NaN.
  Value shift = getShift(maximum.getTotal(), scalars),
        atShift = scalars.make<arith::MinimumFOp>(shift, maximum.getTotal());
  for (Operation *op : llvm::reverse(found->ops)) {
    SmallVector<Value> operands(op->getOperands());
    operands.front() = atShift;
    atShift = scalars.apply(op, operands);
  }
  split.outside.factors.insert(split.outside.factors.begin(), atShift);
  auto weigh = [&](Value value) {
    return scalars.apply(
        found->ops.front(),
        scalars.scale(found->rate, scalars.subtract(value, shift)));
  };
  exponential = weigh(found->x);
  split.factor = weigh(maximum.getBefore());
  split.inside = scalars.multiplyOut(inside);
  return split;
}

} // namespace pw::chains
