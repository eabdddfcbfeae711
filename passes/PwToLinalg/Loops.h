// Writes loops and branches as kernel.loop ops on tensors.

#ifndef PW_PASSES_PWTOLINALG_LOOPS_H
#define PW_PASSES_PWTOLINALG_LOOPS_H

#include "passes/PwToLinalg/Indexing.h"
#include "passes/PwToLinalg/SizeSolver.h"

namespace pw::conversion {

class LoopBuilder : public IndexingBuilder {
public:
  LoopBuilder(mlir::Operation *before, SizeSolver &solver, kernel::Sizes &sizes)
      : IndexingBuilder(before, sizes), solver(solver) {}
  virtual ~LoopBuilder() = default;

  using Tensors = llvm::SmallVector<Tensor>;
  /// `in` has the op's tensors.
  Tensors buildLoop(LoopOpInterface op, llvm::ArrayRef<Tensor> in);
  Tensors buildCond(CondOp op, llvm::ArrayRef<Tensor> in);

protected:
  /// Converts a body's ops at the builder, and gives its results.
  virtual Tensors convertBody(mlir::func::FuncOp body,
                              llvm::ArrayRef<Tensor> arguments) = 0;

  SizeSolver &solver;

private:
  Tensors buildPartialScan(LoopOpInterface op, llvm::ArrayRef<Tensor> in);
  /// The flag of a pw.while once it has taken `taken` steps. It makes the call
  /// fail if the loop would go on past its bound.
  Tensor checkBound(LoopOpInterface op, const Tensor &flag, Size taken);
  /// In exactly the type that its shape has.
  mlir::Value getExact(const Tensor &x);
  /// The next value of a carry, with its sizes spelled as the carry's are.
  mlir::Value handOn(const Tensor &next, const Tensor &carry);
  /// Runs a branch if `condition` holds. Where `hosts` names an argument, that
  /// starts from the result of the same place in `results`.
  Tensors runIf(const Tensor &condition, mlir::func::FuncOp body,
                Tensors arguments,
                llvm::ArrayRef<std::optional<unsigned>> hosts, Tensors results);
};

} // namespace pw::conversion

#endif // PW_PASSES_PWTOLINALG_LOOPS_H
