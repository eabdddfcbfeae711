// The kernels of a block-level loop run in turn on the same threads. A barrier
// stands between two accesses only if one writes what another thread may touch
// in the other.

#include "passes/GPU/Kernels.h"
#include "passes/GPU/Loops/BlockLayout.h"
#include "passes/GPU/Loops/Temporaries.h"
#include "passes/GPU/Passes.h"
#include "passes/GPU/ThreadBlock.h"

#include "mlir/Dialect/GPU/IR/GPUDialect.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "llvm/ADT/SetVector.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw {

#define GEN_PASS_DEF_GPUINSERTBARRIERSPASS
#include "passes/GPU/Passes.h.inc"

namespace gpu {
namespace {

struct Touch {
  /// Null for all memory.
  Value buffer;
  bool writes = true;
  /// Of a block's temporary.
  std::optional<Lifetime> lifetime = {};
  /// If only the owner of an element touches it.
  std::optional<Owners> owners = {};
  /// The combiner of an atomic update.
  std::optional<Combiner> atomic = {};
  /// For a store: the loop in which each step writes a slab of its own.
  Operation *stacking = nullptr;
};

bool conflicts(const Touch &a, const Touch &b) {
  if (!a.buffer || !b.buffer)
    return true;
  // Temporaries that never live together may come to share their places.
  if (a.buffer != b.buffer)
    return a.lifetime && b.lifetime && !a.lifetime->overlaps(*b.lifetime);
  return (a.writes || b.writes) && !(a.owners && a.owners == b.owners) &&
         !(a.atomic && a.atomic == b.atomic) &&
         !(a.stacking && a.stacking == b.stacking);
}

/// The loop around a store, if each of its steps moves on past all that the
/// store covers.
Operation *findStacking(const BlockAccess &store, FusedOp fused) {
  auto loop = dyn_cast<LoopOp>(fused->getParentOp());
  if (!loop || !getVolume(fused.getSizes()) ||
      llvm::any_of(store.strides, ShapedType::isDynamic))
    return nullptr;
  int64_t reach = 0;
  for (auto [stride, extent] : llvm::zip(store.strides, fused.getStaticSizes()))
    reach += std::abs(stride) * (extent - 1);
  bool advances = false;
  for (Offset::Term term : store.offset.terms) {
    if (isDefinedOutside(term.source, loop))
      continue;
    if (term.source != loop.getStep() || std::abs(term.factor) <= reach)
      return nullptr;
    advances = true;
  }
  return advances ? loop.getOperation() : nullptr;
}

/// Every thread has the same value, so one of them is enough.
void leaveToFirstThread(memref::StoreOp store) {
  ImplicitLocOpBuilder builder(store.getLoc(), store);
  Sizes at(builder, store.getLoc());
  Value isFirst =
      at.compare(arith::CmpIPredicate::eq,
                 getThreadNumber(findLaunch(store), builder), at.constant(0));
  store->moveBefore(scf::IfOp::create(builder, isFirst, false).thenYield());
}

class BarrierPlacer {
public:
  explicit BarrierPlacer(ParallelOp launch)
      : launch(launch), lifetimes(launch) {}

  LogicalResult run() {
    if (failed(listTouches(*launch.getBody())))
      return failure();
    separate(*launch.getBody(), {});
    for (memref::StoreOp store : scalarStores)
      leaveToFirstThread(store);
    return success();
  }

private:
  /// The ops that have touched memory since the last barrier.
  using Pending = llvm::SetVector<Operation *>;

  void addTouch(Operation *op, Operation *user, Value buffer,
                const BlockLayout *layout) {
    if (getMemory(buffer) == Memory::Registers)
      return;
    Touch touch{buffer,
                !isa<LoopOp>(user) &&
                    !hasSingleEffect<MemoryEffects::Read>(user, buffer)};
    if (layout && isa<LoadOp, StoreOp>(user)) {
      BlockAccess access(cast<AccessOpInterface>(user));
      if (layout->isExclusive(access, countThreads(launch)))
        touch.owners = layout->findOwners(access);
      if (touch.writes)
        touch.stacking = findStacking(access, cast<FusedOp>(op));
    }
    if (auto scatter = dyn_cast<ScatterOp>(user); scatter && isAtomic(scatter))
      touch.atomic = scatter.getCombiner();
    while (auto view = touch.buffer.getDefiningOp<ViewLikeOpInterface>()) {
      touch = {view.getViewSource(), touch.writes};
    }
    if (auto temporary = touch.buffer.getDefiningOp<memref::AllocOp>();
        temporary && launch->isAncestor(temporary))
      touch.lifetime = lifetimes.ofTemporary(temporary);
    touches[op].push_back(touch);
  }

