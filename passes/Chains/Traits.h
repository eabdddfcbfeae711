// What each value in the body of a kernel.chain depends on.

#ifndef PW_PASSES_CHAINS_TRAITS_H
#define PW_PASSES_CHAINS_TRAITS_H

#include "dialects/kernel/ChainOps.h"
#include "dialects/kernel/Functions.h"

namespace pw::chains {

using kernel::Axes;
using kernel::ChainAxes;
using kernel::ChainOp;
using kernel::Linear;
using kernel::Shape;
using kernel::Size;
using kernel::Sizes;

struct Traits {
  Axes axes = 0;
  /// It follows from a tile_dot, or from a reduction of such values. A product
  /// promises an error bound and no bits, so neither does this value.
  bool isInexact = false;
  /// It may differ between two points with the same `column - row`.
  bool leavesDiagonal = false;
  bool needsDot = false, needsTotal = false, needsMemory = false;
};

class TraitAnalysis {
public:
  explicit TraitAnalysis(ChainOp chain)
      : axes(chain.getAxes()), body(chain.getBody()) {}

  Traits of(mlir::Value value);
  /// For a load of what an earlier chain has reduced.
  void markInexact(mlir::Value value) {
    Traits traits = of(value);
    traits.isInexact = true;
    known[value] = traits;
  }

  bool variesAlong(mlir::Value value, unsigned axis) {
    return kernel::hasAxis(of(value).axes, axis);
  }
  bool fillsTile(mlir::Value value) {
    return variesAlong(value, axes.row) && variesAlong(value, axes.column);
  }
  bool isInside(mlir::Value value) const {
    return value.getParentBlock() == body;
  }

  const ChainAxes axes;

private:
  mlir::Block *body;
  llvm::DenseMap<mlir::Value, Traits> known;
};

/// The ops of the chain's body that the values need, in their order.
llvm::SmallVector<mlir::Operation *> findCone(ChainOp chain,
                                              mlir::ValueRange values);

/// Whether the op takes a term from each point of a tile.
bool isTotal(mlir::Operation *op);
/// Whether the op writes an element for each point of a tile.
bool storesTile(mlir::Operation *op);

/// The value of a constant float.
std::optional<double> getNumber(mlir::Value value);
/// The operand of a call of `function`; null for any other value.
mlir::Value getArgument(mlir::Value value, kernel::Function function);
/// Adds the conditions that `condition` is the `and` of, each once.
void listConjuncts(mlir::Value condition,
                   llvm::SmallVectorImpl<mlir::Value> &all);
/// The x of a test `x != -inf`; null for any other value.
mlir::Value getPossible(mlir::Value test);
/// The results of a copy of `op` on other operands, folded where that is
/// possible.
llvm::SmallVector<mlir::Value> cloneOrFold(mlir::OpBuilder &builder,
                                           mlir::Operation *op,
                                           mlir::ValueRange operands);

} // namespace pw::chains

#endif // PW_PASSES_CHAINS_TRAITS_H
