// Applies unroll-and-jam to the rows of a chunk: the kernel's body is copied so
// that it handles several rows at once. The schedule's `jam` says how many.

#include "passes/CPU/Passes.h"
#include "passes/CPU/Scheduler.h"
#include "passes/Lowering/Replicate.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw {

#define GEN_PASS_DEF_JAMROWSPASS
#include "passes/CPU/Passes.h.inc"

namespace {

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
  replicate(fused, axis, count, sizes);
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
  void runOnOperation() override {
    CostModel costs(getOperation());
    for (ParallelOp parallel : listOps<ParallelOp>(getOperation())) {
      // The kernels before the last only clear partial sums.
      Block *body = parallel.getBody();
      auto fused = body->empty() ? nullptr : dyn_cast<FusedOp>(body->back());
      if (!fused || !fused.getOps<SweepOp>().empty())
        continue;
      cpu::Scheduler scheduler(fused, costs);
      scheduler.decideRow(false);
      auto [axis, count] = scheduler.decideJam();
      scheduler.schedule.jam = Jam();
      scheduler.record();
      if (count > 1)
        jam(fused, axis, count);
    }
  }
};

} // namespace
} // namespace pw
