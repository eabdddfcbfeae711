// Each function is converted on its own, since each has its own index width.

#include "passes/GPU/Passes.h"

#include "dialects/kernel/ChainOps.h"
#include "dialects/kernel/GpuOps.h"
#include "mlir/Conversion/GPUToNVVM/GPUToNVVMPass.h"
#include "mlir/Conversion/LLVMCommon/ConversionTarget.h"
#include "mlir/Conversion/LLVMCommon/MemRefBuilder.h"
#include "mlir/Conversion/LLVMCommon/Pattern.h"
#include "mlir/Dialect/ControlFlow/IR/ControlFlow.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/Vector/IR/VectorOps.h"
#include "passes/Lowering/ToLLVM.h"

using namespace mlir;
using mlir::gpu::GPUFuncOp;

namespace pw {

#define GEN_PASS_DEF_GPUTONVVMPASS
#include "passes/GPU/Passes.h.inc"

namespace {

/// Makes each buffer one pointer into global memory. Upstream would pass five
/// words for it.
void passBuffersAsPointers(GPUFuncOp function,
                           const LLVMTypeConverter &converter) {
  auto builder =
      ImplicitLocOpBuilder::atBlockBegin(function.getLoc(), &function.front());
  SmallVector<Type> types;
  for (BlockArgument argument :
       function.getArguments().take_front(function.getNumArguments())) {
    if (auto type = dyn_cast<MemRefType>(argument.getType())) {
      auto descriptor = MemRefDescriptor::poison(builder, builder.getLoc(),
                                                 converter.convertType(type));
      auto generic = LLVM::AddrSpaceCastOp::create(
          builder, builder.getType<LLVM::LLVMPointerType>(), argument);
      descriptor.setAlignedPtr(builder, builder.getLoc(), generic);
      argument.replaceAllUsesExcept(
          UnrealizedConversionCastOp::create(builder, type, Value(descriptor))
              .getResult(0),
          generic);
      argument.setType(builder.getType<LLVM::LLVMPointerType>(
          static_cast<unsigned>(NVVM::NVVMMemorySpace::Global)));
    }
    types.push_back(argument.getType());
  }
  function.setType(builder.getFunctionType(types, {}));
}

struct CopyAsyncLowering : ConvertOpToLLVMPattern<kernel::CopyAsyncOp> {
  using ConvertOpToLLVMPattern::ConvertOpToLLVMPattern;

  LogicalResult
  matchAndRewrite(kernel::CopyAsyncOp op, OpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    Location loc = op.getLoc();
    Value source = LLVM::AddrSpaceCastOp::create(
        rewriter, loc,
        getPtrType(static_cast<unsigned>(NVVM::NVVMMemorySpace::Global)),
        getStridedElementPtr(rewriter, loc, op.getSource().getType(),
                             adaptor.getSource(), adaptor.getFrom()));
    Value target = getStridedElementPtr(rewriter, loc, op.getTarget().getType(),
                                        adaptor.getTarget(), adaptor.getTo());
    // Only the widest copy can pass by the first-level cache.
    rewriter.replaceOpWithNewOp<NVVM::CpAsyncOp>(
        op, target, source, op.getBytes(),
        op.getBytes() == 16 ? NVVM::LoadCacheModifierKind::CG
                            : NVVM::LoadCacheModifierKind::CA,
        Value());
    return success();
  }
};

struct PeekLowering : ConvertOpToLLVMPattern<kernel::PeekOp> {
  using ConvertOpToLLVMPattern::ConvertOpToLLVMPattern;

  LogicalResult
  matchAndRewrite(kernel::PeekOp op, OpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    auto load = rewriter.replaceOpWithNewOp<LLVM::LoadOp>(
        op, op.getType(),
        getStridedElementPtr(rewriter, op.getLoc(), op.getBuffer().getType(),
                             adaptor.getBuffer(), adaptor.getIndex()),
        sizeof(int32_t));
    load.setOrdering(LLVM::AtomicOrdering::monotonic);
    load.setSyncscope("block");
    return success();
  }
};

struct SwapIfLowering : ConvertOpToLLVMPattern<kernel::SwapIfOp> {
  using ConvertOpToLLVMPattern::ConvertOpToLLVMPattern;

