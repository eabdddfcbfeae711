#include "passes/Fusion/Grouping.h"

#include "passes/Fusion/Trial.h"

using namespace mlir;
using pw::kernel::firstAxes;
using pw::kernel::getVolume;

namespace pw::fusion {
namespace {

/// How many earlier kernels a root looks at, and how many it tries to join.
constexpr size_t searchDepth = 64, maxTrials = 6;
/// Unrelated work shares a kernel only while the prefetchers can follow it.
constexpr unsigned maxUnrelatedStreams = 4;
/// Small work is in cache, but its addresses take registers and compile time.
constexpr unsigned maxSmallStreams = 32;

/// The cost of computing a map from what is in memory, up to about `limit`.
int64_t getConeCost(Value tensor, int64_t limit) {
  int64_t cost = 0;
  llvm::SmallSetVector<Value, 16> cone;
  cone.insert(tensor);
  for (size_t i = 0; i < cone.size() && cost < limit; ++i) {
    Value next = cone[i];
    NodeKind kind = classify(next);
    if (kind == NodeKind::Layout) {
      cone.insert(next.getDefiningOp()->getOperand(0));
    } else if (kind == NodeKind::Map) {
      auto op = next.getDefiningOp<linalg::GenericOp>();
      cost += getBodyCost(op);
      cone.insert_range(op.getInputs());
    } else {
      ++cost;
    }
  }
  return cost;
}

class Grouper {
public:
  explicit Grouper(Sizes &sizes) : planning(sizes), sizes(sizes) {}

  Plan run(func::FuncOp function) {
    auto results = llvm::map_to_vector(
        function.front().getTerminator()->getOperands(), skipViews);
    DenseSet<Value> stored(results.begin(), results.end());
    for (auto op : function.getOps<linalg::GenericOp>())
      for (OpOperand *input : op.getDpsInputOperands())
        if (Value tensor = skipViews(input->get());
            shouldHoist(op, input, tensor))
          stored.insert(tensor);
    for (Operation &op : function.front()) {
      for (Value tensor : op.getResults()) {
        NodeKind kind = classify(tensor);
        if (kind == NodeKind::Reduction || kind == NodeKind::Product ||
            stored.contains(tensor))
          place(tensor);
      }
    }
    for (Value result : results)
      place(result);
    return std::move(planning.plan);
  }

private:
  /// Whether a broadcast operand is better computed once, in a kernel of its
  /// own. What is constant along the inner loop gets hoisted within a kernel
  /// anyway.
  bool shouldHoist(linalg::GenericOp consumer, OpOperand *input, Value tensor) {
    if (classify(tensor) != NodeKind::Map ||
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
    if (factor < 2 || getVolume(loops).value_or(INT64_MAX) < 4096 ||
        withoutUnits(getShape(tensor, sizes)).empty())
      return false;
    int64_t cost = getConeCost(tensor, 20);
    if (variesInside)
      return cost >= (factor >= 16 ? 3 : 20);
    return cost >= 20 && getVolume(repeats.back()).value_or(INT64_MAX) < 128;
  }

  void place(Value root) {
    if (auto concat = root.getDefiningOp<tensor::ConcatOp>()) {
      for (Value part : concat.getInputs())
        place(skipUnitViews(part, sizes));
      return;
    }
    while (!planning.plan.homes.contains(root)) {
      SmallVector<Value> missing = tryToPlace(root);
      llvm::sort(missing, [](Value a, Value b) {
        Operation *x = a.getDefiningOp(), *y = b.getDefiningOp();
        return y && (!x || x->isBeforeInBlock(y));
      });
      for (Value tensor : missing)
        place(tensor);
    }
  }

  /// The axes of `group` that a root with the given loops could run along: all
  /// of them, or those that are left when a row has been reduced.
  static SmallVector<Axes> matchAxes(const Group &group, const Shape &space) {
    Axes all = firstAxes(group.getRank());
    if (group.sizes == space)
      return {all};
    SmallVector<Axes> matches;
    for (Axes row : group.reducedAxes)
      if (kernel::pick(group.sizes, all & ~row) == space &&
          (group.rowAxes ? group.rowAxes == row : isGoodRow(group, row, 16)))
        matches.push_back(all & ~row);
    return matches;
  }

  static bool isWorthJoining(const Trial &trial, const Group &group,
                             Axes axes) {
    Axes row = firstAxes(group.getRank()) & ~axes;
    if (row)
      return trial.getRowAxes() == row && trial.sharesWork();
    bool isSmall = getVolume(group.sizes).value_or(INT64_MAX) <= 4096;
    return trial.sharesWork() ||
           group.streams <= (isSmall ? maxSmallStreams : maxUnrelatedStreams);
  }

  /// Places the root, or returns the tensors that must be placed before it.
  SmallVector<Value> tryToPlace(Value root) {
    std::deque<Group> &groups = planning.plan.groups;
    Shape space = withoutUnits(getSpace(root, sizes));
    llvm::SetVector<Group *> candidates;
    if (Group *computing = planning.computedIn.lookup(root))
      candidates.insert(computing);
    for (size_t age = 1; age <= std::min(searchDepth, groups.size()); ++age)
      candidates.insert(&groups[groups.size() - age]);

    StringRef reason = groups.empty() ? "" : "no earlier kernel has its shape";
    size_t trials = 0;
    for (Group *group : candidates) {
      for (Axes axes : matchAxes(*group, space)) {
        if (++trials > maxTrials)
          break;
        Trial trial(planning, *group, root, axes);
        if (trial.getObstacle().empty() && isWorthJoining(trial, *group, axes))
          return conclude(trial);
        if (trials == 1)
          reason = trial.getObstacle().empty()
                       ? "it shares no work with an earlier kernel"
                       : trial.getObstacle();
      }
    }
    Group &fresh = groups.emplace_back();
    fresh.sizes = space;
    fresh.reason = reason;
    Trial trial(planning, fresh, root, firstAxes(space.size()));
    SmallVector<Value> missing = conclude(trial);
    if (!missing.empty())
      groups.pop_back();
    return missing;
  }

  static SmallVector<Value> conclude(Trial &trial) {
    if (trial.getMissing().empty())
      trial.commit();
    return llvm::to_vector(trial.getMissing());
  }

  Planning planning;
  Sizes &sizes;
};

} // namespace

void Group::runAfter(Group *other) {
  before.insert(other);
  other->after.insert(this);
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

Plan groupOps(func::FuncOp function, Sizes &sizes) {
  return Grouper(sizes).run(function);
}

} // namespace pw::fusion
