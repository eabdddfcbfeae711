// The constants are from the measurements on an H100 in docs/estimates.md.

#include "passes/Target/GpuTime.h"

#include <cmath>

namespace pw::gpu {
namespace {

/// The shares of the peak rates that code reaches.
constexpr double clockShare = 0.97, issueShare = 0.9, bandwidthShare = 0.91,
                 tensorShare = 0.85;
/// What an empty kernel takes, in microseconds.
constexpr double emptyKernelTime = 0.9;
/// What L2 moves in a cycle: for each multiprocessor when all are busy, and for
/// one alone.
constexpr double cacheRate = 34, loneCacheRate = 50;
/// The cycles of an atomic update: of a sector on each multiprocessor's share
/// of L2, and of a sector in a line that all want.
constexpr double atomicSectorCycles = 1.6, contendedCycles = 4;
/// The cycles in which a multiprocessor starts a block.
constexpr double blockStartCycles = 110;

constexpr int64_t schedulers = 4, registerFile = 64 << 10, maxBlocks = 32;

/// Limits that overlap well give the largest, and ones that overlap badly give
/// nearly their sum. A higher `power` stands for a better overlap.
Time combine(llvm::ArrayRef<Time> limits, double power) {
  double sum = 0;
  for (const Time &limit : limits)
    sum += std::pow(limit.microseconds, power);
  return {std::pow(sum, 1 / power),
          std::ranges::max(limits, {}, &Time::microseconds).bound};
}

Time addStart(Time time, double start) {
  return {time.microseconds + start,
          time.microseconds < start ? Bound::Launch : time.bound};
}

/// One of the kernels among which cuBLAS chooses, with the share of the peak
/// rate that it reaches on long sums.
struct ProductTile {
  double rows, columns, share;
};

} // namespace

void Instructions::add(const Instructions &other, double times) {
  for (double Instructions::*unit :
       {&Instructions::issued, &Instructions::logic, &Instructions::special,
        &Instructions::f64, &Instructions::access, &Instructions::tensor})
    this->*unit += other.*unit * times;
}

llvm::StringRef describe(Bound bound) {
  static constexpr std::array names{"its launch",
                                    "latency",
                                    "main memory",
                                    "the L2 cache",
                                    "atomics",
                                    "instructions",
                                    "comparisons and integer logic",
                                    "special functions and conversions",
                                    "f64 arithmetic",
                                    "shared memory and the L1 cache",
                                    "the tensor cores"};
  return names[static_cast<size_t>(bound)];
}

TimeModel::TimeModel(kernel::Target described) : target(std::move(described)) {
  for (int64_t *rate :
       {&target.clockMhz, &target.bandwidth, &target.f32Lanes, &target.f64Lanes,
        &target.tensorLanes, &target.residentThreads})
    *rate = std::max<int64_t>(*rate, 1);
}

double TimeModel::getCyclesPerMicrosecond() const {
  return clockShare * target.clockMhz;
}

double TimeModel::getMemoryTime(double bytes) const {
  return bytes / (bandwidthShare * 1e3 * target.bandwidth);
}

int64_t TimeModel::getMaxRegisters(int64_t threads) {
  int64_t warps =
      llvm::alignTo(llvm::divideCeil(threads, warpLanes), schedulers);
  return std::min<int64_t>(registerFile / (warps * warpLanes) / 8 * 8, 255);
}

int64_t TimeModel::getResidentBlocks(const KernelWork &work) const {
  int64_t warps = llvm::divideCeil(work.threads, warpLanes);
  int64_t byRegisters =
      registerFile / schedulers /
      (warpLanes * llvm::alignTo(std::max<int64_t>(work.registers, 1), 8)) *
      schedulers / warps;
  // CUDA keeps a KiB of shared memory for each block.
  int64_t byShared = (target.blockBytes + 1024) / (work.sharedBytes + 1024);
  return std::max<int64_t>(
      std::min({byRegisters, byShared, maxBlocks,
                target.residentThreads / (warps * warpLanes)}),
      1);
}

double TimeModel::getL1Bytes(const KernelWork &work) const {
  double resident = std::min<double>(
      getResidentBlocks(work), std::ceil(work.blocks / target.processors));
  return std::max<double>(target.blockBytes - resident * work.sharedBytes, 0) +
         (20 << 10);
}

double TimeModel::getMissShare(double bytes) const {
  return std::clamp(bytes / target.deviceBytes - 0.55, 0.0, 1.0);
}

Time TimeModel::getTime(const KernelWork &work) const {
  if (work.blocks <= 0)
    return {};
  double clock = getCyclesPerMicrosecond();
  // The busiest multiprocessor ends last.
  double ownBlocks = std::ceil(work.blocks / target.processors);
  double share = ownBlocks / work.blocks;
  double resident = std::min<double>(getResidentBlocks(work), ownBlocks);
  double warps = resident * llvm::divideCeil(work.threads, warpLanes);

  const Instructions &counts = work.instructions;
  auto onUnit = [&](double count, double lanes, Bound bound) {
    return Time{count * share * warpLanes / lanes / clock, bound};
  };
  // The more warps there are, the likelier one of them needs an idle unit.
  double overlap = 2 + warps / schedulers / 3;
  Time computing = combine(
      {onUnit(counts.issued, issueShare * target.f32Lanes, Bound::Issue),
       onUnit(counts.logic, 64, Bound::Logic),
       onUnit(counts.special, 16, Bound::Special),
       onUnit(counts.f64, target.f64Lanes, Bound::F64),
       onUnit(counts.access, warpLanes, Bound::Access),
       onUnit(counts.tensor / warpLanes, tensorShare * target.tensorLanes,
              Bound::Tensor)},
      overlap + 1);
  double waves = std::ceil(ownBlocks / resident);
  Time latency{std::max(waves * work.blockCycles, work.longestCycles) / clock,
               Bound::Latency};
  // A warp's latency has its own instructions already. If it keeps in step with
  // its block, it also waits for those of the others, and for most of their
  // loads.
  double rivals = std::max(warps / schedulers, 1.0);
  if (work.hasBarriers) {
    latency.microseconds +=
        computing.microseconds *
            (1 / resident - std::min(1 / rivals, 1 / resident)) +
        0.7 * (work.cacheBytes - work.asyncBytes) * share / resident /
            loneCacheRate / clock;
    rivals = std::min(rivals, resident);
  }
  double leastTime = computing.microseconds;
  computing.microseconds *= std::sqrt(1 - 1 / (rivals * rivals));
  if (leastTime > 0.7 * latency.microseconds)
    latency.bound = computing.bound;

  Time moving = combine({{getMemoryTime(work.memoryBytes), Bound::Memory},
                         {work.cacheBytes / clock *
                              std::max(1 / (cacheRate * target.processors),
                                       share / loneCacheRate),
                          Bound::Cache}},
                        8);
  Time throughput =
      combine({computing,
               moving,
               {(work.atomicSectors * atomicSectorCycles / target.processors +
                 work.atomicsOnOneLine * contendedCycles) /
                    clock,
                Bound::Atomics},
               {ownBlocks * blockStartCycles / clock, Bound::Launch}},
              overlap);
  Time time = combine({throughput, latency}, 2);
  time.microseconds = std::max(time.microseconds, leastTime);
  double tail = work.serialCycles / clock;
  return addStart({time.microseconds + tail,
                   tail > time.microseconds ? Bound::Latency : time.bound},
                  emptyKernelTime);
}

Time TimeModel::getTime(const ProductWork &work) const {
  static constexpr std::array<ProductTile, 6> tiles{{{128, 128, 0.82},
                                                     {128, 64, 0.75},
                                                     {64, 64, 0.62},
                                                     {128, 32, 0.62},
                                                     {64, 32, 0.45},
                                                     {32, 32, 0.33}}};
  // Only GPUs that are built for f64 have it in their tensor cores.
  double lanes = work.width == 2                ? target.tensorLanes * 0.95
                 : work.width == 4              ? target.f32Lanes
                 : target.f64Lanes >= warpLanes ? 2.15 * target.f64Lanes
                                                : target.f64Lanes;
  // A tile takes its terms in steps, and its start and end cost as much as
  // some more terms. A step waits for its loads if the tile runs alone.
  double step = work.width == 2 ? 64 : work.width == 4 ? 8 : 32;
  double extraTerms = work.width == 2 ? 128 : 32, stepCycles = 260;
  constexpr double startTime = 2.4, splitTime = 3, minSplitTerms = 256;
  double clock = getCyclesPerMicrosecond(), best = INFINITY;
  auto [shorter, longer] = std::minmax(work.rows, work.columns);
  for (const ProductTile &tile : tiles) {
    double count = work.batch * std::ceil(longer / tile.rows) *
                   std::ceil(shorter / tile.columns);
    // cuBLAS can share a long sum among blocks, but not in a batch.
    for (int64_t parts = 1;
         parts == 1 || (work.batch == 1 && parts * minSplitTerms <= work.terms);
         parts *= 2) {
      double steps = std::ceil(work.terms / (parts * step));
      double cycles = std::ceil(count * parts / target.processors) * tile.rows *
                      tile.columns * (steps * step + extraTerms) /
                      (tile.share * lanes);
      best = std::min(best, std::hypot(cycles, steps * stepCycles) / clock +
                                (parts > 1 ? splitTime : 0));
    }
  }
  return addStart(
      combine({{best, work.width == 4 ? Bound::Issue : Bound::Tensor},
               {getMemoryTime(work.memoryBytes), Bound::Memory}},
              2),
      startTime);
}

} // namespace pw::gpu
