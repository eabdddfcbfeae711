#include "passes/CPU/TileSizes.h"

#include "passes/CPU/Scheduler.h"
#include "pw/abi.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw::cpu {
namespace {

/// Enough chunks to balance many threads.
constexpr int64_t wantedChunks = 64;
/// A cheaper chunk is not worth handing over.
constexpr int64_t minChunkCost = 200'000;
/// The points that this may come to: a costly body still needs long loops, and
/// a cheap one is bound by its memory.
constexpr int64_t minCostlyPoints = 1024, maxCheapPoints = 16384;
/// With more, the last chunks would keep the other threads waiting.
constexpr int64_t maxChunkPoints = 1 << 18;
/// Columns whose accumulators stay in L1, and rows that make zeroing and
/// merging them cheap.
constexpr int64_t maxColumns = 2048, minRowsPerPartial = 16;
/// A multiple of every target's interleaved vectors.
constexpr int64_t vectorGrain = 64;
/// The run along the last axis of a transposing chunk, or of a body in several
/// pieces: the lines or values that wait for a later use stay in L1.
constexpr int64_t blockedRun = 4 * vectorGrain;
/// Across that run, a transposing chunk uses whole cache lines, in multiples of
/// the most lanes.
constexpr int64_t minTransposedRun = 32, transposedGrain = 16;

/// A product's tile has as many columns as the product has points divided by
/// this, within bounds. Narrower tiles would pack the left operand too often,
/// and wider ones leave L2.
constexpr int64_t pointsPerColumn = 512, minProductColumns = 128,
                  maxProductColumns = 256;
/// Fewer rows do not repay packing the right operand. The micro-kernel takes
/// six at a time.
constexpr int64_t minProductRows = 48, microKernelRows = 6;

/// Clearing and merging an element of a table's copy costs about 8
/// instructions. Copies may add a 32nd to the work; the first one, which lets a
/// second thread help, an 8th.
constexpr int64_t workPerCopiedElement = 256, workPerElementToShare = 64;
/// Beyond this, the copies of even a small table leave the cache.
constexpr int64_t maxTableCopies = 32;

SmallVector<int64_t> innermostFirst(Axes axes) {
  SmallVector<int64_t> list = toList(axes);
  std::ranges::reverse(list);
  return list;
}

class TileChooser {
public:
  TileChooser(FusedOp fused, Axes row, Sizes &sizes)
      : fused(fused), shape(fused.getSizes()), tile(shape), row(row),
        open(firstAxes(shape.size()) & ~row),
        last(static_cast<int64_t>(shape.size()) - 1), sizes(sizes) {}

  Shape forProduct() {
    if (hasAxis(open, last)) {
      Size columns =
          clamp(sizes.divide(sizes.product(shape), constant(pointsPerColumn)),
                minProductColumns, maxProductColumns);
      take(last, columns, vectorGrain);
    }
    // At least two chunks, where that is cheap.
    if (hasAxis(open, last - 1))
      take(last - 1,
           clamp(sizes.ceilDivide(shape[last - 1], constant(2)), minProductRows,
                 PW_MATMUL_ROWS),
           microKernelRows);
    for (int64_t axis : toList(open))
      take(axis, constant(1));
    return tile;
  }

  Shape forMap() {
    int64_t cost = getCostPerPoint(fused);
    Size points =
        clamp(sizes.divide(sizes.product(shape), constant(wantedChunks)),
              std::clamp(minChunkCost / cost, minCostlyPoints, maxCheapPoints),
              maxChunkPoints);
    budget = sizes.divide(points, atLeastOne(sizes.product(pick(shape, row))));

    Axes summed = 0, transposed = 0;
    for (auto access : fused.getOps<AccessOpInterface>())
      transposed |= getTransposedAxes(access);
    for (ReduceOp reduce : fused.getOps<ReduceOp>())
      if (isColumnReduction(reduce, shape.size()))
        summed |= toAxes(reduce.getOver()) & open;
    if (hasAxis(open, last)) {
      Size length = summed ? constant(maxColumns)
                           : sizes.max(budget, constant(vectorGrain));
      if (transposed || cost > maxLoopCost)
        length = constant(blockedRun);
      take(last, length, vectorGrain);
    }
    // Contiguous runs come before deep sums, or a chunk would hop through
    // memory.
    for (int64_t axis = last - 1; summed && !hasAxis(summed, axis); --axis) {
      Size columns =
          atLeastOne(sizes.product(ArrayRef(tile).drop_front(axis + 1)));
      if (hasAxis(open, axis))
        take(axis, atLeastOne(sizes.divide(constant(maxColumns), columns)),
             getGrain(axis));
    }
    if (summed) {
      Size depth = clamp(budget, minRowsPerPartial, maxSumDepth);
      for (int64_t axis : innermostFirst(summed)) {
        take(axis, depth);
        depth = atLeastOne(sizes.divide(depth, tile[axis]));
      }
    }
    for (int64_t axis : toList(transposed & open))
      take(axis, sizes.max(budget, constant(minTransposedRun)),
           transposedGrain);
    for (int64_t axis : innermostFirst(open))
      take(axis, atLeastOne(budget), getGrain(axis));
    return tile;
  }

