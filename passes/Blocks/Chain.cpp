#include "passes/Blocks/Chain.h"

#include "passes/Fusion/Indexing.h"

#include "mlir/IR/Matchers.h"
#include "passes/Blocks/Ties.h"

#include <set>

using namespace mlir;
using namespace pw::fusion;
using pw::kernel::LoopOp;

namespace pw::blocks {
namespace {

/// What a `?` counts as: a length, or on the last of several axes a width.
constexpr double nominalLength = 1024, nominalWidth = 64;
/// A thread's run of blocks is worth cutting.
constexpr double nominalBlocks = 16;
/// A tensor this many times its sources is worth computing again.
constexpr double minExpansion = 8;
/// A costly product is stored for a later loop, up to this many times the
/// memory that holds the tiles.
constexpr double maxStoredCaches = 128;
/// Keeps the search short.
constexpr size_t maxGeneratingOps = 32;

bool isWidth(Value size) {
  auto dim = size.getDefiningOp<tensor::DimOp>();
  std::optional<int64_t> axis = dim ? dim.getConstantIndex() : std::nullopt;
  return axis > 0 && axis == dim.getSource().getType().getRank() - 1;
}

bool isZeros(Value tensor) {
  auto op = skipLayouts(tensor).getDefiningOp<linalg::GenericOp>();
  return op && matchPattern(op.getBody()->getTerminator()->getOperand(0),
                            m_AnyZeroFloat());
}

} // namespace

double estimate(Size size) {
  Sizes::Factors factors = Sizes::factorize(size);
  auto product = static_cast<double>(factors.constant);
  for (Value factor : factors.unknown) {
    if (factor.getDefiningOp<arith::DivUIOp>())
      product *= nominalBlocks;
    else
      product *= isWidth(factor) ? nominalWidth : nominalLength;
  }
  return product;
}

double estimateVolume(Value tensor, Sizes &sizes) {
  double volume = 1;
  for (Size size : getShape(tensor, sizes))
    volume *= estimate(size);
  return volume;
}

double estimateBytes(Value tensor, Sizes &sizes) {
  return estimateVolume(tensor, sizes) *
         static_cast<double>(kernel::getByteWidth(tensor.getType()));
}

bool isGenerated(Value tensor, Sizes &sizes) {
  double volume = estimateVolume(tensor, sizes);
  Operation *op = tensor.getDefiningOp();
  // A small tensor stays in cache anyway.
  if (!op || volume < static_cast<double>(CostModel(op).getSmallVolume()))
    return false;
  llvm::SetVector<Value> cone;
  cone.insert(tensor);
  for (size_t i = 0; i < cone.size(); ++i) {
    if (i == maxGeneratingOps || (!isPointwise(cone[i]) && !isLayout(cone[i])))
      return false;
    forEachInput(cone[i].getDefiningOp(), [&](OpOperand &use) {
      if (estimateVolume(use.get(), sizes) * minExpansion > volume)
        cone.insert(use.get());
    });
  }
  return true;
}

Chain::Chain(Value start, int64_t dim, double minVolume, const CostModel &costs,
             Sizes &sizes)
    : axis(getShape(start, sizes)[dim], sizes), block(start.getParentBlock()),
      minVolume(minVolume), costs(costs), sizes(sizes) {
  // The library is quicker at the products around a recurrence than its blocks.
  axis.takesProducts = costs.target.runtimeLevel != Level::device ||
                       !start.getDefiningOp<LoopOp>();
  if (axis.addProducer(start, dim))
    core.insert(start.getDefiningOp());
  for (size_t i = 0; i < core.size(); ++i)
    addCore(core[i]);
}

bool Chain::isLarge(Value tensor) const {
  return isa<TensorType>(tensor.getType()) && tensor.getDefiningOp() &&
         tensor.getParentBlock() == block &&
         estimateVolume(tensor, sizes) >= minVolume;
}

void Chain::addCore(Operation *op) {
  forEachInput(op, [&](OpOperand &use) {
    Operation *source = use.get().getDefiningOp();
    if (Part part = axis.getPart(use); part >= 0 && isLarge(use.get()) &&
                                       !axis.contains(source) &&
                                       axis.addProducer(use.get(), part))
      core.insert(source);
  });
  for (Value result : op->getResults()) {
    Part part = axis.getPart(result);
    if (part < 0 || !isLarge(result))
      continue;
    large.insert(result);
    for (OpOperand &use : result.getUses())
      if (Operation *user = block->findAncestorOpInBlock(*use.getOwner());
          !axis.contains(user) && axis.addUser(use, part, block))
        core.insert(user);
  }
}

/// Whether a block can give the use what it needs from its own work.
bool Chain::isLocal(OpOperand &use) const {
  Part part = axis.getPart(use.get());
  return axis.contains(use.get().getDefiningOp()) &&
         (part == whole || (part != partial && part == axis.getPart(use)));
}

void Chain::numberPhases() {
  auto [first, last] = std::ranges::minmax(
      core, [](Operation *a, Operation *b) { return a->isBeforeInBlock(b); });
  auto findPhase = [&](Operation *op) {
    unsigned phase = 0;
    forEachInput(op, [&](OpOperand &use) {
      Operation *source = use.get().getDefiningOp();
      bool waits =
          axis.contains(source) && !(axis.contains(op) && isLocal(use));
      phase = std::max(phase, phaseOf.lookup(source) + waits);
    });
    return phase;
  };
  for (Operation &op :
       llvm::make_range(first->getIterator(), std::next(last->getIterator()))) {
    unsigned apart = findPhase(&op);
    forEachInput(&op, [&](OpOperand &use) {
      if (Part part = axis.getPart(use.get()); part >= 0 && !axis.contains(&op))
        axis.addUser(use, part, block);
    });
    // A small op joins only the phase of what it follows.
    if (!core.contains(&op) && findPhase(&op) >= apart)
      axis.remove(&op);
    phaseOf[&op] = axis.contains(&op) ? findPhase(&op) : apart;
  }
}

bool Chain::isRepeatable(Operation *op) const {
  if (isa<LoopOp>(op) || isTieSource(op) || !isLarge(op->getResult(0)))
    return false;
  if (!isProduct(op->getResult(0)))
    return true;
  double terms = estimate(getShape(op->getOperand(0), sizes).back());
  auto cacheBytes =
      static_cast<double>(costs.target.getBytes(costs.target.runtimeLevel));
  if (cast<ShapedType>(op->getResult(0).getType()).hasStaticShape() &&
      estimateBytes(op->getResult(0), sizes) <= maxStoredCaches * cacheBytes &&
      costs.prefersStoring(costs.getProductCost(terms), 1, Level::device))
    return false;
  return estimateVolume(op->getResult(0), sizes) * 2 >=
         minExpansion * (estimateVolume(op->getOperand(0), sizes) +
                         estimateVolume(op->getOperand(1), sizes));
}

/// `replaced` has the ops that later loops make needless, and `borrowed` what
/// those loops read.
Phase Chain::collect(unsigned number, DenseSet<Operation *> &replaced,
                     DenseSet<Value> &borrowed) {
  Phase phase;
  DenseSet<Operation *> taken, dropped;
  for (auto [op, own] : llvm::reverse(phaseOf)) {
    if (!axis.contains(op) || own > number)
      continue;
    bool isRead = false;
    SmallVector<Value> outputs;
    for (Value result : op->getResults()) {
      bool escapes = borrowed.contains(result);
      for (OpOperand &use : result.getUses()) {
        Operation *user = block->findAncestorOpInBlock(*use.getOwner());
        if (taken.contains(user))
          isRead |= isLocal(use);
        else
          escapes |= !replaced.contains(user) && !dropped.contains(user);
      }
      if (escapes)
        outputs.push_back(result);
    }
    if (own < number ? isRead && isRepeatable(op)
                     : isRead || (core.contains(op) && !outputs.empty())) {
      taken.insert(op);
      phase.ops.push_back(op);
      if (own == number)
        phase.outputs.append(outputs);
      else if (!isLayout(op->getResult(0)))
        phase.repeated += estimateBytes(op->getResult(0), sizes);
    } else if (own == number && outputs.empty()) {
      dropped.insert(op);
    }
  }
  std::ranges::reverse(phase.ops);
  measure(phase);
  if (!phase.state && phase.kept <= phase.spilled)
    return {};
  for (Operation *op : phase.ops) {
    if (phaseOf.lookup(op) == number)
      replaced.insert(op);
    forEachInput(op, [&](OpOperand &use) {
      if (!taken.contains(use.get().getDefiningOp()) || !isLocal(use))
        borrowed.insert(use.get());
    });
  }
  replaced.insert_range(dropped);
  return phase;
}

void Chain::measure(Phase &phase) {
  DenseSet<Operation *> own(llvm::from_range, phase.ops);
  llvm::SetVector<Value> stored;
  llvm::MapVector<Value, double> shared;
  auto visit = [&](Operation *op) {
    const Cut &cut = axis.getCut(op);
    for (auto [use, part] : cut.uses)
      phase.needsBlock |= part == partial && !isZeros(use->get()) &&
                          axis.getPart(use->get()) != partial;
    if (auto loop = dyn_cast<LoopOp>(op)) {
      stored.insert_range(loop.getStacks());
      for (Value carry : loop.getLast()) {
        Part dim = axis.getPart(carry);
        if (dim < 0)
          continue;
        phase.state = std::max(phase.state, estimateBytes(carry, sizes));
        if (withoutUnits(ArrayRef(getShape(carry, sizes)).drop_front(dim + 1))
                .empty())
          phase.lanesPerUnit = estimate(axis.getScale(carry, dim));
      }
    } else if (cut.loop && isProduct(op->getResult(0))) {
      stored.insert(op->getResult(0));
      if (isa<linalg::MatmulOp>(op) || *cut.loop > 0) {
        auto [use, dim] = cut.uses.front();
        double rows = estimate(axis.getScale(use->get(), dim));
        phase.rowsPerUnit =
            phase.rowsPerUnit ? std::min(phase.rowsPerUnit, rows) : rows;
      }
      for (OpOperand &use : op->getOpOperands().take_front(2)) {
        if (cut.getPart(use) == whole)
          shared[skipLayouts(use.get())] = estimateBytes(use.get(), sizes);
        else
          stored.insert(skipLayouts(use.get()));
      }
    }
  };
  for (Operation *op : phase.ops) {
    if (auto loop = dyn_cast<LoopOp>(op))
      kernel::forEachStep(*loop.getBody(), visit);
    visit(op);
  }
  for (Value output : phase.outputs) {
    Part part = axis.getPart(output);
    double bytes = estimateBytes(output, sizes);
    phase.needsBlock |= part == whole;
    if (part == partial)
      phase.partials += bytes;
    else if (isLarge(output))
      phase.spilled += bytes;
    stored.remove(skipLayouts(output));
  }
  for (Value tensor : stored) {
    if (!own.contains(tensor.getDefiningOp()) || !isLarge(tensor) ||
        axis.getPart(tensor) < 0)
      continue;
    phase.kept += estimateBytes(tensor, sizes);
  }
  for (auto [tensor, bytes] : shared)
    phase.shared += bytes;
}

SmallVector<Phase> Chain::findPhases() {
  SmallVector<Phase> phases;
  if (core.empty())
    return phases;
  numberPhases();
  std::set<unsigned, std::greater<>> numbers;
  for (Operation *op : core)
    numbers.insert(phaseOf.lookup(op));
  DenseSet<Operation *> replaced;
  DenseSet<Value> borrowed;
  for (unsigned number : numbers)
    if (Phase phase = collect(number, replaced, borrowed); !phase.ops.empty())
      phases.push_back(std::move(phase));
  return phases;
}

} // namespace pw::blocks
