// Kernel N becomes @kernelN of one gpu.module, with a parameter for each value
// that it takes from the host. The host hands those to pwrt_launch as words.
// Where it reads the device's memory, as for a loop's condition, it must wait.

#include "passes/GPU/Layout.h"
#include "passes/GPU/LibraryProduct.h"
#include "passes/GPU/Passes.h"
#include "passes/GPU/ThreadBlock.h"

#include "dialects/kernel/GpuOps.h"
#include "dialects/kernel/Target.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/GPU/Utils/GPUUtils.h"
#include "mlir/Dialect/LLVMIR/LLVMDialect.h"
#include "mlir/Dialect/LLVMIR/NVVMDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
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
  explicit Outliner(ModuleOp module)
      : hostSymbols(module),
        maxSharedBytes(std::max(Target::of(module).blockBytes,
                                gpu::maxStaticSharedBytes)) {
    auto builder = OpBuilder::atBlockBegin(module.getBody());
    device = mlir::gpu::GPUModuleOp::create(builder, module.getLoc(),
                                            deviceModuleName);
  }

  LogicalResult outline(func::FuncOp function) {
    // --pw-plan-scratch adds it as the number of threads.
    launcher = function.getArguments().back();
    findHostData(function);
    WalkResult result = function.walk([&](Operation *op) -> WalkResult {
      if (auto call = dyn_cast<func::CallOp>(op); call && !isOnHost(op))
        if (auto callee = hostSymbols.lookup<func::FuncOp>(call.getCallee());
            callee && callee.isDeclaration())
          return call.emitOpError("cannot call the host's function @")
                 << call.getCallee() << " in a kernel on a GPU";
      if (!isa<MatmulOp, LaunchOp, ParallelOp>(op))
        return WalkResult::advance();
      if (!isOnHost(op))
        return op->emitOpError("cannot be inside another kernel on a GPU");
      if (auto matmul = dyn_cast<MatmulOp>(op)) {
        callLibrary(matmul);
        return WalkResult::advance();
      }
      if (isa<ParallelOp>(op))
        return op->emitOpError("needs --pw-gpu-form-launches first");
      return outline(cast<LaunchOp>(op));
    });
    function.walk([&](memref::LoadOp load) {
      if (isOnHost(load) && isDeviceBuffer(load.getMemref()))
        fetch(load);
    });
    eraseDeadOps(function.front());
    return failure(result.wasInterrupted());
  }

  /// Constants and slow paths are only used by kernels, but for the host's
  /// data.
  LogicalResult moveHelpers(ModuleOp module, ArrayRef<func::FuncOp> hosts) {
    auto isHelper = [&](Operation *op) {
      auto function = dyn_cast_or_null<func::FuncOp>(op);
      auto global = dyn_cast_or_null<memref::GlobalOp>(op);
      return (global && !hostData.contains(global)) ||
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
  static bool isOnHost(Operation *op) { return !gpu::findLaunch(op); }

  /// A constant whose address the host hands to the runtime, such as the text
  /// of a message, stays in the host's memory.
  void findHostData(func::FuncOp function) {
    function.walk([&](memref::ExtractAlignedPointerAsIndexOp address) {
      auto constant = address.getSource().getDefiningOp<memref::GetGlobalOp>();
      if (constant && constant->hasOneUse() && isOnHost(address))
        hostData.insert(hostSymbols.lookup(constant.getName()));
    });
  }

  /// The host has only its stack and the frame.
  static bool isDeviceBuffer(TypedValue<MemRefType> buffer) {
    auto placed = buffer.getDefiningOp<BufferOp>();
    return buffer.getType().getRank() == 1 &&
           buffer.getType().getElementType().isIntOrIndexOrFloat() &&
           !buffer.getDefiningOp<memref::AllocaOp>() &&
           !(placed && placed.getAddress().getDefiningOp<FrameOp>());
  }

  /// Outside any loop, where each step would take more of the stack.
  static Value reserve(Operation *user, Type element, size_t count) {
    while (!isa<func::FuncOp>(user->getParentOp()))
      user = user->getParentOp();
    OpBuilder builder(user);
    return memref::AllocaOp::create(
        builder, user->getLoc(),
        MemRefType::get(static_cast<int64_t>(count), element));
  }

  void fetch(memref::LoadOp load) {
    ImplicitLocOpBuilder builder(load.getLoc(), load);
    Value copy = reserve(load, load.getType(), 1);
    callRuntime(builder, load.getLoc(), hostSymbols, "pwrt_fetch",
                {launcher, toWord(builder, copy),
                 getAddress(builder, load.getLoc(), load.getMemRef(),
                            load.getIndices().front()),
                 arith::ConstantIndexOp::create(builder,
                                                getByteWidth(load.getType()))});
    load->setOperands({copy, arith::ConstantIndexOp::create(builder, 0)});
  }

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

  /// Aligns the shared arrays, and gives the bytes of dynamic shared memory
  /// that they need.
  FailureOr<int64_t> describeSharedArrays(GPUFuncOp function, LaunchOp launch) {
    Builder builder(function);
    SmallVector<int64_t> alignments;
    if (auto stated =
            launch->getAttrOfType<DenseI64ArrayAttr>(sharedAlignmentsAttrName))
      llvm::append_range(alignments, stated.asArrayRef());
    alignments.resize(function.getNumWorkgroupAttributions());
    int64_t bytes = 0, gaps = 0;
    bool hasVectors = false;
    for (auto [number, array, alignment] :
         llvm::enumerate(function.getWorkgroupAttributions(), alignments)) {
      auto type = cast<MemRefType>(array.getType());
      if (!type.hasStaticShape() || alignment > gpu::maxSharedAlignment ||
          (alignment && !llvm::isPowerOf2_64(alignment)))
        return launch.emitOpError()
               << "needs shared arrays of known sizes, whose alignments are "
                  "powers of two up to "
               << gpu::maxSharedAlignment;
      if (alignment ||
          !llvm::all_of(array.getUsers(),
                        llvm::IsaPred<memref::LoadOp, memref::StoreOp>)) {
        hasVectors = true;
        alignment = std::max<int64_t>(alignment, gpu::maxVectorBytes);
        function.setWorkgroupAttributionAttr(
            number,
            builder.getStringAttr(LLVM::LLVMDialect::getAlignAttrName()),
            builder.getI64IntegerAttr(alignment));
        gaps += alignment - gpu::maxVectorBytes;
      }
      bytes += gpu::padSharedArray(type.getNumElements() * getByteWidth(type),
                                   alignment);
    }
    // ptxas may order static arrays so that each needs a gap before it.
    bool isDynamic = bytes + gaps > gpu::maxStaticSharedBytes;
    if (bytes > maxSharedBytes)
      return launch.emitError()
             << "a kernel here needs " << bytes
             << " bytes of shared memory, but a block has " << maxSharedBytes;
    SmallVector<StringRef> marks;
    // Since an array's size is known, LLVM would let every thread read an
    // element that one thread is to update, and then drop the value. The
    // attribute for race checkers forbids that, and adds no code here.
    if (hasVectors)
      marks.push_back("sanitize_thread");
    if (isDynamic)
      marks.push_back(gpu::dynamicSharedAttrName);
    if (!marks.empty())
      function->setAttr("passthrough", builder.getStrArrayAttr(marks));
    return isDynamic ? bytes : 0;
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
    FailureOr<int64_t> sharedBytes = describeSharedArrays(function, launch);
    if (failed(sharedBytes))
      return failure();
    if (auto blocks = launch->getAttrOfType<IntegerAttr>(minBlocksAttrName))
      function->setAttr(NVVM::NVVMDialect::getMinctasmAttrName(),
                        Builder(function).getI32IntegerAttr(
                            static_cast<int32_t>(blocks.getInt())));
    for (StringRef name : {kernel::narrowAttrName, kernel::maxThreadsAttrName})
      if (Attribute value = launch->getAttr(name))
        function->setAttr(name, value);

    ImplicitLocOpBuilder builder(launch.getLoc(), launch);
    Sizes sizes(builder, launch.getLoc());
    auto constant = [&](size_t value) {
      return sizes.value(sizes.constant(static_cast<int64_t>(value)));
    };
    Value words = reserve(launch, builder.getIndexType(), captures.size());
    for (auto [slot, value] : llvm::enumerate(captures))
      memref::StoreOp::create(builder, toWord(builder, value), words,
                              constant(slot));
    // The upper half of the kernel's word is its dynamic shared memory.
    callRuntime(builder, launch.getLoc(), hostSymbols, "pwrt_launch",
                {launcher, constant(kernels++ | *sharedBytes << 32),
                 launch.getGridSizeX(), launch.getBlockSizeX(),
                 launch.getBlockSizeY(), toWord(builder, words),
                 constant(captures.size())});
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
    SmallVector<Value> operands{launcher, gpu::describeForm(builder, matmul)};
    llvm::append_range(operands, matmul.getSizes());
    for (auto [buffer, layout] :
         {std::pair(matmul.getLhs(), matmul.getLhsLayout()),
          std::pair(matmul.getRhs(), matmul.getRhsLayout())}) {
      operands.push_back(getAddress(builder, loc, buffer, layout.front()));
      llvm::append_range(operands, layout.drop_front());
    }
    operands.push_back(
        getAddress(builder, loc, matmul.getOut(), matmul.getOffset()));
    callRuntime(builder, loc, hostSymbols, "pwrt_launch_matmul", operands);
    matmul.erase();
  }

  SymbolTable hostSymbols;
  int64_t maxSharedBytes;
  mlir::gpu::GPUModuleOp device;
  DenseSet<Operation *> hostData;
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
