#include "passes/CPU/Passes.h"

#include "dialects/kernel/Ops.h"
#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVM.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/LLVMCommon/Pattern.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/MemRefToLLVM/MemRefToLLVM.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"

using namespace mlir;

namespace pw {

#define GEN_PASS_DEF_TOLLVMPASS
#include "passes/CPU/Passes.h.inc"

namespace {

/// Accesses read nothing of a flat buffer's descriptor but its pointer.
struct BufferLowering : ConvertOpToLLVMPattern<kernel::BufferOp> {
  using ConvertOpToLLVMPattern::ConvertOpToLLVMPattern;

  LogicalResult
  matchAndRewrite(kernel::BufferOp op, OpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    Value pointer = LLVM::IntToPtrOp::create(
        rewriter, op.getLoc(), getPtrType(), adaptor.getAddress());
    auto descriptor = MemRefDescriptor::poison(
        rewriter, op.getLoc(), typeConverter->convertType(op.getType()));
    descriptor.setAlignedPtr(rewriter, op.getLoc(), pointer);
    rewriter.replaceOp(op, {descriptor});
    return success();
  }
};

struct ToLLVM : impl::ToLLVMPassBase<ToLLVM> {
  void runOnOperation() override {
    DenseSet<StringAttr> internal;
    for (auto function : getOperation().getOps<func::FuncOp>())
      if (function.isPrivate() && !function.isDeclaration())
        internal.insert(function.getNameAttr());

    LLVMTypeConverter converter(&getContext());
    RewritePatternSet patterns(&getContext());
    patterns.add<BufferLowering>(converter);
    populateSCFToControlFlowConversionPatterns(patterns);
    arith::populateCeilFloorDivExpandOpsPatterns(patterns);
    arith::populateArithToLLVMConversionPatterns(converter, patterns);
    cf::populateControlFlowToLLVMConversionPatterns(converter, patterns);
    ub::populateUBToLLVMConversionPatterns(converter, patterns);
    populateFuncToLLVMConversionPatterns(converter, patterns);
    populateMathToLLVMConversionPatterns(converter, patterns);
    populateFinalizeMemRefToLLVMConversionPatterns(converter, patterns);
    populateVectorToLLVMConversionPatterns(converter, patterns);
    LLVMConversionTarget target(getContext());
    target.addLegalOp<ModuleOp>();
    ConversionConfig config;
    config.allowPatternRollback = false;
    config.foldingMode = DialectConversionFoldingMode::Never;
    if (failed(applyFullConversion(getOperation(), target, std::move(patterns),
                                   config)))
      return signalPassFailure();

    for (auto function : getOperation().getOps<LLVM::LLVMFuncOp>())
      if (internal.contains(function.getNameAttr()))
        function.setLinkage(LLVM::Linkage::Internal);
  }
};

} // namespace
} // namespace pw
