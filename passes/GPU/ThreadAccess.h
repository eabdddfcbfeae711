// A thread's loads and stores. A vector that is whole and aligned moves at
// once, and any other lane by lane. Both ways give a thread the same elements,
// so an address never changes the order of a sum.

#ifndef PW_PASSES_GPU_THREADACCESS_H
#define PW_PASSES_GPU_THREADACCESS_H

#include "passes/GPU/ThreadPoints.h"

namespace pw::gpu {

/// Elements that a thread moves: one for each copy, or a single one.
struct Transfer {
  mlir::Value buffer;
  kernel::Linear position;
  Values values = {};
  /// If not null, a load along the inner axes gives zeros unless this holds.
  mlir::Value wanted = {};
};

class ThreadAccess {
public:
  explicit ThreadAccess(ThreadPoints &points)
      : points(points), grid(points.grid), builder(points.builder) {}

  /// Fills in the values. The loads share their branches, so each must vary
  /// along the inner and the outer axes if `axes` has some of them.
  void load(llvm::MutableArrayRef<Transfer> loads, Axes axes);
  /// The stores all vary along the inner axes, or none does.
  void store(llvm::ArrayRef<Transfer> stores, mlir::Value condition);
  /// Starts to copy the thread's vectors to an array in shared memory, each to
  /// the place of its number.
  void copyToShared(llvm::ArrayRef<Transfer> loads,
                    llvm::ArrayRef<mlir::Value> arrays);

private:
  /// Transfers that take the same branch. If they cannot be vectors, `aligned`
  /// is null.
  struct Group {
    llvm::SmallVector<size_t> members;
    mlir::Value aligned;
  };

  bool canUseVectors(const Transfer &transfer) const;
  mlir::Value isAligned(const Transfer &transfer);
  llvm::SmallVector<Group> group(llvm::ArrayRef<Transfer> transfers);
  int64_t countTogether() const;
  mlir::Value locateVector(const Transfer &transfer, int64_t vector);
  mlir::Value packLanes(const Transfer &transfer, mlir::ValueRange lanes);
  Values loadLanes(const Transfer &load, Axes axes, int64_t vector);
  void loadVectors(llvm::ArrayRef<Transfer *> loads, mlir::Value aligned,
                   Axes axes, int64_t begin, int64_t end);

  ThreadPoints &points;
  const Grid &grid;
  mlir::ImplicitLocOpBuilder &builder;
};

} // namespace pw::gpu

#endif // PW_PASSES_GPU_THREADACCESS_H