  /// Cuts one axis of `over` into as many pieces as are worth a copy of the
  /// tables, and leaves the others whole.
  Shape forScatter(Axes over, Size pieces) {
    auto getLength = [&](int64_t axis) {
      return getConstantIntValue(shape[axis]).value_or(INT64_MAX);
    };
    int64_t axis = std::ranges::max(toList(over), {}, getLength);
    take(axis, atLeastOne(sizes.ceilDivide(shape[axis], pieces)),
         axis == last ? vectorGrain : getGrain(axis));
    Shape cut(shape.size(), constant(0));
    cut[axis] = tile[axis];
    return cut;
  }

  Size countTableCopies() {
    llvm::SmallMapVector<Value, Size, 4> tables;
    for (ScatterOp scatter : fused.getOps<ScatterOp>())
      tables[scatter.getBuffer()] = getAsOpFoldResult(scatter.getCount());
    Size elements = constant(1);
    for (auto [table, count] : tables)
      elements = sizes.add(elements, count);
    Size work =
        sizes.multiply(sizes.product(shape), constant(getCostPerPoint(fused)));
    Size each = sizes.divide(work, elements);
    Size copies = sizes.max(
        sizes.divide(each, constant(workPerCopiedElement)),
        sizes.min(sizes.divide(each, constant(workPerElementToShare / 2)),
                  constant(2)));
    copies = sizes.min(copies, sizes.divide(work, constant(minChunkCost)));
    // An even number, so that two threads end together.
    return clamp(sizes.subtract(copies, sizes.modulo(copies, constant(2))), 1,
                 maxTableCopies);
  }

  /// How many chunks can be cut along `axes`.
  int64_t countPieces(Axes axes) {
    std::optional<int64_t> points = getVolume(pick(shape, axes));
    return points ? *points / (hasAxis(axes, last) ? vectorGrain : 1)
                  : INT64_MAX;
  }

private:
  int64_t getGrain(int64_t axis) const {
    return axis == last - 1 && hasShortRows(fused, row) ? shortRowsAtOnce : 1;
  }
  Size constant(int64_t value) { return sizes.constant(value); }
  Size atLeastOne(Size size) { return sizes.max(size, constant(1)); }
  Size clamp(Size size, int64_t low, int64_t high) {
    return sizes.min(sizes.max(size, constant(low)), constant(high));
  }

  /// Cuts an axis into equal pieces of about `limit`.
  void take(int64_t axis, Size limit, int64_t grain = 1) {
    Size length = atLeastOne(shape[axis]);
    Size even = sizes.ceilDivide(length, sizes.ceilDivide(length, limit));
    tile[axis] = sizes.min(sizes.roundUp(even, grain), length);
    open &= ~axisBit(axis);
    if (budget)
      budget = sizes.divide(budget, tile[axis]);
  }

  FusedOp fused;
  Shape shape, tile;
  Axes row, open;
  int64_t last;
  Size budget;
  Sizes &sizes;
};

} // namespace

Shape chooseTile(FusedOp fused, Axes row, Sizes &sizes) {
  if (!fused.getRank())
    return {};
  Axes over = 0;
  for (ScatterOp scatter : fused.getOps<ScatterOp>())
    over |= toAxes(scatter.getOver()) & ~row;
  bool hasProduct = !fused.getOps<DotOp>().empty();
  // Chunks that differ along the other axes cannot meet, and need no copies.
  if (over && !hasProduct && !getOrderedAxes(fused)) {
    TileChooser chooser(fused, row, sizes);
    Size copies = chooser.countTableCopies();
    if (chooser.countPieces(firstAxes(fused.getRank()) & ~(row | over)) <
        getConstantIntValue(copies).value_or(2))
      return chooser.forScatter(over, copies);
  }
  Axes whole = row | over;
  TileChooser chooser(fused, whole, sizes);
  Shape tile = hasProduct ? chooser.forProduct() : chooser.forMap();
  for (int64_t axis : toList(whole))
    tile[axis] = sizes.constant(0);
  return tile;
}

} // namespace pw::cpu
