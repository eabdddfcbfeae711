#include "passes/Fusion/Grouping.h"

#include "passes/Fusion/Indexing.h"
#include "passes/Fusion/Models/Chain.h"
#include "passes/Fusion/Trial.h"

using namespace mlir;
using pw::kernel::firstAxes;
using pw::kernel::getVolume;

namespace pw::fusion {
namespace {

/// How many earlier kernels a root looks at, and how many it tries to join.
/// Both keep the time for one root independent of the length of the program.
constexpr size_t searchDepth = 64, maxTrials = 6;
/// Unrelated work shares a kernel only while the prefetchers can follow it.
constexpr unsigned maxUnrelatedStreams = 4;
/// Small work is in cache, but its addresses take registers and compile time.
constexpr unsigned maxSmallStreams = 32;
/// A root that only reads the result of a reduction gains a single small load
/// by joining its kernel. So a row that is not contiguous must be this many
/// times shorter than the cache allows.
constexpr int64_t stridedRowMargin = 4;

// When a broadcast operand gets a kernel of its own; see shouldHoist.

/// An operand that is read this many times stays in cache between the reads,
/// and repays the start of a kernel.
constexpr int64_t manyRepeats = 16;
/// Any other must cost as much as an elementary function.
constexpr int64_t minHoistedCost = 20;
/// In a shorter inner loop, scalar code for each row outweighs the vector code.
constexpr int64_t minLoopToHideScalars = 128;
/// Work this long is not repeated in each kernel that needs it, however small
/// its result: compile time would grow as their product.
constexpr int64_t maxRepeatedCost = 200;

class Grouper {
public:
  Grouper(const Updates &updates, const CostModel &costs, Sizes &sizes)
      : planning(sizes, costs), updates(updates), costs(costs), sizes(sizes) {}

  Plan run(func::FuncOp function) {
    visit(function.front());
    return std::move(planning.plan);
  }

private:
  void visit(Block &block) {
    SmallVector<Value> results;
    auto loop = dyn_cast<kernel::LoopOp>(block.getParentOp());
    for (OpOperand &use : block.getTerminator()->getOpOperands()) {
      bool isSlab = loop && use.getOperandNumber() >= loop.getNext().size();
      Value result =
          isSlab ? skipUnitViews(use.get(), sizes) : skipViews(use.get());
      if (!loop || !isa<BlockArgument>(result))
        results.push_back(result);
    }
    DenseSet<Value> stored(results.begin(), results.end());
    for (auto op : block.getOps<linalg::GenericOp>())
      for (OpOperand *input : op.getDpsInputOperands())
        if (Value tensor = skipViews(input->get());
            shouldHoist(op, input, tensor, stored))
          stored.insert(tensor);
    for (auto concat : block.getOps<tensor::ConcatOp>())
      noteNarrowParts(concat);
    // Placed only when it is needed, a table of zeros might join a kernel that
    // comes after the one in which the scatter belongs.
    for (Operation &op : block)
      if (OpOperand *base = findUpdatedOperand(&op);
          base && isUniform(base->get())) {
        place(base->get());
        planning.plan.homes.at(base->get())->isClosed = true;
      }
    for (Operation &op : block) {
      if (auto inner = dyn_cast<kernel::LoopOp>(op))
        placeLoop(inner);
      for (Value tensor : op.getResults())
        if (isRoot(tensor) || stored.contains(tensor))
          place(tensor);
    }
    for (Value result : results)
      place(result);
  }

  Group &startGroup(Block *block) {
    Group &group = planning.plan.groups.emplace_back();
    group.block = block;
    group.parent = loopOf.lookup(block);
    return group;
  }

  /// Stores what reads a base, and gives the groups that load it.
  SmallVector<Group *> placeReaders(OpOperand &base) {
    if (base.get().hasOneUse())
      return {};
    for (Value reader :
         updates.findReaders(base).value_or(SmallVector<Value>()))
      place(reader);
    SmallVector<Group *> loaders;
    for (Group &group : planning.plan.groups)
      if (llvm::any_of(group.nodes, [&](const Node &node) {
            return node.isLoad && node.element.tensor == getStored(base.get());
          }))
        loaders.push_back(group.liftTo(base.getOwner()->getBlock()));
    return loaders;
  }

  /// The loops of a body stay in their order.
  void placeLoop(kernel::LoopOp loop) {
    SmallVector<Group *> earlier;
    for (OpOperand &first : loop.getCarriesMutable()) {
      earlier.append(placeReaders(first));
      if (isInMemory(getStored(first.get())))
        continue;
      place(first.get());
      earlier.push_back(planning.plan.homes.at(first.get()));
    }
    Group &group = startGroup(loop->getBlock());
    group.loop = loop;
    group.isClosed = true;
    if (Group *previous = std::exchange(lastLoopIn[group.block], &group))
      earlier.push_back(previous);
    for (Group *other : earlier)
      group.runAfter(other);
    loopOf[loop.getBody()] = &group;
    visit(*loop.getBody());
    for (Value result : loop.getTensors())
      planning.plan.homes[result] = &group;
  }

