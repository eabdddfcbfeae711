// Chooses the chains to cut, their axes, and the lengths of their blocks.
//
// A chain starts from an *anchor*: a loop's largest carry, or a large tensor
// beside a product. One phase is cut at a time, and then the search starts
// afresh. A block that is still too large is cut again, along the same or
// another axis.

#include "passes/Blocks/BlockLoop.h"
#include "passes/Blocks/Passes.h"
#include "passes/Blocks/PhaseWork.h"
#include "passes/Blocks/SkipMasked.h"
#include "passes/Blocks/Ties.h"

#include "mlir/Analysis/TopologicalSortUtils.h"
#include "passes/Target/CostModel.h"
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

/// With fewer blocks, even a few cores would finish at very different times.
constexpr int64_t minBlocks = 8;
/// The lanes of a vector, and the fewest rows that keep a product's
/// multipliers busy.
constexpr int64_t lanes = 16, minProductRows = 8;
/// If a block's carry has fewer bytes, each step mostly waits for the result of
/// the step before.
constexpr double minStateBytes = 256;
/// Three shares of the cache. The first is for a block's tiles between two
/// products. The second is for a block's largest carry, so that the values that
/// a derivative saves fit for some hundred steps. The third is the least that
/// the carries of all steps must add up to for a loop to be worth a second
/// thread.
constexpr double tileShare = 0.5, stateShare = 1.0 / 1024,
                 minLoopShare = 1.0 / 32;
/// The most bytes that every block of a loop may read whole. Larger weights do
/// not stay in cache, unless the threads divide them among themselves.
constexpr double maxSharedInLoop = 1 << 20;
/// A tensor counts as large if it has at least a quarter of the anchor's size.
/// The tensors inside a chain must be at least eight times as large as what
/// every block reads or accumulates whole. The totals of all threads together
/// may take an eighth of the size of those tensors.
constexpr double largeShare = 0.25, minMiddle = 8, totalsShare = 0.125;
/// To give more processors a block, a tile may shrink to this share of its
/// usual size. It stays at least this many times as large as the block's
/// totals, which must be stored and merged.
constexpr double minTileShare = 0.125, partialWeight = 4;
/// A *run* is a sequence of blocks that share one total. There are more than
/// `minBlocks` runs only if their totals fit in this share of the last-level
/// cache.
constexpr double maxTotalsInCache = 0.25;
/// A tile that is more than this many times as large as the cache is cut again,
/// along another axis.
constexpr double maxOverflow = 2;
/// The most bytes that the totals of all GPU threads may take together.
constexpr double maxThreadTotals = 1 << 28;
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

struct Choice {
  Chain chain;
  Phase phase;
  Blocking blocking;
  /// Whether the blocks may need cutting again.
  bool isCoarse = false;
  /// Whether each is a run of blocks that share one total.
  bool makesRuns = false;
  /// Whether a block's tiles are still too large for their level.
  bool overflows = false;
  /// In bytes that go through memory.
  double cost = 0;
  /// Who runs a block.
  Level level = Level::device;
};

bool isOpen(Operation *op) {
  return !op->hasAttr(triedAttrName) && !op->hasAttr(doneAttrName);
}

void forget(Operation *op) {
  op->removeAttr(triedAttrName);
  op->removeAttr(doneAttrName);
}

/// Returns how long a piece of an axis must be to give `wanted` lanes or rows,
/// when each unit of its length gives `perUnit`. Returns 1 if it gives none.
int64_t countUnits(double wanted, double perUnit) {
  return perUnit ? std::llround(std::ceil(wanted / perUnit)) : 1;
}

/// A multiple of `grain` near `wanted`, which divides `length` if one does.
int64_t roundLength(Size length, double wanted, int64_t grain) {
  int64_t near = std::max<int64_t>(std::llround(wanted / grain), 1);
  if (std::optional<int64_t> known = getConstantIntValue(length))
    for (int64_t away = 0; away <= near / 2; ++away)
      for (int64_t tried : {near - away, near + away})
        if (3 * tried >= 2 * near && *known % (tried * grain) == 0)
          return tried * grain;
  return near * grain;
}

