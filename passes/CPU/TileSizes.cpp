#include "passes/CPU/TileSizes.h"

#include "passes/CPU/Scheduler.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw::cpu {
namespace {

/// The bounds on the number of points in the smallest chunk that is worth
/// giving to a thread. Even a costly body needs long loops. A cheap body is
/// limited by memory, so it takes longer than its instructions suggest.
constexpr int64_t minCostlyPoints = 1024, maxCheapPoints = 16384;
/// With more points in a chunk, the last chunks would keep the other threads
/// waiting.
constexpr int64_t maxChunkPoints = 1 << 18;
/// For a sum down columns: the most columns whose accumulators stay in L1, and
/// the fewest rows for which clearing and merging the accumulators is cheap.
constexpr int64_t maxColumns = 2048, minRowsPerPartial = 16,
                  minLongRowsPerPartial = 4;
/// Tiles are rounded to this many elements, which is a multiple of what one
/// step of the vector loop handles on any target.
constexpr int64_t vectorGrain = 64;
/// The length of a tile's last axis if the kernel transposes, or if its body is
/// cut into several pieces. It is short enough that the cache lines or values
/// that wait for a later use stay in L1.
constexpr int64_t blockedRun = 4 * vectorGrain;
/// Along the other axis of a transpose, a tile covers whole cache lines, and
/// its length is a multiple of the largest number of lanes.
constexpr int64_t minTransposedRun = 32, transposedGrain = 16;

/// The tile of a matrix product has about one processor's share of the points,
/// within these bounds on its columns. Narrower tiles would pack the left
/// operand too often, and wider ones would not fit in L2.
constexpr int64_t minProductColumns = 128, maxProductColumns = 256;
/// The rows of a product's tile. Fewer than the minimum do not repay packing
/// the right operand, and the micro-kernel takes six at a time. The maximum
/// reads that operand least often, but is used only for products with at least
/// `minLongTerms` terms.
constexpr int64_t minProductRows = 48, usualProductRows = 132,
                  maxProductRows = 264, microKernelRows = 6, minLongTerms = 512;
/// A product with this many columns has enough tiles for a few threads, even if
/// its rows are not cut.
constexpr int64_t manyColumns = 16 * maxProductColumns;
/// Inside a block, which one core runs alone, a tile gets one column for each
/// this many points of the product.
constexpr int64_t pointsPerColumn = 512;

/// The work that a scatter must have, for each element of its table, to afford
/// one private copy of that table. Clearing an element of a copy, and fetching
/// it from another core to merge it, cost about 32 instructions. In general,
/// copies may add 1/32 to the work. The first four let more threads help, so
/// they may add 1/8, and the first two may cost as much as the work itself.
constexpr int64_t workPerCopiedElement = 1024, workPerEarlyCopy = 256,
                  workPerFirstCopy = 32, earlyCopies = 4;
/// An update of a single element misses the cache more often in a larger table.
/// Its estimated cost grows by 1 for each this many elements, up to a limit.
constexpr int64_t elementsPerMissCost = 2048, maxMissCost = 192;
/// The f32 elements of a cache line.
constexpr int64_t lineElements = 16;
/// Where possible, the partial sums of columns take at most this many elements.
constexpr int64_t maxPartialElements = 1 << 24;
/// With more copies than this, even those of a small table do not fit in cache.
constexpr int64_t maxTableCopies = 32;

/// Whether the kernel is inside a block. One core then runs all of it, so its
/// chunks only need to suit that core's cache.
bool isInBlock(FusedOp fused) { return getLevelAround(fused) != Level::device; }

SmallVector<int64_t> innermostFirst(Axes axes) {
  SmallVector<int64_t> list = toList(axes);
  std::ranges::reverse(list);
  return list;
}

class TileChooser {
public:
  TileChooser(FusedOp fused, Axes row, const CostModel &costs, Sizes &sizes)
      : fused(fused), costs(costs), shape(sizes.getBounds(fused.getSizes())),
        tile(shape), row(row), open(firstAxes(shape.size()) & ~row),
        last(static_cast<int64_t>(shape.size()) - 1), sizes(sizes) {}

