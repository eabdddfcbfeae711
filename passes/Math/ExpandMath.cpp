#include "passes/Math/Functions.h"
#include "passes/Math/Passes.h"

#include "dialects/kernel/Analysis.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace pw {

#define GEN_PASS_DEF_EXPANDMATHPASS
#include "passes/Math/Passes.h.inc"

namespace math {
namespace {

bool isHalf(Type type) {
  return isa<Float16Type, BFloat16Type>(getElementTypeOrSelf(type));
}

/// Starts from the nearer end, so that the ends are exact.
Num lerp(Num a, Num b, Num weight) {
  Num nearA = abs(weight) < 0.5;
  Num end = select(nearA, a, b), step = select(nearA, weight, weight - 1);
  return select(equal(step, 0), end, mad(step, b - a, end));
}

Num expand(kernel::Function function, ArrayRef<Num> x, Type element) {
  using kernel::Function;
  // clang-format off
  switch (function) {
  case Function::rsqrt: return rsqrt(x[0]);
  case Function::exp: return exp(x[0]);
  case Function::exp2: return exp2(x[0]);
  case Function::expm1: return expm1(x[0]);
  case Function::log: return log(x[0]);
  case Function::log2: return log2(x[0]);
  case Function::log10: return log10(x[0]);
  case Function::log1p: return log1p(x[0]);
  case Function::sin: return sin(x[0]);
  case Function::cos: return cos(x[0]);
  case Function::tan: return tan(x[0]);
  case Function::asin: return asin(x[0]);
  case Function::acos: return acos(x[0]);
  case Function::atan: return atan(x[0]);
  case Function::sinh: return sinh(x[0]);
  case Function::cosh: return cosh(x[0]);
  case Function::tanh: return tanh(x[0]);
  case Function::asinh: return asinh(x[0]);
  case Function::acosh: return acosh(x[0]);
  case Function::atanh: return atanh(x[0]);
  case Function::erf: return erf(x[0]);
  case Function::erfc: return erfc(x[0]);
  case Function::sigmoid: return sigmoid(x[0]);
  case Function::softplus: return softplus(x[0]);
  case Function::floor: return floor(x[0]);
  case Function::ceil: return ceil(x[0]);
  case Function::trunc: return trunc(x[0]);
  case Function::frac: return x[0] - trunc(x[0]);
  case Function::round: return round(x[0]);
  case Function::roundeven: return roundEven(x[0]);
  case Function::tanh_slope: return tanhSlope(x[0]);
  case Function::sigmoid_slope: return sigmoidSlope(x[0]);
  case Function::gaussian: return gaussian(x[0]);
  case Function::asin_slope: return asinSlope(x[0]);
  case Function::atan_slope: return atanSlope(x[0]);
  case Function::asinh_slope: return asinhSlope(x[0]);
  case Function::acosh_slope: return acoshSlope(x[0]);
  case Function::atanh_slope: return atanhSlope(x[0]);
  case Function::pow_slope: return powSlope(x[0], x[1]);
  case Function::pow: return pow(x[0], x[1]);
  case Function::hypot: return hypot(x[0], x[1]);
  case Function::fmod: return fmod(x[0], x[1]);
  case Function::remainder: return remainder(x[0], x[1]);
  case Function::atan2: return atan2(x[0], x[1]);
  case Function::lerp: return lerp(x[0], x[1], x[2]);
  case Function::axpy: return mad(x[1], x[2], x[0]);
  case Function::rand: return rand(x[0], x[1], cast<FloatType>(element));
  case Function::randn: return randn(x[0], x[1], cast<FloatType>(element));
  case Function::randperm: return randperm(x[0], x[1], x[2]);
  }
  // clang-format on
  llvm_unreachable("unknown function");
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
    result = expand(call.getFunction(), x, element);
  return isHalf(element) ? narrowToHalf(result, element) : result;
}

} // namespace
} // namespace math

namespace {

struct ExpandMath : impl::ExpandMathPassBase<ExpandMath> {
  using Base::Base;

  void runOnOperation() override {
    llvm::MapVector<Block *, SmallVector<Operation *>> work;
    getOperation().walk([&](Operation *op) {
      if (math::needsExpansion(op))
        work[op->getBlock()].push_back(op);
    });
    SymbolTable symbols(getOperation());
    for (auto &[block, ops] : work) {
      math::Builder builder(symbols,
                            {hasFma, hasRounding, hasF16, hasAvx512, fast},
                            getOperation().getLoc());
      for (Operation *op : ops) {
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
