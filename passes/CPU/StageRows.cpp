// A softmax or a norm reduces a row, uses the result, and reduces again. Each
// such stage becomes one sweep over the row, which is in L1 after the first. A
// value that two sweeps need is recomputed if that is cheap, and otherwise kept
// in a buffer of the thread's own.

#include "passes/CPU/Cuts.h"
#include "passes/CPU/Passes.h"
#include "passes/CPU/Scheduler.h"

#include "dialects/kernel/Order.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/IRMapping.h"
#include "passes/Lowering/Preconditions.h"
#include "passes/Target/CostModel.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw {

#define GEN_PASS_DEF_STAGEROWSPASS
#include "passes/CPU/Passes.h.inc"

namespace {

/// A very long body is cut into pieces whose cost lies in this range. Such a
/// piece is small enough to be interleaved, and costs far more than storing the
/// values that it passes to the next.
constexpr int64_t minPieceCost = 300, maxPieceCost = 500;
/// The length of a kept row is rounded up to a multiple of this many elements,
/// so that each row starts on a cache line.
constexpr int64_t slotGrain = 16;

Axes getKeptAxes(FusedOp fused, Axes row) {
  return row | axisBit(fused.getRank() - 1);
}

class Stager {
public:
  /// `bounds` is the longest that each axis of a kept value can be.
  Stager(FusedOp fused, Axes row, Shape bounds, const CostModel &costs,
         Sizes &sizes)
      : fused(fused), row(row), bounds(std::move(bounds)), costs(costs),
        sizes(sizes), variation(fused), order(fused),
        ops(llvm::to_vector(llvm::make_pointer_range(*fused.getBody()))) {}

  void run() {
    placeInStages();
    assignSweeps();
    if (sweeps.empty())
      return dropRow();
    findNeeds();
    build();
    for (Operation *op : llvm::reverse(ops))
      op->erase();
    for (auto &[type, cache] : caches)
      cache.buffer.getDefiningOp()->setOperand(
          0, sizes.value(
                 sizes.multiply(getSlotSize(), sizes.constant(cache.slots))));
    if (sweeps.size() > 1 && !fused->getNextNode())
      addNote(fused->getParentOp(),
              "sweeps each row " + Twine(sweeps.size()) + " times, and keeps " +
                  Twine(kept.size()) + " of its values between sweeps");
  }

private:
  struct Sweep {
    unsigned stage;
    llvm::SetVector<Operation *> needed = {};
  };
  struct Cache {
    Value buffer;
    int64_t slots = 0;
  };

  bool runsInSweep(Operation *op) const {
    return isa<ReduceOp>(op) || (variation.of(op) & row);
  }
  /// The op that gives `value` inside a sweep, if one does.
  Operation *getRowOp(Value value) const {
    return variation.of(value) & row ? value.getDefiningOp() : nullptr;
  }
  static bool isEffect(Operation *op) {
    return isa<ReduceOp, StoreOp, AccumulateOp, ScatterOp>(op);
  }

  /// Without a sweep, the row's axes would become loops around what must run
  /// once, even for an empty row.
  void dropRow() {
    Axes others = firstAxes(fused.getRank()) & ~row;
    selectAxes(fused, toList(others), pick(fused.getSizes(), others));
  }

  /// Effects run as early as they can, and other ops when they are first
  /// needed.
  void placeInStages() {
    unsigned lastStage = 0;
    for (Operation *op : ops)
      if (stages[op] = order.getStage(op); runsInSweep(op))
        lastStage = std::max(lastStage, stages[op]);
    for (Operation *op : llvm::reverse(ops)) {
      if (order.mustRunLast(op))
        stages[op] = std::max(stages[op], lastStage);
      if (!runsInSweep(op) || isEffect(op))
        continue;
      unsigned first = lastStage;
      for (Operation *user : op->getUsers())
        first = std::min(first, stages[user]);
      stages[op] = first;
    }
  }

  /// The op whose sweep a store can join, rather than wait for the last piece.
  /// An interleaved store stays with its neighbours.
  Operation *findEarlyStored(Operation *op) const {
    auto store = dyn_cast<StoreOp>(op);
    if (!store || order.mustRunLast(store) ||
        !isOneInteger(store.getPosition().strides.back()))
      return nullptr;
    return getRowOp(store.getValue());
  }

