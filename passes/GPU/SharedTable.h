// Rows of scalars in shared memory, which threads write and read as vectors.

#ifndef PW_PASSES_GPU_SHAREDTABLE_H
#define PW_PASSES_GPU_SHAREDTABLE_H

#include "dialects/kernel/Ops.h"
#include "mlir/IR/IRMapping.h"

namespace pw::gpu {

/// The 32-bit registers that a scalar takes.
int64_t countWords(mlir::Value value);

/// Each column stands for a value of a kernel. The threads of a warp may all
/// read one row, or neighbouring rows, without a conflict of banks.
class SharedTable {
public:
  explicit SharedTable(llvm::ArrayRef<mlir::Value> columns);

  int64_t getRowBytes() const;
  /// Gives the table its memory in a block of `launch`.
  void allocate(mlir::Operation *launch, int64_t rows);

  /// Writes what `values` maps each column to.
  void write(mlir::ImplicitLocOpBuilder &builder, kernel::Size row,
             const mlir::IRMapping &values) const;
  /// Reads the vector that holds a column, into each of its columns' places in
  /// `values`.
  void read(mlir::ImplicitLocOpBuilder &builder, kernel::Size row,
            size_t column, llvm::MutableArrayRef<mlir::Value> values) const;

private:
  /// The columns of one width.
  struct Array {
    unsigned bits;
    llvm::SmallVector<size_t> columns = {};
    int64_t lanes = 1, stride = 0;
    mlir::Value memory = {};
  };

  std::array<Array, 2> arrays{{{32}, {64}}};
  llvm::SmallVector<mlir::Value> columns;
  /// Of each column, in its array.
  llvm::SmallVector<int64_t> places;
};

} // namespace pw::gpu

#endif // PW_PASSES_GPU_SHAREDTABLE_H
