// How a kernel's points are shared out among blocks and threads.
//
// A block is some *teams* of *members*. A team walks the *inner* axes together,
// each member taking a vector of *lanes* at each of its *steps*. The teams take
// turns along the *strip* axes, for `depth` rounds. Every other axis has a
// block for each position.
//
// The rules run at compile time for known sizes and on the host for others.

#ifndef PW_PASSES_GPU_SCHEDULE_H
#define PW_PASSES_GPU_SCHEDULE_H

#include "dialects/kernel/Analysis.h"

namespace pw::gpu {

using kernel::Axes;
using kernel::Size;

constexpr int64_t warpSize = 32, maxBlockThreads = 512, vectorBytes = 16;

/// On a kernel that runs only if its row, of unknown length, fits in registers:
/// the lanes and the steps that this was worked out for.
constexpr llvm::StringLiteral heldRowAttrName = "kernel.held_row";
/// On a launch: every index that it computes fits in 32 bits.
constexpr llvm::StringLiteral narrowAttrName = "kernel.narrow";
/// On a launch: the most threads that its blocks can have.
constexpr llvm::StringLiteral maxThreadsAttrName = "kernel.max_threads";

/// The part of a schedule that is fixed at compile time.
struct Roles {
  /// `row` forces the inner axes.
  explicit Roles(kernel::FusedOp fused, Axes row = 0);

  /// Whether threads with these roles can compute the reduction.
  bool serves(kernel::ReduceOp reduce) const;
  /// Whether every member of a team gets the reduction's result.
  bool isRowReduction(kernel::ReduceOp reduce) const {
    return isRow && kernel::toAxes(reduce.getOver()) == inner &&
           (inner | kernel::toAxes(reduce.getPer())) == all;
  }

  Axes all, inner = 0, strip = 0;
  /// One team has all of the inner axes.
  bool isRow = false;
  /// The row is too long for registers, so each stage reads it again in a loop.
  bool loops = false;
  /// The last axis is not inner, so neighbouring threads are of different
  /// teams.
  bool isStrided = false;
  int64_t lanes = 1, steps = 1;
};

/// The vectors that cover the inner axes.
Size countVectors(kernel::FusedOp fused, const Roles &roles,
                  kernel::Sizes &sizes);

struct Schedule : Roles {
  Schedule(kernel::FusedOp fused, const Roles &roles, kernel::Sizes &sizes);

  kernel::Shape shape;
  Size vectors, stripPoints;
  /// Powers of two, with a product that is whole warps.
  Size members, teams;
  Size depth;
  /// The blocks along the inner axes, along the strip axes, and in all.
  Size chunks, strips, blocks;
  int64_t maxThreads;
};

/// Whether sizes and positions provably fit 32 bits, with room for the threads
/// that lie past the end.
bool hasNarrowIndices(kernel::FusedOp fused);

/// A temporary for a kernel. It is empty whenever that form does not run.
mlir::Value allocateFor(kernel::FusedOp fused, mlir::Type element, Size count,
                        kernel::Sizes &sizes);

} // namespace pw::gpu

#endif // PW_PASSES_GPU_SCHEDULE_H
