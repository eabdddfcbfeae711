// Writes the code of one thread of a kernel: its loops, and the order of its
// reductions. Every choice comes from the kernel's layout.

#include "passes/GPU/Kernels.h"
#include "passes/GPU/Passes.h"
#include "passes/GPU/ThreadBody.h"

#include "dialects/kernel/Order.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw {

#define GEN_PASS_DEF_GPUDISTRIBUTEPASS
#include "passes/GPU/Passes.h.inc"

namespace gpu {
namespace {

/// A reduction, and a thread's totals so far.
struct Sum {
  ReduceOp op;
  bool isOverInner, isOverOuter, isPerInner;
  /// One for each copy if `isPerInner`, and otherwise a single one.
  SmallVector<Value> totals = {};

  Value term() { return op.getValue(); }
};

class ThreadWriter {
public:
  ThreadWriter(FusedOp fused, Sizes &host)
      : fused(fused), host(host), grid(fused, host),
        builder(fused.getLoc(), fused), running(fused, grid, builder),
        body(fused, grid, running, builder) {}

  void run() {
    sortStores();
    for (ReduceOp reduce : fused.getOps<ReduceOp>()) {
      Axes over = toAxes(reduce.getOver()), per = toAxes(reduce.getPer());
      sums.push_back({reduce, (over & grid.inner.axes) != 0,
                      (over & grid.outer.axes) != 0,
                      (per & grid.inner.axes) != 0});
    }
    place = grid.enter(fused, host, builder);
    if (lastStage && grid.level != Level::thread)
      addNote(builder.getBlock()->getParentOp(),
              grid.streamsRow
                  ? "reads each row " + Twine(lastStage + 1) + " times"
                  : "keeps each row in registers");
    locateThread();
    writeOuterLoop();
    finishOuterSums();
    fused.erase();
  }

private:
  Sizes sizes() { return {builder, builder.getLoc()}; }

  void sortStores() {
    for (Operation &op : *fused.getBody()) {
      if (auto store = dyn_cast<StoreOp>(op)) {
        auto reduce = store.getValue().getDefiningOp<ReduceOp>();
        if (reduce && !grid.isRowReduction(reduce))
          continue;
        bool isInner = body.variation.of(store) & grid.inner.axes;
        (isInner ? innerStores : outerStores).push_back(store);
      }
      if (auto scatter = dyn_cast<ScatterOp>(op))
        (body.variation.of(scatter) & grid.inner.axes ? innerScatters
                                                      : outerScatters)
            .push_back(scatter);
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
      body.moveAlong(grid.batch.axes, at.divide(both, grid.outer.blocks));
    }
    if (!grid.streamsRow)
      body.moveAlongInner(
          at.add(at.multiply(innerBlock, getInnerSpan(at)), place.innerThread));
  }

  Size getInnerSpan(Sizes &at) const {
    return at.multiply(grid.inner.threads, at.constant(grid.inner.vectors));
  }

  Value isZero(Size size) {
    return sizes().compare(arith::CmpIPredicate::eq, size,
                           builder.getIndexAttr(0));
  }

  void start(Sum &sum, Type type) {
    sum.totals.assign(sum.isPerInner ? grid.countRegisters() : 1,
                      arith::ConstantOp::create(
                          builder, getIdentity(sum.op.getCombiner(), type)));
  }

  static SmallVector<Value *> listTotals(ArrayRef<Sum *> group) {
    SmallVector<Value *> totals;
    for (Sum *sum : group)
      llvm::append_range(totals, llvm::make_pointer_range(sum->totals));
    return totals;
  }

  void writeLoop(Size begin, Size end, Size step, ArrayRef<Value *> carried,
                 function_ref<void(Size)> write) {
    auto gather = [&] {
      return llvm::to_vector(llvm::make_pointee_range(carried));
    };
    auto scatter = [&](ValueRange values) {
      for (auto [place, value] : llvm::zip(carried, values))
        *place = value;
    };
    Sizes at = sizes();
    auto loop = scf::ForOp::create(
        builder, at.value(begin), at.value(end), at.value(step), gather(),
        [](OpBuilder &, Location, Value, ValueRange) {});
    builder.setInsertionPointToEnd(loop.getBody());
    scatter(loop.getRegionIterArgs());
    write(loop.getInductionVar());
    scf::YieldOp::create(builder, gather());
    builder.setInsertionPointAfter(loop);
    scatter(loop.getResults());
  }

  SmallVector<Sum *> select(function_ref<bool(Sum &)> isWanted) {
    return llvm::filter_to_vector(llvm::make_pointer_range(sums),
                                  [&](Sum *sum) { return isWanted(*sum); });
  }

  static void addOperands(ArrayRef<ScatterOp> scatters,
                          SmallVector<Value> &roots) {
    for (ScatterOp scatter : scatters)
      roots.append({scatter.getValue(), scatter.getAt()});
  }

