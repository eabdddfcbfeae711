// Writes the code of one thread of a kernel: its loops, and the order of its
// reductions. Every choice comes from the kernel's layout.

#include "passes/GPU/Kernels.h"
#include "passes/GPU/Passes.h"
#include "passes/GPU/Prefetcher.h"
#include "passes/GPU/ThreadSums.h"

#include "dialects/kernel/Order.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw {

#define GEN_PASS_DEF_GPUDISTRIBUTEPASS
#include "passes/GPU/Passes.h.inc"

namespace gpu {
namespace {

class ThreadWriter {
public:
  ThreadWriter(FusedOp fused, ThreadPoints &points)
      : fused(fused), points(points), grid(points.grid), place(points.place),
        builder(points.builder), body(fused, points),
        sums(fused, points, body) {}

  void run() {
    sortStores();
    if (lastStage && grid.level != Level::thread)
      addNote(builder.getBlock()->getParentOp(), describeRow());
    if (body.records.hasBarriers())
      addNote(builder.getBlock()->getParentOp(),
              "moves short rows through shared memory");
    locateThread();
    writeOuterLoop();
    finishOuterSums();
  }

private:
  Sizes sizes() { return {builder, builder.getLoc()}; }

  std::string describeRow() const {
    if (grid.sharedRow)
      return "keeps each row in shared memory";
    return grid.streamsRow
               ? "reads each row " + std::to_string(lastStage + 1) + " times"
               : "keeps each row in registers";
  }

  void sortStores() {
    for (Operation &op : *fused.getBody()) {
      if (auto store = dyn_cast<StoreOp>(op)) {
        auto reduce = store.getValue().getDefiningOp<ReduceOp>();
        if (reduce && !grid.isRowReduction(reduce))
          continue;
        bool isInner = body.variation.of(store) & grid.inner.axes;
        (isInner ? innerStores : outerStores).push_back(store);
      }
      if (auto scatter = dyn_cast<ScatterOp>(op)) {
        bool isInner =
            getDistinctAxes(scatter, body.variation) & grid.inner.axes;
        (isInner ? innerScatters : outerScatters).push_back(scatter);
        if (!isInner)
          continue;
      }
      if (isa<ReduceOp>(op) || (body.variation.of(&op) & grid.inner.axes))
        lastStage = std::max(lastStage, order.getStage(&op));
    }
  }

  void locateThread() {
    Sizes at = sizes();
    innerBlock = at.modulo(place.block, grid.inner.blocks);
    outerBlock = at.divide(place.block, grid.inner.blocks);
    if (grid.batch.axes) {
      Size both =
          std::exchange(outerBlock, at.modulo(outerBlock, grid.outer.blocks));
      points.moveAlong(grid.batch.axes, at.divide(both, grid.outer.blocks));
    }
    if (keepsColumns())
      moveToOwnColumns();
  }

  /// Whether the thread has the same inner positions from start to end.
  bool keepsColumns() const { return !grid.loopsInner() && !grid.isSkewed; }

  void moveToOwnColumns() {
    Sizes at = sizes();
    points.moveAlongInner(at.add(at.multiply(innerBlock, points.getInnerSpan()),
                                 place.innerThread));
  }

  Value isZero(Size size) {
    return sizes().compare(arith::CmpIPredicate::eq, size,
                           builder.getIndexAttr(0));
  }

  static Values listOperands(ArrayRef<Sum *> group, ArrayRef<StoreOp> stores,
                             ArrayRef<ScatterOp> scatters) {
    Values operands;
    for (Sum *sum : group)
      operands.push_back(sum->term());
    for (StoreOp store : stores)
      operands.push_back(store.getValue());
    for (ScatterOp scatter : scatters)
      operands.append({scatter.getValue(), scatter.getAt()});
    return operands;
  }

