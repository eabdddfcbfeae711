#include "dialects/kernel/Analysis.h"

#include "dialects/kernel/Scatters.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"
#include "mlir/Dialect/Tensor/IR/Tensor.h"
#include "llvm/Support/MathExtras.h"

using namespace mlir;

namespace pw::kernel {

Axes toAxes(ArrayRef<int64_t> list) {
  Axes axes = 0;
  for (int64_t axis : list)
    axes |= axisBit(axis);
  return axes;
}

SmallVector<int64_t> toList(Axes axes) {
  SmallVector<int64_t> list;
  for (; axes; axes &= axes - 1)
    list.push_back(llvm::countr_zero(axes));
  return list;
}

Axes getAxes(const Linear &position) {
  Axes axes = 0;
  for (unsigned axis = 0; axis < position.strides.size(); ++axis)
    if (position.variesAlong(axis))
      axes |= axisBit(axis);
  return axes;
}

Shape pick(ArrayRef<Size> sizes, Axes axes) {
  Shape picked;
  for (int64_t axis : toList(axes))
    picked.push_back(sizes[axis]);
  return picked;
}

std::optional<int64_t> getVolume(ArrayRef<Size> sizes) {
  uint64_t volume = 1;
  for (Size size : sizes) {
    std::optional<int64_t> known = getConstantIntValue(size);
    if (!known)
      return std::nullopt;
    volume = llvm::SaturatingMultiply<uint64_t>(volume, *known);
  }
  return std::min<uint64_t>(volume, std::numeric_limits<int64_t>::max());
}

Variation::Variation(FusedOp kernel) {
  Axes all = firstAxes(kernel.getRank());
  kernel.getBody()->walk([&](Operation *op) { axes[op] = analyze(op, all); });
}

Axes Variation::analyze(Operation *op, Axes all) const {
  if (auto reduce = dyn_cast<ReduceOp>(op))
    return toAxes(reduce.getPer());
  if (isa<RunningOp>(op))
    return all;
  if (auto sweep = dyn_cast<SweepOp>(op))
    return all & ~toAxes(sweep.getAxes());
  Axes result = 0;
  if (auto access = dyn_cast<AccessOpInterface>(op))
    result = getAxes(access.getPosition());
  if (auto accumulate = dyn_cast<AccumulateOp>(op))
    result |= toAxes(accumulate.getOver());
  if (auto scatter = dyn_cast<ScatterOp>(op))
    result |= toAxes(scatter.getOver());
  for (Value operand : op->getOperands())
    result |= of(operand);
  return result;
}

bool isEmpty(StoreOp store) {
  Shape shape = store->getParentOfType<FusedOp>().getSizes();
  return llvm::any_of(pick(shape, getAxes(store.getPosition())), isZeroInteger);
}

int64_t getCost(Operation *op) {
  if (isa<arith::ConstantOp, arith::BitcastOp, arith::IndexCastOp,
          linalg::YieldOp, linalg::IndexOp, YieldOp, SweepOp>(op))
    return 0;
  // A lookup of a whole row costs what a load does, and one for each lane far
  // more. Fusion asks before it is known which, and then must not shy from it.
  if (isa<GuardOp, tensor::ExtractOp>(op))
    return 3;
  if (isa<GatherOp, ScatterOp, RunningOp>(op))
    return 16;
  if (isa<arith::DivFOp, math::SqrtOp>(op))
    return 6;
  if (isa<arith::DivSIOp, arith::RemSIOp>(op))
    return 100;
  auto call = dyn_cast<MathOp>(op);
  return call ? call.getCost() : 1;
}

int64_t getCostPerPoint(FusedOp kernel) {
  Variation variation(kernel);
  int64_t cost = 1;
  kernel.getBody()->walk([&](Operation *op) {
    if (!kernel.getRank() || hasAxis(variation.of(op), kernel.getRank() - 1))
      cost += getCost(op);
  });
  return cost;
}

Axes getOrderedAxes(FusedOp kernel) {
  Axes axes = 0;
  for (ScatterOp scatter : kernel.getOps<ScatterOp>())
    if (scatter.getCombiner() == Combiner::set &&
        !scatter->hasAttr(exclusiveAttrName))
      axes |= toAxes(scatter.getOver());
  return axes;
}

bool isUnscheduled(FusedOp kernel) {
  return !kernel->hasAttr(scheduleAttrName) &&
         llvm::none_of(*kernel.getBody(), llvm::IsaPred<AccumulateOp, SweepOp>);
}

void selectAxes(FusedOp kernel, ArrayRef<int64_t> axes, ArrayRef<Size> sizes) {
  auto renumber = [&](ArrayRef<int64_t> old) {
    SmallVector<int64_t> list;
    for (auto [position, axis] : llvm::enumerate(axes))
      if (llvm::is_contained(old, axis))
        list.push_back(static_cast<int64_t>(position));
    return list;
  };
  for (auto access : kernel.getOps<AccessOpInterface>()) {
    Linear position = access.getPosition();
    position.strides = llvm::map_to_vector(
        axes, [&](int64_t a) { return position.strides[a]; });
    access.setPosition(position);
  }
  for (ReduceOp reduce : kernel.getOps<ReduceOp>()) {
    reduce.setOver(renumber(reduce.getOver()));
    reduce.setPer(renumber(reduce.getPer()));
  }
  for (ScatterOp scatter : kernel.getOps<ScatterOp>())
    scatter.setOver(renumber(scatter.getOver()));
  for (AccumulateOp accumulate : kernel.getOps<AccumulateOp>())
    accumulate.setOver(renumber(accumulate.getOver()));
  for (RunningOp running : kernel.getOps<RunningOp>())
    running.setAxis(renumber(static_cast<int64_t>(running.getAxis())).front());
  kernel.setSizes(sizes);
}

void eraseIdleWork(FusedOp kernel) {
  for (StoreOp store : llvm::make_early_inc_range(kernel.getOps<StoreOp>()))
    if (isEmpty(store))
      store.erase();
  eraseDeadOps(*kernel.getBody());
}

void eraseDeadOps(Block &block) {
  for (Operation &op : llvm::make_early_inc_range(llvm::reverse(block))) {
    if (isOpTriviallyDead(&op))
      op.erase();
    else if (auto loop = dyn_cast<LoopOp>(op))
      eraseDeadOps(*loop.getBody());
  }
}

} // namespace pw::kernel
