// Writes the loops of a kernel. Vectors run along its last axis, several at a
// time so that independent chains hide each other's latency.

#include "passes/CPU/Passes.h"
#include "passes/CPU/Scheduler.h"
#include "passes/CPU/VectorBody.h"

#include "dialects/kernel/Order.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/TypeUtilities.h"
#include "passes/Lowering/RuntimeCalls.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw {

#define GEN_PASS_DEF_VECTORIZEPASS
#include "passes/CPU/Passes.h.inc"

namespace cpu {
namespace {

/// The highest cost of an interleaved loop body. Larger loops take longer to
/// compile, and outgrow the cache of decoded instructions.
constexpr int64_t maxInterleavedCost = 720;
/// The most copies of a body that are interleaved. This many independent
/// dependency chains keep two execution units with a latency of two cycles
/// busy.
constexpr int64_t maxCopies = 4;
/// The shortest unaligned run that gets non-temporal stores. In a shorter one,
/// the cache lines that are only partly written cost more than the others save.
constexpr int64_t minUnalignedStream = 512;

/// A reduction that the loops compute: its combiner, and the scalar value in
/// the kernel's body that gives its terms.
struct Sum {
  Combiner combiner;
  Value term;

  TypedAttr identity() const { return getIdentity(combiner, term.getType()); }
  bool losesDigits() const {
    return combiner == Combiner::add && term.getType().isFloat();
  }
  /// The type for a total of any number of terms.
  Type wideType() const {
    return losesDigits() ? Float64Type::get(term.getContext()) : term.getType();
  }
};

/// The running totals of some sums, one after the other, each with the same
/// number of copies.
using Totals = SmallVector<Value>;

class LoopWriter {
public:
  LoopWriter(FusedOp fused, int64_t lanes, int64_t registers,
             bool hasFastGather)
      : fused(fused), shape(fused.getSizes()), body(fused, lanes),
        givenCopies(getSchedule(fused).vectors), registers(registers) {
    body.hasFastGather = hasFastGather;
  }

  /// Returns the most vectors that a loop interleaves.
  int64_t run() {
    Axes outer = firstAxes(fused.getRank());
    for (SweepOp sweep : fused.getOps<SweepOp>())
      outer &= ~toAxes(sweep.getAxes());
    writeLoops(toList(outer), *fused.getBody(), {}, {});
    return mostCopies;
  }

private:
  ImplicitLocOpBuilder &builder() { return body.current().builder; }
  Sizes &sizes() { return body.current().sizes; }
  Size constant(int64_t value) { return sizes().constant(value); }

  using LoopBody = function_ref<Totals(Value, Totals)>;

  Totals writeFor(Size begin, Size end, int64_t step, const Totals &totals,
                  int64_t axis, LoopBody write) {
    if (begin == end)
      return totals;
    auto loop =
        scf::ForOp::create(builder(), sizes().value(begin), sizes().value(end),
                           sizes().value(constant(step)), totals);
    body.enter(loop);
    if (axis >= 0)
      body.current().moveAlong(axis, loop.getInductionVar());
    Totals next =
        write(loop.getInductionVar(), Totals(loop.getRegionIterArgs()));
    scf::YieldOp::create(builder(), next);
    body.leave();
    return loop.getResults();
  }

  Value add(const Sum &sum, Value total, Value term) {
    return combine(builder(), builder().getLoc(), sum.combiner, total,
                   convertFloat(builder(), term, getElementTypeOrSelf(total)));
  }

