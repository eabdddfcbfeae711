// Writes the code of one thread for each kernel with a block layout:
//
//   what varies along no loop
//   the outer loops {
//     what varies only along those
//     the inner loops { the terms of the reductions along them }
//     what waited for those reductions
//   }

#include "passes/GPU/Grid.h"
#include "passes/GPU/Kernels.h"
#include "passes/GPU/Loops/BlockThread.h"
#include "passes/GPU/Loops/Temporaries.h"
#include "passes/GPU/Passes.h"
#include "passes/GPU/ThreadBlock.h"
#include "passes/GPU/ThreadCode.h"

#include "dialects/kernel/Order.h"
#include "dialects/kernel/Scatters.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "passes/Lowering/Notes.h"
#include "passes/Target/SumError.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw {

#define GEN_PASS_DEF_GPUDISTRIBUTEBLOCKSPASS
#include "passes/GPU/Passes.h.inc"

namespace gpu {
namespace {

/// The most terms that an accumulator of a product takes.
constexpr int64_t maxProductTerms = 1024;
/// Fewer chains of multiply-adds would each wait for their last result.
constexpr int64_t wantedChains = 4;

class KernelWriter {
public:
  KernelWriter(FusedOp fused, const BlockLayout &layout, int64_t threads,
               RegisterFile &registers, ImplicitLocOpBuilder &builder)
      : fused(fused), layout(layout), threads(threads), dataflow(fused),
        loops(dataflow.nest(layout.getLooped()).value_or(LoopNest())),
        builder(builder), thread(layout, threads, registers, builder) {}

  void run() {
    writePlace(Place::Before);
    writeLoops(toList(loops.outer), {}, [&](ValueRange) {
      writePlace(Place::Outer);
      if (loops.inner)
        writeInnerLoops();
      writePlace(Place::After);
      return Values();
    });
  }

private:
  enum class Place : uint8_t { Before, Outer, Inner, After };

  /// Stores come last, since a load of the same element may come late.
  Place getPlace(Operation *op) const {
    Axes span = dataflow.getSpan(op);
    if (span & loops.inner)
      return Place::Inner;
    if ((dataflow.getAwaited(op) & loops.inner) || isa<StoreOp, ScatterOp>(op))
      return Place::After;
    return span & loops.outer ? Place::Outer : Place::Before;
  }

  /// Writes the copy if nothing has needed it yet.
  Value get(Value value, const Copy &copy) {
    Operation *op = value.getDefiningOp();
    if (value.getParentBlock() != fused.getBody())
      return value;
    size_t number = thread.number(copy, dataflow.variation.of(op));
    if (Value known = written[value][number])
      return known;
    if (auto load = dyn_cast<LoadOp>(op))
      thread.load(load, copy, written[value]);
    else
      for (auto [old, result] :
           llvm::zip(op->getResults(), writeCopy(op, copy)))
        written[old][number] = result;
    return written[value][number];
  }

  /// The factors of a product wait until their terms are due. All together they
  /// would not fit the registers.
  bool isFactor(Operation *op) const {
    if (op->use_empty())
      return false;
    Operation *user = *op->user_begin();
    if (auto sum = dyn_cast<ReduceOp>(user))
      return op->hasOneUse() && countChains(sum);
    return op->hasOneUse() && !isa<ReduceOp>(op) &&
           getPlace(op) == getPlace(user) && isFactor(user);
  }

  Values writeLoops(ArrayRef<int64_t> axes, ValueRange carried,
                    function_ref<Values(ValueRange)> write) {
    if (axes.empty())
      return write(carried);
    auto loop = scf::ForOp::create(
        builder, thread.index(0),
        thread.index(layout.axes[axes.front()].iterations), thread.index(1),
        carried, [](OpBuilder &, Location, Value, ValueRange) {});
    builder.setInsertionPointToEnd(loop.getBody());
    thread.setIteration(axes.front(), loop.getInductionVar());
    scf::YieldOp::create(builder, writeLoops(axes.drop_front(),
                                             loop.getRegionIterArgs(), write));
    builder.setInsertionPointAfter(loop);
    return loop.getResults();
  }

