#include "passes/GPU/Scheduler.h"

#include "dialects/kernel/Order.h"
#include "passes/GPU/ThreadBlock.h"
#include "passes/Target/SumError.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw::gpu {
namespace {

/// The iterations that share what a map has loaded before its loop.
constexpr int64_t maxMapIterations = 4;
/// What a thread's unrolled body may cost, and what is too cheap to keep enough
/// loads in flight with only one vector.
constexpr int64_t maxUnrolledCost = 4000, cheapCost = 256;
/// The scalars or vectors that a thread of a cheap map takes at once. They keep
/// enough bytes in flight to cover the memory's latency.
constexpr int64_t cheapScalars = 4, cheapVectors = 2;
/// No element is narrower in a vector than a half.
constexpr int64_t minLaneBytes = 2;
/// Up to this length, a thread or a few reduce across other axes on their own.
constexpr int64_t maxStridedRow = 64;

bool hasTransposedAccess(FusedOp fused) {
  return llvm::any_of(fused.getOps<AccessOpInterface>(), [](auto access) {
    Shape strides = access.getPosition().strides;
    return getBuffer(access) && strides.size() > 1 &&
           getConstantIntValue(strides.back()).value_or(INT64_MAX) > warpSize &&
           isOneInteger(strides[strides.size() - 2]);
  });
}

/// Whether a thread gains from keeping something across its iterations.
bool hasInvariantWork(FusedOp fused, const Layout &layout) {
  return llvm::any_of(fused.getOps<LoadOp>(), [&](LoadOp load) {
    Axes axes = getAxes(load.getPosition());
    return (axes & layout.inner.axes) && !(axes & layout.outer.axes);
  });
}

/// The least power of two that reaches `size`, but at most `limit`.
Size fitPowerOfTwo(Size size, int64_t limit, Sizes &sizes) {
  Size power = sizes.constant(1);
  for (int64_t below = 1; below < limit; below *= 2)
    power = sizes.select(
        sizes.compare(arith::CmpIPredicate::sgt, size, sizes.constant(below)),
        sizes.constant(2 * below), power);
  return power;
}

} // namespace

LogicalResult checkTargetIsGpu(func::FuncOp function) {
  if (Target::of(function).loopLevel == Level::thread)
    return success();
  return function.emitOpError("needs --pw-describe-target for a GPU first");
}

//===----------------------------------------------------------------------===//
// Axes and registers
//===----------------------------------------------------------------------===//

Scheduler::Scheduler(FusedOp fused)
    : layout(fused), fused(fused), given(getSchedule(fused)),
      target(CostModel(fused).target),
      blockThreads(layout.level == Level::device
                       ? static_cast<int64_t>(llvm::PowerOf2Ceil(
                             std::max(target.blockThreads, warpSize)))
                       : countThreadsAround(fused)) {
  Split &inner = layout.inner;
  if (!given.layout.empty()) {
    int64_t threads = getConstantIntValue(inner.threads).value_or(0);
    if (layout.isRow && !given.held)
      layout.streamsRow = layout.getKnownVectors(fused).value_or(INT64_MAX) >
                          inner.vectors * threads;
    return;
  }
  Axes row = given.row ? *given.row : Order(fused).getRow();
  if (!given.row && !row)
    row = findUsefulRow();
  layout.isRow = row;
  layout.streamsRow = false;
  inner.axes = row ? row : layout.getLastAxis();
  if (!layout.all)
    return;

  int64_t cost = 1;
  Variation variation(fused);
  for (Operation &op : *fused.getBody())
    cost += variation.of(&op) & inner.axes ? getCost(&op) : 0;
  inner.lanes = given.lanes ? *given.lanes : chooseLanes(cost);
  if (row)
    fitRow(cost);
  else
    inner.vectors = given.vectors.value_or(chooseMapVectors(cost));
  // Until the second step, this is the most that it may choose.
  inner.threads =
      getAsIndexOpFoldResult(fused.getContext(), getMaxRowThreads());
  chooseOuterAxes();
}

/// Short reductions across the outer axes would leave a block nearly idle. In a
/// loop, a row saves partial results and the kernel that merges them.
Axes Scheduler::findUsefulRow() const {
  Axes row = 0;
  for (ReduceOp reduce : fused.getOps<ReduceOp>()) {
    if (row && row != toAxes(reduce.getOver()))
      return 0;
    row = toAxes(reduce.getOver());
  }
  bool isShort = getVolume(pick(fused.getSizes(), row)).value_or(INT64_MAX) <=
                 maxStridedRow;
  return layout.level != Level::device ||
                 (isShort && !(row & layout.getLastAxis()))
             ? row
             : 0;
}

