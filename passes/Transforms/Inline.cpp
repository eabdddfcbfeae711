#include "passes/Transforms/Bodies.h"
#include "passes/Transforms/Calls.h"
#include "passes/Transforms/Passes.h"

#include "dialects/pw/Ops.h"

using namespace mlir;

namespace pw {

#define GEN_PASS_DEF_INLINEPASS
#include "passes/Transforms/Passes.h.inc"

namespace {

// Upstream's inliner works bottom-up, which is quadratic in the depth of calls.
struct Inline : impl::InlinePassBase<Inline> {
  void runOnOperation() override {
    ModuleOp module = getOperation();
    if (failed(prepareCalls(module)))
      return signalPassFailure();
    SymbolTable symbols(module);
    auto getCallee = [&](Operation *op) -> FailureOr<func::FuncOp> {
      if (auto transform = dyn_cast<TransformOpInterface>(op))
        return op->emitOpError()
               << "cannot be inlined; run --pw-"
               << (transform.getTransform() == Transform::vmap ? "vmap"
                                                               : "autodiff")
               << " first";
      auto call = dyn_cast<func::CallOp>(op);
      return call ? symbols.lookup<func::FuncOp>(call.getCallee()) : nullptr;
    };
    std::function<LogicalResult(func::FuncOp)> flatten =
        [&](func::FuncOp function) {
          return success(succeeded(inlineCalls(function, getCallee)) &&
                         succeeded(rewriteBodies(function, symbols, flatten)));
        };
    for (auto function : llvm::to_vector(module.getOps<func::FuncOp>())) {
      if (function.isPublic() && failed(flatten(function)))
        return signalPassFailure();
      function->removeAttr(customVjpAttrName);
      function->removeAttr(customJvpAttrName);
    }
    eraseUnusedFunctions(module, true);
  }
};

} // namespace
} // namespace pw
