#include "passes/Transforms/SparseSums.h"

#include "mlir/Analysis/TopologicalSortUtils.h"

using namespace mlir;

namespace pw {
namespace {

/// What a `?` counts as.
constexpr double nominalSize = 1024;
/// A smaller table is a few vectors, which fuse with the work around them.
constexpr double minTableVolume = 256;
/// A sparse term has at most one element in this many.
constexpr double minSparsity = 8;
/// Keeps the search short in a long chain of additions.
constexpr int maxVisits = 1024;

double estimateVolume(Value tensor) {
  double volume = 1;
  for (int64_t size : cast<ShapedType>(tensor.getType()).getShape())
    volume *=
        ShapedType::isDynamic(size) ? nominalSize : static_cast<double>(size);
  return volume;
}

/// The output of a loop that `op` sums over the steps; null for any other op.
OpResult findSummedOutput(Operation *op) {
  auto sum = dyn_cast<SumOp>(op);
  if (!sum || sum.getKeepDims() || sum.getAxes() != ArrayRef<int64_t>{0})
    return nullptr;
  auto loop = sum.getX().getDefiningOp<LoopOpInterface>();
  auto output = dyn_cast<OpResult>(sum.getX());
  return loop && output.getResultNumber() >= loop.getCarries().size() ? output
                                                                      : nullptr;
}

/// With `?` sizes, an addition may also broadcast. Autodiff's never do.
bool addsAlike(Operation *op) {
  return isa<AddOp>(op) && llvm::all_of(op->getOperandTypes(), [&](Type type) {
           return areCompatible(type, op->getResultTypes());
         });
}

class Counter {
public:
  explicit Counter(const SymbolTable &symbols) : symbols(symbols) {}

