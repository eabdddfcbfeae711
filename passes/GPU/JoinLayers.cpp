// Chooses the networks that gain from one launch, and their layouts. Layers.h
// explains the words.

#include "passes/GPU/Kernels.h"
#include "passes/GPU/Layout.h"
#include "passes/GPU/Passes.h"
#include "passes/GPU/WarpRows.h"

#include "dialects/kernel/Levels.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "passes/Target/CostModel.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw {

#define GEN_PASS_DEF_GPUJOINLAYERSPASS
#include "passes/GPU/Passes.h.inc"

namespace gpu {
namespace {

/// One block fills a multiprocessor, with all the registers that a thread can
/// have. Rows may take this many of them.
constexpr int64_t blockWarps = 8, maxRowWords = 176;
/// The points of a warp share each weight that it reads. With one, shared
/// memory would bound its products at a fifth of the arithmetic's rate.
constexpr int64_t minWarpPoints = 2, maxWarpPoints = 8;
/// The accumulators of one product.
constexpr int64_t maxProductWords = 32;
/// Copies of all ops for all of a thread's points and features.
constexpr int64_t maxCopiedCost = 24'000;

std::optional<NetworkLayout> chooseLayout(const Network &network,
                                          const Target &target) {
  NetworkLayout layout{blockWarps, maxWarpPoints};
  auto getWidth = [](int64_t features) {
    return warpSize * countOwnFeatures(features);
  };
  int64_t products = std::ssize(network.gradients), productWords = 0, cost = 0;
  for (Layer layer : network.layers) {
    int64_t copies = countOwnFeatures(layer.features.size);
    for (const LocalAxis &local : layer.shorts)
      copies *= local.size;
    cost += copies * getCostPerPoint(layer.fused);
    for (DotOp dot : layer.fused.getOps<DotOp>()) {
      Weights weights(dot);
      if (!llvm::is_contained(layout.weights, weights))
        layout.weights.push_back(weights);
      layout.stagedFloats = std::max(
          layout.stagedFloats, layer.points.scale * getWidth(weights.terms));
      productWords = std::max(productWords, copies);
      ++products;
    }
  }
  for (const Gradient &gradient : network.gradients) {
    ArrayRef<int64_t> shape =
        gradient.dot->getParentOfType<FusedOp>().getStaticSizes();
    layout.stagedFloats =
        std::max(layout.stagedFloats,
                 gradient.terms * (getWidth(shape[0]) + getWidth(shape[1])));
  }
  // A single product has nothing to keep on the chip.
  if (products < 2)
    return std::nullopt;
  int64_t weightFloats = 0;
  for (const Weights &weights : layout.weights)
    weightFloats += weights.countPadded();
  int64_t points = getConstantIntValue(network.points).value_or(INT64_MAX);
  for (; layout.points >= minWarpPoints; layout.points /= 2) {
    int64_t tile = layout.warps * layout.points;
    if (layout.points * network.liveWords <= maxRowWords &&
        layout.points * productWords <= maxProductWords &&
        layout.points * cost <= maxCopiedCost &&
        4 * (weightFloats + tile * layout.stagedFloats) <= target.blockBytes &&
        (points / tile >= target.processors / 2 ||
         layout.points == minWarpPoints))
      return layout;
  }
  return std::nullopt;
}

void joinLayers(Block &block, const Target &target, Sizes &sizes) {
  for (auto next = block.begin(); next != block.end(); ++next) {
    std::optional<Network> network = findNetwork(next, block.end(), sizes);
    std::optional<NetworkLayout> layout =
        network ? chooseLayout(*network, target) : std::nullopt;
    if (layout) {
      // All other kernels of the stretch can run before the launch.
      writeNetwork(*network, *layout, OpBuilder(&block, next), sizes);
      for (FusedOp follower : network->followers) {
        follower->moveBefore(&block, next);
        eraseDeadOps(*follower.getBody());
      }
      for (Layer &layer : network->layers)
        layer.fused.erase();
    }
    if (next == block.end())
      return;
    if (auto loop = dyn_cast<LoopOp>(*next);
        loop && !loop.getBody()->empty() &&
        getLevelAround(&loop.getBody()->front()) == Level::device)
      joinLayers(*loop.getBody(), target, sizes);
  }
}

} // namespace
} // namespace gpu

namespace {

struct GpuJoinLayers : impl::GpuJoinLayersPassBase<GpuJoinLayers> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    Target target = Target::of(function);
    if (function.isDeclaration() || target.loopLevel != Level::thread)
      return markAllAnalysesPreserved();
    Sizes sizes(function);
    if (failed(gpu::getWholeKernels(function, sizes)))
      return signalPassFailure();
    gpu::joinLayers(function.front(), target, sizes);
  }
};

} // namespace
} // namespace pw
