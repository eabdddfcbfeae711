// Writes the functions that derivative ops and pw.vmap stand for, each once.
//
// They nest freely because of one order: to transform a function, its calls are
// inlined first, and a transform op among them is a call of the function that
// is written for it. So the sweeps meet only plain ops, and calls with custom
// rules.

#ifndef PW_PASSES_AUTODIFF_DERIVER_H
#define PW_PASSES_AUTODIFF_DERIVER_H

#include "passes/Autodiff/Engine.h"

#include "mlir/IR/BuiltinOps.h"

#include <deque>

namespace pw {

class Deriver {
public:
  explicit Deriver(mlir::ModuleOp module);

  /// Replaces the chosen transform ops with calls, in the whole module.
  mlir::LogicalResult replaceOps(llvm::function_ref<bool(Transform)> isChosen);

  Draft differentiate(mlir::func::FuncOp primal, Transform transform,
                      llvm::ArrayRef<int64_t> wrt);
  /// Inlines all calls but those with custom rules, and leaves basic ops.
  mlir::LogicalResult flatten(mlir::func::FuncOp function);

  // For a call with a custom rule. Each gives null after an error.

  /// The function from arguments and tangents to the results' tangents.
  mlir::func::FuncOp getForwardRule(mlir::func::CallOp call);
  /// The function from arguments and cotangents to gradients.
  mlir::func::FuncOp getReverseRule(mlir::func::CallOp call);
  /// The callee for a batch, with its rules for that batch.
  mlir::func::FuncOp getBatchedCallee(mlir::func::CallOp call,
                                      llvm::ArrayRef<int64_t> over,
                                      int64_t size);

  mlir::SymbolTable symbols;

private:
  mlir::func::FuncOp resolve(TransformOpInterface op);
  /// The function named `source` + `suffix`, which `write` drafts on first use.
  mlir::func::FuncOp writeOnce(mlir::Operation *user, mlir::func::FuncOp source,
                               llvm::StringRef suffix,
                               llvm::ArrayRef<int64_t> positions, int64_t size,
                               llvm::function_ref<Draft()> write);
  /// A flat function that does what `primal` does. Unless `keepsRule`, it
  /// ignores the custom rules of `primal` itself.
  Draft copyFlat(mlir::func::FuncOp primal, bool keepsRule = true);
  mlir::func::FuncOp getCallee(mlir::func::CallOp call) const;
  mlir::func::FuncOp getRule(mlir::func::FuncOp function,
                             llvm::StringRef attribute) const;
  Draft transposeRule(mlir::func::FuncOp rule, unsigned arguments);
  void batchRule(mlir::func::FuncOp single, mlir::func::FuncOp batched,
                 llvm::StringRef attribute, llvm::ArrayRef<int64_t> over,
                 int64_t size);

  using Key = std::tuple<mlir::Operation *, llvm::StringRef, mlir::Attribute,
                         mlir::Attribute>;
  llvm::DenseMap<Key, mlir::func::FuncOp> written;
  /// The functions that may still hold transform ops.
  std::deque<mlir::func::FuncOp> pending;
  int64_t nesting = 0;
};

} // namespace pw

#endif // PW_PASSES_AUTODIFF_DERIVER_H