  void placeChain(Operation *chain) {
    Group described;
    describeChain(chain, described, sizes);
    SmallVector<Value> inputs = llvm::map_to_vector(
        described.nodes, [](const Node &node) { return node.element.tensor; });
    llvm::erase_if(inputs, [](Value input) {
      return isInMemory(input) && !input.getDefiningOp<tensor::ConcatOp>();
    });
    SmallVector<Group *> earlier;
    while (!inputs.empty()) {
      Value input = inputs.pop_back_val();
      place(input);
      if (auto concat = input.getDefiningOp<tensor::ConcatOp>())
        for (Value part : concat.getInputs())
          inputs.push_back(skipUnitViews(part, sizes));
      else
        earlier.push_back(planning.plan.homes.at(input));
    }
    Group &group = startGroup(chain->getBlock());
    describeChain(chain, group, sizes);
    for (Group *other : earlier)
      group.runAfter(other);
    for (Value result : chain->getResults())
      planning.plan.homes[result] = &group;
  }

  /// Whether a broadcast operand is better computed once, in a kernel of its
  /// own. What is constant along the inner loop gets hoisted within a kernel
  /// anyway.
  bool shouldHoist(linalg::GenericOp consumer, OpOperand *input, Value tensor,
                   const DenseSet<Value> &stored) {
    if (!isPointwise(tensor) ||
        consumer.getMatchingIndexingMap(input).isIdentity())
      return false;
    AffineMap map = consumer.getMatchingIndexingMap(input);
    Shape loops = getLoopShape(consumer, sizes), repeats;
    bool variesInside = false;
    for (auto [loop, size] : llvm::enumerate(loops)) {
      if (isOneInteger(size))
        continue;
      variesInside = map.isFunctionOfDim(loop);
      if (!variesInside)
        repeats.push_back(size);
    }
    int64_t factor = getVolume(repeats).value_or(INT64_MAX);
    if (factor < 2)
      return false;
    if (!input->get().hasOneUse() &&
        getConeCost(tensor, maxRepeatedCost, stored) >= maxRepeatedCost)
      return true;
    if (isSmall(loops, costs) || withoutUnits(getShape(tensor, sizes)).empty())
      return false;
    int64_t cost = getConeCost(tensor, minHoistedCost, {});
    if (variesInside)
      return cost >= minHoistedCost ||
             (factor >= manyRepeats &&
              costs.prefersStoring(static_cast<double>(cost),
                                   static_cast<double>(factor - 1),
                                   Level::block));
    return cost >= minHoistedCost &&
           getVolume(repeats.back()).value_or(INT64_MAX) < minLoopToHideScalars;
  }

  /// Parts of a concat that are narrower than a cache line share their lines.
  /// Only one kernel that writes them all can use whole vectors.
  void noteNarrowParts(tensor::ConcatOp concat) {
    int64_t minPartWidth = costs.getLineElements();
    for (Value part : concat.getInputs()) {
      Shape shape = getShape(part, sizes);
      ArrayRef<Size> run = ArrayRef(shape).drop_front(concat.getDim());
      if (getVolume(run).value_or(minPartWidth) < minPartWidth &&
          !isSmall(shape, costs))
        interleavedIn.try_emplace(skipUnitViews(part, sizes), concat);
    }
  }

  void place(Value root) {
    if (auto concat = root.getDefiningOp<tensor::ConcatOp>()) {
      for (Value part : concat.getInputs())
        place(skipUnitViews(part, sizes));
      return;
    }
    if (isFromChain(root) && !planning.plan.homes.contains(root))
      placeChain(root.getDefiningOp());
    OpOperand *base = findUpdatedOperand(root.getDefiningOp());
    while (!planning.plan.homes.contains(root)) {
      SmallVector<Value> missing =
          tryToPlace(root, base ? placeReaders(*base) : SmallVector<Group *>());
      llvm::sort(missing, [](Value a, Value b) {
        Operation *x = a.getDefiningOp(), *y = b.getDefiningOp();
        if (a.getParentBlock() != b.getParentBlock())
          return a.getParentRegion()->isProperAncestor(b.getParentRegion());
        return y && (!x || x->isBeforeInBlock(y));
      });
      for (Value tensor : missing)
        place(tensor);
    }
    if (Operation *concat = interleavedIn.lookup(root))
      writerOf[concat] = planning.plan.homes.lookup(root);
  }

