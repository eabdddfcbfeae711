#include "passes/Blocks/Settled.h"

#include "dialects/kernel/Functions.h"
#include "dialects/kernel/Ops.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace pw::blocks {
namespace {

bool isMinusInfinity(Attribute value) {
  return value && matchPattern(value, m_NegInfFloat());
}

Attribute settleScalar(Operation *op, ArrayRef<Attribute> x) {
  Builder builder(op);
  Type type = op->getResult(0).getType();
  if (isa<arith::SelectOp>(op))
    return x[0] ? x[isZero(x[0]) ? 2 : 1] : (x[1] == x[2] ? x[1] : nullptr);
  if (auto math = dyn_cast<kernel::MathOp>(op))
    return llvm::is_contained({kernel::Function::exp, kernel::Function::exp2},
                              math.getFunction()) &&
                   isMinusInfinity(x[0])
               ? builder.getZeroAttr(type)
               : nullptr;
  SmallVector<OpFoldResult> folded;
  if (!llvm::is_contained(x, Attribute())) {
    if (failed(op->fold(x, folded)) || folded.empty())
      return nullptr;
    for (auto [operand, known] : llvm::zip(op->getOperands(), x))
      if (folded.front() == OpFoldResult(operand))
        return known;
    return dyn_cast<Attribute>(folded.front());
  }
  if (isa<arith::MulFOp, arith::AndIOp>(op)
          ? llvm::any_of(x, isZero)
          : isa<arith::DivFOp>(op) && isZero(x[0]))
    return builder.getZeroAttr(type);
  for (Attribute known : x)
    if (isa<arith::AddFOp>(op) ? isMinusInfinity(known)
                               : isa<arith::OrIOp>(op) && type.isInteger(1) &&
                                     known && !isZero(known))
      return known;
  return isa<arith::SubFOp>(op) && isMinusInfinity(x[0]) ? x[0] : nullptr;
}

} // namespace

bool isZero(Attribute value) {
  return value && (matchPattern(value, m_AnyZeroFloat()) ||
                   matchPattern(value, m_Zero()));
}

Attribute settle(linalg::GenericOp op, ArrayRef<Attribute> inputs) {
  DenseMap<Value, Attribute> known;
  for (auto [argument, input] : llvm::zip(op.getRegionInputArgs(), inputs))
    known[argument] = input;
  for (Operation &inner : op.getBody()->without_terminator())
    if (inner.getNumResults() == 1)
      known[inner.getResult(0)] = settleScalar(
          &inner, llvm::map_to_vector(inner.getOperands(), [&](Value operand) {
            return known.lookup(operand);
          }));
  return known.lookup(op.getBody()->getTerminator()->getOperand(0));
}

} // namespace pw::blocks
