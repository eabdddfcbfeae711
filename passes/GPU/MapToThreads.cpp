// Writes the launch of a kernel: its loops, and the order of its reductions.

#include "passes/GPU/BlockReducer.h"
#include "passes/GPU/Passes.h"
#include "passes/GPU/ThreadBody.h"

#include "dialects/kernel/Order.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "passes/Lowering/Notes.h"
#include "passes/Lowering/Partials.h"

using namespace mlir;
using namespace pw::kernel;
using mlir::gpu::LaunchOp;

namespace pw {

#define GEN_PASS_DEF_GPUMAPTOTHREADSPASS
#include "passes/GPU/Passes.h.inc"

namespace gpu {
namespace {

/// A reduction, and where the block leaves its result.
struct Sum {
  ReduceOp op;
  bool isOverInner, isOverStrip, isPerInner;
  /// Null if the result goes straight to the reduction's stores.
  Partials partials = {};
  /// One for each copy if `isPerInner`, and otherwise a single one.
  SmallVector<Value> totals = {};

  Value term() { return op.getValue(); }
};

class LaunchWriter {
public:
  LaunchWriter(FusedOp fused, const Roles &roles, Sizes &host)
      : fused(fused), host(host), grid(fused, roles, host),
        builder(fused.getLoc(), fused), reducer(grid.maxThreads, builder),
        running(fused, grid, reducer, builder),
        body(fused, grid, running, builder), merges(grid.shape, host) {}

  /// Returns the kernels that merge partial results.
  SmallVector<FusedOp> run() {
    sortStores();
    for (ReduceOp reduce : fused.getOps<ReduceOp>())
      addSum(reduce);
    locateThread(grid.isAlone ? loopOverBlocks() : launchBlocks());
    writeRounds();
    finishStripSums();
    fused.erase();
    return merges.getKernels();
  }

private:
  Sizes sizes() { return {builder, builder.getLoc()}; }

  void sortStores() {
    for (Operation &op : *fused.getBody()) {
      if (auto store = dyn_cast<StoreOp>(op)) {
        auto reduce = store.getValue().getDefiningOp<ReduceOp>();
        if (reduce && !grid.isRowReduction(reduce))
          continue;
        bool isInner = body.variation.of(store) & grid.inner;
        (isInner ? innerStores : outerStores).push_back(store);
      }
      if (auto scatter = dyn_cast<ScatterOp>(op))
        (body.variation.of(scatter) & grid.inner ? innerScatters
                                                 : outerScatters)
            .push_back(scatter);
      if (isa<ReduceOp>(op) || (body.variation.of(&op) & grid.inner))
        lastStage = std::max(lastStage, order.getStage(&op));
    }
  }

  void addSum(ReduceOp reduce) {
    Axes over = toAxes(reduce.getOver()), per = toAxes(reduce.getPer());
    Sum &sum = sums.emplace_back(Sum{reduce, (over & grid.inner) != 0,
                                     (over & grid.strip) != 0,
                                     (per & grid.inner) != 0});
    Size one = host.constant(1);
    Size count = host.multiply(sum.isOverInner ? grid.chunks : one,
                               sum.isOverStrip ? grid.strips : one);
    if (grid.isRowReduction(reduce) || isOneInteger(count))
      return;
    Size stride = host.product(pick(grid.shape, per));
    sum.partials = {allocateFor(fused, reduce.getType(),
                                host.multiply(count, stride), host),
                    count, stride};
    merges.add(reduce, sum.partials, fused);
  }

  /// Gives the block's number, as `launchBlocks` does.
  Size loopOverBlocks() {
    member = team = host.constant(0);
    auto loop =
        scf::ForOp::create(builder, host.value(member), host.value(grid.blocks),
                           host.value(grid.one));
    addNote(loop, "runs " + describePoints() + " in the loop's thread");
    handOverNotes(fused, loop, host);
    builder.setInsertionPointToStart(loop.getBody());
    return loop.getInductionVar();
  }

  std::string describePoints() const {
    return grid.all ? "over " + formatShape(grid.shape) : "on scalars";
  }

