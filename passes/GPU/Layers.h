// Finds the kernels of a small network, which one launch can run for a few
// points at a time.
//
// A network takes many *points* through the same small steps. A kernel that
// treats each point by itself is a *layer*, and what it keeps of a point is
// that point's *row* of a buffer. A layer may multiply rows by small weights,
// and may sum over the points. A product over the points, as the gradient of
// weights is, is a *gradient*.
//
// One axis of a layer has its *features*, which the threads of a warp share.
// The others are short, and are unrolled. So a row that one layer stores and
// another loads can stay in registers.

#ifndef PW_PASSES_GPU_LAYERS_H
#define PW_PASSES_GPU_LAYERS_H

#include "dialects/kernel/Analysis.h"
#include "llvm/ADT/MapVector.h"

namespace pw::gpu {

/// A factor of a kernel's axis. One step along it is `scale` along that.
struct LocalAxis {
  int64_t axis = 0, size = 1, scale = 1;
};

struct Layer {
  kernel::FusedOp fused;
  /// The size of `points` means nothing. `features` has size 1 if there are
  /// none.
  LocalAxis points, features;
  llvm::SmallVector<LocalAxis, 2> shorts = {};
};

struct Gradient {
  kernel::DotOp dot;
  /// The terms of each point.
  int64_t terms;
  /// The layer after which its factors are ready.
  size_t layer;
};

struct Network {
  kernel::Size points;
  llvm::SmallVector<Layer, 0> layers = {};
  llvm::SmallVector<Gradient> gradients = {};
  /// The other kernels that must run after the layers, in order.
  llvm::SmallVector<kernel::FusedOp> followers = {};
  /// The most registers that the rows of one point take in a thread.
  int64_t liveWords = 0;
};

/// The features of a row that each thread of a warp has.
int64_t countOwnFeatures(int64_t features);

/// The network around the first small product from `first` on, up to the next
/// op that is no kernel. `first` moves on to that op.
std::optional<Network> findNetwork(mlir::Block::iterator &first,
                                   mlir::Block::iterator end,
                                   kernel::Sizes &sizes);

} // namespace pw::gpu

#endif // PW_PASSES_GPU_LAYERS_H
