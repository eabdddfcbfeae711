// Fusion reads only the forms that --pw-to-linalg writes. Anything else is
// refused here with an error at the op, so that it cannot be misread.

#include "passes/Fusion/Models/Models.h"

#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace pw::fusion {
namespace {

/// Why an op cannot be fused; empty if it can.
using Fault = StringRef;

Fault checkSize(Operation *op) {
  auto constant = dyn_cast<arith::ConstantOp>(op);
  if (constant && isa<DenseElementsAttr>(constant.getValue()))
    return isSupportedTensor(constant.getType()) ? ""
                                                 : "pw has no such tensors";
  if (isa<tensor::DimOp, kernel::StrideOp>(op))
    return isa<BlockArgument>(op->getOperand(0)) &&
                   isa<func::FuncOp>(op->getParentOp())
               ? ""
               : "only an argument can be asked for its sizes";
  return llvm::any_of(op->getResultTypes(), llvm::IsaPred<ShapedType>)
             ? "arithmetic on tensors must be a linalg.generic"
             : "";
}

Fault checkOp(Operation *op) {
  if (Sizes::belongsToPrologue(op))
    return checkSize(op);
  return TypeSwitch<Operation *, Fault>(op)
      .Case([](FusibleOpInterface fusible) { return fusible.checkForm(); })
      .Case([](tensor::CastOp cast) {
        return llvm::all_of(cast->getUsers(), llvm::IsaPred<func::ReturnOp>)
                   ? ""
                   : "only a result may be cast";
      })
      .Case([](tensor::ExtractOp read) {
        auto loop = read.getTensor().getDefiningOp<kernel::LoopOp>();
        return loop && loop->getBlock() != read->getBlock() &&
                       read.getIndices().size() == 1 &&
                       read.getType().isInteger(64)
                   ? ""
                   : "only a loop may read a size, from the vector of i64 "
                     "that an earlier loop gave";
      })
      .Case<kernel::NextOp, func::ReturnOp>([](auto) { return ""; })
      .Default(Fault("fusion does not know it"));
}

} // namespace

LogicalResult checkFusable(func::FuncOp function) {
  if (!function.getBody().hasOneBlock() ||
      !llvm::all_of(function.getArgumentTypes(), isSupportedTensor) ||
      !llvm::all_of(function.getResultTypes(), isSupportedTensor))
    return function.emitOpError(
        "must have one block, and take and return the tensors that pw does");
  for (Operation *op : kernel::listOps(function))
    if (Fault fault = checkOp(op); !fault.empty())
      return op->emitOpError("is not of a form that --pw-to-linalg writes: ")
             << fault;
  return success();
}

} // namespace pw::fusion