  /// The elements that one step adds to zeros to make `term`.
  double count(Value term) {
    Operation *op = term.getDefiningOp();
    if (!op || ++visits > maxVisits)
      return estimateVolume(term);
    if (isa<ZerosOp>(op))
      return 0;
    if (auto scatter = dyn_cast<ScatterAddOp>(op))
      return count(scatter.getX()) + estimateVolume(scatter.getUpdates());
    if (isa<ReshapeOp, tensor::CastOp>(op))
      return count(op->getOperand(0));
    if (isa<ConcatOp>(op) || addsAlike(op))
      return llvm::sum_of(llvm::map_range(op->getOperands(),
                                          [&](Value x) { return count(x); }));
    OpResult given =
        isa<CondOp>(op) ? cast<OpResult>(term) : findSummedOutput(op);
    if (!given)
      return estimateVolume(term);
    double most = 0;
    for (auto name : cast<ControlOpInterface>(given.getOwner()).getBodies())
      most = std::max(most, count(lookUpBody(name, symbols)
                                      .front()
                                      .getTerminator()
                                      ->getOperand(given.getResultNumber())));
    return most;
  }

private:
  const SymbolTable &symbols;
  int visits = 0;
};

bool dependsOn(Value value, Operation *source) {
  llvm::SetVector<Operation *> cone;
  cone.insert(value.getDefiningOp());
  for (size_t next = 0; next < cone.size(); ++next)
    if (Operation *op = cone[next]; op && op->getBlock() == source->getBlock())
      for (Value operand : op->getOperands())
        cone.insert(operand.getDefiningOp());
  return cone.contains(source);
}

/// `results` are those of a copy of `op` that also updates `total`. The copy
/// does the old op's work too, unless the total itself needs the old op.
void takeOver(Operation *op, Expr total, ArrayRef<Value> results) {
  if (op->getBlock() == total.getBuilder().getInsertionBlock() &&
      !dependsOn(total, op))
    replaceResults(total.getBuilder(), op, results);
}

Expr addInBranches(Expr total, OpResult term, SymbolTable &symbols) {
  auto op = cast<CondOp>(term.getOwner());
  OpenCond cond(total.getBuilder(), op, symbols);
  for (OpenBody &branch : cond.branches) {
    branch.addSlot(addSparse(branch.inside(total),
                             branch.get(term.getResultNumber()), symbols));
    sortTopologically(&branch.getBlock());
  }
  SmallVector<Value> results = cond.close(symbols);
  takeOver(op, total, results);
  return total.with(results.back());
}

Expr addAtEachStep(Expr total, OpResult terms, SymbolTable &symbols) {
  auto op = cast<LoopOpInterface>(terms.getOwner());
  OpenLoop loop(total.getBuilder(), op, symbols);
  OpenLoop::Carry carry = loop.addCarry(total);
  loop.set(carry.slot, addSparse(loop.inside(carry.current),
                                 loop.get(terms.getResultNumber()), symbols));
  sortTopologically(&loop.getBlock());
  SmallVector<Value> results = loop.close(symbols);
  takeOver(op, total, results);
  return total.with(results[carry.slot]);
}

Expr addToParts(Expr total, ConcatOp concat, SymbolTable &symbols) {
  int64_t axis = wrapAxis(concat.getAxis(), total.getRank());
  SmallVector<Value> parts;
  Size start = total.index(0);
  for (Value part : concat.getParts()) {
    Size length = total.with(part).size(axis);
    parts.push_back(addSparse(total.slice(axis, start, length), part, symbols));
    start = total.combine<arith::AddIOp>(start, length);
  }
  return total.concat(parts, axis);
}

} // namespace

bool isLargeTable(Value tensor) {
  return estimateVolume(tensor) >= minTableVolume;
}

bool isSparse(Value term, const SymbolTable &symbols) {
  return isSparsePart(term, term, symbols);
}

bool isSparsePart(Value part, Value table, const SymbolTable &symbols) {
  return isLargeTable(table) &&
         Counter(symbols).count(part) * minSparsity <= estimateVolume(table);
}

Expr addSparse(Expr total, Value term, SymbolTable &symbols) {
  Operation *op = term.getDefiningOp();
  Type element = total.getElementType();
  if (isa_and_nonnull<ZerosOp>(op))
    return total;
  if (auto scatter = dyn_cast_or_null<ScatterAddOp>(op)) {
    SmallVector<Value> operands(op->getOperands());
    operands[0] = addSparse(total, scatter.getX(), symbols);
    operands[1] = total.with(operands[1]).cast(element);
    return total.build(ScatterAddOp::getOperationName(), operands,
                       op->getAttrDictionary().getValue());
  }
  if (!op || Counter(symbols).count(term) >= estimateVolume(term) ||
      !isLargeTable(term))
    return total + total.with(term).cast(element);

  Expr sum;
  if (isa<AddOp>(op)) {
    // An earlier operand cannot need the loop or branch of a later one.
    SmallVector<Value, 2> terms(op->getOperands());
    if (Operation *last = terms[1].getDefiningOp();
        last && dependsOn(terms[0], last))
      std::swap(terms[0], terms[1]);
    sum = addSparse(addSparse(total, terms[0], symbols), terms[1], symbols);
  } else if (isa<tensor::CastOp>(op)) {
    sum = addSparse(total, op->getOperand(0), symbols);
  } else if (isa<ReshapeOp>(op)) {
    Expr source = total.with(op->getOperand(0));
    sum = addSparse(total.reshape(source.shape()), source, symbols)
              .reshape(total.shape());
  } else if (auto concat = dyn_cast<ConcatOp>(op)) {
    sum = addToParts(total, concat, symbols);
  } else if (isa<CondOp>(op)) {
    sum = addInBranches(total, cast<OpResult>(term), symbols);
  } else if (OpResult terms = findSummedOutput(op)) {
    sum = addAtEachStep(total, terms, symbols);
  } else {
    sum = total + total.with(term).cast(element);
  }
  return sum.retype(total.getType());
}

void chainSparseSums(OpenBody &body, const DenseSet<Operation *> &exact,
                     SymbolTable &symbols) {
  // Backwards, so that a sum of sparse terms goes into its total as a whole.
  auto additions = llvm::to_vector(body.getBlock().getOps<AddOp>());
  for (AddOp op : llvm::reverse(additions)) {
    Value total = op.getA(), term = op.getB();
    if (exact.contains(op) || !addsAlike(op))
      continue;
    if (!isSparse(term, symbols))
      std::swap(total, term);
    if (!isSparse(term, symbols) || isSparse(total, symbols))
      continue;
    OpBuilder builder(op);
    op.replaceAllUsesWith(
        Value(addSparse({builder, op.getLoc(), total}, term, symbols)
                  .retype(op.getType())));
    sortTopologically(&body.getBlock());
  }
}

} // namespace pw