  /// Every value that a store, a scatter or a reduction takes.
  SmallVector<Value> getRoots() {
    SmallVector<Value> roots;
    for (StoreOp store : llvm::concat<StoreOp>(innerStores, outerStores))
      roots.push_back(store.getValue());
    for (Sum &sum : sums)
      roots.push_back(sum.term());
    addOperands(innerScatters, roots);
    addOperands(outerScatters, roots);
    return roots;
  }

  /// Computes all of the first stage that does not vary along `axes`.
  void hoist(Axes axes) {
    if (grid.streamsRow)
      axes |= grid.inner.axes;
    body.compute(getRoots(), [&](Operation *op) {
      return !order.getStage(op) && !isa<ReduceOp>(op) &&
             !(body.variation.of(op) & axes);
    });
  }

  void writeOuterLoop() {
    SmallVector<Sum *> carried = select(std::mem_fn(&Sum::isOverOuter));
    for (Sum *sum : carried)
      start(*sum, sum->op.getType());
    Sizes at = sizes();
    Size span = at.multiply(grid.outer.threads, grid.outer.iterations),
         first = at.multiply(outerBlock, span);
    auto iteration = [&](Size number) {
      body.moveAlongOuter(sizes().add(number, place.outerThread));
      writeIteration();
    };
    if (isOneInteger(grid.outer.iterations))
      return iteration(first);
    hoist(grid.outer.axes);
    // The bounds are the block's, so that every thread meets every barrier.
    writeLoop(first, at.min(at.add(first, span), grid.outerPoints),
              grid.outer.threads, listTotals(carried), iteration);
  }

  void writeIteration() {
    running.start();
    hoist(0);
    for (unsigned stage = 0; stage <= lastStage; ++stage)
      writeStage(stage);

    for (Sum *sum :
         select([](Sum &sum) { return !sum.isOverInner && !sum.isPerInner; }))
      accumulate(*sum);
    SmallVector<Write> writes = computeWrites(outerStores);
    for (ScatterOp scatter : outerScatters)
      body.scatter(scatter, isZero(place.innerThread));
    // One thread stores for the row, so it must wait for the others.
    if (!isOneInteger(grid.inner.threads) &&
        llvm::any_of(outerStores,
                     [&](StoreOp store) { return order.mustRunLast(store); }))
      mlir::gpu::BarrierOp::create(builder);
    for (Sum *sum : select([&](Sum &sum) {
           return !sum.isOverOuter && !grid.isRowReduction(sum.op);
         }))
      listWrites(*sum, writes);
    body.store(writes, body.both(body.exists(grid.outer.axes),
                                 isZero(place.innerThread)));
  }

  SmallVector<Write> computeWrites(ArrayRef<StoreOp> stores) {
    body.compute(llvm::map_to_vector(
        stores, [](StoreOp store) { return store.getValue(); }));
    return llvm::map_to_vector(stores, [&](StoreOp store) {
      return Write{store.getBuffer(), store.getPosition(),
                   body.get(store.getValue(),
                            body.variation.of(store) & grid.inner.axes)};
    });
  }

  /// All stores wait for the last stage, since some must run last.
  void writeStage(unsigned stage) {
    SmallVector<Sum *> due = select([&](Sum &sum) {
      return (sum.isOverInner || sum.isPerInner) &&
             order.getStage(sum.op) == stage;
    });
    ArrayRef<StoreOp> stores;
    ArrayRef<ScatterOp> scatters;
    if (stage == lastStage) {
      stores = innerStores;
      scatters = innerScatters;
    }
    auto visit = [&] {
      for (Sum *sum : due)
        accumulate(*sum);
      for (ScatterOp scatter : scatters)
        body.scatter(scatter, nullptr);
      body.store(computeWrites(stores), body.exists(grid.outer.axes));
    };
    auto own =
        llvm::filter_to_vector(due, [](Sum *sum) { return !sum->isOverOuter; });
    if (grid.streamsRow) {
      SmallVector<Value> roots = llvm::map_to_vector(
          stores, [](StoreOp store) { return store.getValue(); });
      addOperands(scatters, roots);
      sweep(due, roots, visit);
    } else {
      for (Sum *sum : own)
        start(*sum, sum->op.getType());
      visit();
    }
    reduceAcross(own, grid.getInnerThreads());
    for (Sum *sum : own)
      body.define(sum->op, sum->totals.front());
  }

