// Runs several rows of a kernel side by side, in two cases. Short rows with
// reductions are chains of latency, which other rows can fill. And a transposed
// operand can be read a block at a time and shuffled, instead of gathered.

#include "passes/CPU/Passes.h"
#include "passes/CPU/Replicate.h"
#include "passes/CPU/TileSizes.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw {

#define GEN_PASS_DEF_JAMROWSPASS
#include "passes/CPU/Passes.h.inc"

namespace {

constexpr int64_t maxJammedCost = 1000;

bool isTransposed(LoadOp load, int64_t axis) {
  Shape strides = load.getPosition().strides;
  return isOneInteger(strides[axis]) &&
         getConstantIntValue(strides.back()).value_or(64) > 32;
}

/// The axis to take rows from, and how many.
std::pair<int64_t, int64_t> chooseRows(FusedOp fused, int64_t lanes) {
  int64_t last = static_cast<int64_t>(fused.getRank()) - 1,
          cost = getCostPerPoint(fused);
  Axes row = 0;
  for (ReduceOp reduce : fused.getOps<ReduceOp>())
    row = toAxes(reduce.getOver());
  for (int64_t axis = 0; axis < last && lanes * cost <= maxJammedCost; ++axis)
    if (!hasAxis(row, axis) &&
        llvm::any_of(fused.getOps<LoadOp>(),
                     [&](LoadOp load) { return isTransposed(load, axis); }))
      return {axis, lanes};
  if (cpu::hasShortRows(fused) && cpu::shortRowsAtOnce * cost <= maxJammedCost)
    return {last - 1, cpu::shortRowsAtOnce};
  return {0, 1};
}

void jam(FusedOp fused, int64_t axis, int64_t count) {
  OpBuilder builder(fused);
  Sizes sizes(builder, fused.getLoc());
  Shape shape = fused.getSizes();
  Size rows = shape[axis], factor = sizes.constant(count);
  Size groups = sizes.divide(rows, factor), rest = sizes.modulo(rows, factor);
  if (!isZeroInteger(rest)) {
    Size done = sizes.multiply(groups, factor);
    FusedOp remainder = fused.clone();
    for (auto access : remainder.getOps<AccessOpInterface>()) {
      Linear position = access.getPosition();
      position.offset = sizes.add(sizes.multiply(done, position.strides[axis]),
                                  position.offset);
      access.setPosition(position);
    }
    shape[axis] = rest;
    remainder.setSizes(shape);
    builder.insert(remainder);
    builder.setInsertionPoint(remainder);
  }
  cpu::replicate(fused, axis, count, sizes);
  for (auto access : fused.getOps<AccessOpInterface>()) {
    Linear position = access.getPosition();
    position.strides[axis] = sizes.multiply(position.strides[axis], factor);
    access.setPosition(position);
  }
  shape[axis] = groups;
  fused.setSizes(shape);
  addNote(fused->getParentOp(), "runs " + Twine(count) + " rows side by side");
}

struct JamRows : impl::JamRowsPassBase<JamRows> {
  using Base::Base;

  void runOnOperation() override {
    for (ParallelOp parallel : getOperation().getOps<ParallelOp>()) {
      auto fused = dyn_cast<FusedOp>(parallel.getBody()->back());
      if (!fused)
        continue;
      auto [axis, count] =
          chooseRows(fused, cpu::getLaneCount(fused, vectorBits));
      if (count > 1 &&
          getConstantIntValue(fused.getSizes()[axis]).value_or(count) >= count)
        jam(fused, axis, count);
    }
  }
};

} // namespace
} // namespace pw