  /// Computes the ops of the first stage that `isWanted` takes.
  void hoist(function_ref<bool(Operation *, Axes)> isWanted) {
    Values roots = listOperands(sums.select([](Sum &) { return true; }),
                                innerStores, innerScatters);
    roots.append(listOperands({}, outerStores, outerScatters));
    body.compute(roots, [&](Operation *op) {
      return !order.getStage(op) && !isa<ReduceOp>(op) &&
             isWanted(op, body.variation.of(op));
    });
  }

  void writeOuterLoop() {
    ThreadSums::Group carried = sums.select(std::mem_fn(&Sum::isOverOuter));
    for (Sum *sum : carried)
      sums.start(*sum, sum->op.getType());
    Sizes at = sizes();
    Size span = at.multiply(grid.outer.threads, grid.outer.iterations),
         first = at.multiply(outerBlock, span);
    auto iteration = [&](Size number) {
      points.moveAlongOuter(sizes().add(number, place.outerThread));
      writeIteration();
    };
    if (isOneInteger(grid.outer.iterations))
      return iteration(first);
    Size end = at.min(at.add(first, span), grid.outerPoints);
    Axes moving = grid.outer.axes | (keepsColumns() ? 0 : grid.inner.axes);
    hoist([&](Operation *, Axes axes) { return !(axes & moving); });
    SmallVector<Value *> state = ThreadSums::listTotals(carried);
    if (grid.prefetches) {
      addNote(builder.getBlock()->getParentOp(),
              "asks for the next row while it works on one");
      prefetcher.emplace(fused, points, body, first, end);
      state.append(prefetcher->getCarried());
    }
    // The bounds are the block's, so that every thread meets every barrier.
    writeLoop(builder, first, end, grid.outer.threads, state, [&](Size number) {
      if (prefetcher)
        prefetcher->advance(number);
      iteration(number);
    });
    points.leaveOuter();
  }

  void writeIteration() {
    body.running.start();
    if (!prefetcher)
      body.sharedRow.fill(points);
    if (!grid.loopsInner() && !keepsColumns())
      moveToOwnColumns();
    // All loads start now. What is computed from them waits for its stage, so
    // that it takes no registers before then.
    hoist([&](Operation *op, Axes axes) {
      return !(axes & grid.inner.axes) ||
             (isa<LoadOp>(op) && !grid.loopsInner());
    });
    for (unsigned stage = 0; stage <= lastStage; ++stage)
      writeStage(stage);

    for (Sum *sum : sums.select(
             [](Sum &sum) { return !sum.isOverInner && !sum.isPerInner; }))
      sums.accumulate(*sum);
    SmallVector<Transfer> stores = body.prepare(outerStores);
    // A scatter that is the same at every point of the row runs at its first.
    if (grid.loopsInner() && !outerScatters.empty())
      points.moveAlongInner(builder.getIndexAttr(0), true);
    for (ScatterOp scatter : outerScatters)
      body.scatter(scatter, isZero(place.innerThread));
    // One thread stores for the row, so it must wait for the others.
    if (!isOneInteger(grid.inner.threads) &&
        llvm::any_of(outerStores,
                     [&](StoreOp store) { return order.mustRunLast(store); }))
      mlir::gpu::BarrierOp::create(builder);
    for (Sum *sum : sums.select([&](Sum &sum) {
           return !sum.isOverOuter && !grid.isRowReduction(sum.op);
         }))
      sums.listStores(*sum, getPart(*sum), stores);
    ThreadAccess(points).store(stores,
                               both(builder, points.exists(grid.outer.axes),
                                    isZero(place.innerThread)));
  }

