#include "passes/Lowering/LoopKernels.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/RegionUtils.h"
#include "passes/Lowering/LoopWork.h"
#include "passes/Target/CostModel.h"
#include "pw/abi.h"

using namespace mlir;

namespace pw::kernel {
namespace {

/// A buffer of more elements would take a large part of the registers.
constexpr int64_t maxHeldElements = 64;

ParallelOp startKernel(LoopOp loop, Level level, Value chunks, Sizes &sizes) {
  Value work = sizes.value(estimateLoop(loop, sizes));
  ImplicitLocOpBuilder builder(loop.getLoc(), loop);
  auto parallel = ParallelOp::create(builder, chunks, work);
  parallel->setAttr(loopingAttrName, builder.getUnitAttr());
  setLevel(parallel, level);
  builder.createBlock(&parallel.getRegion(), {},
                      {builder.getIndexType(), builder.getIndexType()},
                      {loop.getLoc(), loop.getLoc()});
  return parallel;
}

std::optional<int64_t> countIfSmall(memref::AllocOp alloc) {
  if (alloc.getType().getRank() != 1)
    return std::nullopt;
  std::optional<int64_t> count =
      getConstantIntValue(alloc.getMixedSizes().front());
  return count > 0 && count <= maxHeldElements ? count : std::nullopt;
}

bool isWrittenIn(Operation *loop, Value buffer) {
  return llvm::any_of(buffer.getUsers(), [&](Operation *user) {
    return loop->isProperAncestor(user) &&
           !hasSingleEffect<MemoryEffects::Read>(user, buffer);
  });
}

/// The loop works on a copy that nothing else can point to.
void borrow(memref::AllocOp shared, LoopOp loop, Sizes &sizes) {
  ImplicitLocOpBuilder builder(loop.getLoc(), loop);
  Value own = builder.clone(*shared)->getResult(0);
  shared.getResult().replaceUsesWithIf(
      own, [&](OpOperand &use) { return loop->isAncestor(use.getOwner()); });
  auto copy = [&](Value from, Value to) {
    for (int64_t i : llvm::seq(countIfSmall(shared).value_or(0))) {
      Value index = sizes.value(sizes.constant(i));
      memref::StoreOp::create(
          builder, memref::LoadOp::create(builder, from, index), to, index);
    }
  };
  copy(shared, own);
  builder.setInsertionPointAfter(loop);
  copy(own, shared);
}

/// On the stack, and at constant positions, LLVM makes registers of them.
void holdSmallBuffers(ParallelOp parallel) {
  IRRewriter rewriter(parallel.getContext());
  parallel.walk([&](Operation *op) {
    if (auto round = dyn_cast<scf::ForOp>(op))
      return (void)round.promoteIfSingleIteration(rewriter);
    auto alloc = dyn_cast<memref::AllocOp>(op);
    std::optional<int64_t> count = alloc ? countIfSmall(alloc) : std::nullopt;
    if (!count)
      return;
    rewriter.setInsertionPoint(alloc);
    Value slot = memref::AllocaOp::create(
        rewriter, alloc.getLoc(),
        MemRefType::get(*count, getElementTypeOrSelf(alloc.getType())),
        rewriter.getI64IntegerAttr(PW_ALIGNMENT));
    rewriter.replaceOpWithNewOp<memref::CastOp>(alloc, alloc.getType(), slot);
  });
}

/// Makes the loops inside run on all threads of the block.
void setUpBlock(LoopOp loop, ParallelOp parallel) {
  loop.getBody()->walk([](LoopOp inner) { inner->removeAttr(levelAttrName); });
  for (StringRef name : {maxThreadsAttrName, narrowAttrName})
    if (Attribute stated = loop->removeAttr(name))
      parallel->setAttr(name, stated);
}

/// Whether the loop both reads and writes it, and it fits the block's memory.
bool isBlockState(memref::AllocOp alloc, LoopOp loop) {
  MemRefType type = alloc.getType();
  if (type != getBufferType(type.getElementType()) ||
      !type.getElementType().isIntOrIndexOrFloat())
    return false;
  int64_t count =
      getConstantIntValue(alloc.getMixedSizes().front()).value_or(0);
  auto isRead = [&](Operation *user) {
    return loop->isAncestor(user) && !isa<StoreOp, memref::StoreOp>(user);
  };
  return count > 0 &&
         count <= CostModel(loop).target.blockBytes / getByteWidth(type) &&
         isWrittenIn(loop, alloc) && llvm::any_of(alloc->getUsers(), isRead);
}

/// A block works on its own copy of the state, which can be in shared memory.
void borrowForBlock(memref::AllocOp state, LoopOp loop, Sizes &sizes) {
  ImplicitLocOpBuilder builder(loop.getLoc(), loop);
  Value own = builder.clone(*state)->getResult(0);
  state.getResult().replaceUsesWithIf(
      own, [&](OpOperand &use) { return loop->isAncestor(use.getOwner()); });
  auto copy = [&](Value from, Value to, StringRef way) {
    auto kernel = FusedOp::create(builder, normalize(state.getMixedSizes()));
    addNote(kernel, "separate because it copies the loop's state " + way);
    auto inside = OpBuilder::atBlockEnd(kernel.getBody());
    Linear each{sizes.constant(0), {sizes.constant(1)}};
    Value value = createAccess<LoadOp>(inside, loop.getLoc(), each, from);
    createAccess<StoreOp>(inside, loop.getLoc(), each, value, to);
  };
  copy(state, own, "into the block");
  builder.setInsertionPointAfter(loop);
  copy(own, state, "out of the block");
}

/// A kernel has no results, so the value goes through memory.
void handOut(Value value, ParallelOp parallel, Sizes &sizes) {
  Value zero = sizes.value(sizes.constant(0)),
        one = sizes.value(sizes.constant(1));
  ImplicitLocOpBuilder builder(parallel.getLoc(), parallel);
  Value word = allocate(builder, builder.getLoc(), value.getType(), one);
  builder.setInsertionPointAfter(parallel);
  value.replaceAllUsesWith(memref::LoadOp::create(builder, word, zero));
  builder.setInsertionPointAfterValue(value);
  memref::StoreOp::create(builder, value, word, zero);
}

} // namespace

void shareOut(LoopOp loop, Level level, Sizes &sizes) {
  ParallelOp parallel = startKernel(loop, level, loop.getSteps(), sizes);
  if (Attribute notes = loop->getAttr(notesAttrName))
    parallel->setAttr(notesAttrName, notes);
  parallel.setOrdered(loop.getOrdered());
  bool hasManyThreads = CostModel(loop).hasManyThreads(level);
  if (hasManyThreads)
    setUpBlock(loop, parallel);
  if (hasManyThreads)
    addNote(parallel, "gives each step whole to one block");
  else if (!loop.getOrdered())
    addNote(parallel, "gives each step whole to one thread");
  else if (loop.getOps<BeginTurnOp>().empty())
    addNote(parallel, "shares its steps with threads that would be idle");
  else
    addNote(parallel, "shares its steps with threads that would be idle, which "
                      "take turns at its totals");
  Block *body = parallel.getBody();
  loop.getBody()->getTerminator()->erase();
  loop.getTaken().replaceAllUsesWith(loop.getSteps());
  IRRewriter(loop.getContext())
      .inlineBlockBefore(loop.getBody(), body, body->end(),
                         body->getArgument(0));
  loop.erase();
  if (!hasManyThreads)
    holdSmallBuffers(parallel);
}

void confine(LoopOp loop, Level level, Sizes &sizes) {
  ParallelOp parallel =
      startKernel(loop, level, sizes.value(sizes.constant(1)), sizes);
  bool hasManyThreads = CostModel(loop).hasManyThreads(level);
  if (hasManyThreads) {
    // The kernels that copy the state are listed under the loop too.
    if (Attribute notes = loop->removeAttr(notesAttrName))
      parallel->setAttr(notesAttrName, notes);
    setUpBlock(loop, parallel);
    addNote(parallel, "runs inside one kernel, on one block");
  } else {
    addNote(loop, "runs inside one kernel, on one thread");
  }
  loop->moveBefore(parallel.getBody(), parallel.getBody()->end());
  llvm::SetVector<Value> used(llvm::from_range, loop->getOperands());
  getUsedValuesDefinedAbove(loop->getRegions(), used);
  for (Value value : used) {
    auto alloc = value.getDefiningOp<memref::AllocOp>();
    if (alloc && hasManyThreads && isBlockState(alloc, loop))
      borrowForBlock(alloc, loop, sizes);
    if (alloc && !hasManyThreads && countIfSmall(alloc) &&
        isWrittenIn(loop, alloc))
      borrow(alloc, loop, sizes);
  }
  if (!hasManyThreads)
    holdSmallBuffers(parallel);
  if (!loop.getTaken().use_empty())
    handOut(loop.getTaken(), parallel, sizes);
}

} // namespace pw::kernel
