#include "passes/Blocks/BlockSizes.h"

#include "passes/Blocks/Lanes.h"

using namespace mlir;
using pw::kernel::LoopOp;

namespace pw::blocks {
namespace {

/// The lanes of a vector, and the fewest rows that keep a product's
/// multipliers busy.
constexpr int64_t lanes = 16, minProductRows = 8;
/// If a block's carry has fewer bytes, each step mostly waits for the result of
/// the step before.
constexpr double minStateBytes = 256;
/// The share of the cache for a block's tiles between two products.
constexpr double tileShare = 0.5;
/// For a loop to be worth a second thread, the carries of all its steps must
/// add up to this share of the cache.
constexpr double minLoopShare = 1.0 / 32;
/// The most bytes that every block of a loop may read whole. Larger weights do
/// not stay in cache, unless the threads divide them among themselves.
constexpr double maxSharedInLoop = 1 << 20;
/// The tensors inside a chain must be at least eight times as large as what
/// every block reads or accumulates whole. The totals of all threads together
/// may take an eighth of the size of those tensors.
constexpr double minMiddle = 8, totalsShare = 0.125;
/// To give more processors a block, a tile may shrink to this share of its
/// usual size. It stays at least this many times as large as the block's
/// totals, which must be stored and merged.
constexpr double minTileShare = 0.125, partialWeight = 4;
/// A *run* is a sequence of blocks that share one total. There are more than
/// `minBlocks` runs only if their totals fit in this share of the last-level
/// cache.
constexpr double maxTotalsInCache = 0.25;
/// A tile that is more than this many times as large as the cache is cut again,
/// along another axis.
constexpr double maxOverflow = 2;
/// A GPU's cache is hardly quicker than its memory, and short kernels leave it
/// idle. So its blocks only bound the memory, to this many times the cache.
constexpr double deviceTileCaches = 32;
/// There, a block is this many times as large as what it shares. If that is
/// large, it also has so many rows: with 1,024, an H100 took 8% longer over the
/// products of a vocabulary loss, and with 128 five times as long.
constexpr double deviceTileWeight = 4, wideBytes = 16 << 20, minWideRows = 2048;

/// Returns how long a piece of an axis must be to give `wanted` lanes or rows,
/// when each unit of its length gives `perUnit`. Returns 1 if it gives none.
int64_t countUnits(double wanted, double perUnit) {
  return perUnit ? std::llround(std::ceil(wanted / perUnit)) : 1;
}

/// A multiple of `grain` near `wanted`, which divides `length` if one does.
int64_t roundLength(Size length, double wanted, int64_t grain) {
  int64_t near = std::max<int64_t>(std::llround(wanted / grain), 1);
  if (std::optional<int64_t> known = getConstantIntValue(length))
    for (int64_t away = 0; away <= near / 2; ++away)
      for (int64_t tried : {near - away, near + away})
        if (3 * tried >= 2 * near && *known % (tried * grain) == 0)
          return tried * grain;
  return near * grain;
}

/// Returns whether there are several blocks.
bool divide(Choice &choice, Size length, Sizes &sizes) {
  Size all = choice.chain.axis.length, steps = sizes.divideExactly(all, length);
  if (!steps)
    steps = sizes.divide(all, length);
  Size rest = sizes.divideExactly(all, length) ? sizes.constant(0)
                                               : sizes.modulo(all, length);
  // A product of one row is a vector's, which fusion takes as no product.
  if (isOneInteger(rest) && choice.phase.rowsPerUnit == 1) {
    steps = sizes.subtract(steps, rest);
    rest = sizes.add(rest, length);
  }
  choice.blocking = {length, steps, rest, choice.blocking.isOrdered};
  return getConstantIntValue(steps).value_or(2) >= 2;
}

/// The length of a block whose tiles take `bytes`.
double getLengthFor(double bytes, const Choice &choice) {
  return bytes / choice.phase.kept * estimate(choice.chain.axis.length);
}

} // namespace

BlockSizer::BlockSizer(const CostModel &costs)
    : costs(costs), chainLevel(costs.target.runtimeLevel),
      cacheBytes(static_cast<double>(costs.target.getBytes(chainLevel)) *
                 (chainLevel == Level::device ? deviceTileCaches : 1)),
      tileBytes(cacheBytes * tileShare), stateBytes(costs.getStateBytes()) {}

bool BlockSizer::sizeState(Choice &choice, Sizes &sizes) const {
  if (costs.target.loopLevel == Level::thread) {
    std::optional<LaneCut> cut =
        cutLanes(choice.phase, choice.chain.axis, costs.target, sizes);
    if (!cut)
      return false;
    choice.level = cut->level;
    choice.cost = cut->time;
    return divide(choice, sizes.constant(cut->lanes), sizes);
  }
  choice.level = Level::block;
  const Phase &phase = choice.phase;
  double length = estimate(choice.chain.axis.length),
         perUnit = phase.state / length, volume = 0;
  for (Operation *op : phase.ops)
    if (auto loop = dyn_cast<LoopOp>(op))
      volume += estimate(loop.getSteps()) * phase.state;
  if (volume < cacheBytes * minLoopShare || phase.shared > maxSharedInLoop ||
      (kernel::getLevelAround(phase.ops.front()) != Level::device &&
       (phase.state < 2 * stateBytes || phase.rowsPerUnit)))
    return false;
  int64_t grain = countUnits(lanes, phase.lanesPerUnit);
  double wanted = std::clamp(phase.state / minBlocks,
                             std::min(minStateBytes, stateBytes), stateBytes) /
                  perUnit;
  if (phase.rowsPerUnit) {
    int64_t least = countUnits(minProductRows, phase.rowsPerUnit);
    grain = std::max(grain, least);
    wanted = std::max(wanted, std::min(length / minBlocks, 4.0 * least));
  }
  choice.isCoarse = true;
  return divide(
      choice,
      sizes.constant(roundLength(choice.chain.axis.length, wanted, grain)),
      sizes);
}

/// A block is at least as large as what it shares, so that packing that anew
/// stays a small part of its work.
bool BlockSizer::sizeTile(Choice &choice, bool hasThreads, Size runLength,
                          Sizes &sizes) const {
  const Phase &phase = choice.phase;
  Size all = choice.chain.axis.length;
  double ends = phase.shared + phase.partials,
         wanted = getLengthFor(std::max(tileBytes, ends), choice);
  if (chainLevel == Level::device) {
    wanted = std::max(wanted, getLengthFor(deviceTileWeight * ends, choice));
    if (ends >= wideBytes && phase.rowsPerUnit)
      wanted = std::max(wanted, minWideRows / phase.rowsPerUnit);
  } else if (all != runLength && phase.kept < minMiddle * ends) {
    return false;
  }
  // Smaller blocks than the cache allows give each processor one.
  double shorter = std::max(
      estimate(all) / static_cast<double>(costs.target.processors),
      getLengthFor(std::max(tileBytes * minTileShare,
                            phase.shared + partialWeight * phase.partials),
                   choice));
  bool isShortened =
      !hasThreads && getConstantIntValue(all) && shorter < wanted;
  if (isShortened)
    wanted = shorter;
  int64_t grain =
      countUnits(wanted * phase.rowsPerUnit < lanes ? minProductRows : lanes,
                 phase.rowsPerUnit);
  int64_t length = roundLength(all, wanted, grain);
  choice.level = chainLevel;
  choice.isCoarse = length == 1;
  choice.overflows = static_cast<double>(length) >
                     getLengthFor(maxOverflow * cacheBytes, choice);
  choice.blocking.isOrdered =
      phase.partials && (hasThreads || estimate(all) < minBlocks * length ||
                         phase.partials * minBlocks > totalsShare * phase.kept);
  if (phase.partials && !choice.blocking.isOrdered && !isShortened)
    return sizeRuns(choice, length, sizes);
  return divide(choice, sizes.constant(length), sizes);
}

/// Each thread takes a run of blocks, and has one total for them. The steps
/// within a run can overlap too, so there are fewer runs than processors.
bool BlockSizer::sizeRuns(Choice &choice, int64_t length, Sizes &sizes) const {
  Size all = choice.chain.axis.length, block = sizes.constant(length);
  std::optional<int64_t> known = getConstantIntValue(all);
  if (!known) {
    Size steps = sizes.constant(minBlocks),
         run = sizes.multiply(sizes.divide(all, sizes.multiply(steps, block)),
                              block);
    choice.blocking = {run, steps,
                       sizes.subtract(all, sizes.multiply(run, steps))};
    choice.isCoarse = choice.makesRuns = true;
    return true;
  }
  double room = std::min(totalsShare * choice.phase.kept,
                         maxTotalsInCache *
                             static_cast<double>(costs.target.deviceBytes));
  auto affordable = static_cast<int64_t>(
      std::min(room / choice.phase.partials,
               static_cast<double>(costs.target.processors) / 2));
  int64_t each = *known / (std::max(affordable, minBlocks) * length);
  if (each < 2)
    return divide(choice, block, sizes);
  choice.isCoarse = choice.makesRuns = true;
  return divide(choice,
                sizes.constant(roundLength(
                    all, static_cast<double>(each * length), length)),
                sizes);
}

} // namespace pw::blocks