  /// Loops over `axes` around the block. A null total has no terms yet.
  Totals writeLoops(ArrayRef<int64_t> axes, Block &block, ArrayRef<Sum> sums,
                    Totals totals) {
    if (axes.empty())
      return writeBlock(block, sums, totals, false);
    if (axes.front() != body.lastAxis)
      return writeFor(constant(0), shape[axes.front()], 1, totals, axes.front(),
                      [&](Value, const Totals &inner) {
                        return writeLoops(axes.drop_front(), block, sums,
                                          inner);
                      });

    SmallVector<Sum> all(sums);
    auto accumulates = llvm::filter_to_vector(
        block.getOps<AccumulateOp>(),
        [&](AccumulateOp op) { return sumsInRegisters(op); });
    for (AccumulateOp op : accumulates)
      all.push_back({op.getCombiner(), op.getValue()});
    Totals vectors = writeVectorLoops(block, all);
    llvm::MapVector<std::pair<Type, Combiner>, Totals> alike;
    for (auto [sum, vector] : llvm::zip(all, vectors))
      alike[{vector.getType(), sum.combiner}].push_back(vector);
    for (auto &[kind, group] : alike) {
      group = reduceLanes(builder(), kind.second, group);
      std::ranges::reverse(group);
    }
    for (auto [number, sum] : llvm::enumerate(all)) {
      Value scalar =
          alike[{vectors[number].getType(), sum.combiner}].pop_back_val();
      if (number >= sums.size())
        body.accumulate(accumulates[number - sums.size()], scalar);
      else
        totals[number] =
            totals[number] ? add(sum, totals[number], scalar) : scalar;
    }
    return totals;
  }

  bool sumsInRegisters(AccumulateOp op) const {
    return llvm::is_contained(op.getOver(), body.lastAxis);
  }

  Totals writeBlock(Block &block, ArrayRef<Sum> sums, Totals totals,
                    bool isVectorLoop) {
    for (Operation &op : block) {
      auto accumulate = dyn_cast<AccumulateOp>(op);
      if (auto sweep = dyn_cast<SweepOp>(op))
        writeSweep(sweep);
      else if (!isa<YieldOp>(op) &&
               !(isVectorLoop && accumulate && sumsInRegisters(accumulate)))
        body.write(&op);
    }
    auto *total = totals.begin();
    for (const Sum &sum : sums)
      for (Value term : body.getVectors(sum.term, sum.identity()))
        *total = add(sum, *total, term), ++total;
    body.flushStores();
    return totals;
  }

  void writeSweep(SweepOp sweep) {
    ArrayRef<int64_t> axes = sweep.getAxes();
    // Otherwise each lane has a row of its own.
    bool isAlongLanes = axes.back() == body.lastAxis;
    int64_t copies = isAlongLanes ? 1 : body.loop.copies;
    bool isDeep =
        isAlongLanes ||
        getVolume(pick(shape, toAxes(axes))).value_or(INT64_MAX) > maxSumParts;
    SmallVector<Sum> sums;
    Totals totals;
    for (auto [combiner, term] :
         llvm::zip(sweep.getCombiners(),
                   sweep.getBody()->getTerminator()->getOperands())) {
      Sum sum = sums.emplace_back(Sum{static_cast<Combiner>(combiner), term});
      TypedAttr identity =
          getIdentity(sum.combiner, isDeep ? sum.wideType() : term.getType());
      if (!isAlongLanes)
        totals.append(copies, body.splat(identity));
      else
        totals.push_back(axes.size() > 1
                             ? arith::ConstantOp::create(builder(), identity)
                             : Value());
    }
    for (RunningOp running : sweep.getOps<RunningOp>())
      body.startRunning(running, copies);
    totals = writeLoops(axes, *sweep.getBody(), sums, totals);
    for (auto [number, result] : llvm::enumerate(sweep.getTotals())) {
      Pack pack(ArrayRef(totals).slice(number * copies, copies));
      for (Value &total : pack)
        total = convertFloat(builder(), total, result.getType());
      body.define(result, pack);
    }
  }

  /// As many as roughly fit the registers: a few spills cost less than latency.
  int64_t chooseCopies(Block &block, size_t sums) const {
    if (givenCopies)
      return static_cast<int64_t>(llvm::PowerOf2Ceil(*givenCopies));
    int64_t cost = 0, busy = 0;
    DenseSet<Value> live;
    auto isVector = [&](auto item) {
      return hasAxis(body.variation.of(item), body.lastAxis);
    };
    block.walk([&](Operation *op) { cost += isVector(op) ? getCost(op) : 0; });
    for (Operation &op : llvm::reverse(block)) {
      for (Value result : op.getResults())
        live.erase(result);
      if (!isa<YieldOp, AccumulateOp>(op))
        live.insert_range(llvm::make_filter_range(op.getOperands(), isVector));
      busy = std::max(busy, static_cast<int64_t>(live.size() + sums));
    }
    int64_t copies = maxCopies,
            length = getConstantIntValue(shape.back()).value_or(INT64_MAX);
    while (copies > 1 &&
           (2 * copies * busy > 3 * registers ||
            copies * cost > maxInterleavedCost || copies * body.lanes > length))
      copies /= 2;
    return copies;
  }