  Shape forProduct() {
    Size points = sizes.product(shape);
    // Slightly fewer tiles than processors leave room to round them up.
    int64_t tiles =
        isInBlock(fused)
            ? manyColumns / maxProductColumns
            : llvm::divideCeilSigned(3 * costs.target.processors, 4);
    if (hasAxis(open, last)) {
      Size columns = sizes.divide(
          points, constant(isInBlock(fused) ? pointsPerColumn
                                            : tiles * usualProductRows));
      take(last, clamp(columns, minProductColumns, maxProductColumns),
           vectorGrain);
    }
    // At least two chunks, where that is cheap.
    bool hasChunks =
        isInBlock(fused) ||
        (hasAxis(~row, last) && getVolume(shape[last]) >= manyColumns) ||
        getVolume(ArrayRef(shape).drop_back(2)).value_or(1) > 1;
    if (hasAxis(open, last - 1)) {
      Size most = clamp(
          sizes.divide(points, constant(tiles * maxProductColumns)),
          usualProductRows, hasLongSums() ? maxProductRows : usualProductRows);
      Size rows =
          sizes.ceilDivide(shape[last - 1], constant(hasChunks ? 1 : 2));
      take(last - 1, sizes.min(sizes.max(rows, constant(minProductRows)), most),
           microKernelRows);
    }
    for (int64_t axis : toList(open))
      take(axis, constant(1));
    return tile;
  }

  Shape forMap() {
    int64_t cost = getCostPerPoint(fused);
    Axes summed = 0, transposed = 0;
    for (ReduceOp reduce : fused.getOps<ReduceOp>())
      if (isColumnReduction(reduce, shape.size()))
        summed |= toAxes(reduce.getOver()) & open;
    // Each chunk of a sum of columns has partial sums to clear and merge.
    int64_t wantedChunks =
        summed ? costs.target.processors : costs.target.wantedBlocks;
    Size points =
        clamp(sizes.divide(sizes.product(shape), constant(wantedChunks)),
              std::clamp(costs.target.minBlockCost / cost, minCostlyPoints,
                         maxCheapPoints),
              maxChunkPoints);
    if (isInBlock(fused))
      points = constant(maxChunkPoints);
    budget = sizes.divide(points, atLeastOne(sizes.product(pick(shape, row))));

    for (auto access : fused.getOps<AccessOpInterface>())
      transposed |= getTransposedAxes(access);
    if (hasAxis(open, last)) {
      Size length = summed ? constant(maxColumns)
                           : sizes.max(budget, constant(lastGrain));
      if (transposed || cost > maxLoopCost)
        length = constant(blockedRun);
      take(last, length, lastGrain);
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
      // Very long rows would otherwise make too few chunks.
      Size least =
          clamp(sizes.divide(constant(maxChunkPoints / 2),
                             atLeastOne(sizes.product(pick(shape, row)))),
                minLongRowsPerPartial, minRowsPerPartial);
      Size depth =
          sizes.max(sizes.min(sizes.max(budget, least), constant(maxSumTerms)),
                    getLeastDepth());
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
    Size cost = constant(getCostPerPoint(fused));
    if (llvm::any_of(fused.getOps<ScatterOp>(), [&](ScatterOp scatter) {
          return llvm::is_contained(scatter.getOver(), last);
        }))
      cost = sizes.add(
          cost, sizes.min(sizes.divide(elements, constant(elementsPerMissCost)),
                          constant(maxMissCost)));
    Size work = sizes.multiply(sizes.product(shape), cost);
    Size each = sizes.divide(work, elements);
    auto afford = [&](int64_t price, int64_t most) {
      return sizes.min(sizes.divide(each, constant(price)), constant(most));
    };
    Size copies = sizes.max(afford(workPerCopiedElement, maxTableCopies),
                            sizes.max(afford(workPerEarlyCopy, earlyCopies),
                                      afford(workPerFirstCopy, 2)));
    copies = sizes.min(copies,
                       sizes.divide(work, constant(costs.target.minBlockCost)));
    // An even number, so that two threads end together.
    return clamp(sizes.subtract(copies, sizes.modulo(copies, constant(2))), 1,
                 maxTableCopies);
  }

  /// Whether `wanted` chunks can be cut along `axes`. To that end rows are cut
  /// more finely than usual, if no two chunks then share a cache line.
  bool findPieces(Axes axes, int64_t wanted) {
    int64_t points = getVolume(pick(shape, axes)).value_or(INT64_MAX);
    if (!hasAxis(axes, last))
      return points >= wanted;
    if (sizes.divideExactly(shape[last], constant(lineElements)))
      for (int64_t grain = vectorGrain; grain >= lineElements; grain /= 2)
        if (points / grain >= wanted) {
          lastGrain = grain;
          return true;
        }
    return points / vectorGrain >= wanted;
  }

private:
  bool hasLongSums() {
    return llvm::any_of(fused.getOps<DotOp>(), [](DotOp dot) {
      return getConstantIntValue(dot.getLength()).value_or(0) >= minLongTerms;
    });
  }

  /// The depth at which the partial sums of columns fit in memory. A deep f32
  /// sum needs f64 totals, and pw-cpu-tile tells that from known sizes only.
  Size getLeastDepth() {
    if (!getVolume(shape) &&
        llvm::any_of(fused.getOps<ReduceOp>(), [](ReduceOp reduce) {
          return reduce.getCombiner() == Combiner::add &&
                 reduce.getType().isF32();
        }))
      return constant(1);
    return sizes.divide(sizes.product(shape), constant(maxPartialElements));
  }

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
    Size pieces = sizes.ceilDivide(length, limit);
    // One, or an even number, so that two threads end together.
    if (budget && open == axisBit(axis))
      pieces =
          sizes.min(sizes.roundUp(pieces, 2),
                    sizes.subtract(sizes.add(pieces, pieces), constant(1)));
    Size even = sizes.ceilDivide(length, pieces);
    tile[axis] = sizes.min(sizes.roundUp(even, grain), length);
    open &= ~axisBit(axis);
    if (budget)
      budget = sizes.divide(budget, tile[axis]);
  }

