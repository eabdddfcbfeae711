#include "passes/Lowering/Passes.h"

#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "passes/Lowering/ToLLVM.h"

using namespace mlir;

namespace pw {

#define GEN_PASS_DEF_TOLLVMPASS
#include "passes/Lowering/Passes.h.inc"

namespace {

struct ToLLVM : impl::ToLLVMPassBase<ToLLVM> {
  void runOnOperation() override {
    // A device's code is in a module of its own.
    auto ops = llvm::filter_to_vector(
        llvm::make_pointer_range(*getOperation().getBody()),
        [](Operation *op) { return !op->hasTrait<OpTrait::SymbolTable>(); });
    LLVMTypeConverter converter(&getContext());
    if (!ops.empty() && failed(kernel::convertToLLVM(
                            ops, converter, LLVMConversionTarget(getContext()),
                            RewritePatternSet(&getContext()))))
      signalPassFailure();
  }
};

} // namespace
} // namespace pw