  /// Streaming runs the loop's head after the rest.
  static bool isInOrder(Block &block) {
    return llvm::any_of(block, llvm::IsaPred<RunningOp, ScatterOp>);
  }

  /// Finds where the main loop must start for the first streaming store to be
  /// aligned, and whether they all are from there.
  std::pair<Size, Value> planStreaming(Block &block, Size length) {
    Size head = constant(0);
    auto stores = llvm::filter_to_vector(
        block.getOps<StoreOp>(), [&](StoreOp s) { return body.canStream(s); });
    if (!fused.getStreaming() || stores.empty() ||
        !block.getOps<SweepOp>().empty() || isInOrder(block))
      return {head, nullptr};
    Size lanes = constant(body.lanes), start = body.locate(stores.front());
    auto isWhole = [&](Size size) {
      return static_cast<bool>(sizes().divideExactly(size, lanes));
    };
    Linear first = stores.front().getPosition();
    Value streaming = fused.getStreaming();
    if (isOneInteger(first.strides.pop_back_val()) &&
        !(llvm::all_of(first.strides, isWhole) && isWhole(length))) {
      using arith::CmpIPredicate;
      Value pays = builder().createOrFold<arith::OrIOp>(
          sizes().compare(CmpIPredicate::sge, length,
                          constant(minUnalignedStream)),
          sizes().compare(CmpIPredicate::eq, sizes().modulo(length, lanes),
                          head));
      if (isZeroInteger(pays))
        return {head, nullptr};
      streaming = builder().createOrFold<arith::AndIOp>(streaming, pays);
      Size misfit = sizes().modulo(
          sizes().subtract(lanes, sizes().modulo(start, lanes)), lanes);
      head = sizes().select(streaming, sizes().min(misfit, length), head);
    }
    for (StoreOp store : stores) {
      if (!body.leadsStores(store))
        continue;
      Size index = sizes().add(
          body.locate(store),
          sizes().multiply(head, store.getPosition().strides.back()));
      Size misfit = sizes().modulo(
          getAddress(builder(), store.getLoc(), store.getBuffer(), index),
          constant(body.lanes * getByteWidth(store.getValue().getType())));
      streaming = arith::AndIOp::create(
          builder(), streaming,
          sizes().compare(arith::CmpIPredicate::eq, misfit, constant(0)));
    }
    return {head, streaming};
  }

  /// Returns one vector for each sum.
  Totals writeVectorLoops(Block &block, ArrayRef<Sum> sums) {
    int64_t copies = chooseCopies(block, sums.size()),
            step = copies * body.lanes;
    mostCopies = std::max(mostCopies, copies);
    Size length = shape.back();
    auto [begin, streaming] = planStreaming(block, length);
    Size span = sizes().subtract(length, begin);
    Size end =
        sizes().divideExactly(span, constant(step))
            ? length
            : sizes().add(begin,
                          sizes().multiply(sizes().divide(span, constant(step)),
                                           constant(step)));

    auto writeMain = [&, streaming = streaming](Size from, Size to) {
      Totals totals, merged;
      for (const Sum &sum : sums)
        totals.append(copies, body.splat(sum.identity()));
      body.loop = {copies, nullptr, streaming};
      totals = writeFor(from, to, step, totals, body.lastAxis,
                        [&](Value, const Totals &inner) {
                          return writeBlock(block, sums, inner, true);
                        });
      for (auto [number, sum] : llvm::enumerate(sums)) {
        MutableArrayRef<Value> parts =
            MutableArrayRef(totals).slice(number * copies, copies);
        for (int64_t half = copies / 2; half; half /= 2)
          for (int64_t i = 0; i < half; ++i)
            parts[i] = add(sum, parts[i], parts[i + half]);
        merged.push_back(parts.front());
      }
      return merged;
    };

    Totals totals;
    int64_t strip = step * maxSumTerms;
    if (getConstantIntValue(length).value_or(INT64_MAX) <= strip ||
        llvm::none_of(sums, std::mem_fn(&Sum::losesDigits))) {
      totals = writeMain(begin, end);
    } else {
      for (const Sum &sum : sums)
        totals.push_back(body.splat(getIdentity(sum.combiner, sum.wideType())));
      totals =
          writeFor(begin, end, strip, totals, -1, [&](Value from, Totals wide) {
            Totals parts = writeMain(
                from, sizes().min(sizes().add(from, constant(strip)), end));
            for (auto [sum, total, part] : llvm::zip(sums, wide, parts))
              total = add(sum, total, part);
            return wide;
          });
    }
    return writeTail(block, sums, totals, begin, end);
  }

