// A condition is a mask if, with it false, constant folding shows that no total
// changes. The folding takes 0·x for 0 and -inf + x for -inf, as the contract
// for skipped tiles allows.

#include "passes/Chains/Passes.h"
#include "passes/Chains/Ranges.h"
#include "passes/Chains/RowBounds.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;
using namespace pw::chains;
using namespace pw::kernel;

namespace pw {

#define GEN_PASS_DEF_MARKMASKSPASS
#include "passes/Chains/Passes.h.inc"

namespace {

/// A condition counts as 0 or 1.
using Number = std::optional<double>;

Number fold(Operation *op, ArrayRef<Number> x) {
  auto either = [&](double number) {
    return llvm::is_contained(x, Number(number));
  };
  bool areKnown = !llvm::is_contained(x, std::nullopt);
  // Sums that no rounding can change.
  auto add = [&](Number a, Number b) -> Number {
    if (a && b && (*a == 0 || *b == 0))
      return *a + *b;
    return std::isinf(a.value_or(0))   ? a
           : std::isinf(b.value_or(0)) ? b
                                       : std::nullopt;
  };
  auto negate = [](Number a) -> Number {
    return a ? Number(-*a) : std::nullopt;
  };
  bool isCondition = op->getResult(0).getType().isInteger(1);
  return TypeSwitch<Operation *, Number>(op)
      .Case([&](arith::SelectOp) {
        return x[0] ? x[*x[0] ? 1 : 2] : x[1] == x[2] ? x[1] : std::nullopt;
      })
      .Case([&](arith::AndIOp) {
        return !isCondition ? Number()
               : either(0)  ? 0
               : areKnown   ? 1
                            : Number();
      })
      .Case([&](arith::OrIOp) {
        return !isCondition ? Number()
               : either(1)  ? 1
               : areKnown   ? 0
                            : Number();
      })
      .Case([&](arith::XOrIOp) {
        return isCondition && areKnown ? Number(x[0] != x[1]) : Number();
      })
      .Case([&](arith::CmpFOp test) {
        return areKnown
                   ? Number(arith::applyCmpPredicate(test.getPredicate(),
                                                     APFloat(x[0].value_or(0)),
                                                     APFloat(x[1].value_or(0))))
                   : Number();
      })
      .Case([&](arith::AddFOp) { return add(x[0], x[1]); })
      .Case([&](arith::SubFOp) { return add(x[0], negate(x[1])); })
      .Case([&](arith::NegFOp) { return negate(x[0]); })
      .Case<arith::MulFOp, arith::DivFOp>([&](auto) -> Number {
        if (x[0] == 0.0 || (x[1] == 0.0 && isa<arith::MulFOp>(op)))
          return 0;
        return areKnown && std::isinf(x[0].value_or(0)) &&
                       std::isfinite(x[1].value_or(0))
                   ? Number(x[0].value_or(0) * x[1].value_or(0))
                   : Number();
      })
      .Case<arith::ExtFOp, arith::TruncFOp>([&](auto) {
        return x[0] == 0.0 || std::isinf(x[0].value_or(0)) ? x[0] : Number();
      })
      .Case([&](TileMaskOp) { return x[0]; })
      .Case([&](MathOp call) {
        bool vanishes =
            llvm::is_contained({Function::exp, Function::exp2,
                                Function::sigmoid, Function::softplus},
                               call.getFunction());
        return vanishes && x[0] == -HUGE_VAL ? 0 : Number();
      })
      .Default(Number());
}

/// Whether no total changes at a point where `condition` is `assumed`.
bool addsNothing(ChainOp chain, Value condition, bool assumed) {
  DenseMap<Value, Number> known{{condition, assumed}};
  auto get = [&](Value value) -> Number {
    if (known.contains(value))
      return known.at(value);
    return value.getType().isInteger(1) && getConstantIntValue(value)
               ? Number(!isZeroInteger(value))
               : getNumber(value);
  };
  for (Operation &op : *chain.getBody()) {
    auto reduce = dyn_cast<TileReduceOp>(op);
    Combiner combiner = reduce ? reduce.getCombiner() : Combiner::add;
    if (isTotal(&op) &&
        get(op.getOperand(0)) !=
            cast<FloatAttr>(getIdentity(combiner, op.getOperand(0).getType()))
                .getValueAsDouble())
      return false;
    if (op.getNumResults() == 1 && op.getResult(0) != condition)
      if (Number number = fold(&op, llvm::map_to_vector(op.getOperands(), get)))
        known[op.getResult(0)] = number;
  }
  return true;
}

void markMasks(ChainOp chain, Sizes &sizes) {
  TraitAnalysis traits(chain);
  // A skipped tile would not be written.
  if (llvm::any_of(llvm::make_pointer_range(*chain.getBody()), storesTile))
    return;
  // The largest conditions that follow from indices, and the largest that need
  // no dot.
  llvm::MapVector<Value, bool> conditions;
  for (Operation &op : *chain.getBody())
    for (Value operand : op.getOperands()) {
      if (!operand.getType().isInteger(1) ||
          traits.of(operand).axes < axisBit(traits.axes.row) ||
          traits.variesAlong(operand, traits.axes.narrow) ||
          hasRange(op.getResult(0), traits))
        continue;
      bool isOfIndices = hasRange(operand, traits);
      if (isOfIndices ||
          (isa<arith::SelectOp>(op) && isWorthBounding(operand, chain, traits)))
        conditions[operand] = isOfIndices;
    }
  for (auto [condition, isOfIndices] : conditions) {
    bool isInverted = !addsNothing(chain, condition, false);
    if (isInverted && !addsNothing(chain, condition, true))
      continue;
    ImplicitLocOpBuilder builder(condition.getLoc(),
                                 condition.getDefiningOp()->getNextNode());
    auto uses = llvm::to_vector(llvm::make_pointer_range(condition.getUses()));
    auto orient = [&](Value value) {
      return builder.createOrFold<arith::XOrIOp>(
          value, arith::ConstantIntOp::create(builder, isInverted, 1));
    };
    Value needed = orient(condition);
    MaskBounds bounds =
        isOfIndices ? MaskBounds{needed, needed}
                    : writeRowBounds(needed, chain, traits, builder, sizes);
    Value marked = orient(TileMaskOp::create(
        builder, builder.getI1Type(), needed, bounds.inner, bounds.outer));
    for (OpOperand *use : uses)
      use->set(marked);
  }
}

struct MarkMasks : impl::MarkMasksPassBase<MarkMasks> {
  void runOnOperation() override {
    if (getOperation().isDeclaration())
      return;
    Sizes sizes(getOperation());
    for (ChainOp chain : listOps<ChainOp>(getOperation()))
      if (chain.getInputs().empty())
        markMasks(chain, sizes);
  }
};

} // namespace
} // namespace pw
