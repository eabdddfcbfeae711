// Finds the loops whose steps are stencils: each point of a grid needs only its
// near neighbours from the step before.

#ifndef PW_PASSES_GPU_LOOPS_STENCIL_H
#define PW_PASSES_GPU_LOOPS_STENCIL_H

#include "dialects/kernel/Analysis.h"
#include "dialects/kernel/Target.h"
#include "llvm/ADT/MapVector.h"

namespace pw::gpu {

/// A number for each axis of the grid.
using Extents = llvm::SmallVector<int64_t, 3>;

/// A buffer that holds one or more whole grids, side by side.
struct Field {
  /// Where the first lies, how far apart they are, and their count.
  int64_t first = 0, distance = 1, places = 1;
  bool isWritten = false;
  /// Whether it lives only within a step.
  bool isTemporary = false;
};

/// An access of each point to a field.
struct Neighbour {
  /// Where it lies, seen from the point. Past the grid, the nearest is taken.
  Extents shifts;
};

struct Stencil {
  /// Nothing if the loop does more than that. It may split the merged axes of
  /// the loop's kernels.
  static std::optional<Stencil> match(kernel::LoopOp loop,
                                      kernel::Sizes &sizes);

  Extents shape;
  /// How far one step looks along each axis.
  Extents radius;
  llvm::MapVector<mlir::Value, Field> fields;
  llvm::DenseMap<mlir::Operation *, Neighbour> neighbours;
  /// The small kernels that pick some points of a field for an output, with
  /// their one access to it.
  llvm::DenseMap<mlir::Operation *, kernel::AccessOpInterface> probes;

  // For one point and step.
  double instructions = 0;
  /// The bytes of whole grids that the kernels move: to and from the fields,
  /// and besides.
  double fieldBytes = 0, streamBytes = 0;
  int64_t kernels = 0;
};

/// Each of `counts` tiles takes `span` steps at a time, in a larger window.
struct Tiling {
  int64_t span;
  Extents window = {}, tile = {}, counts = {};
};

/// The quickest; nothing if a launch for each step is nearly as quick.
std::optional<Tiling> chooseTiling(const Stencil &stencil, int64_t steps,
                                   const kernel::Target &target);

/// Of a row-major grid.
Extents getStrides(llvm::ArrayRef<int64_t> shape);

} // namespace pw::gpu

#endif // PW_PASSES_GPU_LOOPS_STENCIL_H
