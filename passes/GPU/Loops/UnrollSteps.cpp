// A short step mostly waits for its loads and for its last result. So a thread
// takes a few steps at a time, and starts with the loads of all of them.

#include "passes/GPU/Loops/Offsets.h"
#include "passes/GPU/Passes.h"
#include "passes/GPU/ThreadBlock.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw {

#define GEN_PASS_DEF_GPUUNROLLSTEPSPASS
#include "passes/GPU/Passes.h.inc"

namespace gpu {
namespace {

/// The most steps at a time, their instructions, and the registers that their
/// loads take.
constexpr int64_t maxSteps = 16, maxCost = 640, maxLoadedBytes = 192;

/// The loop that stands for a kernel, and runs once.
bool isKernel(Operation *op) {
  auto once = dyn_cast<scf::ForOp>(op);
  return once && once.getStaticTripCount() == 1;
}

/// The loads in the loop's kernels of what the loop does not change.
SmallVector<Operation *> findEarlyLoads(LoopOp loop) {
  SmallVector<Operation *> loads;
  loop.walk([&](Operation *op) {
    if (!isa<memref::LoadOp, vector::LoadOp>(op) ||
        !isKernel(op->getParentOp()) ||
        op->getParentOp()->getParentOp() != loop)
      return;
    Value buffer = op->getOperand(0);
    if (!buffer.getDefiningOp<memref::AllocaOp>() &&
        isDefinedOutside(buffer, loop) && !isWrittenIn(loop, buffer))
      loads.push_back(op);
  });
  return loads;
}

int64_t chooseFactor(LoopOp loop) {
  int64_t cost = 1, bytes = 1;
  WalkResult walk = loop.getBody()->walk([&](Operation *op) -> WalkResult {
    if (op->getNumResults() && op->getResult(0).getType().isIntOrFloat() &&
        !isa<memref::LoadOp, vector::ExtractOp>(op))
      cost += getCost(op);
    return failure(
        isa<LoopOp, FusedOp, mlir::gpu::BarrierOp, memref::AllocOp>(op) ||
        (isa<scf::ForOp>(op) && !isKernel(op)));
  });
  if (walk.wasInterrupted() || loop.getFlag())
    return 1;
  for (Operation *load : findEarlyLoads(loop)) {
    Type type = load->getResult(0).getType();
    auto lanes = dyn_cast<VectorType>(type);
    bytes += getByteWidth(type) * (lanes ? lanes.getNumElements() : 1);
  }
  return static_cast<int64_t>(llvm::bit_floor<uint64_t>(std::max<int64_t>(
      std::min({maxSteps, maxCost / cost, maxLoadedBytes / bytes,
                getConstantIntValue(loop.getSteps()).value_or(maxSteps)}),
      1)));
}

/// Moves `op` before `place`, if its operands in the loop can come along.
bool moveUp(Operation *op, Operation *place, LoopOp loop) {
  for (Value operand : op->getOperands()) {
    Operation *source = operand.getDefiningOp();
    if (isDefinedOutside(operand, loop) || operand == loop.getStep() ||
        (source && source->getBlock() == place->getBlock() &&
         source->isBeforeInBlock(place)))
      continue;
    if (!source || !isPure(source) || source->getNumRegions() ||
        !moveUp(source, place, loop))
      return false;
  }
  op->moveBefore(place);
  return true;
}

void copyStep(LoopOp from, Value step, OpBuilder &builder) {
  IRMapping mapping;
  mapping.map(from.getStep(), step);
  for (Operation &op : from.getBody()->without_terminator())
    builder.clone(op, mapping);
}

void unroll(LoopOp loop, int64_t factor) {
  ImplicitLocOpBuilder builder(loop.getLoc(), loop);
  Sizes outside(builder, loop.getLoc());
  Size steps = normalize(Size(loop.getSteps())).front(),
       each = outside.constant(factor), rounds = outside.divide(steps, each);
  Value rest = outside.value(outside.modulo(steps, each)),
        done = outside.value(outside.multiply(rounds, each));
  auto wide = LoopOp::create(builder, TypeRange(), outside.value(rounds),
                             ValueRange(), ArrayRef<int64_t>());
  wide->setDiscardableAttrs(loop->getDiscardableAttrDictionary());
  addNote(wide, "runs " + Twine(factor) + " steps at a time");
  builder.setInsertionPointToEnd(wide.getBody());
  Sizes inside(builder, loop.getLoc());
  for (int64_t step : llvm::seq(factor)) {
    copyStep(loop,
             inside.value(inside.add(inside.multiply(wide.getStep(), each),
                                     inside.constant(step))),
             builder);
    // The reports list each kernel once.
    loop.walk([](Operation *op) { op->removeAttr(notesAttrName); });
  }
  NextOp::create(builder, ValueRange());
  for (Operation *load : findEarlyLoads(wide))
    moveUp(load,
           &*llvm::find_if(*wide.getBody(),
                           [](Operation &op) { return isKernel(&op); }),
           wide);

  loop.getTaken().replaceAllUsesWith(loop.getSteps());
  if (isZeroInteger(rest))
    return loop.erase();
  loop.getStepsMutable().assign(rest);
  builder.setInsertionPointToStart(loop.getBody());
  auto step = arith::AddIOp::create(builder, loop.getStep(), done);
  loop.getStep().replaceAllUsesExcept(step, step);
}

} // namespace
} // namespace gpu

namespace {

struct GpuUnrollSteps : impl::GpuUnrollStepsPassBase<GpuUnrollSteps> {
  void runOnOperation() override {
    SmallVector<LoopOp> loops;
    for (ParallelOp launch : gpu::getBlockLoops(getOperation()))
      launch.walk([&](LoopOp loop) { loops.push_back(loop); });
    for (LoopOp loop : loops)
      if (int64_t factor = gpu::chooseFactor(loop); factor > 1)
        gpu::unroll(loop, factor);
  }
};

} // namespace
} // namespace pw
