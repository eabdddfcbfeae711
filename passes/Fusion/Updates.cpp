#include "passes/Fusion/Updates.h"

#include "passes/Fusion/Indexing.h"

#include "mlir/IR/IRMapping.h"

using namespace mlir;
using pw::kernel::LoopOp;

namespace pw::fusion {
namespace {

bool isCarry(Value tensor) {
  auto loop = tensor.getDefiningOp<LoopOp>();
  if (!loop)
    return isa<BlockArgument>(tensor) &&
           isa<LoopOp>(tensor.getParentBlock()->getParentOp());
  return llvm::is_contained(loop.getLast(), tensor);
}

/// Whether the use gives the value its place in memory.
bool isPlacing(OpOperand &use) {
  Operation *user = use.getOwner();
  return &use == findUpdatedOperand(user) ||
         isa<tensor::ConcatOp, LoopOp>(user) ||
         user->hasTrait<OpTrait::IsTerminator>();
}

/// Whether a use other than `base` stores the tensor, or a view of it, as it
/// is.
bool isPlacedElsewhere(Value tensor, OpOperand &base) {
  return llvm::any_of(tensor.getUses(), [&](OpOperand &use) {
    Operation *user = use.getOwner();
    if (&use == &base || isPlacing(use))
      return &use != &base;
    return (isa<tensor::CastOp>(user) || isLayout(user->getResult(0))) &&
           isPlacedElsewhere(user->getResult(0), base);
  });
}

/// Whether an update may start from the argument's own buffer.
bool canOverwrite(OpOperand &base, Value argument) {
  auto isOnlyView = [&](Operation *user) {
    return user == base.get().getDefiningOp() || isa<tensor::DimOp>(user);
  };
  return getStored(base.get()) == argument &&
         (base.get() == argument ||
          llvm::all_of(argument.getUsers(), isOnlyView)) &&
         !isPlacedElsewhere(argument, base);
}

/// Whether `op` can run before `update`, and before the updates that follow.
bool canRunBefore(Operation *op, Operation *update) {
  llvm::SetVector<Operation *> cone;
  cone.insert(op);
  for (size_t i = 0; i < cone.size(); ++i) {
    Operation *next = cone[i];
    if (!next || next->getBlock() != update->getBlock() ||
        next->isBeforeInBlock(update))
      continue;
    if (isa<LoopOp>(next) || findUpdatedOperand(next))
      return false;
    next->walk([&](Operation *inner) {
      for (Value operand : inner->getOperands())
        cone.insert(operand.getDefiningOp());
    });
  }
  return true;
}

/// Copies the ops that give `tensor`, as far as they are on tensors.
Value cloneCone(OpBuilder &builder, Value tensor, IRMapping &copies) {
  Operation *op = tensor.getDefiningOp();
  if (isa<TensorType>(tensor.getType()) && !copies.contains(tensor)) {
    for (Value operand : op->getOperands())
      cloneCone(builder, operand, copies);
    builder.clone(*op, copies);
  }
  return copies.lookupOrDefault(tensor);
}

/// Returns whether `value` is then from before the loop.
bool hoistLayout(Value value, LoopOp loop) {
  if (value.getParentBlock() != loop.getBody())
    return true;
  Operation *op = value.getDefiningOp();
  if (!op || !isa<TensorType>(value.getType()) ||
      (!isLayout(value) && !isa<tensor::EmptyOp>(op)) ||
      !llvm::all_of(op->getOperands(),
                    [&](Value operand) { return hoistLayout(operand, loop); }))
    return false;
  op->moveBefore(loop);
  return true;
}

} // namespace

Value getStored(Value base) {
  auto view = base.getDefiningOp<kernel::ViewOp>();
  return view && isa<BlockArgument>(view.getSource()) &&
                 isa<func::FuncOp>(
                     view.getSource().getParentBlock()->getParentOp())
             ? view.getSource()
             : base;
}

void settleInvariants(func::FuncOp function) {
  for (LoopOp loop : kernel::listOps<LoopOp>(function)) {
    IRMapping copies;
    auto builder = OpBuilder::atBlockBegin(loop.getBody());
    for (Operation &op : *loop.getBody())
      for (OpOperand &use : op.getOpOperands())
        if (isa<TensorType>(use.get().getType()) &&
            use.get().getParentBlock() != loop.getBody() &&
            isUniform(use.get()))
          use.set(cloneCone(builder, use.get(), copies));
    for (Operation *op :
         llvm::to_vector(llvm::make_pointer_range(*loop.getBody())))
      if (op->getNumResults() == 1 && isProduct(op->getResult(0)))
        hoistLayout(op->getOperand(1), loop);
  }
  kernel::eraseDeadOps(function.front());
}

Updates::Updates(func::FuncOp function, Sizes &sizes) : sizes(sizes) {
  visit(function.front());
}

OpOperand *Updates::getBase(Value tensor) const {
  if (OpOperand *base = findUpdatedOperand(tensor.getDefiningOp()))
    return base;
  if (!pinned.contains(tensor))
    return nullptr;
  return &tensor.getDefiningOp<LoopOp>()
              .getCarriesMutable()[cast<OpResult>(tensor).getResultNumber() -
                                   1];
}

std::optional<SmallVector<Value>> Updates::findReaders(OpOperand &base) const {
  Operation *update = base.getOwner();
  SmallVector<Value> readers, views{base.get()};
  while (!views.empty()) {
    Value view = views.pop_back_val();
    for (OpOperand &use : view.getUses()) {
      if (&use == &base)
        continue;
      Operation *user = use.getOwner(),
                *reader = update->getBlock()->findAncestorOpInBlock(*user);
      if (reader == user && isPlacing(use)) {
        // The tensor itself gets a copy there, before anything is planned.
        if (skipViews(view) != base.get() && view != base.get())
          readers.push_back(isa<tensor::ConcatOp, kernel::NextOp>(user)
                                ? skipUnitViews(view, sizes)
                                : view);
      } else if (reader == user && isLayout(user->getResult(0))) {
        views.push_back(user->getResult(0));
      } else if (!canRunBefore(reader, update)) {
        return std::nullopt;
      } else if (!isa<LoopOp>(reader)) {
        readers.push_back(reader->getResult(0));
      }
    }
  }
  return readers;
}

void Updates::copy(OpOperand &use) {
  ImplicitLocOpBuilder builder(use.get().getLoc(), use.getOwner());
  Value source = use.get();
  if (auto cast = source.getDefiningOp<tensor::CastOp>())
    source = cast.getSource();
  use.set(copyTensor(builder, source, sizes));
}

/// Whether a use in `block` may not choose where the tensor is stored.
bool Updates::hasPlaceOfItsOwn(Value tensor, Block *block) const {
  if (auto view = skipViews(tensor).getDefiningOp<kernel::ViewOp>();
      view && isCarry(view.getSource()))
    return true;
  return llvm::any_of(
      ArrayRef{tensor, skipUnitViews(tensor, sizes), skipViews(tensor)},
      [&](Value source) {
        return source.getParentBlock() != block || isCarry(source) ||
               findUpdatedOperand(source.getDefiningOp());
      });
}

bool Updates::linkChain(OpOperand &end,
                        function_ref<bool(OpOperand &)> isStart) {
  SmallVector<OpOperand *> chain{&end};
  Value tensor = end.get();
  if (auto cast = tensor.getDefiningOp<tensor::CastOp>())
    tensor = cast.getSource();
  while (OpOperand *base = getBase(tensor)) {
    tensor = base->get();
    if (tensor.getParentBlock() != end.getOwner()->getBlock() ||
        !findReaders(*base))
      break;
    chain.push_back(base);
  }
  if (!isStart(*chain.back()))
    return false;
  links.insert_range(chain);
  for (OpOperand *link : chain)
    claimed.insert(link->get());
  return true;
}

/// Finds the carries whose next value is a chain of updates of their own.
void Updates::pinUpdatedCarries(LoopOp loop) {
  for (auto [current, next, last] :
       llvm::zip(loop.getCurrent(), loop.getNext(), loop.getLast())) {
    bool isUpdated = linkChain(
        next, [&](OpOperand &first) { return first.get() == current; });
    if (isUpdated || isOneInteger(loop.getSteps()) ||
        (loop.getGuarded() && next.getOperandNumber() == 0))
      pinned.insert(last);
  }
}

/// A carry that only takes over another's value may stay as it is: the two
/// share a ring of buffers.
void Updates::isolateNext(LoopOp loop) {
  auto getSlot = [&](Value value) -> std::optional<unsigned> {
    auto current = dyn_cast<BlockArgument>(value);
    if (!current || current.getOwner() != loop.getBody())
      return std::nullopt;
    return current.getArgNumber() - 1;
  };
  auto isPinned = [&](unsigned slot) {
    return pinned.contains(loop.getLast()[slot]);
  };
  auto follows = [&](unsigned slot) {
    std::optional<unsigned> leader = getSlot(loop.getNext()[slot].get());
    if (!leader || isPinned(slot) || isPinned(*leader))
      return false;
    // A circle of followers has no leader, and is broken here.
    std::optional<unsigned> ahead = leader;
    for (size_t i = 0; ahead && ahead != slot && i < loop.getNext().size(); ++i)
      ahead = getSlot(loop.getNext()[*ahead].get());
    return ahead != slot && claimed.insert(loop.getCurrent()[*leader]).second;
  };
  for (OpOperand &use : loop.getBody()->getTerminator()->getOpOperands())
    if (!links.contains(&use) && hasPlaceOfItsOwn(use.get(), loop.getBody()) &&
        !(use.getOperandNumber() < loop.getNext().size() &&
          follows(use.getOperandNumber())))
      copy(use);
}

void Updates::isolateResults(func::FuncOp function) {
  DenseMap<uint64_t, Value> hosts;
  for (unsigned i = 0; i < function.getFunctionType().getNumInputs(); ++i)
    if (auto result =
            function.getArgAttrOfType<IntegerAttr>(i, kernel::inPlaceAttrName))
      hosts[result.getValue().getZExtValue()] = function.getArgument(i);
  MutableArrayRef<OpOperand> results =
      function.front().getTerminator()->getOpOperands();
  for (OpOperand &use : results)
    if (Value host = hosts.lookup(use.getOperandNumber());
        host && getBase(skipViews(use.get())) &&
        !claimed.contains(skipViews(use.get())) &&
        linkChain(use,
                  [&](OpOperand &first) { return canOverwrite(first, host); }))
      claimed.insert(skipViews(use.get()));
  for (OpOperand &use : results) {
    Value tensor = skipViews(use.get());
    if (!links.contains(&use) &&
        (getBase(tensor) ? hosts.contains(use.getOperandNumber()) ||
                               !claimed.insert(tensor).second
                         : isCarry(tensor)))
      copy(use);
  }
}

/// Outside loops, a copy is cheap beside the kernels that other readers would
/// cost.
void Updates::isolateBase(OpOperand &base) {
  Value tensor = base.get();
  Operation *update = base.getOwner();
  auto loop = dyn_cast<LoopOp>(update);
  bool isPinned =
      !loop ||
      pinned.contains(loop.getLast()[base.getOperandNumber() -
                                     loop.getCarries().getBeginOperandIndex()]);
  bool isFresh =
      tensor.hasOneUse() &&
      (isPointwise(tensor) || tensor.getDefiningOp<tensor::EmptyOp>());
  auto continuesChain = [&] {
    return isPinned && getBase(tensor) &&
           (tensor.hasOneUse() ||
            (isa<LoopOp>(update->getParentOp()) && findReaders(base))) &&
           claimed.insert(tensor).second;
  };
  if (!links.contains(&base) &&
      (tensor.getParentBlock() != update->getBlock() ||
       !(isFresh || continuesChain())))
    copy(base);
}

void Updates::visit(Block &block) {
  for (LoopOp inner : block.getOps<LoopOp>())
    visit(*inner.getBody());
  if (auto loop = dyn_cast<LoopOp>(block.getParentOp())) {
    pinUpdatedCarries(loop);
    isolateNext(loop);
  } else {
    isolateResults(cast<func::FuncOp>(block.getParentOp()));
  }
  for (Operation &op : block) {
    if (OpOperand *base = findUpdatedOperand(&op))
      isolateBase(*base);
    else if (auto loop = dyn_cast<LoopOp>(op))
      for (OpOperand &first : loop.getCarriesMutable())
        isolateBase(first);
    else if (isa<tensor::ConcatOp>(op))
      for (OpOperand &part : op.getOpOperands())
        if (hasPlaceOfItsOwn(part.get(), &block))
          copy(part);
  }
}

} // namespace pw::fusion
