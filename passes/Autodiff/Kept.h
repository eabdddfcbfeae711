// Chooses what a forward pass keeps for its backward, which computes the rest
// again: a minimum cut over bytes.

#ifndef PW_PASSES_AUTODIFF_KEPT_H
#define PW_PASSES_AUTODIFF_KEPT_H

#include "dialects/pw/Ops.h"
#include "passes/Target/CostModel.h"

namespace pw {

/// With a nominal size for each `?`.
int64_t estimateBytes(mlir::Value tensor);

/// The cost of keeping a value: a read, and a write unless it `exists` anyway.
int64_t weighKept(mlir::Value value, bool exists);

/// The bytes that a body picks from a table, which is all that its gradient
/// needs of it. Nothing if the table is also used in other ways than to pick
/// from it, to update it and to hand it on.
std::optional<int64_t> estimatePickedBytes(mlir::Value table,
                                           const mlir::SymbolTable &symbols);

bool isCheapToRecompute(mlir::Operation *op);

/// The large products whose results dwarf their operands, and the ops that hand
/// such results on. A backward computes these again, block by block.
llvm::DenseSet<mlir::Operation *> findMiddles(mlir::Block &block,
                                              const CostModel &costs);

struct KeepingRules {
  /// Whether both passes have a value from outside, at no cost.
  llvm::function_ref<bool(mlir::Value)> isFree;
  llvm::function_ref<int64_t(mlir::Value)> weigh;
  /// Whether the backward may run an op of the forward again.
  llvm::function_ref<bool(mlir::Operation *)> isRepeatable;
};

/// `joint` holds both passes. Only the forward has `sources`, and the backward
/// must give `wanted`.
llvm::SmallVector<mlir::Value> chooseKept(mlir::Block &joint,
                                          mlir::ValueRange sources,
                                          mlir::ValueRange wanted,
                                          KeepingRules rules);

} // namespace pw

#endif // PW_PASSES_AUTODIFF_KEPT_H
