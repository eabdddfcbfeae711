// Decides which level of the machine runs each loop.

#include "passes/Lowering/Passes.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "passes/Lowering/LoopKernels.h"
#include "passes/Lowering/LoopWork.h"
#include "passes/Target/CostModel.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw {

#define GEN_PASS_DEF_PLACELOOPSPASS
#include "passes/Lowering/Passes.h.inc"

namespace {

class LoopPlacer {
public:
  LoopPlacer(func::FuncOp function, Sizes &sizes)
      : costs(function), sizes(sizes) {}

  void visit(Block &block) {
    for (LoopOp loop : llvm::to_vector(block.getOps<LoopOp>())) {
      Level level = chooseLevel(loop);
      if (level == Level::device) {
        setLevel(loop, level);
        addNote(loop, describeDeviceLoop(loop));
        visit(*loop.getBody());
      } else if (loop.getIndependent() || overlaps(loop)) {
        shareOutNest(loop, level);
      } else {
        confine(loop, level, sizes);
      }
    }
  }

private:
  /// Whether the steps take turns, for which they call the runtime.
  bool overlaps(LoopOp loop) const {
    return loop.getOrdered() && getStatedLevel(loop) == Level::block &&
           costs.target.runtimeLevel == Level::block &&
           (loop.getIndependent() || !loop.getOps<BeginTurnOp>().empty());
  }

  void shareOutNest(LoopOp loop, Level level) {
    for (LoopOp inner : llvm::to_vector(loop.getOps<LoopOp>()))
      if (overlaps(inner))
        shareOutNest(inner, level);
    shareOut(loop, level, sizes);
  }

  Level chooseLevel(LoopOp loop) {
    Level finest = costs.findFinestLevel(loop);
    if (std::optional<Level> stated = getStatedLevel(loop))
      return std::min(*stated, finest);
    if (loop.getIndependent())
      return finest;
    if (sumLaunchGains(loop) <= 0)
      return finest == Level::thread && gainsFromBlock(loop) ? Level::block
                                                             : finest;
    return finest == Level::thread && suitsOneBlock(loop) ? Level::block
                                                          : Level::device;
  }

  /// Even small steps are quicker in a block, whose threads share their points
  /// and load the inputs of many steps at once.
  static bool gainsFromBlock(LoopOp loop) {
    constexpr int64_t minSharedPoints = 16, minLoadedSteps = 64;
    bool isLong = !loop.getFlag() &&
                  getConstantIntValue(loop.getSteps()).value_or(INT64_MAX) >=
                      minLoadedSteps,
         gains = false;
    WalkResult walk = loop.getBody()->walk([&](Operation *op) -> WalkResult {
      if (auto load = dyn_cast<LoadOp>(op))
        if (auto offset = dyn_cast<Value>(load.getPosition().offset))
          gains |=
              isLong && loop.getRegion().isAncestor(offset.getParentRegion());
      auto fused = dyn_cast<FusedOp>(op);
      auto inner = dyn_cast<LoopOp>(op);
      int64_t points = fused ? getVolume(fused.getSizes()).value_or(-1) : 0;
      gains |= points >= minSharedPoints;
      return failure(points < 0 || isa<ScatterOp, RunningOp>(op) ||
                     (inner && inner.getIndependent()));
    });
    return gains && !walk.wasInterrupted();
  }

  bool suitsOneBlock(LoopOp loop) {
    LoopWork step;
    WalkResult walk = loop.getBody()->walk([&](Operation *op) -> WalkResult {
      if (auto fused = dyn_cast<FusedOp>(op)) {
        step.kernels += 1;
        step.cost += estimateCostInBlock(fused);
      }
      // Those steps would run in turn, and each use little of the block.
      auto inner = dyn_cast<LoopOp>(op);
      return failure(inner && inner.getIndependent());
    });
    return !walk.wasInterrupted() && costs.prefersBlocks(step, 1);
  }

  double estimateCostInBlock(FusedOp fused) {
    auto countPoints = [&](ArrayRef<Size> shape) {
      Shape bounds = sizes.getBounds(shape);
      std::optional<int64_t> known =
          llvm::is_contained(bounds, Size()) ? std::nullopt : getVolume(bounds);
      return known ? static_cast<double>(*known) : HUGE_VAL;
    };
    int64_t access = costs.getLoadCost(Level::block),
            perPoint = getCostPerPoint(fused);
    double tables = 0;
    for (Operation &op : *fused.getBody()) {
      perPoint += isa<LoadOp, StoreOp>(op) ? access : 0;
      // Points that may meet cost passes over the whole table.
      if (auto scatter = dyn_cast<ScatterOp>(op);
          scatter && !scatter.getOver().empty())
        tables += countPoints(Size(scatter.getCount())) *
                  static_cast<double>(2 * getCost(&op));
    }
    return countPoints(fused.getSizes()) * static_cast<double>(perPoint) +
           tables;
  }

  /// The cycles that a step saves if each of its kernels has the whole device.
  double sumLaunchGains(LoopOp loop) {
    auto toCycles = [](std::optional<int64_t> known) {
      return static_cast<double>(known.value_or(INT64_MAX));
    };
    auto gainOf = [&](Size pieces, Size work) {
      return costs.getLaunchGain(getConstantIntValue(pieces).value_or(2) > 1
                                     ? toCycles(getConstantIntValue(work))
                                     : 0);
    };
    double gain = 0;
    loop.getBody()->walk<WalkOrder::PreOrder>([&](Operation *op) {
      auto inner = dyn_cast<LoopOp>(op);
      if (auto chunks = dyn_cast<ParallelOp>(op))
        gain += gainOf(chunks.getChunks(), chunks.getWork());
      else if (auto fused = dyn_cast<FusedOp>(op))
        gain +=
            costs.getLaunchGain((toCycles(getVolume(fused.getSizes())) - 1) *
                                toCycles(getCostPerPoint(fused)));
      else if (inner && (inner.getIndependent() || overlaps(inner)))
        gain += gainOf(inner.getSteps(), estimateLoop(inner, sizes));
      else
        return WalkResult::advance();
      return WalkResult::skip();
    });
    return gain;
  }

  StringRef describeDeviceLoop(LoopOp loop) const {
    if (costs.target.runtimeLevel != Level::device)
      return "runs its kernels in turn, each on all threads";
    return loop.getFlag()
               ? "runs on the host, which waits for its condition at each step"
               : "runs on the host, which launches its kernels in turn";
  }

  CostModel costs;
  Sizes &sizes;
};

struct PlaceLoops : impl::PlaceLoopsPassBase<PlaceLoops> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (function.isDeclaration())
      return;
    if (!function.getOps<LoopOp>().empty()) {
      Sizes sizes(function);
      if (failed(checkLoops(function, sizes)))
        return signalPassFailure();
      LoopPlacer(function, sizes).visit(function.front());
    }
    // A temporary that states no level is the device's.
    function.walk([](memref::AllocOp temporary) {
      if (Level level = getLevelAround(temporary); level != Level::device)
        setLevel(temporary, level);
    });
  }
};

} // namespace
} // namespace pw
