// Divides a block's memory among its temporaries and the copies of Staging.h.
//
// First come the temporaries that are used again and again, and the operands
// that every step reads. They may leave room for only one block on each
// multiprocessor. The spans get what is left of that block's share.

#include "passes/GPU/Loops/Staging.h"
#include "passes/GPU/Loops/Temporaries.h"
#include "passes/GPU/Passes.h"
#include "passes/GPU/ThreadBlock.h"

#include "passes/Target/LoopTime.h"
#include "llvm/ADT/MapVector.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw {

#define GEN_PASS_DEF_GPUSTAGELOADSPASS
#include "passes/GPU/Passes.h.inc"

namespace gpu {
namespace {

/// A temporary that is read and written less often gains little on the chip.
constexpr double minReuse = 8;
/// More resident blocks than this hide no further waits.
constexpr int64_t maxResidentBlocks = 8;
/// The share of a block's memory that is left for reductions, for padding and
/// for what the hardware takes.
constexpr int64_t marginShare = 16;
/// Beyond this many steps and bytes, the wait at a span's start is negligible.
constexpr int64_t longSpan = 16, largeSpanBytes = 32 << 10, maxSpan = 1024;
/// The registers that a thread of a thread-level loop spends on a span.
constexpr int64_t threadSpanBytes = 128, maxThreadSpan = 8;
/// With this many threads on a multiprocessor, some always have their loads.
constexpr int64_t threadsToHideLoads = 1024;

using Spans = llvm::MapVector<Operation *, SmallVector<Stream>>;

Spans groupByLoop(ArrayRef<Stream> streams) {
  Spans spans;
  for (const Stream &stream : streams)
    if (!isZeroInteger(stream.stride))
      spans[stream.loop].push_back(stream);
  return spans;
}

int64_t sumBytes(ArrayRef<Stream> streams) {
  int64_t bytes = 0;
  for (const Stream &stream : streams)
    bytes += stream.countBytes();
  return bytes;
}

/// Leaves the largest streams in global memory until the others fit.
void cutIntoSpans(SmallVector<Stream> streams, int64_t room, int64_t most,
                  Sizes &sizes) {
  std::ranges::stable_sort(streams, {}, &Stream::countBytes);
  while (!streams.empty() && 2 * sumBytes(streams) > room)
    streams.pop_back();
  if (streams.empty())
    return;
  int64_t bytes = sumBytes(streams);
  int64_t span = std::min(
      {room / bytes, most, std::max(largeSpanBytes / bytes, longSpan)});
  if (auto steps = getConstantIntValue(streams.front().loop.getSteps())) {
    span = std::min(span, *steps);
    for (int64_t even = span; 2 * even > span; --even) {
      if (*steps % even == 0) {
        span = even;
        break;
      }
    }
  }
  if (span > 1)
    stageSpans(streams, span, sizes);
}

class BlockStager {
public:
  BlockStager(ParallelOp launch, Sizes &sizes)
      : launch(launch), sizes(sizes), capacity(Target::of(launch).blockBytes),
        lifetimes(hoistTemporaries(launch)) {}

  void run() {
    SmallVector<memref::AllocOp> seldomUsed = placeReused();
    auto isOffChip = [&](Value buffer) {
      return getMemory(buffer) == Memory::Global;
    };
    SmallVector<Stream> streams = findStreams(launch, isOffChip, sizes);
    placeInvariants(streams);

    int64_t resident = std::clamp<int64_t>(
        getRoom(1) / std::max<int64_t>(arena.getEnd(), 1), 1,
        std::min(countBlocksPerProcessor(launch), maxResidentBlocks));
    int64_t room = getRoom(resident);
    for (memref::AllocOp temporary : seldomUsed)
      if (place(lifetimes.ofTemporary(temporary), countBytes(temporary),
                std::max(arena.getEnd(), room / 4)))
        setMemory(temporary, Memory::Shared);
    for (auto &[loop, own] : groupByLoop(streams)) {
      llvm::erase_if(
          own, [&](const Stream &stream) { return !isOffChip(stream.buffer); });
      cutIntoSpans(own, room - arena.getEnd(lifetimes.of(loop)), maxSpan,
                   sizes);
    }
  }

private:
  /// Temporaries that shared their bytes within a step would need barriers.
  static ParallelOp hoistTemporaries(ParallelOp launch) {
    launch.walk([](LoopOp loop) {
      if (!loop.getOps<LoopOp>().empty())
        return;
      for (auto alloc : llvm::to_vector(loop.getOps<memref::AllocOp>()))
        if (llvm::all_of(alloc->getOperands(), [&](Value size) {
              return size.getParentBlock() != loop.getBody();
            }))
          alloc->moveBefore(loop);
    });
    return launch;
  }

