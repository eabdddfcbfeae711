// One thread's view of a kernel with a block layout: where its copies of each
// value lie, and how it reads and writes them.

#ifndef PW_PASSES_GPU_LOOPS_BLOCKTHREAD_H
#define PW_PASSES_GPU_LOOPS_BLOCKTHREAD_H

#include "passes/GPU/Loops/BlockLayout.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "llvm/ADT/MapVector.h"

namespace pw::gpu {

/// The temporaries of one block that are registers. Each is an array on the
/// stack with constant indices, which LLVM takes apart.
class RegisterFile {
public:
  explicit RegisterFile(kernel::ParallelOp launch) : launch(launch) {}

  /// The array and the index that stand for the `element` of the first thread,
  /// and for the corresponding one of every other.
  std::pair<mlir::Value, int64_t> find(mlir::Value buffer, int64_t element);
  /// Replaces the temporaries, once no kernel names them.
  void finish();

private:
  struct Array {
    mlir::memref::AllocaOp slots;
    llvm::DenseMap<int64_t, int64_t> indices;
  };
  kernel::ParallelOp launch;
  llvm::MapVector<mlir::Value, Array> arrays;
};

/// Which of a thread's positions is meant, on each axis.
using Copy = llvm::SmallVector<int64_t, 4>;

class BlockThread {
public:
  /// `builder` is where the kernel's code starts.
  BlockThread(const BlockLayout &layout, int64_t threads,
              RegisterFile &registers, mlir::ImplicitLocOpBuilder &builder);

  void setIteration(int64_t axis, mlir::Value iteration);

  /// In row-major order, and at 0 on the other axes.
  llvm::SmallVector<Copy> listCopies(Axes axes) const;
  /// The copy's place in that list.
  size_t number(const Copy &copy, Axes axes) const;

  /// Whether the copy lies within `axes`; null if it always does.
  mlir::Value exists(const Copy &copy, Axes axes) const;
  /// Whether this is the first thread with its positions on `axes`; or null.
  mlir::Value isFirst(Axes axes) const;
  mlir::Value both(mlir::Value a, mlir::Value b) const;
  mlir::Value index(int64_t value) const;
  mlir::Value locate(const kernel::Linear &position, const Copy &copy) const;

  // `values` has one for each copy of the axes along which the access varies.

  /// Loads one of them, and those that come in the same vector.
  void load(kernel::LoadOp op, Copy copy,
            llvm::MutableArrayRef<mlir::Value> values) const;
  void store(kernel::StoreOp op, llvm::ArrayRef<mlir::Value> values) const;

  /// Runs `write` behind the condition, if there is one.
  void when(mlir::Value condition, llvm::function_ref<void()> write) const;

private:
  int64_t findElement(const BlockAccess &access, const Copy &copy) const;
  bool mayPassEnd(int64_t axis, int64_t copy) const;
  mlir::Value add(mlir::Value a, mlir::Value b) const;
  mlir::Value scale(mlir::Value value, kernel::Size factor) const;
  mlir::Value isAt(kernel::AccessOpInterface access, int64_t offset) const;

  const BlockLayout &layout;
  int64_t threads;
  RegisterFile &registers;
  mlir::ImplicitLocOpBuilder &builder;
  mlir::Value thread;
  /// The position of the first copy on each axis: in the first iteration, and
  /// in the present one.
  llvm::SmallVector<mlir::Value> origins, starts;
};

} // namespace pw::gpu

#endif // PW_PASSES_GPU_LOOPS_BLOCKTHREAD_H
