#include "passes/Lowering/ToLLVM.h"

#include "dialects/kernel/Ops.h"
#include "mlir/Conversion/ArithToLLVM/ArithToLLVM.h"
#include "mlir/Conversion/ControlFlowToLLVM/ControlFlowToLLVM.h"
#include "mlir/Conversion/FuncToLLVM/ConvertFuncToLLVM.h"
#include "mlir/Conversion/LLVMCommon/Pattern.h"
#include "mlir/Conversion/MathToLLVM/MathToLLVM.h"
#include "mlir/Conversion/MemRefToLLVM/MemRefToLLVM.h"
#include "mlir/Conversion/SCFToControlFlow/SCFToControlFlow.h"
#include "mlir/Conversion/UBToLLVM/UBToLLVM.h"
#include "mlir/Conversion/VectorToLLVM/ConvertVectorToLLVM.h"
#include "mlir/Dialect/Arith/Transforms/Passes.h"
#include "mlir/Dialect/SCF/IR/SCF.h"

using namespace mlir;

namespace pw::kernel {
namespace {

/// Accesses read nothing of a flat buffer's descriptor but its pointer.
struct BufferLowering : ConvertOpToLLVMPattern<BufferOp> {
  using ConvertOpToLLVMPattern::ConvertOpToLLVMPattern;

  LogicalResult
  matchAndRewrite(BufferOp op, OpAdaptor adaptor,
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

ConversionConfig getConfig() {
  ConversionConfig config;
  config.allowPatternRollback = false;
  config.foldingMode = DialectConversionFoldingMode::Never;
  return config;
}

/// A step of its own: in one with the branches' conversion, upstream reads
/// freed memory where a loop yields an argument unchanged.
LogicalResult lowerLoops(ArrayRef<Operation *> ops, MLIRContext &context) {
  ConversionTarget target(context);
  target.addIllegalDialect<scf::SCFDialect>();
  target.markUnknownOpDynamicallyLegal([](Operation *) { return true; });
  RewritePatternSet patterns(&context);
  populateSCFToControlFlowConversionPatterns(patterns);
  return applyPartialConversion(ops, target, std::move(patterns), getConfig());
}

} // namespace

LogicalResult convertToLLVM(ArrayRef<Operation *> ops,
                            LLVMTypeConverter &converter,
                            const ConversionTarget &target,
                            RewritePatternSet patterns) {
  for (Operation *op : ops)
    if (auto function = dyn_cast<func::FuncOp>(op);
        function && function.isPrivate() && !function.isDeclaration())
      op->setAttr(
          "llvm.linkage",
          LLVM::LinkageAttr::get(op->getContext(), LLVM::Linkage::Internal));

  patterns.add<BufferLowering>(converter);
  arith::populateCeilFloorDivExpandOpsPatterns(patterns);
  arith::populateArithToLLVMConversionPatterns(converter, patterns);
  cf::populateControlFlowToLLVMConversionPatterns(converter, patterns);
  ub::populateUBToLLVMConversionPatterns(converter, patterns);
  populateFuncToLLVMConversionPatterns(converter, patterns);
  populateMathToLLVMConversionPatterns(converter, patterns);
  populateFinalizeMemRefToLLVMConversionPatterns(converter, patterns);
  populateVectorToLLVMConversionPatterns(converter, patterns);
  return success(succeeded(lowerLoops(ops, *patterns.getContext())) &&
                 succeeded(applyFullConversion(ops, target, std::move(patterns),
                                               getConfig())));
}

} // namespace pw::kernel
