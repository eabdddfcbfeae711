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
    for (auto function : module.getOps<func::FuncOp>())
      if (function.isPublic() && failed(inlineCalls(function, getCallee)))
        return signalPassFailure();
    for (auto function :
         llvm::make_early_inc_range(module.getOps<func::FuncOp>())) {
      function->removeAttr(customVjpAttrName);
      function->removeAttr(customJvpAttrName);
      if (!function.isPublic())
        function.erase();
    }
  }
};

} // namespace
} // namespace pw