  FusedOp fused;
  const CostModel &costs;
  Shape shape, tile;
  Axes row, open;
  int64_t last, lastGrain = vectorGrain;
  Size budget;
  Sizes &sizes;
};

} // namespace

int64_t countSmallestTiles(ArrayRef<int64_t> shape) {
  int64_t rows = shape[shape.size() - 2], columns = shape.back();
  return ShapedType::getNumElements(shape.drop_back(2)) *
         llvm::divideCeilSigned(rows, usualProductRows) *
         llvm::divideCeilSigned(columns, minProductColumns);
}

Shape chooseTile(FusedOp fused, Axes row, const CostModel &costs,
                 Sizes &sizes) {
  if (!fused.getRank())
    return {};
  Axes over = 0;
  for (ScatterOp scatter : fused.getOps<ScatterOp>())
    over |= toAxes(scatter.getOver()) & ~row;
  bool hasProduct = !fused.getOps<DotOp>().empty();
  Axes whole = row | over;
  TileChooser chooser(fused, whole, costs, sizes);
  // Chunks that differ along the other axes cannot meet, and need no copies.
  if (over && !hasProduct) {
    Size copies = getOrderedAxes(fused) || isInBlock(fused)
                      ? sizes.constant(1)
                      : chooser.countTableCopies();
    int64_t wanted = getConstantIntValue(copies).value_or(2);
    if (!chooser.findPieces(firstAxes(fused.getRank()) & ~whole,
                            std::max<int64_t>(wanted, 2)) &&
        !isOneInteger(copies))
      return TileChooser(fused, row, costs, sizes).forScatter(over, copies);
  }
  Shape tile = hasProduct ? chooser.forProduct() : chooser.forMap();
  for (int64_t axis : toList(whole))
    tile[axis] = sizes.constant(0);
  return tile;
}

} // namespace pw::cpu
