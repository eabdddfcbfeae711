// Decides which threads run each loop.

#include "passes/CPU/LoopWork.h"
#include "passes/CPU/Passes.h"

#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "mlir/Dialect/SCF/IR/SCF.h"
#include "mlir/IR/TypeUtilities.h"
#include "mlir/Transforms/RegionUtils.h"
#include "pw/abi.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw {

#define GEN_PASS_DEF_PLACELOOPSPASS
#include "passes/CPU/Passes.h.inc"

namespace {

/// The runtime gives no second thread to a kernel of fewer cycles.
constexpr int64_t minSharedWork = 12'000;
/// A buffer of more elements would take a large part of the registers.
constexpr int64_t maxHeldElements = 64;

class LoopPlacer {
public:
  explicit LoopPlacer(Sizes &sizes) : sizes(sizes) {}

  void visit(Block &block) {
    for (LoopOp loop : llvm::to_vector(block.getOps<LoopOp>())) {
      if (loop.getIndependent()) {
        shareOut(loop);
      } else if (llvm::none_of(*loop.getBody(), [&](Operation &op) {
                   return wantsThreads(&op);
                 })) {
        confine(loop);
      } else {
        addNote(loop, "runs its kernels in turn, each on all threads");
        visit(*loop.getBody());
      }
    }
  }

private:
  bool wantsThreads(Operation *op) {
    auto isWorthSharing = [](Size pieces, Size work) {
      return getConstantIntValue(pieces).value_or(2) > 1 &&
             getConstantIntValue(work).value_or(minSharedWork) >= minSharedWork;
    };
    if (auto kernel = dyn_cast<ParallelOp>(op))
      return isWorthSharing(kernel.getChunks(), kernel.getWork());
    auto loop = dyn_cast<LoopOp>(op);
    if (loop && loop.getIndependent())
      return isWorthSharing(loop.getSteps(), cpu::estimateLoop(loop, sizes));
    return loop && llvm::any_of(*loop.getBody(), [&](Operation &inner) {
             return wantsThreads(&inner);
           });
  }

  ParallelOp startKernel(LoopOp loop, Value chunks) {
    Value work = sizes.value(cpu::estimateLoop(loop, sizes));
    ImplicitLocOpBuilder builder(loop.getLoc(), loop);
    auto parallel = ParallelOp::create(builder, chunks, work);
    parallel->setAttr(loopingAttrName, builder.getUnitAttr());
    builder.createBlock(&parallel.getRegion(), {},
                        {builder.getIndexType(), builder.getIndexType()},
                        {loop.getLoc(), loop.getLoc()});
    return parallel;
  }

  /// Each step is a chunk.
  void shareOut(LoopOp loop) {
    ParallelOp parallel = startKernel(loop, loop.getSteps());
    if (Attribute notes = loop->getAttr(notesAttrName))
      parallel->setAttr(notesAttrName, notes);
    addNote(parallel, "gives each step whole to one thread");
    Block *body = parallel.getBody();
    loop.getBody()->getTerminator()->erase();
    loop.getTaken().replaceAllUsesWith(loop.getSteps());
    IRRewriter(loop.getContext())
        .inlineBlockBefore(loop.getBody(), body, body->end(),
                           body->getArgument(0));
    loop.erase();
    holdSmallBuffers(parallel);
  }

  /// The whole loop is one chunk.
  void confine(LoopOp loop) {
    ParallelOp parallel = startKernel(loop, sizes.value(sizes.constant(1)));
    addNote(loop, "runs inside one kernel, on one thread");
    loop->moveBefore(parallel.getBody(), parallel.getBody()->end());
    llvm::SetVector<Value> used(llvm::from_range, loop->getOperands());
    getUsedValuesDefinedAbove(loop->getRegions(), used);
    for (Value value : used)
      if (auto alloc = value.getDefiningOp<memref::AllocOp>();
          alloc && countIfSmall(alloc) && isWrittenIn(loop, alloc))
        borrow(alloc, loop);
    holdSmallBuffers(parallel);
    if (!loop.getTaken().use_empty())
      handOut(loop.getTaken(), parallel);
  }

  static std::optional<int64_t> countIfSmall(memref::AllocOp alloc) {
    if (alloc.getType().getRank() != 1)
      return std::nullopt;
    std::optional<int64_t> count =
        getConstantIntValue(alloc.getMixedSizes().front());
    return count > 0 && count <= maxHeldElements ? count : std::nullopt;
  }

  static bool isWrittenIn(Operation *loop, Value buffer) {
    return llvm::any_of(buffer.getUsers(), [&](Operation *user) {
      return loop->isProperAncestor(user) &&
             !hasSingleEffect<MemoryEffects::Read>(user, buffer);
    });
  }

  /// The loop works on a copy that nothing else can point to.
  void borrow(memref::AllocOp shared, LoopOp loop) {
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
  static void holdSmallBuffers(ParallelOp parallel) {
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

  /// A kernel has no results, so the value goes through memory.
  void handOut(Value value, ParallelOp parallel) {
    Value zero = sizes.value(sizes.constant(0)),
          one = sizes.value(sizes.constant(1));
    ImplicitLocOpBuilder builder(parallel.getLoc(), parallel);
    Value word = allocate(builder, builder.getLoc(), value.getType(), one);
    builder.setInsertionPointAfter(parallel);
    value.replaceAllUsesWith(memref::LoadOp::create(builder, word, zero));
    builder.setInsertionPointAfterValue(value);
    memref::StoreOp::create(builder, value, word, zero);
  }

  Sizes &sizes;
};

struct PlaceLoops : impl::PlaceLoopsPassBase<PlaceLoops> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (function.isDeclaration() || function.getOps<LoopOp>().empty())
      return markAllAnalysesPreserved();
    Sizes sizes(function);
    if (failed(cpu::checkLoops(function, sizes)))
      return signalPassFailure();
    LoopPlacer(sizes).visit(function.front());
  }
};

} // namespace
} // namespace pw
