#include "passes/GPU/Assembly.h"
#include "passes/GPU/Passes.h"

#include "dialects/kernel/GpuOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"

using namespace mlir;

namespace pw {

#define GEN_PASS_DEF_GPUSELECTINSTRUCTIONSPASS
#include "passes/GPU/Passes.h.inc"

namespace {

/// As assembly, which LLVM cannot fold to other bits than the hardware gives.
LogicalResult lower(kernel::ApproxOp op) {
  StringRef function = op.getFunction();
  bool isWide = op.getType().isF64();
  if (isWide &&
      (op.getSubnormals() || (function != "rcp" && function != "rsqrt")))
    return op.emitOpError("has no such instruction in f64");
  bool flushes = !op.getSubnormals() && function != "tanh";
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  op.replaceAllUsesWith(gpu::writeInstruction(builder,
                                              function + ".approx" +
                                                  (flushes ? ".ftz" : "") +
                                                  (isWide ? ".f64" : ".f32"),
                                              op.getType(), op.getInput()));
  op.erase();
  return success();
}

/// No instruction on f64 keeps NaN, and LLVM takes 13 in its place.
void lowerWideExtreme(Operation *op) {
  using enum arith::CmpFPredicate;
  ImplicitLocOpBuilder builder(op->getLoc(), op);
  bool isMax = isa<arith::MaximumFOp>(op);
  Value a = op->getOperand(0), b = op->getOperand(1), result;
  if (matchPattern(a, m_Constant()))
    std::swap(a, b);
  auto compare = [&](arith::CmpFPredicate predicate, Value x, Value y) {
    return arith::CmpFOp::create(builder, predicate, x, y);
  };
  if (APFloat limit(0.0);
      matchPattern(b, m_ConstantFloat(&limit)) && !limit.isNaN()) {
    // A tie goes to the limit, unless that is the zero that loses.
    bool winsTies = limit.isNegative() != isMax;
    result = arith::SelectOp::create(
        builder, compare(winsTies ? OLE : OLT, isMax ? a : b, isMax ? b : a), b,
        a);
  } else {
    // Equal numbers differ at most in the sign of 0.
    Value sign = arith::CmpIOp::create(
        builder, isMax ? arith::CmpIPredicate::sge : arith::CmpIPredicate::slt,
        arith::BitcastOp::create(builder, builder.getI64Type(), a),
        arith::ConstantIntOp::create(builder, 0, 64));
    Value wins = arith::OrIOp::create(builder, compare(isMax ? OGT : OLT, a, b),
                                      compare(UNO, a, a));
    wins = arith::OrIOp::create(
        builder, wins,
        arith::AndIOp::create(builder, compare(OEQ, a, b), sign));
    result = arith::SelectOp::create(builder, wins, a, b);
  }
  op->replaceAllUsesWith(ValueRange(result));
  op->erase();
}

/// A label that is compared with many positions is cut to their 32 bits once.
/// No position is at the ends of that range.
void narrowComparisons(mlir::gpu::GPUFuncOp kernel) {
  auto isPosition = [](Value value) {
    auto cast = value.getDefiningOp<arith::IndexCastOp>();
    return cast && cast.getIn().getType().isIndex();
  };
  llvm::MapVector<Value, SmallVector<arith::CmpIOp>> comparisons;
  kernel.walk([&](arith::CmpIOp op) {
    // The unsigned predicates come last.
    if (op.getLhs().getType().isInteger(64) &&
        op.getPredicate() < arith::CmpIPredicate::ult &&
        isPosition(op.getLhs()) != isPosition(op.getRhs()))
      comparisons[op.getOperand(isPosition(op.getLhs()))].push_back(op);
  });
  for (auto &[wide, ops] : comparisons) {
    if (ops.size() < 2)
      continue;
    ImplicitLocOpBuilder builder(wide.getLoc(), kernel.getContext());
    builder.setInsertionPointAfterValue(wide);
    Value clamped = arith::MaxSIOp::create(
        builder, wide, arith::ConstantIntOp::create(builder, INT32_MIN, 64));
    clamped = arith::MinSIOp::create(
        builder, clamped, arith::ConstantIntOp::create(builder, INT32_MAX, 64));
    Value narrow =
        arith::TruncIOp::create(builder, builder.getI32Type(), clamped);
    for (arith::CmpIOp op : ops) {
      builder.setInsertionPoint(op);
      for (OpOperand &operand : op->getOpOperands())
        operand.set(operand.get() == wide
                        ? narrow
                        : arith::TruncIOp::create(builder, narrow.getType(),
                                                  operand.get()));
    }
  }
}

struct GpuSelectInstructions
    : impl::GpuSelectInstructionsPassBase<GpuSelectInstructions> {
  void runOnOperation() override {
    for (auto device : getOperation().getOps<mlir::gpu::GPUModuleOp>()) {
      device.walk([&](Operation *op) {
        if (auto approx = dyn_cast<kernel::ApproxOp>(op)) {
          if (failed(lower(approx)))
            signalPassFailure();
        } else if (isa<arith::MaximumFOp, arith::MinimumFOp>(op) &&
                   op->getResult(0).getType().isF64()) {
          lowerWideExtreme(op);
        } else if (isa<mlir::math::AbsFOp>(op) &&
                   op->getResult(0).getType().isF32() &&
                   op->getOperand(0).getDefiningOp<arith::BitcastOp>()) {
          // A float's magnitude is free, but LLVM would clear the integer's
          // bit.
          gpu::hideFromLLVM(op->getOpOperand(0));
        }
      });
      for (auto kernel : device.getOps<mlir::gpu::GPUFuncOp>())
        if (kernel->hasAttr(kernel::narrowAttrName))
          narrowComparisons(kernel);
    }
  }
};

} // namespace
} // namespace pw
