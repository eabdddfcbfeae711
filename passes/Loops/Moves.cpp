// Both choices are minimum cuts in a flow graph with a node for each op. The
// ops on the sink's side of the cut move out of the loop. An op that stays
// loses what moving would have gained, and a value that passes between the two
// sides costs a store and a load.
//
// Work is counted in cache lines, and not in the target's vectors, so that the
// width of those cannot change the order of a sum. The unit of cost is one
// simple instruction on one line, in one step of the loop.

#include "passes/Loops/Moves.h"

#include "dialects/pw/Expansions.h"
#include "dialects/pw/Subscripts.h"
#include "passes/Autodiff/Kept.h"
#include "passes/Autodiff/MinCut.h"
#include "passes/Loops/Totals.h"

using namespace mlir;

namespace pw {
namespace {

/// On fewer lines, an op waits for its operands as long as it works.
constexpr double linesToHideLatency = 4;
/// A reduction of one line.
constexpr double reductionCost = 4;
/// To start a product, or a step of one more loop.
constexpr double productCost = 50, stepCost = 4;
/// A value that moves may take this many bytes over all steps, or this many
/// times what the loop reads and writes anyway.
constexpr int64_t freeBytes = 32 << 20, maxGrowth = 8;

class Cutter {
public:
  /// Any op that was not added stays.
  unsigned get(Operation *op) const {
    auto found = nodes.find(op);
    return found == nodes.end() ? FlowGraph::source : found->second;
  }
  void add(Operation *op, double gain) {
    unsigned node = nodes[op] = graph.addNode();
    if (gain < 0)
      charge(FlowGraph::source, node, -gain);
    else
      charge(node, FlowGraph::sink, gain);
  }
  /// The cost if `stays` stays and `moves` moves.
  void charge(unsigned stays, unsigned moves, double cost) {
    constexpr double resolution = 256, most = 1e12;
    graph.addEdge(stays, moves,
                  std::llround(std::min(cost, most) * resolution));
  }
  void forbid(unsigned stays, unsigned moves) {
    graph.addEdge(stays, moves, FlowGraph::unbounded);
  }
  OpList cut(Block &block) {
    BitVector moves = graph.cut();
    OpList ops;
    for (Operation &op : block)
      if (moves[get(&op)])
        ops.insert(&op);
    return ops;
  }