class BlockCutter {
public:
  explicit BlockCutter(func::FuncOp function)
      : function(function), costs(function),
        chainLevel(costs.target.runtimeLevel),
        cacheBytes(static_cast<double>(costs.target.getBytes(chainLevel))),
        tileBytes(cacheBytes * tileShare), stateBytes(cacheBytes * stateShare) {
  }

  void run() { visit(function.front(), chainLevel == Level::device); }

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
    double minBytes = runLength ? tileBytes / 2 : 2 * tileBytes;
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
      if (!(anchor.isCarry ? sizeState(choice, sizes)
                           : sizeTile(choice, hasThreads, sizes)))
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
    // Where each lane is a thread, the axis with the most lanes wins.
    if (last && !costs.hasManyThreads(last->level))
      last->cost = last->level == Level::thread ? -estimate(chain.axis.length)
                                                : cost - 2 * kept;
    return last;
  }

  /// Returns whether there are several blocks.
  static bool divide(Choice &choice, Size length, Sizes &sizes) {
    Size all = choice.chain.axis.length,
         steps = sizes.divideExactly(all, length);
    if (!steps)
      steps = sizes.divide(all, length);
    Size rest = sizes.divideExactly(all, length) ? sizes.constant(0)
                                                 : sizes.modulo(all, length);
    // A product of one row is a vector's, which fusion takes as no product.
    if (isOneInteger(rest) && choice.phase.rowsPerUnit == 1) {
      steps = sizes.subtract(steps, rest);
      rest = sizes.add(rest, length);
    }
    choice.blocking = {length, steps, rest, choice.blocking.isOrdered};
    return getConstantIntValue(steps).value_or(2) >= 2;
  }

  bool fitsThreads(const Choice &choice) const {
    double threads = estimate(choice.chain.axis.length);
    return choice.phase.state <=
               static_cast<double>(costs.target.threadBytes) * threads &&
           choice.phase.partials * threads <= maxThreadTotals;
  }

  /// Lanes that are too large for a GPU's threads, or whose partial sums are,
  /// go to its blocks. Each takes enough lanes to give its threads an element.
  /// The cost is then a time, so that any cut for threads beats this one.
  bool sizeForThreadBlocks(Choice &choice, Sizes &sizes) const {
    const Phase &phase = choice.phase;
    Size all = choice.chain.axis.length;
    double length = estimate(all), perUnit = phase.state / length;
    double wanted = std::max(
        static_cast<double>(costs.target.blockThreads * sizeof(float)) /
            perUnit,
        length * phase.partials / maxThreadTotals);
    if (wanted >= length)
      return false;
    int64_t units = roundLength(all, std::ceil(wanted), 1);
    double blocks = length / static_cast<double>(units);
    std::optional<LoopWork> work = estimateWork(phase, all, sizes);
    if (!work || !costs.prefersBlocks(*work, blocks) ||
        phase.state / blocks > static_cast<double>(costs.target.l1Bytes))
      return false;
    choice.level = Level::block;
    choice.cost = costs.getTimeInBlocks(*work, blocks);
    return divide(choice, sizes.constant(units), sizes);
  }

  bool sizeState(Choice &choice, Sizes &sizes) const {
    choice.level = Level::thread;
    for (Operation *op : choice.phase.ops)
      choice.level = std::min(choice.level, costs.findFinestLevel(op));
    if (choice.level == Level::device)
      return false;
    if (choice.level == Level::thread)
      return fitsThreads(choice) ? divide(choice, sizes.constant(1), sizes)
                                 : sizeForThreadBlocks(choice, sizes);
    const Phase &phase = choice.phase;
    double length = estimate(choice.chain.axis.length),
           perUnit = phase.state / length, volume = 0;
    for (Operation *op : phase.ops)
      if (auto loop = dyn_cast<LoopOp>(op))
        volume += estimate(loop.getSteps()) * phase.state;
    if (volume < cacheBytes * minLoopShare || phase.shared > maxSharedInLoop ||
        (kernel::getLevelAround(phase.ops.front()) != Level::device &&
         (phase.state < 2 * stateBytes || phase.rowsPerUnit)))
      return false;
    int64_t grain = countUnits(lanes, phase.lanesPerUnit);
    double wanted =
        std::clamp(phase.state / minBlocks, std::min(minStateBytes, stateBytes),
                   stateBytes) /
        perUnit;
    if (phase.rowsPerUnit) {
      int64_t least = countUnits(minProductRows, phase.rowsPerUnit);
      grain = std::max(grain, least);
      wanted = std::max(wanted, std::min(length / minBlocks, 4.0 * least));
    }
    choice.isCoarse = true;
    return divide(
        choice,
        sizes.constant(roundLength(choice.chain.axis.length, wanted, grain)),
        sizes);
  }

  /// The length of a block whose tiles take `bytes`.
  static double getLengthFor(double bytes, const Choice &choice) {
    return bytes / choice.phase.kept * estimate(choice.chain.axis.length);
  }

  /// A block is at least as large as what it shares, so that packing that anew
  /// stays a small part of its work.
  bool sizeTile(Choice &choice, bool hasThreads, Sizes &sizes) const {
    const Phase &phase = choice.phase;
    Size all = choice.chain.axis.length;
    double ends = phase.shared + phase.partials,
           wanted = getLengthFor(std::max(tileBytes, ends), choice);
    if (all != runLength && phase.kept < minMiddle * ends)
      return false;
    // Smaller blocks than the cache allows give each processor one.
    double shorter = std::max(
        estimate(all) / static_cast<double>(costs.target.processors),
        getLengthFor(std::max(tileBytes * minTileShare,
                              phase.shared + partialWeight * phase.partials),
                     choice));
    bool isShortened =
        !hasThreads && getConstantIntValue(all) && shorter < wanted;
    if (isShortened)
      wanted = shorter;
    int64_t grain =
        countUnits(wanted * phase.rowsPerUnit < lanes ? minProductRows : lanes,
                   phase.rowsPerUnit);
    int64_t length = roundLength(all, wanted, grain);
    choice.level = chainLevel;
    choice.isCoarse = length == 1;
    choice.overflows = static_cast<double>(length) >
                       getLengthFor(maxOverflow * cacheBytes, choice);
    choice.blocking.isOrdered =
        phase.partials &&
        (hasThreads || estimate(all) < minBlocks * length ||
         phase.partials * minBlocks > totalsShare * phase.kept);
    if (phase.partials && !choice.blocking.isOrdered && !isShortened)
      return sizeRuns(choice, length, sizes);
    return divide(choice, sizes.constant(length), sizes);
  }

  /// Each thread takes a run of blocks, and has one total for them. The steps
  /// within a run can overlap too, so there are fewer runs than processors.
  bool sizeRuns(Choice &choice, int64_t length, Sizes &sizes) const {
    Size all = choice.chain.axis.length, block = sizes.constant(length);
    std::optional<int64_t> known = getConstantIntValue(all);
    if (!known) {
      Size steps = sizes.constant(minBlocks),
           run = sizes.multiply(sizes.divide(all, sizes.multiply(steps, block)),
                                block);
      choice.blocking = {run, steps,
                         sizes.subtract(all, sizes.multiply(run, steps))};
      choice.isCoarse = choice.makesRuns = true;
      return true;
    }
    double room = std::min(totalsShare * choice.phase.kept,
                           maxTotalsInCache *
                               static_cast<double>(costs.target.deviceBytes));
    auto affordable = static_cast<int64_t>(
        std::min(room / choice.phase.partials,
                 static_cast<double>(costs.target.processors) / 2));
    int64_t each = *known / (std::max(affordable, minBlocks) * length);
    if (each < 2)
      return divide(choice, block, sizes);
    choice.isCoarse = choice.makesRuns = true;
    return divide(choice,
                  sizes.constant(roundLength(
                      all, static_cast<double>(each * length), length)),
                  sizes);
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
    if (choice.level != Level::device && choice.level <= chainLevel &&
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
  /// Products need the runtime, so their tiles live at its level.
  Level chainLevel;
  double cacheBytes, tileBytes, stateBytes;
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
