#include "passes/Blocks/Axis.h"

#include "passes/Fusion/Indexing.h"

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

Part findDimension(AffineMap map, unsigned loop) {
  std::optional<unsigned> dim =
      map.getResultPosition(getAffineDimExpr(loop, map.getContext()));
  return dim ? static_cast<Part>(*dim) : whole;
}

Cut cutLoop(linalg::LinalgOp op, unsigned loop) {
  Cut cut{.loop = loop};
  for (auto [use, map] :
       llvm::zip(op->getOpOperands(), op.getIndexingMapsArray())) {
    cut.result = findDimension(map, loop);
    if (cut.result != whole)
      cut.uses.emplace_back(&use, cut.result);
  }
  if (cut.result == whole)
    cut.result = partial;
  auto generic = dyn_cast<linalg::GenericOp>(*op);
  if (tensor::ExtractOp lookup = generic ? findLookup(generic) : nullptr)
    for (auto [dim, index] : llvm::enumerate(lookup.getIndices()))
      if (auto own = index.getDefiningOp<linalg::IndexOp>();
          own && own.getDim() == loop) {
        cut.uses.emplace_back(&lookup.getTensorMutable(), dim);
        break;
      }
  return cut;
}

/// The same part of all tensors that the op takes and gives.
Cut cutAlike(Operation *op, Part part) {
  Cut cut{.result = part};
  for (OpOperand &use : op->getOpOperands())
    if (isa<TensorType>(use.get().getType()) &&
        (part != partial || !isDestination(use.get())))
      cut.uses.emplace_back(&use, part);
  return cut;
}

Cut cutUpdates(kernel::ScatteredOp op, int64_t dim) {
  Cut cut = cutAlike(op, dim);
  const auto *kept = llvm::find(op.getDims(), dim);
  cut.result =
      kept == op.getDims().end() ? partial : kept - op.getDims().begin();
  cut.uses[1].second = cut.result;
  return cut;
}

bool isAdditive(Operation *op) {
  NodeKind kind = classify(op->getResult(0));
  if (kind == NodeKind::Layout || isa<tensor::ConcatOp>(op))
    return true;
  auto generic = dyn_cast<linalg::GenericOp>(op);
  return generic && llvm::hasNItems(*generic.getBody(), 2) &&
         isa<arith::AddFOp, arith::SubFOp, arith::NegFOp, arith::ExtFOp,
             arith::AddIOp>(generic.getBody()->front()) &&
         llvm::all_of(generic.getBody()->front().getOperands(),
                      llvm::IsaPred<BlockArgument>);
}

} // namespace

Part Cut::getPart(OpOperand &use) const {
  for (auto [own, part] : uses)
    if (own == &use)
      return part;
  return whole;
}

bool isDestination(Value tensor) {
  return isa_and_nonnull<tensor::EmptyOp, linalg::FillOp>(
      tensor.getDefiningOp());
}

void forEachInput(Operation *op, function_ref<void(OpOperand &)> visit) {
  op->walk([&](Operation *inner) {
    for (OpOperand &use : inner->getOpOperands())
      if (Value value = use.get();
          isa<TensorType>(value.getType()) && !isDestination(value) &&
          !op->isAncestor(value.getParentBlock()->getParentOp()))
        visit(use);
  });
}

/// Spreads the axis through a loop and the loops in it, forwards and backwards.
/// It fails where two ranges would meet, but for sums that nothing reads back.
class LoopFlood {
public:
  LoopFlood(LoopOp top, Axis &outer)
      : top(top), outer(outer), found(outer.length, *outer.sizes) {}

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
          classify(op->getResult(0)) == NodeKind::Layout)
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
  SmallVector<Value> pending;
  DenseSet<std::pair<Operation *, unsigned>> linked;
};

Size Axis::getScale(Value tensor, Part dim) const {
  return sizes->divideExactly(getShape(tensor, *sizes)[dim], length);
}

SmallVector<Cut> Axis::listCuts(Operation *op) const {
  SmallVector<Cut> found;
  if (op->getNumResults() != 1 || isa<LoopOp>(op) ||
      !isa<TensorType>(op->getResult(0).getType()))
    return found;
  Shape shape = getShape(op->getResult(0), *sizes);
  auto addAlike = [&](function_ref<bool(int64_t)> isFree) {
    for (int64_t dim :
         llvm::make_filter_range(llvm::seq(std::ssize(shape)), isFree))
      found.push_back(cutAlike(op, dim));
  };
  if (isDestination(op->getResult(0))) {
    addAlike([](int64_t) { return true; });
  } else if (auto structured = dyn_cast<linalg::LinalgOp>(op)) {
    for (unsigned loop : llvm::seq(structured.getNumLoops()))
      found.push_back(cutLoop(structured, loop));
  } else if (auto slice = dyn_cast<tensor::ExtractSliceOp>(op)) {
    Shape source = getShape(slice.getSource(), *sizes);
    addAlike([&](int64_t dim) {
      return source[dim] == shape[dim] &&
             isZeroInteger(slice.getMixedOffsets()[dim]) &&
             isOneInteger(slice.getMixedStrides()[dim]);
    });
  } else if (auto concat = dyn_cast<tensor::ConcatOp>(op)) {
    addAlike(
        [&](int64_t dim) { return std::cmp_not_equal(dim, concat.getDim()); });
  } else if (auto scan = dyn_cast<kernel::ScannedOp>(op)) {
    addAlike(
        [&](int64_t dim) { return std::cmp_not_equal(dim, scan.getAxis()); });
  } else if (auto scatter = dyn_cast<kernel::ScatteredOp>(op);
             scatter && scatter.getStarts().empty()) {
    bool isSum = scatter.getCombiner() == Combiner::add;
    for (int64_t dim : llvm::seq(scatter.getUpdates().getType().getRank()))
      if (isSum || llvm::is_contained(scatter.getDims(), dim))
        found.push_back(cutUpdates(scatter, dim));
  } else if (auto view = dyn_cast<kernel::ViewOp>(op);
             view && !(isa<BlockArgument>(view.getSource()) &&
                       isa<func::FuncOp>(
                           view.getSource().getParentBlock()->getParentOp()))) {
    // Two dimensions share their outer part if as many elements precede them.
    Shape source = getShape(view.getSource(), *sizes);
    for (int64_t from : llvm::seq(std::ssize(source)))
      for (int64_t to : llvm::seq(std::ssize(shape)))
        if (sizes->product(ArrayRef(source).take_front(from)) ==
            sizes->product(ArrayRef(shape).take_front(to)))
          found.push_back({{{&view.getSourceMutable(), from}}, to});
  }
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
  if (part == partial && op->getNumResults() == 1 && isAdditive(op))
    return cutAlike(op, partial);
  for (Cut &cut : listCuts(op))
    if (cut.getPart(use) == part)
      return std::move(cut);
  return std::nullopt;
}

bool Axis::add(Operation *op, std::optional<Cut> cut) {
  if (!cut || op->hasAttr(doneAttrName))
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