  /// All stores wait for the last stage, since some must run last.
  void writeStage(unsigned stage) {
    ThreadSums::Group due = sums.select([&](Sum &sum) {
      return (sum.isOverInner || sum.isPerInner) &&
             order.getStage(sum.op) == stage;
    });
    bool isLast = stage == lastStage;
    Values roots = isLast ? listOperands(due, innerStores, innerScatters)
                          : listOperands(due, {}, {});
    auto visit = [&] {
      body.compute(roots);
      for (Sum *sum : due)
        sums.accumulate(*sum);
      if (!isLast)
        return;
      for (ScatterOp scatter : innerScatters)
        body.scatter(scatter, nullptr);
      body.storeInner(innerStores);
    };
    auto own =
        llvm::filter_to_vector(due, [](Sum *sum) { return !sum->isOverOuter; });
    if (grid.loopsInner()) {
      body.compute(roots, [&](Operation *op) {
        return !(body.variation.of(op) & grid.inner.axes);
      });
      sweep(stage, llvm::filter_to_vector(due, std::mem_fn(&Sum::isOverInner)),
            visit);
    } else {
      for (Sum *sum : own)
        sums.start(*sum, sum->op.getType());
      visit();
    }
    sums.reduceAcross(own, grid.getInnerThreads());
    for (Sum *sum : own)
      body.define(sum->op, sum->totals.front());
  }

  /// Runs `visit` along the inner axes. A long f32 sum is taken in f64.
  void sweep(unsigned stage, ArrayRef<Sum *> due, function_ref<void()> visit) {
    bool isLong =
        getConstantIntValue(grid.inner.iterations).value_or(INT64_MAX) >
        maxInnerSumIterations;
    Values earlier;
    for (Sum *sum : due) {
      earlier.push_back(sum->isOverOuter ? sum->totals.front() : nullptr);
      bool losesDigits = isLong && sum->op.getCombiner() == Combiner::add &&
                         sum->op.getType().isF32();
      sums.start(*sum, losesDigits ? builder.getF64Type() : sum->op.getType());
    }
    body.running.start();
    SmallVector<Value *> carried = ThreadSums::listTotals(due);
    carried.append(body.running.getCarried());
    if (grid.sharedRow)
      sweepSharedRow(stage, carried, visit);
    else
      sweepOwnPart(carried, visit);
    for (auto [sum, before] : llvm::zip(due, earlier)) {
      Value &total = sum->totals.front();
      if (total.getType() != sum->op.getType())
        total = arith::TruncFOp::create(builder, sum->op.getType(), total);
      if (before)
        total = sums.add(*sum, before, total);
    }
  }

  /// The part that is not in shared memory comes first, while the copies of the
  /// other are on their way.
  void sweepSharedRow(unsigned stage, ArrayRef<Value *> carried,
                      function_ref<void()> visit) {
    SharedRow &row = body.sharedRow;
    if (row.end != grid.innerVectors) {
      llvm::SaveAndRestore pastEnd(row.isPastEnd, true);
      writeInnerLoop(row.end, grid.innerVectors, carried, visit);
    }
    row.await(stage);
    bool refills = prefetcher && stage == lastStage;
    writeInnerLoop(builder.getIndexAttr(0), row.end, carried, [&] {
      visit();
      if (refills)
        row.refill(prefetcher->getNextRow());
    });
    if (refills)
      row.commit();
  }

  void sweepOwnPart(ArrayRef<Value *> carried, function_ref<void()> visit) {
    Sizes at = sizes();
    if (isOneInteger(grid.inner.blocks))
      return writeInnerLoop(at.constant(0), grid.innerVectors, carried, visit);
    Size length = at.multiply(points.getInnerSpan(), grid.inner.iterations),
         begin = at.multiply(innerBlock, length);
    writeInnerLoop(begin, at.min(at.add(begin, length), grid.innerVectors),
                   carried, visit);
  }

  void writeInnerLoop(Size begin, Size end, ArrayRef<Value *> carried,
                      function_ref<void()> visit) {
    Sizes at = sizes();
    Size span = points.getInnerSpan();
    // With the block's bounds, every thread meets every barrier. With its own,
    // a thread need not ask whether its first vector exists.
    bool isTogether = points.isInnerEven() || body.records.hasBarriers() ||
                      !fused.getOps<RunningOp>().empty() ||
                      !innerScatters.empty();
    writeLoop(builder, isTogether ? begin : at.add(begin, place.innerThread),
              end, span, carried, [&](Size first) {
                points.moveAlongInner(
                    isTogether ? sizes().add(first, place.innerThread) : first,
                    !isTogether);
                visit();
              });
    body.leave(grid.inner.axes);
  }

