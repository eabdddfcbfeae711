// Runs a tail in the block of its launch that finishes last. Each block makes
// its stores visible and counts itself, and the one that finds all the others
// counted goes on. No block waits for another, so they need not be resident
// together. Which block is last changes no bit, since the tail reads the
// partial results in its own fixed order.

#include "passes/GPU/Passes.h"
#include "passes/GPU/ThreadBlock.h"
#include "passes/GPU/ThreadCode.h"

#include "dialects/kernel/Analysis.h"
#include "dialects/kernel/GpuOps.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "passes/Lowering/RuntimeCalls.h"
#include "pw/abi.h"

using namespace mlir;
using namespace pw::kernel;
using mlir::arith::CmpIPredicate;
using mlir::gpu::LaunchOp;

namespace pw {

#define GEN_PASS_DEF_GPUAPPENDTAILSPASS
#include "passes/GPU/Passes.h.inc"

namespace gpu {
namespace {

/// The runtime's counters are 0 between kernels, and belong to the call's
/// stream.
Value getCounters(func::FuncOp function, SymbolTable &symbols) {
  Sizes sizes(function);
  Value frame = sizes.insert([](OpBuilder &at, Location loc) -> Value {
    return FrameOp::create(at, loc);
  });
  Value place = sizes.value(sizes.constant(PW_FRAME_THREADS));
  ImplicitLocOpBuilder builder(
      function.getLoc(),
      &*llvm::find_if_not(function.front(), [](Operation &op) {
        return Sizes::belongsToPrologue(&op);
      }));
  Type index = builder.getIndexType();
  Value launcher = memref::LoadOp::create(
      builder, BufferOp::create(builder, getBufferType(index), frame), place);
  return BufferOp::create(builder, getBufferType(builder.getI32Type()),
                          callRuntime(builder, builder.getLoc(), symbols,
                                      "pwrt_counters", launcher, index)
                              .front());
}

/// One thread acts for the block, between two barriers. The fences around its
/// atomic publish the block's stores, and let the block see all the others.
Value countBlock(LaunchOp launch, Value counters, Size thread,
                 ImplicitLocOpBuilder &builder) {
  Sizes at(builder, builder.getLoc());
  Type word = builder.getI32Type();
  auto constant = [&](int64_t value) -> Value {
    return arith::ConstantIntOp::create(builder, word, value);
  };
  Value first = at.value(at.constant(0)),
        missing = addSharedArray(launch, word, 1);
  auto isZero = [&](Value value) {
    return arith::CmpIOp::create(builder, CmpIPredicate::eq, value,
                                 constant(0));
  };
  writeIf(builder, at.compare(CmpIPredicate::eq, thread, at.constant(0)), [&] {
    FenceOp::create(builder);
    Value earlier = memref::AtomicRMWOp::create(
        builder, arith::AtomicRMWKind::addi, constant(1), counters, first);
    Value others = arith::SubIOp::create(
        builder,
        arith::IndexCastOp::create(builder, word, launch.getGridSize().x),
        constant(1));
    Value later = arith::SubIOp::create(builder, others, earlier);
    writeIf(builder, isZero(later), [&] {
      FenceOp::create(builder);
      memref::StoreOp::create(builder, constant(0), counters, first);
    });
    memref::StoreOp::create(builder, later, missing, first);
  });
  mlir::gpu::BarrierOp::create(builder);
  return isZero(memref::LoadOp::create(builder, missing, first));
}

void append(ParallelOp tail, LaunchOp launch, Value counters) {
  ImplicitLocOpBuilder builder(tail.getLoc(),
                               launch.getBody().front().getTerminator());
  Sizes at(builder, builder.getLoc());
  Value thread = at.value(getThreadNumber(launch, builder)),
        zero = at.value(at.constant(0));
  tail.walk([&](mlir::gpu::ThreadIdOp own) {
    own.replaceAllUsesWith(thread);
    own.erase();
  });
  for (memref::AllocaOp array : getSharedArrays(tail))
    array->moveBefore(&launch.getBody().front().front());
  mlir::gpu::BarrierOp::create(builder);
  writeIf(builder,
          counters ? countBlock(launch, counters, thread, builder) : nullptr,
          [&] {
            IRRewriter(builder).inlineBlockBefore(
                tail.getBody(), builder.getBlock(), builder.getInsertionPoint(),
                {zero, zero});
          });
  if (!tail->hasAttr(narrowAttrName))
    launch->removeAttr(narrowAttrName);
  tail.erase();
}

} // namespace
} // namespace gpu

namespace {

struct GpuAppendTails : impl::GpuAppendTailsPassBase<GpuAppendTails> {
  void runOnOperation() override {
    SymbolTable symbols(getOperation());
    for (auto function : llvm::to_vector(getOperation().getOps<func::FuncOp>()))
      if (failed(appendTails(function, symbols)))
        return signalPassFailure();
  }

  static LogicalResult appendTails(func::FuncOp function,
                                   SymbolTable &symbols) {
    Value counters;
    for (ParallelOp tail : gpu::getBlockLoops(function)) {
      if (!tail->hasAttr(tailAttrName))
        continue;
      Operation *before = tail->getPrevNode();
      while (before && !isa<LaunchOp>(before) && isMemoryEffectFree(before))
        before = before->getPrevNode();
      auto launch = dyn_cast_or_null<LaunchOp>(before);
      if (!launch || !isOneInteger(tail.getChunks()) ||
          getConstantIntValue(launch.getGridSizeX()) < 1 ||
          getVolume({launch.getBlockSizeX(), launch.getBlockSizeY()}) !=
              gpu::countThreads(tail))
        return tail.emitOpError("must be one chunk, right behind a launch that "
                                "has a known number of blocks of its threads");
      launch->moveBefore(tail);
      bool isAlone = isOneInteger(launch.getGridSizeX());
      if (!counters && !isAlone)
        counters = gpu::getCounters(function, symbols);
      gpu::append(tail, launch, isAlone ? nullptr : counters);
    }
    return success();
  }
};

} // namespace
} // namespace pw
