#include "passes/Chains/Staging.h"

#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "passes/GPU/ThreadBlock.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw::chains {

Staging::Staging(ArrayRef<Operation *> loop, TraitAnalysis &traits,
                 int64_t columns, Operation *launch, Word thread,
                 ImplicitLocOpBuilder &builder)
    : columns(columns), thread(thread), builder(builder) {
  // Conditions are not stored, so the values that they test are.
  auto canStage = [&](Value value) {
    return traits.variesAlong(value, traits.axes.column) &&
           !traits.variesAlong(value, traits.axes.row) &&
           traits.of(value).needsMemory && value.getType().isIntOrFloat() &&
           !value.getType().isInteger(1);
  };
  DenseSet<Value> needed;
  for (Operation *op : llvm::reverse(loop)) {
    Value result = op->getNumResults() ? op->getResult(0) : nullptr;
    if (!isa<TileReduceOp, TileProductOp, StoreOp>(op) &&
        llvm::none_of(op->getResults(),
                      [&](Value own) { return needed.contains(own); }))
      continue;
    if (op->getNumResults() == 1 && canStage(result) &&
        arrays.size() < maxStagedValues)
      arrays[result] =
          gpu::addSharedArray(launch, result.getType(), 2 * columns);
    else
      needed.insert_range(op->getOperands());
  }
  auto staged = llvm::to_vector(arrays.keys());
  for (Operation *op :
       findCone(cast<ChainOp>(loop.front()->getParentOp()), staged))
    if (isa<LoadOp>(op))
      loads.push_back(op->getResult(0));
}

Fragments Staging::load(const Fragments &block, Word first) {
  Fragments own = block;
  own.across.first = first + thread % columns;
  own.across.safeOffsets = 0;
  for (Value value : loads)
    own.get(value);
  return own;
}

void Staging::write(Fragments &loaded, Word stage) {
  if (arrays.empty())
    return;
  runIf(builder, thread < columns, [&] {
    for (auto [value, array] : arrays)
      memref::StoreOp::create(builder, loaded.get(value), array,
                              (stage * columns + thread).toIndex());
  });
}

void Staging::serve(Fragments &fragments, Word stage) {
  Word first = stage * columns + thread % 4 * 2;
  fragments.readStaged = [this, first](Value value, int64_t offset) -> Value {
    if (!arrays.contains(value))
      return nullptr;
    return vector::LoadOp::create(
        builder, VectorType::get(2, value.getType()), arrays[value],
        (first + offset).toIndex(), false,
        llvm::MaybeAlign(2 * getByteWidth(value.getType())));
  };
}

} // namespace pw::chains