  /// The block's number among those that share the reduction.
  Size getPart(const Sum &sum) {
    Sizes at = sizes();
    Size part = sum.isOverOuter ? outerBlock : at.constant(0);
    return sum.isOverInner
               ? at.add(at.multiply(part, grid.inner.blocks), innerBlock)
               : part;
  }

  void finishOuterSums() {
    Sizes at = sizes();
    sums.reduceAcross(
        sums.select(
            [](Sum &sum) { return sum.isOverOuter && sum.isOverInner; }),
        {grid.one, at.multiply(grid.inner.threads, grid.outer.threads)});
    sums.reduceAcross(sums.select([](Sum &sum) {
      return sum.isOverOuter && !sum.isOverInner;
    }),
                      grid.getOuterThreads());
    auto store = [&](ArrayRef<Sum *> group, Value condition) {
      SmallVector<Transfer> stores;
      for (Sum *sum : group)
        sums.listStores(*sum, getPart(*sum), stores);
      ThreadAccess(points).store(stores, condition);
    };
    Value isFirst = isZero(place.outerThread);
    ThreadSums::Group columns = sums.select(std::mem_fn(&Sum::isPerInner));
    if (grid.sharedRow && !columns.empty())
      body.sharedRow.sweep([&] { store(columns, isFirst); });
    else
      store(columns, isFirst);
    store(sums.select(
              [](Sum &sum) { return sum.isOverOuter && !sum.isPerInner; }),
          both(builder, isFirst, isZero(place.innerThread)));
  }

  FusedOp fused;
  ThreadPoints &points;
  const Grid &grid;
  const ThreadPlace &place;
  ImplicitLocOpBuilder &builder;
  ThreadBody body;
  ThreadSums sums;
  std::optional<Prefetcher> prefetcher;
  Size innerBlock, outerBlock;
  Order order{fused};
  unsigned lastStage = 0;
  SmallVector<StoreOp> innerStores, outerStores;
  SmallVector<ScatterOp> innerScatters, outerScatters;
};

void distribute(FusedOp fused, Sizes &host) {
  Grid grid(fused, host);
  ImplicitLocOpBuilder builder(fused.getLoc(), fused);
  ThreadPoints points(grid, grid.enter(fused, host, builder), builder);
  ThreadWriter(fused, points).run();
  fused.erase();
}

LogicalResult checkReady(FusedOp fused, Sizes &sizes) {
  Layout layout(fused);
  if (!fused.getOps<GuardOp>().empty() ||
      llvm::any_of(fused.getOps<ScatterOp>(), dependsOnOrder))
    return fused.emitOpError(
        "needs --pw-gpu-split-scatters and --pw-gpu-lower-guards first");
  if (failed(checkScheduled(fused, layout)))
    return failure();
  for (ReduceOp reduce : fused.getOps<ReduceOp>())
    if (needsMerge(reduce, layout, sizes))
      return reduce.emitOpError("needs --pw-gpu-split-reductions first");
  return success();
}

} // namespace
} // namespace gpu

namespace {

struct GpuDistribute : impl::GpuDistributePassBase<GpuDistribute> {
  void runOnOperation() override {
    if (getOperation().isDeclaration())
      return;
    Sizes sizes(getOperation());
    auto kernels = gpu::getPlacedKernels(getOperation(), sizes);
    if (failed(kernels))
      return signalPassFailure();
    for (FusedOp fused : *kernels) {
      eraseIdleWork(fused);
      if (failed(gpu::checkReady(fused, sizes)))
        return signalPassFailure();
      gpu::distribute(fused, sizes);
    }
  }
};

} // namespace
} // namespace pw
