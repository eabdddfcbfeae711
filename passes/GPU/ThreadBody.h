// Writes a kernel's ops as one thread runs them. An op that varies along the
// inner axes gets a copy for each element that the thread has in registers, and
// any other op a single one. With 2 lanes,
//
//   %x = kernel.load %in[0] [64, 1]
//   %y = arith.mulf %x, %scale
//
// becomes, behind the checks of bounds and alignment,
//
//   %x = vector.load %in[%i] : vector<2xf32>
//   %y0 = arith.mulf %x0, %scale
//   %y1 = arith.mulf %x1, %scale

#ifndef PW_PASSES_GPU_THREADBODY_H
#define PW_PASSES_GPU_THREADBODY_H

#include "passes/GPU/RunningTotals.h"

namespace pw::gpu {

/// Elements that a thread stores: one for each copy, or a single one.
struct Write {
  mlir::Value buffer;
  kernel::Linear position;
  llvm::SmallVector<mlir::Value> values;
};

class ThreadBody {
public:
  ThreadBody(kernel::FusedOp fused, const Grid &grid, RunningTotals &running,
             mlir::ImplicitLocOpBuilder &builder);

  /// Sets the thread's position on `axes`, from its number among their points.
  void moveAlong(Axes axes, Size number);
  /// The same for the outer axes, where the number may lie past the end.
  void moveAlongOuter(Size number);
  /// Gives the thread the inner vector `first`, and its later ones.
  void moveAlongInner(Size first);
  /// Forgets the values that vary along `axes`, as their loop has ended.
  void leave(Axes axes);

  /// Writes what the values need and is not written yet, loads first. An op
  /// that `isWanted` refuses is left out.
  void compute(mlir::ValueRange values,
               llvm::function_ref<bool(mlir::Operation *)> isWanted = {});
  void define(mlir::Value value, mlir::Value result) {
    written[value] = {result};
  }
  /// One value for each vector and lane, or a single one.
  llvm::SmallVector<mlir::Value> get(mlir::Value value, bool perCopy) const;
  /// Whether the point of a copy exists, as far as `axes` go; null if always.
  mlir::Value exists(Axes axes, int64_t copy = 0);
  /// The writes all vary along the inner axes, or none does.
  void store(llvm::ArrayRef<Write> writes, mlir::Value condition);
  void scatter(kernel::ScatterOp op, mlir::Value condition);

  /// Either condition may be null, for true.
  mlir::Value both(mlir::Value a, mlir::Value b);

  const kernel::Variation variation;

private:
  /// One vector of the inner axes.
  struct OwnVector {
    kernel::Shape point;
    /// For each lane; the last one holds if the vector is whole.
    llvm::SmallVector<mlir::Value, 8> exists;
  };
  using Values = llvm::SmallVector<mlir::Value>;

  kernel::Sizes sizes() { return {builder, builder.getLoc()}; }
  void decode(Axes axes, Size number, kernel::Shape &into, int64_t lanes);
  mlir::Value isBelow(Size position, Size end);
  mlir::Value getCopy(mlir::Value value, int64_t copy) const;
  mlir::Value locate(const kernel::Linear &position, int64_t copy);
  mlir::Value locate(kernel::AccessOpInterface access, mlir::Value at,
                     int64_t copy);
  Values choose(mlir::Value condition, mlir::TypeRange types,
                llvm::function_ref<Values()> then,
                llvm::function_ref<Values()> otherwise);

  bool canUseVectors(mlir::Value buffer, const kernel::Linear &position);
  mlir::Value isAligned(mlir::Value buffer, const kernel::Linear &position);
  Values loadIf(mlir::Value condition, llvm::ArrayRef<kernel::LoadOp> loads,
                int64_t copy);
  Values loadLanes(llvm::ArrayRef<kernel::LoadOp> loads, int64_t first);
  Values loadVectors(llvm::ArrayRef<kernel::LoadOp> loads, int64_t first);
  void writeLoads(llvm::ArrayRef<kernel::LoadOp> loads, Axes axes);
  void writeOp(mlir::Operation *op);
  void storeIf(mlir::Value condition, llvm::ArrayRef<const Write *> writes,
               int64_t copy);
  void storeVector(const Write &write, int64_t first);

  kernel::FusedOp fused;
  const Grid &grid;
  RunningTotals &running;
  mlir::ImplicitLocOpBuilder &builder;
  /// On the axes that are not inner.
  kernel::Shape point;
  mlir::Value outerExists;
  llvm::SmallVector<OwnVector> ownVectors;
  llvm::DenseMap<mlir::Value, Values> written;
};

} // namespace pw::gpu

#endif // PW_PASSES_GPU_THREADBODY_H
