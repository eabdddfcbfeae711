// The layout of a kernel in a block-level loop. The block's threads are there
// for all of its kernels, so a layout says which bits of a thread's number give
// its place on each axis:
//
//   kernel.fused [4, 6, 16] attributes {kernel.block_layout = [
//     {threads = 4, stride = 16}, {threads = 2, stride = 8, vectors = 3},
//     {threads = 8, lanes = 2}]}
//
// Here thread 25 is at 1 on the first axis, at 1, 3 and 5 on the second, and at
// 2 and 3 on the third. Threads that differ only in bits that no axis uses have
// the same values. One that lies past an axis's end repeats the last position.
//
// If all accesses to a buffer give each element to the same thread, the buffer
// can be registers, and no barrier need stand between those accesses.

#ifndef PW_PASSES_GPU_LOOPS_BLOCKLAYOUT_H
#define PW_PASSES_GPU_LOOPS_BLOCKLAYOUT_H

#include "passes/GPU/Loops/Offsets.h"

namespace pw::gpu {

using kernel::Axes;

/// The counts are digits of a position, as in a #kernel.split.
struct AxisLayout {
  /// The positions that a thread has in registers at once.
  int64_t countCopies() const { return vectors * lanes; }
  bool isPadded() const {
    return iterations * countCopies() * threads != extent;
  }
  /// The position of a copy, for the first thread in the first iteration.
  int64_t locate(int64_t copy) const {
    return copy / lanes * threads * lanes + copy % lanes;
  }
  int64_t getThreadBits() const { return (threads - 1) * stride; }
  bool operator==(const AxisLayout &) const = default;

  int64_t extent = 1, iterations = 1, vectors = 1, threads = 1, lanes = 1;
  /// How far apart the numbers of neighbouring threads are.
  int64_t stride = 1;
};

/// A load or a store, as far as its position is known.
struct BlockAccess {
  explicit BlockAccess(kernel::AccessOpInterface access);

  mlir::Operation *op;
  mlir::Value buffer;
  Offset offset;
  /// ShapedType::kDynamic for one that is not known.
  llvm::SmallVector<int64_t, 4> strides;
  Axes axes;
};

/// Some bits of the number of the thread that has element e of a buffer. They
/// are (e % row % period / spacing % threads) · stride.
struct OwnerDigit {
  bool operator==(const OwnerDigit &) const = default;

  int64_t row, period, spacing, threads, stride;
  /// The positions that exist, if they do not come out even; else 0.
  int64_t extent;
};
/// By their strides.
using Owners = llvm::SmallVector<OwnerDigit, 3>;

/// The loops of a layout. Those along reduced axes are the inner ones.
struct LoopNest {
  Axes outer = 0, inner = 0;
};

/// What the dataflow of a kernel allows.
class Dataflow {
public:
  explicit Dataflow(kernel::FusedOp fused);

  /// Whether a block layout can describe the kernel at all.
  static bool isSupported(kernel::FusedOp fused);

  /// The axes along which `op` has work: also those that it reduces.
  Axes getSpan(mlir::Operation *op) const;
  /// The axes that reductions must have finished before `op` can run.
  Axes getAwaited(mlir::Operation *op) const { return awaited.lookup(op); }
  /// Nothing if a thread cannot loop along these axes.
  std::optional<LoopNest> nest(Axes looped) const;

  const kernel::Variation variation;
  /// The axes of all reductions.
  Axes reduced = 0;

private:
  struct Rule {
    bool operator==(const Rule &) const = default;
    Axes span, awaited, over;
    bool writes;
  };
  llvm::DenseMap<mlir::Operation *, Axes> awaited;
  llvm::SmallVector<Rule> rules;
};

struct BlockLayout {
  /// All on the first thread, in registers.
  explicit BlockLayout(kernel::FusedOp fused);

  static bool isStated(kernel::FusedOp fused);
  /// Refuses a layout that a block of `threads` cannot run.
  static mlir::FailureOr<BlockLayout> read(kernel::FusedOp fused,
                                           int64_t threads);
  void writeTo(kernel::FusedOp fused) const;

  Axes getLooped() const;
  Axes getPadded() const;
  int64_t countCopies(Axes which) const;
  int64_t countIterations(Axes which) const;
  int64_t getThreadBits(Axes which) const;

  /// Nothing unless an element's number tells which thread has it.
  std::optional<Owners> findOwners(const BlockAccess &access) const;
  /// Whether one thread alone of a block of `threads` touches each element.
  bool isExclusive(const BlockAccess &access, int64_t threads) const;
  /// The axis along which a thread moves neighbouring elements at once, and how
  /// many.
  std::pair<int64_t, int64_t> findVector(const BlockAccess &access) const;

  bool operator==(const BlockLayout &) const = default;

  llvm::SmallVector<AxisLayout, 4> axes;
};

/// The multiplication whose results a reduction may add unrounded; else null.
mlir::arith::MulFOp findFusibleProduct(kernel::ReduceOp reduce);

} // namespace pw::gpu

#endif // PW_PASSES_GPU_LOOPS_BLOCKLAYOUT_H
