// Chooses the chains to cut, and the axes to cut them along.
//
// A chain starts from an *anchor*: a loop's largest carry, or a large tensor
// beside a product. One phase is cut at a time, and then the search starts
// afresh. A block that is still too large is cut again, along the same or
// another axis.

#include "passes/Blocks/BlockSizes.h"
#include "passes/Blocks/Lanes.h"
#include "passes/Blocks/Passes.h"
#include "passes/Blocks/SkipMasked.h"
#include "passes/Blocks/Ties.h"
#include "passes/Blocks/Whiles.h"

#include "mlir/Analysis/TopologicalSortUtils.h"
#include "llvm/Support/SaveAndRestore.h"

using namespace mlir;
using namespace pw::blocks;
using namespace pw::fusion;
using pw::kernel::LoopOp;

namespace pw {

#define GEN_PASS_DEF_CUTBLOCKSPASS
#include "passes/Blocks/Passes.h.inc"

namespace {

/// Marks an op that has been tried as an anchor, and is not tried again.
constexpr StringLiteral triedAttrName = "pw.tried";

/// A tensor counts as large if it has this share of the anchor's size.
constexpr double largeShare = 0.25;
/// The most axes that are tried for one anchor.
constexpr size_t maxCandidates = 12;
/// The deepest nest of loops: one for each of three batch axes, one for the
/// runs of blocks, and one for the blocks.
constexpr int64_t maxDepth = 5;

struct Anchor {
  Value tensor;
  double minVolume;
  bool isCarry;
};

bool isOpen(Operation *op) {
  return !op->hasAttr(triedAttrName) && !op->hasAttr(doneAttrName);
}

void forget(Operation *op) {
  op->removeAttr(triedAttrName);
  op->removeAttr(doneAttrName);
}

class BlockCutter {
public:
  explicit BlockCutter(func::FuncOp function)
      : function(function), costs(function), sizer(costs) {}

  void run() {
    if (costs.hasManyThreads(Level::block)) {
      Sizes sizes(function);
      for (LoopOp outer : boundWhiles(function.front(), sizes))
        visit(*outer.getBody(), true);
    }
    visit(function.front(), sizer.chainLevel == Level::device);
  }

  /// `hasThreads` says whether the threads have work enough without this block.
  void visit(Block &block, bool hasThreads) {
    while (true) {
      // Erasing ops leaves the old one with values that are gone.
      Sizes sizes(function);
      std::optional<Anchor> anchor = findAnchor(block, sizes);
      if (!anchor)
        return;
      if (std::optional<Choice> choice = choose(*anchor, hasThreads, sizes))
        cut(*choice, hasThreads, sizes);
    }
  }

private:
  static void retire(Operation *op) {
    op->setAttr(triedAttrName, UnitAttr::get(op->getContext()));
  }

  /// A loop comes before any product, and a larger tensor before a smaller.
  std::optional<Anchor> findAnchor(Block &block, Sizes &sizes) const {
    auto bySize = [&](Value tensor) { return estimateBytes(tensor, sizes); };
    // A run may have as few as two blocks, each with several large tensors.
    double minBytes = runLength ? sizer.tileBytes / 2 : 2 * sizer.tileBytes;
    Value largest;
    for (Operation &op : block) {
      auto loop = dyn_cast<LoopOp>(op);
      if (loop && isOpen(loop) && !loop.getLast().empty() &&
          !isOneInteger(loop.getSteps()))
        return Anchor{
            std::ranges::max(llvm::to_vector_of<Value>(loop.getLast()), {},
                             bySize),
            loop.getGuarded() ? HUGE_VAL : estimate(loop.getSteps()), true};
      if (op.getNumResults() != 1 || !isProduct(op.getResult(0)))
        continue;
      for (Value tensor :
           {op.getOperand(0), op.getOperand(1), Value(op.getResult(0))})
        if (Operation *source = tensor.getDefiningOp();
            source && source->getBlock() == &block && isOpen(source) &&
            bySize(tensor) >= minBytes &&
            (!largest || bySize(tensor) > bySize(largest)))
          largest = tensor;
    }
    if (!largest)
      return std::nullopt;
    return Anchor{largest, largeShare * estimateVolume(largest, sizes), false};
  }

  /// Tries each axis of the anchor, and those that reshapes make of its parts.
  std::optional<Choice> choose(Anchor anchor, bool hasThreads, Sizes &sizes) {
    SmallVector<std::pair<Value, int64_t>> starts;
    DenseSet<std::tuple<Value, Part, kernel::SizeKey>> seen;
    llvm::SetVector<Value> web;
    auto addStarts = [&](Value tensor) {
      if (!web.insert(tensor))
        return;
      for (auto [dim, size] : llvm::enumerate(getShape(tensor, sizes)))
        if (getConstantIntValue(size).value_or(2) > 1)
          starts.emplace_back(tensor, dim);
    };
    addStarts(anchor.tensor);
    std::optional<Choice> best;
    for (size_t i = 0, tried = 0; i < starts.size() && tried < maxCandidates;
         ++i) {
      auto [tensor, dim] = starts[i];
      Size length = getShape(tensor, sizes)[dim];
      if (seen.contains({tensor, dim, length}))
        continue;
      ++tried;
      // What a loop reads or writes at each step has the steps and the axis.
      Chain chain(tensor, dim,
                  anchor.minVolume * (anchor.isCarry ? estimate(length) : 1),
                  costs, sizes);
      for (Value large : chain.getLarge()) {
        seen.insert({large, chain.axis.getPart(large), length});
        if (!anchor.isCarry)
          addStarts(large);
      }
      std::optional<Choice> choice = judge(chain, anchor, hasThreads, sizes);
      if (choice && (!best || choice->cost < best->cost))
        best.emplace(std::move(*choice));
    }
    for (Value tensor : web)
      if (!best &&
          estimateVolume(tensor, sizes) >= estimateVolume(anchor.tensor, sizes))
        retire(tensor.getDefiningOp());
    return best;
  }

