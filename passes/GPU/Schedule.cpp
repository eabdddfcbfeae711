#include "passes/GPU/Schedule.h"

#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Transforms/RegionUtils.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw::gpu {
namespace {

/// Leaves each thread all 255 registers.
constexpr int64_t blockThreads = 256;
/// Several waves on the largest devices.
constexpr int64_t wantedBlocks = 1024;
/// With the sums across a block and the merge, this keeps an f32 sum's error
/// under 1e-5.
constexpr int64_t maxSumDepth = 32;
/// The rounds that share what a map has hoisted.
constexpr int64_t maxMapDepth = 4;
/// What a thread's unrolled body may cost, and what is too cheap to keep enough
/// loads in flight without a second step.
constexpr int64_t maxUnrolledCost = 4000, cheapCost = 256;
/// What one thread holds of a row.
constexpr int64_t maxHeldElements = 16;
/// Up to this length, a thread or a few reduce across other axes on their own.
constexpr int64_t maxStridedRow = 64;

Axes getLastAxis(FusedOp fused) {
  return fused.getRank() ? axisBit(fused.getRank() - 1) : 0;
}

/// Axes that some effect lacks were a row, even if its reduction folded away.
Axes findRow(FusedOp fused) {
  if (Axes row = getRowAxes(fused))
    return row;
  Axes all = firstAxes(fused.getRank());
  for (Operation &op : *fused.getBody()) {
    Axes spanned = all;
    if (auto reduce = dyn_cast<ReduceOp>(op))
      spanned = toAxes(reduce.getOver()) | toAxes(reduce.getPer());
    else if (auto store = dyn_cast<StoreOp>(op);
             store && !store.getValue().getDefiningOp<ReduceOp>())
      spanned = getAxes(store.getPosition());
    if (spanned != all)
      return all & ~spanned;
  }
  return 0;
}

/// Short reductions across the outer axes would leave a block nearly idle.
Axes findShortStridedRow(FusedOp fused) {
  Axes row = 0;
  for (ReduceOp reduce : fused.getOps<ReduceOp>()) {
    if (row && row != toAxes(reduce.getOver()))
      return 0;
    row = toAxes(reduce.getOver());
  }
  bool isShort = getVolume(pick(fused.getSizes(), row)).value_or(INT64_MAX) <=
                 maxStridedRow;
  return isShort && !(row & getLastAxis(fused)) ? row : 0;
}

int64_t chooseLanes(FusedOp fused, int64_t cost) {
  int64_t widest = 2, last = fused.getRank() - 1;
  bool isContiguous = false;
  for (auto access : fused.getOps<AccessOpInterface>()) {
    if (!getBuffer(access) ||
        !isOneInteger(access.getPosition().strides.back()))
      continue;
    isContiguous = true;
    widest = std::max(widest, getByteWidth(getBuffer(access).getType()));
  }
  int64_t lanes = isContiguous ? vectorBytes / widest : 1;
  int64_t length = fused.getStaticSizes()[last];
  // Rows of another length would start at odd addresses.
  while (lanes > 1 &&
         (lanes * cost > maxUnrolledCost ||
          (last && ShapedType::isStatic(length) && length % lanes)))
    lanes /= 2;
  return lanes;
}

std::optional<int64_t> getKnownVectors(FusedOp fused, const Roles &roles) {
  std::optional<int64_t> points =
      getVolume(pick(fused.getSizes(), roles.inner));
  return points ? std::optional(llvm::divideCeilSigned(*points, roles.lanes))
                : std::nullopt;
}

/// Chooses the steps that hold a row in registers, or a loop if none do.
void fitRow(FusedOp fused, Roles &roles, int64_t cost) {
  int64_t most = std::clamp<int64_t>(maxUnrolledCost / cost, roles.lanes,
                                     maxHeldElements) /
                 roles.lanes;
  int64_t usual = std::min(most, std::max<int64_t>(8 / roles.lanes, 1));
  std::optional<int64_t> vectors = getKnownVectors(fused, roles);
  int64_t widest = roles.isStrided ? warpSize : maxBlockThreads;
  roles.loops = !vectors || *vectors > most * widest;
  roles.steps = usual;
  if (auto held = fused->getAttrOfType<DenseI64ArrayAttr>(heldRowAttrName);
      held && !vectors) {
    roles.loops = false;
    roles.lanes = held[0];
    roles.steps = held[1];
  }
  if (!vectors || roles.loops)
    return;
  auto needed = [&](int64_t steps) {
    return static_cast<int64_t>(llvm::PowerOf2Ceil(
        llvm::divideCeilSigned(std::max<int64_t>(*vectors, 1), steps)));
  };
  int64_t members = std::min(
      std::max(std::min(needed(usual), blockThreads), needed(most)), widest);
  // Up to a warp, more members cost no barrier and make longer runs in memory.
  if (!roles.isStrided)
    members = std::max(members, std::min(needed(1), warpSize));
  roles.steps = std::max<int64_t>(llvm::divideCeilSigned(*vectors, members), 1);
}

bool hasTransposedAccess(FusedOp fused) {
  return llvm::any_of(fused.getOps<AccessOpInterface>(), [](auto access) {
    Shape strides = access.getPosition().strides;
    return getBuffer(access) && strides.size() > 1 &&
           getConstantIntValue(strides.back()).value_or(INT64_MAX) > warpSize &&
           isOneInteger(strides[strides.size() - 2]);
  });
}

/// Whether a thread gains from keeping something across the rounds.
bool hasInvariantWork(FusedOp fused, const Roles &roles) {
  return llvm::any_of(fused.getOps<LoadOp>(), [&](LoadOp load) {
    Axes axes = getAxes(load.getPosition());
    return (axes & roles.inner) && !(axes & roles.strip);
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

Roles::Roles(FusedOp fused, Axes row) : all(firstAxes(fused.getRank())) {
  if (!fused.getRank())
    return;
  for (auto find : {findRow, findShortStridedRow})
    row = row ? row : find(fused);
  isRow = row;
  inner = isRow ? row : getLastAxis(fused);
  isStrided = !(inner & getLastAxis(fused));

  int64_t cost = 1;
  Variation variation(fused);
  for (Operation &op : *fused.getBody())
    cost += variation.of(&op) & inner ? getCost(&op) : 0;
  lanes = isStrided ? 1 : chooseLanes(fused, cost);
  if (isRow)
    fitRow(fused, *this, cost);
  else if (lanes * cost <= cheapCost && !hasTransposedAccess(fused) &&
           getKnownVectors(fused, *this).value_or(INT64_MAX) > warpSize)
    steps = lanes == 1 ? 4 : 2;

  strip = all & ~inner;
  for (ReduceOp reduce : fused.getOps<ReduceOp>()) {
    Axes outer = toAxes(reduce.getOver()) & ~inner;
    Axes whole = std::exchange(strip, outer);
    if (outer && serves(reduce))
      return;
    strip = whole;
  }
}

bool Roles::serves(ReduceOp reduce) const {
  Axes over = toAxes(reduce.getOver());
  auto isAllOrNone = [&](Axes group) {
    return !(over & group) || (over & group) == group;
  };
  // In a loop, a thread has no register for each of its columns.
  return isAllOrNone(inner) && isAllOrNone(strip) &&
         !(over & ~(inner | strip)) &&
         !(loops && (toAxes(reduce.getPer()) & inner));
}

Size countVectors(FusedOp fused, const Roles &roles, Sizes &sizes) {
  Shape lengths = pick(fused.getSizes(), roles.inner);
  if (roles.lanes > 1)
    lengths.back() =
        sizes.ceilDivide(lengths.back(), sizes.constant(roles.lanes));
  return sizes.product(lengths);
}

Schedule::Schedule(FusedOp fused, const Roles &roles, Sizes &sizes)
    : Roles(roles), shape(fused.getSizes()),
      vectors(countVectors(fused, roles, sizes)),
      stripPoints(sizes.product(pick(shape, strip))),
      maxThreads(isRow && !isStrided ? maxBlockThreads : blockThreads) {
  auto constant = [&](int64_t value) { return sizes.constant(value); };
  auto atLeastOne = [&](Size size) { return sizes.max(size, constant(1)); };
  auto reducesAlong = [&](Axes group) {
    return llvm::any_of(fused.getOps<ReduceOp>(), [&](ReduceOp reduce) {
      return toAxes(reduce.getOver()) & group;
    });
  };

  // First the members that the kernel needs or likes, then teams to fill the
  // block, then more members if there are few teams.
  Size useful = fitPowerOfTwo(sizes.ceilDivide(vectors, constant(steps)),
                              maxThreads, sizes);
  int64_t liked = warpSize;
  if (isRow ? !isStrided || !loops : reducesAlong(inner))
    liked = maxThreads;
  else if (!isStrided && hasTransposedAccess(fused))
    liked = 8;
  members = sizes.min(useful, constant(liked));
  teams = sizes.min(fitPowerOfTwo(stripPoints, blockThreads, sizes),
                    atLeastOne(sizes.divide(constant(blockThreads), members)));
  members = sizes.max(
      members, sizes.min(useful, sizes.divide(constant(blockThreads), teams)));
  teams = sizes.max(teams, sizes.divide(constant(warpSize), members));
  if (auto threads = getConstantIntValue(sizes.multiply(members, teams)))
    maxThreads = *threads;

  // An empty axis still has a block, to store the sum of no terms.
  chunks = isRow ? constant(1)
                 : atLeastOne(sizes.ceilDivide(
                       vectors, sizes.multiply(members, constant(steps))));
  Size others = sizes.multiply(
      chunks, sizes.product(pick(shape, all & ~(inner | strip))));
  Size rounds = atLeastOne(sizes.ceilDivide(stripPoints, teams));
  depth = constant(1);
  if (strip && (reducesAlong(strip) || hasInvariantWork(fused, roles))) {
    // A few rounds cost less than a second kernel that merges them.
    Size least = reducesAlong(strip) ? constant(maxMapDepth) : depth;
    Size spare =
        sizes.divide(sizes.multiply(rounds, others), constant(wantedBlocks));
    depth =
        sizes.min(sizes.min(sizes.max(spare, least), rounds),
                  constant(reducesAlong(strip) ? maxSumDepth : maxMapDepth));
  }
  strips = sizes.ceilDivide(rounds, depth);
  blocks = sizes.multiply(strips, others);
}

bool hasNarrowIndices(FusedOp fused) {
  constexpr int64_t limit = INT32_MAX - (1 << 20);
  Shape shape = fused.getSizes();
  auto fits = [&](AccessOpInterface access) {
    Linear position = access.getPosition();
    int64_t reach =
        std::abs(getConstantIntValue(position.offset).value_or(limit));
    for (auto [size, stride] : llvm::zip(shape, position.strides))
      reach += std::min(std::abs(getConstantIntValue(stride).value_or(limit)),
                        limit) *
               getConstantIntValue(size).value_or(0);
    return reach < limit;
  };
  llvm::SetVector<Value> captured;
  getUsedValuesDefinedAbove(fused.getRegion(), captured);
  auto isNarrow = [&](Value value) {
    return !value.getType().isIndex() ||
           std::abs(getConstantIntValue(value).value_or(limit)) < limit;
  };
  // Other arithmetic on indices has a range that is not known here.
  auto staysNarrow = [&](Operation &op) {
    return llvm::all_of(op.getResults(), [&](Value result) {
      auto cast = result.getDefiningOp<arith::IndexCastOp>();
      return isNarrow(result) ||
             (cast && cast.getIn().getDefiningOp<IndexOp>());
    });
  };
  return getVolume(llvm::filter_to_vector(shape, std::not_fn(isZeroInteger)))
                 .value_or(limit) < limit &&
         llvm::all_of(captured, isNarrow) &&
         llvm::all_of(fused.getOps<AccessOpInterface>(), fits) &&
         llvm::all_of(*fused.getBody(), staysNarrow);
}

Value allocateFor(FusedOp fused, Type element, Size count, Sizes &sizes) {
  OpBuilder builder(fused);
  if (auto branch = dyn_cast<scf::IfOp>(fused->getParentOp())) {
    builder.setInsertionPoint(branch);
    count = sizes.select(branch.getCondition(), count, sizes.constant(0));
  }
  return allocate(builder, fused.getLoc(), element, sizes.value(count));
}

} // namespace pw::gpu
