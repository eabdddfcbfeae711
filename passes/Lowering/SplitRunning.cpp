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

/// Splitting reads the terms twice, which does not pay for a shorter axis. A
/// GPU's block is a much smaller share of the machine than a core is.
constexpr int64_t minLength = 1 << 16, minGpuLength = 1 << 14;
/// The least that a GPU's block takes, and what that is a multiple of, so that
/// each starts at an aligned vector.
constexpr int64_t minGpuPoints = 2048, gpuGrain = 8;

bool isGpu(const Target &target) { return target.loopLevel == Level::thread; }

int64_t getMinLength(const Target &target) {
  return isGpu(target) ? minGpuLength : minLength;
}

/// The product of the sizes but that of `axis`.
std::optional<int64_t> countRows(FusedOp fused, int64_t axis) {
  return getVolume(
      pick(fused.getSizes(), firstAxes(fused.getRank()) & ~axisBit(axis)));
}

/// Products of floats are not regrouped, because a partial product may overflow
/// though the whole does not.
bool canSplit(FusedOp fused, const Target &target) {
  if (!isUnscheduled(fused) || fused.getRank() == maxAxes ||
      !llvm::hasSingleElement(fused.getOps<RunningOp>()) ||
      llvm::any_of(*fused.getBody(), llvm::IsaPred<ReduceOp, ScatterOp>))
    return false;
  RunningOp running = *fused.getOps<RunningOp>().begin();
  auto axis = static_cast<int64_t>(running.getAxis());
  // A GPU's block takes one contiguous row, or a sector's worth of others.
  int64_t enoughRows = axis + 1 == fused.getRank()
                           ? target.processors * 3 / 4
                           : target.processors * gpuGrain,
          rows = countRows(fused, axis).value_or(0);
  bool hasFewRows = fused.getRank() == 1 ||
                    (isGpu(target) && rows > 0 && rows < enoughRows &&
                     llvm::all_of(
                         fused.getOps<StoreOp>(),
                         [&](StoreOp store) {
                           return store.getPosition().variesAlong(axis);
                         }));
  return hasFewRows &&
         getVolume(fused.getSizes()[axis]).value_or(INT64_MAX) >=
             getMinLength(target) &&
         !running.getFactor() &&
         !(running.getCombiner() == Combiner::mul &&
           running.getType().isFloat());
}

class Splitter {
public:
  Splitter(FusedOp fused, Sizes &sizes)
      : fused(fused), sizes(sizes), builder(fused.getLoc(), fused),
        zero(sizes.constant(0)), one(sizes.constant(1)) {
    RunningOp running = *fused.getOps<RunningOp>().begin();
    combiner = running.getCombiner();
    axis = static_cast<int64_t>(running.getAxis());
    wide = combiner == Combiner::add && running.getType().isF32()
               ? builder.getF64Type()
               : running.getType();
  }

  void run(const Target &target) {
    Size length = fused.getSizes()[axis];
    auto [blocks, each] =
        isGpu(target) ? cutForGpu(length, target) : cutForCores(length, target);
    Size covered = sizes.multiply(blocks, each),
         rest = sizes.subtract(length, covered);
    ends = fused.getSizes();
    ends[axis] = sizes.add(blocks, one);
    totals = allocate(builder, builder.getLoc(), wide,
                      sizes.value(sizes.product(ends)));
    writeTotals(copyBlocks(zero, blocks, each));
    runAlongTotals();
    continueFrom(copyBlocks(zero, blocks, each), zero);
    if (!isZeroInteger(rest))
      continueFrom(copyBlocks(covered, one, rest), blocks);
    fused.erase();
  }

private:
  struct Cut {
    Size blocks, each;
  };

  /// An unknown length that turns out short gets no blocks, and is all left
  /// over.
  Size ifLong(Size length, Size blocks, const Target &target) {
    return sizes.select(sizes.compare(arith::CmpIPredicate::sge, length,
                                      sizes.constant(getMinLength(target))),
                        blocks, zero);
  }

  /// A known length gets a count that leaves nothing over, if one is near.
  Cut cutForCores(Size length, const Target &target) {
    std::optional<int64_t> known = getConstantIntValue(length);
    int64_t count = target.processors;
    for (int64_t fewer = count; known && 2 * fewer > target.processors; --fewer)
      if (*known % fewer == 0) {
        count = fewer;
        break;
      }
    Size blocks = ifLong(length, sizes.constant(count), target);
    return {blocks, sizes.divide(length, sizes.max(blocks, one))};
  }

