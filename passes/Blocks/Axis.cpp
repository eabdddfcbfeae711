#include "passes/Blocks/Axis.h"

#include "passes/Blocks/Whiles.h"
#include "passes/Fusion/Indexing.h"
#include "passes/Target/CostModel.h"

using namespace mlir;
using namespace pw::fusion;
using pw::kernel::Combiner;
using pw::kernel::LoopOp;

namespace pw::blocks {
namespace {

/// A lookup belongs to its linalg.generic.
Operation *getUser(OpOperand &use) {
  Operation *owner = use.getOwner();
  return isa<linalg::GenericOp>(owner->getParentOp()) ? owner->getParentOp()
                                                      : owner;
}

} // namespace

void forEachInput(Operation *op, function_ref<void(OpOperand &)> visit) {
  op->walk([&](Operation *inner) {
    for (OpOperand &use : inner->getOpOperands())
      if (Value value = use.get();
          isa<TensorType>(value.getType()) && !isDestination(value) &&
          !op->isAncestor(value.getParentBlock()->getParentOp()))
        visit(use);
  });
}

/// Propagates the axis through a loop and the loops inside it, both to the
/// users of a tensor and to its operands. It fails if one range would need a
/// value from another. Partial sums are allowed, if nothing in the loop reads
/// them.
class LoopFlood {
public:
  LoopFlood(LoopOp top, Axis &outer)
      : top(top), outer(outer), found(outer.length, *outer.sizes),
        liveCount(CostModel(top).hasManyThreads(Level::block)
                      ? findLiveCount(top)
                      : nullptr) {}

  bool link(LoopOp loop, unsigned slot, Part part) {
    if (!linked.insert({loop, slot}).second)
      return found.getPart(loop.getTensors()[slot]) == part;
    Operation *end = loop.getBody()->getTerminator();
    found.cuts[end].uses.emplace_back(&end->getOpOperand(slot), part);
    Cut &own = found.cuts[loop];
    if (!mark(loop.getTensors()[slot], part) ||
        !ask(end->getOperand(slot), part))
      return false;
    if (slot >= loop.getCarries().size())
      return part != loop.getDims()[slot - loop.getCarries().size()];
    own.uses.emplace_back(&loop.getCarriesMutable()[slot], part);
    return mark(loop.getCurrent()[slot], part) &&
           ask(loop.getCarries()[slot], part);
  }

  bool follow(OpOperand &use, Part part) {
    Operation *user = getUser(use);
    if (isa<kernel::NextOp>(user))
      return link(cast<LoopOp>(user->getParentOp()), use.getOperandNumber(),
                  part);
    if (auto loop = dyn_cast<LoopOp>(user))
      return link(loop,
                  use.getOperandNumber() -
                      loop.getCarries().getBeginOperandIndex(),
                  part);
    return found.contains(user) ? found.getPart(use) == part
                                : adopt(user, found.findCut(use, part));
  }

  /// Adds all to the outer axis, if it holds together.
  bool finish() {
    while (!pending.empty())
      if (!spread(pending.pop_back_val()))
        return false;
    if (!found.contains(top) || repeatsWork())
      return false;
    outer.cuts.insert_range(found.cuts);
    outer.parts.insert_range(found.parts);
    return true;
  }

private:
  /// A carry's sizes are equal at every step, but need not be spelled alike.
  bool canCut(Value value, Part part) const {
    return part < 0 || found.getScale(value, part);
  }

  bool mark(Value value, Part part) {
    auto [entry, isNew] = found.parts.try_emplace(value, part);
    if (isNew)
      pending.push_back(value);
    return entry->second == part && canCut(value, part);
  }

  /// A partial operand may be a whole tensor, which one range then takes.
  bool ask(Value operand, Part part) {
    if (!canCut(operand, part))
      return false;
    return part == partial || isDestination(operand) || isUniform(operand) ||
           !top->isAncestor(operand.getParentBlock()->getParentOp()) ||
           mark(operand, part);
  }

  bool adopt(Operation *op, std::optional<Cut> cut) {
    // Each range counts its own lanes, and stops when they have.
    if (cut && op == liveCount) {
      cut->result = whole;
      found.cuts[op] = *cut;
      return true;
    }
    if (!cut ||
        (cut->result == partial && cut->loop && isa<linalg::GenericOp>(op) &&
         kernel::matchCombiner(&op->getRegion(0).front().front()) !=
             Combiner::add))
      return false;
    found.cuts[op] = *cut;
    return mark(op->getResult(0), cut->result) &&
           llvm::all_of(cut->uses, [&](auto use) {
             return ask(use.first->get(), use.second);
           });
  }