  std::optional<Choice> judge(Chain &chain, Anchor anchor, bool hasThreads,
                              Sizes &sizes) const {
    std::optional<Choice> last;
    double cost = 0, kept = 0;
    for (Phase &phase : chain.findPhases()) {
      if (anchor.isCarry != (phase.state > 0))
        continue;
      if (needsOnePass &&
          (last || phase.repeated || phase.spilled || anchor.isCarry))
        return std::nullopt;
      Choice choice{chain, std::move(phase), {}};
      if (!(anchor.isCarry
                ? sizer.sizeState(choice, sizes)
                : sizer.sizeTile(choice, hasThreads, runLength, sizes)))
        continue;
      const Phase &own = choice.phase;
      Blocking &blocking = choice.blocking;
      if (own.needsBlock && isZeroInteger(blocking.rest) &&
          !getConstantIntValue(blocking.steps))
        continue;
      cost += 4 * own.spilled + own.repeated +
              estimate(chain.axis.length) / estimate(blocking.length) *
                  (own.shared / 4 + own.partials);
      kept = std::max(kept, own.kept);
      if (!last)
        last.emplace(std::move(choice));
    }
    // On a GPU, the cut of a recurrence has its time as its cost.
    if (last && !(anchor.isCarry && costs.target.loopLevel == Level::thread))
      last->cost = cost - 2 * kept;
    return last;
  }

  void cut(const Choice &choice, bool hasThreads, Sizes &sizes) {
    Blocking blocking = choice.blocking;
    blocking.cutsRest = choice.isCoarse && getConstantIntValue(blocking.rest);
    Block *block = choice.phase.ops.front()->getBlock();
    LoopOp loop = writeBlocks(choice.phase, choice.chain.axis, blocking, sizes);
    // A block whose tiles overflow a core is better shared out kernel by
    // kernel.
    if (loop.getIndependent() || !choice.overflows)
      kernel::setLevel(loop, choice.level);
    describe(loop, choice);
    loop.getBody()->walk(forget);
    sortTopologically(block);
    if (choice.level != Level::device && costs.hasManyThreads(Level::block))
      sumVectorProducts(loop, sizes);
    kernel::eraseDeadOps(*loop.getBody());

    std::optional<int64_t> steps = getConstantIntValue(blocking.steps);
    bool isEnough = steps.value_or(minBlocks) >= minBlocks;
    if ((choice.isCoarse || choice.overflows) && depth < maxDepth) {
      llvm::SaveAndRestore inRun(runLength,
                                 choice.makesRuns ? blocking.length : Size());
      llvm::SaveAndRestore onePass(needsOnePass, !choice.isCoarse);
      llvm::SaveAndRestore deeper(depth, depth + 1);
      visit(*loop.getBody(), hasThreads || (isEnough && !blocking.isOrdered));
    }
    // The threads share out one loop of a nest.
    loop.getBody()->walk([&](LoopOp inner) {
      if (!isEnough && inner.getIndependent() &&
          getConstantIntValue(inner.getSteps()).value_or(INT64_MAX) > steps) {
        loop.setIndependent(false);
        loop->removeAttr(kernel::levelAttrName);
      }
    });
    // A mask's range steers calls of the runtime. If another level made those,
    // it would wait for the range at each block.
    if (choice.level != Level::device && choice.level <= sizer.chainLevel &&
        loop.getBody()->getOps<LoopOp>().empty()) {
      Sizes fresh(function);
      skipMasked(loop, fresh);
    }
    // Last, since the loop itself may be among them.
    kernel::eraseDeadOps(*block);
  }

  static void describe(LoopOp loop, const Choice &choice) {
    auto format = [](Size size) {
      std::optional<int64_t> known = getConstantIntValue(size);
      return known ? std::to_string(*known) : "?";
    };
    kernel::addNote(loop,
                    "cuts an axis of " + format(choice.chain.axis.length) +
                        " into blocks of " + format(choice.blocking.length));
    if (choice.phase.repeated)
      kernel::addNote(loop, "computes the tiles of an earlier loop again");
  }

  func::FuncOp function;
  CostModel costs;
  BlockSizer sizer;
  int64_t depth = 1;
  /// A second cut of the same tiles pays only if it stores or repeats none.
  bool needsOnePass = false;
  /// Of the run around the ops, if any. Blocks of that axis are known to pay.
  Size runLength;
};

struct CutBlocks : impl::CutBlocksPassBase<CutBlocks> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (function.isDeclaration())
      return;
    if (failed(checkFusable(function)))
      return signalPassFailure();
    markTieSources(function);
    BlockCutter(function).run();
    clearTieSources(function);
    function.walk(forget);
    kernel::pruneLoops(function.front());
  }
};

} // namespace
} // namespace pw
