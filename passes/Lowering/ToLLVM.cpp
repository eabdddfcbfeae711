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
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "mlir/IR/Matchers.h"

using namespace mlir;

namespace pw::kernel {
namespace {

/// Accesses read nothing of a flat buffer's descriptor but its pointer.
struct BufferLowering : ConvertOpToLLVMPattern<BufferOp> {
  using ConvertOpToLLVMPattern::ConvertOpToLLVMPattern;

  LogicalResult
  matchAndRewrite(BufferOp op, OpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    // A GPU's scratch is global memory, and so is apart from its shared arrays.
    bool isOnDevice =
        !isa<ModuleOp>(op->getParentWithTrait<OpTrait::SymbolTable>());
    Value pointer = LLVM::IntToPtrOp::create(
        rewriter, op.getLoc(), getPtrType(isOnDevice), adaptor.getAddress());
    if (isOnDevice)
      pointer = LLVM::AddrSpaceCastOp::create(rewriter, op.getLoc(),
                                              getPtrType(), pointer);
    auto descriptor = MemRefDescriptor::poison(
        rewriter, op.getLoc(), typeConverter->convertType(op.getType()));
    descriptor.setAlignedPtr(rewriter, op.getLoc(), pointer);
    rewriter.replaceOp(op, {descriptor});
    return success();
  }
};

/// No target divides vectors of integers, so LLVM would take them apart too.
/// For AVX-512, it can then divide by 0 in a lane although the vector's divisor
/// was guarded. So each lane's divisor is frozen and tested where it is used.
template <typename Op>
void divideLaneByLane(Op op) {
  auto type = dyn_cast<VectorType>(op.getType());
  if (!type || matchPattern(op.getRhs(), m_Constant()))
    return;
  ImplicitLocOpBuilder builder(op.getLoc(), op);
  auto constant = [&](int64_t value) -> Value {
    return arith::ConstantIntOp::create(builder, type.getElementType(), value);
  };
  Value zero = constant(0), one = constant(1), result = op.getLhs();
  for (int64_t lane : llvm::seq(type.getNumElements())) {
    Value divisor = LLVM::FreezeOp::create(
        builder, vector::ExtractOp::create(builder, op.getRhs(), lane));
    Value isZero =
        arith::CmpIOp::create(builder, arith::CmpIPredicate::eq, divisor, zero);
    Value own = Op::create(
        builder, vector::ExtractOp::create(builder, op.getLhs(), lane),
        arith::SelectOp::create(builder, isZero, one, divisor));
    result = vector::InsertOp::create(builder, own, result, lane);
  }
  op.replaceAllUsesWith(result);
  op.erase();
}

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

  for (Operation *op : ops) {
    op->walk(divideLaneByLane<arith::DivSIOp>);
    op->walk(divideLaneByLane<arith::RemSIOp>);
  }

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