  void assignSweeps() {
    auto inSweeps = llvm::filter_to_vector(
        ops, [&](Operation *op) { return runsInSweep(op); });
    llvm::stable_sort(inSweeps, [&](Operation *a, Operation *b) {
      return stages[a] < stages[b];
    });
    bool isLong = getCostPerPoint(fused) > cpu::maxLoopCost;
    size_t end = 0;
    for (auto [position, op] : llvm::enumerate(inSweeps)) {
      if (Operation *source = isLong ? findEarlyStored(op) : nullptr) {
        homes[op] = homes.lookup(source);
        continue;
      }
      if (sweeps.empty() || sweeps.back().stage != stages[op] ||
          (isLong && position >= end &&
           !isa<StoreOp, AccumulateOp, ScatterOp>(op))) {
        sweeps.push_back({stages[op]});
        if (isLong)
          end =
              position + cpu::chooseCut(ArrayRef(inSweeps).drop_front(position),
                                        minPieceCost, maxPieceCost, getCost);
      }
      homes[op] = sweeps.size() - 1;
    }
  }

  bool isCheap(Operation *op) const {
    int64_t cost = 0;
    auto isWorthKeeping = [&] {
      return costs.prefersStoring(static_cast<double>(cost), 1, Level::block);
    };
    llvm::SmallSetVector<Operation *, 8> cone;
    cone.insert(op);
    for (size_t i = 0; i < cone.size() && !isWorthKeeping(); ++i) {
      cost += getCost(cone[i]);
      for (Value operand : cone[i]->getOperands())
        if (Operation *source = getRowOp(operand))
          cone.insert(source);
    }
    return !isWorthKeeping();
  }

  void findNeeds() {
    for (Operation *op : ops)
      if (runsInSweep(op) && isEffect(op))
        sweeps[homes[op]].needed.insert(op);
    for (size_t number = sweeps.size(); number--;) {
      llvm::SetVector<Operation *> &needed = sweeps[number].needed;
      for (size_t i = 0; i < needed.size(); ++i) {
        for (Value operand : needed[i]->getOperands()) {
          Operation *source = getRowOp(operand);
          if (!source)
            continue;
          if (homes[source] == number || isCheap(source))
            needed.insert(source);
          else if (kept.try_emplace(operand).second)
            sweeps[homes[source]].needed.insert(source);
        }
      }
    }
  }

  Size getSlotSize() { return sizes.roundUp(sizes.product(bounds), slotGrain); }

  void keep(ImplicitLocOpBuilder &builder, Value original, Value value) {
    if (value.getType().isInteger(1))
      value = arith::ExtSIOp::create(builder, builder.getI32Type(), value);
    Cache &cache = caches[value.getType()];
    if (!cache.buffer) {
      OpBuilder outside(fused);
      cache.buffer = allocate(outside, fused.getLoc(), value.getType(),
                              sizes.value(getSlotSize()));
    }
    Linear position{
        sizes.multiply(getSlotSize(), sizes.constant(cache.slots++)),
        Shape(fused.getRank(), sizes.constant(0))};
    for (auto [axis, stride] :
         llvm::zip(toList(getKeptAxes(fused, row)), sizes.strides(bounds)))
      position.strides[axis] = stride;
    kept[original] = createAccess<StoreOp>(builder, builder.getLoc(), position,
                                           value, cache.buffer);
  }

  Value restore(ImplicitLocOpBuilder &builder, Value original) {
    StoreOp store = kept[original];
    Value value = createAccess<LoadOp>(builder, builder.getLoc(),
                                       store.getPosition(), store.getBuffer());
    if (value.getType() == original.getType())
      return value;
    return arith::CmpIOp::create(builder, arith::CmpIPredicate::slt, value,
                                 arith::ConstantIntOp::create(builder, 0, 32));
  }

  void buildSweep(OpBuilder &outside, unsigned number) {
    SmallVector<Operation *> needed(sweeps[number].needed.getArrayRef());
    llvm::sort(needed, [](Operation *a, Operation *b) {
      return a->isBeforeInBlock(b);
    });
    SmallVector<Value> totals, terms;
    SmallVector<int32_t> combiners;
    for (Operation *op : needed) {
      if (auto reduce = dyn_cast<ReduceOp>(op)) {
        totals.push_back(reduce);
        combiners.push_back(static_cast<int32_t>(reduce.getCombiner()));
      }
    }
    auto sweep =
        SweepOp::create(outside, fused.getLoc(), TypeRange(ValueRange(totals)),
                        toList(row), combiners);
    auto builder = ImplicitLocOpBuilder::atBlockEnd(
        fused.getLoc(), &sweep.getRegion().emplaceBlock());
    IRMapping mapping;
    for (Operation *op : needed) {
      for (Value operand : op->getOperands())
        if (!mapping.contains(operand))
          mapping.map(operand, getRowOp(operand)
                                   ? restore(builder, operand)
                                   : perRow.lookupOrDefault(operand));
      if (isa<ReduceOp>(op)) {
        terms.push_back(mapping.lookup(op->getOperand(0)));
        continue;
      }
      builder.clone(*op, mapping);
      for (Value result : op->getResults())
        if (kept.contains(result) && homes[op] == number)
          keep(builder, result, mapping.lookup(result));
    }
    YieldOp::create(builder, terms);
    perRow.map(totals, sweep.getTotals());
  }

