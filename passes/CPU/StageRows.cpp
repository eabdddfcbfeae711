// A softmax or a norm reduces a row, uses the result, and reduces again. Each
// such stage becomes one sweep over the row, which is in L1 after the first. A
// value that two sweeps need is recomputed if that is cheap, and otherwise kept
// in a buffer of the thread's own.

#include "passes/CPU/Passes.h"
#include "passes/CPU/TileSizes.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/IRMapping.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw {

#define GEN_PASS_DEF_STAGEROWSPASS
#include "passes/CPU/Passes.h.inc"

namespace {

/// Keeping a value costs a store and a load.
constexpr int64_t maxRecomputeCost = 6;
/// What one piece of a very long body costs.
constexpr int64_t pieceCost = 400;

class Stager {
public:
  Stager(FusedOp fused, Axes row, Sizes &sizes)
      : fused(fused), row(row), sizes(sizes), variation(fused),
        ops(llvm::to_vector(llvm::make_pointer_range(*fused.getBody()))),
        stages(findStages(fused)) {}

  void run() {
    placeInStages();
    assignSweeps();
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
    return isa<ReduceOp, StoreOp, AccumulateOp>(op);
  }

  /// Effects run as early as they can, and other ops when they are first
  /// needed.
  void placeInStages() {
    unsigned lastStage = 0;
    for (Operation *op : ops)
      if (runsInSweep(op))
        lastStage = std::max(lastStage, stages[op]);
    for (Operation *op : llvm::reverse(ops)) {
      // A result that overwrites an argument waits for the argument's last
      // read.
      if (auto store = dyn_cast<StoreOp>(op);
          store && loaded.contains(store.getBuffer()))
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
    if (!store || loaded.contains(store.getBuffer()) ||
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
    int64_t cost = 0;
    for (Operation *op : inSweeps) {
      if (Operation *source = isLong ? findEarlyStored(op) : nullptr) {
        homes[op] = homes.lookup(source);
        continue;
      }
      if (sweeps.empty() || sweeps.back().stage != stages[op] ||
          (isLong && cost > pieceCost && !isa<StoreOp, AccumulateOp>(op))) {
        sweeps.push_back({stages[op]});
        cost = 0;
      }
      cost += getCost(op);
      homes[op] = sweeps.size() - 1;
    }
  }

  bool isCheap(Operation *op) const {
    int64_t cost = 0;
    llvm::SmallSetVector<Operation *, 8> cone;
    cone.insert(op);
    for (size_t i = 0; i < cone.size() && cost <= maxRecomputeCost; ++i) {
      cost += getCost(cone[i]);
      for (Value operand : cone[i]->getOperands())
        if (Operation *source = getRowOp(operand))
          cone.insert(source);
    }
    return cost <= maxRecomputeCost;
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

  /// The longest that each axis of a kept value can be.
  Shape getBounds() const {
    Shape bounds = pick(FusedOp(fused).getSizes(), getKeptAxes());
    for (Size &size : bounds)
      if (auto value = dyn_cast<Value>(size);
          value && value.getParentBlock() == fused->getBlock())
        size =
            getAsOpFoldResult(value.getDefiningOp<arith::MinSIOp>().getRhs());
    return bounds;
  }
  Axes getKeptAxes() const {
    return row | axisBit(FusedOp(fused).getRank() - 1);
  }
  Size getSlotSize() { return sizes.roundUp(sizes.product(getBounds()), 16); }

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
         llvm::zip(toList(getKeptAxes()), sizes.strides(getBounds())))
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
  Sizes &sizes;
  Variation variation;
  SmallVector<Operation *> ops;
  DenseMap<Operation *, unsigned> stages, homes;
  DenseSet<Value> loaded = findLoadedBuffers(fused);
  SmallVector<Sweep> sweeps;
  DenseMap<Value, StoreOp> kept;
  llvm::MapVector<Type, Cache> caches;
  IRMapping perRow;
};

struct StageRows : impl::StageRowsPassBase<StageRows> {
  void runOnOperation() override {
    if (getOperation().isDeclaration())
      return;
    Sizes sizes(getOperation());
    getOperation().walk([&](FusedOp fused) {
      auto reductions = fused.getOps<ReduceOp>();
      if (!reductions.empty())
        Stager(fused, toAxes((*reductions.begin()).getOver()), sizes).run();
      else if (fused.getRank() && getCostPerPoint(fused) > cpu::maxLoopCost)
        Stager(fused, axisBit(fused.getRank() - 1), sizes).run();
    });
  }
};

} // namespace
} // namespace pw
