#include "passes/Blocks/Lanes.h"

#include "mlir/Dialect/Linalg/IR/Linalg.h"
#include "passes/Blocks/Whiles.h"
#include "passes/Blocks/Window.h"
#include "passes/Fusion/Indexing.h"
#include "passes/Target/LoopTime.h"

using namespace mlir;
using pw::kernel::LoopOp;

namespace pw::blocks {
namespace {

/// The most bytes that the totals of all threads or blocks may take together.
constexpr double maxTotals = 1 << 28;
/// Blocks must beat threads by this factor, since they need static layouts,
/// take longer to compile, and stop only when all their lanes have.
constexpr double blockHandicap = 1.5;
constexpr int64_t maxBlockLanes = 4096;

/// The operand or result that has the most elements.
Value getLargest(Operation *op, Sizes &sizes) {
  SmallVector<Value> tensors(op->getResults());
  for (Value operand : op->getOperands())
    if (isa<RankedTensorType>(operand.getType()))
      tensors.push_back(operand);
  return std::ranges::max(
      tensors, {}, [&](Value tensor) { return estimateVolume(tensor, sizes); });
}

struct WorkCounter {
  /// The op runs that many `times`, in loops that are nested `depth` deep.
  void add(Operation *op, double times, int depth) {
    if (auto loop = dyn_cast<LoopOp>(op))
      return addLoop(loop, times, depth);
    if (!isa<linalg::LinalgOp>(op) || isa<linalg::FillOp>(op))
      return;
    Value largest = getLargest(op, sizes);
    hasStaticLanes &=
        !depth ||
        llvm::all_of(fusion::getShape(largest, sizes), [&](Size size) {
          return size == axis.length || getConstantIntValue(size);
        });
    auto generic = dyn_cast<linalg::GenericOp>(op);
    if (!generic)
      return addProduct(op, times);
    int64_t cost = 0;
    for (Operation &scalar : *generic.getBody())
      cost += kernel::getCost(&scalar);
    double points = estimateVolume(largest, sizes);
    work.cost += times * points * static_cast<double>(cost) *
                 (getElementTypeOrSelf(largest).isF64() ? 2 : 1);
    work.exchanges += generic.getNumReductionLoops() ? times : 0;
    if (depth)
      work.points = std::max(work.points, points);
  }

  void addLoop(LoopOp loop, double times, int depth) {
    constexpr double guessedSteps = 64;
    double steps = estimate(loop.getSteps());
    times *= loop.getGuarded() ? std::min(steps, guessedSteps) : steps;
    work.steps += times;
    hasStaticLanes &= !loop.getIndependent();
    needsHost |= mayNeverEnd(loop);
    stopsByLane |= findLiveCount(loop) != nullptr;
    double tape = 0;
    for (Value stack : loop.getStacks())
      tape += depth ? estimateBytes(stack, sizes) : 0;
    work.tape = std::max(work.tape, tape);
    weights = 0;
    for (Operation &inner : *loop.getBody())
      add(&inner, times, depth + 1);
  }

  /// Each block must have rows of its own, or it would repeat the others' work.
  void addProduct(Operation *op, double times) {
    needsHost |= !axis.contains(op);
    work.products += times;
    work.multiplyAdds +=
        times * estimateVolume(op->getResult(0), sizes) *
        estimate(fusion::getShape(op->getOperand(0), sizes).back());
    for (OpOperand &use : op->getOpOperands().take_front(2)) {
      if (axis.getPart(use) != whole)
        continue;
      weights += estimateBytes(use.get(), sizes);
      work.weightReads += times * estimateBytes(use.get(), sizes);
    }
    work.weights = std::max(work.weights, weights);
  }

  const Axis &axis;
  Sizes &sizes;
  Recurrence work;
  /// Of the loop at hand.
  double weights = 0;
  bool hasStaticLanes = true, needsHost = false, stopsByLane = false;
};

/// The lanes that are left over run after the others, and take as long again.
std::optional<LaneCut> cutForBlocks(const Recurrence &work, Size length,
                                    const kernel::Target &target) {
  std::optional<int64_t> known = getConstantIntValue(length);
  double all = estimate(length);
  std::optional<LaneCut> best;
  for (int64_t lanes = 1;
       lanes <= maxBlockLanes && 2 * static_cast<double>(lanes) <= all;
       ++lanes) {
    bool isEven = known.value_or(1) % lanes == 0;
    double blocks = all / static_cast<double>(lanes);
    if ((!isEven && (work.products || !llvm::isPowerOf2_64(lanes))) ||
        blocks * work.partials > maxTotals)
      continue;
    double time = getTimeInBlocks(work, blocks, target) * (isEven ? 1 : 3);
    if (!best || time < best->time)
      best = {Level::block, lanes, time};
  }
  return best;
}

} // namespace

std::optional<LaneCut> cutLanes(const Phase &phase, const Axis &axis,
                                const kernel::Target &target, Sizes &sizes) {
  WorkCounter counter{
      axis, sizes, {.state = phase.state, .partials = phase.partials}};
  for (Operation *op : phase.ops)
    counter.add(op, 1, 0);
  if (counter.needsHost)
    return std::nullopt;
  const Recurrence &work = counter.work;
  double lanes = estimate(axis.length);
  std::optional<LaneCut> threads, blocks;
  if (!work.products && work.partials * lanes <= maxTotals &&
      work.state <= static_cast<double>(target.threadBytes) * lanes)
    threads = {Level::thread, 1, getTimeInThreads(work, lanes, target)};
  // A block would go on until the last of its lanes has ended.
  if (counter.hasStaticLanes &&
      !(threads && counter.stopsByLane && work.points < 32 * lanes))
    blocks = cutForBlocks(work, axis.length, target);
  if (blocks && blocks->time < (threads ? threads->time / blockHandicap
                                        : getTimeOnHost(work, target)))
    return blocks;
  return threads;
}

void sumVectorProducts(LoopOp loop, Sizes &sizes) {
  kernel::forEachStep(*loop.getBody(), [&](Operation *op) {
    if (op->getNumResults() != 1 || !fusion::isProduct(op->getResult(0)) ||
        llvm::none_of(op->getOperands().take_front(2), [&](Value factor) {
          return llvm::any_of(
              ArrayRef(fusion::getShape(factor, sizes)).take_back(2),
              isOneInteger);
        }))
      return;
    Value sum = BlockBuilder(op, op->getLoc(), sizes).sumTerms(op);
    // Within a product, multiply-adds may be fused.
    if (auto terms = sum.getDefiningOp()
                         ->getOperand(0)
                         .getDefiningOp<linalg::GenericOp>())
      for (auto term : terms.getBody()->getOps<arith::MulFOp>())
        term.setFastmath(arith::FastMathFlags::contract);
    op->getResult(0).replaceAllUsesWith(sum);
  });
}

} // namespace pw::blocks
