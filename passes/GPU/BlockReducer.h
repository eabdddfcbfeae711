// Combines values across the threads of a block, in a fixed tree.

#ifndef PW_PASSES_GPU_BLOCKREDUCER_H
#define PW_PASSES_GPU_BLOCKREDUCER_H

#include "passes/GPU/Schedule.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"

namespace pw::gpu {

struct Term {
  kernel::Combiner combiner;
  mlir::Value value;
  /// If not null, it also takes in the values of the group's earlier threads.
  mlir::Value before = nullptr;
};

class BlockReducer {
public:
  BlockReducer(int64_t maxThreads, mlir::ImplicitLocOpBuilder &builder)
      : maxThreads(maxThreads), builder(builder) {}

  /// Gives each thread the totals of its group, with the same bits in all. The
  /// whole block must get here.
  void reduce(llvm::MutableArrayRef<Term> terms, ThreadGroup group);

private:
  void repeat(llvm::MutableArrayRef<Term> terms, Size from, Size to,
              llvm::function_ref<Size(kernel::Sizes &, Size)> advance,
              llvm::function_ref<void(Size)> round);
  void reduceInWarp(llvm::MutableArrayRef<Term> terms, ThreadGroup group);
  void reduceAcrossWarps(llvm::MutableArrayRef<Term> terms, ThreadGroup group);
  void takeIn(Term &term, mlir::Value isEarlier, mlir::Value other);
  Size getThread();
  mlir::Value shuffle(mlir::Value value, mlir::Value distance);
  mlir::Value getShared(mlir::Type element, int64_t count);

  mlir::gpu::LaunchOp launch;
  int64_t maxThreads;
  mlir::ImplicitLocOpBuilder &builder;
  llvm::DenseMap<mlir::Type, mlir::Value> shared;
};

} // namespace pw::gpu

#endif // PW_PASSES_GPU_BLOCKREDUCER_H
