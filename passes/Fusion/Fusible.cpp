#include "passes/Fusion/Fusible.h"

#include "passes/Fusion/Trial.h"

using namespace mlir;

#include "passes/Fusion/Fusible.cpp.inc"

namespace pw::fusion {

Part Cut::getPart(OpOperand &use) const {
  for (auto [own, part] : uses)
    if (own == &use)
      return part;
  return whole;
}

Cut cutAlike(Operation *op, Part part) {
  Cut cut{.result = part};
  for (OpOperand &use : op->getOpOperands())
    if (isa<TensorType>(use.get().getType()) &&
        (part != partial || !isDestination(use.get())))
      cut.uses.emplace_back(&use, part);
  return cut;
}

SmallVector<Cut> cutOutsideWholeDims(Operation *op) {
  SmallVector<int64_t> wholeDims = cast<FusibleOpInterface>(op).getWholeDims();
  SmallVector<Cut> cuts;
  for (int64_t dim :
       llvm::seq(cast<ShapedType>(op->getResult(0).getType()).getRank()))
    if (!llvm::is_contained(wholeDims, dim))
      cuts.push_back(cutAlike(op, dim));
  return cuts;
}

void addWithWholeDims(Operation *op, Trial &trial, Node &node,
                      const Point &loops) {
  for (int64_t dim : cast<FusibleOpInterface>(op).getWholeDims())
    node.over |= kernel::getAxes(loops[dim]);
  trial.requireRow(node);
  trial.offerResult();
  for (Value operand : op->getOperands())
    node.inputs.push_back(trial.needAlongRow({operand, loops}));
}

Value cloneOnOperands(Operation *op, OpBuilder &builder, ValueRange operands,
                      const IRMapping &scalars) {
  // An op may be copied twice, so its own values stay out of the mapping.
  Operation *copy = builder.clone(*op);
  copy->walk([&](Operation *inner) {
    for (OpOperand &use : inner->getOpOperands())
      use.set(scalars.lookupOrDefault(use.get()));
  });
  copy->setOperands(operands);
  return copy->getResult(0);
}

bool isInMemory(Value tensor) {
  FusibleOpInterface op = getProducer(tensor);
  return !op || op.isInMemory();
}

bool isLayout(Value tensor) {
  FusibleOpInterface op = getProducer(tensor);
  return op && op.isLayout();
}

bool isPointwise(Value tensor) {
  FusibleOpInterface op = getProducer(tensor);
  return op && op.isPointwise();
}

bool isRoot(Value tensor) {
  FusibleOpInterface op = getProducer(tensor);
  return op && op.isRoot();
}

bool isProduct(Value tensor) {
  return tensor.getDefiningOp<linalg::ContractionOpInterface>();
}

OpOperand *findUpdatedOperand(Operation *op) {
  auto fusible = dyn_cast_or_null<FusibleOpInterface>(op);
  return fusible ? fusible.getUpdatedOperand() : nullptr;
}

bool isDestination(Value tensor) {
  return isa_and_nonnull<tensor::EmptyOp, linalg::FillOp>(
      tensor.getDefiningOp());
}

Value skipLayouts(Value tensor) {
  while (isLayout(tensor))
    tensor = tensor.getDefiningOp()->getOperand(0);
  return tensor;
}

} // namespace pw::fusion
