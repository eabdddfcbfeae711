#include "dialects/kernel/Ops.h"

using namespace mlir;

namespace pw::kernel {

LogicalResult MathOp::verify() {
  using enum Function;
  size_t arity = 1;
  if (llvm::is_contained({lerp, axpy, randperm}, getFunction()))
    arity = 3;
  else if (getFunction() >= pow_slope)
    arity = 2;
  if (getInputs().size() != arity)
    return emitOpError() << "needs " << arity << " operands for "
                         << stringifyFunction(getFunction());
  return success();
}

int64_t MathOp::getCost() {
  using enum Function;
  if (llvm::is_contained(
          {floor, ceil, trunc, frac, round, roundeven, lerp, axpy},
          getFunction()))
    return 2;
  return getFunction() >= rand ? 100 : 20;
}

} // namespace pw::kernel
