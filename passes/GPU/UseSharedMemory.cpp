// The smallest temporaries go first, since a loop's state is small beside its
// tape, and is what each step waits for.

#include "passes/GPU/Layout.h"
#include "passes/GPU/Passes.h"
#include "passes/GPU/ThreadBlock.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "passes/Target/CostModel.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw {

#define GEN_PASS_DEF_GPUUSESHAREDMEMORYPASS
#include "passes/GPU/Passes.h.inc"

namespace {

/// With the padding that aligns the next array.
int64_t countBytes(int64_t count, MemRefType type) {
  return static_cast<int64_t>(
      llvm::alignTo(count * getByteWidth(type), gpu::maxVectorBytes));
}

/// Kernels take buffers of any memory, through CUDA's generic addresses. LLVM
/// finds the shared ones again.
void moveToShared(memref::AllocOp temporary, int64_t count, ParallelOp loop) {
  Type element = temporary.getType().getElementType();
  Value array = gpu::addSharedArray(loop, element, count);
  ImplicitLocOpBuilder builder(temporary.getLoc(), temporary);
  Value generic = memref::MemorySpaceCastOp::create(
      builder, MemRefType::get(count, element), array);
  temporary.replaceAllUsesWith(
      builder.createOrFold<memref::CastOp>(temporary.getType(), generic));
  temporary.erase();
}

void useSharedMemory(ParallelOp loop, int64_t room, Sizes &sizes) {
  for (memref::AllocaOp array : gpu::getSharedArrays(loop))
    room -= countBytes(array.getType().getNumElements(), array.getType());
  struct Candidate {
    memref::AllocOp temporary;
    int64_t count, bytes;
  };
  SmallVector<Candidate> candidates;
  loop.walk([&](memref::AllocOp temporary) {
    MemRefType type = temporary.getType();
    if (temporary.use_empty() || getLevelAround(temporary) != Level::block ||
        !type.getElementType().isIntOrIndexOrFloat() || type.getRank() != 1 ||
        type.getMemorySpace() || !type.getLayout().isIdentity())
      return;
    Size bound = sizes.getBound(temporary.getMixedSizes().front());
    int64_t count = bound ? getConstantIntValue(bound).value_or(0) : 0;
    if (count > 0 && count <= room)
      candidates.push_back({temporary, count, countBytes(count, type)});
  });
  std::ranges::stable_sort(candidates, {}, &Candidate::bytes);
  for (auto [temporary, count, bytes] : candidates) {
    room -= bytes;
    if (room >= 0)
      moveToShared(temporary, count, loop);
  }
}

struct GpuUseSharedMemory
    : impl::GpuUseSharedMemoryPassBase<GpuUseSharedMemory> {
  void runOnOperation() override {
    if (getOperation().isDeclaration())
      return;
    Sizes sizes(getOperation());
    int64_t room = std::min(CostModel(getOperation()).target.blockBytes,
                            gpu::maxStaticSharedBytes);
    for (ParallelOp loop : gpu::getBlockLoops(getOperation()))
      useSharedMemory(loop, room, sizes);
  }
};

} // namespace
} // namespace pw
