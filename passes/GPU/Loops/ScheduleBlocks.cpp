// Chooses the threads of a block-level loop, the layouts of its kernels, and
// the temporaries that become registers.
//
// The kernel with the most work chooses first. The later ones then gain by
// giving each element of a buffer to the thread that has it already.

#include "passes/GPU/Layout.h"
#include "passes/GPU/Loops/LayoutSearch.h"
#include "passes/GPU/Passes.h"
#include "passes/GPU/ThreadBlock.h"

#include "dialects/kernel/Launches.h"
#include "dialects/kernel/Target.h"
#include "passes/Target/LoopTime.h"

#include <set>

using namespace mlir;
using namespace pw::kernel;

namespace pw {

#define GEN_PASS_DEF_GPUSCHEDULEBLOCKSPASS
#include "passes/GPU/Passes.h.inc"

namespace gpu {
namespace {

/// More axes would make the search for a layout slow.
constexpr unsigned maxSplitRank = 5, maxSearchedRank = 6;
/// The kernels that get a full search: a few, with this share of the most work.
constexpr size_t maxHeavyKernels = 6;
constexpr double heavyShare = 1.0 / 50;
/// The registers that a thread needs besides its temporaries, and those that it
/// may give to them in any case.
constexpr int64_t workingRegisters = 64, minHeldRegisters = 24,
                  maxHeldRegisters = 160;

void splitAxis(FusedOp fused, int64_t axis, int64_t inner, Sizes &sizes) {
  auto order = llvm::to_vector(llvm::seq<int64_t>(fused.getRank()));
  Shape shape = fused.getSizes();
  order.insert(order.begin() + axis, axis);
  shape.insert(shape.begin() + axis + 1, sizes.constant(inner));
  shape[axis] = sizes.divide(shape[axis], shape[axis + 1]);
  selectAxes(fused, order, shape);
  for (auto access : fused.getOps<AccessOpInterface>()) {
    Linear position = access.getPosition();
    position.strides[axis] =
        sizes.multiply(position.strides[axis], shape[axis + 1]);
    access.setPosition(position);
  }
}

class BlockScheduler {
public:
  BlockScheduler(ParallelOp launch, Sizes &sizes)
      : launch(launch), sizes(sizes), target(Target::of(launch)),
        lifetimes(launch) {}

  void run() {
    listKernels();
    while (alignAxes())
      ;
    for (FusedOp fused : kernels)
      searches.push_back(std::make_unique<LayoutSearch>(fused));
    std::ranges::stable_sort(searches, std::greater(),
                             &LayoutSearch::getWeight);
    while (heavy < std::min(searches.size(), maxHeavyKernels) &&
           searches[heavy]->getWeight() >=
               heavyShare * searches[0]->getWeight())
      ++heavy;

    BlockPlan plan = startPlan(chooseThreads());
    launch->setAttr(maxThreadsAttrName,
                    Builder(launch).getI64IntegerAttr(plan.threads));
    // Without it, ptxas saves registers for blocks that will not be there.
    if (!hasOtherKernels && !launch->hasAttr(minBlocksAttrName))
      launch->setAttr(minBlocksAttrName,
                      Builder(launch).getI64IntegerAttr(plan.resident));
    addNote(launch, "has blocks of " + Twine(plan.threads) + " threads");
    for (auto [number, search] : llvm::enumerate(searches)) {
      if (auto layout = search->findBest(plan, number >= heavy)) {
        search->commit(*layout, plan);
        layout->writeTo(search->fused);
      }
    }
    for (auto &[buffer, holding] : plan.holdings)
      if (holding.isPossible && holding.owners &&
          llvm::all_of(buffer.getUsers(), [&](Operation *user) {
            // Every thread reads a loop's flag.
            return isa<LoopOp>(user) ? holding.owners->empty()
                                     : BlockLayout::isStated(
                                           user->getParentOfType<FusedOp>());
          }))
        setMemory(buffer, Memory::Registers);
  }

private:
  void listKernels() {
    launch.walk([&](FusedOp fused) {
      eraseIdleWork(fused);
      if (fused.getBody()->empty())
        return fused.erase();
      points = std::max(
          points, getVolume(fused.getSizes()).value_or(target.blockThreads));
      if (Dataflow::isSupported(fused) && !BlockLayout::isStated(fused) &&
          fused.getRank() <= maxSearchedRank)
        kernels.insert(fused);
      else
        hasOtherKernels = true;
    });
  }

  /// Whether its elements could have places in registers.
  bool canHold(memref::AllocOp temporary) const {
    int64_t bytes = countBytes(temporary);
    return bytes && bytes <= 2 * getRegisterRoom() &&
           llvm::all_of(temporary->getUsers(), [&](Operation *user) {
             return isa<LoopOp>(user) ||
                    (isa<LoadOp, StoreOp>(user) &&
                     kernels.contains(user->getParentOfType<FusedOp>()) &&
                     !Offset(cast<AccessOpInterface>(user).getPosition().offset)
                          .listValues()
                          .empty());
           });
  }