  FlowGraph graph;

private:
  DenseMap<Operation *, unsigned> nodes;
};

} // namespace

Operation *findCollector(const OpenLoop &loop, const OpenLoop::Carry &carry) {
  Value next = loop.get(carry.slot);
  Operation *op = next.getDefiningOp();
  return op && op->hasTrait<Broadcasts>() && next.hasOneUse() &&
                 carry.current.hasOneUse() && *carry.current.user_begin() == op
             ? op
             : nullptr;
}

Moves::Moves(const OpenLoop &loop, const DenseSet<unsigned> &summed,
             const CostModel &costs)
    : loop(loop), summed(summed),
      lineBytes(static_cast<double>(costs.target.lineBytes)),
      accessCost(costs.getLineAccessCost()),
      launchCost(static_cast<double>(costs.target.smallLaunchCycles)) {
  for (const OpenLoop::Input &input : loop.inputs)
    allowance += maxGrowth * estimateBytes(input.slice);
  for (unsigned slot : loop.outputs)
    if (!summed.contains(slot))
      allowance += maxGrowth * estimateBytes(loop.get(slot));
  if (std::optional<int64_t> steps = getConstantIntValue(loop.steps))
    allowance = std::max(allowance, freeBytes / std::max<int64_t>(*steps, 1));
  for (const OpenLoop::Carry &carry : loop.carries)
    share = std::min(share, costs.getStateBytes() /
                                static_cast<double>(std::max<int64_t>(
                                    estimateBytes(carry.first), 1)));
}

bool Moves::isOnlySummed(Value value) const {
  return llvm::all_of(value.getUses(), [&](OpOperand &use) {
    return isa<func::ReturnOp>(use.getOwner()) &&
           summed.contains(use.getOperandNumber());
  });
}

bool Moves::canMove(Operation *op) const {
  if (!op->hasTrait<Broadcasts>() &&
      !isa<BatchingOpInterface, tensor::CastOp>(op))
    return false;
  auto fits = [&](Value value) {
    auto type = dyn_cast<RankedTensorType>(value.getType());
    return !loop.contains(value) || (type && type.getRank() < maxRank &&
                                     estimateBytes(value) <= allowance);
  };
  return llvm::all_of(op->getOperands(), fits) &&
         (fits(op->getResult(0)) ||
          (isProduct(op) && isOnlySummed(op->getResult(0))));
}

double Moves::countLines(Value value) const {
  return static_cast<double>(estimateBytes(value)) * share / lineBytes;
}

double Moves::getGain(Operation *op) const {
  Value result = op->getResult(0);
  double lines = countLines(result), gain = 0;
  if (isOnlySummed(result) && isProduct(op))
    gain += 2 * accessCost * lines;
  for (Value operand : op->getOperands()) {
    if (loop.contains(operand))
      lines = std::max(lines, countLines(operand));
    else if (isa<ContractOp>(op))
      gain +=
          accessCost * static_cast<double>(estimateBytes(operand)) / lineBytes;
  }
  if (auto product = dyn_cast<ContractOp>(op)) {
    Subscripts terms = Subscripts::split(product.getSubscripts());
    if (!terms.getRows().empty() && !terms.getColumns().empty())
      gain += productCost + launchCost;
  }
  // Work on a sum over the batch would keep that out of separate blocks.
  auto sum =
      op->getNumOperands() ? op->getOperand(0).getDefiningOp<SumOp>() : nullptr;
  if (sum && loop.contains(sum) && llvm::is_contained(sum.getAxes(), 0))
    gain += launchCost;
  bool isCostly = op->hasTrait<Costly>();
  double cost = op->hasTrait<Broadcasts>()
                    ? static_cast<double>(getElementCost(op))
                    : (isCostly ? reductionCost : 0);
  if (lines < linesToHideLatency)
    gain += cost * (2 * std::ceil(lines) - lines);
  return gain;
}

double Moves::getCrossingCost(Value value, bool isStored) const {
  double each = std::max(accessCost * countLines(value), 0.5);
  return isStored ? each : 2 * each;
}

OpList Moves::chooseEarlier() const {
  Cutter cutter;
  DenseSet<Value> early;
  for (const OpenLoop::Input &input : loop.inputs)
    early.insert(input.slice);
  for (Operation &op : loop.getBlock().without_terminator()) {
    if (llvm::any_of(
            op.getOperands(),
            [&](Value v) { return loop.contains(v) && !early.contains(v); }) ||
        !canMove(&op) || estimateBytes(op.getResult(0)) > allowance)
      continue;
    early.insert(op.getResult(0));
    cutter.add(&op, getGain(&op));
    for (Value operand : op.getOperands())
      if (loop.contains(operand) && operand.getDefiningOp())
        cutter.forbid(cutter.get(operand.getDefiningOp()), cutter.get(&op));
  }
  for (Operation &op : loop.getBlock().without_terminator()) {
    if (cutter.get(&op) == FlowGraph::source)
      continue;
    unsigned read = cutter.graph.addNode();
    cutter.charge(read, cutter.get(&op),
                  getCrossingCost(op.getResult(0), false));
    for (Operation *user : op.getUsers())
      cutter.forbid(cutter.get(user), read);
  }
  // An input that both sides need is read twice.
  for (const OpenLoop::Input &input : loop.inputs) {
    unsigned inside = cutter.graph.addNode(), outside = cutter.graph.addNode();
    cutter.charge(inside, outside, getCrossingCost(input.slice, true));
    for (Operation *user : input.slice.getUsers()) {
      cutter.forbid(cutter.get(user), inside);
      cutter.forbid(outside, cutter.get(user));
    }
  }
  return cutter.cut(loop.getBlock());
}

OpList Moves::chooseLater() const {
  Cutter cutter;
  DenseSet<Operation *> collectors;
  DenseSet<Value> handedOn, stored;
  for (const OpenLoop::Carry &carry : loop.carries) {
    handedOn.insert(loop.get(carry.slot));
    collectors.insert(findCollector(loop, carry));
  }
  for (const OpenLoop::Input &input : loop.inputs)
    stored.insert(input.slice);
  for (unsigned slot : loop.outputs)
    if (!summed.contains(slot))
      stored.insert(loop.get(slot));

  for (Operation &op : llvm::reverse(loop.getBlock().without_terminator())) {
    if (!canMove(&op))
      continue;
    if (collectors.contains(&op)) {
      cutter.add(&op, -stepCost);
    } else if (!handedOn.contains(op.getResult(0))) {
      cutter.add(&op, getGain(&op));
      for (Operation *user : op.getUsers())
        if (!isa<func::ReturnOp>(user))
          cutter.forbid(cutter.get(user), cutter.get(&op));
    }
  }
  auto addCrossing = [&](Value value) {
    if (!isa<TensorType>(value.getType()))
      return;
    unsigned written = cutter.graph.addNode();
    cutter.charge(cutter.get(value.getDefiningOp()), written,
                  getCrossingCost(value, stored.contains(value)));
    for (Operation *user : value.getUsers())
      cutter.forbid(written, cutter.get(user));
  };
  llvm::for_each(loop.getBlock().getArguments(), addCrossing);
  for (Operation &op : loop.getBlock())
    llvm::for_each(op.getResults(), addCrossing);
  return cutter.cut(loop.getBlock());
}

} // namespace pw
