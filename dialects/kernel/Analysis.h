// What a schedule needs to know of a kernel.

#ifndef PW_DIALECTS_KERNEL_ANALYSIS_H
#define PW_DIALECTS_KERNEL_ANALYSIS_H

#include "dialects/kernel/Ops.h"

namespace pw::kernel {

/// A set of a kernel's axes, one bit for each.
using Axes = uint32_t;

inline Axes axisBit(int64_t axis) { return Axes(1) << axis; }
inline Axes firstAxes(unsigned count) { return axisBit(count) - 1; }
inline bool hasAxis(Axes axes, int64_t axis) { return axes & axisBit(axis); }
Axes toAxes(llvm::ArrayRef<int64_t> list);
llvm::SmallVector<int64_t> toList(Axes axes);
/// Checks that the list `name` of `op` has axes of the kernel, in rising order.
mlir::LogicalResult verifyAxes(mlir::Operation *op, FusedOp kernel,
                               llvm::StringRef name,
                               llvm::ArrayRef<int64_t> list);
Axes getAxes(const Linear &position);
Shape pick(llvm::ArrayRef<Size> sizes, Axes axes);

/// The number of points, or nothing if a size is unknown.
std::optional<int64_t> getVolume(llvm::ArrayRef<Size> sizes);

/// The axes along which each op of a kernel must run.
class Variation {
public:
  explicit Variation(FusedOp kernel);
  Axes of(mlir::Operation *op) const { return axes.lookup(op); }
  Axes of(mlir::Value value) const { return of(value.getDefiningOp()); }

private:
  Axes analyze(mlir::Operation *op, Axes all) const;
  llvm::DenseMap<mlir::Operation *, Axes> axes;
};

/// Whether the store has no element to write. A size of 0 makes strides of 0,
/// which would pass for a broadcast.
bool isEmpty(StoreOp store);

/// A rough count of the instructions that a scalar op needs.
int64_t getCost(mlir::Operation *op);
/// The cost of one point: of the ops that run along the last axis.
int64_t getCostPerPoint(FusedOp kernel);

/// The axes whose points must run in row-major order, on one thread, since the
/// last of their writes wins.
Axes getOrderedAxes(FusedOp kernel);

/// Whether nothing is decided yet of how the kernel runs, so that its axes may
/// still change.
bool isUnscheduled(FusedOp kernel);
/// Makes `axes` the kernel's axes, in that order and with the given sizes.
void selectAxes(FusedOp kernel, llvm::ArrayRef<int64_t> axes,
                llvm::ArrayRef<Size> sizes);

/// Erases empty stores, and what then has no use.
void eraseIdleWork(FusedOp kernel);
/// Visits the ops of a block and of the loops in it, in order. A loop comes
/// after its body.
void forEachStep(mlir::Block &block,
                 llvm::function_ref<void(mlir::Operation *)> visit);

/// Those of a function that are of one kind.
template <typename Op = mlir::Operation *>
llvm::SmallVector<Op> listOps(mlir::func::FuncOp function) {
  llvm::SmallVector<Op> found;
  for (mlir::Block &block : function.getBody())
    forEachStep(block, [&](mlir::Operation *op) {
      if constexpr (std::is_pointer_v<Op>)
        found.push_back(op);
      else if (auto wanted = llvm::dyn_cast<Op>(op))
        found.push_back(wanted);
    });
  return found;
}

/// Drops the carries and results of loops on tensors that nothing needs.
void pruneLoops(mlir::Block &block);

/// Erases the ops of a block, and of the loops in it, that nothing needs.
void eraseDeadOps(mlir::Block &block);

} // namespace pw::kernel

#endif // PW_DIALECTS_KERNEL_ANALYSIS_H
