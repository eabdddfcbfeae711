#include "passes/GPU/Footprint.h"

#include "dialects/kernel/Order.h"
#include "passes/GPU/Layout.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw::gpu {
namespace {

constexpr int64_t registerBytes = 4;
/// For addresses, counters, and the values of a whole row.
constexpr int64_t fixedRegisters = 22;

/// Only what was loaded is packed. A condition has a register of another kind.
int64_t countBytes(Value value) {
  if (value.getType().isInteger(1))
    return 1;
  int64_t bytes = getByteWidth(value.getType());
  return value.getDefiningOp<LoadOp>() ? bytes : std::max(bytes, registerBytes);
}

/// The first and the last stage that need an op.
struct Stages {
  unsigned first = UINT_MAX, last = 0;
};

int64_t findPeak(ArrayRef<int64_t> changes) {
  int64_t alive = 0, peak = 0;
  for (int64_t change : changes)
    peak = std::max(peak, alive += change);
  return peak;
}

} // namespace

Footprint::Footprint(FusedOp fused, Axes inner) {
  Variation variation(fused);
  Order order(fused);
  Axes rest = firstAxes(fused.getRank()) & ~inner;
  auto isInner = [&](Operation *op) { return variation.of(op) & inner; };
  auto isInvariant = [&](Operation *op) {
    return rest && !(variation.of(op) & rest) && !order.getStage(op) &&
           !isa<ReduceOp, StoreOp, ScatterOp>(op);
  };
  DenseMap<Operation *, size_t> numbers;
  for (Operation &op : *fused.getBody()) {
    numbers.try_emplace(&op, numbers.size());
    auto store = dyn_cast<StoreOp>(op);
    if (isa<ReduceOp>(op) ||
        (isInner(&op) &&
         !(store && store.getValue().getDefiningOp<ReduceOp>() &&
           isInner(store.getValue().getDefiningOp()))))
      stages = std::max(stages, order.getStage(&op) + 1);
  }

  DenseMap<Operation *, Stages> needed;
  // The changes in the bytes that are alive, by stage and by op.
  SmallVector<int64_t> held(stages + 1), working(numbers.size() + 1);
  for (Operation &op : llvm::reverse(*fused.getBody())) {
    if (auto reduce = dyn_cast<ReduceOp>(op)) {
      needed[&op] = {order.getStage(&op), order.getStage(&op)};
      ++reductions;
      columnBytes += isInner(&op) ? getByteWidth(reduce.getType()) : 0;
      continue;
    }
    Stages own;
    if (op.use_empty())
      own = {stages - 1, stages - 1};
    for (Operation *user : op.getUsers()) {
      Stages theirs = needed.lookup(user);
      own = {std::min(own.first, theirs.first),
             std::max(own.last, theirs.last)};
    }
    needed[&op] = own;
    if (!isInner(&op)) {
      rowCost += variation.of(&op) ? getCost(&op) : 0;
      continue;
    }
    cost += getCost(&op);
    auto load = dyn_cast<LoadOp>(op);
    for (Value result : op.getResults()) {
      int64_t bytes = countBytes(result);
      if (isInvariant(&op)) {
        invariantBytes +=
            llvm::all_of(result.getUsers(), isInvariant) ? 0 : bytes;
        continue;
      }
      unsigned lastStage = own.first;
      size_t lastUser = numbers[&op];
      for (Operation *user : result.getUsers()) {
        lastStage = std::max(lastStage, needed[user].first);
        // A term goes into its total at once.
        if (!isa<ReduceOp>(user))
          lastUser = std::max(lastUser, numbers[user]);
      }
      held[load ? 0 : own.first] += bytes;
      held[lastStage] -= bytes;
      working[numbers[&op]] += bytes;
      working[lastUser] -= bytes;
    }
    if (!load || isInvariant(&op))
      continue;
    loadedBytes += countBytes(load);
    if (own.first < own.last) {
      rereadLoads.emplace_back(load, own.first);
      rereadBytes += countBytes(load);
    }
  }
  heldBytes = findPeak(held);
  workingBytes = findPeak(working);
}

int64_t Footprint::countRegisters(int64_t points, bool loopsInner) const {
  int64_t each = loopsInner ? loadedBytes + invariantBytes
                            : std::max(heldBytes, loadedBytes) +
                                  invariantBytes + columnBytes;
  return fixedRegisters +
         (points * each + std::min(points, interleavedPoints) * workingBytes) /
             registerBytes;
}

int64_t Footprint::countSharedBytes(int64_t length, bool withColumns) const {
  // Each reduction has a double for each warp, and each array some padding.
  constexpr int64_t perReduction =
      maxBlockThreads / warpSize * int64_t{sizeof(double)} + 2 * maxVectorBytes;
  return length * (rereadBytes + (withColumns ? columnBytes : 0)) +
         reductions * perReduction + std::ssize(rereadLoads) * maxVectorBytes;
}

} // namespace pw::gpu
