// Clean-ups in the bodies of kernels, once fusion has put their scalars side by
// side.

#include "passes/Math/Passes.h"

#include "dialects/kernel/Analysis.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/Matchers.h"
#include "mlir/Transforms/CSE.h"
#include "mlir/Transforms/GreedyPatternRewriteDriver.h"

using namespace mlir;

namespace pw {

#define GEN_PASS_DEF_SIMPLIFYSCALARSPASS
#include "passes/Math/Passes.h.inc"

namespace {

/// x / 2ⁿ is x · 2⁻ⁿ.
LogicalResult divideByPowerOfTwo(arith::DivFOp op, PatternRewriter &rewriter) {
  APFloat divisor(0.0), inverse(0.0);
  if (!matchPattern(op.getRhs(), m_ConstantFloat(&divisor)) ||
      !divisor.getExactInverse(&inverse))
    return failure();
  Value factor = arith::ConstantOp::create(
      rewriter, op.getLoc(), rewriter.getFloatAttr(op.getType(), inverse));
  rewriter.replaceOpWithNewOp<arith::MulFOp>(op, op.getLhs(), factor);
  return success();
}

/// Adding 0 only turns -0 into 0, so once is enough. Gradients of slices add
/// many.
LogicalResult addZeroOnce(arith::AddFOp op, PatternRewriter &rewriter) {
  auto inner = op.getLhs().getDefiningOp<arith::AddFOp>();
  if (!inner || !matchPattern(op.getRhs(), m_PosZeroFloat()) ||
      !matchPattern(inner.getRhs(), m_PosZeroFloat()))
    return failure();
  rewriter.replaceOp(op, inner);
  return success();
}

/// A half that is selected and then rounded again needs only that rounding.
LogicalResult roundOnce(arith::TruncFOp op, PatternRewriter &rewriter) {
  auto select = op.getIn().getDefiningOp<arith::SelectOp>();
  if (!select || !select->hasOneUse())
    return failure();
  for (OpOperand &choice : select->getOpOperands()) {
    auto wide = choice.get().getDefiningOp<arith::ExtFOp>();
    auto half = wide ? wide.getIn().getDefiningOp<arith::TruncFOp>() : nullptr;
    if (half && half->hasOneUse() && wide->hasOneUse() &&
        half.getType() == op.getType() &&
        half.getIn().getType() == wide.getType()) {
      rewriter.modifyOpInPlace(select, [&] { choice.set(half.getIn()); });
      return success();
    }
  }
  return failure();
}

/// A choice between two numbers is compared as its condition.
LogicalResult compareChoice(arith::CmpFOp op, PatternRewriter &rewriter) {
  auto select = op.getLhs().getDefiningOp<arith::SelectOp>();
  APFloat first(0.0), second(0.0), other(0.0);
  if (!select || select.getCondition().getType() != op.getType() ||
      !matchPattern(select.getTrueValue(), m_ConstantFloat(&first)) ||
      !matchPattern(select.getFalseValue(), m_ConstantFloat(&second)) ||
      !matchPattern(op.getRhs(), m_ConstantFloat(&other)) ||
      !arith::applyCmpPredicate(op.getPredicate(), first, other) ||
      arith::applyCmpPredicate(op.getPredicate(), second, other))
    return failure();
  rewriter.replaceOp(op, select.getCondition());
  return success();
}

/// Whether x is +0 wherever the condition fails, as far as a few steps show.
bool isZeroUnless(Value x, Value condition, int depth = 3) {
  if (auto select = x.getDefiningOp<arith::SelectOp>())
    if (select.getCondition() == condition &&
        matchPattern(select.getFalseValue(), m_PosZeroFloat()))
      return true;
  if (!depth)
    return false;
  if (auto sum = x.getDefiningOp<arith::AddFOp>())
    return isZeroUnless(sum.getLhs(), condition, depth - 1) &&
           isZeroUnless(sum.getRhs(), condition, depth - 1);
  auto either = condition.getDefiningOp<arith::OrIOp>();
  return either && (isZeroUnless(x, either.getLhs(), depth - 1) ||
                    isZeroUnless(x, either.getRhs(), depth - 1));
}

/// Derivatives clear what a mask leaves out at each step, and also in sums.
LogicalResult clearOnce(arith::SelectOp op, PatternRewriter &rewriter) {
  if (!matchPattern(op.getFalseValue(), m_PosZeroFloat()) ||
      !isZeroUnless(op.getTrueValue(), op.getCondition()))
    return failure();
  rewriter.replaceOp(op, op.getTrueValue());
  return success();
}

/// Divides once by what is constant along the inner loop, then multiplies.
void multiplyByReciprocals(kernel::FusedOp fused) {
  if (!fused.getRank())
    return;
  kernel::Variation variation(fused);
  auto varies = [&](Value x) {
    return kernel::hasAxis(variation.of(x), fused.getRank() - 1);
  };
  auto divisions = llvm::filter_to_vector(
      fused.getOps<arith::DivFOp>(), [&](arith::DivFOp op) {
        return varies(op.getLhs()) && !varies(op.getRhs());
      });
  for (arith::DivFOp op : divisions) {
    ImplicitLocOpBuilder builder(op.getLoc(), op);
    Value one =
        arith::ConstantOp::create(builder, builder.getOneAttr(op.getType()));
    Value inverse = arith::DivFOp::create(builder, one, op.getRhs());
    op.replaceAllUsesWith(
        arith::MulFOp::create(builder, op.getLhs(), inverse).getResult());
    op.erase();
  }
}

/// Two guards of one index differ only in the line that they name.
bool mergeGuards(func::FuncOp function) {
  DenseMap<std::tuple<Block *, Value, Value>, Value> first;
  bool hasMerged = false;
  function.walk([&](kernel::GuardOp guard) {
    auto [found, isNew] = first.try_emplace(
        {guard->getBlock(), guard.getIndex(), guard.getSize()}, guard);
    if (isNew)
      return;
    guard.replaceAllUsesWith(found->second);
    guard.erase();
    hasMerged = true;
  });
  return hasMerged;
}

struct SimplifyScalars : impl::SimplifyScalarsPassBase<SimplifyScalars> {
  using Base::Base;

  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (fast)
      function.walk(multiplyByReciprocals);
    RewritePatternSet patterns(&getContext());
    patterns.add(divideByPowerOfTwo).add(addZeroOnce).add(roundOnce);
    patterns.add(compareChoice).add(clearOnce);
    arith::IndexCastOp::getCanonicalizationPatterns(patterns, &getContext());
    (void)applyPatternsGreedily(
        function, std::move(patterns),
        GreedyRewriteConfig()
            .setUseTopDownTraversal()
            .setRegionSimplificationLevel(GreedySimplifyRegionLevel::Disabled));
    IRRewriter rewriter(&getContext());
    auto &dominance = getAnalysis<DominanceInfo>();
    do
      eliminateCommonSubExpressions(rewriter, dominance, function);
    while (mergeGuards(function));
    if (!fast)
      return;
    // The expansions of functions come later and keep their exact steps.
    using enum arith::FastMathFlags;
    function.walk([&](arith::ArithFastMathInterface op) {
      if (isa<arith::AddFOp, arith::SubFOp, arith::MulFOp, arith::MaximumFOp,
              arith::MinimumFOp>(op))
        op->setAttr(op.getFastMathAttrName(),
                    arith::FastMathFlagsAttr::get(&getContext(),
                                                  contract | nsz | nnan));
    });
  }
};

} // namespace
} // namespace pw
