#include "dialects/kernel/GpuOps.h"

#include "dialects/Elements.h"
#include "dialects/kernel/Syntax.h"
#include "pw/product_form.h"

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
  Type factor = getFactor(), result = getElementTypeOrSelf(getOut());
  Type stored = isHalf(factor) ? IntegerType::get(getContext(), 16) : factor;
  if (getSizes().size() != 4 || !factor.isFloat() || !isElement(factor) ||
      getElementTypeOrSelf(getLhs()) != stored ||
      (result != stored && result != getComputeType(factor)))
    return emitOpError("needs four sizes, buffers of its factors' float type, "
                       "and a result of that type or of their sums'");
  if (getBlock() % PW_PRODUCT_TERMS || getBlock() / PW_PRODUCT_TERMS > 0xFFFF)
    return emitOpError() << "needs a block of " << int{PW_PRODUCT_TERMS}
                         << " terms, or of a small multiple of that";
  return success();
}

} // namespace pw::kernel
