// The points of a kernel that one thread has at a time, and which of them
// exist. It has a *copy* for each of its vectors and their lanes. A condition
// that always holds is null.

#ifndef PW_PASSES_GPU_THREADPOINTS_H
#define PW_PASSES_GPU_THREADPOINTS_H

#include "passes/GPU/Grid.h"
#include "passes/GPU/ThreadCode.h"

namespace pw::gpu {

class ThreadPoints {
public:
  ThreadPoints(const Grid &grid, ThreadPlace place,
               mlir::ImplicitLocOpBuilder &builder);

  /// Sets the thread's position on `axes`, from its number among their points.
  void moveAlong(Axes axes, Size number);
  /// The same for the outer axes, where the number may lie past the end.
  void moveAlongOuter(Size number);
  /// The same, where no point exists from `end` on.
  void moveAlongOuter(Size number, Size end);
  /// For what follows the loop along the outer axes.
  void leaveOuter() { outerExists = nullptr; }
  /// Gives the thread the inner vector `first`, and its later ones. In a skewed
  /// layout, this must follow each move along the other axes.
  void moveAlongInner(Size first, bool firstExists = false);

  /// The vectors that the inner threads have at a time.
  Size getInnerSpan() const;
  /// Whether those divide the inner axes, so that no vector lies past the end.
  bool isInnerEven() const;
  /// Whether some lanes of a vector may exist, and others not.
  bool isRagged() const { return ragged; }
  /// A vector's number along the inner axes.
  Size getNumber(int64_t vector) const { return ownVectors[vector].number; }

  /// Whether the point of a copy exists, as far as `axes` go.
  mlir::Value exists(Axes axes, int64_t copy = 0);
  /// The same for a vector, whatever its lanes do.
  mlir::Value hasVector(Axes axes, int64_t vector);
  /// Whether a vector that exists has all its lanes, or that of a copy.
  mlir::Value isWhole(int64_t vector);
  mlir::Value hasLane(int64_t copy);

  mlir::Value locate(const kernel::Linear &position, int64_t copy);
  /// The strides of a contiguous tensor of the kernel's shape.
  kernel::Shape getContiguousStrides() const;

  const Grid &grid;
  mlir::ImplicitLocOpBuilder &builder;
  const ThreadPlace place;

private:
  struct OwnVector {
    Size number;
    /// Of its first lane.
    kernel::Shape point;
    mlir::Value exists;
  };

  kernel::Sizes sizes() const { return {builder, builder.getLoc()}; }
  void decode(Axes axes, Size number, kernel::Shape &into, int64_t lanes);
  mlir::Value isInside(int64_t copy);

  bool ragged;
  /// On the axes that are not inner.
  kernel::Shape point;
  mlir::Value outerExists;
  llvm::SmallVector<OwnVector> ownVectors;
};

} // namespace pw::gpu

#endif // PW_PASSES_GPU_THREADPOINTS_H