  void writeInnerLoops() {
    auto sums = llvm::filter_to_vector(
        fused.getOps<ReduceOp>(), [&](ReduceOp sum) { return isCarried(sum); });
    Values first;
    for (ReduceOp sum : sums)
      first.append(totals[sum] = startTotals(sum));
    auto unpack = [&](ValueRange values) {
      auto next = values.begin();
      for (ReduceOp sum : sums)
        for (Value &total : totals[sum])
          total = *next++;
    };
    unpack(writeLoops(toList(loops.inner), first, [&](ValueRange now) {
      unpack(now);
      writePlace(Place::Inner);
      Values next;
      for (ReduceOp sum : sums)
        next.append(totals[sum]);
      return next;
    }));
    for (ReduceOp sum : sums)
      finish(sum);
  }

  /// Loads come first, so that all of them are in flight together.
  void writePlace(Place place) {
    auto ops = llvm::filter_to_vector(
        llvm::make_pointer_range(*fused.getBody()),
        [&](Operation *op) { return getPlace(op) == place; });
    std::ranges::stable_sort(ops, {}, [](Operation *op) {
      return isa<LoadOp>(op) ? 0 : (isa<StoreOp, ScatterOp>(op) ? 2 : 1);
    });
    bool hasWaited = false;
    for (Operation *op : ops) {
      builder.setLoc(op->getLoc());
      if (auto store = dyn_cast<StoreOp>(op);
          store && !hasWaited && overwritesOthers(store)) {
        mlir::gpu::BarrierOp::create(builder);
        hasWaited = true;
      }
      write(op);
    }
  }

  /// Whether it stores in place an element that other threads read too.
  bool overwritesOthers(StoreOp store) {
    return getMemory(store.getBuffer()) != Memory::Registers &&
           llvm::any_of(fused.getOps<LoadOp>(), [&](LoadOp load) {
             return getOrigin(load) == getOrigin(store) &&
                    !layout.isExclusive(BlockAccess(load), threads);
           });
  }

  void write(Operation *op) {
    Axes axes = dataflow.variation.of(op);
    for (Value result : op->getResults())
      written[result].resize(layout.countCopies(axes));
    if (auto store = dyn_cast<StoreOp>(op)) {
      thread.store(store, llvm::map_to_vector(
                              thread.listCopies(axes), [&](const Copy &copy) {
                                return get(store.getValue(), copy);
                              }));
    } else if (auto sum = dyn_cast<ReduceOp>(op)) {
      if (!isCarried(sum))
        totals[sum] = startTotals(sum);
      accumulate(sum);
      if (!isCarried(sum))
        finish(sum);
    } else if (auto scatter = dyn_cast<ScatterOp>(op)) {
      for (const Copy &copy : thread.listCopies(axes))
        writeScatter(scatter, copy);
    } else if (!isFactor(op)) {
      for (const Copy &copy : thread.listCopies(axes))
        get(op->getResult(0), copy);
    }
  }

  Value locate(AccessOpInterface access, Value at, const Copy &copy) {
    Value distance = arith::IndexCastOp::create(builder, builder.getIndexType(),
                                                get(at, copy));
    return arith::AddIOp::create(
        builder, thread.locate(access.getPosition(), copy), distance);
  }

  Values writeCopy(Operation *op, const Copy &copy) {
    if (auto index = dyn_cast<IndexOp>(op))
      return {
          arith::IndexCastOp::create(builder, builder.getI64Type(),
                                     thread.locate(index.getPosition(), copy))};
    if (auto gather = dyn_cast<GatherOp>(op))
      return {memref::LoadOp::create(builder, gather.getBuffer(),
                                     locate(gather, gather.getAt(), copy))};
    auto operands = llvm::map_to_vector(
        op->getOperands(), [&](Value value) { return get(value, copy); });
    auto rarely = dyn_cast<RarelyOp>(op);
    if (!rarely) {
      Operation *clone = builder.clone(*op);
      clone->setOperands(operands);
      return clone->getResults();
    }
    ValueRange rest = ValueRange(operands).drop_front();
    auto branch = scf::IfOp::create(builder, op->getResultTypes(),
                                    operands.front(), true, true);
    OpBuilder::InsertionGuard guard(builder);
    builder.setInsertionPointToEnd(branch.thenBlock());
    scf::YieldOp::create(
        builder,
        func::CallOp::create(builder, rarely.getCallee(), op->getResultTypes(),
                             rest.drop_back(op->getNumResults()))
            .getResults());
    builder.setInsertionPointToEnd(branch.elseBlock());
    scf::YieldOp::create(builder, rest.take_back(op->getNumResults()));
    return branch.getResults();
  }

