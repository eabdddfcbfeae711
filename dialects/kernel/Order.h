// The order that a kernel's dataflow imposes on every schedule.

#ifndef PW_DIALECTS_KERNEL_ORDER_H
#define PW_DIALECTS_KERNEL_ORDER_H

#include "dialects/kernel/Analysis.h"

namespace pw::kernel {

/// The element at an access's first point: a buffer and an offset.
using Origin = std::pair<mlir::Value, SizeKey>;
Origin getOrigin(AccessOpInterface access);

class Order {
public:
  explicit Order(FusedOp kernel);

  /// The axes that must be finished before `op`'s result is used, or along
  /// which its effect must not be repeated. The verifier holds that a kernel
  /// has at most one such set.
  Axes getRowFor(mlir::Operation *op) const;
  /// That set: the row that every schedule must have, or 0 if it may choose.
  Axes getRow() const;
  /// Whether a reduction's result is needed before the kernel ends, so that no
  /// later kernel can finish it.
  bool isConsumed(ReduceOp reduce) const;

  /// How many reductions must finish, one after the other, before `op`.
  unsigned getStage(mlir::Operation *op) const { return stages.lookup(op); }

  /// Whether `op` must wait for all other work at its point, including loads
  /// that a schedule repeats. These are the stores of results in place. Fusion
  /// allows one only where no other point reads its element, so this is all
  /// that a schedule needs to know of them.
  bool mustRunLast(mlir::Operation *op) const { return last.contains(op); }

private:
  FusedOp kernel;
  Axes all;
  llvm::DenseMap<mlir::Operation *, unsigned> stages;
  llvm::DenseSet<mlir::Operation *> last;
};

} // namespace pw::kernel

#endif // PW_DIALECTS_KERNEL_ORDER_H