  /// The blocks are few enough that one of them can then sum their totals.
  Cut cutForGpu(Size length, const Target &target) {
    int64_t rows = countRows(fused, axis).value_or(1);
    if (axis + 1 < fused.getRank())
      rows = llvm::divideCeilSigned(rows, gpuGrain);
    int64_t most = std::max<int64_t>(2 * target.wantedBlocks / rows, 1);
    Size each =
        sizes.roundUp(sizes.max(sizes.ceilDivide(length, sizes.constant(most)),
                                sizes.constant(minGpuPoints)),
                      gpuGrain);
    std::optional<int64_t> known = getConstantIntValue(length),
                           least = getConstantIntValue(each);
    if (known && least)
      for (int64_t more = *least; more < *least + minGpuPoints;
           more += gpuGrain)
        if (*known % more == 0)
          return {sizes.constant(*known / more), sizes.constant(more)};
    return {ifLong(length, sizes.divide(length, each), target), each};
  }

  /// A list for each axis of the kernel, with one more for the axis in a block.
  Shape insertAfterAxis(Shape list, Size inBlock) const {
    list.insert(list.begin() + axis + 1, inBlock);
    return list;
  }

  /// Where the points of each block find a total, from that of `block` on.
  Linear locateTotals(Size block) {
    Shape strides = sizes.strides(ends);
    return {sizes.multiply(block, strides[axis]),
            insertAfterAxis(strides, zero)};
  }

  /// The kernel on `count` blocks of `each` points, from point `first` on.
  FusedOp copyBlocks(Size first, Size count, Size each) {
    auto copy = cast<FusedOp>(builder.clone(*fused));
    Shape shape = fused.getSizes();
    shape[axis] = count;
    copy.setSizes(insertAfterAxis(shape, each));
    for (auto access : copy.getOps<AccessOpInterface>()) {
      auto [offset, strides] = access.getPosition();
      Size stride = strides[axis];
      strides[axis] = sizes.multiply(stride, each);
      access.setPosition({sizes.add(offset, sizes.multiply(stride, first)),
                          insertAfterAxis(strides, stride)});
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
    Value total = ReduceOp::create(
        inside, combiner, widen(inside, running.getValue()),
        ArrayRef<int64_t>{axis + 1},
        toList(firstAxes(copy.getRank()) & ~axisBit(axis + 1)));
    createAccess<StoreOp>(inside, inside.getLoc(), locateTotals(one), total,
                          totals);
    eraseDeadOps(*copy.getBody());
  }

  /// The first block has nothing before it.
  void runAlongTotals() {
    Location loc = builder.getLoc();
    Axes others = firstAxes(fused.getRank()) & ~axisBit(axis);
    Linear position{zero, sizes.strides(ends)};
    auto inside = OpBuilder::atBlockEnd(
        FusedOp::create(builder, pick(ends, others)).getBody());
    Value identity = arith::ConstantOp::create(
        inside, loc, getExactIdentity(combiner, wide));
    createAccess<StoreOp>(inside, loc, {zero, pick(position.strides, others)},
                          identity, totals);

    inside.setInsertionPointToEnd(FusedOp::create(builder, ends).getBody());
    Value total = createAccess<LoadOp>(inside, loc, position, totals);
    total =
        RunningOp::create(inside, loc, wide, combiner, total, Value(), axis);
    createAccess<StoreOp>(inside, loc, position, total, totals);
  }

  void continueFrom(FusedOp copy, Size block) {
    RunningOp running = *copy.getOps<RunningOp>().begin();
    Location loc = running.getLoc();
    ImplicitLocOpBuilder inside(loc, running);
    Value before =
        createAccess<LoadOp>(inside, loc, locateTotals(block), totals);
    Value own =
        RunningOp::create(inside, wide, combiner,
                          widen(inside, running.getValue()), Value(), axis + 1);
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
  int64_t axis;
  Type wide;
  /// The shape of the totals.
  Shape ends;
  /// For each block, and then for the end, what comes before it.
  Value totals;
};

struct SplitRunning : impl::SplitRunningPassBase<SplitRunning> {
  void runOnOperation() override {
    Target target = Target::of(getOperation());
    auto kernels = llvm::filter_to_vector(
        getOperation().getOps<FusedOp>(),
        [&](FusedOp fused) { return canSplit(fused, target); });
    if (kernels.empty())
      return markAllAnalysesPreserved();
    Sizes sizes(getOperation());
    for (FusedOp fused : kernels)
      Splitter(fused, sizes).run(target);
  }
};

} // namespace
} // namespace pw