  /// Runs `visit` along a long row. An f32 sum is taken in f64 on the way.
  void sweep(ArrayRef<Sum *> due, SmallVector<Value> roots,
             function_ref<void()> visit) {
    SmallVector<Value> earlier;
    for (Sum *sum : due) {
      roots.push_back(sum->term());
      earlier.push_back(sum->isOverOuter ? sum->totals.front() : nullptr);
      bool losesDigits =
          sum->op.getCombiner() == Combiner::add && sum->op.getType().isF32();
      start(*sum, losesDigits ? builder.getF64Type() : sum->op.getType());
    }
    body.compute(roots, [&](Operation *op) {
      return !(body.variation.of(op) & grid.inner.axes);
    });
    Sizes at = sizes();
    running.start();
    SmallVector<Value *> carried = listTotals(due);
    carried.append(running.getCarried());
    // The bounds are the block's, so that every thread meets every barrier.
    writeLoop(at.constant(0), grid.innerVectors, getInnerSpan(at), carried,
              [&](Size first) {
                body.moveAlongInner(sizes().add(first, place.innerThread));
                body.compute(roots);
                visit();
              });
    body.leave(grid.inner.axes);
    for (auto [sum, before] : llvm::zip(due, earlier)) {
      Value &total = sum->totals.front();
      if (total.getType() != sum->op.getType())
        total = arith::TruncFOp::create(builder, sum->op.getType(), total);
      if (before)
        total = add(*sum, before, total);
    }
  }

  Value add(Sum &sum, Value total, Value term) {
    if (total.getType() != term.getType())
      term = arith::ExtFOp::create(builder, total.getType(), term);
    return combine(builder, sum.op.getLoc(), sum.op.getCombiner(), total, term);
  }

  void accumulate(Sum &sum) {
    bool isInner = sum.isOverInner || sum.isPerInner;
    body.compute(sum.term());
    SmallVector<Value> terms = body.get(sum.term(), isInner);
    Value identity = arith::ConstantOp::create(
        builder, getIdentity(sum.op.getCombiner(), sum.op.getType()));
    for (auto [copy, term] : llvm::enumerate(terms))
      term = arith::SelectOp::create(
          builder,
          body.exists(grid.outer.axes | (isInner ? grid.inner.axes : 0),
                      static_cast<int64_t>(copy)),
          term, identity);
    while (terms.size() > sum.totals.size()) {
      size_t half = terms.size() / 2;
      for (size_t i = 0; i < half; ++i)
        terms[i] = add(sum, terms[i], terms.pop_back_val());
    }
    for (auto [total, term] : llvm::zip(sum.totals, terms))
      total = add(sum, total, term);
  }

  void reduceAcross(ArrayRef<Sum *> group, ThreadGroup threads) {
    SmallVector<Value *> totals = listTotals(group);
    if (totals.empty() || isOneInteger(threads.count))
      return;
    SmallVector<Combiner> combiners;
    for (Sum *sum : group)
      combiners.append(sum->totals.size(), sum->op.getCombiner());
    SmallVector<Value> results = createAllReduce(
        builder, combiners, llvm::to_vector(llvm::make_pointee_range(totals)),
        threads, false);
    for (auto [total, result] : llvm::zip(totals, results))
      *total = result;
  }

  /// The block's number among those that share the reduction.
  Size getPart(const Sum &sum) {
    Sizes at = sizes();
    Size part = sum.isOverOuter ? outerBlock : at.constant(0);
    return sum.isOverInner
               ? at.add(at.multiply(part, grid.inner.blocks), innerBlock)
               : part;
  }

  void listWrites(Sum &sum, SmallVector<Write> &writes) {
    for (Operation *user : sum.op->getUsers()) {
      auto store = cast<StoreOp>(user);
      Linear position = store.getPosition();
      if (store.getPartial()) {
        Size stride = host.product(pick(grid.shape, toAxes(sum.op.getPer())));
        Size start = sizes().multiply(getPart(sum), stride);
        position.offset = sizes().add(position.offset, start);
      }
      writes.push_back({store.getBuffer(), position, sum.totals});
    }
  }

  void finishOuterSums() {
    reduceAcross(
        select([](Sum &sum) { return sum.isOverOuter && sum.isOverInner; }),
        {host.constant(1),
         host.multiply(grid.inner.threads, grid.outer.threads)});
    reduceAcross(
        select([](Sum &sum) { return sum.isOverOuter && !sum.isOverInner; }),
        grid.getOuterThreads());
    SmallVector<Write> columns, singles;
    for (Sum *sum : select(std::mem_fn(&Sum::isOverOuter)))
      listWrites(*sum, sum->isPerInner ? columns : singles);
    body.store(columns, isZero(place.outerThread));
    body.store(singles,
               body.both(isZero(place.outerThread), isZero(place.innerThread)));
  }

  FusedOp fused;
  Sizes &host;
  Grid grid;
  ImplicitLocOpBuilder builder;
  RunningTotals running;
  ThreadBody body;
  ThreadPlace place;
  Size innerBlock, outerBlock;
  Order order{fused};
  unsigned lastStage = 0;
  SmallVector<StoreOp> innerStores, outerStores;
  SmallVector<ScatterOp> innerScatters, outerScatters;
  SmallVector<Sum> sums;
};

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
      gpu::ThreadWriter(fused, sizes).run();
    }
  }
};

} // namespace
} // namespace pw
