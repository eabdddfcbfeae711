// exp(a[i]) is exp(a)[i], bit for bit. Where the table is the shorter, the
// second has less to compute. Where it is much the longer, the first needs no
// table of exponentials in memory.

#include "passes/Transforms/Passes.h"

#include "dialects/pw/Expansions.h"
#include "dialects/pw/Ops.h"
#include "mlir/IR/TypeUtilities.h"

using namespace mlir;

namespace pw {

#define GEN_PASS_DEF_WORKONTABLESPASS
#include "passes/Transforms/Passes.h.inc"

namespace {

/// A function that costs less is cheaper than one more gather.
constexpr int64_t minMovedCost = 16;
/// How many times each element must be picked, on average.
constexpr int64_t minPicks = 4;
/// Work on a table this short costs little, however few the indices are.
constexpr int64_t maxShortTable = 1024;
/// A table with this many elements for each pick is not stored for their sake,
/// if so many ops at most compute it.
constexpr int64_t minUnpicked = 16;
constexpr size_t maxPickedOps = 16;

bool isCostly(Operation *op) { return getElementCost(op) >= minMovedCost; }

/// A gather that drops gives 0, which no function need keep.
bool hasShorterTable(GatherOp gather) {
  RankedTensorType table = gather.getX().getType(), picked = gather.getType();
  if (gather.getDrops() || !table.hasStaticShape())
    return false;
  return picked.hasStaticShape()
             ? table.getNumElements() <= picked.getNumElements() / minPicks
             : table.getNumElements() <= maxShortTable;
}

bool pickAlike(GatherOp a, GatherOp b) {
  return a.getIndices() == b.getIndices() && a.getAxis() == b.getAxis() &&
         a.getBatch() == b.getBatch() &&
         a.getX().getType().getShape() == b.getX().getType().getShape();
}

bool isScalar(Value value) {
  return !cast<RankedTensorType>(value.getType()).getRank();
}

class Mover {
public:
  explicit Mover(MLIRContext *context) : builder(context) {}

  void visit(Operation *op) {
    if (auto gather = dyn_cast<GatherOp>(op); gather && hasShorterTable(gather))
      sources[gather] = {gather, gather.getX()};
    if (!op->hasTrait<Broadcasts>())
      return;
    GatherOp gather = findCommonGather(op);
    if (!gather)
      return;
    // Built for every such op, so that the tables' ops stay in order. Those
    // that nothing comes to use are erased.
    builder.setInsertionPoint(op);
    Value result = op->getResult(0), table = buildOnTables(op, gather);
    if (isCostly(op) || llvm::any_of(op->getOperands(), [&](Value operand) {
          return moved.contains(operand) && operand.hasOneUse();
        })) {
      Operation *picked = builder.clone(*gather);
      picked->setOperand(0, table);
      picked->getResult(0).setType(result.getType());
      result.replaceAllUsesWith(picked->getResult(0));
      moved.insert(result = picked->getResult(0));
      op->erase();
    }
    sources[result] = {gather, table};
  }

private:
  /// A value that is `table`, picked as `gather` picks.
  struct Source {
    GatherOp gather;
    Value table;
  };

  GatherOp findCommonGather(Operation *op) {
    GatherOp common;
    for (Value operand : op->getOperands()) {
      GatherOp own = sources.lookup(operand).gather;
      if (own ? common && !pickAlike(common, own) : !isScalar(operand))
        return nullptr;
      common = common ? common : own;
    }
    return common;
  }

  Value buildOnTables(Operation *op, GatherOp gather) {
    Operation *copy = builder.clone(*op);
    for (OpOperand &use : copy->getOpOperands())
      if (Value table = sources.lookup(use.get()).table)
        use.set(table);
    Value table = copy->getResult(0);
    table.setType(cast<RankedTensorType>(table.getType())
                      .clone(gather.getX().getType().getShape()));
    return table;
  }

