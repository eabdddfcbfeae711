// Turns gathers and scatters on very short tables into vector arithmetic. Done
// lane by lane, the updates of a table with three elements would mostly wait
// for each other. With a mask for each element of the table, a gather is a
// chain of selects and a scatter is a few reductions, all in registers.

#include "passes/CPU/Passes.h"

#include "dialects/kernel/Analysis.h"
#include "dialects/kernel/Target.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/IR/TypeUtilities.h"
#include "passes/CPU/Picks.h"
#include "passes/CPU/VectorBody.h"
#include "passes/Lowering/Preconditions.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw {

#define GEN_PASS_DEF_UNROLLSHORTTABLESPASS
#include "passes/CPU/Passes.h.inc"

namespace cpu {
namespace {

/// In a kernel with fewer points, merging the totals costs more than the faster
/// loop saves.
constexpr int64_t minPoints = 512;
/// The most table elements that one kernel may unroll. Each needs a select or a
/// total, and more would not fit the registers.
constexpr int64_t maxPlaces = 48;

class Unroller {
public:
  Unroller(FusedOp fused, int64_t vectorBits, Sizes &sizes)
      : fused(fused), variation(fused), vectorBytes(vectorBits / 8),
        sizes(sizes) {}

  void run() {
    for (Operation &op : llvm::make_early_inc_range(*fused.getBody())) {
      if (auto scatter = dyn_cast<ScatterOp>(op);
          scatter && canReduce(scatter)) {
        if (auto pick = take(scatter, scatter.getAt(), scatter.getValue()))
          unroll(scatter, *pick);
      } else if (auto gather = dyn_cast<GatherOp>(op)) {
        if (auto pick = take(gather, gather.getAt(), gather))
          unroll(gather, *pick);
      }
    }
    if (places)
      addNote(fused, "a short table has a mask for each place");
    eraseDeadOps(*fused.getBody());
  }

private:
  bool canReduce(ScatterOp scatter) {
    return scatter.getCombiner() != Combiner::set &&
           getByteWidth(scatter.getValue().getType()) >= 4 &&
           !scatter.getValue().getType().isIndex() &&
           scatter.getOver().size() == fused.getRank() &&
           !getAxes(scatter.getPosition()) &&
           llvm::all_of(fused.getOps<ScatterOp>(), [&](ScatterOp other) {
             return other.getBuffer() != scatter.getBuffer() ||
                    other.getCombiner() == scatter.getCombiner();
           });
  }

  /// A place costs about what a lane would.
  std::optional<Pick> take(AccessOpInterface access, Value at, Value data) {
    int64_t last = fused.getRank() - 1;
    std::optional<Pick> pick = matchPick(at);
    // One place would need no mask, and the index would go unchecked.
    if (!pick || (pick->count < 2 && isa<GatherOp>(access)) ||
        !hasAxis(variation.of(pick->index), last) ||
        access.getPosition().variesAlong(last) ||
        pick->count >
            vectorBytes / std::max<int64_t>(getByteWidth(data.getType()), 4) ||
        places + pick->count > maxPlaces)
      return std::nullopt;
    places += pick->count;
    return pick;
  }

  Value isAt(ImplicitLocOpBuilder &builder, const Pick &pick, int64_t place) {
    Value &mask = masks[{pick.index, place}];
    if (!mask)
      mask = arith::CmpIOp::create(
          builder, arith::CmpIPredicate::eq, pick.index,
          arith::ConstantIntOp::create(builder, place, 64));
    return mask;
  }

  Size locate(AccessOpInterface access, const Pick &pick, int64_t place) {
    return sizes.add(access.getPosition().offset,
                     sizes.constant(place * pick.stride));
  }

