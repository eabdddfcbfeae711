#include "passes/GPU/PairSweep.h"

#include "passes/GPU/Layout.h"
#include "passes/GPU/SharedMemory.h"
#include "passes/GPU/SharedTable.h"
#include "passes/Target/SumError.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw::gpu {
namespace {

// Registers of a thread. It must not pass the first count. Up to the second,
// three blocks of four warps are resident. The third is for the values within
// one term, and for addresses.
constexpr int64_t maxWords = 224, usualWords = 160, spareWords = 40;
/// More fixed values than this go to shared memory, where a warp can share
/// them.
constexpr int64_t maxFixedWords = 48;
/// A thread can keep this many for a kept point of its own.
constexpr int64_t maxOwnWords = 80;
constexpr int64_t minSumWords = 32;
/// Of many shared values, one that no op takes for this long is read again.
constexpr size_t maxIdleOps = 64;
/// The inner loop should stay in the instruction cache.
constexpr int64_t maxCopiedOps = 1200, maxCopiesOfPoints = 4;
/// One warp for each of a multiprocessor's schedulers, and twice that.
constexpr int64_t usualWarps = 4, maxWarps = 8;
constexpr int64_t minThreadPoints = 256;
/// The terms that each thread of a warp takes from a tile.
constexpr int64_t termsPerLane = 16;
/// With this much shared memory for a block, several are resident.
constexpr int64_t maxTileBytes = 32 << 10;
/// Blocks for each multiprocessor, so that all finish at about the same time. A
/// block of warps ends with shuffles, and so should run for longer.
constexpr int64_t blocksOfThreads = 8, blocksOfWarps = 4;

int64_t countWords(ArrayRef<Value> values) {
  int64_t words = 0;
  for (Value value : values)
    if (!value.getDefiningOp()->hasTrait<OpTrait::ConstantLike>())
      words += gpu::countWords(value);
  return words;
}

/// What an op of the inner loop takes.
OperandRange getOperands(Operation *op) {
  auto sum = dyn_cast<ReduceOp>(op);
  arith::MulFOp product = sum ? PairSweep::findProduct(sum) : nullptr;
  return (product ? product : op)->getOperands();
}

} // namespace

arith::MulFOp PairSweep::findProduct(ReduceOp sum) {
  auto product = sum.getValue().getDefiningOp<arith::MulFOp>();
  return product && sum.getCombiner() == Combiner::add &&
                 product->getBlock() == sum->getBlock() &&
                 bitEnumContainsAll(product.getFastmath(),
                                    arith::FastMathFlags::contract)
             ? product
             : nullptr;
}

bool PairSweep::needsTotal(ReduceOp sum) {
  return sum.getCombiner() == Combiner::add && sum.getType().isF32();
}

PairSweep::PairSweep(ArrayRef<ReduceOp> sums, Axes over,
                     const Variation &variation, const Target &target,
                     Sizes &sizes)
    : fused(sums.front()->getParentOfType<FusedOp>()), sums(sums),
      shape(fused.getSizes()), over(over), variation(variation) {
  chooseKeptAxis();
  sortValues();
  chooseOwners();
  // What varies among the threads is often needed again after a long while, and
  // so is a difference from it.
  otherWords = isByWarps ? 2 * countWords(streamed) + countWords(fixed)
                         : 2 * countWords(fixed);
  listReads();
  chooseTile(target);
  chooseParts(target, sizes);
}

/// The one with the fewest paired loads, and then the longest.
void PairSweep::chooseKeptAxis() {
  keptAxis = std::ranges::min(
      toList(firstAxes(shape.size()) & ~over), {}, [&](int64_t axis) {
        auto loads = llvm::count_if(fused.getOps<LoadOp>(), [&](LoadOp load) {
          Axes axes = getAxes(load.getPosition());
          return (axes & over) && hasAxis(axes, axis);
        });
        return std::pair(loads, -getVolume(shape[axis]).value_or(INT64_MAX));
      });
}

/// Depth first, so that few values are alive at a time.
void PairSweep::sortValues() {
  DenseSet<Operation *> seen;
  for (ReduceOp sum : sums) {
    SmallVector<std::pair<Operation *, unsigned>> path{{sum, 0}};
    while (!path.empty()) {
      auto &[op, next] = path.back();
      if (next == getOperands(op).size()) {
        paired.push_back(path.pop_back_val().first);
        continue;
      }
      Value operand = getOperands(op)[next++];
      if (operand.getParentBlock() != fused.getBody() ||
          !seen.insert(operand.getDefiningOp()).second)
        continue;
      Axes axes = variation.of(operand);
      if ((axes & over) && hasAxis(axes, keptAxis))
        path.emplace_back(operand.getDefiningOp(), 0);
      else
        llvm::append_range(axes & over ? streamed : fixed,
                           operand.getDefiningOp()->getResults());
    }
  }
}

int64_t PairSweep::countOwners() const {
  return isByWarps ? threads / warpSize : threads;
}