  void writeScatter(ScatterOp op, const Copy &copy) {
    Axes axes = dataflow.variation.of(op);
    Combiner combiner = op.getCombiner();
    Value value = get(op.getValue(), copy), table = op.getBuffer(),
          writes = thread.both(thread.isFirst(axes), thread.exists(copy, axes));
    if (isAtomic(op))
      writes = thread.both(writes, arith::CmpIOp::create(
                                       builder, arith::CmpIPredicate::ne, value,
                                       identity(combiner, value.getType())));
    if (op->hasAttr(exclusiveAttrName))
      writes = thread.both(
          writes, arith::CmpIOp::create(
                      builder, arith::CmpIPredicate::ne, get(op.getAt(), copy),
                      arith::ConstantIntOp::create(builder, nowhere, 64)));
    thread.when(writes, [&] {
      Value at = locate(op, op.getAt(), copy);
      if (isAtomic(op)) {
        memref::AtomicRMWOp::create(builder, getAtomicKind(combiner), value,
                                    table, at);
        return;
      }
      if (combiner != Combiner::set)
        value =
            add(combiner, memref::LoadOp::create(builder, table, at), value);
      memref::StoreOp::create(builder, value, table, at);
    });
  }

  //===--------------------------------------------------------------------===//
  // Reductions
  //===--------------------------------------------------------------------===//

  Value identity(Combiner combiner, Type type) {
    return arith::ConstantOp::create(builder, getIdentity(combiner, type));
  }

  Value add(Combiner combiner, Value total, Value term) {
    if (total.getType() != term.getType())
      term = arith::ExtFOp::create(builder, total.getType(), term);
    return combine(builder, builder.getLoc(), combiner, total, term);
  }

  Value addInTree(Combiner combiner, Values terms) {
    while (terms.size() > 1)
      for (size_t i = 0, half = terms.size() / 2; i < half; ++i)
        terms[i] = add(combiner, terms[i], terms.pop_back_val());
    return terms.front();
  }

  bool isCarried(ReduceOp sum) const {
    return toAxes(sum.getOver()) & loops.inner;
  }

  /// The chains of multiply-adds for each result; 0 if the sum has none.
  int64_t countChains(ReduceOp sum) const {
    Axes over = toAxes(sum.getOver());
    int64_t terms = layout.countCopies(over);
    if (!findFusibleProduct(sum) ||
        terms * layout.countIterations(over) > maxProductTerms)
      return 0;
    return std::clamp<int64_t>(
        wantedChains / layout.countCopies(toAxes(sum.getPer())), 1, terms);
  }

  Values startTotals(ReduceOp sum) {
    int64_t chains = countChains(sum);
    bool losesDigits =
        !chains && sum.getCombiner() == Combiner::add &&
        sum.getType().isF32() &&
        layout.countIterations(toAxes(sum.getOver())) > maxSumTerms;
    return Values(layout.countCopies(toAxes(sum.getPer())) *
                      std::max<int64_t>(chains, 1),
                  identity(sum.getCombiner(),
                           losesDigits ? builder.getF64Type() : sum.getType()));
  }

  void accumulate(ReduceOp sum) {
    Axes over = toAxes(sum.getOver()), per = toAxes(sum.getPer());
    Combiner combiner = sum.getCombiner();
    Values &own = totals[sum];
    auto chains = static_cast<size_t>(countChains(sum));
    SmallVector<Values> terms(chains ? 0 : own.size());
    SmallVector<Copy> copies = thread.listCopies(over | per);
    // The results take turns, so that each term is loaded once and then done.
    std::ranges::stable_sort(copies, {}, [&](const Copy &copy) {
      return thread.number(copy, over);
    });
    for (const Copy &copy : copies) {
      size_t result = thread.number(copy, per);
      Value exists = thread.exists(copy, over);
      auto orElse = [&](Value value, auto otherwise) -> Value {
        return exists ? arith::SelectOp::create(builder, exists, value,
                                                otherwise())
                      : value;
      };
      if (!chains) {
        terms[result].push_back(orElse(get(sum.getValue(), copy), [&] {
          return identity(combiner, sum.getType());
        }));
        continue;
      }
      arith::MulFOp product = findFusibleProduct(sum);
      Value &total = own[result * chains + thread.number(copy, over) % chains];
      Value lhs = get(product.getLhs(), copy),
            rhs = get(product.getRhs(), copy);
      total = orElse(math::FmaOp::create(builder, lhs, rhs, total),
                     [&] { return total; });
    }
    for (auto [total, list] : llvm::zip(own, terms))
      total = add(combiner, total, addInTree(combiner, list));
  }