  void unroll(GatherOp gather, const Pick &pick) {
    ImplicitLocOpBuilder builder(gather.getLoc(), gather);
    Value result;
    for (int64_t place : llvm::seq(pick.count)) {
      Value element = createAccess<LoadOp>(
          builder, gather.getLoc(),
          {locate(gather, pick, place), gather.getPosition().strides},
          gather.getBuffer());
      result = place ? arith::SelectOp::create(
                           builder, isAt(builder, pick, place), element, result)
                     : element;
    }
    gather.replaceAllUsesWith(result);
    gather.erase();
  }

  void unroll(ScatterOp scatter, const Pick &pick) {
    Location loc = scatter.getLoc();
    Type type = scatter.getValue().getType();
    OpBuilder outside(fused);
    Value totals =
        allocate(outside, loc, type, sizes.value(sizes.constant(pick.count)));
    ImplicitLocOpBuilder builder(loc, scatter);
    Value identity = arith::ConstantOp::create(
        builder, getIdentity(scatter.getCombiner(), type));
    for (int64_t place : llvm::seq(pick.count)) {
      Value term = arith::SelectOp::create(builder, isAt(builder, pick, place),
                                           scatter.getValue(), identity);
      Value total = ReduceOp::create(builder, scatter.getCombiner(), term,
                                     scatter.getOver(), ArrayRef<int64_t>());
      createAccess<StoreOp>(
          builder, loc, {sizes.constant(place), scatter.getPosition().strides},
          total, totals);
    }
    addToTable(scatter, pick, totals);
    scatter.erase();
  }

  void addToTable(ScatterOp scatter, const Pick &pick, Value totals) {
    Location loc = scatter.getLoc();
    ImplicitLocOpBuilder builder(loc, fused);
    builder.setInsertionPointAfter(fused);
    auto update = FusedOp::create(builder, sizes.constant(pick.count));
    addNote(update, "separate because it adds the totals to their table");
    builder.setInsertionPointToEnd(update.getBody());
    Linear place{scatter.getPosition().offset, {sizes.constant(pick.stride)}};
    Value before =
        createAccess<LoadOp>(builder, loc, place, scatter.getBuffer());
    Value total = convertFloat(
        builder,
        createAccess<LoadOp>(builder, loc,
                             {sizes.constant(0), {sizes.constant(1)}}, totals),
        before.getType());
    Value after = combine(builder, loc, scatter.getCombiner(), before, total);
    // A sum of nothing is +0, which would change a -0.
    if (scatter.getCombiner() == Combiner::add && total.getType().isFloat()) {
      Value isZero = arith::CmpFOp::create(
          builder, arith::CmpFPredicate::OEQ, total,
          arith::ConstantOp::create(builder,
                                    builder.getZeroAttr(total.getType())));
      after = arith::SelectOp::create(builder, isZero, before, after);
    }
    createAccess<StoreOp>(builder, loc, place, after, scatter.getBuffer());
  }

  FusedOp fused;
  Variation variation;
  int64_t vectorBytes, places = 0;
  Sizes &sizes;
  DenseMap<std::pair<Value, int64_t>, Value> masks;
};

bool isCandidate(FusedOp fused) {
  return isUnscheduled(fused) && fused.getRank() &&
         getVolume(fused.getSizes()).value_or(minPoints) >= minPoints &&
         llvm::any_of(*fused.getBody(), llvm::IsaPred<GatherOp, ScatterOp>);
}

} // namespace
} // namespace cpu

namespace {

struct UnrollShortTables : impl::UnrollShortTablesPassBase<UnrollShortTables> {
  void runOnOperation() override {
    auto kernels = llvm::filter_to_vector(listOps<FusedOp>(getOperation()),
                                          cpu::isCandidate);
    if (kernels.empty())
      return markAllAnalysesPreserved();
    Sizes sizes(getOperation());
    for (FusedOp fused : kernels)
      if (failed(checkWhole(fused, sizes)))
        return signalPassFailure();
    int64_t vectorBits = Target::of(getOperation()).vectorBits;
    for (FusedOp fused : kernels)
      cpu::Unroller(fused, vectorBits, sizes).run();
  }
};

} // namespace
} // namespace pw