void PairSweep::chooseOwners() {
  int64_t points = getVolume(shape[keptAxis]).value_or(INT64_MAX),
          terms = getVolume(pick(shape, over)).value_or(INT64_MAX);
  SmallVector<Value> own, common, constants;
  for (Value value : fixed) {
    if (!countWords(value))
      constants.push_back(value);
    else
      (hasAxis(variation.of(value), keptAxis) ? own : common).push_back(value);
  }
  // A warp should read a large tensor along its contiguous axis.
  bool readsAlongTerms = llvm::any_of(paired, [&](Operation *op) {
    auto load = dyn_cast<LoadOp>(op);
    return load && !isOneInteger(load.getPosition().strides[keptAxis]);
  });
  isByWarps = countWords(own) > maxOwnWords ||
              (terms >= minThreadPoints &&
               (points < minThreadPoints || readsAlongTerms));
  if (!isByWarps) {
    threads =
        warpSize *
        llvm::divideCeilSigned(
            std::clamp<int64_t>(points, 1, usualWarps * warpSize), warpSize);
    // Each row of a tile then has a copy of these.
    if (countWords(common) > maxFixedWords) {
      streamed.append(common);
      fixed = llvm::to_vector(llvm::concat<Value>(own, constants));
    }
    return;
  }
  if (countWords(fixed) > maxFixedWords) {
    parked = llvm::to_vector(llvm::concat<Value>(own, common));
    fixed = constants;
  }
  threads = warpSize * usualWarps;
}

int64_t PairSweep::countSumWords() const {
  int64_t words = 0;
  for (ReduceOp sum : sums)
    words += gpu::countWords(sum) + (needsTotal(sum) && !isByWarps);
  return words;
}

void PairSweep::listReads() {
  struct Use {
    Read read;
    std::optional<size_t> latest;
  };
  DenseMap<Value, Use> uses;
  bool mayRepeat = countWords(streamed) + countWords(parked) > maxFixedWords;
  for (bool isParked : {false, true})
    for (Value value : std::exchange(isParked ? parked : streamed, {}))
      uses[value] = {{isParked, 0}, std::nullopt};
  for (auto [number, op] : llvm::enumerate(paired))
    for (Value operand : getOperands(op)) {
      auto found = uses.find(operand);
      if (found == uses.end())
        continue;
      auto &[read, latest] = found->second;
      if (!latest || (mayRepeat && number - *latest > maxIdleOps)) {
        SmallVector<Value> &columns = read.isParked ? parked : streamed;
        read.column = columns.size();
        columns.push_back(operand);
      }
      latest = number;
      reads[op].push_back(read);
    }
}

int64_t PairSweep::countLaunches() const {
  return llvm::divideCeilSigned(
      countSumWords(),
      std::max(maxWords - spareWords - otherWords, minSumWords));
}

void PairSweep::chooseTile(const Target &target) {
  std::optional<int64_t> points = getVolume(shape[keptAxis]),
                         terms = getVolume(pick(shape, over));
  int64_t room = std::min(maxTileBytes, target.blockBytes / 2),
          rowBytes = std::max<int64_t>(SharedTable(streamed).getRowBytes(), 1);
  tile = std::clamp<int64_t>(
      static_cast<int64_t>(llvm::bit_floor<uint64_t>(room / rowBytes)), 1,
      isByWarps ? termsPerLane * warpSize : maxSumTerms);
  tile = std::clamp(terms.value_or(tile), int64_t{1}, tile);

  int64_t words = countSumWords() + otherWords;
  copies = parked.empty() ? maxCopiesOfPoints : 1;
  while (copies > 1 && (copies * words + spareWords > usualWords ||
                        copies * std::ssize(paired) > maxCopiedOps ||
                        copies * countOwners() > points.value_or(INT64_MAX)))
    copies /= 2;
  // A small kernel needs its blocks more than it needs to share their loads.
  auto isUnderfilled = [&] {
    std::optional<int64_t> all = getVolume(shape);
    return all && *all / (countOwners() * copies * tile) <
                      blocksOfWarps * target.processors;
  };
  while (isUnderfilled() && tile >= (isByWarps ? 8 : 2) * warpSize)
    tile /= 2;
  while (isUnderfilled() && copies > 1)
    copies /= 2;
  if (!isByWarps || !points)
    return;
  // The count of warps that leaves the fewest idle.
  int64_t needed =
      std::max<int64_t>(llvm::divideCeilSigned(*points, copies), 1);
  threads =
      warpSize * std::ranges::min(llvm::to_vector(llvm::seq_inclusive(
                                      std::min(needed, usualWarps), maxWarps)),
                                  {}, [&](int64_t warps) {
                                    return llvm::alignTo(needed, warps);
                                  });
}

void PairSweep::chooseParts(const Target &target, Sizes &sizes) {
  Size one = sizes.constant(1);
  Axes batch = firstAxes(shape.size()) & ~over & ~axisBit(keptAxis);
  keptBlocks =
      sizes.ceilDivide(shape[keptAxis], sizes.constant(countOwners() * copies));
  Size others = sizes.multiply(keptBlocks, sizes.product(pick(shape, batch)));
  Size tiles = sizes.max(
      sizes.ceilDivide(sizes.product(pick(shape, over)), sizes.constant(tile)),
      one);
  Size wanted = sizes.divide(
      sizes.constant(target.processors *
                     (isByWarps ? blocksOfWarps : blocksOfThreads)),
      sizes.max(others, one));
  tilesPerPart = sizes.ceilDivide(tiles, sizes.max(wanted, one));
  parts = sizes.ceilDivide(tiles, tilesPerPart);

  int64_t steps = getConstantIntValue(tilesPerPart).value_or(INT32_MAX),
          each = llvm::divideCeilSigned(tile, isByWarps ? warpSize : 1);
  Builder builder(fused);
  if (steps * each > maxSumTerms)
    totalType =
        steps <= maxSumParts ? builder.getF32Type() : builder.getF64Type();
}

} // namespace pw::gpu
