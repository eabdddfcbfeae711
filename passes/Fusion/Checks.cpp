// Fusion reads only the forms that --pw-to-linalg writes. Anything else is
// refused here, at the op, rather than misread.

#include "passes/Fusion/Indexing.h"

#include "dialects/Elements.h"
#include "mlir/IR/Matchers.h"
#include "mlir/IR/TypeUtilities.h"
#include "llvm/ADT/TypeSwitch.h"

using namespace mlir;

namespace pw::fusion {
namespace {

/// Why an op cannot be fused; empty if it can.
using Fault = StringRef;

bool isTensor(Type type) {
  auto tensor = dyn_cast<RankedTensorType>(type);
  return tensor && isElement(tensor.getElementType()) && !tensor.getEncoding();
}

/// Whether `init` is filled with the value that `combiner` starts from.
bool isNeutral(Value init, kernel::Combiner combiner) {
  auto fill = init.getDefiningOp<linalg::FillOp>();
  Attribute value;
  return fill && matchPattern(fill.getInputs()[0], m_Constant(&value)) &&
         value == kernel::getIdentity(combiner, getElementTypeOrSelf(init));
}

Fault checkReduction(linalg::GenericOp op) {
  Block &body = *op.getBody();
  auto combiner = kernel::matchCombiner(&body.front());
  if (op.getNumDpsInputs() != 1 || !op.getIndexingMapsArray()[0].isIdentity() ||
      body.getOperations().size() != 2 || !combiner ||
      body.getTerminator()->getOperand(0) != body.front().getResult(0) ||
      !std::ranges::is_permutation(llvm::to_vector(body.front().getOperands()),
                                   SmallVector<Value>(body.getArguments())))
    return "a reduction must only combine the elements of one operand";
  SmallVector<unsigned> kept;
  op.getParallelDims(kept);
  if (op.getIndexingMapsArray().back() !=
      AffineMap::getMultiDimMapWithTargets(op.getNumLoops(), kept,
                                           op.getContext()))
    return "a reduction must keep its other axes in order";
  return isNeutral(op.getDpsInits()[0], *combiner)
             ? ""
             : "a reduction must start from its neutral value";
}

Fault checkGeneric(linalg::GenericOp op) {
  if (op.getNumResults() != 1 || !llvm::all_of(op.getOperandTypes(), isTensor))
    return "it must take tensors, and give one";
  if (!llvm::all_of(op.getIndexingMapsArray(), [](AffineMap map) {
        return map.isProjectedPermutation(true);
      }))
    return "each index must be a loop or 0";
  if (op.getNumReductionLoops())
    return checkReduction(op);
  if (!op.getIndexingMapsArray().back().isIdentity() ||
      !op.getDpsInits()[0].getDefiningOp<tensor::EmptyOp>() ||
      !op.getBody()->getArguments().back().use_empty())
    return "it must write a new tensor in the order of its loops";
  for (Operation &inner : *op.getBody())
    if (inner.getNumRegions() || !isMemoryEffectFree(&inner) ||
        (&inner != findLookup(op) &&
         llvm::any_of(inner.getOperandTypes(), llvm::IsaPred<ShapedType>)))
      return "its body must be straight-line work on scalars, with one lookup "
             "at most";
  return "";
}

template <typename Op>
Fault checkProduct(Op op) {
  Type factor = getElementTypeOrSelf(op.getOperand(0)),
       sum = factor.isBF16() ? Float32Type::get(op.getContext()) : factor;
  if (op.getNumResults() != 1 || op.hasUserDefinedMaps() ||
      getElementTypeOrSelf(op.getOperand(1)) != factor ||
      getElementTypeOrSelf(op.getOperand(2)) != sum ||
      !isa<Float32Type, Float64Type>(sum))
    return "a product must be a plain one, of f32 or f64 tensors, or of bf16 "
           "into f32";
  return isNeutral(op.getDpsInits()[0], kernel::Combiner::add)
             ? ""
             : "a product must start from 0";
}

/// For the ops that give a tensor with no elements of its own.
Fault checkUses(Operation *op) {
  for (OpOperand &use : op->getUses()) {
    auto user = dyn_cast<DestinationStyleOpInterface>(use.getOwner());
    auto scatter = dyn_cast<kernel::ScatteredOp>(use.getOwner());
    bool isBase = (scatter ? &use == &scatter.getBaseMutable()
                           : isa<kernel::LoopOp>(use.getOwner())) &&
                  isa<tensor::EmptyOp>(op) && op->hasOneUse();
    if (!isBase && (!user || !user.isDpsInit(&use)))
      return "it may only be the destination of another op";
  }
  return op->getNumResults() ? "" : "it must give a tensor";
}

Fault checkSize(Operation *op) {
  auto constant = dyn_cast<arith::ConstantOp>(op);
  if (constant && isa<DenseElementsAttr>(constant.getValue()))
    return isTensor(constant.getType()) ? "" : "pw has no such tensors";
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
      .Case<linalg::GenericOp>(checkGeneric)
      .Case<linalg::MatmulOp, linalg::BatchMatmulOp>(
          [](auto product) { return checkProduct(product); })
      .Case<tensor::EmptyOp, linalg::FillOp>(checkUses)
      .Case([](tensor::ExtractSliceOp slice) {
        return slice.getType().getRank() == slice.getSourceType().getRank()
                   ? ""
                   : "a slice must keep every axis";
      })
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
      .Case([](kernel::LoopOp loop) {
        return loop.getFlag() || !loop.getTaken().use_empty()
                   ? "a loop on tensors has no flag, and no use for its count"
                   : "";
      })
      .Case<tensor::ConcatOp, kernel::NextOp, kernel::ScannedOp,
            kernel::ScatteredOp, kernel::StridedOp, kernel::ViewOp,
            func::ReturnOp>([](auto) { return ""; })
      .Default(Fault("fusion does not know it"));
}

} // namespace

LogicalResult checkFusable(func::FuncOp function) {
  if (!function.getBody().hasOneBlock() ||
      !llvm::all_of(function.getArgumentTypes(), isTensor) ||
      !llvm::all_of(function.getResultTypes(), isTensor))
    return function.emitOpError(
        "must have one block, and take and return the tensors that pw does");
  for (Operation *op : kernel::listOps(function))
    if (Fault fault = checkOp(op); !fault.empty())
      return op->emitOpError("is not of a form that --pw-to-linalg writes: ")
             << fault;
  return success();
}

} // namespace pw::fusion