  /// Merged axes hide that two kernels walk a buffer alike. This splits an axis
  /// where another access to the buffer begins or ends one, and returns whether
  /// it found any.
  bool alignAxes() {
    auto forEachAxis = [&](FusedOp fused, auto visit) {
      for (auto access : fused.getOps<AccessOpInterface>())
        if (isa<LoadOp, StoreOp>(access) &&
            findBlockTemporary(getBuffer(access)))
          for (auto [axis, stride] :
               llvm::enumerate(BlockAccess(access).strides))
            if (stride > 0)
              visit(getBuffer(access), static_cast<int64_t>(axis), stride,
                    stride * fused.getStaticSizes()[axis]);
    };
    DenseMap<Value, std::set<int64_t>> seams;
    for (FusedOp fused : kernels)
      forEachAxis(fused, [&](Value buffer, int64_t, int64_t low, int64_t high) {
        seams[buffer].insert({low, high});
      });
    for (auto &[buffer, own] : seams)
      if (!canHold(findBlockTemporary(buffer)))
        own.clear();
    bool hasSplit = false;
    for (FusedOp fused : kernels) {
      int64_t found = 0, inner = 0;
      forEachAxis(fused, [&](Value buffer, int64_t axis, int64_t low,
                             int64_t high) {
        for (int64_t seam : seams[buffer])
          if (seam > low && seam < high && seam % low == 0 && high % seam == 0)
            std::tie(found, inner) = std::pair(axis, seam / low);
      });
      if (inner && fused.getRank() < maxSplitRank) {
        splitAxis(fused, found, inner, sizes);
        hasSplit = true;
      }
    }
    return hasSplit;
  }

  /// The blocks that fit a multiprocessor's shared memory together.
  int64_t countFittingBlocks() {
    Arena arena;
    launch.walk([&](memref::AllocOp alloc) {
      if (getMemory(alloc) == Memory::Shared)
        arena.add(lifetimes.ofTemporary(alloc), countBytes(alloc));
    });
    return target.blockBytes / std::max<int64_t>(arena.getEnd(), 1);
  }

  BlockPlan startPlan(int64_t threads) {
    int64_t resident = std::max<int64_t>(
        std::min({countBlocksPerProcessor(launch), countFittingBlocks(),
                  processorRegisters / (2 * workingRegisters) / threads}),
        1);
    BlockPlan plan{
        threads, resident,
        std::clamp(processorRegisters / (threads * resident) - workingRegisters,
                   minHeldRegisters, maxHeldRegisters)};
    launch.walk([&](memref::AllocOp alloc) {
      if (findBlockTemporary(alloc))
        plan.holdings[alloc] = {canHold(alloc), lifetimes.ofTemporary(alloc)};
    });
    return plan;
  }

  int64_t chooseThreads() {
    if (launch->hasAttr(maxThreadsAttrName))
      return countThreads(launch);
    auto fit = [&](int64_t most) {
      return static_cast<int64_t>(
          llvm::PowerOf2Ceil(std::max(std::min(points, most), warpSize)));
    };
    if (hasOtherKernels || searches.empty())
      return fit(target.blockThreads);
    int64_t best = fit(target.blockThreads);
    double least = HUGE_VAL;
    for (int64_t threads =
             fit(std::min(2 * target.blockThreads, maxBlockThreads));
         threads >= warpSize; threads /= 2) {
      double time = estimate(startPlan(threads));
      if (time > 1.5 * least)
        break;
      if (time < least)
        std::tie(least, best) = std::pair(time, threads);
    }
    return best;
  }

  double estimate(BlockPlan plan) {
    SmallVector<BlockLayout> layouts;
    for (auto [number, search] : llvm::enumerate(searches)) {
      std::optional<BlockLayout> layout =
          search->findBest(plan, number >= heavy);
      if (!layout)
        return HUGE_VAL;
      search->commit(*layout, plan);
      layouts.push_back(*layout);
    }
    double time = 0;
    for (auto [search, layout] : llvm::zip(searches, layouts))
      time += search->estimate(layout, plan);
    return time * static_cast<double>(llvm::divideCeilSigned(
                      countBlocksPerProcessor(launch), plan.resident));
  }

  ParallelOp launch;
  Sizes &sizes;
  Target target;
  Lifetimes lifetimes;
  llvm::SetVector<FusedOp> kernels;
  bool hasOtherKernels = false;
  /// Of the largest kernel.
  int64_t points = 1;
  /// The one with the most work first.
  SmallVector<std::unique_ptr<LayoutSearch>> searches;
  size_t heavy = 0;
};

} // namespace
} // namespace gpu

namespace {

struct GpuScheduleBlocks : impl::GpuScheduleBlocksPassBase<GpuScheduleBlocks> {
  void runOnOperation() override {
    if (getOperation().isDeclaration())
      return;
    Sizes sizes(getOperation());
    for (ParallelOp launch : gpu::getBlockLoops(getOperation()))
      if (launch->hasAttr(loopingAttrName))
        gpu::BlockScheduler(launch, sizes).run();
  }
};

} // namespace
} // namespace pw
