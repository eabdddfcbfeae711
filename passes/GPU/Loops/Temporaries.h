// The temporaries of a block-level loop: where they are kept, when they are in
// use, and which can share their bytes.
//
// A temporary is in shared memory if it fits, unless it says otherwise:
//
//   %tape = memref.alloc(%n) {kernel.memory = "global"} : memref<?xf32>
//   %state = memref.alloc(%m) {kernel.memory = "registers"} : memref<?xf32>

#ifndef PW_PASSES_GPU_LOOPS_TEMPORARIES_H
#define PW_PASSES_GPU_LOOPS_TEMPORARIES_H

#include "dialects/kernel/Levels.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

namespace pw::gpu {

enum class Memory : uint8_t { Registers, Shared, Global };

/// The op that makes `buffer`, if each block has one of its own.
mlir::memref::AllocOp findBlockTemporary(mlir::Value buffer);
Memory getMemory(mlir::Value buffer);
void setMemory(mlir::Value temporary, Memory memory);

/// With the padding that aligns the next one; 0 if the size is not known.
int64_t countBytes(mlir::memref::AllocOp temporary);

/// About how often a block runs `op`.
double countRuns(mlir::Operation *op);

/// The blocks of the loop that each multiprocessor gets.
int64_t countBlocksPerProcessor(kernel::ParallelOp loop);

/// A range of a loop's ops, which are numbered in the order of the text.
struct Lifetime {
  int64_t begin = 0, end = 0;

  bool overlaps(Lifetime other) const {
    return begin < other.end && other.begin < end;
  }
};

/// A temporary lives from the first to the last op beside it that uses it. Two
/// that never live together may get the same bytes.
class Lifetimes {
public:
  explicit Lifetimes(kernel::ParallelOp loop);

  Lifetime of(mlir::Operation *op) const { return ranges.lookup(op); }
  Lifetime ofTemporary(mlir::memref::AllocOp temporary) const;

private:
  void number(mlir::Block &block);

  int64_t count = 0;
  llvm::DenseMap<mlir::Operation *, Lifetime> ranges;
};

/// Gives out ranges of one memory, each at the lowest place that is free
/// throughout its lifetime.
class Arena {
public:
  int64_t findPlace(Lifetime lifetime, int64_t size) const;
  /// Returns the place.
  int64_t add(Lifetime lifetime, int64_t size);
  /// The end of all that is in use at some time of `lifetime`.
  int64_t getEnd(Lifetime lifetime = {0, INT64_MAX}) const;

private:
  struct Range {
    Lifetime lifetime;
    int64_t begin, end;
  };
  /// By their beginnings.
  llvm::SmallVector<Range> ranges;
};

} // namespace pw::gpu

#endif // PW_PASSES_GPU_LOOPS_TEMPORARIES_H
