// Writes groups as kernel.fused ops.

#ifndef PW_PASSES_FUSION_KERNELWRITER_H
#define PW_PASSES_FUSION_KERNELWRITER_H

#include "passes/Fusion/Buffers.h"

namespace pw::fusion {

/// Writes one group. Each op builds its own scalar code, through
/// FusibleOpInterface::writeElement, with the methods that are public here.
class KernelWriter {
public:
  KernelWriter(const Group &group, Buffers &buffers, Sizes &sizes);

  void write(mlir::OpBuilder &outside);

  unsigned getRank() const { return group.getRank(); }
  /// The scalar of a node. A load is written at its first use, which keeps
  /// fewer registers busy.
  mlir::Value get(unsigned number);
  /// The buffer and the position that a load node reads. Its point may have
  /// more axes than the kernel, `rank` in all.
  std::pair<mlir::Value, Linear> findStored(unsigned number, unsigned rank) {
    return buffers.find(group.nodes[number].element, rank);
  }
  /// Every place that a root is written to.
  llvm::ArrayRef<Place> getTargets(mlir::Value root) const {
    return buffers.getTargets(root);
  }
  Linear locate(const Point &point, const Place &place) {
    return fusion::locate(point, place.layout, getRank(), sizes);
  }
  /// An element in the type in which a buffer holds it.
  mlir::Value toStorage(mlir::Value value);
  /// Writes an element of a root to each of its places.
  void store(const Root &root, mlir::Value element);

  mlir::ImplicitLocOpBuilder builder;
  Sizes &sizes;

private:
  const Group &group;
  Buffers &buffers;
  std::vector<mlir::Value> values;
};

/// Writes the plan's kernels in an order that satisfies their dependences.
void writeKernels(mlir::Block &block, Plan &plan, Buffers &buffers,
                  Sizes &sizes);

} // namespace pw::fusion

#endif // PW_PASSES_FUSION_KERNELWRITER_H