  /// Every thread gets the results at its positions on the other axes.
  void finish(ReduceOp sum) {
    auto chains = static_cast<size_t>(std::max<int64_t>(countChains(sum), 1));
    Values results;
    for (ArrayRef<Value> rest = totals[sum]; !rest.empty();
         rest = rest.drop_front(chains)) {
      Value total =
          addInTree(sum.getCombiner(), Values(rest.take_front(chains)));
      if (total.getType() != sum.getType())
        total = arith::TruncFOp::create(builder, sum.getType(), total);
      results.push_back(total);
    }
    // Each run of neighbouring bits is one group of threads.
    auto bits =
        static_cast<uint64_t>(layout.getThreadBits(toAxes(sum.getOver())));
    while (bits) {
      int low = llvm::countr_zero(bits), length = llvm::countr_one(bits >> low);
      results = createAllReduce(
          builder, SmallVector<Combiner>(results.size(), sum.getCombiner()),
          results,
          {builder.getIndexAttr(1 << low), builder.getIndexAttr(1 << length)},
          false);
      bits = bits >> (low + length) << (low + length);
    }
    written[sum] = results;
  }

  FusedOp fused;
  const BlockLayout &layout;
  int64_t threads;
  Dataflow dataflow;
  LoopNest loops;
  ImplicitLocOpBuilder &builder;
  BlockThread thread;
  /// For each copy of the axes along which the value varies.
  DenseMap<Value, Values> written;
  DenseMap<Operation *, Values> totals;
};

/// Refuses a temporary in registers that threads would have to exchange.
LogicalResult checkRegisters(memref::AllocOp temporary, int64_t threads) {
  std::optional<Owners> first;
  bool isFlag = false;
  auto agrees = [&](Operation *user) {
    if (isa<LoopOp>(user))
      return isFlag = true;
    auto fused = user->getParentOfType<FusedOp>();
    if (!isa<LoadOp, StoreOp>(user) || !BlockLayout::isStated(fused))
      return false;
    FailureOr<BlockLayout> layout = BlockLayout::read(fused, threads);
    BlockAccess access(cast<AccessOpInterface>(user));
    if (failed(layout) || (layout->getLooped() & access.axes) ||
        access.offset.listValues().empty())
      return false;
    std::optional<Owners> owners = layout->findOwners(access);
    first = first ? first : owners;
    return owners && owners == first;
  };
  if (llvm::all_of(temporary->getUsers(), agrees) &&
      (!isFlag || (first && first->empty())))
    return success();
  return temporary.emitOpError("cannot be registers, since its accesses do not "
                               "give each element to the same thread");
}

LogicalResult distribute(ParallelOp launch, Sizes &sizes) {
  int64_t threads = countThreads(launch);
  WalkResult walk = launch.walk([&](memref::AllocOp alloc) -> WalkResult {
    return getMemory(alloc) == Memory::Registers
               ? checkRegisters(alloc, threads)
               : success();
  });
  if (walk.wasInterrupted())
    return failure();
  RegisterFile registers(launch);
  walk = launch.walk([&](FusedOp fused) -> WalkResult {
    if (!BlockLayout::isStated(fused))
      return success();
    FailureOr<BlockLayout> layout = BlockLayout::read(fused, threads);
    if (failed(layout))
      return failure();
    // The kernel stays one op, so that its temporaries live through all of it.
    ImplicitLocOpBuilder builder(fused.getLoc(), fused);
    Value one = sizes.value(sizes.constant(1));
    auto once =
        scf::ForOp::create(builder, sizes.value(sizes.constant(0)), one, one);
    addNote(once, "runs " +
                      (fused.getRank() ? "over " + formatShape(fused.getSizes())
                                       : "on scalars") +
                      " on the loop's block");
    handOverNotes(fused, once, sizes);
    builder.setInsertionPointToStart(once.getBody());
    KernelWriter(fused, *layout, threads, registers, builder).run();
    fused.erase();
    return success();
  });
  if (walk.wasInterrupted())
    return failure();
  registers.finish();
  return success();
}

} // namespace
} // namespace gpu

namespace {

struct GpuDistributeBlocks
    : impl::GpuDistributeBlocksPassBase<GpuDistributeBlocks> {
  void runOnOperation() override {
    if (getOperation().isDeclaration())
      return;
    Sizes sizes(getOperation());
    for (ParallelOp launch : gpu::getBlockLoops(getOperation()))
      if (failed(gpu::distribute(launch, sizes)))
        return signalPassFailure();
  }
};

} // namespace
} // namespace pw
