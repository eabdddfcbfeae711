#include "passes/CPU/TileSizes.h"

#include "pw/abi.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw::cpu {
namespace {

/// Enough chunks to balance many threads, while each is worth handing over.
constexpr int64_t wantedChunks = 64, minChunkCost = 200'000,
                  maxChunkPoints = 1 << 18;
/// Columns whose accumulators stay in L1, and rows that make zeroing and
/// merging them cheap.
constexpr int64_t maxColumns = 2048, minRowsPerPartial = 16;
/// A multiple of every target's interleaved vectors.
constexpr int64_t vectorGrain = 64;

/// The axes along which an access is contiguous although the inner loop is not.
Axes findTransposedAxes(FusedOp fused) {
  Axes axes = 0;
  for (auto access : fused.getOps<AccessOpInterface>()) {
    Shape strides = access.getPosition().strides;
    if (!getBuffer(access) ||
        getConstantIntValue(strides.back()).value_or(64) <= 32)
      continue;
    for (auto [axis, stride] : llvm::enumerate(strides))
      if (isOneInteger(stride))
        axes |= axisBit(static_cast<int64_t>(axis));
  }
  return axes;
}

SmallVector<int64_t> innermostFirst(Axes axes) {
  SmallVector<int64_t> list = toList(axes);
  std::ranges::reverse(list);
  return list;
}

class TileChooser {
public:
  TileChooser(FusedOp fused, Axes row, Sizes &sizes)
      : fused(fused), shape(fused.getSizes()), tile(shape),
        open(firstAxes(shape.size()) & ~row),
        last(static_cast<int64_t>(shape.size()) - 1), sizes(sizes) {}

  Shape forProduct() {
    if (hasAxis(open, last)) {
      Size columns =
          clamp(sizes.divide(sizes.product(shape), constant(512)), 128, 256);
      take(last, columns, vectorGrain);
    }
    // Whole rows of the micro-kernel, and at least two chunks where that is
    // cheap.
    take(last - 1,
         clamp(sizes.ceilDivide(shape[last - 1], constant(2)), 48,
               PW_MATMUL_ROWS),
         6);
    for (int64_t axis : toList(open))
      take(axis, constant(1));
    return tile;
  }

  Shape forMap(Axes row) {
    int64_t cost = getCostPerPoint(fused);
    Size points = clamp(
        sizes.divide(sizes.product(shape), constant(wantedChunks)),
        std::clamp<int64_t>(minChunkCost / cost, 1024, 16384), maxChunkPoints);
    budget = sizes.divide(points, atLeastOne(sizes.product(pick(shape, row))));

    Axes summed = 0, transposed = findTransposedAxes(fused);
    for (ReduceOp reduce : fused.getOps<ReduceOp>())
      if (isColumnReduction(reduce, shape.size()))
        summed |= toAxes(reduce.getOver()) & open;
    if (hasAxis(open, last)) {
      Size length = summed ? constant(maxColumns)
                           : sizes.max(budget, constant(vectorGrain));
      if (transposed || cost > maxLoopCost)
        length = constant(4 * vectorGrain);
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
      take(axis, sizes.max(budget, constant(32)), 16);
    for (int64_t axis : innermostFirst(open))
      take(axis, atLeastOne(budget), getGrain(axis));
    return tile;
  }

private:
  int64_t getGrain(int64_t axis) const {
    return axis == last - 1 && hasShortRows(fused) ? shortRowsAtOnce : 1;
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
  Axes open;
  int64_t last;
  Size budget;
  Sizes &sizes;
};

} // namespace

bool hasShortRows(FusedOp fused) {
  return fused.getRank() > 1 &&
         getVolume(fused.getSizes().back()).value_or(INT64_MAX) <= 128 &&
         llvm::any_of(fused.getOps<ReduceOp>(), [&](ReduceOp reduce) {
           return toAxes(reduce.getOver()) == axisBit(fused.getRank() - 1);
         });
}

bool isColumnReduction(ReduceOp reduce, unsigned rank) {
  return llvm::is_contained(reduce.getPer(), rank - 1);
}

Shape chooseTile(FusedOp fused, Axes row, Sizes &sizes) {
  if (!fused.getRank())
    return {};
  TileChooser chooser(fused, row, sizes);
  return fused.getOps<DotOp>().empty() ? chooser.forMap(row)
                                       : chooser.forProduct();
}

} // namespace pw::cpu