  Size launchBlocks() {
    Size x = grid.isStrided ? grid.teams : grid.members,
         y = grid.isStrided ? grid.members : grid.teams;
    Value one = host.value(host.constant(1));
    auto launch = LaunchOp::create(builder, host.value(grid.blocks), one, one,
                                   host.value(x), host.value(y), one);
    launch->setAttr(maxThreadsAttrName,
                    builder.getI64IntegerAttr(grid.maxThreads));
    if (hasNarrowIndices(fused))
      launch->setAttr(narrowAttrName, builder.getUnitAttr());
    addNote(launch, "runs " + describePoints() + " in " +
                        formatShape(grid.blocks) + " blocks of " +
                        formatShape({y, x}) + " threads");
    handOverNotes(fused, launch, host);
    addNote(launch, "gives a thread " + Twine(grid.steps) + " vectors of " +
                        Twine(grid.lanes) + " lanes at a time");
    if (lastStage)
      addNote(launch, grid.loops
                          ? "reads each row " + Twine(lastStage + 1) + " times"
                          : "keeps each row in registers");
    builder.setInsertionPointToEnd(&launch.getBody().front());
    builder.setInsertionPoint(mlir::gpu::TerminatorOp::create(builder));
    mlir::gpu::KernelDim3 ids = launch.getThreadIds();
    auto unlessAlone = [&](Value id, Size count) {
      return isOneInteger(count) ? host.constant(0) : Size(id);
    };
    member = unlessAlone(grid.isStrided ? ids.y : ids.x, grid.members);
    team = unlessAlone(grid.isStrided ? ids.x : ids.y, grid.teams);
    return launch.getBlockIds().x;
  }

  void locateThread(Size block) {
    Sizes at = sizes();
    chunk = at.modulo(block, grid.chunks);
    block = at.divide(block, grid.chunks);
    Axes others = grid.all & ~(grid.inner | grid.strip);
    strip = others ? at.modulo(block, grid.strips) : block;
    if (others)
      body.moveAlong(others, at.divide(block, grid.strips));
    if (!grid.loops)
      body.moveAlongInner(at.add(at.multiply(chunk, getStepSpan(at)), member));
  }

  Size getStepSpan(Sizes &at) const {
    return at.multiply(grid.members, at.constant(grid.steps));
  }

  Value isZero(Size size) {
    return sizes().compare(arith::CmpIPredicate::eq, size,
                           builder.getIndexAttr(0));
  }

