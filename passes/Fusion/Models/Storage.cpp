// The ops that say where a tensor is stored, and are never part of a kernel:
// destinations, concats and loops.

#include "passes/Fusion/Models/Models.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;
using pw::kernel::LoopOp;

namespace pw::fusion {
namespace {

template <typename Model, typename Op>
struct InMemoryModel : FusibleOpInterface::ExternalModel<Model, Op> {
  bool isInMemory(Operation *) const { return true; }
  bool isRoot(Operation *) const { return false; }
};

/// A destination has no elements of its own, so nothing may read it.
StringRef checkDestination(Operation *op) {
  for (OpOperand &use : op->getUses()) {
    auto user = dyn_cast<DestinationStyleOpInterface>(use.getOwner());
    bool isUpdated = (&use == findUpdatedOperand(use.getOwner()) ||
                      isa<LoopOp>(use.getOwner())) &&
                     isa<tensor::EmptyOp>(op) && op->hasOneUse();
    if (!isUpdated && (!user || !user.isDpsInit(&use)))
      return "it may only be the destination of another op";
  }
  return op->getNumResults() ? "" : "it must give a tensor";
}

struct EmptyModel : InMemoryModel<EmptyModel, tensor::EmptyOp> {
  StringRef checkForm(Operation *op) const { return checkDestination(op); }

  Shape getResultShape(Operation *op, unsigned, Sizes &) const {
    return normalize(cast<tensor::EmptyOp>(op).getMixedSizes());
  }

  Value cloneForRange(Operation *op, ImplicitLocOpBuilder &builder, ValueRange,
                      const Shape &shape, const IRMapping &) const {
    return tensor::EmptyOp::create(builder, shape,
                                   getElementTypeOrSelf(op->getResult(0)));
  }
};

struct FillModel : InMemoryModel<FillModel, linalg::FillOp> {
  StringRef checkForm(Operation *op) const { return checkDestination(op); }

  Shape getResultShape(Operation *op, unsigned, Sizes &sizes) const {
    return getShape(cast<linalg::FillOp>(op).getOutputs().front(), sizes);
  }
};

struct ConcatModel : InMemoryModel<ConcatModel, tensor::ConcatOp> {
  Shape getResultShape(Operation *op, unsigned, Sizes &sizes) const {
    auto concat = cast<tensor::ConcatOp>(op);
    uint64_t dim = concat.getDim();
    Shape shape = getShape(concat.getInputs()[0], sizes);
    for (Value part : concat.getInputs().drop_front())
      shape[dim] = sizes.add(shape[dim], getShape(part, sizes)[dim]);
    if (int64_t known = concat.getType().getShape()[dim];
        ShapedType::isStatic(known))
      shape[dim] = sizes.constant(known);
    return shape;
  }

  SmallVector<int64_t> getWholeDims(Operation *op) const {
    return {static_cast<int64_t>(cast<tensor::ConcatOp>(op).getDim())};
  }

  bool isAdditive(Operation *) const { return true; }
};

/// Fusion and the tiler work inside a loop, on the ops of its body.
struct LoopModel : FusibleOpInterface::ExternalModel<LoopModel, LoopOp> {
  StringRef checkForm(Operation *op) const {
    auto loop = cast<LoopOp>(op);
    return loop.getFlag() || !loop.getTaken().use_empty()
               ? "a loop on tensors has no flag, and no use for its count"
               : "";
  }

  /// Result 0 is the count of steps. The carries and the stacks follow.
  Shape getResultShape(Operation *op, unsigned number, Sizes &sizes) const {
    auto loop = cast<LoopOp>(op);
    size_t slot = number - 1, carried = loop.getCarries().size();
    if (slot < carried)
      return getShape(loop.getCarries()[slot], sizes);
    Shape shape = getShape(loop.getSlabs()[slot - carried].get(), sizes);
    Size &joined = shape[loop.getDims()[slot - carried]];
    joined = sizes.multiply(joined, loop.getSteps());
    return shape;
  }

  bool isRoot(Operation *) const { return false; }
  SmallVector<Cut> listCuts(Operation *, Sizes &) const { return {}; }
};

} // namespace

void registerStorageModels(DialectRegistry &registry) {
  attachModel<tensor::TensorDialect, tensor::EmptyOp, EmptyModel>(registry);
  attachModel<linalg::LinalgDialect, linalg::FillOp, FillModel>(registry);
  attachModel<tensor::TensorDialect, tensor::ConcatOp, ConcatModel>(registry);
  attachModel<kernel::KernelDialect, LoopOp, LoopModel>(registry);
}

} // namespace pw::fusion
