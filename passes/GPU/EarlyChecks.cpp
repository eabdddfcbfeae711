#include "passes/GPU/EarlyChecks.h"

#include "mlir/IR/IRMapping.h"
#include "passes/Lowering/Notes.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw::gpu {
namespace {

/// A million indices take 3 µs to read, and a device that waits for the host
/// loses about 20.
constexpr int64_t maxIndices = 1 << 20;
constexpr size_t maxGuards = 4, maxOps = 8;

bool isOnlyRead(Value buffer) {
  return isa<BlockArgument>(buffer) &&
         llvm::all_of(buffer.getUsers(),
                      llvm::IsaPred<LoadOp, GatherOp, FiberOp>);
}

/// The ops of a guard's kernel that it needs, and the axes that they vary on.
struct Cone {
  explicit Cone(GuardOp guard) { add(guard); }

  void add(Operation *op) {
    if (ops.contains(op) || ++visited > maxOps)
      return;
    for (Value operand : op->getOperands())
      if (Operation *source = operand.getDefiningOp();
          source && source->getBlock() == op->getBlock())
        add(source);
    if (auto load = dyn_cast<LoadOp>(op))
      for (auto [axis, stride] : llvm::enumerate(load.getPosition().strides))
        axes |= isZeroInteger(stride) ? 0 : axisBit(axis);
    ops.insert(op);
  }

  bool canRunFirst(Sizes &sizes) const {
    auto isReady = [&](Value value) {
      return ops.contains(value.getDefiningOp()) ||
             (isa<MemRefType>(value.getType()) ? isOnlyRead(value)
                                               : sizes.isInPrologue(value));
    };
    return visited <= maxOps && llvm::all_of(ops, [&](Operation *op) {
             return (op == ops.back() || isa<LoadOp>(op) ||
                     isa<arith::ArithDialect>(op->getDialect())) &&
                    llvm::all_of(op->getOperands(), isReady);
           });
  }

  /// Each follows its operands, so the guard is the last.
  SetVector<Operation *> ops;
  size_t visited = 0;
  Axes axes = 0;
};

} // namespace

bool areWorthCheckingEarly(ArrayRef<GuardOp> guards, Sizes &sizes) {
  int64_t indices = 0;
  return guards.size() <= maxGuards && llvm::all_of(guards, [&](GuardOp guard) {
           auto fused = cast<FusedOp>(guard->getParentOp());
           Cone cone(guard);
           // A kernel that does not run checks nothing.
           if (!isa<func::FuncOp>(fused->getParentOp()) ||
               getVolume(fused.getSizes()).value_or(0) <= 0 ||
               !cone.canRunFirst(sizes))
             return false;
           indices += getVolume(pick(fused.getSizes(), cone.axes)).value_or(0);
           return indices <= maxIndices;
         });
}

GuardOp copyToOwnKernel(GuardOp guard, OpBuilder &builder) {
  Cone cone(guard);
  auto own = FusedOp::create(
      builder, guard.getLoc(),
      pick(cast<FusedOp>(guard->getParentOp()).getSizes(), cone.axes));
  addNote(own, "separate because it checks indices before the other work");
  auto inside = OpBuilder::atBlockEnd(own.getBody());
  IRMapping copies;
  for (Operation *op : cone.ops) {
    if (auto load = dyn_cast<LoadOp>(inside.clone(*op, copies))) {
      Linear position = load.getPosition();
      load.setPosition({position.offset, pick(position.strides, cone.axes)});
    }
  }
  return cast<GuardOp>(copies.lookup(guard.getOperation()));
}

} // namespace pw::gpu