  int64_t getRoom(int64_t resident) const {
    return capacity / resident - capacity / resident / marginShare;
  }

  bool place(Lifetime lifetime, int64_t bytes, int64_t room) {
    if (arena.findPlace(lifetime, bytes) + bytes > room)
      return false;
    arena.add(lifetime, bytes);
    return true;
  }

  /// The bytes that the block moves to and from the temporary.
  static double countTraffic(memref::AllocOp temporary) {
    double bytes = 0;
    for (Operation *user : temporary->getUsers()) {
      auto fused = user->getParentOfType<FusedOp>();
      int64_t points = fused ? getVolume(fused.getSizes()).value_or(1) : 1;
      bytes += countRuns(fused ? fused : user) * static_cast<double>(points) *
               static_cast<double>(getByteWidth(temporary.getType()));
    }
    return bytes;
  }

  /// Returns the others, which it leaves in global memory.
  SmallVector<memref::AllocOp> placeReused() {
    SmallVector<memref::AllocOp> all, others;
    launch.walk([&](memref::AllocOp alloc) {
      if (getMemory(alloc) == Memory::Shared && countBytes(alloc))
        all.push_back(alloc);
    });
    std::ranges::stable_sort(all, {}, countBytes);
    for (memref::AllocOp temporary : all) {
      int64_t bytes = countBytes(temporary);
      if (countTraffic(temporary) >= minReuse * static_cast<double>(bytes) &&
          place(lifetimes.ofTemporary(temporary), bytes, getRoom(1)))
        continue;
      setMemory(temporary, Memory::Global);
      others.push_back(temporary);
    }
    return others;
  }

  /// A large operand is meant for registers, where those are not shared with
  /// other blocks. It takes no shared memory even if it does not get them.
  void placeInvariants(ArrayRef<Stream> streams) {
    auto fixed = llvm::filter_to_vector(streams, [](const Stream &stream) {
      return isZeroInteger(stream.stride) &&
             !isOneInteger(LoopOp(stream.loop).getSteps());
    });
    std::ranges::stable_sort(fixed, {}, &Stream::countBytes);
    Arena registers;
    for (const Stream &stream : fixed) {
      Lifetime lifetime = lifetimes.of(stream.loop);
      int64_t bytes = stream.countBytes();
      if (bytes > capacity / 4 &&
          registers.findPlace(lifetime, bytes) + bytes <= getRegisterRoom()) {
        registers.add(lifetime, bytes);
        setMemory(stageOnce(stream, sizes), Memory::Global);
      } else if (place(lifetime, bytes + bytes / marginShare, getRoom(1))) {
        stageOnce(stream, sizes);
      }
    }
  }

  ParallelOp launch;
  Sizes &sizes;
  int64_t capacity;
  Lifetimes lifetimes;
  Arena arena;
};

void stageForThreads(ParallelOp launch, Sizes &sizes) {
  if (countBlocksPerProcessor(launch) >= threadsToHideLoads)
    return;
  auto isOffChip = [](Value buffer) {
    return !buffer.getDefiningOp<memref::CastOp>();
  };
  for (auto &[loop, own] : groupByLoop(findStreams(launch, isOffChip, sizes)))
    cutIntoSpans(own, threadSpanBytes, maxThreadSpan, sizes);
}

} // namespace
} // namespace gpu

namespace {

struct GpuStageLoads : impl::GpuStageLoadsPassBase<GpuStageLoads> {
  void runOnOperation() override {
    if (getOperation().isDeclaration())
      return;
    SmallVector<ParallelOp> launches;
    getOperation().walk([&](ParallelOp launch) {
      if (!gpu::findLaunch(launch) && !launch.getOps<LoopOp>().empty())
        launches.push_back(launch);
    });
    for (ParallelOp launch : launches) {
      Sizes sizes(getOperation());
      if (getStatedLevel(launch) == Level::thread)
        gpu::stageForThreads(launch, sizes);
      else
        gpu::BlockStager(launch, sizes).run();
    }
  }
};

} // namespace
} // namespace pw
