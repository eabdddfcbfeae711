// Writes a matrix product as calls of cuBLAS, with the kernels that prepare its
// operands and that add its partial results.

#ifndef PW_PASSES_GPU_LIBRARYPRODUCT_H
#define PW_PASSES_GPU_LIBRARYPRODUCT_H

#include "dialects/kernel/Analysis.h"
#include "dialects/kernel/GpuOps.h"
#include "passes/Target/GpuTime.h"

namespace pw::gpu {

/// Tensor cores are fast only on runs of whole 16-byte vectors of halves.
constexpr int64_t alignedHalves = 8;

/// A batch of matrices. Its axes are the batch, the rows of a left operand or
/// the columns of a right one, and the terms.
struct Matrices {
  mlir::Value buffer;
  kernel::Shape shape;
  kernel::Linear position;

  /// The axis along which neighbours lie side by side, or should in a copy.
  int getInnerAxis() const {
    return mlir::isOneInteger(position.strides[1]) &&
                   !mlir::isOneInteger(position.strides[2])
               ? 1
               : 2;
  }
};

/// Where a batch of results lies, contiguous.
struct Destination {
  mlir::Value buffer;
  kernel::Size offset;
  /// Whether the product is added to what is there.
  bool adds = false;
};

/// Sizes as numbers, for weighing costs. A `?` counts as a typical length.
struct ProductSizes {
  ProductSizes(const Matrices &lhs, const Matrices &rhs);

  /// The microseconds of cuBLAS for factors of `width` bytes, with `times` as
  /// many terms, in calls of at most `block` terms. With `adds`, the f32
  /// results hold an earlier product.
  double getTime(const TimeModel &costs, int64_t width, int64_t times = 1,
                 int64_t block = INT64_MAX, bool adds = false) const;

  ProductWork shape;
  /// The elements of both factors, and of the result.
  double factors, results;
};

/// The microseconds of that many `kernels`, which only move the bytes.
double getCopyTime(const TimeModel &costs, double bytes, int64_t kernels);

class LibraryWriter {
public:
  /// Writes before `place`.
  LibraryWriter(mlir::Operation *place, mlir::Location location,
                kernel::Sizes &sizes)
      : builder(location, place), sizes(sizes),
        costs(kernel::Target::of(place)) {}

  mlir::Value allocate(mlir::Type element, llvm::ArrayRef<kernel::Size> shape);
  /// A known size rounded up to whole vectors of halves; a `?` as it is.
  kernel::Size align(kernel::Size size) const;

  /// Whether cuBLAS can read the matrices where they are.
  static bool suitsLibrary(const Matrices &matrices);
  /// Whether no known size or stride keeps it from reading whole vectors.
  static bool mayBeAligned(const Matrices &matrices);
  /// New, contiguous matrices with this inner axis.
  Matrices allocateMatrices(mlir::Type element, const kernel::Shape &shape,
                            int innerAxis);
  /// Writes zeros to the part of `matrices` that lies beyond `used`.
  void clearMargins(const Matrices &matrices, const kernel::Shape &used);
  /// A copy that zeros extend to `shape`.
  Matrices pack(const Matrices &from, const kernel::Shape &shape);

  /// One accumulator takes at most `block` terms, or all if that is 0.
  void multiply(mlir::Type factor, const Matrices &lhs, const Matrices &rhs,
                const Destination &to, int64_t block);

  mlir::ImplicitLocOpBuilder builder;
  kernel::Sizes &sizes;
  TimeModel costs;

private:
  kernel::Size countParts(kernel::Size results, kernel::Size terms,
                          int64_t block);
  void addParts(mlir::Value partials, kernel::Size parts, kernel::Size results,
                const Destination &to);
};

/// The first field of the op's pwrt_product.
mlir::Value describeForm(mlir::OpBuilder &builder, kernel::MatmulOp matmul);

} // namespace pw::gpu

#endif // PW_PASSES_GPU_LIBRARYPRODUCT_H