  /// One masked loop does what lies before `begin` and from `end` on. The head
  /// is an extra first round.
  Totals writeTail(Block &block, ArrayRef<Sum> sums, const Totals &totals,
                   Size begin, Size end) {
    using arith::CmpIPredicate;
    Size length = shape.back(), lanes = constant(body.lanes),
         zero = constant(0);
    Size first = sizes().select(sizes().compare(CmpIPredicate::eq, begin, zero),
                                end, sizes().subtract(end, lanes));
    return writeFor(
        first, length, body.lanes, totals, -1,
        [&](Value at, const Totals &inner) {
          Size position = at,
               active = sizes().min(sizes().subtract(length, at), lanes);
          if (!isZeroInteger(begin)) {
            Value isHead = sizes().compare(CmpIPredicate::slt, at, end);
            position = sizes().select(isHead, zero, position);
            active = sizes().select(isHead, begin, active);
          }
          body.current().moveAlong(body.lastAxis, sizes().value(position));
          body.loop = {1, sizes().value(active)};
          return writeBlock(block, sums, inner, true);
        });
  }

  FusedOp fused;
  Shape shape;
  VectorBody body;
  std::optional<int64_t> givenCopies;
  int64_t registers, mostCopies = 0;
};

} // namespace
} // namespace cpu

namespace {

/// Without sweeps, a sum that lacks the row would take its term again at each
/// of the row's points.
bool isStaged(FusedOp fused) {
  Order order(fused);
  return !fused.getOps<SweepOp>().empty() ||
         llvm::none_of(*fused.getBody(), [&](Operation &op) {
           return isa<ReduceOp, DotOp, RunningOp>(op) ||
                  (isa<AccumulateOp, ScatterOp>(op) && order.getRowFor(&op));
         });
}

/// A guard may call a function, which spills every vector that is live. So the
/// guards of a block come first, with just what they need.
void startWithGuards(Block *block) {
  if (!block->getOps<SweepOp>().empty())
    return;
  DenseSet<Operation *> needed;
  for (Operation &op : llvm::reverse(*block))
    if (isa<GuardOp>(op) || needed.contains(&op)) {
      needed.insert(&op);
      for (Value operand : op.getOperands())
        needed.insert(operand.getDefiningOp());
    }
  Operation *rest = nullptr;
  for (Operation &op : llvm::make_early_inc_range(*block)) {
    if (!needed.contains(&op))
      rest = rest ? rest : &op;
    else if (rest)
      op.moveBefore(rest);
  }
}

struct Vectorize : impl::VectorizePassBase<Vectorize> {
  void runOnOperation() override {
    CostModel costs(getOperation());
    SmallVector<FusedOp> kernels;
    getOperation().walk([&](FusedOp fused) { kernels.push_back(fused); });
    for (FusedOp fused : kernels) {
      if (!isStaged(fused)) {
        fused.emitOpError("needs --pw-cpu-tile and --pw-cpu-stage-rows first");
        return signalPassFailure();
      }
      eraseIdleWork(fused);
      fused.walk(startWithGuards);
      int64_t lanes = cpu::Scheduler(fused, costs).decideLanes();
      int64_t copies =
          cpu::LoopWriter(fused, lanes, costs.target.vectorRegisters,
                          costs.target.fastGather)
              .run();
      if (copies && !fused->getNextNode())
        addNote(fused->getParentOp(),
                "uses vectors of " + Twine(lanes) + " lanes, " + Twine(copies) +
                    " at a time" +
                    (fused.getStreaming() ? ", and streaming stores when large"
                                          : ""));
      fused.erase();
    }
  }
};

} // namespace
} // namespace pw
