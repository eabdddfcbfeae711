#include "dialects/Precision.h"
#include "dialects/pw/Ops.h"
#include "dialects/pw/Subscripts.h"
#include "passes/Transforms/Passes.h"

namespace pw {

#define GEN_PASS_DEF_DECOMPOSEPASS
#include "passes/Transforms/Passes.h.inc"

namespace {

/// A product with a vector runs over the axes of its other operand. Without the
/// transpose, `x.T @ g` has the loops of `x @ w`, and can share its kernel.
void absorbTransposes(ContractOp op) {
  Subscripts terms = Subscripts::split(op.getSubscripts());
  if (!terms.getRows().empty() && !terms.getColumns().empty())
    return;
  for (auto [use, term] :
       llvm::zip(op->getOpOperands(), std::array{&terms.a, &terms.b})) {
    while (auto transpose = use.get().getDefiningOp<TransposeOp>()) {
      std::string letters = *term;
      for (auto [letter, axis] : llvm::zip(letters, transpose.getPermutation()))
        (*term)[wrapAxis(axis, std::ssize(letters))] = letter;
      use.set(transpose.getX());
    }
  }
  op.setSubscripts(terms.str());
}

struct Decompose : impl::DecomposePassBase<Decompose> {
  void runOnOperation() override {
    llvm::DenseSet<mlir::Operation *> written;
    getOperation().walk([&](ExpOp op) { written.insert(op); });
    decomposeOps(getOperation());
    // Only softmax and its kin make new ones.
    getOperation().walk([&](ExpOp op) {
      if (!written.contains(op))
        op->setAttr(relaxedAttrName, mlir::UnitAttr::get(&getContext()));
    });
    getOperation().walk(absorbTransposes);
  }
};

} // namespace
} // namespace pw
