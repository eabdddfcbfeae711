// An inner loop starts from a copy of the outer loop's carry, and its result is
// copied back. If nothing else in the outer loop touches that carry, the two
// can be one buffer.

#include "passes/GPU/Passes.h"

#include "dialects/kernel/Analysis.h"
#include "dialects/kernel/Levels.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw {

#define GEN_PASS_DEF_GPUSHARECARRIESPASS
#include "passes/GPU/Passes.h.inc"

namespace {

/// The offset of an access to `count` neighbouring elements, by a kernel that
/// is directly in `loop`.
std::optional<int64_t> findRun(Operation *op, int64_t count, LoopOp loop) {
  auto fused = dyn_cast<FusedOp>(op->getParentOp());
  if (!isa<LoadOp, StoreOp>(op) || !fused || fused->getParentOp() != loop ||
      fused.getStaticSizes() != ArrayRef(count))
    return std::nullopt;
  Linear position = cast<AccessOpInterface>(op).getPosition();
  return isOneInteger(position.strides.front())
             ? getConstantIntValue(position.offset)
             : std::nullopt;
}

void shareCarry(memref::AllocOp carry, LoopOp loop, Sizes &sizes) {
  int64_t count = getVolume(carry.getMixedSizes()).value_or(0);
  LoadOp read;
  StoreOp back;
  for (Operation *user : carry->getUsers()) {
    if (!isa<AccessOpInterface>(user))
      return;
    if (!loop->isAncestor(user))
      continue;
    if (findRun(user, count, loop) != 0 ||
        (isa<LoadOp>(user) ? bool(std::exchange(read, cast<LoadOp>(user)))
                           : bool(std::exchange(back, cast<StoreOp>(user)))))
      return;
  }
  auto in = read && read->hasOneUse() ? dyn_cast<StoreOp>(*read->user_begin())
                                      : nullptr;
  LoadOp out = back ? back.getValue().getDefiningOp<LoadOp>() : nullptr;
  if (!in || !out || in.getBuffer() != out.getBuffer())
    return;
  auto inner = in.getBuffer().getDefiningOp<memref::AllocOp>();
  std::optional<int64_t> place = findRun(in, count, loop);
  Operation *first = in->getParentOp(), *last = back->getParentOp();
  if (!inner || !place || findRun(out, count, loop) != place ||
      inner->getParentOp() != loop || !getVolume(inner.getMixedSizes()) ||
      !first->isBeforeInBlock(last))
    return;
  // The place must keep its value from the end of a step to the next start.
  for (Operation *user : inner->getUsers()) {
    Operation *around = loop.getBody()->findAncestorOpInBlock(*user);
    std::optional<int64_t> other = findRun(user, count, loop);
    if (user != in && !isa<LoadOp>(user) &&
        !(first->isBeforeInBlock(around) && around->isBeforeInBlock(last)) &&
        !(other && std::abs(*other - *place) >= count))
      return;
  }

  for (Operation *op :
       {in.getOperation(), back.getOperation(), read.getOperation()})
    op->erase();
  eraseDeadOps(*last->getRegion(0).begin());
  inner->moveBefore(carry);
  for (Operation *user : llvm::to_vector(carry->getUsers())) {
    auto access = cast<AccessOpInterface>(user);
    Linear position = access.getPosition();
    position.offset = sizes.add(position.offset, sizes.constant(*place));
    access.setPosition(position);
  }
  carry.replaceAllUsesWith(inner.getResult());
  carry.erase();
}

struct GpuShareCarries : impl::GpuShareCarriesPassBase<GpuShareCarries> {
  void runOnOperation() override {
    for (LoopOp loop : listOps<LoopOp>(getOperation())) {
      if (loop.getIndependent() || getLevelAround(loop) != Level::device)
        continue;
      Sizes sizes(getOperation());
      for (auto carry :
           llvm::to_vector(loop->getBlock()->getOps<memref::AllocOp>()))
        shareCarry(carry, loop, sizes);
    }
  }
};

} // namespace
} // namespace pw
