// Kernel N becomes @kernelN of one gpu.module, with a parameter for each value
// that it takes from the host. The host hands those to pwrt_launch as words.

#include "passes/GPU/Passes.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/GPU/Utils/GPUUtils.h"
#include "mlir/Transforms/RegionUtils.h"
#include "passes/Lowering/Preconditions.h"
#include "passes/Lowering/RuntimeCalls.h"
#include "pw/abi.h"

using namespace mlir;
using namespace pw::kernel;
using mlir::gpu::GPUFuncOp;
using mlir::gpu::LaunchOp;

namespace pw {

#define GEN_PASS_DEF_GPUOUTLINEPASS
#include "passes/GPU/Passes.h.inc"

namespace {

class Outliner {
public:
  explicit Outliner(ModuleOp module) : hostSymbols(module) {
    auto builder = OpBuilder::atBlockBegin(module.getBody());
    device = mlir::gpu::GPUModuleOp::create(builder, module.getLoc(),
                                            deviceModuleName);
  }

  LogicalResult outline(func::FuncOp function) {
    // --pw-plan-scratch adds it as the number of threads.
    launcher = function.getArguments().back();
    WalkResult result = function.walk([&](Operation *op) -> WalkResult {
      if (auto matmul = dyn_cast<kernel::MatmulOp>(op))
        callLibrary(matmul);
      else if (auto launch = dyn_cast<LaunchOp>(op))
        return outline(launch);
      return WalkResult::advance();
    });
    eraseDeadOps(function.front());
    return failure(result.wasInterrupted());
  }

  /// Constants and slow paths are only used by kernels.
  LogicalResult moveHelpers(ModuleOp module, ArrayRef<func::FuncOp> hosts) {
    auto isHelper = [](Operation *op) {
      auto function = dyn_cast_or_null<func::FuncOp>(op);
      return isa_and_nonnull<memref::GlobalOp>(op) ||
             (function && function.isPrivate() && !function.isDeclaration());
    };
    for (func::FuncOp host : hosts)
      if (auto uses = SymbolTable::getSymbolUses(&host.getBody()))
        for (const SymbolTable::SymbolUse &use : *uses)
          if (isHelper(
                  hostSymbols.lookup(use.getSymbolRef().getRootReference())))
            return use.getUser()->emitOpError()
                   << "is outside any launch, but " << use.getSymbolRef()
                   << " goes to the device";
    for (Operation &op : llvm::make_early_inc_range(*module.getBody()))
      if (isHelper(&op))
        op.moveBefore(device.getBody(), device.getBody()->begin());
    return success();
  }

private:
  static void sinkConstants(Region &region) {
    llvm::SetVector<Value> used;
    getUsedValuesDefinedAbove(region, used);
    auto builder = OpBuilder::atBlockBegin(&region.front());
    for (Value value : used)
      if (isa_and_nonnull<arith::ConstantOp, memref::GetGlobalOp>(
              value.getDefiningOp()))
        replaceAllUsesInRegionWith(
            value, builder.clone(*value.getDefiningOp())->getResult(0), region);
  }

  LogicalResult outline(LaunchOp launch) {
    sinkConstants(launch.getBody());
    SmallVector<Value> captures;
    GPUFuncOp function = outlineKernelFunc(
        launch, PW_KERNEL_PREFIX + std::to_string(kernels), captures);
    device.push_back(function);
    if (captures.size() > PW_MAX_KERNEL_WORDS)
      return launch.emitError()
             << "a kernel here needs " << captures.size()
             << " buffers and sizes, but a GPU takes at most "
             << int{PW_MAX_KERNEL_WORDS};
    for (StringRef name : {kernel::narrowAttrName, kernel::maxThreadsAttrName})
      if (Attribute value = launch->getAttr(name))
        function->setAttr(name, value);

    ImplicitLocOpBuilder builder(launch.getLoc(), launch);
    Sizes sizes(builder, launch.getLoc());
    auto constant = [&](size_t value) {
      return sizes.value(sizes.constant(static_cast<int64_t>(value)));
    };
    Value words = memref::AllocaOp::create(
        builder, MemRefType::get(static_cast<int64_t>(captures.size()),
                                 builder.getIndexType()));
    for (auto [slot, value] : llvm::enumerate(captures))
      memref::StoreOp::create(builder, toWord(builder, value), words,
                              constant(slot));
    callRuntime(builder, launch.getLoc(), hostSymbols, "pwrt_launch",
                {launcher, constant(kernels++), launch.getGridSizeX(),
                 launch.getBlockSizeX(), launch.getBlockSizeY(),
                 toWord(builder, words), constant(captures.size())});
    launch.erase();
    return success();
  }

  /// The device reads as many of the word's low bytes as the type has.
  static Value toWord(ImplicitLocOpBuilder &builder, Value value) {
    Type type = value.getType();
    if (isa<MemRefType>(type))
      return memref::ExtractAlignedPointerAsIndexOp::create(builder, value);
    if (type.isFloat())
      value = arith::BitcastOp::create(
          builder, builder.getIntegerType(type.getIntOrFloatBitWidth()), value);
    if (type.isIndex())
      return value;
    return arith::IndexCastUIOp::create(builder, builder.getIndexType(), value);
  }

  void callLibrary(kernel::MatmulOp matmul) {
    OpBuilder builder(matmul);
    Location loc = matmul.getLoc();
    SmallVector<Value> operands{
        launcher, arith::ConstantIndexOp::create(
                      builder, loc, getByteWidth(matmul.getOut().getType()))};
    llvm::append_range(operands, matmul.getSizes());
    for (auto [buffer, layout] :
         {std::pair(matmul.getLhs(), matmul.getLhsLayout()),
          std::pair(matmul.getRhs(), matmul.getRhsLayout())}) {
      operands.push_back(getAddress(builder, loc, buffer, layout.front()));
      llvm::append_range(operands, layout.drop_front());
    }
    operands.push_back(
        getAddress(builder, loc, matmul.getOut(), builder.getIndexAttr(0)));
    callRuntime(builder, loc, hostSymbols, "pwrt_launch_matmul", operands);
    matmul.erase();
  }

  SymbolTable hostSymbols;
  mlir::gpu::GPUModuleOp device;
  Value launcher;
  size_t kernels = 0;
};

struct GpuOutline : impl::GpuOutlinePassBase<GpuOutline> {
  void runOnOperation() override {
    auto functions = getPlannedFunctions(getOperation());
    if (failed(functions))
      return signalPassFailure();
    if (Operation *device = getOperation().lookupSymbol(deviceModuleName)) {
      device->emitOpError("has the name that the kernels' module needs");
      return signalPassFailure();
    }
    Outliner outliner(getOperation());
    for (func::FuncOp function : *functions)
      if (failed(outliner.outline(function)))
        return signalPassFailure();
    if (failed(outliner.moveHelpers(getOperation(), *functions)))
      signalPassFailure();
  }
};

} // namespace
} // namespace pw
