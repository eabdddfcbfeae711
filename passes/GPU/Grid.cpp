#include "passes/GPU/Grid.h"

#include "dialects/kernel/GpuOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "passes/GPU/Kernels.h"
#include "passes/GPU/ThreadBlock.h"
#include "passes/Lowering/Notes.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw::gpu {
namespace {

/// CUDA's indices. The threads of a warp have neighbouring `x`.
struct Indices {
  Size block, x, y;
};

Indices launchBlocks(FusedOp fused, Indices counts, Sizes &host,
                     ImplicitLocOpBuilder &builder) {
  Value one = host.value(host.constant(1));
  auto launch = mlir::gpu::LaunchOp::create(builder, host.value(counts.block),
                                            one, one, host.value(counts.x),
                                            host.value(counts.y), one);
  Attribute bound = fused->getAttr(maxThreadsAttrName);
  if (auto known = getVolume({counts.x, counts.y}); known || !bound)
    bound = builder.getI64IntegerAttr(known.value_or(maxBlockThreads));
  launch->setAttr(maxThreadsAttrName, bound);
  if (int64_t resident = getSchedule(fused).resident)
    launch->setAttr(minBlocksAttrName, builder.getI64IntegerAttr(resident));
  if (hasNarrowIndices(fused))
    launch->setAttr(narrowAttrName, builder.getUnitAttr());
  builder.setInsertionPointToEnd(&launch.getBody().front());
  builder.setInsertionPoint(mlir::gpu::TerminatorOp::create(builder));
  return {launch.getBlockIds().x, launch.getThreadIds().x,
          launch.getThreadIds().y};
}

Indices loopOverBlocks(Indices counts, Level level, Sizes &host,
                       ImplicitLocOpBuilder &builder) {
  auto loop = scf::ForOp::create(builder, host.value(host.constant(0)),
                                 host.value(counts.block),
                                 host.value(host.constant(1)));
  builder.setInsertionPointToStart(loop.getBody());
  Sizes at(builder, builder.getLoc());
  Size thread = level == Level::block
                    ? getThreadNumber(findLaunch(loop), builder)
                    : at.constant(0);
  return {loop.getInductionVar(), at.modulo(thread, counts.x),
          at.divide(thread, counts.x)};
}

} // namespace

Grid::Grid(FusedOp fused, Sizes &host)
    : Layout(fused), shape(fused.getSizes()), one(host.constant(1)),
      innerVectors(countVectors(shape, host)),
      outerPoints(host.product(pick(shape, outer.axes))) {}

ThreadPlace Grid::enter(FusedOp fused, Sizes &host,
                        ImplicitLocOpBuilder &builder) const {
  Indices counts{host.product({batch.blocks, outer.blocks, inner.blocks}),
                 inner.threads, outer.threads};
  if (isStrided())
    std::swap(counts.x, counts.y);
  Indices own = level == Level::device
                    ? launchBlocks(fused, counts, host, builder)
                    : loopOverBlocks(counts, level, host, builder);

  Operation *grid = builder.getBlock()->getParentOp();
  std::string threads = formatShape({counts.y, counts.x}) + " threads";
  addNote(grid,
          "runs " + (all ? "over " + formatShape(shape) : "on scalars") +
              std::array<std::string, 3>{
                  " in " + formatShape(counts.block) + " blocks of " + threads,
                  " on the loop's block, as " + threads,
                  " in the loop's thread"}[static_cast<size_t>(level)]);
  handOverNotes(fused, grid, host);
  if (level != Level::thread)
    addNote(grid, "gives a thread " + Twine(inner.vectors) + " vectors of " +
                      Twine(inner.lanes) + " lanes at a time");

  Size x = isOneInteger(counts.x) ? host.constant(0) : own.x,
       y = isOneInteger(counts.y) ? host.constant(0) : own.y;
  return {own.block, isStrided() ? y : x, isStrided() ? x : y};
}

SmallVector<Value> createAllReduce(ImplicitLocOpBuilder &builder,
                                   ArrayRef<Combiner> combiners,
                                   ValueRange values, ThreadGroup group,
                                   bool isScan) {
  SmallVector<Type> types(values.getTypes());
  if (isScan)
    llvm::append_range(types, values.getTypes());
  auto numbers = llvm::map_to_vector(combiners, [](Combiner combiner) {
    return static_cast<int32_t>(combiner);
  });
  Sizes at(builder, builder.getLoc());
  Value count = at.value(group.count), stride = at.value(group.stride);
  return AllReduceOp::create(builder, types, numbers, values, count, stride,
                             isScan)
      .getTotals();
}

} // namespace pw::gpu
