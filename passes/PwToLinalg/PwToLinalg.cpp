#include "passes/PwToLinalg/Converter.h"
#include "passes/PwToLinalg/Passes.h"
#include "passes/Transforms/Bodies.h"
#include "passes/Transforms/Calls.h"

#include "dialects/kernel/Analysis.h"
#include "dialects/pw/Ops.h"
#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "mlir/Dialect/Math/IR/Math.h"

using namespace mlir;

namespace pw {

#define GEN_PASS_DEF_PWTOLINALGPASS
#include "passes/PwToLinalg/Passes.h.inc"

namespace {

/// Returns whether the result refuses sizes that stretching would accept.
FailureOr<bool> convertFunction(func::FuncOp function,
                                const SymbolTable &symbols, bool stretches) {
  decomposeOps(function);
  Block &body = function.front();
  auto ops = llvm::to_vector(llvm::make_pointer_range(body));
  // A stop, so that none of the original ops is taken for the prologue.
  auto builder = OpBuilder::atBlockBegin(&body);
  UnrealizedConversionCastOp::create(builder, function.getLoc(),
                                     builder.getIndexType(), ValueRange());

  kernel::Sizes sizes(function);
  SizeSolver solver(function, symbols, sizes, stretches);
  if (failed(solver.solve(ops)))
    return failure();
  convertToLinalg(ops, solver, sizes);
  kernel::pruneLoops(body);
  return solver.assumedEqualSizes();
}

struct PwToLinalg : impl::PwToLinalgPassBase<PwToLinalg> {
  using Base::Base;

  void runOnOperation() override {
    if (failed(prepareCalls(getOperation())))
      return signalPassFailure();
    // A pass on functions may erase a dead loop, but not that loop's body.
    eraseUnusedFunctions(getOperation());
    SymbolTable symbols(getOperation());
    // A body is converted where it runs.
    llvm::SetVector<Operation *> bodies;
    getOperation().walk([&](ControlOpInterface op) {
      for (FlatSymbolRefAttr name : op.getBodies())
        bodies.insert(symbols.lookup(name.getAttr()));
    });
    for (auto function : llvm::to_vector(getOperation().getOps<func::FuncOp>()))
      if (!function.isDeclaration() && !bodies.contains(function) &&
          failed(convertForms(function, symbols)))
        return signalPassFailure();
    for (Operation *body : bodies)
      symbols.erase(body);
  }

  LogicalResult convertForms(func::FuncOp function, SymbolTable &symbols) {
    if (!function.getBody().hasOneBlock())
      return function.emitOpError("needs a body of exactly one block");
    if (!equalForm || !stretchedForm)
      return convertFunction(function, symbols, !equalForm);
    OwningOpRef<func::FuncOp> general = function.clone();
    FailureOr<bool> needsFallback = [&] {
      // A `?` that meets both 3 and 4 is no error: it may be 1.
      ScopedDiagnosticHandler quiet(&getContext(), [](Diagnostic &) {});
      return convertFunction(function, symbols, false);
    }();
    if (failed(needsFallback)) {
      function.getBody().takeBody(general->getBody());
      return convertFunction(function, symbols, true);
    }
    if (!*needsFallback)
      return success();
    func::FuncOp fallback = general.release();
    fallback.setName((function.getName() + ".stretched").str());
    StringAttr name =
        symbols.insert(fallback, std::next(function->getIterator()));
    function->setAttr(kernel::fallbackAttrName, FlatSymbolRefAttr::get(name));
    return convertFunction(fallback, symbols, true);
  }
};

} // namespace
} // namespace pw
