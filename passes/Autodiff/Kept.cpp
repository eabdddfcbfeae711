#include "passes/Autodiff/Kept.h"

#include "passes/Autodiff/MinCut.h"
#include "passes/Transforms/Bodies.h"

using namespace mlir;

namespace pw {
namespace {

/// What a `?` weighs as.
constexpr int64_t nominalSize = 256;
/// Beside the static width of a product's operands, a `?` is a length.
constexpr double nominalLength = 1024;
/// A middle is this many times its operands.
constexpr double minExpansion = 8;

double estimateVolume(Value value) {
  double volume = 1;
  if (auto type = dyn_cast<RankedTensorType>(value.getType()))
    for (int64_t size : type.getShape())
      volume *= ShapedType::isDynamic(size) ? nominalLength
                                            : static_cast<double>(size);
  return volume;
}

/// The maxima and minima that are compared with something, their reshapes, and
/// the counts of their ties. A backward that kept one, and computed the
/// candidates again, could round those differently and find other ties, or
/// none.
DenseSet<Value> findComparedExtrema(Block &joint) {
  DenseSet<Value> extrema, ties;
  for (Operation &op : joint) {
    if (isa<OrOp, CastOp, SumOp>(op) &&
        llvm::any_of(op.getOperands(),
                     [&](Value v) { return ties.contains(v); }))
      (isa<SumOp>(op) ? extrema : ties).insert(op.getResult(0));
    if (!isa<EqOp, NeOp, GeOp, LeOp, GtOp, LtOp>(op) ||
        llvm::any_of(op.getOperands(),
                     [](Value v) { return matchFloatSplat(v).has_value(); }))
      continue;
    for (Value operand : op.getOperands()) {
      SmallVector<Value> views{operand};
      while (isa_and_nonnull<ReshapeOp, ExpandOp>(views.back().getDefiningOp()))
        views.push_back(views.back().getDefiningOp()->getOperand(0));
      if (isa_and_nonnull<ReduceMaxOp, ReduceMinOp, CumMaxOp, CumMinOp>(
              views.back().getDefiningOp())) {
        extrema.insert_range(views);
        ties.insert(op.getResult(0));
      }
    }
  }
  return extrema;
}

} // namespace

int64_t estimateBytes(Value tensor) {
  auto type = cast<RankedTensorType>(tensor.getType());
  double bytes = llvm::divideCeil(type.getElementTypeBitWidth(), 8);
  for (int64_t size : type.getShape())
    bytes *=
        static_cast<double>(ShapedType::isDynamic(size) ? nominalSize : size);
  return static_cast<int64_t>(std::min(bytes, 1e12));
}

int64_t weighKept(Value value, bool exists) {
  if (!isa<RankedTensorType>(value.getType()))
    return value.getType().isIndex() ? 1 : FlowGraph::unbounded;
  return estimateBytes(value) * (exists ? 16 : 32) + 1;
}

std::optional<int64_t> estimatePickedBytes(Value table,
                                           const SymbolTable &symbols) {
  // Each version of the table, with the number of times that its body runs.
  llvm::MapVector<Value, double> versions;
  versions[table] = 1;
  double bytes = 0;
  for (size_t next = 0; next < versions.size(); ++next) {
    auto [version, times] = versions.begin()[next];
    for (OpOperand &use : version.getUses()) {
      Operation *op = use.getOwner();
      if (givesOnlySizes(use, symbols) || isa<func::ReturnOp>(op))
        continue;
      if (auto control = dyn_cast<ControlOpInterface>(op)) {
        auto loop = dyn_cast<LoopOpInterface>(op);
        int64_t steps =
            !loop ? 1
            : loop.getSteps()
                ? getConstantIntValue(loop.getSteps()).value_or(nominalSize)
                : nominalSize;
        for (FlatSymbolRefAttr name : control.getBodies())
          versions.try_emplace(lookUpBody(name, symbols)
                                   .getArgument(use.getOperandNumber() - !loop),
                               times * static_cast<double>(steps));
        for (Value result : op->getResults())
          if (result.getType() == version.getType())
            versions.try_emplace(result, times);
      } else if (isa<GatherOp>(op) ||
                 (isa<SliceOp, DynamicSliceOp>(op) &&
                  estimateVolume(op->getResult(0)) * minExpansion <=
                      estimateVolume(table))) {
        bytes += times * static_cast<double>(estimateBytes(op->getResult(0)));
      } else if (isa<ScatterOp, ScatterAddOp, SliceOp, DynamicSliceOp, ConcatOp,
                     ReshapeOp, TransposeOp, tensor::CastOp>(op)) {
        versions.try_emplace(op->getResult(0), times);
      } else {
        return std::nullopt;
      }
    }
  }
  return static_cast<int64_t>(std::min(bytes, 1e12));
}

bool isCheapToRecompute(Operation *op) {
  return !op->hasTrait<Costly>() && !isa<CallOpInterface>(op);
}

DenseSet<Operation *> findMiddles(Block &block, const CostModel &costs) {
  // A smaller product fits the cache in which the tiler would keep its tiles.
  auto minMiddleVolume =
      static_cast<double>(costs.getCapacity(costs.target.runtimeLevel));
  DenseSet<Operation *> middles;
  for (Operation &op : block) {
    if (op.getNumResults() != 1 || isa<CallOpInterface, ControlOpInterface>(op))
      continue;
    double volume = estimateVolume(op.getResult(0));
    auto isAsLarge = [&](Value operand) {
      return middles.contains(operand.getDefiningOp()) &&
             2 * volume > estimateVolume(operand);
    };
    if (isa<ContractOp>(op)
            ? volume >= minMiddleVolume &&
                  2 * volume >=
                      minExpansion * (estimateVolume(op.getOperand(0)) +
                                      estimateVolume(op.getOperand(1)))
            : llvm::any_of(op.getOperands(), isAsLarge))
      middles.insert(&op);
  }
  return middles;
}

/// Each value that the forward can compute is an edge of its weight.
SmallVector<Value> chooseKept(Block &joint, ValueRange sources,
                              ValueRange wanted, KeepingRules rules) {
  FlowGraph graph;
  DenseSet<Value> extrema = findComparedExtrema(joint);
  llvm::MapVector<Value, std::pair<unsigned, unsigned>> edges;
  auto addValue = [&](Value value, bool isFixed) {
    unsigned in = graph.addNode(), out = graph.addNode();
    bool isRedone = extrema.contains(value);
    graph.addEdge(in, out,
                  isRedone ? FlowGraph::unbounded : rules.weigh(value));
    if (isFixed && !isRedone)
      graph.addEdge(FlowGraph::source, in, FlowGraph::unbounded);
    edges[value] = {in, out};
    return in;
  };
  auto connect = [&](ValueRange values, unsigned to) {
    for (Value value : values)
      if (auto *edge = edges.find(value); edge != edges.end())
        graph.addEdge(edge->second.second, to, FlowGraph::unbounded);
  };
  DenseSet<Value> madeOfFree;
  auto isFree = [&](Value v) {
    return madeOfFree.contains(v) || rules.isFree(v);
  };

  for (Value source : sources)
    addValue(source, true);
  for (Operation &op : joint.without_terminator()) {
    if (llvm::all_of(op.getOperands(), isFree))
      madeOfFree.insert_range(op.getResults());
    else if (llvm::any_of(op.getOperands(), [&](Value v) {
               return !edges.contains(v) && !isFree(v);
             }))
      connect(op.getOperands(), FlowGraph::sink);
    else
      for (Value result : op.getResults())
        connect(op.getOperands(), addValue(result, !rules.isRepeatable(&op)));
  }
  connect(wanted, FlowGraph::sink);

  llvm::BitVector inBackward = graph.cut();
  SmallVector<Value> kept;
  for (auto [value, edge] : edges)
    if (!inBackward[edge.first] && inBackward[edge.second])
      kept.push_back(value);
  return kept;
}

} // namespace pw
