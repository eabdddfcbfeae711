#include "passes/Chains/Staging.h"

#include "passes/GPU/ThreadBlock.h"
#include "passes/GPU/ThreadCode.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw::chains {

Staging::Staging(ArrayRef<Operation *> loop, TraitAnalysis &traits,
                 int64_t columns, Operation *launch, Word thread,
                 ImplicitLocOpBuilder &builder)
    : chain(cast<ChainOp>(loop.front()->getParentOp())), traits(traits),
      columns(columns), thread(thread), builder(builder) {
  DenseSet<Value> needed;
  for (Operation *op : llvm::reverse(loop)) {
    if (!isTotal(op) && !storesTile(op) &&
        llvm::none_of(op->getResults(),
                      [&](Value own) { return needed.contains(own); }))
      continue;
    if (op->getNumResults() == 1 && !isTotal(op) &&
        isWorthStaging(op->getResult(0)) && arrays.size() < maxStagedValues)
      arrays[op->getResult(0)] =
          gpu::addSharedArray(launch, op->getResult(0).getType(),
                              2 * countElements(op->getResult(0)));
    else
      needed.insert_range(op->getOperands().take_front(
          isa<TileMaskOp>(op) ? 1 : op->getNumOperands()));
  }
}

/// Conditions are not stored, so the values that they test are.
bool Staging::isWorthStaging(Value value) {
  Type type = value.getType();
  if (!type.isIntOrFloat() || type.isInteger(1) ||
      !traits.variesAlong(value, traits.axes.column) ||
      2 * countElements(value) * getByteWidth(type) > maxStagedBytes)
    return false;
  if (!traits.fillsTile(value))
    return traits.of(value).needsMemory;
  if (traits.of(value).leavesDiagonal)
    return false;
  // An interior tile has its masks for nothing.
  constexpr int64_t minCost = 8;
  int64_t cost = 0;
  for (Operation *op : findCone(chain, value))
    cost += traits.fillsTile(op->getResult(0)) &&
                    !op->getResult(0).getType().isInteger(1)
                ? getCost(op)
                : 0;
  return cost >= minCost;
}

Staging::Loaded Staging::load(const Fragments &block, Word top, Word left) {
  Loaded loaded{block.moveTo(top, left + thread % columns),
                block.moveTo(top + (keptRows - 1), left + thread)};
  for (Value value : arrays.keys())
    for (Operation *op : findCone(chain, value))
      if (isa<LoadOp, GatherOp>(op))
        (traits.fillsTile(value) ? loaded.diagonal : loaded.column)
            .get(op->getResult(0));
  return loaded;
}

void Staging::write(Loaded loaded, Word stage) {
  auto writeAll = [&](bool takesDiagonals, Fragments &fragments) {
    for (auto [value, array] : arrays)
      if (traits.fillsTile(value) == takesDiagonals)
        memref::StoreOp::create(
            builder, fragments.get(value), array,
            (stage * countElements(value) + thread).toIndex());
  };
  writeAll(true, loaded.diagonal);
  gpu::writeIf(builder, thread < columns,
               [&] { writeAll(false, loaded.column); });
}

void Staging::serve(Fragments &fragments, Word stage) {
  Word column = thread % 4 * 2, ofColumns = stage * columns + column;
  Word ofDiagonals =
      stage * chainThreads + column - getFirstRow(thread) + (keptRows - 1);
  fragments.provide = [this, ofColumns, ofDiagonals](Fragments &tile,
                                                     Value value, Spot spot) {
    Value array = arrays.lookup(value);
    if (!array)
      return;
    if (traits.fillsTile(value))
      return tile.define(
          value, spot,
          memref::LoadOp::create(
              builder, array,
              (ofDiagonals + (spot.getOffsetAcross() - spot.getRowOffset()))
                  .toIndex()));
    spot.across &= ~1;
    for (Value element : gpu::unpack(
             builder, gpu::loadPacked(
                          builder, array,
                          (ofColumns + spot.getOffsetAcross()).toIndex(), 2)))
      tile.define(value, {0, spot.across++}, element);
  };
}

} // namespace pw::chains
