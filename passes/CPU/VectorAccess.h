// Reads and writes one vector's worth of elements, at any stride.

#ifndef PW_PASSES_CPU_VECTORACCESS_H
#define PW_PASSES_CPU_VECTORACCESS_H

#include "dialects/kernel/Ops.h"

namespace pw::cpu {

/// Accesses of one buffer that together walk it contiguously, such as the red,
/// green and blue of an image; or loads of a square block, to be transposed.
struct Interleaving {
  /// By their distance from the first; null where no access is.
  llvm::SmallVector<kernel::AccessOpInterface> members;
  bool isBlock = false;

  bool isComplete() const { return !llvm::is_contained(members, nullptr); }
};

/// Tells apart accesses that differ in more than a constant offset.
using AccessKey = std::vector<const void *>;
/// Adds the rest of the position to `key`, and returns that constant.
int64_t splitPosition(const kernel::Linear &position, AccessKey &key);

/// The interleaved loads of a block, and those of its stores that leave no
/// gaps.
llvm::SmallVector<Interleaving> findInterleavings(mlir::Block &block,
                                                  int64_t lanes);

/// The lanes of one vector.
class Lanes {
public:
  /// `active` counts the leading lanes that hold elements; null for all.
  Lanes(mlir::ImplicitLocOpBuilder &builder, int64_t count, mlir::Value active)
      : builder(builder), count(count), active(active) {}

  mlir::Value getMask();
  /// first·stride, (first + 1)·stride…, as i64.
  mlir::Value getSteps(kernel::Size stride, int64_t first = 0);

  mlir::Value load(mlir::Value buffer, mlir::Value index, kernel::Size stride);
  mlir::Value gather(mlir::Value buffer, mlir::Value index,
                     mlir::Value offsets);
  void store(mlir::Value value, mlir::Value buffer, mlir::Value index,
             kernel::Size stride);
  /// Writes past the cache. The address must be aligned to the vector.
  void stream(mlir::Value value, mlir::Value buffer, mlir::Value index);

  /// One vector for each of `stride` neighbours, of which the first `used`
  /// exist.
  llvm::SmallVector<mlir::Value> loadInterleaved(mlir::Value buffer,
                                                 mlir::Value index,
                                                 int64_t stride, int64_t used);
  /// One vector for each column of the square block whose rows are `stride`
  /// apart.
  llvm::SmallVector<mlir::Value>
  loadTransposed(mlir::Value buffer, mlir::Value index, kernel::Size stride);
  /// The vectors of neighbours as they lie in memory.
  llvm::SmallVector<mlir::Value> interleave(llvm::ArrayRef<mlir::Value> fields);
  /// The lanes of vector `part` of such a run.
  Lanes getPart(int64_t part, int64_t stride, int64_t used);

private:
  mlir::VectorType getType(mlir::Value buffer) const;
  mlir::Value reverse(mlir::Value vector);
  mlir::Value getFirstInMemory(mlir::Value index);
  llvm::SmallVector<mlir::Value>
  deinterleave(llvm::ArrayRef<mlir::Value> parts);
  mlir::Value select(llvm::ArrayRef<mlir::Value> sources,
                     llvm::function_ref<int64_t(int64_t)> pick);

  mlir::ImplicitLocOpBuilder &builder;
  int64_t count;
  mlir::Value active;
};

/// Combines the lanes of a vector in a fixed tree.
mlir::Value reduceLanes(mlir::ImplicitLocOpBuilder &builder,
                        kernel::Combiner combiner, mlir::Value vector);
/// The same for several of one type, which share the steps of their trees.
llvm::SmallVector<mlir::Value> reduceLanes(mlir::ImplicitLocOpBuilder &builder,
                                           kernel::Combiner combiner,
                                           llvm::ArrayRef<mlir::Value> vectors);

} // namespace pw::cpu

#endif // PW_PASSES_CPU_VECTORACCESS_H
