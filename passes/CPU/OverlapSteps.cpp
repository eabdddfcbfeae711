// Lets the steps of a loop over blocks run at once, where the loops around it
// have too few steps to keep many cores busy.
//
// Such a loop often adds to totals, as attention's gradient does for the keys
// and the values. A copy of the totals for each core would cost memory traffic
// on any machine. So the steps share the totals, and take turns in the kernels
// that touch them. The terms are then added in the order of the plain loop,
// however many cores run it.

#include "passes/CPU/Passes.h"

#include "dialects/kernel/Analysis.h"
#include "mlir/Dialect/MemRef/IR/MemRef.h"
#include "passes/Target/CostModel.h"
#include "pw/abi.h"

using namespace mlir;
using namespace pw::kernel;

namespace pw {

#define GEN_PASS_DEF_OVERLAPSTEPSPASS
#include "passes/CPU/Passes.h.inc"

namespace {

/// Consecutive ops in a loop's body, which only one step may run at a time.
struct Section {
  Operation *first, *last;
};

struct BufferUse {
  Section section;
  bool isRead = false, isWritten = false;
};

/// Whether no other value can name the same memory.
bool isDistinct(Value buffer) {
  return isa<BlockArgument>(buffer) ||
         isa<memref::AllocOp, memref::GetGlobalOp>(buffer.getDefiningOp());
}

/// Finds how the loop's body uses each buffer that is defined outside it.
/// Returns nothing if some of the buffers may alias.
std::optional<SmallVector<BufferUse>> findUses(LoopOp loop) {
  llvm::MapVector<Value, BufferUse> uses;
  for (Operation &op : *loop.getBody()) {
    WalkResult walk = op.walk([&](Operation *user) {
      for (Value buffer : user->getOperands()) {
        if (!isa<MemRefType>(buffer.getType()))
          continue;
        if (!isDistinct(buffer) ||
            llvm::any_of(user->getResultTypes(), llvm::IsaPred<MemRefType>))
          return WalkResult::interrupt();
        if (!buffer.getParentRegion()->isProperAncestor(&loop.getRegion()))
          continue;
        BufferUse &use =
            uses.try_emplace(buffer, BufferUse{{&op, &op}}).first->second;
        use.section.last = &op;
        use.isRead |= !hasSingleEffect<MemoryEffects::Write>(user, buffer);
        use.isWritten |= !hasSingleEffect<MemoryEffects::Read>(user, buffer);
      }
      return WalkResult::advance();
    });
    if (walk.wasInterrupted())
      return std::nullopt;
  }
  return llvm::to_vector(llvm::make_second_range(uses));
}

/// Finds the sections in which the steps must take turns. All uses of one total
/// lie in one section. A buffer that is only written needs none: it is a
/// result, of which each step writes its own part.
std::optional<SmallVector<Section>> findSections(LoopOp loop) {
  std::optional<SmallVector<BufferUse>> uses = findUses(loop);
  if (!uses)
    return std::nullopt;
  SmallVector<Section> sections;
  for (const BufferUse &use : *uses) {
    if (!use.isRead || !use.isWritten)
      continue;
    if (sections.empty() ||
        (sections.size() < PW_MAX_SECTIONS &&
         sections.back().last->isBeforeInBlock(use.section.first)))
      sections.push_back(use.section);
    else if (sections.back().last->isBeforeInBlock(use.section.last))
      sections.back().last = use.section.last;
  }
  return sections;
}

/// Returns false, and changes nothing, if the steps could not overlap.
bool insertTurns(LoopOp loop) {
  std::optional<SmallVector<Section>> sections = findSections(loop);
  auto kernels =
      llvm::filter_to_vector(llvm::make_pointer_range(*loop.getBody()),
                             llvm::IsaPred<FusedOp, LoopOp>);
  auto holdsAllWork = [&](Section section) {
    return kernels.empty() ||
           (!kernels.front()->isBeforeInBlock(section.first) &&
            !section.last->isBeforeInBlock(kernels.back()));
  };
  if (!sections || sections->empty() || llvm::any_of(*sections, holdsAllWork))
    return false;
  for (auto [number, section] : llvm::enumerate(*sections)) {
    OpBuilder builder(section.first);
    BeginTurnOp::create(builder, section.first->getLoc(), number);
    builder.setInsertionPointAfter(section.last);
    EndTurnOp::create(builder, section.last->getLoc(), number);
  }
  return true;
}

/// `blocks` is the number of blocks that the enclosing loops already run at
/// once. A loop whose count is `?` adds none, since it may have only one step.
void visit(Block &block, int64_t blocks, int64_t wantedBlocks) {
  for (LoopOp loop : block.getOps<LoopOp>()) {
    int64_t steps = std::clamp<int64_t>(
        getConstantIntValue(loop.getSteps()).value_or(1), 1, wantedBlocks);
    bool isOutermost = getLevelAround(loop) == Level::device;
    bool isShared =
        getStatedLevel(loop).value_or(Level::block) == Level::block &&
        loop.getIndependent();
    // In a chunk, the kernels of a step have one core whatever their size.
    if (loop.getOrdered())
      isShared = (!isOutermost || getStatedLevel(loop) == Level::block) &&
                 blocks < wantedBlocks && insertTurns(loop);
    else if (!isOutermost)
      isShared &= blocks < wantedBlocks;
    loop.setOrdered(isShared && !(isOutermost && loop.getIndependent()));
    if (isShared)
      setLevel(loop, Level::block);
    else if (!loop.getIndependent())
      loop->removeAttr(levelAttrName);
    // Within a plain loop in a chunk, nothing is shared out.
    visit(*loop.getBody(),
          isShared      ? std::min(blocks * steps, wantedBlocks)
          : isOutermost ? blocks
                        : wantedBlocks,
          wantedBlocks);
  }
}

struct OverlapSteps : impl::OverlapStepsPassBase<OverlapSteps> {
  void runOnOperation() override {
    if (!getOperation().isDeclaration())
      visit(getOperation().front(), 1, Target::of(getOperation()).wantedBlocks);
  }
};

} // namespace
} // namespace pw
