#include "passes/GPU/Schedule.h"

#include "dialects/kernel/Order.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Transforms/RegionUtils.h"
#include "passes/Lowering/Preconditions.h"
#include "passes/Target/SumError.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw::gpu {
namespace {

/// Leaves each thread all 255 registers.
constexpr int64_t blockThreads = 256;
/// Several waves on the largest devices.
constexpr int64_t wantedBlocks = 1024;
/// The sums across a block and the merge spend the rest of the error budget.
constexpr int64_t maxSumDepth = maxSumParts;
/// The rounds that share what a map has hoisted.
constexpr int64_t maxMapDepth = 4;
/// What a thread's unrolled body may cost, and what is too cheap to keep enough
/// loads in flight without a second step.
constexpr int64_t maxUnrolledCost = 4000, cheapCost = 256;
/// What one thread holds of a row: at most, before it would spill, and usually,
/// which leaves registers for several blocks.
constexpr int64_t maxHeldElements = 16, usualHeldElements = 8;
/// The steps of a cheap map, on scalars and on vectors. They keep enough bytes
/// in flight to cover the memory's latency.
constexpr int64_t scalarSteps = 4, vectorSteps = 2;
/// A transposing block is this wide, so that both sides use whole sectors.
constexpr int64_t transposingMembers = 8;
/// No element is narrower in a vector than a half.
constexpr int64_t minLaneBytes = 2;
/// Room for the threads that lie past the end.
constexpr int64_t narrowLimit = INT32_MAX - (1 << 20);
/// Up to this length, a thread or a few reduce across other axes on their own.
constexpr int64_t maxStridedRow = 64;

Axes getLastAxis(FusedOp fused) {
  return fused.getRank() ? axisBit(fused.getRank() - 1) : 0;
}

/// Short reductions across the outer axes would leave a block nearly idle, and
/// one thread needs no partial results.
Axes findUsefulRow(FusedOp fused) {
  Axes row = 0;
  for (ReduceOp reduce : fused.getOps<ReduceOp>()) {
    if (row && row != toAxes(reduce.getOver()))
      return 0;
    row = toAxes(reduce.getOver());
  }
  bool isShort = getVolume(pick(fused.getSizes(), row)).value_or(INT64_MAX) <=
                 maxStridedRow;
  return isOnOneThread(fused) || (isShort && !(row & getLastAxis(fused))) ? row
                                                                          : 0;
}

int64_t chooseLanes(FusedOp fused, int64_t cost) {
  int64_t widest = minLaneBytes, last = fused.getRank() - 1;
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
  Shape lengths = pick(fused.getSizes(), roles.inner);
  std::optional<int64_t> last = getVolume(lengths.pop_back_val()),
                         others = getVolume(lengths);
  if (!last || !others)
    return std::nullopt;
  return llvm::divideCeilSigned(*last, roles.lanes) * *others;
}

int64_t getWidestTeam(const Roles &roles) {
  if (roles.isSerial)
    return 1;
  return roles.isStrided ? warpSize : maxBlockThreads;
}

/// Chooses the steps that hold a row in registers, or a loop if none do.
void fitRow(FusedOp fused, const Schedule &given, Roles &roles, int64_t cost) {
  int64_t most = given.vectors.value_or(std::max<int64_t>(
      std::min(maxUnrolledCost / cost, maxHeldElements) / roles.lanes, 1));
  int64_t usual =
      std::min(most, std::max<int64_t>(usualHeldElements / roles.lanes, 1));
  std::optional<int64_t> vectors = getKnownVectors(fused, roles);
  int64_t widest = getWidestTeam(roles);
  bool fits = vectors && *vectors <= most * widest;
  roles.loops = !given.held.value_or(fits);
  roles.steps = given.vectors.value_or(usual);
  if (!fits || roles.loops || given.vectors)
    return;
  auto needed = [&](int64_t steps) {
    return static_cast<int64_t>(llvm::PowerOf2Ceil(
        llvm::divideCeilSigned(std::max<int64_t>(*vectors, 1), steps)));
  };
  int64_t members = std::min(
      std::max(std::min(needed(usual), blockThreads), needed(most)), widest);
  // Up to a warp, more members cost no barrier and make longer runs in memory.
  if (!roles.isStrided && !roles.isSerial)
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

/// Products of floats are not regrouped: part of one may overflow though the
/// whole does not.
bool isChain(RunningOp running) {
  return running.getFactor() || (running.getCombiner() == Combiner::mul &&
                                 running.getType().isFloat());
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

Roles::Roles(FusedOp fused)
    : all(firstAxes(fused.getRank())), isAlone(isOnOneThread(fused)),
      isSerial(isAlone || llvm::any_of(fused.getOps<RunningOp>(), isChain)) {
  if (!fused.getRank())
    return;
  Schedule given = getSchedule(fused);
  Axes row = given.row ? *given.row : Order(fused).getRow();
  if (!given.row && !row)
    row = findUsefulRow(fused);
  isRow = row;
  inner = isRow ? row : getLastAxis(fused);
  isStrided = !(inner & getLastAxis(fused));

  int64_t cost = 1;
  Variation variation(fused);
  for (Operation &op : *fused.getBody())
    cost += variation.of(&op) & inner ? getCost(&op) : 0;
  lanes =
      given.lanes.value_or(isStrided || isAlone ? 1 : chooseLanes(fused, cost));
  if (isRow)
    fitRow(fused, given, *this, cost);
  else if (given.vectors)
    steps = *given.vectors;
  else if (!isAlone && lanes * cost <= cheapCost &&
           !hasTransposedAccess(fused) &&
           getKnownVectors(fused, *this).value_or(INT64_MAX) > warpSize)
    steps = lanes == 1 ? scalarSteps : vectorSteps;

  strip = all & ~inner;
  for (ReduceOp reduce : fused.getOps<ReduceOp>()) {
    Axes outer = toAxes(reduce.getOver()) & ~inner;
    Axes whole = std::exchange(strip, outer);
    if (outer && serves(reduce))
      return;
    strip = whole;
  }
}

LogicalResult Roles::check(FusedOp fused) const {
  if (isStrided && lanes > 1)
    return fused.emitOpError(
        "can have lanes only if its row has the last axis");
  if (isRow && !loops &&
      getKnownVectors(fused, *this).value_or(0) > steps * getWidestTeam(*this))
    return fused.emitOpError()
           << "cannot hold its row in " << steps << " vectors of " << lanes
           << " lanes for each of " << getWidestTeam(*this) << " threads";
  return success();
}

void Roles::record(FusedOp fused) const {
  setSchedule(fused, {.row = isRow ? inner : 0,
                      .lanes = lanes,
                      .vectors = steps,
                      .held = isRow ? std::optional(!loops) : std::nullopt});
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

Size countVectors(ArrayRef<Size> shape, const Roles &roles, Sizes &sizes) {
  Shape lengths = pick(shape, roles.inner);
  if (roles.lanes > 1)
    lengths.back() =
        sizes.ceilDivide(lengths.back(), sizes.constant(roles.lanes));
  return sizes.product(lengths);
}

Grid::Grid(FusedOp fused, const Roles &roles, Sizes &sizes)
    : Roles(roles), shape(fused.getSizes()), one(sizes.constant(1)),
      vectors(countVectors(shape, roles, sizes)),
      stripPoints(sizes.product(pick(shape, strip))),
      maxThreads(isRow && !isStrided ? maxBlockThreads : blockThreads) {
  auto constant = [&](int64_t value) { return sizes.constant(value); };
  auto atLeastOne = [&](Size size) { return sizes.max(size, constant(1)); };
  auto reducesAlong = [&](Axes group) {
    return llvm::any_of(fused.getOps<ReduceOp>(), [&](ReduceOp reduce) {
      return toAxes(reduce.getOver()) & group;
    });
  };

  // In a loop, the arrangement is that of the largest step.
  Shape bounds = sizes.getBounds(shape);
  Size mostVectors = countVectors(bounds, roles, sizes),
       mostPoints = sizes.product(pick(bounds, strip));

  // First the members that the kernel needs or likes, then teams to fill the
  // block, then more members if there are few teams.
  Size useful = fitPowerOfTwo(sizes.ceilDivide(mostVectors, constant(steps)),
                              isSerial ? 1 : maxThreads, sizes);
  int64_t liked = warpSize;
  if (isRow ? !isStrided || !loops : reducesAlong(inner))
    liked = maxThreads;
  else if (!isStrided && hasTransposedAccess(fused))
    liked = transposingMembers;
  members = sizes.min(useful, constant(liked));
  teams = sizes.min(fitPowerOfTwo(mostPoints, blockThreads, sizes),
                    atLeastOne(sizes.divide(constant(blockThreads), members)));
  members = sizes.max(
      members, sizes.min(useful, sizes.divide(constant(blockThreads), teams)));
  teams = sizes.max(teams, sizes.divide(constant(warpSize), members));
  if (isSerial)
    members = one;
  if (isAlone)
    teams = one;
  if (auto threads = getConstantIntValue(sizes.multiply(members, teams)))
    maxThreads = *threads;

  // An empty axis still has a block, to store the sum of no terms.
  chunks = isRow ? one
                 : atLeastOne(sizes.ceilDivide(
                       mostVectors, sizes.multiply(members, constant(steps))));
  auto countOthers = [&](ArrayRef<Size> lengths) {
    return sizes.multiply(chunks,
                          sizes.product(pick(lengths, all & ~(inner | strip))));
  };
  Size rounds = atLeastOne(sizes.ceilDivide(mostPoints, teams));
  depth = one;
  if (strip && (reducesAlong(strip) || hasInvariantWork(fused, roles))) {
    // A few rounds cost less than a second kernel that merges them.
    Size least = reducesAlong(strip)
                     ? constant(isAlone ? maxSumDepth : maxMapDepth)
                     : depth;
    Size spare = sizes.divide(sizes.multiply(rounds, countOthers(bounds)),
                              constant(wantedBlocks));
    depth =
        sizes.min(sizes.min(sizes.max(spare, least), rounds),
                  constant(reducesAlong(strip) ? maxSumDepth : maxMapDepth));
  }
  strips = sizes.ceilDivide(rounds, depth);
  blocks = sizes.multiply(strips, countOthers(shape));
}

FailureOr<SmallVector<FusedOp>> getWholeKernels(func::FuncOp function,
                                                Sizes &sizes) {
  SmallVector<FusedOp> kernels;
  function.walk([&](FusedOp fused) { kernels.push_back(fused); });
  for (FusedOp fused : kernels) {
    Operation *place = fused;
    if (auto branch = dyn_cast<scf::IfOp>(fused->getParentOp());
        branch && fused->getBlock() == branch.thenBlock() &&
        sizes.isInPrologue(branch.getCondition()))
      place = branch;
    while (isa<LoopOp>(place->getParentOp()) ||
           (isa<ParallelOp>(place->getParentOp()) &&
            place->getParentOp()->hasAttr(loopingAttrName)))
      place = place->getParentOp();
    if (place->getParentOp() != function)
      return fused.emitOpError(
          "must be in the function itself, or behind a condition on sizes");
    if (failed(checkWhole(fused, sizes)))
      return failure();
  }
  return kernels;
}

bool isAtomic(ScatterOp scatter) {
  auto cast = scatter.getBuffer().getDefiningOp<memref::CastOp>();
  return scatter.getValue().getType().isInteger() &&
         !llvm::is_contained({Combiner::set, Combiner::mul},
                             scatter.getCombiner()) &&
         !(cast && cast.getSource().getDefiningOp<memref::AllocaOp>());
}

bool dependsOnOrder(ScatterOp scatter) {
  if (isAtomic(scatter) ||
      (isOnOneThread(scatter) && scatter.getCombiner() != Combiner::set))
    return false;
  auto fused = scatter->getParentOfType<FusedOp>();
  return getVolume(pick(fused.getSizes(), toAxes(scatter.getOver()))) != 1 ||
         llvm::any_of(fused.getOps<ScatterOp>(), [&](ScatterOp other) {
           return other != scatter && other.getBuffer() == scatter.getBuffer();
         });
}

bool hasNarrowIndices(FusedOp fused) {
  // How far an index reaches is not known here.
  if (llvm::any_of(*fused.getBody(), llvm::IsaPred<GatherOp, ScatterOp>))
    return false;
  constexpr int64_t limit = narrowLimit;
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
