#include "passes/Target/LoopTime.h"

#include <cmath>

using pw::kernel::Target;

namespace pw {
namespace {

constexpr double warpThreads = 32, schedulers = 4;

// Latencies, in cycles. Shuffles overlap other work for half of theirs. At a
// barrier, all warps then wait for their next loads together.
constexpr double instructionLatency = 4, sharedLatency = 30,
                 shuffleLatency = 16, barrierLatency = 80, globalLatency = 700;
/// Even where its instructions are independent, one warp issues only this
/// often.
constexpr double loneIssue = 1.5;
/// A step or an exchange in a block: a load, a barrier or a few shuffles.
constexpr double exchangeLatency = 120;
/// The instructions that a warp spends on such a step besides its work.
constexpr double stepInstructions = 20;
/// A small product by cuBLAS takes as long as this many launches.
constexpr double launchesPerProduct = 4;

/// The bytes that a multiprocessor reads in a cycle: from its shared memory and
/// registers together, and from the last-level cache.
constexpr double chipBytesPerCycle = 256, cacheBytesPerCycle = 32;
/// The threads and the blocks that a multiprocessor runs well together.
constexpr double usualThreads = 256, maxResidentBlocks = 16;

double toDouble(int64_t fact) {
  return static_cast<double>(std::max<int64_t>(fact, 1));
}

/// To write that many bytes to main memory, and read them again.
double getRoundTrip(double bytes, const Target &target) {
  constexpr double megabytesPerGigabyte = 1000;
  return 2 * bytes * toDouble(target.clockMhz) /
         (toDouble(target.bandwidth) * megabytesPerGigabyte);
}

} // namespace

double getTimeOnHost(const Recurrence &work, const Target &target) {
  // The facts count a launch in instructions that wait for each other.
  return (work.steps + work.exchanges + launchesPerProduct * work.products) *
             toDouble(target.launchCycles) * instructionLatency / 2 +
         (work.cost + work.multiplyAdds) /
             toDouble(target.processors * target.f32Lanes) +
         getRoundTrip(work.steps * work.state, target);
}

double getTimeInThreads(const Recurrence &work, double threads,
                        const Target &target) {
  double warps = std::ceil(threads / warpThreads / schedulers /
                           toDouble(target.processors));
  return work.cost / threads * std::max(warps, instructionLatency / 2) +
         getRoundTrip(threads * work.partials, target);
}

double getTimeInBlocks(const Recurrence &work, double blocks,
                       const Target &target) {
  double room = toDouble(target.blockBytes);
  if (2 * work.state / blocks > room)
    return HUGE_VAL;
  double time = getRoundTrip(blocks * work.partials, target),
         needed = (2 * work.state + work.tape) / blocks;
  if (needed > room) {
    time += getRoundTrip(work.steps * work.state, target);
    needed -= work.tape / blocks;
  }
  double onChip = std::min(1.0, (room - needed + getRegisterRoom()) /
                                    std::max(work.weights, 1.0));
  double each = std::ceil(blocks / toDouble(target.processors)),
         resident = std::clamp(std::floor(room / (needed + work.weights + 1)),
                               1.0, maxResidentBlocks);
  double points = std::max(work.points / blocks, 1.0),
         threads = std::ceil(points / warpThreads) * warpThreads,
         perPoint = (work.cost + work.multiplyAdds) / blocks / points,
         phases = work.steps + work.exchanges + work.products;
  double issue = (perPoint * threads +
                  phases * stepInstructions * std::min(threads, usualThreads)) /
                     toDouble(target.f32Lanes) +
                 work.weightReads * (onChip / chipBytesPerCycle +
                                     (1 - onChip) / cacheBytesPerCycle);
  double latency = work.steps * sharedLatency +
                   (work.exchanges + work.products) * exchangeLatency +
                   work.cost / blocks / points * instructionLatency / 2;
  return time + std::hypot(each * issue, std::ceil(each / resident) * latency);
}

/// The cycles in which the device moves that many bytes of its working set.
static double getCacheTime(double bytes, const Target &target) {
  return bytes / (cacheBytesPerCycle / 2 * toDouble(target.processors));
}

double getStepTimeOnHost(const StencilWork &work, const Target &target) {
  return work.kernels * toDouble(target.launchCycles) +
         std::max(
             getCacheTime(work.points * (work.fieldBytes + work.streamBytes),
                          target),
             work.points * work.instructions /
                 toDouble(target.processors * target.f32Lanes));
}

double getStepTimeInTiles(const StencilWork &work, double tiles, double window,
                          double span, const Target &target) {
  // A little room is left for the hardware, and for other operands.
  constexpr double usableShare = 0.93, issueShare = 0.6;
  double fitting = std::floor(usableShare * toDouble(target.blockBytes) /
                              (window * work.heldBytes)),
         each = std::ceil(tiles / toDouble(target.processors));
  if (!fitting)
    return HUGE_VAL;
  double computing = each * window *
                     (work.instructions +
                      (work.loadedBytes + work.storedBytes) / span) /
                     (issueShare * toDouble(target.f32Lanes)),
         moving = getCacheTime(
             tiles * window * (work.loadedBytes / span + work.streamBytes) +
                 work.points * work.storedBytes / span,
             target);
  // One block alone cannot load while it computes.
  return (std::min(fitting, each) > 1 ? std::hypot(computing, moving)
                                      : computing + moving) +
         std::ceil(each / fitting) * work.kernels * exchangeLatency +
         (toDouble(target.launchCycles) + 2 * globalLatency) / span;
}

void ThreadWork::compute(double instructions, double copies) {
  issued += instructions * copies;
  latency += instructions * std::max(copies * loneIssue, instructionLatency);
}

void ThreadWork::access(double count, double each) {
  issued += count;
  latency += count * each;
  passes += count * each;
}

void ThreadWork::reduce(double times, double words, int rounds, int warps) {
  double reads = warps > 1 ? warps + 1 : 0;
  access(times * words * (rounds + reads), 1);
  compute(times * (rounds + reads), words);
  latency += times * rounds * shuffleLatency;
  if (warps > 1)
    wait(times, 0, 2 * times);
}

void ThreadWork::wait(double forShared, double forGlobal, double forBarrier) {
  latency += forShared * sharedLatency + forGlobal * globalLatency +
             forBarrier * barrierLatency;
}

double ThreadWork::getCycles(int64_t warps) const {
  // The largest of the three bounds the time, and the others add a little.
  auto cube = [](double cycles) { return cycles * cycles * cycles; };
  return std::cbrt(cube(issued * toDouble(warps) / schedulers) +
                   cube(passes * toDouble(warps)) + cube(latency));
}

} // namespace pw