  LogicalResult
  matchAndRewrite(kernel::SwapIfOp op, OpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    Value outcome = LLVM::AtomicCmpXchgOp::create(
        rewriter, op.getLoc(),
        getStridedElementPtr(rewriter, op.getLoc(), op.getBuffer().getType(),
                             adaptor.getBuffer(), adaptor.getIndex()),
        adaptor.getExpected(), adaptor.getDesired(),
        LLVM::AtomicOrdering::monotonic, LLVM::AtomicOrdering::monotonic,
        "block");
    rewriter.replaceOpWithNewOp<LLVM::ExtractValueOp>(op, outcome,
                                                      ArrayRef<int64_t>{0});
    return success();
  }
};

void addOrderingPatterns(RewritePatternSet &patterns) {
  patterns.add(+[](kernel::CommitCopiesOp op, PatternRewriter &rewriter) {
    rewriter.replaceOpWithNewOp<NVVM::CpAsyncCommitGroupOp>(op);
    return success();
  });
  patterns.add(+[](kernel::AwaitCopiesOp op, PatternRewriter &rewriter) {
    rewriter.replaceOpWithNewOp<NVVM::CpAsyncWaitGroupOp>(op, op.getPending());
    return success();
  });
  patterns.add(+[](kernel::FenceOp op, PatternRewriter &rewriter) {
    rewriter.replaceOpWithNewOp<NVVM::MembarOp>(op, NVVM::MemScopeKind::GPU);
    return success();
  });
}

struct PointerLowering : ConvertOpToLLVMPattern<kernel::PointerOp> {
  using ConvertOpToLLVMPattern::ConvertOpToLLVMPattern;

  LogicalResult
  matchAndRewrite(kernel::PointerOp op, OpAdaptor adaptor,
                  ConversionPatternRewriter &rewriter) const override {
    Value pointer =
        MemRefDescriptor(adaptor.getBuffer()).alignedPtr(rewriter, op.getLoc());
    rewriter.replaceOp(op, rewriter.createOrFold<LLVM::AddrSpaceCastOp>(
                               op.getLoc(), op.getType(), pointer));
    return success();
  }
};

LogicalResult convert(ArrayRef<Operation *> ops, unsigned indexBits) {
  if (ops.empty())
    return success();
  MLIRContext *context = ops.front()->getContext();
  LowerToLLVMOptions options(context);
  options.overrideIndexBitwidth(indexBits);
  LLVMTypeConverter converter(context, options);
  configureGpuToNVVMTypeConverter(converter);
  for (Operation *op : ops) {
    auto function = dyn_cast<GPUFuncOp>(op);
    if (!function)
      continue;
    passBuffersAsPointers(function, converter);
    function->removeAttr(kernel::narrowAttrName);
    if (auto threads = dyn_cast_or_null<IntegerAttr>(
            function->removeAttr(kernel::maxThreadsAttrName));
        threads && !function.getKnownBlockSize())
      function->setAttr(NVVM::NVVMDialect::getMaxntidAttrName(),
                        DenseI32ArrayAttr::get(
                            context, static_cast<int32_t>(threads.getInt())));
  }
  RewritePatternSet patterns(context);
  // The least benefit, or sqrt and its kin would become calls of libdevice.
  populateGpuToNVVMConversionPatterns(converter, patterns, 0);
  patterns.add<CopyAsyncLowering, PeekLowering, SwapIfLowering>(converter);
  addOrderingPatterns(patterns);
  patterns.add<PointerLowering>(converter);
  LLVMConversionTarget target(*context);
  target.addLegalDialect<NVVM::NVVMDialect>();
  return kernel::convertToLLVM(ops, converter, target, std::move(patterns));
}

struct GpuToNVVM : impl::GpuToNVVMPassBase<GpuToNVVM> {
  void runOnOperation() override {
    for (auto device : getOperation().getOps<mlir::gpu::GPUModuleOp>()) {
      SmallVector<Operation *> narrow, wide;
      for (Operation &op : *device.getBody())
        (op.hasAttr(kernel::narrowAttrName) ? narrow : wide).push_back(&op);
      if (failed(convert(narrow, 32)) || failed(convert(wide, 64)))
        return signalPassFailure();
      // Code that needs an order among blocks has a kernel.fence of its own.
      device.walk([](LLVM::AtomicRMWOp atomic) {
        atomic.setOrdering(LLVM::AtomicOrdering::monotonic);
        atomic.setSyncscope("device");
      });
      SmallVector<UnrealizedConversionCastOp> casts;
      device.walk([&](UnrealizedConversionCastOp op) { casts.push_back(op); });
      reconcileUnrealizedCasts(casts);
    }
  }
};

} // namespace
} // namespace pw