  void start(Sum &sum, Type type) {
    sum.totals.assign(sum.isPerInner ? grid.steps * grid.lanes : 1,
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
    if (grid.loops)
      axes |= grid.inner;
    body.compute(getRoots(), [&](Operation *op) {
      return !order.getStage(op) && !isa<ReduceOp>(op) &&
             !(body.variation.of(op) & axes);
    });
  }

  void writeRounds() {
    SmallVector<Sum *> carried = select(std::mem_fn(&Sum::isOverStrip));
    for (Sum *sum : carried)
      start(*sum, sum->op.getType());
    Sizes at = sizes();
    Size span = at.multiply(grid.teams, grid.depth),
         first = at.multiply(strip, span);
    auto round = [&](Size number) {
      body.moveAlongStrip(sizes().add(number, team));
      writeRound();
    };
    if (isOneInteger(grid.depth))
      return round(first);
    hoist(grid.strip);
    // The bounds are the block's, so that every thread meets every barrier.
    writeLoop(first, at.min(at.add(first, span), grid.stripPoints), grid.teams,
              listTotals(carried), round);
  }

  void writeRound() {
    running.start();
    hoist(0);
    for (unsigned stage = 0; stage <= lastStage; ++stage)
      writeStage(stage);

    for (Sum *sum :
         select([](Sum &sum) { return !sum.isOverInner && !sum.isPerInner; }))
      accumulate(*sum);
    SmallVector<Write> writes = computeWrites(outerStores);
    for (ScatterOp scatter : outerScatters)
      body.scatter(scatter, isZero(member));
    // One member stores for the row, so it must wait for the others.
    if (!grid.isSerial && llvm::any_of(outerStores, [&](StoreOp store) {
          return order.mustRunLast(store);
        }))
      mlir::gpu::BarrierOp::create(builder);
    for (Sum *sum : select([&](Sum &sum) {
           return !sum.isOverStrip && !grid.isRowReduction(sum.op);
         }))
      listWrites(*sum, writes);
    body.store(writes, body.both(body.exists(grid.strip), isZero(member)));
  }

  SmallVector<Write> computeWrites(ArrayRef<StoreOp> stores) {
    body.compute(llvm::map_to_vector(
        stores, [](StoreOp store) { return store.getValue(); }));
    return llvm::map_to_vector(stores, [&](StoreOp store) {
      return Write{
          store.getBuffer(), store.getPosition(),
          body.get(store.getValue(), body.variation.of(store) & grid.inner)};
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
      body.store(computeWrites(stores), body.exists(grid.strip));
    };
    auto own =
        llvm::filter_to_vector(due, [](Sum *sum) { return !sum->isOverStrip; });
    if (grid.loops) {
      SmallVector<Value> roots = llvm::map_to_vector(
          stores, [](StoreOp store) { return store.getValue(); });
      addOperands(scatters, roots);
      sweep(due, roots, visit);
    } else {
      for (Sum *sum : own)
        start(*sum, sum->op.getType());
      visit();
    }
    reduceAcross(own, grid.getMembers());
    for (Sum *sum : own)
      body.define(sum->op, sum->totals.front());
  }

  /// Runs `visit` along a long row. An f32 sum is taken in f64 on the way.
  void sweep(ArrayRef<Sum *> due, SmallVector<Value> roots,
             function_ref<void()> visit) {
    SmallVector<Value> earlier;
    for (Sum *sum : due) {
      roots.push_back(sum->term());
      earlier.push_back(sum->isOverStrip ? sum->totals.front() : nullptr);
      bool losesDigits =
          sum->op.getCombiner() == Combiner::add && sum->op.getType().isF32();
      start(*sum, losesDigits ? builder.getF64Type() : sum->op.getType());
    }
    body.compute(roots, [&](Operation *op) {
      return !(body.variation.of(op) & grid.inner);
    });
    Sizes at = sizes();
    running.start();
    SmallVector<Value *> carried = listTotals(due);
    carried.append(running.getCarried());
    // The bounds are the block's, so that every thread meets every barrier.
    writeLoop(at.constant(0), grid.vectors, getStepSpan(at), carried,
              [&](Size first) {
                body.moveAlongInner(sizes().add(first, member));
                body.compute(roots);
                visit();
              });
    body.leave(grid.inner);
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
          body.exists(grid.strip | (isInner ? grid.inner : 0),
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
    SmallVector<Term> terms;
    for (Sum *sum : group)
      for (Value total : sum->totals)
        terms.push_back({sum->op.getCombiner(), total});
    reducer.reduce(terms, threads);
    Term *next = terms.begin();
    for (Sum *sum : group)
      for (Value &total : sum->totals)
        total = next++->value;
  }

  void listWrites(Sum &sum, SmallVector<Write> &writes) {
    if (!sum.partials.buffer) {
      for (Operation *user : sum.op->getUsers())
        writes.push_back({cast<StoreOp>(user).getBuffer(),
                          cast<StoreOp>(user).getPosition(), sum.totals});
      return;
    }
    Sizes at = sizes();
    Size part = sum.isOverStrip ? strip : at.constant(0);
    if (sum.isOverInner)
      part = at.add(at.multiply(part, grid.chunks), chunk);
    Linear position =
        getPackedPosition(grid.shape, toAxes(sum.op.getPer()), host);
    position.offset = at.multiply(part, sum.partials.stride);
    writes.push_back({sum.partials.buffer, position, sum.totals});
  }

  void finishStripSums() {
    reduceAcross(
        select([](Sum &sum) { return sum.isOverStrip && sum.isOverInner; }),
        {host.constant(1), host.multiply(grid.members, grid.teams)});
    reduceAcross(
        select([](Sum &sum) { return sum.isOverStrip && !sum.isOverInner; }),
        grid.getTeams());
    SmallVector<Write> columns, singles;
    for (Sum *sum : select(std::mem_fn(&Sum::isOverStrip)))
      listWrites(*sum, sum->isPerInner ? columns : singles);
    body.store(columns, isZero(team));
    body.store(singles, body.both(isZero(team), isZero(member)));
  }

  FusedOp fused;
  Sizes &host;
  Grid grid;
  ImplicitLocOpBuilder builder;
  BlockReducer reducer;
  RunningTotals running;
  ThreadBody body;
  Merges merges;
  Size member, team, chunk, strip;
  Order order{fused};
  unsigned lastStage = 0;
  SmallVector<StoreOp> innerStores, outerStores;
  SmallVector<ScatterOp> innerScatters, outerScatters;
  SmallVector<Sum> sums;
};

} // namespace
} // namespace gpu

namespace {

struct GpuMapToThreads : impl::GpuMapToThreadsPassBase<GpuMapToThreads> {
  void runOnOperation() override {
    if (getOperation().isDeclaration())
      return;
    Sizes sizes(getOperation());
    auto kernels = gpu::getWholeKernels(getOperation(), sizes);
    if (failed(kernels))
      return signalPassFailure();
    for (FusedOp fused : *kernels) {
      eraseIdleWork(fused);
      gpu::Roles roles(fused);
      if (failed(roles.check(fused)))
        return signalPassFailure();
      if (!fused.getOps<DotOp>().empty() ||
          !llvm::all_of(fused.getOps<ReduceOp>(),
                        [&](ReduceOp op) { return roles.serves(op); })) {
        fused.emitOpError(
            "needs --pw-gpu-split-products and --pw-gpu-split-kernels first");
        return signalPassFailure();
      }
      if (!fused.getOps<GuardOp>().empty() ||
          llvm::any_of(fused.getOps<ScatterOp>(), gpu::dependsOnOrder)) {
        fused.emitOpError(
            "needs --pw-gpu-split-scatters and --pw-gpu-lower-guards first");
        return signalPassFailure();
      }
      for (FusedOp merge : gpu::LaunchWriter(fused, roles, sizes).run())
        gpu::LaunchWriter(merge, gpu::Roles(merge), sizes).run();
    }
  }
};

} // namespace
} // namespace pw