  void build() {
    auto once = llvm::filter_to_vector(
        ops, [&](Operation *op) { return !runsInSweep(op); });
    auto getTurn = [&](Operation *op) {
      return isEffect(op) ? UINT_MAX : stages[op];
    };
    llvm::stable_sort(once, [&](Operation *a, Operation *b) {
      return getTurn(a) < getTurn(b);
    });
    auto builder = OpBuilder::atBlockEnd(fused.getBody());
    ArrayRef<Operation *> rest = once;
    for (auto [number, sweep] : llvm::enumerate(sweeps)) {
      while (!rest.empty() && getTurn(rest.front()) <= sweep.stage)
        builder.clone(*rest.consume_front(), perRow);
      if (!sweep.needed.empty())
        buildSweep(builder, number);
    }
    for (Operation *op : rest)
      builder.clone(*op, perRow);
  }

  FusedOp fused;
  Axes row;
  Shape bounds;
  const CostModel &costs;
  Sizes &sizes;
  Variation variation;
  Order order;
  SmallVector<Operation *> ops;
  DenseMap<Operation *, unsigned> stages, homes;
  SmallVector<Sweep> sweeps;
  DenseMap<Value, StoreOp> kept;
  llvm::MapVector<Type, Cache> caches;
  IRMapping perRow;
};

/// A kernel to be cut into sweeps, with the axes of its row and upper bounds
/// for the sizes of the values that it keeps between sweeps.
struct Job {
  FusedOp fused;
  Axes row;
  Shape bounds;
};

FailureOr<Job> planStaging(FusedOp fused, const CostModel &costs,
                           Sizes &sizes) {
  cpu::Scheduler scheduler(fused, costs);
  Schedule &schedule = scheduler.schedule;
  Axes row = scheduler.decideRow(false);
  for (Operation &op : *fused.getBody()) {
    auto reduce = dyn_cast<ReduceOp>(op);
    if (isa<DotOp>(op) || (reduce && (toAxes(reduce.getOver()) != row ||
                                      (row | toAxes(reduce.getPer())) !=
                                          firstAxes(fused.getRank()))))
      return op.emitOpError("needs --pw-cpu-tile first");
  }
  if (!row && fused.getRank() && getCostPerPoint(fused) > cpu::maxLoopCost)
    row = axisBit(fused.getRank() - 1);
  if (!row)
    return Job{fused, 0, {}};
  // A tile bounds the sizes only once it is carried out.
  if (!isa<ParallelOp>(fused->getParentOp()))
    schedule.tile.reset();
  Shape bounds = pick(getChunkBounds(fused, schedule), getKeptAxes(fused, row));
  if (failed(checkBounded(fused, bounds, sizes)))
    return failure();
  // The sweeps will say all else.
  setSchedule(fused, {.lanes = schedule.lanes, .vectors = schedule.vectors});
  return Job{fused, row, bounds};
}

struct StageRows : impl::StageRowsPassBase<StageRows> {
  void runOnOperation() override {
    if (getOperation().isDeclaration())
      return;
    Sizes sizes(getOperation());
    CostModel costs(getOperation());
    SmallVector<Job> jobs;
    WalkResult walk = getOperation().walk([&](FusedOp fused) -> WalkResult {
      if (!fused.getOps<SweepOp>().empty())
        return WalkResult::advance();
      eraseIdleWork(fused);
      FailureOr<Job> job = planStaging(fused, costs, sizes);
      if (succeeded(job) && job->row)
        jobs.push_back(*job);
      return LogicalResult(job);
    });
    if (walk.wasInterrupted())
      return signalPassFailure();
    for (Job &job : jobs)
      Stager(job.fused, job.row, job.bounds, costs, sizes).run();
  }
};

} // namespace
} // namespace pw
