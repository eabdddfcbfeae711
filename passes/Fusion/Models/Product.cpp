// Matrix products. The matrix kernel reads both operands from memory, in any
// layout, so only the work after a product fuses with it.

#include "passes/Fusion/KernelWriter.h"
#include "passes/Fusion/Models/Models.h"
#include "passes/Fusion/Trial.h"

#include "dialects/Elements.h"
#include "dialects/kernel/ProductCall.h"
#include "passes/Target/ProductTypes.h"

using namespace mlir;

namespace pw::fusion {
namespace {

/// Whether an operand that every step of a loop would transpose is better
/// transposed once, before the loop. One that does not fit the cache is not,
/// since it costs no more to transpose it a panel at a time.
bool isWorthRepacking(Value operand, const Element &source, Operation *product,
                      Trial &trial) {
  if (operand.getParentBlock() == product->getBlock())
    return false;
  unsigned rank = trial.getRank();
  Size stride = getPosition(source, rank + 1, trial.sizes).strides[rank - 1];
  return !isZeroInteger(stride) && !isOneInteger(stride) &&
         kernel::getVolume(getShape(operand, trial.sizes)).value_or(0) <=
             trial.costs.getCapacity(Level::block);
}

template <typename Op>
struct ProductModel : FusibleOpInterface::ExternalModel<ProductModel<Op>, Op> {
  StringRef checkForm(Operation *op) const {
    Type factor = getElementTypeOrSelf(op->getOperand(0)),
         sum = multipliesAsItIs(factor, op) ? getComputeType(factor) : factor;
    if (op->getNumResults() != 1 || cast<Op>(op).hasUserDefinedMaps() ||
        getElementTypeOrSelf(op->getOperand(1)) != factor ||
        getElementTypeOrSelf(op->getOperand(2)) != sum ||
        !isa<Float32Type, Float64Type>(sum))
      return "a product must be a plain one, of f32 or f64 tensors, or of bf16 "
             "into f32";
    return isNeutral(op->getOperand(2), kernel::Combiner::add)
               ? ""
               : "a product must start from 0";
  }

  Shape getResultShape(Operation *op, unsigned, Sizes &sizes) const {
    return getShape(op->getOperand(2), sizes);
  }

  void addToKernel(Operation *op, Trial &trial, Node &node,
                   const Point &point) const {
    Sizes &sizes = trial.sizes;
    unsigned rank = trial.getRank();
    trial.requireProductTiles();
    trial.offerResult();
    // The summed dimension is one more axis.
    Point loops = point;
    for (Linear &index : loops)
      index.strides.push_back(sizes.constant(0));
    loops.append(spanAxes(sizes.constant(2), rank, rank + 1, sizes));
    auto product = cast<Op>(op);
    for (auto [input, map] :
         llvm::zip(product.getInputs(), product.getIndexingMapsArray())) {
      Element given{input, applyMap(map, loops, rank + 1, sizes)};
      Element source = skipLayout(given, rank + 1, sizes);
      node.inputs.push_back(trial.needStored(
          isWorthRepacking(input, source, op, trial) ? given : source));
    }
  }

  Value writeElement(Operation *op, KernelWriter &writer,
                     const Node &node) const {
    auto writeFiber = [&](unsigned input) -> Value {
      auto [buffer, position] = writer.findStored(input, writer.getRank() + 1);
      Value along = writer.sizes.value(position.strides.pop_back_val());
      return kernel::createAccess<kernel::FiberOp>(
          writer.builder, writer.builder.getLoc(), position,
          RankedTensorType::get(ShapedType::kDynamic,
                                getElementTypeOrSelf(buffer)),
          buffer, along);
    };
    Value lhs = writeFiber(node.inputs[0]), rhs = writeFiber(node.inputs[1]);
    Size length = getShape(op->getOperand(0), writer.sizes).back();
    auto dot = kernel::DotOp::create(writer.builder,
                                     getElementTypeOrSelf(op->getResult(0)),
                                     lhs, rhs, writer.sizes.value(length));
    if (getElementTypeOrSelf(op->getOperand(0)).isF16())
      dot->setAttr(kernel::f16AttrName, writer.builder.getUnitAttr());
    return dot;
  }

  SmallVector<Cut> listCuts(Operation *op, Sizes &) const {
    return cutEachLoop(cast<linalg::LinalgOp>(op));
  }
};

} // namespace

void registerProductModels(DialectRegistry &registry) {
  using namespace linalg;
  attachModel<LinalgDialect, MatmulOp, ProductModel<MatmulOp>>(registry);
  attachModel<LinalgDialect, BatchMatmulOp, ProductModel<BatchMatmulOp>>(
      registry);
}

} // namespace pw::fusion
