// A kernel whose scatters are being rewritten, and the kernels around it.

#ifndef PW_PASSES_GPU_SCATTERS_SITE_H
#define PW_PASSES_GPU_SCATTERS_SITE_H

#include "passes/GPU/ScalarBuilder.h"
#include "passes/GPU/Scatters/Cones.h"

namespace pw::gpu {

using kernel::Size;

/// A buffer, and the scatters of one kernel that combine into it alike.
struct Table {
  llvm::SmallVector<kernel::ScatterOp, 2> scatters;
  mlir::Value buffer;
  Size count;
  kernel::Combiner combiner;
  /// If not null, every element starts as this, and the buffer is not filled.
  mlir::TypedAttr start = {};

  mlir::Type getElementType() const;
  /// The widest type of a term.
  mlir::Type getTermType() const;
  /// The most terms that can meet in one element.
  Size countTerms(kernel::Sizes &sizes) const;
};

/// A scatter's index picks a *row*: the elements along `row`, on which the
/// index does not vary. The points of `axes` each have a key that names their
/// row.
struct Keying {
  Keying(kernel::ScatterOp scatter, kernel::Sizes &sizes);

  /// Adds the key to the scatter's kernel. Its row starts `granule` times the
  /// key behind the position's offset.
  mlir::Value writeKey(kernel::Sizes &sizes) const;

  kernel::ScatterOp scatter;
  Axes axes, row;
  /// Each key is below `limit`, which is at least 1.
  Size granule, limit;
};

/// If the kernel runs only on a condition, so do all that are added to it.
class Site {
public:
  Site(kernel::FusedOp kernel, kernel::Sizes &sizes);

  /// New kernels, right before or right after this one.
  kernel::FusedOp addBefore(llvm::ArrayRef<Size> shape, llvm::StringRef job);
  kernel::FusedOp addAfter(llvm::ArrayRef<Size> shape, llvm::StringRef job);
  /// A kernel on `axes` alone, before this one, which computes `value` again.
  Field repeatBefore(mlir::Value value, Axes axes, llvm::StringRef job);
  /// Moves scatters to a kernel of their own, in which every op can be
  /// repeated. That is this one, if it does nothing else. A new one runs next,
  /// or first if it may and can.
  kernel::FusedOp isolate(llvm::MutableArrayRef<kernel::ScatterOp> scatters,
                          bool mayRunFirst = false);

  mlir::Value addTemporary(mlir::Type element, Size count);
  /// A temporary that a kernel fills before this one.
  mlir::Value addFilled(mlir::TypedAttr value, Size count);
  /// Fills the table with its start, for a method that updates only some of it.
  void fillWithStart(const Table &table);
  /// Replaces each element of the table after this kernel. `getNew` takes the
  /// old one.
  void
  finish(const Table &table,
         llvm::function_ref<mlir::Value(ScalarBuilder &, mlir::Value)> getNew);

  /// The element `offset` behind the point, in a kernel of one axis.
  kernel::Linear getOwnElement(Size offset = {}) const;
  /// Combines integers into `buffer` at the points and the position of `like`.
  /// `busy` is about how many elements get terms; null if hardly any point
  /// has one.
  void scatterLike(ScalarBuilder &builder, kernel::ScatterOp like,
                   kernel::Combiner combiner, mlir::Value value, mlir::Value at,
                   mlir::Value buffer, Size count, Size busy);
  /// Says how the atomics of a scatter of integers should be issued.
  void adviseAtomics(kernel::ScatterOp scatter, Size busy);

  /// The kernel, or the branch that holds it.
  mlir::Operation *getAnchor() const;
  /// Null if the kernel always runs.
  mlir::Value getCondition() const;

  kernel::FusedOp kernel;
  kernel::Sizes &sizes;

private:
  kernel::FusedOp add(mlir::OpBuilder builder, llvm::ArrayRef<Size> shape,
                      llvm::StringRef job);
  void fill(mlir::Value buffer, mlir::TypedAttr value, Size count);
  std::pair<mlir::Value, kernel::Linear> keep(mlir::Value value, Axes axes);

  /// Tables of one size share these kernels.
  llvm::DenseMap<kernel::SizeKey, kernel::FusedOp> fills, finishes;
};

/// A scatter that needs no atomics, and skips each point where `writes` is
/// false.
void scatterExclusively(ScalarBuilder &builder, kernel::Combiner combiner,
                        mlir::Value value, mlir::Value at, mlir::Value writes,
                        mlir::Value buffer, mlir::Value count, Axes over,
                        const kernel::Linear &position);

} // namespace pw::gpu

#endif // PW_PASSES_GPU_SCATTERS_SITE_H