  OpBuilder builder;
  DenseMap<Value, Source> sources;
  /// The new gathers. An op that is the only user of one moves too, since that
  /// adds no gather.
  DenseSet<Value> moved;
};

/// Such as one label from each row.
bool picksFew(GatherOp gather) {
  RankedTensorType table = gather.getX().getType(), picked = gather.getType();
  if (gather.getDrops() || hasShorterTable(gather))
    return false;
  if (table.hasStaticShape() && picked.hasStaticShape())
    return table.getNumElements() > maxShortTable &&
           picked.getNumElements() <= table.getNumElements() / minUnpicked;
  IndexedAxes axes(gather);
  return axes.batch &&
         llvm::all_of(picked.getShape().slice(axes.axis, axes.own),
                      [](int64_t size) { return size == 1; });
}

/// Moves a gather to the operands of the pointwise ops that compute its table.
class Picker {
public:
  explicit Picker(GatherOp gather)
      : gather(gather), builder(gather),
        shape(gather.getX().getType().getShape()) {}

  /// No more may have to be stored than before.
  void run() {
    if (!collect(gather.getX()) || ops.empty() || stored.size() > 1)
      return;
    gather.replaceAllUsesWith(pick(gather.getX()));
    gather.erase();
  }

private:
  bool isWhole(Value value) const {
    return cast<RankedTensorType>(value.getType()).getShape() == shape;
  }

  /// Reshapes the operand of a cast in place of its result, so that the table
  /// is what is in memory already.
  static Value liftReshape(Value value) {
    auto reshape = value.getDefiningOp<ReshapeOp>();
    auto cast = reshape ? reshape.getX().getDefiningOp<CastOp>() : nullptr;
    if (!cast || !cast->hasOneUse())
      return value;
    Type type = value.getType();
    cast->moveAfter(reshape);
    value.replaceAllUsesWith(cast);
    reshape.getXMutable().assign(cast.getX());
    value.setType(reshape.getType().clone(getElementTypeOrSelf(cast.getX())));
    cast.getXMutable().assign(value);
    cast->getResult(0).setType(type);
    return cast;
  }

  bool collect(Value value) {
    if (isWhole(value))
      value = liftReshape(value);
    Operation *op = value.getDefiningOp();
    if (!op || !isWhole(value) || ops.contains(op))
      return true;
    if (!op->hasTrait<Broadcasts>() || op->getNumResults() != 1) {
      stored.insert(value);
      return true;
    }
    ops.insert(op);
    return ops.size() <= maxPickedOps &&
           llvm::all_of(op->getOperands(),
                        [&](Value operand) { return collect(operand); });
  }

  Value pick(Value value) {
    if (isScalar(value))
      return value;
    if (Value known = picked.lookup(value))
      return known;
    Operation *op = value.getDefiningOp();
    SmallVector<Value> operands(gather->getOperands());
    if (ops.contains(op)) {
      operands = llvm::map_to_vector(
          op->getOperands(), [&](Value operand) { return pick(operand); });
    } else {
      op = gather;
      // A `?` may be a 1 that is stretched.
      Expr table(builder, gather.getLoc(), gather.getX());
      operands.front() = isWhole(value) && table.getType().hasStaticShape()
                             ? table.with(value)
                             : table.with(value).expand(table.shape());
    }
    Operation *copy = builder.clone(*op);
    copy->setOperands(operands);
    copy->getResult(0).setType(
        gather.getType().clone(getElementTypeOrSelf(value)));
    return picked[value] = copy->getResult(0);
  }

  GatherOp gather;
  OpBuilder builder;
  ArrayRef<int64_t> shape;
  DenseSet<Operation *> ops;
  /// The operands of the table's size that are not arguments.
  DenseSet<Value> stored;
  DenseMap<Value, Value> picked;
};

struct WorkOnTables : impl::WorkOnTablesPassBase<WorkOnTables> {
  void runOnOperation() override {
    func::FuncOp function = getOperation();
    if (!function.getBody().hasOneBlock() ||
        function.getOps<GatherOp>().empty())
      return markAllAnalysesPreserved();
    for (GatherOp gather : llvm::to_vector(function.getOps<GatherOp>()))
      if (picksFew(gather))
        Picker(gather).run();
    Mover mover(&getContext());
    for (Operation &op : llvm::make_early_inc_range(function.front()))
      mover.visit(&op);
    for (Operation &op :
         llvm::make_early_inc_range(llvm::reverse(function.front())))
      if (isOpTriviallyDead(&op))
        op.erase();
  }
};

} // namespace
} // namespace pw
