#include "passes/Math/Functions.h"
#include "passes/Math/Passes.h"

#include "dialects/Elements.h"
#include "dialects/Precision.h"
#include "dialects/kernel/Analysis.h"
#include "dialects/kernel/Functions.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace pw {

#define GEN_PASS_DEF_EXPANDMATHPASS
#include "passes/Math/Passes.h.inc"

namespace math {
namespace {

Num expand(kernel::Function function, ArrayRef<Num> x, Type element) {
  switch (function) {
#define GET_EXPANSION_CASES
#include "dialects/Functions.h.inc"
  }
  llvm_unreachable("the verifier knows every function");
}

Num expand(kernel::MathOp call, ArrayRef<Num> x) {
  kernel::Function function = call.getFunction();
  if (x[0].features().gpu && x[0].value.getType().isF32()) {
    if (auto half = call->getAttrOfType<TypeAttr>(roundedToAttrName))
      if (auto rough = expandRoughly(function, x[0], half.getValue()))
        return *rough;
    if (function == kernel::Function::exp && call->hasAttr(relaxedAttrName))
      return relaxedExp(x[0]);
  }
  return expand(function, x, getElementTypeOrSelf(call.getType()));
}

bool needsExpansion(Operation *op) {
  return isa<kernel::MathOp>(op) ||
         (isa<arith::ExtFOp>(op) && isHalf(op->getOperand(0).getType())) ||
         (isa<arith::TruncFOp>(op) && isHalf(op->getResult(0).getType()));
}

Num expand(Operation *op, Builder &builder) {
  auto x = llvm::map_to_vector(op->getOperands(),
                               [&](Value v) { return builder.wrap(v); });
  Type element = getElementTypeOrSelf(op->getResult(0));
  Num result = isa<arith::ExtFOp>(op) ? widenHalf(x[0]) : x[0];
  if (auto call = dyn_cast<kernel::MathOp>(op))
    result = expand(call, x);
  return isHalf(element) ? narrowToHalf(result, element) : result;
}

} // namespace
} // namespace math

namespace {

bool selectsHalves(Operation *op) {
  auto select = dyn_cast<arith::SelectOp>(op);
  return select && select.getType().isFloat() && isHalf(select.getType());
}

/// LLVM would choose between two halves as f32, and narrow with a library call.
void selectBits(arith::SelectOp op) {
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  auto toBits = [&](Value half) {
    return builder.createOrFold<arith::BitcastOp>(builder.getI16Type(), half);
  };
  Value a = toBits(op.getTrueValue()), b = toBits(op.getFalseValue());
  Value bits = arith::SelectOp::create(builder, op.getCondition(), a, b);
  op.replaceAllUsesWith(
      arith::BitcastOp::create(builder, op.getType(), bits).getResult());
}

struct ExpandMath : impl::ExpandMathPassBase<ExpandMath> {
  using Base::Base;

  void runOnOperation() override {
    llvm::MapVector<Block *, SmallVector<Operation *>> work;
    getOperation().walk([&](Operation *op) {
      if (math::needsExpansion(op) || selectsHalves(op))
        work[op->getBlock()].push_back(op);
    });
    SymbolTable symbols(getOperation());
    for (auto &[block, ops] : work) {
      math::Builder builder(
          symbols, {hasFma, hasRounding, hasF16, hasAvx512, fast, isGpu},
          getOperation().getLoc());
      for (Operation *op : ops) {
        if (selectsHalves(op)) {
          selectBits(cast<arith::SelectOp>(op));
          continue;
        }
        builder.ops.setInsertionPoint(op);
        builder.ops.setLoc(op->getLoc());
        op->getResult(0).replaceAllUsesWith(math::expand(op, builder));
      }
      // No half may be left between a load and a store: LLVM would convert it.
      for (auto cast : block->getOps<arith::BitcastOp>())
        if (auto inner = cast.getIn().getDefiningOp<arith::BitcastOp>();
            inner && inner.getIn().getType() == cast.getType())
          cast.replaceAllUsesWith(inner.getIn());
      kernel::eraseDeadOps(*block);
    }
  }
};

} // namespace
} // namespace pw