  bool spread(Value value) {
    Part part = found.getPart(value);
    Operation *op = value.getDefiningOp();
    if (op == top)
      return true;
    if (!op) {
      auto current = cast<BlockArgument>(value);
      if (!link(cast<LoopOp>(current.getOwner()->getParentOp()),
                current.getArgNumber() - 1, part))
        return false;
    } else if (auto loop = dyn_cast<LoopOp>(op)) {
      if (!link(loop, cast<OpResult>(value).getResultNumber() - 1, part))
        return false;
    } else if (!found.contains(op) && !adopt(op, found.findCut(value, part))) {
      return false;
    }
    return llvm::all_of(value.getUses(),
                        [&](OpOperand &use) { return follow(use, part); });
  }

  /// Every range runs the ops that are not cut.
  bool repeatsWork() {
    bool repeats = false;
    kernel::forEachStep(*top.getBody(), [&](Operation *op) {
      if (!isa<linalg::LinalgOp>(op) || isa<linalg::FillOp>(op) ||
          found.contains(op) || isUniform(op->getResult(0)) ||
          isLayout(op->getResult(0)))
        return;
      for (Value operand : op->getOperands())
        repeats |=
            llvm::is_contained(getShape(operand, *found.sizes), found.length);
    });
    return repeats;
  }

  LoopOp top;
  Axis &outer;
  Axis found;
  Operation *liveCount;
  SmallVector<Value> pending;
  DenseSet<std::pair<Operation *, unsigned>> linked;
};

Size Axis::getScale(Value tensor, Part dim) const {
  return sizes->divideExactly(getShape(tensor, *sizes)[dim], length);
}

SmallVector<Cut> Axis::listCuts(Operation *op) const {
  auto fusible = dyn_cast<FusibleOpInterface>(op);
  if (!fusible)
    return {};
  SmallVector<Cut> found = fusible.listCuts(*sizes);
  llvm::erase_if(found, [&](const Cut &cut) {
    return (cut.result >= 0 && !getScale(op->getResult(0), cut.result)) ||
           llvm::any_of(cut.uses, [&](auto use) {
             return use.second >= 0 && !getScale(use.first->get(), use.second);
           });
  });
  return found;
}

std::optional<Cut> Axis::findCut(Value result, Part part) const {
  if (Operation *op = result.getDefiningOp())
    for (Cut &cut : listCuts(op))
      if (cut.result == part)
        return std::move(cut);
  return std::nullopt;
}

std::optional<Cut> Axis::findCut(OpOperand &use, Part part) const {
  Operation *op = getUser(use);
  auto fusible = dyn_cast<FusibleOpInterface>(op);
  if (part == partial && fusible && fusible.isAdditive())
    return cutAlike(op, partial);
  for (Cut &cut : listCuts(op))
    if (cut.getPart(use) == part)
      return std::move(cut);
  return std::nullopt;
}

bool Axis::add(Operation *op, std::optional<Cut> cut) {
  if (!cut || op->hasAttr(doneAttrName) ||
      (!takesProducts && isProduct(op->getResult(0))))
    return false;
  parts[op->getResult(0)] = cut->result;
  cuts[op] = std::move(*cut);
  return true;
}

bool Axis::addProducer(Value result, Part part) {
  auto loop = result.getDefiningOp<LoopOp>();
  if (!loop)
    return add(result.getDefiningOp(), findCut(result, part));
  LoopFlood flood(loop, *this);
  return !loop->hasAttr(doneAttrName) && getScale(result, part) &&
         flood.link(loop, cast<OpResult>(result).getResultNumber() - 1, part) &&
         flood.finish();
}

bool Axis::addUser(OpOperand &use, Part part, Block *block) {
  Operation *user = block->findAncestorOpInBlock(*use.getOwner());
  auto loop = dyn_cast<LoopOp>(user);
  if (!loop)
    return add(user, findCut(use, part));
  LoopFlood flood(loop, *this);
  return !loop->hasAttr(doneAttrName) && flood.follow(use, part) &&
         flood.finish();
}

void Axis::remove(Operation *op) {
  cuts.erase(op);
  for (Value result : op->getResults())
    parts.erase(result);
}

const Cut &Axis::getCut(Operation *op) const {
  static const Cut none;
  auto found = cuts.find(op);
  return found == cuts.end() ? none : found->second;
}

Part Axis::getPart(Value value) const { return parts.lookup_or(value, whole); }

Part Axis::getPart(OpOperand &use) const {
  return getCut(getUser(use)).getPart(use);
}

} // namespace pw::blocks
