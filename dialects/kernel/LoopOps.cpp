#include "dialects/kernel/Analysis.h"

#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace pw::kernel {
namespace {

/// The results that are used, and the carries that those depend on.
BitVector findNeeded(LoopOp loop) {
  Operation *end = loop.getBody()->getTerminator();
  BitVector slots(end->getNumOperands());
  llvm::SetVector<Value> needed;
  auto keep = [&](unsigned slot) {
    slots.set(slot);
    needed.insert(end->getOperand(slot));
  };
  for (auto [slot, result] : llvm::enumerate(loop.getTensors()))
    if (!result.use_empty() || (slot == 0 && loop.getGuarded()))
      keep(slot);
  for (size_t i = 0; i < needed.size(); ++i) {
    Value value = needed[i];
    if (value.getParentBlock() != loop.getBody() || value == loop.getStep())
      continue;
    if (auto current = dyn_cast<BlockArgument>(value))
      keep(current.getArgNumber() - 1);
    else
      value.getDefiningOp()->walk(
          [&](Operation *inner) { needed.insert_range(inner->getOperands()); });
  }
  return slots;
}

void prune(LoopOp loop) {
  pruneLoops(*loop.getBody());
  BitVector slots = findNeeded(loop);
  size_t carried = loop.getCarries().size();
  if (!slots.all()) {
    SmallVector<Type> types;
    SmallVector<Value> firsts, results;
    SmallVector<int64_t> dims;
    for (unsigned slot : slots.set_bits()) {
      results.push_back(loop.getTensors()[slot]);
      types.push_back(results.back().getType());
      if (slot < carried)
        firsts.push_back(loop.getCarries()[slot]);
      else
        dims.push_back(loop.getDims()[slot - carried]);
    }
    loop.getBody()->getTerminator()->eraseOperands(slots.flip());
    pruneLoops(*loop.getBody());
    loop.getBody()->eraseArguments([&](BlockArgument argument) {
      return argument.getArgNumber() && slots[argument.getArgNumber() - 1];
    });
    OpBuilder builder(loop);
    auto lean = LoopOp::create(builder, loop.getLoc(), types, loop.getSteps(),
                               firsts, dims);
    lean.setGuarded(loop.getGuarded());
    lean.setIndependent(loop.getIndependent());
    lean.setOrdered(loop.getOrdered());
    lean.setReverse(loop.getReverse());
    lean->setDiscardableAttrs(loop->getDiscardableAttrDictionary());
    lean.getRegion().takeBody(loop.getRegion());
    loop.getTaken().replaceAllUsesWith(lean.getTaken());
    for (auto [old, result] : llvm::zip(results, lean.getTensors()))
      old.replaceAllUsesWith(result);
    loop.erase();
  }
}

} // namespace

void LoopOp::build(OpBuilder &builder, OperationState &state, TypeRange tensors,
                   Value steps, ValueRange carries, ArrayRef<int64_t> dims) {
  state.addOperands(steps);
  state.addOperands(carries);
  state.addTypes(builder.getIndexType());
  state.addTypes(tensors);
  auto &properties = state.getOrAddProperties<Properties>();
  properties.operandSegmentSizes = {1, 0, static_cast<int32_t>(carries.size())};
  if (!dims.empty())
    properties.dims = builder.getDenseI64ArrayAttr(dims);
  Block &body = state.addRegion()->emplaceBlock();
  body.addArgument(builder.getIndexType(), state.location);
  for (Value carry : carries)
    body.addArgument(carry.getType(), state.location);
}

LogicalResult LoopOp::verifyRegions() {
  Block *body = getBody();
  TypeRange carried(getCarries());
  if (body->empty() || !isa<NextOp>(body->back()) || !body->getNumArguments() ||
      !getStep().getType().isIndex() ||
      TypeRange(ValueRange(getCurrent())) != carried)
    return emitOpError("needs a body that takes the step and the carries, and "
                       "ends in kernel.next");
  TypeRange handed = body->back().getOperandTypes();
  if (handed.size() != getTensors().size() ||
      handed.size() != carried.size() + getDims().size())
    return emitOpError("needs a value and a result for each carry, and for "
                       "each of its dims");
  if (TypeRange(getLast()) != carried ||
      handed.take_front(carried.size()) != carried)
    return emitOpError("must keep the types of its carries");
  for (auto [slab, stack, dim] :
       llvm::zip(getSlabs(), getStacks(), getDims())) {
    auto part = cast<RankedTensorType>(slab.get().getType()),
         whole = cast<RankedTensorType>(stack.getType());
    SmallVector<int64_t> shape(whole.getShape());
    bool fits = dim >= 0 && dim < part.getRank() && dim < whole.getRank();
    if (fits)
      shape[dim] = part.getDimSize(dim);
    if (!fits || whole.clone(shape) != part)
      return emitOpError() << "cannot lay " << part << " side by side along "
                           << dim << " in " << whole;
  }
  if (getGuarded() &&
      (carried.empty() || !getDims().empty() ||
       carried.front() !=
           RankedTensorType::get({}, IntegerType::get(getContext(), 1))))
    return emitOpError(
        "is guarded, so it needs a tensor<i1> as its first carry, and no dims");
  if (getFlag() && !getElementTypeOrSelf(getFlag()).isInteger(8))
    return emitOpError("needs a flag of bytes");
  if (getIndependent() && (getFlag() || !carried.empty()))
    return emitOpError("is independent, so it can have no flag and no carry");
  return success();
}

void pruneLoops(Block &block) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block))) {
    if (isOpTriviallyDead(&op))
      op.erase();
    else if (auto loop = dyn_cast<LoopOp>(op))
      prune(loop);
  }
}

void forEachStep(Block &block, function_ref<void(Operation *)> visit) {
  for (Operation &op : llvm::make_early_inc_range(block)) {
    if (auto loop = dyn_cast<LoopOp>(op))
      forEachStep(*loop.getBody(), visit);
    visit(&op);
  }
}

} // namespace pw::kernel
