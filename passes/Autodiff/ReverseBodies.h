// What the reverse modes of loops and of branches share.

#ifndef PW_PASSES_AUTODIFF_REVERSEBODIES_H
#define PW_PASSES_AUTODIFF_REVERSEBODIES_H

#include "passes/Autodiff/Control.h"

namespace pw {

/// The active ones of `values`, each once.
llvm::SmallVector<mlir::Value>
listActive(mlir::ValueRange values, const llvm::DenseSet<mlir::Value> &active);
llvm::DenseSet<mlir::Operation *> listOps(const OpenBody &body);

/// What is outside the op's body, but comes of its cotangents. Those may need
/// the forward's results, so the forward must not use them.
llvm::DenseSet<mlir::Value> findLate(mlir::Operation *op,
                                     llvm::ArrayRef<Masked> cotangents,
                                     mlir::OpBuilder &builder);

/// Copies the ops of `from` that need nothing but what `mapping` has, and what
/// is outside and not `late`.
void copyReachable(const OpenBody &from, OpenBody &to, mlir::IRMapping &mapping,
                   const llvm::DenseSet<mlir::Value> &late = {});

/// The shared tables that the op's bodies only pick from, and that a loop
/// around it may change. If the backward read them, that loop would keep them
/// whole for each of its steps. So the forward keeps what it picks.
llvm::SmallVector<mlir::Value>
listChangingTables(ControlOpInterface op, mlir::OperandRange shared,
                   const mlir::SymbolTable &symbols);

mlir::FailureOr<Passed>
pullThroughCond(CondOp op, llvm::ArrayRef<Masked> cotangents,
                const llvm::DenseSet<mlir::Value> &active,
                mlir::OpBuilder &builder, Deriver &deriver);

} // namespace pw

#endif // PW_PASSES_AUTODIFF_REVERSEBODIES_H
