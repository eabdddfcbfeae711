// Lets threads share one long running sum, which would otherwise keep all but
// one of them waiting. The axis is cut into blocks, and three passes replace
// the kernel. The first computes the total of each block, and the second the
// running sum of those totals. The third computes each block's own running sum,
// and adds the total of the blocks before it.

#include "passes/Lowering/Passes.h"

#include "dialects/kernel/Analysis.h"
#include "dialects/kernel/Target.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw {

#define GEN_PASS_DEF_SPLITRUNNINGPASS
#include "passes/Lowering/Passes.h.inc"

namespace {

/// Splitting reads the terms twice, which does not pay for a shorter axis.
constexpr int64_t minLength = 1 << 16;

/// Products of floats are not regrouped, because a partial product may overflow
/// though the whole does not.
bool canSplit(FusedOp fused) {
  if (fused.getRank() != 1 ||
      getVolume(fused.getSizes()).value_or(minLength) < minLength ||
      !isUnscheduled(fused) ||
      !llvm::hasSingleElement(fused.getOps<RunningOp>()) ||
      llvm::any_of(*fused.getBody(), llvm::IsaPred<ReduceOp, ScatterOp>))
    return false;
  RunningOp running = *fused.getOps<RunningOp>().begin();
  return !running.getFactor() && !(running.getCombiner() == Combiner::mul &&
                                   running.getType().isFloat());
}

class Splitter {
public:
  Splitter(FusedOp fused, Sizes &sizes)
      : fused(fused), sizes(sizes), builder(fused.getLoc(), fused),
        zero(sizes.constant(0)), one(sizes.constant(1)) {
    RunningOp running = *fused.getOps<RunningOp>().begin();
    combiner = running.getCombiner();
    wide = combiner == Combiner::add && running.getType().isF32()
               ? builder.getF64Type()
               : running.getType();
  }

  void run(int64_t processors) {
    Size length = fused.getSizes().front(),
         blocks = countBlocks(length, processors);
    Size each = sizes.divide(length, sizes.max(blocks, one)),
         covered = sizes.multiply(blocks, each),
         rest = sizes.subtract(length, covered);
    Size ends = sizes.add(blocks, one);
    totals = allocate(builder, builder.getLoc(), wide, sizes.value(ends));
    writeTotals(copyBlocks(zero, blocks, each));
    runAlongTotals(ends);
    continueFrom(copyBlocks(zero, blocks, each), zero);
    if (!isZeroInteger(rest))
      continueFrom(copyBlocks(covered, one, rest), blocks);
    fused.erase();
  }

private:
  /// A known length gets a count that leaves nothing over, if one is near. An
  /// unknown length that turns out short gets none, and is all left over.
  Size countBlocks(Size length, int64_t processors) {
    std::optional<int64_t> known = getConstantIntValue(length);
    if (!known)
      return sizes.select(sizes.compare(arith::CmpIPredicate::sge, length,
                                        sizes.constant(minLength)),
                          sizes.constant(processors), zero);
    for (int64_t blocks = processors; 2 * blocks > processors; --blocks)
      if (*known % blocks == 0)
        return sizes.constant(blocks);
    return sizes.constant(processors);
  }

  Linear locate(Size offset, ArrayRef<int64_t> strides) {
    return {offset, getAsIndexOpFoldResult(builder.getContext(), strides)};
  }

  /// The kernel on `count` blocks of `each` points, from point `first` on.
  FusedOp copyBlocks(Size first, Size count, Size each) {
    auto copy = cast<FusedOp>(builder.clone(*fused));
    copy.setSizes({count, each});
    for (auto access : copy.getOps<AccessOpInterface>()) {
      auto [offset, strides] = access.getPosition();
      Size stride = strides.front();
      access.setPosition({sizes.add(offset, sizes.multiply(stride, first)),
                          {sizes.multiply(stride, each), stride}});
    }
    return copy;
  }

  Value widen(ImplicitLocOpBuilder &inside, Value term) const {
    return term.getType() == wide ? term
                                  : arith::ExtFOp::create(inside, wide, term);
  }

  void writeTotals(FusedOp copy) {
    for (StoreOp store : llvm::make_early_inc_range(copy.getOps<StoreOp>()))
      store.erase();
    RunningOp running = *copy.getOps<RunningOp>().begin();
    ImplicitLocOpBuilder inside(running.getLoc(), running);
    Value total =
        ReduceOp::create(inside, combiner, widen(inside, running.getValue()),
                         ArrayRef<int64_t>{1}, ArrayRef<int64_t>{0});
    createAccess<StoreOp>(inside, inside.getLoc(), locate(one, {1, 0}), total,
                          totals);
    eraseDeadOps(*copy.getBody());
  }

  /// The first block has nothing before it.
  void runAlongTotals(Size count) {
    Location loc = builder.getLoc();
    auto inside =
        OpBuilder::atBlockEnd(FusedOp::create(builder, Shape()).getBody());
    Value identity = arith::ConstantOp::create(
        inside, loc, getExactIdentity(combiner, wide));
    createAccess<StoreOp>(inside, loc, locate(zero, {}), identity, totals);

    inside.setInsertionPointToEnd(FusedOp::create(builder, count).getBody());
    Value total = createAccess<LoadOp>(inside, loc, locate(zero, {1}), totals);
    total = RunningOp::create(inside, loc, wide, combiner, total, Value(), 0);
    createAccess<StoreOp>(inside, loc, locate(zero, {1}), total, totals);
  }

  void continueFrom(FusedOp copy, Size block) {
    RunningOp running = *copy.getOps<RunningOp>().begin();
    Location loc = running.getLoc();
    ImplicitLocOpBuilder inside(loc, running);
    Value before =
        createAccess<LoadOp>(inside, loc, locate(block, {1, 0}), totals);
    Value own = RunningOp::create(
        inside, wide, combiner, widen(inside, running.getValue()), Value(), 1);
    Value result = combine(inside, loc, combiner, before, own);
    if (wide != running.getType())
      result = arith::TruncFOp::create(inside, running.getType(), result);
    running.replaceAllUsesWith(result);
    running.erase();
    copy->removeAttr(notesAttrName);
    addNote(copy, "separate because each block starts from the total of those "
                  "before it");
  }

  FusedOp fused;
  Sizes &sizes;
  ImplicitLocOpBuilder builder;
  Size zero, one;
  Combiner combiner;
  Type wide;
  /// For each block, and then for the end, what comes before it.
  Value totals;
};

struct SplitRunning : impl::SplitRunningPassBase<SplitRunning> {
  void runOnOperation() override {
    auto kernels =
        llvm::filter_to_vector(getOperation().getOps<FusedOp>(), canSplit);
    if (kernels.empty())
      return markAllAnalysesPreserved();
    Sizes sizes(getOperation());
    for (FusedOp fused : kernels)
      Splitter(fused, sizes).run(Target::of(fused).processors);
  }
};

} // namespace
} // namespace pw
