// What both modes share: which values have a derivative, and how it is passed.

#include "passes/Autodiff/Engine.h"
#include "passes/Transforms/Bodies.h"

#include "mlir/Analysis/TopologicalSortUtils.h"
#include "mlir/IR/Dominance.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/CSE.h"

using namespace mlir;

namespace pw {
namespace {

bool holdsFloats(Value value) { return getElementTypeOrSelf(value).isFloat(); }

/// Calls `visit` for each value that the op, or an op inside it, computes with.
void forEachInput(Operation *op, const SymbolTable &symbols,
                  function_ref<void(Value)> visit) {
  op->walk([&](Operation *inner) {
    for (OpOperand &use : inner->getOpOperands())
      if (carriesDerivative(use) && !givesOnlySizes(use, symbols))
        visit(use.get());
  });
}

} // namespace

bool carriesDerivative(OpOperand &use) {
  return holdsFloats(use.get()) && !usesOnlyShape(use) &&
         !use.getOwner()->hasTrait<ZeroDerivative>();
}

void findVaried(Block &block, DenseSet<Value> &varied,
                const SymbolTable &symbols) {
  for (Operation &op : block) {
    bool isVaried = false;
    forEachInput(&op, symbols,
                 [&](Value input) { isVaried |= varied.contains(input); });
    if (isVaried)
      varied.insert_range(
          llvm::make_filter_range(op.getResults(), holdsFloats));
  }
}

DenseSet<Value> findActiveValues(func::FuncOp function, ArrayRef<int64_t> wrt,
                                 const SymbolTable &symbols) {
  return findActiveValues(
      function.front(),
      llvm::map_to_vector(wrt,
                          [&](int64_t position) {
                            return Value(function.getArgument(position));
                          }),
      symbols);
}

DenseSet<Value> findActiveValues(Block &block, ValueRange sources,
                                 const SymbolTable &symbols) {
  DenseSet<Value> varied(llvm::from_range, sources), active;
  findVaried(block, varied, symbols);
  for (Operation &op : llvm::reverse(block)) {
    auto isActive = [&](Value result) { return active.contains(result); };
    if (isa<func::ReturnOp>(op) || llvm::any_of(op.getResults(), isActive))
      forEachInput(&op, symbols, [&](Value input) {
        if (varied.contains(input))
          active.insert(input);
      });
  }
  return active;
}

InFlightDiagnostic refuseOp(Operation *op) {
  return op->emitOpError(
      "lies on a differentiated path, but has no derivative; "
      "use pw ops, pw.stop_gradient or a custom rule");
}

SmallVector<Value> getFloats(ValueRange values) {
  return llvm::filter_to_vector(
      values, [](Value value) { return isFloatTensor(value.getType()); });
}

Expr appendSeed(func::FuncOp function, Expr primal) {
  (void)function.insertArgument(function.getNumArguments(), primal.getType(),
                                nullptr, function.getLoc());
  return primal.with(function.getArguments().back()).apply<ConformOp>(primal);
}

void appendDerivative(func::FuncOp function, Expr primal, Expr derivative) {
  Value result =
      (derivative ? derivative : primal.zeros()).retype(primal.getType());
  (void)function.insertResult(function.getNumResults(), result.getType(),
                              nullptr);
  cast<func::ReturnOp>(function.front().getTerminator())
      .getOperandsMutable()
      .append(result);
}

void setResults(func::FuncOp function, ValueRange results) {
  // `results` may be the terminator's own operands.
  SmallVector<Value> values(results);
  function.front().getTerminator()->setOperands(values);
  function.setType(FunctionType::get(function.getContext(),
                                     function.getArgumentTypes(),
                                     ValueRange(values).getTypes()));
}

void Swept::replaceLoops(OpBuilder &builder) {
  if (successors.empty())
    return;
  for (auto &[op, results] : successors)
    replaceResults(builder, op, results);
  for (Operation *op : llvm::make_first_range(successors))
    op->erase();
  sortTopologically(builder.getInsertionBlock());
}

void cleanUp(func::FuncOp function) {
  IRRewriter rewriter(function.getContext());
  DominanceInfo dominance(function);
  eliminateCommonSubExpressions(rewriter, dominance, function);
  for (Operation &op :
       llvm::make_early_inc_range(llvm::reverse(function.front())))
    if (isOpTriviallyDead(&op) || (isa<func::CallOp>(op) && op.use_empty()))
      op.erase();
}

} // namespace pw