  /// The axes of `group` that a root with the given loops could run along: all
  /// of them, or those that are left when a row has been reduced.
  SmallVector<Axes> matchAxes(const Group &group, const Shape &space) const {
    Axes all = firstAxes(group.getRank());
    if (group.isClosed)
      return {};
    if (group.sizes == space)
      return {all};
    SmallVector<Axes> matches;
    for (Axes row : group.reducedAxes)
      if (kernel::pick(group.sizes, all & ~row) == space &&
          (group.rowAxes
               ? group.rowAxes == row
               : isGoodRow(group, row,
                           costs.getMaxStridedRow() / stridedRowMargin, costs)))
        matches.push_back(all & ~row);
    return matches;
  }

  bool isWorthJoining(const Trial &trial, const Group &group, Axes axes) const {
    Axes row = firstAxes(group.getRank()) & ~axes;
    if (row)
      return trial.getRowAxes() == row && trial.sharesWork();
    return trial.sharesWork() || !trial.countStreams() ||
           group.streams <= (isSmall(group.sizes, costs) ? maxSmallStreams
                                                         : maxUnrelatedStreams);
  }

  /// Places the root, or returns the tensors that must be placed before it. If
  /// it must follow `earlier` groups, it starts a kernel.
  SmallVector<Value> tryToPlace(Value root, ArrayRef<Group *> earlier) {
    std::deque<Group> &groups = planning.plan.groups;
    Shape space = withoutUnits(getSpace(root, sizes));
    llvm::SetVector<Group *> candidates;
    if (Group *computing = planning.computedIn.lookup(root))
      candidates.insert(computing);
    Group *neighbours = writerOf.lookup(interleavedIn.lookup(root));
    if (neighbours)
      candidates.insert(neighbours);
    for (size_t age = 1; age <= std::min(searchDepth, groups.size()); ++age)
      candidates.insert(&groups[groups.size() - age]);

    StringRef reason = groups.empty() ? "" : "no earlier kernel has its shape";
    candidates.remove_if([&](Group *group) {
      return group->block != root.getParentBlock() || !earlier.empty();
    });
    if (!earlier.empty())
      reason = "it overwrites what earlier kernels read";
    size_t trials = 0;
    // A kernel that only has room is the second choice.
    std::optional<Trial> unrelated;
    for (Group *group : candidates) {
      for (Axes axes : matchAxes(*group, space)) {
        if (++trials > maxTrials)
          break;
        Trial trial(planning, *group, root, axes);
        bool isNeighbour = group == neighbours && group->sizes == space;
        if (trial.getObstacle().empty() &&
            (isNeighbour || isWorthJoining(trial, *group, axes))) {
          if (isNeighbour || trial.sharesWork() || isSmall(space, costs))
            return conclude(trial);
          if (!unrelated)
            unrelated.emplace(std::move(trial));
          continue;
        }
        if (trials == 1)
          reason = trial.getObstacle().empty()
                       ? "it shares no work with an earlier kernel"
                       : trial.getObstacle();
      }
    }
    if (unrelated)
      return conclude(*unrelated);
    Group &fresh = startGroup(root.getParentBlock());
    fresh.sizes = space;
    fresh.reason = reason;
    Trial trial(planning, fresh, root, firstAxes(space.size()));
    SmallVector<Value> missing = conclude(trial);
    if (!missing.empty())
      groups.pop_back();
    else
      for (Group *other : earlier)
        fresh.runAfter(other);
    return missing;
  }

  static SmallVector<Value> conclude(Trial &trial) {
    if (trial.getMissing().empty())
      trial.commit();
    return llvm::to_vector(trial.getMissing());
  }

  Planning planning;
  const Updates &updates;
  const CostModel &costs;
  Sizes &sizes;
  /// For a body: its loop, and the last loop so far in it.
  DenseMap<Block *, Group *> loopOf, lastLoopIn;
  /// For a narrow part, its concat; and for that, the kernel of its last part.
  DenseMap<Value, Operation *> interleavedIn;
  DenseMap<Operation *, Group *> writerOf;
};

} // namespace

Group *Group::liftTo(Block *body) {
  Group *group = this;
  while (group && group->block != body)
    group = group->parent;
  return group;
}

void Group::runAfter(Group *other) {
  Group *own = liftTo(other->block);
  own->before.insert(other);
  other->after.insert(own);
}

DenseSet<Group *> Group::findLater() {
  DenseSet<Group *> later;
  SmallVector<Group *> pending{this};
  while (!pending.empty())
    for (Group *next : pending.pop_back_val()->after)
      if (later.insert(next).second)
        pending.push_back(next);
  return later;
}

Plan groupOps(func::FuncOp function, const Updates &updates,
              const CostModel &costs, Sizes &sizes) {
  return Grouper(updates, costs, sizes).run(function);
}

} // namespace pw::fusion
