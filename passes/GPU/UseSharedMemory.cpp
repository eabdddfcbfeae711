// The smallest temporaries go first, since a loop's state is small beside its
// tape, and is what each step waits for. Those that never live together share
// their bytes.

#include "passes/GPU/Loops/Temporaries.h"
#include "passes/GPU/Passes.h"
#include "passes/GPU/SharedMemory.h"
#include "passes/GPU/ThreadBlock.h"

#include "dialects/kernel/Target.h"
#include "mlir/Dialect/GPU/IR/GPUDialect.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw {

#define GEN_PASS_DEF_GPUUSESHAREDMEMORYPASS
#include "passes/GPU/Passes.h.inc"

namespace gpu {
namespace {

struct Tenant {
  memref::AllocOp temporary;
  Lifetime lifetime;
  int64_t count, bytes, place = 0;
};

/// Returns the bytes that they take together. The longest lived go lowest, so
/// that they leave no gaps.
int64_t assignPlaces(MutableArrayRef<Tenant> tenants) {
  auto order = llvm::to_vector(llvm::make_pointer_range(tenants));
  std::ranges::stable_sort(order, std::greater(), [](Tenant *tenant) {
    return std::pair(tenant->lifetime.end - tenant->lifetime.begin,
                     tenant->bytes);
  });
  Arena arena;
  for (Tenant *tenant : order)
    tenant->place = arena.add(tenant->lifetime, tenant->bytes);
  return arena.getEnd();
}

/// Gives one array to tenants that overlap. Kernels take buffers of any memory,
/// through CUDA's generic addresses, and LLVM finds the shared ones again.
void moveToShared(ArrayRef<Tenant> tenants, int64_t end, ParallelOp loop) {
  Tenant first = tenants.front();
  bool isAlone = tenants.size() == 1;
  auto type =
      isAlone ? MemRefType::get(first.count,
                                first.temporary.getType().getElementType())
              : MemRefType::get(end - first.place, Builder(loop).getI8Type());
  Value array =
      addSharedArray(loop, type.getElementType(), type.getNumElements());
  for (Tenant tenant : tenants) {
    memref::AllocOp temporary = tenant.temporary;
    ImplicitLocOpBuilder builder(temporary.getLoc(), temporary);
    Value own = memref::MemorySpaceCastOp::create(builder, type, array);
    if (!isAlone)
      own = memref::ViewOp::create(
          builder,
          MemRefType::get(tenant.count, temporary.getType().getElementType()),
          own,
          arith::ConstantIndexOp::create(builder, tenant.place - first.place),
          ValueRange());
    temporary.replaceAllUsesWith(
        builder.createOrFold<memref::CastOp>(temporary.getType(), own));
    temporary.erase();
  }
}

void useSharedMemory(ParallelOp loop, int64_t room, Sizes &sizes) {
  for (memref::AllocaOp array : getSharedArrays(loop))
    room -= padSharedArray(
        array.getType().getNumElements() * getByteWidth(array.getType()),
        static_cast<int64_t>(array.getAlignment().value_or(0)));
  Lifetimes lifetimes(loop);
  SmallVector<Tenant> tenants;
  loop.walk([&](memref::AllocOp temporary) {
    if (temporary.use_empty() || getMemory(temporary) != Memory::Shared)
      return;
    Size bound = sizes.getBound(temporary.getMixedSizes().front());
    int64_t count = bound ? getConstantIntValue(bound).value_or(0) : 0;
    if (count > 0 && count <= room)
      tenants.push_back(
          {temporary, lifetimes.ofTemporary(temporary), count,
           padSharedArray(count * getByteWidth(temporary.getType()), 0)});
  });
  std::ranges::stable_sort(tenants, {}, &Tenant::bytes);
  while (!tenants.empty() && assignPlaces(tenants) > room)
    tenants.pop_back();

  std::ranges::stable_sort(tenants, {}, &Tenant::place);
  for (ArrayRef<Tenant> rest = tenants; !rest.empty();) {
    size_t count = 0;
    int64_t end = rest.front().place + 1;
    for (; count < rest.size() && rest[count].place < end; ++count)
      end = std::max(end, rest[count].place + rest[count].bytes);
    moveToShared(rest.take_front(count), end, loop);
    rest = rest.drop_front(count);
  }
}

} // namespace
} // namespace gpu

namespace {

struct GpuUseSharedMemory
    : impl::GpuUseSharedMemoryPassBase<GpuUseSharedMemory> {
  void runOnOperation() override {
    if (getOperation().isDeclaration())
      return;
    Sizes sizes(getOperation());
    for (ParallelOp loop : gpu::getBlockLoops(getOperation()))
      gpu::useSharedMemory(loop, Target::of(loop).blockBytes, sizes);
  }
};

} // namespace
} // namespace pw