/// The threads of a block-level loop are there anyway, so each should have
/// work.
bool Scheduler::leavesThreadsIdle(int64_t elementsPerThread) const {
  return layout.level == Level::block &&
         getVolume(fused.getSizes()).value_or(INT64_MAX) <
             elementsPerThread * blockThreads;
}

int64_t Scheduler::chooseLanes(int64_t cost) const {
  if (layout.isStrided() || layout.level == Level::thread)
    return 1;
  int64_t widest = minLaneBytes, last = fused.getRank() - 1;
  bool isContiguous = false;
  for (auto access : fused.getOps<AccessOpInterface>()) {
    if (!getBuffer(access) ||
        !isOneInteger(access.getPosition().strides.back()))
      continue;
    isContiguous = true;
    widest = std::max(widest, getByteWidth(getBuffer(access).getType()));
  }
  int64_t vectorBytes = std::min(target.vectorBits / 8, maxVectorBytes);
  int64_t lanes = isContiguous ? vectorBytes / widest : 1;
  int64_t length = fused.getStaticSizes()[last];
  // Rows of another length would start at odd addresses.
  while (lanes > 1 &&
         (lanes * cost > maxUnrolledCost || leavesThreadsIdle(lanes) ||
          (last && ShapedType::isStatic(length) && length % lanes)))
    lanes /= 2;
  return lanes;
}

int64_t Scheduler::chooseMapVectors(int64_t cost) const {
  int64_t lanes = layout.inner.lanes,
          vectors = lanes == 1 ? cheapScalars : cheapVectors;
  bool gains = layout.level != Level::thread && lanes * cost <= cheapCost &&
               !hasTransposedAccess(fused) &&
               !leavesThreadsIdle(vectors * lanes) &&
               layout.getKnownVectors(fused).value_or(INT64_MAX) > warpSize;
  return gains ? vectors : 1;
}

int64_t Scheduler::getMaxThreads() const {
  bool mayGrow =
      layout.level == Level::device && layout.isRow && !layout.isStrided();
  return mayGrow ? std::min(2 * blockThreads, maxBlockThreads) : blockThreads;
}

int64_t Scheduler::getMaxRowThreads() const {
  if (layout.level == Level::thread || hasSerialRow(fused))
    return 1;
  return layout.isStrided() ? warpSize : getMaxThreads();
}

/// Chooses the vectors that hold a row in registers, or a loop if none do.
void Scheduler::fitRow(int64_t cost) {
  // One value's elements may take a sixteenth of a thread's registers, before
  // the thread would spill. Half of that leaves room for several blocks.
  int64_t registers = (target.vectorRegisters + 1) * target.vectorBits / 32,
          maxHeld = std::min(registers / 16, maxCopies),
          usualHeld = maxHeld / 2;
  Split &inner = layout.inner;
  int64_t most = given.vectors.value_or(std::max<int64_t>(
      std::min(maxUnrolledCost / cost, maxHeld) / inner.lanes, 1));
  int64_t usual = std::min(most, std::max<int64_t>(usualHeld / inner.lanes, 1));
  std::optional<int64_t> vectors = layout.getKnownVectors(fused);
  int64_t widest = getMaxRowThreads();
  bool fits = vectors && *vectors <= most * widest;
  layout.streamsRow = !given.held.value_or(fits);
  inner.vectors = given.vectors.value_or(usual);
  if (!fits || layout.streamsRow || given.vectors)
    return;
  auto needed = [&](int64_t each) {
    return static_cast<int64_t>(llvm::PowerOf2Ceil(
        llvm::divideCeilSigned(std::max<int64_t>(*vectors, 1), each)));
  };
  int64_t threads = std::min(
      std::max(std::min(needed(usual), blockThreads), needed(most)), widest);
  // Up to a warp, more threads cost no barrier and make longer runs in memory.
  if (!layout.isStrided())
    threads = std::max(threads, std::min({needed(1), warpSize, widest}));
  inner.vectors =
      std::max<int64_t>(llvm::divideCeilSigned(*vectors, threads), 1);
}

/// Those of the first reduction that can be served, or else all that are left.
void Scheduler::chooseOuterAxes() {
  Axes rest = layout.all & ~layout.inner.axes;
  for (ReduceOp reduce : fused.getOps<ReduceOp>()) {
    layout.outer.axes = toAxes(reduce.getOver()) & rest;
    layout.batch.axes = rest & ~layout.outer.axes;
    if (layout.outer.axes && layout.serves(reduce))
      return;
  }
  layout.outer.axes = rest;
  layout.batch.axes = 0;
}

