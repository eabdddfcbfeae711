// Decides where in memory each stored tensor lies.
//
// A tensor is written straight to where it is wanted: the buffer of a result,
// its part of a concat, or its row of a loop's stacked output. It can have
// several such places. One that is only read by later kernels gets a temporary.

#ifndef PW_PASSES_FUSION_BUFFERS_H
#define PW_PASSES_FUSION_BUFFERS_H

#include "passes/Fusion/Grouping.h"

namespace pw::fusion {

/// Where a tensor lies: a buffer, an offset and a stride for each dimension.
struct Place {
  mlir::Value buffer;
  Linear layout;
  bool isContiguous = true;
};

/// A copy that must wait for all kernels of a body, since it overwrites an
/// argument or a carry.
struct FinalCopy {
  mlir::Block *block;
  mlir::Value from, to;
  Size count;
};

/// The type in which a buffer holds an element.
mlir::Type getStorageType(mlir::Type element);
/// The element of that type, from what a buffer holds.
mlir::Value fromStorage(mlir::ImplicitLocOpBuilder &builder, mlir::Value value,
                        mlir::Type type);

/// Where the first kernels of a body go: before its first loop, or at its end.
mlir::Operation *findNextLoop(mlir::Block::iterator from);

class Buffers {
public:
  /// `arguments` and `results` are the function's buffers. Storing in place may
  /// add to the order of the plan's groups.
  Buffers(mlir::func::FuncOp function, mlir::ValueRange arguments,
          mlir::ValueRange results, const Updates &updates, Plan &plan,
          const CostModel &costs, Sizes &sizes);

  /// Every place that a root is written to.
  llvm::ArrayRef<Place> getTargets(mlir::Value root) const;
  /// The buffer and position from which to read an element.
  std::pair<mlir::Value, Linear> find(const Element &element, unsigned rank);
  llvm::ArrayRef<FinalCopy> getFinalCopies() const { return finalCopies; }

private:
  using Targets = llvm::SmallVector<std::pair<mlir::Value, Place>>;

  Place whole(mlir::Value tensor, mlir::Value buffer);
  void listTargets(mlir::Value tensor, const Place &place, Targets &targets);
  void store(mlir::Value tensor, const Place &place);
  void listPart(mlir::Value part, const Place &place, Size offset,
                Targets &targets);
  /// Stores `tensor` over `old`, which lies in `buffer`.
  void overwrite(mlir::Value tensor, mlir::Value old, mlir::Value buffer);
  void placeUpdates(mlir::Block &block);
  void placeCarries(kernel::LoopOp loop);
  void placeRing(kernel::LoopOp loop, llvm::ArrayRef<unsigned> slots);
  /// What is built before this op comes before the kernels of `block`.
  mlir::Operation *getStart(mlir::Block *block);
  mlir::Value allocate(mlir::Value tensor, mlir::Block *block, Size count);
  mlir::Value allocate(mlir::Value tensor);
  mlir::Value embedConstant(mlir::arith::ConstantOp constant);
  void provide(const Element &element);
  bool orderInPlace(mlir::Value result, mlir::Value argument);

  mlir::func::FuncOp function;
  mlir::ValueRange arguments;
  const Updates &updates;
  Plan &plan;
  const CostModel &costs;
  Sizes &sizes;
  llvm::DenseMap<mlir::Value, llvm::SmallVector<Place, 1>> places;
  llvm::DenseMap<mlir::Value, mlir::Value> constants;
  llvm::DenseMap<mlir::Block *, mlir::Operation *> starts;
  llvm::SmallVector<FinalCopy> finalCopies;
};

} // namespace pw::fusion

#endif // PW_PASSES_FUSION_BUFFERS_H
