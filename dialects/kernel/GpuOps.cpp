#include "dialects/kernel/GpuOps.h"

#include "dialects/kernel/Syntax.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

#define GET_OP_CLASSES
#include "dialects/kernel/GpuOps.cpp.inc"

namespace pw::kernel {

void KernelDialect::registerGpuOps() {
  addOperations<
#define GET_OP_LIST
#include "dialects/kernel/GpuOps.cpp.inc"
      >();
}

LogicalResult AllReduceOp::verify() {
  SmallVector<Type> expected(getValues().getTypes());
  if (getScan())
    llvm::append_range(expected, getValues().getTypes());
  auto commutes = [](int32_t number) {
    return symbolizeCombiner(number).value_or(Combiner::set) != Combiner::set;
  };
  if (getCombiners().size() != getValues().size() ||
      !llvm::all_of(getCombiners(), commutes) ||
      !llvm::equal(expected, getResultTypes()))
    return emitOpError("needs a combiner and a result of the same type for "
                       "each value, and a second result with `scan`");
  for (Value operand : {getCount(), getStride()})
    if (int64_t known = getConstantIntValue(operand).value_or(1);
        known > maxCudaThreads || known < 1 || !llvm::isPowerOf2_64(known))
      return emitOpError() << "needs a count and a stride that are powers of "
                              "two up to "
                           << maxCudaThreads;
  return success();
}

LogicalResult MatmulOp::verify() {
  Type element = getElementTypeOrSelf(getOut());
  if (getSizes().size() != 4 || !(element.isF32() || element.isF64()))
    return emitOpError("needs four sizes, and elements of f32 or f64");
  return success();
}

} // namespace pw::kernel