void Scheduler::recordChoices(FusedOp kernel) const {
  if (!given.layout.empty())
    return layout.writeTo(kernel);
  setSchedule(kernel, {.row = layout.isRow ? layout.inner.axes : 0,
                       .lanes = layout.inner.lanes,
                       .vectors = layout.inner.vectors,
                       .held = layout.isRow ? std::optional(!layout.streamsRow)
                                            : std::nullopt});
}

//===----------------------------------------------------------------------===//
// Threads, iterations and blocks
//===----------------------------------------------------------------------===//

bool Scheduler::reducesAlong(Axes axes) const {
  return llvm::any_of(fused.getOps<ReduceOp>(), [&](ReduceOp reduce) {
    return toAxes(reduce.getOver()) & axes;
  });
}

/// First come the inner threads that the kernel needs or likes. Outer threads
/// then fill the block, and if there are few, the inner ones grow again.
void Scheduler::chooseThreads(Size vectors, Size outerPoints, Sizes &sizes) {
  Size &inner = layout.inner.threads, &outer = layout.outer.threads;
  Size block = sizes.constant(blockThreads);
  Size useful = fitPowerOfTwo(
      sizes.ceilDivide(vectors, sizes.constant(layout.inner.vectors)),
      hasSerialRow(fused) ? 1 : getMaxThreads(), sizes);
  int64_t liked = warpSize;
  if (layout.isRow ? !layout.isStrided() || !layout.streamsRow
                   : reducesAlong(layout.inner.axes))
    liked = getMaxThreads();
  // A line has two sectors. So both sides of a transpose of f32 use whole ones.
  else if (!layout.isStrided() && hasTransposedAccess(fused))
    liked = target.lineBytes / 2 / int64_t{sizeof(float)};
  inner = sizes.min(useful, sizes.constant(liked));
  outer = sizes.min(fitPowerOfTwo(outerPoints, blockThreads, sizes),
                    sizes.max(sizes.divide(block, inner), sizes.constant(1)));
  inner = sizes.max(inner, sizes.min(useful, sizes.divide(block, outer)));
  // A launch has whole warps, and a loop's kernels have all of its threads.
  Size least = layout.level == Level::device ? sizes.constant(warpSize) : block;
  outer = sizes.max(outer, sizes.divide(least, inner));
  if (hasSerialRow(fused) || layout.level == Level::thread)
    inner = sizes.constant(1);
}

/// `needed` iterations of one block would cover the outer axes.
void Scheduler::chooseIterations(Size needed, Size otherBlocks, Sizes &sizes) {
  bool reduces = reducesAlong(layout.outer.axes);
  if (!layout.outer.axes || !(reduces || hasInvariantWork(fused, layout)))
    return;
  // The sums across a block and the merge spend the rest of the error budget.
  int64_t most = reduces ? maxSumParts : maxMapIterations, least = 1;
  // A few iterations cost less than a second kernel that merges them.
  if (reduces)
    least = layout.level == Level::device ? maxMapIterations : most;
  Size spare = sizes.divide(sizes.multiply(needed, otherBlocks),
                            sizes.constant(target.wantedBlocks));
  layout.outer.iterations =
      sizes.min(sizes.min(sizes.max(spare, sizes.constant(least)), needed),
                sizes.constant(most));
}

void Scheduler::finish(Sizes &sizes) {
  Split &batch = layout.batch, &outer = layout.outer, &inner = layout.inner;
  // In a loop, the layout is that of the largest step.
  Shape shape = fused.getSizes(), bounds = sizes.getBounds(shape);
  Size vectors = layout.countVectors(bounds, sizes),
       outerPoints = sizes.product(pick(bounds, outer.axes));
  if (given.layout.empty())
    chooseThreads(vectors, outerPoints, sizes);

  // An empty axis still has a block, to store the sum of no terms.
  auto cover = [&](Size count, Size each) {
    return sizes.max(sizes.ceilDivide(count, each), sizes.constant(1));
  };
  Size atOnce = sizes.multiply(inner.threads, sizes.constant(inner.vectors));
  inner.blocks = layout.isRow ? sizes.constant(1) : cover(vectors, atOnce);
  if (layout.streamsRow)
    inner.iterations = cover(vectors, atOnce);
  Size needed = cover(outerPoints, outer.threads);
  if (given.layout.empty())
    chooseIterations(
        needed,
        sizes.multiply(inner.blocks, sizes.product(pick(bounds, batch.axes))),
        sizes);
  outer.blocks = sizes.ceilDivide(needed, outer.iterations);
  batch.blocks = sizes.product(pick(shape, batch.axes));
  layout.writeTo(fused);
  if (given.layout.empty() && !getVolume({outer.threads, inner.threads}))
    fused->setAttr(maxThreadsAttrName,
                   Builder(fused).getI64IntegerAttr(getMaxThreads()));
}

} // namespace pw::gpu