  /// A loop reads its flag before the first step, and at the end of each.
  LogicalResult listTouches(Block &block) {
    for (Operation &op : block) {
      if (auto loop = dyn_cast<LoopOp>(op)) {
        if (Value flag = loop.getFlag())
          for (Operation *place : {&op, loop.getBody()->getTerminator()})
            addTouch(place, loop, flag, nullptr);
        if (failed(listTouches(*loop.getBody())))
          return failure();
        continue;
      }
      if (isa<mlir::gpu::BarrierOp, memref::AllocOp, memref::AllocaOp>(op) ||
          isMemoryEffectFree(&op))
        continue;
      if (auto store = dyn_cast<memref::StoreOp>(op))
        scalarStores.push_back(store);
      if (!isa<FusedOp, memref::LoadOp, memref::StoreOp>(op)) {
        touches[&op].emplace_back();
        continue;
      }
      std::optional<BlockLayout> layout;
      if (auto fused = dyn_cast<FusedOp>(op);
          fused && BlockLayout::isStated(fused)) {
        layout = BlockLayout::read(fused, countThreads(launch));
        if (!layout)
          return failure();
      }
      op.walk([&](Operation *user) {
        for (Value operand : user->getOperands())
          if (isa<MemRefType>(operand.getType()))
            addTouch(&op, user, operand, layout ? &*layout : nullptr);
      });
    }
    return success();
  }

  ArrayRef<Touch> getTouches(Operation *op) const {
    auto found = touches.find(op);
    return found == touches.end() ? ArrayRef<Touch>() : found->second;
  }

  /// For a loop, also because of anything in it, so that no step need wait.
  bool mustWait(Operation *op, const Pending &pending) const {
    for (const Touch &touch : getTouches(op))
      for (Operation *earlier : pending)
        for (const Touch &other : getTouches(earlier))
          if (conflicts(touch, other))
            return true;
    auto loop = dyn_cast<LoopOp>(op);
    return loop && llvm::any_of(*loop.getBody(), [&](Operation &inner) {
             return mustWait(&inner, pending);
           });
  }

  /// Returns what is pending at the end of the block.
  Pending separate(Block &block, Pending pending) {
    for (Operation &op : block) {
      if (isa<mlir::gpu::BarrierOp>(op))
        pending.clear();
      if (mustWait(&op, pending)) {
        OpBuilder builder(&op);
        mlir::gpu::BarrierOp::create(builder, op.getLoc());
        pending.clear();
      }
      if (touches.contains(&op))
        pending.insert(&op);
      if (auto loop = dyn_cast<LoopOp>(op))
        pending.insert_range(separateSteps(loop));
    }
    return pending;
  }

  /// The first step follows the read of the flag, and any other a whole step.
  const Pending &separateSteps(LoopOp loop) {
    if (!settled.contains(loop)) {
      Pending pending;
      pending.insert(loop);
      for (int round = 0; round < 2; ++round)
        pending = separate(*loop.getBody(), pending);
      settled[loop] = pending;
    }
    return settled[loop];
  }

  ParallelOp launch;
  Lifetimes lifetimes;
  DenseMap<Operation *, SmallVector<Touch, 2>> touches;
  /// What is pending after each loop that has its barriers.
  DenseMap<Operation *, Pending> settled;
  SmallVector<memref::StoreOp> scalarStores;
};

} // namespace
} // namespace gpu

namespace {

struct GpuInsertBarriers : impl::GpuInsertBarriersPassBase<GpuInsertBarriers> {
  void runOnOperation() override {
    for (ParallelOp loop : gpu::getBlockLoops(getOperation()))
      if (failed(gpu::BarrierPlacer(loop).run()))
        return signalPassFailure();
  }
};

} // namespace
} // namespace pw
